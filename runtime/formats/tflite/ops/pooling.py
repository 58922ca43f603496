"""Pools. A quantised pool works on the integers as they are, and padding never counts."""

import numpy as np

from runtime.formats.tflite.ops.convolution import window_of
from runtime.formats.tflite.ops.results import from_real, is_quantized, output_quant
from runtime.formats.tflite.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move, pool
from runtime.primitives.elementwise import cast, clip, unary
from runtime.primitives.window import Window
from runtime.value import Value


@OPS.op("MAX_POOL_2D")
def max_pool(x: Value, *, node: Node) -> Value:
    return _activated(move.channels_last(pool.max_pool(move.channels_first(x), _window(x, node))), x, node)


@OPS.op("AVERAGE_POOL_2D")
def average_pool(x: Value, *, node: Node) -> Value:
    if not is_quantized(x):
        return from_real(_average(x, node), node)
    return _activated(cast(unary("round_away", _average(cast(x, np.float64), node)), x.dtype), x, node)


@OPS.op("L2_POOL_2D")
def l2_pool(x: Value, *, node: Node) -> Value:
    return from_real(unary("sqrt", _average(unary("square", x), node)), node)


def _window(x: Value, node: Node) -> Window:
    return window_of(node, (node.op.attrs["filter_height"], node.op.attrs["filter_width"]), x.shape[1:-1])


def _average(x: Value, node: Node) -> Value:
    return move.channels_last(pool.average_pool(move.channels_first(x), _window(x, node)))


def _activated(pooled: Value, x: Value, node: Node) -> Value:
    if not is_quantized(x):
        return from_real(pooled, node)
    quant = output_quant(node)
    return clip(pooled, quant.low, quant.high)
