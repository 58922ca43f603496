"""Statistics of an array, taken a block at a time so that a huge tensor needs no huge temporaries."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from runtime.value import Array

BLOCK = 1 << 15  # as float64, with its temporaries, this stays in the cache


@dataclass(frozen=True, slots=True)
class Stats:
    """`min`, `max`, `mean` and `std` are of the finite elements, and NaN if there are none."""

    count: int
    min: float
    max: float
    mean: float
    std: float
    zeros: int
    nans: int
    infs: int


def stats(array: Array) -> Stats:
    low, high, mean, squares = math.inf, -math.inf, 0.0, 0.0
    seen = zeros = nans = 0
    for block in _blocks(array):
        zeros += int(np.count_nonzero(block == 0))
        if not (finite := np.isfinite(block)).all():
            nans += int(np.isnan(block).sum())
            block = block[finite]
        if block.size:
            low, high = min(low, float(block.min())), max(high, float(block.max()))
            # Chan's update merges the blocks' variances without cancellation.
            with np.errstate(all="ignore"):
                centre = float(block.mean())
                spread = float(np.square(block - centre).sum())
            shift, total = centre - mean, seen + block.size
            squares += spread + shift * shift * seen * block.size / total
            mean, seen = mean + shift * block.size / total, total
    if not seen:
        return Stats(array.size, math.nan, math.nan, math.nan, math.nan, zeros, nans, array.size - nans)
    if array.dtype.kind in "biu":
        low, high = int(array.min()), int(array.max())
    return Stats(array.size, low, high, mean, math.sqrt(squares / seen), zeros, nans, array.size - seen - nans)


def histogram(array: Array, low: float, high: float, bins: int) -> Array:
    """Counts of the finite elements in equal bins from `low` to `high`."""
    counts = np.zeros(bins, np.int64)
    if math.isfinite(high - low):
        for block in _blocks(array):
            places = (block if (finite := np.isfinite(block)).all() else block[finite]) - low
            places /= high - low or 1
            places *= bins
            counts += np.bincount(places.clip(0, bins - 1, out=places).astype(np.intp), minlength=bins)
    return counts


def _blocks(array: Array) -> Iterator[Array]:
    flags: Any = ("external_loop", "buffered", "zerosize_ok")
    blocks: Any = np.nditer(array, flags, op_dtypes=np.float64, casting="unsafe", buffersize=BLOCK)
    yield from blocks
