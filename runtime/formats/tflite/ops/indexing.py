"""Reading and writing at positions that a tensor gives."""

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.tflite.ops.results import output_type
from runtime.formats.tflite.ops.table import OPS
from runtime.model import Node, Trait
from runtime.primitives import create, index, move, sort
from runtime.primitives.elementwise import binary, cast, mul, select, sub
from runtime.primitives.normalize import per_channel
from runtime.primitives.reduce import reduce
from runtime.value import Value, is_float


@OPS.op("GATHER", traits=Trait.SELECTS)
def gather(table: Value, indices: Value, *, axis: int = 0, batch_dims: int = 0) -> Value:
    return index.gather(table, _not_negative(indices), axis, batch_dims=batch_dims)


@OPS.op("GATHER_ND", traits=Trait.SELECTS)
def gather_nd(table: Value, indices: Value) -> Value:
    return index.gather_nd(table, _not_negative(indices))


@OPS.op("EMBEDDING_LOOKUP")
def embedding_lookup(ids: Value, table: Value, *, node: Node) -> Value:
    """Only the rows that are looked up are dequantised. The kernel takes the integers as signed and symmetric."""
    rows = index.gather(table, _not_negative(ids))
    if table.quant is None or not is_float(output_type(node)):
        return cast(rows, output_type(node))
    steps = cast(cast(rows, np.int8), np.float32)
    scales = Value.of(table.quant.scale)
    factors = per_channel(scales if scales.size == 1 else index.gather(scales, ids), rows.rank, 0)
    return cast(mul(steps, factors), output_type(node))


@OPS.op("SCATTER_ND")
def scatter_nd(indices: Value, updates: Value, shape: Value) -> Value:
    return index.scatter_nd(create.full(shape.ints(), 0, updates.dtype), _not_negative(indices), updates, "add")


@OPS.op("SPARSE_TO_DENSE")
def sparse_to_dense(indices: Value, shape: Value, values: Value, default: Value) -> Value:
    places = _not_negative(move.reshape(indices, (-1, shape.size)))
    return index.scatter_nd(move.broadcast_to(move.reshape(default, ()), shape.ints()), places, values)


@OPS.op("ONE_HOT")
def one_hot(indices: Value, depth: Value, on: Value, off: Value, *, axis: int = 0) -> Value:
    return index.one_hot(indices, depth.item(), axis, on, off)


@OPS.op("WHERE")
def where(condition: Value) -> Value:
    return index.nonzero(condition, np.int64)


@OPS.op("UNIQUE")
def unique(x: Value, *, node: Node) -> tuple[Value, Value]:
    first, inverse, _ = sort.unique(x, 0, output_type(node, 1), in_order=False)
    return index.gather(x, first), inverse


@OPS.op("SEGMENT_SUM")
def segment_sum(x: Value, ids: Value) -> Value:
    count = reduce("max", ids).item() + 1 if ids.size else 0
    return _segments(x, _not_negative(ids), count, "add", 0)


@OPS.op("UNSORTED_SEGMENT_SUM", "UNSORTED_SEGMENT_PROD", "UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN")
def unsorted_segment(x: Value, ids: Value, count: Value, *, node: Node) -> Value:
    limits = np.finfo(x.dtype) if is_float(x.dtype) else np.iinfo(x.dtype)
    ways = {"SUM": ("add", 0), "PROD": ("mul", 1), "MAX": ("max", limits.min), "MIN": ("min", limits.max)}
    return _segments(x, ids, count.item(), *ways[node.op.type.rpartition("_")[2]])


def _segments(x: Value, ids: Value, count: int, combine: str, start: float) -> Value:
    """Rows with a negative id land in one extra row, which is cut off."""
    if ids.data is not None and (highest := ids.array.max(initial=-1)) >= count:
        raise ShapeError(f"segment {highest} is named, but there are {count}")
    target = create.full((count + 1, *x.shape[ids.rank :]), start, x.dtype)
    places = move.unsqueeze(binary("max", ids, -1), [-1])
    return move.slice_axis(index.scatter_nd(target, places, x, combine), 0, 0, count)


@OPS.op("REVERSE_SEQUENCE")
def reverse_sequence(x: Value, lengths: Value, *, seq_dim: int = 0, batch_dim: int = 0) -> Value:
    places = per_channel(create.arange(0, x.shape[seq_dim], 1, lengths.dtype), x.rank, seq_dim)
    mirrored = sub(sub(per_channel(lengths, x.rank, batch_dim), 1), places)
    sources = select(binary("less", mirrored, 0), places, mirrored)
    return index.gather_elements(x, move.broadcast_to(sources, x.shape), seq_dim)


@OPS.op("MATRIX_DIAG")
def matrix_diag(diagonal: Value) -> Value:
    return matrix_set_diag(create.full((*diagonal.shape, diagonal.shape[-1]), 0, diagonal.dtype), diagonal)


@OPS.op("MATRIX_SET_DIAG")
def matrix_set_diag(x: Value, diagonal: Value) -> Value:
    places = move.broadcast_to(create.arange(0, diagonal.shape[-1], 1, np.int64), diagonal.shape)
    return index.scatter_elements(x, move.unsqueeze(places, [-1]), move.unsqueeze(diagonal, [-1]), -1)


@OPS.op("BUCKETIZE")
def bucketize(x: Value, *, boundaries: tuple[float, ...] = ()) -> Value:
    passed = binary("greater_equal", move.unsqueeze(x, [-1]), Value.of(boundaries, np.float32))
    return reduce("sum", cast(passed, np.int32), [-1])


def _not_negative(indices: Value) -> Value:
    """The primitives would count a negative index from the end; LiteRT stops with an error."""
    if indices.data is not None and (lowest := indices.array.min(initial=0)) < 0:
        raise ShapeError(f"index {lowest} is negative")
    return indices
