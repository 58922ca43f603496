"""Each rule of pairing, on a pair of graphs that needs it."""

from dataclasses import replace

import numpy as np
import pytest

from inspector.compare.diff import compare
from inspector.compare.match.structure import structural_pairs
from inspector.compare.pair import Basis, Sides
from inspector.compare.run_comparison import Settings, compare_run
from inspector.name_matching import match_names
from inspector.references.base import Claim, ReferenceRun, Trust
from runtime.load import load
from runtime.record import RunRecord, record_run
from runtime.value import Quantization, Value
from tests.inspector.compare.comparing import MATRIX, OTHER, built, dumped, first, partners
from tests.inspector.compare.mutations import nameless
from tests.inspector.compare.networks import Net
from tests.oracles.onnx import noise, save

STALE = MATRIX * (1 + 0.02 * noise(6, 6, seed=9))


def renamed(net):
    """Every tensor gets another name that still tells which it is."""
    for op in net.nodes:
        op.input[:] = [name if name in net.constants or name == "x" else f"ref.{name}" for name in op.input]
        op.output[:] = [f"ref.{name}" for name in op.output]
    return net.model()


def unfused(net, matrix=MATRIX):
    net.MatMul(
        net.Add(net.Mul(net.MatMul("x", matrix, name="product"), 1.5, name="scaled"), 0.5, name="shifted"), OTHER
    )


def fused(net, matrix):
    net.MatMul(net.Gemm("x", matrix * 1.5, np.full(6, 0.5), name="product"), OTHER)


def test_a_value_that_agrees_outweighs_a_name():
    assert partners(built(fused, MATRIX), built(unfused).model())["product"] == "shifted"


def test_a_clearly_nearer_value_outweighs_a_name():
    assert partners(built(fused, STALE), built(unfused).model())["product"] == "shifted"


def test_a_name_outweighs_a_slightly_nearer_value():
    def reference(net):
        net.Tanh(net.Add(net.MatMul("x", MATRIX, name="product"), 0.001, name="shifted"))

    model = built(lambda net: net.Tanh(net.Gemm("x", STALE, np.full(6, 0.02), name="product")))
    assert partners(model, built(reference).model())["product"] == "product"


def test_an_unrelated_value_goes_to_the_tensor_of_its_name():
    def build(net, first_branch):
        net.Sub(net.MatMul(net.Tanh("x"), MATRIX, name="a"), first_branch(net))

    model = built(build, lambda net: net.Softmax(net.Neg("x"), name="b"))
    reference = built(build, lambda net: net.MatMul("x", OTHER, name="b"))
    assert partners(model, reference.model())["b"] == "b"


def test_an_unrelated_value_goes_to_the_end_of_what_its_op_folded():
    assert partners(built(fused, noise(6, 6, seed=7)), renamed(built(unfused)))["product"] == "ref.shifted"


def test_an_unrelated_value_goes_to_the_same_kind_of_op():
    def reference(net):
        net.Concat(net.Softmax("x", name="other"), net.MatMul("x", MATRIX, name="product"), axis=0)

    def model(net):
        net.Concat(net.Gemm("x", OTHER, np.ones(6), name="product"), net.Softmax("x", axis=0), axis=0)

    assert partners(built(model), renamed(built(reference)))["product"] == "ref.product"


def test_a_related_value_is_paired_whatever_op_made_it():
    mean = np.full((6, 1), 1.3 / 6)
    model = built(lambda net: net.Tanh(net.MatMul("x", mean, name="mean")), shape=(40, 6))
    reference = built(lambda net: net.Tanh(net.ReduceMean("x", axes=[1], name="mean")), shape=(40, 6))
    assert partners(model, renamed(reference))["mean"] == "ref.mean"


def test_the_last_part_of_a_split_op_takes_over():
    found = partners(built(unfused, STALE), renamed(built(fused, MATRIX)))
    assert found["shifted"] == "ref.product" and "product" not in found


def test_a_quantised_tensor_is_paired_with_what_its_range_stands_for():
    def quantised(net):
        steps = net.QuantizeLinear(net.MatMul("x", STALE, name="relu"), 0.05, np.uint8(0), name="steps")
        net.MatMul(net.DequantizeLinear(steps, 0.05, np.uint8(0)), OTHER)

    reference = built(lambda net: net.MatMul(net.Relu(net.MatMul("x", MATRIX, name="product"), name="relu"), OTHER))
    found = partners(built(quantised), reference.model())
    assert (found["relu"], found["steps"]) == ("product", "relu")


