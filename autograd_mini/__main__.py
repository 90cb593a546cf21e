"""The command: `autograd-mini "tanh(w*x + b)" w=0.8 x=1.5 b=0.3 -o steps.html`, and `autograd-mini check FILE`."""

import argparse
import json
import re
import sys
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from . import Tensor, __version__
from .check import check_script
from .check.code.verdict import SECONDS
from .viz import draw, explain
from .viz.drawing import FORMATS, checked_path
from .viz.expression import FUNCTIONS, Calculator

EXAMPLES = """examples:
  autograd-mini "tanh(w*x + b)" w=0.8 x=1.5 b=0.3 -o steps.html
  autograd-mini "c = a + b; d = b + 1; e = c*d" a=2 b=1 --wrt b
  autograd-mini "sum(sigmoid(W @ x)^2)" "W=[[1, 2], [3, 4]]" "x=[0.5, -1]" -o graph.svg

To check the backpropagation in a script, see: autograd-mini check --help
"""
CHECK_EXAMPLE = """example:
  autograd-mini check xor.py --loss "0.5 * (error**2).sum()" --lr alpha

The status is 0 if every gradient is right, and 1 if one is wrong or cannot be judged.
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


def _check_parser() -> Parser:
    parser = Parser(
        prog="autograd-mini check",
        description="Run a script up to its training loop, check one update, and look for an edit that repairs it.",
        epilog=CHECK_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("file", help="a Python script with a training loop; it is not changed")
    parser.add_argument("--loss", metavar="FORMULA", help="what training should lower, in the script's own variables")
    parser.add_argument(
        "--lr", metavar="RATE", help="the learning rate: its variable, or a number (1 if there is none)"
    )
    parser.add_argument("--params", metavar="W,b", help="the parameters, if data is taken for one")
    parser.add_argument("--line", type=int, metavar="N", help="where the training loop starts, if another is found")
    parser.add_argument("--reveal", choices=("fix", "where", "verdict"), default="fix", help="how much to tell")
    parser.add_argument(
        "--seconds", type=float, default=SECONDS, help="how long to look for a repair (default %(default)g)"
    )
    parser.add_argument("--json", action="store_true", help="print the report as data, for a grader")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. A mistake in it prints one line, and exits with status 2."""
    # To argparse, "-x^2" would be an option. With a space in front, it is not.
    words = [re.sub(r"^-(?!-|h$|o$)", " -", word) for word in (sys.argv[1:] if argv is None else argv)]
    is_check = words[:1] == ["check"] and not any(word.startswith("check=") for word in words)
    parser = _check_parser() if is_check else _parser()
    given = parser.parse_intermixed_args(words[is_check:])
    try:
        text, status = (
            _check(given)
            if is_check
            else (_derive(given.formula, given.values, given.wrt, given.output, given.digits), 0)
        )
    except (ValueError, OSError, ImportError, RuntimeError) as error:
        parser.error(str(error))
    except KeyboardInterrupt:
        return 130
    print(text)
    return status


def _check(given: argparse.Namespace) -> tuple[str, int]:
    if given.loss is None or given.lr is None:
        raise ValueError(
            "Say what training should lower, and by what rate, in the script's own variables. "
            'For example: --loss "0.5 * (error**2).sum()" --lr alpha'
        )
    params = given.params and [name.strip() for name in given.params.split(",")]
    options = {"params": params, "line": given.line, "reveal": given.reveal, "seconds": given.seconds}
    report = check_script(Path(given.file), loss=given.loss, lr=given.lr, **options)
    return json.dumps(report.to_dict()) if given.json else str(report), int(not report.ok)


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
