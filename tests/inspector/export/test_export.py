import csv
import errno
import json
import re
import tracemalloc
import zipfile
from dataclasses import replace

import ml_dtypes
import networkx as nx
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

import samples
from inspector.export import request
from inspector.export.kinds import KINDS, export, matching
from inspector.inputs.feed import Origin, OriginKind
from inspector.tensor_files.arrays import read_arrays
from runtime.errors import FileError, UsageError
from runtime.files_read import mark_as_read
from runtime.formats.files import SideFiles
from runtime.load import load
from runtime.value import Layout, Opaque, Quantization, Value
from tests.inspector.inputs.models import holding

ARRAYS = {
    "../a/b:0": np.arange(24, dtype=np.float32).reshape(2, 3, 4).transpose(2, 0, 1) / 7,
    "CON": np.array(True),
    "con": np.array([np.nan, -np.inf, 1], np.float16),
    'x[0]\\ "é"?.': np.broadcast_to(np.int64(2**53 + 1), (2, 2)),
    "long" * 100: np.zeros((0, 3), np.uint8),
    "file": np.array([1 / 3]),
}
READABLE = [("x.npz", None), ("x.safetensors", None), ("x", None), ("x", "raw"), ("x", "packed"), ("x", "text")]
TARGETS = [*READABLE, ("x", "png"), ("x", "mnn"), ("x.csv", None), ("x.dot", None), ("x.graphml", None)]


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_same(found, expected):
    assert set(found) == set(expected)
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


@pytest.mark.parametrize(("name", "kind"), READABLE)
def test_tensors_come_back_exactly(tmp_path, name, kind):
    report = export(tmp_path / name, *holding(ARRAYS), kind=kind)
    assert_same(read_arrays(tmp_path / name), ARRAYS)
    assert report.data["tensors"] == list(ARRAYS)


def test_the_formats_own_libraries_read_them(tmp_path):
    arrays = ARRAYS | {"brain": np.array([1.5, -3], ml_dtypes.bfloat16)}
    export(tmp_path / "x.npz", *holding(arrays))
    export(tmp_path / "x.safetensors", *holding(arrays))
    with np.load(tmp_path / "x.npz") as archive:
        assert_same(archive, arrays | {"brain": np.float32([1.5, -3])})
    assert_same(safetensors.numpy.load_file(tmp_path / "x.safetensors"), arrays)


def test_file_names_are_safe_on_windows_and_case_blind_disks(tmp_path):
    export(tmp_path / "x", *holding(ARRAYS))
    names = {path.name.lower() for path in (tmp_path / "x").iterdir()} - {"manifest.json"}
    assert len(names) == len(ARRAYS)
    assert all(re.fullmatch(r"\d{4}_[a-z0-9_.-]{1,80}\.npy", name) for name in names)


def test_the_manifest(tmp_path):
    model, _ = holding({"q": np.int8([1, 2])})
    value = Value.of(np.int8([1, 2])).with_quant(Quantization(np.array([0.5]), np.array([1]), -128, 127))
    export(tmp_path / "x", model, [(0, value)], origins={0: Origin(OriginKind.FILL, "zeros")})
    path = tmp_path / "x/manifest.json"
    manifest = json.loads(path.read_text())
    (entry,) = manifest["tensors"]
    assert (manifest["version"], entry["file"], entry["shape"], entry["origin"]) == (1, "0000_q.npy", [2], "zeros")
    assert entry["quantization"] == {"scale": [0.5], "zero_point": [1], "axis": 0}
    path.write_text(json.dumps(manifest | {"version": 2}))
    with pytest.raises(FileError, match="version 2"):
        read_arrays(tmp_path / "x")


def test_packed_and_logical_bytes(tmp_path):
    model, _ = holding({"x": 0})
    tensors = [(0, Value.of(np.float32([1, 2, 3, 4, 5, 6]).reshape(1, 3, 1, 2)).with_layout(Layout.NC4HW4))]
    export(tmp_path / "x.bin", model, tensors)
    assert np.fromfile(tmp_path / "x.bin", "<f4").tolist() == [1, 2, 3, 4, 5, 6]
    export(tmp_path / "x.bin", model, tensors, kind="packed")
    assert np.fromfile(tmp_path / "x.bin", "<f4").tolist() == [1, 3, 5, 0, 2, 4, 6, 0]
    export(tmp_path / "x", model, tensors, kind="packed", pack=8)
    assert (tmp_path / "x/0000_x.bin").stat().st_size == 2 * 8 * 4
    assert_same(read_arrays(tmp_path / "x"), {"x": tensors[0][1].array})


