"""How sizes travel through a model: which axes follow an input's, and which ops will not let them change.

The method is an experiment on shapes alone. One input axis is given another size, and the ops are inferred again.
An op that fails is a lock. Its result is then guessed, so that the locks behind it show as well.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction

from inspector.job import Job
from runtime.call import ControlFlow, adopt, run_op
from runtime.errors import NotKnownYet, RunError, ShapeError
from runtime.graph.shapes import infer
from runtime.layout import channel_axis
from runtime.model import Model, Op, Trait
from runtime.primitives.core import shapes_only
from runtime.value import Shape, Value

_USUAL_SIZES = tuple(dict.fromkeys([224, *range(32, 1025, 32), 227, 299, 300, 513, *range(8, 1025, 8), *range(1, 129)]))


@dataclass(frozen=True, slots=True)
class Trial:
    values: Mapping[int, Value]
    locks: Mapping[int, str]  # by op, why it would not follow


@dataclass(frozen=True, slots=True)
class Probe:
    tensor: int
    axis: int
    size: int
    trial: Trial


def working_shapes(job: Job, tick: Callable[[], None]) -> Mapping[int, Value]:
    """The shapes of a run that works: at the sizes that the file states, or else at the first usual size that does."""
    model, given = job.model, job.feed.values

    def inputs(size: int | None) -> dict[int, Value]:
        def shape(index: int) -> Shape:
            stated = model.tensors[index].shape or (None,) * given[index].rank
            free = [size if axis else 1 for axis in range(len(stated))] if size else given[index].shape
            return tuple(fixed or chosen or 1 for fixed, chosen in zip(stated, free, strict=True))

        return {index: replace(value, shape=shape(index), data=None) for index, value in given.items()}

    def works(size: int | None) -> bool:
        tick()
        values = {**stored, **{index: adopt(model, index, value) for index, value in inputs(size).items()}}
        try:
            for op in model.ops_of(model.entry):
                if op.run and not op.declares and all(index in values for index in op.reads):
                    values |= _inferred(model, op, values)
        except RunError as error:
            return not isinstance(error.__cause__, ShapeError)
        return True

    stored = {tensor.index: value for tensor in model.tensors if (value := tensor.stored_value())}
    has_free = any(None in (model.tensors[index].shape or (None,)) for index in given)
    size = next(filter(works, (None, *_USUAL_SIZES)), None) if has_free else None
    return {index: each.value for index, each in infer(model, inputs(size)).tensors.items() if each.value is not None}


def probes(model: Model, base: Mapping[int, Value], tick: Callable[[], None]) -> Iterator[Probe]:
    """Each input axis at twice its size, but for an image's channels. `base` holds the shapes of a run."""
    for tensor in model.inputs:
        value = base.get(tensor)
        for axis, size in enumerate(value.shape) if value else ():
            if value and not (value.rank == 4 and axis == channel_axis(value.shape, value.layout)):
                tick()
                changed = {other: _doubled(base[other], axes) for other, axes in _twins(model, base, tensor, axis)}
                yield Probe(tensor, axis, size * 2, attempt(model, base, changed))


def attempt(model: Model, base: Mapping[int, Value], changed: Mapping[int, Value]) -> Trial:
    """The shapes of the entry graph with some inputs changed."""
    values, moved = {**base, **changed}, set(changed)
    locks: dict[int, str] = {}
    for op in model.ops_of(model.entry):
        if moved.isdisjoint(op.reads) or not all(index in values for index in op.reads) or not op.supported:
            continue
        try:
            results = _inferred(model, op, values)
        except RunError as error:
            if not (
                locks and moved.issuperset(op.reads) and len(op.reads) > 1
            ):  # else an earlier guess may be at fault
                locks[op.index] = str(error.__cause__)
            results = _guessed(op, base, values, _growth(base, changed))
        if Trait.RESIZES in op.traits and _swallowed(op, base, values, results):
            locks[op.index] = "it resizes to a fixed size, whatever comes in"
        values.update(results)
        moved.update(results)
    return Trial(values, locks)


def _twins(model: Model, base: Mapping[int, Value], tensor: int, axis: int) -> Iterator[tuple[int, set[int]]]:
    """Axes that must change together: those of one name, and the same axis of inputs of one shape, such as a mask."""
    name = dict(enumerate(model.tensors[tensor].dim_names)).get(axis)
    for other in (each for each in model.inputs if each in base):
        named = {at for at, each in enumerate(model.tensors[other].dim_names) if name and each == name}
        if axes := named | ({axis} if base[other].shape == base[tensor].shape else set()):
            yield other, axes


def _doubled(value: Value, axes: set[int]) -> Value:
    return replace(value, shape=tuple(n * 2 if axis in axes else n for axis, n in enumerate(value.shape)), data=None)


def _inferred(model: Model, op: Op, values: Mapping[int, Value]) -> dict[int, Value]:
    try:
        with shapes_only():
            return run_op(model, op, values.get)
    except (NotKnownYet, ControlFlow):
        return {}


def _swallowed(op: Op, base: Mapping[int, Value], values: Mapping[int, Value], results: Mapping[int, Value]) -> bool:
    source = op.reads[0]
    same = all(index in base and base[index].shape == value.shape for index, value in results.items())
    return bool(results) and same and source in base and base[source].shape != values[source].shape


def _growth(base: Mapping[int, Value], changed: Mapping[int, Value]) -> list[Fraction]:
    """How much each spatial axis of the image grew, in order."""
    for index, value in changed.items():
        if value.rank > 3 and index in base and 0 not in (old := base[index].shape):
            spatial = (axis for axis in range(1, value.rank) if axis != channel_axis(old, value.layout))
            return [Fraction(value.shape[axis], old[axis]) for axis in spatial]
    return []


def _guessed(
    op: Op, base: Mapping[int, Value], values: Mapping[int, Value], growth: list[Fraction]
) -> dict[int, Value]:
    """What the op would give if it followed its input."""
    source = next((i for i in op.reads if i in base and base[i].shape != values[i].shape), None)
    if source is None or base[source].rank != values[source].rank:
        return {}
    old, new = base[source].shape, values[source].shape
    results = {index: base[index] for index in op.writes if index in base}
    return {i: replace(v, shape=_followed(old, new, v.shape, growth), data=None) for i, v in results.items()}


def _followed(old: Shape, new: Shape, result: Shape, growth: list[Fraction]) -> Shape:
    sizes = list(result)
    for axis in (axis for axis in range(len(old)) if old[axis] != new[axis] and old[axis]):
        if (at := _carried_to(axis, old, result)) is None:
            continue
        ratio = Fraction(new[axis], old[axis])
        # An axis that is unfolded into height and width again grows in each as the image did.
        unfolds = math.prod(result[at : at + len(growth)]) == old[axis] != result[at] and math.prod(growth) == ratio
        for place, factor in zip(range(at, len(sizes)), growth if unfolds else [ratio], strict=False):
            sizes[place] = int(sizes[place] * factor)
    return tuple(sizes)


def _carried_to(axis: int, source: Shape, result: Shape) -> int | None:
    """The axis of a result that one axis of its source became."""
    if math.prod(source) != math.prod(result):
        return axis if len(source) == len(result) and result[axis] == source[axis] else None
    if axis == 0 and result:
        return 0
    outer = math.prod(source[:axis])  # in a reshape, it is the axis that holds this one's beginning
    return next((at for at in range(len(result)) if math.prod(result[: at + 1]) > outer), None)
