"""The ops of the reference that stand for an op of the model, and where they are in the author's program."""

from collections.abc import Mapping

from inspector.compare.constants import constants_of
from inspector.compare.explain.fused import wrong_part
from inspector.compare.match.structure import landmark, linear_chain
from inspector.compare.run_comparison import RunComparison
from inspector.compare.suspect_range import Span
from runtime.graph.location import Location, file_name, locate, source_text
from runtime.model import Op
from runtime.primitives.core import Kind
from runtime.record import NO_WORK, RunRecord

MAX_FUSED = 8  # ops of the reference that one op of the model can stand for


def counterpart_op(run: RunComparison, tensor: int) -> Op | None:
    """A fused op is paired with the last of its parts, but stands for the one that does its main work.

    For the op at fault, it is the part that is wrong.
    """
    actual, expected, pair = run.sides.actual, run.sides.expected, run.pairs.get(tensor)
    if pair is None or pair.reference not in expected.ops:
        return None
    origin = actual.origin[tensor]
    wanted, step = landmark(actual.work.get(tensor, NO_WORK)), pair.reference
    if origin != tensor:
        return expected.ops[step]
    for _ in range(MAX_FUSED):
        if step in expected.ops and expected.origin.get(step) == step:
            if (found := landmark(expected.work.get(step, NO_WORK))) == wanted:
                is_fused = wanted is Kind.PRODUCT and run.fault is not None and run.fault.wrong.tensor == tensor
                return expected.ops[wrong_part(run.sides, pair, step) if is_fused else step]
            if found:
                break
        if not (parents := expected.parents.get(step)):
            break
        step = max(parents, key=lambda each: expected.position.get(each, -1))
    return expected.ops.get(expected.origin[pair.reference], expected.ops[pair.reference])


def location_of(run: RunComparison, tensor: int) -> Location:
    """The module and source line of a tensor's op. The reference's are preferred, unless it knows less."""
    model, op = run.job.model, run.sides.actual.ops.get(tensor)
    own = locate(model, op) if op else Location()
    fault = run.fault
    partner = counterpart_op(run, tensor)
    if partner is None and fault and tensor in fault.suspects and not (op and op.scope):
        partner = counterpart_op(run, fault.wrong.tensor)
    is_author = run.sides.expected.stepper is None  # A module knows its own names, which a file may lose in fusion.
    if partner is None or not (partner.source or (partner.scope and (is_author or not (op and op.scope)))):
        return own
    if partner.source is None:
        return Location(partner.module)
    line = f"{file_name(partner.source)}:{partner.source.line}"
    return Location(partner.module, line, source_text(partner.source, model.path.parent))


def failure_span(run: RunComparison) -> Span | None:
    """The op that could not run and, on the other side, the ops that read the counterpart of its operand."""
    actual, expected = run.sides.actual, run.sides.expected
    forwards = {pair.tensor: pair.reference for pair in run.pairs.values()}
    if op := actual.failed_op:
        return Span([], _same_place(op, actual, expected, forwards), actual_failed=op)
    if op := expected.failed_op:
        backwards = {reference: tensor for tensor, reference in forwards.items()}
        return Span(_same_place(op, expected, actual, backwards), [], expected_failed=op)
    return None


def _same_place(op: Op, record: RunRecord, other: RunRecord, partner: Mapping[int, int]) -> list[int]:
    """The tensors on the other side that stand where a failed op does.

    If its operand has several readers there, the one with weights of the same size is taken, together with the ops that
    a converter would fold into it.
    """
    operands = [other.origin[partner[each]] for each in op.reads if each in partner and record.varies(each)]
    copies = (copy for each in operands[:1] for copy in other.copies[each])
    readers = [
        each for copy in copies for each in other.children.get(copy, ()) if each in other.ops and each in other.values
    ]
    sizes = {value.size for value in constants_of(record, op).values()}

    def likeness(tensor: int) -> tuple[int, bool, bool]:
        shared = sizes & {value.size for value in constants_of(other, other.ops[tensor]).values()}
        return max(shared, default=0), other.ops[tensor].type == op.type, other.origin[tensor] == tensor

    if not readers:
        return []
    best = max(readers, key=likeness)
    return linear_chain(other, best) if Kind.PRODUCT in other.work[best].kinds else [best]
