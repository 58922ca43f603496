"""Expressions and commands that fuzzing found fault with, and the fence around fuzzed commands."""

import warnings
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

from inspector.check.channels import channels_report
from runtime.errors import FileError, UsageError
from runtime.value import Quantization, Value
from samples.make.ms import writer
from tests.fuzz.targets import stays_in_the_folder
from tests.hard_input import hostile
from tests.models import debugger_for, residual, say
from tests.oracles import tflite
from tests.runtime.formats.mnn import nets


@pytest.mark.parametrize("text", ["zeros(-1)", "ones(1048576, 1048576)", "x, 1"])
def test_an_impossible_array_is_refused_in_a_sentence(tmp_path, text):
    with pytest.raises(UsageError, match=r"^Cannot evaluate .*\.$"):
        say(debugger_for(residual(tmp_path)), f"print {text}")


@pytest.mark.parametrize("text", ["[x, x, x]", "x, x, x", "max(((x, x), (x, x)))"])
def test_repeating_a_tensor_counts_against_the_limit(tmp_path, monkeypatch, text):
    debugger = debugger_for(residual(tmp_path))
    monkeypatch.setattr("runtime.primitives.core.MAX_ELEMENTS", 40)
    with pytest.raises(UsageError, match="over the limit"):
        say(debugger, f"print {text}")


@pytest.fixture
def unreal(tmp_path):
    """Tensors `words` and `waves` hold strings and complex numbers."""
    net = tflite.Builder()
    net.op("RELU", net.input(hostile.X))
    words = net.tensor("STRING", (8,), name="words")
    net.store(words, np.frombuffer(np.array([8, *range(40, 49)], "<i4").tobytes() + b"abcdefgh", np.uint8))
    for slot in (words, net.constant(np.arange(64, dtype=np.complex64) * 1j, name="waves")):
        net.op("SHAPE", slot, out=np.int32, options=tflite.options("Shape", outType=2))
    (tmp_path / "net.tflite").write_bytes(net.to_bytes())
    return debugger_for(tmp_path / "net.tflite")


def test_strings_are_not_multiplied(unreal):
    assert say(unreal, "print words[1]") == "words[1] = b"
    for text in ("words * 2", "words[0] * 2"):
        with pytest.raises(UsageError, match="only on numbers"):
            say(unreal, f"print {text}")


@pytest.mark.parametrize("line", ["dump /a", "dump ../a", "du ~", "export C:a", "diff a\\b", "set x = @/a", "dump .."])
def test_a_fuzzed_command_names_no_file_outside_its_folder(line):
    assert not stays_in_the_folder(line)


def test_a_fuzzed_command_may_divide_and_export():
    assert stays_in_the_folder("p x[..., 0] / 2")
    assert stays_in_the_folder("dump a.npz *")


def test_strings_and_complex_numbers_are_printed_without_statistics(unreal):
    assert "'h'" in say(unreal, "print words")
    assert "63.j" in say(unreal, "print waves")
    for line in ("info op #1", "info op #2", "info value words", "info value waves"):
        assert "mean" not in say(unreal, line)
    with pytest.raises(UsageError, match="not an array of real numbers"):
        say(unreal, "info layout words")


@pytest.mark.parametrize("command", ["dump ", "diff ", "set x = @"])
@pytest.mark.parametrize("path", ["a\0b", "a" * 300, "~nobody-at-all/a"], ids=["NUL", "long", "no user"])
def test_an_impossible_path_is_refused(tmp_path, monkeypatch, command, path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((FileError, UsageError), match=r"is not a path\.|Cannot (use|read|write) "):
        say(debugger_for(residual(tmp_path)), command + path)


def test_a_trace_passes_the_constants_that_an_op_makes_up():
    path = Path(__file__).parents[1] / "runtime/formats/ms/recorded/detection.ms"
    assert "DetectionPostProcess" in say(debugger_for(path), "continue", "trace #2")


@pytest.mark.parametrize("op_type", ["Abs", "ConstantOfShape"])
def test_a_call_is_not_passed_off_as_an_array(tmp_path, op_type):
    net = writer.Net()
    call = net.op("PartialFusion", net.input("x", hostile.X), sub_graph_index=0)
    net.op(op_type, call, **({} if op_type == "Abs" else {"data_type": 43, "value": [0.0]}))
    (tmp_path / "net.ms").write_bytes(net.to_bytes())
    debugger = debugger_for(tmp_path / "net.ms")
    say(debugger, "continue")
    assert "a list or a call where an array is due" in str(debugger.failure)


def test_locks_name_a_constant_that_an_op_overwrites(tmp_path):
    net = nets.Net()
    net.add("BinaryOp", net.add("ReLU", nets.Given(hostile.X), Relu={}), hostile.X, BinaryOp={"opType": "ADD"})
    net.tensor(np.ones(5, np.float32))
    net.ops[-1]["outputIndexes"] = net.ops[1]["outputIndexes"]
    assert "#3 BinaryOp" in say(debugger_for(net.save(tmp_path / "net.mnn")), "info locked")


@pytest.mark.filterwarnings("error")
def test_a_scale_of_infinity_or_zero_gives_its_values_without_a_warning():
    def grid(scale):
        return Quantization(np.float32([scale]), np.int64([0]), -128, 127)

    np.testing.assert_array_equal(grid(np.inf).real(np.int8([0, 1])), [np.nan, np.inf])
    np.testing.assert_array_equal(grid(0).steps(np.float32([0, 1])), [np.nan, np.inf])


@pytest.mark.parametrize("line", ["info channels x", "info value x", "info layout x", "print x", "info op"])
def test_a_signalling_nan_is_shown_without_a_warning(tmp_path, line):
    debugger = debugger_for(residual(tmp_path))
    np.save(tmp_path / "x.npy", np.full(debugger.read(0).shape, 0x7F800001, np.uint32).view(np.float32))
    say(debugger, f"set x = {tmp_path / 'x.npy'}")
    with warnings.catch_warnings(action="error"):
        assert say(debugger, line)


@pytest.mark.parametrize("scale", [0, -1, np.nan, np.inf])
def test_channels_of_a_tensor_with_a_useless_scale_are_shown_without_levels(tmp_path, scale):
    value = Value.of(np.int8([[1, -2], [3, 4]])).with_quant(Quantization(np.float32([scale]), np.int64([0]), -128, 127))
    text = channels_report(debugger_for(residual(tmp_path)).model, 0, value).text()
    assert f"the scale {scale:g}, so its levels mean nothing" in text and "saturated" not in text


def test_channels_that_span_all_of_float64_have_their_bars(tmp_path):
    value = Value.of(np.array([[-1.7e308, 0], [0, 1.7e308]]))
    text = channels_report(debugger_for(residual(tmp_path)).model, 0, value).text()
    assert "█" * 13 + "·" * 11 in text and "·" * 12 + "█" * 12 in text


def test_a_nan_is_left_out_of_its_channel_even_in_a_type_that_has_no_zero(tmp_path):
    value = Value.of(np.float32([[np.nan, 2], [4, 8]]).astype(ml_dtypes.float8_e8m0fnu))
    channels = channels_report(debugger_for(residual(tmp_path)).model, 0, value).data["channels"]
    assert [(each["min"], each["max"]) for each in channels] == [(4, 4), (2, 8)]
