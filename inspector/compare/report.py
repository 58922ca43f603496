"""A comparison in words, tables and JSON."""

from collections.abc import Iterator, Sequence

import numpy as np

from inspector.check.channels import channels_report
from inspector.compare.as_json import as_json
from inspector.compare.clues import clues
from inspector.compare.comparison import Comparison
from inspector.compare.operands import side_by_side
from inspector.compare.pair import Pair, Verdict
from inspector.compare.span import span
from inspector.report import Block, Report, Row, Table
from runtime.stats import stats
from runtime.text import Line, fitted, plural, show_number
from runtime.value import show_shape

NAME_WIDTH = 32
_EXCUSES = {
    Verdict.TIE: "other positions were chosen among equal values; the comparison went on with the reference's",
    Verdict.RANDOM: "each side draws its own numbers; the comparison went on with the reference's",
    Verdict.ROUNDING: "over the tolerance by small errors adding up; on the reference's inputs each op is within it",
    Verdict.REWRITTEN: "another value, but everything after it agrees; most likely the formula was rewritten",
}


def report(comparison: Comparison, rows: int | None, weights: bool) -> Report:
    with np.errstate(all="ignore"):
        parts = [
            [] if comparison.differing else _agreement(comparison),
            _ranking(comparison, rows, weights),
            _difference(comparison, weights) if comparison.differing else [],
            _remarks(comparison),
            [] if comparison.own and rows else _pairs(comparison, rows),
            _unpaired(comparison, rows),
        ]
        blocks = [block for part in map(list, parts) if part for block in ("", *part)]
    return Report(blocks[1:], as_json(comparison, weights))


def _op(comparison: Comparison, tensor: int) -> int | None:
    op = comparison.sides.ours.ops.get(tensor)
    return op.index if op else comparison.job.model.producer.get(tensor)


def _where(comparison: Comparison, tensor: int) -> str:
    model, op = comparison.job.model, comparison.sides.ours.ops.get(tensor)
    return f"{model.labels[tensor]!r}, from op {op.title}" if op else f"the input {model.labels[tensor]!r}"


def _agreement(comparison: Comparison) -> Iterator[Block]:
    job, ours = comparison.job, comparison.sides.ours
    errors = [pair.measures.error for pair in comparison.pairs.values() if pair.agrees]
    subject = "The models agree" if comparison.sides.theirs.model else "The model agrees with the dump"
    within = f"{plural(len(errors), 'tensor')} within {comparison.tolerance:g}"
    yield Line(f"{subject}: {within}, the worst at {show_number(max(errors, default=0.0), 2)}.", "heading")
    if rounded := [pair.measures.error for pair in comparison.pairs.values() if pair.verdict is Verdict.ROUNDING]:
        yield f"{len(rounded):,} more differ by rounding alone, by up to {show_number(max(rounded), 2)}."
    for tensor in job.only or job.model.outputs:
        if tensor not in comparison.pairs:
            yield Line(f"But {job.model.labels[tensor]!r} has no counterpart, and was not checked.", "warning")
    for tensor in (each for each in job.model.inputs if each in ours.values):
        value, found = ours.values[tensor], stats(ours.values[tensor].real)
        kind = f"{show_shape(value.shape)} {value.dtype.name}"
        if value.layout and value.rank == 4:
            kind += f" {value.layout}"
        if value.quant:
            kind += f" (scale {value.quant.scale[0]:.6g}, zero point {value.quant.zero_point[0]})"
        given = f"{show_number(found.min, 3)} to {show_number(found.max, 3)}"
        yield f"The model expects {job.model.labels[tensor]!r} as {kind}; this run gave it values from {given}."


def _difference(comparison: Comparison, weights: bool) -> Iterator[Block]:
    sides, pair = comparison.sides, comparison.differing[0]
    ours, theirs, measures = sides.ours, sides.theirs, pair.measures
    yield Line(f"First difference: {_where(comparison, pair.tensor)}", "heading", _op(comparison, pair.tensor))
    if comparison.own and pair.arrangement:  # the ranking is the answer, and this is likely mere rounding
        yield from (Line(sentence, "note") for sentence in clues(comparison, pair))
        return
    shapes = show_shape(ours.values[pair.tensor].shape), show_shape(theirs.values[pair.reference].shape)
    other = f"{theirs.labels[pair.reference]!r} in {comparison.reference.name}"
    if (want := sides.brought(pair)) is None:
        yield f"The shapes differ: it is {shapes[0]}, but {other} is {shapes[1]}."
    else:
        got = ours.numbers(pair.tensor)
        yield (
            f"Against {other}: error {show_number(measures.error, 3)} (tolerance {comparison.tolerance:g}), "
            f"max absolute {show_number(measures.absolute, 3)}, cosine {_cosine(pair)}."
        )
        gaps = np.where((got == want) | (np.isnan(got) & np.isnan(want)), 0, np.abs(got - want))
        place = np.unravel_index(gaps.argmax(), got.shape)
        over = np.count_nonzero(~(gaps <= comparison.tolerance * np.abs(want[np.isfinite(want)]).max(initial=0)))
        yield (
            f"{over or np.count_nonzero(gaps):,} of its {shapes[0]} elements are off. The worst is at "
            f"{list(map(int, place))}: {show_number(got[place].item())} here, {show_number(want[place].item())} there."
        )
    yield from (Line(sentence, "note") for sentence in clues(comparison, pair))
    if pair.tensor in ours.ops and not comparison.drift:
        yield from side_by_side(sides, span(sides, comparison.pairs, pair), weights)


