"""Older opsets' meanings, and corners that the node tests leave out, against onnxruntime."""

import numpy as np
import onnx
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from runtime.formats.onnx.attributes import plain
from runtime.formats.onnx.ops import OPS
from runtime.graph.shapes import infer
from runtime.primitives import gguf
from runtime.weight import Weight
from tests.oracles.onnx import assert_op_matches_onnxruntime, make_model, node, noise, opened, run_opscope

X = noise(2, 4, 3, 5)
CHANNELS = [noise(4, seed=1), noise(4, seed=2), noise(4, seed=3), abs(noise(4))]
PLACES = [noise(4, 3, 5, seed=1), noise(4, 3, 5, seed=2), noise(4, 3, 5, seed=3), abs(noise(4, 3, 5))]
BOXES = [np.float32([[0, 0, 3, 2], [1.5, 0.2, 6, 2.5]]), np.int64([1, 0])]
BYTES = (noise(3, 8) * 40).astype(np.int8)
ints = np.int64


def layer(gates, ways):
    """Input, weights, bias, lengths and first state."""
    weights = [noise(ways, gates * 3, 4), noise(ways, gates * 3, 3), noise(ways, gates * 6)]
    return [noise(5, 2, 4), *weights, np.int32([5, 3]), noise(ways, 2, 3)]


BOTH_WAYS = {"hidden_size": 3, "direction": "bidirectional"}
CASES = [
    (7, "Softmax", [X], 1, {}),
    (11, "LogSoftmax", [X], 1, {"axis": -2}),
    (11, "Hardmax", [X], 1, {"axis": 2}),
    (13, "Softmax", [X], 1, {"axis": 1}),
    (9, "Slice", [X], 1, {"starts": [1, -4], "ends": [9, -1], "axes": [1, 3]}),
    (10, "Slice", [X, ints([-99, 2**63 - 1]), ints([-(2**63), 0]), ints([1, -1]), ints([-1, -2])], 1, {}),
    (9, "TopK", [X], 2, {"k": 2, "axis": 1}),
    (10, "TopK", [X.round(), ints([3])], 2, {}),
    (7, "Clip", [X], 1, {"min": -0.5}),
    (11, "Clip", [X, None, np.float32(0.1)], 1, {}),
    (13, "Clip", [X, np.float32(1), np.float32(-1)], 1, {}),
    (7, "Pad", [X], 1, {"pads": [0, 1, -1, 2, 0, 0, 2, -1], "value": 1.5}),
    (10, "Pad", [X], 1, {"pads": [0, 0, 2, -1, 0, 0, 1, 2], "mode": "reflect"}),
    (11, "Squeeze", [noise(1, 3, 1)], 1, {"axes": [-1]}),
    (13, "Squeeze", [noise(1, 3, 1)], 1, {}),
    (11, "Unsqueeze", [X], 1, {"axes": [-1, 0]}),
    (7, "Split", [X], 2, {"axis": 1}),
    (11, "Split", [X], 2, {"axis": -1, "split": [1, 4]}),
    (11, "ReduceSum", [X], 1, {"axes": [0, -1], "keepdims": 0}),
    (13, "ReduceMean", [X], 1, {"axes": [2]}),
    (13, "ReduceMean", [(X * 9).astype(np.int32)], 1, {"axes": [2]}),
    (7, "Upsample", [X], 1, {"scales": [1.0, 1.0, 2.0, 1.5]}),
    (9, "Upsample", [X, np.float32([1, 1, 2, 3])], 1, {"mode": "linear"}),
    (7, "BatchNormalization", [X, *CHANNELS], 1, {"momentum": 0.5, "epsilon": 0.1}),
    (7, "BatchNormalization", [X, *PLACES], 1, {"spatial": 0}),
    (7, "Dropout", [X], 1, {"ratio": 0.3}),
    (10, "Dropout", [X], 1, {}),
    (7, "Gemm", [noise(3, 2), noise(4, 3), noise(4)], 1, {"transA": 1, "transB": 1, "alpha": 0.3, "beta": 2.0}),
    (9, "Scatter", [noise(3, 3), ints([[1, 0, 2]]), noise(1, 3)], 1, {}),
    (10, "RoiAlign", [X, *BOXES], 1, {"output_height": 2, "output_width": 3}),
    (16, "RoiAlign", [X, *BOXES], 1, {"sampling_ratio": 2, "spatial_scale": 0.5}),
    (16, "GridSample", [X, noise(2, 3, 3, 2)], 1, {"mode": "bicubic"}),
    (10, "QuantizeLinear", [np.float32([0.5, 1.5, -9, 999]), np.float32(1)], 1, {}),
    (10, "MatMulInteger", [BYTES.view(np.uint8), BYTES.view(np.uint8).T, np.uint8(7), np.uint8([1, 2, 3])], 1, {}),
    (14, "Div", [np.int32([7, -7, 7, -7]), np.int32([2, 2, -2, -2])], 1, {}),
    (13, "Expand", [noise(3, 1), ints([2, 1, 0])], 1, {}),
    (13, "Concat", [X, noise(2, 0, 3, 5)], 1, {"axis": 1}),
    (13, "Gather", [X, np.zeros((0, 2), np.int64)], 1, {"axis": 2}),
    (13, "MatMul", [noise(4), noise(2, 4, 3)], 1, {}),
    (13, "LRN", [X], 1, {"size": 3, "alpha": 0.5}),
    (13, "GlobalLpPool", [X], 1, {"p": 3}),
    (12, "Einsum", [X, noise(4, 5)], 1, {"equation": "...ijk,ik"}),
    (7, "RNN", layer(1, 2), 2, {**BOTH_WAYS, "activations": ["Relu", "LeakyRelu"], "activation_alpha": [0.3]}),
    (7, "GRU", layer(3, 2), 2, {**BOTH_WAYS, "clip": 0.8}),
    (14, "GRU", layer(3, 1), 2, {"hidden_size": 3, "direction": "reverse", "linear_before_reset": 1}),
    (7, "LSTM", [*layer(4, 2), noise(2, 2, 3, seed=1), noise(2, 9)], 3, BOTH_WAYS),
    (14, "LSTM", layer(4, 1), 3, {"hidden_size": 3, "input_forget": 1}),
    (14, "LSTM", layer(4, 1), 3, {"hidden_size": 3, "clip": 0.4}),
    (14, "LSTM", [*layer(4, 1)[:4], np.int32([0, 2]), noise(1, 2, 3)], 3, {"hidden_size": 3}),
]


