"""The position in a run, and the ways to move it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Literal

from inspector.debugger.attention import AttentionStage, attention_stages
from inspector.debugger.breakpoints import Breakpoints
from inspector.debugger.edits import AttributeEdit, Edit, edit_table, reach, with_attributes
from inspector.debugger.expressions import Expression
from inspector.debugger.history import Moment, RunHistory
from inspector.debugger.iterations import is_stale, iteration_to_edit
from inspector.debugger.runs import RunCheckpoints, first_run
from inspector.debugger.static_analysis import StaticAnalysis
from inspector.job import Job
from runtime.display.scores import ClassNames
from runtime.display.target import Target
from runtime.errors import FileError, OpscopeError, RunError, UsageError
from runtime.graph.constants import constant_tensors
from runtime.model import Op
from runtime.record import DEFAULT_MEMORY
from runtime.value import Value

if TYPE_CHECKING:
    from inspector.analysis.times import Profile
    from inspector.changes.model_changes import ModelChanges
    from inspector.compare.comparison import Comparison

Reason = Literal["stepped", "breakpoint", "finished", "start", "failed", "interrupted"]


class Interrupted(OpscopeError):
    def __init__(self) -> None:
        super().__init__("Interrupted.")


@dataclass(frozen=True, slots=True)
class Stop:
    reason: Reason
    message: str = ""


class Debugger:
    """One thread at a time runs commands on it. A screen may read it meanwhile, and writes only `interrupt`."""

    def __init__(self, job: Job, memory: int = DEFAULT_MEMORY) -> None:
        job = first_run(job)
        self.job, self.model = job, job.model
        self.successor: Debugger | None = None  # After `reload`, a front end goes on with this one.
        self.interrupt = threading.Event()
        self.history = RunHistory(job.stepper(), memory, self.tick)
        self.time = 0
        self._steps_inside = 0  # the next op: its attention stages, then the regions of its rasters
        self.breakpoints = Breakpoints(job.model)
        self.displays: dict[int, Expression] = {}
        self.edits: list[Edit | AttributeEdit] = []
        self.class_names: ClassNames | None = None  # from --labels
        self.failure: RunError | None = None  # of the next op
        self.pack, self.threads = 4, 1
        self.comparison: Comparison | None = None
        self.changes: ModelChanges | None = None  # since an older file
        self.profile: Profile | None = None
        self.focus = Target(self.op.index if self.op else None)  # what the last stop or `list` was about
        self.known_analysis: StaticAnalysis | None = None  # None until it has been computed
        self._analysis_lock = threading.Lock()
        self._at_fresh_start = True
        self._compared_edits: tuple[Edit | AttributeEdit, ...] = ()  # those that the comparison was made with
        self._stages: tuple[AttentionStage, ...] = ()  # of the next op, while `step` is inside it
        self._checkpoints = RunCheckpoints()

    @property
    def moment(self) -> Moment:
        return self.history.moments[self.time]

    @property
    def op(self) -> Op | None:
        return self.moment.op

    @property
    def whole_job(self) -> Job:
        """The job of all the runs, where `job` is that of the present one."""
        return replace(self.job, chosen_feed=None) if len(self.job.sequence) > 1 else self.job

    @cached_property
    def constant_tensors(self) -> frozenset[int]:
        return constant_tensors(self.model)

    @property
    def analysis(self) -> StaticAnalysis:
        return self.ensure_analysis()

    def ensure_analysis(self) -> StaticAnalysis:
        with self._planning():
            if self.known_analysis is None:
                self.known_analysis = StaticAnalysis.of(
                    self.job, edit_table(self.edits), self.pack, self.threads, self.tick
                )
            return self.known_analysis

    @contextmanager
    def _planning(self) -> Iterator[None]:
        """Wait for whichever thread is making the plan, unless the user interrupts."""
        while not self._analysis_lock.acquire(timeout=0.05):
            self.tick()
        try:
            yield
        finally:
            self._analysis_lock.release()

    @property
    def valid_comparison(self) -> Comparison | None:
        """The last comparison, if it still describes this run. Its errors are shown beside the tensors."""
        comparison = None if tuple(self.edits) != self._compared_edits else self.comparison
        return comparison if comparison and comparison.job.feed.number == self.job.feed.number else None

    def tick(self) -> None:
        if self.interrupt.is_set():
            raise Interrupted

    def has_value(self, tensor: int) -> bool:
        history = self.history
        return history.written_at(tensor, self.time) is not None or history.stepper.given(tensor) is not None

    def is_current(self, tensor: int) -> bool:
        """Whether it has a value that is not left over from an earlier iteration of a loop that is still running."""
        return self.has_value(tensor) and not is_stale(self.history, self.time, tensor)

    def value(self, tensor: int) -> Value | None:
        """Any tensor computed so far, released or not."""
        return self.history.value(tensor, self.time)

    def read(self, tensor: int) -> Value:
        if (value := self.value(tensor)) is not None:
            return value
        name, producer = self.model.labels[tensor], self.model.producer.get(tensor)
        if producer is None or (self.job.needed is not None and producer not in self.job.needed):
            raise UsageError(f"Tensor {name!r} has no value at this point of the run.")
        raise UsageError(f"Tensor {name!r} is not computed yet. `advance #{producer}` runs through its op.")

    def problem(self, op: Op) -> str:
        """Why an op has failed or is going to fail; empty if no fault is known."""
        analysis, failure = self.known_analysis, self.failure
        if failure and failure.op == op.index:
            return str(failure)
        if not op.supported:
            return f"It cannot run: {op.problem or f'opscope does not support {op.type}'}."
        return str(analysis.errors.get(op.index, "")) if analysis else ""

    def shown_tensor(self, target: Target) -> int | None:
        """The tensor that stands for a selection: an op's result, or until there is one, what the op will read."""
        if target.op is None or target.tensor is not None:
            return target.tensor
        op = self.model.ops[target.op]
        operands = sorted(op.reads, key=lambda index: self.model.tensors[index].data is not None)
        candidates = (*op.writes, *operands[:1])
        return next(filter(self.is_current, candidates), candidates[0] if candidates else None)

    def region(self) -> tuple[int, int] | None:
        """Within a raster: its place among the commands, and how many of its regions are done."""
        analysis, op = self.known_analysis, self.op
        return analysis.region_at(op.index, self.regions_done) if analysis and op else None

    def next(self, direction: int = 1, skipped: frozenset[int] = frozenset()) -> Stop:
        """Run one op. The `skipped` ops run too, but the run does not stop before them."""
        if direction < 0 and self._steps_inside:
            self._steps_inside = 0
            return Stop("stepped")
        depth = self.moment.depth

        def arrived(now: Moment) -> bool:
            return now.depth <= depth and not (now.op and now.op.index in skipped)

        starts_on_skipped = direction > 0 and not arrived(self.moment)
        stop = self._move(direction, arrived, skipped)
        return self._move(direction, arrived, skipped) if starts_on_skipped and stop.reason == "stepped" else stop

    @property
    def stage(self) -> AttentionStage | None:
        """What `step` has reached inside a fused attention op."""
        stages, done = self._stages, self._steps_inside
        return stages[done - 1] if 0 < done <= len(stages) else None

    @property
    def regions_done(self) -> int:
        """How many regions of the next op's rasters have been stepped through."""
        return max(self._steps_inside - len(self._stages), 0)

    def attention(self) -> tuple[AttentionStage, ...]:
        """The scores and probabilities of the next op, if it is a fused attention op."""
        if self.op is None or self.moment.returning:
            return ()
        value_of = partial(self.history.stepper.lookup, self.history.state(self.time))
        return attention_stages(self.model, self.op, value_of, self.job.precision)

    def step(self, direction: int = 1) -> Stop:
        if not self._steps_inside:
            self._stages = self.attention() if direction > 0 else ()
        if self.op and 0 <= self._steps_inside + direction <= len(self._stages) + self._region_count():
            self._steps_inside += direction
            self.focus = Target(self.op.index)
            return Stop("stepped")
        stop = self._move(direction, lambda _: True)
        if direction < 0 and stop.reason == "stepped":
            self._stages = self.attention()
            self._steps_inside = len(self._stages) + self._region_count()
        return stop

    def finish(self) -> Stop:
        start = self.moment
        if start.depth > 1:
            return self._move(1, lambda moment: moment.depth < start.depth)
        if not self.model.graphs[start.iterations[0][0]].tail_calls:
            raise UsageError("This op is in no subgraph and no module. `continue` runs to the end.")
        return self._move(1, lambda moment: moment.iterations != start.iterations)

    def resume(self, direction: int = 1) -> Stop:
        """With a breakpoint or watch to look for, or from the edge of a run, this goes on through the sequence."""
        searching = any(each.enabled for each in self.breakpoints.all.values())
        at_edge = self.op is None if direction > 0 else self.time == 0
        stop, skipped = self._resume_within_run(direction), []
        number = self.job.feed.number + direction
        while stop.reason in ("finished", "start") and (searching or at_edge) and 0 <= number < len(self.job.sequence):
            try:
                self.choose_run(number)
                stop, at_edge = self.run_to(None) if direction < 0 else Stop("finished"), False
                if stop.reason == "finished":
                    stop = (direction < 0 and self._breakpoint()) or self._resume_within_run(direction)
            except Interrupted:
                return Stop("interrupted", "Interrupted.")
            except (FileError, UsageError) as error:
                skipped.append(f"Run {number} was skipped: {error}")
                if not self.job.sequence.independent:
                    break
            number += direction
        more = [f"So were {len(skipped) - 1:,} more."] * (len(skipped) > 1)
        return replace(stop, message=" ".join([stop.message, *skipped[:1], *more]).strip())

    def _resume_within_run(self, direction: int) -> Stop:
        # As when gdb starts a program, a breakpoint on the very first op counts.
        if direction > 0 and self._at_fresh_start and (stop := self._breakpoint()):
            self._at_fresh_start = False
            return stop
        return self._move(direction, lambda _: False)

    def until(self, ops: frozenset[int]) -> Stop:
        """Run to just before one of these ops. If none of them will run again, go back to the last that did."""

        def there(moment: Moment) -> bool:
            return moment.op is not None and moment.op.index in ops and not moment.returning

        if self.job.needed is not None and ops.isdisjoint(self.job.needed):
            raise UsageError("That op does not run, since --only does not need it.")
        passed = [time for time in range(self.time + 1) if there(self.history.moments[time])]
        in_entry = all(self.model.graph_of.get(op) == self.model.entry for op in ops)
        stop = Stop("finished") if in_entry and len(passed) == len(ops) else self._move(1, there)
        if stop.reason == "finished" and passed:
            self.seek(passed[-1])
            return Stop("stepped")
        if stop.reason == "stepped" and self.op:
            self.focus = Target(self.op.index)
        return stop

    def restart(self) -> Stop:
        self.seek(0)
        self._at_fresh_start = True
        return Stop("start")

    def seek(self, time: int) -> None:
        self.history.moment(time)
        self.time, self._steps_inside, self.failure = time, 0, None
        self.focus = Target(self.op.index) if self.op else self.focus

    def edit(self, tensor: int, value: Value, text: str) -> Edit:
        if self.model.tensors[tensor].variable and self.history.written_at(tensor, self.time) is not None:
            raise UsageError(f"The variable {self.model.labels[tensor]!r} can be set only before an op writes to it.")
        stands_in = self.failure is not None and self.model.producer.get(tensor) == self.failure.op
        edit = Edit(tensor, value, None if stands_in else iteration_to_edit(self.history, self.time, tensor), text)
        self.edits.append(edit)
        self._invalidate(edit)
        return edit

    def edit_attributes(self, edit: AttributeEdit) -> None:
        self.edits.append(edit)
        self._invalidate(edit)

    def undo(self) -> Edit | AttributeEdit:
        if not self.edits:
            raise UsageError("There is no edit to undo.")
        edit = self.edits.pop()
        self._invalidate(edit)
        return edit

    def compare_with(self, comparison: Comparison) -> None:
        """Adopt a comparison and its job, whose ops carry the reference's modules.

        If that job has other inputs, the run starts again on those.
        """
        job, time, focus = comparison.job, self.time, self.focus
        if job is not self.job:
            same_inputs = job.options is self.job.options and job.feed.number == self.job.feed.number
            self._checkpoints.clear()
            self._start_on(job)
            if same_inputs and self.run_to(time).reason in ("stepped", "finished"):
                self.focus = focus
        self.comparison, self._compared_edits = comparison, tuple(self.edits)

    def choose_run(self, number: int) -> None:
        """Go to the start of another run of the job's sequence."""
        job, current = self.job, self.job.feed.number
        if number == current:
            self.restart()
            return
        if self.op is None and number > current and not job.sequence.independent:
            outputs = {tensor: self.read(tensor) for tensor in job.sequence.outputs}
            variables = self.history.state(self.time).variables
            self._checkpoints.keep(current + 1, job.sequence.state_after(job.feed, outputs, variables))
        self._start_on(self._checkpoints.job_of(job, number, edit_table(self.edits), self.tick))

    def run_to(self, time: int | None) -> Stop:
        """Run forwards to a time, or to the end of this run, ignoring breakpoints."""
        if time is not None and time <= self.time:
            return Stop("stepped")
        return self._move(1, lambda _: self.time == time, stops=False)

    def _start_on(self, job: Job) -> None:
        stepper = job.stepper(edit_table(self.edits))
        with self._planning():
            self.job, self.model, self.known_analysis = job, job.model, None
        self.breakpoints.model = job.model
        self.restart()
        self.history.rewrite(stepper, 0)

    def replan(self, pack: int, threads: int) -> None:
        with self._planning():
            self.pack, self.threads = pack, threads
            self.known_analysis = self.known_analysis.at(pack, threads) if self.known_analysis else None

    def _invalidate(self, edit: Edit | AttributeEdit) -> None:
        """Forget what depended on a tensor. The position goes back to the first op that read it, if that has run."""
        valid, first_read = reach(edit, self.history)
        goal, self.time = min(self.time, first_read), min(self.time, valid)
        self._steps_inside, self.failure = 0, None
        self._checkpoints.clear()
        with self._analysis_lock:
            if isinstance(edit, AttributeEdit):
                self.job = with_attributes(self.job, edit.after if edit in self.edits else edit.before)
                self.model = self.job.model
            self.known_analysis = None
        self.history.rewrite(self.job.stepper(edit_table(self.edits)), valid)
        try:
            self.seek(goal)
        except RunError as error:  # the edit that was undone had stood in for an op that cannot run
            self.seek(len(self.history.moments) - 1)
            self.failure = error

    def _region_count(self) -> int:
        if self.op is None or self.moment.returning:
            return 0
        return sum(len(raster.regions) for _, raster in self.analysis.rasters_of(self.op.index))

    def _move(
        self,
        direction: int,
        arrived: Callable[[Moment], bool],
        skipped: frozenset[int] = frozenset(),
        *,
        stops: bool = True,
    ) -> Stop:
        self._steps_inside, self.failure, self._at_fresh_start = 0, None, False
        try:
            while self.op is not None if direction > 0 else self.time > 0:
                self.tick()
                ran = self.op if direction > 0 else None
                moment = self.history.moment(self.time + direction)
                self.time += direction
                # After a step forwards the result is what the user wants to see, unless it went into a subgraph.
                entered = moment.iterations != self.history.moments[self.time - direction].iterations
                shown = ran if ran and not (entered and moment.op and moment.depth > 1) else moment.op or ran
                if shown and shown.index not in skipped:
                    self.focus = Target(shown.index)
                if stops and (stop := self._breakpoint()):
                    return stop
                if moment.op is not None and arrived(moment):
                    return Stop("stepped")
        except Interrupted:
            return Stop("interrupted", "Interrupted.")
        except RunError as error:
            self.failure, self.focus = error, Target(error.op)
            return Stop("failed", str(error))
        return Stop("finished" if direction > 0 else "start")

    def _breakpoint(self) -> Stop | None:
        found = self.breakpoints.hits(self.history, self.time)
        if not found:
            return None
        self.focus = Target(found[0][1].op.index, found[0][1].tensor)
        return Stop(
            "breakpoint", " ".join(f"{each.title} at {hit.op.title}. {hit.remark}".strip() for each, hit in found)
        )
