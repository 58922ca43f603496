"""A primitive's rules must agree with its kernel: the shape, the strided copies, and what each element reads."""

from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.primitives import conv, elementwise, index, matmul, move, normalize, pool, rearrange, reduce, resize, sort
from runtime.primitives.core import recording, replaced, shapes_only
from runtime.primitives.window import Window
from runtime.value import Value

small = st.integers(1, 3)


def several(draw, strategy, count):
    return tuple(draw(strategy) for _ in range(count))


def any_shape(draw):
    return several(draw, st.integers(1, 4), draw(st.integers(1, 4)))


def any_axis(draw, shape):
    return draw(st.integers(-len(shape), len(shape) - 1))


def any_window(draw):
    rank = draw(st.integers(1, 2))
    kernel = several(draw, small, rank)
    before, after = ([draw(st.integers(0, size - 1)) for size in kernel] for _ in range(2))
    window = Window.of(kernel, several(draw, small, rank), several(draw, st.integers(1, 2), rank), before, after)
    return window, several(draw, st.integers(5, 6), rank)


# Each case draws the shapes of its operands, and a function of them.


def reshape(draw):
    shape = any_shape(draw)
    return [shape], partial(move.reshape, target=[-1, *draw(st.permutations(shape))[2:]])


def transpose(draw):
    shape = any_shape(draw)
    return [shape], partial(move.transpose, order=draw(st.permutations(range(len(shape)))))


def slices(draw):
    shape = any_shape(draw)
    return [shape], partial(move.take_slices, slices=[draw(st.slices(size)) for size in shape])


def concat(draw):
    shape = any_shape(draw)
    axis = any_axis(draw, shape)
    shapes = [replaced(shape, axis % len(shape), size) for size in several(draw, st.integers(0, 3), 3)]
    return shapes, lambda *parts: move.concat(parts, axis)


def broadcast(draw):
    shape = any_shape(draw)
    return [shape], partial(move.broadcast_to, target=[2, *(draw(small) if size == 1 else 1 for size in shape)])


def tile(draw):
    shape = any_shape(draw)[:3]
    return [shape], partial(move.tile, repeats=several(draw, small, len(shape)))


def pad(draw):
    shape, mode = several(draw, st.integers(3, 4), 2), draw(st.sampled_from(move.PadMode.__args__))
    return [shape], partial(move.pad, widths=[several(draw, st.integers(-1, 7), 2) for _ in shape], mode=mode, fill=7)


def depth_to_space(draw):
    block = draw(small)
    function = partial(rearrange.depth_to_space, block=block, channel_major=draw(st.booleans()))
    return [(1, 2 * block * block, 2, 3)], function


def binary(draw):
    shape = any_shape(draw)
    other = tuple(draw(st.sampled_from([1, size])) for size in shape[draw(st.integers(0, len(shape))) :])
    return draw(st.permutations([shape, other])), elementwise.add


def product(draw):
    left, right = (draw(st.sampled_from([(), (1,), (2,), (3, 1)])) for _ in range(2))
    a, b = draw(st.sampled_from([(4,), (*left, 3, 4)])), draw(st.sampled_from([(4,), (*right, 4, 2)]))
    return [a, b], matmul.matmul


def convolution(draw):
    (window, sizes), (groups, inputs, outputs) = any_window(draw), several(draw, small, 3)
    shapes = [(2, groups * inputs, *sizes), (groups * outputs, inputs, *window.kernel), (groups * outputs,)]
    return shapes, partial(conv.conv, window=window, groups=groups)


def transposed_convolution(draw):
    (window, sizes), (groups, inputs, outputs) = any_window(draw), several(draw, small, 3)
    shapes = [(2, groups * inputs, *sizes), (groups * inputs, outputs, *window.kernel), (groups * outputs,)]
    return shapes, partial(conv.conv_transpose, window=window, groups=groups)


def pooling(draw):
    window, sizes = any_window(draw)
    function = draw(st.sampled_from([pool.max_pool, pool.sum_pool, pool.average_pool, pool.max_pool_indices]))
    return [(2, 2, *sizes)], partial(function, window=window, ceil=draw(st.booleans()))


def reduction(draw):
    shape = any_shape(draw)
    axes = [any_axis(draw, shape) for _ in range(draw(small))]
    return [shape], partial(reduce.reduce, "sum", axes=axes, keep=draw(st.booleans()))


