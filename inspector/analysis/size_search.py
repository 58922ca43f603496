"""The search for input sizes at which a model works, starting from those that the user gave."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain, permutations, product

from inspector.analysis.size_propagation import Dimension, LockKind, Shapes, attempt, dimensions
from inspector.job import Job
from runtime.call import adopt
from runtime.errors import ShapeError
from runtime.graph.shapes import infer
from runtime.layout import channel_axis
from runtime.model import Op, Trait
from runtime.primitives.core import SMALL
from runtime.value import Value, is_float

MAX_INFERRED_OPS = 250_000  # over all the sizes that one search tries; some ten seconds
_STEPS = (1, 2, 4, 8, 16, 32, 64, 128, 256)
_USUAL_SIZES = tuple(dict.fromkeys([224, *range(32, 1025, 32), 227, 299, 300, 513, *range(8, 1025, 8), *range(1, 129)]))


@dataclass(frozen=True, slots=True)
class Candidate:
    """Sizes for the inputs, and how far shape inference gets with them."""

    inputs: Shapes
    values: Shapes
    failed: Op | None  # the first op that cannot work
    reason: str = ""


class SizeSearch:
    def __init__(self, job: Job, tick: Callable[[], None]) -> None:
        self.model, self._needed, self._tick = job.model, job.needed, tick
        self.ops = [op for op in self.model.ops_of(self.model.entry) if job.needed is None or op.index in job.needed]
        self.given = {
            index: adopt(self.model, index, _without_large_data(value)) for index, value in job.feed.values.items()
        }
        self.dimensions = dimensions(self.model, self.given)
        self._work_left = MAX_INFERRED_OPS
        self._keeps_batch: set[int] = set()  # reshapes whose -1 was found to change the batch

    def evaluate(self, inputs: Shapes) -> Candidate:
        self._tick()
        inference = infer(self.model, inputs)
        values = inference.known_values()
        self._work_left -= len(self.model.ops)
        for index, error in inference.errors.items():
            if isinstance(error.__cause__, ShapeError) and (self._needed is None or index in self._needed):
                return Candidate(inputs, values, self.model.ops[index], str(error.__cause__))
        changing = (self.model.ops[index] for index in self._keeps_batch)
        return Candidate(inputs, values, next((op for op in changing if _changes_batch(op, values)), None))

    def working(self) -> Candidate:
        """The given sizes if they work, or else the nearest that do.

        If none work, the sizes at which inference gets furthest.
        """
        found = self.evaluate(self.given)
        if found.failed and Trait.RESHAPES not in found.failed.traits:  # An image's sides must often be multiples.
            found = next((each for each in self._evaluated(self._rounded_images(found)) if not each.failed), found)
        found = self._repaired(found)
        if found.failed:
            declared = self._repaired(self.evaluate(self._declared(self.given)))
            found = max(found, declared, key=self._rank)
        if found.failed is None and (absorbing := self.absorbing_op(found)):
            self._keeps_batch.add(absorbing.index)
            if (repaired := self._repaired(replace(found, failed=absorbing))).failed is None:
                return self._fewest_changes(repaired)
            self._keeps_batch.clear()
        return found if found.failed else self._fewest_changes(found)

    def absorbing_op(self, candidate: Candidate) -> Op | None:
        """The reshape whose -1 gives the outputs another batch than the inputs have, if there is one."""
        inputs, values = candidate.inputs, candidate.values
        batches = {value.shape[0] for value in inputs.values() if value.rank > 1}
        outputs = [values[index] for index in self.model.outputs if index in values and values[index].rank]
        suspects = [op for op in self.ops if Trait.RESHAPES in op.traits and _changes_batch(op, values)]
        if not suspects or all(value.shape[0] in batches for value in outputs):
            return None
        absorbing = {
            index
            for each in filter(self._is_free, self.dimensions)
            for index, lock in attempt(self.model, self.ops, values, doubled(each, inputs)).locks.items()
            if lock.kind is LockKind.ABSORBS
        }
        return next((op for op in suspects if op.index in absorbing), None)

    def accepted_sizes(self, dimension: Dimension, inputs: Shapes) -> list[int]:
        """The working size, with the nearest smaller and larger ones that work.

        Only steps that are powers of two are tried.
        """
        size = dimension.size(inputs)

        def nearest(sign: int) -> list[int]:
            sizes = (size + sign * step for step in _STEPS if step <= size and size + sign * step > 0)
            return next(([each] for each in sizes if not self.evaluate(dimension.resized(inputs, each)).failed), [])

        return [*nearest(-1), size, *nearest(1)]

    def _repaired(self, current: Candidate) -> Candidate:
        """Change one size at a time, for as long as that gets inference further."""
        while current.failed:
            for tier in (self._from_mismatch, self._rounded, self._usual):
                better = (
                    each for each in self._evaluated(tier(current)) if self._rank(each)[:2] > self._rank(current)[:2]
                )
                # The mismatch gives a few exact candidates, of which the best is taken. The others go nearest first.
                best = max(better, key=self._rank, default=None) if tier == self._from_mismatch else next(better, None)
                if best:
                    current = best
                    break
            else:
                break
        return current

    def _fewest_changes(self, found: Candidate) -> Candidate:
        for each in self.dimensions:
            if each.size(found.inputs) != (size := each.size(self.given)):
                restored = self.evaluate(each.resized(found.inputs, size))
                found = found if restored.failed or self.absorbing_op(restored) else restored
        return found

    def _evaluated(self, candidates: Iterator[Shapes]) -> Iterator[Candidate]:
        seen = set()
        for inputs in candidates:
            if self._work_left <= 0:
                return
            if (key := tuple(value.shape for value in inputs.values())) not in seen:
                seen.add(key)
                yield self.evaluate(inputs)

    def _rank(self, candidate: Candidate) -> tuple[bool, int, int, int, int]:
        """Higher is better. Reshapes that keep axes whole show the size that the model was made for.

        Where only an image's area is fixed, the likeliest sides are those that keep its proportions.
        """
        reshapes = (op for op in self.ops if Trait.RESHAPES in op.traits)
        return (
            candidate.failed is None,
            0 if candidate.failed is None else len(candidate.values),
            -sum(_misalignment(op, candidate.values) for op in reshapes),
            -sum(_is_distorted(value, candidate.inputs[index]) for index, value in self.given.items()),
            -sum(each.size(candidate.inputs) != each.size(self.given) for each in self.dimensions),
        )

    def _declared(self, inputs: Shapes) -> Shapes:
        """The inputs with each size that the file states."""

        def restored(index: int, value: Value) -> Value:
            stated = self.model.tensors[index].shape
            if stated is None or len(stated) != value.rank:
                return value
            shape = tuple(fixed or size for fixed, size in zip(stated, value.shape, strict=True))
            return value if shape == value.shape else replace(value, shape=shape, data=None)

        return {index: restored(index, value) for index, value in inputs.items()}

    def _is_free(self, dimension: Dimension) -> bool:
        """Whether the file leaves the dimension open, or the user has overridden it."""
        tensor, axis = dimension.axes[0]
        return dict(enumerate(self.model.tensors[tensor].shape or ())).get(axis) != dimension.size(self.given)

    def _movable(self, inputs: Shapes) -> list[tuple[Dimension, ...]]:
        """The groups of dimensions to try changing: an image's height and width together, then each one alone."""
        free = list(filter(self._is_free, self.dimensions))
        spatial = [
            tuple(each for each in free if each.axes[0][0] == tensor and is_spatial(value, each.axes[0][1]))
            for tensor, value in inputs.items()
        ]
        return [*(each for each in spatial if len(each) > 1), *((each,) for each in free)]

    def _from_mismatch(self, current: Candidate) -> Iterator[Shapes]:
        """Sizes that would turn one of the numbers that the failing op was given into another."""
        assert current.failed
        inputs = current.inputs
        pairs = set(_mismatches(current.failed, current.values))
        for group in self._movable(inputs):
            sizes = [each.size(inputs) for each in group]
            if group[0].is_batch(inputs):
                yield _resized(inputs, group, [1])
            for have, want in sorted(pairs):
                if len(group) == 1:
                    yield _resized(inputs, group, [sizes[0] + want - have])
                yield _resized(inputs, group, [round(size * want / have) for size in sizes])
                if len(group) > 1:
                    side = round((math.prod(sizes) * want / have) ** (1 / len(group)))
                    yield _resized(inputs, group, [side] * len(group))
                    yield _resized(inputs, group, [round(size * (want / have) ** (1 / len(group))) for size in sizes])

    def _rounded_images(self, current: Candidate) -> Iterator[Shapes]:
        return _multiples(current.inputs, [group for group in self._movable(current.inputs) if len(group) > 1])

    def _rounded(self, current: Candidate) -> Iterator[Shapes]:
        inputs, groups = current.inputs, self._movable(current.inputs)
        yield from _multiples(inputs, groups)
        yield self._declared(inputs)
        for batch in {
            each.size(inputs) for each in self.dimensions if each.is_batch(inputs)
        }:  # as in a recurrent state
            yield from (_resized(inputs, group, [batch]) for group in groups if len(group) == 1)

    def _usual(self, current: Candidate) -> Iterator[Shapes]:
        inputs, groups = current.inputs, self._movable(current.inputs)
        for size in _USUAL_SIZES:
            yield from (_resized(inputs, group, [size] * len(group)) for group in groups)


