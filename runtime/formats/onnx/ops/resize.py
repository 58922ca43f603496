"""Resizing, and reading an image at arbitrary places."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import partial

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Trait
from runtime.primitives import create, move, rois, sample
from runtime.primitives.core import axis_of
from runtime.primitives.matmul import einsum
from runtime.primitives.resize import AxisMapping, Mode, mapping, resize
from runtime.value import Value, show_shape

_MODES: dict[str, Mode] = {"nearest": "nearest", "linear": "linear", "cubic": "cubic"}
_MODES |= {"bilinear": "linear", "bicubic": "cubic"}
_BORDERS: dict[str, sample.Border] = {"zeros": "zeros", "border": "border", "reflection": "reflection"}
_ROUNDINGS = {name: name for name in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")}


@OPS.op("Upsample", since=7, traits=Trait.RESIZES)
def upsample_by_attribute(x: Value, *, scales: Sequence[float], mode: str = "nearest") -> Value:
    return upsample(x, Value.of(scales, np.float32), mode=mode)


@OPS.op("Upsample", since=9, traits=Trait.RESIZES)
@OPS.op("Resize", since=10, traits=Trait.RESIZES)
def upsample(x: Value, scales: Value, *, mode: str = "nearest") -> Value:
    """The standard gives no coordinates for these. They are onnxruntime's, which rounds up where it shrinks."""
    factors, sizes = _by_scales(x, range(x.rank), scales)
    lines = [mapping(axis, x.shape[axis], sizes[axis], "asymmetric", factors[axis]) for axis in range(x.rank)]
    if shrinking := [line for line in lines if line.step > 1]:
        x = resize(x, shrinking, option("mode", mode, _MODES), rounding="ceil")
    return resize(x, [line for line in lines if line.step < 1], option("mode", mode, _MODES))


@OPS.op("Resize", since=11, traits=Trait.RESIZES)
def resize_(
    x: Value,
    roi: Value | None = None,
    scales: Value | None = None,
    sizes: Value | None = None,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Value:
    axes = [axis_of(axis, x.rank) for axis in axes or range(x.rank)]
    if sizes and sizes.size:
        factors, counts = _by_sizes(x, axes, sizes, keep_aspect_ratio_policy)
    elif scales and scales.size:
        factors, counts = _by_scales(x, axes, scales)
    else:
        raise ShapeError("it is given neither scales nor sizes")
    rule = coordinate_transformation_mode
    if cropping := rule == "tf_crop_and_resize":
        ends = roi.array.reshape(2, -1).T.tolist() if roi and roi.size else [(0, 1)] * len(axes)
        lines = [_crop(axis, x.shape[axis], count, *pair) for axis, count, pair in zip(axes, counts, ends, strict=True)]
    else:
        parts = zip(axes, counts, factors, strict=True)
        lines = [mapping(axis, x.shape[axis], count, rule, factor) for axis, count, factor in parts if factor != 1]
    return resize(
        x,
        lines,
        option("mode", mode, _MODES),
        rounding=option("nearest_mode", nearest_mode, _ROUNDINGS),
        cubic_a=cubic_coeff_a,
        antialias=bool(antialias),
        exclude_outside=bool(exclude_outside),
        outside=extrapolation_value if cropping else None,
    )


def _by_scales(x: Value, axes: Sequence[int], scales: Value) -> tuple[list[float], list[int]]:
    if scales.shape != (len(axes),) or not (scales.array > 0).all():
        raise ShapeError(f"the scales {scales.array.ravel()[:8].tolist()} do not fit {show_shape(x.shape)}")
    sizes = [int(np.float32(x.shape[axis]) * scale) for axis, scale in zip(axes, scales.array, strict=True)]
    return [_meant(scale) for scale in scales.array.tolist()], sizes


def _meant(scale: float) -> float:
    """The simple ratio that a float32 stands for, so that 3 / 0.6 does not fall short of 5."""
    ratio = float(Fraction(scale).limit_denominator(1000))
    return ratio if np.float32(ratio) == np.float32(scale) else scale


def _by_sizes(x: Value, axes: Sequence[int], sizes: Value, policy: str) -> tuple[list[float], list[int]]:
    if sizes.shape != (len(axes),):
        raise ShapeError(f"the sizes {list(sizes.ints()[:8])} do not fit {show_shape(x.shape)}")
    lengths = [x.shape[axis] for axis in axes]
    factors = [size / length if length else float(not size) for size, length in zip(sizes.ints(), lengths, strict=True)]
    if policy == "stretch":
        return factors, list(sizes.ints())
    factor = option("keep_aspect_ratio_policy", policy, {"not_larger": min(factors), "not_smaller": max(factors)})
    return [factor] * len(axes), [math.floor(factor * length + 0.5) for length in lengths]


def _crop(axis: int, length: int, size: int, start: float, end: float) -> AxisMapping:
    if size > 1:
        return AxisMapping(axis, size, (end - start) * (length - 1) / (size - 1), start * (length - 1), length / size)
    return AxisMapping(axis, size, 0.0, (start + end) * (length - 1) / 2, length)


@OPS.op("GridSample", "com.microsoft.GridSample")
def grid_sample(
    x: Value, grid: Value, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Value:
    border = option("padding_mode", padding_mode, _BORDERS)
    return sample.grid_sample(x, grid, option("mode", mode, _MODES), border, align_corners=bool(align_corners))


@OPS.op("AffineGrid")
def affine_grid(theta: Value, size: Value, *, align_corners: int = 0) -> Value:
    area = size.ints()[2:]
    coordinates = [create.full(area, 1, theta.dtype)]
    for axis, count in enumerate(area):
        edge = 1 if align_corners else 1 - 1 / count
        line = move.reshape(create.linspace(-edge, edge, count, theta.dtype), [-1] + [1] * (len(area) - 1 - axis))
        coordinates.insert(0, move.broadcast_to(line, area))
    places = einsum("pk,njk->npj", move.flatten(move.stack(coordinates, -1), -1), theta)
    return move.reshape(places, (theta.shape[0], *area, len(area)))


@OPS.op("RoiAlign", since=16)
def roi_align(
    x: Value,
    boxes: Value,
    images: Value,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Value:
    rules = {"half_pixel": True, "output_half_pixel": False}
    return rois.roi_align(
        x,
        boxes,
        images,
        (output_height, output_width),
        scale=spatial_scale,
        samples=sampling_ratio,
        half_pixel=option("coordinate_transformation_mode", coordinate_transformation_mode, rules),
        mode="max_term" if option("mode", mode, {"avg": False, "max": True}) else "average",
    )


OPS.op("RoiAlign")(partial(roi_align, coordinate_transformation_mode="output_half_pixel"))
