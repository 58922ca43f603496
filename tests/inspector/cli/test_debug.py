import json

import numpy as np
import pytest

from inspector.debugger.commands import TOPICS
from samples import FOLDER, SAMPLES
from tests.models import residual, with_unknown_op
from tests.oracles.onnx import make_model, node, noise, save

SHAPES = FOLDER / "shapes.mnn"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.path.name)
def test_every_sample_lists_and_runs(opscope, sample):
    status, out, _ = opscope(sample.path)
    assert status == 0 and "▶" in out and "OUTPUT" in out
    status, out, _ = opscope(sample.path, "--batch", "-ex", "continue")
    assert status == 0 and "The run is over." in out


def test_every_report_has_a_text_and_a_json_form(opscope):
    lines = ["until shrink2", *(f"info {topic.name}" for topic in TOPICS), "trace stem[0,1,2,3]", "backtrace"]
    arguments = [SHAPES, "--precision", "fp16", "--batch", *(word for line in lines for word in ("-ex", line))]
    status, out, _ = opscope(*arguments, "--json")
    results = json.loads(out)["results"]
    assert status == 0 and [each["command"] for each in results] == lines
    assert all(each["result"] and set(each["result"]) != {"text"} for each in results)
    assert "padding" in opscope(*arguments)[1]


def test_a_script_as_windows_saves_it(opscope, tmp_path):
    script = tmp_path / "commands.txt"
    script.write_bytes("\ufeff# look\r\n\r\nNEXT\t2\r\n  print b.shape  \r\nfrobnicate\r\n".encode())
    status, out, err = opscope(residual(tmp_path), "--batch", "-x", script)
    assert "b.shape = [2, 8]" in out
    assert status == 2 and "line 5: There is no command named 'frobnicate'" in err


def test_commands_and_scripts_run_in_the_order_given(opscope, tmp_path):
    (tmp_path / "script").write_text("print 2")
    out = opscope(residual(tmp_path), "--batch", "-ex", "print 1", "-x", tmp_path / "script", "-ex", "print 3")[1]
    assert out.splitlines() == ["1 = 1", "2 = 2", "3 = 3"]


def test_a_batch_that_ends_at_a_failed_op_exits_with_2(opscope, tmp_path):
    path = with_unknown_op(tmp_path)
    status, out, err = opscope(path, "--batch", "-ex", "continue", "-ex", "print a.size")
    assert status == 2 and "a.size = 16" in out and "Mystery" in err
    assert opscope(path, "--batch", "-ex", "continue", "-ex", "set b = a", "-ex", "continue")[0] == 0


def test_dump_holds_what_is_computed_so_far(opscope, tmp_path):
    assert opscope(residual(tmp_path), "--batch", "-ex", "next 2", "-ex", f'dump "{tmp_path / "so far.npz"}"')[0] == 0
    assert set(np.load(tmp_path / "so far.npz")) == {"x", "a", "b"}


@pytest.mark.parametrize(
    ("contents", "cause"),
    [(None, "no such file"), (b"", "empty"), (SHAPES.read_bytes()[:999], "cut short"), (b"plain words" * 9, "net.mnn")],
    ids=["missing", "empty", "cut", "foreign"],
)
def test_a_bad_file_gets_one_sentence(opscope, tmp_path, contents, cause):
    if contents is not None:
        (tmp_path / "net.mnn").write_bytes(contents)
    status, out, err = opscope("info", tmp_path / "net.mnn")
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err


def test_the_format_is_known_by_content(opscope, tmp_path):
    (tmp_path / "net.ONNX").write_bytes(SHAPES.read_bytes())
    assert json.loads(opscope("info", tmp_path / "net.ONNX", "--json")[1])["format"] == "mnn"


def test_info_leaves_a_free_dimension_unknown_until_it_is_given(opscope):
    def output_shape(*options):
        return json.loads(opscope("info", FOLDER / "transformer.mnn", "--json", *options)[1])["outputs"][0]["shape"]

    assert output_shape() == [1, None, 32]
    assert output_shape("--shape", "1x9") == [1, 9, 32]


def test_escape_codes_in_names_never_reach_the_terminal(opscope, tmp_path):
    name = "\x1b]0;owned\x07\n"
    path = save(make_model([node("Relu", "x", [name], name=name)], {"x": noise(2)}, [name]), tmp_path / "m.onnx")
    for arguments in ([path], ["info", path], ["plan", path], [path, "-ex", "c", "-ex", "info op #0", "-ex", "p nope"]):
        _, out, err = opscope(*arguments)
        assert "owned" in out and "\x1b" not in out + err and "\x07" not in out + err


@pytest.mark.parametrize("command", ["debug", "info", "plan", "dump", "check", "diff"])
def test_help_has_an_example(opscope, command):
    assert "Example" in opscope(command, "--help")[1]


def test_the_first_help_fits_eighty_columns(opscope):
    symptoms = [line for line in opscope("--help")[1].splitlines() if "  opscope" in line]
    assert len(symptoms) > 10 and max(map(len, symptoms)) <= 80


@pytest.mark.parametrize(("first", "says"), [("chek", "Did you mean 'check'"), ("a.mnn", "opscope diff a.mnn b.onnx")])
def test_a_mistyped_or_missing_command_is_recognised(opscope, first, says):
    status, _, err = opscope(first, "b.onnx")
    assert (status, says in err) == (2, True)


@pytest.mark.parametrize(("options", "overflows"), [("fp16", True), ("bf16", False), ("fp16 --keep mask", False)])
def test_an_op_says_that_its_constant_overflows(opscope, tmp_path, options, overflows):
    mask = node("Mul", ["x", "low"], ["y"], name="mask")
    path = save(make_model([mask], {"x": noise(2)}, ["y"], {"low": np.float32(-1e9)}), tmp_path / "m.onnx")
    out = opscope(path, "--precision", *options.split(), "--batch", "-ex", "info op mask")[1]
    assert ("overflows to Inf in" in out) == overflows


def test_the_shell_can_complete_subcommands(opscope, monkeypatch):
    for name, value in {"_OPSCOPE_COMPLETE": "bash_complete", "COMP_WORDS": "opscope du", "COMP_CWORD": "1"}.items():
        monkeypatch.setenv(name, value)
    assert "plain,dump" in opscope()[1].split()
