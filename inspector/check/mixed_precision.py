"""A small set of ops that restores a half-precision model's outputs when they stay in float32."""

import math
import shlex
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from inspector.job import Job
from inspector.report import Block, Report, Row, Table
from runtime.errors import RunError
from runtime.execute import Stepper
from runtime.metrics import is_numeric, measure, numbers
from runtime.precision import Precision
from runtime.replay import replay
from runtime.text import Line, plural, show_number
from runtime.value import Value

GOOD_ENOUGH = {"fp16": 0.01, "bf16": 0.05}  # MNN's own tests pass at 0.01; bf16 has three bits fewer
MOST_RUNS = 120


@dataclass(frozen=True, slots=True)
class Rescue:
    precision: Precision  # as the user gave it
    ops: tuple[int, ...]  # to keep besides
    before: float  # the outputs' error
    after: float
    symptom: str  # the error before, in words
    minimal: bool  # False if the search ran out of runs

    @property
    def needed(self) -> bool:
        return self.before > GOOD_ENOUGH[self.precision.name]


def error_between(got: Value | None, want: Value) -> float:
    if got is None or got.shape != want.shape:
        return math.inf
    return measure(numbers(got), numbers(want)).unmasked if is_numeric(want) else 0.0


class _Search:
    def __init__(self, job: Job, precision: Precision, tick: Callable[[], None]) -> None:
        self.job, self.precision, self.tick = job, precision, tick
        self.runs, self.symptom = 0, ""  # of the latest run
        stepper = self._stepper(None)
        self.exact, writes = dict(stepper.inputs), Counter[int]()
        for step in stepper.steps():
            self.exact.update(step.written)
            writes.update(step.written.keys())
            tick()
        self.once = {index for index, count in writes.items() if count == 1}
        self.outputs = [index for index in job.only or job.model.outputs if index in self.exact]

    def _stepper(self, precision: Precision | None) -> Stepper:
        return Stepper(self.job.model, self.job.feed.values, needed=self.job.needed, precision=precision)

    def error(self, kept: Sequence[int]) -> float:
        self.runs += 1
        stepper = self._stepper(replace(self.precision, kept=self.precision.kept.union(kept)))
        values, wanted = dict(stepper.inputs), set(self.outputs)
        try:
            for step in stepper.steps():
                values.update((index, value) for index, value in step.written.items() if index in wanted)
                self.tick()
        except RunError:
            self.symptom = "the model cannot run to its end"
            return math.inf
        error = max((error_between(values.get(index), self.exact[index]) for index in self.outputs), default=0.0)
        if any(index not in values or values[index].shape != self.exact[index].shape for index in self.outputs):
            self.symptom = "an output has another shape"
        else:
            self.symptom = "the outputs " + (
                "hold NaN or Inf" if math.isinf(error) else f"are off by {show_number(error, 2)}"
            )
        return error

    def restores(self, kept: Sequence[int]) -> bool:
        return self.error(kept) <= GOOD_ENOUGH[self.precision.name]

    def ranked(self) -> list[int]:
        """The ops, by the error that each makes in half precision from exact operands."""
        own: Mapping[int, Value] = replay(
            self._stepper(self.precision), lambda index, _: self.exact[index] if index in self.once else None, self.tick
        )
        damage = {
            op.index: max(
                (error_between(own.get(each), self.exact[each]) for each in op.writes if each in self.exact), default=0
            )
            for op in self.job.model.ops
            if not op.declares and op.index not in self.precision.kept
        }
        return sorted(damage, key=lambda index: -damage[index])

    def fewest(self, kept: list[int], candidates: list[int]) -> list[int]:
        """QuickXplain: the candidates that are needed besides `kept`, given that all of them together suffice."""
        if len(candidates) <= 1 or self.runs >= MOST_RUNS:
            return candidates
        likelier, rest = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
        if self.restores(kept + likelier):
            return self.fewest(kept, likelier)
        rest = self.fewest(kept + likelier, rest)
        return rest if self.restores(kept + rest) else rest + self.fewest(kept + rest, likelier)


def rescue(job: Job, tick: Callable[[], None] = lambda: None) -> Rescue:
    precision = job.precision or Precision("fp16")
    with np.errstate(all="ignore"):
        search = _Search(job, precision, tick)
        before, symptom = search.error([]), search.symptom
        if before <= GOOD_ENOUGH[precision.name]:
            return Rescue(precision, (), before, before, symptom, True)
        ranked, count = search.ranked(), 1
        while count < len(ranked) and not search.restores(ranked[:count]):
            count *= 2
        ops = search.fewest([], ranked[:count])
        return Rescue(precision, tuple(sorted(ops)), before, search.error(ops), symptom, search.runs <= MOST_RUNS)


def rescue_report(job: Job, tick: Callable[[], None] = lambda: None) -> Report:
    """For the job's precision, or fp16 if it has none."""
    return described(job, rescue(job, tick))


def described(job: Job, found: Rescue) -> Report:
    model, name = job.model, found.precision.name
    ops = [model.ops[index] for index in found.ops]
    uses = Counter(op.name for op in model.ops)
    every = (model.ops[index] for index in sorted({*found.precision.kept, *found.ops}))
    keep = [op.name if op.name and uses[op.name] == 1 else f"#{op.index}" for op in every]
    blocks: list[Block] = [Line(f"In simulated {name}, {found.symptom}.", "heading")]
    if found.needed:
        blocks += [
            f"Keeping {plural(len(ops), 'op')} in float32 brings their error to {show_number(found.after, 2)}:",
            Table([">#", "op", "name"], [Row([str(op.index), op.type, op.name], op.index) for op in ops]),
            f"--precision {name} " + " ".join(f"--keep {shlex.quote(each)}" for each in keep),
        ]
    else:
        blocks.append(
            f"That is within {GOOD_ENOUGH[name]:g}, so no {'further ' * bool(keep)}op has to stay in float32."
        )
    if not found.minimal:
        blocks.append(Line(f"The search stopped after {MOST_RUNS} runs, so fewer may do.", "note"))
    data = {"name": name, "simulated": True, "output_error": found.before, "keep": keep, "error_when_kept": found.after}
    return Report(blocks, data)
