"""Moves that work on the borders and cells of an image: padding, cropping, depth and space, and patches."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, product
from typing import NamedTuple

from runtime.formats.mnn.ops.convolution import window_of
from runtime.formats.mnn.plan.lowering.builder import Builder, Lowering
from runtime.model import Op
from runtime.plan.region import Axis, Region, View, check_region_count, unrolled
from runtime.primitives.move import strides_of
from runtime.value import Layout, Shape, Value


class _Span(NamedTuple):
    """An axis with its padding, which is negative for a crop, and its strides."""

    length: int
    before: int
    after: int
    src: int
    dst: int


class _Stretch(NamedTuple):
    """A stretch of one axis, with the offset at which it starts on each side."""

    axis: Axis
    src: int
    dst: int


def _spans(shape: Shape, widths: Sequence[tuple[int, int]]) -> list[_Span]:
    """Neighbouring axes without padding count as one."""
    groups: list[tuple[int, int, int]] = []
    for padded, run in groupby(zip(shape, widths, strict=True), lambda pair: any(pair[1])):
        axes = [(length, *pair) for length, pair in run]
        if padded:
            groups += axes
        elif (size := math.prod(axis[0] for axis in axes)) > 1:
            groups.append((size, 0, 0))
    strides = strides_of(tuple(group[0] for group in groups)), strides_of(tuple(map(sum, groups)))
    return [_Span(*group, src, dst) for group, src, dst in zip(groups, *strides, strict=True)]


def _centre(span: _Span) -> _Stretch:
    length, before, after, src, dst = span
    return _Stretch(
        Axis(length + min(before, 0) + min(after, 0), src, dst), max(-before, 0) * src, max(before, 0) * dst
    )


def _borders(span: _Span, mode: str) -> Iterator[_Stretch]:
    length, before, after, src, dst = span
    skip = int(mode == "REFLECT")
    step = 0 if mode == "EDGE" else -src
    if before > 0:
        yield _Stretch(Axis(before, step, dst), 0 if mode == "EDGE" else (before - 1 + skip) * src, 0)
    if after > 0:
        yield _Stretch(Axis(after, step, dst), (length - 1 - skip) * src, (before + length) * dst)


def _outer_rows(span: _Span, mode: str) -> Iterator[_Stretch]:
    """Each index of an axis before the last three, which gets only the inner axes' borders, from the row MNN picks."""
    skip = int(mode == "REFLECT")
    for place in range(span.before + span.length + span.after):
        row = place - span.before
        row = 2 * span.length - row - skip - 1 if row >= span.length else row
        yield _Stretch(Axis(1, 0, 0), (1 + skip - row if row < 0 else row) * span.src, place * span.dst)


def _regions(origin: int, runs: Sequence[_Stretch]) -> list[Region]:
    return unrolled(origin, [run.axis for run in runs], sum(run.src for run in runs), sum(run.dst for run in runs))


def padding(build: Builder, op: Op, x: int, widths: int, fill: int | None = None) -> None:
    output, numbers, mode = op.writes[0], build[widths].ints(), op.attrs.get("mode", "CONSTANT")
    if not any(numbers):
        build.alias(output, x)
        return
    spans = _spans(build[x].shape, list(zip(numbers[::2], numbers[1::2], strict=True))[: build[x].rank])
    regions = _regions(x, [_centre(span) for span in spans]) if build[x].size else []
    stored = fill is not None and build.draft.model.tensors[fill].data is not None
    if mode == "CONSTANT" and (fill is None or (stored and not build[fill].array.any())):
        build.define(output, regions)  # the zero fill does the rest
        return
    choices = list(product(*([_centre(span), *_borders(span, mode)] for span in spans[-3:])))[1:]
    check_region_count(len(choices) * math.prod(sum(span[:3]) for span in spans[:-3]))
    for rows in product(*(_outer_rows(span, mode) for span in spans[:-3])):
        for border in (region for runs in choices for region in _regions(x, [*rows, *runs])):
            if mode == "CONSTANT" and fill is not None:
                border = replace(border, origin=fill, src=View(0, (0, 0, 0)))
            regions.append(border)
    warning = ""
    if any(span.before or span.after for span in spans[:-3]):
        warning = "MNN 3.6.1 fills borders only on the last three axes, so this padding is wrong on an earlier one."
    build.define(output, regions, warning=warning)


def crop(build: Builder, op: Op, x: int, *_: int) -> None:
    large, small = build[x].shape, build[op.writes[0]].shape
    first, offsets = op.attrs["axis"] % len(large), op.attrs.get("offset", (0,))
    starts = (0,) * first + (offsets * (len(large) - first) if len(offsets) == 1 else offsets)
    widths = [(-start, kept + start - size) for start, kept, size in zip(starts, small, large, strict=True)]
    build.define(op.writes[0], _regions(x, [_centre(span) for span in _spans(large, widths)]))


def _image(value: Value) -> tuple[Shape, Shape]:
    """Sizes and strides, in the order N, C, H, W."""
    order = (0, 3, 1, 2) if value.layout is Layout.NHWC else (0, 1, 2, 3)
    strides = strides_of(value.shape)
    return tuple(value.shape[axis] for axis in order), tuple(strides[axis] for axis in order)


def depth_and_space(build: Builder, op: Op, x: int) -> None:
    """One region for each batch item and cell of the block."""
    output, block, spreads = op.writes[0], op.attrs["blockSize"], op.type == "DepthToSpace"
    (batch, _, height, width), deep = _image(build[x if spreads else output])
    (_, channels, _, _), wide = _image(build[output if spreads else x])
    cell, channel = (deep[1], deep[1] * block**2) if op.attrs["mode"] == "CRD" else (deep[1] * channels, deep[1])
    axes = [
        *(Axis(batch, deep[0], wide[0]), Axis(block, cell * block, wide[2]), Axis(block, cell, wide[3])),
        *(Axis(height, deep[2], wide[2] * block), Axis(width, deep[3], wide[3] * block)),
        Axis(channels, channel, wide[1]),
    ]
    build.define(output, [region if spreads else region.mirrored() for region in unrolled(x, axes)])


def im2col(build: Builder, op: Op, x: int) -> None:
    """One region for each tap of the kernel."""
    output, window = op.writes[0], window_of(op.attrs)
    batch, channels, height, width = build[x].shape
    rows, columns = window.output((height, width))
    taps, area = math.prod(window.kernel), rows * columns
    check_region_count(taps)

    def runs(axis: int, length: int, places: int, src: int, dst: int, tap_stride: int) -> Iterator[_Stretch]:
        step = window.strides[axis]
        for tap in range(window.kernel[axis]):
            start = tap * window.dilations[axis] - window.before[axis]
            first, stop = max(-(start // step), 0), min((length - 1 - start) // step + 1, places)
            if first < stop:
                offsets = (start + first * step) * src, tap * tap_stride + first * dst
                yield _Stretch(Axis(stop - first, step * src, dst), *offsets)

    planes = _Stretch(Axis(batch * channels, height * width, taps * area), 0, 0)
    down = runs(0, height, rows, width, columns, window.kernel[1] * area)
    regions = [
        each for pair in product(down, runs(1, width, columns, 1, 1, area)) for each in _regions(x, [planes, *pair])
    ]
    build.define(output, regions)


LOWERINGS: dict[str, Lowering] = {
    "Padding": padding,
    "Crop": crop,
    **dict.fromkeys(("DepthToSpace", "SpaceToDepth"), depth_and_space),
    "Im2Col": im2col,
}
