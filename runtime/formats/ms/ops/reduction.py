"""Reductions, running totals and choosing by order."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from runtime.formats.ms.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move, sort
from runtime.primitives.core import axis_of
from runtime.primitives.elementwise import mul
from runtime.primitives.index import gather_elements
from runtime.primitives.reduce import cumulative, reduce
from runtime.value import Value

_MODES = {
    "ReduceMean": "mean",
    "ReduceMax": "max",
    "ReduceMin": "min",
    "ReduceProd": "prod",
    "ReduceSum": "sum",
    "ReduceSumSquare": "sum_square",
    "ReduceASum": "sum_abs",
    "ReduceAll": "all",
    "ReduceL2": "l2",
}


@OPS.op("ReduceFusion")
def reduce_fusion(
    x: Value, axes: Value | None = None, *, mode: str, keep_dims: bool, reduce_to_end: bool, coeff: float
) -> Value:
    name, over = _MODES.get(mode, mode), axes.ints() if axes else ()
    if not reduce_to_end:
        return reduce(name, x, over or None, keep=keep_dims)
    # Caffe's form: every axis from the given one on, times a coefficient that is 0 when there is none.
    y = reduce(name, x, range(axis_of(over[0], x.rank) if over else 0, x.rank))
    return mul(y, coeff) if coeff else y


@OPS.op("All")
def reduce_all(x: Value, axes: Value | None = None, *, keep_dims: int) -> Value:
    return reduce("all", x, (axes.ints() if axes else ()) or None, keep=bool(keep_dims))


@OPS.op("CumSum")
def cumulative_sum(x: Value, axis: Value, *, exclusive: bool, reverse: bool) -> Value:
    return cumulative(x, int(axis.item()), exclusive=exclusive, reverse=reverse)


@OPS.op("TopKFusion")
def top_k(x: Value, k: Value, *, axis: int, sorted: bool) -> Sequence[Value]:
    """Always the largest: converters leave `largest` at 0, and the engine never reads it."""
    values, positions = sort.top_k(x, int(k.item()), axis, np.int32)
    if sorted:
        return values, positions
    positions, _ = sort.top_k(positions, int(k.item()), axis, np.int32, largest=False)
    return gather_elements(x, positions, axis), positions


def _arg_extreme(
    largest: bool, x: Value, *, node: Node, axis: int, top_k: int, keep_dims: bool, out_max_value: bool
) -> Sequence[Value]:
    values, positions = sort.top_k(x, top_k or 1, axis, np.int32, largest=largest)
    results = [values] if out_max_value and len(node.op.writes) == 1 else [positions, values]
    return results if keep_dims or top_k > 1 else [move.squeeze(each, [axis]) for each in results]


OPS.op("ArgMaxFusion")(partial(_arg_extreme, True))
OPS.op("ArgMinFusion")(partial(_arg_extreme, False))
