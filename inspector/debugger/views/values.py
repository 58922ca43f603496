"""One tensor's numbers: statistics, contents and memory."""

from __future__ import annotations

from dataclasses import asdict, replace
from itertools import islice
from typing import Any

import numpy as np

from inspector.debugger.attention import STAGES
from inspector.debugger.core import Debugger
from inspector.debugger.expressions import Expression
from inspector.debugger.functions import TopK
from inspector.debugger.iterations import iteration_name, iteration_written
from inspector.debugger.tensor_roles import interpret, names_for
from inspector.debugger.views.tensors import shape_text
from inspector.report import Block, Report, Row, Table
from runtime.display.interpretation import Detection, Interpretation, ValueMode
from runtime.display.memory_map import MemoryMap
from runtime.display.scores import ClassNames, ScoreKind, line_through, probabilities, show_probability, top_indices
from runtime.display.snapshot import Snapshot, bars, has_statistics
from runtime.layout import padded_size
from runtime.stats import stats
from runtime.text import Line, short, show_number
from runtime.value import Array, Layout, Opaque, Value, is_float, show_shape

MAX_PRINTED = 1000  # elements; beyond that, only the edges
MAX_IN_JSON = 1 << 20
MAX_TOP_ROWS = 100
BEST_SHOWN = 5


def titled(debugger: Debugger, tensor: int) -> str:
    """A tensor's name, with the iteration of a loop that its value is from, unless that is the one under way."""
    history, name = debugger.history, debugger.model.labels[tensor]
    iteration = iteration_written(history, debugger.time, tensor)
    if iteration is None or iteration == debugger.moment.iterations[: len(iteration)]:
        return name
    return f"{name} (from {iteration_name(debugger.model, iteration)})"


def evaluated(debugger: Debugger, expression: Expression) -> Report:
    """$out is what the last step wrote, $in what the next op will read, and $scores a stage of its attention."""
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
        variables = {name: used[tensor] for name, tensor in tensors.items()}
        if any(f"${name}" in expression.variables for name in STAGES):
            variables |= {f"${stage.name}": stage.value for stage in debugger.attention()}
        result = expression.result(debugger.read, variables)
        if isinstance(result, TopK):
            is_whole_axis = any(result.length in each.shape for each in used.values())  # A slice would shift the names.
            report = _top_report(expression.text, result, names_for(debugger, result.length) if is_whole_axis else None)
        else:
            report = printed(expression.text, result)
        if any(map(_holds_steps, used.values())) and ".real" not in expression.text:
            remarks.append("These are the stored integers. NAME.real is a quantised tensor's real values.")
    return replace(report, blocks=[*report.blocks, *(Line(remark, "note") for remark in remarks)])


def _top_report(text: str, top: TopK, names: ClassNames | None) -> Report:
    values, indices = (np.moveaxis(each, top.axis, -1) for each in (top.values, top.indices))
    rows = []
    for *place, rank in islice(np.ndindex(values.shape), MAX_TOP_ROWS):
        at, index = [*place[: top.axis], int(indices[*place, rank]), *place[top.axis :]], int(indices[*place, rank])
        rows.append(Row((str(at), show_number(values[*place, rank].item(), 6), names.of(index) if names else "")))
    more = [Line(f"… and {values.size - len(rows):,} more", "note")] * (values.size > len(rows))
    is_small = values.size <= MAX_IN_JSON
    data = {
        "expression": text,
        "values": top.values if is_small else None,
        "indices": top.indices if is_small else None,
    }
    data["names"] = np.vectorize(names.by_index.get, [object])(top.indices) if names and is_small else None
    return Report([f"{text}:", Table(("at", ">value", "name" * bool(names)), rows), *more], data)


def _holds_steps(value: Value) -> bool:
    return value.quant is not None and not is_float(value.dtype)


def value_line(name: str, value: Value) -> str:
    if isinstance(value, Opaque):
        return f"{name}: {shape_text(value)}"
    lines = _array_lines(value.array) if value.size <= 6 else []
    about = f"= {lines[0]}" if len(lines) == 1 else "real " * _holds_steps(value) + _summary(value.real)
    return f"{name}: {show_shape(value.shape)} {value.dtype}  {about}"


def answer_lines(debugger: Debugger, tensor: int) -> list[str]:
    """For an output whose classes have names, the best of them in a line."""
    value = debugger.value(tensor)
    if value is None or tensor not in debugger.model.outputs or not has_statistics(value.dtype) or not value.size:
        return []
    meaning = interpret(debugger, tensor, value, real := value.real)
    best = _best(real, meaning) if meaning.names else []
    words = (f"{short(each['name'] or str(each['index']))} {show_probability(each['probability'])}" for each in best)
    return [*[f"  Best: {'; '.join(words)}"] * bool(best), *filter(None, [meaning.note])]


def _best(real: Array, meaning: Interpretation) -> list[dict[str, Any]]:
    """A detector's highest scores, or else the best classes where the Value pane opens."""
    axis, start, found = meaning.class_axis, meaning.start, meaning.detections
    if axis is None or start is None or not (found or meaning.mode is ValueMode.TOP):
        return []
    if not found:
        scores, whole = line_through(real, start, axis), stats(real)
        shares = probabilities(scores, ScoreKind.of(whole.min, whole.max))
        best = top_indices(scores, BEST_SHOWN).tolist()
        found = tuple(Detection((*start[:axis], index, *start[axis + 1 :]), float(shares[index])) for index in best)
    return [
        {
            "at": list(each.at),
            "index": each.at[axis] - len(meaning.box_rows),
            "name": meaning.name_of(each.at[axis]),
            "value": real[each.at].item(),
            "probability": each.score,
        }
        for each in found
    ]


def tensor_report(debugger: Debugger, tensor: int) -> Report:
    name, value = titled(debugger, tensor), debugger.read(tensor)
    if not has_statistics(value.dtype):
        return Report([value_line(name, value)])
    snapshot = Snapshot.of(name, value)
    snapshot = replace(snapshot, interpretation=interpret(debugger, tensor, value, snapshot.real))
    blocks: list[Block] = [snapshot.title, snapshot.summary, *snapshot.details]
    if snapshot.counts.any():
        ends = "{:<30}{:>30}".format(*map(show_number, snapshot.span))
        blocks += [*(Line(row.rstrip(), "row") for row in (*bars(snapshot.counts, 60, 4), ends))]
    data: dict[str, Any] = {"name": name, "shape": value.shape, "dtype": value.dtype.name, "layout": value.layout}
    data |= {"histogram": snapshot.counts, "histogram_range": snapshot.span, "saturated": snapshot.saturated}
    if best := _best(snapshot.real, snapshot.interpretation):
        rows = [
            Row((str(each["at"]), show_number(each["value"]), show_probability(each["probability"]), each["name"]))
            for each in best
        ]
        blocks.append(Table(("best", ">value", ">probability", ""), rows))
    return Report(blocks, data | asdict(snapshot.stats) | {"best": best})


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
