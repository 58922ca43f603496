"""Resizing, and reading an image at places that a tensor gives."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from runtime.errors import Unsupported
from runtime.formats.mnn.ops.common import as_nchw, like
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Node, Trait
from runtime.primitives import resize, sample
from runtime.value import Layout, Value, is_float

_MODES: dict[int, resize.Mode] = {1: "nearest", 2: "linear", 3: "cubic", 4: "nearest"}
_RULES = {
    "AlignCorners": "align_corners",
    "HalfPixels": "half_pixel",
    "PytorchHalfPixels": "pytorch_half_pixel",
    "Asymmetric": "asymmetric",
    "TensorflowHalfPixels": "tf_half_pixel_for_nn",
}
_SAMPLE_MODES: dict[str, resize.Mode] = {"BILINEAR": "linear", "NEAREST": "nearest"}
_BORDERS: dict[str, sample.Border] = {"ZEROS": "zeros", "CLAMP": "border", "REFLECTION": "reflection"}


@OPS.op("Interp", "Interp3D", traits=Trait.RESIZES)
def interp(x: Value, target: Value | None = None, *, node: Node, resizeType: int, cubicCoeffA: float) -> Value:
    attrs, spatial = node.op.attrs, _spatial_axes(x)
    if (declared := node.output().shape) is not None:  # a static model holds the mapping itself
        lines = [
            resize.AxisMapping(axis, declared[axis] or 0, attrs[f"{name.lower()}Scale"], attrs[f"{name.lower()}Offset"])
            for axis, name in spatial.items()
        ]
        return _resized(x, lines, resizeType, cubicCoeffA)
    sizes, scales = resized_axes(attrs, x, target)
    rule = option("coordinate mode", coordinate_mode(attrs), _RULES)
    changed = {axis: size for axis, size in sizes.items() if axis in spatial or size != x.shape[axis]}
    lines = [resize.mapping(axis, x.shape[axis], size, rule, scales.get(axis)) for axis, size in changed.items()]
    return _resized(x, lines, resizeType, cubicCoeffA)


def resized_axes(attrs: Mapping[str, Any], x: Value, target: Value | None) -> tuple[dict[int, int], dict[int, float]]:
    """The new size of each axis, and its scale if `target` gives scales.

    `target` has a size or a scale for every axis, or the height and width. Without it, the attributes say.
    """
    spatial = _spatial_axes(x)
    if target is None:
        stated = {axis: attrs[f"output{name}"] for axis, name in spatial.items()}
        if all(stated.values()) and attrs["outputWidth"]:
            return stated, {}
        return {axis: _scaled(x.shape[axis], attrs[f"{name.lower()}Scale"]) for axis, name in spatial.items()}, {}
    if target.size == x.rank and is_float(target.dtype):
        scales = dict(enumerate(target.array.ravel().tolist()))
        return {axis: _scaled(x.shape[axis], factor) for axis, factor in scales.items()}, scales
    return dict(zip(range(x.rank) if target.size == x.rank else spatial, target.ints(), strict=True)), {}


def coordinate_mode(attrs: Mapping[str, Any]) -> str:
    """Older files have two flags in place of `ctm`."""
    if attrs["ctm"] != "NotSet":
        return str(attrs["ctm"])
    if attrs["halfPixelCenters"] and attrs["resizeType"] != 1:
        return "HalfPixels"
    return "AlignCorners" if attrs["alignCorners"] else "Asymmetric"


def _spatial_axes(x: Value) -> dict[int, str]:
    """Each axis of the image, with the word that the attributes use for it."""
    axes = range(1, x.rank - 1) if x.layout is Layout.NHWC else range(2, x.rank)
    return dict(zip(axes, ("Depth", "Height", "Width") if x.rank == 5 else ("Height", "Width"), strict=False))


def _scaled(size: int, factor: float) -> int:
    return int(np.float32(size) * np.float32(factor))


def _resized(x: Value, lines: list[resize.AxisMapping], kind: int, cubic_a: float) -> Value:
    mode = option("resize type", kind, _MODES)
    if kind == 4:  # the engine's way to round, with halves going down
        lines = [replace(line, offset=line.offset + 0.499) for line in lines]
    elif kind == 1:  # a scale stored as float32 must not leave a whole place just short of itself
        lines = [replace(line, step=line.step * (1 + 1e-7)) for line in lines]
    return resize.resize(x, lines, mode, cubic_a=cubic_a)


@OPS.op("Resize", traits=Trait.RESIZES)
def scale_bilinear(x: Value, *, xScale: float, yScale: float) -> Value:
    image = as_nchw(x)
    lines = [
        resize.mapping(axis, image.shape[axis], _scaled(image.shape[axis], factor), "asymmetric")
        for axis, factor in ((2, yScale), (3, xScale))
    ]
    return like(resize.resize(image, lines, "linear"), x)


@OPS.op("GridSample")
def grid_sample(x: Value, grid: Value, *, mode: str, paddingMode: str, alignCorners: bool, backward: bool) -> Value:
    if backward:
        raise Unsupported("it computes a gradient")
    kind, border = option("sampling mode", mode, _SAMPLE_MODES), option("border mode", paddingMode, _BORDERS)
    return sample.grid_sample(x, grid, kind, border, align_corners=alignCorners)
