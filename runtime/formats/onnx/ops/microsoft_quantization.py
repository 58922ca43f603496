"""The ops that onnxruntime's quantisers write, in the domain com.microsoft."""

from collections.abc import Callable
from functools import partial

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.onnx.ops.convolution import WINDOW
from runtime.formats.onnx.ops.matmul import scaled
from runtime.formats.onnx.ops.microsoft import embed_layer_normalization, in_layout
from runtime.formats.onnx.ops.microsoft_attention import joined_attention
from runtime.formats.onnx.ops.normalization import over_the_rest
from runtime.formats.onnx.ops.pooling import average_pool, global_average_pool, max_pool
from runtime.formats.onnx.ops.quantization import (
    dequantize_linear,
    dynamic_quantize_linear,
    grid,
    mat_mul_integer,
    qlinear_conv,
    quantize_linear,
    requantized,
    rounded,
)
from runtime.formats.onnx.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move
from runtime.primitives.elementwise import add, cast, div, mul, select, sub, unary
from runtime.primitives.normalize import affine, softmax
from runtime.value import Value


def _quantized_like(real: Value, x: Value, scale: Value, zero_point: Value | None) -> Value:
    """Quantised to x's type."""
    return quantize_linear(real, scale, zero_point or Value.of(0, x.dtype))


def _through_floats(
    function: Callable[[Value], Value],
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero_point: Value | None = None,
) -> Value:
    return _quantized_like(function(dequantize_linear(x, x_scale, x_zero)), x, scale, zero_point)


def _sum(
    a: Value, a_scale: Value, a_zero: Value, b: Value, b_scale: Value, b_zero: Value, scale: Value, zero_point: Value
) -> Value:
    """In the order of onnxruntime's kernel, because simple ratios of scales put many sums next to a half."""
    a_ratio, b_ratio = div(a_scale, scale), div(b_scale, scale)
    offset = sub(cast(zero_point, np.float32), add(mul(a_ratio, a_zero), mul(b_ratio, b_zero)))
    return _multiply_add(a, a_ratio, _multiply_add(b, b_ratio, offset))


def _multiply_add(x: Value, factor: Value, offset: Value) -> Value:
    return cast(affine(cast(x, np.float64), factor, offset), np.float32)


def _product(
    a: Value, a_scale: Value, a_zero: Value, b: Value, b_scale: Value, b_zero: Value, scale: Value, zero_point: Value
) -> Value:
    real = mul(dequantize_linear(a, a_scale, a_zero), dequantize_linear(b, b_scale, b_zero))
    return add(div(real, scale), zero_point)


def _binary(
    steps: Callable[..., Value],
    a: Value,
    a_scale: Value,
    a_zero: Value | None,
    b: Value,
    b_scale: Value,
    b_zero: Value | None,
    scale: Value,
    zero_point: Value | None = None,
) -> Value:
    """Unlike QuantizeLinear, these add the zero point before they round, which decides the way that halves go."""
    zero = Value.of(0, a.dtype)
    unrounded = steps(a, a_scale, a_zero or zero, b, b_scale, b_zero or zero, scale, zero_point or zero)
    return rounded(unrounded, None, a.dtype).with_quant(grid((), a.dtype, scale, zero_point, 0))


OPS.op("com.microsoft.QLinearAdd")(partial(_binary, _sum))
OPS.op("com.microsoft.QLinearMul")(partial(_binary, _product))
OPS.op("com.microsoft.QLinearSigmoid")(partial(_through_floats, partial(unary, "sigmoid")))


@OPS.op("com.microsoft.QLinearLeakyRelu")
def leaky_relu(*inputs: Value, alpha: float = 0.01) -> Value:
    return _through_floats(partial(unary, "leaky_relu", slope=alpha), *inputs)


@OPS.op("com.microsoft.QLinearSoftmax")
def softmax_(
    x: Value,
    x_scale: Value,
    x_zero: Value | None,
    scale: Value,
    zero_point: Value,
    *,
    opset: int,
    axis: int | None = None,
) -> Value:
    """onnxruntime rounds the number of steps from 0 to 1 down, which makes it 254 for a float32 scale of 1/255."""
    real = dequantize_linear(x, x_scale, x_zero)
    if opset >= 13:
        shares = softmax(real, -1 if axis is None else axis)
    else:
        shares = over_the_rest(softmax, real, axis=1 if axis is None else axis)
    codes = rounded(mul(shares, unary("floor", div(1, scale))), zero_point, x.dtype)
    return codes.with_quant(grid((), x.dtype, scale, zero_point, 0))


