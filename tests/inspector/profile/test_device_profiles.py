import json

import numpy as np
import pytest
from pytest import approx

from tests.inspector.profile.device_logs import benchmark_log, run_order, time_profile, trace
from tests.models import looping, residual
from tests.oracles.onnx import make_model, node, save
from tests.oracles.tflite import Builder, options

STRIPES = [
    ("QUANTIZE", 1, 1, "[image_int8]:0"),
    ("DEPTHWISE_CONV_2D", 2, 1, "[blurred]:1"),
    ("CONV_2D", 7, 1, "[edges]:2"),
]
SHAPES = [
    ("stem.conv", "Convolution", 2),
    ("stem.conv_raster_0", "Raster", 1),
    ("shrink2.conv", "ConvolutionDepthwise [ DT_INT8 ] ", 3),
    ("shrink2.conv_raster_0", "Raster", 4),
]
RESIDUAL = [("dense", "MatMul", 0, 0, 40), ("block/relu", "Relu", 1, 40, 10), ("Tanh_3", "Tanh", 3, 50, 30)]


@pytest.fixture
def run(opscope, tmp_path):
    def answer(model, text, *flags):
        (path := tmp_path / "times.txt").write_bytes(text.encode())
        return opscope("profile", model, path, *flags)

    return answer


@pytest.fixture
def read(run):
    def answer(model, text, *flags):
        status, out, err = run(model, text, "--json", *flags)
        assert status == 0, err
        data = json.loads(out)
        assert sum(each["seconds"] for each in data["ops"]) == approx(data["total_seconds"])
        return data

    return answer


def times(data):
    """The milliseconds and the op of each node, slowest first."""
    return [(round(each["seconds"] * 1000, 3), each["op"] and each["op"]["index"]) for each in data["ops"]]


def in_logcat(text, tag="tflite  "):
    return "".join(f"05-31 10:31:13.022 21767 21767 I {tag}: {line}\r\n" for line in text.splitlines())


@pytest.mark.parametrize(
    "saved",
    [str, str.expandtabs, lambda text: "\ufeff" + text, lambda text: in_logcat(text.replace("\t", "\t\n"), "MNNJNI  ")],
)
def test_a_raster_from_time_profile_counts_towards_its_cause(read, saved):
    data = read("sample:shapes.mnn", saved(time_profile(SHAPES)))
    assert [(each["name"], each["seconds"]) for each in data["ops"]][:2] == [
        ("shrink2.conv_raster_0", 4e-3),
        ("shrink2.conv", 3e-3),
    ]
    raster = data["ops"][0]
    assert (raster["op"]["type"], raster["raster"]["route"]) == ("Slice", "unpack+copy+pack")
    assert data["ops"][1]["type"] == "ConvolutionDepthwise"
    assert data["total_seconds"] == approx(0.01)
    assert data["measured"] == "on the device that wrote times.txt, by MNN (model=shapes.mnn, backend=cpu, threads=4)"


def test_a_raster_that_the_plan_lacks_gets_no_cause(read):
    data = read(
        "sample:shapes.mnn", time_profile([*SHAPES, ("shrink2.conv_raster_1", "Raster", 5), ("new", "Copy", 6)])
    )
    assert times(data)[:3] == [(6, None), (5, 13), (4, 13)]
    assert [each["raster"] for each in data["ops"][:3]] == [None] * 3
    assert data["unattributed_seconds"] == approx(0.006)
    assert "planned 2 of the Rasters differently" in data["notes"][0]


def test_a_profile_at_another_size_says_so(read):
    text = time_profile(SHAPES).replace("inputDims: ", "inputDims: 1 3 96 96 ")
    assert "--shape 1x3x96x96" in read("sample:shapes.mnn", text)["notes"][0]


