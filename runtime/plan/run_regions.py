"""Carrying regions out, to show a raster at work and to test the plan against the kernels."""

import math
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import DTypeLike

from runtime.plan.region import Region, View
from runtime.value import Array, Shape


def sources(region: Region) -> Array:
    """The position in the origin of each element, in the order of copying."""
    return _positions(region, region.src)


def destinations(region: Region) -> Array:
    """The position in the result of each element. A faulty plan can reach past the end."""
    return _positions(region, region.dst)


def replay(
    regions: Iterable[Region], origins: Mapping[int, Array], shape: Shape, dtype: DTypeLike, fill: float = 0
) -> Array:
    """The result after these regions. What none writes is `fill`, and what lies outside a tensor is left out."""
    result = np.full(math.prod(shape), fill, dtype)
    flat: dict[int, Array] = {}
    for region in regions:
        if region.origin not in flat:
            flat[region.origin] = origins[region.origin].ravel()
        origin, read, written = flat[region.origin], sources(region), destinations(region)
        inside = (read >= 0) & (read < origin.size) & (written >= 0) & (written < result.size)
        read, written = read[inside], written[inside]
        if region.sums:
            result[written] = 0
            np.add.at(result, written, origin[read])
        else:
            result[written] = origin[read]
    return result.reshape(shape)


def _positions(region: Region, view: View) -> Array:
    z, y, x = (np.arange(size) * stride for size, stride in zip(region.size, view.stride, strict=True))
    return (view.offset + z[:, None, None] + y[:, None] + x).ravel()
