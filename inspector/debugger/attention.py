"""The scores and probabilities inside a fused attention op, found among the primitives that it applies."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from runtime.call import ControlFlow, ValueOf, run_op
from runtime.errors import NotKnownYet, RunError
from runtime.model import Model, Op
from runtime.precision import Precision
from runtime.primitives.core import Application, Kind, recording, shapes_only
from runtime.value import Value

STAGES = ("scores", "probabilities")
_ROUNDING = 0.05  # how far above 1 a row of half-precision probabilities may sum


@dataclass(frozen=True, slots=True, eq=False)
class AttentionStage:
    name: str
    value: Value  # (batch, heads, queries, keys), or with batch and heads as one axis


@dataclass(frozen=True, slots=True)
class _Lineage:
    """How a value descends from a matrix product."""

    position: int  # of `scores` on the tape
    scores: Value  # the product with whatever scale, cap and mask came before the first reduction
    reduced: bool = False


def attention_stages(
    model: Model, op: Op, value_of: ValueOf, precision: Precision | None
) -> tuple[AttentionStage, ...]:
    """The stages in the order of `STAGES`; none for any other op, or for one that cannot run."""
    with suppress(RunError, ControlFlow, NotKnownYet):
        with shapes_only(), recording() as shape_tape:  # This rules out most ops without computing anything large.
            run_op(model, op, value_of, precision)
        if not _candidates(shape_tape):
            return ()
        with recording() as tape:
            run_op(model, op, value_of, precision)
        for scores, weights in _candidates(tape):
            if not (weights.array < 0).any() and not (weights.array.sum(-1, dtype=float) > 1 + _ROUNDING).any():
                return tuple(map(AttentionStage, STAGES, (scores.with_layout(None), weights.with_layout(None))))
    return ()


def _candidates(tape: Sequence[Application]) -> list[tuple[Value, Value]]:
    """Attention is a matrix product, a reduction that normalises it, and a second product that reads the result."""
    lineages: dict[int, _Lineage] = {}
    found = []
    for position, each in enumerate(tape):
        known = [(operand, lineages[id(operand)]) for operand in each.operands if id(operand) in lineages]
        if each.kind is Kind.PRODUCT:
            found += [
                (lineage.scores, operand)
                for operand, lineage in known
                if lineage.reduced and operand.rank > 2 and operand.shape == lineage.scores.shape
            ]
            lineages[id(each.result)] = _Lineage(position, each.result)
        elif known:
            latest = max((lineage for _, lineage in known), key=lambda lineage: (lineage.position, lineage.reduced))
            if each.kind is Kind.REDUCE or latest.reduced:
                latest = replace(latest, reduced=True)
            elif each.result.shape == latest.scores.shape:
                latest = _Lineage(position, each.result)
            lineages[id(each.result)] = latest
    return found