def test_a_quantised_tensor_shares_the_partner_of_its_source():
    def quantised(net):
        steps = net.QuantizeLinear(net.Tanh("x"), 0.05, np.int8(0), name="steps")
        net.MatMul(net.DequantizeLinear(steps, 0.05, np.int8(0)), OTHER)

    reference = built(lambda net: net.MatMul(net.Tanh("x", name="tanh"), OTHER))
    assert partners(built(quantised), renamed(reference))["steps"] == "ref.tanh"


def test_a_tensor_that_repeats_an_earlier_one_does_not_take_its_partner():
    def build(net, factor):
        x = net.Add(net.Tanh("x"), net.MatMul(net.Sigmoid("x"), MATRIX * factor, name="lost"), name="sum")
        net.MatMul(net.Sigmoid(x), OTHER)

    found = partners(built(build, 0), renamed(built(build, 1)))
    assert (found["lost"], found["sum"]) == ("ref.lost", "ref.sum")


def test_a_step_of_another_formula_is_not_blamed_for_a_later_fault():
    def model(net):
        net.MatMul(net.Tanh(net.MatMul(net.Mul("x", 0.5, name="step"), MATRIX)), STALE, name="y")

    def reference(net):
        net.MatMul(net.Tanh(net.MatMul(net.Mul("x", 2.0, name="step"), MATRIX / 4)), MATRIX, name="y")

    assert first(built(model), built(reference).model())["tensor"] == "y"


def test_an_unfolded_batch_norm_with_quantised_weights_raises_no_alarm():
    filters, (scale, bias, mean) = noise(4, 3, 3, 3), 1 + noise(3, 4) / 3

    def model(net):
        x = net.Conv("x", np.rint(filters * 40) / 40, name="conv")
        net.Relu(net.BatchNormalization(x, scale, bias, mean, np.ones(4), epsilon=0.0))

    def reference(net):
        net.Relu(net.Conv("x", filters * scale[:, None, None, None], bias - mean * scale, name="conv"))

    nets = (built(each, shape=(1, 3, 8, 8)) for each in (model, reference))
    assert compare(next(nets).job(), next(nets).model(), tolerance=0.02).agrees


def test_outputs_are_paired_by_value_before_order():
    def build(net):
        net.Tanh("x", name="a"), net.Sigmoid("x", name="b")

    assert compare(built(build).job("a", "b"), nameless(built(build).model("b", "a"))).agrees


def test_outputs_that_differ_go_to_the_nearest():
    def build(net, matrix):
        net.MatMul("x", matrix, name="a"), net.MatMul("x", OTHER * matrix[0, 0], name="b")

    reference = built(build, MATRIX)
    renamed(reference)
    pairs = compare(built(build, STALE).job("a", "b"), reference.model("ref.b", "ref.a")).report().data["pairs"]
    assert [pair["reference"] for pair in pairs[1:]] == ["ref.a", "ref.b"]


def test_an_output_in_another_order_differs_from_a_nameless_dump(tmp_path):
    reference = dumped(built(lambda net: net.Tanh("x", name="y"), shape=(6, 6)), tmp_path, {"y": "logits"})
    assert compare(built(lambda net: net.Transpose(net.Tanh("x")), shape=(6, 6)).job(), reference).exit_status == 1


def test_a_module_name_stands_for_the_last_op_in_it(tmp_path):
    def build(net, matrix):
        x = net.MatMul(net.Neg("x", name="/stem/Neg"), matrix, name="/layer1/layer1.0/fc/MatMul")
        net.Tanh(net.Add(x, noise(6), name="/layer1/layer1.0/fc/Add"), name="/act/Tanh")

    # The same op's result comes last, so the order of the dump is of no help.
    reference = dumped(built(build, MATRIX), tmp_path, {"/act/Tanh": "act", "/layer1/layer1.0/fc/Add": "layer1.0.fc"})
    net = built(build, OTHER)
    pairs = (
        compare(replace(net.job(), model=load(save(net.proto(), tmp_path / "net.onnx"))), reference)
        .report()
        .data["pairs"]
    )
    assert [(pair["tensor"], pair["reference"], pair["paired_by"]) for pair in pairs[:1]] == [
        ("/layer1/layer1.0/fc/Add", "layer1.0.fc", "name")
    ]


