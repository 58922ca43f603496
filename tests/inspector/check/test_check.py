import json
import shlex
from dataclasses import replace

import numpy as np
import pytest

from inspector.check.check import check
from inspector.inputs.feed import InputOptions
from runtime.formats.format import EngineBug
from runtime.formats.registry import FORMATS
from runtime.graph.scopes import with_scopes
from runtime.model import Example, Trait
from runtime.precision import Precision
from runtime.weight import Weight
from tests.inspector.compare.networks import Net
from tests.oracles.onnx import noise, save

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


class TestPositiveInf:
    @pytest.mark.parametrize("after", ["Tanh", "Sigmoid", "Softmax", "Relu", "Identity"])
    def test_in_a_bias_is_a_fault_where_it_is_added(self, after):
        data = checked(lambda net: getattr(net, after)(net.Add("x", [0, np.inf, 0], name="y")), noise(3))
        assert (data["first"]["tensor"], data["first"]["origin"], data["warnings"]) == ("y", ["k0"], [])

    @pytest.mark.parametrize(
        "build",
        [
            lambda net: net.ReduceMin(net.Add("x", np.diag([np.inf] * 3)), axes=[1]),
            lambda net: net.Softmax(net.Sub("x", -CAUSAL)),
            lambda net: net.Min("x", [1, 2, np.inf]),
            lambda net: net.Clip("x", 0.0, np.inf),
        ],
    )
    def test_may_mask_a_minimum_or_be_a_bound(self, build):
        assert checked(build, noise(3, 3))["first"] is None


class TestWeights:
    @pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf])
    def test_a_row_that_is_not_read(self, bad):
        table = noise(9, 3)
        table[7] = bad
        first = checked(lambda net: net.Add("x", net.Gather(table, 2)), noise(3))["first"]
        assert (first["kind"], first["tensor"], first["op"]) == ("weight", "k0", None)
        assert "3 of 27 elements, first at [7, 0]" in first["reason"]

    def test_minus_inf_in_a_bias_that_a_relu_hides(self):
        assert checked(lambda net: net.Relu(net.Add("x", [1, -np.inf, 2, 3, 4])), noise(5))["first"]["kind"] == "weight"

    @pytest.mark.parametrize(
        "build",
        [
            lambda net: net.Softmax(net.Add("x", [1, -np.inf, 2, 3, 4])),
            lambda net: net.Add("x", net.Gather(np.triu(np.full((5, 5), -np.inf), 1) + noise(5, 5), 4)),
            lambda net: net.Where(np.ones(5, bool), "x", np.nan),
        ],
    )
    def test_masks_and_fill_values_are_no_faults(self, build):
        assert checked(build, noise(5))["first"] is None


@pytest.mark.parametrize(
    ("build", "x", "sentence"),
    [
        (
            lambda net: net.Div(net.Exp("x"), net.Sqrt(net.ReduceSum(net.Mul("x", "x"), [1]))),
            [[1, 2], [0, 0]],
            "from the input 'x', which is 0 at [1, 0] and in 1 more of its 4 elements",
        ),
        (
            lambda net: net.Div("x", net.Sqrt(net.Transpose([[1.0, 0], [1, 1]]))),
            [[1, 2], [3, 4]],
            "from the weight 'k0', which is 0 at [0, 1]",
        ),
        (lambda net: net.Log(net.Add("x", [1.0, -9])), [1, 2], "from the weight 'k0', which is -9 at [1]"),
        (lambda net: net.Exp(net.MatMul("x", np.eye(2))), [1, 255], "from the input 'x', which is 255 at [1]"),
        (
            lambda net: net.Log(net.Sub("x", 2.0, name="gap")),
            [3, 2],
            "first appears in op #0 Sub 'gap', which depends on the input 'x' (2 to 3) and the weight 'k0' (2)",
        ),
    ],
)
def test_a_bad_operand_is_followed_to_its_origin(build, x, sentence):
    assert sentence in check(job_for(build, x)).text()


def with_ops(job, **changes):
    return replace(job, model=replace(job.model, ops=tuple(replace(op, **changes) for op in job.model.ops)))


def test_training_mode_is_a_fault_in_its_module():
    job = with_ops(job_for(lambda net: net.Dropout("x"), noise(4)), traits=Trait.TRAINING, scope=("head", "drop"))
    first = check(job).data["first"]
    assert (first["kind"], first["module"]) == ("training", "head.drop")


@pytest.mark.parametrize("harmless", [False, True])
def test_an_engine_bug_is_a_fault_unless_it_only_clamps(monkeypatch, harmless):
    def bugs(model, values):
        return [EngineBug(0, f"It gives {values[model.outputs[0]].item():g}.", harmless)]

    monkeypatch.setitem(FORMATS, "onnx", replace(FORMATS["onnx"], engine_bugs=bugs))
    data = checked(lambda net: net.Neg("x"), [3])
    listed = [[(each["kind"], each["reason"]) for each in data[key]] for key in ("faults", "warnings")]
    assert listed == ([[], [("clamped", "It gives -3.")]] if harmless else [[("engine", "It gives -3.")], []])


