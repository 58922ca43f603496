import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import samples
from inspector.compare.diff import compare
from inspector.compare.explain.operands import unequal_attributes
from inspector.job import Job
from runtime.errors import UsageError
from tests.inspector.compare.comparing import MATRIX, WITH_AND_WITHOUT_NAMES, built, dumped, first
from tests.inspector.compare.mutations import nameless
from tests.inspector.compare.networks import Net
from tests.oracles.onnx import make_model, noise, opened

SAMPLES = Path(samples.__file__).parent


def test_the_three_measures():
    actual, expected = (built(lambda net, k: net.Mul("x", k, name="y"), k) for k in ([1.0, 1.0], [1.0, 2.0]))
    actual.inputs = expected.inputs = {"x": np.array([3, 2], np.float32)}
    found = first(actual, expected.model())
    assert (found["tensor"], found["error"], found["max_abs"]) == ("y", 0.5, 2)
    assert found["cosine"] == pytest.approx(17 / np.sqrt(13) / 5)


@WITH_AND_WITHOUT_NAMES
def test_another_formula_for_the_same_result_is_no_fault(named):
    actual = built(lambda net: net.Tanh(net.MatMul(net.Mul("x", 0.5), MATRIX), name="y"))
    expected = built(lambda net: net.Tanh(net.Mul(net.MatMul("x", MATRIX, name="product"), 0.5, name="half"), name="y"))
    assert first(actual, named(expected.model())) is None


@WITH_AND_WITHOUT_NAMES
def test_a_fault_that_fades_before_the_output_is_found(named):
    def build(net, factor):
        net.Add(net.Mul(net.MatMul("x", MATRIX * factor, name="wrong"), 0.001), "x")

    comparison = compare(built(build, 1.05).job(), named(built(build, 1).model()))
    assert comparison.report().data["first"]["tensor"] == "wrong"
    assert "the outputs still agree" in comparison.report().text()


@WITH_AND_WITHOUT_NAMES
def test_a_fault_is_not_hidden_by_a_mask_or_an_argmax(named):
    def build(net, factor):
        scores = net.Add(net.MatMul("x", MATRIX * factor, name="wrong"), [0, 0, 0, 0, 0, -1e9])
        net.ArgMax(net.Softmax(scores), axis=1)

    assert first(built(build, 1.1), named(built(build, 1).model()))["tensor"] == "wrong"


@WITH_AND_WITHOUT_NAMES
def test_a_lost_activation_is_blamed_on_the_op_that_lost_it(named):
    actual = built(lambda net: net.MatMul(net.MatMul("x", MATRIX, name="fused"), MATRIX))
    expected = built(lambda net: net.MatMul(net.Relu(net.MatMul("x", MATRIX)), MATRIX))
    assert first(actual, named(expected.model()))["tensor"] == "fused"


@WITH_AND_WITHOUT_NAMES
def test_the_right_values_in_the_wrong_order_are_blamed_on_the_transpose(named):
    def build(net, order):
        net.MatMul(net.Transpose(net.Tanh("x"), perm=order, name="turned"), MATRIX)

    actual, expected = (built(build, order, shape=(6, 6, 6)) for order in ([2, 0, 1], [1, 2, 0]))
    report = compare(actual.job(), named(expected.model())).report()
    assert report.data["first"]["tensor"] == "turned"
    assert "same values, in another order" in report.text()
    assert "≠ perm = (2, 0, 1)" in report.text()


def test_a_shape_that_differs_is_found_although_the_run_then_fails():
    def build(net, axis):
        net.MatMul(net.ReduceMean("x", axes=[axis], name="mean"), MATRIX)

    report = compare(built(build, 1).job(), built(build, 0).model()).report()
    assert (report.data["first"]["tensor"], report.data["first"]["error"]) == ("mean", np.inf)
    assert "it is 4×1, but 'mean' in model.onnx is 1×6" in report.text()
    assert "The model stopped early" in report.text()


