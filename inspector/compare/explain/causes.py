"""Sentences on what is behind a difference."""

from collections.abc import Iterable, Iterator

import numpy as np

from inspector.compare.answer import Answer
from inspector.compare.benign_differences import narrowest_choice, steps_apart
from inspector.compare.isolate import Isolator
from inspector.compare.localize import Fault
from inspector.compare.pair import NOISE, Pair, Pairs, Sides
from inspector.compare.run_comparison import RunComparison
from runtime.grouping import grouped
from runtime.metrics import measure, numbers
from runtime.record import NO_WORK, RunRecord
from runtime.text import plural, show_number

_RELATIVE_WIDTH = 16  # A tensor is swamped by a neighbour whose values are so many times larger.


def causes(answer: Answer, fault: Fault) -> Iterator[str]:
    run, pair = answer.run, fault.wrong
    sides, actual = run.sides, run.sides.actual
    yield from _same_values(sides, pair)
    entry = sides.expected.values[pair.reference]
    is_short = not answer.reference.takes_any_input and entry.size < actual.values[pair.tensor].size
    if is_short and (entry.rank <= 1 or not any(each.agrees for i, each in run.pairs.items() if i in actual.ops)):
        yield "The dump has too few numbers for it: the run had another input size, or the file is cut short."
    if pair.tensor in actual.repeated:
        yield "It lies in a loop and holds the last iteration, so the fault may be anywhere in the loop's body."
    if pair.error <= sides.tolerance:
        yield "Its own error is within the tolerance, but it is by far the largest, and later ops amplify it."
    yield from _out_of_range(sides, pair)
    yield from _other_operands(run, fault)
    yield from _near_ties(actual, fault)
    yield from _approximations(run, run.drift or [pair.tensor])
    if run.drift is not None:
        yield from _swamping(run) or [_drift(run, run.drift, pair)]
        yield from _also_off(run, run.drift)
    computed = (each for each in run.pairs.values() if each.tensor in actual.ops and each.tensor not in run.wanted)
    if not answer.reference.takes_any_input and not any(each.agrees for each in computed) and not _inputs_agree(run):
        yield "Nothing that an op computes agrees. Check that the dump was made from the same input."
    outputs = [run.pairs[each] for each in run.wanted if each in run.pairs]
    if outputs and all(each.agrees for each in outputs):
        yield "On this input, the outputs still agree."


def _inputs_agree(run: RunComparison) -> bool:
    return all(each in run.pairs and run.pairs[each].agrees for each in run.job.needed_inputs)


def _same_values(sides: Sides, pair: Pair) -> Iterator[str]:
    got, want = sides.arrays(pair.tensor, pair.reference)
    is_far_off = pair.measures.unmasked > NOISE * 10  # Sorting would hide an error in the smallest elements.
    if (
        is_far_off
        and got.size == want.size > 1
        and measure(np.sort(got, None), np.sort(want, None)).scaled <= NOISE * 10
    ):
        in_order = measure(got.ravel(), want.ravel()).scaled <= sides.tolerance
        if in_order and pair.permutation is None:
            yield "Both hold the same values in the same order, and only the shape differs."
        else:
            yield "Both hold the same values, in another order."


def _out_of_range(sides: Sides, pair: Pair) -> Iterator[str]:
    """A quantised tensor that is right but for what its range cuts off was calibrated on smaller values."""
    quant, want = sides.actual.values[pair.tensor].quant, sides.aligned_reference(pair)
    if quant is None or quant.scale.size != 1 or want is None or not want.size:
        return
    low, high = ((end - float(quant.zero_point[0])) * float(quant.scale[0]) for end in (quant.low, quant.high))
    got = sides.arrays(pair.tensor, pair.reference)[0]
    if np.abs(got - want.clip(low, high)).max() < pair.measures.absolute / 4:
        yield (
            f"Its quantised range, {show_number(low, 3)} to {show_number(high, 3)}, cuts off values that go from "
            f"{show_number(float(want.min()), 3)} to {show_number(float(want.max()), 3)} in the reference. "
            "Either this input is unlike the calibration data, or that data was too narrow."
        )


def _other_operands(run: RunComparison, fault: Fault) -> Iterator[str]:
    """Both sides start from tensors that are right, but not from the same ones."""
    actual, expected = run.sides.actual, run.sides.expected
    partner = {actual.origin[i]: expected.origin[pair.reference] for i, pair in run.pairs.items() if pair.agrees}
    made = {actual.origin[each] for each in fault.span.actual[-1:]}
    own = {partner[each]: each for each in _read_by(actual, fault.span.actual) if each in partner}
    # The wrong tensor itself agrees with the operand of an op that it lacks.
    other = _read_by(expected, fault.span.expected) & {partner[each] for each in partner if each not in made}
    if (extra := own.keys() - other) and (lacking := other - own.keys()):
        wanted = next(tensor for tensor in partner if partner[tensor] in lacking)
        yield (
            f"It is computed from {actual.labels[own[min(extra)]]!r}, but the reference's is computed from what the "
            f"model holds in {actual.labels[wanted]!r}."
        )


def _read_by(record: RunRecord, tensors: list[int]) -> set[int]:
    return {record.origin.get(parent, parent) for tensor in tensors for parent in record.parents.get(tensor, ())}


def _near_ties(actual: RunRecord, fault: Fault) -> Iterator[str]:
    for tensor in (each for each in fault.span.actual if each in actual.ops):
        if (gap := narrowest_choice(actual, tensor)) is not None:
            yield (
                f"Op {actual.ops[tensor].title} chooses among scores that are nearly tied (a gap of {gap:.1g}), so "
                "rounding alone can make two right runs pick other positions. That could explain the difference."
            )
            return


