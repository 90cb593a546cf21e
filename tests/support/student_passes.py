"""Backward passes in the styles that students write, each with switches for mistakes.

They were written by a language model, and share no code with the checker. `bug(name, layer)` says whether to
make a mistake there, with layers counted from 1.
"""

import numpy as np


def act(name, u, axis=-1):
    if name == "softmax":
        return np.exp(u) / np.exp(u).sum(axis=axis, keepdims=True)
    return {"sigmoid": 1 / (1 + np.exp(-u)), "tanh": np.tanh(u), "relu": np.maximum(u, 0), "identity": u}[name]


def slope_from_output(name, a):
    return {"sigmoid": a * (1 - a), "tanh": 1 - a**2, "relu": a > 0, "identity": a * 0 + 1}[name]


def output_error(bug, top, out, squared, y, t):
    e = t - y if bug("d - y", top) else y - t
    if bug("diagonal", top):
        e = -t / y * y * (1 - y)
    if squared:
        e = e * slope_from_output(out, y)
    if bug("again", top):
        e = e * y * (1 - y)
    return 2 * e if bug("two", top) else e


def hidden_error(bug, layer, f, back, us, acts):
    if bug("no slope", layer):
        return back
    if bug("mask of gradient", layer):
        return back * (back > 0)
    if bug("slope of output", layer):
        return back * slope_from_output(f, act(f, acts[layer]))
    if bug("formula of input", layer):
        return back * slope_from_output(f, us[layer - 1])
    return back * slope_from_output(f, acts[layer - 1 if bug("slope from below", layer) else layer])


def in_rows(f, out, squared, lam, bug):
    def backprop(ws, bs, x, t):
        us, acts, m, top = [], [x], len(x), len(ws)
        for i in range(top):
            us.append(acts[-1] @ ws[i].T + bs[i])
            acts.append(act(out if i == top - 1 else f, us[-1]))
        e = output_error(bug, top, out, squared, acts[-1], t)
        e = e if bug("no mean", top) else e / m**2 if bug("two means", top) else e / m
        dws, dbs = [], []
        for n in range(top, 0, -1):
            w = ws[n - 1]
            dw = e.T @ acts[n if bug("own output", n) else n - 1] + (0 if bug("no l2", n) else lam) * w
            dws.insert(0, dw.T if bug("turned", n) else dw)
            db = e.mean(0) if bug("bias mean", n) else e.sum(1) if bug("bias axis", n) else e.sum(0)
            dbs.insert(0, e.sum() if bug("bias all", n) else db)
            if bug("update first", n):
                w -= 0.3 * dw
            if n > 1:
                e = hidden_error(bug, n - 1, f, e @ (w.T if bug("W for W.T", n) else w), us, acts)
        return dws, dbs

    return backprop


def in_columns(f, out, squared, lam, bug):
    def backprop(ws, bs, x, t):
        A, Z, m, L = [x.T], [], x.shape[0], len(ws)
        for W, b in zip(ws, bs):
            Z.append(np.dot(W, A[-1]) + b[:, None])
            A.append(act(out if len(Z) == L else f, Z[-1], axis=0))
        dZ = output_error(bug, L, out, squared, A[L], t.T)
        k = 1 if bug("no mean", L) else 1 / m / m if bug("two means", L) else 1 / m
        dW, db = {}, {}
        for n in reversed(range(1, L + 1)):
            W = ws[n - 1]
            dW[n] = k * np.dot(dZ, A[n if bug("own output", n) else n - 1].T)
            if not bug("no l2", n):
                dW[n] += lam * W
            db[n] = k * np.sum(dZ, axis=None if bug("bias all", n) else 0 if bug("bias axis", n) else 1, keepdims=True)
            if bug("bias mean", n):
                db[n] /= m
            if bug("update first", n):
                W = W - 0.05 * dW[n]
            if n > 1:
                dZ = hidden_error(bug, n - 1, f, np.dot(W if bug("W for W.T", n) else W.T, dZ), Z, A)
        return [dW[n].T if bug("turned", n) else dW[n] for n in sorted(dW)], [db[n] for n in sorted(db)]

    return backprop


def in_a_loop(f, out, squared, lam, bug):
    def backprop(ws, bs, xs, ts):
        top = len(ws)
        gw, gb = [0 * w for w in ws], [0 * b for b in bs]
        for x, t in zip(xs, ts):
            us, acts = [], [x]
            for w, b in zip(ws, bs):
                us.append(w.dot(acts[-1]) + b)
                acts.append(act(out if len(us) == top else f, us[-1]))
            delta = output_error(bug, top, out, squared, acts[-1], t)
            for i in range(top - 1, -1, -1):
                keep = not bug("overwrite", i + 1)
                gw[i], gb[i] = keep * gw[i] + np.outer(delta, acts[i]), keep * gb[i] + delta
                if i:
                    delta = hidden_error(bug, i, f, ws[i].T.dot(delta), us, acts)
        m = 1 if bug("no mean", top) else len(xs)
        return [g / m + lam * w for g, w in zip(gw, ws)], [g / m for g in gb]

    return backprop