def test_a_run_that_fails_with_no_difference_gives_no_answer():
    net = built(lambda net: net.Unheard(net.Tanh("x")))
    comparison = compare(net.job(), net.model())
    assert comparison.exit_status == 2
    assert "Unheard" in comparison.report().text()


@pytest.mark.parametrize(("shape", "agrees"), [([1, 4, 6, 1], True), ([6, 4], False), ([24], False)])
def test_an_output_may_differ_only_by_axes_of_size_one(shape, agrees):
    actual = built(lambda net: net.Reshape(net.Tanh("x"), shape, name="y"))
    assert (first(actual, built(lambda net: net.Tanh("x", name="y")).model()) is None) == agrees


@WITH_AND_WITHOUT_NAMES
def test_an_output_that_lacks_its_last_op_differs(named):
    expected = built(lambda net: net.Softmax(net.Tanh("x"), name="y"))
    assert first(built(lambda net: net.Tanh("x", name="y")), named(expected.model()))["tensor"] == "y"


def test_the_input_is_adapted_to_the_references_layout():
    def channels_last(net):
        net.Transpose(net.Tanh(net.Transpose("x", perm=[0, 3, 1, 2])), perm=[0, 2, 3, 1], name="y")

    actual, expected = (
        built(channels_last, shape=(1, 5, 5, 3)),
        built(lambda net: net.Tanh("x", name="y"), shape=(1, 3, 5, 5)),
    )
    comparison = compare(actual.job(), expected.model())
    assert comparison.first is None
    np.testing.assert_allclose(comparison.reference_of(comparison.job.model.outputs[0]), np.tanh(actual.inputs["x"]))


def test_indices_must_be_equal_however_large():
    actual, expected = (built(lambda net, k: net.Add(net.ArgMax("x"), k, name="y"), k) for k in (5000, 5001))
    assert first(actual, expected.model())["tensor"] == "y"


class TestTies:
    @staticmethod
    def pair(scores, last_factor=1.0, kind="ArgMax"):
        def build(net, last, factor, kind):
            best = getattr(net, kind)("x", axis=1, select_last_index=last, name="best")
            net.Mul(net.Tanh(net.Gather(MATRIX, best)), factor, name="y")
            net.inputs = {"x": np.array(scores, np.float32)}

        return compare(built(build, 1, last_factor, kind).job(), built(build, 0, 1.0, "ArgMax").model())

    def test_a_tie_is_no_fault(self):
        report = self.pair([[1, 3, 3], [2, 0, 1]]).report()
        assert report.data["first"] is None
        assert [pair["tensor"] for pair in report.data["pairs"] if pair["verdict"] == "tie"] == ["best"]

    def test_a_fault_after_a_tie_is_still_found(self):
        assert self.pair([[1, 3, 3], [2, 0, 1]], last_factor=2.0).report().data["first"]["tensor"] == "y"

    def test_a_huge_score_elsewhere_makes_no_tie(self):
        assert self.pair([[1, 3, 2], [2, 1e9, 1]], kind="ArgMin").report().data["first"]["tensor"] == "best"

    def test_ties_in_most_rows_are_a_wrong_output(self):
        assert self.pair([[1, 1, 1]] * 20).report().data["first"]["tensor"] == "best"

    def test_another_choice_among_unequal_values_is_a_fault(self):
        assert self.pair([[1, 3, 2], [2, 0, 1]], kind="ArgMin").report().data["first"]["tensor"] == "best"


