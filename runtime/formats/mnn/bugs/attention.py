"""The limits of the CPU kernel for Attention, which the converter's --transformerFuse does not respect."""

import math
from collections.abc import Iterator

from runtime.formats.mnn.bugs.rule import Rule
from runtime.model import Op
from runtime.value import Array, Value, is_float, show_shape

_UNFUSED = "Convert without --transformerFuse"


def attention(op: Op, query: Value, key: Value, value: Value, mask: Value | None = None, *_: Value) -> Iterator[str]:
    batch, tokens, _heads, depth = query.shape
    if batch > 1:
        yield (
            f"MNN 3.6.1 computes its fused Attention only for the first item of this batch of {batch}. "
            f"{_UNFUSED}, or run one item at a time."
        )
    if key.shape[1] != tokens:
        yield (
            "MNN 3.6.1 takes as many keys as there are queries in its fused Attention, but here there are "
            f"{key.shape[1]} keys for {tokens} queries. {_UNFUSED}."
        )
    if value.size != key.size:
        yield f"MNN 3.6.1 assumes that the values of its fused Attention are as wide as the keys. {_UNFUSED}."
    # The exporter of language models numbers its layers, and repeats the scale in the settings of the LLM runtime.
    scale = op.attrs["attnScale"]
    if scale and op.attrs["layer_index"] < 0 and not math.isclose(scale, depth**-0.5, rel_tol=1e-4):
        yield (
            f"MNN 3.6.1 ignores the attnScale of {scale:g} on a CPU, and scales the scores by {depth**-0.5:g}. "
            "Multiply the queries by the ratio of the two instead."
        )
    if mask is not None and key.shape[1] == tokens and batch == 1:
        yield from _mask(mask, tokens)


def _mask(mask: Value, tokens: int) -> Iterator[str]:
    """The kernel adds the start of the mask's memory to the scores, as one float matrix. A lone zero means causal."""
    misread = "MNN 3.6.1 reads the mask of its fused Attention as one float matrix with a row for each query"
    known = mask.data is not None
    if not is_float(mask.dtype):
        if not known or not mask.array.all():
            yield f"{misread}, so this mask of integers hides nothing. {_UNFUSED}, or add a float mask to the scores."
    elif mask.rank == 0:
        if tokens > 1 and mask.item() >= 1e-6:
            yield f"{misread}, and so reads past the end of this single number. {_UNFUSED}."
    elif math.prod(mask.shape[-2:]) < tokens * tokens or (mask.rank > 1 and mask.shape[-2] != tokens):
        yield (
            f"{misread}. It does not broadcast this mask of {show_shape(mask.shape)}, so it adds the wrong numbers. "
            f"{_UNFUSED}, or expand the mask to {show_shape((1, 1, tokens, tokens))} in the source model."
        )
    elif (heads := math.prod(mask.shape[:-2])) > 1 and not (known and _rows_equal(mask.array.reshape(heads, -1))):
        yield f"{misread}, so every head gets the first head's part of {show_shape(mask.shape)}. {_UNFUSED}."


def _rows_equal(rows: Array) -> bool:
    return bool((rows == rows[0]).all())


RULES: dict[str, Rule] = {"Attention": attention}
