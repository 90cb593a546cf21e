"""One turn of a script's loop, as a step."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from types import FrameType, FunctionType
from typing import Any

import numpy as np

from ...report import place
from ..run.bench import Bench, Program
from ..run.source import Definition, Piece, Unit, compiled, lines_of
from ..run.state import Path, State, differs, floats, get, is_float, is_numbers, leaves, put
from .form import CannotTell, Misfit, Roles, influences, scalar
from .stepping import Stepping, halved

Loop = ast.For | ast.While

WHOLE_TURN = -1
AFTER_THE_UPDATE = (
    "The loss is worked out after the update, so it may be that of the new parameters. "
    "Give the loss as a formula of what is known before the update."
)


@dataclass(frozen=True)
class Script:
    file: str
    loss: str
    lr: str | float
    line: int | None  # Of the training loop, if the user has said.
    params: Sequence[str] | None


@dataclass(frozen=True, eq=False)
class TurnUnit(Unit):
    """A loop's body as `turn(stop)`. It returns [the loss] after line `stop`, or else the rate at the end."""

    script: Script

    def body(self, tree: ast.Module) -> ast.AST:
        return ast.Module(next(node for node in ast.walk(tree) if isinstance(node, Loop)).body, [])

    def as_function(self, tree: ast.Module, piece: Piece) -> Definition:
        statements: list[ast.stmt] = self.body(tree).body  # type: ignore[attr-defined]
        names = ", ".join(_assigned(statements)) or "_"
        frame = f"def turn(__stop__):\n global {names}\n for __once__ in (0,): pass\n return {self.script.lr}"
        function = ast.parse(frame).body[0]
        assert isinstance(function, ast.FunctionDef)
        once = function.body[1]
        assert isinstance(once, ast.For)
        once.body = [self._stop_at(0)]
        for statement in statements:
            once.body += [_Unannotated().visit(statement), self._stop_at(piece.line(statement))]
        return function

    def _stop_at(self, line: int) -> ast.stmt:
        return ast.parse(f"if __stop__ == {line}: return [{self.script.loss}]").body[0]


class _Unannotated(ast.NodeTransformer):
    """A global cannot have an annotation inside a function."""

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        return ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node)


def _assigned(statements: Sequence[ast.AST]) -> list[str]:
    names = (node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Name))
    return list(dict.fromkeys(node.id for node in names if isinstance(node.ctx, ast.Store)))


