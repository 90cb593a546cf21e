"""Elementwise operations on vectors. exp, log and tanh are within 4 ulp, and keep IEEE's infinities and NaN."""

import ctypes
import functools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from .ir import DType, Vector, element_type

# ln 2 in two parts. The first has so few bits that its product with an exponent is exact.
LN2_HIGH = 0.693145751953125
LN2_LOW = 1.4286068203094173e-06


def _polynomial(x: Vector, coefficients: list[float]) -> Vector:
    """c₀ + c₁x + c₂x² + …, by Horner's rule."""
    return functools.reduce(lambda total, c: total.fma(x, c), reversed(coefficients[:-1]), x.like(coefficients[-1]))


def _bits(x: Vector) -> Vector:
    return x.convert("bitcast", np.dtype(f"i{x.dtype.itemsize}"))


def _bits_of(number: float, dtype: DType) -> int:
    return int(dtype.type(number).view(f"i{dtype.itemsize}"))


def _clamped(x: Vector, low: float, high: float) -> Vector:
    x = x.unless(x.compare("gt", high), high)
    return x.unless(x.compare("lt", low), low)


def _split(x: Vector) -> tuple[Vector, Vector]:
    """n and p such that eˣ = 2ⁿ(1 + p): with x = n ln 2 + r and r small, p is the Taylor series of eʳ − 1."""
    rounder = 1.5 * 2.0 ** np.finfo(x.dtype).nmant  # Adding it leaves the nearest integer in the low bits.
    shifted = x.fma(1 / math.log(2), rounder)
    n = shifted - rounder
    r = n.fma(-LN2_LOW, n.fma(-LN2_HIGH, x))
    series = _polynomial(r, [1 / math.factorial(k) for k in range(2, 8 if x.dtype.itemsize == 4 else 14)])
    return _bits(shifted) - _bits_of(rounder, x.dtype), (r * r).fma(series, r)


def _two_to_the(n: Vector, dtype: DType) -> Vector:
    return ((n + (np.finfo(dtype).maxexp - 1)) << np.finfo(dtype).nmant).convert("bitcast", dtype)


def exp(x: Vector) -> Vector:
    low, high = (-104.0, 89.0) if x.dtype.itemsize == 4 else (-746.0, 710.0)  # Beyond these it is 0 or infinite.
    vanishes = x.compare("lt", low)  # as under a mask of −∞. Arithmetic that underflows is very slow.
    n, p = _split(x.unless(x.compare("gt", high), high).unless(vanishes, 0))
    half = n >> 1  # 2ⁿ in two factors, since n may lie outside the range of an exponent.
    scale = _two_to_the(half, x.dtype)
    return (p.fma(scale, scale) * _two_to_the(n - half, x.dtype)).unless(vanishes, 0)


def _moderate_expm1(x: Vector) -> Vector:
    """For x between −40 and 40."""
    n, p = _split(x)
    scale = _two_to_the(n, x.dtype)
    return p.fma(scale, scale - 1)


def expm1(x: Vector) -> Vector:
    return _moderate_expm1(_clamped(x, -40.0, 40.0)).unless(x.compare("gt", 40.0), exp(x)).intrinsic("copysign", x)


def tanh(x: Vector) -> Vector:
    twice = x.intrinsic("fabs") * 2
    t = _moderate_expm1(twice.unless(twice.compare("gt", 40.0), 40.0))
    return (t / (t + 2)).intrinsic("copysign", x)


def log(x: Vector) -> Vector:
    """With x = 2ᵉ(1 + f) and 1 + f between √½ and √2, log(1 + f) is the series of 2 artanh(s), s = f / (2 + f)."""
    info = np.finfo(x.dtype)
    subnormal = x.compare("lt", info.tiny)
    bits = _bits(x.unless(subnormal, x * 2.0**info.nmant))
    whole = (bits - _bits_of(math.sqrt(0.5), x.dtype)) >> info.nmant
    f = (bits - (whole << info.nmant)).convert("bitcast", x.dtype) - 1
    e = whole.cast(np.dtype(np.int32)).cast(x.dtype)
    e = e.unless(subnormal, e - info.nmant)
    s = f / (f + 2)
    square = s * s
    tail = square * _polynomial(square, [2 / k for k in range(3, 11 if x.dtype.itemsize == 4 else 23, 2)])
    y = e.fma(LN2_HIGH, f - s.fma(f - tail, e * -LN2_LOW))  # 2s = f − sf, which keeps f exact
    y = y.unless(x.compare("eq", 0), -math.inf).unless(x.compare("lt", 0), math.nan)
    return x.unless(x.compare("lt", math.inf), y)


