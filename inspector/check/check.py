"""Run a model on each of its inputs, and say what is wrong."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from inspector.check import mixed_precision
from inspector.check.finding import Event, Finding, events
from inspector.check.half_precision import Risks
from inspector.check.idle import idle
from inspector.check.nonfinite import Watch
from inspector.inputs.feed import input_sets
from inspector.job import Job
from inspector.report import Block, Report, Row, Table
from runtime.errors import RunError
from runtime.execute import Stepper
from runtime.metrics import is_numeric, measure, numbers
from runtime.model import Example
from runtime.stats import stats
from runtime.text import Line, fitted, plural, show_number
from runtime.value import Value, show_shape

Tick = Callable[[], None]
EXAMPLE_TOLERANCE = 1e-3
_IDLE = ("dead", "constant", "saturated")


@dataclass(frozen=True, slots=True, eq=False)
class Outcome:
    """Of one input."""

    name: str
    job: Job
    first: Finding | None
    operands: Sequence[Sequence[str]]  # of the op at fault, as the cells of a table
    warnings: Sequence[Finding]
    output_error: float  # in half precision, against float32
    examples: int  # stored test cases that it was held against


def jobs_for(job: Job) -> list[tuple[str, Job]]:
    """One for each entry of a folder of inputs, or for each example in the model; else the job itself."""
    sets = input_sets(job.model, job.options)
    return [(name, job if options is job.options else replace(job, options=options)) for name, options in sets]


def check(job: Job, tick: Tick = lambda: None) -> Report:
    """`data["first"]` is None if nothing is wrong. `tick` is called after each step, and may raise to interrupt."""
    return summed_up(outcomes(jobs_for(job), tick), tick)


def outcomes(jobs: Iterable[tuple[str, Job]], tick: Tick = lambda: None) -> Iterator[Outcome]:
    for name, job in jobs:
        try:
            with np.errstate(all="ignore"):
                outcome = _outcome(name, job, tick)
        except RunError as error:
            raise (RunError(error.op, f"{error} The input was {name}.") if job.options.sources else error) from None
        yield outcome


class _Run:
    def __init__(self, job: Job, stepper: Stepper, tick: Tick, *checks: Callable[[Event], Iterable[Finding]]) -> None:
        watch, wanted = Watch(job.model, stepper.precision), set(job.only or job.model.outputs)
        self.first = watch.in_inputs(stepper.inputs)
        self.culprit: Event | None = None
        self.failure: RunError | None = None
        self.warnings: list[Finding] = []
        self.outputs: dict[int, Value] = {}
        try:
            for event in events(stepper, tick):
                self.outputs |= {index: value for index, value in event.results.items() if index in wanted}
                if self.first is None:
                    self.first = watch.in_results(event)
                    self.culprit = event if self.first else None
                    self.warnings += (each for look in checks if not self.first for each in look(event))
        except RunError as error:
            self.failure = error
        self.warnings += watch.masks() if checks else ()


def _outcome(name: str, job: Job, tick: Tick) -> Outcome:
    risks = [Risks(job.model, job.precision).of] if job.precision else []
    run = exact = _Run(job, Stepper(job.model, job.feed.values, needed=job.needed), tick, idle, *risks)
    if exact.failure and not exact.first:
        raise exact.failure
    examples = [each for each in job.model.examples if each.expected and _is_run_of(each, job.feed.values)]
    first = exact.first or next((each for example in examples for each in _against(example, job, exact.outputs)), None)
    error = 0.0
    if job.precision and not first:
        run = _Run(job, job.stepper(), tick)
        first = run.first or (_cannot_run(job, run.failure) if run.failure else None)
        error = max(
            (mixed_precision.error_between(run.outputs.get(index), want) for index, want in exact.outputs.items()),
            default=0,
        )
    elif job.precision and first:
        first = replace(first, reason=f"{first.reason}, even in float32")
    operands = [_described(job, *each) for each in run.culprit.operands.items()] if run.culprit else []
    # A job of its own lets go of the inputs, of which a folder may hold thousands.
    return Outcome(name, replace(job), first, operands, exact.warnings, error, len(examples))


def _cannot_run(job: Job, failure: RunError) -> Finding:
    op = job.model.ops[failure.op]
    return Finding(
        "failure", (*op.writes, *op.reads)[0], op, f"is computed only in float32. {str(failure).rstrip('.')}"
    )


def _is_run_of(example: Example, inputs: Mapping[int, Value]) -> bool:
    return all(
        index in example.inputs and np.array_equal(example.inputs[index].array(), value.array)
        for index, value in inputs.items()
    )


def _against(example: Example, job: Job, outputs: Mapping[int, Value]) -> Iterator[Finding]:
    model = job.model
    for index, expected in example.expected.items():
        if got := outputs.get(index):
            want = Value.of(expected.array()).with_quant(got.quant)
            error = measure(numbers(got), numbers(want)).error if got.shape == want.shape else math.inf
            if error > EXAMPLE_TOLERANCE:
                op = model.ops[model.producer[index]] if index in model.producer else None
                how = (
                    f"by {show_number(error, 2)}" if got.shape == want.shape else f"in shape, {show_shape(want.shape)}"
                )
                yield Finding("example", index, op, f"differs from what the test case in the file expects, {how}")


def _described(job: Job, index: int, value: Value) -> list[str]:
    cells = [job.model.labels[index], show_shape(value.shape)]
    if not is_numeric(value):
        return [*cells, "", "", "", ""]
    found = stats(value.real)
    return [*cells, show_number(found.min), show_number(found.max), f"{found.zeros:,}", f"{found.nans + found.infs:,}"]


def summed_up(found: Iterable[Outcome], tick: Tick = lambda: None, rows: int | None = None) -> Report:
    """`rows` shortens the list of warnings."""
    results = list(found)
    failing = [each for each in results if each.first]
    shown = failing[0] if failing else max(results, key=lambda each: each.output_error)
    model, precision = shown.job.model, shown.job.precision
    blocks = list(_headline(shown, failing, results))
    said = ("overflow", shown.first.tensor) if shown.first else None
    warnings = [each for each in _merged(results) if (each.kind, each.tensor) != said]
    if warnings:
        lines = [
            Row(
                [
                    each.kind,
                    f"#{each.op.index}" if each.op else "",
                    f"{fitted(model.labels[each.tensor], 40).rstrip()} {each.reason}",
                ],
                each.op.index if each.op else None,
            )
            for each in warnings[:rows]
        ]
        blocks += ["", Line(plural(len(warnings), "warning"), "warning"), Table(["", "", ""], lines)]
        blocks += [Line("--all lists every one.", "note")] * (len(lines) < len(warnings))
    kept = (
        mixed_precision.rescue_report(shown.job, tick)
        if precision and (shown.output_error or not shown.first)
        else None
    )
    blocks += ["", *kept.blocks] if kept else []
    data = {
        "first": shown.first and shown.first.data(model) | {"input": shown.name},
        "warnings": [each.data(model) for each in warnings],
        "inputs": len(results),
        "failing": [each.name for each in failing],
        "precision": kept.data if kept else precision and {"name": precision.name, "simulated": True},
    }
    return Report(blocks, data)


def _headline(shown: Outcome, failing: Sequence[Outcome], results: Sequence[Outcome]) -> Iterator[Block]:
    first, precision = shown.first, shown.job.precision
    simulated = f" in simulated {precision.name}" if precision else ""
    if first is None:
        over = f" on any of {len(results):,} inputs" if len(results) > 1 else ""
        yield Line(f"No NaN or Inf{simulated}{over}.", "heading")
        if examples := sum(each.examples for each in results):
            yield f"The outputs are as expected in {plural(examples, 'test case')} stored in the model."
        return
    name, op = shown.job.model.labels[first.tensor], first.op
    where = f"{name!r}, from op {op.title}" if op else f"the input {name!r}"
    yield Line(f"First fault{simulated}: {where}", "heading", op.index if op else None)
    yield f"It {first.reason}."
    if len(results) > 1:
        others = ", ".join(each.name for each in failing[1:6]) + ", …" * (len(failing) > 6)
        yield f"The input is {shown.name}. {len(failing):,} of {len(results):,} fail" + (
            f"; the others: {others}." if others else "."
        )
    if shown.operands:
        yield ""
        yield Table(
            ["operand", "shape", ">min", ">max", ">zeros", ">not finite"], [Row(each) for each in shown.operands]
        )


def _merged(results: Sequence[Outcome]) -> list[Finding]:
    """A risk counts if any input shows it. A tensor is idle only if every input leaves it so."""
    keyed = [{(each.kind, each.tensor): each for each in result.warnings} for result in results]
    whole = [each for each, result in zip(keyed, results, strict=True) if not result.first] or keyed
    merged = {key: finding for each in keyed for key, finding in each.items()}
    return [finding for key, finding in merged.items() if key[0] not in _IDLE or all(key in each for each in whole)]
