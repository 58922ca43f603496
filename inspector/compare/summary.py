"""What is kept of each run of a sequence, and the totals over them. Neither holds a tensor."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from inspector.compare.caveats import (
    Outcome,
    Remark,
    Unexercised,
    branches_not_run,
    engine_bugs,
    remarks,
    unexercised_outputs,
    unpaired_sample,
)
from inspector.compare.pair import Verdict
from inspector.compare.run_comparison import RunComparison
from runtime.metrics import class_agreement, is_class_scores, numbers, sqnr


class TensorError(NamedTuple):
    error: float = 0.0  # the largest
    scaled: float = 0.0
    signal: float = 0.0  # summed over the runs
    noise: float = 0.0

    def merged(self, other: "TensorError") -> "TensorError":
        largest = max(self.error, other.error), max(self.scaled, other.scaled)
        return TensorError(*largest, self.signal + other.signal, self.noise + other.noise)

    @property
    def sqnr(self) -> float:
        return sqnr(self.signal, self.noise)


class ClassScores(NamedTuple):
    """Sums over the rows of an output of class scores."""

    rows: int = 0
    same_top: int = 0
    divergence: float = 0.0

    def merged(self, other: "ClassScores") -> "ClassScores":
        return ClassScores(self.rows + other.rows, self.same_top + other.same_top, self.divergence + other.divergence)


class RunResult(NamedTuple):
    number: int
    name: str
    outcome: Outcome
    error: float  # the largest at an output


@dataclass(frozen=True, slots=True)
class RunSummary:
    result: RunResult
    remarks: list[Remark]
    tensors: dict[int, TensorError] = field(default_factory=dict)
    classes: dict[int, ClassScores] = field(default_factory=dict)
    unexercised: dict[int, Unexercised] | None = None  # None if the run did not take place
    branches_not_run: set[tuple[int, int]] | None = None


def summarise(run: RunComparison, reference_name: str, *, with_bugs: bool) -> RunSummary:
    """Known bugs depend mostly on shapes, so they are looked for in one run of a sequence."""
    found = list(remarks(run, reference_name))
    outcomes = {remark.outcome for remark in found}
    differs = Outcome.DIFFER in outcomes or (run.wrong is not None and unpaired_sample(run) is None)
    outcome = Outcome.DIFFER if differs else Outcome.NO_ANSWER if Outcome.NO_ANSWER in outcomes else Outcome.AGREE
    tensors = {
        tensor: TensorError(pair.measures.error, pair.error, pair.measures.signal, pair.measures.noise)
        for tensor, pair in run.pairs.items()
        if pair.verdict not in (Verdict.REWRITTEN, Verdict.TIE, Verdict.RANDOM)
    }
    error = max((tensors[tensor].scaled for tensor in run.wanted if tensor in tensors), default=math.nan)
    return RunSummary(
        RunResult(run.job.feed.number, run.job.feed.name, outcome, math.inf if run.sides.actual.failure else error),
        found + (engine_bugs(run) if with_bugs else []),
        tensors,
        _class_scores(run) if len(run.job.sequence) > 1 else {},
        unexercised_outputs(run),
        branches_not_run(run),
    )


def _class_scores(run: RunComparison) -> dict[int, ClassScores]:
    found = {}
    for tensor in (each for each in run.wanted if each not in run.job.sequence.carried.values()):
        value, want = run.sides.actual.values.get(tensor), run.reference_of(tensor)
        if value and want is not None and want.size > 1 and is_class_scores(value.real):
            same, divergence = class_agreement(numbers(value), want)
            found[tensor] = ClassScores(same.size, int(same.sum()), float(divergence.sum()))
    return found


@dataclass(eq=False)
class Totals:
    results: list[RunResult] = field(default_factory=list)
    tensors: dict[int, TensorError] = field(default_factory=dict)
    classes: dict[int, ClassScores] = field(default_factory=dict)
    remarks: dict[Remark, None] = field(default_factory=dict)  # an ordered set
    unexercised: dict[int, Unexercised] | None = None  # in every run
    branches_not_run: set[tuple[int, int]] | None = None

    def add(self, run: RunSummary) -> None:
        self.results.append(run.result)
        for tensor, error in run.tensors.items():
            self.tensors[tensor] = self.tensors.get(tensor, TensorError()).merged(error)
        for tensor, scores in run.classes.items():
            self.classes[tensor] = self.classes.get(tensor, ClassScores()).merged(scores)
        self.remarks |= dict.fromkeys(run.remarks)
        if run.unexercised is not None and run.branches_not_run is not None:
            before = run.unexercised if self.unexercised is None else self.unexercised
            self.unexercised = {tensor: each for tensor, each in before.items() if tensor in run.unexercised}
            earlier = run.branches_not_run if self.branches_not_run is None else self.branches_not_run
            self.branches_not_run = earlier & run.branches_not_run

    @property
    def wrong(self) -> list[RunResult]:
        return [each for each in self.results if each.outcome is Outcome.DIFFER]

    @property
    def worst(self) -> RunResult:
        return max(self.results, key=lambda each: -1 if math.isnan(each.error) else each.error)
