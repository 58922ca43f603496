"""RNN, GRU and LSTM."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.onnx.ops.quantization import dequantize_linear, dynamic_quantize_linear
from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.model import Node
from runtime.primitives import move, recurrent
from runtime.primitives.elementwise import UNARY, cast, mul, select, sub
from runtime.primitives.recurrent import Activation, Layer
from runtime.value import Value, show_shape

# Each activation's function, and the defaults of the alpha and beta that it takes.
_ACTIVATIONS: dict[str, tuple[Callable[..., Any], tuple[float, ...]]] = {
    "relu": (UNARY["relu"], ()),
    "tanh": (UNARY["tanh"], ()),
    "sigmoid": (UNARY["sigmoid"], ()),
    "softsign": (UNARY["softsign"], ()),
    "softplus": (UNARY["softplus"], ()),
    "leakyrelu": (UNARY["leaky_relu"], (0.01,)),
    "thresholdedrelu": (UNARY["threshold_relu"], (1.0,)),
    "elu": (UNARY["elu"], (1.0,)),
    "hardsigmoid": (UNARY["hard_sigmoid"], (0.2, 0.5)),
    "affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "scaledtanh": (lambda x, alpha, beta: alpha * UNARY["tanh"](beta * x), (1.0, 1.0)),
}
_DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}
# The attributes that `_directions` reads from the node.
SHARED = ("activation_alpha", "activation_beta", "activations", "clip", "direction", "hidden_size", "layout")

OneWay = Callable[[Value, Layer, Sequence[Activation], Sequence[Value | None], int], list[Value]]


@OPS.op("RNN", since=7, reading=SHARED)
def rnn(*inputs: Value | None, node: Node) -> list[Value]:
    def one_way(
        x: Value, layer: Layer, uses: Sequence[Activation], states: Sequence[Value | None], _: int
    ) -> list[Value]:
        return recurrent.rnn(x, replace(layer, candidate=uses[0]), states[0])

    return _directions(node, inputs, ("Tanh",), one_way)


@OPS.op("GRU", since=7, reading=SHARED)
def gru(*inputs: Value | None, node: Node, linear_before_reset: int = 0) -> list[Value]:
    def one_way(
        x: Value, layer: Layer, uses: Sequence[Activation], states: Sequence[Value | None], _: int
    ) -> list[Value]:
        layer = replace(layer, gate=uses[0], candidate=uses[1])
        return recurrent.gru(x, layer, states[0], linear_before_reset=bool(linear_before_reset))

    return _directions(node, inputs, ("Sigmoid", "Tanh"), one_way)


@OPS.op("LSTM", since=7, reading=SHARED)
def lstm(*inputs: Value | None, node: Node, input_forget: int = 0) -> list[Value]:
    return _lstm(inputs, node, bool(input_forget), np.asarray)


@OPS.op("com.microsoft.DynamicQuantizeLSTM", reading=SHARED)
def dynamic_quantize_lstm(
    x: Value, weight: Value, recurrent_weight: Value, *rest: Value | None, node: Node, input_forget: int = 0
) -> list[Value]:
    """The weights are integers, transposed. The whole input, and each step's state, are quantised by their range."""
    usual, grids = rest[:5], [each for each in rest[5:] if each]
    if len(grids) != 4:
        raise ShapeError("it needs a scale and a zero point for each of its weights")
    inputs = (_on_own_grid(x), _real(weight, *grids[:2]), _real(recurrent_weight, *grids[2:]), *usual)
    return _lstm(inputs, node, bool(input_forget), lambda state: _on_own_grid(Value.of(state)).array)


def _on_own_grid(x: Value) -> Value:
    return dequantize_linear(*dynamic_quantize_linear(x))


def _real(weight: Value, *grid: Value) -> Value:
    """A grid has an entry for each direction, or for each direction and gate row."""
    scale, zero_point = (move.reshape(each, (weight.shape[0], -1, 1)) for each in grid)
    return mul(sub(cast(move.move_axis(weight, 2, 1), scale.dtype), cast(zero_point, scale.dtype)), scale)


def _lstm(inputs: Sequence[Value | None], node: Node, coupled: bool, fed_back: Activation) -> list[Value]:
    def one_way(
        x: Value, layer: Layer, uses: Sequence[Activation], states: Sequence[Value | None], way: int
    ) -> list[Value]:
        layer = replace(layer, gate=uses[0], candidate=uses[1])
        peepholes = _part(inputs[7], way) if inputs[7:] and inputs[7] else None
        return recurrent.lstm(
            x, layer, *states, peepholes=peepholes, couple_forget=coupled, output=uses[2], fed_back=fed_back
        )

    return _directions(node, inputs, ("Sigmoid", "Tanh", "Tanh"), one_way)


def _directions(node: Node, inputs: Sequence[Value | None], defaults: tuple[str, ...], one_way: OneWay) -> list[Value]:
    x, weight, recurrent_weight, bias, lengths, *initial = (*inputs, *[None] * 7)[:7]
    attrs, batch_first = node.op.attrs, node.op.attrs.get("layout")
    ways = option("direction", attrs.get("direction", "forward"), _DIRECTIONS)
    if not x or not weight or not recurrent_weight:
        raise ShapeError("it needs an input and two weights")
    width = attrs.get("hidden_size", recurrent_weight.shape[-1])
    if recurrent_weight.shape[::2] != (len(ways), width):
        raise ShapeError(f"weights of {show_shape(recurrent_weight.shape)} do not fit its direction and hidden_size")
    if batch_first:
        x, initial = move.move_axis(x, 0, 1), [each and move.move_axis(each, 0, 1) for each in initial]
    expected = (len(ways), x.shape[1], width)
    if wrong := next((each for each in initial if each and each.shape != expected), None):
        raise ShapeError(f"its initial state is {show_shape(wrong.shape)}, but its input needs {show_shape(expected)}")
    activations = list(_activations(node, defaults * len(ways)))
    results = []
    for way, reverse in enumerate(ways):
        biases = move.split_evenly(_part(bias, way), 0, 2) if bias else (None, None)
        layer = Layer(_part(weight, way), _part(recurrent_weight, way), biases[0], biases[1])
        layer = replace(layer, reverse=reverse, lengths=lengths, clip=attrs.get("clip"))
        states = [each and _part(each, way) for each in initial]
        results.append(one_way(x, layer, activations[way * len(defaults) :], states, way))
        if lengths:  # as in onnxruntime, an empty sequence ends in a state of zeros
            results[-1] = [select(move.reshape(lengths, (-1, 1)), each, 0) for each in results[-1]]
    steps, *last = zip(*results, strict=True)
    outputs = move.stack(steps, 1)
    if batch_first:
        return [move.move_axis(outputs, 2, 0), *(move.stack(each, 1) for each in last)]
    return [outputs, *(move.stack(each, 0) for each in last)]


def _part(x: Value, way: int) -> Value:
    return move.squeeze(move.slice_axis(x, 0, way, way + 1), [0])


def _activations(node: Node, defaults: Sequence[str]) -> Iterator[Activation]:
    """The alphas and betas go, in order, to the activations that take one."""
    supplies = [iter(node.op.attrs.get(key, ())) for key in ("activation_alpha", "activation_beta")]
    for name in node.op.attrs.get("activations", defaults):
        function, usual = option("activations", name.lower(), _ACTIVATIONS)
        numbers = [next(supply, default) for supply, default in zip(supplies, usual, strict=False)]
        yield partial(lambda function, numbers, x: function(x, *numbers), function, numbers)