@OPS.op("com.microsoft.QLinearGlobalAveragePool")
def global_pool(*inputs: Value, channels_last: int = 0) -> Value:
    return _through_floats(partial(in_layout, global_average_pool, channels_last), *inputs)


@OPS.op("com.microsoft.QLinearAveragePool", reading=WINDOW)
def pool(*inputs: Value, node: Node, ceil_mode: int = 0, channels_last: int = 0, count_include_pad: int = 0) -> Value:
    function = partial(average_pool, node=node, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    return _through_floats(partial(in_layout, function, channels_last), *inputs)


@OPS.op("com.microsoft.QLinearConcat")
def concat(scale: Value, zero_point: Value, *triples: Value, axis: int) -> Value:
    parts = [dequantize_linear(*triples[start : start + 3]) for start in range(0, len(triples), 3)]
    return quantize_linear(move.concat(parts, axis), scale, zero_point)


@OPS.op("com.microsoft.QLinearWhere")
def where(condition: Value, *inputs: Value) -> Value:
    real = select(condition, dequantize_linear(*inputs[:3]), dequantize_linear(*inputs[3:6]))
    return quantize_linear(real, *inputs[6:])


@OPS.op("com.microsoft.QGemm")
def gemm(
    a: Value,
    a_scale: Value,
    a_zero: Value | None,
    b: Value,
    b_scale: Value,
    b_zero: Value | None,
    bias: Value | None = None,
    scale: Value | None = None,
    zero_point: Value | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    a, b = (move.move_axis(x, 0, 1) if swap else x for x, swap in ((a, transA), (b, transB)))
    sums, factor = affine(mat_mul_integer(a, b, a_zero, b_zero), None, bias), mul(scaled(a_scale, alpha), b_scale)
    return requantized(sums, factor, scale, zero_point) if scale and zero_point else mul(cast(sums, np.float32), factor)


@OPS.op("com.microsoft.MatMulIntegerToFloat")
def mat_mul_to_float(
    a: Value,
    b: Value,
    a_scale: Value,
    b_scale: Value,
    a_zero: Value | None = None,
    b_zero: Value | None = None,
    bias: Value | None = None,
) -> Value:
    sums = cast(mat_mul_integer(a, b, a_zero, b_zero), np.float32)
    return cast(affine(sums, mul(cast(a_scale, np.float32), b_scale), bias), a_scale.dtype)


@OPS.op("com.microsoft.DynamicQuantizeMatMul")
def dynamic_mat_mul(
    a: Value, b: Value, b_scale: Value, b_zero: Value | None = None, bias: Value | None = None
) -> Value:
    integers, a_scale, a_zero = dynamic_quantize_linear(a)
    return mat_mul_to_float(integers, b, a_scale, b_scale, a_zero, b_zero, bias)


@OPS.op("com.microsoft.QLinearConv", reading=WINDOW)
def conv(x: Value, *rest: Value, node: Node, channels_last: int = 0, group: int = 1) -> Value:
    return in_layout(lambda image: qlinear_conv(image, *rest, node=node, group=group), channels_last, x)


@OPS.op("com.microsoft.NhwcMaxPool", reading=WINDOW)
def nhwc_max_pool(x: Value, *, node: Node, ceil_mode: int = 0) -> Value:
    return in_layout(lambda image: max_pool(image, node=node, ceil_mode=ceil_mode)[0], True, x)


@OPS.op("com.microsoft.QAttention")
def attention(
    x: Value,
    weights: Value,
    bias: Value,
    x_scale: Value,
    weight_scale: Value,
    padding: Value | None = None,
    x_zero: Value | None = None,
    weight_zero: Value | None = None,
    past: Value | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Value]:
    return joined_attention(
        mat_mul_to_float(x, weights, x_scale, weight_scale, x_zero, weight_zero, bias),
        padding,
        past,
        num_heads=num_heads,
        do_rotary=do_rotary,
        mask_filter_value=mask_filter_value,
        past_present_share_buffer=past_present_share_buffer,
        scale=scale,
        unidirectional=unidirectional,
    )


@OPS.op("com.microsoft.QEmbedLayerNormalization")
def embed(ids: Value, segment_ids: Value | None, *rest: Value | None, epsilon: float = 1e-12) -> list[Value]:
    """The rest are five tables of integers, the mask, the tables' scales and their zero points."""
    words, places, segments, scale, shift = (
        table and step and dequantize_linear(table, step, zero_point)
        for table, step, zero_point in zip(rest[:5], rest[6:11], rest[11:], strict=True)
    )
    if not (words and places and scale and shift):
        raise ShapeError("one of its tables or scales is left out")
    return embed_layer_normalization(ids, segment_ids, words, places, segments, scale, shift, rest[5], epsilon=epsilon)
