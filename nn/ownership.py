"""Which model a parameter belongs to, so that none drops out of training or of a file in silence."""

from __future__ import annotations

import gc
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np

import autograd_mini as ag
from autograd_mini.core import Node, clock
from autograd_mini.jit import Compiled

# For each parameter that a model has handed out: that model, and the module that held it.
_homes: WeakKeyDictionary[Node, tuple[ref[Any], ref[Any]]] = WeakKeyDictionary()

NEVER_HOLD = (type, types.ModuleType, types.CodeType, types.FrameType, types.GeneratorType, np.ndarray, ag.Op)
FREEZE = "If it is not to be trained, set its requires_grad to False."
DEEPEST = 3  # objects inside objects


def note_homes(model: object, holder: object, tensors: Iterable[ag.Tensor]) -> None:
    for t in tensors:
        _homes[t.node] = ref(model), ref(holder)


class Sources:
    """Where an optimizer's parameters came from, and when."""

    def __init__(self, params: Sequence[ag.Tensor]) -> None:
        self.made_at = next(clock)
        self.homes = {i: _homes[p.node] for i, p in enumerate(params) if p.node in _homes}
        self.resting: set[int] = set()  # those that had no gradient at the last step, but were still in their model

    def refuse_replaced(self, params: Sequence[ag.Tensor], unreached: Sequence[ag.Tensor]) -> None:
        """A parameter may go without a gradient for a while, but not because its layer has been replaced."""
        ids = set(map(id, unreached))
        resting = {i for i, p in enumerate(params) if id(p) in ids and p.requires_grad and i in self.homes}
        for i in resting - self.resting:
            model, holder = (link() for link in self.homes[i])
            # A model that is gone may only have been a way to list the parameters of its parts.
            home = holder if model is None else model
            if home is None or not any(params[i] is t for _, t in home._trained()):
                raise RuntimeError(
                    f"The optimizer holds a parameter of shape {params[i].shape} that is no longer in the model, so "
                    "whatever took its place would never be trained. Make a new optimizer after you replace a layer."
                )
        self.resting = resting

    def refuse_added(self, model: Any, params: Sequence[ag.Tensor]) -> None:
        """If the parameters came from this model, it must not have gained one since."""
        if any(link() is model for link, _ in self.homes.values()):
            for key, t in model._trained():
                if t.node.order > self.made_at and not any(t is p for p in params):
                    raise ValueError(
                        f"{key} was made after the optimizer, so it would never be trained. Make the optimizer when "
                        f"the model has all its layers. {FREEZE}"
                    )


# They are kept apart from the optimizers, which can be pickled.
sources: WeakKeyDictionary[object, Sources] = WeakKeyDictionary()


def refuse_hidden(modules: Sequence[Any], own: Sequence[ag.Tensor]) -> None:
    """Raise if one of a model's modules holds a leaf that is not among the model's `own`, since it has no key."""
    seen = {id(x) for x in (*modules, *own)}
    for module in modules:
        for name, value in vars(module).items():
            for t in _leaves_in(value, seen, DEEPEST):
                raise TypeError(
                    f"{type(module).__name__}.{name} holds a tensor of shape {t.shape} inside a "
                    f"{type(value).__name__}, where it would be neither trained nor saved. Keep it, or its layer, in "
                    f"an attribute, a list or a dict. {FREEZE}"
                )


def _leaves_in(x: Any, seen: set[int], depth: int) -> Iterator[ag.Tensor]:
    kind = type(x)
    if id(x) in seen or not gc.is_tracked(x) or issubclass(kind, NEVER_HOLD):
        return
    seen.add(id(x))
    if issubclass(kind, ag.Tensor):
        yield from [x] if x.op is None and x.requires_grad else []
    elif depth and not hasattr(kind, "state_for"):  # An optimizer may hold the parameters of other models too.
        x = getattr(x, "function", x) if kind is Compiled else x
        parts = [x.__closure__, x.__defaults__] if type(x) is types.FunctionType else gc.get_referents(x)
        for part in parts:
            yield from _leaves_in(part, seen, depth - (kind not in (tuple, list, dict, types.CellType)))