def doubled(dimension: Dimension, inputs: Shapes) -> Shapes:
    return dimension.resized(inputs, 2 * dimension.size(inputs) or 1)


def is_spatial(value: Value, axis: int) -> bool:
    return value.rank > 3 and axis not in (0, channel_axis(value.shape, value.layout))


def _is_distorted(given: Value, resized: Value) -> bool:
    sides = (axis for axis in range(given.rank) if is_spatial(given, axis) and given.shape[axis])
    return len({resized.shape[axis] / given.shape[axis] for axis in sides}) > 1


def _without_large_data(value: Value) -> Value:
    """Small integers keep their contents, since they may state a size or choose a branch."""
    return value.without_data() if is_float(value.dtype) or value.size > SMALL else value


def _resized(inputs: Shapes, group: tuple[Dimension, ...], sizes: list[int]) -> Shapes:
    for dimension, size in zip(group, sizes, strict=True) if min(sizes) > 0 else ():
        inputs = dimension.resized(inputs, size)
    return inputs


def _multiples(inputs: Shapes, groups: list[tuple[Dimension, ...]]) -> Iterator[Shapes]:
    for step, group, rounding in product(_STEPS[1:], groups, (round, math.ceil, math.floor)):
        yield _resized(inputs, group, [rounding(each.size(inputs) / step) * step for each in group])


