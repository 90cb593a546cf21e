"""Edits that put one thing in the place of another, or take something out. Each is given one node of a site."""

import ast
import re
from collections.abc import Callable, Iterator
from itertools import combinations, permutations, product
from typing import Any

import numpy as np

from ..run.probe import callee
from .scope import Rewrite, Scope, is_real, is_term, plain, rank_of, sort_of, wrapped

Rewrites = Iterator[Rewrite]

SYMBOLS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.MatMult: "@", ast.FloorDiv: "//", ast.Mod: "%"}
COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")
REDUCTIONS = ("sum", "mean", "max", "min", "amax", "argmax", "var", "std", "average")
FAMILIES = (
    ("sum", "mean"),
    ("max", "min", "sum", "mean"),
    ("argmax", "argmin"),
    ("maximum", "minimum"),
    ("zeros", "ones"),
    ("zeros_like", "ones_like"),
    ("var", "std"),
    ("sqrt", "square", "exp", "tanh", "log", "sign", "abs"),
    ("sin", "cos"),
    ("dot", "multiply"),
    ("convolve", "correlate"),
    ("convolve2d", "correlate2d"),
    ("floor", "ceil"),
)
WORDS = (("valid", "full", "same"), ("C", "F"))
ACTIVATIONS: dict[str, Callable[[Any], Any]] = {
    "tanh′ is 1 − tanh²": np.tanh,
    "σ′ is σ(1 − σ)": lambda u: 1 / (1 + np.exp(-u)),
}
SIGN = "sign", "A sign was flipped."
TRANSPOSED = "transposed", "Going back through a product takes the other factor transposed."


def scaling(s: Scope, size: str, is_removed: bool) -> tuple[str, str]:
    """The kind and the reason, where a division by a size is added or, with `is_removed`, taken away."""
    if sort_of(s.value(size)) in ("integer", "number") and s.value(size) in s.batch:
        if is_removed:
            return "extra_batch_mean", f"It was divided by {plain(size)}, the number of samples, once too often."
        return "missing_batch_mean", f"The loss is a mean, so this is divided by {plain(size)}, the number of samples."
    return "constant_factor", "A constant factor was wrong."


def other_variable(s: Scope, node: ast.expr) -> Rewrites:
    """Another variable of that shape: here, or everywhere in the site that this one stands."""
    if not is_term(node) or sort_of(s.value(node)) is None:
        return
    for text in s.alike(s.value(node)):
        yield Rewrite(text, *_why_that_variable(s, node, text))


def other_variable_throughout(s: Scope, node: ast.expr) -> Rewrites:
    groups: dict[str, list[ast.expr]] = {}
    for part in s.nodes if node is s.site.node else ():
        groups.setdefault(s.piece.of(part), []).extend([part] * is_term(part))
    for group in (group for group in groups.values() if len(group) > 1 and sort_of(s.value(group[0])) is not None):
        for text in s.alike(s.value(group[0])):
            for chosen in {len(part): part for part in (group[-2:], group)}.values():
                yield Rewrite(s.changed(node, dict.fromkeys(chosen, text)), *_why_that_variable(s, group[-1], text))


def _why_that_variable(s: Scope, node: ast.expr, text: str) -> tuple[str, str]:
    old, new, name = s.value(node), s.value(text), s.piece.of(node)
    if not is_real(old) or not is_real(new):
        return "unknown", ""
    if isinstance(s.parents.get(node), ast.Compare):
        return "relu_mask", f"The mask must come from {text}, and not from {name}."
    old, new = np.asarray(old, float), np.asarray(new, float)
    for formula, f in ACTIVATIONS.items():
        if np.allclose(f(old), new, rtol=1e-9, atol=0):
            return "derivative_of_wrong_value", f"{formula}, so it needs the activation {text}, and not {name}."
        if np.allclose(f(new), old, rtol=1e-9, atol=0):
            return (
                "derivative_of_wrong_value",
                f"This applies the activation itself, so it needs {text}, and not {name}.",
            )
    if "," not in text + name and "][" not in text and re.sub(r"\d|\[.*\]", "", text) == re.sub(r"\d|\[.*\]", "", name):
        return "wrong_layer_value", f"This needs {text}. {name} belongs to another layer or step."
    return "unknown", ""


