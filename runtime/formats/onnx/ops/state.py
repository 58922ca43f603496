"""Layers of language models that hand a state on to their next call."""

import math

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.primitives import create, move
from runtime.primitives.attention import repeat_heads, running_states, split_heads
from runtime.primitives.conv import conv
from runtime.primitives.elementwise import cast, mul, unary
from runtime.primitives.matmul import matmul
from runtime.primitives.window import Window
from runtime.value import Value

# Whether each rule takes a decay, and a rate.
_RULES = {"linear": (False, False), "gated": (True, False), "delta": (False, True), "gated_delta": (True, True)}


@OPS.op("CausalConvWithState")
def causal_conv_with_state(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    past: Value | None = None,
    *,
    activation: str = "none",
    dilation: int = 1,
) -> tuple[Value, Value]:
    window = Window.of(weight.shape[2:], dilations=[dilation])
    joined = move.concat([past, x], 2) if past else move.pad(x, [(0, 0), (0, 0), (window.extent[0] - 1, 0)])
    result = conv(joined, weight, bias, window, groups=x.shape[1]) if x.size else x
    gated = option("activation", activation, {"none": False, "silu": True, "swish": True})
    return unary("silu", result) if gated else result, move.slice_axis(joined, 2, x.shape[2], None)


@OPS.op("LinearAttention", ignoring=("chunk_size",))  # a hint for speed
def linear_attention(
    query: Value,
    key: Value,
    value: Value,
    past: Value | None = None,
    decay: Value | None = None,
    beta: Value | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    v_num_heads: int = 0,
    scale: float = 0.0,
    update_rule: str = "gated_delta",
) -> tuple[Value, Value, Value]:
    if option("update_rule", update_rule, _RULES) != (decay is not None, beta is not None):
        raise ShapeError(f"its decay and beta do not fit the rule {update_rule}")
    heads = v_num_heads or kv_num_heads
    readers = max(heads, q_num_heads)

    def by_token(x: Value, own_heads: int, wanted: int) -> Value:
        """As (tokens, batch, heads, width)."""
        return move.move_axis(repeat_heads(split_heads(cast(x, np.float32), own_heads), wanted), 2, 0)

    queries, keys = by_token(query, q_num_heads, readers), by_token(key, kv_num_heads, heads)
    values = by_token(value, heads, heads)
    initial = past or create.full((*keys.shape[1:], values.shape[-1]), 0, query.dtype)
    factors = decay and unary("exp", by_token(decay, heads, heads))
    states = running_states(keys, values, initial, factors, beta and by_token(beta, beta.shape[-1], heads))
    after = move.slice_axis(states, 0, 1, None)
    read = matmul(move.unsqueeze(queries, [3]), repeat_heads(after, readers, axis=2))
    outputs = move.reshape(move.move_axis(read, 0, 1), (*query.shape[:2], readers * values.shape[-1]))
    return (
        cast(mul(outputs, scale or 1 / math.sqrt(keys.shape[-1])), query.dtype),
        cast(move.squeeze(move.slice_axis(states, 0, -1, None), [0]), initial.dtype),
        cast(move.move_axis(after, 0, 1), initial.dtype),
    )
