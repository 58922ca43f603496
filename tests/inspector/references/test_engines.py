"""The real engines as references."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
import pytest

import inspector
from inspector.compare.diff import compare
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from inspector.parallel import process_pool
from inspector.references.driver_process import DriverOptions
from inspector.references.engine_reference import ENGINES, EngineProcess, EngineReference
from runtime.metrics import measure
from runtime.record import record_run
from samples import FOLDER
from tests.inspector.compare.networks import Net, resnet
from tests.oracles import mnn, tflite
from tests.oracles.onnx import noise


@pytest.fixture(scope="module")
def mobilenet(tmp_path_factory):
    net, path = tflite.mobilenet_v2(size=32, width=0.25, classes=10), tmp_path_factory.mktemp("tflite") / "net.tflite"
    for slot, array in tflite.litert(net).items():  # XNNPACK takes a convolution only if its shapes are declared.
        net.graph.tensors[slot].shape = list(array.shape)
    path.write_bytes(net.to_bytes())
    return path, {net.graph.tensors[slot].name: array for slot, array in net.feed.items()}


def saved(net, path):
    onnx.save(net.proto(), path)
    return path


def computed_pairs(comparison):
    actual = comparison.run.sides.actual
    return {actual.labels[each] for each in comparison.pairs if each in actual.ops}


@pytest.mark.parametrize("name", ENGINES)
def test_a_folder_from_the_script_alone_gives_the_live_answer(name, mobilenet, tmp_path):
    path = mobilenet[0] if name == "tflite" else FOLDER / f"shapes.{name}"
    job = Job.open(path, InputOptions(runs=1))
    job = job.with_feed(job.feed)
    np.savez(tmp_path / "in.npz", **{job.model.labels[i]: value.array for i, value in job.feed.values.items()})
    script = tmp_path / "driver.py"
    script.write_text(ENGINES[name].path.read_text(encoding="utf-8"), encoding="utf-8")
    assert "inspector" not in script.read_text(encoding="utf-8")
    subprocess.run([sys.executable, script, path, "in.npz", "out"], cwd=tmp_path, check=True, capture_output=True)
    live, folder = compare(job, "engine"), compare(Job.open(path), tmp_path / "out")
    assert live.agrees
    assert len(computed_pairs(live)) >= 15
    assert folder.errors == live.errors
    assert str(folder.run.reference_run.producer) == str(live.run.reference_run.producer)


def test_a_model_inside_a_bundle_runs(mobilenet, tmp_path):
    with zipfile.ZipFile(tmp_path / "net.task", "w") as bundle:
        bundle.write(mobilenet[0], "net.tflite")
    assert inspector.diff(tmp_path / "net.task", "engine", mobilenet[1]).agrees


def test_onnxruntime_shows_its_optimised_graph(tmp_path):
    net = resnet()
    job = Job.open(saved(net, tmp_path / "net.onnx"), InputOptions(arrays=net.inputs))
    fused, whole = (
        computed_pairs(compare(job, EngineReference(job, DriverOptions(settings={"optimization": level}))))
        for level in ("all", "none")
    )
    assert whole == {node.output[0] for node in net.nodes}
    assert {name for name in whole if name.startswith("relu")} <= fused
    assert not any(name.startswith("conv") for name in fused)  # Each is folded with its BatchNorm.


def test_the_op_that_mnn_gets_wrong_is_named(opscope, tmp_path):
    net = Net(1, 3, 7, 6)
    net.Tanh(net.Exp(net.Mul(net.Sigmoid(net.conv("x", 3, 4)), 150.0), name="clamped"))
    model = mnn.convert(saved(net, tmp_path / "net.onnx"), tmp_path / "net.mnn")
    result = inspector.diff(
        model, "engine:mnn", net.inputs["x"], only=["clamped"], engine_options={"backend": "opencl"}
    )
    assert result.first["tensor"] == "clamped"
    assert "has no opencl back end" in result.text()
    assert "on the cpu" in result.text()


def test_mnn_falls_back_to_its_module_api_for_shapes_that_depend_on_data(tmp_path):
    net = Net(3, 5)
    net.Neg(net.NonZero(net.Relu("x")))
    proto = net.proto()
    proto.graph.output[0].type.tensor_type.elem_type = onnx.TensorProto.INT64
    onnx.save(proto, tmp_path / "net.onnx")
    result = inspector.diff(mnn.convert(tmp_path / "net.onnx", tmp_path / "net.mnn"), "engine", net.inputs)
    assert result.agrees, result
    assert "api=module" in result.text()


def test_a_refusal_is_a_finding_in_the_engines_own_words(opscope, tmp_path):
    net = Net(2, 3)
    net.Add("x", np.ones(3, np.int64))
    status, out, _ = opscope(
        "diff", saved(net, tmp_path / "net.onnx"), "engine", "--json", "--report", tmp_path / "r.md"
    )
    answer = json.loads(out)
    assert (status, answer["verdict"], answer["failure"]["kind"]) == (1, "differ", "refused")
    assert "tensor(int64)" in answer["failure"]["last_words"][-1]
    assert "tensor(int64)" in (report := (tmp_path / "r.md").read_text()) and str(tmp_path) not in report


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["engine:litert"], "Its engine is MNN"),
        (["engine:nmm"], "no engine named 'nmm'"),
        (["engine", "-E", "threads"], "KEY=VALUE"),
        (["engine", "-E", "thread=2"], "no setting 'thread'"),
        (["engine", "--python", "/no/such/python"], "Cannot run /no/such/python"),
        (["sample:shapes.onnx", "-E", "threads=2"], "is for the reference `engine`"),
        (["net.py"], "net.py:build"),
        (["absent.py:build"], "Cannot read absent.py"),
    ],
)
def test_bad_usage_is_no_finding(opscope, arguments, words):
    status, _, err = opscope("diff", "sample:shapes.mnn", *arguments)
    assert status == 2
    assert words in err


def test_the_debugger_takes_the_engine_and_its_settings():
    text = inspector.open(FOLDER / "shapes.onnx").command("diff engine -E optimization=basic").text()
    assert "agrees with onnxruntime" in text
    assert "optimization=basic" in text


def test_dump_writes_the_engines_tensors_under_the_models_names(opscope, tmp_path):
    for name, flags in (("own", ()), ("engine", ("--engine",))):
        assert opscope("dump", "sample:shapes.mnn", "--runs", "2", "-o", tmp_path / f"{name}.npz", *flags)[0] == 0
    own, engine = np.load(tmp_path / "own.npz"), np.load(tmp_path / "engine.npz")
    assert {"0/stem", "1/stem", "1/classes"} <= set(engine) <= set(own)
    assert all(np.allclose(engine[name], own[name], atol=1e-3) for name in engine)
    assert not all(np.array_equal(engine[name], own[name]) for name in engine)


def test_an_engine_runs_in_the_workers_of_an_executor():
    with process_pool(2) as executor:
        result = inspector.diff(FOLDER / "shapes.onnx", "engine", [noise(1, 3, 48, 48)] * 3, executor=executor)
    assert [run["verdict"] for run in json.loads(result.json())["runs"]] == ["agree"] * 3


def test_simulated_fp16_is_as_far_off_as_litert_s_real_one(mobilenet):
    path, arrays = mobilenet
    exact, half = (Job.open(path, InputOptions(arrays=arrays), precision=each) for each in (None, "fp16"))
    with EngineProcess(ENGINES["tflite"], DriverOptions(settings={"precision": "fp16"})) as engine:
        engine.open(exact.model)
        run = engine.run(exact.feed.values)
    if not any(value.dtype == np.float16 for value in run.record.values.values()):
        pytest.skip("XNNPACK has no fp16 kernels for this CPU.")
    real = {claim.tensor: run.record.values[entry].array.astype(np.float32) for entry, claim in run.claims.items()}
    right, simulated = (record_run(job.stepper()).values for job in (exact, half))
    inner = real.keys() - set(exact.model.inputs)
    errors = {each: measure(real[each], right[each].array).error for each in inner}
    ratios = [measure(simulated[each].array, right[each].array).error / errors[each] for each in inner]
    assert len(ratios) > 60
    assert 1e-4 < np.median(list(errors.values())) < 0.05
    assert 0.4 < np.median(ratios) < 1.5


def test_a_dump_folder_named_engine_is_still_read(opscope, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert opscope("dump", "sample:shapes.mnn", "-o", "engine")[0] == 0
    assert "agrees with engine" in opscope("diff", "sample:shapes.mnn", Path("engine"))[1]
