"""Random NumPy programs with second names, views and writes in place."""

import random

import numpy as np

SHAPES = [(3, 3), (2, 3), (4,), (2, 2, 2), (1, 3)]

VIEWS = [
    "{a}", "{a}.T", "{a}[{i}]", "{a}[{i}]", "{a}[{i}]", "{a}.reshape(-1)", "{a}.ravel()", "{a}.ravel('F')",
    "{a}.reshape({a}.shape[::-1])", "{a}[None]", "{a}.squeeze()", "np.flip({a})", "np.swapaxes({a}, 0, -1)",
    "np.moveaxis({a}, 0, -1)", "np.expand_dims({a}, -1)", "np.atleast_2d({a})", "np.array_split({a}, 2)[0]",
    "np.broadcast_to({a}, (2, *{a}.shape))", "np.diagonal({a})", "np.diag({a})", "list({a})[-1]",
    "{a}.astype(float, copy=False)", "np.einsum('...->...', {a})",
]  # fmt: skip
NEW = [
    "{a}.copy()", "{a}.flatten()", "+{a}", "{a} * {b}", "{a} + {b}", "np.tanh({a})", "np.sin({a}) - {s}",
    "{a}.sum(0)", "{a}.mean()", "{a} @ {b}", "{a}.astype(float)", "np.where({a} > 0.13, {a}, {b})",
    "np.roll({a}, 1)", "np.stack([{a}, {a}])", "np.concatenate([{a}, {b}])", "np.tile({a}, 1)",
    "np.repeat({a}, 1, 0)", "np.pad({a}, 0)", "np.cumsum({a}, -1)", "np.copy({a})", "np.sum({a}, ())",
    "np.log(1 + {a} ** 2)", "np.take({a}, 0, 0)", "np.triu({a})", "np.hstack([{a}])",
    "np.pad({a}, 1, 'wrap')", "np.repeat({a}, 2, -1)",
    "np.sort({a} + np.arange({a}.size).reshape({a}.shape) / 7)", "np.roll({a}, 1, -1)",
    "np.take({a}, [0, 0], -1)", "np.clip({a}, -0.71, 0.83)",
]  # fmt: skip
WRITES = [
    "{a} += {s}", "{a} *= {s}", "{a} -= {b}", "{a} *= {b}", "{a} /= 2 + {b} ** 2", "{a} **= 2", "{a}[{i}] = {s}",
    "{a}[{i}] = {b}", "{a}[{i}] = {b}[{j}]", "{a}[{i}] += {s}", "{a}[{i}] *= {b}[{j}]", "{a}[{i}] -= {a}[{j}]",
    "{a}[{a} > 0.13] = {s}", "{a}[{a} < 0.13] *= {s}", "{a}.T[{i}] += {s}", "{a}[{i}][{j}] = {s}",
    "for row in {a}: row *= {s}", "np.add({a}, {b}, out={a})", "halve({a})",
]  # fmt: skip
ITEMS = ["0", "-1", "1", ":", "1:", ":-1", "::-1", "::2", "...", "None", "[0, 1]", "[1, 1]", "np.array(0)"]


def halve(v):
    v *= 0.5


def statement(rng, names):
    a, b = rng.choice(names), rng.choice(names)
    i, j = (", ".join(rng.choices(ITEMS, k=rng.choice([1, 1, 2]))) for _ in "ij")
    s = rng.choice(["0.7", f"np.cos({b}).mean()", f"{b}.flatten()[0]"])
    forms = rng.choice([VIEWS, VIEWS, NEW, WRITES, WRITES, WRITES])
    text = rng.choice(forms).format(a=a, b=b, i=i, j=j, s=s)
    return text if forms is WRITES else f"v{len(names)} = {text}"


def function_of(lines, names):
    term = "(np.sin({v}) * (np.arange({v}.size) + {k}).reshape({v}.shape)).sum()"
    total = " + ".join(term.format(v=v, k=k) for k, v in enumerate(names, 1))
    source = "\n    ".join(["def f(v0):", *lines, f"return {total}"])
    exec(source, scope := {"np": np, "halve": halve})
    return scope["f"], source


def random_program(seed, length=10):
    """A function that NumPy can run, its source, and an input."""
    rng = random.Random(seed)
    x = np.random.default_rng(seed).uniform(-1, 1, rng.choice(SHAPES))
    x = np.asfortranarray(x) if rng.random() < 0.2 else x
    lines, names = [], ["v0"]
    while len(lines) < length:
        line = statement(rng, names)
        more = [*names, f"v{len(names)}"] if line.startswith(f"v{len(names)} = ") else names
        # NumPy has arrays of shape () that can be changed. A tensor of that shape is a scalar, unless it is a view.
        no_such_array = [f"assert {more[-1]}.ndim or np.isscalar({more[-1]}) or np.ndim({more[-1]}.base)"]
        try:
            with np.errstate(all="raise"):
                function_of([*lines, line, *no_such_array], more)[0](x.copy("K"))
        except AssertionError, ValueError, IndexError, TypeError, FloatingPointError, RuntimeWarning:
            continue
        lines, names = [*lines, line], more
    return *function_of(lines, names), x
