"""Each excuse has a bound. For each, one case lies just inside it and one just outside."""

from dataclasses import replace

import numpy as np
import pytest

from inspector.compare.diff import compare
from inspector.compare.run_comparison import Settings, compare_run
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from inspector.references.dumps import read_dump
from samples import FOLDER
from tests.inspector.compare.comparing import MATRIX, OTHER, built, dumped, first
from tests.oracles.onnx import noise, run_onnxruntime


@pytest.fixture
def dump(tmp_path):
    """A dump of every tensor, with some of them replaced."""

    def write(net, **replaced):
        np.savez(tmp_path / "dump.npz", **(run_onnxruntime(net.proto(), net.inputs) | replaced))
        return tmp_path / "dump.npz"

    return write


def standardised(values):
    return (values - values.mean()) / values.std()


NORMAL, EVEN = standardised(noise(400)), np.linspace(0.001, 0.999, 400)


@pytest.mark.parametrize(
    ("kind", "samples", "agrees"),
    [
        ("RandomNormal", NORMAL + 4 / 20, True),  # in standard errors of the mean
        ("RandomNormal", NORMAL + 7 / 20, False),
        ("RandomNormal", NORMAL * 0.6, False),
        ("RandomNormal", np.r_[NORMAL[1:], 6.5], True),
        ("RandomNormal", np.r_[NORMAL[1:], 7.5], False),
        ("RandomUniform", EVEN, True),
        ("RandomUniform", np.r_[EVEN[1:], 1.1], False),
    ],
)
def test_samples_must_fit_the_distribution(dump, kind, samples, agrees):
    net = built(lambda net: getattr(net, kind)(shape=[400], name="y"))
    assert compare(net.job(), dump(net, y=np.float32(samples))).agrees == agrees


def test_two_files_must_state_the_same_distribution():
    def build(net, scale):
        net.Add("x", net.RandomNormalLike("x", scale=scale))

    assert compare(built(build, 1.2, shape=(3,)).job(), built(build, 1.0, shape=(3,)).model()).exit_status == 1


class TestTies:
    @pytest.mark.parametrize("kind", ["ArgMax", "ArgMin"])
    @pytest.mark.parametrize(("rows", "tied", "agrees"), [(5, 2, True), (5, 3, False), (100, 5, True), (100, 6, False)])
    def test_only_a_few_rows_may_be_tied(self, kind, rows, tied, agrees):
        def build(net, last):
            net.inputs["x"][:tied] = 1
            net.Cast(getattr(net, kind)("x", axis=1, select_last_index=last), to=1)

        comparison = compare(built(build, 1, shape=(rows, 3)).job(), built(build, 0, shape=(rows, 3)).model())
        assert comparison.agrees == agrees == ("once a tie is broken" in comparison.report().text())

    @pytest.mark.parametrize(("chosen", "agrees"), [([1, 0], True), ([1, 1], False), ([0, 9], False), ([0, -2], False)])
    def test_the_other_choice_must_be_a_possible_one(self, dump, chosen, agrees):
        net = built(lambda net: net.Cast(net.TopK("x", [2], outputs=2, name="top")[1], to=1, name="y"), shape=(1, 3))
        net.inputs["x"] = np.float32([[5, 5, 1]])
        reference = dump(net, **{"top.1": np.array([chosen]), "y": np.float32([chosen])})
        assert compare(net.job(), reference).agrees == agrees

    def test_scores_that_differ_by_more_than_the_tolerance_make_no_tie(self):
        def build(net, bias):
            net.inputs["x"] = np.float32([[1, 1, 0]])
            net.Cast(net.ArgMax(net.Add("x", bias), axis=1, name="best"), to=1)

        pairs = compare(built(build, [0, 0.002, 0]).job(), built(build, [0.002, 0, 0]).model()).report().data["pairs"]
        assert "tie" not in [pair["verdict"] for pair in pairs]


class TestCancellation:
    @pytest.mark.parametrize(
        ("kind", "size", "error", "agrees"),
        [
            ("ReduceMean", 1, 1e-6, True),
            ("ReduceMean", 1, 2e-5, False),
            ("ReduceSum", 1, 2e-5, True),  # Its noise grows with the root of the count.
            ("ReduceMean", 1e4, 7e-4, True),
            ("ReduceMean", 1e4, 1.5e-3, False),
        ],
    )
    def test_a_sum_that_comes_to_nothing_may_hold_noise(self, dump, kind, size, error, agrees):
        net = built(lambda net: getattr(net, kind)("x", name="y"))
        net.inputs["x"] = np.float32([[3, -3] * 128]) * np.float32(size)
        assert compare(net.job(), dump(net, y=np.float32([[error]]))).agrees == agrees

    def test_a_product_is_no_such_sum(self, dump):
        net = built(lambda net: net.Mul("x", 1e-8, name="y"))
        assert not compare(net.job(), dump(net, y=net.inputs["x"] * np.float32(2e-8))).agrees

    def test_nor_is_a_sum_that_comes_to_something(self, dump):
        net = built(lambda net: net.ReduceMean("x", name="y"))
        net.inputs["x"] = np.float32([[300, -299.9]])
        assert not compare(net.job(), dump(net, y=np.float32([[0.0502]]))).agrees


