"""Multi-head attention on (batch, steps, features)."""

from runtime.errors import Unsupported
from runtime.formats.mge.ops.common import SCRATCH, Unpacker
from runtime.formats.mge.ops.table import OPS
from runtime.primitives import move
from runtime.primitives.attention import join_heads, repeat_heads, split_heads
from runtime.primitives.elementwise import add, mul
from runtime.primitives.matmul import matmul
from runtime.primitives.normalize import softmax
from runtime.value import Shape, Value


@OPS.op("MultiHeadAttn")
def multi_head_attention(
    query: Value,
    key: Value,
    value: Value,
    weights: Value,
    mask: Value | None = None,
    *,
    num_heads: int,
    proj_size: Shape,
    bias: tuple[bool, ...],
    sm_scaler: float,
    attn_mask_type: str,
    add_zero_attn: bool,
    reslink: bool,
    input_order: int,
    tensor_combination_type: str,
) -> list[Value]:
    """`proj_size` and `bias` speak of the query, key, value and output. A size of 0 means no projection."""
    if add_zero_attn or reslink or attn_mask_type == "CUDNN_STYLE_MASK":
        raise Unsupported("opscope does not support add_zero_attn, reslink or cuDNN's masks")
    if input_order or tensor_combination_type in ("ONLY_BIASKV", "ALL"):
        raise Unsupported(
            "opscope does not support another input_order, or biases that are appended to keys and values"
        )
    stored = Unpacker(weights)
    widths = [query.shape[2], key.shape[2], value.shape[2], proj_size[2] or value.shape[2] * num_heads]
    matrices = [stored.take(*shape) if shape[1] else None for shape in zip(widths, proj_size, strict=True)]
    biases = [stored.take(size) if size and has else None for size, has in zip(proj_size, bias, strict=True)]

    def projected(which: int, x: Value) -> Value:
        x = x if (matrix := matrices[which]) is None else matmul(x, matrix)
        return x if (offset := biases[which]) is None else add(x, offset)

    def heads(which: int, x: Value) -> Value:
        """Without a projection, every head sees all the features."""
        parts = repeat_heads(split_heads(projected(which, x), num_heads if proj_size[which] else 1), num_heads)
        return move.reshape(parts, (-1, *parts.shape[2:]))

    scores = mul(matmul(heads(0, query), heads(1, key), transpose_b=True), sm_scaler)
    attention = softmax(scores if mask is None or attn_mask_type == "NO_MASK" else add(scores, mask), 2)
    mixed = move.reshape(matmul(attention, heads(2, value)), (query.shape[0], num_heads, query.shape[1], -1))
    return [projected(3, join_heads(mixed)), attention, SCRATCH, SCRATCH]
