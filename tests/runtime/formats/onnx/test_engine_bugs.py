"""opscope must warn exactly where onnxruntime fails or computes something else."""

import itertools
import random

import numpy as np
import pytest
from onnx import TensorProto, helper

from runtime.formats.onnx import FORMAT
from runtime.graph.shapes import infer
from runtime.model import Trait
from tests.oracles.onnx import assert_matches_onnxruntime, make_model, node, noise, opened, run_onnxruntime, run_opscope
from tests.runtime.formats.onnx.test_group_query_attention import ROTARY, inputs_for, model_for
from tests.runtime.formats.onnx.test_language_layers import quantized_experts


def warnings_and_truth(model, inputs):
    """opscope's warnings, and whether the engine really goes wrong."""
    from onnxruntime.capi import onnxruntime_pybind11_state as state

    loaded = opened(model)
    values = run_opscope(loaded, inputs)
    bugs = list(FORMAT.engine_bugs(loaded, {loaded.find_tensor(name): value for name, value in values.items()}))
    try:
        results = run_onnxruntime(model, inputs)
    except (state.Fail, state.InvalidGraph, state.InvalidArgument, state.RuntimeException):
        return bugs, True
    pairs = ((values[name].array, array) for name, array in results.items())
    return bugs, not all(a.shape == b.shape and np.allclose(a, b, atol=1e-4) for a, b in pairs)


def assert_warns_exactly(cases):
    outcomes = set()
    for model, inputs in cases:
        bugs, wrong = warnings_and_truth(model, inputs)
        assert bool(bugs) == wrong, (helper.printable_node(model.graph.node[0]), [x.shape for x in inputs.values()])
        outcomes.add(wrong)
    assert outcomes == {True, False}


def same_padding(kind, count):
    rng = random.Random(kind)
    for _ in range(count):
        rank = rng.choice([1, 2])
        kernel, strides, area = ([rng.randint(*ends) for _ in range(rank)] for ends in ((1, 3), (1, 7), (7, 15)))
        attributes = {
            "kernel_shape": kernel,
            "strides": strides,
            "auto_pad": rng.choice(["SAME_UPPER", "SAME_LOWER"]),
        }
        attributes |= {"dilations": [rng.randint(1, 2) for _ in range(rank)]} if rng.random() < 0.3 else {}
        x, weight, one, zero = noise(1, 16, *area), noise(2, 16, *kernel), np.float32(1), np.uint8(0)
        if "Conv" in kind and kind not in ("Conv", "com.microsoft.FusedConv"):
            x, weight = np.uint8(abs(x) * 3), np.uint8(abs(weight) * 2)
        elif kind == "MaxPool":
            x = rng.choice([x, x, np.uint8(abs(x) * 50), np.float16(x)])
        names = "x" if "Pool" in kind else "x one zero w one zero one zero" if kind == "QLinearConv" else "x w"
        outputs = "y indices" if kind == "MaxPool" and rng.random() < 0.3 else "y"
        attributes |= {"activation": "Tanh"} if "Fused" in kind else {}
        constants = {"w": weight, "one": one, "zero": zero}
        yield make_model([node(kind, names, outputs, **attributes)], {"x": x}, outputs, constants, opset=19), {"x": x}


@pytest.mark.parametrize(
    "kind", ["Conv", "ConvInteger", "QLinearConv", "com.microsoft.FusedConv", "MaxPool", "AveragePool", "LpPool"]
)
def test_same_padding(kind):
    assert_warns_exactly(same_padding(kind, 60))


def test_a_resize_to_the_same_size():
    inputs = {"x": noise(1, 2, 7, 9)}
    scales = [(1, 1), (1.1, 1.05), (1.01, 1), (1.1, 2), (1.15, 1.12)]
    rules = ["half_pixel", "asymmetric", "align_corners"]
    assert_warns_exactly(
        (make_model([op], inputs, "y", {"scales": np.float32([1, 1, *scale])}), inputs)
        for scale, rule, mode in itertools.product(scales, rules, ["nearest", "linear", "cubic"])
        for op in [node("Resize", "x _ scales", "y", mode=mode, coordinate_transformation_mode=rule)]
    )


def test_a_crop_that_is_resized_to_the_same_size():
    inputs, op = {"x": noise(1, 2, 7, 9)}, node("Resize", "x roi _ sizes", "y", mode="linear")
    op.attribute.append(helper.make_attribute("coordinate_transformation_mode", "tf_crop_and_resize"))
    assert_warns_exactly(
        (make_model([op], inputs, "y", {"roi": np.float32([0, 0, a, a, 1, 1, 1, 1]), "sizes": sizes}), inputs)
        for a, sizes in itertools.product([0, 0.25], np.int64([[1, 2, 7, 9], [1, 2, 5, 5]]))
    )


