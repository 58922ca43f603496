"""The real engines. No test here depends on how long anything takes."""

import json

import numpy as np
import onnxruntime
import pytest

from inspector.profile.measure import _plain_run
from inspector.references.base import Producer
from tests.models import with_unknown_op
from tests.oracles.onnx import make_model, node, noise, save


def measured(opscope, *arguments):
    status, out, err = opscope("profile", *arguments, "--repeats", 2, "--json")
    assert status == 0, err
    data = json.loads(out)
    assert data["measured"].startswith(f"on this machine, by {data['engine']} ")
    assert data["whole_run_seconds"] > 0
    for table in ("ops", "types"):
        assert sum(each["seconds"] for each in data[table]) == pytest.approx(data["total_seconds"])
    return data


def test_every_command_of_mnn_is_found_in_the_plan(opscope):
    data = measured(opscope, "sample:shapes.mnn")
    assert (data["engine"], len(data["ops"]), data["unattributed_seconds"]) == ("MNN", 26, 0)
    rasters = {each["name"]: each for each in data["ops"] if each["raster"]}
    assert len(rasters) == 7
    assert rasters["shrink2.conv_raster_0"]["op"]["type"] == "Slice"


@pytest.fixture
def fusable(tmp_path):
    """onnxruntime makes one node with a new name of the GELU, and two nameless ones of the HardSwish."""
    steps = [("MatMul", "x w"), ("Div", "t0 root"), ("Erf", "t1"), ("Add", "t2 one"), ("Mul", "t0 t3")]
    steps += [("Mul", "t4 half"), ("HardSwish", "t5")]
    nodes = [node(kind, inputs, f"t{at}") for at, (kind, inputs) in enumerate(steps)]
    constants = {"w": noise(8, 8), "root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
    return save(make_model(nodes, {"x": noise(2, 8)}, "t6", constants), tmp_path / "fusable.onnx")


def ops_by_type(data):
    return {each["type"]: each["op"] and (each["op"]["index"], len(each["source_ops"])) for each in data["ops"]}


def test_fused_and_expanded_nodes_are_traced_through_the_optimised_graph(opscope, fusable):
    found = ops_by_type(measured(opscope, fusable))
    assert (found["MatMul"], found["Gelu"]) == ((0, 1), (5, 5))
    assert {op for kind, (op, _) in found.items() if kind not in ("MatMul", "Gelu")} == {6}


def test_a_profile_from_onnxruntime_itself_with_and_without_its_graph(opscope, fusable, tmp_path):
    options, graph = onnxruntime.SessionOptions(), tmp_path / "optimised.onnx"
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "profile")
    options.optimized_model_filepath, options.log_severity_level = str(graph), 3
    session = onnxruntime.InferenceSession(fusable, options, providers=["CPUExecutionProvider"])
    session.run(None, {"x": noise(2, 8)})
    path = session.end_profiling()
    helped = json.loads(opscope("profile", fusable, path, "--optimized", graph, "--json")[1])
    assert ops_by_type(helped)["Gelu"] == (5, 5)
    alone = json.loads(opscope("profile", fusable, path, "--json")[1])
    assert (ops_by_type(alone)["MatMul"], ops_by_type(alone)["Gelu"]) == ((0, 1), None)
    assert alone["total_seconds"] == helped["total_seconds"]


def test_modules_hold_the_times_of_their_ops(opscope):
    data = measured(opscope, "sample:vit.onnx")
    layer = next(each for each in data["modules"] if each["name"] == "layers.1")
    inside = [each for each in data["ops"] if f"{each['module']}.".startswith("layers.1.")]
    assert (layer["nodes"], layer["seconds"]) == (len(inside), pytest.approx(sum(each["seconds"] for each in inside)))


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["sample:stripes.tflite"], "--enable_op_profiling=true"),
        (["sample:shapes_lite.ms"], "--timeProfiling=true"),
        (["sample:packed.mge"], "load_and_run"),
        (["sample:shapes.mnn", "-E", "api=module"], "Module API"),
        (["sample:shapes.mnn", "--precision", "fp16"], "its own arithmetic"),
    ],
)
def test_what_cannot_be_timed_says_what_to_do(opscope, arguments, advice):
    status, out, err = opscope("profile", *arguments)
    assert (status, out) == (2, "")
    assert advice in err


@pytest.mark.parametrize(
    ("cpus", "threads", "seconds", "notes"), [([2, 3], "1", 2, 0), ([1, 1.2], "1", 1, 1), ([1, 1.2], "4", 2, 1)]
)
def test_on_a_busy_machine_one_thread_s_plain_run_is_its_cpu_time(cpus, threads, seconds, notes):
    plain, said = _plain_run([2, 3], cpus, Producer("MNN", "3", "cpu", {"threads": threads}))
    assert (plain, len(said)) == (seconds, notes)


def test_an_engine_that_refuses_the_model_is_a_finding(opscope, tmp_path):
    status, out, _ = opscope("profile", with_unknown_op(tmp_path))
    assert status == 1
    assert "onnxruntime refused to run it" in out
