"""Reading an image at arbitrary places."""

import math
from itertools import product
from typing import Literal

import numpy as np

from runtime.errors import ShapeError
from runtime.primitives.core import Kind, derive, widened
from runtime.primitives.resize import Mode, cubic_weights
from runtime.value import Array, Value, show_shape

Border = Literal["zeros", "border", "reflection"]


def grid_sample(x: Value, grid: Value, mode: Mode, border: Border, *, align_corners: bool) -> Value:
    """x is (N, C, *spatial). `grid` is (N, *output, axes), with coordinates in -1..1 and the last axis first."""
    if grid.rank != x.rank or grid.shape[0] != x.shape[0] or grid.shape[-1] != x.rank - 2:
        raise ShapeError(f"a grid of {show_shape(grid.shape)} does not fit an image of {show_shape(x.shape)}")

    def kernel() -> Array:
        lines = []
        for axis, size in enumerate(x.shape[2:]):
            unit = (widened(grid.array)[..., -1 - axis] + 1) / 2
            places = unit * (size - 1) if align_corners else unit * size - 0.5
            lines.append(taps(places, size, mode, border, 0 if align_corners else 0.5))
        images = np.arange(x.shape[0]).reshape(-1, *[1] * (x.rank - 2))
        return np.moveaxis(_weighted(np.moveaxis(widened(x.array), 1, -1), (images,), lines), -1, 1)

    shape = (*x.shape[:2], *grid.shape[1:-1])
    return derive("grid_sample", Kind.RESIZE, (x, grid), shape, x.dtype, kernel, flops=8 * math.prod(shape))


def taps(places: Array, size: int, mode: Mode, border: Border, margin: float) -> list[tuple[Array, Array]]:
    """The positions and weights that interpolate along one axis. Reflection turns `margin` past the outer cells."""

    def folded(at: Array) -> Array:
        if border == "reflection" and (span := size - 1 + 2 * margin):
            at = span - np.abs((at + margin) % (2 * span) - span) - margin
        return at if border == "zeros" else at.clip(0, size - 1)

    if mode == "cubic":
        cells = [np.floor(places) + step for step in (-1, 0, 1, 2)]
        pairs = [(folded(cell), cubic_weights(np.abs(places - cell), -0.75)) for cell in cells]
    elif mode == "linear":
        low = np.floor(places := folded(places))
        pairs = [(low, 1 - (places - low)), (low + 1, places - low)]
    else:
        pairs = [(np.rint(folded(places)), np.ones_like(places))]
    return [(np.nan_to_num(at).clip(0, size - 1).astype(np.intp), w * ((at >= 0) & (at < size))) for at, w in pairs]


def _weighted(source: Array, leading: tuple[Array, ...], lines: list[list[tuple[Array, Array]]]) -> Array:
    """The sum over every corner of a channels-last array, given each axis's taps."""
    return np.asarray(
        sum(
            source[(*leading, *(at for at, _ in corner))] * np.prod([w for _, w in corner], 0)[..., None]
            for corner in product(*lines)
        )
    )
