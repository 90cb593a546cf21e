"""Derivatives as functions: `grad` and its kin. They run the same sweep as `backward`, and touch no `.grad`."""

import functools
import sys
import types
from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

import numpy as np

from . import ops
from .core import Value, recording
from .ops.trees import Tree, leaves, refill, tree_map
from .ops.values import Abstract, Data, is_recorded, possibly, value_of
from .tensor import Tensor
from .tensor.backward import seed_for
from .tensor.context import transform as current_transform
from .tensor.context import transforming
from .tensor.graphs import Graph
from .tensor.writes import laid_out_as

type Function = Callable[..., Any]
type Argnums = int | Sequence[int]


class Call:
    """One call of `f`, recorded on fresh tensors that stand for its arguments."""

    def __init__(self, f: Function, args: Tree, has_aux: bool = False) -> None:
        was_recording, on_tape = recording.get(), any(map(is_recorded, leaves(args)))
        outer = current_transform.get()
        # A tensor of its own even if x is one, so that x in the closure of f is not mistaken for the argument.
        fresh = [ops.positive(x) if is_recorded(x) else _leaf(x) for x in leaves(args)]
        self.args, self.inputs = refill(args, fresh), [x.node for x in fresh]
        with transforming(drops_values=True) as transform:
            transform.start = min((x.order for x in self.inputs), default=transform.start) - 1
            transform.joins_the_tape = on_tape and (outer is None or outer.joins_the_tape)
            result = f(*refill(args, fresh))  # In lists of its own, since it may change them.
        if has_aux and not (isinstance(result, tuple | list) and len(result) == 2):
            raise TypeError("With has_aux=True, the function must return a pair: (result, aux).")
        self.aux: Tree
        result, self.aux = result if has_aux else (result, None)
        if result is None:
            raise TypeError("The function returned None. It must return the value to differentiate.")
        self.result = tree_map(lambda y: y.current() if isinstance(y, Tensor) else _constant(y), result)
        self.graphs = [Graph(y.node, self.inputs) for y in leaves(self.result)]
        for k, (y, graph) in enumerate(zip(leaves(result), self.graphs)):
            how = transform.exits.get(True) or (None if isinstance(y, Tensor) else transform.exits.get(False))
            if how and self.inputs and not graph.nodes and not _is_flat(f, args, has_aux, k, y):
                raise TypeError(
                    f"The function's result is not on the tape, and it took numbers off the tape with {how}. So the "
                    "gradient would be 0, though the result changes. Return the tensor itself. For SciPy, pass "
                    "ag.value_and_grad(f) with jac=True."
                )
        self.on_tape = was_recording and (on_tape or any(graph.has_others for graph in self.graphs))

    def pull(self, graph: Graph, seed: Data | None = None) -> list[Value]:
        """The gradient of each input. `seed` may itself be recorded."""
        grads = graph.pull(seed, (self.on_tape and recording.get()) or is_recorded(seed))
        return [np.zeros(x.value.shape, x.value.dtype)[()] if g is None else g for x, g in zip(self.inputs, grads)]

    def hand_back(self, tree: Tree, recorded: bool = False) -> Tree:
        """Tensors if anything outside is being recorded, and otherwise arrays. Each is the caller's own."""
        if (self.on_tape and recording.get()) or recorded:
            return tree_map(lambda x: _separate(x) if isinstance(x, Tensor) else _constant(x), tree)
        return tree_map(lambda x: value_of(x).copy(), tree)

    def value(self) -> Tree:
        return self.hand_back(self.result)

    def auxiliary(self) -> Tree:
        def one(x: object) -> Tree:
            if not isinstance(x, Tensor):
                return x
            return self.hand_back(x, is_recorded(x) and Graph(x.current().node, self.inputs).has_others)

        return tree_map(one, self.aux)

    def close(self) -> None:
        """A later backward pass through our results has no use for the gradients of the fresh leaves."""
        for x in self.inputs:
            x.requires_grad = x.op is not None


