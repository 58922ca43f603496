"""Dumps are written here as each engine's tool names and spells them, from values that NumPy works out."""

import struct
from dataclasses import replace

import numpy as np
import pytest

from inspector.compare.diff import compare
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.errors import FileError, UsageError
from runtime.load import load
from runtime.record import record_run
from samples import FOLDER
from tests.inspector.compare.networks import Net
from tests.oracles import mnn
from tests.oracles.onnx import noise
from tests.runtime.formats.mnn import nets

MATRIX = noise(4, 4)
OPS = {"/net/tanh": "x", "/net/turn": "/net/tanh", "product": "/net/turn"}  # each with its operand


@pytest.fixture
def job():
    net = Net(4, 4)
    net.MatMul(net.Transpose(net.Tanh("x", name="/net/tanh"), name="/net/turn"), MATRIX, name="product")
    return net.job()


def on_device(turns=True):
    x = noise(4, 4)
    turned = np.tanh(x).T if turns else np.tanh(x)
    return {"x": x, "/net/tanh": np.tanh(x), "/net/turn": turned, "product": turned @ MATRIX}


def write_mnn(folder, arrays):
    """The transpose has no command: it shows only as its reader's operand."""
    for op in ("/net/tanh", "product"):
        for prefix, tensor in (("", op), ("Input_", OPS[op])):
            np.savetxt(
                folder / f"{prefix}{op.replace('/', '_')}_0", arrays[tensor], "%g", delimiter="\t", newline="\t\n"
            )
    np.savetxt(folder / "product_raster_0_0", np.arange(7))
    return folder


def write_ms(folder, arrays):
    (folder / "default").mkdir()
    for op in OPS:
        arrays[op].tofile(folder / "default" / f"{op.replace('/', '.')}_output_0_shape_4_4_Float32_NCHW.bin")
    return folder


def write_ms_operands(folder, arrays):
    for op, operand in OPS.items():
        arrays[operand].tofile(folder / f"{op.replace('/', '.')}_input_0_shape_4_4_Float32.bin")
    return folder


def write_mge(folder, arrays):
    for number, (name, array) in enumerate(arrays.items()):
        title = f"var={{id:{number}, layout:{{4(4),4(1) Float32}}, Float32, owner:op{{Elemwise}}, name:{name}, slot:0}}"
        header = struct.pack("<10I", len(title), 0, 7, 4, 4, 0, 0, 0, 0, 0)
        (folder / f"{number * 9:06x}").write_bytes(header + title.encode() + array.tobytes())
    return folder


def write_npz(folder, arrays):
    np.savez(folder / "dump.npz", **arrays)
    return folder / "dump.npz"


WRITERS = [write_mnn, write_ms, write_ms_operands, write_mge, write_npz]


def first(job, path):
    return (compare(job, path).report().data["first"] or {}).get("tensor")


@pytest.mark.parametrize("write", WRITERS)
def test_a_right_dump_agrees(job, write, tmp_path):
    comparison = compare(job, write(tmp_path, on_device()))
    assert comparison.first is None
    assert len(comparison.pairs) >= 3


@pytest.mark.parametrize("write", WRITERS)
def test_a_transpose_that_the_device_skips_is_found(job, write, tmp_path):
    assert first(job, write(tmp_path, on_device(turns=False))) == "/net/turn"


def test_an_operand_file_that_holds_something_else_is_no_fault_if_the_result_is_right(job, tmp_path):
    np.savetxt(write_mnn(tmp_path, on_device()) / "Input_product_0", np.zeros(16))
    assert first(job, tmp_path) is None


def test_a_tensor_that_is_overwritten_before_it_is_read_is_found(job, tmp_path):
    arrays = on_device()
    write_ms(tmp_path, arrays | {"product": arrays["product"] * 2})
    (arrays["/net/turn"] * 2).tofile(tmp_path / "default" / "product_input_0_shape_4_4_Float32_NCHW.bin")
    assert first(job, tmp_path) == "/net/turn"


@pytest.mark.parametrize("factor", [1, 1.1])
def test_arrays_under_other_names_are_paired_by_value(job, tmp_path, factor):
    arrays = on_device()
    path = write_npz(tmp_path, {"layer1": arrays["/net/tanh"], "head": arrays["product"] * factor})
    assert first(job, path) == (None if factor == 1 else "product")


