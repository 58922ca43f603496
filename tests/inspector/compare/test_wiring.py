"""Faults in which every op is right, but one of them reads the wrong tensor."""

import numpy as np

from inspector.compare.diff import compare
from tests.inspector.compare.comparing import MATRIX, OTHER, WITH_AND_WITHOUT_NAMES, built, first


@WITH_AND_WITHOUT_NAMES
def test_the_reader_is_blamed_and_both_tensors_are_named(named):
    def build(net, operand):
        net.Relu(net.MatMul("x", MATRIX, name="before"), name="after")
        net.MatMul(operand, OTHER, name="y")

    report = compare(built(build, "before").job(), named(built(build, "after").model())).report()
    assert report.data["first"]["tensor"] == "y"
    assert "computed from 'before', but" in report.text() and "the model holds in 'after'" in report.text()


def test_a_reshape_of_the_wrong_tensor_is_blamed_by_its_name():
    def build(net, operand):
        net.Tanh("x", name="a"), net.MatMul("x", MATRIX, name="b")
        net.Softmax(net.Reshape(operand, [2, 12], name="flat"))

    assert first(built(build, "a"), built(build, "b").model())["tensor"] == "flat"


def test_right_integers_with_a_wrong_scale_are_blamed_on_the_op_that_dequantises_them():
    def build(net, scale):
        steps = net.QuantizeLinear(net.Tanh("x"), 0.01, np.int8(0))
        net.MatMul(net.DequantizeLinear(steps, scale, np.int8(0), name="real"), MATRIX)

    assert first(built(build, 0.011), built(build, 0.01).model())["tensor"] == "real"
