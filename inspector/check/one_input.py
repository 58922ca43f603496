"""Every check of one input: a run in float32 and, if the job has a precision, a run in that precision."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from inspector.check.degenerate import degenerate_results
from inspector.check.finding import Finding, Problem
from inspector.check.half_precision import RangeChecker
from inspector.check.nonfinite import NonFiniteDetector
from inspector.check.op_runs import OpRun, op_runs
from inspector.check.operand_sources import find_origin
from inspector.check.outputs import examples_of, is_wrong, unexpected_outputs, worst_output, wrong_output
from inspector.check.recurrent_state import StateRestartDetector
from inspector.check.weights import used_as_bounds
from inspector.inputs.sequence import CarriedState
from inspector.job import Job, Run
from runtime.errors import RunError
from runtime.execute import Stepper
from runtime.formats.registry import FORMATS
from runtime.metrics import MASK
from runtime.precision import Precision
from runtime.primitives.core import SMALL
from runtime.record import Tick
from runtime.value import Value

Check = Callable[[OpRun], Iterable[Finding]]
KEPT_BYTES = 256 << 20  # of a run's tensors, for the engine bugs that depend on contents
LARGE_BYTES = 1 << 20


@dataclass(frozen=True, slots=True, eq=False)
class InputResult:
    number: int
    name: str
    fault: Finding | None = None  # the first of the run
    engine_faults: Sequence[Finding] = ()
    warnings: Sequence[Finding] = ()
    intended_inf: frozenset[int] = frozenset()  # the tensors whose Inf served as a mask or a bound
    output_error: float = 0.0  # in half precision, against float32
    examples: int = 0  # the stored test cases that it was compared with
    fails_in_float32: bool = False
    error: str | None = None  # why this input could not be checked
    job: Job | None = None  # kept only if earlier runs decide its state, since it cannot be made again cheaply


@dataclass(eq=False)
class CheckedRun:
    """One pass over the model. The checks stop at the first NaN or Inf, and the run goes on for the sake of state."""

    stepper: Stepper
    detector: NonFiniteDetector
    first: Finding | None = None
    failure: RunError | None = None
    warnings: list[Finding] = field(default_factory=list)
    bounds: set[int] = field(default_factory=set)
    values: dict[int, Value] = field(default_factory=dict)  # Large ones may have lost their contents.
    variables: Mapping[int, Value] = field(default_factory=dict)

    def outputs(self, job: Job) -> dict[int, Value]:
        return {index: self.values[index] for index in job.only or job.model.outputs if index in self.values}

    def state_after(self, job: Job) -> CarriedState:
        if self.failure:
            raise RunError(self.failure.op, f"{self.failure} The input was {job.feed.name}.")
        return job.sequence.state_after(job.feed, self.values, self.variables)


def stepper_in(job: Job, precision: Precision | None) -> Stepper:
    """The job's run in another precision than its own."""
    return Stepper(job.model, job.feed.values, needed=job.needed, precision=precision, variables=job.feed.variables)


def checked_run(job: Job, precision: Precision | None, tick: Tick, checks: Sequence[Check] = ()) -> CheckedRun:
    stepper, model = stepper_in(job, precision), job.model
    found = CheckedRun(stepper, NonFiniteDetector(model, precision), values=dict(stepper.inputs))
    found.first, found.variables = found.detector.in_inputs(stepper.inputs), stepper.variables
    wanted, room = {*(job.only or model.outputs), *job.sequence.outputs}, KEPT_BYTES
    try:
        for run in op_runs(stepper, tick):
            found.variables = run.state.variables
            for index, value in run.results.items():
                is_kept = index in wanted or value.size <= SMALL or (room > 0 and not _is_plain_activation(value))
                room -= value.nbytes * is_kept
                found.values[index] = value if is_kept else value.without_data()
            if not (first := found.first or found.detector.in_results(run)):
                found.warnings += (each for check in checks for each in check(run))
                found.bounds.update(used_as_bounds(run))
            elif not found.first:  # An engine may clamp the operands that made the first NaN or Inf.
                found.values.update({index: value for index, value in run.operands.items() if index in found.values})
            found.first = first
    except RunError as error:
        found.failure = error
    return found


def _is_plain_activation(value: Value) -> bool:
    """The engine bugs that depend on contents concern indices, masks, NaN and Inf, so these are not worth keeping."""
    if value.nbytes < LARGE_BYTES or value.dtype != np.float32 or value.data is None:
        return False
    return bool(MASK < value.array.min() < value.array.max() < np.inf)