class TestSteps:
    @staticmethod
    def moved(count, steps=1):
        return (np.arange(600) < count).reshape(100, 6) * 0.05 * steps

    @staticmethod
    def snapped(net, x):
        return net.DequantizeLinear(net.QuantizeLinear(x, 0.05, np.int8(0)), 0.05, np.int8(0))

    def chain(self, net, offsets, *after):
        x = "x"
        for offset in offsets:
            x = self.snapped(net, net.Add(x, offset))
        for kind, operand in after:
            x = getattr(net, kind)(x, operand)

    def outcome(self, folder, offsets, *after, by_engine=False):
        job = built(self.chain, offsets, *after, shape=(100, 6)).job()
        right = built(self.chain, [0.0] * len(offsets), *after, shape=(100, 6))
        names = {op.output[0]: op.output[0] for op in right.nodes if op.op_type != "Add"}
        run = replace(read_dump(dumped(right, folder, names), job.model), by_engine=by_engine)
        return compare_run(job, run, Settings(1e-3, lambda: None, 1 << 20)).wrong is None

    @pytest.mark.parametrize(("count", "steps", "agrees"), [(280, 1, True), (360, 1, False), (1, 2, False)])
    def test_an_op_may_round_half_of_its_results_the_other_way(self, tmp_path, count, steps, agrees):
        assert self.outcome(tmp_path, [self.moved(count, steps)]) == agrees

    @pytest.mark.parametrize(("count", "agrees"), [(55, True), (90, False)])
    def test_a_product_may_round_only_a_tenth(self, dump, count, agrees):
        def build(net):
            grid, steps = [0.05, np.int8(0)], np.int8(np.eye(6))
            product = net.QLinearMatMul("x", *grid, steps, 1.0, np.int8(0), *grid, name="q")
            net.DequantizeLinear(product, *grid, name="y")
            net.inputs["x"] = np.int8(noise(100, 6) * 20)

        net = built(build)
        steps = net.inputs["x"] + np.int8(self.moved(count) > 0)
        assert compare(net.job(), dump(net, q=steps, y=steps * np.float32(0.05))).agrees == agrees

    @pytest.mark.parametrize(("ops", "agrees"), [(2, True), (3, False)])
    def test_steps_may_add_up_to_two_at_an_output(self, tmp_path, ops, agrees):
        assert self.outcome(tmp_path, [self.moved(1)] * ops) == agrees

    @pytest.mark.parametrize(("share", "agrees"), [(0.015, True), (0.03, False)])
    def test_or_to_two_percent_of_an_output_in_floats(self, tmp_path, share, agrees):
        factors = np.zeros((100, 6))
        factors[0, :2] = share / 0.05, 1 / abs(round(noise(100, 6)[0, 1] / 0.05) * 0.05)
        assert self.outcome(tmp_path, [self.moved(1)], ("Mul", factors)) == agrees


@pytest.mark.parametrize(("gain", "agrees"), [(18, True), (40, False)])
def test_the_rounding_of_half_precision_may_add_up_to_ten_tolerances(gain, agrees):
    def build(net, half):
        net.inputs["x"] = np.float32([1 + 2**-11 - 2**-20])
        x = net.Cast(net.Cast("x", to=10), to=1) if half else "x"
        net.Sub(net.Abs(x), 1 - 1 / gain)

    assert compare(built(build, True).job(), built(build, False).model()).agrees == agrees


class TestWhichFaultIsFirst:
    @staticmethod
    def two(net, early, late, snapped=False):
        x = net.Mul("x", 1 + early, name="early")
        x = TestSteps.snapped(net, x) if snapped else x
        net.MatMul(net.Mul(net.Tanh(x), 1 + late, name="late"), OTHER)

    @pytest.mark.parametrize(("early", "late", "blamed"), [(0.002, 0.015, "early"), (0.002, 0.03, "late")])
    def test_a_small_error_gives_way_to_one_ten_times_as_large(self, early, late, blamed):
        assert first(built(self.two, early, late), built(self.two, 0.0, 0.0).model())["tensor"] == blamed

    def test_an_error_of_over_three_tolerances_gives_way_to_none(self):
        assert first(built(self.two, 0.004, 0.5), built(self.two, 0.0, 0.0).model())["tensor"] == "early"

    @pytest.mark.parametrize(("early", "blamed"), [(0.02, "late"), (0.045, "early")])
    def test_in_a_quantised_model_that_is_three_percent(self, early, blamed):
        assert first(built(self.two, early, 0.1, True), built(self.two, 0.0, 0.0, True).model())["tensor"] == blamed

    def test_a_small_error_that_leads_to_nan_is_blamed(self):
        def build(net, offset, matrix):
            x = net.Add(net.Mul("x", "x"), offset, name="small")
            net.Add(net.Log(x), net.MatMul("x", matrix))
            net.inputs["x"][0, 0] = 0

        assert first(built(build, -0.002, OTHER), built(build, 0.002, MATRIX).model())["tensor"] == "small"


def test_a_simulated_precision_rewrites_no_formula():
    comparison = compare(Job.open(FOLDER / "vit.onnx", InputOptions(runs=5), precision="fp16"), FOLDER / "vit.onnx")
    assert "rewritten" not in [pair.verdict for pair in comparison.pairs.values()]
