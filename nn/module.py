"""`Module`: something with parameters and a `forward`."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

import autograd_mini as ag
from autograd_mini.core import history
from autograd_mini.jit import Compiled
from autograd_mini.safety.memory import RELEASED
from autograd_mini.tensor.context import tracing, transform

from . import ownership


class Module:
    """The base of all models. Tensors and modules in its attributes, or in their lists and dicts, are its own.

    >>> class Line(Module):
    ...     def __init__(self):
    ...         self.slope, self.offset = ag.Tensor(2.0), ag.Tensor(1.0)
    ...
    ...     def forward(self, x):
    ...         return self.slope * x + self.offset
    >>> list(Line().state_dict())
    ['slope', 'offset']
    """

    training: bool = True
    # What pictures call this module's ops: "" for the outermost, and None until it is first called.
    _scope: str | None = None
    # The keys that it had when it was first called. A result under another key is one that `forward` has kept.
    _first_keys: frozenset[str] | None = None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} needs a forward method.")

    def __call__(self, *args: Any, **kwargs: Any) -> ag.Tensor:
        if self._scope is None:
            self._name_parts()
        if not self._scope:
            return self.forward(*args, **kwargs)  # type: ignore[no-any-return]
        with ag.scope(self._scope):
            return self.forward(*args, **kwargs)  # type: ignore[no-any-return]

    def __setattr__(self, name: str, value: Any) -> None:
        old = vars(self).get(name)
        if isinstance(value, ag.Tensor) and isinstance(old, ag.Tensor) and old.op is None and old.requires_grad:
            caller = sys._getframe(1)  # A module's own methods may carry a state from call to call.
            if not caller.f_code.co_argcount or caller.f_locals.get(caller.f_code.co_varnames[0]) is not self:
                check_parameter(name, value)
        super().__setattr__(name, value)

    def _children(self) -> Iterator[tuple[str, Any]]:
        """The tensors and modules directly inside this one, under the keys that PyTorch would give them."""
        for name, value in vars(self).items():
            yield from _inside(name, value)

    def _walk(self, keys: tuple[str, ...] = (), seen: set[int] | None = None) -> Iterator[tuple[tuple[str, ...], Any]]:
        """Every tensor and module below this one, by each of its paths. Tensors come first, as in PyTorch."""
        above = {id(self)} | (seen or set())
        children = list(self._children())
        yield from (((*keys, key), child) for key, child in children if isinstance(child, ag.Tensor))
        for key, child in children:
            if isinstance(child, Module) and id(child) not in above:
                yield (*keys, key), child
                yield from child._walk((*keys, key), above)

    def _name_parts(self) -> None:
        self._scope, parts = "", list(self._walk())
        for keys, part in reversed(parts):  # So that a shared part keeps its first name.
            if isinstance(part, Module):
                part._scope = _spoken(keys[-1])
            elif part.op is None:
                part.path = tuple(map(_spoken, keys))
        modules = self.modules()
        for module in modules:
            if module._first_keys is None:
                module._first_keys = frozenset(key for key, x in module._children() if getattr(x, "op", None) is None)
            module._join(modules)

    def _join(self, modules: list[Module]) -> None:
        """This module is now one of these, which make a model."""

    def _leaves(self) -> dict[str, ag.Tensor]:
        """Its parameters, and the constants that are its state."""
        found: dict[str, ag.Tensor] = {}
        holders: dict[tuple[str, ...], Module] = {(): self}
        for keys, part in self._walk():
            if isinstance(part, Module):
                holders[keys] = part
            elif holders[keys[:-1]]._is_state(keys[-1], part):
                found[".".join(keys)] = part
        return found

    def _is_state(self, key: str, t: ag.Tensor) -> bool:
        if self._first_keys is not None and key in self._first_keys:
            return True
        return t.op is None and (self._first_keys is None or t.requires_grad or hasattr(t, "is_declared"))

    def _trained(self) -> list[tuple[str, ag.Tensor]]:
        first: dict[ag.Tensor, str] = {}
        for keys, t in self._walk():
            if isinstance(t, ag.Tensor) and t.op is None and t.requires_grad:
                first.setdefault(t, ".".join(keys))
        return [(key, t) for t, key in first.items()]

    def named_parameters(self) -> list[tuple[str, ag.Tensor]]:
        """Each leaf that requires a gradient, once, with its key."""
        if self._scope is None:  # Later on, a result in an attribute may be one that `forward` has kept.
            self._refuse_computed_parameters()
        named = self._trained()
        if tracing() is None:
            modules = self.modules()
            ownership.refuse_hidden(modules, [t for _, t in named])
            for module in modules:
                ownership.note_homes(self, module, [t for _, t in module._children() if isinstance(t, ag.Tensor)])
        return named

    @property
    def requires_grad(self) -> bool:
        """Whether it has a parameter that is not frozen. Set it to freeze or unfreeze them all."""
        return bool(self._trained())

    @requires_grad.setter
    def requires_grad(self, required: bool) -> None:
        for t in self._leaves().values():
            if t.op is None and (
                t.requires_grad or getattr(t, "is_weight", False)
            ):  # and not state, such as a running mean
                t.requires_grad = required

    def _refuse_computed_parameters(self) -> None:
        own = {t.node for t in self._leaves().values() if t.op is None}
        for keys, t in self._walk():
            if isinstance(t, ag.Tensor) and t.op is not None and t.node.op is not RELEASED:
                sources = {parent for node in history(t.node) for parent in node.parents}
                if own.isdisjoint(sources):
                    raise TypeError(
                        f"{'.'.join(keys)} is the result of {t.op} and not a leaf, so it would never be trained. "
                        "Write ag.Tensor(0.1 * values), not 0.1 * ag.Tensor(values)."
                    )

    def parameters(self) -> list[ag.Tensor]:
        return [t for _, t in self.named_parameters()]

    def modules(self) -> list[Module]:
        """This module and all that are inside it."""
        parts = {id(part): part for _, part in self._walk() if isinstance(part, Module)}
        return [self, *parts.values()]

    def zero_grad(self) -> None:
        own = [t for _, t in self._trained()]
        for t in own:
            t.grad = None
        ownership.reset_those_that_left(self, own)

    def state_dict(self) -> dict[str, NDArray[Any]]:
        """A copy of every leaf's value, frozen ones included."""
        if tracing() is None:
            ownership.refuse_hidden(self.modules(), [t for _, t in self._trained()])
        return {key: t.detach().data if t.shape else np.array(t.detach()) for key, t in self._leaves().items()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take all of these values or, if a key or a shape does not fit, none."""
        leaves = self._leaves()
        kept = {".".join(keys) for keys, part in self._walk() if isinstance(part, ag.Tensor)}
        values = {key: ag.Tensor(state[key], requires_grad=False) for key in leaves if key in state}
        first: dict[ag.Tensor, str] = {}  # A tensor that is tied has several keys, and needs one of them.
        problems = [
            f"{key} and {other} are one tensor in the model, but differ here"
            for key, value in values.items()
            if (other := first.setdefault(leaves[key], key)) != key
            and not np.array_equal(value.data, values[other].data, equal_nan=True)
        ]
        problems += [f"{key} is missing" for key, t in leaves.items() if t not in first]
        problems += [f"{key} is not in the model" for key in state if key not in kept]
        problems += [
            f"{key} has shape {value.shape}, but the model's has {leaves[key].shape}"
            for key, value in values.items()
            if value.shape != leaves[key].shape
        ]
        if problems:
            raise ValueError(f"These weights do not fit the model, which was left as it was: {'; '.join(problems)}.")
        for key, value in values.items():
            leaves[key].data = value

    def train(self, mode: bool = True) -> Self:
        """Switch dropout on, or off if `mode` is false."""
        for module in self.modules():
            module.training = mode
        return self

    def eval(self) -> Self:
        return self.train(False)

    def __setstate__(self, state: Any) -> None:
        for part in state if isinstance(state, tuple) else [state]:  # A pair, if a subclass has slots.
            for name, value in (part or {}).items():
                object.__setattr__(self, name, value)
        ownership.note_homes(
            self, self, [t for _, t in self._children() if isinstance(t, ag.Tensor) and hasattr(t, "node")]
        )

    def __repr__(self) -> str:
        lines = [
            f"\n  {key}: " + (f"Tensor{part.shape}" if isinstance(part, ag.Tensor) else type(part).__name__)
            for keys, part in self._walk()
            for key in [".".join(keys)]
        ]
        return f"{type(self).__name__}({''.join(lines)}\n)" if lines else f"{type(self).__name__}()"


def check_parameter(name: str, t: ag.Tensor) -> None:
    """Raise unless `t` can take the place of a parameter."""
    if transform.get() is not None:  # Inside `ag.grad`, a layer may borrow an argument.
        return
    if t.op is not None or not (t.requires_grad or hasattr(t, "is_declared") or hasattr(t, "origin")):
        raise TypeError(
            f"The new {name} is the result of {t.op or 'an op'} and not a leaf, so it would not be trained. To set its "
            f"numbers, write layer.{name}.data = values. To use another layer's weight turned round, write "
            "x @ other.weight in forward."
        )
    t.is_weight = t.requires_grad or getattr(t, "is_weight", False)


def _inside(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, ag.Tensor | Module):
        yield key, value
    elif isinstance(value, Compiled):
        yield from _inside(key, value.function)
    elif isinstance(value, list | tuple | dict | frozendict):
        for inner, item in enumerate(value) if isinstance(value, list | tuple) else value.items():
            yield from _inside(f"{key}.{inner}", item)


def _spoken(key: str) -> str:
    """Pictures and reports count layers from 1."""
    number = key.removeprefix("layers.")
    return f"layer {int(number) + 1}" if number.isdecimal() else key


def uncompiled(model: Any) -> Any:
    """The model itself, if it was given as `ag.jit(model)`."""
    return model.function if isinstance(model, Compiled) else model
