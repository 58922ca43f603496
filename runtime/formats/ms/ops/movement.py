"""Ops that only move data. Most take their parameters as inputs, and fall back on attributes."""

from collections.abc import Sequence

from runtime.errors import ShapeError, Unsupported
from runtime.formats.ms.ops.table import OPS
from runtime.model import Node, Trait
from runtime.primitives import move, rearrange
from runtime.primitives.core import axis_of
from runtime.value import Value, show_shape

Ints = Sequence[int]
Pairs = Sequence[Sequence[int]]

_PADDINGS: dict[str, move.PadMode] = {"CONSTANT": "constant", "REFLECT": "reflect", "SYMMETRIC": "symmetric"}


@OPS.op("Reshape", traits=Trait.RESHAPES)
def reshape(x: Value, shape: Value) -> Value:
    """A size of 0 copies the input's, unless the input is empty."""
    sizes = shape.ints()
    return move.reshape(x, [size or x.shape[axis] for axis, size in enumerate(sizes)] if x.size else sizes)


@OPS.op("Flatten")
def flatten(x: Value, *, axis: int) -> Value:
    return move.flatten(x, axis)


@OPS.op("Squeeze", traits=Trait.SELECTS)
def squeeze(x: Value, axes: Value | None = None, *, axis: Ints = ()) -> Value:
    return move.squeeze(x, (axes.ints() if axes else axis) or None)


@OPS.op("Unsqueeze", "ExpandDims", traits=Trait.SELECTS)
def unsqueeze(x: Value, axes: Value | None = None, *, axis: Ints = ()) -> Value:
    return move.unsqueeze(x, axes.ints() if axes else axis)


@OPS.op("Transpose")
def transpose(x: Value, order: Value | None = None) -> Value:
    axes = order.ints() if order else ()
    if x.rank == 3 and len(axes) == 4:  # the converter's layout changes have four axes, whatever they are applied to
        axes = (0, 2, 1)
    return move.transpose(x, axes or range(x.rank)[::-1])


@OPS.op("FormatTranspose")
def format_transpose(x: Value, *, src_format: str, dst_format: str) -> Value:
    if not {src_format, dst_format} <= {"NCHW", "NHWC"}:
        raise Unsupported(f"opscope cannot turn {src_format} into {dst_format}")
    return move.transpose(x, [src_format.index(letter) for letter in dst_format])


@OPS.op("Concat")
def concat(*parts: Value, axis: int) -> Value:
    return move.concat([part for part in parts if part.shape != (0,)] or parts, axis)


@OPS.op("Stack")
def stack(*parts: Value, axis: int) -> Value:
    return move.stack(parts, axis)


