"""Remainders, and quotients that are rounded to whole numbers."""

import torch

from subjit.torch._builder import Builder, Operand, UnsupportedError, Value
from subjit.torch._ops.elementwise import promote, trunc, with_sign_of
from subjit.torch._ops.table import lowers


def _operands(b: Builder, x: Operand, y: Operand) -> tuple[Value, Value]:
    """Unlike in a sum, a scalar is rounded to the result's dtype."""
    is_nonzero = y != 0 if isinstance(y, int) else getattr(y, "is_positive", False)
    if not b.dtype.is_floating_point and not is_nonzero:
        raise UnsupportedError("its divisor may be 0, which PyTorch reports")
    return b.cast(x, b.dtype).widen(), b.cast(y, b.dtype).widen()


@lowers("remainder.Scalar remainder.Tensor remainder.Scalar_Tensor")
def remainder(b: Builder, x: Operand, y: Operand) -> Value:
    x, y = _operands(b, x, y)
    return x.apply("Mod", y)


@lowers("fmod.Scalar fmod.Tensor")
def fmod(b: Builder, x: Operand, y: Operand) -> Value:
    x, y = _operands(b, x, y)
    return x.apply("Mod", y, fmod=1)


def _floor_quotient(x: Value, y: Value) -> Value:
    """As Python's, it agrees with the remainder: 1 // 0.1 is 9, though 1 / 0.1 rounds to 10."""
    rest = x.apply("Mod", y, fmod=1)
    is_above = rest.differs(0).apply("And", (y < 0).apply("Xor", rest < 0))
    if not x.dtype.is_floating_point:
        return x / y - is_above
    near = (x - rest) / y - is_above
    whole = near.apply("Floor")
    whole = with_sign_of(whole + (near - whole > 0.5), x / y)
    return whole.where(y.differs(0), x / y)


@lowers("div.Tensor_mode div.Scalar_mode")
def divide(b: Builder, x: Operand, y: Operand, rounding_mode: str | None) -> Value:
    if rounding_mode is None:
        return promote(b, x) / promote(b, y)
    if b.dtype in (torch.float16, torch.bfloat16):
        raise UnsupportedError("its result depends on how PyTorch rounds a 16-bit quotient")
    x, y = _operands(b, x, y)
    if rounding_mode == "floor":
        return _floor_quotient(x, y)
    return trunc(x / y) if b.dtype.is_floating_point else x / y
