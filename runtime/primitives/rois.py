"""Regions of interest: cutting boxes out of images, each to one size."""

import math
from itertools import product
from typing import Literal

import numpy as np

from runtime.primitives import resize, special
from runtime.primitives.core import Kind, checked_size, derive, recording, widened
from runtime.primitives.sample import taps
from runtime.value import Array, Shape, Value


def roi_align(
    x: Value,
    boxes: Value,
    images: Value,
    size: tuple[int, int],
    *,
    scale: float = 1.0,
    samples: int = 0,
    half_pixel: bool = False,
    mode: Literal["average", "max", "max_term"] = "average",
) -> Value:
    """x is NCHW, and each box is (x1, y1, x2, y2) in image `images[i]`. With 0 `samples`, one for each pixel.

    "max" takes the largest interpolated sample; "max_term" takes the largest weighted corner, as ONNX does.
    """

    def line(start: float, stop: float, bins: int, length: int) -> tuple[list[tuple[Array, Array]], int]:
        extent = stop - start if half_pixel else max(stop - start, 1)
        count = samples if samples > 0 else max(math.ceil(extent / bins), 1)
        checked_size((bins * count, bins * count))
        places = start + (np.arange(bins * count) + 0.5) * extent / (bins * count)
        inside = (places >= -1) & (places <= length)
        return [(at, weight * inside) for at, weight in taps(places, length, "linear", "border", 0)], count

    def one(image: Array, box: Array) -> Array:
        left, top, right, bottom = box * scale - (0.5 if half_pixel else 0)
        rows, down = line(top, bottom, size[0], image.shape[0])
        columns, across = line(left, right, size[1], image.shape[1])
        terms = [image[i[:, None], j] * np.outer(u, v)[..., None] for (i, u), (j, v) in product(rows, columns)]
        points = np.max(terms, 0) if mode == "max_term" else np.sum(terms, 0)
        bins = points.reshape(size[0], down, size[1], across, -1)
        return np.moveaxis(bins.mean((1, 3)) if mode == "average" else bins.max((1, 3)), -1, 0)

    def kernel() -> Array:
        source = np.moveaxis(widened(x.array), 1, -1)
        return np.reshape([one(source[i], box) for i, box in zip(images.ints(), boxes.array, strict=True)], shape)

    shape = (boxes.shape[0], x.shape[1], *size)
    return derive("roi_align", Kind.RESIZE, (x, boxes, images), shape, x.dtype, kernel, flops=8 * math.prod(shape))


def crop_and_resize(x: Value, boxes: Value, images: Value, size: Shape, mode: resize.Mode, outside: float) -> Value:
    """TensorFlow's, on NHWC, into float32. Each box is (y1, x1, y2, x2) as fractions of image `images[i]`."""
    shape = (boxes.shape[0], *size, x.shape[3])

    def line(axis: int, start: float, stop: float) -> resize.AxisMapping:
        last, count = x.shape[1 + axis] - 1, size[axis]
        if count == 1:
            return resize.AxisMapping(axis, 1, 0, (start + stop) / 2 * last)
        return resize.AxisMapping(axis, count, (stop - start) * last / (count - 1), start * last)

    def one(box: list[float], image: int) -> Array:
        source, lines = Value.of(x.array[image], np.float32), [line(0, box[0], box[2]), line(1, box[1], box[3])]
        return resize.resize(source, lines, mode, rounding="round_prefer_ceil", outside=outside).array

    def kernel() -> Array:
        with recording():  # the resizes are no part of the op's account
            return np.reshape(list(map(one, boxes.array.tolist(), images.ints())), shape)

    return derive("crop_and_resize", Kind.RESIZE, (x, boxes, images), shape, np.dtype(np.float32), kernel)


def pool_bins(x: Value, boxes: Value, images: Value, size: Shape, *, average: bool = False) -> Value:
    """Fast R-CNN's: each box is snapped to whole pixels and cut into bins. An empty bin gives 0.

    x is NCHW, and each box is (x1, y1, x2, y2), ends included, in image `images[i]`.
    """
    shape = (boxes.shape[0], x.shape[1], *size)

    def one(image: Array, box: Array) -> Array:
        filled: Array = np.array(True)
        for axis, bins in enumerate(size, start=1):
            cells = np.moveaxis(image, axis, 0)
            spans = _spans(box[2 - axis], box[4 - axis], bins, len(cells))
            parts = [cells[start:stop] if stop > start else cells[:1] for start, stop in spans]
            image = np.stack([part.mean(0) if average else part.max(0) for part in parts], axis)
            filled = np.logical_and.outer(filled, spans[:, 1] > spans[:, 0])
        return np.where(filled, image, 0)

    def kernel() -> Array:
        source, corners = widened(x.array), special.round_away(widened(boxes.array))
        return np.reshape([one(source[i], box) for i, box in zip(images.ints(), corners, strict=True)], shape)

    return derive("pool_bins", Kind.RESIZE, (x, boxes, images), shape, x.dtype, kernel, flops=math.prod(shape))


def _spans(first: float, last: float, bins: int, length: int) -> Array:
    """The (start, stop) of each bin along one axis."""
    edges = np.arange(bins + 1, dtype=np.float32) * np.float32(max(last - first + 1, 1) / bins)
    return (np.stack([np.floor(edges[:-1]), np.ceil(edges[1:])], 1) + first).clip(0, length).astype(np.intp)
