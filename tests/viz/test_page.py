"""The page in a real browser: its steps, its controls and its view."""

import re

import numpy as np
import pytest
from page_browser import (
    PHONE,
    PROJECTOR,
    SHOWN,
    chromium,
    loop,
    mlp,
    page_of,
    scalar_network,
    square_matrices,
    visiting,
)
from viz_readback import number

import autograd_mini as ag

PLACES = "[...document.querySelectorAll('.node .face, nav')].map(e => JSON.stringify(e.getBoundingClientRect())).join()"
# Presses Next to the end. Of each frame it tells what is on the screen.
WALK = """() => {
    const $ = id => document.getElementById(id), box = e => e.getBoundingClientRect(), seen = [];
    const inside = (a, b) => a.left >= b.left && a.right <= b.right && a.top >= b.top && a.bottom <= b.bottom;
    const apart = (a, b) => a.left >= b.right || a.right <= b.left || a.top >= b.bottom || a.bottom <= b.top;
    const {frames, wires} = JSON.parse($("data").textContent);
    for (const frame of frames) {
        const cards = document.querySelectorAll("[aria-current=step]"), stage = box($("stage"));
        const texts = [...cards[0].querySelectorAll("text")]
            .filter(t => t.checkVisibility({visibilityProperty: true}) && t.textContent.trim());
        const sender = $(`card${wires[frame.wire]?.target}`);
        seen.push({
            title: $("title").textContent,
            active: cards.length,
            inView: inside(box(cards[0]), stage) && ($("inset").hidden || apart(box(cards[0]), box($("inset")))),
            pixels: Math.min(...texts.map(t => parseFloat(getComputedStyle(t).fontSize) * t.getScreenCTM().a)),
            sender: !sender || !apart(box(sender), stage) || (!$("inset").hidden && inside(box($("inset")), stage)),
            words: ["line", "note"].every(id => $(id).scrollHeight <= $(id).clientHeight + 1),
            caption: $("caption").textContent,
            frame: [document.documentElement.scrollWidth, document.documentElement.scrollHeight, box($("next")).y],
            stage: stage.height,
        });
        $("next").click();
    }
    return seen;
}"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    with visiting(browser, tmp_path) as visit:
        yield visit


@pytest.fixture(scope="module")
def fan_out():
    """A page, and its tensors in the order of their cards, after the engine's backward pass."""
    w, x = ag.Tensor(0.8), ag.Tensor(1.5, "</script><b>")
    h = w * x
    t = ag.tanh(h)
    y = t * h
    html = ag.explain(y).html()
    y.backward()
    return html, [w, x, h, t, y]


def in_view(page):
    card, stage = page.locator("[aria-current=step]").bounding_box(), page.locator("#stage").bounding_box()
    return all(0 <= card[at] <= stage[size] - card[size] for at, size in [("x", "width"), ("y", "height")])


def test_stepping_ends_on_the_engines_gradients_and_a_small_graph_stays_still(visit, fan_out):
    html, tensors = fan_out
    page = visit(html)
    assert [page.evaluate(SHOWN, part) for part in ("a_value0", "a_value2", "a_gradient0", "box0")] == [
        ["0.8"], ["?"], ["∇ ?"], ["× ?"],
    ]  # fmt: skip
    places, seen = page.evaluate(PLACES), []
    for _ in range(int(page.get_attribute("#slider", "max"))):
        assert page.evaluate(PLACES) == places
        page.keyboard.press("ArrowRight")
        seen.append((page.text_content("#title"), *page.evaluate(SHOWN, "a_gradient2"), page.text_content("#note")))
    assert [title.split()[0] for title, *_ in seen] == ["Forward"] * 3 + ["Backward:"] + ["Step"] * 5 + ["Done:"]
    assert seen[5][1] == "∇ 0.834 + ?" and "order matters" in seen[5][2]
    for n, t in enumerate(tensors):
        (gradient,) = page.evaluate(SHOWN, f"a_gradient{n}")
        assert number(gradient.removeprefix("∇")) == pytest.approx(t.grad, rel=5e-3)
    assert "∂y/∂</script><b> = " in page.text_content("#caption")


