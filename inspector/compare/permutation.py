"""The ways in which two tensors of one size can hold the same elements in another order."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from runtime.layout import is_blocked
from runtime.value import Array, Layout, Shape, Value

SAMPLE_COUNT = 96  # elements that are looked at to choose a permutation
MAX_TRANSPOSES = 24


@dataclass(frozen=True, slots=True)
class Permutation:
    """With axes of size 1 left out and each side transposed so, the two hold their elements in one order."""

    actual: Shape | None = None
    expected: Shape | None = None

    def aligned(self, array: Array, shape: Shape) -> Array:
        """The reference's array in the model's shape."""
        if self.expected:
            array = array.squeeze().transpose(self.expected)
        if not self.actual:
            return array.reshape(shape)
        sizes = squeezed(shape)
        return array.reshape([sizes[axis] for axis in self.actual]).transpose(np.argsort(self.actual)).reshape(shape)


SAME_ORDER = Permutation()


@dataclass(frozen=True, slots=True, eq=False)
class Samples:
    """A few of the model's elements, and where each permutation expects them in the reference."""

    permutations: tuple[Permutation, ...]
    usual: int  # so many at the front are what the shapes and layouts suggest
    actual: tuple[Array, ...]
    expected: tuple[Array, ...]  # one row for each permutation

    def take(self, actual: Array, expected: Array) -> tuple[Array, Array]:
        return np.atleast_1d(actual)[self.actual], np.atleast_1d(expected)[self.expected]


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def by_layout(actual: Value, expected: Value) -> tuple[Permutation, ...]:
    """The permutations that the shapes and layouts account for. With none, the shapes differ."""
    return _by_layout(actual.shape, actual.layout, expected.shape, expected.layout)


def sample_positions(actual: Value, expected: Value) -> Samples:
    return _sample_positions(actual.shape, expected.shape, by_layout(actual, expected))


@lru_cache(4096)
def _by_layout(a: Shape, a_layout: Layout | None, b: Shape, b_layout: Layout | None) -> tuple[Permutation, ...]:
    alike = squeezed(a) == squeezed(b)
    found = []
    # Files often mislabel layouts, so an image whose shape shows that its channels moved needs no label.
    moved = (a_layout is Layout.NHWC) != (b_layout is Layout.NHWC) or (not alike and len(a) >= 4)
    if moved and len(a) == len(b) > 2:
        orders = [(0, *range(2, len(b)), 1), (0, len(b) - 1, *range(1, len(b) - 1))]
        for order in orders if a_layout is Layout.NHWC else reversed(orders):
            if tuple(b[axis] for axis in order) == a:
                found.append(Permutation(expected=_without_ones(order, b)))
    if is_blocked(a, a_layout) or is_blocked(b, b_layout) or {len(a), len(b)} == {4, 5}:
        found += [Permutation(actual=order) for order in _unblocking(a, b)]
        found += [Permutation(expected=order) for order in _unblocking(b, a)]
    return tuple(dict.fromkeys([*found[:1], SAME_ORDER] if alike else found))


def _unblocking(blocked: Shape, plain: Shape) -> Iterator[Shape]:
    if len(blocked) == 5:
        batch, blocks, height, width, pack = blocked
        if plain == (batch, blocks * pack, height, width):
            yield _without_ones((0, 1, 4, 2, 3), blocked)
        if plain == (batch, height, width, blocks * pack):
            yield _without_ones((0, 2, 3, 1, 4), blocked)


def _without_ones(order: Shape, shape: Shape) -> Shape:
    kept = [axis for axis, size in enumerate(shape) if size != 1]
    return tuple(kept.index(axis) for axis in order if axis in kept)


@lru_cache(512)
def _sample_positions(a: Shape, b: Shape, suggested: tuple[Permutation, ...]) -> Samples:
    usual = suggested or (SAME_ORDER,)
    others = [
        SAME_ORDER,
        *(Permutation(expected=order) for order in _transposes(squeezed(b), squeezed(a))),
        *(Permutation(actual=order) for order in _transposes(squeezed(a), squeezed(b))),
    ]
    permutations = tuple(dict.fromkeys([*usual, *others]))
    size = math.prod(a)
    places = np.arange(size) if size <= SAMPLE_COUNT else np.random.default_rng(0).integers(size, size=SAMPLE_COUNT)

    def positions(permutation: Permutation) -> Array:
        moved = places
        if permutation.actual:
            moved = _transposed(moved, squeezed(a), permutation.actual)
        if permutation.expected:
            shape = tuple(squeezed(b)[axis] for axis in permutation.expected)
            moved = _transposed(moved, shape, tuple(np.argsort(permutation.expected)))
        return moved

    expected = np.stack([positions(each) for each in permutations])
    return Samples(permutations, len(usual), np.unravel_index(places, a or (1,)), np.unravel_index(expected, b or (1,)))


def _transposed(places: Array, shape: Shape, order: Shape) -> Array:
    """Where flat positions go when an array is transposed."""
    index = np.unravel_index(places, shape)
    return np.asarray(np.ravel_multi_index([index[axis] for axis in order], [shape[axis] for axis in order]))


def _transposes(shape: Shape, target: Shape) -> Iterator[Shape]:
    """All of them up to rank 4. Above that, those that reach the target's shape or move a single axis."""
    axes = range(len(shape))
    if len(shape) <= 4:
        yield from itertools.islice(itertools.permutations(axes), 1, None)
        return
    if len(shape) <= 7 and sorted(shape) == sorted(target):
        fitting = (order for order in itertools.permutations(axes) if tuple(shape[axis] for axis in order) == target)
        yield from itertools.islice(fitting, MAX_TRANSPOSES)
    for source, place in itertools.permutations(axes, 2):
        rest = [axis for axis in axes if axis != source]
        yield (*rest[:place], source, *rest[place:])