def _mismatches(op: Op, values: Shapes) -> Iterator[tuple[int, int]]:
    """Pairs of a size that the op has and one that it may want."""
    operands = [values[index] for index in (*op.reads, *op.weights.values()) if index in values]
    if Trait.RESHAPES in op.traits and operands and operands[0].size:
        source, target = operands[0], operands[-1]
        if target.data is not None and target.rank == 1 and not is_float(target.dtype):
            stated = [
                size or kept for size, kept in zip(target.ints(), chain(source.shape, [1] * target.size), strict=False)
            ]
            yield source.size, abs(math.prod(stated))
            yield source.size, abs(math.prod(stated)) * (source.shape[0] if source.rank else 1)
        return
    for first, second in permutations(operands[:4], 2):
        aligned = zip(reversed(first.shape), reversed(second.shape), strict=False)
        inner = ((have, want) for have in first.shape[-1:] for want in second.shape[-2:])  # as in a matrix product
        yield from ((have, want) for have, want in chain(aligned, inner) if have != want and have > 0 and want > 1)


def _changes_batch(op: Op, values: Shapes) -> bool:
    source, result = (values.get(each[0]) if each else None for each in (op.reads, op.writes))
    return source is not None and result is not None and source.shape[:1] != result.shape[:1]


def _misalignment(op: Op, values: Shapes) -> int:
    """How many of the boundaries between axes lie in only one of a reshape's two shapes."""
    shapes = [values[index].shape for index in (*op.reads[:1], *op.writes[:1]) if index in values]
    boundaries = [{math.prod(shape[:axis]) for axis in range(len(shape) + 1)} for shape in shapes]
    return len(boundaries[0] ^ boundaries[1]) if len(boundaries) == 2 else 0