def any_variable(s: Scope, node: ast.expr) -> Rewrites:
    """One of another shape, where the code fails or broadcasting hid the slip."""
    if is_term(node) and (isinstance(s.value(node), np.ndarray) or s.value(node) is None):
        for text in s.where(lambda x: isinstance(x, np.ndarray) and sort_of(x) != sort_of(s.value(node))):
            yield Rewrite(text)


def two_variables(s: Scope, node: ast.expr) -> Rewrites:
    terms = [
        part
        for part in s.nodes
        if (is_term(part) and not is_term(s.parents.get(part, node)))
        or (isinstance(part, ast.Name) and sort_of(s.value(part)) == "integer")
    ]
    for a, b in combinations(terms if node is s.site.node else (), 2):
        if (
            s.of(a) != s.of(b)
            and sort_of(s.value(a)) == sort_of(s.value(b))
            and b not in ast.walk(a)
            and a not in ast.walk(b)
        ):
            yield Rewrite(s.changed(node, {a: s.piece.of(b), b: s.piece.of(a)}))


def other_operator(s: Scope, node: ast.expr) -> Rewrites:
    if isinstance(node, ast.BinOp) and type(node.op) in SYMBOLS:
        left, right, own = s.of(node.left), s.of(node.right), SYMBOLS[type(node.op)]
        for symbol in (
            x for x in SYMBOLS.values() if x != own and (x not in "//%" or x == "/" or not is_real(s.value(node)))
        ):
            yield Rewrite(f"{left} {symbol} {right}", *SIGN * ({own, symbol} == {"+", "-"} and is_real(s.value(node))))
        if own == "/" and sort_of(s.value(node.right)) == "integer":  # A window has k × k elements.
            yield Rewrite(f"{left} / {right}**2", "constant_factor", "A constant factor was wrong.")
        if own not in "+*":
            yield Rewrite(f"{right} {own} {left}", *{"-": SIGN, "@": TRANSPOSED}.get(own, ()))
    elif isinstance(node, ast.Compare) and len(node.ops) == 1:
        kind = ("relu_mask", "The mask let the wrong units through.") * (
            s.value(node.comparators[0]) is not None
            and s.piece.of(node.comparators[0]) in ("0", "0.0", "0.")
            and is_real(s.value(node.left))
        )
        yield from (Rewrite(f"{s.of(node.left)} {x} {s.of(node.comparators[0])}", *kind) for x in COMPARISONS)
    elif isinstance(node, ast.IfExp):
        yield Rewrite(s.changed(node, {node.body: s.of(node.orelse), node.orelse: s.of(node.body)}))
    elif isinstance(node, ast.BoolOp):
        yield Rewrite((" or " if isinstance(node.op, ast.And) else " and ").join(map(s.of, node.values)))
    elif isinstance(node, ast.Call | ast.Tuple):
        items = [x for x in getattr(node, "args", getattr(node, "elts", ())) if not isinstance(x, ast.Starred)]
        yield from (Rewrite(s.changed(node, {a: s.piece.of(b), b: s.piece.of(a)})) for a, b in combinations(items, 2))


def less(s: Scope, node: ast.expr) -> Rewrites:
    """Without one operand, or without a call, a sign or a transpose."""
    if isinstance(node, ast.BinOp):
        for kept, dropped in ((node.left, node.right), (node.right, node.left)):
            is_factor = isinstance(node.op, ast.Mult | ast.Div) and sort_of(s.value(dropped)) in ("integer", "number")
            is_size = (
                is_factor
                and is_real(s.value(node))
                and (rank_of(s.value(node)) or sort_of(s.value(dropped)) == "integer")
            )
            divisor = dropped.right if isinstance(dropped, ast.BinOp) and isinstance(dropped.op, ast.Div) else dropped
            divides = isinstance(node.op, ast.Div) or divisor is not dropped
            yield Rewrite(s.of(kept), *(scaling(s, s.of(divisor) if divides else "None", True) if is_size else ()))
    elif isinstance(node, ast.UnaryOp):
        yield Rewrite(s.of(node.operand), *SIGN * isinstance(node.op, ast.USub))
    elif isinstance(node, ast.Attribute) and node.attr == "T":
        yield Rewrite(s.of(node.value), "transposed", "There was one transpose too many.")
    elif isinstance(node, ast.Subscript):
        yield Rewrite(s.of(node.value))
    elif isinstance(node, ast.Call):
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) else []
        kind = ("transposed", "There was one transpose too many.") * (callee(node) in ("transpose", "swapaxes"))
        yield from (Rewrite(s.of(x), *kind) for x in [*owner, *node.args] if sort_of(s.value(x)) is not None)
        for keyword in node.keywords:
            rest = [*map(s.piece.of, node.args), *(s.piece.of(x) for x in node.keywords if x is not keyword)]
            yield Rewrite(f"{s.piece.of(node.func)}({', '.join(rest)})")
    elif isinstance(node, ast.IfExp | ast.BoolOp):
        yield from (
            Rewrite(s.of(x)) for x in (node.values if isinstance(node, ast.BoolOp) else (node.body, node.orelse))
        )


