"""The backward pass: the chain rule, applied to the tape from its end to its start.

For the layers u = W z + b and z′ = f(u), the textbook's δ-recursion is

    δ = f′(u) ⊙ ∂E/∂z′        ∂E/∂z = Wᵀ δ        ∂E/∂W = δ zᵀ        ∂E/∂b = δ

The first equation is the rule of f, and the other three are the rules of W z + b. All that is left is to use
them in the right order, and `sweep` does that for any tape.
"""

from collections.abc import Callable, Iterator, Sequence

from .op import Value
from .tape import Node

# What a node sends back: its parents, each with a share of that parent's gradient.
type Shares = list[tuple[Node, Value]]
type Pull = Callable[[Node, Value], Shares]


def pull_back(node: Node, g: Value) -> Shares:
    """One step of the chain rule: given g = ∂E/∂node, the share of each parent that requires a gradient."""
    assert node.op is not None
    wanted = [i for i, parent in enumerate(node.parents) if parent.requires_grad]
    given = (g, node.value, *node.args)
    if node.op.variadic:
        all_shares = node.op.rules[0](*given, **node.options)  # type: ignore[misc]
        shares = {i: all_shares[i] for i in wanted}
    else:
        shares = {i: rule(*given, **node.options) for i in wanted if (rule := node.op.rules[i])}
    return [(node.parents[i], unbroadcast(share, node.args[i])) for i, share in shares.items()]


def sweep(nodes: Sequence[Node], grads: dict[Node, Value], pull: Pull = pull_back) -> Iterator[tuple[Node, Value]]:
    """Yield each node with its gradient ∂E/∂node, from the end of the tape to its start.

    At first `grads` holds only the last node's gradient, which for the error itself is ∂E/∂E = 1. Whatever uses
    a node was made after it. So going backwards, a node has all of its shares by the time its turn comes.

    >>> import autograd_mini as ag
    >>> from autograd_mini.core import history
    >>> x = ag.Tensor(3.0, "x")
    >>> h = (x * x).named("h")
    >>> error = (2 * h + x).named("E")
    >>> grads = dict(sweep(history(error.node), {error.node: ag.Tensor(1.0).data}))
    >>> print(grads[h.node], grads[x.node])
    2.0 13.0
    """
    for node in reversed(nodes):
        g = grads.pop(node, None)
        if g is None:  # The error does not change with this node.
            continue
        yield node, g
        if node.op is not None:
            for parent, share in pull(node, g):
                # A value that is used twice gets the sum of both paths.
                grads[parent] = grads[parent] + share if parent in grads else share


def unbroadcast(share: Value, x: Value) -> Value:
    """Give a share the shape and the dtype of its input `x`.

    Broadcasting uses one element many times, as a bias is used for every sample. Such an element gets the sum
    of its shares.

    >>> import numpy as np
    >>> unbroadcast(np.ones((4, 3)), np.zeros(3))
    array([4., 4., 4.])
    """
    if share.ndim > x.ndim:  # Axes that broadcasting put in front.
        share = share.sum(axis=tuple(range(share.ndim - x.ndim)))
    if share.shape != x.shape:  # Axes of length 1 that it stretched.
        share = share.sum(axis=tuple(i for i, length in enumerate(x.shape) if length == 1), keepdims=True)
    return share if share.dtype == x.dtype else share.astype(x.dtype)
