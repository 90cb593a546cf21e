"""Draw round numbers for an exercise, again and again, until they make a good one."""

import random
from collections.abc import Callable, Sequence

import numpy as np

from ... import losses
from ..delta import Array
from .marking import is_telling
from .working import Network, activate, worked

MOST_DRAWS = 5000
MOST_DRAWS_FOR_DECIMALS = 400  # In a deep network the gradients are too small for mistakes to show in decimals.
WEIGHTS = [k / 10 for k in range(-9, 10) if k]
INPUTS = [sign * size for size in (0.4, 0.5, 0.6, 0.8, 1.2, 1.5, 2.0) for sign in (1, -1)]
# The inputs at which a unit is neither flat nor, if it is curved, nearly straight.
LIVELY = {"sigmoid": (0.2, 2.0), "tanh": (0.2, 1.3), "softmax": (0.1, 1.5), "relu": (0.2, 2.5), "identity": (0.1, 2.5)}

Pick = Callable[[Sequence[float], int], Array]


def variant(network: Network, seed: str, digits: int) -> dict[str, Array]:
    """The given numbers and all answers."""
    # Python promises the same `random()` from the same text in every version and process.
    rng = random.Random(seed)

    def pick(choices: Sequence[float], count: int) -> Array:
        return np.array([choices[int(rng.random() * len(choices))] for _ in range(count)])

    for draw in range(MOST_DRAWS):
        least = 10.0**-digits * (draw < MOST_DRAWS_FOR_DECIMALS)
        if (given := _drawn(network, pick)) and is_telling(network, values := worked(network, given), digits, least):
            return values
    raise ValueError(
        f"No numbers were found with which every known mistake shows in {digits} digits. "
        "Ask for more digits, or for fewer layers."
    )


def _drawn(network: Network, pick: Pick) -> dict[str, Array] | None:
    given = {"x": pick(INPUTS, network.sizes[0])}
    z = given["x"]
    for k, units in enumerate(network.sizes[1:], 1):
        f, rows = network.activation_of(k), list[Array]()
        low, high = LIVELY[network.link if k == network.depth and f == "identity" else f]
        for _ in range(30 * units):
            row = pick(WEIGHTS, len(z) + 1)
            u = row[:-1] @ z + row[-1]
            rows += [row] * bool(low <= (u if f == "relu" else abs(u)) <= high)
            if len(rows) == units:
                break
        else:
            return None
        given[f"W{k}"], given[f"b{k}"] = np.array(rows)[:, :-1], np.array(rows)[:, -1]
        z = activate(f, given[f"W{k}"] @ z + given[f"b{k}"])
    return given | {"d": _target(network, pick)}


def _target(network: Network, pick: Pick) -> Array:
    count = network.sizes[-1]
    if network.loss in (losses.cross_entropy, losses.softmax_cross_entropy):
        return np.eye(count)[int(pick(range(count), 1)[0])]
    if network.loss is not losses.squared_error or network.output == "sigmoid":
        return pick([0.0, 1.0], count)
    return pick({"tanh": [-1.0, 1.0], "relu": [0.5, 1.0, 2.0]}.get(network.output, [-1.0, -0.5, 0.5, 1.0, 2.0]), count)
