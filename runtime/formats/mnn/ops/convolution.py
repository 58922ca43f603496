"""Convolutions, and the other products with a matrix."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from runtime.errors import ShapeError, Unsupported
from runtime.formats.mnn.ops.common import as_nchw, like
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.storage import absent
from runtime.formats.mnn.types import FLOAT
from runtime.formats.mnn.weights import DEPTHWISE, filter_shape
from runtime.layout import channel_axis
from runtime.model import Node
from runtime.primitives import move
from runtime.primitives.conv import conv, conv_transpose, spread
from runtime.primitives.core import Limits
from runtime.primitives.elementwise import add, cast, clip, mul, unary
from runtime.primitives.matmul import matmul
from runtime.primitives.quantize import dequantize
from runtime.primitives.window import Window
from runtime.value import Shape, Value, is_float, show_shape


def window_of(attrs: Mapping[str, Any], kernel: Shape | None = None) -> Window:
    """With the padding that the file states. `pads` lists every axis's start and then every end, if it has ends."""
    if "kernelX" in attrs:
        stated, strides, dilations, pads = (
            (attrs[f"{name}Y"], attrs[f"{name}X"]) for name in ("kernel", "stride", "dilate", "pad")
        )
    else:
        stated, strides, dilations, pads = attrs["kernels"], attrs["strides"], attrs["dilates"], (0, 0)
    edges, axes = attrs.get("pads") or pads, len(stated)
    return Window.of(kernel or stated, strides, dilations, edges[:axes], edges[axes:])


def sliding(attrs: Mapping[str, Any], sizes: Shape, kernel: Shape | None = None) -> Window:
    window = window_of(attrs, kernel)
    if attrs["padMode"] == "SAME":
        return window.same(sizes)
    return window.padded_by([0] * len(sizes)) if attrs["padMode"] == "VALID" else window


def limits_of(attrs: Mapping[str, Any]) -> Limits:
    return (0, 6) if attrs["relu6"] else (0, None) if attrs["relu"] else (None, None)


def _image(x: Value, attrs: Mapping[str, Any]) -> Value:
    """Channels first. The engine reads a missing spatial axis as size 1."""
    axes = len(attrs.get("kernels", "YX"))
    x = as_nchw(x if is_float(x.dtype) else cast(dequantize(x), FLOAT).with_layout(x.layout))
    return move.reshape(x, x.shape + (1,) * (axes + 2 - x.rank)) if 2 <= x.rank < axes + 2 else x


def _like_input(result: Value, x: Value) -> Value:
    """In x's layout, and without the axes that `_image` added."""
    return like(result if result.rank == x.rank else move.squeeze(result, range(x.rank, result.rank)), x)


def _filter(node: Node, channels: int, given: tuple[Value, ...]) -> tuple[Value, Value | None]:
    """The weights and bias, which are inputs or are stored in the op."""
    if len(given) > 2:
        raise Unsupported("it has more inputs than an image, a filter and a bias")
    if given:
        return given[0], given[1] if len(given) > 1 else None
    if "weight" in node.weights:
        return node.weights["weight"], node.weights.get("bias")
    shape = filter_shape(node.op.type, {**node.op.attrs, "inputCount": channels}, None)
    return Value(shape, FLOAT, absent(shape)), None


@OPS.op("Convolution", "ConvolutionDepthwise", "Convolution3D")
def convolution(x: Value, *given: Value, node: Node, group: int, quantScale: float | None = None) -> Value:
    """With `quantScale`, from MNN's oldest quantiser, the input is first scaled and rounded to integers."""
    attrs, channels = node.op.attrs, x.shape[channel_axis(x.shape, x.layout)]
    weight, bias = _filter(node, channels, given)
    groups = weight.shape[0] // max(weight.shape[0] // channels, 1) if node.op.type in DEPTHWISE else group
    if quantScale is not None:
        x = clip(unary("round_away", mul(x, quantScale)), attrs["aMin"], attrs["aMaxOrBits"]).with_layout(x.layout)
    return convolved(x, weight, bias, attrs, groups)


def convolved(x: Value, weight: Value, bias: Value | None, attrs: Mapping[str, Any], groups: int) -> Value:
    image = _image(x, attrs)
    window = sliding(attrs, image.shape[2:], weight.shape[2:])
    return _like_input(conv(image, weight, bias, window, groups=groups, limits=limits_of(attrs)), x)


@OPS.op("Deconvolution", "DeconvolutionDepthwise", "ConvTranspose3D")
def deconvolution(
    x: Value, *given: Value, node: Node, group: int, padMode: str, hasOutputShape: bool, outPads: Shape = ()
) -> Value:
    image = _image(x, node.op.attrs)
    weight, bias = _filter(node, image.shape[1], given[:-1] if hasOutputShape else given)
    window = window_of(node.op.attrs, weight.shape[2:])
    if image.rank != weight.rank:
        raise ShapeError(f"a filter of {show_shape(weight.shape)} cannot slide over {show_shape(x.shape)}")
    full = spread(image.shape[2:], window)
    if hasOutputShape and min(stated := given[-1].ints()[1 : image.rank - 1]) > 0:
        sizes = stated
    elif padMode == "SAME":
        sizes = tuple(size * step for size, step in zip(image.shape[2:], window.strides, strict=True))
    else:
        parts = zip(full, window.before, window.after, outPads or (0,) * len(full), strict=False)
        sizes = tuple(size - before - after + extra for size, before, after, extra in parts)
    if padMode == "SAME":
        window = replace(
            window, before=tuple(max(whole - kept, 0) // 2 for whole, kept in zip(full, sizes, strict=True))
        )
    groups = weight.shape[0] if node.op.type in DEPTHWISE else group
    result = conv_transpose(image, weight, bias, window, groups=groups, sizes=sizes, limits=limits_of(node.op.attrs))
    return _like_input(result, x)


@OPS.op("InnerProduct")
def inner_product(x: Value, *, node: Node) -> Value:
    rows = move.flatten(as_nchw(x), 1)
    weight, bias = _filter(node, rows.shape[1], ())
    product = mat_mul(rows, weight, bias, transposeB=True)
    return like(move.reshape(product, product.shape + (1,) * (x.rank - 2)), x)


@OPS.op("MatMul")
def mat_mul(
    a: Value, b: Value, bias: Value | None = None, *, transposeA: bool = False, transposeB: bool = False
) -> Value:
    product = matmul(a, b, transpose_a=transposeA, transpose_b=transposeB)
    if bias is not None and bias.size not in (1, *product.shape[-1:]):
        raise ShapeError(f"a bias of {show_shape(bias.shape)} does not fit a product of {show_shape(product.shape)}")
    return product if bias is None else add(product, move.reshape(bias, (-1,)))


@OPS.op("BatchMatMul")
def batch_mat_mul(a: Value, b: Value, bias: Value | None = None, *, adjX: bool = False, adjY: bool = False) -> Value:
    return mat_mul(a, b, bias, transposeA=adjX, transposeB=adjY)
