"""Faults that an output's values, or ordinary random inputs, would hide. Each has a right twin."""

import numpy as np
import pytest

from inspector.compare.diff import compare
from inspector.job import Job
from tests.inspector.compare.comparing import MATRIX, OTHER, built, dumped, first
from tests.oracles import tflite
from tests.oracles.onnx import make_model, node, noise, opened


def answer(job, reference):
    comparison = compare(job, reference)
    return comparison.exit_status, comparison.report(24).text()


def one_score_among_boxes(net, factor):
    boxes = net.Mul(net.Sigmoid(net.MatMul("x", noise(6, 16))), 1920.0)
    score = net.Mul(net.Sigmoid(net.MatMul("x", noise(6, 1))), factor)
    net.Reshape(net.Concat(boxes, score, axis=1), [-1], name="y")


def temperatures(net, factor):
    net.Add(net.Mul(net.Tanh(net.MatMul("x", noise(6, 2))), factor / 10), 293.0, name="y")


def mostly_suppressed(net, factor):
    net.Add(net.Mul(net.MatMul("x", noise(6, 40)), factor / 10), np.where(np.arange(40) < 3, 0, -1e3), name="y")


def picked_rows(net, factor):
    scores = net.Mul(net.Sigmoid(net.MatMul("x", noise(6, 1))), factor)
    rows = net.Concat(net.Add(net.Abs(net.MatMul("x", noise(6, 16) * 300)), 500.0), scores, axis=1)
    net.Gather(rows, net.ArgMax(net.ReduceSum("x", [1], keepdims=0)), name="y")


@pytest.mark.parametrize(
    ("build", "rows"), [(one_score_among_boxes, 3), (temperatures, 1), (mostly_suppressed, 1), (picked_rows, 3)]
)
def test_each_part_of_an_output_is_judged_on_the_scale_of_the_tensor_that_it_came_from(build, rows, tmp_path):
    right, wrong = (built(build, factor, shape=(rows, 6)) for factor in (0.99, 0.8))
    outputs = dumped(right, tmp_path, {"y": "result"})
    assert compare(right.job(), outputs).agrees
    assert compare(wrong.job(), outputs).exit_status == 1


def dead(net, factor):
    net.Relu(net.Sub(net.Mul(net.MatMul("x", MATRIX), factor, name="scaled"), 100.0), name="y")


def test_a_dead_activation_does_not_excuse_a_fault_before_it():
    assert first(built(dead, 2.0), built(dead, 3.0).model())["tensor"] == "scaled"
    assert compare(built(dead, 3.0).job(), built(dead, 3.0).model()).agrees


def test_an_output_of_one_number_proves_nothing_by_itself(tmp_path):
    status, text = answer(built(dead, 2.0).job(), dumped(built(dead, 3.0), tmp_path, {"y": "y"}))
    assert status == 2 and "'y' is 0 everywhere on both sides" in text


def clipped(net, high):
    net.MatMul(net.Clip(net.MatMul("x", MATRIX / 10), 0.0, high, name="clip"), OTHER)


def test_large_random_inputs_show_a_wrong_limit():
    def without_inputs(high):
        return compare(Job(built(clipped, high).model()), built(clipped, 6.0).model())

    found = without_inputs(1e9).report().data["first"]
    assert (found["tensor"], found["input"]) == ("clip", "large random values")
    assert without_inputs(6.0).agrees


def test_large_random_inputs_do_not_tell_two_masks_apart():
    def attention(net, mask):
        scores = net.MatMul("x", net.Transpose("x"))
        net.Clip(net.MatMul(net.Softmax(net.Add(scores, np.where(np.tri(4), 0, mask))), "x"), -1e6, 1e6)

    assert compare(Job(built(attention, -1e4).model()), built(attention, -1e9).model()).agrees


