"""Ops that move elements, and those that make or describe a shape."""

import numpy as np

from runtime.errors import ShapeError, Unsupported
from runtime.formats.tflite.ops.results import from_real, is_quantized, output_type, real
from runtime.formats.tflite.ops.table import OPS
from runtime.model import Node, Trait
from runtime.primitives import create, index, move, rearrange
from runtime.primitives.elementwise import broadcast_shapes
from runtime.value import Layout, Shape, Value, show_shape


@OPS.op("RESHAPE", traits=Trait.RESHAPES)
def reshape(x: Value, shape: Value | None = None, *, new_shape: tuple[int, ...] = ()) -> Value:
    if shape is not None and shape.rank == 1:
        return move.reshape(x, shape.ints())
    return move.reshape(x, () if new_shape == (0,) else new_shape)  # old files write a scalar's shape as [0]


@OPS.op("SQUEEZE", traits=Trait.SELECTS)
def squeeze(x: Value, *, squeeze_dims: tuple[int, ...] = ()) -> Value:
    return move.squeeze(x, squeeze_dims or None)


@OPS.op("EXPAND_DIMS", traits=Trait.SELECTS)
def expand_dims(x: Value, axis: Value) -> Value:
    return move.unsqueeze(x, [axis.item()])


@OPS.op("TRANSPOSE")
def transpose(x: Value, order: Value) -> Value:
    return move.transpose(x, order.ints()).with_layout(Layout.NCHW if order.ints() == (0, 3, 1, 2) else None)


@OPS.op("CONCATENATION")
def concatenation(*parts: Value, axis: int = 0, fused_activation_function: str = "NONE", node: Node) -> Value:
    if fused_activation_function != "NONE":
        raise Unsupported(f"it has a fused {fused_activation_function}, which LiteRT refuses")
    parts = tuple(_rescaled(part, node) for part in parts)
    return move.concat(parts, axis) if parts[0].rank else move.stack(parts, 0)


def _rescaled(part: Value, node: Node) -> Value:
    own, wanted = part.quant, node.output().quant
    if own is None or wanted is None or not is_quantized(part):
        return part
    same = np.array_equal(own.scale, wanted.scale) and np.array_equal(own.zero_point, wanted.zero_point)
    return part if same else from_real(real(part), node)


@OPS.op("PACK")
def pack(*parts: Value, axis: int = 0) -> Value:
    return move.stack(parts, axis)


@OPS.op("UNPACK")
def unpack(x: Value, *, axis: int = 0, node: Node) -> list[Value]:
    if x.shape[axis] != len(node.op.outputs):
        raise ShapeError(f"axis {axis} of {show_shape(x.shape)} does not unpack into {len(node.op.outputs)} tensors")
    return move.unstack(x, axis)


@OPS.op("SPLIT")
def split(axis: Value, x: Value, *, node: Node) -> list[Value]:
    return move.split_evenly(x, axis.item(), len(node.op.outputs))


@OPS.op("SPLIT_V")
def split_v(x: Value, sizes: Value, axis: Value) -> list[Value]:
    return move.split(x, axis.item(), sizes.ints())


@OPS.op("SLICE", traits=Trait.SELECTS)
def slice_(x: Value, begin: Value, sizes: Value) -> Value:
    return rearrange.slice_sized(x, begin.ints(), sizes.ints())


@OPS.op("STRIDED_SLICE", traits=Trait.SELECTS)
def strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    steps: Value,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    offset: bool = False,
) -> Value:
    """With `offset`, each end counts from its beginning."""
    starts, stops = begin.ints(), end.ints()
    if offset:
        parts = zip(starts, stops, x.shape, strict=False)
        stops = tuple(stop + start + (size if start < 0 else 0) for start, stop, size in parts)
    return rearrange.strided_slice(
        x,
        starts,
        stops,
        steps.ints(),
        begin_mask=begin_mask,
        end_mask=end_mask,
        ellipsis_mask=ellipsis_mask,
        new_axis_mask=new_axis_mask,
        shrink_mask=shrink_axis_mask,
    )


@OPS.op("DYNAMIC_UPDATE_SLICE")
def dynamic_update_slice(x: Value, update: Value, start: Value) -> Value:
    """A start that would not fit is moved until it does. The result's shape does not depend on it."""
    starts = start.ints() if start.data is not None else (0,) * x.rank
    rooms = [size - length for size, length in zip(x.shape, update.shape, strict=True)]
    if min(rooms, default=0) < 0:
        raise ShapeError(f"an update of {show_shape(update.shape)} does not fit in {show_shape(x.shape)}")
    firsts = (min(max(first, 0), room) for first, room in zip(starts, rooms, strict=True))
    cuts = tuple(slice(first, first + length) for first, length in zip(firsts, update.shape, strict=True))
    return index.set_slices(x if start.data is not None else x.without_data(), cuts, update)


