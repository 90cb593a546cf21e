"""`update`: what optimizers are made of."""

from collections.abc import Callable, Iterable, Sequence

from numpy import ndarray

from ..core import Value
from .context import tracing
from .storage import gradient_at
from .tensor import Tensor

Rule = Callable[..., Sequence[Value]]
Writes = list[tuple[Tensor, Value]]


def update(
    rule: Rule,
    groups: Iterable[Sequence[Tensor]],
    *settings: object,
    before: Callable[[list[Tensor]], None] | None = None,
) -> int:
    """Step every parameter that has a gradient, all or none, and return how many there were.

    A group is a parameter followed by the tensors of its optimizer's state. `rule(grad, *group, *settings)`
    is given their values, must not change them in place, and returns the group's new values. If some
    parameters have no gradient, `before` is given those first, and may raise.

    >>> w = Tensor(1.0)
    >>> (w * w).backward()
    >>> update(lambda grad, w, lr: [w - lr * grad], [[w]], 0.1)
    1
    >>> print(w.data)
    0.8
    """
    return update_together(((rule, list(groups), settings),), before)


def update_together(
    updates: Sequence[tuple[Rule, Sequence[Sequence[Tensor]], tuple[object, ...]]],
    before: Callable[[list[Tensor]], None] | None = None,
) -> int:
    """Several calls of `update` as one, all or none. Each is a rule, its groups and its settings."""
    trace = tracing()
    writes: Writes = []
    stepped = total = 0
    for rule, groups, settings in updates:
        total += len(groups)
        if trace is not None:
            groups = [[trace.stand_in(t) for t in group] for group in groups]
        stepped += _plan(rule, groups, settings, writes)
    if before is not None and stepped < total:
        params = [group[0] for _, groups, _ in updates for group in groups]
        before([p for p in params if gradient_at(p.local().node) is None])
    try:
        _write(writes)
    except KeyboardInterrupt:  # Half a step is worse than a whole one.
        _write(writes)
        raise
    return stepped


def _plan(rule: Rule, groups: Sequence[Sequence[Tensor]], settings: tuple[object, ...], writes: Writes) -> int:
    """Add the new values to `writes`, and return how many parameters have a gradient."""
    stepped = 0
    for group in groups:
        p = group[0]
        node = p.node
        grad = node.grad
        if type(grad) is ndarray and len(group) == 1 and p.buffer is None and node.op is None and node.requires_grad:
            w = p.snapshot  # A short cut for plain gradient descent.
            (value,) = rule(grad, w, *settings)
            writes.append(
                (
                    p,
                    value
                    if value is not grad and value.dtype is w.dtype and value.shape == w.shape
                    else p.like_mine(value, "data"),
                )
            )
            stepped += 1
            continue
        grad = gradient_at(node)
        if grad is None or not node.requires_grad:
            continue
        if node.op is not None:
            raise RuntimeError(
                f"A parameter is now the result of {node.op.name} and not a leaf, so it cannot be trained. It was "
                "changed in place while recording: do that inside `with ag.no_grad():`."
            )
        stepped += 1
        given: tuple[object, ...] = (grad,)
        for t in group:
            given += (t.snapshot if t.buffer is None and t.view is None else t.current().snapshot,)
        for t, value in zip(group, rule(*given + settings)):
            if value is grad or value.dtype is not t.snapshot.dtype or value.shape != t.snapshot.shape:
                value = t.like_mine(value, "data")
            writes.append((t, value))
    return stepped


def _write(writes: Writes) -> None:
    for t, value in writes:
        if t.buffer is None and t.view is None:
            t.snapshot = t.node.value = value
        elif t.view is None:
            t.overwrite(value)
        else:
            t.data = value


def reset_gradients(tensors: Iterable[Tensor]) -> None:
    """`t.grad = None` for each, in less time."""
    is_traced = tracing() is not None
    for t in tensors:
        if is_traced or type(t.node.grad) is not ndarray:
            t.grad = None
        else:
            t.node.grad, t.is_weight = None, True
