"""Which of our functions stands for which of NumPy's, and what type checkers should know of ours."""

import sys
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Concatenate, Protocol, cast, overload

from ..core import Value
from .values import Data, Variable

# By the name of a ufunc in `scipy.special`. We cannot name the ufunc itself without importing SciPy.
SPECIAL: dict[str, Callable[..., Any]] = {}


class Registry(dict[Hashable, Callable[..., Any]]):
    """By NumPy's function, or by a ufunc and the name of one of its methods. SciPy's are added as they are met."""

    def __missing__(self, function: Hashable) -> Callable[..., Any]:
        name = getattr(function, "__name__", "")
        if name not in SPECIAL or getattr(sys.modules.get("scipy.special"), name, None) is not function:
            raise KeyError(function)
        return self.setdefault(function, SPECIAL[name])

    def get(self, function: Hashable, default: Any = None, /) -> Any:
        try:
            return self[function]
        except KeyError:
            return default

    def __contains__(self, function: object) -> bool:
        return self.get(function) is not None


OURS = Registry()


def implements[F](*numpy_functions: Hashable) -> Callable[[F], F]:
    """Register a function as what these NumPy functions do when they are given a tensor."""

    def register(function: F) -> F:
        OURS.update(dict.fromkeys(numpy_functions, cast(Callable[..., Any], function)))
        return function

    return register


class Differentiable[**P](Protocol):
    """Given a tensor, it returns one."""

    @overload
    def __call__[T: Variable](self, x: T, /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__[T: Variable](self, x: Sequence[T], /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__(self, x: Data, /, *args: P.args, **kwargs: P.kwargs) -> Value: ...


class Binary[**P](Protocol):
    """Given a tensor as either input, it returns one."""

    @overload
    def __call__[T: Variable](self, a: T, b: Data, /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__[T: Variable](self, a: Data, b: T, /, *args: P.args, **kwargs: P.kwargs) -> T: ...
    @overload
    def __call__(self, a: Data, b: Data, /, *args: P.args, **kwargs: P.kwargs) -> Value: ...


class Splitting[**P](Protocol):
    """Given a tensor, it returns a list of them."""

    @overload
    def __call__[T: Variable](self, x: T, /, *args: P.args, **kwargs: P.kwargs) -> list[T]: ...
    @overload
    def __call__(self, x: Data, /, *args: P.args, **kwargs: P.kwargs) -> list[Value]: ...


def differentiable[**P](function: Callable[Concatenate[Any, P], Value]) -> Differentiable[P]:
    return cast(Differentiable[P], function)


def binary[**P](function: Callable[Concatenate[Any, Any, P], Value]) -> Binary[P]:
    return cast(Binary[P], function)


def splitting[**P](function: Callable[Concatenate[Any, P], list[Value]]) -> Splitting[P]:
    return cast(Splitting[P], function)
