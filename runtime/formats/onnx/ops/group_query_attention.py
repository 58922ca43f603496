"""GroupQueryAttention, which onnxruntime-genai's builder writes: attention, its rotary embedding and its cache."""

import math

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.onnx.ops.attention import rotary_embedding
from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.primitives import index, move
from runtime.primitives.attention import capped, hidden, join_heads, mixed, scores_of, split_heads
from runtime.primitives.bits import pack, split_bytes
from runtime.primitives.elementwise import add, binary, cast, clip, div, mul, select, sub
from runtime.primitives.normalize import per_channel, softmax, standardize
from runtime.primitives.positions import positions
from runtime.primitives.scales import to_codes
from runtime.value import Value

_QUANTIZED = {"NONE": False, "PER_TENSOR": True, "PER_CHANNEL": True}


@OPS.op("com.microsoft.GroupQueryAttention")
def group_query_attention(
    query: Value,
    key: Value | None,
    value: Value | None,
    past_key: Value | None,
    past_value: Value | None,
    last_places: Value,
    total: Value,
    cos: Value | None = None,
    sin: Value | None = None,
    position_ids: Value | None = None,
    bias: Value | None = None,
    head_sink: Value | None = None,
    key_scale: Value | None = None,
    value_scale: Value | None = None,
    query_norm: Value | None = None,
    key_norm: Value | None = None,
    query_lengths: Value | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_norm_epsilon: float | None = None,
    k_quant_type: str = "NONE",
    kv_cache_bit_width: int = 0,
    local_window_size: int = -1,
    q_norm_epsilon: float | None = None,
    qk_norm_epsilon: float = 1e-6,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    v_quant_type: str = "NONE",
) -> list[Value]:
    """`last_places` is where each entry's sequence ends. The cache may have room past that, which is left zero."""
    if key is None or value is None:
        packed = split_heads(query, num_heads + 2 * kv_num_heads)
        query, key, value = move.split(packed, 1, (num_heads, kv_num_heads, kv_num_heads))
    query, key, value = split_heads(query, num_heads), split_heads(key, kv_num_heads), split_heads(value, kv_num_heads)
    query = _normalized(query, query_norm, q_norm_epsilon or qk_norm_epsilon)
    key = _normalized(key, key_norm, k_norm_epsilon or qk_norm_epsilon)

    # These positions in the whole sequence are (batch, 1) or (batch, tokens).
    tokens, ends = query.shape[2], add(_column(last_places), 1)
    starts = clip(sub(ends, _column(query_lengths) if query_lengths else tokens), 0, None)
    places = add(starts, positions(tokens))
    if do_rotary:
        if cos is None or sin is None:
            raise ShapeError("do_rotary is set, but it is given no cos and sin")
        ids, width = position_ids or clip(places, None, cos.shape[0] - 1 if query_lengths else None), 2 * cos.shape[1]
        query, key = (
            rotary_embedding(x, cos, sin, ids, interleaved=rotary_interleaved, rotary_embedding_dim=width)
            if x.shape[2]  # a layer that shares another's cache brings no keys
            else x
            for x in (query, key)
        )

    capacity = past_key.shape[2] if past_key else 0
    if sliding_window_cache and not capacity:  # an empty cache stands for the smallest one
        capacity = local_window_size
    first = _evicted(starts, capacity, local_window_size) if sliding_window_cache else Value.of([[0]], np.int64)
    length = capacity + tokens if sliding_window_cache else max(capacity, total.item())
    key_places = add(first, positions(length))
    caches, reals = [], []
    for past, new, mode, step in (
        (past_key, key, k_quant_type, key_scale),
        (past_value, value, v_quant_type, value_scale),
    ):
        if option("quant_type", mode, _QUANTIZED) != (step is not None):
            raise ShapeError("a quantised cache needs both a quant_type and a scale")
        stored = _encoded(new, step, kv_cache_bit_width) if step else new
        caches.append(_appended(past, stored, sub(starts, first), length))
        reals.append(cast(_decoded(caches[-1], step, kv_cache_bit_width), new.dtype) if step else caches[-1])

    scores = capped(scores_of(query, reals[0], scale or None), softcap)
    scores = add(scores, _columns(bias, key_places)) if bias else scores
    columns, rows = move.unsqueeze(key_places, [1, 2]), move.unsqueeze(places, [1, 3])
    visible = [binary("less", columns, per_channel(ends, 4, 0))]
    if causal:
        visible.append(binary("less_equal", columns, rows))
    if local_window_size > 0:
        visible.append(binary("greater", columns, sub(rows, local_window_size)))
    mask = hidden(scores, visible)
    sink = head_sink or (Value.of([0], scores.dtype) if smooth_softmax > 0 else None)
    shares = _softmax_with_sink(add(scores, mask), sink)
    result = join_heads(mixed(shares, reals[1]))

    if sliding_window_cache:
        kept = add(_evicted(ends, capacity, local_window_size), positions(capacity))
        in_use = move.unsqueeze(binary("less", kept, ends), [1, 3])
        caches = [select(in_use, _rows(cache, sub(kept, first)), 0) for cache in caches]
    if not qk_output:
        return [result, *caches]
    stage = option("qk_output", qk_output, {1: select(binary("equal", mask, -math.inf), 0, scores), 2: shares})
    return [result, *caches, move.slice_axis(stage, 3, 0, total.item())]