@OPS.op("REVERSE_V2")
def reverse(x: Value, axes: Value) -> Value:
    return move.flip(x, axes.ints())


@OPS.op("TILE")
def tile(x: Value, repeats: Value) -> Value:
    return move.tile(x, repeats.ints())


@OPS.op("BROADCAST_TO")
def broadcast_to(x: Value, shape: Value) -> Value:
    if broadcast_shapes(x.shape, shape.ints()) != shape.ints():
        raise ShapeError(f"{show_shape(x.shape)} cannot be broadcast to {show_shape(shape.ints())}")
    return move.broadcast_to(x, shape.ints())


@OPS.op("PAD", "PADV2")
def pad(x: Value, widths: Value, fill: Value | None = None) -> Value:
    return move.pad(x, _pairs(widths), fill=_zero(x) if fill is None else fill.item())


@OPS.op("MIRROR_PAD")
def mirror_pad(x: Value, widths: Value, *, mode: str = "REFLECT") -> Value:
    if mode not in ("REFLECT", "SYMMETRIC"):
        raise Unsupported(f"its mode is {mode}")
    return move.pad(x, _pairs(widths), "reflect" if mode == "REFLECT" else "symmetric")


@OPS.op("STABLEHLO_PAD")
def stablehlo_pad(
    x: Value, fill: Value, *, edge_padding_low: Shape, edge_padding_high: Shape, interior_padding: Shape
) -> Value:
    edges = list(zip(edge_padding_low, edge_padding_high, strict=True))
    return move.pad(_spaced(x, interior_padding, fill), edges, fill=fill.item())


@OPS.op("DILATE")
def dilate(x: Value, dilations: Value, fill: Value) -> Value:
    return _spaced(x, tuple(each - 1 for each in dilations.ints()), fill)


def _spaced(x: Value, gaps: Shape, fill: Value) -> Value:
    """With so many cells of `fill` between neighbours along each axis."""
    cells = move.reshape(x, [size for length in x.shape for size in (length, 1)])
    wide = move.pad(cells, [pair for gap in gaps for pair in ((0, 0), (0, gap))], fill=fill.item())
    joined = move.reshape(wide, [length * (gap + 1) for length, gap in zip(x.shape, gaps, strict=True)])
    return move.take_slices(joined, [slice(-gap or None) for gap in gaps])


@OPS.op("DEPTH_TO_SPACE")
def depth_to_space(x: Value, *, block_size: int) -> Value:
    return move.channels_last(rearrange.depth_to_space(move.channels_first(x), block_size))


@OPS.op("SPACE_TO_DEPTH")
def space_to_depth(x: Value, *, block_size: int) -> Value:
    return move.channels_last(rearrange.space_to_depth(move.channels_first(x), block_size))


@OPS.op("SPACE_TO_BATCH_ND")
def space_to_batch(x: Value, block: Value, widths: Value) -> Value:
    pads = _pairs(widths)
    padded = move.pad(x, [(0, 0), *pads, *[(0, 0)] * (x.rank - 1 - len(pads))], fill=_zero(x))
    return rearrange.space_to_batch(padded, block.ints(), [(0, 0)] * len(pads))


@OPS.op("BATCH_TO_SPACE_ND")
def batch_to_space(x: Value, block: Value, crops: Value) -> Value:
    return rearrange.batch_to_space(x, block.ints(), _pairs(crops))


@OPS.op("SHAPE", traits=Trait.READS_SHAPE)
def shape_(x: Value, *, node: Node) -> Value:
    return create.shape_of(x, output_type(node))


@OPS.op("RANK", traits=Trait.READS_SHAPE)
def rank(x: Value) -> Value:
    return Value.of(x.rank, np.int32)


@OPS.op("BROADCAST_ARGS")
def broadcast_args(a: Value, b: Value) -> Value:
    return Value.of(broadcast_shapes(a.ints(), b.ints()), a.dtype)


@OPS.op("FILL")
def fill_(shape: Value, fill: Value) -> Value:
    return move.broadcast_to(move.reshape(fill, ()), shape.ints())


@OPS.op("ZEROS_LIKE")
def zeros_like(x: Value) -> Value:
    return create.full(x.shape, 0, x.dtype)


@OPS.op("RANGE")
def range_(start: Value, stop: Value, step: Value) -> Value:
    first, last, delta = (each.dtype.type(each.item()) for each in (start, stop, step))  # counted in their own type
    return create.arange(first, last, delta, start.dtype)


def _pairs(widths: Value) -> list[tuple[int, int]]:
    numbers = widths.ints()
    return list(zip(numbers[::2], numbers[1::2], strict=True))


def _zero(x: Value) -> int:
    return int(x.quant.zero_point.item()) if x.quant and is_quantized(x) else 0
