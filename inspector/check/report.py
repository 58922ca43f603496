"""What `check` prints, and its JSON form."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from inspector.check.finding import Finding, Problem
from inspector.check.summary import CheckSummary
from inspector.report import Block, Report, Row, Table
from runtime.graph.location import Location, locate
from runtime.model import Model
from runtime.patterns import common_glob, repeat_key
from runtime.text import Line, plural, short

MAX_NAMED = 5
_ABOUT_THE_ENGINE = (Problem.ENGINE, Problem.CLAMPED)
_ABOUT_THE_FILE = (Problem.WEIGHT, Problem.TRAINING)
_OPERAND_COLUMNS = ["operand", "shape", ">min", ">max", ">zeros", ">not finite"]
_STATE_ADVICE = (
    "No state passes from one call to the next in the ops marked `state`. If these inputs are consecutive frames, the "
    "results cannot match a run on the whole clip: export the model with its state as inputs and outputs."
)


def findings_report(summary: CheckSummary, rows: int | None = None) -> Report:
    """`rows` shortens each list."""
    model, precision = summary.job.model, summary.job.precision
    faults, warnings = summary.faults, summary.warnings
    blocks = first_fault_lines(summary) or list(_no_fault(summary))
    if faults and faults[0].operands:
        blocks += ["", Table(_OPERAND_COLUMNS, list(map(Row, faults[0].operands)))]
    blocks += _listed(model, faults[1:], "more fault", rows)
    if summary.unchecked:
        blocks += ["", Line(f"{plural(len(summary.unchecked), 'input')} could not be checked", "warning")]
        blocks += [Table(["", ""], [Row(each) for each in summary.unchecked[:rows]], wraps=True)]
        blocks += _rest(summary.unchecked, rows)
    blocks += _listed(model, warnings, "warning", rows)
    if any(each.kind is Problem.STATE for each in warnings):
        blocks.append(_STATE_ADVICE)
    shown = summary.first_failing
    where = {"input": shown and shown.name, "run": shown and shown.number}
    data = {
        "first": _data(model, faults[0]) | where if faults else None,
        "faults": [_data(model, each) for each in faults],
        "warnings": [_data(model, each) for each in warnings],
        "inputs": summary.checked,
        "failing": summary.failing,
        "unchecked": [{"input": name, "error": error} for name, error in summary.unchecked],
        "precision": precision and {"name": precision.name, "simulated": True},
    }
    return Report(blocks, data)


def first_fault_lines(summary: CheckSummary) -> list[Block]:
    return [block for first in summary.faults[:1] for block in _first_fault(summary, first)]


def debugger_commands(summary: CheckSummary) -> list[str]:
    """The commands that take the debugger to the first NaN or Inf."""
    first, shown = next(iter(summary.faults), None), summary.first_failing
    if first is None or first.kind not in (Problem.NAN, Problem.INF, Problem.WEIGHT):
        return []
    go_to_run = [f"switch {shown.number}"] if shown and shown.number and first is shown.fault else []
    return [*go_to_run, f"print %{first.tensor}" if first.op is None else f"advance #{first.op}"]


def _no_fault(summary: CheckSummary) -> Iterator[Block]:
    precision, total = summary.job.precision, summary.checked + len(summary.unchecked)
    simulated = f" in simulated {precision.name}" if precision else ""
    units = f"{total:,} {summary.job.sequence.unit}s"
    if summary.unchecked:
        yield Line(
            f"No answer: {summary.checked:,} of {units} were checked, and have no NaN or Inf{simulated}.", "heading"
        )
    else:
        yield Line(f"No NaN or Inf{simulated}{f' on any of {units}' * (total > 1)}.", "heading")
    if summary.examples:
        yield f"The outputs are as expected in {plural(summary.examples, 'test case')} stored in the model."


def _first_fault(summary: CheckSummary, first: Finding) -> Iterator[Block]:
    model, precision, shown = summary.job.model, summary.job.precision, summary.first_failing
    is_simulated = precision and shown and first is shown.fault
    simulated = f" in simulated {precision.name}" if precision and is_simulated else ""
    yield Line(f"First fault{simulated}: {_subject(model, first)}", "heading", first.op)
    if location := _location(model, first):
        yield f"In {location}" + f": {location.code}" * bool(location.code)
    yield first.reason if first.kind in _ABOUT_THE_ENGINE else f"It {first.reason}."
    if first.origin:
        yield first.origin.sentence
    if shown and first.kind not in _ABOUT_THE_FILE and len(summary.job.sequence) > 1:
        others = [name for name in summary.failing[: MAX_NAMED + 2] if name != shown.name]
        named = ", ".join(others[:MAX_NAMED]) + ", …" * (len(others) > MAX_NAMED)
        count = f"{len(summary.failing):,} of {summary.checked:,} fail" + f"; the others: {named}" * bool(others)
        yield f"The input is {shown.name} (run {shown.number}). {count}."


def _subject(model: Model, finding: Finding) -> str:
    if finding.op is not None:
        op = f"op {model.ops[finding.op].title}"
        return op if finding.tensor is None else f"{model.labels[finding.tensor]!r}, from {op}"
    assert finding.tensor is not None
    return f"the {'input' if finding.tensor in model.inputs else 'weight'} {model.labels[finding.tensor]!r}"


def _location(model: Model, finding: Finding) -> Location:
    """A weight is located by the first op that reads it."""
    op = finding.op
    if finding.kind is Problem.WEIGHT and finding.tensor is not None:
        op = model.readers[finding.tensor][0]
    return Location() if op is None else locate(model, model.ops[op])


def _listed(model: Model, findings: Sequence[Finding], noun: str, rows: int | None) -> list[Block]:
    """A shortened list has one row for a finding that recurs in the repeats of a module."""
    if not findings:
        return []
    groups: dict[Hashable, list[Finding]] = {}
    for position, finding in enumerate(findings):
        op = None if finding.op is None or rows is None else model.ops[finding.op]
        key = (finding.kind, op.type, repeat_key(op.scope)) if op and op.scope else position
        groups.setdefault(key, []).append(finding)
    table = Table(["", "", ""], [_row(model, each) for each in list(groups.values())[:rows]], wraps=True)
    return ["", Line(plural(len(findings), noun), "warning"), table, *_rest(findings, len(table.rows))]


def _row(model: Model, alike: Sequence[Finding]) -> Row:
    first = alike[0]
    text = first.reason
    if first.tensor is not None and first.kind not in _ABOUT_THE_ENGINE:
        text = f"{short(model.labels[first.tensor], 40)} {text}"
    if location := _location(model, first):
        text += f" ({location})"
    if len(alike) > 1:
        modules = common_glob(model.ops[each.op].scope for each in alike if each.op is not None)
        text += f", and {len(alike) - 1:,} more like it in {modules}"
    return Row([first.kind, "" if first.op is None else f"#{first.op}", text], first.op)


def _rest(items: Sequence[object], rows: int | None) -> list[Block]:
    return [Line("--all lists every one.", "note")] if rows is not None and len(items) > rows else []


def _data(model: Model, finding: Finding) -> dict[str, Any]:
    location = _location(model, finding)
    return {
        "tensor": None if finding.tensor is None else model.labels[finding.tensor],
        "op": None if finding.op is None else model.ops[finding.op].name,
        "kind": finding.kind.value,
        "reason": finding.reason,
        "module": location.module or None,
        "source": location.line or None,
        "origin": [model.labels[index] for index in finding.origin.tensors] if finding.origin else [],
    }
