"""Reading and writing at positions that a tensor gives."""

import math

from runtime.errors import ShapeError
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.types import INT
from runtime.formats.options import option
from runtime.model import Node, Trait
from runtime.primitives import create, index, move, sort
from runtime.primitives.core import checked_size
from runtime.primitives.elementwise import binary
from runtime.primitives.normalize import per_channel
from runtime.primitives.positions import triangle
from runtime.primitives.reduce import reduce
from runtime.value import Value

_REPLACE = "<-1>"  # a scatter borrows BinaryOp's table for its reduction, with -1 for none
_COMBINE = {_REPLACE: None, "ADD": "add", "SUB": "sub", "MUL": "mul", "MAXIMUM": "max", "MINIMUM": "min"}


@OPS.op("Gather", "GatherV2", traits=Trait.SELECTS)
def gather(table: Value, indices: Value, along: Value | None = None, *, axis: int | None = None) -> Value:
    return index.gather(table, indices, axis if axis is not None else 0 if along is None else along.item())


@OPS.op("GatherND", traits=Trait.SELECTS)
def gather_nd(source: Value, indices: Value, *, axis: int = 0) -> Value:
    """`axis` counts batch axes. The converter has added each batch's offset to the indices already."""
    if not indices.size:  # the engine has a shape of its own for this
        return create.full((0, source.shape[-1]), 0, source.dtype)
    if not axis:
        return index.gather_nd(source, indices)
    last = axis + indices.shape[-1]
    rows = reduce("sum", binary("mul", indices, Value.of(move.strides_of(source.shape[axis:last]), INT)), [-1])
    return index.gather(move.reshape(source, (-1, *source.shape[last:])), rows)


@OPS.op("GatherElements", traits=Trait.SELECTS)
def gather_elements(source: Value, indices: Value, axis: Value | None = None) -> Value:
    return index.gather_elements(source, indices, 0 if axis is None else axis.item())


@OPS.op("ScatterNd")
def scatter_nd(
    indices: Value, updates: Value, shape: Value, target: Value | None = None, *, opType: str = _REPLACE
) -> Value:
    target = target or create.full(shape.ints(), 0, updates.dtype)
    if indices.rank and indices.shape[-1] > target.rank:
        raise ShapeError(f"its indices have {indices.shape[-1]} coordinates for a result with {target.rank} axes")
    slices = (*indices.shape[:-1], *target.shape[indices.shape[-1] :]) if indices.rank else ()
    if updates.size == math.prod(slices):  # The engine reads the updates as flat memory, whatever their shape.
        updates = move.reshape(updates, slices).with_layout(updates.layout)
    return index.scatter_nd(target, indices, updates, option("reduction", opType, _COMBINE)).with_layout(updates.layout)


@OPS.op("ScatterElements")
def scatter_elements(
    target: Value, indices: Value, updates: Value, axis: Value | None = None, *, opType: str = _REPLACE
) -> Value:
    along = 0 if axis is None else axis.item()
    return index.scatter_elements(target, indices, updates, along, option("reduction", opType, _COMBINE))


@OPS.op("OneHot")
def one_hot(indices: Value, depth: Value, on: Value, off: Value, *, axis: int = -1) -> Value:
    return index.one_hot(indices, int(depth.item()), axis, on, off)


@OPS.op("Where")
def where(x: Value) -> Value:
    return index.nonzero(binary("greater", x, 0), INT)


@OPS.op("TopKV2")
def top_k(x: Value, k: Value, axis: Value | None = None, *, largest: bool = True) -> list[Value]:
    values, positions = sort.top_k(x, k.item(), -1 if axis is None else axis.item(), INT, largest=largest)
    return [values, positions.with_layout(k.layout)]


@OPS.op("Unique")
def unique(x: Value, *, node: Node) -> list[Value]:
    """In ascending order. Two results are TensorFlow's pair; more are ONNX's."""
    flat = move.reshape(x, (-1,))
    first, inverse, counts = sort.unique(flat, 0, INT)
    return [index.gather(flat, first), *([inverse] if len(node.op.outputs) <= 2 else [first, inverse, counts])]


@OPS.op("SetDiff1D")
def set_difference(x: Value, removed: Value) -> Value:
    return sort.without(x, removed)


@OPS.op("UnravelIndex")
def unravel_index(indices: Value, shape: Value) -> Value:
    checked_size(shape.ints())
    column = (-1,) + (1,) * indices.rank
    strides, sizes = (
        move.reshape(Value.of(each, INT), column) for each in (move.strides_of(shape.ints()), shape.ints())
    )
    return binary("floor_mod", binary("floor_div", indices, strides), sizes)


@OPS.op("Segment")
def segment_mean(x: Value, segments: Value) -> Value:
    count, places = max(segments.ints(), default=-1) + 1, move.reshape(segments, (-1, 1))
    sums = index.scatter_nd(create.full((count, *x.shape[1:]), 0, x.dtype), places, x, "add")
    members = index.scatter_nd(create.full((count,), 0, x.dtype), places, create.full(x.shape[:1], 1, x.dtype), "add")
    return binary("div", sums, per_channel(binary("max", members, 1), x.rank, 0))


@OPS.op("MatrixBandPart")
def matrix_band_part(x: Value, lower: Value, upper: Value) -> Value:
    """A negative count of diagonals keeps that whole side."""
    x = triangle(x, -lower.item(), upper=True) if lower.item() >= 0 else x
    return triangle(x, upper.item(), upper=False) if upper.item() >= 0 else x
