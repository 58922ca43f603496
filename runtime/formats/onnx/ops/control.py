"""If, Loop, Scan and calls of local functions. An attribute that holds a graph arrives as that graph's index."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from runtime.control import Choice, Enter, Result
from runtime.errors import ShapeError, Unsupported
from runtime.formats.onnx.ops.table import OPS
from runtime.model import Node
from runtime.primitives import create, move
from runtime.primitives.core import axis_of
from runtime.primitives.elementwise import binary
from runtime.value import Value


@dataclass(frozen=True, slots=True, eq=False)
class ScanOutputs:
    """The results of a loop's iterations so far, as a linked list that shares the earlier ones."""

    outputs: Sequence[Value] = ()
    earlier: ScanOutputs | None = None

    def column(self, position: int) -> list[Value]:
        values, iteration = [], self
        while iteration.earlier:
            values.append(iteration.outputs[position])
            iteration = iteration.earlier
        return values[::-1]


def call_function(node: Node) -> Result:
    return Enter(node.op.subgraphs[0], [value for value in node.inputs if value is not None])


def subgraph(node: Node, attribute: str) -> int:
    graph = node.op.attrs.get(attribute)
    if graph not in node.op.subgraphs:
        raise Unsupported(f"the file gives it no {attribute}")
    return int(graph)


@OPS.op("If", reading=("then_branch", "else_branch"))
def if_(condition: Value, *, node: Node) -> Result:
    no, yes = (Enter(subgraph(node, branch), ()) for branch in ("else_branch", "then_branch"))
    return Choice(condition, (lambda: no, lambda: yes))


@OPS.op("Loop", reading=("body",))
def loop(trips: Value | None = None, condition: Value | None = None, *initial: Value, node: Node) -> Result:
    body, count = subgraph(node, "body"), len(initial)

    def iterate(number: int, going: Value, carried: Sequence[Value], gathered: ScanOutputs) -> Result:
        counter = Value.of(number, np.int64)

        def after(outputs: Sequence[Value]) -> Result:
            return iterate(number + 1, outputs[0], outputs[1 : 1 + count], ScanOutputs(outputs[1 + count :], gathered))

        def stop() -> Result:
            scanned = node.model.graphs[body].outputs[1 + count :]
            return [*carried, *(_stacked(node, tensor, gathered.column(i), 0) for i, tensor in enumerate(scanned))]

        def go_on() -> Result:
            return Choice(going, (stop, lambda: Enter(body, (counter, going, *carried), after, number)))

        return Choice(binary("less", counter, trips), (stop, go_on)) if trips else go_on()

    return iterate(0, condition or Value.of(True), initial, ScanOutputs())


@OPS.op("Scan", since=9, reading=("body",))
def scan(
    *inputs: Value,
    node: Node,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Result:
    count = len(inputs) - num_scan_inputs
    sources = [
        _in_scan_order(x, _entry(scan_input_axes, i), _entry(scan_input_directions, i))
        for i, x in enumerate(inputs[count:])
    ]

    def finish(states: Sequence[Value], columns: Sequence[tuple[int, list[Value]]]) -> Result:
        stacks = (
            _stacked(
                node, tensor, rows[::-1] if _entry(scan_output_directions, i) else rows, _entry(scan_output_axes, i)
            )
            for i, (tensor, rows) in enumerate(columns)
        )
        return [*states, *stacks]

    return _scan(node, inputs[:count], sources, finish)


@OPS.op("Scan", since=8, reading=("body",))
def batched_scan(
    lengths: Value | None, *inputs: Value, node: Node, num_scan_inputs: int, directions: Sequence[int] = ()
) -> Result:
    """Opset 8 scans each entry of a batch on its own."""
    if lengths is not None:
        raise Unsupported("opscope does not support its sequence_lens")
    count = len(inputs) - num_scan_inputs

    def entry(number: int, done: ScanOutputs) -> Result:
        if number == inputs[0].shape[0]:
            return [move.stack(done.column(i), 0) for i in range(len(done.outputs))]
        rows = [_row(x, number) for x in inputs]

        def finish(states: Sequence[Value], columns: Sequence[tuple[int, list[Value]]]) -> Result:
            return entry(number + 1, ScanOutputs([*states, *(move.stack(rows, 0) for _, rows in columns)], done))

        sources = [_in_scan_order(x, 0, _entry(directions, i)) for i, x in enumerate(rows[count:])]
        return _scan(node, rows[:count], sources, finish)

    return entry(0, ScanOutputs())


def _scan(
    node: Node,
    initial: Sequence[Value],
    sources: Sequence[Value],
    finish: Callable[[Sequence[Value], Sequence[tuple[int, list[Value]]]], Result],
) -> Result:
    """`finish` takes the last states, and for each scanned output its tensor in the body and its values."""
    body, count = subgraph(node, "body"), len(initial)
    if len(lengths := {x.shape[0] for x in sources}) != 1:
        raise ShapeError(f"the inputs that it scans have different lengths: {sorted(lengths)}")

    def iterate(number: int, states: Sequence[Value], gathered: ScanOutputs) -> Result:
        if number in lengths:
            scanned = node.model.graphs[body].outputs[count:]
            return finish(states, [(tensor, gathered.column(i)) for i, tensor in enumerate(scanned)])

        def after(outputs: Sequence[Value]) -> Result:
            return iterate(number + 1, outputs[:count], ScanOutputs(outputs[count:], gathered))

        return Enter(body, (*states, *(_row(x, number) for x in sources)), after, number)

    return iterate(0, initial, ScanOutputs())


def _entry(numbers: Sequence[int], position: int) -> int:
    return numbers[position] if numbers else 0


def _in_scan_order(x: Value, axis: int, backwards: int) -> Value:
    x = move.move_axis(x, axis, 0) if axis else x
    return move.flip(x, [0]) if backwards else x


def _row(x: Value, number: int) -> Value:
    return move.squeeze(move.slice_axis(x, 0, number, number + 1), [0])


def _stacked(node: Node, tensor: int, rows: Sequence[Value], axis: int) -> Value | None:
    """After no iteration at all, only the body's declaration says what a row would have been."""
    if rows:
        return move.stack(rows, axis)
    declared = node.model.tensors[tensor]
    if declared.dtype is None:
        return None
    shape = [size or 0 for size in declared.shape or ()]
    shape.insert(axis_of(axis, len(shape) + 1), 0)
    return create.full(tuple(shape), 0, declared.dtype)
