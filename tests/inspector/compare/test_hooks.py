"""Dumps as forward hooks leave them: with other names, repeats, entries that the model lacks, and in any order."""

import numpy as np
import pytest

from inspector.compare.diff import compare
from tests.inspector.compare.comparing import MATRIX, OTHER, built, first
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
