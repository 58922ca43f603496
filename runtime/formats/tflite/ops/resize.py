"""Resizing images."""

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.tflite.ops.table import OPS
from runtime.model import Trait
from runtime.primitives import index
from runtime.primitives.create import arange
from runtime.primitives.elementwise import add, cast, clip, mul, unary
from runtime.primitives.resize import AxisMapping, resize
from runtime.value import Value, is_float, show_shape


@OPS.op("RESIZE_BILINEAR", traits=Trait.RESIZES)
def resize_bilinear(x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Value:
    axes = []
    for axis, count, span, gaps in _spans(x, size, align_corners):
        if x.dtype.kind == "i":  # signed kernels place their samples in 1024ths of a pixel
            parts = (1024 * span + gaps // 2) // gaps
            step, half = parts / 1024, parts // 2 / 1024
        else:
            step, half = span / gaps, span / gaps / 2
        axes.append(AxisMapping(axis, count, step, half - 0.5 if half_pixel_centers else 0.0))
    if is_float(x.dtype):
        return resize(x, axes, "linear")
    return cast(unary("round_away", resize(cast(x, np.float64), axes, "linear")), x.dtype)


@OPS.op("RESIZE_NEAREST_NEIGHBOR", traits=Trait.RESIZES)
def resize_nearest(x: Value, size: Value, *, align_corners: bool = False, half_pixel_centers: bool = False) -> Value:
    """The places are worked out in float32, as the kernel's are: one that falls just short takes another pixel."""
    for axis, count, span, gaps in _spans(x, size, align_corners):
        places = mul(add(arange(0, count, 1, np.float32), 0.5 * half_pixel_centers), span / gaps)
        nearest = clip(unary("round_away" if align_corners else "floor", places), 0, x.shape[axis] - 1)
        x = index.gather(x, cast(nearest, np.int32), axis)
    return x


def _spans(x: Value, size: Value, align_corners: bool) -> list[tuple[int, int, int, int]]:
    """For height and width: the axis, its new size, and how many input pixels go with how many output pixels."""
    sizes = size.ints()
    if x.rank != 4 or len(sizes) != 2 or min(sizes) < 1:
        raise ShapeError(f"{show_shape(x.shape)} cannot be resized to {show_shape(sizes)}")
    ends = [int(align_corners and count > 1) for count in sizes]
    return [(axis, sizes[axis - 1], x.shape[axis] - end, sizes[axis - 1] - end) for axis, end in enumerate(ends, 1)]