@pytest.mark.parametrize(("size", "least"), [(PROJECTOR, 16), (PHONE, 12)], ids=["projector", "phone"])
@pytest.mark.parametrize("graph", [scalar_network, mlp, loop, square_matrices])
def test_at_every_step_the_active_card_can_be_read(visit, graph, size, least):
    seen = visit(page_of(graph), size).evaluate(WALK)
    assert seen[-1]["title"] == "Done:"
    for frame in seen:
        assert frame["active"] == 1 and frame["inView"] and frame["pixels"] >= least and frame["words"], frame
        assert frame["sender"] or graph is square_matrices, frame  # Two such cards are more than a phone has room for.
        assert frame["frame"] == [*size, seen[0]["frame"][2]], frame
    assert len({frame["stage"] for frame in seen[:-1]}) == 1
    assert max(len(re.findall(r"\d\.\d", frame["caption"])) for frame in seen[:-1]) <= 8


@pytest.mark.parametrize("graph", [scalar_network, mlp, loop, square_matrices])
def test_the_last_frame_lists_every_weights_gradient_first(visit, graph):
    page = visit(page_of(graph), PHONE, "#frame=999")
    loss, weights = graph()
    loss.backward()
    results = page.locator("#caption .result").all_text_contents()
    listed = [list(map(number, text.split(" = ")[1].split())) for text in results]
    for weight in weights:
        assert pytest.approx(np.ravel(weight.grad), rel=5e-3) in listed[: len(weights)]


def test_the_last_frame_lists_only_wrt(visit):
    w, x = ag.Tensor(2.0), ag.Tensor(3.0)
    h = w * x
    y = h * h
    assert visit(ag.explain(y, wrt=h).html(), fragment="#frame=99").text_content("#caption") == "∂y/∂h = 12"


AWKWARD = {
    "a leaf alone": lambda x: ag.explain(x),
    "NaN": lambda x: ag.explain(ag.log(-x) * ag.sqrt(x - x)),
    "a blocked wire": lambda x: ag.explain(ag.relu(-x) + x),
    "no elements": lambda x: ag.explain((x * np.ones((0, 3))).sum()),
    "three axes": lambda x: ag.explain(ag.tanh(x * np.ones((2, 2, 2)))),
    "folds": lambda x: ag.explain(loop()[0], max_cards=12),
    "pooled inputs": lambda x: ag.explain(sum(ag.Tensor(float(i)) * x for i in range(40)), max_cards=8),
}


@pytest.mark.parametrize("name", AWKWARD)
def test_an_awkward_graph_can_be_stepped_through(visit, name):
    with np.errstate(all="ignore"):
        seen = visit(AWKWARD[name](ag.Tensor(2.0)).html()).evaluate(WALK)
    assert seen[-1]["title"] == "Done:" and all(frame["inView"] for frame in seen)


def test_buttons_slider_and_play(visit, fan_out):
    page = visit(fan_out[0])
    titles = {"last": "Done:", "previous": "Step 5 of 5:", "first": "Start:", "next": "Forward 1 of 3:"}
    for button, title in titles.items():
        page.click(f"#{button}")
        assert page.text_content("#title") == title
    page.fill("#slider", "8")
    assert page.text_content("#title") == "Step 4 of 5:"
    page.click("#play")
    page.locator("#title", has_text="Done:").wait_for()
    assert page.text_content("#play") == "Play"


def test_space_plays_after_a_click_and_presses_a_button_that_was_tabbed_to(visit, fan_out):
    page = visit(fan_out[0])
    for button in ("zoom-in", "next"):
        page.click(f"#{button}")
        page.keyboard.press(" ")
        assert page.text_content("#play") == "Pause"
        page.keyboard.press("Home")
    page.focus("#next")
    page.keyboard.press("Tab")
    page.keyboard.press(" ")
    assert (page.text_content("#title"), page.text_content("#play")) == ("Done:", "Play")


