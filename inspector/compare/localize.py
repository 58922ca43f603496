"""From the first tensor that is proven wrong to the op at fault, or else to the range of ops that holds it.

The fault lies after the last tensors that are proven right, and at or before the first that is proven wrong.
"""

from dataclasses import dataclass

import numpy as np

from inspector.compare.constants import compare_constants
from inspector.compare.elimination import by_elimination
from inspector.compare.isolate import Isolator
from inspector.compare.pair import Basis, Pair, Pairs, Sides, Verdict
from inspector.compare.substitution import earlier_fault
from inspector.compare.suspect_range import Span, span
from inspector.compare.trial_repairs import Repair, conflicting_scales, find_repair
from runtime.metrics import is_uniform
from runtime.record import Tick

MAX_NARROWINGS = 4


@dataclass(frozen=True, slots=True, eq=False)
class Fault:
    wrong: Pair  # the first pair that is proven wrong
    span: Span
    suspects: list[int]  # a tensor for each op that may be at fault, in order
    likeliest: int | None  # the one that the evidence points to, if it points to any
    repair: Repair | None = None

    @property
    def tensor(self) -> int:
        return self.wrong.tensor if self.likeliest is None else self.likeliest


def localize(sides: Sides, pairs: Pairs, wrong: Pair | None, is_drift: bool, tick: Tick) -> tuple[Pairs, Fault | None]:
    """Find the op at fault. It also returns the pairs, with any that its experiments have added."""
    actual = sides.actual
    if wrong and (is_drift or wrong.tensor not in actual.ops):
        return pairs, Fault(wrong, Span([wrong.tensor], [wrong.reference]), [], None)
    found = None
    if wrong and _is_guess(sides, wrong):  # Prove it, or find better, without the guesses.
        certain = {tensor: pair for tensor, pair in pairs.items() if not _is_guess(sides, pair)}
        found = _narrowed(sides, certain, next((pair for pair in certain.values() if pair.differs), None), tick)
    found = found or _narrowed(sides, pairs, wrong, tick)
    now_agreeing: list[int] = []
    if found:
        wrong, now_agreeing = found
        later = actual.descendants([wrong.tensor])
        merged = {i: pair for i, pair in pairs.items() if i in later or not _is_guess(sides, pair)} | {
            wrong.tensor: wrong
        }
        pairs = {tensor: merged[tensor] for tensor in actual.values if tensor in merged}
    if wrong is None:
        return pairs, None
    wrong = _at_the_dequantiser(sides, pairs, wrong)
    around = span(sides, pairs, wrong)
    suspects = _suspects(sides, pairs, around, now_agreeing)
    if len(suspects) > 1 and (blamed := _with_wrong_constant(sides, around, suspects)) is not None:
        return pairs, Fault(wrong, around, suspects, blamed)
    # The repairs start from the reference's values, so that earlier rounding does not hide their success.
    replayed, own = Isolator(sides, pairs).replayed(wrong.tensor) or (sides, wrong)
    if repair := None if own.agrees else find_repair(replayed, suspects, own, tick):
        return pairs, Fault(wrong, around, suspects, repair.tensor, repair)
    likeliest = suspects[0] if len(suspects) == 1 else None if own.agrees else by_elimination(replayed, suspects, own)
    return pairs, Fault(wrong, around, suspects, likeliest)


def _at_the_dequantiser(sides: Sides, pairs: Pairs, wrong: Pair) -> Pair:
    """If the integers are right and only their scale is wrong, blame the op that is given that scale as an operand."""
    actual = sides.actual
    got, want = actual.values[wrong.tensor], sides.expected.values[wrong.reference]
    if not (got.quant and want.quant and got.dtype == want.dtype and np.array_equal(got.array, want.array)):
        return wrong
    readers = (each for each in actual.children.get(wrong.tensor, ()) if each in pairs and pairs[each].differs)
    converting = (each for each in readers if actual.converted_from(each) == wrong.tensor)
    dequantised = (each for each in converting if not actual.values[each].quant and len(actual.ops[each].reads) > 1)
    return next((pairs[each] for each in dequantised), wrong)


def _is_guess(sides: Sides, pair: Pair) -> bool:
    """Whether the pair rests on similar values alone, which a neighbour of the true counterpart may have too."""
    return pair.basis is Basis.VALUE and not pair.agrees and not sides.expected.has_edges


def _narrowed(sides: Sides, pairs: Pairs, wrong: Pair | None, tick: Tick) -> tuple[Pair, list[int]] | None:
    """The earliest pair that substitution proves wrong, with the tensors that agreed on the way."""
    result = None
    for _ in range(1 if sides.expected.has_edges else MAX_NARROWINGS):
        op = sides.actual.ops.get(wrong.tensor) if wrong else sides.actual.failed_op
        if op is None or (wrong and wrong.error <= sides.tolerance):
            break
        if (found := earlier_fault(sides, pairs, wrong, op, tick)) is None or found[0].agrees:
            break
        wrong, result = found[0], found
    return result


def _suspects(sides: Sides, pairs: Pairs, around: Span, now_agreeing: list[int]) -> list[int]:
    """A tensor for each op that may be at fault.

    A tensor is cleared if it also feeds a right tensor, through ops that pass on all of it. A copy is cleared if the
    reference has a graph, since `earlier_fault` has then tried the reference's order on it.
    """
    actual, end = sides.actual, around.actual[-1]
    right = {tensor for tensor, pair in pairs.items() if pair.verdict not in (Verdict.DIFFERS, Verdict.REWRITTEN)}
    cleared = {*now_agreeing, *(right - set(around.actual))} & actual.values.keys()
    for tensor in sorted(actual.ancestors(cleared) & actual.values.keys(), key=lambda each: -actual.position[each]):
        readers = (each for each in actual.children.get(tensor, ()) if each in cleared)
        readers = (each for each in readers if not is_uniform(actual.values[each]))  # A dead ReLU passes nothing on.
        size = actual.values[tensor].size
        if tensor != end and any(not actual.only_moves(each) or actual.values[each].size >= size for each in readers):
            cleared.add(tensor)
    found = actual.ancestors([end], lambda each: each not in cleared) - cleared
    inside = [each for each in around.actual if each in actual.ops and (each in found or each == end)]
    copies = {each for each in inside if actual.origin[each] != each and each != end}
    if not sides.expected.has_edges:  # A copy that only changes the type cannot have the wrong order.
        copies = {each for each in copies if actual.values[each].dtype != actual.values[actual.parents[each][0]].dtype}
    inside = [each for each in inside if each not in copies or any(conflicting_scales(actual, each))]
    return list({actual.ops[each].index: each for each in inside}.values())


def _with_wrong_constant(sides: Sides, around: Span, suspects: list[int]) -> int | None:
    """The first suspect with a constant that differs from the reference's."""
    wrong = {each.op.index for each in compare_constants(sides, around) if each.error > sides.tolerance}
    return next((tensor for tensor in suspects if sides.actual.ops[tensor].index in wrong), None)
