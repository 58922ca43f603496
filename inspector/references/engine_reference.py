"""The real engine of a model's format."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import replace

from inspector.inputs.carry import has_variables
from inspector.inputs.feed import Feed
from inspector.job import Job
from inspector.references.base import FailureKind, ReferenceFailure, ReferenceRun
from inspector.references.child_reference import ChildReference
from inspector.references.driver_process import DriverOptions, DriverProcess, DriverScript
from inspector.references.dumps import driver_folder
from inspector.references.inputs import all_inputs
from runtime.errors import UsageError, unknown_name
from runtime.formats.registry import FORMATS
from runtime.model import Model
from runtime.record import DEFAULT_MEMORY, Tick
from runtime.value import Array, Value

ENGINES = {  # by format
    "mnn": DriverScript("mnn", "MNN", "MNN"),
    "onnx": DriverScript("onnxruntime", "onnxruntime", "onnxruntime"),
    "tflite": DriverScript("litert", "LiteRT", "ai-edge-litert"),
}


def engine_for(model: Model, name: str | None = None) -> DriverScript:
    by_name = {script.name: script for script in ENGINES.values()}
    if name is not None and name.lower() not in by_name:
        raise unknown_name("engine", name, by_name)
    script, kind = ENGINES.get(model.format), FORMATS[model.format].title
    if script is None:
        raise UsageError(
            f"opscope has no driver for {kind}. Run the engine's own tool with its dump turned on, and compare with "
            "the folder that it writes."
        )
    if name is not None and by_name[name.lower()] != script:
        raise UsageError(f"{by_name[name.lower()].title} cannot run {model.path.name}. Its engine is {script.title}.")
    return script


def _is_whole_file(model: Model, size: int) -> bool:
    """A model may lie only in memory, and a TFLite model may be one member of the bundle that its path names."""
    return model.path.is_file() and (model.format != "tflite" or model.path.stat().st_size == size)


class EngineProcess(DriverProcess):
    """One child runs any number of models of its format, one after another."""

    def open(self, model: Model) -> None:
        """Load a model, or load it again to reset its variables."""
        path, settings = model.path, dict(self.options.settings)
        if model.contents is not None and not _is_whole_file(model, len(model.contents)):
            path = self.folder / f"model.{model.format}"
            path.write_bytes(model.contents)
        if model.entry and model.signature is not None:
            settings["signature"] = model.signature
        self._model = model
        self.call("open", model=str(path.absolute()), settings=settings)

    def run(self, inputs: Mapping[int, Value], *, inner: bool = True, memory: int = DEFAULT_MEMORY) -> ReferenceRun:
        """Without `inner`, it makes only the plain run, and gives only the inputs and outputs."""
        with self.dump(self.named(inputs), inner=inner) as folder:
            return driver_folder.read(folder, self._model, memory)

    def named(self, inputs: Mapping[int, Value]) -> dict[str, Array]:
        return {self._model.labels[tensor]: value.array for tensor, value in inputs.items()}


class EngineReference(ChildReference):
    def __init__(self, job: Job, options: DriverOptions | None = None, name: str | None = None) -> None:
        super().__init__()
        self._job, self._options, self._script = job, options or DriverOptions(), engine_for(job.model, name)
        self.name = self._script.title
        has_later_runs = len(job.sequence) > 1 and not job.sequence.independent
        if has_later_runs and job.model.format == "mnn" and has_variables(job.model):
            raise UsageError(
                "MNN keeps Attention's cache only under its LLM runtime, so only the first run can be compared "
                "with the engine. Leave out --generate, or give --carry none."
            )

    def runs_in_child(self, feeds: Iterator[Feed], tick: Tick, memory: int) -> Generator[ReferenceRun]:
        job, notes = self._job, list[str]()
        with EngineProcess(self._script, self._options, tick) as engine:
            for count, feed in enumerate(feeds):
                is_fresh = feed.number == 0 or job.sequence.independent
                try:
                    if count == 0 or (is_fresh and has_variables(job.model)):
                        engine.open(job.model)
                    run = self._run(engine, all_inputs(job, feed), memory, notes, can_restart=is_fresh)
                except ReferenceFailure as failure:
                    failure.run = feed.number
                    raise
                self.details = [str(run.producer)]
                yield replace(run, notes=[*run.notes, *notes])

    def _run(
        self, engine: EngineProcess, inputs: Mapping[int, Value], memory: int, notes: list[str], *, can_restart: bool
    ) -> ReferenceRun:
        """Run with the inner tensors. If only reading those makes the engine fail, compare just the outputs from then
        on.
        """
        try:
            return engine.run(inputs, inner=not notes, memory=memory)
        except ReferenceFailure as failure:
            if notes or failure.kind == FailureKind.HUNG or not can_restart:
                raise
            words = " ".join(failure.last_words[-1:]) or failure.summary
        engine.open(self._job.model)
        run = engine.run(inputs, inner=False, memory=memory)
        notes.append(f"{self.name} fails if its inner tensors are read, so only its outputs are compared: {words}")
        return run