def test_back_from_another_page_finds_the_same_step(visit, fan_out):
    page = visit(fan_out[0])
    page.fill("#slider", "8")
    page.wait_for_url("**/*#frame=8")
    visit('<link rel="icon" href="data:,">Elsewhere').go_back()
    assert (page.input_value("#slider"), page.text_content("#title")) == ("8", "Step 4 of 5:")


def test_zoom_keeps_the_active_card_in_view_and_lasts(visit):
    page = visit(page_of(loop), fragment="#frame=30")
    card = page.locator("#card0")
    width = card.bounding_box()["width"]
    page.keyboard.press("0")
    assert card.bounding_box()["width"] < width / 3
    page.keyboard.press("+")
    assert in_view(page)
    for key in ("0", "0", "+", "+", "ArrowRight"):
        page.keyboard.press(key)
    assert in_view(page) and card.bounding_box()["width"] == pytest.approx(1.4**2 * width, rel=0.03)


def test_dragging_and_the_map_move_the_view_until_the_next_step(visit):
    page = visit(page_of(scalar_network), fragment="#frame=5")
    card, seen = page.locator("[aria-current=step]"), page.locator("#map .seen")
    before, on_map = card.bounding_box(), seen.bounding_box()
    page.mouse.move(380, 200)
    page.mouse.down()
    page.mouse.move(300, 200, steps=2)
    page.mouse.up()
    assert card.bounding_box()["x"] == pytest.approx(before["x"] - 80, abs=1)
    page.click("#map", position={"x": 185, "y": 55})
    assert not in_view(page) and seen.bounding_box()["x"] > on_map["x"] + 50
    page.keyboard.press("ArrowRight")
    assert in_view(page)


def test_the_view_glides_unless_motion_is_to_be_reduced(visit):
    page = visit(page_of(loop), fragment="#frame=60")
    jump = """key => {
        document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
        const {left, right} = document.querySelector("[aria-current=step]").getBoundingClientRect();
        return left >= 0 && right <= innerWidth;
    }"""
    assert page.evaluate(jump, "Home")
    page = visit(page_of(loop), fragment="#frame=60")
    page.emulate_media(reduced_motion="no-preference")
    assert not page.evaluate(jump, "Home")
    page.wait_for_function("() => document.querySelector('[aria-current=step]').getBoundingClientRect().left >= 0")
    assert in_view(page)


def test_the_dark_theme_follows_the_system_and_its_key(visit):
    page = visit(page_of(mlp), fragment="#frame=99")
    brightness = """([selector, paint]) => [...document.querySelectorAll(selector)]
        .map(e => getComputedStyle(e)[paint].match(/\\d+/g)).filter(Boolean)
        .map(([r, g, b]) => 0.3 * r + 0.6 * g + 0.1 * b)"""
    ink, paper = ["#stage .node text[fill]", "fill"], [".graph > polygon, .node polygon", "fill"]
    page.emulate_media(color_scheme="dark")
    page.wait_for_selector("#theme[aria-checked=true]")
    assert min(page.evaluate(brightness, ink)) > 170 and max(page.evaluate(brightness, paper)) < 70
    page.keyboard.press("d")
    assert max(page.evaluate(brightness, ink)) < 110 and min(page.evaluate(brightness, paper)) > 210


def test_a_frame_that_is_loaded_while_hidden_starts_when_it_is_shown(visit):
    x = ag.Tensor(3.0)
    page = visit(f'<link rel="icon" href="data:,"><meta charset="utf-8"><div hidden>{ag.explain(x * x)._repr_html_()}')
    page.evaluate("document.querySelector('div').hidden = false")
    frame = page.frame_locator("iframe")
    frame.locator("#title", has_text="Start:").wait_for()
    frame.locator("#last").click()
    assert frame.locator("#caption").text_content() == "∂y/∂x = 6"