class TestRandomSamples:
    @staticmethod
    def noisy(kind="RandomNormalLike", factor=2.0):
        return built(lambda net: net.Mul(net.Add("x", getattr(net, kind)("x", name="noise")), factor), shape=(20, 50))

    def test_another_sample_is_no_fault(self, tmp_path):
        data = compare(self.noisy().job(), dumped(self.noisy(), tmp_path), isolate=True).report().data
        assert data["first"] is None
        assert [pair["verdict"] for pair in data["pairs"]] == ["random", "agrees", "agrees"]

    def test_a_fault_after_it_is_still_found(self, tmp_path):
        data = compare(self.noisy(factor=3.0).job(), dumped(self.noisy(), tmp_path), isolate=True).report().data
        assert (data["first"]["tensor"], data["worst"]["tensor"]) == ("mul2", "mul2")

    def test_another_distribution_is_a_fault(self, tmp_path):
        assert first(self.noisy("RandomUniformLike"), dumped(self.noisy(), tmp_path))["tensor"] == "noise"

    @pytest.mark.parametrize(("scale", "agrees"), [(1.0, True), (50.0, False)])
    def test_even_a_few_samples_must_fit_the_distribution(self, tmp_path, scale, agrees):
        def build(net, scale):
            net.Add("x", net.RandomNormal(shape=[4], scale=scale, seed=1.0))

        reference = dumped(built(build, scale, shape=(4,)), tmp_path)
        assert compare(built(build, 1.0, shape=(4,)).job(), reference).agrees == agrees

    def test_samples_that_the_reference_lacks_give_no_answer(self, tmp_path):
        comparison = compare(self.noisy().job(), dumped(self.noisy(), tmp_path, {"mul2": "y"}))
        assert comparison.exit_status == 2
        assert "Add 'noise' to the reference" in comparison.report().text()

    def test_a_sample_that_reads_no_tensor_is_taken_over_too(self, tmp_path):
        net = built(lambda net: net.Add("x", net.RandomNormal(shape=[4, 6])))
        assert first(net, dumped(net, tmp_path)) is None


@pytest.mark.parametrize("kind", ["model", "dump"])
class TestAFaultThatChangesWhatOpsTakeFromTheirData:
    @staticmethod
    def at_fault(build, kind, folder):
        right = built(build, 1.0)
        reference = right.model() if kind == "model" else dumped(right, folder)
        pairs = compare(built(build, 3.0).job(), reference, isolate=True).report().data["pairs"]
        return {pair["tensor"]: pair["own_error"] > 1e-5 for pair in pairs if "own_error" in pair}

    def test_a_dynamic_scale(self, kind, tmp_path):
        def build(net, factor):
            wrong = net.Mul("x", [factor, 1, 1, 1, 1, 1.0], name="wrong")
            net.DequantizeLinear(*net.DynamicQuantizeLinear(wrong, outputs=3, name="q"), name="y")

        found = self.at_fault(build, kind, tmp_path)
        assert found.pop("wrong") and {"q.0", "y"} <= found.keys() and not any(found.values())

    def test_a_length(self, kind, tmp_path):
        def build(net, factor):
            places = net.NonZero(net.Greater(net.Mul("x", factor, name="wrong"), 1.0), name="places")
            net.ReduceMean(net.Cast(places, to=1), name="y")

        found = self.at_fault(build, kind, tmp_path)
        assert found.pop("wrong") and {"places", "y"} <= found.keys() and not any(found.values())


@pytest.mark.parametrize(("kind", "is_right"), [("Sin", True), ("Cos", False)])
def test_an_op_that_only_magnifies_its_operands_error_is_said_to_be_right(kind, is_right):
    def build(net, kind, factor):
        getattr(net, kind)(net.Mul("x", factor), name="y")

    report = compare(built(build, kind, 1000.01).job(), built(build, "Sin", 1000.0).model()).report()
    assert report.data["first"]["tensor"] == "y"
    assert ("It magnifies an error of 1e-05" in report.text()) == is_right


