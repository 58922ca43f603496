"""A tensor read as the scores of classes or tokens: their names, their probabilities and the best of them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from runtime.value import Array

_BACKGROUND = ("background", "n/a", "???", "dummy")


@dataclass(frozen=True, slots=True, eq=False)
class ClassNames:
    source: str  # the name of the file
    by_index: Mapping[int, str]
    count: int  # one more than the highest index
    numbered: bool = False  # The file states each index, so a class that it leaves out shifts no other.
    are_tokens: bool = False

    def fitted_to(self, length: int) -> "ClassNames | None":
        """The names for an axis of this length; None unless it is certain which name goes with which class.

        Vocabularies are padded to a round size, and many detectors end with a class that stands for no object.
        """
        has_background = self.by_index.get(0, "").strip("_<> ").lower() in _BACKGROUND
        if self.are_tokens:
            return self if self.count * 0.99 <= length <= self.count * 1.05 else None
        if length == self.count or (length == self.count + 1 and (self.numbered or has_background)):
            return self
        if length == self.count - 1 and has_background:
            shifted = {index - 1: name for index, name in self.by_index.items() if index}
            return replace(self, by_index=shifted, count=length)
        return None

    def of(self, index: int) -> str:
        """A token is quoted, since its spaces matter."""
        name = self.by_index.get(index)
        return "" if name is None else repr(name) if self.are_tokens else name


class ScoreKind(StrEnum):
    LOGITS = "logits"
    PROBABILITIES = "probabilities"  # all from 0 to 1, as after a softmax or a sigmoid

    @staticmethod
    def of(low: float, high: float) -> "ScoreKind":
        """A quantised or half-precision 1 can come out a little above it."""
        return ScoreKind.PROBABILITIES if low >= 0 and high <= 1.01 else ScoreKind.LOGITS


def softmax(scores: Array, axis: int = -1) -> Array:
    numbers = np.asarray(scores, np.float64)
    with np.errstate(all="ignore"):
        powers = np.exp(numbers - numbers.max(axis, keepdims=True))
        return np.asarray(powers / powers.sum(axis, keepdims=True))


def top_indices(scores: Array, count: int, axis: int = -1) -> Array:
    """The places of the largest numbers along an axis, largest first. NaN leads, and ties keep their order."""
    keys = -np.moveaxis(scores, axis, -1).astype(np.float64)
    keys[np.isnan(keys)] = -np.inf
    count = min(count, keys.shape[-1])
    # Only the chosen few are sorted, since a vocabulary is long.
    bound = np.partition(keys, count - 1)[..., count - 1, None]
    above, tied = keys < bound, keys == bound
    chosen = above | (tied & (tied.cumsum(-1) <= count - above.sum(-1, keepdims=True)))
    places = np.nonzero(chosen)[-1].reshape(*keys.shape[:-1], count)
    order = np.argsort(np.take_along_axis(keys, places, -1), kind="stable")
    return np.moveaxis(np.take_along_axis(places, order, -1), -1, axis)


def line_through(array: Array, place: Sequence[int], axis: int) -> Array:
    """The numbers along one axis through an element."""
    return array[tuple(slice(None) if each == axis else position for each, position in enumerate(place))]


def probabilities(scores: Array, kind: ScoreKind) -> Array:
    return softmax(scores) if kind is ScoreKind.LOGITS else np.asarray(scores, np.float64)


def show_probability(probability: float) -> str:
    """A percentage that is 0% or 100% only if the probability is exactly that."""
    if np.isnan(probability):
        return "NaN"
    return "<0.1%" if 0 < probability < 0.001 else ">99.9%" if 0.999 < probability < 1 else f"{probability:.1%}"
