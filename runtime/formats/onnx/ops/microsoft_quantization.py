"""The ops that onnxruntime's quantisers write, in the domain com.microsoft."""

from collections.abc import Callable
from functools import partial

import numpy as np

from runtime.errors import Unsupported
from runtime.formats.onnx.ops.convolution import WINDOW
from runtime.formats.onnx.ops.matmul import scaled
from runtime.formats.onnx.ops.normalization import over_the_rest
from runtime.formats.onnx.ops.pooling import average_pool, global_average_pool
from runtime.formats.onnx.ops.quantization import (
    dequantize_linear,
    dynamic_quantize_linear,
    mat_mul_integer,
    quantize_linear,
    requantized,
)
from runtime.formats.onnx.ops.table import OPS
from runtime.model import Node
from runtime.primitives import create, move
from runtime.primitives.bits import split_bytes
from runtime.primitives.elementwise import binary, cast, mul, select, sub, unary
from runtime.primitives.index import gather
from runtime.primitives.matmul import matmul
from runtime.primitives.normalize import affine, softmax
from runtime.value import Value


def _like(real: Value, x: Value, scale: Value, zero_point: Value | None) -> Value:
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
    return _like(function(dequantize_linear(x, x_scale, x_zero)), x, scale, zero_point)


def _binary(
    name: str,
    a: Value,
    a_scale: Value,
    a_zero: Value | None,
    b: Value,
    b_scale: Value,
    b_zero: Value | None,
    scale: Value,
    zero_point: Value | None = None,
) -> Value:
    real = binary(name, dequantize_linear(a, a_scale, a_zero), dequantize_linear(b, b_scale, b_zero))
    return _like(real, a, scale, zero_point)


OPS.op("com.microsoft.QLinearAdd")(partial(_binary, "add"))
OPS.op("com.microsoft.QLinearMul")(partial(_binary, "mul"))
OPS.op("com.microsoft.QLinearSigmoid")(partial(_through_floats, partial(unary, "sigmoid")))


@OPS.op("com.microsoft.QLinearLeakyRelu")
def leaky_relu(*inputs: Value, alpha: float = 0.01) -> Value:
    return _through_floats(partial(unary, "leaky_relu", slope=alpha), *inputs)


@OPS.op("com.microsoft.QLinearSoftmax")
def softmax_(*inputs: Value, opset: int, axis: int = -1) -> Value:
    return _through_floats(partial(softmax if opset >= 13 else partial(over_the_rest, softmax), axis=axis), *inputs)


@OPS.op("com.microsoft.QLinearGlobalAveragePool")
def global_pool(*inputs: Value, channels_last: int = 0) -> Value:
    return _through_floats(partial(_pooled, global_average_pool, channels_last), *inputs)


@OPS.op("com.microsoft.QLinearAveragePool", reading=WINDOW)
def pool(*inputs: Value, node: Node, ceil_mode: int = 0, channels_last: int = 0, count_include_pad: int = 0) -> Value:
    function = partial(average_pool, node=node, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    return _through_floats(partial(_pooled, function, channels_last), *inputs)


def _pooled(function: Callable[[Value], Value], channels_last: int, x: Value) -> Value:
    return move.channels_last(function(move.channels_first(x))) if channels_last else function(x)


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
    a, b = (move.move_axis(x, 0, 1) if turned else x for x, turned in ((a, transA), (b, transB)))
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


# accuracy_level lets an engine lower the precision of the product; it does not have to.
@OPS.op("com.microsoft.MatMulNBits", ignoring=("accuracy_level",))
def mat_mul_n_bits(
    a: Value,
    packed: Value,
    scales: Value,
    zero_points: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
) -> Value:
    if groups:
        raise Unsupported("opscope does not support its g_idx")
    blocks = -(-K // block_size)
    codes = cast(move.reshape(split_bytes(packed, bits), (N, blocks, block_size)), scales.dtype)
    offsets = move.reshape(zero_points, (N, -1)) if zero_points else Value.of([[1 << bits - 1]], scales.dtype)
    if offsets.dtype == np.uint8:
        offsets = move.slice_axis(split_bytes(offsets, bits), 1, 0, blocks)
    weights = mul(sub(codes, move.unsqueeze(offsets, [2])), move.reshape(scales, (N, blocks, 1)))
    return affine(matmul(a, move.slice_axis(move.flatten(weights, 1), 1, 0, K), transpose_b=True), None, bias)


@OPS.op("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(
    table: Value,
    indices: Value,
    scales: Value,
    zero_points: Value | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    if table.rank != 2 or gather_axis not in (0, -2) or quantize_axis not in (1, -1):
        raise Unsupported("opscope supports it only on a matrix whose rows are gathered and quantised")
    rows, row_scales = gather(table, indices), gather(scales, indices)
    offsets = zero_points and gather(zero_points, indices)
    if table.dtype == np.uint8:  # the codes share bytes, and centre on half their range
        middle = create.full(row_scales.shape, 1 << bits - 1, np.uint8)
        rows = split_bytes(rows, bits)
        offsets = move.slice_axis(split_bytes(offsets, bits), -1, 0, scales.shape[1]) if offsets else middle
    return dequantize_linear(rows, row_scales, offsets, axis=-1, block_size=block_size)
