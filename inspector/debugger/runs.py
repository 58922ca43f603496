"""Reaching any run of a sequence: an input of a data set, a frame of a recording, or a decoding step."""

from collections.abc import Callable

from inspector.inputs.sequence import CarriedState
from inspector.job import Job
from runtime.errors import UsageError
from runtime.execute import Edits

MAX_CHECKPOINTS = 16


def first_run(job: Job) -> Job:
    """The job of the first run whose input can be read, unless the job is of one run already."""
    if job.chosen_feed or len(job.sequence) == 1:
        return job
    return next((run.job for run in job.runs() if run.job), job)


class RunCheckpoints:
    """Where runs carry state, a run is reached from the nearest earlier one whose state was kept."""

    def __init__(self) -> None:
        self._states: dict[int, CarriedState] = {}  # what each run starts from

    def clear(self) -> None:
        self._states.clear()

    def keep(self, number: int, state: CarriedState) -> None:
        """Keep a run's state. Over the limit, states are dropped so that the rest get sparser away from this run."""
        self._states[number] = state
        if len(self._states) > MAX_CHECKPOINTS:
            others = (each for each in self._states if each != number)
            del self._states[min(others, key=lambda each: (each & -each) / abs(number - each))]

    def job_of(self, job: Job, number: int, edits: Edits, tick: Callable[[], None]) -> Job:
        """`job` is that of any run of the sequence."""
        if not 0 <= number < len(job.sequence):
            last = len(job.sequence) - 1
            known = (
                f"they go from 0 to {last}" if last else "there is only one. A folder, --runs or --generate gives more"
            )
            raise UsageError(f"There is no run {number}: {known}.")
        start = (
            number if job.sequence.independent else max((each for each in self._states if each <= number), default=0)
        )
        state = self._states.get(start)
        for earlier in range(start, number):
            if passed := job.run(earlier, state).job:
                self.keep(earlier + 1, state := passed.final_state(edits, tick))
        run = job.run(number, state)
        if run.job is None:
            raise run.error or UsageError(f"Run {number} has no input.")
        return run.job
