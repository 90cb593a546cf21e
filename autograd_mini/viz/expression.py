"""Compute a typed formula on the tape. It is parsed and walked, and only arithmetic and our ops are allowed."""

import ast
import difflib
import functools
import inspect
import itertools
import keyword
import math
import re
import unicodedata
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import ops
from ..core import Op, Options, Value, run_forward, runner
from ..tensor import Tensor
from ..tensor.context import setting

LONGEST = 10_000
LARGEST = 10_000  # Elements of an array. The outer product of two such still fits in memory, and so can be refused.
COUNTS = ("repeats", "k", "n", "indices_or_sections")  # Arguments that cost memory or time outside any op.
COMMA = "Write a decimal with a point, as in 0.8, and a vector in square brackets, as in [0, 8]"
BINARY: dict[type, Callable[..., Any]] = {
    ast.Add: ops.add,
    ast.Sub: ops.subtract,
    ast.Mult: ops.multiply,
    ast.Div: ops.divide,
    ast.Pow: ops.power,
    ast.MatMult: ops.matmul,
}
COMPARISONS = {ast.Lt: np.less, ast.LtE: np.less_equal, ast.Gt: np.greater, ast.GtE: np.greater_equal}
FUNCTIONS = {name: getattr(ops, name) for name in ops.__all__ if callable(getattr(ops, name)) and name[:3] != "is_"}
FUNCTIONS |= {"ln": ops.log, "σ": ops.sigmoid}
CONSTANTS = {"pi": math.pi, "π": math.pi, "e": math.e}
PAIRWISE = {"max": ops.maximum, "min": ops.minimum}
SIGNS = str.maketrans({"^": "**", "−": "-", "×": "*", "·": "*"})


class Calculator:
    """Holds the named inputs and steps. Every mistake is a `ValueError` of one line.

    >>> calculator = Calculator()
    >>> calculator.give("x=3")
    >>> calculator.run("h = x^2; h + 1").item()
    10.0
    """

    def __init__(self) -> None:
        self.names: dict[str, Any] = {}
        self.unused: set[str] = set()

    def give(self, assignment: str) -> None:
        """Take an input, such as `w=0.8` or `x=[1, 2]`."""
        match _parse(assignment) if "=" in assignment else None:
            case [ast.Assign(targets=[ast.Name(id=name)], value=value)]:
                self._bind(name, Tensor(Calculator()._compute(value)))
                self.unused.add(name)
            case _:
                raise ValueError(f"expected name=value, as in w=0.8, but got {assignment!r}")

    def run(self, formula: str) -> Tensor:
        """The result of the last of the steps, which `;` separates."""
        steps, result = _parse(formula), None
        for step in steps:
            match step:
                case ast.Assign(targets=[ast.Name(id=name)], value=value):
                    result = self._bind(name, self._compute(value))
                case ast.Expr(value=value) if step is steps[-1]:
                    result = self._compute(value)
                case _:
                    raise ValueError(f"{_quote(step)} is not a step. Write steps as in 'h = w*x; tanh(h)'")
        if isinstance(result, list | tuple):
            raise ValueError("the formula gives several results. Pick one with [0], or join them with stack")
        if not isinstance(result, Tensor):
            raise ValueError("the formula uses no variable. Write one in, and give its value: 'x^2' x=3")
        if self.unused:
            raise ValueError(f"the formula does not use {', '.join(sorted(self.unused))}. Check the spelling")
        if result.name is None:  # Pictures avoid only the names on the tape, and an index such as y=2 is not on it.
            choices = itertools.chain(["y", "out"], (f"out{i}" for i in itertools.count(2)))
            result = result.named(next(name for name in choices if name not in self.names))
        return result

    def _bind(self, name: str, value: Any) -> Any:
        if name in self.names:
            raise ValueError(f"{name} is given a value twice. Use a new name for each input and each step")
        if isinstance(value, Tensor):
            value = (value if value.name is None else ops.positive(value)).named(name)
        self.names[name] = value
        return value

    def _compute(self, node: ast.expr) -> Any:
        try:
            # The explanation says where a NaN starts, so nothing need warn of it.
            with warnings.catch_warnings(action="ignore"), setting(runner, _run_if_small):
                return self._value(node)
        except RecursionError:
            raise ValueError("the formula is nested too deeply. Split it into steps with ';'") from None
        except (TypeError, IndexError, AttributeError, ArithmeticError, MemoryError) as error:
            raise ValueError(f"cannot compute {_quote(node)}: {error}") from None

    def _value(self, node: ast.expr) -> Any:
        value = self._walk(node)
        _check_size(_size(value))
        return value

    def _argument(self, node: ast.expr) -> Any:
        """An index or an argument. Only here do commas make a tuple: anywhere else, 0,8 may well mean 0.8."""
        return tuple(map(self._argument, node.elts)) if isinstance(node, ast.Tuple) else self._value(node)

    def _walk(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number):
                return number
            case ast.Name(id=name) if name in self.names or name in CONSTANTS:
                self.unused.discard(name)
                return self.names.get(name, CONSTANTS.get(name))
            case ast.Name(id=name):
                raise ValueError(f"{name} has no value. Give it one after the formula, as in {name}=1.5")
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                x = self._value(operand)
                return -x if isinstance(x, int) else ops.negative(x)  # An axis or an index must stay whole.
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self._value(operand)
            case ast.BinOp(left=ast.Name(id="e"), op=ast.Pow(), right=exponent) if "e" not in self.names:
                return ops.exp(self._value(exponent))
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in BINARY:
                return BINARY[type(sign)](self._value(left), self._value(right))
            case ast.Compare(left=left, ops=[sign], comparators=[right]) if type(sign) in COMPARISONS:
                return COMPARISONS[type(sign)](self._value(left), self._value(right))
            case ast.List(elts=items):
                return [self._value(item) for item in items]
            case ast.Tuple():
                raise ValueError(f"the comma in {_quote(node)} has no clear meaning. {COMMA}")
            case ast.Slice(lower=start, upper=stop, step=step):
                return slice(*(end and self._value(end) for end in (start, stop, step)))
            case ast.Subscript(value=array, slice=index):
                return ops.getitem(ops.asarray(self._value(array)), _whole(self._argument(index)))
            case ast.Attribute(value=array, attr="T"):
                return ops.transpose(self._value(array))
            case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords) if all(k.arg for k in keywords):
                options = {k.arg: self._argument(k.value) for k in keywords}
                return self._call(name, [self._argument(x) for x in args], options)
        raise ValueError(f"{_quote(node)} is not allowed. Use numbers, names, + - * / ^ @ and functions such as tanh")

    def _call(self, name: str, args: list[Any], options: dict[Any, Any]) -> Any:
        if name in self.names:
            raise ValueError(f"{name} is not a function. To multiply, write {name}*(...)")
        if name not in FUNCTIONS:
            close = difflib.get_close_matches(name, FUNCTIONS, 1)
            raise ValueError(
                f"there is no function {name}. " + (f"Did you mean {close[0]}?" if close else "See --help")
            )
        if name in PAIRWISE and len(args) > 1 and not options:
            return functools.reduce(PAIRWISE[name], args)
        function = FUNCTIONS[name]
        if any(p.name == "axis" and p.default is not p.empty for p in _parameters(function)[: len(args)]):
            raise ValueError(f"{name} would read an argument as an axis. Write {name}([a, b]) or {name}(a, axis=0)")
        if "axis" in options:
            options["axis"] = _whole(options["axis"])
        wanted = getattr(getattr(function, "forward", None), "nin", len(args))
        if len(args) != wanted:  # NumPy would take one more as the place to write its result.
            raise ValueError(f"{name} takes {wanted} argument{'s' * (wanted != 1)}, not {len(args)}")
        given = {p.name: arg for p, arg in zip(_parameters(function), args)} | options
        for count in given.keys() & COUNTS:
            if np.any(np.abs(np.asarray(_whole(given[count]), float)) > LARGEST):
                raise ValueError(f"the argument {count} of {name} is over the limit of {LARGEST:,}. Use ag.explain")
        return function(*args, **options)


