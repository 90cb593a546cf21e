"""The pictures in a real kernel, and the page in a real notebook."""

import json
import os
import secrets
import subprocess
import sys
import time

import nbformat
import pytest
from nbclient import NotebookClient
from page_browser import chromium

RUNS = 20


def notebook_of(cells):
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)), metadata={"kernelspec": kernel})


@pytest.fixture
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def address(browser, tmp_path):
    """That of `steps.ipynb`, on a server of our own that reads nobody's settings."""
    pytest.importorskip("notebook")
    folders = {f"JUPYTER_{kind}_DIR": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    token = secrets.token_hex(16)
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", f"--ServerApp.root_dir={tmp_path}"]
    server = subprocess.Popen(
        [sys.executable, "-m", "notebook", *options, "--LabApp.extension_manager=readonly"],
        env={**os.environ, **folders, "IPYTHONDIR": str(tmp_path / "ipython"), "JUPYTER_TOKEN": token},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    try:
        deadline = time.monotonic() + 60
        while not (files := [file for file in tmp_path.glob("RUNTIME/jpserver-*.json") if file.stat().st_size]):
            assert server.poll() is None and time.monotonic() < deadline, "the notebook server did not start"
            time.sleep(0.1)
        yield f"http://127.0.0.1:{json.loads(files[0].read_text())['port']}/notebooks/steps.ipynb?token={token}"
    finally:
        server.terminate()
        server.wait(30)


def run_cell(page, index):
    page.locator(".jp-CodeCell .cm-content").nth(index).click()
    page.keyboard.press("Control+Enter")


def wait_for_kernel(page):
    """Jupyter says "idle" before its kernel is there, and drops a cell that is run then. So run one until it works."""
    deadline = time.monotonic() + 60
    while not page.locator(".jp-OutputArea-output").count():
        assert time.monotonic() < deadline, "the kernel did not answer"
        run_cell(page, 0)
        page.wait_for_timeout(500)


def test_no_stepper_is_frozen(browser, address, tmp_path):
    cell = (
        "import autograd_mini as ag\n"
        "run = globals().get('run', 0) + 1\n"
        "x = ag.Tensor(float(run))\n"
        "y = (x * x).named(f'y{run}')\n"
        "ag.explain(y)"
    )
    nbformat.write(notebook_of(["1", cell]), tmp_path / "steps.ipynb")
    page = browser.new_page(viewport={"width": 1280, "height": 1000})
    page.goto(address)
    wait_for_kernel(page)
    for run in range(1, RUNS + 1):
        run_cell(page, 1)
        frame = page.frame_locator(f".jp-OutputArea iframe[srcdoc*='gradient of y{run},']")
        frame.locator("#title", has_text="Start:").wait_for()
        frame.locator("#last").click()
        frame.locator("#title", has_text="Done:").wait_for(timeout=5000)
        assert frame.locator("#caption").text_content() == f"∂y{run}/∂x = {2 * run}"


def test_a_notebook_shows_the_pictures(tmp_path):
    cells = [
        "import autograd_mini as ag, nn\nspeed = ag.Tensor(3.0)\nenergy = speed**2\nspeed",
        "ag.draw(energy)",
        "ag.explain(energy)",
        "nn.draw_network(nn.MLP([2, 2, 1], seed=0), [1, 2], [0], nn.squared_error)",
        "nn.History([3.0, 2.0]).plot();",
    ]
    notebook = notebook_of(cells)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": str(tmp_path)}}).execute()
    (drawing,), (explanation,), (network,), (*_, plot) = [cell.outputs for cell in notebook.cells[1:]]
    assert "energy = speed²" in drawing.data["image/svg+xml"]
    assert "<iframe" in explanation.data["text/html"] and "∂energy/∂speed = 6" in explanation.data["text/plain"]
    assert r"\frac{\partial \text{energy}}" in explanation.data["text/latex"]
    assert "hidden (tanh)" in network.data["image/svg+xml"]
    assert "image/png" in plot.data