def other_constant(s: Scope, node: ast.expr) -> Rewrites:
    value = (
        s.value(node)
        if isinstance(node, ast.Constant) or isinstance(getattr(node, "operand", None), ast.Constant)
        else None
    )
    parent = s.parents.get(node)
    if isinstance(value, bool):
        yield Rewrite(str(not value))
    elif isinstance(value, str):
        yield from (Rewrite(s.piece.of(node).replace(value, word)) for word in _other_words(s, value, callee(parent)))
    elif isinstance(value, int | float) and not isinstance(parent, ast.UnaryOp):
        is_axis = getattr(parent, "arg", None) == "axis" or callee(parent) in REDUCTIONS
        is_factor = isinstance(getattr(parent, "op", None), ast.Mult | ast.Div) and is_real(s.value(parent))  # type: ignore[arg-type]
        kind = _reduction_kind(s) if is_axis else ("constant_factor", "A constant factor was wrong.") * is_factor
        written = [
            x.value for x in ast.walk(s.piece.tree) if isinstance(x, ast.Constant) and type(x.value) in (int, float)
        ]
        for number in dict.fromkeys([0, 1, -1, 2, -2, value + 1, value - 1, -value, 0.5, -0.5, -1.5, 3, *written]):
            yield Rewrite(repr(number), *(SIGN if is_factor and number == -value else kind))


def _reduction_kind(s: Scope) -> tuple[str, ...]:
    is_bias = re.search(r"(?i)\bd_?b|bias|[_.]b\b|[_.]b\d", s.piece.of(s.site.statement).partition("=")[0])
    return ("bias_reduction", "A bias gradient is the sum of δ over the samples.") if is_bias else ()


def size_for_constant(s: Scope, node: ast.expr) -> Rewrites:
    """A size or a setting in the place of a number that was written in, or of another size."""
    value = s.value(node)
    is_size = sort_of(value) == "integer" and not isinstance(s.parents.get(node), ast.keyword | ast.UnaryOp)
    if isinstance(getattr(s.parents.get(node), "op", None), ast.Pow) or not (
        is_size or (isinstance(node, ast.Constant) and is_real(value))
    ):
        return
    for text in [*s.sizes, *s.numbers * isinstance(node, ast.Constant)]:
        is_written_in = isinstance(node, ast.Constant) and s.value(text) == value
        reason = (
            f"{value} is written in, so the code is right only while {text} is {value}."
            if is_written_in
            else "This is the wrong size."
        )
        yield Rewrite(
            text,
            *("constant_factor", reason)
            * (is_written_in or isinstance(getattr(s.parents.get(node), "op", None), ast.Div)),
        )
        if is_real(value) and s.value(text) and abs(value * s.value(text) - 1) < 1e-9:
            yield Rewrite(
                f"1 / {text}", "constant_factor", f"{value} is written in, so the code is right at one size only."
            )


def _other_words(s: Scope, word: str, function: str) -> Iterator[str]:
    yield from (other for family in WORDS if word in family for other in family)
    if function == "einsum":
        places = [k for k, letter in enumerate(word) if letter.isalpha()]
        for i, j in combinations(places, 2):
            if word[i : j + 1].isalpha():
                yield word[:i] + word[j] + word[i + 1 : j] + word[i] + word[j + 1 :]
        yield from (word[:k] + letter + word[k + 1 :] for k in places for letter in sorted({word[i] for i in places}))
    else:
        keys = [
            key
            for value in s.terms.values()
            if isinstance(value, dict | frozendict)
            for key in value
            if isinstance(key, str)
        ]
        yield from (
            key for key in dict.fromkeys([*keys, *(key.rstrip("0123456789") for key in keys)]) if key.isidentifier()
        )


