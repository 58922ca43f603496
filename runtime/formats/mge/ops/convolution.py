"""Convolutions in every layout."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.mge.layouts import LAYOUTS, pack, unpack
from runtime.formats.mge.ops.common import converted, summed
from runtime.formats.mge.ops.elementwise import MODES
from runtime.formats.mge.ops.table import OPS
from runtime.model import Node
from runtime.primitives import create, move
from runtime.primitives.conv import conv, conv_transpose
from runtime.primitives.elementwise import add, mul
from runtime.primitives.matmul import matmul
from runtime.primitives.quantize import dequantize
from runtime.primitives.remap import remap
from runtime.primitives.window import Window
from runtime.value import Shape, Value, show_shape

# The axes of a stored filter, by format and rank: g is the group, o and i are output and input channels, and each
# capital is the lane within a block of its small letter.
_FILTER_AXES = {
    "NCHW": {4: "oihw", 5: "goihw"},
    "NCDHW": {5: "oidhw", 6: "goidhw"},
    "NHWC": {4: "ohwi", 5: "gohwi"},
    "NCHW4": {5: "oihwI", 6: "goihwI"},
    "NCHW44": {5: "ohwiO", 6: "oihwIO", 7: "goihwIO"},
    "NCHW88": {5: "ohwiO", 6: "oihwIO", 7: "goihwIO"},
    "NCHW44_DOT": {5: "ohwiO", 6: "oihwOI", 7: "goihwOI"},
}
_PACKED_DEPTHWISE = "goihwG"


def _plain_filter(stored: Value, attrs: Mapping[str, Any]) -> tuple[Value, int]:
    """A filter as (out, in / groups, *kernel), and its number of groups."""
    format, grouped = attrs["format"], attrs["sparse"] == "GROUP"
    axes = _FILTER_AXES[format].get(stored.rank, "")
    if grouped and axes.startswith("oihw") and stored.rank == 6:
        axes = _PACKED_DEPTHWISE
    if not axes or grouped != ("g" in axes):
        raise ShapeError(f"{show_shape(stored.shape)} is not a {attrs['sparse']} filter in the {format} format")
    sizes = dict(zip(axes, stored.shape, strict=True))
    groups, inputs = (sizes.get(block, 1) * sizes.get(block.upper(), 1) for block in "gi")
    plain = stored
    if (order := [axes.index(axis) for axis in "gGoOiIdhw" if axis in axes]) != sorted(order):
        plain = move.transpose(plain, order)
    if len(axes) > 2 + len(kernel := [sizes[axis] for axis in "dhw" if axis in axes]):
        plain = move.reshape(plain, (-1, inputs, *kernel))
    return move.flip(plain, range(2, plain.rank)) if attrs["mode"] == "CONVOLUTION" else plain, groups


def _sums(slide: Callable[..., Value], x: Value, stored: Value, attrs: Mapping[str, Any]) -> Value:
    """A convolution before its bias, in the op's own format."""
    weight, groups = _plain_filter(stored, attrs)
    window = Window.of(weight.shape[2:], attrs["stride"], attrs["dilate"], attrs["pad"])
    product = partial(slide, bias=None, window=window, groups=groups)
    return pack(summed(product, unpack(x, attrs["format"]), weight), attrs["format"])


def _stored(y: Value, node: Node) -> Value:
    return converted(y, node.output()).with_layout(LAYOUTS[node.op.attrs["format"]])


@OPS.op("Convolution", "Convolution3D")
def convolution(x: Value, weight: Value, *, node: Node) -> Value:
    return _stored(_sums(conv, x, weight, node.op.attrs), node)


@OPS.op("ConvBiasForward", "BatchConvBiasForward")
def conv_bias(
    x: Value, weight: Value, bias: Value | None = None, z: Value | None = None, *, nonlineMode: str, node: Node
) -> Value:
    """The batched form has a filter for each image."""
    if node.op.type == "BatchConvBiasForward":
        pairs = zip(move.split_evenly(x, 0, x.shape[0]), move.unstack(weight, 0), strict=True)
        y = move.concat([_sums(conv, image, own, node.op.attrs) for image, own in pairs], 0)
    else:
        y = _sums(conv, x, weight, node.op.attrs)
    if bias is not None and bias.size:  # a quantised bias has the scale of the sums, and is added exactly
        y = add(y, converted(bias, y)).with_quant(y.quant)
    if z is not None and z.size:
        y = add(dequantize(y), dequantize(z))
    if nonlineMode != "IDENTITY":
        y = MODES[nonlineMode](dequantize(y))
    return _stored(y, node)


@OPS.op("ConvolutionBackwardData", "Convolution3DBackwardData")
def deconvolution(weight: Value, x: Value, like: Value | None = None, *, format: str, node: Node) -> Value:
    """`like` gives only the shape of the result."""
    sizes = unpack(like.without_data(), format).shape[2:] if like else None
    return _stored(_sums(partial(conv_transpose, sizes=sizes), x, weight, node.op.attrs), node)


@OPS.op("DeformableConvForward")
def deformable_convolution(
    x: Value, stored: Value, offsets: Value, mask: Value, *, pad: Shape, stride: Shape, dilate: Shape, node: Node
) -> Value:
    """Each tap of each window is read at its own (down, across) offset, and weighted by the mask."""
    weight, groups = _plain_filter(stored, node.op.attrs)
    kernel, (n, _, *area) = weight.shape[2:], x.shape
    sizes = Window.of(kernel, stride, dilate, pad).output(tuple(area))
    shifts = move.unstack(move.reshape(offsets, (-1, *kernel, 2, *sizes)), 3)

    def places(axis: int) -> Value:
        taps = move.reshape(create.arange(0, kernel[axis], 1, np.float32), (-1,) + (1,) * (3 - axis))
        cells = move.reshape(create.arange(0, sizes[axis], 1, np.float32), (-1,) + (1,) * (1 - axis))
        return add(add(mul(taps, dilate[axis]), add(mul(cells, stride[axis]), -pad[axis])), shifts[axis])

    images = move.reshape(x, (shifts[0].shape[0], -1, *area))  # one for each group of offsets
    taps = mul(remap(images, places(0), places(1), "constant"), move.reshape(mask, (-1, 1, *kernel, *sizes)))
    columns = move.reshape(taps, (n, groups, -1, sizes[0] * sizes[1]))
    filters = move.reshape(weight, (groups, weight.shape[0] // groups, -1))
    return move.reshape(matmul(filters, columns), (n, -1, *sizes))
