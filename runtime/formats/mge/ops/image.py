"""Resizing, warping and colour conversion."""

from functools import partial

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.mge.layouts import pack, unpack
from runtime.formats.mge.ops.common import blended
from runtime.formats.mge.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Trait
from runtime.primitives import create, move
from runtime.primitives.elementwise import add, cast, clip, div, mul, unary
from runtime.primitives.index import gather
from runtime.primitives.matmul import matmul
from runtime.primitives.remap import Border, remap
from runtime.primitives.resize import Mode, mapping, resize
from runtime.value import Layout, Value, show_shape

_SMOOTH: dict[str, Mode] = {"LINEAR": "linear", "CUBIC": "cubic"}
_BORDERS: dict[str, Border] = {
    "REPLICATE": "edge",
    "REFLECT": "symmetric",
    "REFLECT_101": "reflect",
    "WRAP": "wrap",
    "CONSTANT": "constant",
}
_BRIGHTNESS = {"R": 0.299, "G": 0.587, "B": 0.114}
_COLOURS = {
    f"{source}2{target}": (source, target)
    for source in ("RGB", "BGR", "RGBA", "GRAY")
    for target in ("RGB", "BGR", "GRAY")
}


@OPS.op("Resize", "Resize3D", traits=Trait.RESIZES)
def resizing(x: Value, target: Value, *, imode: str, format: str, align_corners: bool = False) -> Value:
    image = unpack(x, format)
    axes = list(zip(range(2, image.rank), image.shape[2:], target.ints(), strict=True))
    if imode == "NEAREST":
        for axis, length, size in axes:  # the engine divides in float32, which can fall just short of a whole number
            places = div(create.arange(0, size, 1, np.float32), size / length)
            image = gather(image, clip(cast(places, np.int32), None, length - 1), axis)
        return pack(image.with_quant(x.quant), format)
    lines = [mapping(*each, "align_corners" if align_corners else "half_pixel") for each in axes]
    return pack(blended(partial(resize, axes=lines, mode=option("imode", imode, _SMOOTH)), image), format)


def _sampled(x: Value, rows: Value, columns: Value, imode: str, border: str, fill: float, format: str) -> Value:
    if option("imode", imode, {"LINEAR": False, "NEAREST": True}):
        rows, columns = unary("round_even", rows), unary("round_even", columns)
    fill -= x.quant.zero_point.item() if x.quant else 0
    read = partial(remap, rows=rows, columns=columns, border=option("border", border, _BORDERS), fill=fill)
    return pack(blended(read, unpack(x, format)), format)


def _like_opencv(x: Value, format: str) -> bool:
    """Photos take the engine's port of OpenCV, which interpolates only at each 32nd of a pixel."""
    return format == "NHWC" and x.shape[3] <= 3 and x.dtype in (np.float32, np.uint8)


def _snapped(places: Value, steps: int) -> Value:
    return div(unary("round_even", mul(places, steps)), steps)


def _terms(matrices: Value, target: Value, count: int) -> list[tuple[Value, Value]]:
    """For each row (a, b, c) of the matrices, a·x and b·y + c at every pixel of the result."""
    if matrices.shape[1:] != (count, 3):
        raise ShapeError(f"the matrices are {show_shape(matrices.shape)}, not N×{count}×3")
    height, width = target.ints()
    xs, ys = create.arange(0, width, 1, np.float32), move.reshape(create.arange(0, height, 1, np.float32), (-1, 1))
    rows = move.unstack(move.reshape(cast(matrices, np.float32), (-1, count, 3, 1, 1)), 1)
    return [(mul(a, xs), add(mul(b, ys), c)) for a, b, c in (move.unstack(row, 1) for row in rows)]


@OPS.op("WarpPerspective")
def warp_perspective(
    x: Value, matrices: Value, *rest: Value, imode: str, bmode: str, format: str, border_val: float
) -> Value:
    """Before the size may come the image that each matrix is for."""
    if len(rest) == 2:
        x = gather(x, rest[0]).with_quant(x.quant)
    across, down, depth = (add(*pair) for pair in _terms(matrices, rest[-1], 3))
    across, down = div(across, depth), div(down, depth)
    if imode == "LINEAR" and _like_opencv(x, format):
        across, down = _snapped(across, 32), _snapped(down, 32)
    return _sampled(x, down, across, imode, bmode, border_val, format)


@OPS.op("WarpAffine")
def warp_affine(
    x: Value, matrices: Value, target: Value, *, imode: str, border_mode: str, border_val: float, format: str
) -> Value:
    def place(terms: tuple[Value, Value]) -> Value:
        if not _like_opencv(x, format):
            return add(*terms)
        fixed_point = add(*(_snapped(term, 1024) for term in terms))
        return _snapped(add(fixed_point, 1 / 2048), 32 if imode == "LINEAR" else 1)  # halves go up

    across, down = map(place, _terms(matrices, target, 2))
    return _sampled(x, down, across, imode, border_mode, border_val, format)


@OPS.op("Remap")
def remapping(x: Value, places: Value, *, imode: str, border_type: str, format: str, scalar: float) -> Value:
    across, down = move.unstack(places, 3)
    return _sampled(x, down, across, imode, border_type, scalar, format)


@OPS.op("CvtColor")
def cvt_color(x: Value, *, mode: str) -> Value:
    source, target = option("mode", mode, _COLOURS)
    if target == "GRAY":
        weights = Value.of([[_BRIGHTNESS.get(channel, 0)] for channel in source], np.float32)
        weights = _snapped(weights, 1 << 14) if x.dtype == np.uint8 else weights  # bytes are weighed in fixed point
        return blended(lambda image: matmul(image, weights), x).with_layout(Layout.NHWC)
    order = [0 if source == "GRAY" else source.index(channel) for channel in target]
    return gather(x, Value.of(order), 3).with_layout(Layout.NHWC)
