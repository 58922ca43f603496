"""Reductions and running totals."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from runtime.formats.onnx.ops.table import OPS, ints
from runtime.primitives.reduce import arg_extreme, cumulative, log_cumulative, reduce
from runtime.value import Value

_REDUCTIONS = {
    "ReduceL1": "sum_abs",
    "ReduceL2": "l2",
    "ReduceLogSum": "log_sum",
    "ReduceLogSumExp": "log_sum_exp",
    "ReduceMax": "max",
    "ReduceMean": "mean",
    "ReduceMin": "min",
    "ReduceProd": "prod",
    "ReduceSum": "sum",
    "ReduceSumSquare": "sum_square",
}


def _reduce(
    name: str,
    x: Value,
    given: Value | None = None,
    *,
    axes: Sequence[int] | None = None,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Value:
    return reduce(name, x, ints(given, axes) or (() if noop_with_empty_axes else None), keep=bool(keepdims))


def _arg_extreme(largest: bool, x: Value, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Value:
    return arg_extreme(x, axis, np.int64, largest=largest, keep=bool(keepdims), last=bool(select_last_index))


def _cumulative(product: bool, x: Value, axis: Value, *, exclusive: int = 0, reverse: int = 0) -> Value:
    return cumulative(x, axis.item(), product=product, exclusive=bool(exclusive), reverse=bool(reverse))


for _kind, _name in _REDUCTIONS.items():
    OPS.op(_kind)(partial(_reduce, _name))
OPS.op("ArgMax")(partial(_arg_extreme, True))
OPS.op("ArgMin")(partial(_arg_extreme, False))
OPS.op("CumSum")(partial(_cumulative, False))
OPS.op("CumProd")(partial(_cumulative, True))


@OPS.op("LogCumSumExp")
def log_cum_sum_exp(x: Value, *, axis: int = 0) -> Value:
    return log_cumulative(x, axis)
