"""Ops that read or write at positions that a tensor gives, or that find positions."""

import numpy as np

from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Trait
from runtime.primitives import index, move, sort
from runtime.primitives.boxes import from_centres, non_max_suppression
from runtime.primitives.core import axis_of
from runtime.primitives.elementwise import add, binary, cast, select
from runtime.primitives.normalize import per_channel
from runtime.primitives.positions import positions, reverse_sequences, triangle
from runtime.value import Value

_REDUCTIONS = {"none": None, "add": "add", "mul": "mul", "max": "max", "min": "min", "mean": "mean"}


@OPS.op("Gather", traits=Trait.SELECTS)
def gather(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return index.gather(x, indices, axis)


@OPS.op("GatherElements", traits=Trait.SELECTS)
def gather_elements(x: Value, indices: Value, *, axis: int = 0) -> Value:
    return index.gather_elements(x, indices, axis)


@OPS.op("GatherND", traits=Trait.SELECTS)
def gather_nd(x: Value, indices: Value, *, batch_dims: int = 0) -> Value:
    return index.gather_nd(x, indices, batch_dims=batch_dims)


@OPS.op("Scatter", "ScatterElements")
def scatter_elements(x: Value, indices: Value, updates: Value, *, axis: int = 0, reduction: str = "none") -> Value:
    return index.scatter_elements(x, indices, updates, axis, option("reduction", reduction, _REDUCTIONS))


@OPS.op("ScatterND")
def scatter_nd(x: Value, indices: Value, updates: Value, *, reduction: str = "none") -> Value:
    return index.scatter_nd(x, indices, updates, option("reduction", reduction, _REDUCTIONS))


@OPS.op("TensorScatter")
def tensor_scatter(
    cache: Value, update: Value, starts: Value | None = None, *, axis: int = -2, mode: str = "linear"
) -> Value:
    places = per_channel(positions(update.shape[axis_of(axis, update.rank)]), cache.rank, axis)
    if starts:
        places = add(places, per_channel(starts, cache.rank, 0))
    if option("mode", mode, {"linear": False, "circular": True}):
        places = binary("floor_mod", places, cache.shape[axis])
    return index.scatter_elements(cache, move.broadcast_to(places, update.shape), update, axis)


@OPS.op("OneHot")
def one_hot(indices: Value, depth: Value, values: Value, *, axis: int = -1) -> Value:
    indices, count = cast(indices, np.int64), int(depth.item())
    off, on = move.unstack(values, 0)
    return index.one_hot(select(binary("less", indices, 0), add(indices, count), indices), count, axis, on, off)


@OPS.op("Trilu")
def trilu(x: Value, k: Value | None = None, *, upper: int = 1) -> Value:
    return triangle(x, k or 0, upper=bool(upper))


@OPS.op("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batch_axis: int = 1, time_axis: int = 0) -> Value:
    return reverse_sequences(x, lengths, batch_axis, time_axis)


@OPS.op("NonZero")
def nonzero(x: Value) -> Value:
    return move.transpose(index.nonzero(x, np.int64), (1, 0))


@OPS.op("Compress")
def compress(x: Value, condition: Value, *, axis: int | None = None) -> Value:
    chosen = move.reshape(index.nonzero(condition, np.int64), [-1])
    return index.gather(move.reshape(x, [-1]) if axis is None else x, chosen, axis or 0)


@OPS.op("Unique")
def unique(x: Value, *, axis: int | None = None, sorted: int = 1) -> list[Value]:
    x, axis = (move.reshape(x, [-1]), 0) if axis is None else (x, axis_of(axis, x.rank))
    first, inverse, counts = sort.unique(x, axis, np.int64, in_order=bool(sorted))
    return [index.gather(x, first, axis), first, inverse, counts]


@OPS.op("TopK")
def top_k_by_attribute(x: Value, *, k: int, axis: int = -1) -> tuple[Value, Value]:
    return sort.top_k(x, k, axis, np.int64)


@OPS.op("TopK", since=10, ignoring=("sorted",))  # without it any order is right
def top_k(x: Value, k: Value, *, axis: int = -1, largest: int = 1) -> tuple[Value, Value]:
    return sort.top_k(x, k.item(), axis, np.int64, largest=bool(largest))


@OPS.op("NonMaxSuppression")
def suppression(
    boxes: Value,
    scores: Value,
    limit: Value | None = None,
    max_overlap: Value | None = None,
    min_score: Value | None = None,
    *,
    center_point_box: int = 0,
) -> Value:
    """A row of (image, class, box) for each box that is kept."""
    given = ((limit, 0), (max_overlap, 0.0), (min_score, -np.inf))
    count, overlap, score = (each.item() if each and each.size else default for each, default in given)
    corners = from_centres(boxes) if center_point_box else boxes
    return non_max_suppression(corners, scores, int(count), overlap, score, np.int64)