def other_function(s: Scope, node: ast.expr) -> Rewrites:
    if not isinstance(node, ast.Call):
        return
    name, text = callee(node), s.piece.of(node.func)
    for other in dict.fromkeys(x for family in FAMILIES if name in family for x in family if x != name):
        kind = _reduction_kind(s) * ({name, other} == {"sum", "mean"})
        yield Rewrite(s.changed(node, {node.func: text.removesuffix(name) + other}), *kind)
    for helper in (text for text, count in s.helpers.items() if count == len(node.args)):
        kind = ("wrong_derivative", f"This needs {helper}, and not {text}.") * (len(node.args) == 1)
        yield Rewrite(s.changed(node, {node.func: helper}), *kind)
        for part, term in product(node.args[:1], s.alike(s.value(node.args[0])) if len(node.args) == 1 else ()):
            yield Rewrite(s.changed(node, {node.func: helper, part: term}), *kind)


def other_axes(s: Scope, node: ast.expr) -> Rewrites:
    """Of a reduction, or of a transpose."""
    name = callee(node)
    if not isinstance(node, ast.Call) or name not in (*REDUCTIONS, "transpose", "swapaxes"):
        return
    is_method = isinstance(node.func, ast.Attribute) and isinstance(s.value(node.func.value), np.ndarray)
    array = node.func.value if is_method else next(iter(node.args), node)  # type: ignore[attr-defined]
    first, rank = [] if is_method else [s.piece.of(array)], rank_of(s.value(array)) if is_real(s.value(array)) else 0
    if name == "transpose":
        tails = (
            [str(order)[is_method : -1 if is_method else None] for order in permutations(range(rank))]
            if rank < 6
            else []
        )
    elif name == "swapaxes":
        tails = [f"{i}, {j}" for i, j in combinations(range(-rank, 0), 2)]
    else:
        sets = [axes[0] if len(axes) == 1 else axes for k in range(1, rank) for axes in combinations(range(rank), k)]
        tails = [*(f"axis={axes}{keep}" for axes in sets for keep in ("", ", keepdims=True")), ""]
    for tail in tails:
        kind = _reduction_kind(s) if name in REDUCTIONS else ("transposed", "The axes were in the wrong order.")
        yield Rewrite(f"{s.piece.of(node.func)}({', '.join(filter(None, [*first, tail]))})", *kind)


def _product(s: Scope, node: ast.expr) -> tuple[ast.expr, ast.expr, str] | None:
    """The two factors of any way of writing a product, and a pattern for a matrix product in the same style."""
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.MatMult | ast.Mult):
        return node.left, node.right, "{} @ {}"
    if isinstance(node, ast.Call) and callee(node) in ("dot", "matmul", "outer", "multiply"):
        if len(node.args) == 2:
            return (
                node.args[0],
                node.args[1],
                s.piece.of(node.func) + "({}, {})" if callee(node) in ("dot", "matmul") else "{} @ {}",
            )
        if len(node.args) == 1 and isinstance(node.func, ast.Attribute):
            return node.func.value, node.args[0], "{}.dot({})"
    return None


def transposes(s: Scope, node: ast.expr, value: Any) -> list[str]:
    if isinstance(node, ast.Attribute) and node.attr == "T":
        return [s.of(node.value), *[f"{s.of(node.value)}.swapaxes(-1, -2)"] * (rank_of(value) > 2)]
    rank = value.ndim if isinstance(value, np.ndarray) else 0
    return [f"{s.of(node)}.T"] if rank == 2 else [f"{s.of(node)}.swapaxes(-1, -2)"] * (rank > 2)


def transposed(s: Scope, node: ast.expr) -> Rewrites:
    yield from (Rewrite(text, *TRANSPOSED) for text in transposes(s, node, s.value(node)))