def log1p(x: Vector) -> Vector:
    u = x + 1
    rounding = (x - (u - 1)) / u  # what the sum lost, to first order
    return (log(u) + rounding.unless(rounding.compare("ne", rounding), 0)).intrinsic("copysign", x)


def _extreme(relation: str) -> Callable[[Vector, Vector], Vector]:
    def choose(a: Vector, b: Vector) -> Vector:
        chosen = a.unless(b.compare(relation, a), b)  # This keeps a NaN in a.
        is_number = b.name.startswith("splat") and "0x7FF8" not in b.name and "0xFFF8" not in b.name
        return chosen if is_number or a.dtype.kind != "f" else chosen.unless(b.compare("ne", b), b)

    return choose


def _sign(x: Vector) -> Vector:
    return x.unless(x.compare("gt", 0), 1).unless(x.compare("lt", 0), -1).unless(x.compare("eq", 0), 0)


def _from_libm(name: str) -> Callable[..., Vector]:
    def call(*xs: Vector) -> Vector:
        y, kind = xs[0].like(0), element_type(xs[0].dtype)
        function = f"@{name}{'f' * (kind == 'float')}"
        y.f.declarations.add(f"declare {kind} {function}({', '.join([kind] * len(xs))})")
        for i in range(y.lanes):
            y = y.with_lane(i, y.f.do(f"call {kind} {function}({', '.join(f'{kind} {x.lane(i)}' for x in xs)})"))
        return y

    return call


SERIES = {f.__name__: f for f in (exp, expm1, log, log1p, tanh)}
RELATIONS = {"less": "lt", "less_equal": "le", "greater": "gt", "greater_equal": "ge", "equal": "eq", "not_equal": "ne"}
LIBM = {
    "sin": "sin", "cos": "cos", "tan": "tan", "arcsin": "asin", "arccos": "acos", "arctan": "atan", "sinh": "sinh",
    "cosh": "cosh", "arcsinh": "asinh", "arccosh": "acosh", "arctanh": "atanh", "arctan2": "atan2", "hypot": "hypot",
    "power": "pow", "log2": "log2", "log10": "log10", "exp2": "exp2", "cbrt": "cbrt",
}  # fmt: skip

# For each ufunc: the kinds of dtype that it has native code for, and that code.
OPERATIONS: dict[str, tuple[str, Callable[..., Any]]] = {
    "add": ("fiu", operator.add),
    "subtract": ("fiu", operator.sub),
    "multiply": ("fiu", operator.mul),
    "divide": ("f", operator.truediv),
    "negative": ("fiu", operator.neg),
    "square": ("fiu", lambda x: x * x),
    "reciprocal": ("f", lambda x: x.like(1) / x),
    "absolute": ("f", lambda x: x.intrinsic("fabs")),
    "sign": ("fi", _sign),
    "maximum": ("fiub", _extreme("gt")),
    "minimum": ("fiub", _extreme("lt")),
    "where": ("b", lambda condition, a, b: b.unless(condition, a)),
    "isnan": ("fiub", lambda x: x.compare("ne", x)),
    "isinf": ("f", lambda x: x.intrinsic("fabs").compare("eq", math.inf)),
    "isfinite": ("f", lambda x: x.intrinsic("fabs").compare("lt", math.inf)),
    "bitwise_and": ("iub", operator.and_),
    "bitwise_or": ("iub", operator.or_),
    "bitwise_xor": ("iub", operator.xor),
    "invert": ("iub", lambda x: x ^ (1 if x.dtype.kind == "b" else -1)),
    "right_shift": ("u", lambda x, n: (x >> n).unless(n.compare("ge", 8 * x.dtype.itemsize), 0)),
    "left_shift": ("u", lambda x, n: (x << n).unless(n.compare("ge", 8 * x.dtype.itemsize), 0)),
    **{name: ("f", f) for name, f in SERIES.items()},
    **{name: ("f", functools.partial(lambda name, *xs: xs[0].intrinsic(name, *xs[1:]), name))
       for name in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign")},
    **{name: ("fiub", functools.partial(lambda relation, a, b: a.compare(relation, b), relation))
       for name, relation in RELATIONS.items()},
}  # fmt: skip
if sys.platform != "win32":  # A call to a symbol that the process does not have would crash it.
    _process = ctypes.CDLL(None)
    OPERATIONS |= {name: ("f", _from_libm(c)) for name, c in LIBM.items() if hasattr(_process, c + "f")}


def cycles(name: str) -> float:
    """What an operation on one vector takes, roughly."""
    if name in LIBM:
        return 200
    return 10 if name in SERIES else 4 if name in ("divide", "sqrt") else 0.5


def operate(name: str, operands: list[Vector], dtype: DType) -> Vector:
    if name == "cast":
        return operands[0].cast(dtype)
    result: Vector = OPERATIONS[name][1](*operands)
    return result