def _is_flat(f: Function, args: Tree, has_aux: bool, k: int, y: Data) -> bool:
    """Whether result k stays `y` when the arguments move a little, as in `if x.item() < 0: return 0.0`."""
    rng = np.random.default_rng(0)
    xs = [Tensor(value_of(x)).snapshot for x in leaves(args)]
    moved = [Tensor(x + (abs(x) + 1e-6) * rng.uniform(1e-4, 2e-4, x.shape), dtype=x.dtype) for x in xs]
    with transforming():
        result = f(*refill(args, moved))
    results = leaves(result[0] if has_aux else result)
    return k < len(results) and bool(np.array_equal(value_of(results[k]), value_of(y)))


def _leaf(x: Data) -> Tensor:
    """A leaf that is laid out in memory as `x` is, so that the same reshapes of it are views."""
    if isinstance(x, Abstract) and x.stands_for() is list:
        iter(x)  # A list is a tree of numbers here, so `jit` must not pass it as one array.
    leaf = Tensor(value_of(x))
    leaf.hold(laid_out_as(value_of(x), leaf.snapshot))
    return leaf


def _separate(x: Tensor) -> Tensor:
    """Two gradients may be one tensor, or views of one. A write into either must not change the other."""
    return ops.positive(x) if x.shape else x


def _constant(x: Data) -> Tensor:
    return Tensor(x, requires_grad=False)