def test_names_match_without_what_converters_add():
    assert match_names({0: ["serving_default_b:0"], 1: ["serving_default_a:0"]}, {5: ["a"], 6: ["b"]}) == {0: 6, 1: 5}


def test_raw_integers_take_the_other_sides_scale():
    steps, quant = np.arange(-8, 8, dtype=np.int8), Quantization(np.float32([0.5]), np.array([3]), -128, 127)
    quantised = RunRecord(["q"], {0: Value.of(steps).with_quant(quant)})
    for raw in (steps, (steps.astype(int) + 128).astype(np.uint8)):
        plain = RunRecord(["raw"], {0: Value.of(raw)})
        assert Sides(plain, quantised, 1e-3).strictly(0, 0, Basis.NAME).agrees
        assert Sides(quantised, plain, 1e-3).strictly(0, 0, Basis.NAME).agrees


def test_many_outputs_that_differ_are_paired_with_work_in_proportion(monkeypatch):
    def heads(count, factor):
        net = Net(4, 6)
        return net, [net.MatMul("x", noise(6, 6, seed=each) * factor) for each in range(count)]

    calls, likeness = [], Sides.likeness
    monkeypatch.setattr(Sides, "likeness", lambda *arguments: calls.append(1) or likeness(*arguments))
    (net, outputs), (reference, _) = heads(200, 1.005), heads(200, 1)
    assert compare(net.job(*outputs), nameless(reference.model(*outputs))).exit_status == 1
    assert len(calls) < 3 * 200


def test_nothing_is_folded_past_a_tensor_with_two_readers():
    def reference(net):
        x = net.MatMul("x", MATRIX, name="product")
        net.Tanh(net.Add(net.Mul(x, noise(6)), net.Mul(x, noise(6, seed=3))))

    model = built(lambda net: net.Tanh(net.Gemm("x", OTHER, np.ones(6), name="product")))
    assert partners(model, renamed(built(reference)))["product"] == "ref.product"


def test_padding_may_be_an_op_on_one_side_and_an_attribute_on_the_other():
    def reference(net):
        net.Softmax(net.Conv(net.Pad("x", [0, 0, 1, 1] * 2, mode="edge"), noise(2, 2, 3, 3), name="conv"))

    model = built(lambda net: net.Softmax(net.conv("x", 2, 2, name="conv")), shape=(1, 2, 5, 5))
    assert partners(model, renamed(built(reference, shape=(1, 2, 5, 5))))["conv"] == "ref.conv"


@pytest.mark.parametrize("is_output_wrong", [False, True])
def test_a_step_inside_the_engine_counts_only_if_something_wrong_follows(is_output_wrong):
    net = built(lambda net: net.MatMul(net.Tanh("x", name="split"), MATRIX, name="y"))
    job, step = net.job(), noise(4, 6, seed=3)
    output = (step if is_output_wrong else np.tanh(net.inputs["x"])) @ MATRIX
    record = RunRecord(["step", "y"], {0: Value.of(step), 1: Value.of(output)}, {0: (), 1: ()})
    split, y = map(job.model.find_tensor, ("split", "y"))
    reference = ReferenceRun(record, {0: Claim(split, Trust.GUESS), 1: Claim(y, Trust.CERTAIN)})
    wrong = compare_run(job, reference, Settings(1e-3, lambda: None, 1 << 20)).wrong
    assert (wrong and wrong.tensor) == (split if is_output_wrong else None)


def test_a_copy_of_a_tensor_that_differs_is_paired_too():
    model = built(lambda net: net.Tanh(net.Reshape(net.MatMul("x", STALE, name="product"), [2, 12], name="copy")))
    reference = built(lambda net: net.Tanh(net.MatMul("x", MATRIX, name="product")))
    assert partners(model, renamed(reference))["copy"] == "ref.product"


def test_a_constant_array_is_not_paired_by_its_value():
    model = built(lambda net: net.Add(net.Mul(net.Tanh("x"), 0.0, name="zeros"), "x"))
    reference = built(lambda net: net.Add(net.Relu(net.Neg(net.Abs("x"))), "x"))
    pairs = compare(model.job(), renamed(reference)).report().data["pairs"]
    assert ("zeros", "value") not in [(pair["tensor"], pair["paired_by"]) for pair in pairs]


def test_an_output_is_not_paired_with_one_that_a_name_has_taken():
    model = built(lambda net: (net.Tanh("x", name="a"), net.Tanh("x", name="b")))
    reference = built(lambda net: (net.Tanh("x", name="a"), net.Sigmoid("x", name="c")))
    assert compare(model.job("a", "b"), reference.model("a", "c")).report().data["first"]["reference"] == "c"


