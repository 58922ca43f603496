"""Pooling over (N, C, *spatial)."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from runtime.primitives.core import Box, Kind, checked_size, derive, widened
from runtime.primitives.window import Window, channels_first, channels_last
from runtime.value import Array, DType, Shape, Value, is_float


def max_pool(x: Value, window: Window, *, ceil: bool = False, sizes: Shape | None = None) -> Value:
    """`sizes` states the output's, for an engine that counts its windows in a way of its own."""
    output = sizes or window.output(x.shape[2:], ceil=ceil)
    return _pool("max_pool", x, window, output, lambda a: _fold(np.maximum, a, window, output, _lowest(a.dtype)))


def sum_pool(x: Value, window: Window, *, ceil: bool = False, sizes: Shape | None = None) -> Value:
    output = sizes or window.output(x.shape[2:], ceil=ceil)
    return _pool("sum_pool", x, window, output, lambda array: _fold(np.add, array, window, output, 0))


def average_pool(
    x: Value,
    window: Window,
    *,
    count: Literal["image", "padded", "window"] = "image",
    ceil: bool = False,
    sizes: Shape | None = None,
) -> Value:
    """The divisor counts the cells in the image, those in the padded image, or the whole window even past that."""
    output = sizes or window.output(x.shape[2:], ceil=ceil)

    def kernel(array: Array) -> Array:
        sums = _fold(np.add, array, window, output, 0)
        if count == "window":
            return sums / math.prod(window.kernel)
        area, counting = x.shape[2:], window
        if count == "padded":
            area = tuple(map(sum, zip(area, window.before, window.after, strict=True)))
            counting = replace(window, before=(0,) * len(area))
        checked_size(area)
        return np.asarray(sums / _fold(np.add, np.ones((1, *area, 1), sums.dtype), counting, output, 0))

    return _pool("average_pool", x, window, output, kernel)


def max_pool_indices(x: Value, window: Window, *, ceil: bool = False, column_major: bool = False) -> Value:
    """Where each maximum lies in the flattened input."""
    output, area = window.output(x.shape[2:], ceil=ceil), x.shape[2:]

    def kernel(array: Array) -> Array:
        places = np.arange(math.prod(area)).reshape(area, order="F" if column_major else "C")[None, ..., None]
        places = places + np.arange(x.shape[0] * x.shape[1]).reshape(-1, *[1] * len(area), x.shape[1]) * places.size

        def windows(source: Array, fill: float) -> Array:
            patches = window.patches(window.padded(source, output, fill), output)
            return patches.reshape(x.shape[0], *output, -1, x.shape[1])

        best = windows(array, _lowest(array.dtype)).argmax(-2, keepdims=True)
        return np.take_along_axis(windows(places, -1), best, -2).squeeze(-2)

    return _pool("max_pool_indices", x, window, output, kernel, np.dtype(np.int64))


def _pool(
    name: str, x: Value, window: Window, output: Shape, kernel: Callable[[Array], Array], dtype: DType | None = None
) -> Value:
    def compute() -> Array:
        return channels_first(kernel(channels_last(widened(x.array))))

    def reads(box: Box) -> list[Box]:
        return [(*box[:2], *window.reads(x.shape[2:], box[2:]))]

    shape = (*x.shape[:2], *output)
    flops = math.prod(shape) * math.prod(window.kernel)
    return derive(
        name, Kind.REDUCE, (x,), shape, x.dtype if dtype is None else dtype, compute, flops=flops, reads=reads
    )


def _fold(combine: np.ufunc, array: Array, window: Window, output: Shape, fill: float) -> Array:
    """Combine each window of a channels-last array, one spatial axis after another."""
    result = window.padded(array, output, fill)
    for axis, (size, gap, step, count) in enumerate(
        zip(window.kernel, window.dilations, window.strides, output, strict=True), start=1
    ):
        lines = np.moveaxis(result, axis, 0)
        if count == 1:
            folded = combine.reduce(lines[::gap], keepdims=True, dtype=lines.dtype)
        else:
            first, *others = (lines[k * gap :: step][:count] for k in range(size))
            folded = combine(first, others.pop()) if others else first
            for other in others:
                combine(folded, other, out=folded)
        result = np.moveaxis(folded, 0, axis)
    return result


def _lowest(dtype: DType) -> float:
    return -np.inf if is_float(dtype) else np.iinfo(dtype).min
