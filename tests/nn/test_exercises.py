"""Variants are distinct and fair, marking follows a slip through, and the sheets compile."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest

import autograd_mini as ag
import nn

F = {"sigmoid": lambda u: 1 / (1 + np.exp(-u)), "tanh": np.tanh, "relu": lambda u: np.maximum(u, 0)}
SLOPE = {"sigmoid": lambda z: z * (1 - z), "tanh": lambda z: 1 - z**2, "relu": lambda z: 1.0 * (z > 0)}
ALWAYS = ["no bias", "sign", "factor 2", "W for Wᵀ", "dW transposed", "updated W", "own output for input", "no σ′"]
CURVED = [*ALWAYS, "no f′", "f′ of z", "slope of u"]
MISTAKES = {"sigmoid": CURVED, "tanh": CURVED, "relu": [*ALWAYS, "mask of δ"]}


def significant(x, digits=3):
    return np.vectorize(lambda number: float(f"{number:.{digits}g}"))(x)


def by_hand(task, activation, mistake=None, rounded=lambda x: x):
    """A 2-2-2 network with a sigmoid output and the squared error, as a student works it out."""
    (w1, b1), (w2, b2) = ((layer.weight.data, layer.bias.data) for layer in task.model.layers)
    a, f, slope = {}, F[activation], SLOPE[activation]
    a["u1"] = rounded(w1 @ task.x + b1 * (mistake != "no bias"))
    a["z1"] = rounded(f(a["u1"]))
    a["u2"] = rounded(w2 @ a["z1"] + b2)
    a["z2"] = y = rounded(F["sigmoid"](a["u2"]))
    a["E"] = rounded(np.sum((y - task.d) ** 2) / 2)
    factor = {"sign": -1, "factor 2": 2}.get(mistake, 1) * (1 if mistake == "no σ′" else rounded(y * (1 - y)))
    a["delta2"] = rounded((y - task.d) * factor)
    back = {"W for Wᵀ": w2, "updated W": (w2 - 0.5 * np.outer(a["delta2"], a["z1"])).T}.get(mistake, w2.T) @ a["delta2"]
    slopes = {"no f′": 1, "f′ of z": slope(f(a["z1"])), "slope of u": slope(a["u1"]), "mask of δ": back > 0}
    a["delta1"] = rounded(back * slopes.get(mistake, slope(a["z1"])))
    a["dW2"], a["db2"] = (
        rounded(np.outer(a["delta2"], y if mistake == "own output for input" else a["z1"])),
        a["delta2"],
    )
    a["dW1"], a["db1"] = rounded(np.outer(a["delta1"], task.x)), a["delta1"]
    return a | {"dW1": a["dW1"].T} if mistake == "dW transposed" else a


@pytest.mark.parametrize("activation", F)
def test_200_variants_are_distinct_and_fair(activation):
    tasks = [nn.exercise([2, 2, 2], activation, "sigmoid", seed=f"s{k:07}") for k in range(200)]
    assert len({str(task.answers) for task in tasks}) == 200
    for task in tasks:
        u = task.answers["u1"]
        assert np.all(u > 0) if activation == "relu" else np.all(np.abs(u) <= 2)
        for rounded in (significant, lambda x: np.round(x, 3)):
            assert task.mark({key: rounded(value) for key, value in task.answers.items()}).score == 1
            assert task.mark(by_hand(task, activation, rounded=rounded)).ok, task.seed
        for mistake in MISTAKES[activation]:
            report = task.mark(by_hand(task, activation, mistake, significant))
            assert report.score == 10 / 11 and not report.ok, (task.seed, mistake, report)
            assert report.findings[0].name != "unknown", (task.seed, mistake, report)


def test_a_variant_is_alike_in_every_process():
    code = "import nn; print(nn.exercise([2, 3, 1], 'tanh', seed='Zoë 42').answers)"
    here = f"{nn.exercise([2, 3, 1], 'tanh', seed='Zoë 42').answers}"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == here
    assert nn.exercise([2, 1], seed=7).answers["E"] == nn.exercise([2, 1], seed="7").answers["E"]


KINDS = [
    ([1, 1], "sigmoid", None, nn.squared_error),
    ([2, 2, 1], "relu", None, nn.binary_cross_entropy),
    ([3, 2, 2], "tanh", "identity", nn.sigmoid_cross_entropy),
    ([2, 3, 3], "sigmoid", "softmax", nn.cross_entropy),
    ([2, 2, 2, 2], "tanh", "identity", nn.softmax_cross_entropy),
    ([2, 2, 2, 1], "sigmoid", "sigmoid", nn.squared_error),
    ([3, 3, 2], "relu", "relu", nn.squared_error),
    ([6, 6, 6], "tanh", "tanh", nn.squared_error),
]


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: str(kind[:3]))
def test_the_answers_are_those_of_the_tape(kind):
    task = nn.exercise(*kind, seed=1)
    layers = task.model.trace(task.x)
    (loss := kind[3](layers[-1].z, task.d)).backward()
    tape = {"E": loss.data}
    for k, (trace, layer) in enumerate(zip(layers, task.model.layers), 1):
        tape |= {f"u{k}": trace.u.data, f"z{k}": trace.z.data, f"delta{k}": trace.u.grad}
        tape |= {f"dW{k}": layer.weight.grad, f"db{k}": layer.bias.grad}
    assert tape.keys() == task.answers.keys()
    assert all(np.allclose(tape[key], task.answers[key], rtol=1e-10, atol=0) for key in tape)


def test_blank_and_odd_answers():
    task = nn.exercise([2, 2, 1], "tanh", seed=0)
    assert task.mark({}).score == task.mark({key: 0 * x for key, x in task.answers.items()}).score == 0
    assert task.mark({key: np.reshape(x, (-1, 1)).tolist() if np.ndim(x) < 2 else x for key, x in task.answers.items()})
    for odd in ("a half", [1, 2, 3], np.nan, None):
        assert task.mark(task.answers | {"z1": odd}).score == 10 / 11
    assert task.mark(task.answers | {"dW1": task.answers["dW1"] * 1.05}).score == 10 / 11
    assert "formula" not in str(task.mark(task.answers | {"E": 2 * task.answers["E"]}, reveal="where"))
    with pytest.raises(ValueError, match="no 'dw1'"):
        task.mark({"dw1": 0})


def test_the_sheet_gives_no_answer_away_and_keeps_text_as_text(tmp_path):
    task = nn.exercise([2, 2, 1], seed="<b>&_%")
    numbers = [f"{abs(x):.3g}" for x in (task.answers["E"], *task.answers["delta1"])]
    for suffix in ("html", "tex", "txt"):
        task.sheet().save(tmp_path / f"sheet.{suffix}")
        task.solution().save(tmp_path / f"solution.{suffix}")
        sheet, solution = ((tmp_path / f"{name}.{suffix}").read_text("utf-8") for name in ("sheet", "solution"))
        assert all(x in solution and x not in sheet for x in numbers) and ("<b>" in sheet) == (suffix == "txt")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("kind", [KINDS[1], KINDS[4], KINDS[-1]], ids=lambda kind: str(kind[:3]))
def test_the_latex_compiles_with_no_overfull_box(kind, tmp_path):
    with ag.set_letters(before="z", after="a", loss="C", target="y"):
        task = nn.exercise(*kind, seed="a_b & 5% ~ é", digits=4)
        for page in (task.sheet(), task.solution()):
            page.save(tmp_path / "page.tex")
            run = subprocess.run(
                ["pdflatex", "-halt-on-error", "-draftmode", "page.tex"], cwd=tmp_path, capture_output=True
            )
            assert run.returncode == 0 and b"Overfull" not in run.stdout, run.stdout[-900:]


def test_the_lecturers_letters_reach_sheets_and_reports():
    def backprop(weights, biases, x, d):
        z = np.tanh(x @ weights[0].T + biases[0])
        delta2 = (d - ag.sigmoid(z @ weights[1].T + biases[1])) / len(x)
        delta1 = delta2 @ weights[1]
        return [delta1.T @ x, delta2.T @ z], [delta1.sum(axis=0), delta2.sum(axis=0)]

    task, model = nn.exercise([2, 2, 1], seed=0), nn.MLP([2, 3, 1], "tanh", "sigmoid", seed=0)
    with ag.set_letters(before="z", after="a", loss="C", target="y"):
        report = nn.check_backprop(
            model, [[0, 1], [1, 2], [1, 1]], [1, 0, 1], nn.binary_cross_entropy, backprop, seconds=0
        )
        text = f"{task.solution()} {report}"
        theirs = {{"u": "z", "z": "a", "E": "C"}.get(key[0], key[0]) + key[1:]: x for key, x in task.answers.items()}
        assert task.mark(theirs).ok and task.mark(task.answers).ok
    assert "a₁ = σ(z₁)" in text and "∂C/∂Z1" in text and "ŷ − y" in text
    assert not re.search(r"\b(E|d|[uU][₁₂12])\b", text)
    assert "∂E/∂W₁" in str(task.solution())
    with pytest.raises(ValueError, match="both be z"):
        ag.set_letters(before="z")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"sizes": [2, 50, 1]}, "up to 6"),
        ({"activation": "gelu"}, "one of"),
        ({"output": "softmax"}, "output and the loss"),
        ({"digits": 0}, "digits"),
    ],
)
def test_what_cannot_be_set_is_refused(options, words):
    with pytest.raises(ValueError, match=words):
        nn.exercise(**{"sizes": [2, 2, 2]} | options)
