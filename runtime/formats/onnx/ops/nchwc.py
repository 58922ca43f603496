"""The ops on blocks of channels that onnxruntime saves at its default optimisation level, in com.microsoft.nchwc.

A blocked tensor has the shape (N, C, H, W), but its elements are in the order (N, C / block, H, W, block). opscope
keeps that order, because standard ops such as Reshape read these tensors too. The reader supplies `block_size`.
"""

from collections.abc import Callable, Sequence
from functools import partial

from runtime.errors import ShapeError
from runtime.formats.onnx.ops.convolution import WINDOW, conv_
from runtime.formats.onnx.ops.microsoft import activated
from runtime.formats.onnx.ops.pooling import average_pool, global_average_pool, global_max_pool, max_pool
from runtime.formats.onnx.ops.resize import resize_
from runtime.formats.onnx.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move
from runtime.primitives.normalize import affine
from runtime.value import Value, show_shape

DOMAIN = "com.microsoft.nchwc"


def _blocks_of(x: Value, axis: int, block: int) -> int:
    if x.rank != 4 or x.shape[axis] % block:
        raise ShapeError(f"axis {axis} of {show_shape(x.shape)} does not hold blocks of {block} channels")
    return x.shape[axis] // block


def _blocked(x: Value, block: int) -> Value:
    split = move.reshape(x, (x.shape[0], _blocks_of(x, 1, block), block, *x.shape[2:]))
    return move.reshape(move.move_axis(split, 2, 4), x.shape)


def _unblocked(x: Value, block: int) -> Value:
    split = move.reshape(x, (x.shape[0], _blocks_of(x, 1, block), *x.shape[2:], block))
    return move.reshape(move.move_axis(split, 4, 2), x.shape)


def _unblocked_filter(weight: Value, block: int) -> Value:
    """Its output channels are blocked, and so are its input channels if they fill a block."""
    inner = block if weight.shape[1] >= block else 1
    split = move.reshape(
        weight, (_blocks_of(weight, 0, block), _blocks_of(weight, 1, inner), *weight.shape[2:], inner, block)
    )
    return move.reshape(move.transpose(split, (0, 5, 1, 4, 2, 3)), weight.shape)


@OPS.op(f"{DOMAIN}.ReorderInput")
def reorder_input(x: Value, *, block_size: int, channels_last: int = 0) -> Value:
    x = move.channels_first(x) if channels_last else x
    return _blocked(move.pad(x, [(0, 0), (0, -x.shape[1] % block_size), (0, 0), (0, 0)]), block_size)


@OPS.op(f"{DOMAIN}.ReorderOutput")
def reorder_output(x: Value, *, block_size: int, channels: int, channels_last: int = 0) -> Value:
    if not 0 < channels <= x.shape[1]:
        raise ShapeError(f"{show_shape(x.shape)} does not hold {channels} channels")
    x = move.slice_axis(_unblocked(x, block_size), 1, 0, channels)
    return move.channels_last(x) if channels_last else x


@OPS.op(f"{DOMAIN}.Conv", reading=WINDOW)
def conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    residual: Value | None = None,
    *,
    node: Node,
    block_size: int,
    activation: str = "",
    activation_params: Sequence[float] = (),
    group: int = 1,
) -> Value:
    """An input with fewer channels than a block is plain NCHW."""
    x = _unblocked(x, block_size) if x.shape[1] >= block_size else x
    sums = conv_(x, _unblocked_filter(weight, block_size), bias, node=node, group=group)
    return activated(affine(_blocked(sums, block_size), None, residual), activation, *activation_params)


def _on_channels(function: Callable[[Value], Value], x: Value, *, block_size: int) -> Value:
    return _blocked(function(_unblocked(x, block_size)), block_size)


OPS.op(f"{DOMAIN}.GlobalAveragePool")(partial(_on_channels, global_average_pool))
OPS.op(f"{DOMAIN}.GlobalMaxPool")(partial(_on_channels, global_max_pool))


@OPS.op(f"{DOMAIN}.MaxPool", reading=WINDOW, ignoring=("storage_order",))  # it gives no indices
def blocked_max_pool(x: Value, *, node: Node, block_size: int, ceil_mode: int = 0) -> Value:
    return _on_channels(lambda plain: max_pool(plain, node=node, ceil_mode=ceil_mode)[0], x, block_size=block_size)


@OPS.op(f"{DOMAIN}.AveragePool", reading=WINDOW)
def blocked_average_pool(
    x: Value, *, node: Node, block_size: int, ceil_mode: int = 0, count_include_pad: int = 0
) -> Value:
    function = partial(average_pool, node=node, ceil_mode=ceil_mode, count_include_pad=count_include_pad)
    return _on_channels(function, x, block_size=block_size)


@OPS.op(f"{DOMAIN}.Upsample")
def upsample(
    x: Value,
    *,
    block_size: int,
    scales: Sequence[int],
    coordinate_transformation_mode: str = "asymmetric",
    mode: str = "nearest",
) -> Value:
    function = partial(
        resize_,
        scales=Value.of(scales, "float32"),
        coordinate_transformation_mode=coordinate_transformation_mode,
        mode=mode,
        nearest_mode="floor",
    )
    return _on_channels(function, x, block_size=block_size)
