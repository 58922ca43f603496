"""Where one element came from: back through every move, to the op that computed it and the input that it saw."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from inspector.report import Block, Report, Row, Table, heading
from runtime.call import ValueOf
from runtime.errors import UsageError
from runtime.model import Model, Op
from runtime.plan.tape import Source, Tape, Use, record, strided
from runtime.primitives.core import Application, Box, Copy, Kind, whole
from runtime.text import Line, short, show_number
from runtime.value import Opaque, Shape, Value, show_shape

Key = TypeVar("Key")


@dataclass(frozen=True, slots=True)
class TracedElement:
    tensor: int
    index: tuple[int, ...]


FILLED, COMPUTED = "filled", "computed"


def trace_report(
    model: Model, value_of: ValueOf, tensor: int, index: tuple[int, ...], shapes: Mapping[int, Value] | None = None
) -> Report:
    """With `shapes`, `value_of` is asked only for the tensors near the element, not for everything upstream."""

    def known(index: int) -> Value | None:
        return value_of(index) or (shapes or {}).get(index) or model.tensors[index].stored_value()

    start = TracedElement(tensor, _checked(model.labels[tensor], known(tensor), index))
    hops, end = _follow(model, known, start)
    last, op = hops[-1], _writer(model, hops[-1].tensor)
    numbers = [_number(known(hop.tensor), hop.index) for hop in hops]
    rows = [_hop_row(model, hop, number) for hop, number in zip(hops, numbers, strict=True)]
    blocks: list[Block] = [Table(("element", ">value", "written by"), rows), ""]
    blocks.append(Line(_conclusion(model, last, op, end), op=op.index if op else None))
    if len({str(number) for number in numbers if number is not None}) > 1:
        blocks.append(
            Line("The value changes on the way: it was set, rounded, or is from another iteration of a loop.", "note")
        )
    near: dict[int, Box] = {}
    far: dict[int, Box] = {}
    if op and end == COMPUTED:
        near = _windows(model, op, known, {last.tensor: _box_of(last.index)})
        reached = _upstream_windows(model, op, shapes.get if shapes else known, near)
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


def _follow(model: Model, value_of: ValueOf, start: TracedElement) -> tuple[list[TracedElement], str]:
    hops, seen = [start], {start.tensor}
    while op := _writer(model, hops[-1].tensor):
        tape, result = record(model, op, value_of), value_of(hops[-1].tensor)
        made = tape and tape.values.get(hops[-1].tensor)
        if not tape or not made or not result or made.shape != result.shape:
            return hops, COMPUTED
        source = _moved_from(tape, hops[-1])
        if isinstance(source, str) or source.tensor in seen:
            return hops, source if isinstance(source, str) else COMPUTED
        hops.append(source)
        seen.add(source.tensor)
    if hops[-1].tensor in model.inputs:
        return hops, "input"
    return hops, "argument" if model.tensors[hops[-1].tensor].data is None else "constant"


def _number(value: Value | None, index: tuple[int, ...]) -> Any:
    return None if value is None or value.data is None else value.array.item(index)


def _hop_row(model: Model, hop: TracedElement, number: Any) -> Row:
    op = _writer(model, hop.tensor)
    element = f"{short(model.labels[hop.tensor], 28)}[{', '.join(map(str, hop.index))}]"
    shown = "?" if number is None else show_number(number, 7) if isinstance(number, int | float) else str(number)
    return Row((element, shown, f"#{op.index} {op.type}" if op else ""), op.index if op else None)


def _conclusion(model: Model, last: TracedElement, op: Op | None, end: str) -> str:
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


def _moved_from(tape: Tape, element: TracedElement) -> TracedElement | str:
    """The element that an op moved here; or FILLED for padding and the like, or COMPUTED."""
    source: Source = tape.results.get(element.tensor)
    index = element.index
    while isinstance(source, Use):
        found = _operand_element(source.application, index)
        if isinstance(found, str):
            return found
        source, index = source.operands[found[0]], found[1]
    return COMPUTED if source is None else TracedElement(source, index)


def _operand_element(application: Application, index: tuple[int, ...]) -> tuple[int, tuple[int, ...]] | str:
    if application.copies is None:
        if application.kind is Kind.GATHER and application.reads and application.operands[1].data is not None:
            box = application.reads(_box_of(index))[0]
            return COMPUTED if box is None or _size(box) != 1 else (0, tuple(span.start for span in box))
        return COMPUTED
    position = _flat(index, application.result.shape)
    for copy in reversed(application.copies()):  # a later copy overwrites an earlier one
        if any(size > 1 and stride == 0 for size, stride in zip(copy.size, copy.dst_strides, strict=True)):
            return COMPUTED
        if (read := _read_for(copy, position)) is not None:
            return copy.operand, tuple(map(int, np.unravel_index(read, application.operands[copy.operand].shape)))
    return FILLED


def _flat(index: tuple[int, ...], shape: Shape) -> int:
    return sum(coordinate * math.prod(shape[axis + 1 :]) for axis, coordinate in enumerate(index))


def _read_for(copy: Copy, position: int) -> int | None:
    """The source position that a copy moves to this position of its result, or None if it writes nothing there."""
    piece = strided(copy, copy.operand)
    rest, read = position - piece.dst, piece.src
    for size, src, dst in piece.axes:
        if dst < 0:
            rest, read = rest - (size - 1) * dst, read + (size - 1) * src
    for size, src, dst in piece.axes:
        step, rest = divmod(rest, abs(dst) or 1)
        if not 0 <= step < size:
            return None
        read += step * (src if dst > 0 else -src)
    return None if rest else read


def _box_of(index: tuple[int, ...]) -> Box:
    return tuple(range(coordinate, coordinate + 1) for coordinate in index)


def _windows(model: Model, op: Op, value_of: ValueOf, wanted: Mapping[int, Box]) -> dict[int, Box]:
    """For blocks of an op's results, a block of each input that holds everything they depend on."""
    tape = record(model, op, value_of)
    if tape is None or any(tape.results.get(index) is None for index in wanted):
        if _needs_only_shapes(model, op, value_of):
            return {}
        return {index: whole(value.shape) for index in (*op.reads, *op.weights.values()) if (value := value_of(index))}
    boxes: dict[Source, Box] = {}
    for index, box in wanted.items():
        _widen(
            boxes, tape.results[index], box if _fits(box, tape.values[index].shape) else whole(tape.values[index].shape)
        )
    for use in reversed(tape.uses):
        if use in boxes:
            reads, operands = use.application.reads, use.application.operands
            found = list(reads(boxes[use])) if reads else []
            found += (whole(operand.shape) for operand in operands[len(found) :])
            for source, read in zip(use.operands, found, strict=False):
                if source is not None:  # what the op made up itself has no window
                    _widen(boxes, source, read)
    return {source: box for source, box in boxes.items() if isinstance(source, int)}


