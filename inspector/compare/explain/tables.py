"""The tables of a comparison: pairs, own errors, and the totals and chart of a sequence."""

import math
from collections.abc import Iterator, Sequence

from inspector.compare.answer import Answer
from inspector.compare.caveats import Outcome
from inspector.compare.pair import Pair
from inspector.compare.summary import RunResult
from inspector.report import Block, Row, Table
from runtime.text import Line, plural, short, show_number

NAME_WIDTH = 32
CHART_WIDTH = 60
_BARS = "▁▂▃▄▅▆▇█"


def show_cosine(pair: Pair) -> str:
    return "-" if math.isnan(pair.measures.cosine) else f"{pair.measures.cosine:.6f}"


def op_index(answer: Answer, tensor: int) -> int | None:
    op = answer.run.sides.actual.ops.get(tensor)
    return op.index if op else answer.run.job.model.producer.get(tensor)


def _row(answer: Answer, tensor: int, *cells: str) -> Row:
    op, name = answer.run.sides.actual.ops.get(tensor), answer.run.job.model.labels[tensor]
    start = [str(op.index) if op else "", op.type if op else "input", short(name, NAME_WIDTH)]
    return Row([*start, *cells], op_index(answer, tensor))


def _measures(pair: Pair) -> list[str]:
    errors = pair.error, pair.measures.error, pair.measures.absolute
    return (
        [*(show_number(each, 2) for each in errors), show_cosine(pair)] if pair.permutation else ["shape", "", "", ""]
    )


def pairs_table(answer: Answer, rows: int | None) -> Iterator[Block]:
    run, lines = answer.run, []
    shown = _around_first(answer, rows)
    for pair in shown:
        other = run.sides.expected.labels[pair.reference]
        other = "=" if other == run.job.model.labels[pair.tensor] else short(other, NAME_WIDTH)
        verdict = "FIRST" if run.fault and pair is run.fault.wrong else "" if pair.agrees else pair.verdict
        lines.append(_row(answer, pair.tensor, *_measures(pair), verdict, other))
    if lines:
        yield Table([">#", "op", "tensor", ">scaled", ">error", ">max abs", ">cosine", "", "reference"], lines)
    if 0 < len(shown) < len(run.pairs):
        yield Line(f"{len(shown):,} of {len(run.pairs):,} pairs; --all lists every one.", "note")
    for side, names in run.unpaired.items():
        if names and rows is None:
            yield f"Unpaired in the {side}: {', '.join(names)}."


def _around_first(answer: Answer, rows: int | None) -> Sequence[Pair]:
    """What leads up to the first difference and follows it, and the outputs."""
    run, pairs = answer.run, list(answer.run.pairs.values())
    if rows is None:
        return pairs
    outputs = sorted((run.pairs[each] for each in run.wanted if each in run.pairs), key=lambda pair: -pair.error)
    shown = {pair.tensor for pair in outputs[: rows // 6]}
    if run.fault:
        start = max(list(run.pairs).index(run.fault.wrong.tensor) - rows // 8, 0)
        shown |= {pair.tensor for pair in pairs[start : start + rows // 4]}
    return [pair for pair in pairs if pair.tensor in shown]


def own_errors_table(answer: Answer, rows: int | None) -> Table:
    lines = [
        _row(
            answer,
            pair.tensor,
            show_number(answer.ranks[pair.tensor], 2) if pair.permutation else "shape",
            *_measures(pair)[2:],
            show_number(answer.run.pairs[pair.tensor].measures.error, 2),
        )
        for pair in list((answer.own or {}).values())[: rows and rows // 3]
    ]
    return Table([">#", "op", "tensor", ">own error", ">max abs", ">cosine", ">in the run"], lines)


def sequence_tables(answer: Answer, rows: int | None) -> Iterator[Block]:
    totals, run = answer.totals, answer.run
    unit, labels, wrong = run.job.sequence.unit, run.job.model.labels, totals.wrong
    worst = f"The worst is {totals.worst.name}, with {show_number(totals.worst.error, 2)} at an output."
    yield f"{len(wrong):,} of {plural(len(totals.results), unit)} {'differs' if len(wrong) == 1 else 'differ'}. {worst}"
    if not run.job.sequence.independent:
        yield from _chart(totals.results, run.sides.tolerance, unit)
    for tensor, scores in list(totals.classes.items())[:4]:
        yield (
            f"Along the last axis of {labels[tensor]!r}, the top class is the same in {scores.same_top:,} of "
            f"{plural(scores.rows, 'row')}, and the mean KL divergence is "
            f"{show_number(scores.divergence / scores.rows, 2)}."
        )
    noisiest = sorted(totals.tensors, key=lambda tensor: totals.tensors[tensor].sqnr)
    outputs = [tensor for tensor in noisiest if tensor in run.wanted]
    chosen = {*noisiest[: rows // 4], *outputs[: rows // 6]} if rows else totals.tensors.keys()
    lines = [
        _row(answer, tensor, show_number(each.scaled, 2), show_number(each.error, 2), f"{each.sqnr:.1f}")
        for tensor, each in totals.tensors.items()
        if tensor in chosen and (rows is None or each.noise or tensor in run.wanted)
    ]
    yield ""
    yield Table([">#", "op", "tensor", ">worst scaled", ">worst error", ">SQNR (dB)"], lines)
    if len(lines) < len(totals.tensors):
        yield Line(f"The outputs and the noisiest tensors over all {unit}s; --all lists every one.", "note")


def _chart(results: Sequence[RunResult], tolerance: float, unit: str) -> Iterator[Block]:
    """The outputs' error over the runs, on a logarithmic scale. A column shows the worst of its runs."""
    size = math.ceil(len(results) / CHART_WIDTH)
    columns = [results[start : start + size] for start in range(0, len(results), size)]
    errors = [max(0.0, *(each.error for each in column)) for column in columns]
    finite = [each for each in errors if 0 < each < math.inf]
    if not finite:
        return
    low, high = min(min(finite), tolerance or math.inf) / 2, max(*finite, tolerance)

    def bar(error: float) -> str:
        return _BARS[round((len(_BARS) - 1) * min(math.log(max(error, low) / low) / math.log(high / low), 1))]

    yield f"The outputs' error from {unit} 0 to {results[-1].number}, up to {show_number(max(errors), 2)} (log scale):"
    yield "  " + "".join(map(bar, errors))
    marks = "".join("^" if any(each.outcome is Outcome.DIFFER for each in column) else " " for column in columns)
    if marks.strip():
        yield f"  {marks.rstrip()} differs"
