"""Matrix products."""

from collections.abc import Sequence

from runtime.errors import Unsupported
from runtime.formats.ms.ops.elementwise import activated
from runtime.formats.ms.ops.table import OPS
from runtime.primitives import move
from runtime.primitives.elementwise import add
from runtime.primitives.matmul import matmul
from runtime.value import Value


@OPS.op("MatMulFusion")
def matmul_fusion(
    a: Value, b: Value, bias: Value | None = None, *, transpose_a: bool, transpose_b: bool, activation_type: str
) -> Value:
    return _finished(matmul(a, b, transpose_a=transpose_a, transpose_b=transpose_b), bias, activation_type)


@OPS.op("FullConnection")
def full_connection(
    x: Value, weight: Value, bias: Value | None = None, *, use_axis: bool, axis: int, activation_type: str
) -> Value:
    rows = move.reshape(x, (*x.shape[:axis], -1) if use_axis else (-1, weight.shape[1]))
    return _finished(matmul(rows, weight, transpose_b=True), bias, activation_type)


@OPS.op("Splice")
def splice(x: Value, *, context: Sequence[int], forward_indexes: Sequence[int] = ()) -> Value:
    """Kaldi's: each frame of (batch, time, features) is joined with its neighbours at the offsets in `context`."""
    first, frames = min(context), x.shape[1] - (max(context) - min(context))
    implied = (frame + offset - first for frame in range(frames) for offset in context)
    if any(stated != expected for stated, expected in zip(forward_indexes, implied, strict=False)):
        raise Unsupported("its forward_indexes pick other frames than its context does")
    return move.concat(
        [move.slice_axis(x, 1, offset - first, offset - first + max(frames, 0)) for offset in context], 2
    )


@OPS.op("Affine")
def affine(
    x: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    context: Sequence[int],
    transpose_a: bool,
    transpose_b: bool,
    activation_type: str,
) -> Value:
    product = matmul(splice(x, context=context), weight, transpose_a=transpose_a, transpose_b=transpose_b)
    return _finished(product, bias, activation_type)


def _finished(product: Value, bias: Value | None, activation_type: str) -> Value:
    return activated(add(product, bias) if bias else product, activation_type)
