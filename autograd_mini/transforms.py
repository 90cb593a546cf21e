"""Derivatives as functions: `grad` and its kin. They run the same sweep as `backward`, and touch no `.grad`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from . import ops
from .backward import gradients_of, seed_for
from .context import IN_TRANSFORM, mode, recording
from .tape import history
from .tensor import Tensor, is_recorded, leaf, local, value_of
from .trees import leaves, refill, tree_map
from .values import Value

Function = Callable[..., Any]
Argnums = int | Sequence[int]


class Graph:
    """The part of the tape between some inputs and one output."""

    def __init__(self, output: Tensor, inputs: list[Tensor]) -> None:
        self.output, self.inputs = output, inputs
        self.between, self.nodes = set(inputs), []
        start, others = min((x._order for x in inputs), default=-1), [output]
        for node in history(output, after=start):
            recorded = [x for x in node._inputs if isinstance(x, Tensor) and x._requires_grad]
            outside = [x for x in recorded if x not in self.between]
            others += outside
            if len(outside) < len(recorded):
                self.between.add(node)
                self.nodes.append(node)
        # Whether the output also depends on something older that is being recorded. Under `jit` a stand-in
        # is made when it is first used, so there age tells nothing.
        any_age = mode.get()[1] is not None or not inputs
        self.has_others = any(
            x._requires_grad and x not in self.between and (any_age or x._order < start) for x in others
        )

    def pull(self, seed: Value, on_tape: bool, used: Value = None) -> list[Value]:
        """The gradient of each input, or None where there is no path to it."""
        grads, _ = gradients_of(self.nodes, self.output, seed, self.between, on_tape, self.inputs, used)
        return [grads.get(x) for x in self.inputs]

    def transposed(self) -> tuple[Tensor, list[Graph | None]]:
        """A tensor u, and for each input the graph from u to uᵀJ. It is linear, so a sweep of it from v gives Jv."""
        u = leaf(np.ones(self.output.shape, self.output.dtype)[()], requires_grad=True)
        with recording(IN_TRANSFORM):
            pulled = self.pull(u, on_tape=True)
        return u, [Graph(g, [u]) if isinstance(g, Tensor) else None for g in pulled]

    def matrices(self, on_tape: bool) -> list[Value]:
        """∂output/∂x for each input x, of shape `output.shape + x.shape`, by one sweep an output element."""
        y, rows = self.output, []
        for k in range(y.size):
            seed = np.zeros(y.size, y.dtype)
            seed[k] = 1
            seed = seed.reshape(y.shape)[()]
            rows.append(self.pull(seed, on_tape, used=seed))
        return [
            np.zeros(y.shape + x.shape, x.dtype)[()]
            if not rows or rows[0][i] is None
            else ops.stack([row[i] for row in rows]).reshape(y.shape + x.shape)
            for i, x in enumerate(self.inputs)
        ]

    def jacobians(self, on_tape: bool) -> list[Value]:
        """The same matrices, by one sweep an input element if the inputs have far fewer."""
        y = self.output
        if y.size <= 2 * sum(x.size for x in self.inputs) + 4 or any(n._op and n._op.foreign for n in self.nodes):
            return self.matrices(on_tape)
        u, graphs = self.transposed()
        blocks = []
        for x, graph in zip(self.inputs, graphs):
            block = np.zeros(x.shape + y.shape, x.dtype) if graph is None else graph.matrices(on_tape)[0]
            block = block.transpose((*range(x.ndim, block.ndim), *range(x.ndim)))
            blocks.append(block if block.dtype == x.dtype else block.astype(x.dtype))
        u._requires_grad = False
        return blocks


class Call:
    """One call of `f`, recorded on fresh tensors that stand for its arguments."""

    def __init__(self, f: Function, args: Any, has_aux: bool = False) -> None:
        was_recording = bool(mode.get()[0])
        on_tape = any(map(is_recorded, leaves(args)))
        self.args = tree_map(_fresh, args)
        self.inputs = leaves(self.args)
        with recording(IN_TRANSFORM):
            result = f(*self.args)
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("With has_aux=True, the function must return a pair: (result, aux).")
        self.result: Any = result[0] if has_aux else result
        self.aux: Any = result[1] if has_aux else None
        if self.result is None:
            raise TypeError("The function returned None. It must return the value to differentiate.")
        self.result = tree_map(lambda y: local(y) if isinstance(y, Tensor) else _constant(y), self.result)
        self.graphs = [Graph(y, self.inputs) for y in leaves(self.result)]
        self.on_tape = was_recording and (on_tape or any(graph.has_others for graph in self.graphs))

    def pull(self, graph: Graph, seed: Any = None) -> list[Value]:
        """The gradient of each input. `seed` may itself be recorded."""
        on_tape = bool(self.on_tape and mode.get()[0]) or is_recorded(seed)
        grads = graph.pull(_seed(graph.output, seed), on_tape)
        return [np.zeros(x.shape, x.dtype)[()] if g is None else g for x, g in zip(self.inputs, grads)]

    def hand_back(self, tree: Any, recorded: bool = False) -> Any:
        """Tensors if anything outside is being recorded, and otherwise arrays of the caller's own."""
        if (self.on_tape and mode.get()[0]) or recorded:
            return tree_map(lambda x: x if isinstance(x, Tensor) else _constant(x), tree)
        return tree_map(lambda x: value_of(x).copy(), tree)

    def value(self) -> Any:
        return self.hand_back(self.result)

    def auxiliary(self) -> Any:
        def one(x: Any) -> Any:
            if not isinstance(x, Tensor):
                return x
            return self.hand_back(x, is_recorded(x) and Graph(local(x), self.inputs).has_others)

        return tree_map(one, self.aux)

    def close(self) -> None:
        """A later backward pass through our results has no use for the gradients of the stand-ins."""
        for x in self.inputs:
            x._requires_grad = x._op is not None


