"""The ways in which two tensors of one size can hold the same elements in another order."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice, permutations

import numpy as np

from runtime.layout import is_blocked
from runtime.value import Array, Layout, Shape, Value

PROBES = 96  # elements that are looked at to choose an arrangement
MOST_TRANSPOSES = 24


@dataclass(frozen=True, slots=True)
class Arrangement:
    """With axes of size 1 left out and each side transposed so, the two run through their elements in step."""

    ours: Shape | None = None
    theirs: Shape | None = None

    def brought(self, array: Array, shape: Shape) -> Array:
        """The reference's array in our tensor's shape."""
        if self.theirs:
            array = array.squeeze().transpose(self.theirs)
        if not self.ours:
            return array.reshape(shape)
        sizes = squeezed(shape)
        return array.reshape([sizes[axis] for axis in self.ours]).transpose(np.argsort(self.ours)).reshape(shape)


SAME_ORDER = Arrangement()


@dataclass(frozen=True, slots=True, eq=False)
class Probe:
    """A few of our elements, and where each arrangement expects them in the reference."""

    arrangements: tuple[Arrangement, ...]
    usual: int  # so many at the front are what the shapes and layouts suggest
    ours: tuple[Array, ...]
    theirs: tuple[Array, ...]  # one row for each arrangement

    def samples(self, ours: Array, theirs: Array) -> tuple[Array, Array]:
        return np.atleast_1d(ours)[self.ours], np.atleast_1d(theirs)[self.theirs]


def squeezed(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


def by_layout(ours: Value, theirs: Value) -> tuple[Arrangement, ...]:
    """The arrangements that the shapes and layouts account for. With none, the shapes differ."""
    return _by_layout(ours.shape, ours.layout, theirs.shape, theirs.layout)


def probe(ours: Value, theirs: Value) -> Probe:
    return _probe(ours.shape, theirs.shape, by_layout(ours, theirs))


@lru_cache(4096)
def _by_layout(a: Shape, a_layout: Layout | None, b: Shape, b_layout: Layout | None) -> tuple[Arrangement, ...]:
    alike = squeezed(a) == squeezed(b)
    found = []
    # Files often mislabel layouts, so an image whose shape shows that its channels moved needs no label.
    moved = (a_layout is Layout.NHWC) != (b_layout is Layout.NHWC) or (not alike and len(a) >= 4)
    if moved and len(a) == len(b) > 2:
        orders = [(0, *range(2, len(b)), 1), (0, len(b) - 1, *range(1, len(b) - 1))]
        for order in orders if a_layout is Layout.NHWC else reversed(orders):
            if tuple(b[axis] for axis in order) == a:
                found.append(Arrangement(theirs=_without_ones(order, b)))
    if is_blocked(a, a_layout) or is_blocked(b, b_layout) or {len(a), len(b)} == {4, 5}:
        found += [Arrangement(ours=order) for order in _unblocking(a, b)]
        found += [Arrangement(theirs=order) for order in _unblocking(b, a)]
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
def _probe(a: Shape, b: Shape, suggested: tuple[Arrangement, ...]) -> Probe:
    usual = suggested or (SAME_ORDER,)
    others = [
        SAME_ORDER,
        *(Arrangement(theirs=order) for order in _transposes(squeezed(b), squeezed(a))),
        *(Arrangement(ours=order) for order in _transposes(squeezed(a), squeezed(b))),
    ]
    arrangements = tuple(dict.fromkeys([*usual, *others]))
    size = math.prod(a)
    places = np.arange(size) if size <= PROBES else np.random.default_rng(0).integers(size, size=PROBES)

    def expected(arrangement: Arrangement) -> Array:
        moved = places
        if arrangement.ours:
            moved = _transposed(moved, squeezed(a), arrangement.ours)
        if arrangement.theirs:
            shape = tuple(squeezed(b)[axis] for axis in arrangement.theirs)
            moved = _transposed(moved, shape, tuple(np.argsort(arrangement.theirs)))
        return moved

    theirs = np.stack([expected(each) for each in arrangements])
    return Probe(arrangements, len(usual), np.unravel_index(places, a or (1,)), np.unravel_index(theirs, b or (1,)))


def _transposed(places: Array, shape: Shape, order: Shape) -> Array:
    """Where flat positions go when an array is transposed."""
    index = np.unravel_index(places, shape)
    return np.asarray(np.ravel_multi_index([index[axis] for axis in order], [shape[axis] for axis in order]))


def _transposes(shape: Shape, target: Shape) -> Iterator[Shape]:
    """All of them up to rank 4. Above that, those that reach the target's shape or move a single axis."""
    axes = range(len(shape))
    if len(shape) <= 4:
        yield from islice(permutations(axes), 1, None)
        return
    if len(shape) <= 7 and sorted(shape) == sorted(target):
        fitting = (order for order in permutations(axes) if tuple(shape[axis] for axis in order) == target)
        yield from islice(fitting, MOST_TRANSPOSES)
    for source, place in permutations(axes, 2):
        rest = [axis for axis in axes if axis != source]
        yield (*rest[:place], source, *rest[place:])
