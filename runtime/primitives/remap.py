"""Reading an image at places given in pixels, with OpenCV's ways of continuing it past its edges."""

import math
from itertools import product
from typing import Literal

import numpy as np

from runtime.errors import ShapeError
from runtime.primitives.core import Kind, derive, widened
from runtime.primitives.elementwise import broadcast_shapes
from runtime.value import Array, Value, show_shape

Border = Literal["constant", "edge", "reflect", "symmetric", "wrap"]  # as numpy.pad means them

_FAR = 1 << 30  # stands in for a place that is not finite


def remap(
    x: Value, rows: Value, columns: Value, border: Border, *, fill: float = 0, images: Value | None = None
) -> Value:
    """Bilinear. x is NCHW, `rows` and `columns` broadcast to (M, *places), and the result is (M, C, *places).

    Item m is read from image m, or from `images[m]`.
    """
    count, *places = broadcast_shapes(rows.shape, columns.shape)
    if x.rank != 4 or not all(x.shape[2:]) or count != (x.shape[0] if images is None else images.size):
        raise ShapeError(f"{count} sets of places do not fit the image {show_shape(x.shape)}")

    def kernel() -> Array:
        source = np.moveaxis(widened(x.array), 1, -1)
        owners = (np.arange(count) if images is None else images.array).reshape(-1, *[1] * len(places))
        lines = (_taps(widened(at.array), size, border) for at, size in zip((rows, columns), x.shape[2:], strict=True))
        result = np.zeros((count, *places, x.shape[1]), source.dtype)
        for (row, down), (column, across) in product(*lines):
            outside = (row < 0) | (column < 0)
            result += np.where(outside[..., None], fill, source[owners, row, column]) * (down * across)[..., None]
        return np.moveaxis(result, -1, 1)

    shape = (count, x.shape[1], *places)
    operands = (x, rows, columns) if images is None else (x, rows, columns, images)
    return derive("remap", Kind.RESIZE, operands, shape, x.dtype, kernel, flops=8 * math.prod(shape))


def _taps(places: Array, size: int, border: Border) -> list[tuple[Array, Array]]:
    """The two cells beside each place, with their weights."""
    places = np.nan_to_num(places, nan=_FAR).clip(-_FAR, _FAR)
    low = np.floor(places)
    cells = low.astype(np.intp)
    return [(_folded(cells, size, border), 1 - (places - low)), (_folded(cells + 1, size, border), places - low)]


def _folded(cells: Array, size: int, border: Border) -> Array:
    """The cell inside the image that each one stands for, or -1 for the fill."""
    match border:
        case "constant":
            return np.where((cells >= 0) & (cells < size), cells, -1)
        case "edge":
            return cells.clip(0, size - 1)
        case "wrap":
            return cells % size
        case "symmetric":
            return np.minimum(cells % (2 * size), (-1 - cells) % (2 * size))
        case "reflect":
            period = max(2 * size - 2, 1)
            return np.minimum(cells % period, -cells % period)
