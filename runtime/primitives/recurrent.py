"""Recurrent layers, one direction at a time. x is (steps, batch, features) and each state (batch, hidden).

Weights are (gates × hidden, features) and (gates × hidden, hidden). Each layer gives every step's output, and
then its last states.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from runtime.errors import ShapeError
from runtime.primitives import move, special
from runtime.primitives.core import Kind, derive, widened
from runtime.value import Array, Value, show_shape

Activation = Callable[[Array], Array]
States = tuple[Array, ...]


@dataclass(frozen=True, slots=True)
class Layer:
    weight: Value
    recurrent: Value
    bias: Value | None = None  # added to the input's part
    recurrent_bias: Value | None = None
    reverse: bool = False
    lengths: Value | None = None  # past its length, a sequence keeps its state and gives zeros
    clip: float | None = None  # on what goes into each activation
    gate: Activation = special.sigmoid
    candidate: Activation = np.tanh

    def clipped(self, array: Array) -> Array:
        return array if self.clip is None else array.clip(-self.clip, self.clip)


def lstm(
    x: Value,
    layer: Layer,
    hidden: Value | None = None,
    cell: Value | None = None,
    *,
    order: str = "iofc",
    peepholes: Value | None = None,
    cell_clip: float | None = None,
    couple_forget: bool = False,
    output: Activation = np.tanh,
    fed_back: Activation = np.asarray,  # what the hidden state goes through before it is multiplied
) -> list[Value]:
    """`order` names the gates as the weights stack them: input, output, forget, cell. Peepholes are i, o, f."""

    def step(given: Array, states: States, recurrent: Array, bias: Array | int) -> States:
        h, c = states
        gates = dict(zip(order, np.split(given + fed_back(h) @ recurrent + bias, 4, -1), strict=True))
        peep_i, peep_o, peep_f = (0, 0, 0) if peepholes is None else np.split(peepholes.array.ravel(), 3)
        let_in = layer.gate(layer.clipped(gates["i"] + peep_i * c))
        keep = 1 - let_in if couple_forget else layer.gate(layer.clipped(gates["f"] + peep_f * c))
        c = keep * c + let_in * layer.candidate(layer.clipped(gates["c"]))
        c = c.clip(-cell_clip, cell_clip) if cell_clip else c
        return layer.gate(layer.clipped(gates["o"] + peep_o * c)) * output(c), c

    return _scan("lstm", x, layer, (hidden, cell), 4, step, peepholes)


def gru(
    x: Value, layer: Layer, hidden: Value | None = None, *, order: str = "zrh", linear_before_reset: bool = False
) -> list[Value]:
    """`order` names the gates as the weights stack them: update (z), reset (r), candidate (h)."""

    def step(given: Array, states: States, recurrent: Array, bias: Array | int) -> States:
        (h,) = states
        new = dict(zip(order, np.split(given, 3, -1), strict=True))
        old = dict(zip(order, np.split(h @ recurrent + bias, 3, -1), strict=True))
        update, reset = (layer.gate(layer.clipped(new[name] + old[name])) for name in "zr")
        if linear_before_reset:
            carried = reset * old["h"]
        else:
            carried = np.split((reset * h) @ recurrent + bias, 3, -1)[order.index("h")]
        return ((1 - update) * layer.candidate(layer.clipped(new["h"] + carried)) + update * h,)

    return _scan("gru", x, layer, (hidden,), 3, step)


def rnn(x: Value, layer: Layer, hidden: Value | None = None) -> list[Value]:
    def step(given: Array, states: States, recurrent: Array, bias: Array | int) -> States:
        return (layer.candidate(layer.clipped(given + states[0] @ recurrent + bias)),)

    return _scan("rnn", x, layer, (hidden,), 1, step)


def _scan(
    name: str,
    x: Value,
    layer: Layer,
    initial: Sequence[Value | None],
    gates: int,
    step: Callable[[Array, States, Array, Array | int], States],
    extra: Value | None = None,
) -> list[Value]:
    width = layer.recurrent.shape[-1]
    if x.rank != 3 or layer.weight.shape != (gates * width, x.shape[2]):
        raise ShapeError(f"weights of {show_shape(layer.weight.shape)} do not fit the input {show_shape(x.shape)}")
    steps, batch, features = x.shape

    def kernel() -> Array:
        given = widened(x.array) @ widened(layer.weight.array).T
        given += 0 if layer.bias is None else layer.bias.array.ravel()
        recurrent = widened(layer.recurrent.array).T
        bias = 0 if layer.recurrent_bias is None else layer.recurrent_bias.array.ravel()
        zeros = np.zeros((batch, width), given.dtype)
        states = tuple(zeros if each is None else zeros + each.array.reshape(-1, width) for each in initial)
        rows = np.zeros((steps + len(states), batch, width), given.dtype)
        for time in reversed(range(steps)) if layer.reverse else range(steps):
            running = True if layer.lengths is None else time < layer.lengths.array.reshape(-1, 1)
            after = step(given[time], states, recurrent, bias)
            states = tuple(np.where(running, new, old) for new, old in zip(after, states, strict=True))
            rows[time] = np.where(running, states[0], 0)
        rows[steps:] = states
        return rows

    parts = (x, layer.weight, layer.recurrent, layer.bias, layer.recurrent_bias, layer.lengths, extra, *initial)
    operands = [part for part in parts if part is not None]
    flops = 2 * steps * batch * gates * width * (features + width)
    # A primitive has one result, so the last states ride behind the outputs.
    rows = derive(name, Kind.RECURRENT, operands, (steps + len(initial), batch, width), x.dtype, kernel, flops=flops)
    outputs, last = move.split(rows, 0, (steps, len(initial)))
    return [outputs, *move.unstack(last, 0)]
