"""Reading and writing at computed positions."""

import numpy as np

from runtime.formats.ms.ops.table import OPS
from runtime.model import Trait
from runtime.primitives import create, index, move, sort
from runtime.primitives.core import axis_of
from runtime.primitives.elementwise import add, binary, select, sub
from runtime.primitives.normalize import per_channel
from runtime.value import Value


@OPS.op("Gather", traits=Trait.SELECTS)
def gather(table: Value, indices: Value, axis: Value | None = None) -> Value:
    return index.gather(table, indices, int(axis.item()) if axis else 0)


@OPS.op("GatherNd", traits=Trait.SELECTS)
def gather_nd(source: Value, indices: Value) -> Value:
    return index.gather_nd(source, indices)


@OPS.op("GatherD", traits=Trait.SELECTS)
def gather_elements(source: Value, axis: Value, indices: Value) -> Value:
    return index.gather_elements(source, indices, int(axis.item()))


@OPS.op("ScatterNd")
def scatter_nd(indices: Value, updates: Value, shape: Value) -> Value:
    return index.scatter_nd(create.full(shape.ints(), 0, updates.dtype), indices, updates, "add")


@OPS.op("ScatterNdUpdate")
def scatter_nd_update(target: Value, indices: Value, updates: Value) -> Value:
    return index.scatter_nd(target, indices, updates)


@OPS.op("TensorScatterAdd")
def scatter_add(target: Value, indices: Value, updates: Value) -> Value:
    return index.scatter_nd(target, indices, updates, "add")


@OPS.op("ScatterElements")
def scatter_elements(target: Value, indices: Value, updates: Value, *, axis: int) -> Value:
    return index.scatter_elements(target, indices, updates, axis)


@OPS.op("OneHot")
def one_hot(indices: Value, depth: Value, values: Value, off: Value | None = None, *, axis: int) -> Value:
    """TensorFlow's form ends in on and off. ONNX's ends in the pair (off, on), and counts negatives from the end."""
    classes, on = int(depth.item()), values
    if off is None:
        off, on = move.unstack(values, 0)
        indices = select(binary("less", indices, 0), add(indices, classes), indices)
    return index.one_hot(indices, classes, axis, on, off)


@OPS.op("Where")
def where(condition: Value, if_true: Value | None = None, if_false: Value | None = None) -> Value:
    return select(condition, if_true, if_false) if if_true and if_false else index.nonzero(condition, np.int32)


@OPS.op("NonZero")
def nonzero(x: Value) -> Value:
    return move.transpose(index.nonzero(x, np.int32), (1, 0))


@OPS.op("Triu")
def upper_triangle(x: Value, diagonal: Value | None = None) -> Value:
    return select(binary("greater_equal", _diagonals(x), diagonal or 0), x, 0)


@OPS.op("Tril")
def lower_triangle(x: Value, diagonal: Value | None = None) -> Value:
    return select(binary("less_equal", _diagonals(x), diagonal or 0), x, 0)


@OPS.op("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, seq_dim: int, batch_dim: int) -> Value:
    times = per_channel(create.arange(0, x.shape[axis_of(seq_dim, x.rank)], 1, lengths.dtype), x.rank, seq_dim)
    ends = per_channel(lengths, x.rank, batch_dim)
    sources = select(binary("less", times, ends), sub(sub(ends, 1), times), times)
    return index.gather_elements(x, move.broadcast_to(sources, x.shape), seq_dim)


@OPS.op("Unique")
def unique(x: Value) -> list[Value]:
    """The distinct values in order of first occurrence, and which of them each element is."""
    first, inverse, _ = sort.unique(x, 0, np.int32, in_order=False)
    return [index.gather(x, first), inverse]


@OPS.op("SparseToDense")
def sparse_to_dense(indices: Value, shape: Value, values: Value, default: Value) -> Value:
    dense = move.broadcast_to(move.reshape(default, ()), shape.ints())
    return index.scatter_nd(dense, move.reshape(indices, (-1, shape.size)), values)


def _diagonals(x: Value) -> Value:
    """For each place in a matrix, how far it lies above the main diagonal."""
    rows, columns = (create.arange(0, size, 1, np.int32) for size in x.shape[-2:])
    return sub(columns, move.unsqueeze(rows, [1]))
