"""The quiz on the page, in a real browser."""

import numpy as np
import pytest
from page_browser import PHONE, SHOWN, chromium, mlp, page_of, scalar_network, square_matrices, visiting

import autograd_mini as ag

# All that can be seen, or that a screen reader is told.
READABLE = """() => [
    ...[...document.querySelectorAll("svg text")]
        .filter(t => t.checkVisibility({visibilityProperty: true})).map(t => t.textContent),
    ...[...document.querySelectorAll("*")].flatMap(e => ["title", "aria-label", "aria-valuetext", "placeholder"]
        .map(name => e.getAttribute(name) ?? "")),
    document.getElementById("words").innerText,
].join(" ")"""


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    with visiting(browser, tmp_path) as visit:
        yield visit


def neuron():
    """z = 0.76852, ∂E/∂z = 3, ∂E/∂u = 0.53368. Then w gets 0.80052 from u, on top of the 2 that it had."""
    w, x = ag.Tensor(0.8, "w"), ag.Tensor(1.5, "<i>x")
    u = (w * x).named("u")
    z = ag.sigmoid(u).named("z")
    return ((3 * z).named("a") + (2 * w).named("c")).named("E"), [w]


def question(visit, graph, ask):
    """The page, with the quiz switched on at the step that asks this."""
    page = visit(page_of(graph))
    find = "ask => JSON.parse(data.textContent).frames.findIndex(frame => frame.question?.ask === ask)"
    page.fill("#slider", str(page.evaluate(find, ask)))
    page.click("#quiz")
    assert page.text_content("#caption") == ask
    return page


def answer(page, typed):
    page.keyboard.type(typed)
    page.keyboard.press("Enter")
    return page.get_attribute("#feedback", "data-verdict"), page.text_content("#feedback")


def test_the_whole_quiz_by_keyboard_alone(visit):
    page = visit(page_of(neuron))
    page.keyboard.press("q")
    page.keyboard.press("End")
    assert page.text_content("#title").startswith("Step 1 of")
    page.keyboard.press("ArrowRight")
    assert page.text_content("#title").startswith("Step 1 of") and "Answer first" in page.text_content("#feedback")
    answers = {
        "∂E/∂a = ?": [("1", "right")],
        "∂E/∂c = ?": [("one", "unread"), ("1", "right")],
        "∂E/∂w so far = ?": [("-2", "wrong"), ("2", "right")],
        "∂E/∂z = ?": [("6/2", "right")],
        "∂E/∂u = ?": [("0.53", "near")],
        "∂E/∂w = ?": [("2.7", "close"), ("2,80", "right")],
        "∂E/∂<i>x = ?": [],
    }
    while answers:
        tries = answers.pop(page.text_content("#caption"))
        for typed, verdict in tries:
            assert answer(page, typed)[0] == verdict
        if not tries:
            page.keyboard.press("?")
        assert "?" not in page.text_content("#caption")
        page.keyboard.press("Enter")
    assert (page.text_content("#title"), page.text_content("#feedback")) == ("Done:", "4 of 7 right at the first try.")
    page.keyboard.press("q")
    assert not page.is_visible("#asking")


@pytest.mark.parametrize(
    ("ask", "mistakes"),
    [
        (
            "∂E/∂u = ?",
            {
                "0.178": "local derivative alone",
                "3": "unchanged",
                "-0.534": "wrong sign",
                "-0.72": "puts u into the derivative",
                "0.649": "slope at z",
                "3.18": "multiply them",
                "2.31": "value of z",
                "17": "z·(1 − z)",
            },
        ),
        ("∂E/∂w = ?", {"0.801": "add what it had so far", "2": "Add the share", "2.43": "derivative of u by <i>x"}),
    ],
)
def test_a_likely_wrong_number_gets_its_reason(visit, ask, mistakes):
    page = question(visit, neuron, ask)
    for typed, reason in mistakes.items():
        verdict, message = answer(page, typed)
        assert verdict == "wrong" and reason in message, (typed, message)


def test_a_number_is_hidden_everywhere_until_it_is_typed(visit):
    page = question(visit, neuron, "∂E/∂u = ?")
    for action in ("#last", "#play", "#next", "#check"):
        page.click(action, force=True)
        assert not any(number in page.evaluate(READABLE) for number in ("0.53", "0.17", "2.8"))
    page.fill("#slider", page.get_attribute("#slider", "max"))
    assert page.text_content("#caption") == "∂E/∂u = ?"
    page.fill("#answer", "5.34×10⁻¹")
    page.click("#check")
    assert page.evaluate(SHOWN, "a_gradient2") == ["∇ 0.534"] and "0.178" in page.text_content("#caption")


def test_vectors_are_typed_in_full(visit):
    page = question(visit, mlp, "∇z₁ = ?")
    loss, (_, _, W, b) = mlp()
    loss.backward()
    first, second = b.grad @ W.data
    assert answer(page, "0.5") == ("unread", "Type 2 numbers, with spaces between.")
    assert "transposed" in answer(page, " ".join(f"{x:.3g}" for x in W.data @ b.grad))[1]
    assert "Check number 2; the rest is right" in answer(page, f"{first:.3g} 7")[1]
    assert answer(page, f"[{first:.3g}, {second:.3g}]")[0] == "right"


def test_a_larger_matrix_is_asked_for_a_row_and_a_huge_one_for_its_shape(visit):
    loss, (W,) = square_matrices()
    loss.backward()
    row = np.abs(W.grad).max(axis=1).argmax()
    page = question(visit, square_matrices, f"row {row + 1} of ∇W = ?")
    assert answer(page, " ".join(f"{x:.3g}" for x in W.grad[row]))[0] == "right"
    page = question(visit, wide, "what is the shape of ∇W?")
    assert "transpose" in answer(page, "20 10")[1]
    assert answer(page, "10×20")[0] == "right"


def wide():
    W = ag.Tensor(np.ones((10, 20)), "W")
    return (W @ np.ones(20)).sum(), [W]


@pytest.mark.parametrize("graph", [scalar_network, mlp, square_matrices])
def test_on_a_phone_every_question_can_be_read_and_takes_its_answer_to_three_digits(visit, graph):
    page = visit(page_of(graph), PHONE, "#quiz")
    seen = page.evaluate("""() => JSON.parse(data.textContent).frames.flatMap(({question}) => {
        const card = document.querySelector("[aria-current=step]").getBoundingClientRect(), seen = [];
        if (question) {
            const inView = card.left >= 0 && card.right <= innerWidth && card.top >= 0;
            for (const wrong of question.mistakes) {
                answer.value = wrong.answer.join(" ");
                check.click();
                if (feedback.scrollHeight > feedback.clientHeight + 1) seen.push(feedback.textContent);
                if (answer.readOnly) break;
            }
            answer.value = question.answer.map(x => x.toPrecision(3)).join(" ");
            if (!answer.readOnly) check.click();
            seen.push(inView && card.bottom <= stage.clientHeight && feedback.dataset.verdict);
        }
        next.click();
        return seen;
    })""")
    assert len(seen) >= 5 and set(seen) <= {"right", "near"}
    assert page.text_content("#title") == "Done:"
