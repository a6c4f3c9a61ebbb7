"""Elementwise ops, with PyTorch's type promotion."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import torch

from subjit.torch._builder import Builder, Operand, UnsupportedError, Value, wide
from subjit.torch._ops.table import lowers


def promote(b: Builder, x: Operand) -> Value:
    """As the result's dtype, and then widened. Scalars keep their digits."""
    is_tensor = isinstance(x, Value) and x.rank > 0
    return b.cast(b.cast(x, b.dtype) if is_tensor or b.dtype == torch.bool else x, wide(b.dtype))


def arithmetic(names: str, formula: Callable[..., Value]) -> None:
    lowers(names)(lambda b, *args: formula(*(promote(b, x) for x in args)))


def function(names: str, op: str) -> None:
    arithmetic(names, lambda x, *others: x.apply(op, *others))


_AS_IN_ONNX = """
abs acos acosh asin asinh atan atanh cos cosh erf exp log neg reciprocal relu sigmoid sin sinh sqrt
tan tanh
"""
for _name in _AS_IN_ONNX.split():
    function(_name, _name.capitalize())


def rounding(name: str, formula: Callable[[Value], Value]) -> None:
    arithmetic(name, lambda x: formula(x) if x.dtype.is_floating_point else x)


def _trunc(x: Value) -> Value:
    return x.apply("Ceil").where(x < 0, x.apply("Floor"))


def _log1p(x: Value) -> Value:
    """The quotient makes up for the rounding of 1 + x."""
    u = x + 1
    near = (u.apply("Log") * (x / (u - 1))).where(u.differs(1), x)
    return near.where(x < 1, u.apply("Log"))


def _expm1(x: Value) -> Value:
    t = (x * 0.5).apply("Tanh")
    return (t * 2 / (-t + 1)).where(x.apply("Abs") < 0.5, x.apply("Exp") - 1)


def _logarithm(x: Value, base: int, lowest: int, highest: int) -> Value:
    """Exact at the powers of `base`. Float64 holds those from `lowest` to `highest` in full."""
    estimate = x.to(torch.float64).apply("Log") / math.log(base)
    if x.dtype != torch.float64:
        return estimate.to(x.dtype)
    whole = estimate.apply("Round").combine("Max", lowest).combine("Min", highest)
    # A GPU's Pow may be off in its last bit. NaN becomes position 0.
    powers = [float(Fraction(base) ** k) for k in range(lowest, highest + 1)]
    rest = x / x.builder.table(powers).apply("Gather", (whole - lowest).to(torch.int64))
    return whole + rest.apply("Log") / math.log(base)


rounding("ceil", lambda x: x.apply("Ceil"))
rounding("floor", lambda x: x.apply("Floor"))
rounding("round", lambda x: x.apply("Round"))
rounding("trunc", _trunc)
arithmetic("expm1", _expm1)
arithmetic("log1p", _log1p)
arithmetic("log2", lambda x: _logarithm(x, 2, -1074, 1023))
arithmetic("log10", lambda x: _logarithm(x, 10, -307, 308))
arithmetic("rsqrt", lambda x: x.apply("Sqrt").apply("Reciprocal"))
arithmetic("sign", lambda x: (x > 0).to(x.dtype) - (x < 0))
arithmetic("silu", lambda x: x * x.apply("Sigmoid"))
function("maximum clamp_min clamp_min.Tensor", "Max")
function("minimum clamp_max clamp_max.Tensor", "Min")
function("mul.Tensor mul.Scalar", "Mul")
function("div.Tensor div.Scalar", "Div")


def bitwise(op: str) -> None:
    @lowers(f"bitwise_{op.lower()}.Tensor bitwise_{op.lower()}.Scalar")
    def combine(b: Builder, x: Operand, y: Operand) -> Value:
        return b.cast(x, b.dtype).combine(op if b.dtype == torch.bool else f"Bitwise{op}", y)


bitwise("And")
bitwise("Or")
bitwise("Xor")


@lowers("bitwise_right_shift.Tensor_Scalar")
def shift_right(b: Builder, x: Value, amount: Operand) -> Value:
    if not isinstance(amount, int) or not 0 <= amount < 8 * b.dtype.itemsize:
        raise UnsupportedError("it may shift by less than 0, or by all the bits")
    return x.to(b.dtype).apply("BitShift", b.cast(amount, b.dtype), direction="RIGHT")


def _scaled(b: Builder, x: Operand, alpha: Operand) -> Value:
    return promote(b, x) if alpha == 1 else promote(b, x) * alpha


