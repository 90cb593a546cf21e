"""`einsum` and its special cases, all lowered to `matmul`, and the diagonals and triangles of matrices."""

import itertools
import math
import string
from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple, overload

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...core import Value
from ..primitives import reductions
from ..primitives.arithmetic import multiply
from ..primitives.indexing import getitem, scatter_add
from ..primitives.linalg import matmul
from ..primitives.selection import where
from ..primitives.shapes import asarray, reshape, stack, transpose
from ..registry import binary, differentiable, implements
from ..values import Data, Variable
from .assembly import pad, read_only, sliding_window_view
from .axes import moveaxis

Labels = list[Hashable]


class Factor(NamedTuple):
    """An operand of `einsum`, with a label for each axis."""

    value: Value
    labels: Labels

    def arranged(self, *groups: Labels) -> Value:
        """The value with its axes in this order, and each group of them as one."""
        x, order = self.value, [self.labels.index(label) for group in groups for label in group]
        shape = tuple(math.prod(x.shape[self.labels.index(label)] for label in group) for group in groups)
        return _shaped(x if order == sorted(order) else transpose(x, order), shape)

    def keeping(self, needed: Labels) -> Factor:
        """Summed over the labels that nothing else needs."""
        axes = tuple(i for i, label in enumerate(self.labels) if label not in needed)
        return Factor(reductions.sum(self.value, axes), [a for a in self.labels if a in needed]) if axes else self


def _shaped(x: Value, shape: tuple[int, ...]) -> Value:
    return x if x.shape == shape else reshape(x, shape)


def _parse(subscripts: str, operands: list[Value]) -> tuple[list[Labels], Labels]:
    """The labels of each operand and of the result. The axes of an ellipsis are numbered back from −1."""
    given, arrow, wanted = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    if len(terms) != len(operands):
        raise ValueError(f"{subscripts!r} names {len(terms)} operands, but einsum was given {len(operands)}.")

    def expand(term: str, ndim: int) -> Labels:
        before, dots, after = term.partition("...")
        spare = ndim - len(before + after)
        if spare < 0 or (spare and not dots) or not set(before + after) <= set(string.ascii_letters):
            raise ValueError(f"In {subscripts!r}, {term!r} must have one letter for each of {ndim} axes.")
        return [*before, *range(-spare, 0), *after]

    inputs = [expand(term, x.ndim) for term, x in zip(terms, operands)]
    counts = Counter(itertools.chain(*inputs))
    if not arrow:
        wanted = "..." + "".join(sorted(a for a, n in counts.items() if n == 1 and isinstance(a, str)))
    output = expand(wanted, len(wanted.replace("...", "")) + sum(isinstance(label, int) for label in counts))
    if len(set(output)) < len(output) or not set(output) <= set(counts):
        raise ValueError(f"In {subscripts!r}, each letter of the result must be in an operand, and appear once.")
    return inputs, output


def _simplified(x: Value, labels: Labels, sizes: dict[Hashable, int]) -> Factor:
    """Take the diagonal where a label repeats, and drop the axes of length 1 that broadcast."""
    real = [i for i, label in enumerate(labels) if x.shape[i] == sizes[label]]
    x, labels = _shaped(x, tuple(x.shape[i] for i in real)), [labels[i] for i in real]
    distinct = list(dict.fromkeys(labels))
    if len(distinct) < len(labels):
        grids = np.indices([sizes[label] for label in distinct], sparse=True)
        x = read_only(getitem(x, tuple(grids[distinct.index(label)] for label in labels)), x)
    return Factor(x, distinct)


def _contract(a: Factor, b: Factor, needed: Labels, sizes: dict[Hashable, int]) -> Factor:
    """The product of two factors, summed over the labels that are not needed, as one batched matmul."""
    a, b = a.keeping(needed + b.labels), b.keeping(needed + a.labels)
    shared = [label for label in a.labels if label in b.labels]
    batch, inner = [i for i in shared if i in needed], [i for i in shared if i not in needed]
    rows, columns = [i for i in a.labels if i not in shared], [i for i in b.labels if i not in shared]
    lead = [batch] if batch else []
    product = (matmul if inner else multiply)(a.arranged(*lead, rows, inner), b.arranged(*lead, inner, columns))
    labels = batch + rows + columns
    return Factor(_shaped(product, tuple(sizes[label] for label in labels)), labels)


