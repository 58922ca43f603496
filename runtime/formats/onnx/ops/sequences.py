"""Sequences of tensors, and optional values. An optional that holds something is just that thing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from runtime.control import Enter, Result
from runtime.errors import ShapeError
from runtime.formats.onnx.ops.control import ScanOutputs, subgraph
from runtime.formats.onnx.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move
from runtime.value import Opaque, TensorList, Value


@dataclass(frozen=True, slots=True, eq=False)
class Nothing(Opaque):
    """An optional that holds no value."""


def _items(sequence: Value) -> list[Value]:
    if not isinstance(sequence, TensorList):
        raise ShapeError("it is given a tensor where it takes a sequence")
    return [item for item in sequence.items if item is not None]


def _place(position: Value, count: int, *, spare: int = 0) -> int:
    if not -count <= position.item() < count + spare:
        raise ShapeError(f"position {position.item()} is outside a sequence of {count}")
    return int(position.item())


@OPS.op("SequenceConstruct")
@OPS.op("SequenceEmpty", ignoring=("dtype",))  # an empty list has no element to hold it
def sequence_construct(*items: Value) -> Value:
    return TensorList(items=items)


@OPS.op("SequenceLength")
def sequence_length(sequence: Value) -> Value:
    return Value.of(len(_items(sequence)), np.int64)


@OPS.op("SequenceAt")
def sequence_at(sequence: Value, position: Value) -> Value:
    items = _items(sequence)
    return items[_place(position, len(items))]


@OPS.op("SequenceInsert")
def sequence_insert(sequence: Value, item: Value, position: Value | None = None) -> Value:
    items = _items(sequence)
    items.insert(_place(position, len(items), spare=1) if position else len(items), item)
    return sequence_construct(*items)


@OPS.op("SequenceErase")
def sequence_erase(sequence: Value, position: Value | None = None) -> Value:
    items = _items(sequence)
    del items[_place(position or Value.of(-1), len(items))]
    return sequence_construct(*items)


@OPS.op("ConcatFromSequence")
def concat_from_sequence(sequence: Value, *, axis: int, new_axis: int = 0) -> Value:
    if not (items := _items(sequence)):
        raise ShapeError("the sequence is empty")
    return (move.stack if new_axis else move.concat)(items, axis)


@OPS.op("SplitToSequence")
def split_to_sequence(x: Value, split: Value | None = None, *, axis: int = 0, keepdims: int = 1) -> Value:
    if split is None and not keepdims:
        return sequence_construct(*move.unstack(x, axis))
    if split and split.rank:
        return sequence_construct(*move.split(x, axis, split.ints()))
    return sequence_construct(*move.chunks(x, axis, split.item() if split else 1))


@OPS.op("SequenceMap", reading=("body",))
def sequence_map(first: Value, *others: Value, node: Node) -> Result:
    count = len(_items(first))
    columns = [_items(each) if isinstance(each, TensorList) else [each] * count for each in (first, *others)]

    def iterate(number: int, gathered: ScanOutputs) -> Result:
        if number == count:
            return [sequence_construct(*gathered.column(i)) for i in range(len(node.op.outputs))]

        def after(outputs: Sequence[Value]) -> Result:
            return iterate(number + 1, ScanOutputs(outputs, gathered))

        return Enter(subgraph(node, "body"), [column[number] for column in columns], after, number)

    return iterate(0, ScanOutputs())


@OPS.op("Optional", ignoring=("type",))  # nor has an empty optional
def optional(x: Value | None = None) -> Value:
    return x or Nothing()


@OPS.op("OptionalHasElement")
def optional_has_element(x: Value | None = None) -> Value:
    return Value.of(x is not None and not isinstance(x, Nothing))


@OPS.op("OptionalGetElement")
def optional_get_element(x: Value) -> Value:
    if isinstance(x, Nothing):
        raise ShapeError("the optional holds no value")
    return x
