"""LSTM and GRU."""

from collections.abc import Callable, Sequence

from runtime.errors import ShapeError, Unsupported
from runtime.formats.ms.ops.table import OPS
from runtime.primitives import move, recurrent
from runtime.primitives.recurrent import Layer
from runtime.value import Value


@OPS.op("LSTM")
def lstm(
    x: Value,
    *operands: Value,
    bidirectional: bool,
    zoneout_cell: float,
    zoneout_hidden: float,
    proj_size: int,
    num_layers: int,
) -> Sequence[Value | None]:
    """From ONNX or TensorFlow the operands are W, R, B, h and c. From MindSpore they are h, c and all the weights."""
    if zoneout_cell or zoneout_hidden or proj_size or num_layers > 1 or len(operands) not in (3, 5):
        raise Unsupported("opscope cannot run an LSTM with zoneout, a projection, several layers or sequence lengths")
    directions = 2 if bidirectional else 1
    if len(operands) == 5:
        return _each_way(lambda *args: recurrent.lstm(x, *args), _layers(*operands[:3]), operands[3:])
    layers = _unflattened(operands[2], directions, x.shape[2], operands[0].shape[-1])
    y, *states = _each_way(lambda *args: recurrent.lstm(x, *args, order="ifco"), layers, operands[:2])
    # Two more outputs are scratch space for training.
    return [move.reshape(move.transpose(y, (0, 2, 1, 3)), (*x.shape[:2], -1)), *states, None, None]


@OPS.op("GRU")
def gru(x: Value, weight: Value, feedback: Value, bias: Value, hidden: Value) -> list[Value]:
    return _each_way(lambda *args: recurrent.gru(x, *args), _layers(weight, feedback, bias), [hidden])


def _each_way(run: Callable[..., list[Value]], layers: Sequence[Layer], states: Sequence[Value]) -> list[Value]:
    """The outputs as (steps, directions, batch, hidden), and then each last state as (directions, batch, hidden)."""
    firsts = [move.unstack(move.reshape(state, (len(layers), -1, state.shape[-1])), 0) for state in states]
    outputs, *lasts = zip(*(run(*way) for way in zip(layers, *firsts, strict=True)), strict=True)
    return [move.stack(outputs, 1), *(move.stack(last, 0) for last in lasts)]


def _layers(*stacked: Value) -> list[Layer]:
    """From weights with a leading axis of directions, and both biases in one row."""
    ways = zip(*(move.unstack(each, 0) for each in stacked), strict=True)
    return [_layer(way, w, r, *move.split_evenly(bias, 0, 2)) for way, (w, r, bias) in enumerate(ways)]


def _unflattened(weights: Value, directions: int, features: int, hidden: int) -> list[Layer]:
    """A model from a GPU has two biases and keeps each direction's matrices together; one from a CPU has not."""
    gates = 4 * hidden
    biases, spare = divmod(weights.size - directions * gates * (features + hidden), directions * gates)
    if spare or biases not in (0, 1, 2):
        raise ShapeError(f"{weights.size:,} weights do not make an LSTM from {features} features to {hidden}")
    if biases == 2:
        order = [(way, width) for way in range(directions) for width in (features, hidden)]
    else:
        order = [(way, width) for width in (features, hidden) for way in range(directions)]
    order += [(way, 1) for way in range(directions) for _ in range(biases)]
    parts = move.split(move.reshape(weights, (-1,)), 0, [gates * width for _, width in order])
    matrices = [(way, move.reshape(part, (gates, -1))) for (way, _), part in zip(order, parts, strict=True)]
    return [_layer(way, *(matrix for owner, matrix in matrices if owner == way)) for way in range(directions)]


def _layer(way: int, weight: Value, feedback: Value, bias: Value | None = None, second: Value | None = None) -> Layer:
    return Layer(weight, feedback, bias, second, reverse=way == 1)