def test_a_dump_gives_the_inputs_if_the_user_does_not(job, tmp_path):
    assert first(replace(job, options=InputOptions()), write_npz(tmp_path, on_device())) is None


def test_random_inputs_are_not_held_against_a_dump(job, tmp_path):
    with pytest.raises(UsageError, match="give the input it was made from"):
        compare(replace(job, options=InputOptions()), write_ms(tmp_path, on_device()))


@pytest.mark.parametrize("write", [write_ms_operands, write_mge])
def test_a_file_that_is_cut_short_is_named(job, write, tmp_path):
    path = max(write(tmp_path, on_device()).iterdir())
    path.write_bytes(path.read_bytes()[:-4])
    with pytest.raises(FileError, match=f"{path.name}.*not 4×4 of float32"):
        compare(job, tmp_path)


def test_a_megengine_tensor_of_an_unknown_type_is_left_out(job, tmp_path):
    path = sorted(write_mge(tmp_path, on_device()).iterdir())[1]
    path.write_bytes(path.read_bytes()[:4] + struct.pack("<I", 77) + path.read_bytes()[8:])
    comparison = compare(job, tmp_path)
    assert comparison.agrees
    assert "does not know its data type, number 77" in " ".join(comparison.notes)


@pytest.mark.parametrize(("end", "words"), [("Complex64_NCHW", "type Complex64"), ("Float32_NC4HW4", "layout NC4HW4")])
def test_a_mindspore_tensor_of_an_unknown_type_or_layout_is_left_out(job, tmp_path, end, words):
    (path,) = write_ms(tmp_path, on_device()).glob("default/*tanh*")
    path.rename(path.with_name(path.name.replace("Float32_NCHW", end)))
    comparison = compare(job, tmp_path)
    assert comparison.agrees
    assert words in " ".join(comparison.notes)


@pytest.mark.parametrize("source", ["TFLITE", "ONNX"])
@pytest.mark.parametrize("file", ["0_0.txt", "output.txt"])
@pytest.mark.parametrize("is_channels_last", [False, True])
def test_only_modulebasic_writes_a_tensorflow_models_output_channels_last(tmp_path, source, file, is_channels_last):
    sample = Job.open(FOLDER / "shapes.mnn")
    stem = sample.model.find_tensor("stem")
    model = replace(sample.model, outputs=(stem,), metadata={"converted from": source})
    job = Job(model, InputOptions(sources=(str(FOLDER / "shapes.png"),)), only=(stem,))
    array = record_run(job.stepper()).values[stem].array
    np.savetxt(tmp_path / file, (np.moveaxis(array, 1, -1) if is_channels_last else array).ravel())
    assert compare(job, tmp_path).agrees == (is_channels_last == (source == "TFLITE" and file == "0_0.txt"))


def test_text_that_lacks_a_number_is_damage_and_no_difference(job, tmp_path):
    path = write_mnn(tmp_path, on_device()) / "product_0"
    path.write_text(path.read_text().rstrip().rpartition("\t")[0])
    with pytest.raises(FileError, match="product_0: its lines are not all of one length"):
        compare(job, tmp_path)


def test_a_dump_of_nothing_in_the_model_is_refused(job, tmp_path):
    (tmp_path / "other_0").write_text("1 2 3")
    with pytest.raises(FileError, match="none of its files"):
        compare(job, tmp_path)
    comparison = compare(job, write_npz(tmp_path, {"other": np.ones(3), "more": np.ones(5)}))
    assert comparison.exit_status == 2
    assert "could be paired" in comparison.report().text()


def test_mnns_own_gelu_is_said_to_be_approximate(tmp_path):
    net = nets.op("UnaryOp", nets.plain(500), UnaryOp={"opType": "GELU"})
    model = load(net.save(tmp_path / "net.mnn"))
    inputs = dict.fromkeys(net.inputs, np.linspace(-6, -3, 500, dtype=np.float32))
    np.savez(tmp_path / "dump.npz", **inputs, **mnn.run(model.path, inputs, [model.labels[model.outputs[0]]]))
    report = compare(Job(model, InputOptions()), tmp_path / "dump.npz").report()
    assert report.data["first"]["max_abs"] == pytest.approx(0.00018, rel=0.05)
    assert "approximate the tanh in GELU" in report.text()
