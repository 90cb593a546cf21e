"""Each lesson runs, saves its picture, and shows what it claims."""

import runpy
from pathlib import Path

import matplotlib
import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

matplotlib.use("Agg")
EXAMPLES = Path(__file__).parents[2] / "examples"
CLAIMS = {
    "quickstart": lambda r: r[0].ok and r[1] >= 0.96,
    "delta_recursion": lambda gap: gap < 1e-14,
    "finite_differences": lambda r: r["central"][0] < r["forward"][0] / 10 and r["central"][1] > r["forward"][1] > 256,
    # The first comparison is that of Phil Kim, MATLAB Deep Learning, chapter 3.
    "cross_entropy": lambda r: (
        r["cross-entropy"] < r["squared error"] and r["online"] < r["mini-batch"] < r["full batch"]
    ),
    "vanishing_gradients": lambda r: r["sigmoid", 1] < 1e-5 and 0.1 < r["relu", 1] < 10 and r["relu", 3] > 1e4,
    "pretraining": lambda r: r["random start"] < 0.4 and r["pretrained"] > 0.8,
    "l2_regularisation": lambda r: np.all(np.array(r[0.002]) < np.array(r[0]) * 0.7),
    "cosine": lambda r: (
        r["cosine loss"][0] > 2 > 100 * abs(r["cosine loss"][1]) and np.allclose(r["squared error"], [1, 0])
    ),
    "char_lstm": lambda r: r == (True, "vanishing"),
    "transformer": lambda share: share > 0.95,
    "find_the_bug": lambda r: r == [["sign"], ["derivative_of_wrong_value"], ["updated_weights"], []],
}


@pytest.mark.parametrize("name", CLAIMS)
def test_lesson(name, tmp_path):
    result = runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](tmp_path)
    assert CLAIMS[name](result), result
    assert any(picture.stat().st_size > 1000 for picture in tmp_path.iterdir())


def test_the_notebook_runs_and_shows_pictures_and_reports(tmp_path):
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": str(tmp_path)}}).execute()
    shown = str([cell.get("outputs") for cell in notebook.cells])
    assert all(
        text in shown
        for text in ("<svg", "this is right", "derivative_of_wrong_value", "4 decimals", "iframe", "variant my name")
    )
