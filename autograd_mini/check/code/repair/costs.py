"""Every kind of edit, and its cost. The search tries the cheap ones first, and prefers them as repairs."""

import ast
from collections.abc import Callable, Iterator

from . import additions, statements, swaps
from .scope import Rewrite, Scope

Rule = Callable[[Scope, ast.expr], Iterator[Rewrite]]

# To take a slip out costs less than to add something that cancels it.
RULES: dict[Rule, float] = {
    swaps.less: 0.9,
    additions.without_derivative: 0.9,
    swaps.other_variable: 1,
    swaps.other_variable_throughout: 1,
    swaps.other_operator: 0.95,
    swaps.other_constant: 1,
    swaps.from_zeros: 1,
    swaps.transposed: 1.1,
    swaps.other_function: 1.2,
    swaps.size_for_constant: 1.2,
    swaps.other_axes: 1.3,
    swaps.two_variables: 1.3,
    swaps.other_product: 1.4,
    swaps.other_range: 1.4,
    swaps.other_index: 1.5,
    swaps.negated: 1.5,
    additions.scaled: 1.6,
    additions.other_derivative: 1.7,
    additions.with_derivative: 1.8,
    additions.with_term: 1.9,
    additions.reduced: 2,
    additions.softmax_jacobian: 2,
    additions.with_factor: 2.1,
    additions.wrapped_in: 2.2,
    additions.scaled_further: 2.3,
    additions.reordered: 2.2,
    swaps.any_variable: 2.3,
    additions.other_phrase: 2.4,
    additions.with_penalty: 2.5,
    additions.normalisation_terms: 2.6,
    additions.with_product: 3.2,
}
SCALINGS: dict[Rule, float] = {additions.scaled_further: 1.65}  # Sooner, if a gradient is a multiple of the true one.
STATEMENT_RULES = {
    statements.unchained: 0.5,
    statements.other_assignment: 1.05,
    statements.another_update: 1.5,
    statements.then_scaled: 1.6,
    statements.other_target: 2.2,
    statements.in_both_twins: 3,
}
REARRANGING = {"removed": 0.85, "postponed": 0.7, "reindented": 1.55, "reordered": 2}
ADDING_TO_A_CACHE = 1.5  # What a forward pass hands over may be the wrong variable, but is seldom to be computed on.
