"""Reductions and sorting. A reduced axis stays, with size 1."""

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.mge.ops.common import blended, converted
from runtime.formats.mge.ops.table import OPS
from runtime.formats.options import option
from runtime.primitives import move, sort
from runtime.primitives.elementwise import cast
from runtime.primitives.quantize import dequantize
from runtime.primitives.reduce import arg_extreme, cumulative, reduce
from runtime.value import Shape, Value, show_shape

_REDUCTIONS = {"SUM": "sum", "SUM_SQR": "sum_square", "PRODUCT": "prod", "MIN": "min", "MAX": "max", "MEAN": "mean"}
_RESULT_TYPES = {"DEFAULT": None, "FLOAT_IO16xC32": "float16", "FLOAT_O16xC32": "float16", "FLOAT_O32xC32": "float32"}


@OPS.op("Reduce")
def reduction(x: Value, target: Value | None = None, *, mode: str, axis: int, data_type: str) -> Value:
    """Over `axis`, or down to the shape that a second input gives."""
    axes = [axis] if target is None else _axes_to_reach(x.shape, target.ints())

    def reduced(source: Value) -> Value:
        return reduce(_REDUCTIONS[mode], source, axes, keep=True)

    if dtype := option("data_type", data_type, _RESULT_TYPES):
        result = cast(reduced(cast(x, np.float32)), dtype)
    else:
        result = blended(reduced, x) if x.quant and mode == "MEAN" else converted(reduced(dequantize(x)), x)
    return result if target is None else move.reshape(result, target.ints())


def _axes_to_reach(shape: Shape, target: Shape) -> list[int]:
    pairs = list(zip(shape, (1,) * (len(shape) - len(target)) + target, strict=True))
    if any(after not in (1, before) for before, after in pairs):
        raise ShapeError(f"{show_shape(shape)} cannot be reduced to {show_shape(target)}")
    return [axis for axis, (before, after) in enumerate(pairs) if before != after]


@OPS.op("Argmax")
def argmax(x: Value, *, axis: int) -> Value:
    return arg_extreme(x, axis, np.int32, keep=True)


@OPS.op("Argmin")
def argmin(x: Value, *, axis: int) -> Value:
    return arg_extreme(x, axis, np.int32, largest=False, keep=True)


@OPS.op("Cumsum")
def cumsum(x: Value, *, axis: int, exclusive: bool, reverse: bool) -> Value:
    return cumulative(x, axis, exclusive=exclusive, reverse=reverse)


@OPS.op("Argsort")
def argsort(x: Value, *, order: str) -> list[Value]:
    """Descending is ascending turned round, so among equals the later comes first."""
    rising = sort.top_k(x, x.shape[-1], -1, np.int32, largest=False)
    return [move.flip(each, [-1]) if order == "DESCENDING" else each for each in rising]


@OPS.op("TopK")
def top_k(x: Value, count: Value, *, mode: str) -> list[Value]:
    """The smallest k, or with a negative k the largest. They come sorted even where the engine promises no order."""
    k = count.item()
    best = [move.slice_axis(each, -1, 0, abs(k)) for each in argsort(x, order="DESCENDING" if k < 0 else "ASCENDING")]
    return [move.squeeze(move.slice_axis(best[0], -1, -1, None), [-1])] if mode == "KTH_ONLY" else best