def _remarks(comparison: Comparison) -> Iterator[Block]:
    for side, name in ((comparison.sides.ours, "model"), (comparison.sides.theirs, "reference")):
        if side.failure:
            yield Line(f"The {name} stopped early. {side.failure}", "warning")
    for verdict, excuse in _EXCUSES.items():
        if tensors := [tensor for tensor, pair in comparison.pairs.items() if pair.verdict is verdict]:
            more = f" and {len(tensors) - 1:,} more" if len(tensors) > 1 else ""
            text = f"{verdict.capitalize()} at {comparison.job.model.labels[tensors[0]]!r}{more}: {excuse}."
            yield Line(text, "note", _op(comparison, tensors[0]))
    if precision := comparison.job.precision:
        yield Line(f"The model ran in simulated {precision.name}.", "note")


def _cosine(pair: Pair) -> str:
    return "-" if np.isnan(pair.measures.cosine) else f"{pair.measures.cosine:.6f}"


def _cells(comparison: Comparison, pair: Pair) -> list[str]:
    op, measures = comparison.sides.ours.ops.get(pair.tensor), pair.measures
    name = fitted(comparison.job.model.labels[pair.tensor], NAME_WIDTH).rstrip()
    numbers = [show_number(measures.error, 2), show_number(measures.absolute, 2), _cosine(pair)]
    return [
        str(op.index) if op else "",
        op.type if op else "input",
        name,
        *(numbers if pair.arrangement else ["shape", "", ""]),
    ]


def _ranking(comparison: Comparison, rows: int | None, weights: bool) -> Iterator[Block]:
    if not comparison.own:
        return
    ranked = sorted(comparison.own.values(), key=lambda pair: -pair.measures.error)[: rows and rows // 2]
    worst = ranked[0].tensor
    yield Line(f"Adds the most error of its own: {_where(comparison, worst)}", "heading", _op(comparison, worst))
    lines = [
        Row([*_cells(comparison, pair), show_number(comparison.errors[pair.tensor], 2)], _op(comparison, pair.tensor))
        for pair in ranked
    ]
    yield Table([">#", "op", "tensor", ">own error", ">max abs", ">cosine", ">in the run"], lines)
    value = comparison.sides.ours.values[worst]
    if value.quant:
        yield ""
        yield from channels_report(comparison.job.model, worst, value, comparison.reference_of(worst), rows).blocks
    elif comparison.differing:
        around = span(comparison.sides, comparison.pairs, comparison.pairs[worst], any_pair=True)
        yield from side_by_side(comparison.sides, around, weights)


def _around_first(comparison: Comparison, rows: int | None) -> Sequence[Pair]:
    """What leads up to the first difference and follows it, and the outputs."""
    pairs = list(comparison.pairs.values())
    if rows is None or len(pairs) <= rows:
        return pairs
    outputs = [comparison.pairs[each] for each in comparison.job.model.outputs if each in comparison.pairs][: rows // 4]
    if comparison.first is None:
        chosen = sorted(pairs, key=lambda pair: -pair.measures.error)[: rows // 4]
    else:
        start = max(list(comparison.pairs).index(comparison.first) - rows // 4, 0)
        chosen = pairs[start : start + rows // 2]
    shown = {pair.tensor for pair in (*chosen, *outputs)}
    return [pair for pair in pairs if pair.tensor in shown]


def _pairs(comparison: Comparison, rows: int | None) -> Iterator[Block]:
    shown, lines = _around_first(comparison, rows), []
    for pair in shown:
        other = comparison.sides.theirs.labels[pair.reference]
        other = "=" if other == comparison.job.model.labels[pair.tensor] else fitted(other, NAME_WIDTH).rstrip()
        verdict = "FIRST" if pair.tensor == comparison.first else "" if pair.agrees else pair.verdict
        lines.append(Row([*_cells(comparison, pair), verdict, other], _op(comparison, pair.tensor)))
    yield Table([">#", "op", "tensor", ">error", ">max abs", ">cosine", "", "reference"], lines)
    if len(shown) < len(comparison.pairs):
        yield Line(f"{len(shown):,} of {len(comparison.pairs):,} pairs; --all lists every one.", "note")


def _unpaired(comparison: Comparison, rows: int | None) -> Iterator[Block]:
    for side, names in comparison.unpaired.items():
        if names:
            shown = names[: rows and rows // 6]
            more = f" and {len(names) - len(shown):,} more" if len(shown) < len(names) else ""
            yield f"Unpaired in the {side}: {', '.join(shown)}{more}."
