import functools
import re
import shutil
import struct
import subprocess

import numpy as np
import pytest

import autograd_mini as ag
import nn
from autograd_mini.notation import breaking, latex, measuring
from autograd_mini.viz import scene, slides


def network():
    model = nn.MLP([2, 2, 2], activation="sigmoid", output="sigmoid", seed=0)
    return model, nn.squared_error(model([0.8, 0.5]), [1, 0])


def mlp():
    return ag.explain(network()[1])


def one_weight():
    model, loss = network()
    return ag.explain(loss, wrt=model.layers[0].weight[0, 1])


def scalars():
    z, rng = [ag.Tensor(0.8), ag.Tensor(0.5)], np.random.default_rng(0)
    for _ in range(2):
        weights = [[ag.Tensor(w) for w in row] for row in rng.normal(size=(2, 3))]
        z = [ag.sigmoid(w[0] * z[0] + w[1] * z[1] + w[2]) for w in weights]
    return ag.explain(0.5 * ((z[0] - 1) ** 2 + z[1] ** 2))


def loop():
    w, b, h = ag.Tensor(0.9), ag.Tensor(0.1), ag.Tensor(0.5)
    for _ in range(20):
        h = ag.tanh(w * h + b)
    return ag.explain(h, wrt=w)


def wide():
    rng = np.random.default_rng(0)
    W = ag.Tensor(rng.normal(size=(4, 4)) / 1000, r"100% & more_{of} $it$ \end{frame} #1")
    v = ag.Tensor(rng.normal(size=6), "θ_old")
    h = ag.tanh(W @ rng.normal(size=(4, 4))) @ W
    return ag.explain((h * h).sum() / ag.sqrt(ag.softmax(v)[2]), digits=5)


def folded():
    W, h, loss = ag.Tensor(np.eye(2) / 2), np.ones(2), 0
    for _ in range(20):
        h = ag.tanh(W @ h)
        loss = loss + (h**2).sum()
    return ag.explain(loss, max_cards=12)


def tall():
    x = ag.Tensor(np.arange(6.0))
    return ag.explain((ag.tanh(x) * x + x).sum() / 1e6)


CASES = [mlp, one_weight, scalars, loop, wide, tall, folded]


@functools.cache
def has_latex():
    needed = ["beamer.cls", "pgfcore.sty", "lmodern.sty"]
    if not (shutil.which("pdflatex") and shutil.which("kpsewhich")):
        return False
    return len(subprocess.run(["kpsewhich", *needed], capture_output=True).stdout.splitlines()) == len(needed)


def compiled(folder, source):
    """The number of pages, after a run of pdflatex in which nothing stuck out."""
    if not has_latex():
        pytest.skip("needs pdflatex with beamer and lmodern")
    (folder / "main.tex").write_text(source, encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "main.tex"]
    log = subprocess.run(command, cwd=folder, capture_output=True, timeout=120).stdout.decode(errors="replace")
    assert not re.findall(r"(?m)^(?:!|Overfull).*", log)
    return int(re.search(r"Output written on main.pdf \((\d+) page", log)[1])


@functools.cache
def dot_png():
    return scene.png([scene.Shape("line", [(0, 0), (16, 9)])], 16, 9)


@pytest.fixture
def painted(monkeypatch):
    """The marks of each slide. A tiny picture is saved in its place, since painting takes most of the time."""
    found, tiny = [], dot_png()
    monkeypatch.setattr(scene, "png", lambda marks, *size: found.append(marks) or tiny)
    monkeypatch.setattr(slides.os, "cpu_count", lambda: 1)
    return found


def texts(marks):
    return [mark for mark in marks if isinstance(mark, scene.Text)]


def on_stage(marks):
    return [text.words.strip() for text in texts(marks) if slides.STAGE.top < text.at[1] < slides.STAGE.bottom]


@pytest.mark.parametrize("case", CASES)
def test_slides_are_legible_and_compile(case, painted, tmp_path):
    explanation = case()
    deck = explanation.save_slides(tmp_path).read_text(encoding="utf-8")
    everything = [text for marks in painted for text in texts(marks)]
    assert min(text.size for text in everything) > 13.99
    assert all(0 < text.at[0] < 960 and 0 < text.at[1] < 540 for text in everything)
    backward = [marks for marks in painted if any(re.match(r"Backward \d", text.words) for text in texts(marks))]
    for step, marks in zip(explanation.steps, backward, strict=True):
        assert any(
            step.tensor in (words.split(" = ")[0], words.removeprefix("ends with ")) for words in on_stage(marks)
        )
    assert compiled(tmp_path, deck) == len(painted) == len(list(tmp_path.glob("slide-*.png")))


