"""Ops that move data or make it from a shape."""

import numpy as np

from runtime.errors import ShapeError, Unsupported
from runtime.formats.mge.layouts import pack, unpack
from runtime.formats.mge.ops.common import converted
from runtime.formats.mge.ops.table import OPS
from runtime.formats.mge.params import NO_AXIS
from runtime.formats.mge.stored import numpy_type
from runtime.formats.options import option
from runtime.model import Node, Trait
from runtime.primitives import create, move
from runtime.primitives.core import axis_of, replaced
from runtime.primitives.elementwise import add, binary, broadcast_shapes, cast, select
from runtime.value import Shape, Value, show_shape

_PADDING: dict[str, move.PadMode] = {"REPLICATE": "edge", "REFLECT": "reflect", "CONSTANT": "constant"}
_RELAYOUTS = {
    f"{source}_{target}": (source, target)
    for other in ("NHWC", "NCHW4", "NCHW88")
    for source, target in (("NCHW", other), (other, "NCHW"))
} | dict.fromkeys(("NCHW_NCHW4_IC_SMALL", "NCHW_NCHW4_IC_SMALL_CONV_DENSE_WEIGHT"), ("NCHW", "NCHW4"))


@OPS.op("GetVarShape", traits=Trait.READS_SHAPE)
def get_var_shape(*inputs: Value, axis: int) -> Value:
    shape = broadcast_shapes(*(each.shape for each in inputs))
    return Value.of(shape if axis == NO_AXIS else [shape[axis_of(axis, len(shape))]], np.int32)


@OPS.op("Reshape", traits=Trait.RESHAPES)
def reshape(x: Value, target: Value, *, axis: int) -> Value:
    """`axis` is the entry to infer, whatever the target holds there."""
    shape = target.ints()
    return move.reshape(x, shape if axis == NO_AXIS else replaced(shape, axis_of(axis, len(shape)), -1))


@OPS.op("Broadcast")
def broadcast(x: Value, target: Value) -> Value:
    result = move.broadcast_to(move.reshape(x, (1,)) if x.size == 1 and x.rank > 1 else x, shape := target.ints())
    if result.shape != shape:
        raise ShapeError(f"{show_shape(x.shape)} cannot be broadcast to {show_shape(shape)}")
    return result


@OPS.op("Dimshuffle")
def dimshuffle(x: Value, *, pattern: Shape) -> Value:
    """-1 adds an axis, and an axis that is left out has size 1."""
    kept = [axis for axis in pattern if axis >= 0]
    dropped = [axis for axis in range(x.rank) if axis not in kept]
    moved = move.transpose(x, kept + dropped)
    if len(pattern) == len(kept) == x.rank:
        return moved
    return move.reshape(moved, [x.shape[axis] if axis >= 0 else 1 for axis in pattern])


@OPS.op("AxisAddRemove")
def axis_add_remove(x: Value, *, desc: tuple[tuple[str, int], ...]) -> Value:
    for method, axis in desc:
        x = option("method", method, {"ADD_1": move.unsqueeze, "REMOVE": move.squeeze})(x, [axis])
        x = x if x.rank else move.reshape(x, (1,))
    return x


@OPS.op("Concat")
def concat(*parts: Value, axis: int) -> Value:
    return move.concat(parts, axis)


@OPS.op("Split")
def split(x: Value, *sizes: Value, axis: int) -> list[Value]:
    return move.split(x, axis, [size.item() for size in sizes])


@OPS.op("Padding")
def padding(x: Value, *, front_offset: Shape, back_offset: Shape, padding_val: float, padding_mode: str) -> Value:
    """A quantised tensor is filled with `padding_val` as a raw integer."""
    widths = list(zip(front_offset, back_offset, strict=True))[: x.rank]
    return move.pad(x, widths, _PADDING[padding_mode], padding_val)


@OPS.op("RelayoutFormat")
def relayout(x: Value, *, mode: str, oc: int, group: int, node: Node) -> Value:
    """Packing fills the last block of channels with zeros, and `oc` cuts them off again."""
    source, target = option("mode", mode, _RELAYOUTS)
    if group != 1 or (x.dtype == np.uint8 and node.output().dtype not in (None, x.dtype)):
        raise Unsupported("opscope does not change the layout of groups, or of uint8 while converting it")
    image = unpack(x, source)
    image = move.slice_axis(image, 1, 0, oc) if oc and target == "NCHW" else image
    spare = -image.shape[1] % {"NCHW4": 4, "NCHW88": 8}.get(target, 1)
    return converted(pack(move.pad(image, [(0, 0), (0, spare), (0, 0), (0, 0)]), target), node.output())


@OPS.op("Alloc")
def allocate(shape: Value, *, node: Node) -> Value:
    """It serves only for its shape: the engine leaves the contents unset."""
    return create.full(shape.ints(), 0, node.output().dtype or np.float32)


@OPS.op("Linspace")
def linspace(start: Value, stop: Value, count: Value, *, endpoint: bool) -> Value:
    return create.linspace(start.item(), stop.item(), int(count.item()), np.float32, endpoint=endpoint)


def _diagonal(rows: int, columns: int, k: int) -> Value:
    wanted = move.reshape(add(create.arange(0, rows, 1, np.int64), k), (rows, 1))
    return binary("equal", wanted, create.arange(0, columns, 1, np.int64))


@OPS.op("Eye")
def eye(shape: Value, *, k: int, dtype: str) -> Value:
    if (element := numpy_type(dtype)) is None:
        raise Unsupported(f"opscope does not compute in {dtype}")
    sizes = shape.ints()
    return cast(_diagonal(sizes[0], sizes[-1], k), element)


@OPS.op("Diag")
def diag(x: Value, *, k: int) -> Value:
    """A vector becomes the k-th diagonal of a matrix, and the reverse."""
    if x.rank == 1:
        size = x.size + abs(k)
        return select(_diagonal(size, size, k), move.pad(x, [(max(k, 0), max(-k, 0))]), 0)
    corner = move.take_slices(x, [slice(max(-k, 0), None), slice(max(k, 0), None)])
    step = corner.shape[1] + 1
    return move.slice_axis(move.reshape(corner, (corner.size,)), 0, 0, min(corner.shape) * step, step)
