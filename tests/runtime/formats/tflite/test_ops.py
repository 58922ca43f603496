from pathlib import Path

import numpy as np
import pytest

from runtime.errors import RunError
from runtime.formats.tflite.ops import OPS
from tests.oracles.tflite import TANH, Builder, grid, mobilenet_v2, options, quantized
from tests.runtime.formats.tflite.cases import PLAIN, QUANTIZABLE
from tests.runtime.formats.tflite.compare import OPTIMISED, agree, in_opscope, normal, single

# Every other op is exact.
WITHIN_A_STEP = {
    "GELU": [np.int16],
    "L2_NORMALIZATION": [np.uint8],
    "LOGISTIC": [np.int16],
    "MUL": [np.int16],
    "RESIZE_BILINEAR": [np.uint8, np.int16],
    "TANH": [np.int16],
}


@pytest.mark.parametrize("net", [pytest.param(net, id=name) for name, net in PLAIN])
def test_an_op_matches_litert(net):
    agree(net)


@pytest.mark.parametrize(
    ("name", "net", "dtype"), [pytest.param(*case, id=f"{case[0]}-{np.dtype(case[2])}") for case in QUANTIZABLE]
)
def test_a_quantised_op_matches_litert(name, net, dtype):
    agree(quantized(net, dtype), steps=int(dtype in WITHIN_A_STEP.get(name, ())))


@pytest.mark.parametrize("name", ["CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"])
@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_weights_with_one_scale(name, dtype):
    agree(quantized(dict(PLAIN)[name], dtype, per_channel=False))


@pytest.mark.parametrize("scale", [2**-12, 2**-11, 3e-5, 1.7e-4, 9e-4])
@pytest.mark.parametrize("name", ["LOGISTIC", "TANH"])
def test_every_input_of_an_int16_curve(name, scale):
    net = Builder()
    x = net.input(np.arange(1 << 16).astype(np.int16), grid(scale))
    net.op(name, x, out=net.tensor(np.int16, quant=grid(2**-15)))
    agree(net, steps=1)


def test_local_response_normalization():
    """The reference kernel leaves the last channel out of each window. The optimised one agrees with TensorFlow."""
    how = options("LocalResponseNormalization", radius=2, bias=1.5, alpha=0.3, beta=0.75)
    agree(single("LOCAL_RESPONSE_NORMALIZATION", normal(2, 3, 4, 9), options=how), kernels=OPTIMISED)


def test_a_quotient_near_zero_is_zero():
    """LiteRT's kernel shifts by more than 31 bits here, and gives 255."""
    net = Builder()
    operands = net.input(np.array([1], np.uint8), grid(0.02)), net.input(np.array([164], np.uint8), grid(0.03))
    out = net.op("DIV", *operands, out=net.tensor(np.uint8, quant=grid(0.05, 100)), options=options("Div"))
    assert in_opscope(net)[out].array.tolist() == [100]


def test_uint8_parts_are_joined_on_the_scale_of_the_whole():
    net, steps = Builder(), np.arange(256, dtype=np.uint8)
    parts = net.input(steps, grid(0.1, 9)), net.input(steps, grid(0.37, 120))
    net.op("CONCATENATION", *parts, out=net.tensor(np.uint8, quant=grid(0.37, 120)), options=options("Concatenation"))
    agree(net, steps=1)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_a_whole_mobilenet_is_exact(dtype):
    agree(quantized(mobilenet_v2(size=32, width=0.25, classes=10), dtype))


@pytest.mark.parametrize(
    ("net", "message"),
    [
        (single("ADD", normal(2), 1.0, options=options("Add", fusedActivationFunction=TANH)), "a fused TANH"),
        (
            single("FULLY_CONNECTED", normal(4), normal(4, 4), options=options("FullyConnected", weightsFormat=2)),
            "format of weights",
        ),
        (single("FULLY_CONNECTED", normal(5), normal(4, 4)), "5 does not split into rows for weights of 4×4"),
        (single("CONV_2D", normal(1, 2, 2, 1), normal(1, 1, 1, 1)), "padding is not given"),
        (single("GATHER", normal(4), [-1]), "index -1 is negative"),
        (single("MIRROR_PAD", normal(4), [[1, 1]], options=options("MirrorPad", mode=9)), "mode is <9>"),
        (single("FlexErf", normal(4)), "TensorFlow's own Erf"),
        (single("LSH_PROJECTION", normal(4)), "does not support LSH_PROJECTION"),
    ],
)
def test_what_cannot_run_says_why(net, message):
    with pytest.raises(RunError, match=message):
        in_opscope(net)


def test_every_op_is_compared_with_litert():
    sources = "".join(path.read_text("utf-8") for path in Path(__file__).parent.glob("test_*.py"))
    assert [name for name in OPS if name not in dict(PLAIN) and f'"{name}"' not in sources] == []