def _fresh(x: Any) -> Tensor:
    # A tensor of its own even if x is one, so that x in the closure of f is not mistaken for the argument.
    return ops.positive(x) if is_recorded(x) else Tensor(value_of(x))


def _constant(x: Value) -> Tensor:
    return Tensor(x, requires_grad=False)


def _seed(output: Tensor, seed: Any) -> Value:
    value = seed_for(output, seed)
    return ops.astype(seed, output.dtype) if is_recorded(seed) else value


def _call(f: Function, argnums: Argnums, args: tuple[Any, ...], kwargs: dict[str, Any], has_aux: bool) -> Call:
    if not callable(f):
        raise TypeError(f"Pass the function itself, not a {type(f).__name__}. For a result, use result.backward().")
    places = [argnums] if isinstance(argnums, int) else list(argnums)
    if not all(-len(args) <= i < len(args) for i in places) or len({i % len(args) for i in places}) < len(places):
        raise TypeError(f"argnums={argnums} must pick different arguments among the {len(args)} given by position.")

    def partial(*chosen: Any) -> Any:
        everything = list(args)
        for i, x in zip(places, chosen):
            everything[i] = x
        return f(*everything, **kwargs)

    return Call(partial, tuple(args[i] for i in places), has_aux)


def _per_argument(call: Call, argnums: Argnums, values: list[Value]) -> Any:
    tree = call.hand_back(refill(call.args, values))
    return tree[0] if isinstance(argnums, int) else tree


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives f's value and its gradient; with `has_aux`, ((value, aux), gradient).

    >>> value, slope = value_and_grad(lambda x: x**3)(2.0)
    >>> print(value, slope)
    8.0 12.0
    """

    def value_and_gradient(*args: Any, **kwargs: Any) -> Any:
        call = _call(f, argnums, args, kwargs, has_aux)
        if not isinstance(call.result, Tensor) or call.result.size != 1:
            found = f"shape {call.result.shape}" if isinstance(call.result, Tensor) else "several values"
            raise ValueError(
                f"grad needs a function that returns a scalar, and this one returned {found}. Sum it, use "
                "ag.jacobian or ag.elementwise_grad, or pass has_aux=True if the rest is only to be kept."
            )
        gradient = _per_argument(call, argnums, call.pull(call.graphs[0]))
        value = (call.value(), call.auxiliary()) if has_aux else call.value()
        call.close()
        return value, gradient

    return value_and_gradient


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives ∇f, shaped as the argument `argnums`; with `has_aux`, (gradient, aux).

    An argument may be an array, or lists, tuples and dicts of arrays. The result is plain NumPy, unless
    an argument or something that `f` closes over is being recorded: then it is on the tape.

    >>> print(grad(grad(lambda x: x**3))(2.0))
    12.0
    """
    both = value_and_grad(f, argnums, has_aux)

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, result = both(*args, **kwargs)
        return (result, value[1]) if has_aux else result

    return gradient