def _fits(box: Box, shape: Shape) -> bool:
    """Whether the box lies inside the shape, which can change between the iterations of a loop."""
    return len(box) == len(shape) and all(span.stop <= size for span, size in zip(box, shape, strict=True))


def _needs_only_shapes(model: Model, op: Op, value_of: ValueOf) -> bool:
    tape = record(model, op, lambda index: (value := value_of(index)) and value.without_data())
    return tape is not None and all(value.data is not None for value in tape.values.values())


def _upstream_windows(model: Model, op: Op, value_of: ValueOf, wanted: Mapping[int, Box]) -> dict[int, Box]:
    """Carry the windows of an op's inputs back to the tensors that enter its graph."""
    boxes = dict(wanted)
    ops = model.graphs[model.graph_of[op.index]].ops
    for earlier in (model.ops[index] for index in reversed(ops[: ops.index(op.index)])):
        results = {} if earlier.declares else {index: boxes.pop(index) for index in earlier.writes if index in boxes}
        for index, box in _windows(model, earlier, value_of, results).items() if results else ():
            _widen(boxes, index, box)
    return boxes


def _widen(boxes: dict[Key, Box], key: Key, box: Box | None) -> None:
    if box is not None and all(box):
        pairs = zip(boxes.get(key, box), box, strict=True)
        boxes[key] = tuple(range(min(old.start, new.start), max(old.stop, new.stop)) for old, new in pairs)
