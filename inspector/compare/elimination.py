"""Finding the faulty op in a range by ruling out the others.

A hook mostly sees a product only after its bias or its activation. Whatever is wrong with those, equal results of the
product stay equal through them. If they do not in the reference, then it is the product that differs.
"""

import numpy as np

from inspector.compare.pair import Pair, Sides
from runtime.metrics import measure, numbers
from runtime.primitives.core import Kind
from runtime.value import Array

MAX_TURNS = 3  # An activation's curve changes between rising and falling at most so often.
NEGLIGIBLE = 0.1  # of the difference that is to be explained


def by_elimination(sides: Sides, suspects: list[int], wrong: Pair) -> int | None:
    """The first suspect that computes anything, if what follows it cannot explain the difference."""
    actual, want = sides.actual, sides.aligned_reference(wrong)
    computed = [each for each in suspects if not actual.only_moves(each) or actual.converted_from(each) is None]
    if want is None:  # The shapes differ, and an op on single elements keeps the shape that it is given.
        sizing = [each for each in computed if actual.work[each].kinds != {Kind.ELEMENTWISE}]
        return sizing[0] if len(sizing) == 1 and not sides.same_size(wrong.tensor, wrong.reference) else None
    if not want.size or not computed:
        return None
    if len(computed) > 1 and Kind.PRODUCT not in actual.work[computed[0]].kinds:
        return None
    first, after = computed[0], suspects[suspects.index(computed[0]) + 1 :]
    if after and all(actual.origin[each] == first for each in after):  # Copies cannot change the values.
        own, wanted = np.sort(numbers(actual.values[first]), None), np.sort(want, None)
        return first if own.size == wanted.size and measure(own, wanted).scaled > sides.tolerance else None
    if not after or any(actual.values[each].shape != want.shape for each in (first, *after)):
        return None
    for each in after:
        sources = {actual.origin.get(parent) for parent in actual.parents[each]}
        converts = each not in computed and actual.values[each].dtype != actual.values[actual.parents[each][0]].dtype
        if not (converts or actual.work[each].kinds == {Kind.ELEMENTWISE}) or not sources <= {first, *after}:
            return None
    reads = (actual.value_of(i) for each in after for i in actual.ops[each].reads if not actual.varies(i))
    vectors = [each.shape for each in reads if each and each.size > 1]
    result, got = (numbers(actual.values[each]) for each in (first, after[-1]))
    negligible = NEGLIGIBLE * float(np.abs(want - got).max())
    if len(computed) == 1:  # Only rounding follows, so the question is whether the error is there before it.
        return first if np.linalg.norm(want - result) > np.linalg.norm(want - got) / 2 else None
    if not vectors:
        return first if _is_multiple(got, want) or not _is_function(result, want, negligible) else None
    if len(after) == 1 and actual.work[after[0]].primitives == {"add"} and len(vectors[0]) <= want.ndim:
        return None if _is_bias(want - result, vectors[0], sides.tolerance * np.abs(want).max()) else first
    return None


def _is_function(x: Array, y: Array, negligible: float) -> bool:
    steps = np.diff(y.ravel()[x.ravel().argsort()])
    rises = steps[np.abs(steps) > negligible] > 0
    return int(np.count_nonzero(np.diff(rises))) <= MAX_TURNS


def _is_multiple(got: Array, want: Array) -> bool:
    """No two activations differ by a mere factor, but a product with scaled weights does."""
    rest = want - got * (np.vdot(got, want) / np.vdot(got, got))
    return bool(np.linalg.norm(rest) < np.linalg.norm(want - got) / 3)


def _is_bias(difference: Array, shape: tuple[int, ...], limit: float) -> bool:
    """Whether the difference is the same along the axes that a bias of this shape is broadcast over."""
    sizes = (1,) * (difference.ndim - len(shape)) + shape
    return not np.ptp(difference, tuple(axis for axis, size in enumerate(sizes) if size == 1)).max() > limit
