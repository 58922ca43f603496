"""Another model file, which opscope runs itself."""

from collections.abc import Generator, Iterator, Mapping

from inspector.inputs.feed import Feed
from inspector.job import Job
from inspector.references.base import Reference, ReferenceRun
from inspector.references.inputs import reference_inputs, with_truth_values
from inspector.references.tokens import SameTokens
from runtime.execute import Stepper
from runtime.formats.registry import FORMATS
from runtime.model import Model
from runtime.record import Tick, record_run
from runtime.value import Value


class ModelReference(Reference):
    def __init__(self, job: Job, model: Model) -> None:
        self._job, self._own = job, Job(with_same_signature(model, job.model))
        self.name, self.details = model.path.name, model_details(model)

    def within_domain(self, feed: Feed) -> Feed:
        return with_truth_values(feed, self._job.model, self._own.model)

    def runs(self, feeds: Iterator[Feed], tick: Tick, memory: int) -> Generator[ReferenceRun]:
        model, variables = self._own.model, dict[int, Value]()
        same_tokens = SameTokens.if_needed(self._job, model)
        for feed in feeds:
            if same_tokens:
                own = same_tokens.feed(feed)
                record = record_run(Stepper(model, own.values, variables=own.variables), tick, memory)
                note = f"{self.name} takes other inputs, so it is given the same tokens in its own form."
                yield ReferenceRun(same_tokens.finished(record), notes=[note])
                continue
            inputs, notes = reference_inputs(self._job.with_feed(feed), model)
            stepper = Stepper(model, inputs, needed=_runnable_ops(model, inputs), variables=variables)
            record = record_run(stepper, tick, memory)
            if not self._job.sequence.independent:
                variables = dict(record.variables)
            yield ReferenceRun(record, notes=notes)


def with_same_signature(reference: Model, model: Model) -> Model:
    """The reference, set to run the signature that the model runs if it has one of that name."""
    name = model.signature
    return reference.with_signature(name) if name and name in reference.signatures else reference


def model_details(model: Model) -> list[str]:
    """What a bug report says about a model file."""
    made_by = (key for key in model.metadata if "version" in key.lower() or "producer" in key.lower())
    return [
        f"{FORMATS[model.format].title}, {len(model.ops):,} ops",
        *(f"{key}: {model.metadata[key][:80]}" for key in made_by),
    ]


def _runnable_ops(model: Model, inputs: Mapping[int, Value]) -> frozenset[int] | None:
    """The ops that these inputs suffice for; None for all of them."""
    lacking = set(model.inputs) - inputs.keys()
    if not lacking:
        return None
    skipped = set()
    for op in model.ops_of(model.entry):
        if lacking.intersection(op.reads):
            skipped.add(op.index)
            lacking.update(op.writes)
    return frozenset(range(len(model.ops))) - skipped
