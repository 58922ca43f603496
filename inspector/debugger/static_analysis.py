"""What can be said of a run before making it: shapes, the ops that will fail, and the plan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

from inspector.analysis.auxiliary_ops import Auxiliary, auxiliary_ops
from inspector.analysis.costs import op_flops
from inspector.debugger.history import Moment
from inspector.job import Job
from runtime.errors import RunError
from runtime.execute import Edits
from runtime.formats.format import EngineBug
from runtime.formats.registry import FORMATS
from runtime.plan.counts import Counts
from runtime.plan.plan import Plan, Raster
from runtime.planning import for_device, make_plan
from runtime.value import Value

MAX_LOOKAHEAD = 5000  # steps spent in loops to learn shapes; the user's first `step` waits for them


@dataclass(frozen=True, eq=False)
class OpNotes:
    """What the listing says of each op besides its shapes. A run does not need these, so they are made last."""

    flops: Mapping[int, int]
    auxiliary: Mapping[int, Auxiliary]
    engine_bugs: Mapping[int, list[EngineBug]]


@dataclass(eq=False)
class StaticAnalysis:
    job: Job
    shapes: Mapping[int, Value]
    errors: Mapping[int, RunError]
    plan: Plan
    counts: Counts
    known_notes: OpNotes | None = None

    @staticmethod
    def of(job: Job, edits: Edits, pack: int, threads: int, tick: Callable[[], None]) -> StaticAnalysis:
        inference = job.inference_with(edits)
        tick()
        shapes = job.shapes(edits, tick, inference, len(job.model.ops) + MAX_LOOKAHEAD)
        tick()
        plan = make_plan(job.model, shapes, pack=pack, threads=threads, only=job.only)
        errors = {op: error for op, error in inference.errors.items() if job.needed is None or op in job.needed}
        return StaticAnalysis(job, shapes, errors, plan, Counts(plan))

    def ensure_notes(self) -> OpNotes:
        if self.known_notes is None:
            model, value_of = self.job.model, self.shapes.get
            self.known_notes = OpNotes(op_flops(model, value_of), auxiliary_ops(model, value_of), self.engine_bugs)
        return self.known_notes

    @cached_property
    def engine_bugs(self) -> Mapping[int, list[EngineBug]]:
        model, found = self.job.model, defaultdict(list)
        for bug in FORMATS[model.format].engine_bugs(model, {**self.shapes, **self.job.stepper().inputs}):
            if self.job.needed is None or bug.op in self.job.needed:
                found[bug.op].append(bug)
        return dict(found)

    def at(self, pack: int, threads: int) -> StaticAnalysis:
        plan = for_device(self.plan, pack, threads)
        return replace(self, plan=plan, counts=Counts(plan))

    @cached_property
    def commands_before(self) -> Mapping[int, int]:
        """How many commands are done when each op is reached."""
        done, before = 0, {}
        for op in (op for graph in self.job.model.graphs for op in graph.ops):
            owned = self.counts.commands_of(op)
            before[op] = owned.start if owned else done
            done = owned.stop if owned else done
        return before

    def rasters_near(self, op: int) -> list[int]:
        """The places of the rasters that an op owns, or else of the one that it is fused into."""
        fused_into = self.counts.raster_of(op)
        return [at for at, _ in self.rasters_of(op)] or ([] if fused_into is None else [fused_into])

    def rasters_of(self, op: int) -> list[tuple[int, Raster]]:
        """The rasters that an op owns, with their positions among the commands."""
        return [(at, raster) for at in self.counts.commands_of(op) if (raster := self.plan.commands[at].raster)]

    def region_at(self, op: int, regions_done: int) -> tuple[int, int] | None:
        """The raster that an op's stepping has reached, by its place among the commands, and its regions done."""
        for position, raster in self.rasters_of(op) if regions_done else ():
            if regions_done <= len(raster.regions):
                return position, regions_done
            regions_done -= len(raster.regions)
        return None

    def commands_done(self, moment: Moment, regions_done: int) -> int:
        if moment.op is None:
            return len(self.plan.commands)
        if moment.returning:
            last = (moment.op.index, *self.job.model.graphs[moment.iterations[-1][0]].ops)[-1]
            return self.commands_before[last] + len(self.counts.commands_of(last))
        if inside := self.region_at(moment.op.index, regions_done):
            raster = self.plan.commands[inside[0]].raster
            return inside[0] + (raster is not None and inside[1] == len(raster.regions))
        return self.commands_before[moment.op.index]
