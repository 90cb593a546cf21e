"""The compiler: tracer → program → passes → NumPy calls and native kernels. It knows no calculus.

`function` and `looping` are what users call. `watch` finds a function's inputs and guards, and `recording` runs
it on tracers (`trace`, `tracer`, `lowering`, `indices`) to get a `program`. The passes are `fusion`, `planning`
(with `layout` and `scalars`) and `delivery`. `executable` lays out the memory, `native` compiles the `kernels`,
and `version` generates the Python that is run on each call. All but the first two load on the first call.
"""

from .errors import JitError
from .function import Compiled, jit
from .looping import Scan, scan

__all__ = ["Compiled", "JitError", "Scan", "jit", "scan"]
