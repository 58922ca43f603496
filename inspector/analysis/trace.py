"""Where one element came from: back through every move, to the op that computed it and the input that it saw."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from inspector.analysis.plan_words import heading, short
from inspector.analysis.trace_walk import COMPUTED, FILLED, Element, box_of, moved_from, upstream_windows, windows
from inspector.report import Block, Report, Row, Table
from runtime.call import ValueOf
from runtime.errors import UsageError
from runtime.model import Model, Op
from runtime.plan.tape import record
from runtime.primitives.core import Box
from runtime.text import Line, show_number
from runtime.value import Opaque, Value, show_shape


def trace_report(
    model: Model, value_of: ValueOf, tensor: int, index: tuple[int, ...], shapes: Mapping[int, Value] | None = None
) -> Report:
    """With `shapes`, `value_of` is asked only for the tensors near the element, not for everything upstream."""

    def known(index: int) -> Value | None:
        return value_of(index) or (shapes or {}).get(index) or model.tensors[index].stored_value()

    start = Element(tensor, _checked(model.labels[tensor], known(tensor), index))
    hops, end = _follow(model, known, start)
    last, op = hops[-1], _writer(model, hops[-1].tensor)
    numbers = [_number(known(hop.tensor), hop.index) for hop in hops]
    rows = [_hop_row(model, hop, number) for hop, number in zip(hops, numbers, strict=True)]
    blocks: list[Block] = [Table(("element", ">value", "written by"), rows), ""]
    blocks.append(Line(_ending(model, last, op, end), op=op.index if op else None))
    if len({str(number) for number in numbers if number is not None}) > 1:
        blocks.append(
            Line("The value changes on the way: it was set, rounded, or is from another turn of a loop.", "note")
        )
    near: dict[int, Box] = {}
    far: dict[int, Box] = {}
    if op and end == COMPUTED:
        near = windows(model, op, known, {last.tensor: box_of(last.index)})
        reached = upstream_windows(model, op, shapes.get if shapes else known, near)
        far = {index: box for index, box in reached.items() if model.tensors[index].data is None}
        inside = model.graph_of[op.index] != model.entry
        blocks += _window_table(model, "From these inputs of the op", near, known)
        blocks += _window_table(model, f"From these inputs of the {'subgraph' if inside else 'model'}", far, known)
    data = {
        "path": [
            {"tensor": model.labels[hop.tensor], "index": hop.index, "value": number, "op_index": row.op}
            for hop, number, row in zip(hops, numbers, rows, strict=True)
        ],
        "end": end,
        "op_windows": list(_windows_json(model, near)),
        "input_windows": list(_windows_json(model, far)),
    }
    return Report(blocks, data)


def _checked(name: str, value: Value | None, index: tuple[int, ...]) -> tuple[int, ...]:
    if value is None or isinstance(value, Opaque):
        raise UsageError(f"Tensor {name!r} has no elements to trace yet.")
    if len(index) != value.rank:
        raise UsageError(
            f"Tensor {name!r} is {show_shape(value.shape)}, so it takes {value.rank} indices, not {len(index)}."
        )
    if not all(-size <= coordinate < size for coordinate, size in zip(index, value.shape, strict=True)):
        raise UsageError(f"{list(index)} is outside tensor {name!r}, which is {show_shape(value.shape)}.")
    return tuple(coordinate % size for coordinate, size in zip(index, value.shape, strict=True))


def _writer(model: Model, tensor: int) -> Op | None:
    op = model.ops[model.producer[tensor]] if tensor in model.producer else None
    return None if op is None or op.declares else op


def _follow(model: Model, value_of: ValueOf, start: Element) -> tuple[list[Element], str]:
    hops, seen = [start], {start.tensor}
    while op := _writer(model, hops[-1].tensor):
        tape, result = record(model, op, value_of), value_of(hops[-1].tensor)
        made = tape and tape.values.get(hops[-1].tensor)
        if not tape or not made or not result or made.shape != result.shape:
            return hops, COMPUTED
        source = moved_from(tape, hops[-1])
        if isinstance(source, str) or source.tensor in seen:
            return hops, source if isinstance(source, str) else COMPUTED
        hops.append(source)
        seen.add(source.tensor)
    if hops[-1].tensor in model.inputs:
        return hops, "input"
    return hops, "argument" if model.tensors[hops[-1].tensor].data is None else "constant"


def _number(value: Value | None, index: tuple[int, ...]) -> Any:
    return None if value is None or value.data is None else value.array.item(index)


def _hop_row(model: Model, hop: Element, number: Any) -> Row:
    op = _writer(model, hop.tensor)
    element = f"{short(model.labels[hop.tensor], 28)}[{', '.join(map(str, hop.index))}]"
    shown = "?" if number is None else show_number(number, 7) if isinstance(number, int | float) else str(number)
    return Row((element, shown, f"#{op.index} {op.type}" if op else ""), op.index if op else None)


def _ending(model: Model, last: Element, op: Op | None, end: str) -> str:
    if op is None:
        source = {"input": "the model's input", "constant": "the constant", "argument": "the subgraph's argument"}[end]
        return f"It comes from {source} {model.labels[last.tensor]!r}, and nothing computed on it."
    if end == FILLED:
        return f"Op {op.title} filled it in as padding. It comes from no element of any tensor."
    return f"Op {op.title} computed it."


def _size(box: Box) -> int:
    return math.prod(map(len, box))


def _window_table(model: Model, title: str, boxes: Mapping[int, Box], value_of: ValueOf) -> list[Block]:
    def row(index: int, box: Box) -> Row:
        value = value_of(index)
        spans = [f"{span.start}:{span.stop}" if len(span) > 1 else str(span.start) for span in box]
        window = f"{short(model.labels[index], 28)}[{', '.join(spans)}]"
        if _size(box) == 1 and (number := _number(value, tuple(span.start for span in box))) is not None:
            extent = f"= {show_number(number, 7)}"
        else:
            extent = f"at most {_size(box):,}" + (f" of {value.size:,} elements" if value else " elements")
        return Row((window, extent), model.producer.get(index))

    ordered = sorted(boxes.items(), key=lambda pair: (model.tensors[pair[0]].data is not None, pair[0]))
    return [*heading(title), Table(("", ""), [row(*pair) for pair in ordered])] if boxes else []


def _windows_json(model: Model, boxes: Mapping[int, Box]) -> Iterator[dict[str, Any]]:
    for index, box in sorted(boxes.items()):
        window = [(span.start, span.stop) for span in box]
        yield {"tensor": model.labels[index], "window": window, "at_most": _size(box) > 1}