@overload
def einsum[T: Variable](subscripts: str, x: T, /, *operands: Data, optimize: object = True) -> T: ...
@overload
def einsum[T: Variable](subscripts: str, x: Data, y: T, /, *operands: Data, optimize: object = True) -> T: ...
@overload
def einsum(subscripts: str, /, *operands: Data, optimize: object = True) -> Value: ...
def einsum(subscripts: str, /, *operands: Any, optimize: object = True) -> Any:
    """A sum of products, in Einstein's notation. Operands are always paired so as to keep the results small.

    >>> einsum("ij,j->i", [[1.0, 2.0], [3.0, 4.0]], [1.0, 1.0])
    array([3., 7.])
    """
    if not isinstance(subscripts, str):
        raise TypeError("einsum takes its subscripts first, as text: einsum('ij,jk->ik', a, b).")
    values = [asarray(x) for x in operands]
    inputs, output = _parse(subscripts, values)
    sizes: dict[Hashable, int] = {}
    for x, labels in zip(values, inputs):
        for label, n in zip(labels, x.shape):
            if sizes.get(label, 1) == 1:
                sizes[label] = n
            elif n not in (1, sizes[label]):
                axis = repr(label) if isinstance(label, str) else "an axis of '...'"
                raise ValueError(
                    f"In {subscripts!r}, {axis} has length {sizes[label]} in one place and {n} in another."
                )
    factors = [_simplified(x, labels, sizes) for x, labels in zip(values, inputs)]

    def needed_after(pair: tuple[int, int]) -> Labels:
        return output + [label for i, factor in enumerate(factors) if i not in pair for label in factor.labels]

    def cost(pair: tuple[int, int]) -> int:
        labels = {label for i in pair for label in factors[i].labels}
        return math.prod(sizes[label] for label in labels.intersection(needed_after(pair)))

    while len(factors) > 1:
        i, j = min(itertools.combinations(range(len(factors)), 2), key=cost)
        factors[i] = _contract(factors[i], factors[j], needed_after((i, j)), sizes)
        del factors[j]
    result = factors[0].keeping(output).arranged(*([label] for label in output))
    return result[()] if isinstance(result, np.ndarray) else result


@implements(np.einsum)
def _numpy_einsum(*operands: Any, optimize: object = True) -> Any:
    """NumPy also takes each operand followed by a list of numbers for its axes, and last those of the result."""
    if isinstance(operands[0], str):
        return einsum(*operands)

    def spelt(axes: Any) -> str:
        return "".join("..." if i is ... else (string.ascii_uppercase + string.ascii_lowercase)[i] for i in axes)

    result = f"->{spelt(operands[-1])}" if len(operands) % 2 else ""
    return einsum(",".join(map(spelt, operands[1::2])) + result, *operands[:-1:2])


@implements(np.tensordot, np.linalg.tensordot)
@binary
def tensordot(a: Value, b: Value, axes: Any = 2) -> Value:
    """Σ a b over the last n axes of `a` and the first n of `b`, or over two lists of axes."""
    a, b = asarray(a), asarray(b)
    mine, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    left = string.ascii_lowercase[: a.ndim]
    right = list(string.ascii_uppercase[: b.ndim])
    for i, j in zip(normalize_axis_tuple(mine, a.ndim), normalize_axis_tuple(theirs, b.ndim), strict=True):
        if a.shape[i] != b.shape[j]:
            raise ValueError(f"Axis {i} of shape {a.shape} and axis {j} of shape {b.shape} must have the same length.")
        right[j] = left[i]
    free = [label for label in left if label not in right] + [label for label in right if label not in left]
    return einsum(f"{left},{''.join(right)}->{''.join(free)}", a, b)


