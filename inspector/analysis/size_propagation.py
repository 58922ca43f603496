"""How a change of input size travels through a model.

An op follows a size if its result changes with it. An op that fails or ignores the change locks the size.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from fractions import Fraction
from typing import TypeAlias

from runtime.call import ControlFlow, run_op
from runtime.errors import NotKnownYet, RunError, ShapeError
from runtime.layout import channel_axis
from runtime.model import Model, Op, Trait
from runtime.plan.tape import record
from runtime.primitives.core import Kind, shapes_only
from runtime.value import Shape, Value, show_shape

Shapes: TypeAlias = Mapping[int, Value]  # by tensor; only small integer tensors have contents


@dataclass(frozen=True, slots=True)
class Dimension:
    """Axes of the inputs that must change together, such as the length of the token ids and of their mask."""

    axes: tuple[tuple[int, int], ...]  # each an input and one of its axes

    def name(self, model: Model) -> str:
        tensor, axis = self.axes[0]
        return f"{model.labels[tensor]} axis {axis}"

    def size(self, inputs: Shapes) -> int:
        tensor, axis = self.axes[0]
        return inputs[tensor].shape[axis]

    def is_batch(self, inputs: Shapes) -> bool:
        tensor, axis = self.axes[0]
        return axis == 0 and inputs[tensor].rank > 1

    def resized(self, inputs: Shapes, size: int) -> dict[int, Value]:
        changed = dict(inputs)
        for tensor, axis in self.axes:
            value = changed[tensor]
            if value.shape[axis] != size:
                changed[tensor] = replace(value, shape=(*value.shape[:axis], size, *value.shape[axis + 1 :]), data=None)
        return changed


class LockKind(Enum):
    FAILS = auto()
    FIXED = auto()  # its result has one size, whatever comes in
    ABSORBS = auto()  # a reshape's -1 takes up the change in another axis


@dataclass(frozen=True, slots=True)
class Lock:
    kind: LockKind
    reason: str
    operands: Shapes  # what the op was given
    stale: frozenset[int] = frozenset()  # the sizes in its result that should have changed


@dataclass(frozen=True, slots=True)
class Trial:
    values: Shapes
    locks: Mapping[int, Lock]  # by op


def dimensions(model: Model, inputs: Shapes) -> list[Dimension]:
    """Axes of one name and size change together, and so do those of inputs of one shape."""
    import networkx as nx

    groups: nx.utils.UnionFind[tuple[int, int]] = nx.utils.UnionFind()
    first: dict[object, tuple[int, int]] = {}
    for tensor, value in inputs.items():
        names = dict(enumerate(model.tensors[tensor].dim_names))
        for axis, size in enumerate(value.shape):
            key = (names[axis], size) if names.get(axis) else (value.shape, axis)
            groups.union(first.setdefault(key, (tensor, axis)), (tensor, axis))
    order = {tensor: at for at, tensor in enumerate(inputs)}
    found = [sorted(group, key=lambda each: (order[each[0]], each[1])) for group in groups.to_sets()]
    return [Dimension(tuple(axes)) for axes in sorted(found, key=lambda axes: (order[axes[0][0]], axes[0][1]))]


def attempt(model: Model, ops: Sequence[Op], base: Shapes, inputs: Shapes) -> Trial:
    """The shapes that `ops` give for other inputs. `base` holds the shapes of a run that works."""
    changed = {index: value for index, value in inputs.items() if index not in base or value.shape != base[index].shape}
    values, moved, growth = {**base, **changed}, set(changed), _growth(base, changed)
    only_batch = all(value.rank > 1 and value.shape[1:] == base[index].shape[1:] for index, value in changed.items())
    guessed: set[int] = set()  # the tensors whose shapes rest on a guess
    locks: dict[int, Lock] = {}
    for op in ops:
        after_guess = not guessed.isdisjoint(op.reads)
        if after_guess:
            guessed.update(op.writes)
        if moved.isdisjoint(op.reads) or not op.supported:
            continue
        results, lock = _outcome(model, op, base, values, only_batch)
        if lock:
            # Operands that disagree after a guess may do so only because it was wrong.
            disagree = len({index for index in op.reads if values[index].data is None}) > 1
            results = {} if disagree and not after_guess else _guessed(op, base, values, growth)
            guessed.update(op.writes)
            if not (disagree and after_guess):
                locks[op.index] = replace(lock, stale=_stale_sizes(base, results))
        for index in op.writes:
            values.pop(index, None)
        values.update(results)
        moved.update(index for index in op.writes if not is_same(base.get(index), results.get(index)))
    return Trial(values, locks)


def _outcome(model: Model, op: Op, base: Shapes, values: Shapes, only_batch: bool) -> tuple[Shapes, Lock | None]:
    if not all(index in values for index in op.reads):
        return {}, None
    operands = {index: values[index] for index in (*op.reads, *op.weights.values()) if index in values}
    try:
        with shapes_only():
            results = run_op(model, op, values.get)
    except (NotKnownYet, ControlFlow):
        return {}, None
    except RunError as error:
        cause = error.__cause__
        return {}, Lock(LockKind.FAILS, str(cause), operands) if isinstance(cause, ShapeError) else None
    return results, _silent_lock(model, op, base, operands, results, only_batch)


def _stale_sizes(base: Shapes, guessed: Shapes) -> frozenset[int]:
    shapes = ((base[index].shape, value.shape) for index, value in guessed.items())
    return frozenset(old[axis] for old, new in shapes for axis in _differing(old, new))


def is_same(old: Value | None, new: Value | None) -> bool:
    if old is None or new is None or old.shape != new.shape or (old.data is None) != (new.data is None):
        return False
    return old.data is None or old.array.tobytes() == new.array.tobytes()


def _silent_lock(
    model: Model, op: Op, base: Shapes, operands: Shapes, results: Shapes, only_batch: bool
) -> Lock | None:
    """The lock, if an op runs at the new size but its result does not change with it."""
    if op.traits is Trait.NONE and _ignores_size(op, base, operands, results):
        tape = record(model, op, operands.get)
        if tape and {use.application.kind for use in tape.uses} == {Kind.MOVE}:
            return Lock(LockKind.FIXED, "it copies regions of a fixed size, whatever comes in", operands)
    if not all(is_same(base.get(index), operands[index]) for index in op.reads[1:]):
        return None  # Its target is computed from the input's shape.
    if Trait.RESIZES in op.traits and _ignores_size(op, base, operands, results):
        return Lock(LockKind.FIXED, "it resizes to a fixed size, whatever comes in", operands)
    if Trait.RESHAPES in op.traits and results and op.reads[0] in base and op.writes[0] in base:
        source, result = operands[op.reads[0]].shape, results[op.writes[0]].shape
        if _absorbs(base[op.reads[0]].shape, source, base[op.writes[0]].shape, result, only_batch):
            reason = f"its -1 silently absorbs the change, so {show_shape(source)} becomes {show_shape(result)}"
            return Lock(LockKind.ABSORBS, reason, operands)
    return None


def _absorbs(old_source: Shape, source: Shape, old_result: Shape, result: Shape, only_batch: bool) -> bool:
    """Whether a reshape's -1 has moved a change of size to an axis where it does not belong."""
    if len(old_source) != len(source) or len(old_result) != len(result) or 0 in old_source:
        return False
    grown, absorbing = list(_differing(old_source, source)), list(_differing(old_result, result))
    if len(absorbing) != 1:
        return False
    (at,) = absorbing
    if only_batch and grown == [0] and at and old_result[0] == old_source[0]:
        return result[at] != source[0]  # The batch went into the features, as with `view(1, -1)`.
    if only_batch and not at:
        return False
    start, end = math.prod(old_result[:at]), math.prod(old_result[: at + 1])

    def overlaps(axis: int) -> bool:
        first, last = math.prod(old_source[:axis]), math.prod(old_source[: axis + 1])
        if first == last:  # An axis of size 1 may belong to the axis on either side.
            return first <= end and start <= last
        return first < end and start < last

    return not all(map(overlaps, grown))


