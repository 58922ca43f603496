"""One time step of an LSTM, in floats or in integers. It is a function from the input and states to the next states."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from runtime.errors import Unsupported
from runtime.formats.tflite.ops.matmul import biased
from runtime.formats.tflite.ops.operands import as_multiplied, real_weights
from runtime.formats.tflite.ops.results import LIMITS, scale
from runtime.model import Node
from runtime.primitives import normalize, q15
from runtime.primitives.elementwise import add, cast, clip, mul, sub, unary
from runtime.primitives.fixed_point import Scaling, rescale, rounding_once, rounding_twice, standardize_integers
from runtime.primitives.matmul import matmul
from runtime.primitives.quantize import centred
from runtime.value import Value

Cell: TypeAlias = Callable[..., tuple[Value, ...]]  # (input, *states) to states, of which the first is the output


@dataclass(frozen=True, slots=True)
class Gate:
    weights: Value
    recurrent: Value
    peephole: Value | None
    bias: Value | None
    norm: Value | None


@dataclass(frozen=True, slots=True)
class Lstm:
    input: Gate | None  # without one, as much is let in as is forgotten
    forget: Gate
    cell: Gate
    output: Gate
    projection: Value | None
    projection_bias: Value | None

    @staticmethod
    def of(slots: Sequence[Value | None], norms: Sequence[Value | None] = ()) -> Lstm:
        """The 17 slots hold 4 weights, 4 recurrent weights, 3 peepholes, 4 biases, and a projection with its bias."""
        peepholes = (*slots[8:10], None, slots[10])
        parts = zip(slots[:4], slots[4:8], peepholes, slots[11:15], (*norms, *[None] * 4), strict=False)
        let_in, forget, cell, output = (Gate(w, r, *rest) if w and r else None for w, r, *rest in parts)
        if not (forget and cell and output):
            raise Unsupported("the file gives it no weights for one of its gates")
        return Lstm(let_in, forget, cell, output, *slots[15:17])


def activated(x: Value, node: Node) -> Value:
    """Recurrent kernels, unlike the others, do apply a fused TANH."""
    name = node.op.attrs.get("fused_activation_function", "NONE")
    if name != "TANH" and name not in LIMITS:
        raise Unsupported(f"opscope does not support a fused {name}")
    return unary("tanh", x) if name == "TANH" else clip(x, *LIMITS[name])


def projector(weights: Value, node: Node) -> Callable[[Value], Value]:
    """Multiplication of float rows by weights, which are dequantised once for all time steps."""
    matrix, symmetric = real_weights(weights), not node.op.attrs.get("asymmetric_quantize_inputs")
    return lambda x: matmul(as_multiplied(x, weights, [-1], symmetric=symmetric), matrix, transpose_b=True)


def float_lstm(lstm: Lstm, node: Node) -> Cell:
    def summing(gate: Gate) -> Callable[[Value, Value, Value], Value]:
        own, other = projector(gate.weights, node), projector(gate.recurrent, node)

        def total(x: Value, hidden: Value, cell: Value) -> Value:
            diagonal = gate.recurrent.rank == 1
            sums = add(own(x), mul(hidden, real_weights(gate.recurrent)) if diagonal else other(hidden))
            if gate.peephole:
                sums = add(sums, mul(cell, real_weights(gate.peephole)))
            if gate.norm:
                sums = mul(normalize.standardize(sums, [-1], 1e-8), gate.norm)
            return biased(sums, gate.bias)

        return total

    def clipped(x: Value, name: str) -> Value:
        limit = node.op.attrs.get(name, 0)
        return clip(x, -limit, limit) if limit > 0 else x

    forget, candidate, output = map(summing, (lstm.forget, lstm.cell, lstm.output))
    let_in, project = lstm.input and summing(lstm.input), lstm.projection and projector(lstm.projection, node)

    def step(x: Value, hidden: Value, cell: Value) -> tuple[Value, ...]:
        kept = unary("sigmoid", forget(x, hidden, cell))
        taken = unary("sigmoid", let_in(x, hidden, cell)) if let_in else sub(1, kept)
        cell = clipped(add(mul(kept, cell), mul(taken, activated(candidate(x, hidden, cell), node))), "cell_clip")
        hidden = mul(unary("sigmoid", output(x, hidden, cell)), activated(cell, node))
        return clipped(biased(project(hidden), lstm.projection_bias), "proj_clip") if project else hidden, cell

    return step


def integer_lstm(lstm: Lstm, input_scale: float, state: Value, memory: Value, node: Node) -> Cell:
    """int8 in and out, with an int16 cell whose scale is a power of two.

    The activations take steps of 2 ** -12. With layer norm, each gate first sums on the scale of its intermediate.
    """
    attrs, state_quant = node.op.attrs, state.quant
    if len(attrs.get("intermediates", ())) != 5 or state.dtype != np.int8 or state_quant is None:
        raise Unsupported("of integer LSTMs, opscope supports only int8 with an int16 cell")
    hidden_scale, hidden_zero = attrs["intermediates"][4]
    if lstm.projection:  # The kernel then negates this zero point, which moves the range that the values are held to.
        hidden_zero = -hidden_zero
    cell_bits = round(math.log2(scale(memory)))

    def product(x: Value, weights: Value, bias: Value | None, before: float, after: float) -> Value:
        sums = biased(matmul(centred(x), weights, transpose_b=True, dtype=np.int32), bias)
        return rescale(sums, rounding_twice(np.float32(scale(weights) * before) / np.float32(after)))

    def times(a: Value, b: Value, scaling: Scaling) -> Value:
        return rescale(mul(cast(a, np.int32), b), scaling)

    def total(gate: Gate, position: int, x: Value, hidden: Value, cell: Value) -> Value:
        unit = attrs["intermediates"][position][0] if gate.norm else 2.0**-12
        sums = _saturated(product(x, gate.weights, None if gate.norm else gate.bias, input_scale, unit))
        sums = _saturated(add(product(hidden, gate.recurrent, None, scale(state), unit), sums))
        if gate.peephole:
            gain = np.float32(scale(gate.peephole) * scale(memory) / unit)
            sums = _saturated(add(times(cell, gate.peephole, rounding_twice(gain)), sums))
        return _layer_norm(sums, gate.norm, gate.bias) if gate.norm else sums

    def clipped(x: Value, name: str, step: float) -> Value:
        limit = min(int(np.float32(attrs.get(name, 0)) / np.float32(step)), np.iinfo(x.dtype).max)
        return clip(x, -limit, limit) if limit > 0 else x

    def step(x: Value, hidden: Value, cell: Value) -> tuple[Value, ...]:
        kept = q15.logistic(total(lstm.forget, 1, x, hidden, cell))
        taken = q15.logistic(total(lstm.input, 0, x, hidden, cell)) if lstm.input else sub(q15.ONE, kept)
        new = times(taken, q15.tanh(total(lstm.cell, 2, x, hidden, cell), 3), rounding_once(2.0 ** (-30 - cell_bits)))
        cell = clipped(_saturated(add(times(kept, cell, rounding_once(2.0**-15)), new)), "cell_clip", scale(memory))
        shown = q15.logistic(total(lstm.output, 3, x, hidden, cell))
        steps = times(shown, q15.tanh(cell, 15 + cell_bits), rounding_twice(np.float32(2.0**-30 / hidden_scale)))
        hidden = _saturated(add(steps, hidden_zero), np.int8).with_quant(None)
        if lstm.projection:
            inner = sub(cast(hidden, np.int16), hidden_zero)
            steps = product(inner, lstm.projection, lstm.projection_bias, hidden_scale, scale(state))
            hidden = clipped(_saturated(add(steps, state_quant.zero_point.item()), np.int8), "proj_clip", scale(state))
        return hidden.with_quant(state_quant), cell

    return step


def _layer_norm(sums: Value, weights: Value, bias: Value | None) -> Value:
    """The result is in steps of 2 ** -12."""
    fallback = max(1, int(np.float32(10000 * scale(weights))))
    scaled = biased(mul(standardize_integers(sums, fallback), weights), bias)
    return _saturated(rescale(rescale(scaled, rounding_once(1 / 1024)), rounding_twice(scale(weights) * 4096)))


def _saturated(x: Value, dtype: type[np.int8 | np.int16] = np.int16) -> Value:
    return cast(clip(x, np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)
