"""Modules, source lines and engine bugs at the prompt."""

import pytest

from inspector.debugger.commands import execute
from inspector.debugger.core import Debugger
from inspector.debugger.views.attributes import key_attributes
from inspector.debugger.views.listing import Listing
from inspector.debugger.views.search import SearchIndex
from inspector.job import Job
from runtime.errors import UsageError
from runtime.load import load
from samples import FOLDER
from tests.models import debugger_for, say
from tests.oracles.onnx import make_model, node, noise, save

VIT = FOLDER / "vit.onnx"


def test_a_breakpoint_on_modules_stops_once_where_each_is_entered():
    debugger = debugger_for(VIT)
    say(debugger, "break layers.*.attention")
    entered = []
    while execute(debugger, "continue").data["reason"] == "breakpoint":
        before = debugger.model.ops[debugger.op.index - 1]
        entered.append((before.module, debugger.op.scope[:3]))
    assert entered == [(f"layers.{n}.norm1", ("layers", str(n), "attention")) for n in range(4)]


def test_a_condition_is_tested_at_every_op_of_a_module():
    debugger = debugger_for(VIT)
    say(debugger, "break layers.1 if min($out) >= 0", "continue")
    assert debugger.model.ops[debugger.focus.op].type == "Softmax"


def test_advance_and_finish_run_to_the_end_of_a_module():
    debugger = debugger_for(VIT)
    say(debugger, "advance layers.1")
    assert debugger.op.module == "layers.2.norm1"
    say(debugger, "until Softmax", "finish")
    assert (debugger.op.module, debugger.op.type) == ("layers.2", "Add")
    say(debugger, "until layers.0")
    assert debugger.op.module == "layers.0.norm1"


def test_a_source_line_is_a_place_and_is_shown_with_its_text():
    debugger = debugger_for(VIT)
    line = next(n for n, text in enumerate((FOLDER / "vit.py").read_text().splitlines(), 1) if "scores = " in text)
    assert "at 4 ops" in say(debugger, f"break vit.py:{line}")
    for text in (say(debugger, "continue", "backtrace"), say(debugger, f"info op #{debugger.op.index}")):
        assert f"layers.0.attention, vit.py:{line}" in text and "scores = query @ key" in text
    with pytest.raises(UsageError, match=r"No op comes from vit\.py:1\b"):
        say(debugger, "until vit.py:1")


def test_info_modules_sums_up_repeated_blocks():
    found = {each["name"]: each for each in execute(debugger_for(VIT), "info modules").data["modules"]}
    linears, norms = 6 * (24 * 24 + 24), 2 * 2 * 24
    assert (found["layers.0–3"]["repeats"], found["layers.0–3"]["parameters"]) == (4, 4 * (linears + norms))
    assert found["stem"]["flops"] > 2 * 24 * 24 * 8 * 27


@pytest.mark.parametrize(
    ("text", "first", "count"),
    [
        ("layers.2.attention", ("module", "layers.2.attention"), 25),
        ("2 softmax", ("Softmax", "layers.2.attention"), 1),
        ("layers.*.norm1", ("LayerNormalization", "layers.0.norm1"), 4),
        ("1x16x12x12", ("Conv", "stem.conv2"), 2),
        ("[1, 16, 12, 12]", ("Conv", "stem.conv2"), 2),
        ("#127", ("Gemm", "head"), 1),
        ("IMAGE", ("input", ""), 1),
    ],
)
def test_search(text, first, count):
    debugger = debugger_for(VIT)
    debugger.ensure_analysis()
    index = SearchIndex(debugger)
    hits = list(map(index.hit, index.search(text)))
    assert ((hits[0].kind, hits[0].module), len(hits)) == (first, count)


@pytest.mark.parametrize("name", ["shapes.mnn", "shapes.onnx", "shapes_lite.ms"])
def test_a_convolution_shows_its_window_and_stride_whatever_the_format_calls_them(name):
    model = load(FOLDER / name)
    convolution = next(op for op in model.ops if "Conv" in op.type and "Convert" not in op.type)
    assert key_attributes(model, convolution).startswith("3×3, stride 2")


def test_an_engine_bug_is_marked_and_explained(tmp_path):
    pool = node("MaxPool", "x", "y", kernel_shape=[3], dilations=[2], auto_pad="SAME_UPPER")
    path = save(make_model([pool, node("Neg", "y", "z")], {"x": noise(1, 1, 9)}, "z"), tmp_path / "pool.onnx")
    debugger = Debugger(Job.open(path))
    marked = [line for line in Listing(debugger).report().text().splitlines() if line.startswith("!")]
    assert len(marked) == 1 and "MaxPool" in marked[0]
    assert "onnxruntime" in say(debugger, "info op #0") and "onnxruntime" not in say(debugger, "info op #1")
