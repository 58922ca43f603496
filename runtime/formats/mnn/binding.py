"""Giving each op its function, wrapped in what the whole format does: layouts, stored shapes and int8 grids."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import cast

from runtime.control import Result, Update
from runtime.errors import ShapeError
from runtime.formats.mnn.grids import int8_ops, on_grids
from runtime.formats.mnn.ops import OPS
from runtime.formats.mnn.storage import is_absent
from runtime.formats.table import Runner
from runtime.model import Node, Op, Tensor, Trait
from runtime.primitives import move
from runtime.value import Layout, Opaque, Shape, Value, show_shape

_SIZED_BY_DATA = {"Where", "Unique", "SetDiff1D", "Segment", "NonMaxSuppressionV2", "DetectionOutput"}


def bind(ops: Sequence[Op], tensors: Sequence[Tensor]) -> tuple[Op, ...]:
    weightless = any(is_absent(tensor.data) for tensor in tensors)
    shaped = {tensor.index for tensor in tensors if tensor.shape is not None}
    integer = int8_ops(ops, tensors)

    def bound(op: Op) -> Op:
        run = None if op.declares or op.problem else _runner(op.type, weightless)
        if run and op.writes and op.writes[0] in shaped:
            run = _with_stored_shapes(run)
        if run and op.index in integer:
            run = on_grids(run, *integer[op.index])
            # The int8 kernel takes its input on the grid, and so has no use for a scale of its own.
            op = replace(op, attrs={name: value for name, value in op.attrs.items() if name != "quantScale"})
        return replace(op, run=run, traits=op.traits | _training_traits(op, tensors))

    return tuple(map(bound, ops))


def _training_traits(op: Op, tensors: Sequence[Tensor]) -> Trait:
    """A Dropout takes its mode from a constant. An op that the converter did not know keeps its source's flag."""
    if op.type == "Dropout" and len(op.reads) == 3:
        mode = tensors[op.reads[2]].data
        if mode and not is_absent(mode) and mode.array().any():
            return Trait.TRAINING | Trait.RANDOM
    flagged = op.type == "Extra" and (op.attrs.get("training_mode") or op.attrs.get("is_training"))
    return Trait.TRAINING if flagged else Trait.NONE


@cache
def _runner(op_type: str, weightless: bool) -> Runner | None:
    run = OPS.find(op_type)
    return run and _with_layouts(_without_weights(run) if weightless else run)


def _without_weights(run: Runner) -> Runner:
    """Shape inference computes with small weights where it can. One that the file lacks must be just a shape then."""

    def outline(value: Value) -> Value:
        return value.without_data() if is_absent(value.data) else value

    def tolerant(node: Node) -> Result:
        if all(each is None or each.data is not None for each in node.inputs):
            return run(node)
        weights = {role: outline(value) for role, value in node.weights.items()}
        return run(replace(node, inputs=tuple(each and outline(each) for each in node.inputs), weights=weights))

    return tolerant


def _with_layouts(run: Runner) -> Runner:
    """A result has the layout of the first input, unless the op function gave it one."""

    def laid_out(node: Node) -> Result:
        result = run(node)
        first = node.inputs[0] if node.inputs else None
        layout = (first and first.layout) or Layout.NCHW
        return _mapped(result, lambda _, value: value.with_layout(value.layout or layout))

    return laid_out


def _with_stored_shapes(run: Runner) -> Runner:
    """A static model stores the shape of each result, and the engine does not compute it again from the op."""

    def reshaped(node: Node, position: int, value: Value) -> Value:
        stored = node.output(position).shape if position < len(node.op.writes) else None
        if stored is None or stored == value.shape or isinstance(value, Opaque):
            return value
        shape = cast("Shape", stored)
        if math.prod(shape) == value.size:
            return move.reshape(value, shape).with_layout(value.layout).with_quant(value.quant)
        if not shape or node.op.type in _SIZED_BY_DATA:
            return value
        raise ShapeError(f"it gives {show_shape(value.shape)}, but this static model stores {show_shape(shape)}")

    return lambda node: _mapped(run(node), partial(reshaped, node))


def _mapped(result: Result, change: Callable[[int, Value], Value]) -> Result:
    """`change` takes each result and its position. Control flow is passed on as it is."""
    if isinstance(result, Value):
        return change(0, result)
    if isinstance(result, Sequence | Update):
        outputs = result.outputs if isinstance(result, Update) else result
        changed = [each and change(position, each) for position, each in enumerate(outputs)]
        return replace(result, outputs=changed) if isinstance(result, Update) else changed
    return result
