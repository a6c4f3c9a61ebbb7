"""The logarithm of the gamma function, and its derivatives.

Each moves its argument up by a recurrence and takes Stirling's series there. Under one half, it
reflects the argument first.
"""

import functools
import math
import operator

import torch
from numpy.polynomial import Polynomial

from subjit.torch._builder import Builder, UnsupportedError, Value
from subjit.torch._ops.elementwise import with_sign_of
from subjit.torch._ops.special import horner, in_float64, to_float64
from subjit.torch._ops.table import lowers

_BERNOULLI = 1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510  # B2, B4, ...
_SHIFT = 7  # So many factors of a float32 still fit in a float64.
_MAX_ORDER = 6  # Up to here the series has eight digits.


def _reflected(x: Value) -> Value:
    return (-x + 1).where(x < 0.5, x)


def _angle(x: Value) -> Value:
    """pi * x, less whole half turns."""
    return (x - x.apply("Round")) * math.pi


def _series(z: Value, order: int) -> Value:
    """The sum of B(2k) * (2k + order - 1)! / (2k)! / z^(2k)."""
    u = (z * z).apply("Reciprocal")
    factors = [
        number * math.factorial(2 * k + order - 1) / math.factorial(2 * k)
        for k, number in enumerate(_BERNOULLI, 1)
    ]
    return horner(u, factors) * u


def _lgamma(x: Value) -> Value:
    t = _reflected(x)
    z, product = t + _SHIFT, functools.reduce(operator.mul, (t + k for k in range(_SHIFT)))
    y = (z - 0.5) * z.apply("Log") - z + math.log(math.tau) / 2 + _series(z, -1) * z
    y = (y - product.apply("Log")).where(t.differs(1).apply("And", t.differs(2)), 0)
    mirrored = -(y + (_angle(x).apply("Sin").apply("Abs") / math.pi).apply("Log"))
    return mirrored.where(x < 0.5, y).where(~x.test("IsInf"), math.inf)


def _polygamma(order: int, x: Value) -> Value:
    def inverse_power(base: Value, exponent: int) -> Value:
        return functools.reduce(operator.mul, [base.apply("Reciprocal")] * exponent)

    t, sign, scale = _reflected(x), (-1) ** (order + 1), math.factorial(order)
    z = t + _SHIFT
    rest = _series(z, order) + z.apply("Reciprocal") * (scale / 2)
    far = (rest + scale / order) * inverse_power(z, order) if order else rest - z.apply("Log")
    near = functools.reduce(operator.add, (inverse_power(t + k, order + 1) for k in range(_SHIFT)))
    y = (far + near * scale) * sign

    derivative = Polynomial([0, math.pi])  # Of pi * cot(pi * x), as a polynomial in that cotangent.
    for _ in range(order):
        derivative = derivative.deriv() * Polynomial([-math.pi, 0, -math.pi])
    angle = _angle(x)
    cotangent = angle.apply("Tan").apply("Reciprocal")
    cotangent = cotangent.where(angle.apply("Abs").differs(math.pi / 2), 0)
    mirrored: Value = y * -sign - horner(cotangent, derivative.coef.astype(float).tolist())
    infinity = x.builder.cast(math.inf, x.dtype)
    pole = infinity * sign if order else with_sign_of(infinity, -x).where(~x.differs(0), math.nan)
    return mirrored.where(angle.differs(0), pole).where(x < 0.5, y)


in_float64("lgamma", _lgamma)
in_float64("digamma", functools.partial(_polygamma, 0))


@lowers("polygamma")
def polygamma(b: Builder, order: int, x: Value) -> Value:
    if not isinstance(order, int) or order > _MAX_ORDER:
        raise UnsupportedError(f"its order is over {_MAX_ORDER}, or changes between calls")
    return _polygamma(order, to_float64(b, x)).to(torch.float32)
