"""The results of all inputs, gathered one at a time. Of an input that is not shown, only the name is kept."""

from collections import Counter
from dataclasses import dataclass, field

from inspector.check.degenerate import DEGENERATE
from inspector.check.finding import Finding, Problem
from inspector.check.one_input import InputResult
from inspector.job import Job


@dataclass(eq=False)
class CheckSummary:
    job: Job
    checked: int = 0
    examples: int = 0
    failing: list[str] = field(default_factory=list)
    unchecked: list[tuple[str, str]] = field(default_factory=list)  # each input's name, and why
    first_failing: InputResult | None = None
    worst_in_half_precision: InputResult | None = None  # the first that fails, or else the least accurate
    model_faults: list[Finding] = field(default_factory=list)  # those that no input is needed for
    intended_inf: set[int] = field(default_factory=set)
    _engine_faults: list[Finding] = field(default_factory=list)
    _warnings: dict[object, Finding] = field(default_factory=dict)
    _complete_runs: int = 0
    _seen_in_complete_runs: Counter[object] = field(default_factory=Counter)

    def add(self, result: InputResult) -> None:
        if result.error is not None:
            self.unchecked.append((result.name, result.error))
            return
        self.checked += 1
        self.examples += result.examples
        self.intended_inf |= result.intended_inf
        if result.fault or result.engine_faults:
            self.failing.append(result.name)
            if self.first_failing is None or (result.fault and not self.first_failing.fault):
                self.first_failing = result
        known = {each.op for each in self._engine_faults}
        self._engine_faults += (each for each in result.engine_faults if each.op not in known)
        warnings = {(each.kind, each.tensor): each for each in result.warnings}
        self._warnings |= warnings.items()
        if not result.fails_in_float32:
            self._complete_runs += 1
            self._seen_in_complete_runs.update(warnings.keys())
            worst = self.worst_in_half_precision
            if worst is None or (not worst.fault and (result.fault or result.output_error > worst.output_error)):
                self.worst_in_half_precision = result

    @property
    def faults(self) -> list[Finding]:
        """The fault of the first input that has one, then the engine's bugs, then what is wrong in the file."""
        first = self.first_failing.fault if self.first_failing else None
        return [*filter(None, [first]), *self._engine_faults, *self.model_faults]

    @property
    def warnings(self) -> list[Finding]:
        """One input is enough for a warning, but a tensor is dead, constant or saturated only if it is so on all."""
        reported = {each.tensor for each in self.faults}
        reported.update(index for each in self.faults if each.origin for index in each.origin.tensors)
        return [
            each
            for key, each in self._warnings.items()
            if each.kind not in DEGENERATE or self._seen_in_complete_runs[key] == self._complete_runs
            if each.kind not in (Problem.OVERFLOW, Problem.MASK) or each.tensor not in reported
        ]
