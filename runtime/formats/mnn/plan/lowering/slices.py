"""Slices. Their op functions have already made sense of masks and limits, so the cut is taken from there."""

import math
from collections.abc import Iterator

from runtime.errors import NotKnownYet
from runtime.formats.mnn.plan.lowering.builder import Builder, Lowering
from runtime.formats.mnn.plan.lowering.regions import broadcast, dense
from runtime.model import Op
from runtime.plan.region import Region, unrolled
from runtime.plan.tape import record
from runtime.primitives.core import Copy
from runtime.primitives.move import strides_of
from runtime.value import Layout


def _cut(build: Builder, op: Op) -> Copy:
    tape = record(build.draft.model, op, build.draft.values.get)
    for use in tape.uses if tape else ():
        if use.application.name == "slice" and use.application.copies:
            return use.application.copies()[0]
    raise NotKnownYet


def slice_tf(build: Builder, op: Op, x: int, *_: int) -> None:
    cut = _cut(build, op)
    axes = [axis for axis in dense(cut.size, cut.src_strides) if axis.size != 1]
    build.define(op.writes[0], unrolled(x, axes, cut.src_offset))


def strided_slice(build: Builder, op: Op, x: int, *rest: int) -> None:
    cut = _cut(build, op)
    reversed_axes = [axis for axis, stride in enumerate(cut.src_strides) if stride < 0]
    loops = len(cut.size) - reversed_axes[-1] if reversed_axes else None
    warning = ""
    if loops is None or loops > 3:
        regions = unrolled(x, dense(cut.size, cut.src_strides), cut.src_offset)
        if loops and math.prod(cut.size[:-3]) > 1:
            build.draft.approximate.add(op.index)
            warning = "MNN 3.6.1 cannot reverse an axis that has more than two others after it. Its result is wrong."
    else:
        overruns = dict(_overruns(build, op, cut, x, *rest))
        axes = dense([overruns.get(axis, size) for axis, size in enumerate(cut.size)], cut.src_strides)
        # The engine counts the axes before the last three twice, so its first axis runs on past the end.
        axes[0] = axes[0]._replace(size=axes[0].size * math.prod(axis.size for axis in axes[:-3]))
        regions = unrolled(x, axes, cut.src_offset, loops=loops)
    writes = len(rest) == 4 and op.attrs.get("fromType") != "ONNX"
    if writes:
        updates = rest[3]
        if build[updates].shape != cut.size:
            updates = broadcast(build, updates, build.temp(updates, cut.size, Layout.NCHW))
        regions = [Region.flat(x, build[x].size), *(Region(updates, r.size, r.dst, r.src) for r in regions)]
    build.define(op.writes[0], regions, serial=writes, warning=warning)


def _overruns(build: Builder, op: Op, cut: Copy, x: int, _: int, ends: int, *more: int) -> Iterator[tuple[int, int]]:
    """The engine limits a backward slice's end by the tensor's rank, not its length, and so can copy too much."""
    shape, onnx = build[x].shape, op.attrs.get("fromType") == "ONNX"
    if op.attrs.get("ellipsisMask") or op.attrs.get("newAxisMask"):
        return
    axes = build[more[0]].ints() if onnx and more else range(len(shape))
    for entry, (axis, end) in enumerate(zip(axes, build[ends].ints(), strict=False)):
        stride = strides_of(shape)[axis]
        step, start = cut.src_strides[axis] // stride, cut.src_offset // stride % shape[axis]
        if step < 0 and not op.attrs.get("endMask", 0) >> entry & 1:
            stop = end + shape[axis] if onnx and end < 0 else end
            yield axis % len(shape), len(range(start, max(min(stop, len(shape)), -1), step))


LOWERINGS: dict[str, Lowering] = {"SliceTf": slice_tf, "StridedSlice": strided_slice}
