"""Changing leaves in place: what optimizers and `p -= step` are made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .context import mode
from .tape import Op, apply
from .tensor import Tensor, is_recorded, local, next_order, value_of
from .values import Value, floating

# Stands in the empty record of `p[i]` under `no_grad`, to tell that `p[i][j] = v` would miss p.
PART: dict[str, Any] = {}
any_switched = False  # Until some requires_grad has been changed, backward passes need not look for it.


def update(rule: Callable[..., Sequence[Value]], groups: Iterable[Sequence[Tensor]], *settings: Any) -> int:
    """Step every parameter that has a gradient, all or none, and return how many there were.

    A group is a parameter followed by the tensors of its optimizer's state. `rule(grad, *group, *settings)`
    is given their values, must not change them in place, and returns the group's new values.

    >>> w = Tensor(1.0)
    >>> (w * w).backward()
    >>> update(lambda grad, w, lr: [w - lr * grad], [[w]], 0.1)
    1
    >>> print(w.data)
    0.8
    """
    trace = mode.get()[1]
    writes: list[tuple[Tensor, Value]] = []
    stepped = 0
    for group in groups:
        if trace is not None:
            group = trace.stand_ins_for(group)
        grad = group[0]._gradient()
        if grad is None or not group[0]._requires_grad:
            continue
        stepped += 1
        given = [grad]
        for t in group:
            given.append(t._value if t._data is None else t._read())
        given += settings
        for i, value in enumerate(rule(*given)):
            t = group[i]
            if value is grad or value.dtype != t._value.dtype or value.shape != t._value.shape:
                value = t._like_mine(value, "data")
            writes.append((t, value))
    try:
        for t, value in writes:
            t._write(value)
    except KeyboardInterrupt:  # Half a step is worse than a whole one.
        for t, value in writes:
            t._write(value)
        raise
    return stepped


def augmented(t: Tensor, op: Op, symbol: str, other: Any) -> Tensor:
    """`t += other` and its kin: in place on a leaf under `no_grad`, and otherwise a new result."""
    if t._op is None and not mode.get()[0]:
        inner = local(t)
        result: Tensor = apply(op, (t, other))
        if result.shape != t.shape and not t._requires_grad:
            return result  # A constant may grow, as it does while ops are recorded.
        inner._write(inner._like_mine(result, "data"))
        return t
    if t._op is not None and t._grad is not None and (symbol == "-" or t.shape) and not mode.get()[0]:
        raise RuntimeError(
            f"`p {symbol}= step` cannot update this tensor, which is the result of {t.op} and not a leaf. Make a "
            f"parameter as ag.Tensor(0.1 * values), not 0.1 * ag.Tensor(values). Or write `p {symbol} step`."
        )
    if t._op is None and t._requires_grad and getattr(local(t), "_had_grad", False):
        raise RuntimeError(
            f"While ops are recorded, `p {symbol}= step` makes a new tensor and leaves this parameter as it "
            f"was. Update it inside `with ag.no_grad():`, or write `p.data {symbol}= step`. For a new "
            f"tensor, write `q = p {symbol} step`."
        )
    return apply(op, (t, other))  # type: ignore[no-any-return]


def assign(t: Tensor, index: Any, new: Any) -> None:
    """`t[index] = new`, which only a leaf allows, and only where no gradient could be lost."""
    if is_recorded(t) or is_recorded(new) or t._op is not None:
        raise TypeError(
            "The tape cannot follow `t[i] = v`. Make a new tensor with t.at[i].set(v) or t.at[i].add(v), "
            "or change a leaf inside `with ag.no_grad():`."
        )
    if t._options is PART:
        raise TypeError(
            "`p[i]` is a copy, so `p[i][j] = v` would not change p. Write `p[i, j] = v`, or use p[i].copy()."
        )
    if t.shape:
        t.data[index] = value_of(new)
    else:
        t.data = floating(value_of(new)).reshape(())


def note_switch(t: Tensor) -> None:
    """Remember that `t` is being frozen or unfrozen."""
    global any_switched
    any_switched = True
    t._switches = (*getattr(t, "_switches", ())[-15:], next_order())


def frozen_at_the_time(nodes: list[Tensor]) -> set[Tensor]:
    """The leaves that require a gradient now, but did not when these ops ran. Part of their paths is not recorded."""
    frozen: dict[Tensor, bool] = {}
    for node in nodes:
        for x in node._inputs:
            if isinstance(x, Tensor) and x._op is None and x._requires_grad and hasattr(x, "_switches"):
                was = sum(time > node._order for time in x._switches) % 2 == 1
                if frozen.setdefault(x, was) != was:
                    raise RuntimeError(
                        "A tensor's requires_grad was changed between two of its uses in this graph, so its gradient "
                        "would be incomplete. Use t.detach() where it is to be a constant."
                    )
    return {x for x, was in frozen.items() if was}
