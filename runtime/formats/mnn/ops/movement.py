"""Ops that cut, join, repeat and rearrange."""

from itertools import pairwise

from runtime.errors import ShapeError
from runtime.formats.mnn.ops.common import as_nchw, converted, like
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.types import INT
from runtime.formats.options import option, pairs
from runtime.model import Node, Trait
from runtime.primitives import create, index, move, rearrange
from runtime.primitives.core import axis_of
from runtime.value import Layout, Shape, Value, show_shape

_PAD_MODES: dict[str, move.PadMode] = {
    "CONSTANT": "constant",
    "REFLECT": "reflect",
    "SYMMETRIC": "symmetric",
    "EDGE": "edge",
}


@OPS.op("Concat")
def concat(*parts: Value, axis: int = 0) -> Value:
    """The engine lets a part lack trailing axes of size 1, and an empty part have any shape."""
    kept = [part for part in parts if part.size] or list(parts)
    rank = kept[0].rank
    return move.concat(
        [part if part.rank >= rank else move.unsqueeze(part, range(part.rank, rank)) for part in kept], axis
    )


@OPS.op("Pack")
def pack(*parts: Value, axis: int = 0) -> Value:
    return move.stack(parts, axis)


@OPS.op("Unpack")
def unpack(x: Value, *, axis: int = 0) -> list[Value]:
    return move.unstack(x, axis)


@OPS.op("Slice", traits=Trait.SELECTS)
def split(
    x: Value, sizes: Value | None = None, *, node: Node, axis: int, sourceType: str, slicePoints: Shape = ()
) -> list[Value]:
    """`slicePoints` are Caffe's positions, or the others' sizes. A lone one is a count, or Torch's one size."""
    length, count = x.shape[axis_of(axis, x.rank)], len(node.op.outputs)
    if sourceType == "CAFFE" and slicePoints:
        return move.split(x, axis, [stop - start for start, stop in pairwise((0, *slicePoints, length))])
    if sizes is not None or len(slicePoints) > 1:
        return move.split(x, axis, slicePoints if sizes is None else sizes.ints())
    step = -(-length // count)
    if slicePoints and sourceType in ("TORCH", "TENSORFLOW"):
        step = slicePoints[0] if sourceType == "TORCH" else length // slicePoints[0]
    return [move.slice_axis(x, axis, part * step, (part + 1) * step) for part in range(count)]


@OPS.op("SliceTf", traits=Trait.SELECTS)
def slice_tf(x: Value, begin: Value, sizes: Value) -> Value:
    return rearrange.slice_sized(x, begin.ints(), sizes.ints())


@OPS.op("StridedSlice", traits=Trait.SELECTS)
def strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    fourth: Value | None = None,
    fifth: Value | None = None,
    *,
    fromType: str = "TENSORFLOW",
    beginMask: int = 0,
    endMask: int = 0,
    ellipsisMask: int = 0,
    newAxisMask: int = 0,
    shrinkAxisMask: int = 0,
) -> Value:
    """The TensorFlow form takes steps, and perhaps values to write into the slice.

    The ONNX form takes axes and steps.
    """
    starts, stops = begin.ints(), end.ints()
    given_steps = fifth if fromType == "ONNX" else fourth
    steps = (1,) * len(starts) if given_steps is None else given_steps.ints()
    if fromType == "ONNX":
        axes = range(len(starts)) if fourth is None else [axis_of(axis, x.rank) for axis in fourth.ints()]
        cuts = dict(zip(axes, map(slice, starts, stops, steps), strict=True))
        return move.take_slices(x, [cuts.get(axis, slice(None)) for axis in range(x.rank)])

    def cut(source: Value) -> Value:
        return rearrange.strided_slice(
            source,
            starts,
            stops,
            steps,
            begin_mask=beginMask,
            end_mask=endMask,
            ellipsis_mask=ellipsisMask,
            new_axis_mask=newAxisMask,
            shrink_mask=shrinkAxisMask,
        )

    if fifth is None:
        return cut(x)
    places = cut(move.reshape(create.arange(0, x.size, 1, INT), x.shape))
    updates = move.reshape(fifth if fifth.size == places.size else move.broadcast_to(fifth, places.shape), (-1,))
    written = index.scatter_nd(move.reshape(x, (-1,)), move.reshape(places, (-1, 1)), updates)
    return move.reshape(written, x.shape)


@OPS.op("Crop")
def crop(x: Value, reference: Value, *, axis: int, offset: Shape = (0,)) -> Value:
    first = axis_of(axis, x.rank)
    starts = offset * (x.rank - first) if len(offset) == 1 else offset
    return rearrange.slice_sized(x, (0,) * first + starts, x.shape[:first] + reference.shape[first:])


@OPS.op("Padding")
def padding(x: Value, widths: Value, fill: Value | None = None, *, mode: str = "CONSTANT") -> Value:
    number = fill.item() if fill is not None and fill.size else 0
    return move.pad(x, pairs(widths.ints())[: x.rank], option("padding mode", mode, _PAD_MODES), number)


@OPS.op("Tile")
def tile(x: Value, repeats: Value) -> Value:
    return move.tile(x, repeats.ints())


@OPS.op("BroadcastTo")
def broadcast_to(x: Value, shape: Value, *, axis: int = 0) -> Value:
    """With `axis` set, the shapes line up at their first axes."""
    target = shape.ints()
    return move.broadcast_to(move.reshape(x, x.shape + (1,) * (len(target) - x.rank)) if axis else x, target)


@OPS.op("Reverse")
def reverse(x: Value, axes: Value) -> Value:
    return move.flip(x, axes.ints())


@OPS.op("ReverseSequence")
def reverse_sequence(x: Value, lengths: Value, *, batchDim: int, seqDim: int) -> Value:
    rows = move.split(x, batchDim, [1] * lengths.size)
    if max(lengths.ints(), default=0) > x.shape[seqDim]:
        raise ShapeError(f"the lengths {list(lengths.ints())} do not fit axis {seqDim} of {show_shape(x.shape)}")
    halves = (move.split(row, seqDim, (length, -1)) for row, length in zip(rows, lengths.ints(), strict=True))
    return move.concat([move.concat([move.flip(head, [seqDim]), tail], seqDim) for head, tail in halves], batchDim)


@OPS.op("DepthToSpace")
def depth_to_space(x: Value, *, blockSize: int, mode: str) -> Value:
    return like(rearrange.depth_to_space(as_nchw(x), blockSize, channel_major=mode == "CRD"), x)


@OPS.op("SpaceToDepth")
def space_to_depth(x: Value, *, blockSize: int, mode: str) -> Value:
    return like(rearrange.space_to_depth(as_nchw(x), blockSize, channel_major=mode == "CRD"), x)


@OPS.op("SpaceToBatchND", "BatchToSpaceND")
def space_and_batch(
    x: Value,
    block: Value | None = None,
    edges: Value | None = None,
    *,
    node: Node,
    blockShape: Shape = (),
    padding: Shape = (),
) -> Value:
    if block is not None and edges is not None:
        blockShape, padding = block.ints(), edges.ints()
    moved = rearrange.space_to_batch if node.op.type == "SpaceToBatchND" else rearrange.batch_to_space
    return converted(moved(converted(x, Layout.NHWC), blockShape, pairs(padding)).with_layout(Layout.NHWC), x.layout)
