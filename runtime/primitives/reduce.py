"""Reductions and running totals."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from runtime.errors import Unsupported
from runtime.primitives.core import Box, Kind, Reads, axis_of, derive, replaced, widened
from runtime.value import Array, Shape, Value, is_float


def _extreme(x: Array, highest: bool) -> Any:
    if x.dtype == np.bool_:
        return highest
    if is_float(x.dtype):
        return np.inf if highest else -np.inf
    return np.iinfo(x.dtype).max if highest else np.iinfo(x.dtype).min


def _log_sum_exp(x: Array, **over: Any) -> Any:
    peak = np.max(x, initial=-np.inf, **over) if is_float(x.dtype) else np.max(x, **over)
    peak = np.where(np.isfinite(peak), peak, 0)
    return np.log(np.sum(np.exp(x - peak), **over)) + peak


REDUCTIONS: dict[str, Callable[..., Any]] = {
    "sum": lambda x, **over: x.sum(**over),
    "mean": lambda x, **over: x.sum(**over) / math.prod(x.shape[axis] for axis in over["axis"]),
    "prod": np.prod,
    "max": lambda x, **over: np.max(x, initial=_extreme(x, False), **over),
    "min": lambda x, **over: np.min(x, initial=_extreme(x, True), **over),
    "any": np.any,
    "all": np.all,
    "sum_abs": lambda x, **over: np.sum(np.abs(x), **over),
    "sum_square": lambda x, **over: np.sum(np.square(x), **over),
    "l2": lambda x, **over: np.sqrt(np.sum(np.square(x), **over)),
    "log_sum": lambda x, **over: np.log(np.sum(x, **over)),
    "log_sum_exp": _log_sum_exp,
}


def reduce(name: str, x: Value, axes: Sequence[int] | None = None, *, keep: bool = False) -> Value:
    """A function from `REDUCTIONS` over `axes`, or over all of them. The result has x's type."""
    if name not in REDUCTIONS:
        raise Unsupported(f"opscope has no reduction {name}")
    over = tuple(range(x.rank)) if axes is None else tuple(sorted({axis_of(axis, x.rank) for axis in axes}))
    shape, reads = _reduced(x.shape, over, keep)

    def kernel() -> Array:
        return np.reshape(REDUCTIONS[name](widened(x.array), axis=over, keepdims=True), shape)

    return derive(f"reduce_{name}", Kind.REDUCE, (x,), shape, x.dtype, kernel, flops=x.size, reads=reads)


def arg_extreme(
    x: Value, axis: int, dtype: DTypeLike, *, largest: bool = True, keep: bool = False, last: bool = False
) -> Value:
    """ArgMax or ArgMin. A tie goes to the first position, or to the `last`."""
    axis = axis_of(axis, x.rank)
    shape, reads = _reduced(x.shape, (axis,), keep)
    find = np.argmax if largest else np.argmin

    def kernel() -> Any:
        if last:
            return x.shape[axis] - 1 - find(np.flip(x.array, axis), axis, keepdims=keep)
        return find(x.array, axis, keepdims=keep)

    return derive("arg_extreme", Kind.CHOOSE, (x,), shape, np.dtype(dtype), kernel, flops=x.size, reads=reads)


def cumulative(x: Value, axis: int, *, product: bool = False, exclusive: bool = False, reverse: bool = False) -> Value:
    axis = axis_of(axis, x.rank)

    def kernel() -> Array:
        source = widened(np.flip(x.array, axis) if reverse else x.array)
        if exclusive and x.size:
            start = np.full(replaced(x.shape, axis, 1), product, source.dtype)
            source = np.concatenate([start, np.delete(source, -1, axis)], axis)
        totals = (np.cumprod if product else np.cumsum)(source, axis)
        return np.flip(totals, axis) if reverse else totals

    return derive(
        "cumulative", Kind.REDUCE, (x,), x.shape, x.dtype, kernel, flops=x.size, reads=along(x.shape, (axis,))
    )


def log_cumulative(x: Value, axis: int) -> Value:
    """The logarithm of the running total of exp(x), without its overflow."""
    axis = axis_of(axis, x.rank)

    def kernel() -> Array:
        return np.logaddexp.accumulate(widened(x.array), axis)

    return derive(
        "cumulative", Kind.REDUCE, (x,), x.shape, x.dtype, kernel, flops=4 * x.size, reads=along(x.shape, (axis,))
    )


def along(shape: Shape, axes: Sequence[int]) -> Reads:
    """The rule for a result that reads the whole of some axes, and its own place on the others."""
    return lambda box: [tuple(range(shape[axis]) if axis in axes else span for axis, span in enumerate(box))]


def _reduced(source: Shape, over: Sequence[int], keep: bool) -> tuple[Shape, Reads]:
    if keep:
        return tuple(1 if axis in over else size for axis, size in enumerate(source)), along(source, over)

    def reads(box: Box) -> list[Box]:
        spans = iter(box)
        return [tuple(range(size) if axis in over else next(spans) for axis, size in enumerate(source))]

    return tuple(size for axis, size in enumerate(source) if axis not in over), reads
