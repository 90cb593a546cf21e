"""Put the page together as one file that needs no network."""

import html
import json
import re
from importlib.resources import files
from string import Template

from .. import dot, look
from ..drawing import Drawing
from ..picture import Picture
from ..steps import Step
from .story import frames

# They share one scope, and only the last one does anything when it is loaded.
SCRIPTS = ("picture", "camera", "map", "inset", "gestures", "words", "marking", "quiz", "stepper")
# Each colour of a picture, by its name in the style sheet, with the one that replaces it in the dark theme.
COLOURS = {
    "ink": (look.INK, "#EDF1F7"),
    "faint": (look.FAINT, "#B4BECC"),
    "line": (look.LINE, "#8591A3"),
    "paper": (look.PAPER, "#14181F"),
    "value": (look.VALUE, "#86CBF7"),
    "gradient": (look.GRADIENT, "#FFB781"),
    "gradient-fill": (look.GRADIENT_FILL, "#38261A"),
    "backward": (look.BACKWARD, "#F58A3C"),
    "parameter": (look.PARAMETER, "#1E4260"),
    "result": (look.RESULT, "#2C3441"),
    "group": (look.GROUP, "#1B212A"),
    "highlight": (look.HIGHLIGHT, "#4D4108"),
    "alarm": (look.ALARM, "#FF94A2"),
}


def document(picture: Picture, steps: list[Step], summary: str, transcript: str, *, quiz: bool = False) -> str:
    """The page. `transcript` is for a browser without scripts. With `quiz`, it opens with the quiz switched on.

    `summary` is the last caption if there is no gradient to list.
    """
    svg = Drawing(dot.source(picture, stepping=True)).svg()
    # A link is the only way to make Graphviz give a cell an id. The ids stay, and the links go.
    svg = re.sub(r"<a [^>]*>|</a>", "", svg)
    data = {
        "frames": frames(picture, steps, summary),
        "roles": [card.role for card in picture.cards],
        "wires": [{"source": wire.source, "target": wire.target, "carries": wire.carries} for wire in picture.wires],
        "quiz": quiz,
    }
    return Template(_read("page.html")).substitute(
        title=html.escape(f"The gradient of {picture.objective}, step by step"),
        style=_themes() + _read("page.css"),
        svg=svg,
        transcript=html.escape(transcript),
        data=json.dumps(data, ensure_ascii=False, allow_nan=False).replace("<", "\\u003c"),
        script="\n".join(_read(f"{name}.js") for name in SCRIPTS),
    )


def _read(name: str) -> str:
    return files(__package__).joinpath(name).read_text(encoding="utf-8")


def _themes() -> str:
    """Graphviz writes colours as attributes. These rules turn each into a variable, which the theme sets."""
    light, dark = (" ".join(f"--{name}: {pair[i]};" for name, pair in COLOURS.items()) for i in (0, 1))
    rules = [f":root {{ {light} }}", f":root.dark {{ {dark} }}"]
    for name, (colour, _) in COLOURS.items():
        rules += [f':where([{paint}="{colour}" i]) {{ {paint}: var(--{name}); }}' for paint in ("fill", "stroke")]
    return "\n".join(rules) + "\n"
