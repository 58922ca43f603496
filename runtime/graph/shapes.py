"""Shapes without running: the op functions are called on values that have no contents.

Every visit to a tensor has a whole shape. Where there are several visits (both arms of a branch, the iterations of a
loop, or several trial sizes for a free input dimension), a dimension on which they disagree is unknown.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import reduce

from runtime.graph.inferred import UNKNOWN, Inference, Inferred
from runtime.graph.walk import ShapePass
from runtime.model import Model, Tensor
from runtime.primitives.core import shapes_only
from runtime.value import Value

__all__ = ["UNKNOWN", "Inference", "Inferred", "infer"]

# The largest trial size, by the most free axes that one input has: a second of sound, a large image, a batch of them.
_LARGEST = {1: 16_000, 2: 1024}
_LARGEST_OF_MANY = 192
_MOST_TRIED_ALONE = 8  # free dimensions


def infer(model: Model, given: Mapping[int, Value] | None = None) -> Inference:
    """What is known of each tensor. Inputs that are not `given` have their declared shapes, free dimensions and all.

    `given` may also hold any other tensor, whose value then stands in for the computed or stored one.
    """
    given = given or {}
    tensors = [model.tensors[index] for index in model.inputs if index not in given]
    free = list(dict.fromkeys(name for tensor in tensors for name in _free_dimensions(tensor).values()))
    trials: list[Inference] = []
    with shapes_only():
        for sizes in _trial_sizes(tensors, free):
            walk = ShapePass(model, {**_sized(tensors, sizes), **given})
            if walk.exhausted and len(trials) > 1:
                break  # a loop over a free dimension, which larger sizes would only make longer
            trials.append(walk.found)
        # A size of 1 can change a rank, as in a Squeeze. If the model refuses all of them at once, try each alone.
        if 1 < len(free) <= _MOST_TRIED_ALONE and trials[-1].tensors.keys() - trials[0].tensors.keys():
            alone = (_sized(tensors, sizes | {name: 1}) for name in free if not walk.exhausted)
            trials += (ShapePass(model, {**inputs, **given}).found for inputs in alone)
    return trials[0] if len(trials) == 1 else _agreed(trials)


def _free_dimensions(tensor: Tensor) -> dict[int, Hashable]:
    """By axis, the name of each, or its axis if it has none. Dimensions of one name get one size."""
    names = dict(enumerate(tensor.dim_names))
    return {axis: names.get(axis) or axis for axis, size in enumerate(tensor.shape or ()) if size is None}


def _trial_sizes(tensors: Sequence[Tensor], free: Sequence[Hashable]) -> Iterator[dict[Hashable, int]]:
    """Sizes far apart, so that a dimension that depends on a free one shows it even if it is rounded or capped.

    In one trial, the dimensions that need not be equal differ.
    """
    most_free = max((tensor.shape.count(None) for tensor in tensors if tensor.shape), default=0)
    largest = _LARGEST.get(most_free, _LARGEST_OF_MANY)
    for size, spread in [(1, 0), (32, 0), (max(largest // 4, 64), 32), (largest, 0)] if most_free else [(0, 0)]:
        yield {name: size + spread * position for position, name in enumerate(free)}


def _sized(tensors: Sequence[Tensor], sizes: Mapping[Hashable, int]) -> dict[int, Value]:
    values = {}
    for tensor in tensors:
        if tensor.shape is not None and tensor.dtype is not None:
            names = _free_dimensions(tensor)
            shape = tuple(sizes[names[axis]] if size is None else size for axis, size in enumerate(tensor.shape))
            values[tensor.index] = Value(shape, tensor.dtype)
    return values


def _agreed(trials: Sequence[Inference]) -> Inference:
    """A trial size that an op refuses says nothing, so a shape counts once two trials reach it."""
    agreed = Inference()
    for op, error in trials[0].errors.items():
        if all(str(trial.errors.get(op)) == str(error) for trial in trials):
            agreed.errors[op] = error
    for index in sorted({index for trial in trials for index in trial.tensors}):
        reached = [trial[index] for trial in trials if index in trial.tensors]
        agreed.tensors[index] = reduce(Inferred.join, reached if len(reached) > 1 else [*reached, UNKNOWN])
    return agreed