def test_a_fused_relu_is_compared_with_the_relu6_that_it_stands_for(tmp_path):
    filters, net = noise(4, 3, 1, 1) / 10, tflite.Builder()
    how = tflite.options("Conv2D", strideW=1, strideH=1, fusedActivationFunction=tflite.RELU)
    x = net.op("CONV_2D", net.input(noise(1, 5, 6, 3)), filters.transpose(0, 2, 3, 1).copy(), [0.0] * 4, options=how)
    net.op("NEG", x)
    (tmp_path / "net.tflite").write_bytes(net.to_bytes())
    source = built(lambda net: net.Neg(net.Clip(net.Conv("x", filters), 0.0, 6.0, name="clip")), shape=(1, 3, 5, 6))
    status, text = answer(Job.open(tmp_path / "net.tflite"), source.model())
    assert status == 1 and "Against 'clip'" in text and "If it had fused_activation_function = RELU6" in text


@pytest.mark.parametrize("name", ["valid", "renamed"])
def test_random_integers_are_truth_values_where_the_reference_takes_those(name):
    def model(name, dtype):
        return opened(make_model([node("Cast", name, "y", to=1)], {name: (dtype, (4, 6))}, "y"))

    assert compare(Job(model("valid", np.int32)), model(name, np.bool_)).agrees


def two_heads(net, second="b"):
    net.MatMul("x", MATRIX, name="a"), net.MatMul("x", OTHER, name="b")
    net.Tanh("a", name="one"), net.Tanh(second, name="two")


def test_outputs_in_another_order_are_pointed_out():
    net = built(two_heads)
    status, text = answer(net.job("two", "one"), net.model("one", "two"))
    assert status == 0 and "output 0, 'two', is output 1" in text
    assert "another order" not in answer(net.job("one", "two"), net.model("one", "two"))[1]


def test_an_output_that_repeats_another_is_compared_with_its_own_array(tmp_path):
    outputs = dumped(built(two_heads), tmp_path, {"one": "left", "two": "right"})
    assert compare(built(two_heads, "a").job("one", "two"), outputs).report().data["first"]["tensor"] == "two"


def head(net, ending):
    x = net.conv(net.Relu(net.conv("x", 3, 4), name="stem"), 4, 5, name="head")
    if ending == "permute":
        net.Transpose(net.Reshape(x, [1, 5, 16]), perm=[0, 2, 1], name="y")
    elif ending == "reshape":
        net.Reshape(x, [1, 16, 5], name="y")
    else:
        net.Sigmoid(x, name="y")


@pytest.mark.parametrize(
    ("ending", "has_output", "status"), [("permute", True, 0), ("reshape", True, 1), ("permute", False, 2)]
)
def test_a_permuted_output_is_not_taken_for_what_the_last_hook_saw(ending, has_output, status, tmp_path):
    names = {"stem": "m0", "head": "m1"} | ({"y": "result"} if has_output else {})
    hooks = dumped(built(head, "permute", shape=(1, 3, 4, 4)), tmp_path, names)
    assert compare(built(head, ending, shape=(1, 3, 4, 4)).job(), hooks).exit_status == status


def test_an_activation_after_the_last_hook_is_named(tmp_path):
    net = built(head, "sigmoid", shape=(1, 3, 4, 4))
    status, text = answer(net.job(), dumped(net, tmp_path, {"stem": "m0", "head": "m1"}))
    assert status == 2 and "should not go on with #3 Sigmoid 'y'" in text


@pytest.mark.parametrize(
    ("kind", "operands", "right", "wrong", "words"),
    [
        ("Pad", [[0, 0, 1, 1] * 2], {"mode": "reflect"}, {"mode": "edge"}, "had mode = reflect"),
        ("LeakyRelu", [], {"alpha": 0.2}, {}, "had alpha = 0.2"),
        (
            "AveragePool",
            [],
            {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1},
            {"kernel_shape": [3, 3], "pads": [1] * 4},
            "had count_include_pad = 1",
        ),
        (
            "Resize",
            ["", [1.0, 1.0, 2.0, 2.0]],
            {"mode": "linear", "coordinate_transformation_mode": "align_corners"},
            {"mode": "linear"},
            "had coordinate_transformation_mode = align_corners",
        ),
    ],
)
def test_a_wrong_attribute_between_two_hooks_is_found_by_trying_others(kind, operands, right, wrong, words, tmp_path):
    def build(net, attributes):
        x = getattr(net, kind)(net.conv("x", 3, 4, name="a"), *operands, name="odd", **attributes)
        net.Tanh(net.conv(x, 4, 2), name="y")

    hooks = dumped(built(build, right, shape=(1, 3, 4, 4)), tmp_path, {"a": "m0", "y": "m1"})
    text = answer(built(build, wrong, shape=(1, 3, 4, 4)).job(), hooks)[1]
    assert "Likeliest fault: 'odd'" in text and f"If it {words}," in text


