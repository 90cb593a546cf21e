"""The five models in JAX: one `jax.jit` of the whole step, with its buffers donated."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from models_shapes import RATE, batch_of


def linear(p, layer, x):
    return x @ p[f"{layer}.weight"] + p[f"{layer}.bias"]


def mlp(p, x, widths, **_):
    for i in range(len(widths)):
        x = jax.nn.relu(linear(p, f"layers.{i}", x))
    return linear(p, f"layers.{len(widths)}", x)


def max_pool(x, by_reshape):
    if not by_reshape:
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    batch, half, channels = len(x), x.shape[1] // 2, x.shape[3]
    return x[:, : 2 * half, : 2 * half].reshape(batch, half, 2, half, 2, channels).max((2, 4))


def cnn(p, x, widths, pool_by_reshape, **_):
    for i in range(0, 3 * len(widths), 3):
        u = jax.lax.conv_general_dilated(x, p[f"{i}.weight"], (1, 1), "VALID", None, None, ("NHWC", "HWIO", "NHWC"))
        x = max_pool(jax.nn.relu(u + p[f"{i}.bias"]), pool_by_reshape)
    return linear(p, 3 * len(widths) + 1, x.transpose(0, 3, 1, 2).reshape(len(x), -1))


def lstm(p, codes, batch, widths, unroll, **_):
    def cell(state, from_input):
        h, c = state
        i, f, g, o = jnp.split(from_input + h @ p["read.weight_hh_l0"], 4, -1)
        c = jax.nn.sigmoid(f) * c + jax.nn.sigmoid(i) * jnp.tanh(g)
        h = jax.nn.sigmoid(o) * jnp.tanh(c)
        return (h, c), h

    x, start = p["embed.weight"][codes.ravel()], jnp.zeros((batch, widths[0]))
    inputs = x @ p["read.weight_ih_l0"] + (p["read.bias_ih_l0"] + p["read.bias_hh_l0"])
    _, states = jax.lax.scan(cell, (start, start), inputs.reshape(*codes.shape, -1), unroll=unroll)
    return linear(p, "predict", states.reshape(len(x), -1))


def layer_norm(p, layer, x):
    centred = x - x.mean(-1, keepdims=True)
    scale = jax.lax.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)
    return centred * scale * p[f"{layer}.weight"] + p[f"{layer}.bias"]


def gpt(p, codes, batch, steps, heads, blocks, **_):
    x = (p["embed.weight"][codes] + p["places.weight"]).reshape(batch * steps, -1)
    for block in (f"blocks.{i}" for i in range(blocks)):
        h = layer_norm(p, f"{block}.norm1", x)
        packed = h @ p[f"{block}.attend.in_proj_weight"] + p[f"{block}.attend.in_proj_bias"]
        q, k, v = packed.reshape(batch, steps, 3, heads, -1).transpose(2, 0, 3, 1, 4)
        scores = jnp.where(np.tri(steps, dtype=bool), q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5, -np.inf)
        x = x + linear(p, f"{block}.attend.out_proj", (jax.nn.softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape))
        u = linear(p, f"{block}.up", layer_norm(p, f"{block}.norm2", x))
        x = x + linear(p, f"{block}.down", jax.nn.gelu(u, approximate=False))
    return linear(p, "predict", layer_norm(p, "norm", x))


def adam_step(model, state, x, labels):
    def loss(p):
        logs = jax.nn.log_softmax(model(p, x))
        return -(logs * jax.nn.one_hot(labels, logs.shape[1])).sum() / len(labels)

    p, m, v, t = state
    value, grads = jax.value_and_grad(loss)(p)
    m = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, m, grads)
    v = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, v, grads)
    rate, scale = RATE / (1 - 0.9**t), 1 / (1 - 0.999**t)
    p = jax.tree.map(lambda p, m, v: p - rate * m / (jnp.sqrt(v * scale) + 1e-8), p, m, v)
    return (p, m, v, t + 1), value


def laid_out(key, value):
    """Inputs before outputs, and a convolution's channels last."""
    if key in ("embed.weight", "places.weight"):
        return value
    return value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T


def variants(name):
    """The settings to try. The fastest counts, and the first gives the time of the first call."""
    options = {"cnn": [{"pool_by_reshape": b} for b in (False, True)], "lstm": [{"unroll": n} for n in (1, 4)]}
    return options.get(name, [{}])


def stepper(name, shapes, weights, **variant):
    x, labels = batch_of(shapes)
    if name == "cnn":
        x = x.transpose(0, 2, 3, 1)
    if name == "lstm":  # Time first, as `scan` wants it.
        x, labels = x.T, labels.T
    p = {key: np.ascontiguousarray(laid_out(key, value)) for key, value in weights.items()}
    m, v = ({key: np.zeros_like(value) for key, value in p.items()} for _ in range(2))
    state, batch = jax.device_put(((p, m, v, np.float32(1)), (np.ascontiguousarray(x), labels.ravel())))
    model = partial({"cnn": cnn, "lstm": lstm, "gpt": gpt}.get(name, mlp), **shapes, **variant)
    run = jax.jit(partial(adam_step, model), donate_argnums=0)

    def step():
        nonlocal state
        state, value = run(state, *batch)
        return value

    return step
