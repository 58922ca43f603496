"""Non-maximum suppression. A box is two opposite corners, and its score must exceed `min_score`."""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from runtime.errors import ShapeError
from runtime.primitives import move
from runtime.primitives.core import Kind, derive, discover
from runtime.primitives.elementwise import add, binary, cast, div, sub
from runtime.primitives.reduce import reduce
from runtime.value import Array, Value, show_shape


def from_centres(boxes: Value) -> Value:
    """From a centre and a size along the last axis."""
    centres, sizes = move.split_evenly(boxes, -1, 2)
    half = div(sizes, 2)
    return move.concat([sub(centres, half), add(centres, half)], -1)


def non_max_suppression(
    boxes: Value, scores: Value, limit: int, max_overlap: float, min_score: float, dtype: DTypeLike
) -> Value:
    """The positions of the boxes kept, best first.

    With scores of (images, classes, boxes), each class of each image is on its own, and a position is a row of three.
    """
    if scores.rank not in (1, 3) or boxes.shape != (*scores.shape[:-2], scores.shape[-1], 4):
        raise _mismatch(boxes, scores)

    def kernel() -> Array:
        if scores.rank == 1:
            return _suppress(boxes.array, scores.array, limit, max_overlap, min_score).astype(dtype)
        rows = [np.empty((0, 3), dtype)]
        for image, label in np.ndindex(scores.shape[:2]):
            kept = _suppress(boxes.array[image], scores.array[image, label], limit, max_overlap, min_score)
            rows.append(np.column_stack(np.broadcast_arrays(image, label, kept)))
        return np.concatenate(rows).astype(dtype)

    return discover("non_max_suppression", Kind.CHOOSE, (boxes, scores), kernel)


def best_by_class(
    boxes: Value, scores: Value, limit: int, per_class: int, max_overlap: float, min_score: float
) -> Value:
    """The result of `suppress_by_class` in a list of fixed length, so its shape is known. -1 fills the spare places."""
    if scores.rank != 2 or boxes.shape != (scores.shape[0], 4):
        raise _mismatch(boxes, scores)

    def kernel() -> Array:
        best = suppress_by_class(boxes.array, scores.array, limit, per_class, max_overlap, min_score)
        return np.pad(best, (0, limit - len(best)), constant_values=-1)

    return derive("non_max_suppression", Kind.CHOOSE, (boxes, scores), (limit,), np.dtype(np.int32), kernel)


def best_softly(
    boxes: Value, scores: Value, limit: int, max_overlap: float, min_score: float, sigma: float
) -> tuple[Value, Value]:
    """Positions, filled up with -1, and scores as they were when chosen.

    With a `sigma`, each box kept lowers the scores of those that it overlaps.
    """
    if scores.rank != 1 or boxes.shape != (scores.size, 4):
        raise _mismatch(boxes, scores)

    def kernel() -> Array:
        overlap, left = _overlap(boxes.array), scores.array.copy()
        rows = np.tile([-1.0, 0.0], (limit, 1))
        for row in rows[: len(left)]:
            best = left.argmax()
            if not left[best] > min_score:
                break
            row[:] = best, left[best]
            overlaps = np.nan_to_num(overlap(best, slice(None)))
            left *= np.exp(overlaps**2 * (-0.5 / sigma if sigma > 0 else 0))
            left[overlaps >= max_overlap] = left[best] = -np.inf
        return rows

    rows = derive("non_max_suppression", Kind.CHOOSE, (boxes, scores), (limit, 2), np.dtype(np.float64), kernel)
    positions, lowered = move.unstack(rows, 1)
    return cast(positions, np.int32), cast(lowered, scores.dtype)


def count_found(positions: Value) -> Value:
    """In a list that is filled up with -1."""
    return reduce("sum", cast(binary("greater_equal", positions, 0), np.int32))


def suppress_by_class(
    boxes: Array, scores: Array, limit: int, per_class: int, max_overlap: float, min_score: float
) -> Array:
    """`scores` is (boxes, classes), and each class is on its own. Gives the best of all, as flat positions in it."""
    kept = [np.empty(0, np.int64)]
    for label, column in enumerate(scores.T):
        kept.append(_suppress(boxes, column, per_class, max_overlap, min_score) * scores.shape[1] + label)
    places = np.concatenate(kept)
    return places[np.argsort(-scores.ravel()[places], kind="stable")[:limit]]


def _suppress(boxes: Array, scores: Array, limit: int, max_overlap: float, min_score: float) -> Array:
    overlap, waiting = _overlap(boxes), np.argsort(-scores, kind="stable")
    waiting = waiting[scores[waiting] > min_score]
    kept: list[int] = []
    while waiting.size and len(kept) < limit:
        best, waiting = waiting[0], waiting[1:]
        kept.append(best)
        waiting = waiting[~(overlap(best, waiting) > max_overlap)]
    return np.array(kept, np.int64)


def _overlap(boxes: Array) -> Callable[[np.intp, Array | slice], Array]:
    """Intersection over union, of one box with others."""
    low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
    areas = (high - low).prod(1)

    def overlap(one: np.intp, others: Array | slice) -> Array:
        shared = (np.minimum(high[one], high[others]) - np.maximum(low[one], low[others])).clip(0).prod(1)
        return np.asarray(shared / (areas[one] + areas[others] - shared))

    return overlap


def _mismatch(boxes: Value, scores: Value) -> ShapeError:
    return ShapeError(f"boxes of {show_shape(boxes.shape)} do not fit scores of {show_shape(scores.shape)}")
