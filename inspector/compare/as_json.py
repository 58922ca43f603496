"""A comparison for programs. docs/diff.md lists the keys."""

from typing import Any

from inspector.compare.comparison import Comparison
from inspector.compare.operands import described, ops_in
from inspector.compare.pair import Pair
from inspector.compare.span import span


def as_json(comparison: Comparison, weights: bool) -> dict[str, Any]:
    sides, own = comparison.sides, comparison.own or {}

    def entry(pair: Pair) -> dict[str, Any]:
        op = sides.ours.ops.get(pair.tensor)
        return {
            "tensor": sides.ours.labels[pair.tensor],
            "op": op.name if op else None,
            "type": op.type if op else None,
            "reference": sides.theirs.labels[pair.reference],
            "shape": sides.ours.values[pair.tensor].shape,
            "reference_shape": sides.theirs.values[pair.reference].shape,
            "error": pair.measures.error,
            "max_abs": pair.measures.absolute,
            "cosine": pair.measures.cosine,
            "verdict": pair.verdict,
            "paired_by": pair.basis,
        } | ({"own_error": own[pair.tensor].measures.error} if pair.tensor in own else {})

    first = worst = None
    if comparison.first is not None and comparison.worst is not None:
        around = span(sides, comparison.pairs, comparison.differing[0])
        first = entry(comparison.differing[0]) | {
            "ops": [described(sides.ours, op, weights) for op in ops_in(sides.ours, around.ours)],
            "reference_ops": [described(sides.theirs, op, weights) for op in ops_in(sides.theirs, around.theirs)],
        }
        worst = entry(own.get(comparison.worst) or comparison.pairs[comparison.worst])
    return {
        "first": first,
        "worst": worst,
        "tolerance": comparison.tolerance,
        "simulated": comparison.job.precision and comparison.job.precision.name,
        "pairs": [entry(pair) for pair in comparison.pairs.values()],
        "unpaired": [{"tensor": name, "side": side} for side, names in comparison.unpaired.items() for name in names],
    }
