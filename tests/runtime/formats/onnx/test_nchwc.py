"""What onnxruntime saves at its default optimisation level."""

import numpy as np
import onnx
import pytest

from runtime.formats.format import Cut
from runtime.formats.onnx import FORMAT
from runtime.value import Layout
from tests.oracles.onnx import assert_matches_onnxruntime, make_model, node, noise, opened, run_onnxruntime, run_opscope

SAME = {"pads": [1, 1, 1, 1]}


def optimised(model, path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath, options.log_severity_level = str(path), 4
    onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return onnx.load(path)


def trained(*shape):
    """Filters of different magnitudes."""
    return noise(*shape) * np.exp(noise(shape[0], 1, 1, 1) / 2) / 8


def test_every_blocked_op_matches_onnxruntime(tmp_path):
    nodes = [
        node("Conv", "x first bias", "a", **SAME),
        node("MaxPool", "a", "b", kernel_shape=[2, 2], strides=[2, 2]),
        node("Conv", "b depthwise", "c", group=32, **SAME),
        node("Conv", "c grouped", "d", group=2),
        node("Add", "d b", "e"),
        node("Relu", "e", "f"),
        node("Resize", "f _ scales", "g", mode="linear"),
        node("GlobalAveragePool", "g", "h"),
        node("GlobalMaxPool", "g", "i"),
        node("Sum", "g h i", "j"),
        node("Erf", "j", "k"),
        node("AveragePool", "k", "l", kernel_shape=[3, 3], **SAME),
        node("Conv", "l last", "m"),
        node("Transpose", "m", "y", perm=[0, 2, 3, 1]),
    ]
    constants = {"first": trained(32, 3, 3, 3), "bias": noise(32), "depthwise": trained(32, 1, 3, 3)}
    constants |= {"grouped": trained(32, 16, 1, 1), "last": trained(10, 32, 1, 1), "scales": np.float32([1, 1, 2, 2])}
    inputs = {"x": noise(2, 3, 8, 6)}
    saved = optimised(make_model(nodes, inputs, "y", constants), tmp_path / "saved.onnx")
    kinds = {each.op_type for each in saved.graph.node if each.domain == "com.microsoft.nchwc"}
    if not kinds:
        pytest.skip("onnxruntime has no blocked kernels for this processor")
    assert len(kinds) == 8
    assert_matches_onnxruntime(saved, inputs)
    model = opened(saved)
    assert model.tensors[model.find_tensor("y")].layout is Layout.NHWC


def blocked_model(weight, block):
    """One convolution as onnxruntime would save it on a processor with this block size."""
    filters, depth, *kernel = weight.shape
    inner = block if depth >= block else 1
    split = weight.reshape(filters // block, block, depth // inner, inner, *kernel)
    nodes = [node("com.microsoft.nchwc.ReorderInput", "x", "blocks")] if inner > 1 else []
    nodes.append(node("com.microsoft.nchwc.Conv", "blocks w" if nodes else "x w", "c"))
    nodes.append(node("com.microsoft.nchwc.ReorderOutput", "c", "y", channels=filters))
    stored = split.transpose(0, 2, 4, 5, 3, 1).reshape(weight.shape)
    return opened(make_model(nodes, {"x": noise(1, depth, 4, 4)}, "y", {"w": stored}))


@pytest.mark.parametrize(
    ("weight", "block", "note"),
    [
        (noise(24, 3, 3, 3), 8, "blocks of 8"),
        (noise(16, 8, 3, 3), 8, "blocks of 8"),
        (noise(16, 8, 3, 3), 16, "blocks of 16"),
        (trained(32, 32, 3, 3), 8, "blocks of 8"),
        (trained(32, 32, 3, 3), 16, "blocks of 16"),
        (noise(32, 32, 3, 3), 16, "Values may be wrong"),
    ],
)
def test_the_block_size_comes_from_the_shapes_or_the_weights(weight, block, note):
    inputs, model = {"x": noise(1, weight.shape[1], 4, 4)}, blocked_model(weight, block)
    want = run_onnxruntime(make_model([node("Conv", "x w", "y")], inputs, "y", {"w": weight}), inputs)["y"]
    np.testing.assert_allclose(run_opscope(model, inputs)["y"].array, want, atol=1e-4)
    assert note in model.notes[0]


def test_a_cut_keeps_the_block_size_that_only_the_whole_model_shows():
    model = blocked_model(trained(32, 32, 3, 3), 16)
    values = run_opscope(model, {"x": noise(1, 32, 4, 4)})
    cut = Cut((2,), *({model.find_tensor(name): values[name]} for name in "cy"))
    part = opened(onnx.load_from_string(FORMAT.write_cut(model, cut)))
    np.testing.assert_array_equal(run_opscope(part, {"c": values["c"]})["y"].array, values["y"].array)
