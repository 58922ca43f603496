"""What `diff` needs before it says that the models agree, and the reasons that it gives when they do not."""

from dataclasses import replace

import numpy as np
import pytest

from inspector.compare.diff import compare
from inspector.compare.explain.operands import unequal_attributes
from inspector.compare.run_comparison import Settings, compare_run
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from inspector.references.dumps import read_dump
from runtime.errors import UsageError
from runtime.formats.format import EngineBug
from runtime.formats.registry import FORMATS
from runtime.model import Op
from samples import FOLDER
from tests.inspector.compare.comparing import MATRIX, OTHER, built, dumped, first
from tests.oracles.onnx import make_graph, make_model, node, noise, opened


def answer(job, reference, **options):
    comparison = compare(job, reference, **options)
    return comparison.exit_status, comparison.report(24).text()


def two_heads(net):
    net.Tanh("x", name="a"), net.MatMul("x", MATRIX, name="b")


def test_a_lost_output_is_a_finding_unless_only_names_the_others():
    job, reference = built(two_heads).job("a"), built(two_heads).model("a", "b")
    status, text = answer(job, reference)
    assert status == 1 and "lacks 1 output that model.onnx has: 'b'" in text and "--only" in text
    assert compare(replace(job, only=job.model.outputs), reference).agrees


def test_a_dump_that_stops_early_gives_no_answer(tmp_path):
    net = built(lambda net: net.MatMul(net.Tanh("x", name="t"), MATRIX, name="y"))
    job, reference = net.job(), dumped(net, tmp_path, {"t": "t"})
    status, text = answer(job, reference)
    assert status == 2 and "nothing for the output 'y'" in text and "--only 't'" in text
    assert compare(replace(job, only=(job.model.find_tensor("t"),)), reference).agrees


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda net: net.Sqrt("x"), "is NaN in"),
        (lambda net: net.Cast(net.NonZero(net.Greater("x", 99.0)), to=1), "is empty"),
    ],
)
def test_an_output_that_shows_nothing_on_both_sides_gives_no_answer(build, words):
    status, text = answer(built(build).job(), built(build).model())
    assert status == 2 and words in text


def test_a_branch_that_never_ran_is_named():
    def build(net):
        arms = {
            f"{name}_branch": make_graph([node(kind, "x", name)], {}, {name: (np.float32, None)}, name=name)
            for name, kind in (("then", "Tanh"), ("else", "Neg"))
        }
        net.If(net.Less(net.ReduceMax("x", keepdims=0), 99.0), **arms)

    status, text = answer(built(build).job(), built(build).model())
    assert status == 0 and "The branch 'else' of op #2 If" in text and "'then'" not in text


def test_a_known_engine_bug_is_a_finding_unless_it_is_harmless(monkeypatch):
    net = built(lambda net: net.Tanh("x"))
    for harmless, status in ((False, 1), (True, 0)):
        bugs = [EngineBug(0, "It is off.", harmless)]
        monkeypatch.setitem(FORMATS, "onnx", replace(FORMATS["onnx"], engine_bugs=lambda *_, bugs=bugs: bugs))
        found, text = answer(net.job(), net.model())
        assert found == status and "Known engine bug at op #0 Tanh 'tanh0': It is off." in text


class TestRandomInputs:
    def test_a_lost_relu_is_shown_by_inputs_of_both_signs(self):
        reference = built(lambda net: net.MatMul(net.Relu("x"), MATRIX)).model()
        status, text = answer(Job(built(lambda net: net.MatMul("x", MATRIX)).model()), reference)
        assert status == 1 and "both signs" in text and "the model has no activation" in text

    def test_inputs_outside_the_references_domain_are_skipped(self):
        model, reference = built(lambda net: net.Sqrt(net.Abs("x"))).model(), built(lambda net: net.Sqrt("x")).model()
        comparison = compare(Job(model), reference)
        assert comparison.agrees
        assert "skipped: random values of both signs" in comparison.notes[-1]


class TestInputsOfTheReference:
    def test_an_extra_one_comes_from_the_same_file(self, tmp_path):
        reference = built(lambda net: net.Add("x", "offset"))
        reference.inputs["offset"] = np.ones(6, np.float32)
        np.savez(tmp_path / "in.npz", **reference.inputs)
        job = Job(built(lambda net: net.Add("x", 1.0)).model(), InputOptions((str(tmp_path / "in.npz"),)))
        assert compare(job, reference.model()).agrees

    def test_embeddings_are_not_fed_to_token_ids(self):
        reference = built(lambda net: net.Gather(MATRIX, "x"))
        reference.inputs["x"] = np.zeros((4, 6), np.int64)
        with pytest.raises(UsageError, match="token ids"):
            compare(built(lambda net: net.Tanh("x")).job(), reference.model())