def drift_source(run: RunComparison) -> Pair | None:
    """If the outputs have drifted, the op that adds the most error, unless float32 rounding explains that."""
    largest = max((run.drift or {}).values(), key=lambda pair: pair.error, default=None)
    return largest if largest and largest.error > NOISE else None


def _swamping(run: RunComparison) -> list[str]:
    """Among the small errors of quantisation, one op may wipe out a part of a tensor."""
    if (source := drift_source(run)) is None or not (sentences := list(shared_scale(run, source.tensor))):
        return []
    op, error = run.sides.actual.ops[source.tensor], show_number(source.error, 2)
    return [f"That is only rounding. The largest error of one op is {error}, from op {op.title}.", *sentences]


def _drift(run: RunComparison, own: Pairs, first: Pair) -> str:
    sides, ops = run.sides, run.sides.actual.ops
    at_outputs = show_number(max(run.pairs[each].error for each in run.wanted if each in run.pairs), 2)
    if sides.carried or (run.job.feed.number and not run.job.sequence.independent):
        drift = f"this is slow drift of the carried state, now {at_outputs} at the outputs"
        if (source := drift_source(run)) is None:
            return f"No op is at fault in this run: {drift}."
        return (
            f"No op is over the tolerance in this run: {drift}. "
            f"Op {ops[source.tensor].title} feeds it, with an error of {show_number(source.error, 2)} of its own."
        )
    if sides.is_quantised and all(pair.agrees for pair in own.values()):
        return (
            "No op is at fault: each agrees on the reference's inputs. Tiny errors have moved some values to the next "
            f"quantisation step, and the model amplifies that to {at_outputs} at the outputs."
        )
    largest = ops[max(own.values(), key=lambda pair: pair.error).tensor]
    before = Isolator(sides, run.pairs).pairs_before(first.tensor)
    is_magnified = 0 < 30 * max((each.error for each in before), default=0.0) < first.error
    if is_magnified and first.tensor in own and own[first.tensor].agrees:
        error = show_number(max(each.measures.unmasked for each in before), 2)
        return (
            f"The op itself is right: on the reference's inputs it agrees. It magnifies an error of {error} in them. "
            f"The most error is added by op {largest.title}."
        )
    by_type = grouped((f"{ops[tensor].type} {ops[tensor].variant}".strip(), pair.error) for tensor, pair in own.items())
    kind, errors = max(by_type.items(), key=lambda item: sum(item[1]))
    small = "single quantisation steps" if steps_apart(sides, first) is not None else "small errors"
    return (
        f"No single op is at fault: {small} add up to {at_outputs} at the outputs, most of them from {kind} "
        f"({plural(len(errors), 'op')}, up to {show_number(max(errors), 2)} each). "
        f"The largest is from op {largest.title}."
    )


def _also_off(run: RunComparison, own: Pairs) -> Iterator[str]:
    """Approximations err in a tensor's small elements, and can outweigh a fault that shows in its large ones."""
    sides = run.sides
    if run.has_narrow_types:
        return
    plainest = max(own.values(), key=lambda pair: pair.measures.unmasked, default=None)
    if plainest and plainest is not drift_source(run) and plainest.measures.unmasked > sides.tolerance:
        error = show_number(plainest.measures.unmasked, 2)
        yield f"Check op {sides.actual.ops[plainest.tensor].title} too: by itself, it is off by {error}."


def _approximations(run: RunComparison, tensors: Iterable[int]) -> Iterator[str]:
    actual, expected = run.sides.actual, run.sides.expected
    if not any("gelu_tanh" in actual.work.get(actual.origin[each], NO_WORK).primitives for each in tensors):
        return
    if any(work.primitives & {"gelu", "erf"} for work in expected.work.values()):
        yield "The model computes GELU in its tanh form and the reference exactly, which differ by up to 0.00047."
    elif not expected.has_edges:
        yield "Engines approximate the tanh in GELU. In MNN's CPU kernel, that moves the result by up to 0.00018."


def shared_scale(run: RunComparison, tensor: int) -> Iterator[str]:
    """An op that joins tensors gives them all one scale, whether it quantises them before or after."""
    actual = run.sides.actual
    quant = actual.values[tensor].quant
    if quant is None or quant.scale.size != 1:
        return
    nearby = actual.descendants([tensor], actual.only_moves) | actual.ancestors([tensor], actual.only_moves)
    for joined in sorted(nearby & actual.values.keys(), key=actual.position.__getitem__):
        parts = [each for each in actual.parents.get(joined, ()) if each in actual.values]
        if len(parts) < 2 or not actual.only_moves(joined):
            continue
        peaks = {each: _peak(run, each) for each in parts}
        narrow, wide = min(parts, key=peaks.__getitem__), max(parts, key=peaks.__getitem__)
        if peaks[narrow] * _RELATIVE_WIDTH < peaks[wide]:
            small, large = (f"{actual.labels[i]!r} (up to {show_number(peaks[i], 3)})" for i in (narrow, wide))
            yield (
                f"Op {actual.ops[joined].title} makes {small} share one scale of {quant.scale[0]:.3g} with {large}. "
                "Make them separate outputs, bring them to one range, or keep this op in float."
            )
            return


def _peak(run: RunComparison, tensor: int) -> float:
    """Before quantisation, if the reference shows it."""
    want = run.reference_of(tensor)
    array = numbers(run.sides.actual.values[tensor]) if want is None else want
    return float(np.abs(array).max(initial=0))
