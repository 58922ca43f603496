"""The attention ops of onnxruntime's transformer optimiser and its language-model builder."""

from collections.abc import Sequence

from runtime.errors import ShapeError, Unsupported
from runtime.formats.onnx.ops.attention import rotary_embedding
from runtime.formats.onnx.ops.table import OPS
from runtime.primitives import move
from runtime.primitives.attention import cached, hidden, in_window, join_heads, mixed, scores_of, split_heads
from runtime.primitives.elementwise import add, binary
from runtime.primitives.matmul import matmul
from runtime.primitives.normalize import affine, per_channel, softmax
from runtime.primitives.positions import positions
from runtime.value import Value, show_shape


@OPS.op("com.microsoft.RotaryEmbedding")
def rotary(
    x: Value,
    position_ids: Value,
    cos: Value,
    sin: Value,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Value:
    if is_packed_batching or scale != 1:
        raise Unsupported("opscope does not support its is_packed_batching or scale")
    if position_ids.rank < 2:  # only the first token's
        position_ids = add(move.reshape(position_ids, (1, 1)), positions(x.shape[-2]))
    heads = num_heads or x.shape[-1] // (2 * cos.shape[1])
    if rotary_embedding_dim:  # onnxruntime reads the tables in rows of the width that it needs, even if they are wider
        cos, sin = (_in_rows(table, rotary_embedding_dim // 2) for table in (cos, sin))
    return rotary_embedding(
        x, cos, sin, position_ids, interleaved=interleaved, num_heads=heads, rotary_embedding_dim=rotary_embedding_dim
    )


def _in_rows(table: Value, width: int) -> Value:
    if table.shape[1] == width:
        return table
    return move.reshape(move.slice_axis(move.reshape(table, [-1]), 0, 0, table.shape[0] * width), (-1, width))


@OPS.op("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    query: Value,
    key: Value | None = None,
    value: Value | None = None,
    bias: Value | None = None,
    padding: Value | None = None,
    extra: Value | None = None,
    past_key: Value | None = None,
    past_value: Value | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = -10000.0,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Value]:
    if key is None:
        query, key, value = _unpacked(query)
    elif value is None:
        key, value = _unpacked(key)
    if bias:  # keys and values whose heads are split come from a cache, and already include their bias
        biases = move.split(bias, 0, (query.shape[-1], query.shape[-1], -1))
        query, key, value = (add(x, b) if x.rank == 3 else x for x, b in zip((query, key, value), biases, strict=True))
    keys, values = cached(past_key, split_heads(key, num_heads)), cached(past_value, split_heads(value, num_heads))
    scores = affine(scores_of(split_heads(query, num_heads), keys, scale or None), None, extra)
    if padding:
        scores = add(scores, hidden(scores, [_unpadded(padding, scores)], mask_filter_value))
    if unidirectional and scores.shape[2] > 1:
        scores = add(scores, hidden(scores, in_window(scores, past_key.shape[2] if past_key else 0, -1, 0)))
    return [join_heads(mixed(softmax(scores, -1), values)), keys, values, scores]


def _unpacked(x: Value) -> list[Value]:
    """The parts of (batch, tokens, heads, parts, width)."""
    if x.rank != 5:
        raise ShapeError(f"an input is left out, but {show_shape(x.shape)} does not hold it")
    return [move.reshape(part, (*x.shape[:2], -1)) for part in move.unstack(x, 3)]


def _unpadded(padding: Value, scores: Value) -> Value:
    """From each entry's number of keys, its end and start, or a mask over the keys or over all the scores."""
    batch, _, _, total = scores.shape
    if padding.shape == (batch,):
        return binary("less", positions(total), per_channel(padding, 4, 0))
    if padding.shape == (2 * batch,):
        ends, starts = (per_channel(half, 4, 0) for half in move.split_evenly(padding, 0, 2))
        return binary("and", binary("less", positions(total), ends), binary("greater_equal", positions(total), starts))
    if padding.rank not in (2, 3):
        raise Unsupported(f"opscope does not support a mask of {show_shape(padding.shape)}")
    return binary("greater", move.reshape(padding, (padding.shape[0], 1, -1, padding.shape[-1])), 0)


@OPS.op("com.microsoft.Attention", ignoring=("rotary_embedding_dim",))  # it matters only with do_rotary
def projected_attention(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    padding: Value | None = None,
    past: Value | None = None,
    extra: Value | None = None,
    *,
    num_heads: int,
    do_rotary: int = 0,
    mask_filter_value: float = -10000.0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Sequence[int] = (),
    scale: float = 0.0,
    unidirectional: int = 0,
) -> list[Value]:
    return joined_attention(
        affine(matmul(x, weights), None, bias),
        padding,
        past,
        extra,
        qkv_hidden_sizes,
        num_heads=num_heads,
        do_rotary=do_rotary,
        mask_filter_value=mask_filter_value,
        past_present_share_buffer=past_present_share_buffer,
        scale=scale,
        unidirectional=unidirectional,
    )


def joined_attention(
    joined: Value,
    padding: Value | None,
    past: Value | None,
    extra: Value | None = None,
    qkv_hidden_sizes: Sequence[int] = (),
    *,
    num_heads: int,
    do_rotary: int,
    mask_filter_value: float,
    past_present_share_buffer: int,
    scale: float,
    unidirectional: int,
) -> list[Value]:
    """Attention on queries, keys and values that lie side by side."""
    if do_rotary or past_present_share_buffer:
        raise Unsupported("opscope does not support its do_rotary or past_present_share_buffer")
    query, key, value = move.split(joined, 2, qkv_hidden_sizes or [joined.shape[2] // 3] * 3)
    past_key, past_value = move.unstack(past, 0) if past else (None, None)
    result, keys, values, _ = multi_head_attention(
        *(query, key, value, None, padding, extra, past_key, past_value),
        num_heads=num_heads,
        mask_filter_value=mask_filter_value,
        scale=scale,
        unidirectional=unidirectional,
    )
    return [result, move.stack([keys, values], 0)] if keys.shape == values.shape else [result]
