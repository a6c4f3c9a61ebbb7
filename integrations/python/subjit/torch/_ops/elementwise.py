"""Elementwise ops, with PyTorch's type promotion."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any

import torch

from subjit.torch._builder import Builder, Operand, UnsupportedError, Value, wide
from subjit.torch._ops.table import TABLE, lowers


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


def trunc(x: Value) -> Value:
    return x.apply("Ceil").where(x < 0, x.apply("Floor"))


def log1p(x: Value) -> Value:
    """The quotient makes up for the rounding of 1 + x."""
    u = x + 1
    near = (u.apply("Log") * (x / (u - 1))).where(u.differs(1), x)
    return near.where(x < 1, u.apply("Log"))


def _bits(x: Value) -> Value:
    return x.bitcast(torch.int64 if x.dtype == torch.float64 else torch.int32)


def has_sign_bit(x: Value) -> Value:
    return (_bits(x.widen()) if x.dtype.is_floating_point else x.widen()) < 0


def with_sign_of(x: Value, sign: Value) -> Value:
    return (-x.apply("Abs")).where(has_sign_bit(sign), x.apply("Abs"))


def _skipping_nan(op: str) -> Callable[[Value, Value], Value]:
    return lambda x, y: y.where(x.differs(x), x.where(y.differs(y), x.apply(op, y)))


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
rounding("trunc", trunc)
arithmetic("expm1", _expm1)
arithmetic("log1p", log1p)
arithmetic("log2", lambda x: _logarithm(x, 2, -1074, 1023))
arithmetic("log10", lambda x: _logarithm(x, 10, -307, 308))
arithmetic("rsqrt", lambda x: x.apply("Sqrt").apply("Reciprocal"))
arithmetic("sign", lambda x: (x > 0).to(x.dtype) - (x < 0))
arithmetic("silu", lambda x: x * x.apply("Sigmoid"))
arithmetic("copysign.Tensor copysign.Scalar", with_sign_of)
arithmetic("fmax", _skipping_nan("Max"))
arithmetic("fmin", _skipping_nan("Min"))
lowers("signbit")(lambda b, x: has_sign_bit(x))
function("maximum clamp_min clamp_min.Tensor", "Max")
function("minimum clamp_max clamp_max.Tensor", "Min")
function("mul.Tensor mul.Scalar", "Mul")
function("div.Tensor div.Scalar true_divide.Tensor", "Div")


@lowers("round.decimals")
def round_decimals(b: Builder, x: Value, decimals: int) -> Value:
    if not isinstance(decimals, int) or abs(decimals) > 22 or not b.dtype.is_floating_point:
        raise UnsupportedError("it rounds integers, or by a power of 10 that may not be exact")
    x, scale = x.widen(), 10.0 ** abs(decimals)
    if decimals < 0:
        return (x / scale).apply("Round") * scale
    return (x * scale).apply("Round") / scale


@lowers("nextafter")
def nextafter(b: Builder, x: Value, toward: Value) -> Value:
    if b.dtype != wide(b.dtype):
        raise UnsupportedError("subjit does not keep the bits of 16-bit floats")
    x, toward = x.to(b.dtype), toward.to(b.dtype)
    size = _bits(x.apply("Abs"))
    shrinks = (toward < x).where(x > 0, (toward > x).apply("And", x < 0))
    moved = (size - 1).where(shrinks, size + 1).bitcast(b.dtype)
    moved = with_sign_of(moved, x.where(x.differs(0), toward))
    is_ordered = (x < toward).apply("Or", x > toward)
    return moved.where(is_ordered, x.where(x.differs(x), toward))


def bitwise(op: str) -> None:
    @lowers(f"bitwise_{op.lower()}.Tensor bitwise_{op.lower()}.Scalar")
    def combine(b: Builder, x: Operand, y: Operand) -> Value:
        return b.cast(x, b.dtype).combine(op if b.dtype == torch.bool else f"Bitwise{op}", y)


bitwise("And")
bitwise("Or")
bitwise("Xor")


def shift(direction: str) -> None:
    ops = f"bitwise_{direction}_shift", f"__{direction[0]}shift__"
    overloads = "{0}.Tensor {0}.Tensor_Scalar {0}.Scalar_Tensor {1}.Tensor {1}.Scalar"

    @lowers(overloads.format(*ops))
    def move(b: Builder, x: Operand, amount: Operand) -> Value:
        x, amount = b.cast(x, b.dtype), b.cast(amount, b.dtype)
        return x.apply("BitShift", amount, direction=direction.upper())


shift("left")
shift("right")


def _scaled(b: Builder, x: Operand, alpha: Operand) -> Value:
    return promote(b, x) if alpha == 1 else promote(b, x) * alpha


@lowers("add.Tensor add.Scalar")
def add(b: Builder, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    return promote(b, x) + _scaled(b, y, alpha)


@lowers("sub.Tensor sub.Scalar")
def sub(b: Builder, x: Operand, y: Operand, alpha: Operand = 1) -> Value:
    return promote(b, x) - _scaled(b, y, alpha)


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


def common_dtype(*operands: Operand) -> torch.dtype:
    def stand_in(x: Operand) -> Any:
        if isinstance(x, Value):
            return torch.empty([1] * min(x.rank, 1), dtype=x.dtype, device="meta")
        return x if isinstance(x, int | float) else 1 if x.is_integer else 1.0

    return torch.result_type(*map(stand_in, operands))


def comparison(name: str, formula: Callable[[Value, Value], Value]) -> None:
    @lowers(f"{name}.Tensor {name}.Scalar")
    def compare(b: Builder, x: Operand, y: Operand) -> Value:
        dtype = common_dtype(x, y)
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


# PyTorch turns a Python float that changes between calls into a tensor, and casts it with this.
TABLE[torch.ops.prims.convert_element_type.default] = convert


@lowers("copy")
def copy(b: Builder, _: Value, source: Value, non_blocking: bool) -> Value:
    return convert(b, source).expand(b.shape)


@lowers("full full_like fill.Scalar")
def full(b: Builder, _: object, value: Operand, **__: object) -> Value:
    return b.cast(value, b.dtype).expand(b.shape)


@lowers("empty.memory_format empty_permuted empty_strided new_empty_strided")
def empty(b: Builder, *_: object, **__: object) -> Value:
    """Decompositions make one for its layout, and then copy into it."""
    return full(b, None, 0)


lowers("_efficientzerotensor")(lambda b, size, **_: full(b, size, 0))
lowers("scalar_tensor")(lambda b, value, **_: b.cast(value, b.dtype))


@lowers("arange.start_step")
def arange(b: Builder, start: Operand, _: object, step: Operand, **__: object) -> Value:
    if not b.dtype.is_floating_point and common_dtype(start, step).is_floating_point:
        raise UnsupportedError("it counts in integers from or by a float")
    positions = b.iota(b.shape[0]).to(torch.float64 if b.dtype.is_floating_point else torch.int64)
    return positions * step + start
