"""Which model a parameter belongs to, so that none drops out of training or of a file in silence."""

import gc
import types
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet, ref

import numpy as np

import autograd_mini as ag
from autograd_mini.core import Node, clock
from autograd_mini.jit import Compiled
from autograd_mini.tensor.context import tracing


class Home(NamedTuple):
    """Of a parameter that a model has handed out."""

    model: ref[Any]
    holder: ref[Any]  # the module that has it as an attribute
    since: int  # when it was first handed out, on the clock that orders the tape


_homes: WeakKeyDictionary[Node, Home] = WeakKeyDictionary()
_all_sources: WeakSet[Sources] = WeakSet()

NEVER_HOLD = (type, types.ModuleType, types.CodeType, types.FrameType, types.GeneratorType, np.ndarray, ag.Op)
FREEZE = "If it is not to be trained, set its requires_grad to False."
DEEPEST = 3  # objects inside objects


def note_homes(model: object, holder: object, tensors: Iterable[ag.Tensor]) -> None:
    for t in tensors:
        if t.node.requires_grad:
            _homes[t.node] = Home(ref(model), ref(holder), _homes[t.node].since if t.node in _homes else next(clock))


class Sources:
    """Where an optimizer's parameters came from, and when."""

    def __init__(self, params: list[ag.Tensor], copied_with: dict[int, object] | None = None) -> None:
        self.params, self.made_at = params, next(clock)
        self.homes = {} if copied_with else {i: _homes[p.node] for i, p in enumerate(params) if p.node in _homes}
        self.resting: set[int] = set()  # those that had no gradient at the last step, and were found to be in order
        # For a copy of an optimizer of a model, until its first step: the gradients that came with it.
        self.copied_with = copied_with
        self.is_fits_own = False  # With any other optimizer, the user has chosen what to leave out.
        _all_sources.add(self)

    def __reduce__(self) -> tuple[object, ...]:
        return _copied_sources, (self.params, bool(self.homes or self.copied_with))

    def find_the_model(self) -> None:
        """This is a copy, so the parameters are too. A copy of the model must have come with them."""
        if (trace := tracing()) is not None:
            ag.violated(trace.lift(np.True_))  # The plain function must run, to see the real gradients.
        homes = {i: _homes[p.node] for i, p in enumerate(self.params) if p.node in _homes}
        assert self.copied_with is not None
        if not homes and all(
            p.node.grad is None or p.node.grad is self.copied_with[i] for i, p in enumerate(self.params)
        ):
            raise RuntimeError(
                "This optimizer was pickled or copied apart from its model, so it holds copies of the parameters. "
                "Pickle the two together, as in pickle.dumps((model, optimizer))."
            )
        self.homes, self.copied_with, self.made_at = homes, None, next(clock)

    def refuse_replaced(self, unreached: Sequence[ag.Tensor]) -> None:
        """A parameter may go without a gradient for a while, but not because another has taken its place."""
        ids, params = set(map(id, unreached)), self.params
        resting = {i for i, p in enumerate(params) if id(p) in ids and p.requires_grad and i in self.homes}
        for i in resting - self.resting:
            model, holder = self.homes[i].model(), self.homes[i].holder()
            # A model that is gone may only have been a way to list the parameters of its parts.
            home = holder if model is None else model
            theirs = set() if home is None else {t for _, t in home._trained()}
            if home is None or (params[i] not in theirs and not theirs <= set(params)):
                raise RuntimeError(
                    f"The optimizer holds a parameter of shape {params[i].shape} that is no longer in the model, so "
                    "whatever took its place would never be trained. Make a new optimizer after you replace a layer."
                )
        self.resting = resting

    def latecomers(self, model: Any) -> dict[Node, str]:
        """If the parameters came from this model: those that it has gained or unfrozen since, with their keys."""
        if not any(home.model() is model for home in self.homes.values()):
            return {}
        own = set(self.params)
        left_out = {t.node: key for key, t in model._trained() if t not in own}
        return {node: key for node, key in left_out.items() if node not in _homes or _homes[node].since > self.made_at}


def _copied_sources(params: list[ag.Tensor], had_model: bool) -> Sources:
    return Sources(params, {i: p.node.grad for i, p in enumerate(params)} if had_model else None)


def reset_those_that_left(model: object, own: Sequence[ag.Tensor]) -> None:
    """The old gradient of a layer that has been replaced would hide that from its optimizer."""
    for sources in _all_sources:
        if any(home.model() is model for home in sources.homes.values()):
            for p in set(sources.params).difference(own):
                if p.node in _homes and _homes[p.node].model() is model and p.node.grad is not None:
                    p.grad = None


def running_state(model: Any) -> list[ag.Tensor]:
    """A model's tensors that `forward` may change, such as running means. Frozen weights are not among them."""
    constants = [t for t in model._leaves().values() if not t.requires_grad and t.op is None]
    return [t for t in constants if not getattr(t, "is_weight", False)]


def refuse_hidden(modules: Sequence[Any], own: Sequence[ag.Tensor]) -> None:
    """Raise if one of a model's modules holds a leaf that is not among the model's `own`, since it has no key."""
    seen = {id(x) for x in (*modules, *own)}
    for module in modules:
        in_class = {k: x for kind in type(module).__mro__ for k, x in vars(kind).items() if _is_part(x)}
        for name, value in (in_class | vars(module)).items():
            if not _is_part(value) and any(x is modules[0] for x in getattr(value, "__dict__", {}).values()):
                continue  # It holds the model, as a trainer does, and not the other way round.
            for t in _leaves_in(value, seen, DEEPEST):
                place = "its class" if name in in_class else f"a {type(value).__name__}"
                raise TypeError(
                    f"{type(module).__name__}.{name} holds a tensor of shape {t.shape} inside {place}, where it would "
                    f"be neither trained nor saved. Keep it, or its layer, in an attribute, a list or a dict. {FREEZE}"
                )


def _is_part(x: object) -> bool:
    return isinstance(x, ag.Tensor) or hasattr(type(x), "_trained")


def _leaves_in(x: Any, seen: set[int], depth: int) -> Iterator[ag.Tensor]:
    kind = type(x)
    if id(x) in seen or not gc.is_tracked(x) or issubclass(kind, NEVER_HOLD):
        return
    seen.add(id(x))
    if issubclass(kind, ag.Tensor):
        yield from [x] if x.op is None and x.requires_grad else []
    elif _is_part(x):
        yield from (t for _, t in x._trained() if id(t) not in seen)
    elif issubclass(kind, Compiled):
        yield from _leaves_in(x.function, seen, depth)
    elif depth and not hasattr(kind, "state_for"):  # An optimizer may hold the parameters of other models too.
        is_function = kind is types.FunctionType
        for part in [x.__closure__, x.__defaults__, x.__kwdefaults__] if is_function else gc.get_referents(x):
            yield from _leaves_in(part, seen, depth - (kind not in (tuple, list, dict, types.CellType)))
