"""What goes wrong in the engine, and whether two models show the same thing."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import SequenceMatcher

from inspector.compare.caveats import unpaired_sample
from inspector.compare.run_comparison import RunComparison, Settings, compare_run
from inspector.job import Job
from inspector.references.base import FailureKind, Producer, ReferenceFailure
from inspector.references.engine_reference import EngineProcess

# A smaller model may show less of an error, but one so much smaller has another cause, such as rounding.
SMALLEST_SHARE = 0.01
SAME_WORDS = 0.6  # of two error messages, which also hold names, numbers and paths


@dataclass(frozen=True, slots=True, eq=False)
class WrongResults:
    run: RunComparison
    errors: Mapping[int, float]  # of the outputs that differ, by the measure that decides in `diff`

    @property
    def error(self) -> float:
        return max(self.errors.values())

    @property
    def producer(self) -> Producer | None:
        return self.run.reference_run.producer


Symptom = WrongResults | ReferenceFailure


def observe(engine: EngineProcess, job: Job, settings: Settings) -> Symptom | None:
    """What goes wrong in the engine, if anything does.

    The run that reads only the outputs decides, since that is what an app sees. A second run reads the inner tensors,
    to rule out ties and rounding.
    """
    inputs = job.feed.values
    try:
        engine.open(job.model)
        plain = engine.run(inputs, inner=False, memory=settings.memory)
    except ReferenceFailure as failure:
        return failure
    if (found := _wrong_results(compare_run(job, plain, settings))) is None:
        return None
    try:
        engine.open(job.model)
        return _wrong_results(compare_run(job, engine.run(inputs, memory=settings.memory), settings))
    except ReferenceFailure:  # Some models fail only when their inner tensors are read.
        return found


def _wrong_results(run: RunComparison) -> WrongResults | None:
    errors = {tensor: pair.error for tensor in run.wanted if (pair := run.pairs.get(tensor)) and pair.differs}
    is_proven = errors and run.wrong is not None and run.drift is None and unpaired_sample(run) is None
    return WrongResults(run, errors) if is_proven else None


def is_same(symptom: Symptom | None, original: Symptom) -> bool:
    if isinstance(original, WrongResults):
        return isinstance(symptom, WrongResults) and symptom.error >= SMALLEST_SHARE * min(original.error, 1)
    if not isinstance(symptom, ReferenceFailure) or symptom.summary != original.summary:
        return False
    return (
        original.kind != FailureKind.REFUSED
        or SequenceMatcher(None, _words(symptom), _words(original)).ratio() >= SAME_WORDS
    )


def _words(failure: ReferenceFailure) -> list[str]:
    return re.findall(r"(?<![\w/\\.-])[A-Za-z]+(?![\w/\\-])", " ".join(failure.last_words))
