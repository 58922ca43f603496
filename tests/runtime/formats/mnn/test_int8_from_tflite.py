"""Full int8 models that MNN converted from TFLite, whose grids have zero points."""

import numpy as np
import pytest

from runtime.load import load
from tests.oracles import mnn, tflite
from tests.oracles.onnx import noise, run_opscope


def in_engine_and_opscope(net, result, x, tmp_path):
    """Quantised, given a float input and output, and converted."""
    net = tflite.quantized(net, np.int8)
    steps = tflite.Slot(net.graph.inputs.pop())
    net.op("QUANTIZE", net.input(x, name="x"), out=steps)
    net.graph.operators.insert(0, net.graph.operators.pop())
    net.op("DEQUANTIZE", result, out=net.tensor(name="y"))
    (tmp_path / "net.tflite").write_bytes(net.to_bytes())
    path = mnn.convert(tmp_path / "net.tflite", tmp_path / "net.mnn")
    return mnn.run(path, {"x": x}, ["y"])["y"], run_opscope(load(path), {"x": x})["y"].array


@pytest.mark.parametrize(
    ("kind", "table", "resized"), [("CONV_2D", "Conv2D", True), ("DEPTHWISE_CONV_2D", "DepthwiseConv2D", False)]
)
def test_the_zeros_of_a_fused_relu_stay_zero(kind, table, resized, tmp_path):
    x, net = noise(1, 6, 6, 4), tflite.Builder()
    how = tflite.options(table, strideW=1, strideH=1, fusedActivationFunction=tflite.RELU)
    how.depthMultiplier = 1
    result = net.op(kind, net.input(x), noise(4 if kind == "CONV_2D" else 1, 3, 3, 4), noise(4), options=how)
    if resized:
        result = net.op("RESIZE_NEAREST_NEIGHBOR", result, [12, 12], options=tflite.options("ResizeNearestNeighbor"))
    want, got = in_engine_and_opscope(net, result, x, tmp_path)
    assert (want == 0).mean() > 0.2
    np.testing.assert_allclose(got, want, atol=1e-5)


def test_an_activation_is_read_from_its_table(tmp_path):
    x, net = noise(1, 6, 6, 4), tflite.Builder()
    how = tflite.options("Conv2D", strideW=1, strideH=1)
    result = net.op("HARD_SWISH", net.op("CONV_2D", net.input(x), noise(4, 1, 1, 4), noise(4), options=how))
    want, got = in_engine_and_opscope(net, result, x, tmp_path)
    np.testing.assert_allclose(got, want, atol=1e-5)
