import json
import logging
import re

import numpy as np
import onnx
import pytest
from onnxruntime import quantization

from inspector.sensitivity.layers import find_boundaries
from inspector.sensitivity.quality import Quality, class_score_outputs, quality_of
from inspector.sensitivity.ranking import rank
from runtime.execute import run
from runtime.value import Value
from tests.inspector.compare.networks import Net
from tests.oracles import mnn, tflite
from tests.oracles.onnx import noise, run_onnxruntime, save

INPUTS = [noise(4, 32, seed=seed) for seed in range(4)]


def network(weights=None):
    """Layer 2 has one vast weight for an input that is always 0, which ruins the scale of its other weights."""
    net, x = Net(4, 32), "x"
    for layer in range(4):
        matrix = noise(32, 32, seed=10 + layer) / 4
        if layer == 1:
            matrix[:, 0] = 0
        if layer == 2:
            matrix[0, 0] = 40
        name = f"/layers.{layer}/"
        x = weights(net, x, matrix, name + "fc/MatMul") if weights else net.MatMul(x, matrix, name=name + "fc/MatMul")
        x = net.Relu(x, name=name + "act/Relu") if layer < 3 else x
    return net.proto()


@pytest.fixture
def answer(opscope, tmp_path):
    save(network(), tmp_path / "float.onnx")
    (tmp_path / "data").mkdir()
    for number, x in enumerate(INPUTS):
        np.save(tmp_path / f"data/{number}.npy", x)

    def ask(model, reference="float.onnx", *options):
        arguments = [tmp_path / model, tmp_path / reference, "-i", tmp_path / "data", "--json", *options]
        status, out, err = opscope("sensitivity", *arguments)
        assert out, err
        return json.loads(out) | {"status": status}

    return ask


class Calibration(quantization.CalibrationDataReader):
    def __init__(self):
        self.feeds = ({"x": x} for x in INPUTS)

    def get_next(self):
        return next(self.feeds, None)


def kl_in_onnxruntime(model):
    def log_softmax(proto):
        logits = np.concatenate([run_onnxruntime(proto, {"x": x})[proto.graph.output[0].name] for x in INPUTS])
        return logits - np.log(np.exp(logits.astype(float)).sum(1, keepdims=True))

    want, got = log_softmax(network()), log_softmax(model)
    return (np.exp(want) * (want - got)).sum(1).mean()


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
def test_onnxruntime_regains_what_the_curve_promises(answer, tmp_path, form, caplog):
    def quantised(exclude):
        source, target = tmp_path / "float.onnx", tmp_path / "int8.onnx"
        if form == "dynamic":
            quantization.quantize_dynamic(source, target, nodes_to_exclude=exclude, reduce_range=True)
        else:
            how = {"quant_format": quantization.QuantFormat[form], "nodes_to_exclude": exclude, "reduce_range": True}
            quantization.quantize_static(source, target, Calibration(), **how)
        return onnx.load(target)

    caplog.set_level(logging.ERROR)
    before = kl_in_onnxruntime(quantised([]))
    found = answer("int8.onnx")
    assert (found["status"], found["ranking"][0]["module"]) == (1, "layers.2.fc")
    assert found["recipe"]["text"] == f"nodes_to_exclude={json.dumps(found['keep'])}"
    assert found["curve"][0]["kl"] == pytest.approx(before, rel=0.1)
    assert kl_in_onnxruntime(quantised(found["keep"])) == pytest.approx(found["curve"][1]["kl"], rel=0.3)
    assert found["curve"][1]["kl"] < before / 10


def test_every_reader_of_a_badly_rounded_tensor_is_kept(answer, tmp_path):
    """onnxruntime rounds a tensor for all its readers if any of them is quantised."""
    net, loud = Net(4, 32), np.diag(np.float32([300] + [1] * 31))
    wide = net.MatMul("x", loud, name="wide")
    weights = np.linalg.inv(loud) @ noise(32, 32, seed=7)
    net.Add(net.MatMul(wide, weights, name="main"), net.MatMul(wide, weights / 1000, name="side"))
    source = save(net.proto(), tmp_path / "branches.onnx")
    quantization.quantize_static(source, tmp_path / "int8.onnx", Calibration())
    assert set(answer("int8.onnx", source)["keep"]) == {"wide", "main", "side"}


