from dataclasses import replace

import numpy as np
import pytest

from inspector.check.check import check
from inspector.inputs.feed import InputOptions
from runtime.model import Example
from runtime.precision import Precision
from runtime.weight import Weight
from tests.inspector.compare.networks import Net
from tests.oracles.onnx import noise

CAUSAL = np.triu(np.full((3, 3), -np.inf), 1)


def job_for(build, x, precision=None):
    net = Net(1)
    net.inputs = {"x": np.asarray(x, np.float32)}
    build(net)
    return net.job(precision=precision and Precision(precision))


def checked(build, x, precision=None):
    return check(job_for(build, x, precision)).data


def kinds(data):
    return {(each["kind"], each["tensor"]) for each in data["warnings"]}


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda net: net.Div("x", "x", name="y"), "has NaN in 1 of 3 elements, first at [1]: 0 / 0"),
        (lambda net: net.Sqrt("x", name="y"), "has NaN in 1 of 3 elements, first at [2]: sqrt(-2)"),
        (
            lambda net: net.Relu(net.Exp(net.Mul("x", 100.0), name="y")),
            "has Inf in 1 of 3 elements, first at [0]: exp(100)",
        ),
        (lambda net: net.Add("x", [0, np.nan, 0], name="y"), "first at [1]: 0 + NaN; 'k0' holds NaN"),
        (lambda net: net.Tanh(net.MatMul("x", [[np.inf], [1], [1]], name="y")), "the Inf comes from 'k0'"),
    ],
)
def test_the_first_fault_is_told_with_its_operands(build, reason):
    first = checked(build, [1, 0, -2])["first"]
    assert first["tensor"] == "y"
    assert first["reason"].endswith(reason)


def test_nan_in_the_input_is_not_blamed_on_an_op():
    first = checked(lambda net: net.Tanh("x"), [np.nan, 0])["first"]
    assert (first["tensor"], first["op"]) == ("x", None)


class TestMasks:
    @pytest.mark.parametrize(
        "masked",
        [
            lambda net: net.Add("x", CAUSAL),
            lambda net: net.Add(net.Add("x", np.maximum(CAUSAL, -3e38)), np.maximum(CAUSAL, -3e38)),
            lambda net: net.Mul(net.Where(CAUSAL == 0, "x", -np.inf), 0.5),
            lambda net: net.Add("x", net.Log(np.tril(np.ones((3, 3))))),
        ],
    )
    def test_a_mask_is_a_warning(self, masked):
        data = checked(lambda net: net.Softmax(masked(net)), noise(3, 3))
        assert data["first"] is None
        assert [each["kind"] for each in data["warnings"]] == ["mask"]

    def test_a_row_that_is_all_masked_is_a_fault(self):
        first = checked(
            lambda net: net.Softmax(net.Add("x", CAUSAL[::-1] + CAUSAL.T[::-1] - [[np.inf], [0], [0]]), name="y"),
            noise(3, 3),
        )
        assert (first["first"]["tensor"], first["first"]["kind"]) == ("y", "nan")

    def test_a_mask_in_an_output_is_a_fault(self):
        assert checked(lambda net: net.Add("x", CAUSAL, name="y"), noise(3, 3))["first"]["tensor"] == "y"

    def test_a_large_mask_may_become_inf_in_fp16(self):
        data = checked(lambda net: net.Softmax(net.Add("x", np.maximum(CAUSAL, -1e9))), noise(3, 3), "fp16")
        assert (data["first"], kinds(data)) == (None, {("mask", "k0")})


def test_idle_tensors_are_warned_of_where_they_begin():
    def build(net):
        dead = net.Tanh(net.Relu(net.Sub("x", 9.0), name="dead"))
        net.Sum(dead, net.Max("x", 9.0, name="flat"), net.Sigmoid(net.Mul("x", 1e4), name="gate"))

    data = checked(build, noise(4, 4))
    assert (data["first"], kinds(data)) == (None, {("dead", "dead"), ("constant", "flat"), ("saturated", "gate")})