def _run_if_small(op: Op, args: tuple[Value, ...], options: Options) -> Value:
    """Stop a function at the first of its ops that is too large, which is often a view that cost nothing."""
    if op.elementwise:
        axes = itertools.zip_longest(*(np.shape(x)[::-1] for x in args), fillvalue=1)
        _check_size(math.prod(map(max, axes)))
    value = run_forward(op, args, options)
    _check_size(np.size(value))
    return value


def _size(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(max(1, _size(item)) for item in value)
    return int(value.size) if isinstance(value, Tensor | np.ndarray) else 1


def _check_size(size: int) -> None:
    if size > LARGEST:
        raise ValueError(f"an array would have {size:,} elements or more, and the limit is {LARGEST:,}. Use ag.explain")


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    return list(inspect.signature(function).parameters.values())


def _whole(index: Any) -> Any:
    """An index or an axis. Every input is a tensor of floats, even a label such as y=2."""
    if isinstance(index, slice):
        return slice(*map(_whole, (index.start, index.stop, index.step)))
    if isinstance(index, list | tuple):
        return type(index)(map(_whole, index))
    value = np.asarray(index.data if isinstance(index, Tensor) else index)
    if value.dtype.kind != "f":
        return index
    if np.any(value % 1 != 0):
        raise ValueError(f"an index must be a whole number, not {value.tolist()}")
    return value.astype(int) if value.ndim else int(value)


def _parse(text: str) -> list[ast.stmt]:
    if len(text) > LONGEST:
        raise ValueError(f"the formula has {len(text):,} characters, and the limit is {LONGEST:,}. Use ag.explain")
    try:
        with warnings.catch_warnings(action="ignore"):
            # Python's own ^ binds more loosely than +, so it is replaced before parsing.
            flat = re.sub("⁻?[⁰¹²³⁴-⁹]+", lambda power: "^" + unicodedata.normalize("NFKC", power[0]), text.strip())
            return ast.parse(flat.translate(SIGNS)).body
    except SyntaxError as error:
        if "leading zeros" in error.msg and "," in text:
            raise ValueError(f"cannot read {text.strip()[:60]!r}. {COMMA}") from None
        raise ValueError(
            f"cannot read {text.strip()[:60]!r}: {error.msg.rstrip('.?')}. {_hint(text, error.msg)}"
        ) from None
    except RecursionError, MemoryError:
        raise ValueError("the formula is nested too deeply. Split it into steps with ';'") from None


def _hint(text: str, problem: str) -> str:
    for word in filter(keyword.iskeyword, re.findall(r"\w+", text)):
        return (
            f"{word} is a reserved word, so use another name, such as {'lam or λ' if word == 'lambda' else word + '_'}"
        )
    if "invalid character" in problem:
        return "Write names as in x1, and functions by name, as in sqrt(x)"
    if "|" in text:
        return "Write |x| as abs(x)"
    return "Write every product with *, as in 2*x" if "invalid" in problem else "Check the brackets"


def _quote(node: ast.AST) -> str:
    return repr(ast.unparse(node).replace(" ** ", "^")[:60])
