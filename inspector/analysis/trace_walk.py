"""Following one element, or a block of them, back through ops."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from runtime.call import ValueOf
from runtime.model import Model, Op
from runtime.plan.tape import Source, Tape, Use, record, strided
from runtime.primitives.core import Application, Box, Copy, whole
from runtime.value import Shape

Key = TypeVar("Key")


@dataclass(frozen=True, slots=True)
class Element:
    tensor: int
    index: tuple[int, ...]


FILLED, COMPUTED = "filled", "computed"


def moved_from(tape: Tape, element: Element) -> Element | str:
    """The element that an op moved here; or FILLED for padding and the like, or COMPUTED."""
    source: Source = tape.results.get(element.tensor)
    index = element.index
    while isinstance(source, Use):
        found = _operand_element(source.application, index)
        if isinstance(found, str):
            return found
        source, index = source.operands[found[0]], found[1]
    return COMPUTED if source is None else Element(source, index)


def _operand_element(application: Application, index: tuple[int, ...]) -> tuple[int, tuple[int, ...]] | str:
    if application.copies is None:
        if application.name == "gather" and application.reads and application.operands[1].data is not None:
            box = application.reads(box_of(index))[0]
            return COMPUTED if box is None else (0, tuple(span.start for span in box))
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
    """The position that a copy reads for this one of its result, if it writes there."""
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


def box_of(index: tuple[int, ...]) -> Box:
    return tuple(range(coordinate, coordinate + 1) for coordinate in index)


def windows(model: Model, op: Op, value_of: ValueOf, wanted: Mapping[int, Box]) -> dict[int, Box]:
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
    """The turns of a loop can differ in shape."""
    return len(box) == len(shape) and all(span.stop <= size for span, size in zip(box, shape, strict=True))


def _needs_only_shapes(model: Model, op: Op, value_of: ValueOf) -> bool:
    tape = record(model, op, lambda index: (value := value_of(index)) and value.without_data())
    return tape is not None and all(value.data is not None for value in tape.values.values())


def upstream_windows(model: Model, op: Op, value_of: ValueOf, wanted: Mapping[int, Box]) -> dict[int, Box]:
    """Carry the windows of an op's inputs back to the tensors that enter its graph."""
    boxes = dict(wanted)
    ops = model.graphs[model.graph_of[op.index]].ops
    for earlier in (model.ops[index] for index in reversed(ops[: ops.index(op.index)])):
        results = {} if earlier.declares else {index: boxes.pop(index) for index in earlier.writes if index in boxes}
        for index, box in windows(model, earlier, value_of, results).items() if results else ():
            _widen(boxes, index, box)
    return boxes


def _widen(boxes: dict[Key, Box], key: Key, box: Box | None) -> None:
    if box is not None and all(box):
        pairs = zip(boxes.get(key, box), box, strict=True)
        boxes[key] = tuple(range(min(old.start, new.start), max(old.stop, new.stop)) for old, new in pairs)
