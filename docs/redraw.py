"""Redraw the pictures in docs/pictures: `python docs/redraw.py`. The frame of the page needs Chromium on PATH."""

import shutil
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import autograd_mini as ag
import nn

FOLDER = Path(__file__).parent / "pictures"
WIDEST = 1600


def neuron():
    x, w, b = ag.Tensor(1.5), ag.Tensor(0.8), ag.Tensor(0.3)
    y = ag.tanh(w * x + b)
    return ag.draw(y)


def small_network():
    model = nn.MLP([2, 2, 2], activation="sigmoid", output="sigmoid")
    values = [[0.5, -0.4], [0.9, 0.2]], [0.1, -0.3], [[0.7, -1.2], [-0.6, 0.8]], [0.2, -0.1]
    model.load_state_dict(dict(zip(model.state_dict(), values)))
    return model


def tensors():
    return ag.draw(nn.squared_error(small_network()([0.8, 0.5]), [1, 0]))


def network():
    return nn.draw_network(small_network(), [0.8, 0.5], [1, 0], nn.squared_error)


def vanishing():
    x, d = np.random.default_rng(1).random((2, 16, 8))
    return ag.draw(nn.squared_error(nn.MLP([8] * 11, activation="sigmoid", output="sigmoid", seed=0)(x), d))


def photograph_page(path):
    w, x = ag.Tensor(2.0), ag.Tensor(1.5)
    h = w * x
    c, d = h + 1, h**2
    e = c * d
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 680})
        page.set_content(ag.explain(e).html())
        page.fill("#slider", "8")
        page.locator("#slider").blur()
        page.screenshot(path=path)


def shrink(path):
    image = Image.open(path).convert("RGB")
    image.thumbnail((WIDEST, WIDEST), Image.Resampling.LANCZOS)
    image.quantize(256, Image.Quantize.MAXCOVERAGE, dither=Image.Dither.NONE).save(path, optimize=True)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for picture in (neuron, tensors, network, vanishing):
        shrink(picture().save(FOLDER / f"{picture.__name__}.png"))
    photograph_page(FOLDER / "page.png")
    shrink(FOLDER / "page.png")
