"""A convolution's kernels, on channels-last arrays. They take a band of rows at a time, which stays in the cache."""

import math
from collections.abc import Callable
from string import ascii_uppercase
from typing import TypeAlias

import numpy as np

from runtime.primitives import panels
from runtime.primitives.window import Window
from runtime.value import Array, Value

BAND_BYTES = 3 << 19  # the most that a band reads and writes: about the second-level cache
RUN = 768  # elements in a depthwise filter's inner loop; its taps should fit the first-level cache

Finish: TypeAlias = Callable[[Array], object]  # changes a band of sums in place


def dense(x: Array, weight: Value, window: Window, sums: Array, finish: Finish) -> None:
    """Each window is a row of a matrix, which is multiplied by the filters."""
    outputs, depth = weight.shape[0], math.prod(weight.shape[1:])
    groups = x.shape[-1] // weight.shape[1] if depth else 1
    if as_it_lies := window.is_pointwise and x.shape[:-1] == sums.shape[:-1]:
        sums = sums.reshape(1, -1, outputs)
        x = np.ascontiguousarray(x).reshape(1, sums.shape[1], x.shape[-1])
    places = math.prod(sums.shape[1:-1])
    filters = panels.arranged(weight, _filter_columns, (depth, outputs), places if groups == 1 else 0, sums.dtype)

    def band(image: int, rows: slice) -> None:
        out = sums[image, rows]
        windows = x[image, rows] if as_it_lies else _patches(x[image], window, rows, out)
        out = out.reshape(-1, outputs)
        if groups == 1:
            panels.multiply(np.ascontiguousarray(windows).reshape(len(out), depth), filters, out)
        else:
            grouped = np.moveaxis(windows.reshape(*windows.shape[:-1], groups, -1), -2, 0).reshape(groups, -1, depth)
            target = out.reshape(len(out), groups, -1).transpose(1, 0, 2)
            np.matmul(grouped, filters.reshape(depth, groups, -1).transpose(1, 0, 2), out=target)
        finish(out)

    # Each band reads all the filters again, so it is never smaller than they are. Plain BLAS likes larger ones still.
    room = max(BAND_BYTES if filters.ndim > 2 else 2 * BAND_BYTES, filters.nbytes)
    bands = places * (groups * depth + outputs) * sums.itemsize // room + 1
    _in_bands(band, window, sums, bands)


def depthwise(x: Array, weight: Value, window: Window, sums: Array, finish: Finish) -> None:
    """Each output channel reads one input channel."""
    *_, width, channels = sums.shape
    x = x.repeat(channels // x.shape[-1], -1) if channels > x.shape[-1] else x
    # Neighbouring pixels are taken as one with many channels, which keeps the inner loop long.
    most = min(RUN // channels, width) if window.strides[-1] == 1 and sums.ndim > 3 else 1
    pixels = next((count for count in range(most, 1, -1) if width % count == 0), 1)

    def repeated(filters: Array) -> Array:
        return np.tile(_filter_columns(filters)[..., 0, :], pixels).astype(sums.dtype, order="C")

    taps = weight.prepared(("taps", sums.dtype, pixels), repeated)
    axes = ascii_uppercase[: len(window.kernel)]

    def band(image: int, rows: slice) -> None:
        out = sums[image, rows]
        runs = out.reshape(*out.shape[:-2], -1, pixels * channels)
        np.einsum(f"...{axes}c,{axes}c->...c", _patches(x[image], window, rows, out, pixels), taps, out=runs)
        finish(out)

    bands = (x.nbytes + sums.nbytes) // len(sums) // BAND_BYTES + 1
    _in_bands(band, window, sums, bands)


def _filter_columns(filters: Array) -> Array:
    return filters.transpose(*range(2, filters.ndim), 1, 0)


def _patches(image: Array, window: Window, rows: slice, out: Array, pixels: int = 1) -> Array:
    """The windows behind some rows of the result. Only what they cover is padded."""
    sizes = out.shape[:-1]
    padded = window.from_row(rows.start).padded(image[None], sizes)
    return window.patches(padded, (*sizes[:-1], sizes[-1] // pixels), pixels)[0]


def _in_bands(work: Callable[[int, slice], None], window: Window, sums: Array, bands: int) -> None:
    images, height = sums.shape[:2]
    gaps = (window.kernel[0] - 1) * (window.dilations[0] - 1)  # rows that a band pads, and need not read
    bands = max(min(bands, height // (gaps // window.strides[0] + 1)), 1)
    for image in range(images):
        for band in range(bands):
            work(image, slice(height * band // bands, height * (band + 1) // bands))
