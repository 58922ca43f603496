"""A short list of modules or ops that restores a half-precision model's outputs when they stay in float32.

The search tries whole families of modules first, such as every `layers.*.input_layernorm`. It goes on to single
modules and then to ops only while the answer stays short, so the number of runs hardly depends on the model's depth.
"""

import math
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np

from inspector.check.nonfinite import NonFiniteDetector
from inspector.check.one_input import checked_run, stepper_in
from inspector.check.op_runs import op_runs
from inspector.check.outputs import worst_output
from inspector.job import Job
from inspector.report import Block, Report
from runtime.errors import OpscopeError, RunError
from runtime.graph.selection import summarise_ops
from runtime.grouping import grouped
from runtime.metrics import FLOOR, MASK, is_numeric, numbers
from runtime.model import Model
from runtime.patterns import repeat_key
from runtime.precision import Precision
from runtime.record import Tick
from runtime.text import Line, plural, show_number
from runtime.value import Value

Group: TypeAlias = tuple[int, ...]  # ops that are kept or rounded together
Progress: TypeAlias = Callable[[str], None]

TARGET_ERROR = {"fp16": 0.01, "bf16": 0.05}  # MNN's own tests pass at 0.01, and bf16 has three bits fewer
MAX_RUNS = 120
MAX_PARTS = 12  # a list is split into its modules or ops only if this many of them are enough
MAX_NAMED = 6


class FailsInFloat32(OpscopeError):
    """No list of ops to keep in float32 can help on this input."""


@dataclass(frozen=True, slots=True)
class KeepList:
    precision: Precision  # as the user gave it
    ops: tuple[int, ...]  # to keep in addition to the user's
    before: float  # the outputs' error without them
    after: float
    symptom: str  # what happens without them, in words
    runs: int

    @property
    def needed(self) -> bool:
        return bool(self.ops)

    def patterns(self, model: Model) -> list[str]:
        return summarise_ops(model, {*self.precision.kept, *self.ops})

    def data(self, model: Model) -> dict[str, Any]:
        name, errors = self.precision.name, {"output_error": self.before, "error_when_kept": self.after}
        return {"name": name, "simulated": True, "keep": self.patterns(model), "runs": self.runs, **errors}


