"""The page in a real browser, and the pictures in a real notebook."""

import shutil

import nbformat
import pytest
from nbclient import NotebookClient
from playwright.sync_api import expect, sync_playwright
from viz_readback import number

import autograd_mini as ag
import nn

SHOWN = """id => [...document.querySelectorAll(`#${id} text`)]
    .filter(t => t.checkVisibility({visibilityProperty: true}) && t.textContent.trim())
    .map(t => t.textContent.trim())"""
PLACES = "[...document.querySelectorAll('.node .face, nav')].map(e => JSON.stringify(e.getBoundingClientRect())).join()"


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if path is None:
        pytest.skip("there is no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, tmp_path):
    """Opens HTML from a file. The test fails if the page logs an error, or asks for anything else."""
    page, problems = browser.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", problems.append)
    page.on("request", lambda request: request.url.endswith("/steps.html") or problems.append(request.url))

    def visit(html, width=1200):
        file = tmp_path / "steps.html"
        file.write_text(html, encoding="utf-8")
        page.set_viewport_size({"width": width, "height": 700})
        page.goto(file.as_uri())
        return page

    yield visit
    page.close()
    assert not problems


@pytest.fixture(scope="module")
def fan_out():
    """A page, and its tensors in the order of their cards, after the engine's backward pass."""
    w, x = ag.Tensor(0.8), ag.Tensor(1.5, "</script>")
    h = w * x
    t = ag.tanh(h)
    y = t * h
    html = ag.explain(y).html()
    y.backward()
    return html, [w, x, h, t, y]


def test_stepping_ends_on_the_engines_gradients_and_nothing_moves(visit, fan_out):
    html, tensors = fan_out
    page = visit(html)
    assert [page.evaluate(SHOWN, part) for part in ("a_value0", "a_value2", "a_gradient0", "box0")] == [
        ["0.8"], ["?"], ["∇ ?"], ["× ?"],
    ]  # fmt: skip
    places, seen = page.evaluate(PLACES), []
    for _ in range(int(page.get_attribute("#slider", "max"))):
        page.keyboard.press("ArrowRight")
        seen.append((page.text_content("#title"), *page.evaluate(SHOWN, "a_gradient2"), page.text_content("#note")))
    assert [title.split()[0] for title, *_ in seen] == ["Forward"] * 3 + ["Backward:"] + ["Step"] * 5 + ["Done:"]
    assert seen[5][1] == "∇ 0.834 + ?" and "order matters" in seen[5][2]
    for n, t in enumerate(tensors):
        (gradient,) = page.evaluate(SHOWN, f"a_gradient{n}")
        assert number(gradient.removeprefix("∇")) == pytest.approx(t.grad, rel=5e-3)
    assert "∂y/∂</script> = " in page.text_content("#caption")
    assert page.evaluate(PLACES) == places


def test_buttons_slider_and_play(visit, fan_out):
    page = visit(fan_out[0])
    for button, title in [
        ("last", "Done:"),
        ("previous", "Step 5 of 5:"),
        ("first", "Start:"),
        ("next", "Forward 1 of 3:"),
    ]:
        page.click(f"#{button}")
        assert page.text_content("#title") == title
    page.fill("#slider", "8")
    assert page.text_content("#title") == "Step 4 of 5:"
    page.click("#play")
    expect(page.locator("#title")).to_have_text("Done:", timeout=30_000)
    assert page.text_content("#play") == "Play"


def test_pan_and_zoom(visit, fan_out):
    page = visit(fan_out[0])
    card = page.locator("#card2")
    whole = card.bounding_box()
    page.click("#zoom-in")
    zoomed = card.bounding_box()
    assert zoomed["width"] == pytest.approx(1.4 * whole["width"], rel=0.02)
    page.mouse.move(300, 200)
    page.mouse.down()
    page.mouse.move(380, 200, steps=2)
    page.mouse.up()
    assert card.bounding_box()["x"] == pytest.approx(zoomed["x"] + 80, abs=1)
    page.click("#fit")
    assert card.bounding_box() == whole


def test_a_network_on_a_phone(visit):
    model = nn.MLP([2, 2, 2], "sigmoid", seed=0)
    loss = nn.squared_error(model([0.8, 0.5]), [1, 0])
    page = visit(ag.explain(loss).html(), width=360)
    loss.backward()
    page.keyboard.press("End")
    _, *shown = page.evaluate(SHOWN, "a_gradient1")
    assert list(map(number, shown)) == pytest.approx(model.layers[0].weight.grad.ravel(), rel=5e-3)
    assert page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [360, 700]


def test_the_page_works_inside_a_notebooks_frame(visit):
    x = ag.Tensor(3.0)
    frame = visit('<link rel="icon" href="data:,"><meta charset="utf-8">' + ag.explain(x * x)._repr_html_())
    frame.frame_locator("iframe").locator("#last").click()
    expect(frame.frame_locator("iframe").locator("#caption")).to_have_text("∂y/∂x = 6")


def test_a_notebook_shows_the_pictures(tmp_path):
    cells = [
        "import autograd_mini as ag, nn\nspeed = ag.Tensor(3.0)\nenergy = speed**2\nspeed",
        "ag.draw(energy)",
        "ag.explain(energy)",
        "nn.draw_network(nn.MLP([2, 2, 1], seed=0), [1, 2], [0], nn.squared_error)",
        "nn.History([3.0, 2.0]).plot();",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells])
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": str(tmp_path)}}).execute()
    (drawing,), (explanation,), (network,), (*_, plot) = [cell.outputs for cell in notebook.cells[1:]]
    assert "energy = speed²" in drawing.data["image/svg+xml"]
    assert "<iframe" in explanation.data["text/html"] and "∂energy/∂speed = 6" in explanation.data["text/plain"]
    assert r"\frac{\partial \text{energy}}" in explanation.data["text/latex"]
    assert "hidden (tanh)" in network.data["image/svg+xml"]
    assert "image/png" in plot.data