class InputChecker:
    """A function from a run to its result, for `map_runs`.

    In half precision, float32 carries a state of its own from run to run, so that an error which builds up shows.
    """

    def __init__(self, tick: Tick | None = None) -> None:
        self._tick = tick
        self._exact_state: CarriedState | None = None
        self._state: CarriedState | None = None

    def __call__(self, run: Run) -> InputResult:
        if run.job is None:
            return InputResult(run.number, run.name, error=str(run.error))
        with np.errstate(all="ignore"):
            return self._checked(run, run.job, self._tick or (lambda: None))

    def _checked(self, run: Run, job: Job, tick: Tick) -> InputResult:
        model, precision, sequence = job.model, job.precision, job.sequence
        exact_feed = sequence.feed(run.number, self._exact_state, self._state) if self._exact_state else job.feed
        exact_job = job.with_feed(exact_feed)
        checks: list[Check] = [degenerate_results]
        checks += [StateRestartDetector(model).findings] if len(sequence) > 1 else []
        checks += [RangeChecker(model, precision).findings] if precision else []
        last = exact = checked_run(exact_job, None, tick, checks)
        examples = examples_of(model, job.feed.values)
        unexpected = (each for case in examples for each in unexpected_outputs(model, case, exact.outputs(job)))
        first, error = _with_origin(exact, tick) or next(unexpected, None), 0.0
        engine = list(_engine_bugs(job, exact.values))
        engine_faults = [each for each in engine if each.kind is Problem.ENGINE]
        if exact.failure and not first and not engine_faults:
            if len(sequence) == 1:
                raise exact.failure
            if sequence.independent:
                return InputResult(run.number, run.name, error=str(exact.failure))
        fails_in_float32 = bool(first or exact.failure)
        if precision and first:
            first = replace(first, reason=f"{first.reason}, even in float32")
        elif precision and not exact.failure:
            last = checked_run(job, precision, tick)
            first, error = _half_precision_fault(job, precision, last, exact, tick)
        if not sequence.independent:
            if last.failure and (first or engine_faults):
                run.state = self._state or CarriedState()  # The fault is the answer, so the state passes over this run.
            else:
                self._state = run.state = last.state_after(job)
                self._exact_state = exact.state_after(exact_job) if precision else None
        return InputResult(
            run.number,
            run.name,
            first,
            engine_faults,
            [*exact.warnings, *exact.detector.masks(), *(each for each in engine if each.kind is Problem.CLAMPED)],
            frozenset(exact.bounds | exact.detector.used_as_mask),
            error,
            len(examples),
            fails_in_float32,
            job=None if sequence.independent else job,
        )


def _with_origin(run: CheckedRun, tick: Tick) -> Finding | None:
    first = run.first
    return replace(first, origin=find_origin(run.stepper, first, tick)) if first and first.op is not None else first


def _half_precision_fault(
    job: Job, precision: Precision, half: CheckedRun, exact: CheckedRun, tick: Tick
) -> tuple[Finding | None, float]:
    got, want = half.outputs(job), exact.outputs(job)
    error, worst = worst_output(got, want, precision)
    if half.first:
        return _with_origin(half, tick), error
    if half.failure:
        op = job.model.ops[half.failure.op]
        reason = f"is computed only in float32. {str(half.failure).rstrip('.')}"
        return Finding(Problem.FAILURE, (*op.writes, *op.reads, None)[0], op.index, reason), error
    if worst is not None and is_wrong(error, precision, exact.values.values()):
        return wrong_output(job.model, worst, got.get(worst), want[worst], precision), error
    return None, error


def _engine_bugs(job: Job, computed: Mapping[int, Value]) -> Iterator[Finding]:
    model = job.model
    values = {each.index: value for each in model.tensors if (value := each.stored_value())} | dict(computed)
    if not values.keys() >= model.producer.keys():  # The run left out a branch, or it ended early.
        values = job.inference.known_values() | values
    for bug in FORMATS[model.format].engine_bugs(model, values):
        if job.needed is None or bug.op in job.needed:
            op, kind = model.ops[bug.op], Problem.CLAMPED if bug.harmless else Problem.ENGINE
            yield Finding(kind, (*op.writes, *op.reads, None)[0], op.index, bug.message)
