"""A scope that carries formulas, so that pictures can show all of its ops as one step."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast

from ..core import Node, clock, path, recording
from .context import tracing
from .storage import Stored


class Formulas(NamedTuple):
    """What a lecturer would write. In a line, `{x}` is a tensor by its letter, and words follow a `#`."""

    results: Mapping[str, str]  # What each result equals,
    forward: Sequence[str]  # and the equations that define the letters in that.
    backward: Sequence[str]  # The equations that the rules share.
    rules: Mapping[str, str]  # For each input and parameter, its share of the gradient.


class Description(NamedTuple):
    """One call of a layer. Tensors are given by their letters, and any may be None."""

    # It is called only for a picture, with the results that were used. Without it, each op is shown.
    write: Callable[[set[str]], Formulas] | None
    results: Mapping[str, Any]
    inputs: Mapping[str, Any]
    parameters: Mapping[str, Any]
    # By their letters, the weights that are used once in each time step: a label, and whether time runs backwards.
    loops: Mapping[str, tuple[str, bool]] = {}


class Described(str):
    """The name of a scope in a node's `path`, with the description of what ran in it.

    It knows tensors by the `order` of their nodes. Nodes point here, so pointing back would keep the tape alive.
    """

    description: Description
    end = 0  # Nodes from this order on are not the layer's. It stays 0 if the layer raises.

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


def described[F: Callable[..., Any]](describe: Callable[..., Description]) -> Callable[[F], F]:
    """Make a layer's `forward` one card in pictures. `describe` gets its result, and then its arguments."""

    def decorate(forward: F) -> F:
        @functools.wraps(forward)
        def scoped(layer: Any, *args: Any, **kwargs: Any) -> Any:
            if not recording.get() or tracing() is not None:
                return forward(layer, *args, **kwargs)
            name = Described(type(layer).__name__)
            token = path.set((*path.get(), name))
            try:
                result = forward(layer, *args, **kwargs)
            finally:
                path.reset(token)
            write, results, inputs, parameters, loops = describe(result, layer, *args, **kwargs)
            name.description = Description(write, _orders(results), _orders(inputs), _orders(parameters), loops)
            name.end = next(clock)
            return result

        return cast(F, scoped)

    return decorate


def _orders(tensors: Mapping[str, Any]) -> dict[str, Any]:
    """Anything other than a tensor is put in a tuple, so that a number is not taken for an order."""
    return {key: t.node.order if isinstance(t, Stored) else (t,) for key, t in tensors.items() if t is not None}


def described_scope(node: Node) -> Described | None:
    """The outermost scope with formulas that `node` was made in."""
    for name in node.path:
        if type(name) is Described and node.order < name.end:
            return name
    return None
