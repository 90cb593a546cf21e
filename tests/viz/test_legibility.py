"""Nothing in a picture is written or drawn over something else."""

import itertools
import xml.etree.ElementTree as ET

import numpy as np
import pytest
from viz_readback import SVG, box_around, outline, text_boxes, texts

import autograd_mini as ag
import nn


def groups(drawing):
    return list(ET.fromstring(drawing.svg()).iter(f"{SVG}g"))


def network(sizes, rows):
    model = nn.MLP(sizes, "tanh", "sigmoid", seed=0)
    return nn.binary_cross_entropy(model(np.eye(rows, sizes[0])), np.ones((rows, sizes[-1])))


def scalar_layers():
    h = ag.Tensor(0.5)
    for i in range(3):
        with ag.scope(f"layer {i}"):
            h = ag.tanh(ag.clip(h * ag.Tensor(0.9), ag.Tensor(-1.0), ag.Tensor(1.0)))
    return h


@pytest.mark.parametrize(
    "make",
    [
        lambda: network([2, 4, 1], 4),
        lambda: network([2, 4, 1], 1),
        lambda: network([4, 1, 4, 1], 3),
        lambda: network([30, 3, 20, 2], 8),
        scalar_layers,
    ],
)
def test_no_wire_of_a_chain_crosses_a_card(make):
    drawn = groups(ag.draw(make()))
    cards = [box_around(outline(g)) for g in drawn if g.get("id").startswith("card")]
    wires = [outline(g.find(f"{SVG}path")) for g in drawn if "wire" in g.get("class", "")]
    assert len(cards) > 8 and len(wires) > 8
    for wire, card in itertools.product(wires, cards):
        x, y = np.linspace(wire[0], wire[-1], 100).T
        assert not np.any((card.left + 2 < x) & (x < card.right - 2) & (card.top + 2 < y) & (y < card.bottom - 2))


@pytest.mark.parametrize("forks", [False, True])
def test_long_scope_titles_stay_inside_their_frames(forks):
    titles = [
        "Encoder block with attention",
        "MULTI-HEAD ATTENTION WITH A MASK AND A MEMORY",
        "A last block with a long title",
    ]
    h = x = ag.Tensor([1.0, 2.0])
    for title in titles:
        with ag.scope(title):
            h = h * x if forks else ag.tanh(h)
    drawing = ag.draw(h)
    written = text_boxes(drawing)
    framed = [g for g in groups(drawing) if texts(g) and texts(g)[0] in titles and g.get("id") != "graph0"]
    frames = sorted(box_around(outline(g)) for g in framed)
    assert len(frames) == 3 and all(
        a.right < b.left or a.bottom < b.top or b.bottom < a.top for a, b in itertools.combinations(frames, 2)
    )
    for group in framed:
        frame, title = box_around(outline(group)), written[group.get("id")]
        assert frame.left <= title.left and title.right <= frame.right
