"""The three ways in which an op multiplies by weights: all float, float by integer (dynamic range), all integer."""

from collections.abc import Sequence

import numpy as np

from runtime.errors import ShapeError, Unsupported
from runtime.formats.tflite.ops.results import output_scale, scales
from runtime.formats.tflite.weights import BlockWeight
from runtime.model import Node
from runtime.primitives.dynamic_range import snap_to_range
from runtime.primitives.elementwise import cast, mul
from runtime.primitives.quantize import centred
from runtime.value import Array, DType, Value, is_float


def real_weights(weights: Value) -> Value:
    """The weights of an op whose input is float."""
    if is_float(weights.dtype):
        return weights
    if weights.quant is None:
        raise Unsupported(f"its {weights.dtype} weights have no scale")
    misnamed = weights.dtype == np.uint8 and weights.quant.high == 255  # early converters' name for symmetric int8
    steps = cast(weights, np.int8) if misnamed else centred(weights)
    return mul(Value.of(weights.quant.aligned(weights.rank)[0]), steps)


def as_multiplied(x: Value, weights: Value, axes: Sequence[int], *, symmetric: bool) -> Value:
    """A float input as the kernel sees it: rounded to 8 bits if the weights are integers."""
    in_blocks = isinstance(weights.data, BlockWeight)
    if is_float(weights.dtype) and not in_blocks:
        return x
    return snap_to_range(x, axes, symmetric=symmetric and not in_blocks)


def sum_type(x: Value, bias: Value | None, node: Node) -> DType:
    if bias is not None:
        return bias.dtype
    wide = x.dtype == np.int16 and node.op.attrs.get("quantized_bias_type") != "INT32"
    return np.dtype(np.int64 if wide else np.int32)


def multipliers(x: Value, weights: Value, output_axis: int, node: Node) -> Array:
    """From a sum of products to the output's steps, for each output channel."""
    if weights.quant and weights.quant.scale.size > 1 and weights.quant.axis != output_axis:
        raise ShapeError(f"the weights have scales along axis {weights.quant.axis}, but channels along {output_axis}")
    return scales(x) * scales(weights) / output_scale(node)
