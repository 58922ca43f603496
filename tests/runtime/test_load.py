"""Models inside bundles, and files of formats that opscope does not read."""

import io
import struct
import zipfile

import numpy as np
import pytest

from runtime.errors import FileError
from runtime.execute import run
from runtime.formats.flat_copy import flatbuffer
from runtime.load import load
from runtime.value import Value
from tests.runtime.formats.tflite.compare import normal, single

X = normal(2, 3)
SMALL, LARGE = single("NEG", X).to_bytes(), single("MAXIMUM", X, np.ones((200, 2, 3), np.float32)).to_bytes()


def archive(members, method=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", method) as file:
        for name, contents in members.items():
            file.writestr(name, contents)
    return stream.getvalue()


def litertlm(*sections):
    """Each section is its type's number, its `model_type` and its bytes."""
    tables = [
        {
            0: [{0: "model_type", 1: np.uint8(9), 2: {0: name}}] if name else [],
            1: np.uint64(16384 * position),
            2: np.uint64(16384 * position + len(contents)),
            3: np.uint8(kind),
        }
        for position, (kind, name, contents) in enumerate(sections, 1)
    ]
    header = flatbuffer({1: {0: tables}})
    start = b"LITERTLM" + struct.pack("<3I4xQ", 1, 5, 0, 32 + len(header)) + header
    return b"".join(part.ljust(16384, b"\0") for part in (start, *(contents for *_, contents in sections)))


def saved(folder, name, contents):
    (folder / name).write_bytes(contents)
    return folder / name


@pytest.mark.parametrize("padding", [b"", b"\0\0"])
@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_task_opens_its_largest_model_and_names_the_others(tmp_path, method, padding):
    inner = archive({"palm.tflite": SMALL}, method)
    members = {"labels.txt": b"cat", "hands.task": padding + inner, "TF_LITE_PREFILL_DECODE": LARGE}
    path = saved(tmp_path, "gestures.task", padding + archive(members, method))
    model = load(path)
    assert (model.ops[0].type, bytes(model.contents)) == ("MAXIMUM", LARGE)
    assert "'TF_LITE_PREFILL_DECODE' inside gestures.task" in model.notes[0]
    other = load(model.notes[0].rpartition(" ")[2])
    np.testing.assert_array_equal(run(other, {0: Value.of(X)})[1].array, -X)
    assert load(other.path).ops[0].type == "NEG"
    with pytest.raises(FileError, match=r"no model named 'palm'; it holds .*'hands.task/palm.tflite'"):
        load(path / "palm")


def test_the_models_of_a_litertlm_file_go_by_their_type_or_position(tmp_path):
    contents = litertlm((4, "", b"tokens"), (3, "tf_lite_embedder", SMALL), (3, "", LARGE))
    path = saved(tmp_path, "gemma.litertlm", contents)
    assert "'section_2' inside" in load(path).notes[0]
    assert load(path / "tf_lite_embedder").ops[0].type == "NEG"
    with pytest.raises(FileError, match="cut short"):
        load(saved(tmp_path, "short.litertlm", contents[:50000]))


def test_members_that_share_their_bytes_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "shared.task", "w") as file:
        file.writestr("model.tflite", LARGE)
        file.filelist *= 2
    with pytest.raises(FileError, match="overlap"):
        load(tmp_path / "shared.task")


def test_a_zip_bomb_is_refused_before_it_is_unpacked(tmp_path):
    bomb = archive({"model.tflite": SMALL + bytes(24 << 20)}, zipfile.ZIP_DEFLATED)
    with pytest.raises(FileError, match=r"would unpack to 25,1\d\d,\d+ bytes"):
        load(saved(tmp_path, "bomb.task", bomb))


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_damaged_archive_gives_only_file_errors(tmp_path, method):
    whole, refused = archive({"model.tflite": SMALL}, method), 0
    for position in (*range(4, 60), *range(len(whole) - 80, len(whole))):
        try:
            load(saved(tmp_path, "damaged.task", whole[:position] + b"\xff" + whole[position + 1 :]))
        except FileError:
            refused += 1
    assert refused > 30


@pytest.mark.parametrize(
    ("name", "contents", "says"),
    [
        ("model", b"\x20\0\0\0ET12eh00", "ExecuTorch.*torch.onnx.export"),
        ("model", archive({"model/archive_format": b"pt2", "model/data.pkl": b""}), "torch.export.load"),
        ("model", archive({"model/data.pkl": b""}), "checkpoint.*torch.onnx.export"),
        ("model", archive({"model/data.pkl": b"", "model/constants.pkl": b""}), "TorchScript"),
        ("model.pt", b"\x80\x04junk", "by its name.*checkpoint"),
        ("model.onnx", b"GGUF\3\0\0\0", "GGUF.*no graph"),
        ("model.safetensors", b"\2\0\0\0\0\0\0\0{}", "safetensors.*no graph.*torch.onnx.export"),
        ("model", b"\x14\0\0\0ORTM", "ORT format.*.onnx"),
        ("model", b"7767517\n3 3\n", "ncnn"),
        ("net.bin", b"\0\0\0\0weights", "ncnn"),
        ("model.MLModel", b"\x08\x04\x12\x00", "Core ML"),
        ("model.zip", archive({"notes.txt": b"text"}), "holds no TFLite model"),
    ],
    ids=range(12),
)
def test_a_file_of_another_format_is_named_with_a_way_on(tmp_path, name, contents, says):
    (tmp_path / "net.param").touch()
    with pytest.raises(FileError, match=says):
        load(saved(tmp_path, name, contents))


def test_a_core_ml_package_is_named(tmp_path):
    (tmp_path / "model.mlpackage").mkdir()
    with pytest.raises(FileError, match="Core ML"):
        load(tmp_path / "model.mlpackage")
