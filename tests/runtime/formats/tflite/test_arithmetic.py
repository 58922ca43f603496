"""Details of LiteRT's arithmetic that show only at the ends of a range, or in a few cells of a large tensor."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

from runtime.errors import RunError
from tests.oracles.tflite import Builder, grid, litert, options
from tests.runtime.formats.tflite.compare import agree, in_opscope, integers, normal, single


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize("target", [np.uint8, np.int8, np.int16, np.uint16, np.int32, np.uint32, np.int64])
def test_a_cast_from_float_saturates(source, target):
    x = np.array([-1.5, 300.7, -200, 7e4, 255.9, 2**31, -3e9, 2**32, 2**63, -1e30, np.inf, -np.inf, np.nan], source)
    net = single("CAST", x, out=target)
    np.testing.assert_array_equal(in_opscope(net)[1].array, litert(net)[1], strict=True)


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"])
def test_uint8_multipliers_are_worked_out_in_double(name):
    """The biases lie on either side of each sum at which the result goes up by one step."""
    before, weight, after = np.float32([0.02352848, 0.02063603, 97.1])
    edges = (np.arange(255) + 0.5) * float(after) / (float(before) * float(weight))
    sums = np.rint(edges[:, None] + np.arange(-3, 4)).astype(np.int32).ravel()
    shape = {"CONV_2D": (-1, 1, 1, 1), "DEPTHWISE_CONV_2D": (1, 1, 1, -1), "FULLY_CONNECTED": (-1, 1)}[name]
    how = {"CONV_2D": "Conv2D", "DEPTHWISE_CONV_2D": "DepthwiseConv2D", "FULLY_CONNECTED": "FullyConnected"}[name]
    net = Builder()
    x = net.input(np.zeros((1,) * len(shape), np.uint8), grid(before))
    weights = net.constant(np.ones(sums.size, np.uint8).reshape(shape), grid(weight))
    strides = {} if name == "FULLY_CONNECTED" else {"strideW": 1, "strideH": 1}
    out = net.tensor(np.uint8, quant=grid(after))
    net.op(name, x, weights, net.constant(sums, grid(before * weight)), out=out, options=options(how, **strides))
    agree(net)


@pytest.mark.parametrize("powers_of_two", [False, True])
@pytest.mark.parametrize("name", ["ADD", "SUB"])
def test_int16_sums_with_scales_that_are_powers_of_two(name, powers_of_two):
    net = Builder()
    a = net.input(integers(-32768, 32768, 500, dtype=np.int16), grid(2**-12))
    b = net.input(integers(-32768, 32768, 1, 500, dtype=np.int16)[0], grid(2**-10))
    how = options(name.title(), potScaleInt16=powers_of_two)
    net.op(name, a, b, out=net.tensor(np.int16, quant=grid(2**-10)), options=how)
    agree(net)


@pytest.mark.parametrize("scales", [(1e-3, 1e-3), (2e-3, 1.1e-3), (0.5, 0.1)])
@pytest.mark.parametrize(("name", "dtype"), [("LESS", np.int8), ("GREATER_EQUAL", np.uint8), ("EQUAL", np.int16)])
def test_quantised_comparisons_round_to_256ths(name, dtype, scales):
    net, steps = Builder(), np.arange(100, dtype=dtype)
    net.op(name, net.input(steps[:, None], grid(scales[0])), net.input(steps, grid(scales[1])), out=np.bool_)
    agree(net)


def test_a_result_has_the_type_that_the_kernel_gives_it_whatever_the_file_declares():
    net = Builder()
    x = net.input(integers(0, 100, 2, 6, dtype=np.uint8), grid(0.1))
    total = net.op("ADD", x, x, out=net.tensor(np.float32, quant=grid(0.1)), options=options("Add"))
    net.op("ARG_MAX", total, 1, options=options("ArgMax", outputType=4))
    net.op("LESS", total, x)
    plain = net.input(integers(-9, 9, 4))
    for name in ("NEG", "ZEROS_LIKE"):
        net.op(name, plain)
    net.op("MAXIMUM", plain, plain)
    net.op("GATHER", plain, [1], options=options("Gather"))
    agree(net)


def hadamard(x, size):
    net = Builder()
    stored = flexbuffers.Dumps({"hadamard_size": size, "random_binary_vector": [1, -1] * (size // 2)})
    net.op("aeq.hadamard_rotation", net.input(x), out=net.tensor(shape=x.shape), customOptions=list(stored))
    return net


@pytest.mark.parametrize(("shape", "size"), [((3, 8), 1), ((3, 8), 4), ((2, 3, 256), 128), ((1, 8192), 8192)])
def test_hadamard_rotation(shape, size):
    agree(hadamard(normal(*shape), size), kernels="BUILTIN_WITHOUT_DEFAULT_DELEGATES")


@pytest.mark.parametrize("size", [0, 6, 8])
def test_a_hadamard_size_that_does_not_fit_is_refused(size):
    with pytest.raises(RunError, match=f"size {size} does not fit"):
        in_opscope(hadamard(normal(2, 12), size))
