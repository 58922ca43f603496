"""`opscope diff` and `opscope check` on the samples, as a user runs them."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import samples
from inspector.cli import opscope
from tests.oracles import mnn

SAMPLES = Path(samples.__file__).parent


def run(command, *words):
    arguments = [
        str(SAMPLES / each if isinstance(each, str) and (SAMPLES / each).is_file() else each) for each in words
    ]
    result = CliRunner().invoke(opscope, [command, *arguments], catch_exceptions=False)
    return result.exit_code, result.stdout


def test_a_faulty_conversion_and_its_bug_report(tmp_path):
    status, text = run("diff", "shapes_faulty.mnn", "shapes.onnx", "--json", "--report", tmp_path / "bug.md")
    first = json.loads(text)["first"]
    assert (status, first["tensor"], first["ops"][0]["attributes"]["pads"]) == (1, "depth2", [0, 0, 1, 1])
    report = (tmp_path / "bug.md").read_text(encoding="utf-8")
    assert "First difference: 'depth2'" in report
    assert "weight: 12×1×3×3 float32" in report
    assert str(SAMPLES) not in report


def test_the_models_agree_and_the_app_swaps_channels(tmp_path):
    status, text = run("diff", "shapes.mnn", "shapes.onnx", "-i", "shapes.png")
    assert status == 0
    assert "The models agree" in text
    assert "expects 'image' as 1×3×48×48 float32 NCHW" in text
    np.load(SAMPLES / "shapes.input.npz")["image"][:, ::-1].tofile(tmp_path / "app.bin")
    status, text = run("diff", "shapes.mnn", "shapes.onnx", "-i", "shapes.png", "--app-input", tmp_path / "app.bin")
    assert status == 1
    assert "matches after swapping channels 0 and 2" in text


def test_a_model_agrees_with_its_own_dump(tmp_path):
    for target in ("all.npz", "folder"):
        assert run("dump", "shapes_int8.mnn", "-o", tmp_path / target)[0] == 0
        assert run("diff", "shapes_int8.mnn", tmp_path / target, "--tolerance", "0")[0] == 0


def test_the_printed_keep_options_mend_an_overflow():
    assert run("check", "overflow.mnn")[0] == 0
    status, text = run("check", "overflow.mnn", "--precision", "fp16")
    assert status == 1
    assert "First fault in simulated fp16: 'scores'" in text
    assert run("check", "overflow.mnn", *shlex.split(text.splitlines()[-1]))[0] == 0


def test_the_next_command_keeps_every_option_that_changes_the_run(opscope):
    files = "sample:shapes_faulty.mnn sample:shapes.onnx -i sample:shapes.png"
    given = f"{files} --fit letterbox --pad 0 --precision fp16 --tolerance 0.1"
    status, out, _ = opscope("diff", *given.split(), "--all")
    assert (status, out.splitlines()[-1]) == (1, f"To look at it: opscope diff {given} --tui")


@pytest.mark.parametrize("words", ["check", "diff sample:baked.mnn", "dump -o {}/a.npz", "cut --op grid -o {}/case"])
def test_a_size_that_fails_is_answered_with_one_that_works(opscope, tmp_path, words):
    command, *more = words.format(tmp_path).split()
    status, out, err = opscope(command, "sample:baked.mnn", *more, "--shape", "1x3x64x64")
    assert status == 2
    assert "--shape 1x3x48x48" in out + err


def test_no_command_is_suggested_that_would_lose_the_inputs_of_a_dump(opscope, tmp_path):
    opscope("dump", "sample:shapes.onnx", "-i", "ones", "-o", tmp_path / "run.npz")
    assert "To see what the engine" not in opscope("diff", "sample:shapes.onnx", tmp_path / "run.npz")[1]
    assert "engine -i ones" in opscope("diff", "sample:shapes.onnx", tmp_path / "run.npz", "-i", "ones")[1]


def test_the_range_of_an_input_is_said_to_be_of_one_frame(opscope):
    out = opscope("diff", "sample:stream.onnx", "sample:stream.onnx", "-i", "sample:stream.wav", "--runs", 2)[1]
    assert "; frame 0 gave it" in out


def test_a_weight_that_differs_is_said_to_be_compressed(opscope, tmp_path):
    mnn.convert(SAMPLES / "shapes.onnx", tmp_path / "w4.mnn", "--weightQuantBits", "4")
    assert "It is stored as " in opscope("diff", tmp_path / "w4.mnn", "sample:shapes.onnx")[1]
