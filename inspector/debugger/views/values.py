"""One tensor's numbers: statistics, contents and memory."""

from __future__ import annotations

from dataclasses import asdict, replace
from typing import Any

import numpy as np

from inspector.debugger.core import Debugger
from inspector.debugger.expressions import Expression
from inspector.debugger.iterations import iteration_name, iteration_written
from inspector.debugger.views.tensors import shape_text
from inspector.report import Block, Report, Row, Table
from runtime.display.memory_map import MemoryMap
from runtime.display.snapshot import Snapshot, bars, has_statistics
from runtime.layout import padded_size
from runtime.stats import stats
from runtime.text import Line, show_number
from runtime.value import Array, Layout, Opaque, Value, is_float, show_shape

MAX_PRINTED = 1000  # elements; beyond that, only the edges
MAX_IN_JSON = 1 << 20


def titled(debugger: Debugger, tensor: int) -> str:
    """A tensor's name, with the iteration of a loop that its value is from, unless that is the one under way."""
    history, name = debugger.history, debugger.model.labels[tensor]
    iteration = iteration_written(history, debugger.time, tensor)
    if iteration is None or iteration == debugger.moment.iterations[: len(iteration)]:
        return name
    return f"{name} (from {iteration_name(debugger.model, iteration)})"


def evaluated(debugger: Debugger, expression: Expression) -> Report:
    """$out is what the last step wrote, and $in what the next op will read."""
    op, written = (
        debugger.op,
        debugger.history.step(debugger.time).written if debugger.time and expression.variables else {},
    )
    slots = {f"$in{position or ''}": tensor for position, tensor in enumerate(op.inputs if op else ())}
    slots |= {"$in0": slots.get("$in"), "$out": next(iter(written), None)}
    tensors = {name: tensor for name in expression.variables if (tensor := slots.get(name)) is not None}
    used = {tensor: debugger.read(tensor) for tensor in (*expression.tensors, *tensors.values())}
    remarks = [f"This uses {name}." for t in used if (name := titled(debugger, t)) != debugger.model.labels[t]]
    whole = None if expression.tensor is None else used[expression.tensor]
    if isinstance(whole, Opaque):
        return Report([value_line(expression.text, whole)])
    if whole is not None:
        report = printed(expression.text, whole.array, whole.real if _holds_steps(whole) else None)
    else:
        report = printed(expression.text, expression.evaluate(debugger.read, {n: used[t] for n, t in tensors.items()}))
        if any(map(_holds_steps, used.values())) and ".real" not in expression.text:
            remarks.append("These are the stored integers. NAME.real is a quantised tensor's real values.")
    return replace(report, blocks=[*report.blocks, *(Line(remark, "note") for remark in remarks)])


def _holds_steps(value: Value) -> bool:
    return value.quant is not None and not is_float(value.dtype)


def value_line(name: str, value: Value) -> str:
    if isinstance(value, Opaque):
        return f"{name}: {shape_text(value)}"
    lines = _array_lines(value.array) if value.size <= 6 else []
    about = f"= {lines[0]}" if len(lines) == 1 else "real " * _holds_steps(value) + _summary(value.real)
    return f"{name}: {show_shape(value.shape)} {value.dtype}  {about}"


def value_report(name: str, value: Value) -> Report:
    if not has_statistics(value.dtype):
        return Report([value_line(name, value)])
    snapshot = Snapshot.of(name, value)
    blocks: list[Block] = [snapshot.title, snapshot.summary, *snapshot.details]
    if snapshot.counts.any():
        ends = f"{show_number(snapshot.stats.min):<30}{show_number(snapshot.stats.max):>30}"
        blocks += [*(Line(row.rstrip(), "row") for row in (*bars(snapshot.counts, 60, 4), ends))]
    data = {"name": name, "shape": value.shape, "dtype": value.dtype.name, "layout": value.layout}
    return Report(
        blocks, data | asdict(snapshot.stats) | {"histogram": snapshot.counts, "saturated": snapshot.saturated}
    )


def printed(text: str, array: Array, real: Array | None = None) -> Report:
    """An expression's result. `real` is what quantised integers stand for."""
    contents = array if array.size <= MAX_IN_JSON else None
    data = {"expression": text, "shape": array.shape, "dtype": array.dtype.name, "value": contents}
    lines = _array_lines(array)
    if len(lines) == 1 and real is None:
        return Report([f"{text} = {lines[0]}"], data)
    blocks: list[Block] = [f"{text}: {show_shape(array.shape)} {array.dtype}  {_summary(array)}"]
    blocks += (Line(line, "row") for line in lines)
    if real is not None:
        blocks += [f"As real values:  {_summary(real)}", *(Line(line, "row") for line in _array_lines(real))]
    return Report(blocks, data)


def _summary(array: Array) -> str:
    return Snapshot.summary_of(stats(array)) if has_statistics(array.dtype) else ""


def _array_lines(array: Array) -> list[str]:
    if not array.ndim:
        return [str(array[()])]
    width = 10 if array.size > array.shape[-1] else 0  # rows line up

    def digits(number: np.floating[Any]) -> str:
        return f"{number:>{width}.6g}"

    return np.array2string(
        array, 76, separator=", ", threshold=MAX_PRINTED, formatter={"float_kind": digits}
    ).splitlines()


def layout_report(name: str, value: Value, index: tuple[int, ...], pack: int) -> Report:
    own = MemoryMap.of(value, pack)
    maps = [MemoryMap.of(value, pack, layout) for layout in MemoryMap.choices(value)]
    rows = [
        Row(
            (
                each.title + " (as stored)" * (each.layout == own.layout),
                f"{each.size:,}",
                f"{each.size - value.size:,}",
                str(each.offset(index)),
            )
        )
        for each in maps
    ]
    start = own.offset(index) // own.width * own.width
    cells = (own.index(offset) for offset in range(start, min(start + min(own.width, 16), own.size)))
    around = "  ".join("·" if at is None else show_number(value.array[at].item()) for at in cells)
    number = show_number(value.array[index].item(), 7)
    blocks: list[Block] = [
        f"{name}{list(index)} = {number}, in {show_shape(value.shape)} {value.dtype}",
        own.explanation,
        Table(("layout", ">elements", ">padding", ">offset"), rows),
        f"Memory from offset {start}{' (· is padding)' if own.layout is Layout.NC4HW4 else ''}: {around}",
    ]
    data = {
        "name": name,
        "layout": own.layout,
        "pack": pack,
        "index": index,
        "logical_size": value.size,
        "padded_size": padded_size(value.shape, value.layout, pack),
        "offsets": {each.layout or "dense": each.offset(index) for each in maps},
    }
    return Report(blocks, data)
