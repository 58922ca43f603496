"""Convolutions. Shapes are (N, C, *spatial); in memory the results are channels-last."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from runtime.errors import ShapeError
from runtime.primitives import panels, sliding, special
from runtime.primitives.core import Box, Kind, Limits, checked_size, derive
from runtime.primitives.matmul import accumulator
from runtime.primitives.window import Window, channels_first, channels_last
from runtime.value import Array, Shape, Value, show_shape

BIAS_RUN = 8192  # NumPy copies rows shorter than this into a buffer of its own


def conv(
    x: Value,
    weight: Value,
    bias: Value | None,
    window: Window,
    *,
    groups: int = 1,
    limits: Limits | None = None,
    dtype: DTypeLike | None = None,
) -> Value:
    """`weight` is (out, in / groups, *kernel). `limits` is a fused clip. Integers are summed exactly, into `dtype`."""
    _check(x, weight, window, groups, channels=weight.shape[1] * groups)
    outputs, inputs = weight.shape[:2]
    sizes = window.output(x.shape[2:])
    depth = inputs * math.prod(window.kernel)
    result = x.dtype if dtype is None else np.dtype(dtype)

    def kernel() -> Array:
        work = accumulator(x, weight, depth)
        source = channels_last(x.array).astype(work, copy=False)
        sums = panels.aligned((x.shape[0], *sizes, outputs), work)
        if not sums.size:
            return channels_first(sums)
        slide = sliding.depthwise if inputs == 1 and groups > 1 else sliding.dense
        if result.kind in "iu":  # the bias is added in integers, where it cannot be rounded
            slide(source, weight, window, sums, lambda _: None)
            return channels_first(_finish(sums.astype(result), bias, limits))
        slide(source, weight, window, sums, lambda band: _finish(band, bias, limits))
        return channels_first(sums)

    def reads(box: Box) -> list[Box]:
        first, last = (channel // (outputs // groups) for channel in (box[1][0], box[1][-1]))
        source = (box[0], range(first * inputs, (last + 1) * inputs), *window.reads(x.shape[2:], box[2:]))
        return [source, (box[1], *map(range, weight.shape[1:]))]

    shape = (x.shape[0], outputs, *sizes)
    operands = (x, weight) if bias is None else (x, weight, bias)
    flops = 2 * depth * math.prod(shape)
    return derive("conv", Kind.PRODUCT, operands, shape, result, kernel, flops=flops, reads=reads, limits=limits)


def conv_transpose(
    x: Value,
    weight: Value,
    bias: Value | None,
    window: Window,
    *,
    groups: int = 1,
    sizes: Sequence[int] | None = None,
    limits: Limits | None = None,
    dtype: DTypeLike | None = None,
) -> Value:
    """`weight` is (in, out / groups, *kernel). The window's padding is cut off; `sizes` moves the far edges."""
    _check(x, weight, window, groups, channels=weight.shape[0])
    outputs, inputs = weight.shape[1] * groups, weight.shape[0] // groups
    full = spread(x.shape[2:], window)
    kept = tuple(sizes or (n - a - b for n, a, b in zip(full, window.before, window.after, strict=True)))
    result = x.dtype if dtype is None else np.dtype(dtype)

    def kernel() -> Array:
        work = accumulator(x, weight, inputs * math.prod(window.kernel))
        source = channels_last(x.array).astype(work, copy=False)
        pixels = source.reshape(-1, groups, inputs).transpose(1, 0, 2)
        filters = weight.array.astype(work, copy=False).reshape(groups, inputs, -1, *window.kernel)
        checked_size((x.shape[0], *full, outputs))
        canvas = np.zeros((x.shape[0], *full, outputs), work)
        for position in np.ndindex(window.kernel):
            part = pixels @ np.ascontiguousarray(filters[(..., *position)])
            canvas[window.tap(position, x.shape[2:])] += part.transpose(1, 0, 2).reshape(*source.shape[:-1], outputs)
        crop = Window.of((1,) * len(full), before=[-before for before in window.before])
        sums = crop.padded(canvas, kept).astype(result if result.kind in "iu" else work, order="C")
        return channels_first(_finish(sums, bias, limits))

    def reads(box: Box) -> list[Box]:
        parts = zip(box[2:], x.shape[2:], window.extent, window.strides, window.before, strict=True)
        spans = (
            range(max(-((reach - 1 - span[0] - before) // step), 0), min((span[-1] + before) // step + 1, size))
            for span, size, reach, step, before in parts
        )
        first, last = (channel // weight.shape[1] for channel in (box[1][0], box[1][-1]))
        return [(box[0], range(first * inputs, (last + 1) * inputs), *spans)]

    operands = (x, weight) if bias is None else (x, weight, bias)
    shape, flops = (x.shape[0], outputs, *kept), 2 * x.size * math.prod(weight.shape[1:])
    return derive(
        "conv_transpose", Kind.PRODUCT, operands, shape, result, kernel, flops=flops, reads=reads, limits=limits
    )


def spread(sizes: Shape, window: Window) -> Shape:
    """The size of a transposed convolution's result before any padding is cut off."""
    return tuple((n - 1) * step + reach for n, step, reach in zip(sizes, window.strides, window.extent, strict=True))


def _check(x: Value, weight: Value, window: Window, groups: int, channels: int) -> None:
    if x.rank != weight.rank or weight.shape[2:] != window.kernel:
        raise ShapeError(f"a filter of {show_shape(weight.shape)} cannot slide over {show_shape(x.shape)}")
    if x.shape[1] != channels or groups < 1 or weight.shape[0] % groups:
        raise ShapeError(f"the input {show_shape(x.shape)} has {x.shape[1]} channels, but the filter takes {channels}")


def _finish(sums: Array, bias: Value | None, limits: Limits | None) -> Array:
    """In place, on a dense array."""
    if bias is not None and sums.size:
        # NumPy's loops are slow on rows as short as a pixel's channels, so the bias is repeated to make long ones.
        flat, repeats = sums.reshape(-1), BIAS_RUN // sums.shape[-1] + 1 if sums.size > 8 * BIAS_RUN else 1

        def repeated(numbers: Array) -> Array:
            return np.tile(np.broadcast_to(numbers.ravel(), sums.shape[-1]), repeats).astype(sums.dtype)

        run = bias.prepared(("repeated", sums.shape[-1], repeats, sums.dtype), repeated)
        whole = flat.size // run.size * run.size
        rows, rest = flat[:whole].reshape(-1, run.size), flat[whole:]
        rows += run
        if rest.size:
            rest += run[: rest.size]
    if limits is not None and limits != (None, None):
        special.clip(sums, *limits, out=sums)
    return sums
