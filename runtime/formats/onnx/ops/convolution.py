"""Convolutions."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Node
from runtime.primitives import create, index, move, sample
from runtime.primitives.conv import conv, conv_transpose, spread
from runtime.primitives.elementwise import add, cast, div, mul, sub
from runtime.primitives.matmul import matmul
from runtime.primitives.normalize import affine, per_channel
from runtime.primitives.positions import positions
from runtime.primitives.window import Window
from runtime.value import Shape, Value, show_shape

# The attributes that `window_of` reads from the node.
WINDOW = ("auto_pad", "dilations", "kernel_shape", "pads", "strides")


def window_of(node: Node, sizes: Shape, kernel: Sequence[int] | None = None) -> Window:
    """`kernel` is the filter's size, for an op that has one."""
    attrs: Any = node.op.attrs
    stated = attrs.get("kernel_shape", kernel)
    if stated is None or len(stated) != len(sizes):
        raise ShapeError(f"a window of {show_shape(stated)} cannot slide over the sizes {show_shape(sizes)}")
    window, pads = Window.of(stated, attrs.get("strides"), attrs.get("dilations")), attrs.get("pads", ())
    paddings = {
        "NOTSET": lambda: Window.of(stated, window.strides, window.dilations, pads[: len(sizes)], pads[len(sizes) :]),
        "VALID": lambda: window,
        "SAME_UPPER": lambda: window.same(sizes),
        "SAME_LOWER": lambda: window.same(sizes, odd_first=True),
    }
    return option("auto_pad", attrs.get("auto_pad") or "NOTSET", paddings)()


@OPS.op("Conv", reading=WINDOW)
def conv_(x: Value, weight: Value, bias: Value | None = None, *, node: Node, group: int = 1) -> Value:
    return conv(x, weight, bias, window_of(node, x.shape[2:], weight.shape[2:]), groups=group)


@OPS.op("ConvTranspose", reading=WINDOW)
def conv_transpose_(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    node: Node,
    auto_pad: str = "NOTSET",
    group: int = 1,
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
) -> Value:
    area = x.shape[2:]
    window = window_of(node, area, weight.shape[2:])
    full = [size + extra for size, extra in zip(spread(area, window), output_padding or [0] * len(area), strict=True)]
    if output_shape:
        sizes = list(output_shape[-len(area) :])
    elif auto_pad.startswith("SAME"):
        sizes = [min(size * step, most) for size, step, most in zip(area, window.strides, full, strict=True)]
    else:
        sizes = [size - before - after for size, before, after in zip(full, window.before, window.after, strict=True)]
    if output_shape or auto_pad.startswith("SAME"):
        totals = [max(size - kept, 0) for size, kept in zip(full, sizes, strict=True)]
        window = replace(window, before=window.padded_by(totals, odd_first=auto_pad != "SAME_UPPER").before)
    return conv_transpose(x, weight, bias, window, groups=group, sizes=sizes)


@OPS.op("DeformConv", reading=WINDOW)
def deform_conv(
    x: Value,
    weight: Value,
    offsets: Value,
    bias: Value | None = None,
    mask: Value | None = None,
    *,
    node: Node,
    group: int = 1,
    offset_group: int = 1,
) -> Value:
    batch, channels, *area = x.shape
    window = window_of(node, x.shape[2:], weight.shape[2:])
    output, images = window.output(x.shape[2:]), batch * offset_group
    shifts = move.unstack(move.reshape(offsets, (images, math.prod(window.kernel), len(area), math.prod(output))), 2)
    lines: list[Value] = []
    for cells, shift, before, size in zip(_cells(window, output), shifts, window.before, area, strict=True):
        places = add(cast(shift, np.float64), sub(cells, before))
        lines.insert(0, sub(div(add(places, 0.5), size / 2), 1))
    grid = move.reshape(move.stack(lines, -1), (images, *[1] * (len(area) - 1), -1, len(area)))
    source = move.reshape(x, (images, channels // offset_group, *area))
    patches = sample.grid_sample(source, grid, "linear", "zeros", align_corners=False)
    patches = move.reshape(patches, (*source.shape[:2], -1))
    patches = mul(patches, move.reshape(mask, (images, 1, -1))) if mask else patches
    filters = move.reshape(weight, (group, weight.shape[0] // group, -1))
    sums = matmul(filters, move.reshape(patches, (batch, group, -1, math.prod(output))))
    return affine(move.reshape(sums, (batch, weight.shape[0], *output)), None, bias, 1)


@OPS.op("Col2Im", reading=("dilations", "pads", "strides"))
def col2im(columns: Value, image_shape: Value, block_shape: Value, *, node: Node) -> Value:
    area = image_shape.ints()
    window = window_of(node, area, block_shape.ints())
    padded = tuple(map(sum, zip(area, window.before, window.after, strict=True)))
    places = Value.of(0, np.int64)
    for cells, stride in zip(_cells(window, window.output(area)), move.strides_of(padded), strict=True):
        places = add(places, mul(cells, stride))
    if columns.rank != 3 or columns.shape[2] != places.shape[1]:
        raise ShapeError(f"{show_shape(columns.shape)} does not hold the {places.shape[1]} blocks of the image")
    rows = move.reshape(columns, (columns.shape[0], -1, places.size))
    canvas = create.full((*rows.shape[:2], math.prod(padded)), 0, columns.dtype)
    sums = index.scatter_elements(canvas, move.broadcast_to(move.flatten(places, 0), rows.shape), rows, 2, "add")
    inside = (slice(before, before + size) for before, size in zip(window.before, area, strict=True))
    return move.take_slices(move.reshape(sums, (*rows.shape[:2], *padded)), [slice(None), slice(None), *inside])


def _cells(window: Window, output: Shape) -> list[Value]:
    """For each axis, a matrix of where each tap of each window lies in the padded image."""
    rank, matrices = len(output), []
    for axis in range(rank):
        taps = per_channel(mul(positions(window.kernel[axis]), window.dilations[axis]), 2 * rank, axis)
        starts = per_channel(mul(positions(output[axis]), window.strides[axis]), rank, axis)
        matrices.append(move.flatten(move.broadcast_to(add(taps, starts), (*window.kernel, *output)), rank))
    return matrices