class KeepSearch:
    """The search on one input."""

    @np.errstate(all="ignore")
    def __init__(self, job: Job, precision: Precision, tick: Tick, progress: Progress | None = None) -> None:
        self.precision, self._given = precision.for_many_runs(), precision
        self._job, self._tick, self._progress = job, tick, progress
        self._errors: dict[frozenset[int], float] = {}
        stepper = stepper_in(job, None)
        self._exact, self._writes = dict(stepper.inputs), Counter[int]()
        detector = NonFiniteDetector(job.model, None)
        fault = detector.in_inputs(stepper.inputs)
        for run in op_runs(stepper, tick):
            self._exact.update(run.results)
            self._writes.update(run.results.keys())
            fault = fault or detector.in_results(run)
        if fault and fault.tensor is not None:
            raise FailsInFloat32(f"Even in float32, {job.model.labels[fault.tensor]!r} {fault.reason}.")
        self.outputs = {index: self._exact[index] for index in job.only or job.model.outputs if index in self._exact}

    def _keeping(self, ops: Iterable[int]) -> Precision:
        return replace(self.precision, kept=self.precision.kept.union(ops))

    @np.errstate(all="ignore")
    def search(self) -> KeepList:
        run = checked_run(self._job, self.precision, self._tick)
        got = run.outputs(self._job)
        before, worst = worst_output(got, self.outputs, self.precision)
        if run.failure:
            symptom = "the model cannot run to its end"
        elif worst is not None and (worst not in got or got[worst].shape != self.outputs[worst].shape):
            symptom = "an output has another shape"
        else:
            symptom = "the outputs " + (
                "hold NaN or Inf" if math.isinf(before) else f"are off by {show_number(before, 2)}"
            )
        self._errors[frozenset()] = math.inf if run.first or run.failure else before
        ops = () if self._restores([]) else tuple(sorted(chain(*self._short_list())))
        return KeepList(self._given, ops, before, self.error(ops), symptom, len(self._errors))

    @np.errstate(all="ignore")
    def error(self, kept: Iterable[int]) -> float:
        """The outputs' error when these ops stay in float32. It is infinite as soon as `check` would find a fault."""
        if (key := frozenset(kept)) not in self._errors:
            if self._progress:
                self._progress(f"Searching: run {len(self._errors) + 1} keeps {plural(len(key), 'op')} in float32")
            self._errors[key] = self._tried(self._keeping(key))
        return self._errors[key]

    def _tried(self, precision: Precision) -> float:
        stepper, detector = stepper_in(self._job, precision), NonFiniteDetector(self._job.model, precision)
        detector.in_inputs(stepper.inputs)
        got = dict(stepper.inputs)
        try:
            for run in op_runs(stepper, self._tick):
                if detector.in_results(run):
                    return math.inf
                got.update((index, value) for index, value in run.results.items() if index in self.outputs)
        except RunError:
            return math.inf
        return worst_output(got, self.outputs, self.precision)[0]

    def _restores(self, groups: Sequence[Group]) -> bool:
        return self.error(chain(*groups)) <= TARGET_ERROR[self.precision.name]

    @cached_property
    def own_errors(self) -> Mapping[int, float]:
        """For each op that is not kept yet, the error that it makes in half precision from exact operands."""
        exact, errors = self._exact, dict[int, float]()
        stepper = stepper_in(self._job, self.precision)
        stepper = stepper.substituting(lambda index, _: exact[index] if self._writes[index] == 1 else None)
        try:
            with np.errstate(all="ignore"):
                for step in stepper.steps():
                    self._tick()
                    own = (_own_error(value, exact[index]) for index, value in step.written.items() if index in exact)
                    errors[step.op.index] = max(own, default=0.0)
        except RunError as failure:
            errors[failure.op] = math.inf
        ops = (op for op in self._job.model.ops if not op.declares and op.index not in self.precision.kept)
        return {op.index: errors.get(op.index, 0.0) for op in ops}

    def families(self) -> list[Group]:
        """The ops by their module without its layer numbers, the likeliest causes first."""
        ops = self._job.model.ops
        return self._worst_groups(self.own_errors, lambda index: repeat_key(ops[index].scope) or index)

    def _worst_groups(self, ops: Iterable[int], key: Callable[[int], Hashable]) -> list[Group]:
        groups = grouped((key(index), index) for index in sorted(ops, key=lambda index: -self.own_errors[index]))
        return list(map(tuple, groups.values()))

    def _short_list(self) -> list[Group]:
        families, ops = self.families(), self._job.model.ops
        count = min(max(sum(math.isinf(self.own_errors[each[0]]) for each in families), 1), MAX_PARTS)
        while count < len(families) and not self._restores(families[:count]):
            count *= 2
        kept = self._fewest([], families[:count])
        keys: tuple[Callable[[int], Hashable], ...] = (lambda index: ops[index].scope or index, lambda index: index)
        for key in keys:
            parts = self._worst_groups(chain(*kept), key)
            if len(parts) > len(kept):
                must_stay = sum(math.isinf(self.own_errors[each[0]]) for each in parts)
                if must_stay > MAX_PARTS or not self._restores(parts[:MAX_PARTS]):
                    break
                kept = self._fewest([], parts[:MAX_PARTS])
        return kept

    def _fewest(self, kept: list[Group], candidates: list[Group]) -> list[Group]:
        """QuickXplain: the candidates that are needed besides `kept`, given that all of them together suffice."""
        if len(candidates) <= 1 or len(self._errors) >= MAX_RUNS:
            return candidates
        likelier, rest = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        if self._restores(kept + likelier):
            return self._fewest(kept, likelier)
        rest = self._fewest(kept + likelier, rest)
        return rest if self._restores(kept + rest) else rest + self._fewest(kept + rest, likelier)


def _own_error(got: Value, want: Value) -> float:
    """A cheap measure, since it is taken of every tensor. It leaves out masks."""
    if got.shape != want.shape:
        return math.inf
    if not is_numeric(want) or not want.size:
        return 0.0
    half, exact = numbers(got), numbers(want)
    shown = (half > MASK) | (exact > 100 * MASK)
    error = np.abs(half - exact).max(initial=0, where=shown) / np.abs(exact).max(initial=FLOOR, where=shown)
    return float(error) if np.isfinite(error) else math.inf


def find_keep_list(job: Job, tick: Tick = lambda: None, progress: Progress | None = None) -> KeepList:
    """For the job's present input and its precision, or fp16 if it has none."""
    return KeepSearch(job, job.precision or Precision("fp16"), tick, progress).search()


def keep_options(patterns: Collection[str]) -> str:
    return " ".join(f"--keep {shlex.quote(each)}" for each in patterns)


def keep_report(model: Model, found: KeepList) -> Report:
    name, data = found.precision.name, found.data(model)
    blocks: list[Block] = [Line(f"In simulated {name}, {found.symptom}.", "heading")]
    if found.needed:
        added = summarise_ops(model, found.ops)
        listed = ", ".join(added[:MAX_NAMED]) + f" and {len(added) - MAX_NAMED:,} more" * (len(added) > MAX_NAMED)
        count = plural(len(found.ops), "op")
        blocks += [
            Line(
                f"Keeping {count} in float32 brings their error to {show_number(found.after, 2)}: {listed}.",
                "",
                found.ops[0],
            ),
            f"--precision {name} {keep_options(data['keep'])}",
        ]
    else:
        further = "further " * bool(found.precision.kept)
        blocks.append(f"That is within {TARGET_ERROR[name]:g}, so no {further}op has to stay in float32.")
    if found.runs >= MAX_RUNS:
        blocks.append(Line(f"The search stopped after {MAX_RUNS} runs, so a shorter list may exist.", "note"))
    return Report(blocks, data)
