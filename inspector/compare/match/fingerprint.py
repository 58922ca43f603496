"""Finding the tensors that could agree with an array, in any order of its elements, without trying them all."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from inspector.compare.pair import MAX_TRIES
from runtime.grouping import grouped
from runtime.metrics import MASK, numbers
from runtime.record import RunRecord
from runtime.value import Array, Value, is_float

NEIGHBOURS = 16  # on each side in the sorted fingerprints, which keeps a search logarithmic

Fingerprint = tuple[float, float, float, float]


def fingerprint(array: Array) -> Fingerprint:
    """Root mean square, mean, minimum and maximum, with masks, NaN and Inf counted as 0.

    None depends on the order of the elements, and none moves by more than the elements do.
    """
    flat = array.ravel("K")
    low, high = float(flat.min()), float(flat.max())
    if not (low > MASK and high < 1e15):
        flat = np.where((flat > MASK) & (flat < 1e15), flat, 0)
        low, high = float(flat.min()), float(flat.max())
    return math.sqrt(float(flat.dot(flat)) / flat.size), float(flat.sum()) / flat.size, low, high


def _fingerprints(value: Value) -> Iterator[Fingerprint]:
    """A quantised tensor has two, since the other side may hold its raw integers."""
    yield fingerprint(numbers(value))
    if value.quant and not is_float(value.dtype):
        yield fingerprint(value.array.astype(np.float32))


class FingerprintIndex:
    """Some tensors of a run by size and then fingerprint. Only the sizes that are asked for are worked out."""

    def __init__(self, record: RunRecord, tensors: Iterable[int]) -> None:
        self._record = record
        self._by_size = grouped((record.values[tensor].size, tensor) for tensor in tensors)
        self._sorted: dict[int, tuple[Array, Array]] = {}

    def near(self, value: Value, tolerance: float) -> Iterator[int]:
        """The tensors that could agree with a value, nearest first."""
        for wanted in _fingerprints(value) if value.size and value.size in self._by_size else ():
            low, high = wanted[2:]
            if low == high:  # A constant array says nothing about where it came from.
                return
            tensors, prints = self._of_size(value.size)
            middle = int(prints[0].searchsorted(wanted[0]))
            window = slice(max(middle - NEIGHBOURS, 0), middle + NEIGHBOURS)
            gaps = np.abs(prints[:, window].T - wanted).max(1)
            order = gaps.argsort(kind="stable")[:MAX_TRIES]
            yield from tensors[window][order[gaps[order] <= (2 * tolerance + 1e-5) * max(-low, high)]].tolist()

    def _of_size(self, size: int) -> tuple[Array, Array]:
        if size not in self._sorted:
            rows = [
                (each, tensor) for tensor in self._by_size[size] for each in _fingerprints(self._record.values[tensor])
            ]
            prints, tensors = map(np.array, zip(*sorted(rows), strict=True))
            self._sorted[size] = tensors, np.ascontiguousarray(prints.T)
        return self._sorted[size]
