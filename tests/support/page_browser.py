"""A real browser for the tests of the step-through page, and the graphs that they step through."""

import shutil
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest

import autograd_mini as ag
import nn

PROJECTOR, PHONE = (1280, 720), (390, 844)
# The text of an SVG element that can be seen.
SHOWN = """id => [...document.querySelectorAll(`#${id} text`)]
    .filter(t => t.checkVisibility({visibilityProperty: true}) && t.textContent.trim())
    .map(t => t.textContent.trim())"""


@contextmanager
def chromium():
    api = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("there is no Chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@contextmanager
def visiting(browser, folder):
    """Gives a function that opens HTML from a file. It fails if the page logs an error, or asks for anything else."""
    page, problems = browser.new_page(reduced_motion="reduce"), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith(folder.as_uri()) or problems.append(request.url))

    def visit(html, size=PROJECTOR, fragment=""):
        file = folder / f"steps{len(list(folder.iterdir()))}.html"
        file.write_text(html, encoding="utf-8")
        page.set_viewport_size({"width": size[0], "height": size[1]})
        page.goto(file.as_uri() + fragment)
        return page

    yield visit
    page.close()
    assert not problems


def scalar_network():
    """The loss of the 2-2-2 network of the textbooks, and its weights."""
    inputs, weights = [ag.Tensor(0.05, "x1"), ag.Tensor(0.1, "x2")], []
    for layer in (1, 2):
        outputs = []
        for unit in (1, 2):
            names = f"w{layer}{unit}1", f"w{layer}{unit}2", f"b{layer}{unit}"
            first, second, bias = (ag.Tensor(0.15 + 0.05 * (len(weights) + i), name) for i, name in enumerate(names))
            weights += [first, second, bias]
            u = (first * inputs[0] + second * inputs[1] + bias).named(f"u{layer}{unit}")
            outputs.append(ag.sigmoid(u).named(f"z{layer}{unit}"))
        inputs = outputs
    return (0.5 * ((inputs[0] - 0.01) ** 2 + (inputs[1] - 0.99) ** 2)).named("E"), weights


def mlp(sizes=(2, 2, 2)):
    model = nn.MLP(list(sizes), "sigmoid", output="sigmoid", seed=0)
    return nn.squared_error(model(np.linspace(0.8, 0.5, sizes[0])), np.eye(sizes[-1])[0]), list(model.parameters())


def loop():
    w, b, h = ag.Tensor(0.9, "w"), ag.Tensor(0.1, "b"), ag.Tensor(0.5, "h0")
    for _ in range(20):
        h = ag.tanh(w * h + b)
    return h.named("h"), [w, b]


def square_matrices():
    """A 4×4 matrix that is used twice, so one step adds two 4×4 arrays into a third."""
    rng = np.random.default_rng(0)
    W, X = ag.Tensor(rng.normal(size=(4, 4)), "W"), ag.Tensor(rng.normal(size=(4, 4)), "X")
    return (W @ ag.tanh(W @ X)).sum().named("E"), [W]


@cache
def page_of(graph):
    return ag.explain(graph()[0]).html()