class TestRounding:
    @staticmethod
    def int8(net, offsets):
        x = "x"
        for offset in offsets:
            steps = net.QuantizeLinear(net.Add(x, offset), 0.05, np.int8(0))
            x = net.DequantizeLinear(steps, 0.05, np.int8(0))

    @staticmethod
    def one_element(step):
        offset = np.zeros((40, 6))
        offset[3, 2] = step
        return offset

    def test_single_steps_in_a_few_elements_are_rounding(self, tmp_path):
        names = {"quantizelinear1": "quantizelinear1", "dequantizelinear2": "dequantizelinear2"}
        reference = dumped(built(self.int8, [0.0], shape=(40, 6)), tmp_path, names)
        assert compare(built(self.int8, [self.one_element(0.05)], shape=(40, 6)).job(), reference).agrees

    @pytest.mark.parametrize("offsets", [[0.05], [one_element(0.05)] * 4], ids=["everywhere", "adding up"])
    def test_steps_that_spoil_an_output_are_not(self, tmp_path, offsets):
        names = {f"quantizelinear{3 * i + 1}": f"quantizelinear{3 * i + 1}" for i in range(len(offsets))}
        reference = dumped(built(self.int8, [0.0] * len(offsets), shape=(40, 6)), tmp_path, names)
        assert compare(built(self.int8, offsets, shape=(40, 6)).job(), reference).exit_status == 1

    @pytest.mark.parametrize(("count", "agrees"), [(3, True), (5, False)])
    def test_an_engines_steps_have_a_wider_bound(self, tmp_path, count, agrees):
        names = {f"quantizelinear{3 * i + 1}": f"quantizelinear{3 * i + 1}" for i in range(count)}
        job = built(self.int8, [self.one_element(0.05)] * count, shape=(40, 6)).job()
        run = read_dump(dumped(built(self.int8, [0.0] * count, shape=(40, 6)), tmp_path, names), job.model)
        found = compare_run(job, replace(run, by_engine=True), Settings(1e-3, lambda: None, 1 << 20))
        assert (found.wrong is None) == agrees

    @pytest.mark.parametrize(("error", "agrees"), [(0.002, True), (0.02, False)])
    def test_one_inner_element_just_over_the_tolerance_is_no_alarm(self, tmp_path, error, agrees):
        net = built(lambda net: net.ReduceMean(net.Add(net.Tanh("x", name="t"), 100.0), keepdims=0))
        arrays = dict(np.load(dumped(net, tmp_path)))
        arrays["t"][0, 0] += error
        arrays["add1"][0, 0] += error
        np.savez(tmp_path / "dump.npz", **arrays)
        assert compare(net.job(), tmp_path / "dump.npz").agrees == agrees

    def test_quantisation_noise_does_not_take_the_blame_for_a_later_fault(self):
        def build(net, quantised):
            x = net.Tanh("x")
            if quantised:
                x = net.DequantizeLinear(net.QuantizeLinear(x, 0.01, np.int8(0)), 0.01, np.int8(0))
            net.MatMul(x, OTHER if quantised else MATRIX, name="y")

        assert first(built(build, True), built(build, False).model())["tensor"] == "y"

    def test_a_small_error_that_later_ops_amplify_is_blamed(self):
        def build(net, factor):
            net.Sin(net.Mul(net.Mul("x", factor, name="wrong"), 100.0))

        assert first(built(build, 1.0005), built(build, 1.0).model())["tensor"] == "wrong"


class TestRanges:
    @staticmethod
    def block(net, kind="Add", scale=0.5, matrix=MATRIX):
        x = net.Mul(getattr(net, kind)(net.Tanh("x", name="t"), "x", name="sum"), scale, name="scaled")
        net.Sigmoid(net.MatMul(net.MatMul(x, matrix, name="inner"), OTHER, name="fc"), name="y")

    def hooks(self, folder):
        return dumped(built(self.block), folder, {"t": "act", "fc": "linear", "y": "output"})

    @pytest.mark.parametrize(
        ("fault", "tensor", "words"),
        [(("Sub",), "sum", "If it added its operands"), (("Add", 0.7), "scaled", "If it used 0.5 in place of 0.7")],
    )
    def test_a_repair_finds_the_op_between_two_hooks(self, tmp_path, fault, tensor, words):
        report = compare(built(self.block, *fault).job(), self.hooks(tmp_path)).report()
        assert (report.data["first"]["tensor"], report.data["first"]["proven_wrong"]) == (tensor, "fc")
        assert words in report.text()

    def test_otherwise_the_range_is_reported(self, tmp_path):
        data = compare(built(self.block, "Add", 0.5, OTHER.T).job(), self.hooks(tmp_path)).report().data
        assert data["first"]["tensor"] == "fc"
        assert [each["tensor"] for each in data["suspects"]] == ["sum", "scaled", "inner", "fc"]

    def test_with_outputs_alone_no_op_is_blamed(self, tmp_path):
        _, text = answer(built(self.block, "Add", 0.5, OTHER.T).job(), dumped(built(self.block), tmp_path, {"y": "y"}))
        assert "only outputs, so the fault may be in any of the 6 ops" in text

    def test_a_near_tie_is_pointed_out(self, tmp_path):
        def build(net, last):
            net.Gather(MATRIX, net.ArgMax("x", axis=1, select_last_index=last), name="y")
            net.inputs = {"x": np.float32([[1, 3, 3]])}

        assert "nearly tied" in answer(built(build, 1).job(), dumped(built(build, 0), tmp_path, {"y": "y"}))[1]


