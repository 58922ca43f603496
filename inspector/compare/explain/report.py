"""A comparison in words. It leads with the answer, and ends with the command that follows from it."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

import numpy as np

from inspector.check.channels import channels_report
from inspector.compare.answer import Answer
from inspector.compare.caveats import Outcome, RemarkKind
from inspector.compare.explain.as_json import as_json
from inspector.compare.explain.causes import causes, drift_source, shared_scale
from inspector.compare.explain.counterparts import failure_span, location_of
from inspector.compare.explain.operands import side_by_side
from inspector.compare.explain.tables import op_index, own_errors_table, pairs_table, sequence_tables, show_cosine
from inspector.compare.isolate import Isolator
from inspector.compare.localize import Fault
from inspector.compare.pair import Pair, Verdict
from inspector.compare.suspect_range import Span, span
from inspector.report import Block, Report
from runtime.metrics import masked, scaled_errors
from runtime.stats import stats
from runtime.text import Line, plural, show_number
from runtime.value import show_shape

MAX_LIKE_REMARKS = 3
_BEYOND_ROUNDING = 1e-4  # of one op's own error in float32
_BENIGN_REASONS = {
    Verdict.TIE: "other positions were chosen among equal values; the comparison went on with the reference's",
    Verdict.RANDOM: "each side takes its own samples; the comparison went on with the reference's",
    Verdict.ROUNDING: "over the tolerance, but on the reference's inputs no op adds enough error to be a fault",
    Verdict.REWRITTEN: "another value, but what follows is right with it; most likely the formula was rewritten",
}


def report(answer: Answer, rows: int | None, weights: bool) -> Report:
    run, several = answer.run, len(answer.run.job.sequence) > 1 and len(answer.totals.results) > 1
    with np.errstate(all="ignore"):
        parts = [
            _ranking(answer, rows, weights),
            _difference(answer, run.fault, weights) if run.fault else _no_difference(answer, weights),
            _remarks(answer, rows) if run.fault else [],
            _about_the_reference(answer),
            sequence_tables(answer, rows) if several else [],
            [] if rows and (answer.own or several) else pairs_table(answer, rows),
            _benign_differences(answer),
        ]
        blocks = [block for part in map(list, parts) if part for block in ("", *part)]
    return Report(blocks[1:], as_json(answer, weights))


def _where(answer: Answer, tensor: int) -> str:
    label, op = answer.run.job.model.labels[tensor], answer.run.sides.actual.ops.get(tensor)
    return f"{label!r}, from op {op.title}" if op else f"the input {label!r}"


def _place(answer: Answer, tensor: int, with_code: bool) -> Iterator[Block]:
    if location := location_of(answer.run, tensor):
        yield f"In {location}" + (f":  {location.code}" if location.code and with_code else "")


def _remarks(answer: Answer, rows: int | None) -> Iterator[Block]:
    ops = answer.run.job.model.ops
    for (kind, outcome), group in groupby(answer.remarks, lambda remark: (remark.kind, remark.outcome)):
        like = list(group)
        for remark in like[: rows and MAX_LIKE_REMARKS]:
            at = (
                f"Known engine bug at op {ops[remark.op].title}: "
                if kind == RemarkKind.ENGINE_BUG and remark.op is not None
                else ""
            )
            yield Line(at + remark.message, "note" if outcome is Outcome.AGREE else "warning", remark.op)
        if rows and len(like) > MAX_LIKE_REMARKS:
            yield Line(f"There are {len(like) - MAX_LIKE_REMARKS:,} more like these; --all lists every one.", "note")


def _about_the_reference(answer: Answer) -> Iterator[Block]:
    reference_run = answer.run.reference_run
    if answer.outcome is not Outcome.AGREE:
        yield from (Line(hint, "warning") for hint in reference_run.hints)
    if reference_run.producer:
        yield f"The reference ran in {reference_run.producer}."


def _no_difference(answer: Answer, weights: bool) -> Iterator[Block]:
    run, totals = answer.run, answer.totals
    errors = [pair.error for pair in run.pairs.values() if pair.agrees]
    within = f"{plural(len(errors), 'tensor')} within {run.sides.tolerance:g}"
    if answer.outcome is not Outcome.AGREE:
        kinds = {remark.kind for remark in answer.remarks if remark.outcome is Outcome.DIFFER}
        headline = (
            "The files agree, but the engine gets this model wrong."
            if kinds == {RemarkKind.ENGINE_BUG}
            else "They differ."
        )
        if answer.outcome is Outcome.NO_ANSWER or any(each.outcome is Outcome.NO_ANSWER for each in answer.remarks[:1]):
            headline = "No answer."
        yield Line(headline, "heading")
        yield from _remarks(answer, 1)
        yield f"What could be compared shows no difference: {within}."
        if around := failure_span(run):
            yield from side_by_side(run.sides, around, weights)
        return
    both_files = run.sides.expected.stepper is not None
    subject = "The models agree" if both_files else f"The model agrees with {answer.reference.name}"
    over = f" on {plural(len(totals.results), run.job.sequence.unit)}" if len(totals.results) > 1 else ""
    worst = max((totals.tensors[each].scaled for each in run.wanted if each in totals.tensors), default=0)
    outputs = f"the outputs within {show_number(worst, 2)}" if worst else "the outputs equal but for rounding"
    if any(
        run.pairs[each].verdict is Verdict.TIE for each in run.sides.actual.ancestors(run.wanted) & run.pairs.keys()
    ):
        outputs += " once a tie is broken the reference's way"
    yield Line(f"{subject}{over}: {within}, and {outputs}.", "heading")
    if worst > run.sides.tolerance:
        yield "That is over the tolerance, but only by rounding: on the reference's inputs, each op is right."
    if both_files:
        yield "Both files ran in opscope's runtime, so this does not show that an engine runs them correctly."
    yield from _small_difference(answer)
    yield from _remarks(answer, 1)
    inputs = [
        each
        for each in run.job.needed_inputs
        if each in run.sides.actual.values and each not in run.job.sequence.carried
    ]
    for tensor in inputs[:4]:
        yield _expected_input(answer, tensor)


def _small_difference(answer: Answer) -> Iterator[Block]:
    """A changed epsilon can stay within the tolerance on one input. Engines and narrow types err that much anyway."""
    run, sides = answer.run, answer.run.sides
    if run.reference_run.by_engine or run.has_narrow_types:
        return
    measured = (pair for pair in run.pairs.values() if pair.verdict in (Verdict.AGREES, Verdict.ROUNDING))
    first = next((pair for pair in measured if pair.measures.unmasked > _BEYOND_ROUNDING), None)
    own = first and Isolator(sides, run.pairs).own(first.tensor)
    if own and (error := min(own.error, own.measures.unmasked)) > _BEYOND_ROUNDING:
        text = (
            f"A small difference begins at {_where(answer, own.tensor)}. Its error of {show_number(error, 2)} is more "
            f"than float32 rounding explains; --tolerance {_BEYOND_ROUNDING:g} looks into it."
        )
        yield Line(text, "warning", op_index(answer, own.tensor))


def _expected_input(answer: Answer, tensor: int) -> str:
    value, declared = answer.run.sides.actual.values[tensor], answer.run.job.model.tensors[tensor].shape
    is_free = declared is not None and None in declared
    found, kind = stats(value.real), f"{show_shape(declared if is_free else value.shape)} {value.dtype.name}"
    if value.layout and value.rank == 4:
        kind += f" {value.layout}"
    if value.quant:
        kind += f" (scale {value.quant.scale[0]:.6g}, zero point {value.quant.zero_point[0]})"
    low, high = show_number(found.min, 3), show_number(found.max, 3)
    values = f"the value {low}" if found.min == found.max else f"values from {low} to {high}"
    sized = f"{show_shape(value.shape)}, with " if is_free else ""
    job = answer.run.job
    which = f"{job.sequence.unit} {job.feed.number}" if len(job.sequence) > 1 else "this run"
    given = f"; {which} gave it {sized}{values}" if value.size else ""
    return f"The model expects {job.model.labels[tensor]!r} as {kind}{given}."


def _difference(answer: Answer, fault: Fault, weights: bool) -> Iterator[Block]:
    run, pair = answer.run, fault.wrong
    in_range = len(fault.suspects) > 1
    title = "No answer, but this differs" if answer.outcome is Outcome.NO_ANSWER else "First difference"
    if fault.likeliest is not None and fault.likeliest != pair.tensor:
        title = "Likeliest fault"
    elif in_range and fault.likeliest is None and not answer.own:
        title = "First tensor that is proven wrong"
    yield Line(f"{title}: {_where(answer, fault.tensor)}", "heading", op_index(answer, fault.tensor))
    if not in_range or fault.likeliest is not None:
        yield from _place(answer, fault.tensor, weights)
    if len(answer.totals.results) > 1:
        sequence, feed = run.job.sequence, run.job.feed
        numbered = f"{sequence.unit} {feed.number}"
        yield f"It first shows on {feed.name}" + (
            f" ({numbered})." if len(sequence) > 1 and not f"{feed.name} ".startswith(f"{numbered} ") else "."
        )
    if answer.own and pair.permutation:  # The ranking is the answer, and this is likely mere rounding.
        yield from (Line(sentence, "note") for sentence in causes(answer, fault))
        return
    if fault.repair:
        yield f"If it {fault.repair.change}, {run.job.model.labels[pair.tensor]!r} would agree with the reference."
    yield from _measured(answer, pair, fault.tensor != pair.tensor)
    if in_range:
        yield _range(answer, fault)
    yield from (Line(sentence, "note") for sentence in causes(answer, fault))
    if fault.suspects and (run.sides.expected.has_edges or fault.likeliest is not None):
        shown = fault.span if run.sides.expected.has_edges else Span([fault.tensor], [])
        yield from side_by_side(run.sides, shown, weights)
    elif run.sides.expected.has_edges and (source := drift_source(run)):
        yield from side_by_side(run.sides, span(run.sides, run.pairs, source, any_pair=True), weights)


def _measured(answer: Answer, pair: Pair, named: bool) -> Iterator[Block]:
    sides, measures = answer.run.sides, pair.measures
    got, want = sides.arrays(pair.tensor, pair.reference)[0], sides.aligned_reference(pair)
    subject = repr(sides.actual.labels[pair.tensor]) if named else "it"
    other = f"{sides.expected.labels[pair.reference]!r} in {answer.reference.name}"
    if want is None:
        shapes = show_shape(got.shape), show_shape(sides.expected.values[pair.reference].shape)
        yield f"The shapes differ: {subject} is {shapes[0]}, but {other} is {shapes[1]}."
        return
    yield (
        f"{subject + ' against' if named else 'Against'} {other}: scaled error {show_number(pair.error, 3)} (tolerance "
        f"{sides.tolerance:g}), error {show_number(measures.error, 3)}, "
        f"max absolute {show_number(measures.absolute, 3)}, cosine {show_cosine(pair)}."
    )
    same = (got == want) | (np.isnan(got) & np.isnan(want)) | masked(got, want)
    shown = ~same & np.isfinite(got - want)
    got_shown, want_shown = (np.where(np.isfinite(got - want) & ~masked(got, want), each, 0) for each in (got, want))
    errors = scaled_errors(
        got_shown, want_shown, np.abs(got_shown - want_shown), **sides.allowance(pair.tensor, pair.reference)
    )
    errors = np.where(same, 0, np.where(shown, errors, np.inf))
    place = np.unravel_index(errors.argmax(), got.shape)
    count = np.count_nonzero(errors > sides.tolerance) or np.count_nonzero(~same)
    yield (
        f"{count:,} of its {show_shape(got.shape)} elements {'is' if count == 1 else 'are'} off. The worst is at "
        f"{list(map(int, place))}: {show_number(got[place].item(), 6)} here, "
        f"{show_number(want[place].item(), 6)} there."
    )


def _range(answer: Answer, fault: Fault) -> str:
    run = answer.run
    actual, model = run.sides.actual, run.job.model
    ops = [actual.ops[tensor] for tensor in fault.suspects]
    computed = {actual.origin[each] for each in run.pairs if actual.varies(each)} & actual.ops.keys()
    has_inner = run.sides.expected.has_edges or len(run.sides.expected.values) > len(run.wanted) + len(model.inputs)
    if not has_inner and computed <= {actual.origin.get(each) for each in run.wanted}:
        return (
            f"The reference holds only outputs, so the fault may be in any of the {len(ops):,} ops that lead here. "
            "To find it, compare with the source model, or add inner tensors to the reference."
        )
    if len(ops) <= 4:
        names = ", ".join(op.title for op in ops)
    else:
        modules = Counter(".".join(model.scopes[op.index]) for op in ops)
        inside = ", ".join(module for module, _ in modules.most_common(3) if module)
        names = f"from {ops[0].title} to {ops[-1].title}" + (f", mostly in {inside}" if inside else "")
    return f"The reference has nothing between these {len(ops):,} ops, so any of them may be at fault: {names}."


def _benign_differences(answer: Answer) -> Iterator[Block]:
    run = answer.run
    for verdict, reason in _BENIGN_REASONS.items():
        if tensors := [tensor for tensor, pair in run.pairs.items() if pair.verdict is verdict]:
            more = f" and {len(tensors) - 1:,} more" if len(tensors) > 1 else ""
            text = f"{verdict.capitalize()} at {run.job.model.labels[tensors[0]]!r}{more}: {reason}."
            yield Line(text, "note", op_index(answer, tensors[0]))
    if precision := run.job.precision:
        yield Line(f"The model ran in simulated {precision.name}.", "note")


def _ranking(answer: Answer, rows: int | None, weights: bool) -> Iterator[Block]:
    if not answer.own:
        return
    run, worst = answer.run, next(iter(answer.own))
    yield Line(f"Adds the most error of its own: {_where(answer, worst)}", "heading", op_index(answer, worst))
    yield from _place(answer, worst, weights)
    yield from (Line(sentence, "warning") for sentence in shared_scale(run, worst))
    yield own_errors_table(answer, rows)
    value = run.sides.actual.values[worst]
    if value.quant:
        yield ""
        yield from channels_report(run.job.model, worst, value, run.reference_of(worst), rows and rows // 2).blocks
    elif run.fault:
        yield from side_by_side(run.sides, span(run.sides, run.pairs, run.pairs[worst], any_pair=True), weights)
