"""Asking the engine about one candidate after another."""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from inspector.compare.run_comparison import Settings
from inspector.cut.case import written
from inspector.cut.parts import Part
from inspector.inputs.feed import Feed, Origin, OriginKind
from inspector.job import Job
from inspector.reduce.symptom import Symptom, is_same, observe
from inspector.references.engine_reference import EngineProcess
from runtime.errors import FileError, Unsupported
from runtime.model import Model
from runtime.text import plural
from runtime.value import Array, Value


@dataclass(frozen=True, slots=True, eq=False)
class TrialCut:
    """A part of the model, with whatever has been replaced in it."""

    part: Part
    inputs: Mapping[int, Value] = field(default_factory=dict)
    constants: Mapping[int, Array] = field(default_factory=dict)
    anonymous: bool = False


class Trials:
    """`values` are the tensors of the full run in opscope, so every part gets right inputs."""

    def __init__(
        self,
        model: Model,
        values: Mapping[int, Value],
        original: Symptom,
        engine: EngineProcess,
        settings: Settings,
        status: Callable[[str], None],
    ) -> None:
        self.model, self.values, self.original = model, values, original
        self._engine, self._settings, self._status = engine, settings, status
        self.count = 0
        self.stage = ""  # what the search is doing, for the status line
        self.refusal = ""  # why the last part that could not be written was refused
        self.symptom = original  # of the last candidate that failed

    def fails(self, candidate: TrialCut) -> bool:
        """Whether the engine still shows the fault."""
        self.count += 1
        size = plural(len(candidate.part.computing_ops(self.model)), "op")
        self._status(f"Trial {self.count}: {self.stage}, trying {size}")
        try:
            symptom = observe(self._engine, self._job(candidate), self._settings)
        except (Unsupported, FileError) as error:
            self.refusal = str(error)
            return False
        if symptom is None or not is_same(symptom, self.original):
            return False
        self.symptom = symptom
        return True

    def inputs(self, candidate: TrialCut) -> dict[int, Value]:
        return {index: candidate.inputs.get(index) or self.values[index] for index in candidate.part.inputs}

    def _job(self, candidate: TrialCut) -> Job:
        """Each trial has a folder of its own, since an engine may still have the last file mapped."""
        part, inputs = candidate.part, self.inputs(candidate)
        cut = part.as_cut(
            {index: self.values[index] for index in part.outputs} | inputs, candidate.constants, candidate.anonymous
        )
        shutil.rmtree(self._engine.folder / f"trial{self.count - 1}", ignore_errors=True)
        (folder := self._engine.folder / f"trial{self.count}").mkdir()
        model = written(self.model, cut, folder)
        values = dict(zip(model.inputs, inputs.values(), strict=True))
        return Job(model).with_feed(Feed(values, dict.fromkeys(values, Origin(OriginKind.GIVEN, "the full run"))))
