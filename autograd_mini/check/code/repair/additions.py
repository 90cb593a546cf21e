"""Edits that put in what was left out: a factor, a derivative, a term, a sum, or a known formula."""

import ast
from collections.abc import Iterator
from itertools import combinations, combinations_with_replacement, permutations, product

import numpy as np

from .scope import Rewrite, Scope, is_real, is_term, plain, rank_of, shape_of, sort_of, wrapped
from .swaps import Rewrites, scaling

MOST_IN_PAIRS = 14  # Terms, where an edit takes two or three of them.


def _is_whole(s: Scope, node: ast.expr) -> bool:
    """Whether it is a value, and not just one factor of a product, where a further factor would do the same."""
    parent = s.parents.get(node)
    is_factor = isinstance(getattr(parent, "op", None), ast.Mult | ast.Div | ast.USub)
    is_part = isinstance(parent, ast.Attribute | ast.Subscript) and not isinstance(node, ast.BinOp)
    return is_real(s.value(node)) and not is_factor and not is_part and s.site.role == "value"


def _is_sum(s: Scope, node: ast.expr) -> bool:
    """Whether a further term belongs here: at the top of the site or of a sum, or on a variable that is a factor."""
    parent = s.parents.get(node)
    is_term_of_sum = isinstance(getattr(parent, "op", None), ast.Add | ast.Sub)
    is_candidate = parent is None or isinstance(getattr(node, "op", None), ast.Add | ast.Sub) or is_term(node)
    return is_real(s.value(node)) and is_candidate and not is_term_of_sum and s.site.role == "value"


def scaled(s: Scope, node: ast.expr) -> Rewrites:
    if not _is_whole(s, node):
        return
    text, factor = s.of(node), ("constant_factor", "A constant factor was missing.")
    yield from (Rewrite(f"{text} / {size}", *scaling(s, size, False)) for size in s.sizes)
    yield from (Rewrite(x, *factor) for x in (f"{text} * 2", f"{text} / 2"))


def scaled_further(s: Scope, node: ast.expr) -> Rewrites:
    if not _is_whole(s, node):
        return
    text, factor = s.of(node), ("constant_factor", "A constant factor was missing.")
    settings = [*s.numbers, *(phrase for phrase, value in s.phrases.items() if not rank_of(value))]
    settings += [wrapped(f"1 - {number}") for number in s.numbers]
    is_setting = rank_of(s.value(node)) > 0
    yield from (Rewrite(f"{text} {symbol} {x}", *factor * is_setting) for x in settings for symbol in "*/")
    yield from (Rewrite(f"{text} * {size}", *scaling(s, size, True)) for size in s.sizes)
    yield from (Rewrite(f"{text} / {s.np}.sqrt({n})" if s.np else f"{text} / {n} ** 0.5", *factor) for n in s.sizes)
    for a, b in combinations_with_replacement(s.alike(0)[:MOST_IN_PAIRS], 2):
        yield Rewrite(f"{text} / ({a} * {b})", *factor)


def _derivatives(s: Scope, v: str) -> Iterator[str]:
    yield from (f"{helper}({v})" for helper, count in s.helpers.items() if count == 1)
    yield from (f"(1 - {v}**2)", f"{v} * (1 - {v})", f"({v} > 0)")
    if s.np:
        yield f"(1 - {s.np}.tanh({v})**2)"
        yield from (f"{s.np}.where({v} > 0, 1, {slope})" for slope in s.slopes)


def with_derivative(s: Scope, node: ast.expr) -> Rewrites:
    for v in s.alike(s.value(node)) if _is_whole(s, node) else ():
        for factor in _derivatives(s, v):
            reason = f"Going back through an activation multiplies by its derivative, {factor}."
            yield Rewrite(f"{s.of(node)} * {factor}", "derivative_omitted", reason)


