"""One short formula, run over a table of operands: the inner loop of the interpreter for long scalar programs."""

from typing import NamedTuple

import numpy as np

from .elementary import operate
from .ir import INDEX, DType, Function, Split, Target

REGISTER = np.dtype(np.float64)  # Each is this wide, whatever it holds.
NUMBER = np.dtype(np.int32)


class Run(NamedTuple):
    """Pointers: the registers, the first register to write, the number of results, and their operands' numbers."""

    op: str
    operands: tuple[DType, ...]
    dtype: DType

    def __str__(self) -> str:
        return f"scalars: {self.op}"

    def split(self, target: Target) -> Split:
        return Split()

    def emit(self, f: Function) -> None:
        registers, results, count, table = f.pointers(REGISTER, REGISTER, INDEX, NUMBER)
        with f.loop(count.integer()) as i:
            numbers = table.at(i, len(self.operands))
            xs = [registers.at(numbers.at(k).integer())._replace(dtype=t).load(1) for k, t in enumerate(self.operands)]
            y = xs[0] * xs[1] + xs[2] if self.op == "multiply_add" else operate(self.op, xs, self.dtype)
            results.at(i)._replace(dtype=self.dtype).store(y, 1)