def test_saved_latex_breaks_across_pages_and_frames(tmp_path):
    for case in CASES:
        case().save(tmp_path / f"{case.__name__}.tex")
    inputs = [rf"\input{{{case.__name__}}}" for case in CASES]
    article = r"\documentclass[12pt]{article}\usepackage{amsmath}\begin{document}%s\end{document}"
    assert compiled(tmp_path, article % "\n\n".join(inputs)) > 20
    frames = "".join(rf"\begin{{frame}}[allowframebreaks]{{Title}}{x}\end{{frame}}" for x in inputs)
    assert (
        compiled(tmp_path, rf"\documentclass{{beamer}}\usepackage{{lmodern}}\begin{{document}}{frames}\end{{document}}")
        > 40
    )


def test_latex_still_goes_between_the_delimiters_of_a_display(tmp_path):
    long, x = scalars().latex(), ag.Tensor(np.full((4, 4), 1 / 3), "a very long name, " * 9 + "W" * 60)
    awkward = ag.explain(ag.sqrt(1 / (x + x) ** 2), wrt=x, digits=15).latex()
    body = rf"\[{long}\] and $${long}$$ and \[{awkward}\]"
    assert (
        compiled(tmp_path, rf"\documentclass{{article}}\usepackage{{amsmath}}\begin{{document}}{body}\end{{document}}")
        > 6
    )


def test_latex_in_one_block():
    x = ag.Tensor(3.0)
    for text in (ag.explain(2 * x).latex(), scalars().latex(pages=False)):
        assert text.startswith("\\begin{aligned}\n") and text.count("aligned") == 2 and "$$" not in text


def test_a_broken_line_loses_nothing_and_keeps_its_numbers_whole():
    line = "= " + " + ".join([r"\left(a - 1.23\times 10^{-7}\right) \times \left(-4.56\right)"] * 9)
    rows = breaking.rows(breaking.Row("y", line), 20, 2)
    assert len(rows) > 4 and all(measuring.width(row.right) <= 18 for row in rows)
    assert " ".join(row.right.removeprefix(r"\quad ") for row in rows) == line
    assert all(row.right.startswith(r"\quad +") for row in rows[1:])


def test_a_list_is_not_broken_into_a_subtraction():
    rows = breaking.rows(breaking.Row("y", "= [" + ", ".join(["-1.5"] * 20) + "]"), 20, 2)
    assert rows[1].right.startswith(r"\quad {-}1.5, ")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("ŷ", r"\hat{y}"),
        ("Ω", r"\Omega"),
        ("θ_old", r"\text{$\theta$\_old}"),
        (r"\x[0]", r"\text{\textbackslash{}x}[0]"),
    ],
)
def test_names_that_pdflatex_has_only_in_mathematics(name, expected):
    assert latex.name(name) == expected


def test_real_pictures_are_16_by_9_and_differ(tmp_path):
    x = ag.Tensor(3.0)
    assert ag.explain(x * x).save_slides(tmp_path / "new" / "deck") == tmp_path / "new" / "deck" / "slides.tex"
    pictures = [file.read_bytes() for file in tmp_path.glob("*/*/slide-*.png")]
    assert len(set(pictures)) == 5
    assert {struct.unpack(">II", picture[16:24]) for picture in pictures} == {(1920, 1080)}


def test_a_number_is_hidden_until_its_step(painted, tmp_path):
    x = ag.Tensor(3.0)
    ag.explain((x * x).named("y")).save_slides(tmp_path)
    gradients = [[words for words in on_stage(marks) if words in ("3 + ?", "∇ 6")] for marks in painted]
    assert gradients == [[], [], ["3 + ?"], ["∇ 6"], ["∇ 6"]]


def test_a_shorter_deck_replaces_a_longer_one_and_nothing_else(painted, tmp_path):
    mlp().save_slides(tmp_path)
    (tmp_path / "slide-900.png").write_text("mine")
    ag.explain(2 * ag.Tensor(1.0)).save_slides(tmp_path)
    assert sorted(int(file.stem[-3:]) for file in tmp_path.glob("*.png")) == [1, 2, 3, 4, 900]


def test_mistakes_name_the_fix_and_write_nothing(tmp_path):
    with pytest.raises(ValueError, match="shorter names"):
        ag.explain(2 * ag.Tensor(1.0, "long " * 50)).save_slides(tmp_path / "deck")
    assert not list(tmp_path.iterdir())
    (tmp_path / "deck").write_text("")
    with pytest.raises(NotADirectoryError, match="takes a folder"):
        mlp().save_slides(tmp_path / "deck")