def test_drift_is_not_blamed_on_an_earlier_difference_that_has_faded(tmp_path):
    def build(net, tiny, small):
        x = net.Mul("x", 1 + tiny)
        x = net.Add(x, net.Sub(x, net.inputs["x"] * 1.001, name="cancels"))
        for step in range(4):
            x = net.Mul(x, 1 + small, name=f"m{step}")

    report = compare(built(build, 5e-6, 4e-4).job(), dumped(built(build, 0.0, 0.0), tmp_path)).report(None)
    verdicts = {pair["tensor"]: pair["verdict"] for pair in report.data["pairs"]}
    assert (report.data["first"]["tensor"], verdicts["cancels"]) == ("m2", "rounding")


def test_an_op_between_dequantise_and_quantise_is_not_charged_with_the_rounding_of_its_input():
    def build(net, scale):
        x = net.DequantizeLinear(net.QuantizeLinear("x", scale, np.int8(0), name="coarse"), scale) if scale else "x"
        net.Tanh(net.Mul(x, 3.0, name="exact"), name="y")

    data = compare(built(build, 0.1).job(), built(build, None).model(), isolate=True).report(None).data
    own = {pair["tensor"]: pair.get("own_error") for pair in data["pairs"]}
    assert (data["worst"]["tensor"], own["exact"]) == ("coarse", 0)


def test_an_approximate_gelu_does_not_take_the_blame_for_a_later_fault():
    def build(net, approximate, factor):
        x = net.Gelu(net.Sub(net.Mul("x", 1.5), 2.5), approximate=approximate, name="gelu")
        net.Mul(net.Add(net.MatMul(x, MATRIX), "x"), factor, name="wrong")

    assert first(built(build, "tanh", 1.05), built(build, "none", 1.0).model())["tensor"] == "wrong"


@pytest.mark.parametrize("fused", [True, False])
@pytest.mark.parametrize(("error", "verdict"), [(5e-7, "agrees"), (5e-6, "differs")])
def test_the_tail_of_a_gelu_has_few_digits(tmp_path, fused, error, verdict):
    net = Net(64)
    net.inputs["x"] = np.float32([*np.linspace(-5.5, -5, 60), 1, 2, 3, 4])
    if fused:
        net.Gelu("x", name="y")
    else:
        net.Mul(net.Mul("x", net.Add(net.Erf(net.Div("x", 2**0.5)), 1.0)), 0.5, name="y")
    y = np.float32([x * math.erfc(-x / 2**0.5) / 2 for x in net.inputs["x"].tolist()])
    np.savez(tmp_path / "engine.npz", y=y + np.float32(error) * (np.arange(64) == 50))
    assert compare(net.job(), tmp_path / "engine.npz").report(None).data["pairs"][-1]["verdict"] == verdict


def test_a_small_fault_is_mentioned_beside_larger_approximations():
    def build(net, approximate, factor):
        gelus = [net.Gelu(net.Sub(net.Mul("x", 1.5), shift), approximate=approximate) for shift in (2.5, 2.6)]
        net.Mul(net.Add(net.MatMul(net.Add(*gelus), MATRIX), "x"), factor, name="wrong")

    text = compare(built(build, "tanh", 1.002).job(), built(build, "none", 1.0).model()).report().text()
    assert "Check op #9 Mul 'wrong' too" in text


def test_the_repair_takes_the_epsilon_of_the_reference():
    def build(net, epsilon):
        net.LayerNormalization("x", np.ones(6), epsilon=epsilon)

    text = compare(built(build, 0.1).job(), built(build, 2e-6).model()).report().text()
    assert "If it had epsilon = 2e-06" in text


def test_an_inherited_error_just_over_the_tolerance_is_not_called_a_rewritten_formula():
    def build(net, factor):
        x = net.Mul("x", factor)
        net.Sub(net.Mul(x, factor, name="over"), net.Mul(x, 1.5))

    pairs = compare(built(build, 1.0007).job(), built(build, 1.0).model()).report(None).data["pairs"]
    assert next(pair["verdict"] for pair in pairs if pair["tensor"] == "over") == "rounding"


