"""The command: `autograd-mini "tanh(w*x + b)" w=0.8 x=1.5 b=0.3 -o steps.html`."""

from __future__ import annotations

import argparse
import io
import re
import sys
import textwrap
from collections.abc import Sequence
from typing import NoReturn

from . import Tensor, __version__
from .viz import draw, explain
from .viz.drawing import FORMATS, checked_path
from .viz.expression import FUNCTIONS, Calculator

EXAMPLES = """examples:
  autograd-mini "tanh(w*x + b)" w=0.8 x=1.5 b=0.3 -o steps.html
  autograd-mini "c = a + b; d = b + 1; e = c*d" a=2 b=1 --wrt b
  autograd-mini "sum(sigmoid(W @ x)^2)" "W=[[1, 2], [3, 4]]" "x=[0.5, -1]" -o graph.svg
"""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {' '.join(message.split())}\n")


def _parser() -> Parser:
    parser = Parser(
        prog="autograd-mini",
        description="Differentiate a formula, and show every step of the chain rule.",
        epilog=f"{EXAMPLES}\nfunctions:\n" + textwrap.indent(textwrap.fill(", ".join(sorted(FUNCTIONS)), 76), "  "),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("formula", help="arithmetic and functions; ^ is a power, and ; separates named steps")
    parser.add_argument("values", nargs="*", default=[], metavar="name=value", help="a number or a list for each input")
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        default=[],
        metavar="FILE",
        help="write .html (a page to step through), .svg, .png, .pdf, .dot, .tex or .txt; may be repeated",
    )
    parser.add_argument("--wrt", metavar="NAME", help="follow only the paths to this input or step")
    parser.add_argument("--digits", type=int, default=3, metavar="N", help="significant digits to show (default 3)")
    parser.add_argument("--version", action="version", version=__version__)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. A mistake prints one line, and exits with status 2."""
    parser = _parser()
    # To argparse, "-x^2" would be an option. With a space in front, it is not.
    words = [re.sub(r"^-(?!-|h$|o$)", " -", word) for word in (sys.argv[1:] if argv is None else argv)]
    arguments = parser.parse_intermixed_args(words)
    try:
        text = _derive(arguments.formula, arguments.values, arguments.wrt, arguments.output, arguments.digits)
    except (ValueError, OSError, ImportError, RuntimeError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        return 130
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # A pipe on Windows has no ∂ otherwise.
    print(text)
    return 0


def _derive(formula: str, values: list[str], wrt: str | None, paths: list[str], digits: int) -> str:
    files = [checked_path(path, (".html", ".txt", ".tex", *FORMATS)) for path in paths]
    calculator = Calculator()
    for assignment in values:
        calculator.give(assignment)
    # `draw` and `explain` name tensors after the caller's variables, but pass over those that start with "_".
    _result = calculator.run(formula)
    if wrt is not None and not isinstance(calculator.names.get(wrt), Tensor):
        raise ValueError(f"--wrt {wrt} is not one of the inputs or steps: {', '.join(calculator.names)}")
    explanation = explain(_result, None if wrt is None else calculator.names[wrt], digits=digits)
    for file in files:
        (draw(_result, digits=digits) if file.suffix.lower() in FORMATS else explanation).save(file)
    return str(explanation)


if __name__ == "__main__":
    sys.exit(main())