class TestReasons:
    FILTERS, NORM = noise(4, 3, 3, 3), (*(1 + noise(3, 4) / 3), np.ones(4))

    def reference(self):
        def build(net):
            net.Relu(net.BatchNormalization(net.Conv("x", self.FILTERS), *self.NORM, epsilon=0.0))

        return built(build, shape=(1, 3, 8, 8)).model()

    def test_constants_are_compared_through_a_folded_batch_norm(self):
        scale, bias, _, _ = self.NORM
        net = built(
            lambda net: net.Relu(net.Conv("x", self.FILTERS * scale[:, None, None, None], bias)), shape=(1, 3, 8, 8)
        )
        _, text = answer(net.job(), self.reference())
        assert "'k0' agrees with the reference's 'k0', with the BatchNorm folded in" in text
        assert "'k1' differs by" in text

    def test_they_are_compared_when_the_model_cannot_run(self):
        filters = self.FILTERS * self.NORM[0][:, None, None, None]
        status, text = answer(
            built(lambda net: net.Conv("x", filters, noise(5)), shape=(1, 3, 8, 8)).job(), self.reference()
        )
        assert status == 1 and "stopped early" in text and "'k0' agrees with the reference's 'k0'" in text

    def test_attributes_are_compared_as_numbers(self):
        ops = [
            [Op(0, "", kind, (), (), attributes)]
            for kind, attributes in [
                ("A", {"epsilon": 1e-5, "keep_dims": True, "strides": 2, "axis": 1}),
                ("B", {"epsilon": float(np.float32(1e-5)), "keepDims": 1, "strides": (2, 2), "axis": 2.0}),
            ]
        ]
        assert list(unequal_attributes(*ops)) == ["axis"]

    def test_isolate_names_the_op_that_forces_a_shared_scale(self):
        def build(net, quantised):
            x = net.Concat(net.Mul(net.Sigmoid("x"), 600.0), net.Softmax("x", name="scores"), axis=1, name="join")
            if quantised:
                net.DequantizeLinear(net.QuantizeLinear(x, 2.4, np.uint8(0), name="steps"), 2.4, np.uint8(0))

        comparison = compare(built(build, True).job(), built(build, False).model(), isolate=True)
        assert comparison.report().data["worst"]["tensor"] == "steps"
        assert "Concat 'join' makes 'scores'" in comparison.report().text()
        assert comparison.ranks[comparison.focus] > 0.4


def test_a_fused_activation_is_not_said_to_be_missing():
    job = Job.open(FOLDER / "stream_faulty.mnn", InputOptions(sources=(str(FOLDER / "stream.wav"),)))
    text = answer(job, FOLDER / "stream.onnx")[1]
    assert "clips to the range from 0 to 6 here, and the reference to the range from 0 to Inf" in text
    assert "no activation" not in text


def test_a_change_within_the_tolerance_is_not_passed_off_as_rounding():
    def build(net, factor):
        net.MatMul(net.MatMul(net.Tanh("x"), MATRIX * factor, name="changed"), OTHER)

    status, text = answer(built(build, 1.0003).job(), built(build, 1).model())
    assert status == 0 and "A small difference begins at 'changed'" in text and "error of 0.0003" in text
    assert answer(built(build, 1.0003).job(), built(build, 1).model(), tolerance=1e-4)[0] == 1
    assert "small difference" not in answer(built(build, 1.000001).job(), built(build, 1).model())[1]


def test_free_dimensions_and_given_inputs_are_told_as_they_are():
    proto = make_model([node("Add", ["x", "z"], ["y"])], {"x": noise(4, 6), "z": noise(4, 6)}, ["y"])
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    comparison = compare(Job(opened(proto), InputOptions(arrays={"x": np.ones((4, 6), np.float32)})), opened(proto))
    assert "expects 'x' as ?×6 float32; this run gave it 4×6, with the value 1." in comparison.report(24).text()
    assert [note.partition(",")[0] for note in comparison.notes] == ["For the inputs that were not given"]
