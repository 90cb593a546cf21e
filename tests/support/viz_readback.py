"""Read pictures and formulas back as a person would: from the text alone."""

import math
import re
import unicodedata
import xml.etree.ElementTree as ET
from typing import NamedTuple

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

import autograd_mini as ag

SVG = "{http://www.w3.org/2000/svg}"
RAISED = "[⁻⁰¹²³⁴-⁹]+"
NUMBER = rf"\d+(?:\.\d+)?(?:×10{RAISED})?"
RELATIONS = {
    "<": np.less,
    "≤": np.less_equal,
    ">": np.greater,
    "≥": np.greater_equal,
    "=": np.equal,
    "≠": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
}


def number(text):
    text = unicodedata.normalize("NFKC", text.strip("() ")).replace("−", "-").replace("×10", "e")
    return float(text.replace("∞", "inf"))


def texts(element):
    found = [(text.text or "").replace("\xa0", " ").strip() for text in element.iter(f"{SVG}text")]
    return [text for text in found if text]


def nodes(drawing, prefix):
    """The lines of text of each node whose id starts with `prefix`."""
    groups = ET.fromstring(drawing.svg()).iter(f"{SVG}g")
    return {g.get("id"): texts(g) for g in groups if g.get("id", "").startswith(prefix)}


def cards(drawing):
    """The lines of each card, by the name on it."""
    return {lines[0].split(" = ")[0]: lines for lines in nodes(drawing, "card").values()}


class Box(NamedTuple):
    left: float
    top: float
    right: float
    bottom: float


def box_around(points):
    return Box(*np.min(points, axis=0), *np.max(points, axis=0))


def outline(group):
    """The points of the shapes in an SVG group."""
    shapes = [shape.get("points") or shape.get("d") or "" for shape in group.iter()]
    return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", " ".join(shapes)), float)


def text_boxes(drawing):
    """The room that the text of each node takes, by its id, measured with the real widths of DejaVu Sans."""
    boxes = {}
    for group in ET.fromstring(drawing.svg()).iter(f"{SVG}g"):
        corners = []
        for text in group.findall(f"{SVG}text"):
            x, y, size = (float(text.get(key)) for key in ("x", "y", "font-size"))
            font = FontProperties(family=["DejaVu Sans"], size=size)
            corners += [(x, y - size), (x + TextToPath().get_text_width_height_descent(text.text, font, False)[0], y)]
        if corners:
            boxes[group.get("id")] = box_around(corners)
    return boxes


def evaluate(formula, names):
    reader = FormulaReader(formula, names)
    value = reader.sum()
    assert reader.tokens == ["end"], f"cannot read {formula!r} from {reader.tokens}"
    return value


class FormulaReader:
    def __init__(self, formula, names):
        self.names = names
        self.tokens = [*re.findall(rf"{NUMBER}|{RAISED}|Σ[₀-₉,]*|∇?[A-Za-zσδΦφ][A-Za-z_0-9₀-₉]*|\S", formula), "end"]

    def take(self, *options):
        return self.tokens.pop(0) if self.tokens[0] in options else None

    def closed_by(self, end):
        value = self.sum()
        assert self.take(end), f"expected {end} before {self.tokens}"
        return value

    def sum(self):
        value = -self.product() if self.take("−") else self.product()
        while sign := self.take("+", "−"):
            value = value + self.product() if sign == "+" else value - self.product()
        return value

    def product(self):
        value = self.power()
        while True:
            if sign := self.take("·", "⊙", "/"):
                value = value / self.power() if sign == "/" else value * self.power()
            elif self.tokens[0] in self.names or self.tokens[0] == "(" or self.is_at_call():
                right = self.power()
                value = np.outer(value, right) if value.ndim == 1 and right.shape[:-1] == (1,) else value @ right
            else:
                return value

    def is_at_call(self):
        return self.tokens[0].isalpha() and self.tokens[0] not in RELATIONS and self.tokens[1:2] == ["("]

    def power(self):
        value = self.atom()
        if value.ndim == 2 and self.take("⁻¹"):
            return np.linalg.inv(value)
        if re.fullmatch(RAISED, self.tokens[0]):
            return value ** number(self.tokens.pop(0))
        if self.take("ᵀ"):
            return np.swapaxes(np.atleast_2d(value), -1, -2) if value.ndim > 1 else value[None]
        return value ** self.atom() if self.take("^") else value

    def atom(self):
        token = self.tokens.pop(0)
        if token in self.names:
            return np.asarray(self.names[token], float)
        if token[0].isdigit():
            return np.float64(number(token))
        if token == "½":
            return self.power() / 2
        if token == "(":
            return self.closed_by(")")
        if token == "|":
            return abs(self.closed_by("|"))
        if token == "‖":
            return np.linalg.norm(self.closed_by("‖"))
        if token == "√":
            return np.sqrt(self.atom())
        if token == "[":
            left, relation = self.sum(), RELATIONS[self.tokens.pop(0)]
            return relation(left, self.closed_by("]")).astype(float)
        assert self.take("("), f"unknown name {token}"
        args = [self.sum()]
        while self.take(","):
            args.append(self.sum())
        assert self.take(")")
        if token == "Φ":
            return (1 + np.vectorize(math.erf)(args[0] / math.sqrt(2))) / 2
        if token == "φ":
            return np.exp(-(args[0] ** 2) / 2) / math.sqrt(2 * math.pi)
        if token[0] == "Σ":
            axes = tuple(int(number(axis)) for axis in token[1:].split(",")) if token[1:] else None
            return args[0].sum(axes, keepdims=True)
        return np.asarray(
            ag.sigmoid(*args) if token == "σ" else (getattr(np, token, None) or getattr(ag, token))(*args)
        )
