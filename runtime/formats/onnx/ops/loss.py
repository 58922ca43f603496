"""Losses, which exports sometimes keep to score a sequence."""

from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.primitives import index, move
from runtime.primitives.elementwise import binary, cast, div, mul, select, unary
from runtime.primitives.normalize import softmax
from runtime.primitives.reduce import reduce
from runtime.value import Value


@OPS.op("NegativeLogLikelihoodLoss")
def negative_log_likelihood(
    x: Value, labels: Value, weights: Value | None = None, *, ignore_index: int | None = None, reduction: str = "mean"
) -> Value:
    counted = binary("equal", labels, labels) if ignore_index is None else binary("not_equal", labels, ignore_index)
    labels = select(counted, labels, 0)
    shares = select(counted, index.gather(weights, labels), 0) if weights else cast(counted, x.dtype)
    picked = move.squeeze(index.gather_elements(x, move.unsqueeze(labels, [1]), 1), [1])
    losses = select(counted, mul(unary("neg", picked), shares), 0)
    total = reduce("sum", losses)
    return option("reduction", reduction, {"none": losses, "sum": total, "mean": div(total, reduce("sum", shares))})


@OPS.op("SoftmaxCrossEntropyLoss")
def softmax_cross_entropy(
    x: Value, labels: Value, weights: Value | None = None, *, ignore_index: int | None = None, reduction: str = "mean"
) -> tuple[Value, Value]:
    logs = softmax(x, 1, log=True)
    return negative_log_likelihood(logs, labels, weights, ignore_index=ignore_index, reduction=reduction), logs
