import numpy as np


def forward(x, w, b, stride, pad):
    N, _, H, W = x.shape
    F, _, K, _ = w.shape
    padded = np.pad(x, ((0, 0), (0, 0), (pad, pad), (pad, pad)))
    out = np.zeros((N, F, (H + 2 * pad - K) // stride + 1, (W + 2 * pad - K) // stride + 1))
    for i in range(out.shape[2]):
        for j in range(out.shape[3]):
            window = padded[:, :, i * stride : i * stride + K, j * stride : j * stride + K]
            out[:, :, i, j] = np.einsum("nckl,fckl->nf", window, w) + b
    return out, (padded, w, stride, pad)


def backward(dout, cache):
    padded, w, stride, pad = cache
    K = w.shape[2]
    dpadded, dw = np.zeros_like(padded), np.zeros_like(w)
    for i in range(dout.shape[2]):
        for j in range(dout.shape[3]):
            top = i * stride
            left = j * stride
            patch = padded[:, :, top : top + K, left : left + K]
            dw += np.einsum("nf,nckl->fckl", dout[:, :, i, j], patch)
            dpadded[:, :, top : top + K, left : left + K] += np.einsum("nf,fckl->nckl", dout[:, :, i, j], w)
    db = dout.sum(axis=(0, 2, 3))
    return dpadded[:, :, pad:-pad, pad:-pad], dw, db


def check(ag, sizes=(2, 2, 5, 5, 3), **options):
    (N, C, H, W, F), rng = sizes, np.random.default_rng(0)
    x, w, b = rng.normal(size=(N, C, H, W)), rng.normal(size=(F, C, 3, 3)), np.zeros(F)
    return ag.check_layer(forward, backward, x, w, b, 2, 1, **options)
