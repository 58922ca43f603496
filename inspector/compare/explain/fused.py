"""Which part of a fused op is wrong, where the reference has the product, its BatchNorm and its activation apart."""

import numpy as np

from inspector.compare.match.structure import LINEAR, linear_chain
from inspector.compare.pair import Pair, Sides
from runtime.metrics import numbers
from runtime.primitives.core import Kind
from runtime.record import NO_WORK
from runtime.value import Array, Layout

MIN_ELEMENTS = 4  # A line fits fewer by chance.


def wrong_part(sides: Sides, pair: Pair, product: int) -> int:
    """The first of the reference's tensors, from `product` on, at which the two sides diverge.

    If the model's result is a scaled and shifted copy of the product in each channel, the product is right. If it also
    equals what the reference makes of that, wherever no activation clips it, the activation is at fault.
    """
    expected, value = sides.expected, sides.actual.values[pair.tensor]
    chain, shape = [product], expected.values[product].shape
    while len(following := expected.children.get(chain[-1], ())) == 1 and len(chain) < 3:
        child = min(following)
        is_elementwise = expected.work.get(child, NO_WORK).kinds == {Kind.ELEMENTWISE}
        if not is_elementwise or len(expected.parents[child]) > 1 or child not in expected.values:
            break
        chain.append(child)
    same_shape = all(expected.values[each].shape == shape for each in (*chain, pair.reference))
    is_folded = all(map(sides.actual.only_moves, linear_chain(sides.actual, pair.tensor)[1:]))
    scales = len(chain) > 1 and is_folded and expected.work[chain[1]].primitives <= LINEAR
    if (
        pair.reference not in chain[0 if scales else 1 :]
        or pair.permutation is None
        or not same_shape
        or value.quant
        or len(shape) < 2
    ):
        return product
    axis = -1 if expected.values[product].layout is Layout.NHWC else 1
    channels = np.broadcast_to(np.indices(shape, sparse=True)[axis], shape)
    got = numbers(value).astype(np.float64)
    unclipped = (got > got.min()) & (got < got.max())

    def kept(array: Array) -> Array:
        assert pair.permutation is not None
        return pair.permutation.aligned(array, value.shape)[unclipped]

    got, limit = got[unclipped], sides.tolerance * np.abs(got).max()
    parts = [kept(numbers(expected.values[each])).astype(np.float64) for each in chain]
    if not got.size or not _is_affine(parts[0], got, kept(channels), limit):
        return product
    same = [each for each, part in zip(chain[:-1], parts, strict=False) if np.abs(part - got).max() <= limit]
    return chain[chain.index(same[-1]) + 1] if same else chain[1] if scales else product


def _is_affine(x: Array, y: Array, groups: Array, limit: float) -> bool:
    """Whether y = a x + b, with a and b of each group's own."""
    counts = np.bincount(groups)

    def mean(array: Array) -> Array:
        return (np.bincount(groups, array) / np.maximum(counts, 1))[groups]

    x, y = x - mean(x), y - mean(y)
    slopes = mean(x * y) / np.maximum(mean(x * x), 1e-300)
    return bool(counts.max() >= MIN_ELEMENTS and np.abs(y - slopes * x).max() <= limit)