def test_a_table_of_positions_is_named_by_the_op_that_reads_it(answer, tmp_path):
    """Its rows depend only on the input's shape, so the error first shows in the Add."""
    net, table = Net(4, 32), noise(16, 32, seed=3)
    table[15, 0] = 200
    positions = net.Range(0, net.Gather(net.Shape("x"), 0), 1)
    net.MatMul(net.Add("x", net.Gather(table, positions, name="positions")), noise(32, 32, seed=4) / 4)
    source = save(net.proto(), tmp_path / "bert.onnx")
    quantization.quantize_dynamic(source, tmp_path / "int8.onnx", reduce_range=True)
    before = answer("int8.onnx", source)
    assert before["ranking"][0]["type"] == "Gather"
    quantization.quantize_dynamic(source, tmp_path / "int8.onnx", reduce_range=True, nodes_to_exclude=before["keep"])
    assert answer("int8.onnx", source)["curve"][0]["harm"] < before["curve"][0]["harm"] / 10


@pytest.mark.parametrize(("top", "is_cut_short"), [(2, True), (4, False)])
def test_a_list_that_is_cut_short_says_so(opscope, tmp_path, top, is_cut_short):
    for name, step in (("float", 1.0), ("rounded", 1.1)):
        net, x = Net(32), "x"
        for layer in range(4):
            x = net.Add(x, np.full(32, step), name=f"add{layer}")
        save(net.proto(), tmp_path / f"{name}.onnx")
    out = opscope("sensitivity", tmp_path / "rounded.onnx", tmp_path / "float.onnx", "--top", top)[1]
    assert (f"--top {2 * top} tries a longer one" in out) == is_cut_short


def four_bits(net, x, matrix, name):
    scales = np.abs(matrix).max(0) / 7 + 1e-9
    codes = (np.rint(matrix / scales) + 8).astype(np.uint8).T
    packed = (codes[:, ::2] | codes[:, 1::2] << 4)[:, None]
    return getattr(net, "com.microsoft.MatMulNBits")(x, packed, scales, K=32, N=32, block_size=32, name=name)


def test_each_layer_s_harm_is_that_of_quantising_it_alone(answer, tmp_path):
    def alone(only):
        def weights(net, x, matrix, name):
            return four_bits(net, x, matrix, name) if name == only else net.MatMul(x, matrix, name=name)

        return kl_in_onnxruntime(network(weights))

    save(network(four_bits), tmp_path / "int4.onnx")
    (tmp_path / "data/9.npy").write_bytes(b"not an array")
    found = answer("int4.onnx", "float.onnx", "--jobs", 2)
    assert (found["layers"], found["inputs"], found["unchecked"][0]["input"]) == (4, 4, "9.npy")
    assert [each["kl"] for each in found["ranking"]] == pytest.approx(
        [alone(each["op"]) for each in found["ranking"]], 0.01
    )


def test_names_overrule_a_pair_that_crosses_layers():
    net = Net(4)
    net.Relu(net.Relu("x", name="first"), name="second")
    job = net.job()
    model, values = job.model, run(job.model, job.feed.values)
    first, second = map(model.find_tensor, ("first", "second"))
    found = find_boundaries(model, values, model, values, {first: second}, lambda _: values[second].array)
    assert [(each.tensor, each.reference) for each in found] == [(first, first), (second, second)]


def test_values_overrule_a_name_that_means_another_tensor():
    net = Net(4)
    net.Add(net.Neg("x", name="first"), net.Exp("x", name="second"))
    job = net.job()
    model, values = job.model, run(job.model, job.feed.values)
    first, second = map(model.find_tensor, ("first", "second"))
    swapped = values | {first: values[second], second: values[first]}
    found = find_boundaries(model, values, model, swapped, {first: second, second: first}, lambda at: values[at].array)
    assert [(each.tensor, each.reference) for each in found[:2]] == [(second, first), (first, second)]


def test_a_model_that_is_not_quantised(answer):
    found = answer("float.onnx")
    assert (found["status"], found["ranking"], found["keep"]) == (0, [], [])


def test_mnn_weights_against_their_onnx_source(answer, tmp_path):
    mnn.convert(tmp_path / "float.onnx", tmp_path / "w.mnn", "--weightQuantBits", "4")
    found = answer("w.mnn")
    assert (found["layers"], found["ranking"][0]["type"], found["curve"][-1]["kl"]) == (4, "Convolution", 0)
    assert json.loads(found["recipe"]["text"]) == found["keep"]


def test_mnn_int8_keeps_both_sides_of_the_bad_tensor(opscope):
    found = json.loads(opscope("sensitivity", "sample:shapes_int8.mnn", "sample:shapes_float.mnn", "--json")[1])
    assert found["recipe"]["text"] == '"skip_quant_op_names": ["expand3.conv", "depth3.conv"]'


