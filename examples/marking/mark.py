"""Mark a folder of submissions: `pytest examples/marking/mark.py`.

The task was to write `loss_and_gradients(params, X, Y)` for a network with one tanh layer. The submissions here are
model-written. A failed test shows the student where to look, but not the fix, and the class's marks come at the end.
"""

import runpy
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import autograd_mini as ag

rng = np.random.default_rng(0)
PARAMS = {"W1": rng.normal(size=(3, 4)), "b1": np.zeros(4), "W2": rng.normal(size=(4, 2)), "b2": np.zeros(2)}
X, Y = rng.normal(size=(5, 3)), rng.normal(size=(5, 2))


def teachers_loss(params, X, Y):
    output = np.tanh(X @ params["W1"] + params["b1"]) @ params["W2"] + params["b2"]
    return np.sum((output - Y) ** 2) / (2 * len(X))


@pytest.fixture(scope="module")
def marks(request):
    """Each submission's score and mistakes. The table is printed after the last test."""
    found = {}
    yield found
    lines = [f"{name}  {score:4.0%}  {', '.join(kinds)}" for name, (score, kinds) in found.items()]
    counts = Counter(kind for _, kinds in found.values() for kind in kinds)
    lines += ["", "The class's mistakes:", *(f"{count:3}  {kind}" for kind, count in counts.most_common())]
    with request.config.pluginmanager.getplugin("capturemanager").global_and_fixture_disabled():
        print("\n\n" + "\n".join(lines))


@pytest.mark.parametrize("file", sorted(Path(__file__).with_name("submissions").glob("*.py")), ids=lambda f: f.stem)
def test_submission(file, marks):
    marks[file.stem] = 0, ["does not load"]  # This stays if the next line raises.
    f = runpy.run_path(str(file))["loss_and_gradients"]
    report = ag.check_function(f, PARAMS, X, Y, loss=teachers_loss, reveal="where")
    marks[file.stem] = report.score, sorted({finding.kind for finding in report.findings})
    if not report.ok:
        pytest.fail(str(report), pytrace=False)