@pytest.mark.parametrize("saved", [str, str.expandtabs, in_logcat, lambda text: text.replace(" ", "\xa0")])
@pytest.mark.parametrize("layout", [{}, {"csv": True}, {"start": True}, {"csv": True, "start": True}])
def test_only_the_regular_runs_of_the_benchmark_count(read, layout, saved):
    data = read("sample:stripes.tflite", saved(benchmark_log(run_order(STRIPES, **layout))))
    assert times(data) == [(7, 2), (2, 1), (1, 0)]
    assert (data["whole_run_seconds"], data["adds_up"]) == (approx(0.0102), True)


def test_a_pasted_table_without_numbers_of_nodes(read):
    table = run_order([(*row[:3], row[3][:-2]) for row in STRIPES], start=True).partition("\n\n")[0]
    assert times(read("sample:stripes.tflite", table)) == [(7, 2), (2, 1), (1, 0)]


@pytest.mark.parametrize("csv", [False, True])
def test_a_delegate_s_time_is_not_divided_among_its_ops(read, csv):
    kind = "Convolution (NHWC, QC8) IGEMM"
    rows = [STRIPES[0], ("TfLiteGpuDelegateV2", 5, 1, "[pooled]:8"), (kind, 2, 2, f"Delegate/{kind}:1")]
    inside = run_order([("DelegateOpInvoke", 4.5, 1, "Delegate/convolution_2d:1")], csv=csv)
    data = read("sample:stripes.tflite", benchmark_log(run_order(rows, csv=csv), "Delegate internal: ", inside))
    assert times(data) == [(5, None), (4, None), (1, 0)]
    assert [op["index"] for op in data["ops"][0]["source_ops"]] == [1, 2, 3]
    assert data["types"][1]["name"] == kind
    assert "--use_xnnpack=false" in data["notes"][0]


def test_the_body_of_a_while_is_counted_once(read, tmp_path):
    net, zero = Builder(), np.array(0, np.int32)
    cond, body = Builder(net), Builder(net)
    cond.op("LESS", cond.input(zero), 3, out=bool)
    body.op("ADD", body.input(zero), 1, out=np.int32, options=options("Add"))
    net.op("WHILE", net.input(zero), out=np.int32, options=options("While", condSubgraphIndex=1, bodySubgraphIndex=2))
    (path := tmp_path / "loop.tflite").write_bytes(net.to_bytes())
    name = "Subgraph (index: 2, name: graph2) "
    main = ["Primary graph (name: graph0) profile:", run_order([("WHILE", 10, 1, "[g0t1]:0")])]
    inner = [f"{name}profile:", run_order([("ADD", 4, 3.5, "[g2t2]:0")], runs=25, prefix=name)]  # in half of the runs
    data = read(path, benchmark_log(*main, *inner))
    assert [(each["type"], each["seconds"]) for each in data["ops"]] == [("ADD", approx(7e-3)), ("WHILE", approx(3e-3))]


def test_onnxruntime_s_first_run_is_left_out(read, tmp_path):
    def scaled(factor):
        return [(*each[:3], each[3] * factor, each[4] * factor) for each in RESIDUAL]

    data = read(residual(tmp_path), trace(scaled(100), scaled(1), scaled(3)))
    assert times(data) == [(0.08, 0), (0.06, 3), (0.02, 1)]
    assert data["method"] == "the mean of 2 runs after the first"


def test_the_body_of_a_loop_is_counted_once(read, tmp_path):
    body = [
        (f"{kind}_{at}", kind, at, start + 20 * at, 15) for start in (5, 45) for at, kind in enumerate(["Add", "Mul"])
    ]
    data = read(looping(tmp_path), trace([("loop", "Loop", 0, 0, 100), *body, ("Neg_1", "Neg", 1, 100, 7)]))
    found = {each["op"]["type"]: round(each["seconds"] * 1e6) for each in data["ops"]}
    assert found == {"Loop": 40, "Add": 30, "Mul": 30, "Neg": 7}