def test_feature_maps(tmp_path):
    model, _ = holding({"x": 0})
    channels_last = Value.of(np.float32([-1, 3, np.nan, np.inf]).reshape(1, 1, 1, 4)).with_layout(Layout.NHWC)
    export(tmp_path / "x.png", model, [(0, channels_last)])
    with Image.open(tmp_path / "x.png") as picture:
        corners = np.asarray(picture.convert("RGB"))[[0, 0, -1, -1], [0, -1, 0, -1]]
        assert picture.info["Description"] == "Black is -1 and white is 3."
    assert corners.tolist() == [[0, 0, 0], [255, 255, 255], [255, 0, 255], [255, 60, 0]]


def test_statistics_keep_names_as_text(tmp_path):
    export(tmp_path / "x.csv", *holding({'=SUM(1,"2")\n': np.float32([0, 4, np.nan])}))
    (row,) = csv.DictReader((tmp_path / "x.csv").read_text().splitlines())
    assert row["name"] == '\'=SUM(1,"2")\\n'
    assert [float(row[key]) for key in ("min", "max", "mean", "std", "zeros", "nans", "infs")] == [0, 4, 2, 2, 1, 1, 0]


def test_graphs(tmp_path):
    model = load(samples.FOLDER / "shapes.mnn")
    model = replace(model, ops=(replace(model.ops[0], name='a"];\\N &lt;<b>\0'), *model.ops[1:]))
    export(tmp_path / "x.graphml", model, ())
    graph = nx.read_graphml(tmp_path / "x.graphml")
    assert graph.nodes["op0"]["name"] == 'a"];\\N &lt;<b>\\x00'
    assert nx.descendants(graph, "op0") > {f"output{model.outputs[0]}", "op3"}
    assert {"tensor": "stem", "shape": "1×12×24×24"}.items() <= graph.edges["op2", "op3"].items()
    export(tmp_path / "x.dot", model, ())
    dot = (tmp_path / "x.dot").read_text("utf-8")
    assert r'op0 [label="Input\na\"];\\N &amp;lt;<b>\\x00"];' in dot
    assert dot.count(" -> ") == graph.number_of_edges()


@pytest.mark.parametrize("held", [0, request.HELD_BYTES])
@pytest.mark.parametrize(("name", "kind"), READABLE)
def test_a_loop_leaves_its_last_value_and_opaque_values_are_skipped(tmp_path, monkeypatch, name, kind, held):
    monkeypatch.setattr(request, "HELD_BYTES", held)
    model, _ = holding({"grows": 0, "list": 0})
    turns = [each for turn in range(60) for each in ((0, Value.of(np.full(turn, turn))), (1, Opaque()))]
    report = export(tmp_path / name, model, turns, kind=kind)
    assert_same(read_arrays(tmp_path / name), {"grows": np.full(59, 59)})
    assert report.data["bytes"] < 4000
    if name == "x.npz":
        with zipfile.ZipFile(tmp_path / name) as archive:
            assert archive.namelist() == ["grows.npy"]