def _column(numbers: Value) -> Value:
    return cast(move.reshape(numbers, (-1, 1)), np.int64)


def _normalized(x: Value, weight: Value | None, epsilon: float) -> Value:
    return mul(standardize(x, [-1], epsilon, centre=False), weight) if weight else x


def _evicted(count: Value, capacity: int, window: int) -> Value:
    """How many of `count` tokens a windowed cache has dropped. When it is full, it drops all but the window."""
    if not 0 < window <= capacity:
        raise ShapeError(f"a cache of {capacity} tokens cannot hold a window of {window}")
    group = capacity - window + 1
    return mul(div(add(clip(sub(count, capacity), 0, None), group - 1), group), group)


def _appended(past: Value | None, new: Value, starts: Value, length: int) -> Value:
    """A cache of `length` rows: the past ones before `starts`, then the new ones, and then zeros."""
    past = past or move.slice_axis(new, 2, 0, 0)
    cache = move.pad(past, [(0, 0), (0, 0), (0, length - past.shape[2]), (0, 0)])
    if not new.shape[2]:
        return cache
    cache = select(binary("less", per_channel(positions(length), 4, 2), per_channel(starts, 4, 0)), cache, 0)
    places = move.unsqueeze(add(starts, positions(new.shape[2])), [1, 3])
    return index.scatter_elements(cache, move.broadcast_to(places, new.shape), new, 2)


def _rows(cache: Value, places: Value) -> Value:
    chosen = move.unsqueeze(clip(places, None, cache.shape[2] - 1), [1, 3])
    return index.gather_elements(cache, move.broadcast_to(chosen, (*cache.shape[:2], 1, cache.shape[3])), 2)


def _columns(bias: Value, places: Value) -> Value:
    """The bias of each key in the cache. Those past its last column are hidden anyway."""
    chosen = move.unsqueeze(clip(places, None, bias.shape[3] - 1), [1, 2])
    chosen = move.broadcast_to(chosen, (*bias.shape[:3], 1))
    return index.gather_elements(move.broadcast_to(bias, (*chosen.shape[:3], 1)), chosen, 3)


def _softmax_with_sink(scores: Value, sink: Value | None) -> Value:
    """A sink is one more score for each head, which takes its share of attention and has no value."""
    if sink is None:
        return softmax(scores, -1)
    extra = move.broadcast_to(per_channel(sink, 4, 1), (*scores.shape[:3], 1))
    return move.slice_axis(softmax(move.concat([scores, extra], 3), -1), 3, 0, -1)


def _scales(step: Value, heads: int) -> Value:
    return move.reshape(step, (heads if step.size > 1 else 1, 1, -1))


def _encoded(x: Value, step: Value, bits: int) -> Value:
    """As int8, or as pairs of 4-bit codes that are centred on 8."""
    steps = div(cast(x, np.float32), _scales(step, x.shape[1]))
    if option("kv_cache_bit_width", bits, {8: True, 4: False}):
        return to_codes(steps, Value.of(0), np.dtype(np.int8), -128, 127)
    return pack(to_codes(steps, Value.of(8), np.dtype(np.uint8), 0, 15), 16, 1, np.uint8)


def _decoded(cache: Value, step: Value, bits: int) -> Value:
    steps = cast(cache, np.float32) if bits == 8 else sub(cast(split_bytes(cache, 4), np.float32), 8)
    return mul(steps, _scales(step, cache.shape[1]))
