"""Planted slips are flagged and repaired, and each repair holds at sizes that the search has not seen."""

import by_hand
import pytest

import autograd_mini as ag
from autograd_mini.check.code.repair import search

OTHER_SIZES = {
    "columns": (6, 3, 4, 9),
    "classifier": (3, 8, 5, 4, 9),
    "convolution": (3, 4, 7, 9, 2),
    "pooling": (2, 6, 8),
    "batch_norm": (7, 3),
    "recurrent": (6, 3),
    "lstm": (4, 2, 5),
    "attention": (5, 4, 2),
    "lists": (3, 5, 4),
    "script": None,
}
UPDATE = "        syn1 += alpha * hidden.T.dot(delta1)\n"
BACK = "        delta0 = delta1.dot(syn1.T) * hidden * (1 - hidden)\n"
EARLY = "            self.weights[i] -= self.lr * dw\n            if i > 0:\n"
SLIPS = [
    ("columns", "derivative_of_wrong_value", ("1 - A1**2", "1 - Z1**2")),
    ("columns", "derivative_omitted", (" * (1 - A1**2)", "")),
    ("columns", "wrong_derivative", ("(1 - A1**2)", "A1 * (1 - A1)")),
    ("columns", "missing_batch_mean", ("dZ2.dot(A1.T) / m", "dZ2.dot(A1.T)")),
    ("columns", "extra_batch_mean", ("(1 - A1**2)", "(1 - A1**2) / m")),
    ("columns", "extra_batch_mean", ("np.sum(dZ1, axis=1", "np.mean(dZ1, axis=1")),
    ("columns", "bias_reduction", ("np.sum(dZ2, axis=1", "np.sum(dZ2, axis=0")),
    ("columns", "l2_term", (" + lam / m * W1", "")),
    ("columns", "sign", ("dZ2 = A2 - Y", "dZ2 = Y - A2")),
    ("columns", "transposed", ("W2.T.dot(dZ2)", "W2.dot(dZ2)")),
    ("columns", "extra_output_derivative", ("dZ2 = A2 - Y", "dZ2 = (A2 - Y) * A2 * (1 - A2)")),
    ("columns", "constant_factor", ("dZ2.dot(A1.T) / m", "dZ2.dot(A1.T) / 5")),
    ("columns", None, ("1 - A1**2", "1 - A1"), ("dZ2.dot(A1.T) / m", "dZ2.dot(A1.T)")),
    ("classifier", "transposed", ("self.weights[i].T", "self.weights[i]")),
    ("classifier", None, (" * self.masks[i - 1]", "")),
    ("classifier", "relu_mask", ("self.inputs[i] > 0", "self.inputs[i] >= 0")),
    (
        "classifier",
        "updated_weights",
        ("            self.weights[i] -= self.lr * dw\n", ""),
        ("            if i > 0:\n", EARLY),
    ),
    ("classifier", "sign", ("self.biases[i] -=", "self.biases[i] +=")),
    ("classifier", "zero_gradient", ("            self.biases[i] -= self.lr * db\n", "")),
    ("classifier", None, ("labels] -= 1", "labels] = -1")),
    ("convolution", "overwritten_fan_out", ("dw += ", "dw = ")),
    ("convolution", "overwritten_fan_out", ("left + K] += ", "left + K] = ")),
    ("convolution", None, ("left = j * stride", "left = i * stride")),
    ("convolution", None, ("top = i * stride", "top = i"), ("left = j * stride", "left = j")),
    ("convolution", None, ("nf,nckl->fckl", "nf,nckl->fclk")),
    ("convolution", None, ("for i in range(dout.shape[2])", "for i in range(dout.shape[2] - 1)")),
    ("pooling", None, ("np.max(window)", "np.min(window)")),
    ("pooling", None, ("mask * dout[k, r, c]", "mask * dout[k, c, r]")),
    ("pooling", None, ("mask * dout[k, r, c]", "dout[k, r, c]")),
    ("pooling", None, ("np.zeros_like(self.x)", "self.x.copy()"), ("n] = mask", "n] += mask")),
    ("convolution", None, ("pad:-pad, pad:-pad], dw", ":, :], dw")),
    ("convolution", "bias_reduction", ("dout.sum(axis=(0, 2, 3))", "dout.sum(axis=(0, 2))")),
    ("classifier", None, ("delta[np.arange(len(x)), labels]", "delta[:, labels]")),
    ("batch_norm", None, (" - dxhat.mean(axis=0)", "")),
    ("batch_norm", None, (" - self.xhat * (dxhat * self.xhat).mean(axis=0)", "")),
    ("batch_norm", None, ("dout * self.gamma", "dout")),
    ("batch_norm", None, ("dxhat.mean(axis=0)", "dxhat.mean(axis=1)")),
    ("batch_norm", None, ("dx / self.std", "dx / self.std**2")),
    ("recurrent", "overwritten_fan_out", (" + dhnext", "")),
    ("recurrent", None, ("np.outer(draw, hs[t - 1])", "np.outer(draw, hs[t])")),
    ("recurrent", None, ("reversed(range(len(inputs)))", "range(len(inputs))")),
    ("recurrent", "transposed", ("Whh.T @ draw", "Whh @ draw")),
    ("recurrent", None, ("Whh.T @ draw", "Whh.T @ dh")),
    (
        "recurrent",
        None,
        ("dE, dWhh, dWhy = np.zeros_like(E), np.zeros_like(Whh), ", "dE = dWhh = np.zeros_like(E)\n    dWhy = "),
    ),
    ("lstm", None, ("dtotal * c * f", "dtotal * next_c * f")),
    ("lstm", None, ("dnext_c + dnext_h", "dnext_h")),
    ("lstm", None, ("[di, df, do, dg]", "[di, df, dg, do]")),
    ("lstm", None, ("(1 - np.tanh(next_c) ** 2)", "(1 - next_c ** 2)")),
    ("attention", "softmax_diagonal", ("p * (dp - (dp * p).sum(axis=1, keepdims=True))", "dp * p * (1 - p)")),
    ("attention", "constant_factor", ("    ds = ds / np.sqrt(q.shape[1])\n", "")),
    ("attention", "transposed", ("ds.T @ q", "ds @ q")),
    ("attention", "overwritten_fan_out", (" + dv @ Wv.T", "")),
    ("lists", None, ('delta2[k] * net["w2"][k][j]', 'delta2[k] * net["w2"][j][k]')),
    ("lists", "overwritten_fan_out", ("total += ", "total = ")),
    ("lists", None, ("delta1[j] * x[i]", "delta1[j] * x[j]")),
    ("lists", "derivative_omitted", ("total * hidden[j] * (1 - hidden[j])", "total")),
    ("lists", None, ("for i in range(len(x))", "for i in range(1, len(x))")),
    ("script", "updated_weights", (BACK + UPDATE, UPDATE + BACK)),
    ("script", "zero_gradient", ("        bias += alpha * delta0.sum(axis=0)\n", "")),
    ("script", "transposed", ("X.T.dot(delta0)", "X.dot(delta0)")),
    ("script", None, ("delta1.dot(syn1.T)", "error.dot(syn1.T)")),
]


@pytest.mark.parametrize("name", OTHER_SIZES)
def test_the_right_program_is_right(name, tmp_path):
    for sizes in ({}, {"sizes": OTHER_SIZES[name]}):
        report = by_hand.checked(name, tmp_path, **sizes)
        assert report.ok and report.score == 1 and not report.edits and not report.suspects, report
        assert not [note for note in report.notes if "training loop is" not in note]


@pytest.mark.parametrize("slip", SLIPS, ids=lambda slip: f"{slip[0]}: {slip[2][1] or slip[2][0]}".strip()[:60])
def test_a_slip_is_repaired_for_all_sizes(slip, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "_surviving", iter)  # So that a fault in a rule shows.
    name, kind, *changes = slip
    report = by_hand.checked(name, tmp_path, *changes, seconds=120)
    assert not report.ok and report.edits, report
    assert kind is None or kind in [finding.name for finding in report.findings], report
    assert report.suspects[0][1] in [edit.line for edit in report.edits]
    file = tmp_path / f"{name}.py"
    mended = by_hand.run(by_hand.repaired(report, file), file)
    assert mended.check(ag, sizes=OTHER_SIZES[name], seconds=0).ok, report