def test_the_position_ids_of_a_prompt():
    steps = [
        (1, 0, [[2, 3, 4]]),
        (1, 0, [[0, 2, 3]]),
        (1, 2, [[0, 2, 5]]),
        (2, 0, [[1, 2, 3], [1, 2, 3]]),
        (2, 0, [[0, 1, 2], [1, 2, 3]]),
    ]
    feeds = [inputs_for(batch, past, 3) | ROTARY | {"ids": np.int64(ids)} for batch, past, ids in steps]
    assert_warns_exactly((model_for(inputs, do_rotary=rotary), inputs) for inputs in feeds for rotary in (0, 1))


def test_the_routing_weights_of_quantised_experts():
    def case(k, normalize, weighted):
        arrays, attributes = quantized_experts(weighted=weighted)
        names = ["" if array is None else f"x{slot}" for slot, array in enumerate(arrays)]
        inputs = {name: array for name, array in zip(names, arrays, strict=True) if name}
        op = node("com.microsoft.QMoE", names, "y", **attributes | {"k": k, "normalize_routing_weights": normalize})
        return make_model([op], inputs, "y"), inputs

    assert_warns_exactly(itertools.starmap(case, itertools.product([2, 4], [0, 1], [False, True])))


HALF, SINGLE = np.float16(noise(3)), noise(3)


@pytest.mark.parametrize(
    ("nodes", "declared", "opset", "says"),
    [
        ([node("Add", "h h", "y")], HALF, 17, None),
        ([node("Add", "h s", "y")], None, 17, "one type for 'h' and 's', but they are float16 and float32"),
        ([node("Concat", "s s h", "y", axis=0)], None, 17, "one type for 's' and 'h'"),
        ([node("Pow", "s h", "y")], SINGLE, 17, None),
        ([node("Pow", "s h", "y")], SINGLE, 11, "one type"),
        ([node("Cast", "h", "y", to=TensorProto.FLOAT)], SINGLE, 17, None),
        ([node("Cast", "h", "y", to=TensorProto.FLOAT)], HALF, 17, "gives float32, but the file declares"),
        ([node("Less", "s s", "y")], SINGLE, 17, "gives bool"),
        ([node("Shape", "s", "n"), node("Sqrt", "n", "y")], None, 17, "Sqrt does not take int64"),
        ([node("Relu", "h", "r"), node("Mul", "r s", "m"), node("Add", "m h", "y")], HALF, 17, "'r' and 's'"),
    ],
)
def test_types_that_disagree(nodes, declared, opset, says):
    inputs = {"h": abs(HALF), "s": abs(SINGLE)}
    model = make_model(nodes, inputs, {"y": declared}, opset=opset)
    bugs, refused = warnings_and_truth(model, inputs)
    assert refused == bool(says)
    assert [says in bug.message for bug in bugs] == [True] * refused


def test_shapes_alone_are_enough_for_a_warning():
    conv = node("Conv", "x w", "y", auto_pad="SAME_UPPER", strides=[4, 4])
    model = opened(make_model([conv], {"x": noise(1, 1, 8, 8)}, "y", {"w": noise(1, 1, 1, 1)}))
    shapes = {index: found.value for index, found in infer(model).tensors.items()}
    assert [bug.op for bug in FORMAT.engine_bugs(model, shapes)] == [0]
    assert list(FORMAT.engine_bugs(model, {})) == []


@pytest.mark.parametrize(
    ("outputs", "attributes", "opset", "training"),
    [("y", {}, 15, False), ("y m v", {"training_mode": 1}, 15, True), ("y m v a b", {}, 11, True)],
)
def test_batch_normalization_in_training_mode(outputs, attributes, opset, training):
    inputs, op = {"x": noise(4, 3, 2, 2)}, node("BatchNormalization", "x scale bias mean var", outputs, **attributes)
    constants = {name: abs(noise(3, seed=seed)) for seed, name in enumerate(["scale", "bias", "mean", "var"])}
    model = make_model([op], inputs, outputs, constants, opset=opset)
    assert (Trait.TRAINING in opened(model).ops[0].traits) == training
    assert_matches_onnxruntime(model, inputs)


@pytest.mark.parametrize(("ratio", "mode", "training"), [(0.25, True, True), (0.25, False, False), (0, True, False)])
def test_dropout_in_training_mode(ratio, mode, training):
    inputs, constants = {"x": noise(4000)}, {"ratio": np.float32(ratio), "mode": np.bool_(mode)}
    model = opened(make_model([node("Dropout", "x ratio mode", "y mask")], inputs, "y mask", constants))
    assert model.ops[0].traits == (Trait.TRAINING | Trait.RANDOM if training else Trait.NONE)
    values, kept = run_opscope(model, inputs), 1 - ratio * training
    assert values["mask"].array.mean() == pytest.approx(kept, abs=0.03)
    np.testing.assert_allclose(values["y"].array, inputs["x"] * values["mask"].array / kept, rtol=1e-6)
