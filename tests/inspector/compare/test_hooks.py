"""Dumps as forward hooks leave them: with other names, repeats, entries that the model lacks, and in any order."""

import numpy as np
import pytest

from inspector.compare.diff import compare
from tests.inspector.compare.comparing import MATRIX, OTHER, built, dumped, first, partners
from tests.oracles.onnx import noise, run_onnxruntime


@pytest.fixture
def hooks(tmp_path):
    def save(net, *tensors):
        arrays = run_onnxruntime(net.proto(), net.inputs) | net.inputs
        np.savez(tmp_path / "hooks.npz", *(arrays[each] for each in tensors))
        return tmp_path / "hooks.npz"

    return save


def layers(net, last=OTHER):
    x = net.Relu(net.MatMul("x", MATRIX, name="a"), name="b")
    net.Sigmoid(net.MatMul(x, last, name="c"), name="y")


def test_a_repeat_of_a_right_entry_is_not_held_against_the_op_before(hooks):
    assert first(built(layers, MATRIX), hooks(built(layers), "b", "b", "c", "c", "y"))["tensor"] == "c"


def test_a_repeat_of_the_wrong_entry_is_not_held_against_the_op_before(hooks):
    def build(net, activation):
        net.MatMul(getattr(net, activation)(net.MatMul("x", MATRIX), name="b"), OTHER, name="y")

    assert first(built(build, "LeakyRelu"), hooks(built(build, "Relu"), "b", "b", "y"))["tensor"] == "b"


def test_a_lost_op_is_placed_after_the_last_right_tensor(hooks):
    def build(net, lost):
        x = net.Tanh("x", name="a")
        x = x if lost else net.MatMul(x, MATRIX, name="b")
        net.MatMul(x, noise(6, 3), name="y")

    assert first(built(build, True), hooks(built(build, False), "a", "b", "y"))["tensor"] == "a"


@pytest.mark.parametrize("order", [("y", "c", "b"), ("c", "y", "b"), ("y", "c", "a", "b")])
def test_a_wrong_output_is_found_in_a_dump_that_is_out_of_order(hooks, order):
    def build(net, matrix):
        x = net.MatMul(net.Relu(net.Neg("x", name="a"), name="b"), noise(6, 5), name="c")
        net.MatMul(x, matrix[:5, :3], name="y")

    assert first(built(build, MATRIX), hooks(built(build, OTHER), *order))["tensor"] == "y"


def test_a_dump_in_order_that_stops_early_lends_the_output_no_earlier_entry(hooks):
    reference = built(lambda net: (net.MatMul("x", OTHER * 3, name="extra"), layers(net)))
    assert compare(built(layers).job(), hooks(reference, "extra", "a", "b")).exit_status == 2


def test_the_last_entry_goes_to_the_output_before_an_earlier_one_that_resembles_it(hooks):
    def build(net, matrix):
        x = net.Relu("x", name="a")
        net.MatMul(x, np.eye(6) * 3, name="extra")
        net.MatMul(x, matrix, name="y")

    model = built(lambda net: net.MatMul(net.Relu("x"), np.eye(6) * 2))
    assert first(model, hooks(built(build, OTHER), "a", "extra", "y"))["reference"] == "arr_2"


def test_a_model_that_lost_its_last_op_does_not_agree(hooks):
    model = built(lambda net: net.MatMul(net.Relu(net.MatMul("x", MATRIX)), OTHER))
    comparison = compare(model.job(), reference := hooks(built(layers), "a", "b", "c", "y"))
    assert comparison.exit_status == 2 and "'arr_3'" in comparison.remarks[0].message
    assert compare(model.job(only=model.model().outputs), reference).agrees


@pytest.mark.parametrize("order", [("y", "other"), ("other", "y")])
def test_nor_does_one_that_lost_one_of_the_dumps_outputs(hooks, order):
    reference = built(lambda net: (net.Exp("x", name="other"), layers(net)))
    assert compare(built(layers).job(), hooks(reference, *order)).exit_status == 2


@pytest.mark.parametrize("order", [("other", "a", "b", "y", "y", "x"), ("y", "c", "other", "a")])
def test_an_entry_that_the_model_folded_away_is_no_lost_output(hooks, order):
    reference = built(lambda net: (net.Exp("x", name="other"), layers(net)))
    assert compare(built(layers).job(), hooks(reference, *order)).agrees


def test_a_constant_output_finds_its_entry(hooks):
    net = built(lambda net: (net.Mul("x", 0.0, name="zeros"), layers(net)))
    assert compare(net.job("zeros", "y"), hooks(net, "zeros", "a", "b", "y")).agrees


def test_a_later_entry_that_resembles_the_input_is_not_taken_for_it(hooks):
    def build(net, offset):
        net.Tanh(net.Sqrt(net.Add("x", offset, name="a"), name="b"), name="y")

    assert first(built(build, 0.0), hooks(built(build, 9.0), "a", "b", "y"))["tensor"] == "a"