@OPS.op("Split")
def split(x: Value, sizes: Value | None = None, *, node: Node, axis: int, size_splits: Ints = ()) -> list[Value]:
    lengths = sizes.ints() if sizes else size_splits
    if any(lengths):
        return move.split(x, axis, lengths)
    length = x.shape[axis_of(axis, x.rank)]
    each = -(-length // len(node.op.writes))
    return move.split(x, axis, [each] * (len(node.op.writes) - 1) + [-1])


@OPS.op("Unstack")
def unstack(x: Value, *, axis: int) -> list[Value]:
    return move.unstack(x, axis)


@OPS.op("StridedSlice", traits=Trait.SELECTS)
def strided_slice(
    x: Value,
    begin: Value,
    end: Value,
    *rest: Value,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Value:
    """TensorFlow's form ends in the steps, and ONNX's in the axes and then the steps."""
    steps = rest[-1].ints() if rest else (1,) * begin.size
    if len(rest) < 2:
        masks = {"begin_mask": begin_mask, "end_mask": end_mask, "ellipsis_mask": ellipsis_mask}
        return rearrange.strided_slice(
            x, begin.ints(), end.ints(), steps, **masks, new_axis_mask=new_axis_mask, shrink_mask=shrink_axis_mask
        )
    cuts = [slice(None)] * x.rank
    for axis, *cut in zip(rest[0].ints(), begin.ints(), end.ints(), steps, strict=True):
        cuts[axis_of(axis, x.rank)] = slice(*cut)
    return move.take_slices(x, cuts)


@OPS.op("SliceFusion", traits=Trait.SELECTS)
def slice_sized(x: Value, begin: Value, size: Value, *, axes: Ints = ()) -> Value:
    starts, sizes = [0] * x.rank, [-1] * x.rank
    for axis, start, length in zip(axes or range(begin.size), begin.ints(), size.ints(), strict=True):
        starts[axis], sizes[axis] = start, length
    return rearrange.slice_sized(x, starts, sizes)


@OPS.op("Crop")
def crop(x: Value, like: Value, *, axis: int, offsets: Ints = (0,)) -> Value:
    """Caffe's: a block of the second input's shape. The offsets start at `axis`, and a single one serves all."""
    axis = axis_of(axis, x.rank)
    starts = [*offsets] * (x.rank - axis) if len(offsets) == 1 else [*offsets] + [0] * x.rank
    return rearrange.slice_sized(x, ([0] * axis + starts)[: x.rank], like.shape)


@OPS.op("ReverseV2")
def reverse(x: Value, axes: Value | None = None, *, axis: Ints = ()) -> Value:
    return move.flip(x, axes.ints() if axes else axis)


@OPS.op("BroadcastTo")
def broadcast_to(x: Value, target: Value | None = None, *, shape: Ints = ()) -> Value:
    return move.broadcast_to(x, [1 if size == -1 else size for size in (target.ints() if target else shape)])


@OPS.op("TileFusion")
def tile(x: Value, counts: Value, *, dims: Ints = ()) -> Value:
    repeats = [1] * x.rank
    for axis, count in zip(dims or range(counts.size), counts.ints(), strict=True):
        repeats[axis_of(axis, x.rank)] = count
    return move.tile(x, repeats)


@OPS.op("PadFusion")
def pad(
    x: Value,
    widths: Value | None = None,
    fill: Value | None = None,
    *,
    paddings: Pairs = (),
    padding_mode: str,
    constant_value: float,
) -> Value:
    if padding_mode not in _PADDINGS:
        raise Unsupported(f"opscope does not know the padding {padding_mode}")
    return move.pad(x, _pairs(widths, paddings), _PADDINGS[padding_mode], fill.item() if fill else constant_value)


@OPS.op("DepthToSpace")
def depth_to_space(x: Value, *, block_size: int, mode: str = "DCR") -> Value:
    return move.channels_last(rearrange.depth_to_space(_image(x), block_size, channel_major=mode == "CRD"))


@OPS.op("SpaceToDepth")
def space_to_depth(x: Value, *, block_size: int) -> Value:
    return move.channels_last(rearrange.space_to_depth(_image(x), block_size))


@OPS.op("SpaceToBatch", "SpaceToBatchND")
def space_to_batch(
    x: Value,
    block: Value | None = None,
    widths: Value | None = None,
    *,
    block_size: Ints = (),
    block_shape: Ints = (),
    paddings: Pairs = (),
) -> Value:
    return rearrange.space_to_batch(x, block.ints() if block else block_size or block_shape, _pairs(widths, paddings))


@OPS.op("BatchToSpace", "BatchToSpaceND")
def batch_to_space(
    x: Value,
    block: Value | None = None,
    widths: Value | None = None,
    *,
    block_size: Ints = (),
    block_shape: Ints = (),
    crops: Pairs = (),
) -> Value:
    return rearrange.batch_to_space(x, block.ints() if block else block_size or block_shape, _pairs(widths, crops))


def _pairs(given: Value | None, stored: Pairs) -> list[tuple[int, int]]:
    numbers = given.ints() if given else [number for pair in stored for number in pair]
    return list(zip(numbers[0::2], numbers[1::2], strict=True))


def _image(x: Value) -> Value:
    if x.rank != 4:
        raise ShapeError(f"it takes an NHWC image, not {show_shape(x.shape)}")
    return move.channels_first(x)
