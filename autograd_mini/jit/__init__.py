"""Compile a function to machine code: `ag.jit(f)`. It may call a model, `backward()` and an optimizer.

A call gives the results, `.data` and leaf `.grad`s that the plain function would, up to rounding, or raises
`JitError`. `help(ag.jit.Compiled)` has an example.

The compiler knows no calculus. `capture/` runs the function on tracers and gets a `program`, `compile/` turns that
into kernels, and `run/` calls them. All three load on the first call.
"""

import importlib
import sys
from collections.abc import Callable
from types import ModuleType

from .errors import JitError
from .function import Compiled, compiled
from .looping import Scan, scan

__all__ = ["Compiled", "JitError", "Scan", "scan"]


class CallablePackage(ModuleType):
    """`ag.jit` is this package, and can be called. A function of that name would hide the package from `import`."""

    def __call__[**P, R](self, function: Callable[P, R]) -> Compiled[P, R]:
        return compiled(function)

    def __reduce__(self) -> tuple[Callable[[str], ModuleType], tuple[str]]:
        return importlib.import_module, (self.__name__,)


sys.modules[__name__].__class__ = CallablePackage
