"""The ops that the converter's transformer fusion makes."""

import math

from runtime.control import Update
from runtime.errors import ShapeError, Unsupported
from runtime.formats.mnn.ops.common import normalized
from runtime.formats.mnn.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move, normalize
from runtime.primitives.attention import in_window, join_heads, mixed, repeat_heads, rotated
from runtime.primitives.elementwise import add, mul, select
from runtime.primitives.matmul import matmul
from runtime.value import Layout, Value, is_float

CACHES = ("key_cache", "value_cache")  # the roles of an Attention's variable tensors


@OPS.op("Attention")
def attention(
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    sinks: Value | None = None,
    *,
    node: Node,
    output_c4: bool,
    attnScale: float,
    kv_shared_layer_index: int,
    kv_shared_layer: str = "",
    key_cache: Value | None = None,
    value_cache: Value | None = None,
) -> Value | Update:
    """On (batch, tokens, heads, depth). With no mask, or a lone zero, it is causal.

    The caches hold the keys and values of earlier runs, and the op appends to them.
    """
    if kv_shared_layer or kv_shared_layer_index >= 0:
        raise Unsupported("it reads the key-value cache of another layer")
    batch, tokens, heads, _ = query.shape
    value = move.reshape(value, (*key.shape[:3], -1))
    if key_cache is not None and value_cache is not None:
        key, value = _appended(key_cache, key, mask), _appended(value_cache, value, mask)
        mask = mask and _over_history(mask, tokens, key.shape[1])
    scores = _scores(query, key, attnScale)
    if mask is None or mask.rank == 0:
        (mask,) = in_window(scores, key.shape[1] - tokens, -1, 0)
    scores = add(scores, mask) if is_float(mask.dtype) else select(mask, scores, -math.inf)
    if sinks is None:
        weights = normalize.softmax(scores, -1)
    else:  # one more place for each head to put its attention, which has no value
        sink = move.broadcast_to(move.reshape(sinks, (heads, 1, 1)), (batch, heads, tokens, 1))
        weights = move.slice_axis(normalize.softmax(move.concat([scores, sink], -1), -1), -1, None, -1)
    result = _result(weights, value)
    if output_c4:
        result = move.reshape(result, (batch * tokens, -1, 1, 1)).with_layout(Layout.NC4HW4)
    if key_cache is None:
        return result
    return Update([result], {node.op.weights[role]: each for role, each in zip(CACHES, (key, value), strict=True)})


def _appended(cache: Value, new: Value, mask: Value | None) -> Value:
    if cache.data is None and mask is not None and mask.rank and mask.shape[-1] >= new.shape[1]:
        # Shape inference does not know the earlier runs, but the mask has a column for each of their tokens.
        cache = Value((new.shape[0], mask.shape[-1] - new.shape[1], *new.shape[2:]), new.dtype)
    return move.concat([cache, new], 1) if cache.size else new


def _over_history(mask: Value, tokens: int, total: int) -> Value:
    """A mask may cover only the new tokens, and then all earlier ones are visible."""
    if not mask.rank or mask.shape[-1] == total:
        return mask
    if mask.shape[-1] not in (1, tokens):
        raise ShapeError(f"its mask has {mask.shape[-1]} columns for {total - tokens} cached and {tokens} new tokens")
    widths = [(0, 0)] * (mask.rank - 1) + [(total - tokens, 0)]
    return move.pad(mask, widths, "constant", 0 if is_float(mask.dtype) else 1) if mask.shape[-1] == tokens else mask


@OPS.op("FmhaV2")
def self_attention(packed: Value, *, heads: int) -> Value:
    """Each head's query, key and value lie together."""
    return _attended(*move.unstack(move.reshape(packed, (*packed.shape[:2], heads, 3, -1)), 3))


@OPS.op("Fmhca")
def cross_attention(query: Value, packed: Value, *, heads: int) -> Value:
    key, value = move.unstack(move.reshape(packed, (*packed.shape[:2], heads, 2, -1)), 3)
    return _attended(move.reshape(query, (*query.shape[:2], heads, -1)), key, value)


@OPS.op("RoPE")
def rope(
    query: Value, key: Value, cos: Value, sin: Value, *, node: Node, head_dim: int, rope_cut_head_dim: int
) -> list[Value]:
    """Rotary positions on (tokens, heads × depth, 1, 1), each head normalised first if the op has the weights."""
    width = (rope_cut_head_dim if 0 < rope_cut_head_dim < head_dim else head_dim) // 2 * 2
    tables = [move.split_evenly(move.reshape(each, (1, query.shape[0], 1, width)), -1, 2) for each in (cos, sin)]

    def embedded(x: Value, norm: str) -> Value:
        x = move.reshape(x, (1, x.shape[0], -1, head_dim))
        if gamma := node.weights.get(f"{norm}_gamma"):
            x = normalized(x, 3, node.op.attrs[norm], gamma, node.weights.get(f"{norm}_beta"))
        return rotated(x, width, *tables).with_layout(Layout.NHWC)

    return [embedded(query, "q_norm"), embedded(key, "k_norm")]


def _scores(query: Value, key: Value, scale: float = 0) -> Value:
    keys = repeat_heads(move.move_axis(key, 2, 1), query.shape[2])
    return mul(matmul(move.move_axis(query, 2, 1), keys, transpose_b=True), scale or 1 / math.sqrt(query.shape[-1]))


def _result(weights: Value, value: Value) -> Value:
    return join_heads(mixed(weights, move.move_axis(value, 2, 1)))


def _attended(query: Value, key: Value, value: Value) -> Value:
    return _result(normalize.softmax(_scores(query, key), -1), value)
