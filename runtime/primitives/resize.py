"""Resizing. Each axis is resampled on its own, so every mode is a few weighted reads along a line."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from runtime.errors import ShapeError, Unsupported
from runtime.primitives.core import Box, Kind, axis_of, derive, replaced, widened
from runtime.value import Array, Value, is_float, show_shape

Mode = Literal["nearest", "linear", "cubic"]


@dataclass(frozen=True, slots=True)
class AxisMapping:
    """Output place i is read at `i * step + offset` of the input."""

    axis: int
    size: int
    step: float
    offset: float = 0.0
    shrink: float | None = None  # how much antialiasing widens the filter, where that is not `step`


def mapping(axis: int, length: int, size: int, rule: str, scale: float | None = None) -> AxisMapping:
    """The usual ways to line an output of `size` up with an input of `length`, under ONNX's names."""
    if scale and length and np.float32(size / length) == scale:  # it means that ratio; its rounding would add up
        scale = None
    step = 1 / scale if scale else length / max(size, 1)
    match rule:
        case "asymmetric":
            return AxisMapping(axis, size, step)
        case "align_corners":
            return AxisMapping(axis, size, (length - 1) / (size - 1) if size > 1 else 0.0, shrink=step)
        case "pytorch_half_pixel" if size == 1:
            return AxisMapping(axis, size, 0.0, shrink=step)
        case "half_pixel" | "pytorch_half_pixel":
            return AxisMapping(axis, size, step, step / 2 - 0.5)
        case "half_pixel_symmetric":
            return AxisMapping(axis, size, step, step / 2 - 0.5 + (length - size * step) / 2)
        case "tf_half_pixel_for_nn":
            return AxisMapping(axis, size, step, step / 2)
    raise Unsupported(f"opscope cannot resize with {rule} coordinates")


def resize(
    x: Value,
    axes: Sequence[AxisMapping],
    mode: Mode,
    *,
    rounding: str = "floor",
    cubic_a: float = -0.75,
    antialias: bool = False,
    exclude_outside: bool = False,
    outside: float | None = None,
) -> Value:
    """`rounding` is for nearest: floor, ceil, round_prefer_floor or round_prefer_ceil.

    Reads past the edge take the edge, or have no weight with `exclude_outside`. A place that itself lies outside
    the input becomes `outside`, if that is given.
    """
    shape = x.shape
    for line in axes:
        if line.size and not x.shape[line.axis]:
            raise ShapeError(f"the empty {show_shape(x.shape)} cannot be resized")
        shape = replaced(shape, axis_of(line.axis, x.rank), line.size)

    def taps(line: AxisMapping) -> tuple[Array, Array]:
        """Input positions and their weights, each (size, taps)."""
        length, places = x.shape[line.axis], _places(line)
        if mode == "nearest":
            return _nearest(places, rounding).clip(0, length - 1)[:, None], np.ones((line.size, 1))
        stretch = min(max(line.shrink or line.step, 1), 2 * length) if antialias else 1
        reach = int(np.ceil((1 if mode == "linear" else 2) * stretch))
        positions = np.floor(places).astype(np.intp)[:, None] + np.arange(1 - reach, reach + 1)
        distances = np.abs(positions - places[:, None]) / stretch
        weights = (1 - distances).clip(0) if mode == "linear" else cubic_weights(distances, cubic_a)
        if exclude_outside:
            weights = weights * ((positions >= 0) & (positions < length))
        return positions.clip(0, length - 1), weights / weights.sum(1, keepdims=True)

    def kernel() -> Array:
        result = x.array if mode == "nearest" else widened(x.array) if is_float(x.dtype) else x.array.astype(float)
        for line in axes:
            if (line.size, line.step, line.offset) != (x.shape[line.axis], 1, 0):
                result = _resample(result, line.axis % x.rank, *taps(line))
        for line in axes if outside is not None else ():
            beyond = (_places(line) < 0) | (_places(line) > x.shape[line.axis] - 1)
            result = np.where(beyond.reshape(-1, *[1] * (x.rank - 1 - line.axis % x.rank)), outside or 0, result)
        return result

    def reads(box: Box) -> list[Box]:
        spans = list(box)
        for line in axes:
            positions, weights = (each[box[line.axis].start : box[line.axis].stop] for each in taps(line))
            used = positions[weights != 0]
            spans[line.axis] = range(int(used.min()), int(used.max()) + 1)
        return [tuple(spans)]

    flops = 0 if mode == "nearest" else int(np.prod(shape)) * len(axes) * (4 if mode == "linear" else 8)
    return derive("resize", Kind.RESIZE, (x,), shape, x.dtype, kernel, flops=flops, reads=reads)


def cubic_weights(distances: Array, a: float) -> Array:
    """Keys' cubic convolution kernel."""
    near = ((a + 2) * distances - (a + 3)) * distances**2 + 1
    far = (((distances - 5) * distances + 8) * distances - 4) * a
    return np.where(distances <= 1, near, np.where(distances < 2, far, 0))


def _places(line: AxisMapping) -> Array:
    # A place that is whole or a half in exact arithmetic must not fall just short of it.
    return np.asarray(np.round(np.arange(line.size) * line.step + line.offset, 9))


def _nearest(places: Array, rounding: str) -> Array:
    rules = {
        "floor": np.floor(places),
        "ceil": np.ceil(places),
        "round_prefer_floor": np.ceil(places - 0.5),
        "round_prefer_ceil": np.floor(places + 0.5),
    }
    return np.asarray(rules[rounding], np.intp)


def _resample(array: Array, axis: int, positions: Array, weights: Array) -> Array:
    # `take` gives a row-major result, so work in the order of memory to keep a channels-last image so.
    order = np.argsort([-abs(stride) for stride in array.strides], kind="stable")
    source, axis = array.transpose(order), order.tolist().index(axis)
    result = source.take(positions[:, 0], axis)
    if positions.shape[1] > 1:
        factors = weights.astype(array.dtype).T.reshape(-1, len(weights), *[1] * (array.ndim - 1 - axis))
        result *= factors[0]
        for column, factor in zip(positions.T[1:], factors[1:], strict=True):
            result += source.take(column, axis) * factor
    return result.transpose(np.argsort(order))
