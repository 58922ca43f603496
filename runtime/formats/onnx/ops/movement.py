"""Ops that only move data."""

from collections.abc import Sequence

from runtime.errors import ShapeError
from runtime.formats.onnx.ops.table import OPS, ints
from runtime.formats.options import option
from runtime.model import Node, Trait
from runtime.primitives import move, rearrange
from runtime.primitives.core import axis_of
from runtime.value import Value, show_shape

_PAD_MODES: dict[str, move.PadMode] = {"constant": "constant", "edge": "edge", "reflect": "reflect", "wrap": "wrap"}
_CHANNEL_MAJOR = {"DCR": False, "CRD": True}


@OPS.op("Reshape", since=5, traits=Trait.RESHAPES)
def reshape(x: Value, shape: Value, *, allowzero: int = 0) -> Value:
    sizes = shape.ints()
    if not allowzero and 0 in sizes[x.rank :]:
        raise ShapeError(f"the shape {list(sizes)} copies an axis that {show_shape(x.shape)} does not have")
    return move.reshape(x, [size if size or allowzero else x.shape[axis] for axis, size in enumerate(sizes)])


@OPS.op("Flatten")
def flatten(x: Value, *, axis: int = 1) -> Value:
    return move.flatten(x, axis if axis == x.rank else axis_of(axis, x.rank))


@OPS.op("Squeeze", traits=Trait.SELECTS)
def squeeze(x: Value, given: Value | None = None, *, axes: Sequence[int] | None = None) -> Value:
    return move.squeeze(x, ints(given, axes) or None)


@OPS.op("Unsqueeze", traits=Trait.SELECTS)
def unsqueeze_by_attribute(x: Value, *, axes: Sequence[int]) -> Value:
    return move.unsqueeze(x, axes)


@OPS.op("Unsqueeze", since=13, traits=Trait.SELECTS)
def unsqueeze(x: Value, axes: Value) -> Value:
    return move.unsqueeze(x, axes.ints())


@OPS.op("Transpose")
def transpose(x: Value, *, perm: Sequence[int] | None = None) -> Value:
    return move.transpose(x, range(x.rank)[::-1] if perm is None else perm)


@OPS.op("Concat")
def concat(*parts: Value, axis: int) -> Value:
    return move.concat(parts, axis)


@OPS.op("Split")
def split(
    x: Value,
    given: Value | None = None,
    *,
    node: Node,
    axis: int = 0,
    split: Sequence[int] | None = None,
    num_outputs: int | None = None,
) -> list[Value]:
    if sizes := ints(given, split):
        return move.split(x, axis, sizes)
    count = len(node.op.outputs)
    if num_outputs is None:
        return move.split_evenly(x, axis, count)
    if num_outputs != count:
        raise ShapeError(f"it has {count} outputs, but num_outputs is {num_outputs}")
    return move.split(x, axis, [-(-x.shape[axis_of(axis, x.rank)] // count)] * (count - 1) + [-1])


@OPS.op("Slice", traits=Trait.SELECTS)
def slice_by_attributes(x: Value, *, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] = ()) -> Value:
    return _sliced(x, starts, ends, axes, None)


@OPS.op("Slice", since=10, traits=Trait.SELECTS)
def slice_(x: Value, starts: Value, ends: Value, axes: Value | None = None, steps: Value | None = None) -> Value:
    return _sliced(x, starts.ints(), ends.ints(), ints(axes), ints(steps))


def _sliced(
    x: Value, starts: Sequence[int], ends: Sequence[int], axes: Sequence[int] | None, steps: Sequence[int] | None
) -> Value:
    cuts = [slice(None)] * x.rank
    for start, end, axis, step in zip(starts, ends, axes or range(len(starts)), steps or [1] * len(ends), strict=True):
        # Going backwards from before the first element, Python takes nothing and ONNX takes that element.
        length = x.shape[axis_of(axis, x.rank)]
        cuts[axis] = slice(max(start, -length), end, max(-length - 1, min(step, length + 1)))
    return move.take_slices(x, cuts)


@OPS.op("Expand")
def expand(x: Value, shape: Value) -> Value:
    return move.broadcast_to(x, shape.ints())


@OPS.op("Tile", since=6)
def tile(x: Value, repeats: Value) -> Value:
    return move.tile(x, repeats.ints())


@OPS.op("Pad")
def pad_by_attributes(x: Value, *, pads: Sequence[int], mode: str = "constant", value: float = 0.0) -> Value:
    return _padded(x, pads, range(x.rank), mode, value)


@OPS.op("Pad", since=11)
def pad(
    x: Value, pads: Value, fill: Value | None = None, axes: Value | None = None, *, mode: str = "constant"
) -> Value:
    value = fill.item() if fill and fill.size else 0
    return _padded(x, pads.ints(), axes.ints() if axes else range(x.rank), mode, value)


def _padded(x: Value, pads: Sequence[int], axes: Sequence[int], mode: str, fill: float) -> Value:
    if len(pads) != 2 * len(axes):
        raise ShapeError(f"the pads {list(pads)} do not fit {len(axes)} axes of {show_shape(x.shape)}")
    widths = {axis_of(axis, x.rank): (pads[i], pads[len(axes) + i]) for i, axis in enumerate(axes)}
    return move.pad(x, [widths.get(axis, (0, 0)) for axis in range(x.rank)], option("mode", mode, _PAD_MODES), fill)


@OPS.op("CenterCropPad")
def center_crop_pad(x: Value, shape: Value, *, axes: Sequence[int] | None = None) -> Value:
    axes = range(x.rank) if axes is None else axes
    changes = [size - x.shape[axis_of(axis, x.rank)] for axis, size in zip(axes, shape.ints(), strict=True)]
    before = [int(change / 2) for change in changes]
    return _padded(x, [*before, *(a - b for a, b in zip(changes, before, strict=True))], axes, "constant", 0)


@OPS.op("DepthToSpace")
def depth_to_space(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    return rearrange.depth_to_space(x, blocksize, channel_major=option("mode", mode, _CHANNEL_MAJOR))


@OPS.op("SpaceToDepth")
def space_to_depth(x: Value, *, blocksize: int, mode: str = "DCR") -> Value:
    return rearrange.space_to_depth(x, blocksize, channel_major=option("mode", mode, _CHANNEL_MAJOR))