def along_an_axis(draw):
    shape = any_shape(draw)
    functions = [
        normalize.softmax,
        reduce.cumulative,
        partial(reduce.arg_extreme, dtype=np.int64),
        lambda x, axis: normalize.standardize(x, [axis], 1e-3),
        lambda x, axis: normalize.local_response(x, axis, (1, 2), 1, 1, 1),
        lambda x, axis: sort.top_k(x, 1, axis, np.int64)[1],
    ]
    return [shape], partial(draw(st.sampled_from(functions)), axis=any_axis(draw, shape))


def gather(draw):
    shape = any_shape(draw)
    axis = any_axis(draw, shape)
    positions = np.array(several(draw, st.integers(-shape[axis], shape[axis] - 1), 4))
    indices = draw(st.sampled_from([positions[0], positions, positions.reshape(2, 2)]))
    return [shape], partial(index.gather, indices=Value.of(indices), axis=axis)


def resizing(draw):
    rule = draw(st.sampled_from(["asymmetric", "align_corners", "half_pixel"]))
    axes = [resize.mapping(axis, 5, draw(st.integers(1, 9)), rule) for axis in (1, 2)]
    mode = draw(st.sampled_from(resize.Mode.__args__))
    return [(2, 5, 5)], partial(resize.resize, axes=axes, mode=mode, antialias=draw(st.booleans()))


MOVES = [reshape, transpose, slices, concat, broadcast, tile, pad, depth_to_space]
ALL = [
    *MOVES,
    binary,
    product,
    convolution,
    transposed_convolution,
    pooling,
    reduction,
    along_an_axis,
    gather,
    resizing,
]


def operands_of(shapes):
    rng = np.random.default_rng(0)
    return [Value.of(rng.standard_normal(shape, np.float32)) for shape in shapes]


def offsets(size, start, strides):
    return start + sum(grid * stride for grid, stride in zip(np.indices(size), strides, strict=True))


@pytest.mark.parametrize("case", MOVES)
@settings(max_examples=50)
@given(data=st.data())
def test_copies_replayed_equal_the_kernel(case, data):
    shapes, function = case(data.draw)
    with recording() as tape:
        function(*operands_of(shapes))
    for step in tape:
        memory = np.full(step.result.size, step.fill, np.float32)
        for copy in step.copies():
            sources = offsets(copy.size, copy.src_offset, copy.src_strides)
            assert (sources >= 0).all()
            memory[offsets(copy.size, copy.dst_offset, copy.dst_strides)] = step.operands[copy.operand].array.flat[
                sources
            ]
        np.testing.assert_array_equal(memory.reshape(step.result.shape), step.result.array)


@pytest.mark.parametrize("case", ALL)
@settings(max_examples=50)
@given(data=st.data())
def test_nothing_outside_the_reads_changes_a_block_of_the_result(case, data):
    shapes, function = case(data.draw)
    operands = operands_of(shapes)
    with recording() as tape:
        result = function(*operands)
    if not result.size:
        return
    starts = [data.draw(st.integers(0, size - 1)) for size in result.shape]
    box = tuple(range(at, min(at + data.draw(small), size)) for at, size in zip(starts, result.shape, strict=True))
    needed = traced(tape, result, box)
    altered = []
    for operand in operands:
        array = np.full(operand.shape, 1e3, np.float32)
        for block in needed.get(operand, ()):
            array[np.ix_(*block)] = operand.array[np.ix_(*block)]
        altered.append(Value.of(array))
    np.testing.assert_allclose(function(*altered).array[np.ix_(*box)], result.array[np.ix_(*box)], atol=1e-5)


def traced(tape, result, box):
    """The blocks of each value that lie behind a block of the result. A rule may leave off whole operands."""
    needed = {result: [box]}
    for step in reversed(tape):
        for block in needed.get(step.result, ()):
            everything = [tuple(map(range, operand.shape)) for operand in step.operands]
            stated = list(step.reads(block))
            for operand, read in zip(step.operands, stated + everything[len(stated) :], strict=True):
                if read is not None and all(read):
                    assert all(0 <= r.start < r.stop <= size for r, size in zip(read, operand.shape, strict=True))
                    needed.setdefault(operand, []).append(read)
    return needed


@pytest.mark.parametrize("case", ALL)
@settings(max_examples=15)
@given(data=st.data())
def test_shapes_alone_give_the_kernels_shape(case, data):
    shapes, function = case(data.draw)
    operands = operands_of(shapes)
    with shapes_only():
        outline = function(*(operand.without_data() for operand in operands))
    array = function(*operands).array
    assert (outline.shape, outline.dtype, outline.data) == (array.shape, array.dtype, None)
