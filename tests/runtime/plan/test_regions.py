"""The region algebra: composing, fusing, packing and splitting never change a result."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from runtime.formats.mnn.plan import packing
from runtime.formats.mnn.plan.faults import fusion_error
from runtime.formats.mnn.plan.fuse import fused
from runtime.layout import packed, packed_offset, unpacked
from runtime.model import Usage
from runtime.plan.compose import Strided, composed
from runtime.plan.plan import PlannedTensor
from runtime.plan.region import Axis, Region, View, merged, unrolled
from runtime.plan.run_regions import destinations, replay, sources
from runtime.primitives.move import strides_of
from runtime.value import Layout

SIZE = 48
SHAPES = [(48,), (4, 12), (6, 8), (12, 4), (2, 4, 6), (4, 3, 4), (6, 2, 4), (2, 12, 2)]
DATA = np.arange(1, SIZE + 1)


@st.composite
def blocks(draw, steps=(1, 1, 1, 2)):
    """A block of some view of 48 elements, as (offset, sizes, strides), with its axes in any order."""
    shape = draw(st.sampled_from(SHAPES))
    offset, axes = 0, []
    for length, stride in zip(shape, strides_of(shape), strict=True):
        span = range(length)
        if draw(st.booleans()):
            start = draw(st.integers(0, length - 1))
            span = range(start, draw(st.integers(start + 1, length)))[:: draw(st.sampled_from(steps))]
        offset += span.start * stride
        axes.append((len(span), span.step * stride))
    return offset, *zip(*draw(st.permutations(axes)), strict=True)


@st.composite
def pairs(draw, reading_steps=(1, 1, 1, 2)):
    """One region that scatters tensor 0 into a block of tensor 1, and one that gathers a block of that."""
    offset, sizes, strides = draw(blocks(steps=(1,)))
    axes = sorted(map(Axis, sizes, strides_of(sizes), strides), key=lambda axis: -axis.dst)
    first = Region.of(0, axes, 0, offset)
    offset, sizes, strides = draw(blocks(reading_steps))
    return first, Region.of(1, list(map(Axis, sizes, strides, strides_of(sizes))), offset)


def in_turn(first, second):
    return replay([second], {1: replay([first], {0: DATA}, (SIZE,), int)}, (second.count,), int)


def test_positions_follow_the_definition():
    transpose = Region(0, (1, 3, 2), View(0, (0, 1, 3)), View(0, (0, 2, 1)))
    assert sources(transpose).tolist() == [0, 3, 1, 4, 2, 5]
    assert destinations(transpose).tolist() == [0, 1, 2, 3, 4, 5]


def test_replay_repeats_reverses_sums_and_zero_fills():
    def result(axes, src=0, dst=0):
        return replay([Region.of(0, axes, src, dst)], {0: DATA}, (4,), int).tolist()

    assert result([Axis(4, 0, 1)], 2) == [3, 3, 3, 3]
    assert result([Axis(4, -1, 1)], 3) == [4, 3, 2, 1]
    assert result([Axis(2, 2, 1), Axis(2, 1, 0)]) == [3, 7, 0, 0]
    assert result([Axis(4, 1, 1)], 0, 2) == [0, 0, 1, 2]


@settings(max_examples=200)
@given(pairs(reading_steps=(1, 1, 2, 3, -1, -2)))
def test_composing_is_exact(pair):
    first, second = pair
    pieces = composed(Strided.of(first), Strided.of(second))
    regions = [region for piece in pieces for region in piece.regions()]
    assert replay(regions, {0: DATA}, (second.count,), int).tolist() == in_turn(first, second).tolist()


@settings(max_examples=300)
@given(pairs())
def test_fusing_changes_a_result_only_where_it_is_reported(pair):
    first, second = pair
    result = fused(first, second)
    if result is not None:
        wrong = np.count_nonzero(replay(result, {0: DATA}, (second.count,), int) != in_turn(first, second))
        assert fusion_error(first, second, result) == wrong


def test_a_slice_and_a_transpose_fuse_by_cutting_an_axis():
    sliced = Region(0, (4, 3, 5), View(5, (30, 5, 1)), View(0, (15, 5, 1)))
    transposed = Region(1, (1, 5, 12), View(0, (0, 1, 5)), View(0, (0, 12, 1)))
    assert fused(sliced, transposed) == [Region(0, (5, 4, 3), View(5, (1, 30, 5)), View(0, (12, 3, 1)))]


@pytest.mark.parametrize("stride", [0, -1])
def test_repeats_and_reversals_do_not_fuse(stride):
    assert fused(Region.flat(0, 8), Region.of(1, [Axis(4, stride, 1)], 5)) is None


@given(pairs(), st.integers(2, 9))
def test_splitting_keeps_the_result(pair, threads):
    _, region = pair
    assume(region.count > 1)
    parts = packing.split(region, threads)
    assert len(parts) <= threads
    assert np.concatenate([sources(part) for part in parts]).tolist() == sources(region).tolist()
    assert np.concatenate([destinations(part) for part in parts]).tolist() == destinations(region).tolist()


@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=6).flatmap(
        lambda s: st.tuples(st.just(s), st.permutations(range(len(s))))
    )
)
def test_unrolling_and_merging_keep_the_result(case):
    shape, order = case
    array = np.arange(math.prod(shape)).reshape(shape)
    want = array.transpose(order)
    axes = list(map(Axis, want.shape, (strides_of(array.shape)[axis] for axis in order), strides_of(want.shape)))
    for regions in (unrolled(0, axes), unrolled(0, merged(axes)), Strided(0, tuple(axes), 0, 0).regions()):
        assert np.array_equal(replay(regions, {0: array}, want.shape, int), want)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=5), st.sampled_from([4, 8, 16]), st.data())
def test_packing_and_unpacking_is_the_identity(shape, pack, data):
    array = np.arange(1, math.prod(shape) + 1).reshape(shape)
    memory = packed(array, pack)
    assert np.array_equal(unpacked(memory, array.shape, pack), array)
    index = tuple(data.draw(st.integers(0, size - 1)) for size in shape)
    assert memory.flat[packed_offset(index, array.shape, pack)] == array[index]


def test_a_packed_region_counts_strides_in_groups_and_offsets_in_elements():
    def tensor(*shape):
        return PlannedTensor(0, "", shape, np.dtype("f4"), Layout.NC4HW4, Usage.NORMAL, 1, 0)

    region = Region(0, (2, 8, 15), View(0, (120, 15, 1)), View(60, (225, 15, 1)))
    want = Region(0, (2, 2, 15), View(0, (15, 30, 1)), View(120, (15, 30, 1)))
    assert packing.packed_region(region, tensor(2, 8, 3, 5), tensor(2, 15, 3, 5), 4) == want
