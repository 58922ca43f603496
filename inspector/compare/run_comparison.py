"""Comparing one run of the model with one run of the reference."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count

import numpy as np

from inspector.compare.benign_differences import is_another_sample, is_tie
from inspector.compare.localize import Fault, localize
from inspector.compare.match import match
from inspector.compare.pair import Pair, Pairs, Sides, Verdict
from inspector.compare.verdict import judge
from inspector.job import Job
from inspector.references.base import ReferenceRun
from runtime.execute import Edits
from runtime.record import Tick, record_run
from runtime.replay import like
from runtime.value import Array

MAX_TIES = 16  # Each costs another run.


@dataclass(frozen=True, slots=True)
class Settings:
    tolerance: float
    tick: Tick
    memory: int  # for the tensors of one side
    edits: Edits | None = None


@dataclass(frozen=True, eq=False)
class RunComparison:
    job: Job
    sides: Sides
    pairs: Pairs  # in the model's order
    wrong: Pair | None  # the first pair that is proven wrong, before any search for an earlier one
    drift: Pairs | None  # each op's own error, if none is at fault but together they spoil an output
    reference_run: ReferenceRun
    fault: Fault | None = None  # `localized` sets it

    @property
    def wanted(self) -> tuple[int, ...]:
        """The tensors that count as outputs."""
        return self.job.only or self.job.model.outputs

    @property
    def has_narrow_types(self) -> bool:
        """Whether either side computes in quantised or 16-bit numbers, real or simulated."""
        return bool(self.job.precision) or self.sides.is_quantised or self.sides.has_half_precision

    def localized(self, tick: Tick, known_bugs: Container[int | None] = ()) -> "RunComparison":
        """An op in `known_bugs` is the likeliest of a range that holds it."""
        with np.errstate(all="ignore"):
            pairs, fault = localize(self.sides, self.pairs, self.wrong, self.drift is not None, tick)
        if fault and (buggy := [each for each in fault.suspects if self.sides.actual.ops[each].index in known_bugs]):
            fault = replace(fault, likeliest=buggy[0], repair=None)
        return replace(self, pairs=pairs, fault=fault)

    def reference_of(self, tensor: int) -> Array | None:
        """The reference's real values, in the shape of the model's tensor."""
        pair = self.pairs.get(tensor)
        return self.sides.aligned_reference(pair) if pair and pair.verdict is not Verdict.REWRITTEN else None

    @cached_property
    def unpaired(self) -> Mapping[str, Sequence[str]]:
        """Names, by side. Constants, shapes and mere copies of a paired tensor are left out."""
        actual, expected = self.sides.actual, self.sides.expected
        claims = self.reference_run.claims
        repeats = (entry for entry, claim in claims.items() if claim.tensor in self.pairs)
        paired = {
            "model": (actual, {actual.origin[tensor] for tensor in self.pairs}),
            "reference": (expected, {*repeats, *(expected.origin[pair.reference] for pair in self.pairs.values())}),
        }
        return {
            side: [record.labels[each] for each in record.copies if record.varies(each) and each not in origins]
            for side, (record, origins) in paired.items()
        }


@np.errstate(all="ignore")
def compare_run(job: Job, reference: ReferenceRun, settings: Settings) -> RunComparison:
    """At a tie or a random sample, the model runs again with the reference's choice, to check the rest."""
    wanted, benign = job.only or job.model.outputs, Pairs()
    edits = {tensor: dict(when) for tensor, when in (settings.edits or {}).items()}
    carried = frozenset(job.sequence.carried if job.feed.number else ())
    for attempt in count():
        actual = record_run(job.stepper(edits), settings.tick, settings.memory)
        sides = Sides(actual, reference.record, settings.tolerance, carried)
        pairs = match(sides, reference.claims, wanted)
        found = _ties_and_samples(sides, pairs, {*benign, *actual.repeated})
        if not found or attempt == MAX_TIES:
            break
        for pair in found:
            choice = sides.aligned_reference(pair)
            assert choice is not None
            benign[pair.tensor], edits[pair.tensor] = pair, {None: like(actual.values[pair.tensor], choice)}
    judgement = judge(sides, pairs, wanted, by_engine=reference.by_engine)
    merged = {tensor: benign.get(tensor, pair) for tensor, pair in judgement.pairs.items()}
    return RunComparison(job, sides, merged, judgement.wrong, judgement.drift, reference)


def _ties_and_samples(sides: Sides, pairs: Pairs, skipped: set[int]) -> list[Pair]:
    """All the random samples that differ, or else the first tie before which nothing is grossly wrong."""
    differing = [pair for tensor, pair in pairs.items() if pair.differs and tensor not in skipped]
    if samples := [pair for pair in differing if is_another_sample(sides, pair)]:
        return [replace(pair, verdict=Verdict.RANDOM) for pair in samples]
    first = next(
        (pair for pair in differing if pair.measures.unmasked > sides.tolerance or is_tie(sides, pairs, pair)), None
    )
    return [replace(first, verdict=Verdict.TIE)] if first and is_tie(sides, pairs, first) else []
