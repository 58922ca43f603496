"""Where two right runs may part: TopK and ArgMax among equal values, and random draws."""

import math

import numpy as np

from inspector.compare.pair import Pair, Sides
from runtime.metrics import is_discrete, measure
from runtime.model import Trait

_CHOOSERS = {"arg_extreme", "top_k"}
FEWEST_DRAWS = 32  # fewer tell nothing of their distribution
CHANCE = 8  # standard errors: two honest draws part by more once in tens of millions


def is_another_draw(sides: Sides, pair: Pair) -> bool:
    """Random numbers with the same mean and spread."""
    op = sides.ours.ops.get(pair.tensor)
    if pair.agrees or op is None or Trait.RANDOM not in op.traits or (theirs := sides.brought(pair)) is None:
        return False
    ours = sides.ours.numbers(pair.tensor)
    gap = max(abs(ours.mean() - theirs.mean()), abs(ours.std() - theirs.std()))
    return ours.size < FEWEST_DRAWS or bool(gap <= CHANCE * ours.std() / math.sqrt(ours.size))


def is_tie(sides: Sides, pair: Pair) -> bool:
    ours = sides.ours
    origin, theirs = ours.origin[pair.tensor], sides.brought(pair)
    operands = [each for each in ours.parents.get(origin, ()) if each in ours.values]
    if theirs is None or not operands or not ours.work[origin] & _CHOOSERS or not is_discrete(ours.values[origin]):
        return False
    scores, chosen = ours.numbers(operands[0]), ours.values[origin].array
    for axis, length in enumerate(scores.shape):
        shape = (*scores.shape[:axis], -1, *scores.shape[axis + 1 :])
        if not scores.size or chosen.size % (scores.size // length):
            continue
        both = np.stack([chosen.reshape(shape), np.nan_to_num(theirs, nan=-1).reshape(shape)]).astype(np.int64)
        if both.min() < 0 or both.max() >= length:
            continue
        mine, other = (np.take_along_axis(scores, each, axis) for each in both)
        # Along the axis that the op really chose on, our first choice is an extreme.
        best = mine.take(0, axis)
        is_that_axis = np.array_equal(best, scores.max(axis)) or np.array_equal(best, scores.min(axis))
        distinct = np.diff(np.sort(both[1], axis), axis=axis).all()
        if is_that_axis and distinct and measure(mine, other).error <= sides.tolerance:
            return True
    return False