@pytest.mark.parametrize(
    ("opset", "kind", "arrays", "count", "attributes"), CASES, ids=[f"{c[1]}-{c[0]}" for c in CASES]
)
def test_op(opset, kind, arrays, count, attributes):
    assert_op_matches_onnxruntime(kind, arrays, count, opset=opset, **attributes)


def examples(schema):
    """Each attribute as the reader gives one of the type that the standard states."""
    by_type = {"INT": 1, "FLOAT": 0.5, "STRING": "a", "INTS": [1], "FLOATS": [0.5], "STRINGS": ["a"]}
    return {
        name: plain(name, helper.make_attribute(name, by_type[each.type.name]))
        if each.type.name in by_type
        else {"GRAPH": 1, "TENSOR": Weight.of(np.ones(1))}.get(each.type.name)
        for name, each in schema.attributes.items()
    }


def test_every_attribute_of_every_version_is_known():
    unknown = {
        (schema.name, schema.since_version): OPS.bind("", schema.name, version, examples(schema))[1]
        for name in OPS
        for version in range(7, onnx.defs.onnx_opset_version() + 1)
        if onnx.defs.has(name, version, "") and (schema := onnx.defs.get_schema(name, version))
    }
    assert len(unknown) > 400
    assert {key: problem for key, problem in unknown.items() if problem} == {}


@pytest.mark.parametrize("name", gguf.LAYOUTS)
def test_gguf_blocks_against_the_reference_since_onnxruntime_has_none(name):
    inputs = {"x": np.random.default_rng(0).integers(0, 120, 4 * gguf.LAYOUTS[name].block.itemsize, np.uint8) * 2}
    model = make_model(
        [node("DequantizePacked", "x", "y", format=f"gguf:{name}", shape=[2, 64])], inputs, "y", opset=29
    )
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, inputs)
    np.testing.assert_array_equal(run_opscope(opened(model), inputs)["y"].array, expected)


def test_a_squeeze_of_a_free_batch_has_no_known_rank_even_where_the_model_refuses_tiny_images():
    nodes = [node("Conv", "x w", "c"), node("GlobalAveragePool", "c", "p"), node("Squeeze", "p", "y")]
    model = opened(make_model(nodes, {"x": (np.float32, ["n", 3, "h", "w"])}, "y", {"w": noise(8, 3, 3, 3)}))
    inference = infer(model)
    assert inference[model.find_tensor("p")].shape == (None, 8, 1, 1)
    assert inference[model.find_tensor("y")].shape is None


def test_inference_refuses_an_initial_state_of_another_batch():
    weights, inputs = {"w": noise(1, 8, 3), "r": noise(1, 8, 2)}, {"x": noise(5, 1, 3), "h": noise(1, 4, 2)}
    model = opened(make_model([node("LSTM", "x w r _ _ h", "y", hidden_size=2)], inputs, "y", weights))
    assert "its initial state is 1×4×2, but its input needs 1×1×2" in str(infer(model).errors[0])
