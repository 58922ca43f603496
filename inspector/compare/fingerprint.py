"""Finding the tensors that could agree with an array, in any order of its elements, without trying them all."""

import math

import numpy as np

from runtime.metrics import FLOOR
from runtime.record import RunRecord
from runtime.value import Array

NEIGHBOURS = 16  # on each side in the sorted fingerprints, which keeps a search logarithmic
MOST_FOUND = 4


def fingerprint(array: Array) -> tuple[float, float, float, float]:
    """Root mean square, mean, minimum and maximum.

    None depends on the order of the elements, and none moves by more than the elements do.
    """
    flat = array.ravel("K").astype(np.float64)
    squares = float(flat.dot(flat))
    if not math.isfinite(squares):
        return fingerprint(np.where(np.abs(flat) < 1e100, flat, 0))
    return math.sqrt(squares / flat.size), float(flat.sum()) / flat.size, float(flat.min()), float(flat.max())


class Index:
    """A side's tensors by size and then fingerprint. Only the sizes that are asked for are worked out."""

    def __init__(self, side: RunRecord) -> None:
        self._side = side
        self._by_size: dict[int, list[int]] = {}
        self._sorted: dict[int, tuple[Array, Array]] = {}
        for tensor in filter(side.varies, side.copies):
            self._by_size.setdefault(side.values[tensor].size, []).append(tensor)

    def near(self, array: Array, tolerance: float) -> list[int]:
        """The origins that could agree with an array, nearest first."""
        if array.size not in self._by_size:
            return []
        wanted = fingerprint(array)
        low, high = wanted[2:]
        if low == high:  # all zeros, say, which tells nothing of where it came from
            return []
        tensors, prints = self._of_size(array.size)
        middle = int(prints[0].searchsorted(wanted[0]))
        window = slice(max(middle - NEIGHBOURS, 0), middle + NEIGHBOURS)
        gaps = np.abs(prints[:, window].T - wanted).max(1)
        order = gaps.argsort(kind="stable")[:MOST_FOUND]
        return list(tensors[window][order[gaps[order] <= 2 * tolerance * max(-low, high, FLOOR)]].tolist())

    def _of_size(self, size: int) -> tuple[Array, Array]:
        if size not in self._sorted:
            tensors = np.array(self._by_size[size])
            prints = np.array([fingerprint(self._side.numbers(tensor)) for tensor in self._by_size[size]])
            order = prints[:, 0].argsort(kind="stable")
            self._sorted[size] = tensors[order], np.ascontiguousarray(prints[order].T)
        return self._sorted[size]