def elementwise_grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of Σ f. Where each output depends only on its own input, that is f′ at every element.

    >>> elementwise_grad(lambda x: x**2)(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    return grad(lambda *args, **kwargs: ops.sum(f(*args, **kwargs)), argnums)


def jacobian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives ∂f/∂x, of shape `f(x).shape + x.shape`.

    It costs one sweep an element of the output or of the input, whichever has fewer.

    >>> jacobian(lambda x: x * x.sum())(np.array([1.0, 2.0]))
    array([[4., 1.],
           [2., 5.]])
    """

    def block(call: Call, graph: Graph) -> Any:
        blocks = graph.jacobians(call.on_tape)
        return _per_argument(call, argnums, [x if x.shape or isinstance(x, Tensor) else x[()] for x in blocks])

    def jacobian_of_f(*args: Any, **kwargs: Any) -> Any:
        call = _call(f, argnums, args, kwargs, has_aux)
        result = refill(call.result, [block(call, graph) for graph in call.graphs])
        result = (result, call.auxiliary()) if has_aux else result
        call.close()
        return result

    return jacobian_of_f


def hessian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives the second derivatives of `f`, of shape `f(x).shape + x.shape + x.shape`.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return jacobian(jacobian(f, argnums, has_aux), argnums, has_aux)


def vjp(f: Function, *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """f(*args), and the function that takes v, shaped as that result, to vᵀJ: one entry an argument.

    >>> y, pull = vjp(lambda x: x**2, np.array([1.0, 2.0]))
    >>> pull(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    call = Call(f, args, has_aux)

    def pull(v: Any) -> Any:
        seeds = _matched(call.result, v)
        totals: list[Value] = []
        for graph, seed in zip(call.graphs, seeds):
            grads = call.pull(graph, seed)
            totals = [a + b for a, b in zip(totals, grads)] if totals else grads
        return call.hand_back(refill(call.args, totals), any(map(is_recorded, seeds)))

    return (call.value(), pull, call.auxiliary()) if has_aux else (call.value(), pull)


def jvp(f: Function, args: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """f(*args) and Jv, its derivative in the direction of `tangents`, which are shaped as `args`.

    >>> y, slope = jvp(lambda x: x**2, (3.0,), (1.0,))
    >>> print(y, slope)
    9.0 6.0
    """
    if not isinstance(args, tuple | list) or not isinstance(tangents, tuple | list):
        raise TypeError("jvp takes the arguments and their tangents as tuples: jvp(f, (x,), (v,)).")
    call = Call(f, tuple(args))
    directions = _matched(call.args, tangents)
    recorded = call.on_tape or any(map(is_recorded, directions))
    slopes = []
    for graph in call.graphs:
        u, linear = graph.transposed()
        slope: Value = np.zeros(u.shape, u.dtype)[()]
        for x, back, v in zip(call.inputs, linear, directions):
            seed = _seed(x, v)
            if back is not None and (part := back.pull(seed, recorded)[0]) is not None:
                slope = slope + part
        u._requires_grad = False
        slopes.append(slope)
    call.close()
    return call.value(), call.hand_back(refill(call.result, slopes), recorded)


def _matched(tree: Any, other: Any) -> list[Any]:
    """The parts of `other` that go with the leaves of `tree`."""
    if tree is None:
        return []
    if isinstance(tree, Tensor):
        return [ops.asarray(other)]
    keys = list(tree) if isinstance(tree, dict) else range(len(tree))
    same_keys = not isinstance(tree, dict) or (isinstance(other, dict) and other.keys() == tree.keys())
    if not hasattr(other, "__len__") or len(other) != len(tree) or not same_keys:
        raise ValueError(f"Expected a {type(tree).__name__} with the entries {list(keys)}, and got {other!r}.")
    return [part for key in keys for part in _matched(tree[key], other[key])]


def gradients(output: Tensor, inputs: Tensor | Sequence[Tensor], grad: Any = None) -> list[Tensor]:
    """∂output/∂x for each of `inputs`, as tensors on the tape, so that they can be differentiated again.

    >>> x = Tensor(2.0)
    >>> (slope,) = gradients(x**3, [x])
    >>> slope.backward()
    >>> print(slope.data, x.grad)
    12.0 12.0
    """
    given = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    if not all(isinstance(x, Tensor) and x._requires_grad for x in (output, *given)):
        raise ValueError("gradients needs an output and inputs that are on the tape: tensors that require grad.")
    graph = Graph(local(output), [local(x) for x in given])
    grads = graph.pull(_seed(graph.output, grad), on_tape=True)
    for i, (x, g) in enumerate(zip(given, grads)):
        if g is None:
            raise ValueError(
                f"The output does not depend on input {i}{f' ({x.name})' if x.name else ''}. "
                "Pass the very tensor that it was computed from, not a slice or a copy made afterwards."
            )
    # A new tensor each, and one that is on the tape even where the slope is a constant.
    return [ops.positive(g) if is_recorded(g) else ops.where(True, g, x) for x, g in zip(given, grads)]