def test_of_two_small_image_sizes_that_work_the_larger_is_taken():
    net = Net(1, 3, 32, 32)
    net.Squeeze(net.MaxPool("x", kernel_shape=[32, 32], strides=[32, 32]), [2])
    proto = net.proto()
    for side in proto.graph.input[0].type.tensor_type.shape.dim[2:]:
        side.ClearField("dim_value")
    assert [each.shape for each in Job(opened(proto)).feed.values.values()] == [(1, 3, 48, 48)]


@WITH_AND_WITHOUT_NAMES
def test_a_confident_softmax_does_not_hide_a_fault_before_it(named):
    def build(net, alpha):
        logits = net.MatMul(net.HardSigmoid("x", alpha=alpha, name="wrong"), MATRIX)
        net.Softmax(net.Add(logits, np.eye(1, MATRIX.shape[1]) * 30))

    report = compare(built(build, 1 / 6).job(), named(built(build, 0.2).model())).report()
    assert (report.data["verdict"], report.data["first"]["tensor"]) == ("differ", "wrong")
    assert "the outputs still agree" in report.text()


def test_a_value_that_tips_into_the_next_step_is_no_ops_fault():
    def build(net, factor):
        net.inputs["x"][:] = 0.25
        net.Exp(net.DequantizeLinear(net.QuantizeLinear(net.Mul("x", factor), 0.5, np.int8(0)), 0.5))

    text = compare(built(build, 1.000001).job(), built(build, 0.999999).model()).report().text()
    assert "moved some values to the next quantisation step" in text


def test_eps_is_epsilon():
    op = built(lambda net: net.LayerNormalization("x", np.ones(6), epsilon=1e-6)).model().ops[0]
    assert list(unequal_attributes([op], [replace(op, attrs={"eps": 0.01})])) == ["epsilon"]


def test_drift_that_crosses_the_tolerance_and_fades_is_rounding():
    def build(net, factor):
        x = net.MatMul(net.Mul(net.Mul("x", factor), factor), MATRIX, name="product")
        net.Add(net.Mul(net.Mul(x, factor, name="over"), 0.1), "x")

    pairs = compare(built(build, 1.0004).job(), nameless(built(build, 1.0).model())).report().data["pairs"]
    assert {pair["tensor"]: pair["verdict"] for pair in pairs}["over"] == "rounding"


@WITH_AND_WITHOUT_NAMES
def test_rows_of_a_quantised_table_are_compared_as_real_values(named):
    def build(net, quantised):
        rows = net.ArgMax("x", axis=1, keepdims=0, name="rows")
        if quantised:
            table = np.rint(MATRIX / 0.05 + 128).astype(np.uint8)
            net.DequantizeLinear(net.Gather(table, rows, name="bare"), 0.05, np.uint8(128), name="found")
        else:
            net.Gather(MATRIX, rows, name="found")
        net.Tanh("found")

    data = compare(built(build, True).job(), named(built(build, False).model()), isolate=True).report().data
    assert data["first"]["tensor"] == "bare" and data["worst"]["max_abs"] <= 0.05 / 2


def test_a_shape_that_drift_has_changed_is_still_a_finding():
    def build(net, factor):
        net.NonZero(net.Greater(net.Mul(net.Mul("x", factor), factor), 1.0), name="places")

    actual, expected = built(build, 1.0008), built(build, 1.0)
    actual.inputs = expected.inputs = {"x": np.float32([[0.9995, 1.1]])}
    pairs = compare(actual.job(), expected.model()).report().data["pairs"]
    assert (pairs[-1]["tensor"], pairs[-1]["verdict"]) == ("places", "differs")