def _differing(old: Shape, new: Shape) -> Iterator[int]:
    return (axis for axis, size in enumerate(old) if size != new[axis])


def _ignores_size(op: Op, base: Shapes, values: Shapes, results: Shapes) -> bool:
    source = op.reads[0]
    same = all(index in base and base[index].shape == value.shape for index, value in results.items())
    return bool(results) and same and source in base and base[source].shape != values[source].shape


def _growth(base: Shapes, changed: Shapes) -> list[Fraction]:
    """How much each spatial axis of the image grew, in order."""
    for index, value in changed.items():
        if value.rank > 3 and index in base and 0 not in (old := base[index].shape):
            spatial = (axis for axis in range(1, value.rank) if axis != channel_axis(old, value.layout))
            return [Fraction(value.shape[axis], old[axis]) for axis in spatial]
    return []


def _guessed(op: Op, base: Shapes, values: Shapes, growth: list[Fraction]) -> dict[int, Value]:
    """The results that the op would give if it followed its input, or nothing if they cannot be guessed."""
    source = next((i for i in op.reads if i in base and base[i].shape != values[i].shape), None)
    if source is None or base[source].rank != values[source].rank:
        return {}
    old, new = base[source].shape, values[source].shape
    results = {index: base[index] for index in op.writes if index in base}
    if Trait.RESIZES in op.traits:
        return {
            index: replace(
                value, shape=tuple(n * b // (a or 1) for n, a, b in zip(value.shape, old, new, strict=True)), data=None
            )
            for index, value in results.items()
            if value.rank == len(old)
        }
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