@pytest.mark.parametrize(("name", "kind"), [*READABLE[:5], ("x.csv", None)])
def test_memory_does_not_grow_with_the_number_of_tensors(tmp_path, monkeypatch, name, kind):
    count, size = 40, 1 << 18
    monkeypatch.setattr(request, "HELD_BYTES", size)
    model, _ = holding({str(index): 0 for index in range(count)})
    tensors = ((index % count, Value.of(np.ones(size // 8))) for index in range(2 * count))
    tracemalloc.start()
    try:
        export(tmp_path / name, model, tensors, kind=kind)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < count * size / 3


@pytest.mark.parametrize(("name", "kind"), TARGETS)
@pytest.mark.parametrize(
    ("fault", "seen"), [(KeyboardInterrupt(), KeyboardInterrupt), (OSError(errno.ENOSPC, "No space left"), FileError)]
)
def test_a_failure_changes_nothing(tmp_path, name, kind, fault, seen):
    model, tensors = holding({"a": np.ones(3), "b": np.ones(3)})

    def failing():
        yield 0, Value.of(np.zeros(3))
        raise fault

    for _ in ("with nothing there", "over an earlier export"):
        before = snapshot(tmp_path)
        with pytest.raises(seen):
            export(tmp_path / name, model, failing(), kind=kind)
        assert snapshot(tmp_path) == before
        export(tmp_path / name, model, tensors, kind=kind)


def test_a_failure_between_the_two_renames_brings_the_old_folder_back(tmp_path, monkeypatch):
    export(tmp_path / "x", *holding({"a": 1}))
    before = snapshot(tmp_path)

    def interrupted(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(type(tmp_path), "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        export(tmp_path / "x", *holding({"b": 2}))
    assert snapshot(tmp_path) == before


def test_a_dump_replaces_a_dump_unless_it_holds_more(tmp_path):
    export(tmp_path / "x", *holding({"a": 1}))
    export(tmp_path / "x", *holding({"b": 2}))
    assert sorted(path.name for path in (tmp_path / "x").iterdir()) == ["0000_b.npy", "manifest.json"]
    (tmp_path / "x/notes.md").touch()
    with pytest.raises(FileError, match=r"also holds notes\.md"):
        export(tmp_path / "x", *holding({"c": 3}))


@pytest.mark.parametrize(
    ("name", "kind", "message"),
    [
        ("model", "npz", "not a .npz file"),
        ("other.onnx", "npz", "not a .npz file"),
        ("train.py", "csv", "not a .csv file"),
        ("weights.bin", None, "has read it"),
        ("model.safetensors", None, "a model's weights"),
        ("in.npz", None, "has read it"),
        ("photos", None, "not an opscope dump"),
        ("photos", "npz", "it is a folder"),
        ("photos/cat.jpg", "text", "this export is a folder"),
        ("nowhere/x.npz", None, "there is no folder"),
        ("x.h5", None, "no export ends in .h5"),
    ],
)
def test_what_is_never_overwritten(tmp_path, name, kind, message):
    (tmp_path / "photos").mkdir()
    for each in ("model", "train.py", "other.onnx", "weights.bin", "model.safetensors", "in.npz", "photos/cat.jpg"):
        (tmp_path / each).write_text("location: weights.bin")
    before, (model, tensors) = snapshot(tmp_path), holding({"a": 1})
    SideFiles(tmp_path / "model").read("weights.bin", 0, 0)
    mark_as_read(tmp_path / "in.npz")
    with pytest.raises(FileError, match=message):
        export(
            tmp_path / name, model, tensors, kind=kind, origins={0: Origin(OriginKind.FILE, str(tmp_path / "in.npz"))}
        )
    assert snapshot(tmp_path) == before


def test_one_file_takes_one_tensor(tmp_path):
    model, tensors = holding({"a": 1, "b": [2, 3]})
    with pytest.raises(UsageError, match="holds one tensor"):
        export(tmp_path / "x.npy", model, tensors)
    export(tmp_path / "x.npy", model, tensors, chosen={1})
    assert np.load(tmp_path / "x.npy").tolist() == [2, 3]


def test_matching():
    model, _ = holding(dict.fromkeys(["x[0]", "x0", "x1", "a*", "ab", "y[0]/out"], 0))
    globs = ["x[0]", "x[01]", "a*", "a?", "y[0]*", "%4"]
    assert [matching(model, [glob]) for glob in globs] == [{0}, {1, 2}, {3}, {3, 4}, {5}, {4}]
    with pytest.raises(UsageError, match="Did you mean 'ab'"):
        matching(model, ["x0", "abb"])


def test_every_kind_is_documented():
    page = (samples.FOLDER.parent / "docs/dumps.md").read_text("utf-8")
    assert [kind for kind in KINDS if f"| `{kind}` |" not in page] == []
