"""The com.microsoft ops that onnxruntime-genai's builder writes for hybrid and multimodal language models."""

from collections.abc import Sequence

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.onnx.ops.attention import rotary_embedding
from runtime.formats.onnx.ops.state import causal_conv_with_state, linear_attention
from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.primitives import move
from runtime.primitives.elementwise import add, cast, mul, unary
from runtime.primitives.index import gather, gather_elements
from runtime.primitives.normalize import standardize
from runtime.value import Value, show_shape


def _require_defaults(**attributes: tuple[int, int]) -> None:
    """Refuse attributes that only onnxruntime's CUDA kernels support. Each argument is (value, default)."""
    for name, (value, default) in attributes.items():
        option(name, value, {default: None})


@OPS.op("com.microsoft.CausalConvWithState")
def causal_conv(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    past: Value | None = None,
    *,
    activation: str = "none",
    channels_last: int = 0,
    dilation: int = 1,
    input_channel_offset: int = 0,
    input_channels: int = 0,
    ndim: int = 1,
    state_channels_last: int = -1,
    state_length: int = 0,
    state_update_capacity: int = 0,
    state_window: int = 0,
) -> Sequence[Value]:
    _require_defaults(
        input_channel_offset=(input_channel_offset, 0),
        input_channels=(input_channels, 0),
        ndim=(ndim, 1),
        state_channels_last=(state_channels_last, -1),
        state_length=(state_length, 0),
        state_update_capacity=(state_update_capacity, 0),
        state_window=(state_window, 0),
    )
    if channels_last:
        x, past = move.channels_first(x), past and move.channels_first(past)
    results = causal_conv_with_state(x, weight, bias, past, activation=activation, dilation=dilation)
    return [move.channels_last(each) for each in results] if channels_last else results


@OPS.op("com.microsoft.LinearAttention", ignoring=("chunk_size",))  # a hint for speed
def linear_attention_(
    query: Value,
    key: Value,
    value: Value,
    past: Value | None = None,
    decay: Value | None = None,
    beta: Value | None = None,
    *,
    q_num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    state_window: int = 0,
    update_rule: str = "gated_delta",
) -> Sequence[Value]:
    """The keys may have fewer heads than the values, and are as wide as the queries."""
    _require_defaults(state_window=(state_window, 0))
    return linear_attention(
        *(query, key, value, past, decay, beta),
        q_num_heads=q_num_heads,
        kv_num_heads=key.shape[-1] * q_num_heads // query.shape[-1],
        v_num_heads=kv_num_heads,
        scale=scale,
        update_rule=update_rule,
    )[:2]


@OPS.op("com.microsoft.LinearAttentionGate")
def linear_attention_gate(a: Value, bias: Value, scale: Value, b: Value | None = None) -> list[Value]:
    decay = cast(mul(unary("softplus", add(cast(a, np.float32), bias)), scale), a.dtype)
    return [decay, unary("sigmoid", b)] if b else [decay]


@OPS.op("com.microsoft.GatedRMSNorm")
def gated_rms_norm(x: Value, scale: Value, gate: Value, *, activation: str = "silu", epsilon: float = 1e-5) -> Value:
    heads = move.reshape(cast(x, np.float32), (*x.shape[:-1], x.shape[-1] // scale.size, scale.size))
    normalized = move.reshape(mul(standardize(heads, [-1], epsilon, centre=False), scale), x.shape)
    function = option("activation", activation, {"silu": "silu", "swish": "silu", "sigmoid": "sigmoid"})
    return cast(mul(normalized, unary(function, cast(gate, np.float32))), x.dtype)


@OPS.op("com.microsoft.GatedAdd")
def gated_add(x: Value, y: Value, gate: Value) -> Value:
    return add(x, mul(y, gate))


@OPS.op("com.microsoft.MRotaryEmbedding")
def multimodal_rotary(
    x: Value,
    position_ids: Value,
    cos: Value,
    sin: Value,
    *,
    mrope_section: Sequence[int],
    interleaved: int = 0,
    is_packed_batching: int = 0,
    mrope_layout: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Value:
    """A token has a position in time, height and width, and each angle follows one of the three."""
    _require_defaults(is_packed_batching=(is_packed_batching, 0))
    if len(mrope_section) != 3 or sum(mrope_section) != cos.shape[1]:
        raise ShapeError(f"the sections {list(mrope_section)} do not fit a table of {show_shape(cos.shape)}")
    angles = np.arange(cos.shape[1])
    layouts = {
        0: np.searchsorted(np.cumsum(mrope_section), angles, "right"),
        1: np.where(angles < 3 * np.take(mrope_section, angles % 3), angles % 3, 0),
    }
    streams = Value.of(option("mrope_layout", mrope_layout, layouts), np.int64)
    chosen = move.broadcast_to(streams, (1, *position_ids.shape[1:], 1))
    cos, sin = (mul(move.squeeze(gather_elements(gather(t, position_ids), chosen, 0), [0]), scale) for t in (cos, sin))
    heads = num_heads or x.shape[-1] // (2 * len(angles))
    return rotary_embedding(
        x, cos, sin, interleaved=interleaved, num_heads=heads, rotary_embedding_dim=rotary_embedding_dim
    )