def test_an_op_too_many_is_blamed_before_a_sign_elsewhere(hooks):
    def build(net, negated):
        x = net.Identity(net.MatMul("x", MATRIX))
        net.MatMul(net.Neg(x, name="extra") if negated else x, OTHER, name="y")

    assert first(built(build, True), hooks(built(build, False), "y"))["tensor"] == "extra"


def test_a_square_tensor_under_its_name_must_be_in_the_same_order(tmp_path):
    net = built(lambda net: net.MatMul(net.Tanh("x", name="t"), MATRIX), shape=(6, 6))
    turned = np.tanh(net.inputs["x"]).T
    np.savez(tmp_path / "hooks.npz", t=turned, output=turned @ MATRIX)
    assert first(net, tmp_path / "hooks.npz")["tensor"] == "t"


@pytest.mark.parametrize("shape", [(1, 4, 4, 4), (4, 6)])
def test_an_image_or_another_shape_under_its_name_may_be_in_another_order(tmp_path, shape):
    net = built(lambda net: net.ReduceSum(net.Tanh("x", name="t"), name="y"), shape=shape)
    arrays = run_onnxruntime(net.proto(), net.inputs)
    np.savez(tmp_path / "hooks.npz", t=arrays["t"].T, output=arrays["y"])
    assert compare(net.job(), tmp_path / "hooks.npz").agrees


def test_an_output_of_another_size_is_held_against_the_last_entry(hooks):
    reference = hooks(built(lambda net: net.MatMul(net.Tanh("x", name="a"), MATRIX, name="y")), "a", "y")
    model = built(lambda net: net.MatMul(net.Tanh("x"), MATRIX[:, :5]))
    assert "The shapes differ" in compare(model.job(), reference).report().text()


@pytest.mark.parametrize(("order", "agrees"), [("C", True), ("F", False)])
def test_a_flat_output_must_be_in_the_models_order(tmp_path, order, agrees):
    net = built(lambda net: net.Tanh("x"))
    np.save(tmp_path / "output.npy", np.tanh(net.inputs["x"]).ravel(order))
    assert compare(net.job(), tmp_path / "output.npy").agrees == agrees


def test_an_output_may_have_its_channels_last(tmp_path):
    net = built(lambda net: net.Tanh("x"), shape=(1, 3, 4, 5))
    np.save(tmp_path / "output.npy", np.moveaxis(np.tanh(net.inputs["x"]), 1, -1))
    assert compare(net.job(), tmp_path / "output.npy").agrees


def test_masked_scores_find_their_entry_however_the_mask_is_spelt(hooks):
    def build(net, fill):
        net.Softmax(net.Add("x", np.where(np.tri(4, 6), 0, fill), name="masked"), name="y")

    pairs = compare(built(build, -np.inf).job(), hooks(built(build, -1e9), "y", "masked")).report().data["pairs"]
    assert [pair["verdict"] for pair in pairs] == ["agrees", "agrees"]


def test_a_transpose_between_two_hooks_is_a_suspect_and_a_cast_is_not(hooks):
    def build(net, matrix):
        x = net.Cast(net.Transpose(net.Tanh("x", name="a"), name="turned"), to=11, name="cast")
        net.Cast(net.MatMul(x, net.Cast(matrix[:4], to=11), name="product"), to=1, name="y")

    data = compare(built(build, MATRIX).job(), hooks(built(build, OTHER), "a", "product", "y")).report().data
    assert [each["tensor"] for each in data["suspects"]] == ["turned", "product"]


@pytest.mark.parametrize(("reader", "is_cleared"), [("Exp", True), ("Identity", True), ("Slice", False)])
def test_a_tensor_is_cleared_by_a_right_one_that_shows_all_of_it(hooks, reader, is_cleared):
    def build(net, matrix):
        shared = net.Sin("x", name="shared")
        net.Sigmoid(getattr(net, reader)(shared, *([[0], [2]] if reader == "Slice" else [])), name="right")
        net.MatMul(shared, matrix, name="y")

    data = compare(built(build, MATRIX).job(), hooks(built(build, OTHER), "right", "y")).report().data
    assert ("shared" not in [each["tensor"] for each in data["suspects"]]) == is_cleared


@pytest.mark.parametrize(
    ("matrix", "slope", "blamed"), [(MATRIX + OTHER / 5, 0.3, "product"), (MATRIX, -0.9, "y")], ids=["weights", "slope"]
)
def test_a_product_is_blamed_if_no_activation_could_explain_the_difference(hooks, matrix, slope, blamed):
    def build(net, matrix, slope):
        net.LeakyRelu(net.MatMul("x", matrix, name="product"), alpha=slope, name="y")

    reference = hooks(built(build, matrix, slope, shape=(40, 6)), "y")
    assert first(built(build, MATRIX, 0.3, shape=(40, 6)), reference)["tensor"] == blamed