@implements(np.inner)
@binary
def inner(a: Value, b: Value) -> Value:
    """Σ a b over the last axis of each."""
    a, b = asarray(a), asarray(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else multiply(a, b)


@implements(np.outer, np.linalg.outer)
@binary
def outer(a: Value, b: Value) -> Value:
    """The matrix of a[i] b[j], with both flattened."""
    return multiply(reshape(a, (-1, 1)), reshape(b, -1))


@implements(np.vdot)
@binary
def vdot(a: Value, b: Value) -> Value:
    """Σ a b, with both flattened."""
    return matmul(reshape(a, -1), reshape(b, -1))


@implements(np.vecdot, np.linalg.vecdot)
@binary
def vecdot(a: Value, b: Value, *, axis: int = -1) -> Value:
    """Σ a b along one axis. The other axes broadcast."""
    return matmul(moveaxis(a, axis, -1)[..., None, :], moveaxis(b, axis, -1)[..., None])[..., 0, 0]


@implements(np.kron)
@binary
def kron(a: Value, b: Value) -> Value:
    """The Kronecker product: a block `a[i, j] * b` for each element of `a`."""
    a, b = asarray(a), asarray(b)
    pairs = list(itertools.zip_longest(a.shape[::-1], b.shape[::-1], fillvalue=1))[::-1]
    a, b = reshape(a, [k for n, _ in pairs for k in (n, 1)]), reshape(b, [k for _, m in pairs for k in (1, m)])
    return reshape(multiply(a, b), [n * m for n, m in pairs])


@implements(np.cross, np.linalg.cross)
@binary
def cross(a: Value, b: Value, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Value:
    """The cross product of vectors of length 3. They lie along `axis`, or a, b and the result each have their own."""
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = moveaxis(a, axisa, -1), moveaxis(b, axisb, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"cross needs vectors of length 3, not {a.shape[-1]} and {b.shape[-1]}.")
    return stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)  # type: ignore[no-any-return]


@implements(np.convolve)
@binary
def convolve(a: Value, v: Value, mode: str = "full") -> Value:
    """Σⱼ a[j] v[i − j] for two vectors. The modes are full, same and valid."""
    a, v = sorted((asarray(a), asarray(v)), key=len, reverse=True)
    n = len(v)
    widths = {"full": n - 1, "same": (n // 2, (n - 1) // 2), "valid": 0}
    if mode not in widths or a.ndim != 1 or v.ndim != 1:
        raise ValueError(f"convolve takes two vectors and the mode full, same or valid, not {mode!r} on {a.shape}.")
    return matmul(sliding_window_view(pad(a, widths[mode]), n), v[::-1])


@implements(np.correlate)
def _correlate(a: Value, v: Value, mode: str = "valid") -> Value:
    a, v = asarray(a), asarray(v)
    # NumPy slides the shorter along the longer, which decides the middle that "same" keeps.
    return convolve(a, v[::-1], mode) if len(a) >= len(v) else convolve(v, a[::-1], mode)[::-1]


implements(np.matvec)(lambda a, v: matmul(a, asarray(v)[..., None])[..., 0])
implements(np.vecmat)(lambda v, a: matmul(asarray(v)[..., None, :], a)[..., 0, :])


def _diagonal_places(rows: int, columns: int, offset: int) -> tuple[Any, Any]:
    i = np.arange(max(0, -offset), min(rows, columns - offset))
    return i, i + offset


@implements(np.diagonal)
@differentiable
def diagonal(x: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """The elements x[i, i + offset] of two axes, along a new last axis."""
    x = moveaxis(x, (axis1, axis2), (-2, -1))
    return read_only(getitem(x, (..., *_diagonal_places(x.shape[-2], x.shape[-1], offset))), x)  # type: ignore[no-any-return]


@implements(np.trace)
@differentiable
def trace(x: Value, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """The sum of the diagonal."""
    return reductions.sum(diagonal(x, offset, axis1, axis2), -1)


implements(np.linalg.diagonal)(lambda x, *, offset=0: diagonal(x, offset, -2, -1))
implements(np.linalg.trace)(lambda x, *, offset=0: trace(x, offset, -2, -1))


@implements(np.diag)
@differentiable
def diag(x: Value, k: int = 0) -> Value:
    """The k-th diagonal of a matrix, or the matrix that has a vector there and zeros elsewhere."""
    x = asarray(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag takes a vector or a matrix, not shape {x.shape}. For a stack, use diagonal.")
    n = len(x) + abs(k)
    return diagonal(x, k) if x.ndim == 2 else scatter_add(x, indices=(_diagonal_places(n, n, k),), shape=(n, n))


implements(np.diagflat)(lambda x, k=0: diag(reshape(x, -1), k))


@implements(np.fill_diagonal)
def _fill_diagonal(x: Value, values: Any) -> None:
    if x.ndim < 2 or (x.ndim > 2 and len(set(x.shape)) > 1):
        raise ValueError(f"fill_diagonal takes a matrix, or an array with all axes of one length, not shape {x.shape}.")
    i, values = np.arange(min(x.shape)), reshape(values, -1)
    x[(i,) * x.ndim] = values[i % values.size]


@implements(np.tril)
@differentiable
def tril(x: Value, k: int = 0) -> Value:
    """Zeros in place of the elements above the k-th diagonal."""
    x = asarray(x)
    return where(np.tril(np.ones(x.shape[-2:], bool), k), x, 0)


@implements(np.triu)
@differentiable
def triu(x: Value, k: int = 0) -> Value:
    """Zeros in place of the elements below the k-th diagonal."""
    x = asarray(x)
    return where(np.triu(np.ones(x.shape[-2:], bool), k), x, 0)
