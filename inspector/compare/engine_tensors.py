"""The engine's tensors under the model's names and in its shapes, for `dump --engine`."""

from collections.abc import Iterator

from inspector.compare.run_comparison import Settings, compare_run
from inspector.job import Job, Run
from inspector.references.base import Lockstep, Reference, Trust
from runtime.record import DEFAULT_MEMORY
from runtime.replay import like
from runtime.value import Value

_SETTINGS = Settings(1e-3, lambda: None, DEFAULT_MEMORY // 2)


class EngineTensors:
    """An engine fuses, renames and reorders, so its tensors are paired with the model's as in a comparison."""

    def __init__(self, engine: Reference) -> None:
        self._engine = Lockstep(engine.runs, _SETTINGS.tick, _SETTINGS.memory)
        self.notes: dict[str, None] = {}

    def __call__(self, job: Job, run: Run | None) -> Iterator[tuple[int, Value]]:
        engine = self._engine.run(job.feed)
        self.notes |= dict.fromkeys([f"These are the tensors of {engine.producer}.", *engine.notes])
        compared, tensors = compare_run(job, engine, _SETTINGS), dict(job.feed.values)
        for tensor, value in compared.sides.actual.values.items():
            if tensor not in tensors and (real := compared.reference_of(tensor)) is not None:
                tensors[tensor] = like(value, real)
        # What has another shape in the engine, or lies past an op that opscope cannot run, stays as it came.
        certain = {c.tensor: i for i, c in engine.claims.items() if c.trust is Trust.CERTAIN and c.tensor is not None}
        tensors |= {tensor: engine.record.values[entry] for tensor, entry in certain.items() if tensor not in tensors}
        if run:
            run.finish(tensors, {})
        return iter(tensors.items())

    def close(self) -> None:
        self._engine.close()
