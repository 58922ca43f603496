"""Reports that speak of modules, op versions and known engine bugs."""

import json
import re
from dataclasses import replace

from click.testing import CliRunner

from inspector.analysis.memory import memory_report
from inspector.analysis.moves import moves_report
from inspector.analysis.plan import plan_report
from inspector.analysis.summary import summary
from inspector.cli.dump import dump
from inspector.job import Job
from runtime.formats.format import EngineBug
from runtime.formats.registry import FORMATS
from runtime.graph.scopes import with_scopes
from runtime.planning import make_plan
from samples import FOLDER
from tests.runtime.plan.nets import Net

VIT = FOLDER / "vit.onnx"


def test_info_gives_modules_and_source_lines():
    report = summary(Job.open(VIT), detailed=True)
    softmax = next(op for op in json.loads(report.json())["ops"] if op["type"] == "Softmax")
    line = (FOLDER / "vit.py").read_text().splitlines()[softmax["source"]["line"] - 1]
    assert (softmax["scope"], softmax["source"]["file"]) == (["layers", "0", "attention"], "vit.py")
    assert "softmax" in line and "layers.0–3" in report.text()


def test_info_gives_op_versions():
    job = Job.open(FOLDER / "stripes.tflite")
    model = replace(job.model, ops=tuple(replace(op, version=7) if op.type == "MEAN" else op for op in job.model.ops))
    assert re.search(r"MEAN +7$", summary(replace(job, model=model), detailed=False).text(), re.MULTILINE)


def test_info_and_plan_describe_an_engine_bug_once(monkeypatch):
    bugs = [EngineBug(3, "It reads the mask wrongly."), EngineBug(5, "It reads the mask wrongly.")]
    monkeypatch.setitem(FORMATS, "onnx", replace(FORMATS["onnx"], engine_bugs=lambda model, values: bugs))
    job = Job.open(VIT)
    shapes = job.shapes()
    for report in (summary(job, detailed=False), plan_report(job.model, make_plan(job.model, shapes), shapes)):
        assert [line.op for line in report.lines() if "and 1 more: It reads the mask" in line.text] == [3]
        assert [bug["op"] for bug in report.data["engine_bugs"]] == [3, 5]


def test_memory_sums_repeated_layers():
    job = Job.open(VIT)
    text = memory_report(job.model, make_plan(job.model, job.shapes()), job.shapes()).text()
    flops = 4 * 2 * 36 * 24 * 24
    assert re.search(rf" {round(flops / 1000)}k .* 4× MatMul +layers\.\*\.attention\.q_proj", text)


def test_moves_sum_repeated_blocks_and_each_row_names_its_raster():
    net = Net()
    x = net.input(3, 4)
    for _ in range(3):
        x = net.op("Softmax", net.permute(x, 1, 0), axis=1)
    model = net.model(format="mnn")
    names = {op.index: f"/blocks.{op.index // 2}/Transpose_output_0" for op in model.ops if not op.declares}
    model = with_scopes(replace(model, ops=tuple(replace(op, name=names.get(op.index, "")) for op in model.ops)))
    plan = make_plan(model, net.values)
    report = moves_report(model, plan)
    assert report.data["modules"] == [{"name": "blocks.*", "source_op": "Transpose", "bytes": 144, "rasters": 3}]
    rasters = {position for position, command in enumerate(plan.commands) if command.raster}
    assert {line.command for line in report.lines() if line.role == "row"} == rasters


def test_dot_has_a_cluster_for_each_module(tmp_path):
    assert CliRunner().invoke(dump, [str(VIT), "-o", str(tmp_path / "graph.dot")]).exit_code == 0
    text = (tmp_path / "graph.dot").read_text()
    attention = text[text.index('label="layers.1.attention"') : text.index('label="layers.1.mlp"')]
    assert attention.count('"Softmax') == 1 and text.count("{") == text.count("}")
    assert len(re.findall(r"^ +op\d+ \[", text, re.MULTILINE)) == len(Job.open(VIT).model.ops)
