"""Matrix products and convolutions, and their gradients."""

from collections.abc import Sequence

from subjit.torch._builder import Attribute, Builder, Operand, UnsupportedError, Value
from subjit.torch._ops.table import lowers

Ints = Sequence[int]

lowers("mm bmm mv dot")(lambda b, x, y: x @ y)


def _times(x: Value, factor: Operand) -> Value:
    """As in BLAS, a factor of 0 leaves out even a NaN."""
    if isinstance(factor, int | float) and factor != 0:
        return x if factor == 1 else x * factor
    return (x * factor).where(x.builder.cast(factor, x.dtype).differs(0), 0)


@lowers("addmm addmv baddbmm")
def addmm(b: Builder, bias: Value, x: Value, y: Value, beta: Operand, alpha: Operand) -> Value:
    product = _times(x @ y, alpha)
    return product if beta == 0 else product + _times(bias, beta)


@lowers("addbmm")
def addbmm(b: Builder, bias: Value, x: Value, y: Value, beta: Operand, alpha: Operand) -> Value:
    batch, rows, depth = x.shape
    x = x.permute([1, 0, 2]).reshape([rows, batch * depth])
    return addmm(b, bias, x, y.reshape([batch * depth, y.shape[2]]), beta, alpha)


def per_axis(values: Ints, count: int) -> list[int]:
    """One value serves every axis."""
    return list(values) * count if len(values) == 1 else list(values)


def window_of(count: int, stride: Ints, padding: Ints, dilation: Ints) -> dict[str, Attribute]:
    return {
        "strides": per_axis(stride, count),
        "pads": per_axis(padding, count) * 2,
        "dilations": per_axis(dilation, count),
    }


def check_image(x: Value) -> None:
    if not x.dtype.is_floating_point or 0 in x.shape:
        raise UnsupportedError("its image is empty or holds integers")


@lowers("convolution")
def convolution(
    b: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
) -> Value:
    check_image(x)
    window = window_of(x.rank - 2, stride, padding, dilation) | {"group": groups}
    if transposed:
        window["output_padding"] = per_axis(output_padding, x.rank - 2)
    return x.apply("ConvTranspose" if transposed else "Conv", weight, bias, **window)


@lowers("convolution_backward")
def convolution_backward(
    b: Builder,
    dy: Value,
    x: Value,
    weight: Value,
    bias_shape: object,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    wanted: object,
) -> list[Value]:
    settings = stride, padding, dilation, transposed, output_padding, groups
    bias = b.cast(0, x.dtype).expand([dy.shape[1]])

    def forward(x: Value, weight: Value, bias: Value) -> Value:
        return convolution(b, x, weight, bias, *settings)

    return b.gradients(forward, [x, weight, bias], dy)
