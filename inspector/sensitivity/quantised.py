"""The harm that each layer of a quantised model does, and a tested list of layers to keep in float."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from inspector.check.mixed_precision import Progress
from inspector.check.nonfinite import has
from inspector.compare.diff import compare
from inspector.job import Job
from inspector.references.model_reference import with_same_signature
from inspector.sensitivity.layer_swap import LayerSwapper
from inspector.sensitivity.layers import Boundary, PairedLayer, find_boundaries, find_layers
from inspector.sensitivity.passes import DataSet
from inspector.sensitivity.quality import Quality, class_score_outputs, quality_of
from inspector.sensitivity.ranking import Ranking, Selection, rank
from runtime.errors import UsageError
from runtime.graph.view import ops_needed
from runtime.metrics import UNRELATED, Measures, measure, numbers
from runtime.model import Model

SAME_BELOW = 2e-5  # a layer whose own error is smaller is not quantised
UNRELATED_NOISE = 0.1  # of the signal
HARMLESS_BELOW = 1e-4  # an SQNR of 40 dB
ENOUGH_REGAINED = 0.9  # of the harm
NEARLY_THE_BEST = 0.05  # of the harm: a longer list must regain this much more to be worth its length


@dataclass(frozen=True, slots=True, eq=False)
class Experiment:
    """What every trial needs to know. Its reference is a job because that can go to another process."""

    reference: Job
    needed: frozenset[int] | None  # the reference's ops that run
    layers: tuple[PairedLayer, ...]  # those that are quantised
    outputs: tuple[Boundary, ...]
    class_scores: frozenset[int]

    def trials(self, selections: Sequence[Selection | None], job: Job, progress: Progress) -> list[Quality]:
        """The quality with just the selected layers quantised. None stands for the quantised model as it is."""
        runs = LayerSwapper(job, self.reference.model, self.needed)
        exact, qualities = {each.reference: runs.exact[each.reference] for each in self.outputs}, []
        if any(has(np.isnan, each) for each in exact.values()):
            raise UsageError("The reference's outputs hold NaN.")
        for number, selection in enumerate(selections, 1):
            progress(f"trial {number:,} of {len(selections):,}")
            if selection is None:
                got = runs.quantised_outputs(self.outputs)
            else:
                got = runs.trial([self.layers[each] for each in selection])
            qualities.append(quality_of(got, exact, self.class_scores))
        return qualities


@dataclass(frozen=True, slots=True, eq=False)
class QuantisedSensitivity:
    model: Model
    reference: Model
    layers: Sequence[PairedLayer]
    ranking: Ranking
    curve: Sequence[tuple[int, Quality]]  # with so many of the ranking's first layers in float, starting with none
    kept: int  # the length of the list that is recommended
    notes: Sequence[str]

    @property
    def keep(self) -> list[PairedLayer]:
        return [self.layers[position] for position, _ in self.ranking.layers[: self.kept]]


def quantised_sensitivity(data: DataSet, reference: Job, top: int) -> QuantisedSensitivity:
    data.progress("Pairing the two models")
    reference = replace(reference, model=with_same_signature(reference.model, data.job.model))
    with np.errstate(all="ignore"):
        experiment, notes = _prepared(data.first_job(), reference)
    layers, other = experiment.layers, reference.model

    def measured(selections: Sequence[Selection | None]) -> list[Quality]:
        return data.measure(partial(experiment.trials, selections))

    ranking = rank([other.scopes[each.main_reference_op] for each in layers], measured, top)
    order = [position for position, _ in ranking.layers[:top]]
    lengths = _list_lengths(len(order))
    others = [tuple(sorted(set(range(len(layers))) - set(order[:length]))) for length in lengths]
    curve = list(zip([0, *lengths], measured([None, *others]), strict=True))
    return QuantisedSensitivity(data.job.model, other, layers, ranking, curve, _shortest_good_length(curve), notes)


def _list_lengths(longest: int) -> list[int]:
    """1, 2, 3, 4, 6, 8, 12, 16 and so on."""
    steps = {factor << power for power in range(longest.bit_length()) for factor in (1, 3)}
    return sorted(each for each in {*steps, longest} if 0 < each <= longest)


def _shortest_good_length(curve: Sequence[tuple[int, Quality]]) -> int:
    before, best = curve[0][1].harm, min(quality.harm for _, quality in curve)
    if np.isinf(before):
        good = 2 * best
    elif best > (good := (1 - ENOUGH_REGAINED) * before):
        good = best + NEARLY_THE_BEST * before
    return next(length for length, quality in curve if quality.harm <= max(good, HARMLESS_BELOW))


def _prepared(job: Job, reference: Job) -> tuple[Experiment, list[str]]:
    model, other = job.model, reference.model
    comparison = compare(job, other)
    pairs = {tensor: pair.reference for tensor, pair in comparison.pairs.items()}
    carried = set(job.sequence.carried.values())  # The state matters only through what later runs make of it.
    wanted = [index for index in job.only or model.outputs if index not in carried] or list(carried)
    targets = [pairs[index] for index in wanted if index in pairs]
    needed = ops_needed(other, targets) if job.only else None
    runs = LayerSwapper(job, other, needed)
    boundaries = find_boundaries(model, runs.quantised, other, runs.exact, pairs, comparison.reference_of)
    outputs = tuple(each for each in boundaries if each.reference in targets)
    if not outputs:
        raise UsageError(
            f"No output of {model.path.name} has a partner in {other.path.name}. "
            "The reference must be the float model that it was made from."
        )
    found = {each.reference for each in outputs}
    notes = [
        f"The output {model.labels[index]!r} is left out: it is constant, or it has no partner in the reference."
        for index in wanted
        if pairs.get(index) not in found
    ]
    if _stored_bytes(other) < _stored_bytes(model) / 2:
        notes.append(
            f"{other.path.name} is much the smaller file. The quantised model comes first, and then the float one."
        )
    layers = tuple(each for each in _verified_layers(runs, model, other, boundaries) if _is_quantised(runs, each))
    class_scores = class_score_outputs(other, {index: runs.exact[index] for index in found})
    return Experiment(reference, needed, layers, outputs, class_scores), notes


def _stored_bytes(model: Model) -> int:
    return sum(each.data.stored_bytes for each in model.tensors if each.data)


def _verified_layers(
    runs: LayerSwapper, model: Model, reference: Model, boundaries: list[Boundary]
) -> list[PairedLayer]:
    """Heavy quantisation can lead to a wrong pair, which would pass for a harmful layer.

    Its ops read other boundaries than its partner's, and give something unrelated from exact operands. Such a pair is
    dropped, so that its ops join the layers after it.
    """
    ends = set(reference.outputs)
    while True:
        layers = find_layers(model, reference, boundaries)
        wrong = (
            result
            for layer in layers
            if not layer.reads_alike
            for result in layer.results
            if result.reference not in ends
            and (own := _own_error(runs, layer, result)).noise > UNRELATED_NOISE * own.signal
        )
        if (first := next(wrong, None)) is None:
            return layers
        boundaries = [each for each in boundaries if each is not first]


def _own_error(runs: LayerSwapper, layer: PairedLayer, result: Boundary) -> Measures:
    exact = runs.exact[result.reference]
    own = runs.quantised_result(layer, result, runs.exact, exact)
    return measure(numbers(own), numbers(exact)) if own.shape == exact.shape else UNRELATED


def _is_quantised(runs: LayerSwapper, layer: PairedLayer) -> bool:
    """Whether the layer adds an error or rounds its results, even if this input happens to need no rounding."""
    return any(
        (runs.quantised[each.tensor].quant and not runs.exact[each.reference].quant)
        or _own_error(runs, layer, each).scaled > SAME_BELOW
        for each in layer.results
    )
