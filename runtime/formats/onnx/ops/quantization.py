"""Quantising, dequantising, and arithmetic on the integers. Halves round to even."""

from collections.abc import Sequence

import numpy as np

from runtime.formats.onnx.dtypes import DTYPES, dtype_named, range_of
from runtime.formats.onnx.ops.convolution import WINDOW, window_of
from runtime.formats.onnx.ops.elementwise import converted
from runtime.formats.onnx.ops.table import OPS
from runtime.model import Node
from runtime.primitives.conv import conv
from runtime.primitives.elementwise import add, binary, cast, clip, div, mul, select, sub, unary
from runtime.primitives.matmul import matmul
from runtime.primitives.reduce import reduce
from runtime.primitives.scales import aligned, centred, over_scale, times_scale, to_codes
from runtime.value import DType, Quantization, Value, is_float


def grid(
    shape: Sequence[int | None], dtype: DType, scale: Value, zero_point: Value | None, axis: int
) -> Quantization | None:
    """What the debugger shows beside the integers. Blocks of scales and float8 codes have no such form."""
    given = (scale, zero_point) if zero_point else (scale,)
    if not dtype.name.startswith(("int", "uint")) or any(each.data is None for each in given):
        return None
    if scale.size != 1 and not (-len(shape) <= axis < len(shape) and scale.shape == (shape[axis],)):
        return None
    if zero_point and zero_point.size != scale.size:
        return None
    zero_points = zero_point.array.astype(np.int64).ravel() if zero_point else np.zeros(scale.size, np.int64)
    low, high = range_of(dtype)
    return Quantization(
        scale.array.astype(np.float32).ravel(), zero_points, int(low), int(high), axis % (len(shape) or 1)
    )


def rounded(steps: Value, zero_point: Value | None, dtype: DType) -> Value:
    return to_codes(steps, zero_point or Value.of(0), dtype, *range_of(dtype))


@OPS.op("QuantizeLinear", "com.microsoft.QuantizeLinear")
def quantize_linear(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: str = "UNDEFINED",
    precision: str = "UNDEFINED",
    saturate: int = 1,
) -> Value:
    dtype = zero_point.dtype if zero_point else _named_or(output_dtype, DTYPES["UINT8"])
    work = _named_or(precision, scale.dtype if is_float(scale.dtype) and scale.dtype.itemsize > 1 else DTYPES["FLOAT"])
    steps = over_scale(cast(x, work), cast(aligned(scale, x, axis, block_size), work))
    offset = zero_point and aligned(zero_point, x, axis, block_size)
    if is_float(dtype):
        return converted(add(steps, offset) if offset else steps, dtype, saturate)
    return rounded(steps, offset, dtype).with_quant(
        None if block_size else grid(x.shape, dtype, scale, zero_point, axis)
    )


@OPS.op("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize_linear(
    x: Value,
    scale: Value,
    zero_point: Value | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: str = "UNDEFINED",
) -> Value:
    steps = centred(x, zero_point, axis, block_size)
    return times_scale(steps, aligned(scale, x, axis, block_size), _named_or(output_dtype, scale.dtype))


def _named_or(name: str, default: DType) -> DType:
    return default if name == "UNDEFINED" else dtype_named(name)


@OPS.op("DynamicQuantizeLinear")
def dynamic_quantize_linear(x: Value) -> tuple[Value, Value, Value]:
    low, high = clip(reduce("min", x), None, 0), clip(reduce("max", x), 0, None)
    scale = select(binary("equal", low, high), 1, div(sub(high, low), 255))
    zero_point = rounded(unary("neg", div(low, scale)), None, DTYPES["UINT8"])
    return quantize_linear(x, scale, zero_point), scale, zero_point


@OPS.op("MatMulInteger")
def mat_mul_integer(a: Value, b: Value, a_zero: Value | None = None, b_zero: Value | None = None) -> Value:
    left, right = centred(a, a_zero, -2), centred(b, b_zero, -1)
    return matmul(left, right, dtype=np.float32 if is_float(left.dtype) else np.int32)


@OPS.op("ConvInteger", reading=WINDOW)
def conv_integer(
    x: Value, weight: Value, x_zero: Value | None = None, w_zero: Value | None = None, *, node: Node, group: int = 1
) -> Value:
    window = window_of(node, x.shape[2:], weight.shape[2:])
    return conv(centred(x, x_zero, 1), centred(weight, w_zero, 0), None, window, groups=group, dtype=np.int32)


def requantized(sums: Value, factor: Value, scale: Value, zero_point: Value) -> Value:
    """Integer sums, each step of which is worth `factor`, on the output's grid."""
    steps = mul(cast(sums, np.float32), div(factor, scale))
    if is_float(zero_point.dtype):
        return converted(add(steps, zero_point), zero_point.dtype)
    return rounded(steps, zero_point, zero_point.dtype).with_quant(grid((), zero_point.dtype, scale, zero_point, 0))


@OPS.op("QLinearMatMul")
def qlinear_mat_mul(
    a: Value, a_scale: Value, a_zero: Value, b: Value, b_scale: Value, b_zero: Value, scale: Value, zero_point: Value
) -> Value:
    rows = a_scale if a_scale.rank > 1 else aligned(a_scale, a, -2)
    return requantized(mat_mul_integer(a, b, a_zero, b_zero), mul(cast(rows, np.float32), b_scale), scale, zero_point)


@OPS.op("QLinearConv", reading=WINDOW)
def qlinear_conv(
    x: Value,
    x_scale: Value,
    x_zero: Value,
    weight: Value,
    w_scale: Value,
    w_zero: Value,
    scale: Value,
    zero_point: Value,
    bias: Value | None = None,
    *,
    node: Node,
    group: int = 1,
) -> Value:
    sums = conv_integer(x, weight, x_zero, w_zero, node=node, group=group)
    sums = add(sums, aligned(bias, sums, 1)) if bias else sums
    return requantized(sums, mul(x_scale, aligned(w_scale, sums, 1)), scale, zero_point)
