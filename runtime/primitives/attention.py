"""The parts of attention. With its heads split, a tensor is (batch, heads, tokens, width)."""

import math
from collections.abc import Sequence
from functools import partial, reduce

import numpy as np

from runtime.errors import ShapeError
from runtime.primitives import move
from runtime.primitives.core import Kind, derive, replaced
from runtime.primitives.elementwise import add, binary, div, mul, select, sub, unary
from runtime.primitives.matmul import matmul
from runtime.primitives.positions import diagonals
from runtime.value import Array, Value, show_shape


def split_heads(x: Value, heads: int) -> Value:
    if x.rank == 4:
        return x
    if x.rank != 3 or heads < 1 or x.shape[2] % heads:
        raise ShapeError(f"{show_shape(x.shape)} does not split into {heads} heads")
    return move.move_axis(move.reshape(x, (*x.shape[:2], heads, x.shape[2] // heads)), 2, 1)


def join_heads(x: Value) -> Value:
    batch, heads, tokens, width = x.shape
    return move.reshape(move.move_axis(x, 1, 2), (batch, tokens, heads * width))


def repeat_heads(x: Value, heads: int, axis: int = 1) -> Value:
    """Neighbouring heads share one of x's."""
    if heads == x.shape[axis]:
        return x
    if heads % x.shape[axis]:
        raise ShapeError(f"{heads} heads cannot share {x.shape[axis]}")
    spaced = move.unsqueeze(x, [axis + 1])
    copies = move.broadcast_to(spaced, replaced(spaced.shape, axis + 1, heads // x.shape[axis]))
    return move.reshape(copies, replaced(x.shape, axis, heads))


def cached(past: Value | None, new: Value) -> Value:
    return move.concat([past, new], 2) if past else new


def scores_of(query: Value, key: Value, scale: float | None) -> Value:
    """Each side takes the root of the scale, so that half floats do not overflow in the product."""
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    root = math.sqrt(abs(scale))
    keys = repeat_heads(mul(key, math.copysign(root, scale)), query.shape[1])
    return matmul(mul(query, root), keys, transpose_b=True)


def capped(scores: Value, cap: float) -> Value:
    return mul(unary("tanh", div(scores, cap)), cap) if cap > 0 else scores


def in_window(scores: Value, offset: Value | int, left: int, right: int) -> list[Value]:
    """The conditions for a query at `offset` onwards to see a key. A side of -1 is unbounded."""
    ahead = sub(diagonals(scores), offset)
    sides = ((left, "greater_equal", -left), (right, "less_equal", right))
    return [binary(test, ahead, bound) for size, test, bound in sides if size >= 0]


def hidden(scores: Value, conditions: list[Value], fill: float = -math.inf) -> Value:
    """What to add to the scores, so that only keys that meet every condition count."""
    visible = reduce(partial(binary, "and"), conditions, Value.of(True))
    return select(visible, Value.of(0, scores.dtype), fill)


def mixed(shares: Value, values: Value) -> Value:
    """Each head's values, weighted by its shares of attention."""
    return matmul(shares, repeat_heads(values, shares.shape[1]))


def rotated(x: Value, width: int, cos: Sequence[Value], sin: Sequence[Value], *, interleaved: bool = False) -> Value:
    """A rotary embedding, which rotates the first `width` features in pairs: one from each half, or neighbours.

    `cos` and `sin` each hold a table for the first of a pair, and one for the second.
    """
    paired, kept = move.split(x, -1, (width, -1))
    if interleaved:
        real, imaginary = (move.slice_axis(paired, -1, start, None, 2) for start in (0, 1))
    else:
        real, imaginary = move.split_evenly(paired, -1, 2)
    parts = [sub(mul(real, cos[0]), mul(imaginary, sin[0])), add(mul(real, sin[1]), mul(imaginary, cos[1]))]
    return move.concat([move.reshape(move.stack(parts, -1 if interleaved else -2), paired.shape), kept], -1)


def running_states(keys: Value, values: Value, initial: Value, decay: Value | None, rate: Value | None) -> Value:
    """Linear attention's state before the first token and after each, in float32.

    It is (tokens + 1, ..., key width, value width), and the operands are (tokens, ..., width). `decay` is a factor on
    the state's rows. With a `rate`, a token writes only that share of what the state gets wrong about its value.
    """
    shape = (keys.shape[0] + 1, *initial.shape)

    def kernel() -> Array:
        states = np.empty(shape, np.float32)
        states[0] = initial.array
        for time, (key, value) in enumerate(zip(keys.array, values.array, strict=True)):
            state = states[time] * decay.array[time][..., None] if decay else states[time]
            if rate:
                value = rate.array[time] * (value - (key[..., None] * state).sum(-2))
            states[time + 1] = state + key[..., None] * value[..., None, :]
        return states

    operands = [each for each in (keys, values, initial, decay, rate) if each]
    return derive(
        "running_states",
        Kind.RECURRENT,
        operands,
        shape,
        np.dtype(np.float32),
        kernel,
        flops=5 * shape[0] * initial.size,
    )
