"""A tensor of the model beside its counterpart, and the tests that any two tensors can be put to."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from inspector.compare.permutation import SAME_ORDER, Arrangement, by_layout, probe
from runtime.metrics import FLOOR, UNRELATED, Measures, is_discrete, measure
from runtime.record import RunRecord
from runtime.value import Array

NOISE = 2e-5  # what float32 sums in another order come to
MOST_TRIES = 4  # arrangements that are compared in full, of those that a probe cannot tell apart


class Basis(StrEnum):
    """Why two tensors are taken to be the same one."""

    STATED = "stated"  # inputs, outputs, and the files of an engine's dump
    NAME = "name"
    VALUE = "value"
    STRUCTURE = "structure"


class Verdict(StrEnum):
    AGREES = "agrees"
    DIFFERS = "differs"
    TIE = "tie"  # other positions were chosen among equal values
    RANDOM = "random"  # another draw of random numbers
    ROUNDING = "rounding"  # over the tolerance, but only by rounding here or earlier
    REWRITTEN = "rewritten"  # a step of another formula for the same result


@dataclass(frozen=True, slots=True)
class Pair:
    tensor: int
    reference: int
    arrangement: Arrangement | None  # None: the shapes differ
    measures: Measures
    basis: Basis
    verdict: Verdict

    @property
    def agrees(self) -> bool:
        return self.verdict is Verdict.AGREES


@dataclass(frozen=True, slots=True, eq=False)
class Sides:
    ours: RunRecord
    theirs: RunRecord
    tolerance: float

    def same_size(self, tensor: int, reference: int) -> bool:
        return self.ours.values[tensor].size == self.theirs.values[reference].size

    def brought(self, pair: Pair) -> Array | None:
        """The reference's real values, in the shape of the model's tensor."""
        if pair.arrangement is None:
            return None
        return pair.arrangement.brought(self.theirs.numbers(pair.reference), self.ours.values[pair.tensor].shape)

    def same_values(self, pair: Pair) -> bool:
        """Whether the two hold the same values in some order."""
        ours, theirs = np.sort(self.ours.numbers(pair.tensor), None), np.sort(self.theirs.numbers(pair.reference), None)
        return ours.size == theirs.size and measure(ours, theirs).error <= NOISE

    def compared(self, tensor: int, reference: int, arrangement: Arrangement | None, basis: Basis) -> Pair:
        if arrangement is None:
            return Pair(tensor, reference, None, UNRELATED, basis, Verdict.DIFFERS)
        got = self.ours.numbers(tensor)
        measures = measure(got, arrangement.brought(self.theirs.numbers(reference), got.shape))
        exact = is_discrete(self.ours.values[tensor]) and is_discrete(self.theirs.values[reference])
        agrees = measures.error <= (0 if exact else self.tolerance)
        return Pair(tensor, reference, arrangement, measures, basis, Verdict.AGREES if agrees else Verdict.DIFFERS)

    def best(self, tensor: int, reference: int, arrangements: Sequence[Arrangement], basis: Basis) -> Pair:
        pairs = [self.compared(tensor, reference, each, basis) for each in arrangements or (None,)]
        return pairs[0] if len(pairs) == 1 else min(pairs, key=lambda pair: pair.measures.error)

    def strictly(self, tensor: int, reference: int, basis: Basis) -> Pair:
        """Allowing for layouts and axes of size 1, and no more."""
        return self.best(tensor, reference, by_layout(self.ours.values[tensor], self.theirs.values[reference]), basis)

    def loosely(self, tensor: int, reference: int, basis: Basis) -> Pair:
        """In whatever arrangement fits best."""
        arrangement = self.likeness(tensor, reference)[1] if self.same_size(tensor, reference) else None
        return self.compared(tensor, reference, arrangement, basis)

    def agreeing(self, tensor: int, reference: int, basis: Basis) -> Pair | None:
        """The pair, if some arrangement makes the two agree."""
        ours, theirs = self.ours.values[tensor], self.theirs.values[reference]
        if ours.size != theirs.size:
            return None
        likeliest = (*by_layout(ours, theirs), SAME_ORDER)[0]
        pair = self.compared(tensor, reference, likeliest, basis)
        if pair.agrees:
            return pair
        want, places = self.theirs.numbers(reference), probe(ours, theirs)
        sample, rows = places.samples(self.ours.numbers(tensor), want)
        gaps = _finite(np.abs(rows - sample)).max(1)
        near = np.flatnonzero(gaps <= self.tolerance * max(float(_finite(np.abs(want)).max()), FLOOR))
        tries = (places.arrangements[row] for row in near[np.argsort(gaps[near], kind="stable")][:MOST_TRIES])
        pairs = (self.compared(tensor, reference, each, basis) for each in tries if each != likeliest)
        return next((pair for pair in pairs if pair.agrees), None)

    def likeness(self, tensor: int, reference: int) -> tuple[float, Arrangement]:
        """About how many digits two tensors of one size share, in their best arrangement: 0 if they are unrelated."""
        ours, theirs = self.ours.values[tensor], self.theirs.values[reference]
        if not ours.size:
            return 0.0, SAME_ORDER
        places = probe(ours, theirs)
        sample, rows = map(_tamed, places.samples(self.ours.numbers(tensor), self.theirs.numbers(reference)))
        shared, own, lengths = rows @ sample, sample @ sample, np.einsum("ij,ij->i", rows, rows)
        distances = (own + lengths - 2 * shared) / np.maximum(lengths, max(float(own), 1e-30))
        # Among dozens of arrangements one fits a little by chance, so an unusual one must fit far better.
        row = int(np.concatenate([distances[: places.usual], 4 * distances[places.usual :]]).argmin())
        count, total, theirs_total = len(sample), sample.sum(), rows[row].sum()
        spreads = (own - total**2 / count) * (lengths[row] - theirs_total**2 / count)
        correlation = (
            (shared[row] - total * theirs_total / count) ** 2 / spreads if spreads > 1e-30 and count > 3 else 0
        )
        # Correlation forgives a wrong scale or offset; distance does not.
        return (_digits(distances[row]) + min(_digits(1 - correlation), 1.5)) / 2, places.arrangements[row]


def _digits(squared: float) -> float:
    return max(-math.log10(max(squared, 1e-8)) / 2, 0.0)


def _finite(array: Array) -> Array:
    return np.where(np.isfinite(array), array, 0)


def _tamed(sample: Array) -> Array:
    """Without NaN, Inf and mask values."""
    return np.where(np.abs(sample) < 1e8, sample, 0).astype(np.float64)
