"""Functions that the core lacks. They are computed in float64, and so rounded once."""

import math
from collections.abc import Callable

import torch

from subjit.torch._builder import Builder, Operand, UnsupportedError, Value
from subjit.torch._ops.elementwise import has_sign_bit, log1p, promote, with_sign_of
from subjit.torch._ops.table import lowers

# From here on, 1 - erf has fewer than nine digits, and that many terms of a fraction have more.
_TAIL, _TAIL_TERMS = 3.5, 14


def in_float64(names: str, formula: Callable[..., Value]) -> None:
    @lowers(names)
    def compute(b: Builder, *operands: Operand) -> Value:
        if b.dtype == torch.float64:
            raise UnsupportedError("in float64, subjit's formula is less accurate than PyTorch's")
        return formula(*(promote(b, x).to(torch.float64) for x in operands)).to(torch.float32)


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


in_float64("atan2", _atan2)
in_float64("erfc", _erfc)
in_float64("exp2", _exp2)
in_float64("hypot", _hypot)
in_float64("special_erfcx", _erfcx)
in_float64("special_log_ndtr", _log_ndtr)
