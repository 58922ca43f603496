"""A comparison for programs. docs/diff.md lists the keys."""

from dataclasses import asdict
from typing import Any

from inspector.compare.answer import Answer
from inspector.compare.explain.counterparts import location_of
from inspector.compare.explain.operands import described
from inspector.compare.localize import Fault
from inspector.compare.pair import Pair
from inspector.compare.suspect_range import ops_in


def as_json(answer: Answer, weights: bool) -> dict[str, Any]:
    run, totals, labels = answer.run, answer.totals, answer.run.job.model.labels
    return {
        "verdict": answer.outcome,
        "first": run.fault and _first(answer, run.fault, weights),
        "suspects": [_placed(answer, tensor) for tensor in run.fault.suspects] if run.fault else [],
        "worst": answer.worst and _pair(answer, answer.worst),
        "remarks": [
            {"kind": each.kind, "verdict": each.outcome, "message": each.message, "op": _op_name(answer, each.op)}
            for each in answer.remarks
        ],
        "reference": {
            "name": answer.reference.name,
            "producer": asdict(producer) if (producer := run.reference_run.producer) else None,
            "hints": run.reference_run.hints,
        },
        "notes": answer.notes,
        "tolerance": run.sides.tolerance,
        "simulated": run.job.precision and run.job.precision.name,
        "pairs": [_pair(answer, pair) for pair in run.pairs.values()],
        "unpaired": [{"tensor": name, "side": side} for side, names in run.unpaired.items() for name in names],
        "runs": [
            {"run": each.number, "input": each.name, "verdict": each.outcome, "scaled_error": each.error}
            for each in totals.results
        ],
        "totals": [
            {"tensor": labels[tensor], "error": each.error, "scaled_error": each.scaled, "sqnr": each.sqnr}
            | (
                {"top1_agreement": scores.same_top / scores.rows, "kl_divergence": scores.divergence / scores.rows}
                if (scores := totals.classes.get(tensor))
                else {}
            )
            for tensor, each in totals.tensors.items()
            if len(totals.results) > 1
        ],
    }


def _op_name(answer: Answer, op: int | None) -> str | None:
    return None if op is None else answer.run.job.model.ops[op].name


def _named(answer: Answer, tensor: int) -> dict[str, Any]:
    actual = answer.run.sides.actual
    op = actual.ops.get(tensor)
    return {
        "tensor": actual.labels[tensor],
        "op": op and op.name,
        "type": op and op.type,
        "shape": actual.values[tensor].shape,
    }


def _placed(answer: Answer, tensor: int) -> dict[str, Any]:
    location = location_of(answer.run, tensor)
    return _named(answer, tensor) | {"module": location.module or None, "source": location.line or None}


def _pair(answer: Answer, pair: Pair) -> dict[str, Any]:
    expected, own = answer.run.sides.expected, (answer.own or {}).get(pair.tensor)
    entry = _named(answer, pair.tensor) | {
        "reference": expected.labels[pair.reference],
        "reference_shape": expected.values[pair.reference].shape,
        "error": pair.measures.error,
        "scaled_error": pair.error,
        "max_abs": pair.measures.absolute,
        "cosine": pair.measures.cosine,
        "verdict": pair.verdict,
        "paired_by": pair.basis,
    }
    return entry | {"own_error": own.measures.error} if own else entry


def _first(answer: Answer, fault: Fault, weights: bool) -> dict[str, Any]:
    """It names the likeliest op. The measures are of the tensor that is proven wrong, which may be a later one."""
    sides, feed = answer.run.sides, answer.run.job.feed
    return (
        _pair(answer, fault.wrong)
        | _placed(answer, fault.tensor)
        | {
            "proven_wrong": sides.actual.labels[fault.wrong.tensor],
            "input": feed.name,
            "run": feed.number,
            "ops": [described(sides.actual, op, weights) for op in ops_in(sides.actual, fault.span.actual)[-16:]],
            "reference_ops": [
                described(sides.expected, op, weights) for op in ops_in(sides.expected, fault.span.expected)[-16:]
            ],
        }
    )