def other_product(s: Scope, node: ast.expr) -> Rewrites:
    """The factors in either order, each transposed or not; or element by element."""
    if not (found := _product(s, node)) or not all(isinstance(s.value(x), np.ndarray) for x in found[:2]):
        return
    left, right, pattern = found
    for a, b in product(*([s.of(x), *transposes(s, x, s.value(x))] for x in (left, right))):
        yield from (
            Rewrite(
                pattern.format(*pair),
                *TRANSPOSED * (callee(node) != "multiply" and not isinstance(getattr(node, "op", None), ast.Mult)),
            )
            for pair in ((a, b), (b, a))
        )
        yield Rewrite(f"{a} * {b}")
        if s.np and all(np.squeeze(s.value(x)).ndim < 2 for x in (left, right)):
            yield from (Rewrite(f"{s.np}.outer({x}, {y})") for x, y in ((a, b), (b, a)))


def other_index(s: Scope, node: ast.expr) -> Rewrites:
    """One more or less, or counted in steps: in an index, a slice, a range or a size."""
    if isinstance(node, ast.Slice):
        low, high = (s.piece.of(x) if x else "" for x in (node.lower, node.upper))
        yield from map(Rewrite, (f"{low}:", f":{high}", "1:", ":-1", "::-1", ":", *([f"{low}:-{low}"] * bool(low))))
        yield from (Rewrite(form.format(n=n)) for n in s.alike(0) if not (low or high) for form in ("{n}", "{n}:-{n}"))
        if not (low or high) and s.site.role == "index":  # One label a row.
            yield from (Rewrite(f"{s.np}.arange({n})" if s.np else f"range({n})") for n in s.sizes)
    elif isinstance(node, ast.Tuple) and (cuts := [x for x in node.elts if isinstance(x, ast.Slice)]):
        for n, chosen in product(s.alike(0), ([x for x in cuts if x.upper], cuts[-2:], cuts[:2], cuts[1:3])):
            yield Rewrite(s.changed(node, {x: _shifted(s, x, n) for x in chosen}))
    elif sort_of(s.value(node)) == "integer" and not isinstance(node, ast.Constant):
        text = s.of(node)
        yield from map(Rewrite, (f"{text} + 1", f"{text} - 1", f"-{text}", "0", "1", "-1", ":"))
        yield from (Rewrite(f"{text} {symbol} {n}") for n in s.alike(0) for symbol in "*+-")


def _shifted(s: Scope, cut: ast.Slice, n: str) -> str:
    """Past a padding of n."""
    low = f"{s.of(cut.lower)} + {n}" if cut.lower else n
    return f"{low}:{s.of(cut.upper)} + {n}" if cut.upper else f"{low}:-{n}"


def from_zeros(s: Scope, node: ast.expr) -> Rewrites:
    """A sum of gradients starts from zeros, and not from a copy of the value."""
    is_start = node is s.site.node and isinstance(s.site.statement, ast.Assign) and s.site.role == "value"
    for term in s.names_in(node) if is_start and s.np and not isinstance(node, ast.BinOp) else ():
        if isinstance(s.value(term), np.ndarray):
            yield Rewrite(f"{s.np}.zeros_like({s.piece.of(term)})")


def other_range(s: Scope, node: ast.expr) -> Rewrites:
    """A loop that runs the other way, or from another start."""
    parent = s.parents.get(node)
    if (s.site.role == "iterable" and (parent is None or callee(parent) == "zip")) or getattr(
        parent, "iter", None
    ) is node:
        yield from map(
            Rewrite, (f"reversed({s.of(node)})", f"{s.of(node)}[::-1]", f"{s.of(node)}[1:]", f"{s.of(node)}[:-1]")
        )
    if isinstance(node, ast.Call) and callee(node) == "range":
        ends = list(map(s.of, node.args))
        yield from map(Rewrite, (f"range(1, {ends[0]})", f"range({ends[min(1, len(ends) - 1)]})"))
        yield from (Rewrite(f"range({n} - 1, -1, -1)") for n in ends[:2])


def negated(s: Scope, node: ast.expr) -> Rewrites:
    if is_real(s.value(node)) and not isinstance(
        getattr(s.parents.get(node), "op", None), ast.Mult | ast.Div | ast.USub
    ):
        is_product = isinstance(getattr(node, "op", None), ast.Mult | ast.Div | ast.MatMult)
        yield Rewrite(f"-{s.piece.of(node) if is_product else wrapped(s.of(node))}", *SIGN)
