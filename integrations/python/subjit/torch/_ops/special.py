"""Functions that the core lacks. They are computed in float64, and so rounded once."""

import functools
import math
from collections.abc import Callable, Sequence

import torch

from subjit.torch._builder import Builder, Operand, UnsupportedError, Value
from subjit.torch._ops.elementwise import has_sign_bit, log1p, promote, with_sign_of
from subjit.torch._ops.table import lowers

# From here on, 1 - erf has fewer than nine digits, and that many terms of a fraction have more.
_TAIL, _TAIL_TERMS = 3.5, 14
# Up to here a Bessel function takes so many terms of its power series, and then of its expansion.
_NEAR, _NEAR_TERMS, _FAR_TERMS = 12, 26, 12


def to_float64(b: Builder, x: Operand) -> Value:
    if b.dtype == torch.float64:
        raise UnsupportedError("in float64, subjit's formula is less accurate than PyTorch's")
    return promote(b, x).to(torch.float64)


def horner(x: Value, factors: Sequence[float]) -> Value:
    """The polynomial with these factors, from the constant one up."""
    y = x.builder.cast(factors[-1], x.dtype)
    for factor in reversed(factors[:-1]):
        y = y * x + factor
    return y


def in_float64(names: str, formula: Callable[..., Value]) -> None:
    @lowers(names)
    def compute(b: Builder, *operands: Operand) -> Value:
        return formula(*(to_float64(b, x) for x in operands)).to(torch.float32)


def _exp2(x: Value) -> Value:
    """At -150, the result is half way from 0 to the smallest float32."""
    return (x * math.log(2)).apply("Exp").where(x.differs(-150), 0)


def _atan2(y: Value, x: Value) -> Value:
    up, along = y.apply("Abs"), x.apply("Abs")
    slope = (up / along).where(up.differs(along), up.differs(0))  # For 0 / 0 and inf / inf.
    angle = slope.apply("Atan")
    return with_sign_of((-angle + math.pi).where(has_sign_bit(x), angle), y)


def _hypot(x: Value, y: Value) -> Value:
    is_infinite = x.test("IsInf").apply("Or", y.test("IsInf"))
    return (x * x + y * y).apply("Sqrt").where(~is_infinite, math.inf)


def _erfcx_in_tail(x: Value) -> Value:
    """Laplace's 1 / (1 + u / (1 + 2u / (1 + ...))), over x * sqrt(pi), with u = 1 / (2 x^2)."""
    u = (x * x * 2).apply("Reciprocal")
    above, below = u * _TAIL_TERMS + 1, x.builder.cast(1, x.dtype)
    for k in range(_TAIL_TERMS - 1, 0, -1):
        above, below = above + u * k * below, above
    return below / (above * x * math.sqrt(math.pi))


def _erfc(x: Value) -> Value:
    return (_erfcx_in_tail(x) * (-x * x).apply("Exp")).where(x > _TAIL, -x.apply("Erf") + 1)


def _erfcx(x: Value) -> Value:
    return _erfcx_in_tail(x).where(x > _TAIL, (-x.apply("Erf") + 1) * (x * x).apply("Exp"))


def _log_ndtr(x: Value) -> Value:
    t = x * math.sqrt(0.5)
    return ((_erfcx(-t) * 0.5).apply("Log") - t * t).where(x < -1, log1p(_erfc(t) * -0.5))


def _erfinv(y: Value) -> Value:
    """Winitzki's estimate has two digits, and each step of Halley's method triples them."""
    a, size = 0.147, y.apply("Abs")
    logarithm = ((-size + 1) * (size + 1)).apply("Log")
    t = logarithm * 0.5 + 2 / (math.pi * a)
    x = ((t * t - logarithm / a).apply("Sqrt") - t).apply("Abs").apply("Sqrt")
    for _ in range(2):
        step = (x.apply("Erf") - size) * (x * x).apply("Exp") * (math.sqrt(math.pi) / 2)
        x = x - step / (x * step + 1)
    return with_sign_of(x.where(size.differs(1), math.inf), y)


def _scaled_bessel(order: int, x: Value) -> Value:
    """exp(-|x|) times the modified Bessel function of the first kind, of order 0 or 1."""
    size = x.apply("Abs")
    powers = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(_NEAR_TERMS)]
    near = horner(size * size / 4, powers) * (-size).apply("Exp")
    terms = [1 / math.sqrt(math.tau)]
    for k in range(1, _FAR_TERMS):
        terms.append(terms[-1] * ((2 * k - 1) ** 2 - 4 * order) / (8 * k))
    far = horner(size.apply("Reciprocal"), terms) / size.apply("Sqrt")
    y = far.where(size > _NEAR, near * size / 2 if order else near)
    return with_sign_of(y, x) if order else y


def _bessel(order: int, x: Value) -> Value:
    return _scaled_bessel(order, x) * x.apply("Abs").apply("Exp")


def _angle(x: Value) -> Value:
    return x.where(x.differs(x), (x < 0).to(x.dtype) * math.pi)


in_float64("angle", _angle)
in_float64("i0 special_modified_bessel_i0", functools.partial(_bessel, 0))
in_float64("special_i1 special_modified_bessel_i1", functools.partial(_bessel, 1))
in_float64("special_i0e", functools.partial(_scaled_bessel, 0))
in_float64("special_i1e", functools.partial(_scaled_bessel, 1))
in_float64("erfinv", _erfinv)
in_float64("atan2", _atan2)
in_float64("erfc", _erfc)
in_float64("exp2", _exp2)
in_float64("hypot", _hypot)
in_float64("special_erfcx", _erfcx)
in_float64("special_log_ndtr", _log_ndtr)
