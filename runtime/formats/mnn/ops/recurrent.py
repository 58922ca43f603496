"""Recurrent layers that were kept whole, in place of becoming loops."""

from collections.abc import Sequence

from runtime.errors import Unsupported
from runtime.formats.mnn.ops.table import OPS
from runtime.primitives import move, recurrent
from runtime.primitives.elementwise import add, clip, mul, unary
from runtime.primitives.matmul import matmul
from runtime.primitives.recurrent import Layer
from runtime.value import Value


@OPS.op("LSTM")
def lstm(x: Value, *given: Value) -> list[Value]:
    """As ONNX's, but with its two biases already summed."""
    if len(given) < 3:
        raise Unsupported("opscope does not run Caffe's form of LSTM")
    return _joined([recurrent.lstm(x, layer, *states) for layer, states in _directions(*given)])


@OPS.op("RNN")
def rnn(x: Value, *given: Value) -> list[Value]:
    return _joined([recurrent.rnn(x, layer, *states) for layer, states in _directions(*given)])


@OPS.op("RNNSequenceGRU")
def gru(
    x: Value, *given: Value, isBidirectionalRNN: bool, linearBeforeReset: bool, keepAllOutputs: bool
) -> list[Value]:
    """Five tensors for each direction, and then perhaps the first state."""
    count = 1 + isBidirectionalRNN
    if len(given) - 5 * count not in (0, 1):
        raise Unsupported(f"it has {len(given) + 1} inputs, and opscope runs only the form whose weights are inputs")
    states = (
        move.split_evenly(move.reshape(given[-1], (count, x.shape[1], -1)), 0, count)
        if len(given) > 5 * count
        else None
    )
    runs = []
    for direction in range(count):
        gates, gate_bias, candidate, candidate_bias, recurrent_bias = given[5 * direction : 5 * direction + 5]
        both = move.transpose(move.concat([gates, candidate], 1), (1, 0))  # the input's columns, then the state's
        weight, state_weight = move.split(both, 1, (x.shape[2], -1))
        bias = move.concat([move.reshape(gate_bias, (-1,)), move.reshape(candidate_bias, (-1,))], 0)
        layer = Layer(weight, state_weight, bias, recurrent_bias, reverse=direction == 1)
        runs.append(
            recurrent.gru(x, layer, states[direction] if states else None, linear_before_reset=linearBeforeReset)
        )
    return _joined(runs)[0 if keepAllOutputs else 1 :]


@OPS.op("LSTMBlockCell")
def lstm_block_cell(
    x: Value,
    cell: Value,
    hidden: Value,
    weight: Value,
    peep_i: Value,
    peep_f: Value,
    peep_o: Value,
    bias: Value,
    *,
    cell_clip: float,
    forget_bias: float,
    use_peephole: bool,
) -> list[Value]:
    """One step of TensorFlow's LSTM, with each gate as a result."""

    def gate(summed: Value, peephole: Value, state: Value) -> Value:
        return unary("sigmoid", add(summed, mul(state, peephole)) if use_peephole else summed)

    i, candidate, f, o = move.split_evenly(add(matmul(move.concat([x, hidden], 1), weight), bias), 1, 4)
    i, f, candidate = gate(i, peep_i, cell), gate(add(f, forget_bias), peep_f, cell), unary("tanh", candidate)
    cell = add(mul(candidate, i), mul(cell, f))
    cell = clip(cell, -cell_clip, cell_clip) if cell_clip > 0 else cell
    o, squashed = gate(o, peep_o, cell), unary("tanh", cell)
    return [i, cell, f, o, candidate, squashed, mul(squashed, o)]


def _directions(weight: Value, state_weight: Value, bias: Value, *states: Value) -> list[tuple[Layer, Sequence[Value]]]:
    rows = zip(*(move.unstack(each, 0) for each in (weight, state_weight, bias, *states)), strict=True)
    return [(Layer(row[0], row[1], row[2], reverse=direction == 1), row[3:]) for direction, row in enumerate(rows)]


def _joined(runs: Sequence[Sequence[Value]]) -> list[Value]:
    """The directions side by side: on axis 1 of the outputs, and on axis 0 of each last state."""
    outputs, *states = zip(*runs, strict=True)
    return [move.stack(outputs, 1), *(move.stack(state, 0) for state in states)]
