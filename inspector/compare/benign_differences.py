"""Differences that two correct runs may have: ties, random samples and rounding. Each is tested against a bound."""

import math
from collections.abc import Iterator

import numpy as np

from inspector.compare.pair import NOISE, Pair, Pairs, Sides
from runtime.call import run_op
from runtime.metrics import FLOAT32_ROUNDING, is_discrete, numbers
from runtime.model import Trait
from runtime.primitives.core import Kind, recording
from runtime.primitives.quantize import snap
from runtime.record import NO_WORK, RunRecord
from runtime.value import Array, Quantization, Value

CHANCE = 5.5  # standard errors; correct samples lie further out about once in ten million tests
MAX_TIED_ROWS, MAX_TIED_SHARE = 2, 0.05  # of the rows that an op chooses from; the larger bound holds
MAX_STEP_SHARE = 0.1  # of a product's results, that another way of rounding moves by a step
_SUMS = {"add", "sub", "reduce_sum", "reduce_mean", "average_pool"}


def is_another_sample(sides: Sides, pair: Pair) -> bool:
    """Whether the reference's numbers could come from the distribution that the model's op samples."""
    if (sampler := _sampler(sides.actual, pair.tensor)) is None or (samples := sides.aligned_reference(pair)) is None:
        return False
    if other := _sampler(sides.expected, pair.reference):  # A few samples cannot show what the file states.
        return sampler == other
    name, a, b = sampler
    mean, deviation, reach = (a, b, CHANCE + 1.5) if name == "normal" else ((a + b) / 2, (b - a) / 12**0.5, 1.74)
    scores, count = (samples.astype(np.float64) - mean) / deviation, samples.size
    # The cube root of a mean of squares is nearly normal (Wilson and Hilferty), even for a few samples.
    spread = (np.square(scores).mean() ** (1 / 3) - 1 + 2 / (9 * count)) / math.sqrt(2 / (9 * count))
    return bool(np.abs(scores).max() <= reach and max(abs(scores.mean()) * math.sqrt(count), abs(spread)) <= CHANCE)


def _sampler(record: RunRecord, tensor: int) -> tuple[str, float, float] | None:
    """The distribution that a tensor was sampled from, with its two parameters."""
    if (op := record.ops.get(tensor)) is None or Trait.RANDOM not in op.traits or record.stepper is None:
        return None
    with recording() as tape:
        run_op(record.stepper.model, op, record.value_of)
    sampler = next(each for each in tape if each.kind is Kind.RANDOM)
    a, b = (float(np.float32(each.item())) for each in sampler.operands)
    return sampler.name, a, b


def is_tie(sides: Sides, pairs: Pairs, pair: Pair) -> bool:
    """Whether the reference chose other positions in only a few rows, and among scores equal but for rounding."""
    actual = sides.actual
    origin, other_choice = actual.origin[pair.tensor], sides.aligned_reference(pair)
    if other_choice is None or not is_discrete(actual.values[origin]):
        return False
    for operand, scores, chosen in _choices(actual, origin):
        other = np.nan_to_num(other_choice.reshape(actual.values[origin].shape), nan=-1).astype(np.int64)
        other = np.moveaxis(other.reshape(np.moveaxis(chosen[1], -1, chosen[0]).shape), chosen[0], -1)
        if other.min() < 0 or other.max() >= scores.shape[-1] or not np.diff(np.sort(other)).all():
            continue
        own_scores, other_scores = np.take_along_axis(scores, chosen[1], -1), np.take_along_axis(scores, other, -1)
        known = pairs.get(operand)
        slack = _tie_width(scores, own_scores)
        if known and known.agrees and (want := sides.aligned_reference(known)) is not None:
            slack = slack + 2 * np.abs(np.moveaxis(want, chosen[0], -1) - scores).max(-1, keepdims=True)
        rows = (chosen[1] != other).any(-1)
        if (np.abs(own_scores - other_scores) <= slack).all() and rows.sum() <= max(
            MAX_TIED_ROWS, MAX_TIED_SHARE * rows.size
        ):
            return True
    return False