@pytest.mark.parametrize(("to", "size", "by_value"), [(1, 3, False), (1, 4, True), (7, 31, False), (7, 32, True)])
def test_a_few_elements_could_agree_by_chance(to, size, by_value):
    def build(net, doubled):
        net.Cast(net.Neg(doubled(net, net.Cast(net.Mul("x", 9.0), to=to))), to=1)

    two = np.array(2, np.float32 if to == 1 else np.int64)
    model = built(build, lambda net, x: net.Mul(x, two, name="twice"), shape=(size,))
    reference = built(build, lambda net, x: net.Add(x, x), shape=(size,))
    pairs = compare(model.job(), renamed(reference)).report().data["pairs"]
    assert (("twice", "value") in [(pair["tensor"], pair["paired_by"]) for pair in pairs]) == by_value


def noisy_then_quantised(net, name, zero_point):
    """Earlier layers of a real int8 model leave this much noise, so that values alone cannot pair a tensor."""
    product = net.MatMul("x", MATRIX + 0.6 * noise(6, 6, seed=9), name=name)
    steps = net.QuantizeLinear(product, 0.1, zero_point, name="steps")
    return net.DequantizeLinear(steps, 0.1, zero_point)


def test_an_activation_that_a_quantiser_folded_into_the_range_is_not_lost_in_noise():
    def quantised(net):
        steps = net.QuantizeLinear(net.Add(noisy_then_quantised(net, "product", np.int8(0)), 3.0, name="clipped"), 0.1)
        net.MatMul(net.DequantizeLinear(steps, 0.1), OTHER, name="y")

    def reference(net):
        net.MatMul(net.Relu(net.Add(net.MatMul("x", MATRIX, name="product"), 3.0, name="sum"), name="clipped"), OTHER)

    found = partners(built(quantised, shape=(64, 6)), built(reference, shape=(64, 6)).model())
    assert (found["steps"], found["clipped"], found["quantizelinear4"]) == ("product", "sum", "clipped")


def test_an_input_of_embeddings_is_paired_with_the_lookup_in_a_table_that_was_rounded_otherwise():
    table, tokens = noise(20, 6), np.int64([3, 1, 4, 15])
    model, reference = built(lambda net: net.MatMul(net.Tanh("x", name="inner"), OTHER)), Net(4)
    model.inputs["x"], reference.inputs["x"] = np.round(table[tokens] * 3) / 3, tokens
    reference.MatMul(reference.Tanh(reference.Gather(table, "x", name="embedded"), name="ref.inner"), OTHER)
    sides = Sides(record_run(model.job().stepper()), record_run(reference.job().stepper()), 1e-3)
    found = {
        sides.actual.labels[i]: sides.expected.labels[each.reference] for i, each in structural_pairs(sides, {}).items()
    }
    assert (found["x"], found["inner"]) == ("embedded", "ref.inner")


def test_a_bias_that_the_reference_lacks_is_not_compared_with_its_scale():
    def build(net, *bias, epsilon):
        net.LayerNormalization("x", 1 + noise(6), *bias, epsilon=epsilon)

    model = built(lambda net: build(net, np.zeros(6), epsilon=0.5))
    text = compare(model.job(), built(lambda net: build(net, epsilon=1e-5)).model()).report().text()
    assert "agrees with the reference's" in text and "differs by" not in text


def test_an_activation_does_not_take_the_partner_of_a_convolution_whose_batch_norm_is_wrong():
    filters, zeros = noise(4, 3, 3, 3), np.zeros(4)

    def model(net):
        net.Conv(net.Relu(net.Conv("x", filters * 1.3, name="conv"), name="relu"), noise(2, 4, 1, 1))

    def reference(net):
        x = net.BatchNormalization(
            net.Conv("x", filters, name="c"), np.array([-1, 2, -2, -1.5]), zeros, zeros, zeros + 1
        )
        net.Conv(net.Relu(x), noise(2, 4, 1, 1))

    nets = [built(each, shape=(1, 3, 8, 8)) for each in (model, reference)]
    assert partners(nets[0], nameless(nets[1].model())).get("relu") != f"t{nets[1].model().find_tensor('c')}"
    assert first(nets[0], nameless(nets[1].model()))["tensor"] == "conv"
