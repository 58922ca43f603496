"""Convolutions. Images are channels-last; the primitives take them as channels-first views."""

from collections.abc import Callable
from functools import partial

import numpy as np

from runtime.errors import ShapeError, Unsupported
from runtime.formats.tflite.ops.operands import as_multiplied, multipliers, real_weights, sum_type
from runtime.formats.tflite.ops.results import from_sums, fused_limits
from runtime.formats.tflite.ops.table import OPS
from runtime.model import Node
from runtime.primitives import conv, move
from runtime.primitives.fixed_point import rounding_short, rounding_twice
from runtime.primitives.quantize import centred
from runtime.primitives.window import Window
from runtime.value import Shape, Value, is_float, show_shape


def window_of(node: Node, kernel: Shape, sizes: Shape) -> Window:
    """The op's window over an image of `sizes`."""
    attrs = node.op.attrs
    if attrs.get("padding") not in ("SAME", "VALID"):
        raise Unsupported(f"its padding is {attrs.get('padding', 'not given')}")
    if len(sizes) != len(kernel):
        raise ShapeError(f"it needs an input of {len(kernel) + 2} axes, but this one has {len(sizes) + 2}")
    strides = [attrs[name] for name in ("stride_d", "stride_h", "stride_w")[-len(kernel) :]]
    dilations = [attrs.get(name, 1) for name in ("dilation_d_factor", "dilation_h_factor", "dilation_w_factor")]
    window = Window.of(kernel, strides, dilations[-len(kernel) :])
    return window.same(sizes) if attrs["padding"] == "SAME" else window


@OPS.op("CONV_2D")
def conv_2d(x: Value, weights: Value, bias: Value | None = None, *, node: Node) -> Value:
    groups = max(x.shape[-1] // weights.shape[-1], 1)
    slide = partial(conv.conv, window=window_of(node, weights.shape[1:-1], x.shape[1:-1]), groups=groups)
    one_scale = weights.quant is not None and np.ptp(weights.quant.scale) == 0
    return _convolve(slide, x, weights, bias, node, order=(0, 3, 1, 2), symmetric=bool(one_scale) and groups == 1)


@OPS.op("DEPTHWISE_CONV_2D")
def depthwise_conv_2d(x: Value, weights: Value, bias: Value | None = None, *, node: Node) -> Value:
    """`depth_multiplier` is redundant, and LiteRT too goes by the shapes."""
    slide = partial(conv.conv, window=window_of(node, weights.shape[1:-1], x.shape[1:-1]), groups=x.shape[-1])
    return _convolve(slide, x, weights, bias, node, order=(3, 0, 1, 2), output_axis=3)


@OPS.op("CONV_3D")
def conv_3d(x: Value, weights: Value, bias: Value | None = None, *, node: Node) -> Value:
    slide = partial(conv.conv, window=window_of(node, weights.shape[:3], x.shape[1:-1]))
    return _convolve(slide, x, weights, bias, node, order=(4, 3, 0, 1, 2), output_axis=4)


@OPS.op("TRANSPOSE_CONV")
def transpose_conv(shape: Value, weights: Value, x: Value, bias: Value | None = None, *, node: Node) -> Value:
    spread = _spreading(node, weights.shape[1:-1], shape.ints()[1:-1])
    return _convolve(spread, x, weights, bias, node, order=(3, 0, 1, 2))


@OPS.op("CONV_3D_TRANSPOSE")
def conv_3d_transpose(shape: Value, weights: Value, x: Value, bias: Value | None = None, *, node: Node) -> Value:
    spread = _spreading(node, weights.shape[:3], shape.ints()[1:-1])
    return _convolve(spread, x, weights, bias, node, order=(4, 3, 0, 1, 2), output_axis=3)


@OPS.op("Convolution2DTransposeBias")
def mediapipe_transpose_conv(x: Value, weights: Value, bias: Value, *, node: Node) -> Value:
    """No input gives the output's shape, so the file's holds. At another size, the input's own SAME padding is cut."""
    kernel, declared = weights.shape[1:-1], node.output().shape
    if declared and None not in declared and node.model.tensors[node.op.reads[0]].shape == x.shape:
        spread = _spreading(node, kernel, tuple(size or 0 for size in declared[1:-1]))
    else:
        spread = partial(conv.conv_transpose, window=window_of(node, kernel, x.shape[1:-1]))
    return _convolve(spread, x, weights, bias, node, order=(3, 0, 1, 2))


def _spreading(node: Node, kernel: Shape, sizes: Shape) -> Callable[..., Value]:
    """The padding is that of the convolution which leads from the output back to the input."""
    return partial(conv.conv_transpose, window=window_of(node, kernel, sizes), sizes=sizes)


def _convolve(
    slide: Callable[..., Value],
    x: Value,
    weights: Value,
    bias: Value | None,
    node: Node,
    *,
    order: Shape,
    output_axis: int = 0,
    symmetric: bool = False,
) -> Value:
    """`order` takes the weights to the primitive's axes. `symmetric` is for dynamic-range kernels."""
    if bias is not None and bias.size != weights.shape[output_axis]:
        raise ShapeError(f"a bias of {show_shape(bias.shape)} does not fit a filter of {show_shape(weights.shape)}")
    if is_float(x.dtype):
        image = move.channels_first(as_multiplied(x, weights, range(1, x.rank), symmetric=symmetric))
        filters = move.transpose(real_weights(weights), order)
        return move.channels_last(slide(image, filters, bias, limits=fused_limits(node)))
    dtype = sum_type(x, bias, node)
    sums = slide(move.channels_first(centred(x)), move.transpose(centred(weights), order), bias, dtype=dtype)
    rounding = rounding_short if dtype == np.int64 else rounding_twice
    return from_sums(move.channels_last(sums), rounding(multipliers(x, weights, output_axis, node)), node)