class TestDrift:
    @staticmethod
    def pair(*factors):
        def build(net, factors):
            x = "x"
            for place, factor in enumerate(factors):
                x = net.Mul(x, factor, name=f"m{place}")

        return compare(built(build, factors).job(), built(build, [1.0] * len(factors)).model(), isolate=True).report()

    def test_small_errors_that_add_up_do_not_take_the_blame_for_a_later_fault(self):
        data = self.pair(1.0004, 1.0004, 1.0004, 1.0004, 1.5).data
        assert (data["first"]["tensor"], data["worst"]["tensor"]) == ("m4", "m4")
        assert data["worst"]["error"] == pytest.approx(0.5)

    def test_they_are_a_finding_once_they_reach_the_output(self):
        report = self.pair(1.0004, 1.0004, 1.0004, 1.0004)
        assert report.data["first"]["tensor"] == "m2"
        assert "No single op is at fault" in report.text()


def test_the_mean_of_centred_values_is_only_noise():
    def build(net, turned):
        centred = net.Sub("x", net.ReduceMean("x"))
        net.Add(
            "x",
            net.ReduceMean(net.Slice(centred, [-1], [-99], [0], [-1]) if turned else centred, name="zero"),
            name="y",
        )

    assert first(built(build, True, shape=(40, 60)), built(build, False, shape=(40, 60)).model()) is None


def test_nan_on_one_side_is_an_infinite_error():
    actual, expected = built(lambda net: net.Sqrt("x", name="y")), built(lambda net: net.Abs("x", name="y"))
    assert first(actual, expected.model())["error"] == np.inf
    assert first(actual, actual.model()) is None


def test_a_reference_with_another_input_is_refused():
    expected = built(lambda net: net.Add("x", "extra"))
    expected.inputs["extra"] = noise(3)
    with pytest.raises(UsageError, match="takes the input 'extra'"):
        compare(built(lambda net: net.Tanh("x")).job(), expected.model())


def test_only_compares_what_was_computed():
    actual, expected = (built(lambda net, k: net.Mul(net.Tanh("x", name="t"), k, name="y"), k) for k in (2.0, 3.0))
    job = actual.job()
    assert compare(replace(job, only=(job.model.find_tensor("t"),)), expected.model()).first is None


def test_isolate_blames_the_op_whose_scale_is_too_wide_and_not_its_reader():
    report = compare(Job.open(f"{SAMPLES}/shapes_int8.mnn"), f"{SAMPLES}/shapes_float.mnn", isolate=True).report(24)
    assert report.data["worst"]["tensor"] == "expand3"
    assert "Channel 5 sets the scale" in report.text()


def test_the_work_of_pairing_grows_in_step_with_the_model(monkeypatch):
    from inspector.compare import pair

    def chain(fault):
        net, x = Net(8, 8), "x"
        for block in range(200):
            product = net.MatMul(x, noise(8, 8, seed=block) / 3 + fault * (block == 5), name=f"a{block}")
            x = net.Add(x, net.Mul(net.Tanh(net.Transpose(product)), 0.03))
        return net

    measured, measure = [], pair.measure
    monkeypatch.setattr(pair, "measure", lambda *arrays, **more: measured.append(1) or measure(*arrays, **more))
    comparison = compare(chain(1.0).job(), nameless(chain(0.0).model()))
    assert comparison.job.model.labels[comparison.first] == "a5"
    assert len(comparison.pairs) == 1001
    assert len(measured) < 1200


def test_half_precision_against_the_model_itself_is_drift():
    path = SAMPLES / "shapes.mnn"
    comparison = compare(Job.open(path, precision="fp16"), path)
    assert max(comparison.errors.values()) > comparison.tolerance
    assert comparison.first is None or comparison.drift
    assert np.isfinite(list(comparison.errors.values())).all()


def test_an_approximate_gelu_is_said_to_be_one():
    def gelu(approximate):
        net = built(lambda net: net.Gelu("x", approximate=approximate))
        return net, opened(make_model(net.nodes, net.inputs, ["gelu0"], opset=20))

    (net, model), (_, reference) = gelu("tanh"), gelu("none")
    assert (
        "GELU in its tanh form"
        in compare(replace(net.job("x"), model=model), reference, tolerance=1e-5).report().text()
    )
