"""Shapes without running: the op functions are called on values that have no contents.

Every visit to a tensor has a whole shape. Where there are several visits (both arms of a branch, the turns of a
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


def infer(model: Model, given: Mapping[int, Value] | None = None) -> Inference:
    """What is known of each tensor. Inputs that are not `given` have their declared shapes, free dimensions and all.

    `given` may also hold any other tensor, whose value then stands in for the computed or stored one.
    """
    given = given or {}
    trials: list[Inference] = []
    with shapes_only():
        for inputs in _trial_inputs([model.tensors[index] for index in model.inputs if index not in given]):
            walk = ShapePass(model, {**inputs, **given})
            if walk.exhausted and len(trials) > 1:
                break  # a loop over a free dimension, which larger sizes would only make longer
            trials.append(walk.found)
    return trials[0] if len(trials) == 1 else _agreed(trials)


def _trial_inputs(tensors: Sequence[Tensor]) -> Iterator[dict[int, Value]]:
    """Sizes far apart, so that a dimension that depends on a free one shows it even if it is rounded or capped."""
    most_free = max((tensor.shape.count(None) for tensor in tensors if tensor.shape), default=0)
    largest = _LARGEST.get(most_free, _LARGEST_OF_MANY)
    for size, spread in [(1, 0), (32, 0), (max(largest // 4, 64), 32), (largest, 0)] if most_free else [(0, 0)]:
        yield _sized(tensors, size, spread)


def _sized(tensors: Sequence[Tensor], size: int, spread: int) -> dict[int, Value]:
    """With `spread`, free dimensions that need not be equal get different sizes."""
    sizes: dict[Hashable, int] = {}

    def free(tensor: Tensor, axis: int) -> int:
        name = tensor.dim_names[axis] if axis < len(tensor.dim_names) else None
        return sizes.setdefault(name or axis, size + spread * len(sizes))

    return {
        tensor.index: Value(
            tuple(free(tensor, a) if n is None else n for a, n in enumerate(tensor.shape)), tensor.dtype
        )
        for tensor in tensors
        if tensor.shape is not None and tensor.dtype is not None
    }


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