class TestSequences:
    @pytest.fixture
    def folder(self, tmp_path):
        net = Net(2)
        net.Sqrt("x")
        save(net.proto(), tmp_path / "net.onnx")
        (tmp_path / "in").mkdir()
        (tmp_path / "in/a.npy").write_bytes(b"not an array")
        np.save(tmp_path / "in/b.npy", np.float32([1, 2]))
        return tmp_path

    def test_an_unreadable_file_leaves_no_answer(self, opscope, folder):
        status, out, _ = opscope("check", folder / "net.onnx", "-i", folder / "in")
        assert (status, "1 of 2 inputs were checked" in out, "a.npy" in out) == (2, True, True)

    @pytest.mark.parametrize("jobs", [1, 2])
    def test_an_unreadable_file_does_not_hide_a_later_fault(self, opscope, folder, jobs):
        np.save(folder / "in/c.npy", np.float32([1, -2]))
        status, out, _ = opscope("check", folder / "net.onnx", "-i", folder / "in", "--json", "--jobs", jobs)
        data = json.loads(out)
        assert (status, data["first"]["input"], data["first"]["run"]) == (1, "c.npy", 2)
        assert [each["input"] for each in data["unchecked"]] == ["a.npy"]

    def test_the_next_command_stops_at_the_fault(self, opscope, folder):
        np.save(folder / "in/a.npy", np.float32([1, 2]))
        np.save(folder / "in/c.npy", np.float32([1, -2]))
        out = opscope("check", folder / "net.onnx", "-i", folder / "in", "--all")[1]
        status, out, _ = opscope(*shlex.split(out.split("To look at it: opscope ")[1]), "--batch")
        assert (status, "c.npy" in out, "[1, nan]" in out) == (0, True, True)

    @staticmethod
    def accumulating(steps, precision=None):
        net = Net(1)
        net.inputs["sum"] = noise(1)
        net.Add("x", "sum", name="total")
        options = InputOptions(dataset=[{"x": np.float32([each])} for each in steps], carry=("total=sum",))
        return check(replace(net.job(), options=options, precision=precision and Precision(precision)))

    def test_state_is_carried(self):
        assert self.accumulating([1e38] * 5).data["failing"] == ["item 3", "item 4"]

    def test_an_error_that_builds_up_in_half_precision(self):
        report = self.accumulating([2048.5] + [0.9] * 60, "fp16")
        assert (report.data["first"]["kind"], report.data["first"]["run"] > 40) == ("precision", True)
        assert "builds up in the state" in report.text()

    @pytest.mark.parametrize(("frames", "state", "restarts"), [(2, False, True), (1, False, False), (2, True, False)])
    def test_a_recurrent_state_that_restarts(self, frames, state, restarts):
        net = Net(1, 1, 3)
        net.inputs |= {"h": noise(1, 1, 4)} if state else {}
        first = ["", "", "h"] if state else []
        net.GRU("x", net.weight(1, 12, 3), net.weight(1, 12, 4), *first, hidden_size=4, name="y")
        job = replace(net.job(), options=InputOptions(runs=frames))
        assert (("state", "y") in kinds(check(job).data)) == restarts


def test_degenerate_tensors_are_warned_of_where_they_begin():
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

    def test_an_overflow_is_found_and_two_ops_fix_it(self):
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

    def test_a_finite_but_wrong_output_is_a_fault(self):
        first = checked(lambda net: net.Sub(net.Add("x", 4096.0), 4096.0, name="y"), [0.5, 0.25], "fp16")["first"]
        assert (first["kind"], first["tensor"]) == ("precision", "y")

    def test_an_output_of_another_shape_is_a_fault(self):
        def build(net):
            net.Cast(net.NonZero(net.Mul("x", 1e-4)), to=1)

        first = checked(build, [1, 1e-4, 1], "fp16")["first"]
        assert first["reason"] == "has the shape 1×2, where float32 gives 1×3"

    def test_a_fault_in_every_layer_is_answered_with_a_glob_in_few_runs(self):
        def build(net):
            x = "x"
            for layer in range(20):
                name = f"/layers.{layer}/{{}}".format
                loud = net.Mul(x, 1000.0, name=name("gain/Mul"))
                power = net.ReduceMean(net.Mul(loud, loud, name=name("norm/Mul")), name=name("norm/ReduceMean"))
                x = net.Div(loud, net.Sqrt(power, name=name("norm/Sqrt")), name=name("norm/Div"))

        job = job_for(build, noise(8), "fp16")
        precision = check(replace(job, model=with_scopes(job.model))).data["precision"]
        assert (precision["keep"], precision["runs"] <= 4) == (["layers.*.norm"], True)

    @pytest.mark.parametrize(("x", "kind"), [([-14, -18, -19, -20], None), ([-18, -19, -20, -21], "precision")])
    def test_tiny_probabilities_may_round_unless_all_vanish(self, x, kind):
        first = checked(lambda net: net.Sigmoid("x"), x, "fp16")["first"]
        assert (first and first["kind"]) == kind


def test_of_large_tensors_the_engine_rules_see_only_those_around_an_inf(monkeypatch):
    seen = set()

    def bugs(model, values):
        seen.update(model.labels[index] for index, value in values.items() if value.data is not None and value.rank)
        return []

    def build(net):
        net.Exp(net.Mul(net.Abs("x", name="plain"), 100.0, name="operand"), name="overflow")

    monkeypatch.setitem(FORMATS, "onnx", replace(FORMATS["onnx"], engine_bugs=bugs))
    checked(build, noise(600, 600))
    assert seen == {"x", "operand", "overflow"}
