"""`Optimizer`, and its parameter groups.

State and learning rates live in tensors, which makes them run-time inputs of a compiled step. An optimizer with one
parameter group holds that group's settings itself. One with several has a *part* for each: a bare object of its own
class, so that a rule finds its settings on `self` in either case.
"""

from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any

from numpy.typing import NDArray

import autograd_mini as ag
from autograd_mini.tensor.updates import reset_gradients, update_together

from .. import ownership
from . import settings, states

type Params = Iterable[ag.Tensor] | Iterable[Mapping[str, Any]]


class Optimizer:
    """The base of all optimizers. A subclass gives each parameter its state, and a `rule` for `ag.update`.

    `params` is a list of tensors, or a list of parameter groups: dicts with "params" and settings of their own.

    >>> import nn
    >>> w, b = ag.Tensor(1.0), ag.Tensor(1.0)
    >>> optimizer = nn.SGD([{"params": [w]}, {"params": [b], "lr": 0.5}], lr=0.1)
    >>> (w + b).backward()
    >>> optimizer.step()
    >>> print(w.data, b.data)
    0.9 0.5
    """

    params: list[ag.Tensor]
    groups: list[tuple[ag.Tensor, ...]]  # each parameter, followed by its state
    _lr: Any  # a tensor, or None if each part has its own
    _parts: Sequence[Optimizer] = ()
    _notes: tuple[tuple[str, Any], ...] = ()

    def __init__(self, params: Params, lr: float) -> None:
        given = settings.as_groups(params)
        settings.check_rate(lr)
        self.params = [p for group in given for p in group["params"]]
        if len(given) == 1:
            self._start(self, given[0], lr)
        else:
            parts = [object.__new__(type(self)) for _ in given]
            for part, group in zip(parts, given):
                vars(part).update(self._settings())
                self._start(part, group, lr)
            self._lr, self._parts, self.groups = None, parts, [group for part in parts for group in part.groups]
        self.parameter_sources = ownership.Sources(self.params)

    def _start(self, part: Optimizer, given: dict[str, Any], lr: float) -> None:
        part.params = given.pop("params")
        settings.check_rate(lr := given.pop("lr", lr))
        part._lr = new_state(0.0)
        part._lr.data = lr
        self._configure(part, given)
        part.groups = [(p, *self._ruler(part).state_for(p)) for p in part.params]

    # ---- What a subclass gives

    def state_for(self, p: ag.Tensor) -> tuple[ag.Tensor, ...]:
        return ()

    def rule(self, grad: Any, *values: Any) -> tuple[Any, ...]:
        """Given the gradient, the parameter, its state and the rate: the new parameter and state."""
        raise NotImplementedError(f"{type(self).__name__} needs a rule method.")

    def _settings(self) -> dict[str, Any]:
        """What a group may set, other than the rate. Each attribute is named in full, so that `jit` watches it."""
        return {}

    def _state_names(self) -> tuple[str, ...]:
        """For the first few tensors of a parameter's state. The rest are known by their numbers."""
        return ()

    # ---- Settings

    @property
    def lr(self) -> float:
        """The learning rate. It can be set at any time, for all groups. To be read, it must be the same in all."""
        first, *others = (part._lr.item() for part in self._parts or [self])
        if any(ag.violated(other != first) for other in others):
            raise ValueError(
                "The parameter groups have different learning rates, so there is no one .lr. Write "
                '`for group in optimizer.param_groups: group["lr"] *= 0.9`.'
            )
        return first  # type: ignore[no-any-return]

    @lr.setter
    def lr(self, lr: float) -> None:
        settings.check_rate(lr)
        for part in self._parts or [self]:
            part._lr.data = lr

    def __setattr__(self, name: str, value: Any) -> None:
        if self._parts and name in self._settings():  # As with the rate, every group takes it.
            for part in self._parts:
                setattr(part, name, value)
        super().__setattr__(name, value)

    @property
    def param_groups(self) -> tuple[ParamGroup, ...]:
        """A dict for each group, with "params", "lr" and the other settings. Assign to a key to change it."""
        return tuple(ParamGroup(self, part) for part in self._parts or [self])

    def _ruler(self, part: Optimizer) -> Optimizer:
        """Whose `rule` and `state_for` serve a part. A user's may read any attribute, so it gets the real thing."""
        kind = type(self)
        is_ours = kind.rule.__module__.startswith("nn.") and kind.state_for.__module__.startswith("nn.")
        return part if is_ours else self

    def _configure(self, part: Optimizer, changes: Mapping[str, Any]) -> None:
        known = part._settings()
        notes = {name: value for name, value in changes.items() if name in settings.NOTES}
        settings.refuse_others(self, {k: x for k, x in changes.items() if k not in known and k not in notes}, known)
        new = settings.checked({name: changes.get(name, value) for name, value in known.items()})
        for name in new:
            if new[name] != known[name] and self._ruler(part) is not part:
                raise TypeError(
                    f"{type(self).__name__} has a rule of its own, so its groups can differ in lr, but not in {name}. "
                    "Make an optimizer for each group."
                )
        for name in new.keys() & changes.keys():
            setattr(part, name, new[name])
        if notes:
            part._notes = tuple((dict(part._notes) | notes).items())

    # ---- Training

    def step(self) -> None:
        """Update every parameter that a backward pass has reached."""
        sources = self.parameter_sources
        if sources.copied_with:
            sources.find_the_model()
        updates = self._updates_of_parts() if self._lr is None else [(self.rule, self.groups, (self._lr.item(),))]
        if not update_together(updates, sources.refuse_replaced):
            raise RuntimeError(
                "No parameter has a gradient. Call loss.backward() after zero_grad() and before step(), "
                "and check that the optimizer holds the parameters of the model that made the loss."
            )

    def _updates_of_parts(self) -> list[Any]:
        """Apart from `step`, since `jit` guards every attribute that a function names, used or not."""
        return [(self._ruler(part).rule, part.groups, (part._lr.item(),)) for part in self._parts]

    def zero_grad(self) -> None:
        reset_gradients(self.params)

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """A copy of the settings and the state, as a flat dict of arrays. Parameters are known by their order.

        >>> import nn
        >>> saved = nn.SGD([ag.Tensor(1.0)], lr=0.1, momentum=0.9).state_dict()
        >>> print(saved["param_groups.0.lr"], saved["state.0.momentum_buffer"])
        0.1 0.0
        """
        return states.copied(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take the settings and the state from a `state_dict`: all of them or, if anything is wrong, none."""
        states.restore(self, state)


class ParamGroup(MutableMapping[str, Any]):
    """One of `optimizer.param_groups`. It holds nothing itself, and checks each value that it is given."""

    def __init__(self, optimizer: Optimizer, part: Optimizer) -> None:
        self._optimizer, self._part = optimizer, part

    def _entries(self) -> dict[str, Any]:
        part = self._part
        return {"params": tuple(part.params), "lr": part._lr.item(), **part._settings(), **dict(part._notes)}

    def __getitem__(self, name: str) -> Any:
        return self._entries()[name]

    def __setitem__(self, name: str, value: Any) -> None:
        if name == "lr":
            settings.check_rate(value)
            self._part._lr.data = value
        elif name in ("params", "centered", "initial_accumulator_value"):
            raise ValueError(f'A group\'s "{name}" is fixed when the optimizer is made. Make a new optimizer.')
        else:
            self._optimizer._configure(self._part, {name: value})

    def __delitem__(self, name: str) -> None:
        raise TypeError(f"{name!r} cannot be removed from a parameter group. Give it another value.")

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __len__(self) -> int:
        return len(self._entries())

    def __repr__(self) -> str:
        return repr(self._entries() | {"params": [p.shape for p in self._part.params]})


def new_state(value: Any) -> ag.Tensor:
    return ag.Tensor(value, requires_grad=False)
