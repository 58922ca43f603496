"""Passes over the data set. Each adds up one quality for each trial, so memory does not grow with the inputs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from operator import add
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from inspector.check.mixed_precision import Progress
from inspector.job import Job, Run
from inspector.parallel import map_runs
from inspector.sensitivity.quality import Quality
from runtime.errors import OpscopeError, UsageError

if TYPE_CHECKING:
    from concurrent.futures import Executor

Trials: TypeAlias = Callable[[Job, Progress], list[Quality]]  # on one input; it must pickle for an executor


@dataclass(eq=False)
class DataSet:
    job: Job
    executor: Executor | None = None
    progress: Progress = lambda message: None
    skipped: dict[str, str] = field(default_factory=dict)  # why each input that was left out cannot be used
    passes: int = 0

    def first_job(self) -> Job:
        for run in self.job.runs():
            if run.job:
                return run.job
            self.skipped[run.name] = str(run.error)
        raise self.no_usable_input()

    def measure(self, trials: Trials) -> list[Quality]:
        self.passes += 1
        totals: list[Quality] | None = None
        where = f"Pass {self.passes}, input {{:,}} of {len(self.job.sequence):,}"
        function = partial(_on_run, trials, where, None if self.executor else self.progress)
        for done, (name, result) in enumerate(map_runs(self.job, function, self.executor), 1):
            self.progress(where.format(done))
            if isinstance(result, str):
                self.skipped[name] = result
            elif name not in self.skipped:
                totals = result if totals is None else list(map(add, totals, result))
        if totals is None:
            raise self.no_usable_input()
        return totals

    def no_usable_input(self) -> UsageError:
        name, error = next(iter(self.skipped.items()))
        return UsageError(f"No input can be used. {name}: {error}")


def _on_run(trials: Trials, where: str, progress: Progress | None, run: Run) -> tuple[str, list[Quality] | str]:
    def report(message: str) -> None:
        if progress:
            progress(f"{where.format(run.number + 1)}: {message}")

    if run.job is None:
        return run.name, str(run.error)
    try:
        with np.errstate(all="ignore"):
            return run.name, trials(run.job, report)
    except OpscopeError as error:
        return run.name, str(error)