def test_a_folder_names_the_input_that_fails(tmp_path):
    for name, x in (("a", [1, 2, 3, 4]), ("b", [1, -2, 3, 4]), ("c", [0, 0, 0, 0])):
        np.save(tmp_path / f"{name}.npy", np.float32(x))
    job = job_for(lambda net: net.Sqrt("x"), np.ones(4))
    data = check(replace(job, options=InputOptions((str(tmp_path),)))).data
    assert (data["first"]["input"], data["failing"], data["inputs"]) == ("b.npy", ["b.npy"], 3)
    assert data["warnings"] == []  # one input leaves it dead, but not all


@pytest.mark.parametrize("factor", [2, 3])
def test_stored_examples_are_held_against_their_expected_outputs(factor):
    job = job_for(lambda net: net.Add("x", "x", name="y"), noise(4))
    (x,), (y,) = job.model.inputs, job.model.outputs
    examples = tuple(
        Example({x: Weight.of(each)}, {y: Weight.of(each * k)}) for each, k in ((noise(4), 2), (-noise(4), factor))
    )
    report = check(replace(job, model=replace(job.model, examples=examples), options=InputOptions()))
    assert report.data["failing"] == ([] if factor == 2 else ["example:1"])
    assert ("as expected in 2 test cases" in report.text()) == (factor == 2)


class TestHalfPrecision:
    @staticmethod
    def normalise(net):
        x = net.Tanh(net.Mul("x", 0.001))
        energy = net.ReduceSum(net.Mul(net.Abs("x"), 100.0), name="energy")
        net.Add(x, net.Div("x", net.Sqrt(energy, name="length")))

    def test_an_overflow_is_found_and_two_ops_mend_it(self):
        job = job_for(self.normalise, np.full(100, 10), "fp16")
        data = check(job).data
        assert data["first"]["reason"] == "is Inf: it reaches 100000, and fp16 ends at 65504"
        assert data["precision"]["keep"] == ["energy", "length"]
        kept = frozenset(job.model.find_op(name).index for name in data["precision"]["keep"])
        assert check(replace(job, precision=Precision("fp16", kept))).data["first"] is None

    def test_keeping_only_the_sum_moves_the_overflow_to_its_reader(self):
        job = job_for(self.normalise, np.full(100, 10))
        first = check(replace(job, precision=Precision("fp16", frozenset({job.model.find_op("energy").index})))).data[
            "first"
        ]
        assert first["tensor"] == "length"
        assert "'energy' reaches 100000, which overflows fp16" in first["reason"]

    def test_bf16_has_the_range(self):
        assert checked(self.normalise, np.full(100, 10), "bf16")["first"] is None

    def test_an_epsilon_that_vanishes(self):
        data = checked(
            lambda net: net.Div("x", net.Sqrt(net.Add(net.Mul("x", "x"), 1e-12, name="sum"), name="root")),
            [1, 0],
            "fp16",
        )
        assert ("underflow", "k0") in kinds(data)
        assert data["precision"]["keep"] == ["sum", "root"]

    @pytest.mark.parametrize(
        ("build", "x", "kind"),
        [
            (lambda net: net.ReduceMean("x", name="y"), np.full(1000, 100), "accumulator"),
            (lambda net: net.LayerNormalization("x", np.ones(64), name="y"), noise(64) * 100, "accumulator"),
            (
                lambda net: net.MatMul("x", np.repeat([300.0, -300.0], 2)[:, None], name="y"),
                np.full(4, 200),
                "accumulator",
            ),
            (lambda net: net.Add("x", 2048.0, name="y"), [1, 2, 3], "integers"),
            (lambda net: net.Reshape("x", net.Cast(net.Cast(net.Shape("x"), to=1, name="y"), to=7)), noise(5), "shape"),
        ],
    )
    def test_risks_are_warnings(self, build, x, kind):
        data = checked(build, x, "fp16")
        assert (data["first"], kinds(data)) == (None, {(kind, "y")})

    def test_a_size_that_is_rounded_stops_the_run(self):
        data = checked(
            lambda net: net.Reshape("x", net.Cast(net.Cast(net.Shape("x"), to=1), to=7)), noise(2049), "fp16"
        )
        assert data["first"]["kind"] == "failure"
        assert len(data["precision"]["keep"]) == 2
