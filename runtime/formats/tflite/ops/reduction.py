"""Reductions, running totals and choosing by order."""

import numpy as np

from runtime.formats.tflite.ops.results import (
    from_real,
    from_sums,
    is_quantized,
    output_scale,
    output_type,
    real,
    scale,
)
from runtime.formats.tflite.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move, sort
from runtime.primitives.core import axis_of
from runtime.primitives.elementwise import cast, mul
from runtime.primitives.fixed_point import rescale, rounding_short, rounding_twice
from runtime.primitives.quantize import centred
from runtime.primitives.reduce import arg_extreme, cumulative, reduce
from runtime.value import Value

_AS_STORED = {"REDUCE_MAX": "max", "REDUCE_MIN": "min", "REDUCE_ANY": "any", "REDUCE_ALL": "all"}


@OPS.op(*_AS_STORED)
def reduce_as_stored(x: Value, axes: Value, *, keep_dims: bool = False, node: Node) -> Value:
    return reduce(_AS_STORED[node.op.type], x, _axes(x, axes), keep=keep_dims)


@OPS.op("SUM", "MEAN")
def sum_or_mean(x: Value, axes: Value, *, keep_dims: bool = False, node: Node) -> Value:
    if not is_quantized(x):
        return reduce(node.op.type.lower(), x, _axes(x, axes), keep=keep_dims)
    sums = reduce("sum", cast(centred(x), np.int32), _axes(x, axes), keep=keep_dims)
    count = x.size // sums.size if node.op.type == "MEAN" and x.size else 1
    return from_sums(sums, rounding_twice(scale(x) / output_scale(node), count), node)


@OPS.op("REDUCE_PROD")
def reduce_prod(x: Value, axes: Value, *, keep_dims: bool = False, node: Node) -> Value:
    """Integers are rescaled after each factor, by an equal share of the whole multiplier."""
    if not is_quantized(x) or not x.size:
        return from_real(reduce("prod", real(x), _axes(x, axes), keep=keep_dims), node)
    over = sorted({axis_of(axis, x.rank) for axis in _axes(x, axes)})
    shape = reduce("prod", x.without_data(), over, keep=keep_dims).shape
    leading = move.transpose(cast(centred(x), np.int64), [*over, *(a for a in range(x.rank) if a not in over)])
    product, *factors = move.unstack(move.reshape(leading, (-1, *shape)), 0)
    share = rounding_short(scale(x) / output_scale(node) ** (1 / (1 + len(factors))))
    for factor in factors:
        product = rescale(mul(product, factor), share)
    return from_sums(product, share, node)


@OPS.op("ARG_MAX", "ARG_MIN")
def arg_max_or_min(x: Value, axis: Value, *, node: Node) -> Value:
    return arg_extreme(x, axis.item(), output_type(node), largest=node.op.type == "ARG_MAX")


@OPS.op("CUMSUM")
def cumsum(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return cumulative(x, axis.item(), exclusive=exclusive, reverse=reverse)


@OPS.op("TOPK_V2")
def top_k(x: Value, k: Value, *, node: Node) -> tuple[Value, Value]:
    return sort.top_k(x, k.item(), -1, output_type(node, 1))


def _axes(x: Value, axes: Value) -> tuple[int, ...]:
    """A scalar is left as it is, whatever axes are named."""
    return axes.ints() if x.rank else ()
