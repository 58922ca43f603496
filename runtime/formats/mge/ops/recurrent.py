"""RNN and LSTM, as one cell or as a stack of layers. LSTM gates come in the order input, forget, cell, output."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from runtime.errors import ShapeError, Unsupported
from runtime.formats.mge.ops.common import SCRATCH, Unpacker
from runtime.formats.mge.ops.elementwise import MODES
from runtime.formats.mge.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move, recurrent
from runtime.primitives.elementwise import UNARY, add, mul, unary
from runtime.primitives.matmul import matmul
from runtime.value import Value


@OPS.op("RNNCellForward")
def rnn_cell(
    x: Value, weight: Value, bias: Value, hidden: Value, hidden_weight: Value, hidden_bias: Value, *, nonlineMode: str
) -> Value:
    new = add(matmul(x, weight, transpose_b=True), bias)
    gates = add(new, add(matmul(hidden, hidden_weight, transpose_b=True), hidden_bias))
    return gates if nonlineMode == "IDENTITY" else MODES[nonlineMode](gates)


@OPS.op("LSTMCellForward")
def lstm_cell(*inputs: Value) -> list[Value]:
    """An RNN cell's inputs, and the cell state. The third output holds the gates, one after another in memory."""
    gates = rnn_cell(*inputs[:6], nonlineMode="IDENTITY")
    let_in, keep, candidate, let_out = parts = move.split_evenly(gates, 1, 4)
    cell = add(mul(unary("sigmoid", keep), inputs[6]), mul(unary("sigmoid", let_in), unary("tanh", candidate)))
    return [mul(unary("sigmoid", let_out), unary("tanh", cell)), cell, move.reshape(move.concat(parts, 0), gates.shape)]


@OPS.op("RNNForward")
def rnn(x: Value, hidden: Value, weights: Value, *, nonlineMode: str, node: Node) -> list[Value]:
    def run(sequence: Value, layer: recurrent.Layer, state: Value) -> list[Value]:
        activation = (lambda sums: sums) if nonlineMode == "IDENTITY" else UNARY[nonlineMode.lower()]
        return recurrent.rnn(sequence, replace(layer, candidate=activation), state)

    return _stack(run, 1, x, [hidden], weights, node)


@OPS.op("LSTMForward")
def lstm(x: Value, hidden: Value, cell: Value, weights: Value, *, proj_size: int, node: Node) -> list[Value]:
    if proj_size:
        raise Unsupported("opscope does not run an LSTM with a projection")
    return _stack(partial(recurrent.lstm, order="ifco"), 4, x, [hidden, cell], weights, node)


def _stack(
    run: Callable[..., list[Value]], gates: int, x: Value, initial: Sequence[Value], weights: Value, node: Node
) -> list[Value]:
    """Each state has a row for each layer and direction."""
    attrs = node.op.attrs
    width, directions = attrs["hidden_size"], 2 if attrs["bidirectional"] else 1
    if initial[0].shape[0] != attrs["num_layers"] * directions:
        raise ShapeError(f"{attrs['num_layers']} layers cannot start from {initial[0].shape[0]} states")
    states = zip(*(move.unstack(each, 0) for each in initial), strict=True)
    stored, finals = Unpacker(weights), []
    for _ in range(attrs["num_layers"]):
        outputs = []
        for direction in range(directions):
            weight, hidden_weight = (stored.take(gates * width, size) for size in (x.shape[2], width))
            bias, hidden_bias = (stored.take(gates * width) if attrs["bias"] else None for _ in range(2))
            layer = recurrent.Layer(weight, hidden_weight, bias, hidden_bias, reverse=direction == 1)
            output, *last = run(x, layer, *next(states))
            outputs.append(output)
            finals.append(last)
        x = move.concat(outputs, 2)
    return [x, *(move.stack(rows, 0) for rows in zip(*finals, strict=True)), SCRATCH]
