"""Recurrent layers. Their states are variable tensors among their inputs, which they write back."""

from collections.abc import Sequence

import numpy as np

from runtime.control import Update
from runtime.errors import ShapeError, Unsupported
from runtime.formats.tflite.ops.lstm_cell import Cell, Lstm, activated, float_lstm, integer_lstm, projector
from runtime.formats.tflite.ops.matmul import biased
from runtime.formats.tflite.ops.operands import real_weights
from runtime.formats.tflite.ops.results import from_sums, output_scale, scale
from runtime.formats.tflite.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move
from runtime.primitives.elementwise import add, cast, clip, mul
from runtime.primitives.fixed_point import rescale, rounding_twice
from runtime.primitives.matmul import matmul
from runtime.primitives.quantize import centred
from runtime.primitives.reduce import reduce
from runtime.value import Value, is_float, show_shape


@OPS.op("UNIDIRECTIONAL_SEQUENCE_LSTM", "LSTM")
def lstm(x: Value, *_slots: Value | None, kernel_type: str = "FULL", node: Node) -> Update:
    if kernel_type != "FULL":
        raise Unsupported(f"opscope does not support the {kernel_type} LSTM kernel")
    if len(node.inputs) > 24:
        raise Unsupported(f"it has {len(node.inputs)} inputs, and opscope does not support that number")
    layer = Lstm.of(node.inputs[1:18], node.inputs[20:])
    if is_float(x.dtype):
        return _scan(float_lstm(layer, node), x, (18, 19), node)
    hidden, cell = _states(node, (18, 19)).values()
    return _scan(integer_lstm(layer, scale(x), hidden, cell, node), x, (18, 19), node)


@OPS.op("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(x: Value, *_slots: Value | None, node: Node) -> Update:
    forward, backward = (float_lstm(Lstm.of(node.inputs[first : first + 17]), node) for first in (1, 18))
    behind = _backward_input(x, node.inputs[39:])
    return _joined(_scan(forward, x, (35, 36), node), _scan(backward, behind, (37, 38), node, reverse=True), node)


@OPS.op("UNIDIRECTIONAL_SEQUENCE_RNN", "RNN")
def rnn(x: Value, weights: Value, recurrent: Value, bias: Value, _state: Value, *, node: Node) -> Update:
    return _scan(_plain_cell(weights, recurrent, bias, node), x, (4,), node)


@OPS.op("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(x: Value, *slots: Value, node: Node) -> Update:
    forward, backward = (_plain_cell(slots[i], slots[i + 1], slots[i + 2], node) for i in (0, 4))
    behind = _backward_input(x, node.inputs[9:])
    return _joined(_scan(forward, x, (4,), node), _scan(backward, behind, (8,), node, reverse=True), node)


@OPS.op("SVDF")
def svdf(x: Value, features: Value, times: Value, bias: Value | None, state: Value, *, rank: int, node: Node) -> Update:
    """Each filter remembers its last few responses and weighs them by age; `rank` filters add up to one unit."""
    if is_float(x.dtype):
        newest, by_age = projector(features, node)(x), real_weights(times)
    else:
        sums = matmul(centred(x), features, transpose_b=True, dtype=np.int32)
        steps = rescale(sums, rounding_twice(scale(x) * scale(features) / scale(state)))
        newest = cast(clip(steps, np.iinfo(state.dtype).min, np.iinfo(state.dtype).max), state.dtype)
        by_age = cast(times, np.int32)
    older = move.slice_axis(move.reshape(state, (x.shape[0], *times.shape)), 2, 1, None)
    memory = move.concat([older, move.unsqueeze(newest, [2])], 2)
    units = move.reshape(mul(by_age, memory), (x.shape[0], times.shape[0] // rank, -1))
    total = biased(reduce("sum", units, [2]), bias)
    if is_float(x.dtype):
        output = activated(total, node)
    else:  # the integer kernel leaves its RELU to the output's range
        output = from_sums(total, rounding_twice(scale(state) * scale(times) / output_scale(node)), node, (None, None))
    return Update([output], dict.fromkeys(_states(node, (4,)), move.reshape(memory, state.shape)))


def _plain_cell(weights: Value, recurrent: Value, bias: Value, node: Node) -> Cell:
    own, other = projector(weights, node), projector(recurrent, node)
    return lambda x, hidden: (activated(biased(add(own(x), other(hidden)), bias), node),)


def _states(node: Node, slots: Sequence[int]) -> dict[int, Value]:
    """The inputs in these slots, by tensor."""
    found = {node.op.inputs[slot]: node.inputs[slot] for slot in slots if slot < len(node.inputs)}
    states = {index: value for index, value in found.items() if index is not None and value is not None}
    if len(states) != len(slots):
        raise Unsupported("the file gives it no tensors of its own to keep its state in")
    return states


def _scan(cell: Cell, x: Value, slots: Sequence[int], node: Node, *, reverse: bool = False) -> Update:
    """An input of two axes is one time step."""
    stored = _states(node, slots)
    time = 0 if node.op.attrs.get("time_major") or x.rank == 2 else 1
    inputs = [x] if x.rank == 2 else move.unstack(x, time)
    if x.rank not in (2, 3) or not x.size:
        raise ShapeError(f"{show_shape(x.shape)} is not a sequence of features")
    states = tuple(move.reshape(state, (inputs[0].shape[0], -1)) for state in stored.values())
    outputs = []
    for features in reversed(inputs) if reverse else inputs:
        states = cell(features, *states)
        outputs.append(states[0])
    output = outputs[0] if x.rank == 2 else move.stack(outputs[::-1] if reverse else outputs, time)
    return Update([output], {i: move.reshape(new, stored[i].shape) for i, new in zip(stored, states, strict=True)})


def _backward_input(x: Value, auxiliary: Sequence[Value | None]) -> Value:
    """An auxiliary input that has no weights of its own is what the backward direction reads."""
    if any(each and each.size for each in auxiliary[1:]):
        raise Unsupported("opscope does not support auxiliary weights in a bidirectional layer")
    return (auxiliary[0] if auxiliary else None) or x


def _joined(forward: Update, backward: Update, node: Node) -> Update:
    outputs = [each for each in (*forward.outputs, *backward.outputs) if each]
    merged = [move.concat(outputs, -1)] if node.op.attrs.get("merge_outputs") else outputs
    return Update(merged, {**forward.variables, **backward.variables})