def test_names_that_onnxruntime_made_up(read, tmp_path):
    nodes = [node("Transpose", "x", "t", name="Transpose"), node("MatMul", "t t", "m", name="mm")]
    nodes += [node("Conv", "m w", "c", name="conv"), node("Relu", "c", "y")]
    ones = np.ones((1, 1, 1, 1), np.float32)
    path = save(make_model(nodes, {"x": ones}, "y", {"w": ones}), tmp_path / "net.onnx")
    ran = [("Transpose_token_3", "Transpose", 7, 0, 30), ("fused mm/MatMulAddFusion", "FusedGemm", 8, 30, 20)]
    data = read(path, trace([*ran, ("y_nchwc", "Conv", 9, 50, 10)]))
    assert times(data) == [(0.03, None), (0.02, 1), (0.01, 2)]
    assert [op["type"] for op in data["ops"][2]["source_ops"]] == ["Conv", "Relu"]


def test_the_answer_says_when_the_times_do_not_add_up(run, tmp_path):
    _, out, _ = run(residual(tmp_path), trace([*RESIDUAL[:2], ("Mystery", "Mystery", 9, 150, 50)]))
    assert "The nodes add up to 50% less than a whole run" in out
    assert "50 µs (50%) cannot be attributed" in out


@pytest.mark.parametrize(
    ("children", "rows"),
    [(2, ["10 µs 1 body.0", "10 µs 1 body.1"]), (11, ["110 µs 11 body"])],
)
def test_a_module_is_split_if_its_children_fit(run, tmp_path, children, rows):
    names = [*(f"/body/body.{at}/Neg" for at in range(children)), "/head/Neg"]
    nodes = [node("Neg", f"t{at}", f"t{at + 1}", name=name) for at, name in enumerate(names)]
    path = save(make_model(nodes, {"t0": np.ones(1, np.float32)}, f"t{len(names)}"), tmp_path / "net.onnx")
    _, out, _ = run(path, trace([(name, "Neg", at, 10 * at, 10) for at, name in enumerate(names)]))
    table = out.partition("By module\n")[2].partition("\n\n")[0].splitlines()[1:]
    assert [" ".join(word for word in line.split() if "%" not in word) for line in table] == [*rows, "10 µs 1 head"]


def without(text, word):
    return "\n".join(line for line in text.splitlines() if word not in line)


@pytest.mark.parametrize(
    ("model", "text", "message"),
    [
        ("shapes.mnn", "\n", "it is empty"),
        ("shapes.mnn", '{"a": 1}', "it is not the JSON of onnxruntime's profiler"),
        ("shapes.mnn", without(time_profile(SHAPES), "stem.conv_raster_0"), "add up to 90.0%, so some are missing"),
        ("shapes.mnn", time_profile(SHAPES) * 2, "holds 2 profiles"),
        ("shapes.mnn", time_profile([("other", "Convolution", 1)]), "does not seem to be a profile of shapes.mnn"),
        ("shapes.onnx", time_profile(SHAPES), "is a profile from MNN"),
        ("stripes.tflite", without(run_order(STRIPES), "edges"), "add up to 30.0%"),
        ("stripes.tflite", run_order(STRIPES).replace("7.000", "seven"), "line 5 is not a row"),
        ("stripes.tflite", without(benchmark_log(), "Regular"), "it ends before"),
        ("stripes.tflite", benchmark_log(run_order(STRIPES)) * 2, "holds 2 profiles"),
        ("stripes.tflite", run_order([("CONV_2D", 1, 1, "[other]:2")]), "does not seem to be a profile"),
        ("shapes.onnx", trace(RESIDUAL)[:-9], "it is not JSON at line"),
        ("shapes.onnx", trace(RESIDUAL).replace('"dur": 40', '"dur": -4'), "'-4' as its 'dur'"),
        ("stripes.tflite", run_order(STRIPES).replace("avg=10000", "avg=1e999"), "not a finite number"),
        ("shapes.onnx", trace([(f"l{at}", "Loop", 0, at, 999 - 2 * at) for at in range(99)]), "more than 64 deep"),
        ("shapes.onnx", trace(), "no finished run"),
        ("shapes.onnx", '{"dur": 1}', "not a list of events"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_profile_that_cannot_be_trusted_is_refused(run, model, text, message):
    status, out, err = run(f"sample:{model}", text)
    assert (status, out) == (2, "")
    assert message in err
