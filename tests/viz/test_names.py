import html
import re
import xml.etree.ElementTree as ET

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from viz_readback import SVG, cards, texts

import autograd_mini as ag
import nn
from autograd_mini.notation import latex


def test_names_come_from_the_tensor_then_the_variable_then_a_number():
    given_name, variable, weights = ag.Tensor(1.0, "own"), ag.Tensor(2.0), [ag.Tensor(3.0)]
    data = np.array([1.0, 2.0])
    total = (given_name * variable * weights[0] * data).sum()
    assert set(cards(ag.draw(total))) == {"own", "variable", "weights[0]", "data", "v₁", "v₂", "v₃", "total"}


def test_a_number_means_the_same_tensor_however_much_is_folded():
    w, h = ag.Tensor(0.5), ag.Tensor(0.1)
    for _ in range(20):
        h = ag.tanh(w * h + 1)
    folded, whole = cards(ag.draw(h)), cards(ag.draw(h, max_cards=None))
    assert whole["v₁"][1] == "0.1" and len(folded) < len(whole)
    assert all(lines == whole[name] for name, lines in folded.items() if "×" not in name)


def test_nested_layers_have_short_names():
    model = nn.Sequential(nn.Linear(2, 2, seed=0), nn.MLP([2, 2, 2], seed=0), nn.Linear(2, 1, seed=0))
    text = str(ag.explain(model([1.0, 2.0])))
    assert all(part in text for part in ("u₂ = u₁ W₂ᵀ + b₂", "∇W₃ = δ₃ᵀ z₂", "u₄ = u₃ W₄ᵀ", "(in layer 2 / layer 1)"))


def test_two_tensors_of_one_name_are_told_apart():
    assert set(cards(ag.draw(ag.Tensor(1.0, "a") * ag.Tensor(2.0, "a")))) == {"a", "a′", "y"}


AWKWARD = [
    'a|{b}->"c"',
    "<lambda> & co",
    "</script>",
    "δ¹",
    "가중치",
    r"\N\G\n\\",
    "&amp;",
    "]",
    "]]>",
    "$x_1$ 5%",
    "<!--",
]
PIECES = st.sampled_from([*AWKWARD, "--", "{0}", "  ", "\\", "<title>"])
NAMES = st.lists(PIECES | st.text(st.characters(categories=["L", "N", "P", "S"]), min_size=1), min_size=1, max_size=3)


def from_latex(escaped):
    commands = {"backslash": "\\", "asciicircum": "^", "asciitilde": "~", "less": "<", "greater": ">", "bar": "|"}
    return re.sub(r"\\text(\w+)\{\}|\\(.)", lambda m: m[2] or commands[m[1]], escaped)


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(st.lists(NAMES.map(lambda pieces: f"n{''.join(pieces)}n"), min_size=6, max_size=6, unique=True))
@example(AWKWARD)
def test_any_name_comes_out_as_typed(names):
    with ag.scope(names[0]):
        y = ag.stack([ag.Tensor(1.0, name) for name in names]).sum()
    drawing, explanation = ag.draw(y), ag.explain(y)
    page = explanation.html()
    in_dot = [html.unescape(text).replace("\\\\", "\\").strip() for text in re.findall(">([^<>]+)<", drawing.source)]
    in_svg = texts(ET.fromstring(drawing.svg()))
    in_page = [text for svg in re.findall("<svg.*?</svg>", page, re.DOTALL) for text in texts(ET.fromstring(svg))]
    in_latex = [
        from_latex(text) for text in re.findall(r"\\text\{((?:\\text\w+\{\}|\\.|[^{}\\])*)\}", explanation.latex())
    ]
    for name in names:
        assert all(name in found for found in (in_dot, in_svg, in_page, str(explanation)))
        # LaTeX may break a long name across lines, and sets δ and its kin as mathematics.
        assert name in "".join(in_latex) or "$" in latex.prose(name).replace(r"\$", "")
    assert page.count("</script>") == 2 and "<!--" not in page
    assert in_svg.count(names[0]) == 2 and not list(ET.fromstring(drawing.svg()).iter(f"{SVG}a"))


def test_characters_that_no_format_can_show_are_spelt_out():
    assert r"\nx\x00" in cards(ag.draw(ag.Tensor(1.0, "\nx\0") * 2))
