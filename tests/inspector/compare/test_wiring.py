"""Faults in which every op is right, but one of them reads the wrong tensor."""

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
