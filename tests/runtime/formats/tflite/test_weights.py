"""Each way to store a constant."""

import itertools
import struct

import ml_dtypes
import numpy as np
import pytest

from runtime.errors import FileError, RunError
from runtime.load import load
from tests.oracles.tflite import RELU6, Builder, dynamic_range, grid, litert, options, table
from tests.runtime.formats.tflite.compare import OPTIMISED, agree, in_opscope, integers, normal, opened, single

IMAGE = normal(2, 6, 5, 4) + 0.5
STRIDES = {"strideH": 1, "strideW": 2, "fusedActivationFunction": RELU6}


def dense(net, weights, width):
    return net.op("FULLY_CONNECTED", net.input(normal(3, width)), weights, None, options=options("FullyConnected"))


def packed(steps, bits):
    fields = (steps.ravel().astype(np.uint8) & (1 << bits) - 1).reshape(-1, 8 // bits)
    return (fields << np.arange(0, 8, bits)).sum(1).astype(np.uint8)


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("asymmetric", [False, True])
def test_dynamic_range_products(per_channel, asymmetric):
    how = {"asymmetricQuantizeInputs": asymmetric}
    net = single("FULLY_CONNECTED", IMAGE, normal(7, 20), normal(7), options=options("FullyConnected", **how))
    agree(dynamic_range(net, [1], per_channel=per_channel))
    # With two batch axes, LiteRT takes the scales of the wrong rows.
    net = single("BATCH_MATMUL", IMAGE[0], normal(5, 3), options=options("BatchMatMul", adjX=True, **how))
    agree(dynamic_range(net, [1]))
    agree(dynamic_range(single("EMBEDDING_LOOKUP", integers(0, 5, 9), normal(5, 4)), [1], per_channel=per_channel))


@pytest.mark.parametrize("per_channel", [False, True])
def test_dynamic_range_convolutions(per_channel):
    net = single("CONV_2D", IMAGE, normal(3, 2, 3, 4), normal(3), options=options("Conv2D", **STRIDES))
    agree(dynamic_range(net, [1], per_channel=per_channel))
    how = options("DepthwiseConv2D", depthMultiplier=1, **STRIDES)
    net = single("DEPTHWISE_CONV_2D", IMAGE, normal(1, 3, 3, 4), normal(4), options=how)
    agree(dynamic_range(net, [1], axis=3, per_channel=True))
    how = options("TransposeConv", **STRIDES)
    net = single("TRANSPOSE_CONV", [2, 6, 10, 3], normal(3, 2, 3, 4).tolist(), IMAGE, normal(3), options=how)
    agree(dynamic_range(net, [2], per_channel=True))


def test_old_dynamic_range_weights_are_int8_under_the_name_uint8():
    net = Builder()
    dense(net, net.constant(integers(-127, 128, 4, 8, dtype=np.int8), grid(0.01), dtype=np.uint8), 8)
    agree(net)


def test_half_floats():
    net = Builder()
    dense(net, net.op("DEQUANTIZE", normal(4, 8).astype(np.float16)), 8)
    net.op("CAST", normal(4, 8).astype(ml_dtypes.bfloat16))
    agree(net)


def test_dequantising_each_channel_by_its_own_scale():
    net = Builder()
    net.op("DEQUANTIZE", net.constant(integers(-99, 99, 2, 3, 4, dtype=np.int8), grid([1, 2, 3], [0, 5, -5], axis=1)))
    agree(net)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *itertools.product([np.float32, np.int8, np.uint8, np.int16], [np.int8]),
        (np.int8, np.uint8),
        (np.int8, np.int16),
        (np.int16, np.int32),
    ],
)
def test_quantize(source, target):
    net = Builder()
    x = net.input(normal(900) * 9) if source == np.float32 else net.input(np.arange(256).astype(source), grid(0.07))
    net.op("QUANTIZE", x, out=net.tensor(target, quant=grid(0.11, 3 if np.dtype(target).itemsize == 1 else 0)))
    agree(net)


@pytest.mark.parametrize("bits", [4, 2])
def test_packed_integers(bits):
    net, steps = Builder(), integers(-(1 << bits - 1), 1 << bits - 1, 4, 8)
    weights = net.constant(packed(steps, bits), grid([0.1, 0.2, 0.3, 0.4]), dtype=f"INT{bits}", shape=(4, 8))
    dense(net, weights, 8)
    net.op("EMBEDDING_LOOKUP", [3, 0], weights)
    agree(net)
    np.testing.assert_array_equal(opened(net).tensors[weights].data.array(), steps)


def test_shuffled_weights():
    net = Builder()
    x = net.input(integers(0, 256, 4, 32, dtype=np.uint8), grid(0.01, 128))
    weights = net.constant(integers(0, 128, 8, 32, dtype=np.uint8) * 2 + 1, grid(0.01, 128))
    bias = net.constant(integers(-999, 999, 8), grid(1e-4))
    out = net.tensor(np.int16, quant=grid(2**-12))
    net.graph.outputs = [out]
    how = options("FullyConnected", weightsFormat=1)
    net.op("FULLY_CONNECTED", x, weights, bias, out=[out, net.tensor(np.uint8, (4, 32))], options=how)
    np.testing.assert_array_equal(in_opscope(net)[out].array, litert(net)[out])