@lowers("add.Tensor add.Scalar")
def add(b: Builder, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    return promote(b, x) + _scaled(b, y, alpha)


@lowers("sub.Tensor sub.Scalar")
def sub(b: Builder, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    return promote(b, x) - _scaled(b, y, alpha)


def _check_divisor(b: Builder, divisor: Operand) -> None:
    if b.dtype.is_floating_point:
        raise UnsupportedError("only integers are divided with a remainder")
    if not isinstance(divisor, int) or divisor == 0:
        raise UnsupportedError("its divisor may be 0, which PyTorch reports")


@lowers("remainder.Scalar")
def remainder(b: Builder, x: Value, y: Operand) -> Value:
    _check_divisor(b, y)
    return promote(b, x).combine("Mod", y)


@lowers("div.Tensor_mode div.Scalar_mode")
def divide(b: Builder, x: Value, y: Operand, rounding_mode: str | None) -> Value:
    if rounding_mode is None:
        return promote(b, x) / promote(b, y)
    _check_divisor(b, y)
    x = promote(b, x)
    quotient = x / y
    if rounding_mode == "trunc":
        return quotient
    return quotient - (x - quotient * y).differs(x.combine("Mod", y))


@lowers("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def power(b: Builder, x: Operand, y: Operand) -> Value:
    if not b.dtype.is_floating_point and not (isinstance(y, int) and y >= 0):
        raise UnsupportedError("it raises integers to a power that may be negative")
    base = promote(b, x)
    if isinstance(y, float) and abs(y) == 0.5:  # Unlike a power at -0 and -inf.
        return base.apply("Sqrt") if y > 0 else base.apply("Sqrt").apply("Reciprocal")
    if y == -2:  # This rounds as eager mode does, so 10 gives 0.01.
        return (base * base).apply("Reciprocal")
    if isinstance(y, int | float) and 2**24 < abs(y) < 2**63 and y % 1 == 0:
        return base.apply("Pow", b.cast(int(y), torch.int64))  # Float32 would make it even.
    return base.apply("Pow", promote(b, y))


@lowers("clamp clamp.Tensor")
def clamp(b: Builder, x: Value, low: Operand | None, high: Operand | None) -> Value:
    x = promote(b, x)
    x = x if low is None else x.apply("Max", promote(b, low))
    return x if high is None else x.apply("Min", promote(b, high))


@lowers("gelu")
def gelu(b: Builder, x: Value, approximate: str) -> Value:
    return x.widen().apply("Gelu", approximate=approximate)


def _common_dtype(*operands: Operand) -> torch.dtype:
    def stand_in(x: Operand) -> Any:
        if isinstance(x, Value):
            return torch.empty([1] * min(x.rank, 1), dtype=x.dtype, device="meta")
        return x if isinstance(x, int | float) else 1 if x.is_integer else 1.0

    return torch.result_type(*map(stand_in, operands))


def comparison(name: str, formula: Callable[[Value, Value], Value]) -> None:
    @lowers(f"{name}.Tensor {name}.Scalar")
    def compare(b: Builder, x: Operand, y: Operand) -> Value:
        dtype = _common_dtype(x, y)
        return formula(b.cast(x, dtype).widen(), b.cast(y, dtype).widen())


comparison("eq", lambda x, y: x.test("Equal", y))
comparison("ne", Value.differs)
comparison("lt", Value.__lt__)
comparison("gt", Value.__gt__)
comparison("le", lambda x, y: x.test("LessOrEqual", y))
comparison("ge", lambda x, y: x.test("GreaterOrEqual", y))


def logic(name: str, op: str) -> None:
    lowers(name)(lambda b, x, *ys: x.to(torch.bool).apply(op, *(y.to(torch.bool) for y in ys)))


logic("logical_and", "And")
logic("logical_or", "Or")
logic("logical_xor", "Xor")
logic("logical_not", "Not")
lowers("isnan")(lambda b, x: x.differs(x))
lowers("isinf")(lambda b, x: x.to(torch.promote_types(x.dtype, torch.float32)).test("IsInf"))
lowers("bitwise_not")(lambda b, x: ~x if x.dtype == torch.bool else x.apply("BitwiseNot"))


@lowers("where.self")
def where(b: Builder, condition: Value, x: Value, y: Value) -> Value:
    return x.to(b.dtype).where(condition.to(torch.bool), y)


@lowers("_to_copy clone lift_fresh_copy")
def convert(b: Builder, x: Value, *_: object, **__: object) -> Value:
    """PyTorch takes floats to short integers by way of int64, so those out of range wrap."""
    is_short = b.dtype in (torch.uint8, torch.int8, torch.int16)
    return (x.to(torch.int64) if is_short and x.dtype.is_floating_point else x).to(b.dtype)


@lowers("copy")
def copy(b: Builder, _: Value, source: Value, non_blocking: bool) -> Value:
    return convert(b, source).expand(b.shape)


@lowers("full full_like fill.Scalar")
def full(b: Builder, _: object, value: Operand, **__: object) -> Value:
    return b.cast(value, b.dtype).expand(b.shape)


lowers("scalar_tensor")(lambda b, value, **_: b.cast(value, b.dtype))


@lowers("arange.start_step")
def arange(b: Builder, start: Operand, _: object, step: Operand, **__: object) -> Value:
    if not b.dtype.is_floating_point and _common_dtype(start, step).is_floating_point:
        raise UnsupportedError("it counts in integers from or by a float")
    positions = b.iota(b.shape[0]).to(torch.float64 if b.dtype.is_floating_point else torch.int64)
    return positions * step + start
