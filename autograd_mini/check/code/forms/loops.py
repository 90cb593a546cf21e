"""Run a script until its training loop is found."""

import ast
import builtins
import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from ...report import listed
from ..run.bench import isolated
from ..run.probe import Allowances, Instrument, Probe, TooSlow, call
from ..run.quiet import guarded
from ..run.source import lines_of
from ..run.state import Path, is_users_file
from .script import Loop, Script, Turn

LONGEST_SET_UP = 120.0  # Seconds.
MOST_IDLE_TURNS = 4
LATER_TURNS = (2, 4)  # In the first turn every index is 0, which hides a wrong one.


class NoTrainingLoop(Exception):
    """The script, the loss and the rate do not fit together."""


class Found(BaseException):
    """Stops the script. It is not an Exception, so that the script does not catch it."""


class Announce(Instrument):
    """Makes each loop tell the probe of its turns and of its end."""

    def visit_For(self, node: Loop) -> Any:
        super().visit_For(node)
        begun, ended = (ast.Expr(call("loop", ast.Constant(node.lineno), ast.Constant(flag))) for flag in (False, True))
        node.body.insert(0, ast.copy_location(begun, node))
        return [node, ast.copy_location(ended, node)]


class Finder(Probe):
    """The training loop is the first whose turn works out the loss and updates what that depends on.

    An inner loop gets that far before the loop around it. Where the loss is a call, any loop can work it out, so
    two turns must then update the same numbers: a loop over the layers does not.
    """

    def __init__(self, script: Script, tree: ast.Module) -> None:
        super().__init__()
        loops = (node for node in ast.walk(tree) if isinstance(node, Loop))
        self._loops = {loop.lineno: loop for loop in loops if script.line in (None, loop.lineno)}
        if not self._loops:
            where = "" if script.line is None else f" that starts on line {script.line}"
            raise NoTrainingLoop(f"The script has no for or while loop{where}. For a function, use ag.check_step.")
        self._script, self._turns = script, Counter[int]()
        self._begun: dict[int, Turn] = {}
        self._wanted = {*_variables(script.loss), *_variables(str(script.lr))} - {*vars(builtins)}
        self.unknown = set(self._wanted)  # The names that no loop has had.
        self.found: list[Turn] = []  # Some turns of the training loop.
        self.idle: Turn | None = None  # It works out the loss and reads the rate, but updates nothing.

    def loop(self, line: int, has_ended: bool) -> None:
        self._turns[line] += not has_ended
        if self.found:
            self._follow(line, None if has_ended else sys._getframe(1))
        elif self._turns[line] == 1 and not has_ended and line in self._loops:
            frame, loop = sys._getframe(1), self._loops[line]
            unknown = self._wanted - {*frame.f_globals, *frame.f_locals, *_variables(loop)}
            self.unknown &= unknown
            if not unknown:
                self._begun[line] = Turn(self._script, loop, frame)
        elif first := self._begun.pop(line, None):
            self._judge(first, None if has_ended else sys._getframe(1))

    def _judge(self, first: Turn, second: FrameType | None) -> None:
        """`second` is where the next turn is about to begin, if there is one."""
        moved, makes_the_loss = _moved(first), bool(first.making_the_loss())
        again = _moved(Turn(self._script, first.loop, second)) if moved and second and not makes_the_loss else moved
        if first.is_sure or any(np.any(mask & again[path]) for path, mask in moved.items() if path in again):
            self.found, self._turns[first.loop.lineno] = [first], 2
            self._follow(first.loop.lineno, second)
        elif makes_the_loss and _variables(first.loop) >= _variables(str(self._script.lr)):
            self.idle = self.idle or first
            if second and self._turns[first.loop.lineno] <= MOST_IDLE_TURNS:  # A sample may have no gradient.
                self._begun[first.loop.lineno] = Turn(self._script, first.loop, second)

    def _follow(self, line: int, turn: FrameType | None) -> None:
        if line == self.found[0].loop.lineno:
            if turn and self._turns[line] in LATER_TURNS:
                self.found.append(Turn(self._script, self.found[0].loop, turn))
            if not turn or self._turns[line] == LATER_TURNS[-1]:
                raise Found

    def crashed_in(self) -> Turn | None:
        """Of the loops in their first turn, the innermost that has the loss and the rate, or the outermost."""
        turns = list(self._begun.values())
        whole = [t for t in turns if t.making_the_loss() and _variables(t.loop) >= _variables(str(self._script.lr))]
        return whole[-1] if whole else next(iter(turns), None)


def _moved(turn: Turn) -> dict[Path, Any]:
    with turn.bench.opened():
        try:
            return turn.moved(turn.bench.original)
        except Exception:
            return {}


def _variables(code: str | ast.AST) -> set[str]:
    tree = ast.parse(code, mode="eval") if isinstance(code, str) else code
    names = [node for node in ast.walk(tree) if isinstance(node, ast.Name)]
    own = {node.id for node in names if isinstance(node.ctx, ast.Store) and isinstance(code, str)}
    return {node.id for node in names} - own


def training_turns(script: Script) -> list[Turn]:
    """Some early turns of the training loop. What the script raises before it gets there is raised here."""
    text = "\n".join(line or "" for line in lines_of(script.file))
    finder = Finder(script, ast.parse(text, script.file))
    tree = ast.fix_missing_locations(Announce(Allowances(), {}).visit(ast.parse(text)))
    code = compile(tree, script.file, "exec", dont_inherit=True)
    finder.deadline = time.perf_counter() + LONGEST_SET_UP
    with isolated(finder), guarded():
        try:
            exec(code, {"__name__": "__main__", "__file__": script.file})
        except Found:
            pass
        except SystemExit as error:
            if not finder.found and not finder.idle:
                raise NoTrainingLoop(
                    f"The script exits with {error.code!r} before it trains. It is given no arguments."
                ) from None
        except Exception, TooSlow:
            if not (finder.found or finder.idle or finder.crashed_in()):
                raise
            finder.idle = finder.idle or finder.crashed_in()
    if finder.found or finder.idle:
        return finder.found or [finder.idle]  # type: ignore[list-item]
    if finder.unknown:
        raise NoTrainingLoop(f"No loop that the script runs has a variable named {listed(sorted(finder.unknown))}.")
    raise NoTrainingLoop(
        f"No loop was found whose turn works out {script.loss} and then updates something that it depends on. "
        "You can name the loop by its line, with line=."
    )


@contextmanager
def as_if_run_by_python(file: str) -> Iterator[None]:
    """The script finds its neighbours. The next one finds neither them nor any setting that this one made."""
    path, arguments, modules, folder = list(sys.path), sys.argv, set(sys.modules), os.getcwd()
    environment, depth, log = dict(os.environ), sys.getrecursionlimit(), (logging.root.level, logging.root.handlers[:])
    sys.path.insert(0, os.path.dirname(os.path.abspath(file)))
    sys.argv = [file]
    try:
        with np.printoptions():
            yield
    finally:
        sys.path[:], sys.argv, logging.root.handlers[:] = path, arguments, log[1]
        logging.root.setLevel(log[0])
        sys.setrecursionlimit(depth)
        os.chdir(folder)
        for name in os.environ.keys() - environment:
            del os.environ[name]
        os.environ.update(environment)
        for name in set(sys.modules) - modules:
            if is_users_file(getattr(sys.modules[name], "__file__", None) or "<frozen"):
                del sys.modules[name]