def _factors(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
        return [*_factors(node.left), *_factors(node.right)]
    return [node]


def _around_one_variable(s: Scope, node: ast.expr) -> Iterator[tuple[str, list[str], int]]:
    """Each variable that has factors to itself, as in `a * (1 - a)`, the other factors, and how many it has."""
    if is_real(s.value(node)) and not isinstance(getattr(s.parents.get(node), "op", None), ast.Mult):
        factors = _factors(node)
        variables = [{s.piece.of(term) for term in s.names_in(factor)} for factor in factors]
        for own in (own for k, own in enumerate(variables) if len(own) == 1 and own not in variables[:k]):
            rest = [s.of(factor) for factor, names in zip(factors, variables) if names != own]
            yield next(iter(own)), rest, len(factors) - len(rest)


def without_derivative(s: Scope, node: ast.expr) -> Rewrites:
    for _, rest, count in _around_one_variable(s, node):
        if rest and count > 1:
            yield Rewrite(
                " * ".join(rest), "extra_output_derivative", "The activation's derivative does not belong here."
            )


def other_derivative(s: Scope, node: ast.expr) -> Rewrites:
    for old, rest, _ in _around_one_variable(s, node):
        for v in [old, *s.alike(s.value(old))] if is_real(s.value(old)) and (rest or not is_term(node)) else ():
            for factor in _derivatives(s, v):
                yield Rewrite(" * ".join([*rest, factor]), "wrong_derivative", f"The derivative here is {factor}.")


def with_factor(s: Scope, node: ast.expr) -> Rewrites:
    if _is_whole(s, node):
        phrases = [
            text
            for text, value in s.phrases.items()
            if rank_of(value) and shape_of(value)[-1] in (1, *shape_of(s.value(node))[-1:])
        ]
        is_spread = node is s.site.node and not rank_of(s.value(node))  # One number, assigned to a whole window.
        for v in [*(s.where(is_real) if is_spread else s.fitting(s.value(node))), *phrases]:
            yield from map(Rewrite, (f"{s.of(node)} * {v}", f"{s.of(node)} / {v}", f"{s.of(node)} * (1 - {v})"))


def wrapped_in(s: Scope, node: ast.expr) -> Rewrites:
    """A power, a function, a copy or a flip of the value."""
    value, text = s.value(node), s.of(node)
    if not is_real(value) or isinstance(node, ast.Constant):
        yield from [Rewrite(f"{text}[:]")] * isinstance(value, list)
        return
    yield from map(Rewrite, (f"{text}**2", f"1 - {text}", f"1 / {text}", f"{text} > 0", f"{text}**0.5"))
    yield from (Rewrite(f"{s.np}.{name}({text})") for name in ("tanh", "exp", "sqrt", "sign", "abs") if s.np)
    yield from (Rewrite(f"{helper}({text})") for helper, count in s.helpers.items() if count == 1)
    if rank_of(value):
        yield from map(
            Rewrite,
            (f"{text}.copy()", f"{text}[::-1]", f"{text}[..., ::-1, ::-1]", f"{text}[:, None]", f"{text}.ravel()"),
        )


def reordered(s: Scope, node: ast.expr) -> Rewrites:
    rank = rank_of(s.value(node)) if is_real(s.value(node)) else 0
    for order in list(permutations(range(rank)))[1:] if 2 < rank < 6 else ():
        yield Rewrite(f"{s.of(node)}.transpose{order}", "transposed", "The axes were in the wrong order.")


def reduced(s: Scope, node: ast.expr) -> Rewrites:
    rank = rank_of(s.value(node)) if is_real(s.value(node)) and s.site.role == "value" else 0
    sets = [axes[0] if len(axes) == 1 else axes for k in range(1, rank) for axes in combinations(range(rank), k)]
    tails = [*(f"axis={axes}{keep}" for axes in sets for keep in ("", ", keepdims=True")), ""] if rank else []
    for name, tail in product(("sum", "mean"), tails):
        kind = ("bias_reduction", "What was broadcast on the way forward is summed on the way back.") * (
            node is s.site.node
        )
        yield Rewrite(f"{s.of(node)}.{name}({tail})", *kind)
        if isinstance(node, ast.Subscript) and is_real(s.value(node.value)):
            yield Rewrite(f"{s.of(node.value)}.{name}({tail or 'axis=0'})", *kind)


def other_phrase(s: Scope, node: ast.expr) -> Rewrites:
    """A variable for a whole expression, or an expression from elsewhere in the function for a variable."""
    value = s.value(node)
    if is_real(value):
        yield from map(Rewrite, [] if is_term(node) else s.fitting(value))
        yield from (Rewrite(text) for text, other in s.phrases.items() if sort_of(other) == sort_of(value))
        yield from [Rewrite("0"), Rewrite("1")] * (not isinstance(node, ast.Constant))


def with_term(s: Scope, node: ast.expr) -> Rewrites:
    if _is_sum(s, node):
        for v in [*s.fitting(s.value(node)), *(s.numbers if rank_of(s.value(node)) else ()), "1"]:
            is_gradient = v.rpartition(".")[2].startswith(("d", "grad")) and node is s.site.node
            kind = (
                "overwritten_fan_out",
                f"A value that is used twice gets both gradients, so {v} is added.",
            ) * is_gradient
            yield from (Rewrite(f"{s.of(node)} + {v}", *kind), Rewrite(f"{s.of(node)} - {v}"))


def with_penalty(s: Scope, node: ast.expr) -> Rewrites:
    if not _is_sum(s, node):
        return
    for w, strength in product(s.alike(s.value(node)), s.numbers[:MOST_IN_PAIRS]):
        terms = [
            f"{strength} * {w}",
            f"2 * {strength} * {w}",
            *(f"{strength} / {n} * {w}" for n in s.sizes if s.value(n) in s.batch),
        ]
        for term in terms:
            yield Rewrite(
                f"{s.of(node)} + {term}",
                *("l2_term", f"The penalty in the loss adds {term}.") * bool(rank_of(s.value(w))),
            )


def softmax_jacobian(s: Scope, node: ast.expr) -> Rewrites:
    value = s.value(node)
    if not _is_whole(s, node) or not rank_of(value):
        return
    own = [s.of(node), *(s.of(term) for term in s.names_in(node) if sort_of(s.value(term)) == value.shape)]
    for p, axis in product(s.alike(value), (-1, 0, 1)[: value.ndim]):
        for g in dict.fromkeys(own) if np.allclose(s.value(p).sum(axis), 1) else ():
            reason = "Each output of a softmax depends on every input, so the sum over the outputs is taken off."
            yield Rewrite(f"{p} * ({g} - ({g} * {p}).sum(axis={axis}, keepdims=True))", "softmax_diagonal", reason)


def normalisation_terms(s: Scope, node: ast.expr) -> Rewrites:
    """The mean and the variance of a batch depend on every sample, and each gives the gradient a term."""
    value = s.value(node)
    if not _is_sum(s, node) or rank_of(value) < 2:
        return
    alike, text = s.alike(value), s.of(node)
    gradients = list(
        dict.fromkeys(s.of(term) for term in s.names_in(s.site.node) if sort_of(s.value(term)) == value.shape)
    )
    for axis in [0, -1, *[(0, *range(2, value.ndim))] * (value.ndim > 2)]:
        normalised = [h for h in alike if np.allclose(s.value(h).mean(axis), 0)]
        for g, name in product([*gradients, *[text] * (not is_term(node))], ("mean", "sum")):
            over = f".{name}(axis={axis}, keepdims=True)"
            yield Rewrite(f"{text} - {g}{over}")
            for h in normalised:
                yield Rewrite(f"{text} - {h} * ({g} * {h}){over}")
                yield Rewrite(f"{text} - {g}{over} - {h} * ({g} * {h}){over}")
        counts = [n for n in s.sizes if s.value(n) == value.size // value.mean(axis).size][:3]
        centred = [
            *normalised,
            *(p for p, x in s.phrases.items() if shape_of(x) == value.shape and np.allclose(x.mean(axis), 0)),
        ]
        for g, n in product(s.fitting(value)[len(alike) :], counts):
            yield Rewrite(f"{text} + {g} / {n}")
            yield from (Rewrite(f"{text} + 2 * {g} * {h} / {n}") for h in centred)


def with_product(s: Scope, node: ast.expr) -> Rewrites:
    """A branch that was left out: a term that is a product of two or three values."""
    value = s.value(node)
    if not _is_sum(s, node) or (is_term(node) and node is not s.site.node):
        return
    arrays = (
        [t for t in s.where(lambda x: is_real(x) and rank_of(x)) if t.count("[") < 2][: 3 * MOST_IN_PAIRS]
        if rank_of(value)
        else []
    )
    turned = [*arrays, *(f"{a}.T" for a in arrays if rank_of(s.value(a)) == 2)]
    for a, b in product(turned, turned):
        left, right = shape_of(s.value(a)), shape_of(s.value(b))
        if left[-1] == right[-min(2, len(right))] and (left[:-1] + right[-1:] * (len(right) > 1)) == shape_of(value):
            yield Rewrite(
                f"{s.of(node)} + {a} @ {b}", "overwritten_fan_out", f"Another branch adds {plain(f'{a} @ {b}')}."
            )
    alike = s.alike(value)[:MOST_IN_PAIRS]
    for a, b in combinations(alike, 2):
        yield Rewrite(f"{s.of(node)} + {a} * {b}")