def test_tflite_patterns_select_the_kept_ops_alone(opscope, tmp_path):
    net, random = tflite.Builder(), np.random.default_rng(0)
    x = net.input(INPUTS[0])
    for layer in range(3):
        weights = random.standard_normal((32, 32), np.float32) / 4
        weights[0] *= layer != 0
        weights[0, 0] += 40 * (layer == 1)
        x = net.op("FULLY_CONNECTED", x, weights, None)
    for number, tensor in enumerate(net.graph.tensors):
        tensor.name = f"dense[{'1' * number}]"
    (tmp_path / "float.tflite").write_bytes(net.to_bytes())
    (tmp_path / "int8.tflite").write_bytes(tflite.quantized(net, np.int8, per_channel=False).to_bytes())
    np.save(tmp_path / "x.npy", INPUTS[0])
    out = opscope(
        "sensitivity", tmp_path / "int8.tflite", tmp_path / "float.tflite", "-i", tmp_path / "x.npy", "--json"
    )
    pattern = re.search(r"\('(.*)', ", json.loads(out[1])["recipe"]["text"])[1].replace("\\\\", "\\")
    scopes = [f"{net.graph.tensors[each.outputs[0]].name};" for each in net.graph.operators]
    assert [bool(re.search(pattern, scope)) for scope in scopes] == [False, True, False]


def test_the_reference_runs_the_same_signature(opscope, tmp_path):
    for file, step in (("float.tflite", 2**-20), ("coarse.tflite", 0.5)):
        net = tflite.Builder()
        for seed, (key, graph) in enumerate({"encode": net, "decode": tflite.Builder(net)}.items()):
            weights = np.rint(noise(32, 32, seed=seed) / step) * step
            graph.op("FULLY_CONNECTED", graph.input(INPUTS[0]), weights, None)
            net.model.signatureDefs.append(tflite.table("SignatureDef", signatureKey=key, subgraphIndex=graph.index))
        (tmp_path / file).write_bytes(net.to_bytes())
    files = tmp_path / "coarse.tflite", tmp_path / "float.tflite"
    _, out, err = opscope("sensitivity", *files, "--signature", "decode", "--json")
    assert out, err
    assert json.loads(out)["keep"] == ["g1t2"]


def test_the_half_precision_list_suits_every_input(opscope, tmp_path):
    net = Net(2)
    a, b = net.Split("x", outputs=2)
    net.Add(net.Sqrt(net.Mul(a, a, name="aa"), name="a"), net.Sqrt(net.Mul(b, b, name="bb"), name="b"))
    save(net.proto(), tmp_path / "net.onnx")
    (tmp_path / "data").mkdir()
    for name, x in (("0", [300, 1]), ("1", [1, 300]), ("2", [np.nan, 1])):
        np.save(tmp_path / f"data/{name}.npy", np.float32(x))
    arguments = (tmp_path / "net.onnx", "-i", tmp_path / "data", "--precision", "fp16")
    status, out, _ = opscope("sensitivity", *arguments, "--json")
    found = json.loads(out)
    assert (status, found["keep"], found["inputs"]) == (1, ["aa", "a", "bb", "b"], 2)
    assert {each["op"] for each in found["ranking"][:4]} == set(found["keep"])
    assert opscope("sensitivity", *arguments)[1].startswith("First fault in simulated fp16: 'aa'")


@pytest.mark.parametrize("named", [True, False])
def test_searching_modules_first_finds_the_top_with_fewer_trials(named):
    harms, trials = np.random.default_rng(0).lognormal(0, 3, 400), []

    def measure(selections):
        trials.extend(selections)
        return [Quality(1, harms[list(each)].sum()) for each in selections]

    found = rank([("layers", str(index // 8), f"fc{index % 8}") if named else () for index in range(400)], measure, 5)
    assert [position for position, _ in found.layers[:5]] == np.argsort(-harms)[:5].tolist()
    assert len(trials) < 200


def test_small_scores_beside_large_boxes_count_on_their_own_scale():
    net = Net(1)
    net.Identity("x")
    exact = np.abs(noise(1, 5, 100)) * np.float32([300, 300, 300, 300, 0.3])[:, None]
    lost = exact * np.float32([1, 1, 1, 1, 0])[:, None]
    scores = class_score_outputs(net.model(), {0: Value.of(exact)})
    assert quality_of({0: Value.of(lost)}, {0: Value.of(exact)}, scores).harm > 0.01
