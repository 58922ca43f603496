"""The groups of layers that MNN's exporter of language models writes as one op, in versions after 3.6.1."""

from collections.abc import Mapping, Sequence
from typing import Any

from runtime.errors import ShapeError, Unsupported
from runtime.formats.mnn.ops.common import normalized
from runtime.formats.mnn.ops.convolution import convolved
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.storage import NO_WEIGHTS
from runtime.model import Node
from runtime.primitives import move
from runtime.primitives.elementwise import add, mul, unary
from runtime.value import Value


@OPS.op("FusedLinear")
def fused_linear(
    x: Value,
    residual: Value | None = None,
    *,
    node: Node,
    convs: Sequence[Mapping[str, Any]],
    act_silu_mul: bool,
    has_ln: bool,
    ln: Mapping[str, Any] | None = None,
) -> list[Value]:
    """Several 1×1 convolutions of one input. With `act_silu_mul` they are a gate and what it multiplies.

    With `has_ln`, that input is the normalised sum of the two operands, and the sum is the last result.
    """
    if has_ln != (residual is not None) or (has_ln and ln is None):
        raise ShapeError("a fused norm needs two inputs and its parameters, and the plain form needs one input")
    sums = [add(x, residual).with_layout(x.layout)] if residual else []
    if sums and ln:
        x = normalized(sums[0], 1, ln, node.weights.get("ln_gamma"), node.weights.get("ln_beta"))
    results = []
    for number, attrs in enumerate(convs):
        if (weight := node.weights.get(f"conv{number}_weight")) is None:
            raise Unsupported(NO_WEIGHTS)
        results.append(convolved(x, weight, node.weights.get(f"conv{number}_bias"), attrs, attrs["group"]))
    if act_silu_mul:
        gate, up = results
        results = [mul(up, unary("silu", gate))]
    return [*results, *sums]


@OPS.op("GatedRMSNorm")
def gated_rms_norm(x: Value, gate: Value, *, node: Node, gamma: Value, beta: Value | None = None) -> Value:
    """`x` has a row for each token and head. The gate and the result have a row for each token."""
    rows = normalized(x, 1, node.op.attrs, gamma, beta)
    return mul(move.reshape(rows, gate.shape), unary("silu", gate)).with_layout(gate.layout)