def in_blocks(block_size=32, **more):
    net = Builder()
    scales = net.constant(np.abs(normal(4, 2)).astype(np.float16))
    details = table("BlockwiseQuantization", scales=scales, zeroPoints=-1, blockSize=block_size, **more)
    quant = table("QuantizationParameters", detailsType=2, details=details)
    weights = net.constant(packed(integers(-8, 8, 4, 64), 4), quant, dtype="INT4", shape=(4, 64))
    dense(net, weights, 64)
    net.op("EMBEDDING_LOOKUP", [3, 0], weights)
    return net


def test_a_scale_for_each_block():
    agree(in_blocks(), kernels=OPTIMISED)
    with pytest.raises(FileError, match="256 values in blocks of 16 do not match its 8 scales"):
        opened(in_blocks(16))
    with pytest.raises(RunError, match="blockwise quantisation that opscope does not support"):
        in_opscope(in_blocks(blockShape=[2, 16]))


def sparse(net, array, order, formats, block=()):
    """`formats` has d or s for each level. `block` gives (axis, size) pairs."""
    split, inner = array, []
    for axis, size in block:
        split = np.moveaxis(split.reshape(*split.shape[:axis], -1, size, *split.shape[axis + 1 :]), axis + 1, -1)
        inner.append(axis)
    rows, levels = [split.transpose(order)], []
    for kind in formats:
        kept = [[i for i, part in enumerate(row) if kind == "d" or part.any()] for row in rows]
        level = table("DimensionMetadata", format=int(kind == "s"), denseSize=len(rows[0]) * (kind == "d"))
        if kind == "s":
            level.arraySegmentsType, level.arrayIndicesType = 2, 3
            level.arraySegments = table("Uint16Vector", values=[0, *itertools.accumulate(map(len, kept))])
            level.arrayIndices = table("Uint8Vector", values=[i for each in kept for i in each])
        rows = [row[i] for row, each in zip(rows, kept, strict=True) for i in each]
        levels.append(level)
    layout = table("SparsityParameters", traversalOrder=order, blockMap=inner, dimMetadata=levels)
    return net.constant(np.array(rows), shape=array.shape, sparsity=layout)


@pytest.mark.parametrize(
    "layout",
    [
        ([0, 1], "ds"),
        ([1, 0], "ds"),
        ([0, 1], "ss"),
        ([0, 1, 2], "dsd", [(1, 4)]),
        ([0, 1, 2, 3], "dsdd", [(0, 2), (1, 4)]),
    ],
    ids=str,
)
def test_sparse(layout):
    net, array = Builder(), normal(6, 8) * (normal(6, 8, seed=1) > 0.9)
    result = net.op("DENSIFY", sparse(net, array, *layout))
    np.testing.assert_array_equal(agree(net)[result].array, array)


def test_a_sparse_index_outside_the_shape_is_refused():
    net = Builder()
    net.op("DENSIFY", sparse(net, np.eye(3, dtype=np.float32), [0, 1], "ds"))
    net.graph.tensors[0].sparsity.dimMetadata[1].arrayIndices.values[0] = 3
    with pytest.raises(FileError, match="lie outside its shape"):
        opened(net).tensors[0].data.array()


def test_strings():
    net, text = Builder(), "catchó".encode()
    stored = np.frombuffer(struct.pack("<4i", 2, 16, 19, 16 + len(text)) + text, np.uint8)
    labels = net.constant(stored, dtype="STRING", shape=(2,))
    result = net.op("GATHER", labels, [1, 0], out="STRING", options=options("Gather"))
    assert in_opscope(net)[result].array.tolist() == ["chó", "cat"]


def test_a_buffer_after_the_flatbuffer(tmp_path):
    net, weights = Builder(), normal(4, 8)
    dense(net, weights, 8)
    net.model.buffers[1] = table("Buffer", offset=4096, size=weights.nbytes)
    path, content = tmp_path / "large.tflite", net.to_bytes().ljust(4096, b"\0") + weights.tobytes()
    path.write_bytes(content)
    np.testing.assert_array_equal(load(path).tensors[1].data.array(), weights)
    (cut := tmp_path / "cut.tflite").write_bytes(content[:-1])
    with pytest.raises(FileError, match="cut short"):
        load(cut)


def test_a_buffer_in_a_side_file(tmp_path):
    net, weights = Builder(), normal(4, 8)
    dense(net, net.tensor(shape=(4, 8), externalBuffer=7), 8)
    net.model.externalBufferGroups = [table("ExternalBufferGroup", name="weights.bin")]
    net.model.externalBuffers = [table("ExternalBuffer", id=7, group=0, offset=3, length=weights.nbytes)]
    (path := tmp_path / "model.tflite").write_bytes(net.to_bytes())
    with pytest.raises(FileError, match=r"side file 'weights\.bin' cannot be read"):
        load(path)
    (tmp_path / "weights.bin").write_bytes(b"pad" + weights.tobytes())
    np.testing.assert_array_equal(load(path).tensors[0].data.array(), weights)