@pytest.mark.parametrize(
    ("matrix", "seed", "blamed"), [(OTHER, 0, "product"), (MATRIX, 1, "y")], ids=["weights", "bias"]
)
def test_or_if_no_bias_could(hooks, matrix, seed, blamed):
    def build(net, matrix, seed):
        net.Add(net.MatMul("x", matrix, name="product"), noise(6, seed=seed), name="y")

    assert first(built(build, MATRIX, 0), hooks(built(build, matrix, seed), "y"))["tensor"] == blamed


def quantised(net, scales=(0.05, 0.05)):
    def rounded(x, name, scales=(0.05, 0.05)):
        steps = net.QuantizeLinear(x, scales[0], np.int8(0), name=f"{name}.q")
        return net.DequantizeLinear(steps, scales[1], np.int8(0), name=name)

    x = rounded(net.Relu(net.MatMul("x", MATRIX), name="relu"), "a", scales)
    x = rounded(net.Relu(net.MatMul(x, OTHER)), "b")
    rounded(net.MatMul(x, MATRIX), "y")


@pytest.mark.parametrize("hooked", [("a", "b", "y"), ("b", "y")])
@pytest.mark.parametrize(("scales", "wrong"), [((0.04, 0.05), "a.q"), ((0.05, 0.04), "a")])
def test_a_wrong_scale_is_placed_at_the_op_that_has_it(hooks, hooked, scales, wrong):
    reference = hooks(built(quantised, shape=(32, 6)), *hooked)
    assert first(built(quantised, scales, shape=(32, 6)), reference)["tensor"] == wrong


def test_rounded_values_are_not_held_against_the_float_tensor_before_the_rounding(hooks):
    reference = hooks(built(quantised, shape=(32, 6)), "a", "b", "y")
    assert "relu" not in partners(built(quantised, (0.04, 0.05), shape=(32, 6)), reference)


def test_a_result_that_is_off_by_a_factor_is_put_down_to_the_weights(hooks):
    def build(net, factor):
        net.Relu(net.MatMul("x", MATRIX * factor, name="product"), name="y")

    assert first(built(build, 0.7), hooks(built(build, 1), "y"))["tensor"] == "product"


@pytest.mark.parametrize(
    ("factor", "scale", "blamed"), [(0.7, 0.1, "product"), (1, 0.01, "y")], ids=["weights", "range"]
)
def test_a_product_is_blamed_if_it_is_wrong_before_its_rounding(hooks, factor, scale, blamed):
    def build(net, factor, scale):
        steps = net.QuantizeLinear(net.MatMul("x", MATRIX * factor, name="product"), scale, np.int8(0))
        net.DequantizeLinear(steps, scale, np.int8(0), name="y")

    assert first(built(build, factor, scale), hooks(built(build, 1, 0.1), "y"))["tensor"] == blamed


def test_a_name_that_leads_to_another_size_is_a_coincidence_among_unknown_names(tmp_path):
    def build(net, activation):
        x = getattr(net, activation)(net.MatMul("x", MATRIX, name="layer2"), name="activation")
        net.Sigmoid(net.MatMul(x, noise(6, 3), name="second"), name="y")

    reference = dumped(built(build, "Relu"), tmp_path, {"activation": "layer1", "second": "layer2", "y": "head"})
    assert first(built(build, "Softplus"), reference)["tensor"] == "activation"


def test_a_wrong_shape_after_right_tensors_is_not_put_down_to_the_input_size(hooks):
    def build(net, repeats):
        net.Tile(net.Tanh(net.MatMul("x", MATRIX), name="a"), np.int64([repeats, 1]), name="y")

    text = compare(built(build, 3).job(), hooks(built(build, 2), "a", "y")).report().text()
    assert "The shapes differ" in text and "too few numbers" not in text


def test_a_wrong_size_is_not_held_against_an_activation(hooks):
    def build(net, stride):
        x = net.Conv(net.Tanh("x", name="a"), noise(3, 2, 3, 3), strides=[stride, 1], name="conv")
        net.Sigmoid(x, name="y")

    right, wrong = (built(build, stride, shape=(1, 2, 8, 8)) for stride in (1, 2))
    assert first(wrong, hooks(right, "a", "y"))["tensor"] == "conv"


def test_another_order_of_axes_is_tried_even_if_it_gives_another_shape(hooks):
    def build(net, order):
        x = net.Reshape(net.Transpose(net.Tanh("x", name="a"), perm=order, name="turned"), np.int64([4, 6]))
        net.Sigmoid(net.MatMul(x, MATRIX), name="y")

    right, wrong = (built(build, order, shape=(2, 3, 4)) for order in ([2, 0, 1], [1, 0, 2]))
    assert "If it had perm = (2, 0, 1)" in compare(wrong.job(), hooks(right, "a", "y")).report().text()


def test_another_axis_is_tried_for_a_reduction(hooks):
    def build(net, axis):
        x = net.Tanh("x", name="a")
        net.MatMul(net.Sub(x, net.ReduceMax(x, axes=[axis], name="largest")), MATRIX, name="y")

    assert first(built(build, 0), hooks(built(build, 1), "a", "y"))["tensor"] == "largest"
