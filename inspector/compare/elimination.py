"""Finding the faulty op in a range by ruling out the others.

A hook mostly sees a product only after its bias or its activation. Whatever is wrong with those, equal results of the
product stay equal through them. If they do not in the reference, then it is the product that differs.
"""

import numpy as np

from inspector.compare.pair import Pair, Sides
from runtime.metrics import measure, numbers
from runtime.primitives.core import Kind
from runtime.value import Array

MAX_TRAVEL = 4  # An activation's curve, from end to end, rises and falls by less than so many times its range.


def wrong_product(sides: Sides, suspects: list[int], wrong: Pair) -> int | None:
    """The product among the suspects, if only copies come before it and what follows cannot explain the difference."""
    actual, want = sides.actual, sides.aligned_reference(wrong)
    computed = [each for each in suspects if not actual.only_moves(each) or actual.converted_from(each) is None]
    if want is None or not want.size or not computed or Kind.PRODUCT not in actual.work[computed[0]].kinds:
        return None
    product, after = computed[0], suspects[suspects.index(computed[0]) + 1 :]
    if after and all(actual.origin[each] == product for each in after):  # Copies cannot change the values.
        own, wanted = np.sort(numbers(actual.values[product]), None), np.sort(want, None)
        return product if own.size == wanted.size and measure(own, wanted).scaled > sides.tolerance else None
    if not after or any(actual.values[each].shape != want.shape for each in (product, *after)):
        return None
    for each in after:
        sources = {actual.origin.get(parent) for parent in actual.parents[each]}
        converts = each not in computed and actual.values[each].dtype != actual.values[actual.parents[each][0]].dtype
        if not (converts or actual.work[each].kinds == {Kind.ELEMENTWISE}) or not sources <= {product, *after}:
            return None
    reads = (actual.value_of(i) for each in after for i in actual.ops[each].reads if not actual.varies(i))
    vectors = [each.shape for each in reads if each and each.size > 1]
    result = numbers(actual.values[product])
    if not vectors:
        return None if _is_function(result, want) else product
    if len(after) == 1 and actual.work[after[0]].primitives == {"add"} and len(vectors[0]) <= want.ndim:
        return None if _is_bias(want - result, vectors[0], sides.tolerance * np.abs(want).max()) else product
    return None


def _is_function(x: Array, y: Array) -> bool:
    curve = y.ravel()[x.ravel().argsort()]
    return not np.abs(np.diff(curve)).sum() > MAX_TRAVEL * np.ptp(curve)


def _is_bias(difference: Array, shape: tuple[int, ...], limit: float) -> bool:
    """Whether the difference is the same along the axes that a bias of this shape is broadcast over."""
    sizes = (1,) * (difference.ndim - len(shape)) + shape
    return not np.ptp(difference, tuple(axis for axis, size in enumerate(sizes) if size == 1)).max() > limit