def narrowest_choice(record: RunRecord, tensor: int) -> float | None:
    """If TopK or ArgMax made this tensor and two of its ranks are equal but for rounding, the gap between them."""
    for _, scores, (_, chosen) in _choices(record, tensor):
        largest = (np.take_along_axis(scores, chosen[..., :1], -1) == scores.max(-1, keepdims=True)).all()
        ranked = np.sort(scores)[..., :: -1 if largest else 1][..., : chosen.shape[-1] + 1]
        gaps = np.abs(np.diff(ranked))
        if (tied := gaps <= _tie_width(scores, ranked[..., 1:])).any():
            return float(gaps[tied].min())
    return None


def _choices(record: RunRecord, tensor: int) -> Iterator[tuple[int, Array, tuple[int, Array]]]:
    """For each axis along which an op may have chosen positions: its operand, the scores, the axis and the positions.

    The arrays have that axis last.
    """
    operands = [each for each in record.parents.get(tensor, ()) if each in record.values]
    if not operands or not record.work[tensor].primitives & {"arg_extreme", "top_k"}:
        return
    scores, chosen = numbers(record.values[operands[0]]), record.values[tensor].array
    for axis, length in enumerate(scores.shape):
        if not is_discrete(record.values[tensor]) or not chosen.size or chosen.size % (scores.size // length):
            continue
        rows = np.moveaxis(scores, axis, -1)
        positions = np.moveaxis(chosen.reshape(*scores.shape[:axis], -1, *scores.shape[axis + 1 :]), axis, -1)
        if length > 1 and positions.min() >= 0 and positions.max() < length:
            best = np.take_along_axis(rows, positions.astype(np.int64), -1)[..., 0]
            if np.array_equal(best, rows.max(-1)) or np.array_equal(best, rows.min(-1)):
                yield operands[0], rows, (axis, positions.astype(np.int64))


def _tie_width(scores: Array, chosen: Array) -> Array:
    """The gap that rounding explains, on the scale of the chosen scores and of their own row."""
    return np.asarray(NOISE * np.maximum(np.abs(chosen), np.median(np.abs(scores), -1, keepdims=True)))


def is_cancellation(sides: Sides, pair: Pair) -> bool:
    """A sum that comes to nothing, such as the mean of normalised values, holds only rounding noise."""
    actual = sides.actual
    origin = actual.origin[pair.tensor]
    value, primitives = actual.values[origin], actual.work.get(origin, NO_WORK).primitives
    if not primitives or not primitives <= _SUMS or is_discrete(value) or not pair.measures.absolute < 1e-3:
        return False
    terms = [numbers(actual.values[parent]) for parent in actual.parents.get(origin, ()) if parent in actual.values]
    peak = max((float(np.abs(each).max(initial=0)) for each in terms), default=0.0)
    count = max((each.size for each in terms), default=0) / value.size
    noise = FLOAT32_ROUNDING / 4 * peak * (math.sqrt(count) if "reduce_sum" in primitives else 1)
    return pair.measures.absolute <= noise and float(np.abs(numbers(value)).max()) <= 100 * noise


def steps_apart(sides: Sides, pair: Pair) -> Array | None:
    """If both tensors lie on one quantisation grid, how many steps each element is off."""
    quant, want = _grid_of(sides, pair.tensor), sides.aligned_reference(pair)
    if quant is None or want is None or not want.size:
        return None
    scale = quant.aligned(want.ndim)[0]
    if not (np.abs(snap(Value.of(want, np.float32), quant).array - want) <= scale / 100).all():
        return None
    return np.asarray(np.rint((sides.arrays(pair.tensor, pair.reference)[0] - want) / scale))


def is_step_rounding(sides: Sides, pair: Pair) -> bool:
    """Whether an op's own error is what two ways of rounding to one grid leave: single steps, in some elements.

    A sum of products seldom lies near a half. An average or a sum of two often lies exactly on one.
    """
    if (steps := steps_apart(sides, pair)) is None or np.abs(steps).max() > 1:
        return False
    work = sides.actual.work[sides.actual.origin[pair.tensor]]
    share = MAX_STEP_SHARE if Kind.PRODUCT in work.kinds else 0.5
    return int(np.count_nonzero(steps)) <= share * steps.size + math.sqrt(share * steps.size) + 1


def _grid_of(sides: Sides, tensor: int) -> Quantization | None:
    """A tensor that was dequantised still lies on its origin's grid."""
    own, origin = sides.actual.values[tensor].quant, sides.actual.values[sides.actual.origin[tensor]].quant
    return own or (origin if origin and origin.scale.size == 1 else None)
