"""Replacing the names, weights and inputs of a failing part, wherever the fault still shows without them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from inspector.reduce.trial import TrialCut, Trials
from runtime.graph.weights import is_weight
from runtime.metrics import MASK, is_numeric
from runtime.replay import like
from runtime.value import Array, Value, is_float

ATTEMPTS = 3  # sets of random values, since one may hide the fault by chance
MAX_SETTING = 8  # Integer constants up to this size are shapes, axes and the like.
MAX_SINGLE = 32  # tensors that are tried one at a time, if they cannot all be replaced together


@dataclass(frozen=True, slots=True, eq=False)
class Disclosure:
    """What is left of the model in a candidate. Tensors are numbered as in the whole model."""

    real_names: bool
    random_weights: Sequence[int]
    real_weights: Sequence[int]
    random_inputs: Sequence[int]
    real_inputs: Sequence[int]
    refusal: str  # why some weights could not even be tried
    has_scales: bool  # Quantisation scales stay as they are.

    @property
    def is_private(self) -> bool:
        return self.real_names or bool(self.real_weights or self.real_inputs)


def anonymised(trials: Trials, candidate: TrialCut, seed: int) -> TrialCut:
    model, random = trials.model, np.random.default_rng(seed)
    trials.stage = "replacing the names"
    if trials.fails(renamed := replace(candidate, anonymous=True)):
        candidate = renamed

    def with_weights(base: TrialCut, tensors: Sequence[int]) -> TrialCut:
        stored = {index: data for index in tensors if (data := model.tensors[index].data)}
        new = {index: _random_like(data.array(), random, data.encoding == "float16") for index, data in stored.items()}
        return replace(base, constants={**base.constants, **new})

    def with_inputs(base: TrialCut, tensors: Sequence[int]) -> TrialCut:
        old = {index: trials.values[index] for index in tensors}
        new = {index: _with_contents(value, _random_like(value.array, random)) for index, value in old.items()}
        return replace(base, inputs={**base.inputs, **new})

    trials.stage, trials.refusal = "replacing the weights", ""
    weights = [index for index, value in _private_constants(trials, candidate).items() if is_numeric(value)]
    candidate = _replaced(trials, candidate, weights, with_weights)
    trials.stage = "replacing the inputs"
    return _replaced(trials, candidate, _private_inputs(trials, candidate), with_inputs)


def disclosure(trials: Trials, candidate: TrialCut) -> Disclosure:
    model, part = trials.model, candidate.part
    used = (*part.inputs, *part.stored_tensors(model), *(each for op in part.ops for each in model.ops[op].writes))
    return Disclosure(
        not candidate.anonymous,
        [*candidate.constants],
        [index for index in _private_constants(trials, candidate) if index not in candidate.constants],
        [*candidate.inputs],
        [index for index in _private_inputs(trials, candidate) if index not in candidate.inputs],
        trials.refusal,
        any(model.tensors[index].quant for index in used),
    )


def _replaced(
    trials: Trials, candidate: TrialCut, tensors: Sequence[int], put: Callable[[TrialCut, Sequence[int]], TrialCut]
) -> TrialCut:
    """Replace all the tensors at once if the fault stays, or else each one for which it does."""

    def attempt(base: TrialCut, chosen: Sequence[int]) -> TrialCut:
        return next(filter(trials.fails, (put(base, chosen) for _ in range(ATTEMPTS))), base)

    if not tensors or (together := attempt(candidate, tensors)) is candidate:
        for index in tensors[:MAX_SINGLE] if len(tensors) > 1 else ():
            candidate = attempt(candidate, [index])
        return candidate
    return together


def _private_constants(trials: Trials, candidate: TrialCut) -> dict[int, Value]:
    model = trials.model
    stored = {index: model.tensors[index].stored_value() for index in candidate.part.stored_tensors(model)}
    return {index: value for index, value in stored.items() if value and _is_private(value)}


def _private_inputs(trials: Trials, candidate: TrialCut) -> list[int]:
    """Even a single number may be the user's data."""
    return [index for index in candidate.part.inputs if trials.values[index].size]


def _is_private(value: Value) -> bool:
    """One number, or one number repeated, is a setting like an attribute."""
    if value.size <= (1 if is_weight(value) or not is_numeric(value) else MAX_SETTING):
        return False
    return bool((value.array != value.array.flat[0]).any())


def _with_contents(value: Value, array: Array) -> Value:
    """The value with these contents. A float tensor that has a quantisation is rounded to its grid."""
    return like(value, array) if is_float(value.dtype) else replace(value, data=array)


@np.errstate(all="ignore")
def _random_like(array: Array, random: np.random.Generator, in_half: bool = False) -> Array:
    """Random values with the array's sign, and with its mean and spread to within a power of two.

    NaN, Inf and masked elements stay as they are. A mask of zeros and ones gets another pattern.
    """
    values = array.astype(np.float64)
    levels = np.unique(values)
    if levels.size <= 2 and np.isin(levels, (0, 1)).all():
        return random.choice(levels, array.shape).astype(array.dtype)
    is_ordinary = np.isfinite(values) & ((values > MASK) | (not _has_mask(values)))
    ordinary = values[is_ordinary] if is_ordinary.any() else np.zeros(1)
    spread = _power_of_two(float(ordinary.std() or abs(ordinary.mean()))) or 1.0
    sample = random.normal(round(float(ordinary.mean()) / spread) * spread, spread, array.shape)
    if ordinary.min() >= 0:  # such as a variance
        sample = np.abs(sample) + spread / 16 * (ordinary.min() > 0)
    if not is_float(array.dtype):  # Indices must stay within the table, and packed weights within their bits.
        low, high = levels[0], levels[-1]
        sample = np.rint(sample).clip(
            *((low, high) if array.itemsize == 1 else (-_power_of_two(-min(low, 0)), _power_of_two(max(high, 0))))
        )
    sample = np.where(is_ordinary, sample, values)
    return (sample.astype(np.float16) if in_half else sample).astype(array.dtype)


def _has_mask(values: Array) -> bool:
    """Large negative activations differ from one another, and masked elements do not."""
    return np.unique(values[values <= MASK]).size == 1 and bool((values > MASK).any())


def _power_of_two(number: float) -> float:
    """The largest power of two that is at most the number."""
    return math.ldexp(0.5, math.frexp(number)[1]) if 0 < number < math.inf else 0.0