def test_a_sum_in_place_of_a_mean_is_found_from_the_output(tmp_path):
    def build(net, is_mean):
        x = net.Tanh("x")
        pooled = net.ReduceMean(x, axes=[0]) if is_mean else net.ReduceSum(x, [0])
        net.Tanh(net.MatMul(pooled, MATRIX / 4), name="y")

    assert (
        "If it took the mean" in answer(built(build, False).job(), dumped(built(build, True), tmp_path, {"y": "y"}))[1]
    )


def test_a_limit_that_should_not_be_there_is_not_called_a_product():
    model, reference = (built(lambda net, high: net.Min("x", high), high) for high in (1.0, 1e6))
    assert "If it were left out" in answer(model.job(), reference.model())[1]


def test_the_output_may_be_saved_before_the_hooks_of_which_some_have_no_counterpart(tmp_path):
    net = built(lambda net: net.MatMul(net.Tanh("x", name="t"), MATRIX, name="y"))
    arrays = np.load(dumped(net, tmp_path))
    np.savez(tmp_path / "hooks.npz", result=arrays["y"], m0=noise(3, 3), m1=arrays["t"], m2=arrays["y"])
    assert compare(net.job(), tmp_path / "hooks.npz").agrees


def test_a_product_is_blamed_rather_than_the_reshape_after_it(tmp_path):
    def build(net, matrix):
        net.Reshape(net.MatMul(net.Tanh("x", name="t"), matrix, name="product"), [2, 12], name="y")

    hooks = dumped(built(build, MATRIX), tmp_path, {"t": "m0", "y": "m1"})
    assert first(built(build, OTHER), hooks)["tensor"] == "product"


def test_a_gate_behind_a_dead_relu_clears_nothing(tmp_path):
    def build(net, matrix):
        x = net.Tanh(net.MatMul(net.Tanh("x", name="t"), matrix, name="product"))
        gate = net.Sigmoid(net.Add(net.Relu(net.Sub(x, 5.0)), noise(4, 6, seed=3)), name="gate")
        net.Mul(x, gate, name="y")

    hooks = dumped(built(build, MATRIX), tmp_path, {"t": "m0", "gate": "m1", "y": "m2"})
    suspects = compare(built(build, OTHER).job(), hooks).report().data["suspects"]
    assert "product" in [each["tensor"] for each in suspects]


@pytest.mark.parametrize("names", [("serving_default_args_0:0", "serving_default_args_1:0"), ("a_1:0", "b_1:0")])
def test_numbered_inputs_find_their_partners_in_any_order(names):
    def difference(operands, listed):
        return opened(make_model([node("Sub", operands, "y")], dict.fromkeys(listed, MATRIX), "y"))

    assert compare(Job(difference(names, names[::-1])), difference("a b", "ab")).agrees
    assert not compare(Job(difference(names[::-1], names)), difference("a b", "ab")).agrees


def rounded(net, x, scale):
    return net.DequantizeLinear(net.QuantizeLinear(x, scale, np.int8(0)), scale, np.int8(0)) if scale else x


def test_a_shared_scale_is_named_without_isolating():
    def build(net, is_int8):
        x = rounded(net, "x", 0.03 * is_int8)
        joined = net.Concat(net.Mul(net.Sigmoid(x), 300.0), net.Sigmoid(net.Neg(x)), axis=1, name="join")
        rounded(net, joined, 2.4 * is_int8)

    text = answer(built(build, True).job(), built(build, False).model())[1]
    assert "Concat 'join' makes" in text and "No single op" not in text


@pytest.mark.parametrize(("scale", "is_cut"), [(0.01, True), (1.0, False)])
def test_a_range_that_cuts_values_off_is_told_from_coarse_steps(scale, is_cut):
    model, reference = (built(lambda net, by: rounded(net, net.MatMul("x", MATRIX), by), by) for by in (scale, 0))
    assert ("Its quantised range, -1.28 to 1.27, cuts off" in answer(model.job(), reference.model())[1]) == is_cut
