"""Ops that only move data. They give no command: their results are virtual."""

from collections.abc import Mapping
from itertools import accumulate
from typing import Any

from runtime.formats.mnn.plan.lowering.builder import Builder, Lowering
from runtime.formats.mnn.plan.lowering.regions import around, broadcast, convert, dense, permute, temp_in
from runtime.model import Op
from runtime.plan.region import Axis, Region, View, unrolled
from runtime.primitives.move import strides_of
from runtime.value import Layout


def convert_tensor(build: Builder, op: Op, x: int) -> None:
    convert(build, x, op.writes[0])


def identity(build: Builder, op: Op, *inputs: int) -> None:
    for output, source in zip(op.writes, inputs, strict=False):
        build.alias(output, source)


def reshape(build: Builder, op: Op, x: int, *_: int) -> None:
    if build[x].layout is Layout.NC4HW4 and op.attrs.get("dimType", "NHWC") == "NHWC":
        plain = convert(build, x, temp_in(build, x, Layout.NHWC))
        convert(build, build.alias(temp_in(build, op.writes[0], Layout.NHWC), plain), op.writes[0])
    else:
        build.alias(op.writes[0], x)


def transpose(build: Builder, op: Op, x: int, order: int | None = None) -> None:
    axes = op.attrs.get("dims") if order is None else build[order].ints()
    permute(build, x, op.writes[0], axes or range(build[x].rank)[::-1])


def concat(build: Builder, op: Op, *parts: int) -> None:
    build.define(op.writes[0], [region for _, region in _pieces(build, op, op.writes[0], parts)])


def split(build: Builder, op: Op, x: int, *_: int) -> None:
    for part, region in _pieces(build, op, x, op.writes):
        build.define(part, [Region(x, region.size, region.dst, region.src)])


def _pieces(build: Builder, op: Op, joined: int, parts: tuple[int, ...]) -> list[tuple[int, Region]]:
    """Each part, with the region that copies it into its place."""
    outer, length, inner = around(build[joined].shape, op.attrs.get("axis", 0))
    strides = (length * inner, inner, 1)
    sizes = [build[part].size // (outer * inner) for part in parts]
    return [
        (part, Region(part, (outer, size, inner), View(0, (size * inner, inner, 1)), View(start * inner, strides)))
        for part, size, start in zip(parts, sizes, accumulate(sizes, initial=0), strict=False)
        if size
    ]


def reverse(build: Builder, op: Op, x: int, axis: int) -> None:
    outer, length, inner = around(build[x].shape, build[axis].item())
    axes = dense((outer, length, inner), (length * inner, -inner, 1))
    build.define(op.writes[0], [Region.of(x, axes, (length - 1) * inner)])


def tile(build: Builder, op: Op, x: int, *_: int) -> None:
    """Neighbouring repeats become one axis, and so do neighbouring axes that are not repeated."""
    small, large = build[x].shape, build[op.writes[0]].shape
    axes: list[Axis] = []
    open_kind = None  # of the last axis, while more can join it
    for length, total, src, dst in zip(small, large, strides_of(small), strides_of(large), strict=True):
        parts = [axis for axis in (Axis(total // length, 0, length * dst), Axis(length, src, dst)) if axis.size > 1]
        if parts:
            joins = open_kind == (parts[0].src == 0)
            parts[0] = parts[0]._replace(size=parts[0].size * axes.pop().size) if joins else parts[0]
            axes += parts
            open_kind = parts[0].src == 0 if len(parts) == 1 else None
    build.define(op.writes[0], unrolled(x, axes))


def broadcast_to(build: Builder, op: Op, x: int, *_: int) -> None:
    output = op.writes[0]
    if op.attrs.get("axis") and build[x].size != build[output].size:  # the shapes line up at their first axes
        build.define(output, [Region.of(x, dense((build[x].size, build[output].size // build[x].size), (1, 0)))])
    else:
        broadcast(build, x, output)


def fill(build: Builder, op: Op, _: int, value: int) -> None:
    build.define(op.writes[0], [Region.of(value, [Axis(build[op.writes[0]].size, 0, 1)])])


def raster(build: Builder, op: Op, *origins: int) -> None:
    def view(side: Mapping[str, Any]) -> View:
        return View(side["offset"], (*side["stride"],))

    stored = zip(origins, op.attrs.get("regions", ()), strict=True)
    regions = (Region(origin, (*each["size"],), view(each["src"]), view(each["dst"])) for origin, each in stored)
    build.define(op.writes[0], regions)


LOWERINGS: dict[str, Lowering] = {
    "ConvertTensor": convert_tensor,
    "Reshape": reshape,
    **dict.fromkeys(("Identity", "Squeeze", "Unsqueeze", "ExpandDims", "Flatten", "QuantizedReshape"), identity),
    **dict.fromkeys(("Permute", "Transpose"), transpose),
    **dict.fromkeys(("Concat", "Pack", "QuantizedConcat"), concat),
    **dict.fromkeys(("Slice", "Unpack"), split),
    "Reverse": reverse,
    "Tile": tile,
    "BroadcastTo": broadcast_to,
    "Fill": fill,
    "Raster": raster,
}
