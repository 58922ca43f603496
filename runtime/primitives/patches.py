"""Taking (N, C, *spatial) apart into its windows, as (N, C, *kernel, *output), and back: im2col and col2im."""

from dataclasses import replace

import numpy as np

from runtime.errors import ShapeError
from runtime.primitives import move
from runtime.primitives.core import Box, Copy, Kind, derive
from runtime.primitives.window import Window
from runtime.value import Array, Shape, Value, show_shape


def unfold(x: Value, window: Window, fill: float = 0) -> Value:
    shape, rank = (*x.shape[:2], *window.kernel, *window.output(x.shape[2:])), len(window.kernel)
    padded = move.pad(x, [(0, 0), (0, 0), *zip(window.before, window.after, strict=True)], fill=fill)

    def strides(batch: int, channel: int, *spatial: int) -> Shape:
        pairs = zip(spatial * 2, window.dilations + window.strides, strict=True)
        return (batch, channel, *(stride * step for stride, step in pairs))

    def kernel() -> Array:
        return np.lib.stride_tricks.as_strided(padded.array, shape, strides(*padded.array.strides))

    def reads(box: Box) -> list[Box]:
        return [(*box[:2], *replace(window, before=(0,) * rank).reads(padded.shape[2:], box[-rank:]))]

    def copies() -> list[Copy]:
        return [Copy(0, shape, 0, strides(*move.strides_of(padded.shape)), 0, move.strides_of(shape))]

    return derive("unfold", Kind.MOVE, (padded,), shape, x.dtype, kernel, reads=reads, copies=copies)


def fold(patches: Value, window: Window, sizes: Shape) -> Value:
    """Into an image of `sizes`, summing where windows overlap."""
    output, margins = window.output(sizes), list(zip(window.before, window.after, strict=True))
    if patches.shape[2:] != (*window.kernel, *output):
        raise ShapeError(f"{show_shape(patches.shape)} does not hold the windows of an image of {show_shape(sizes)}")
    shape = (*patches.shape[:2], *(size + sum(pair) for size, pair in zip(sizes, margins, strict=True)))

    def kernel() -> Array:
        canvas = np.zeros(shape, patches.dtype)
        for place in np.ndindex(window.kernel):
            canvas[:, *window.tap(place, output)] += patches.array[:, :, *place]
        return canvas

    padded = derive("fold", Kind.REDUCE, (patches,), shape, patches.dtype, kernel, flops=patches.size)
    return move.pad(padded, [(0, 0), (0, 0), *((-before, -after) for before, after in margins)])
