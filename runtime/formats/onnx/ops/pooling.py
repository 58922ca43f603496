"""Pooling."""

import math

from runtime.errors import Unsupported
from runtime.formats.onnx.ops.convolution import WINDOW, window_of
from runtime.formats.onnx.ops.table import OPS
from runtime.model import Node
from runtime.primitives import create, index, move, pool
from runtime.primitives.conv import spread
from runtime.primitives.elementwise import binary, unary
from runtime.primitives.reduce import reduce
from runtime.value import Value


@OPS.op("MaxPool", reading=WINDOW)
def max_pool(x: Value, *, node: Node, ceil_mode: int = 0, storage_order: int = 0) -> list[Value]:
    window, ceil = window_of(node, x.shape[2:]), bool(ceil_mode)
    results = [pool.max_pool(x, window, ceil=ceil).with_quant(x.quant if x.quant and x.quant.scale.size == 1 else None)]
    if any(tensor is not None for tensor in node.op.outputs[1:]):
        results.append(pool.max_pool_indices(x, window, ceil=ceil, column_major=bool(storage_order)))
    return results


@OPS.op("AveragePool", reading=WINDOW)
def average_pool(x: Value, *, node: Node, ceil_mode: int = 0, count_include_pad: int = 0) -> Value:
    window = window_of(node, x.shape[2:])
    overhangs = ceil_mode and window.output(x.shape[2:], ceil=True) != window.output(x.shape[2:])
    if count_include_pad and overhangs and max(window.dilations) > 1:
        raise Unsupported("the standard and onnxruntime disagree on the divisor of a dilated window past the padding")
    return pool.average_pool(x, window, count="padded" if count_include_pad else "image", ceil=bool(ceil_mode))


@OPS.op("LpPool", reading=WINDOW)
def lp_pool(x: Value, *, node: Node, ceil_mode: int = 0, p: int = 2) -> Value:
    sums = pool.sum_pool(binary("pow", unary("abs", x), p), window_of(node, x.shape[2:]), ceil=bool(ceil_mode))
    return binary("pow", sums, 1 / p)


@OPS.op("GlobalAveragePool")
def global_average_pool(x: Value) -> Value:
    return reduce("mean", x, range(2, x.rank), keep=True)


@OPS.op("GlobalMaxPool")
def global_max_pool(x: Value) -> Value:
    return reduce("max", x, range(2, x.rank), keep=True)


@OPS.op("GlobalLpPool")
def global_lp_pool(x: Value, *, p: int = 2) -> Value:
    return binary("pow", reduce("sum", binary("pow", unary("abs", x), p), range(2, x.rank), keep=True), 1 / p)


@OPS.op("MaxUnpool", reading=("kernel_shape", "pads", "strides"))
def max_unpool(x: Value, indices: Value, output_shape: Value | None = None, *, node: Node) -> Value:
    window = window_of(node, x.shape[2:])
    parts = zip(spread(x.shape[2:], window), window.before, window.after, strict=True)
    shape = output_shape.ints() if output_shape else (*x.shape[:2], *(size - a - b for size, a, b in parts))
    zeros = create.full((math.prod(shape),), 0, x.dtype)
    return move.reshape(index.scatter_elements(zeros, move.reshape(indices, [-1]), move.reshape(x, [-1]), 0), shape)