class Derivative(functools.partial[Any]):
    """A function made by a transform. Unlike a closure, it can be pickled."""

    __name__ = "derivative"

    def __get__(self, instance: object, owner: object = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        return name_in_its_module(self, self.args[0]) or super().__reduce_ex__(protocol)


def name_in_its_module(wrapper: Any, function: object) -> str | None:
    """If `wrapper` has taken the name of `function`, as a decorator does, it is pickled by that name."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
    found = functools.reduce(lambda owner, part: getattr(owner, part, None), name.split("."), sys.modules.get(module))
    if found is not wrapper:
        return None
    wrapper.__module__ = module
    return name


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


def _per_argument(call: Call, argnums: Argnums, values: list[Value]) -> Tree:
    tree = call.hand_back(refill(call.args, values))
    return tree[0] if isinstance(argnums, int) else tree


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives f's value and its gradient; with `has_aux`, ((value, aux), gradient).

    >>> value, slope = value_and_grad(lambda x: x**3)(2.0)
    >>> print(value, slope)
    8.0 12.0
    """
    return Derivative(_value_and_gradient, f, argnums, has_aux)


def _value_and_gradient(f: Function, argnums: Argnums, has_aux: bool, /, *args: Tree, **kwargs: object) -> Tree:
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


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives ∇f, shaped as the argument `argnums`; with `has_aux`, (gradient, aux).

    An argument may be an array, or lists, tuples and dicts of arrays. The result is plain NumPy, unless
    an argument or something that `f` closes over is being recorded: then it is on the tape.

    >>> print(grad(grad(lambda x: x**3))(2.0))
    12.0
    """
    return Derivative(_gradient, f, argnums, has_aux)


def _gradient(f: Function, argnums: Argnums, has_aux: bool, /, *args: Tree, **kwargs: object) -> Tree:
    value, gradient = _value_and_gradient(f, argnums, has_aux, *args, **kwargs)
    return (gradient, value[1]) if has_aux else gradient


def elementwise_grad(f: Function, argnums: Argnums = 0) -> Function:
    """The gradient of Σ f. Where each output depends only on its own input, that is f′ at every element.

    >>> elementwise_grad(lambda x: x**2)(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    return Derivative(_elementwise_gradient, f, argnums)


def _elementwise_gradient(f: Function, argnums: Argnums, /, *args: Tree, **kwargs: object) -> Tree:
    return _gradient(lambda *given, **named: ops.sum(f(*given, **named)), argnums, False, *args, **kwargs)


def jacobian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives ∂f/∂x, of shape `f(x).shape + x.shape`.

    It costs one sweep an element of the output or of the input, whichever has fewer.

    >>> jacobian(lambda x: x * x.sum())(np.array([1.0, 2.0]))
    array([[4., 1.],
           [2., 5.]])
    """
    return Derivative(_jacobian, f, argnums, has_aux)


def _jacobian(f: Function, argnums: Argnums, has_aux: bool, /, *args: Tree, **kwargs: object) -> Tree:
    call = _call(f, argnums, args, kwargs, has_aux)

    def block(graph: Graph) -> Tree:
        blocks = graph.jacobians(call.on_tape)
        return _per_argument(call, argnums, [x if x.shape or isinstance(x, Tensor) else x[()] for x in blocks])

    result = refill(call.result, map(block, call.graphs))
    result = (result, call.auxiliary()) if has_aux else result
    call.close()
    return result


def hessian(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The function that gives the second derivatives of `f`, of shape `f(x).shape + x.shape + x.shape`.

    >>> hessian(lambda x: x[0] ** 2 * x[1])(np.array([1.0, 3.0]))
    array([[6., 2.],
           [2., 0.]])
    """
    return Derivative(_hessian, f, argnums, has_aux)


def _hessian(f: Function, argnums: Argnums, has_aux: bool, /, *args: Tree, **kwargs: object) -> Tree:
    return _jacobian(jacobian(f, argnums, has_aux), argnums, has_aux, *args, **kwargs)


def vjp(f: Function, *args: Tree, has_aux: bool = False) -> tuple[Any, ...]:
    """f(*args), and the function that takes v, shaped as that result, to vᵀJ: one entry an argument.

    >>> y, pull = vjp(lambda x: x**2, np.array([1.0, 2.0]))
    >>> pull(np.array([1.0, 10.0]))
    (array([ 2., 40.]),)
    """
    call = Call(f, args, has_aux)

    def pull(v: Tree) -> Tree:
        seeds = _matched(call.result, v)
        totals: list[Value] = []
        for graph, seed in zip(call.graphs, seeds):
            grads = call.pull(graph, seed)
            totals = [a + b for a, b in zip(totals, grads)] if totals else grads
        return call.hand_back(refill(call.args, totals), any(map(is_recorded, seeds)))

    return (call.value(), pull, call.auxiliary()) if has_aux else (call.value(), pull)


def jvp(f: Function, args: Sequence[Tree], tangents: Sequence[Tree]) -> tuple[Tree, Tree]:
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
        slope: Value = np.zeros(u.value.shape, u.value.dtype)[()]
        for x, back, v in zip(call.inputs, linear, directions):
            moves = is_recorded(v) or possibly(seed_for(x.value, v) != 0)
            if back is not None and moves and (part := back.pull(v, recorded)[0]) is not None:
                slope = slope + part
        u.requires_grad = False
        slopes.append(slope)
    call.close()
    return call.value(), call.hand_back(refill(call.result, slopes), recorded)


def _matched(tree: Tree, other: Tree) -> list[Any]:
    """The parts of `other` that go with the leaves of `tree`."""
    if tree is None:
        return []
    if isinstance(tree, Tensor):
        return [ops.asarray(other)]
    has_keys = isinstance(tree, dict | frozendict)
    keys = list(tree) if has_keys else range(len(tree))
    same_keys = not has_keys or (isinstance(other, dict | frozendict) and other.keys() == tree.keys())
    if not hasattr(other, "__len__") or len(other) != len(tree) or not same_keys:
        raise ValueError(f"Expected a {type(tree).__name__} with the entries {list(keys)}, and got {other!r}.")
    return [part for key in keys for part in _matched(tree[key], other[key])]


def gradients(output: Tensor, inputs: Tensor | Sequence[Tensor], grad: Data | None = None) -> list[Tensor]:
    """∂output/∂x for each of `inputs`, as tensors on the tape, so that they can be differentiated again.

    >>> x = Tensor(2.0)
    >>> (slope,) = gradients(x**3, [x])
    >>> slope.backward()
    >>> print(slope.data, x.grad)
    12.0 12.0
    """
    given = [inputs] if isinstance(inputs, Tensor) else list(inputs)
    if not all(isinstance(x, Tensor) and x.requires_grad for x in (output, *given)):
        raise ValueError("gradients needs an output and inputs that are on the tape: tensors that require grad.")
    graph = Graph(output.current().node, [x.current().node for x in given])
    grads = graph.pull(grad, recorded=True)
    for i, (x, g) in enumerate(zip(given, grads)):
        if g is None:
            raise ValueError(
                f"The output does not depend on input {i}{f' ({x.name})' if x.name else ''}. "
                "Pass the very tensor that it was computed from, not a slice or a copy made afterwards."
            )
    # A new tensor each, and one that is on the tape even where the slope is a constant.
    return [ops.positive(g) if is_recorded(g) else ops.where(True, g, x) for x, g in zip(given, grads)]