class Turn(Stepping):
    """One turn of a loop, from the values that the script had when the turn began."""

    loss_is_part_of_attempt = True

    def __init__(self, script: Script, loop: Loop, frame: FrameType) -> None:
        scope = frame.f_globals if frame.f_locals is frame.f_globals else frame.f_globals | dict(frame.f_locals)
        function = FunctionType((lambda: None).__code__.replace(co_filename=script.file, co_qualname="turn"), scope)
        unit = TurnUnit(function, function.__code__, loop.lineno, loop.end_lineno or 0, 0, script)
        piece = Piece(unit, lines_of(script.file))
        function.__code__ = compiled(unit.as_function(ast.parse(piece.text), piece), unit.code)
        self.bench = Bench({"<turn>": function}, [unit])
        super().__init__(self.bench, list(self.bench.variables), script.params)
        self.script, self.loop, self.stop, self._rate = script, loop, 0, 1.0
        self.is_sure = loop.lineno == script.line  # That this is the training loop.
        self._scope, self._assigned = scope, _assigned(loop.body)
        self._rate_code = compile(str(script.lr), "<lr>", "eval")
        self._in_rate = self._rate_code.co_names
        self._is_lowered_first = False
        self._stilled: list[Path] = []

    def making_the_loss(self) -> list[int]:
        """The lines that compute a variable of the loss, the last first."""
        expression = ast.parse(self.script.loss, mode="eval").body
        names = {node.id for node in ast.walk(expression) if isinstance(node, ast.Name)}
        if not isinstance(expression, ast.Name):  # A parameter is updated too, but the loss wants its old value.
            names = {name for name in names if not _is_read_first(name, self.loop.body)}
        return [statement.lineno for statement in reversed(self.loop.body) if names & {*_assigned([statement])}]

    def attempt(self, state: State) -> None:
        # A rate that the turn lowers at its end was used before that, and one that it works out is known only then.
        is_ready = all(name not in self._assigned or _is_read_first(name, self.loop.body) for name in self._in_rate)
        before = eval(self._rate_code, self._scope) if is_ready else None
        after = state["<turn>"](WHOLE_TURN)
        self._rate = scalar(after if before is None or self._is_lowered_first else before)

    def loss(self, state: State) -> float:
        for path in self._stilled:  # With no rate, a loss that is worked out after the update is the one before it.
            self.bench.expose(put(state, path, 0.0))
        found = state["<turn>"](self.stop)
        return scalar(found[0] if isinstance(found, list) else None)

    def rate(self, state: State) -> float:
        return self._rate

    def moved(self, program: Program) -> dict[Path, Any]:
        """Find where the loss can be read. For each parameter that it then depends on, give the elements that move."""
        bench, start = self.bench, self.bench.start
        after = bench.run(program, start, self.attempt)[1]
        pairs = {path: (old, get(after, path)) for path, old in leaves(start.state).items()}
        masks = {
            path: floats(old) != floats(new)
            for path, (old, new) in pairs.items()
            if is_numbers(new) and is_float(new) and np.shape(new) == np.shape(old) and path != (self.script.loss,)
        }
        changed = [path for path, mask in masks.items() if np.any(mask)]
        slower = {path: half for path, half in halved(start.state, self._rate).items() if self._is_rate(path)}
        self._stilled = list(slower) if self._in_rate else []
        if slower:
            other = bench.run(program, start, self.attempt, slower)[1]
            changed = [
                path for path in changed if differs(get(after, path), get(other, path))
            ] or changed * self.is_sure
        elif not self.is_sure:  # `h = tanh(…)` carries a state along, and is no update.
            calls = [
                node
                for node in ast.walk(self.loop)
                if isinstance(node, ast.Assign) and isinstance(node.value, ast.Call)
            ]
            replaced = {getattr(node.targets[0], "id", "") for node in calls}
            changed = [path for path in changed if path[1:] or path[0] not in replaced]
        made = self.making_the_loss()
        later = [statement.lineno for statement in self.loop.body if statement.lineno > max(made, default=0)]
        for self.stop in [*made, 0, *later] if changed else ():
            read = influences(bench, program, start, self.loss, changed)
            if read:
                return {path: masks[path] for path in read}
        self.stop = next(iter(made), 0)
        return {}

    def _is_rate(self, path: Path) -> bool:
        return path[-1] in self._in_rate if self._in_rate else self._rate != 1

    def roles(self, bench: Bench, program: Program) -> Roles:
        self.moved(program)
        try:
            at_loss = bench.run(program, bench.start, self.loss)[1]
        except Exception as error:
            cause = error if isinstance(error, Misfit) else f"{type(error).__name__}: {error}"
            raise CannotTell(f"The loss {self.script.loss} cannot be worked out. {cause}") from None
        roles = super().roles(bench, program)
        if any(differs(get(at_loss, path), get(bench.start.state, path)) for path in roles.names):
            roles.excuse = AFTER_THE_UPDATE
        roles.notes.insert(0, f"The training loop is at {place(self.script.file, self.loop.lineno)}.")
        return roles

    def has_sizes_written_in(self, size: int | None) -> bool:
        """A script has its own data, so it may well divide by 4 where it has four samples."""
        exponents = {
            node.right
            for node in ast.walk(self.loop)
            if isinstance(getattr(node, "op", None), ast.Pow) and isinstance(node, ast.BinOp)
        }
        body = (node for statement in self.loop.body for node in ast.walk(statement) if node not in exponents)
        return size is None or any(isinstance(node, ast.Constant) and node.value in (size, 1 / size) for node in body)

    def readings(self) -> Iterator[str]:
        """A variable of the loss that is set twice may mean either value. If it is the loss, it means the last."""
        first = self.stop
        for stop in [] if self.script.loss.isidentifier() else [k for k in self.making_the_loss() if k != first]:
            self.stop = stop
            yield f"The loss was read after line {self.stop}."
        self.stop = first
        if {*self._in_rate} & {*self._assigned}:
            self._is_lowered_first = True
            yield "The rate was read at the end of the turn."
            self._is_lowered_first = False


def _is_read_first(name: str, statements: Sequence[ast.stmt]) -> bool:
    for statement in statements:
        uses = [node for node in ast.walk(statement) if isinstance(node, ast.Name) and node.id == name]
        if isinstance(statement, ast.For | ast.While | ast.If | ast.With) and uses:
            inner = [node for node in ast.walk(statement) if node is not statement and isinstance(node, ast.stmt)]
            return name not in _assigned([getattr(statement, "target", ast.Pass())]) and _is_read_first(
                name, sorted(inner, key=lambda s: s.lineno)
            )
        if uses:
            return isinstance(statement, ast.AugAssign) or any(isinstance(node.ctx, ast.Load) for node in uses)
    return True
