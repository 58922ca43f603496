"""Pooling in every layout."""

from functools import partial

from runtime.errors import ShapeError, Unsupported
from runtime.formats.mge.layouts import pack, unpack
from runtime.formats.mge.ops.common import blended
from runtime.formats.mge.ops.table import OPS
from runtime.primitives.pool import average_pool, max_pool
from runtime.primitives.window import Window
from runtime.value import Shape, Value, is_float, show_shape


@OPS.op("Pooling")
def pooling(x: Value, *, mode: str, pad: Shape, stride: Shape, window: Shape, format: str) -> Value:
    return pack(_pooled(unpack(x, format), mode, Window.of(window, stride, before=pad)), format)


@OPS.op("AdaptivePooling")
def adaptive_pooling(x: Value, target: Value, *, mode: str, format: str) -> Value:
    """Every window has one size and one stride, unlike PyTorch's."""
    image, sizes = unpack(x, format), target.ints()
    pairs = list(zip(image.shape[2:], sizes, strict=True))
    if not all(0 < size <= length for length, size in pairs):
        raise ShapeError(f"{show_shape(image.shape[2:])} cannot be pooled to {show_shape(sizes)}")
    kernel = [length - (size - 1) * (length // size) for length, size in pairs]
    return pack(_pooled(image, mode, Window.of(kernel, [length // size for length, size in pairs])), format)


def _pooled(x: Value, mode: str, window: Window) -> Value:
    if mode == "MAX":
        return max_pool(x, window).with_quant(x.quant)
    if not is_float(x.dtype) and x.quant is None:
        raise Unsupported(f"opscope does not average plain {x.dtype}")
    return blended(partial(average_pool, window=window, count="window" if mode == "AVERAGE" else "image"), x)
