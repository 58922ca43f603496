"""Reductions and running totals."""

from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.types import FLOAT, INT
from runtime.formats.options import option
from runtime.model import Node
from runtime.primitives import move
from runtime.primitives.elementwise import binary, cast, mul, select
from runtime.primitives.reduce import arg_extreme, cumulative, reduce
from runtime.primitives.sort import top_k
from runtime.value import Layout, Shape, Value

_NO_AXIS = 10000  # Caffe's ArgMax over all of an image
_REDUCTIONS = {
    "SUM": "sum",
    "ASUM": "sum_abs",
    "SUMSQ": "sum_square",
    "MEAN": "mean",
    "MAXIMUM": "max",
    "MINIMUM": "min",
    "PROD": "prod",
    "ANY": "any",
    "ALL": "all",
}


@OPS.op("Reduction")
def reduction(
    x: Value, axes: Value | None = None, *, operation: str, keepDims: bool, dim: Shape | None = None
) -> Value:
    over = dim if dim or axes is None else axes.ints()
    return reduce(option("reduction", operation, _REDUCTIONS), x, over, keep=keepDims)


@OPS.op("ArgMax", "ArgMin")
def arg_max(x: Value, *, node: Node, axis: int, topK: int = 1, outMaxVal: int = 0, softmaxThreshold: int = 0) -> Value:
    """On NC4HW4 it is Caffe's: the best few positions as floats, and then perhaps their values."""
    if x.layout is not Layout.NC4HW4:
        return arg_extreme(x, axis, INT, largest=node.op.type == "ArgMax")
    if axis == _NO_AXIS:
        x, axis = move.reshape(x, (x.shape[0], 1, -1, *[1] * (x.rank - 3))), 2
    elif axis == 0:
        axis = max((place for place in range(2, x.rank) if x.shape[place] > 1), default=1)
    values, positions = top_k(x, topK, axis, INT)
    parts = [cast(positions, FLOAT), values][: 1 + bool(outMaxVal)]
    if softmaxThreshold:
        parts = [select(binary("less", values, 1 / x.shape[axis]), 0, part) for part in parts]
    return move.concat(parts, 1 if node.op.attrs["axis"] == _NO_AXIS else axis)


@OPS.op("CosineSimilarity")
def cosine_similarity(a: Value, b: Value, axis: Value) -> Value:
    lengths = mul(reduce("l2", a, axis.ints()), reduce("l2", b, axis.ints()))
    return binary("div", reduce("sum", mul(a, b), axis.ints()), binary("max", lengths, 1e-8)).with_layout(Layout.NCHW)


@OPS.op("CumProd")
def cum_prod(x: Value, *, axis: int) -> Value:
    return cumulative(x, axis, product=True)


@OPS.op("CumSum")
def cum_sum(x: Value, axis: Value, *, exclusive: bool = False, reverse: bool = False) -> Value:
    return cumulative(x, axis.item(), exclusive=exclusive, reverse=reverse)
