import json
import shutil

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import samples
from inspector.inputs.feed import InputOptions, read_value
from inspector.inputs.feed_builder import feed
from inspector.job import Job
from runtime.errors import FileError, OpscopeError, UsageError
from runtime.load import load
from runtime.model import Example
from runtime.value import Layout, Quantization, Value
from runtime.weight import Weight
from tests.inspector.inputs.models import fed, one, taking, tensor

X = np.arange(6, dtype=np.float32).reshape(1, 2, 3) / 4
BERT = taking(tensor("ids", (1, None), "int32"), tensor("mask", (1, None), "int32"))


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(array, name="x.npy"):
    np.save(name, array)
    return name


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("x.npy", lambda path: np.save(path, np.asfortranarray(X.astype(">f8")))),
        ("x.npz", lambda path: np.savez_compressed(path, x=X, other=X[0])),
        ("x.npz", lambda path: np.savez(path, X)),
        ("x.safetensors", lambda path: safetensors.numpy.save_file({"x": X.astype(ml_dtypes.bfloat16)}, path)),
        ("X.BIN", X.tofile),
        ("x.raw", X.tofile),
        ("x.txt", lambda path: np.savetxt(path, X.ravel(), header="x")),
        ("x.csv", lambda path: np.savetxt(path, X[0], delimiter=",")),
        ("x.json", lambda path: path.write_text(json.dumps(X.tolist()))),
        ("input.json", lambda path: path.write_text(json.dumps({"x": X.ravel().tolist()}))),
        ("a=b.npy", lambda path: np.save(path, X)),
    ],
)
@pytest.mark.parametrize("shape", [(1, 2, 3), (None, None, 3)])
@pytest.mark.parametrize("prefix", ["", "x="])
def test_every_file_form(tmp_path, name, save, shape, prefix):
    save(tmp_path / name)
    np.testing.assert_array_equal(one(prefix + name, shape=shape), X, strict=True)


def test_mnn_test_folder(tmp_path):
    (tmp_path / "t/in").mkdir(parents=True)
    (tmp_path / "t/in/x.txt").write_text("1\n2\n3\n4\n")
    entries = [{"name": "in/x", "shape": [2, 2]}, {"name": "k", "shape": [2], "value": 7}, {"name": "v", "value": 0.5}]
    (tmp_path / "t/input.json").write_text(json.dumps({"inputs": entries, "outputs": ["y"]}))
    model = taking(tensor("in/x", (1, 2)), tensor("k", (None,), "int32"), tensor("v", (1, 2)))
    for source in ("t", "t/input.json"):
        arrays = {name: array.tolist() for name, array in fed(model, source)[0].items()}
        assert arrays == {"in/x": [[1, 2], [3, 4]], "k": [7, 7], "v": [[0.5, 0.5]]}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ('{"name": "x", "shape": [1, 4]}', "has 3 numbers, but input.json says 1×4"),
        ('{"name": "x", "shape": [-1, 3]}', "list of sizes"),
        ('{"name": "x", "Shape": [3, 1]}', "must be written 'shape'"),
        ('{"name": "x", "value": 1, "value": 2}', "'value' twice"),
        ('{"name": "../x"}', "outside the folder"),
        ('{"name": "x",}', "not JSON at line 1"),
    ],
)
def test_bad_test_folder(tmp_path, entry, message):
    (tmp_path / "x.txt").write_text("1 2 3")
    (tmp_path / "input.json").write_text(f'{{"inputs": [{entry}]}}')
    with pytest.raises(FileError, match=message):
        one(f"x={tmp_path}")


@pytest.mark.parametrize("typed", ["[101,2023,102]", "101, 2023, 102", "101 2023 102", "[[101, 2023, 102]]"])
@pytest.mark.parametrize("shape", [(1, None), (None, None), (1, 128)])
def test_typed_list(typed, shape):
    np.testing.assert_array_equal(one(typed, shape=shape, dtype="int64"), [[101, 2023, 102]], strict=True)


def test_a_list_too_long_for_a_file_name():
    assert one(str(list(range(2000))), shape=(1, None)).tolist() == [list(range(2000))]


def test_the_other_inputs_follow_a_typed_one():
    arrays, notes = fed(BERT, "ids=[5,6,7]")
    assert arrays["mask"].tolist() == [[1, 1, 1]]
    assert "'mask' is all ones" in notes


def test_zeros_ones_and_overrides():
    np.savez("in.npz", ids=[[4, 5]], mask=[[1, 1]])
    assert fed(BERT, "in.npz", "mask=zeros")[0]["mask"].tolist() == [[0, 0]]
    assert [each.tolist() for each in fed(BERT, "ones", shapes=("1x2",))[0].values()] == [[[1, 1]]] * 2


def test_sources_without_names():
    ids, mask = np.array([[4, 5]]), np.array([[1, 0]])
    assert fed(BERT, saved(mask, "mask.npy"), saved(ids, "ids.npy"))[0]["mask"].tolist() == [[1, 0]]
    assert fed(BERT, ".")[0]["ids"].tolist() == [[4, 5]]
    arrays, notes = fed(BERT, saved(ids, "a.npy"), saved(mask, "b.npy"))
    assert arrays["mask"].tolist() == [[1, 0]]
    assert "ids=a.npy, mask=b.npy" in notes
    with pytest.raises(UsageError, match=r"not clear which input a\.npy is for"):
        fed(BERT, "a.npy")


def test_names_with_any_character():
    model = taking(tensor("a=b:0[1]", (1,)), tensor("a", (1,), aliases=("alias",)))
    assert [each.tolist() for each in fed(model, "a=b:0[1]=[3]", "alias=[4]")[0].values()] == [[3], [4]]


def test_only_the_needed_inputs_are_asked_for():
    np.savez("in.npz", ids=[[4, 5]])
    assert list(feed(BERT, InputOptions(("in.npz",)), [0]).values) == [0]
    with pytest.raises(UsageError, match="nothing for input 'mask'; it has 'ids'"):
        fed(BERT, "in.npz")


@pytest.mark.parametrize("text", ["2x3x4", "2,3,4", "[2, 3, 4]", "x=2×3×4", "(2, 3, 4)", "2X3X4"])
def test_shapes_as_typed(text):
    assert one("zeros", {"shapes": (text,)}, shape=(1, 3, None)).shape == (2, 3, 4)


@pytest.mark.parametrize(
    ("stored", "given"),
    [((1, 3, 8, 8), (2, 3, 16, 12)), ((1, 3, 8, 6), (1, 3, 6, 8)), ((1, 3, 8, 8), (1, 5, 8, 8)), ((1, 8), (4, 9))],
)
def test_other_sizes_override_the_stored_ones(stored, given):
    arrays, notes = fed(taking(tensor(shape=stored)), saved(np.zeros(given)))
    assert arrays["x"].shape == given
    assert "where the file says" in notes


@pytest.mark.parametrize(
    ("stored", "given", "message"),
    [
        ((1, 3, 8, 8), (3, 8, 8), "rank 4, not 3. With a batch axis, 1×3×8×8 would fit"),
        ((1, 3, 8, 8), (1, 8, 8, 3), r"transpose\(0, 3, 1, 2\), 1×3×8×8 would fit"),
        ((1, 3, 8, 8), (1, 16, 12, 3), "1×3×16×12 would fit"),
        ((None, None, None, 3), (1, 3, 8, 6), "1×8×6×3 would fit"),
        ((1, 80, None), (1, 100, 80), "1×80×100 would fit"),
        ((4, 5), (5, 4), r"transpose\(1, 0\)"),
    ],
)
def test_another_rank_or_swapped_axes(stored, given, message):
    with pytest.raises(UsageError, match=message):
        one(saved(np.zeros(given)), shape=stored)
    with pytest.raises(UsageError, match=message):
        one("zeros", {"shapes": (str(given),)}, shape=stored)


@pytest.mark.parametrize(
    ("number", "dtype", "message"),
    [
        (1.5, "int32", r"has 1.5 at \[0\], but 'x' takes int32"),
        (np.nan, "int64", "has nan"),
        (2**31, "int32", "to 2147483647"),
        (-1, "uint8", "from 0 to 255"),
        (2, "bool", "0 or 1"),
        (1e6, "float16", "cannot hold"),
        (1j, "float32", "holds complex128"),
        ("a", "float32", "holds str"),
    ],
)
def test_lossy_casts_are_refused(number, dtype, message):
    with pytest.raises(UsageError, match=message):
        one(saved(np.array([number])), shape=(1,), dtype=dtype)


def test_real_numbers_are_quantised_and_integers_are_not():
    model = taking(tensor(dtype="int8", quant=Quantization(np.array([0.5]), np.array([10]), -128, 127)))
    arrays, notes = fed(model, saved(np.array([[0.0, 2.0, 100.0]])))
    assert arrays["x"].tolist() == [[10, 14, 127]]
    assert "1 of its 3 values lie outside" in notes
    assert fed(model, "[0.0, 2, 100]")[0]["x"].tolist() == [[0, 2, 100]]


def test_raw_bytes_of_the_wrong_size():
    X.astype(np.uint8).tofile("x.bin")
    with pytest.raises(UsageError, match=r"has 6 bytes.* 24 bytes.*right for uint8"):
        one("x.bin", shape=X.shape)


def test_raw_bytes_that_are_packed():
    np.float32([1, 3, 5, 0, 2, 4, 6, 0]).tofile("x.bin")
    assert one("x.bin", shape=(1, 3, 1, 2), layout=Layout.NC4HW4).ravel().tolist() == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        ("1 2\n3 4\n5 6", (2, 3), "axes look swapped"),
        ("1 2\n3 4\n5 6", (None, 3), "2 numbers on each line"),
        ("1 5\n2\n3 25", (1, None), "from 1 to 2 numbers"),
        ("1 5\n2 5", (None,), "rank 1, not 2"),
        ("1 2 3 4 5", (2, 3), "has 5 numbers, but 'x' takes 2×3, which is 6"),
        ("1 2 3 4", (1, None, None), "--shape"),
        ("", (1, None), "has 0 numbers"),
    ],
)
def test_text_that_does_not_fit(tmp_path, text, shape, message):
    (tmp_path / "x.txt").write_text(text)
    with pytest.raises(UsageError, match=message):
        one("x.txt", shape=shape)


def test_lines_are_rows_where_the_length_is_free(tmp_path):
    (tmp_path / "x.txt").write_text("1 2 3\n4 5 6\n")
    assert one("x.txt", shape=(1, None)).tolist() == [[1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".safetensors", ".png", ".json", ".txt", ".bin", ".h5"])
@pytest.mark.parametrize("data", [None, b"", b"\x93NUMPY\x01\x00\x10\x00{'descr': (((  \n", b"PK\x03\x04\xff" * 9])
def test_missing_empty_and_damaged_files_are_named(tmp_path, suffix, data):
    if data is not None:
        (tmp_path / f"bad{suffix}").write_bytes(data)
    with pytest.raises(OpscopeError, match=f"bad{suffix}"):
        one(f"bad{suffix}")


def test_pickles_are_not_loaded():
    with pytest.raises(FileError, match="Object arrays"):
        one(saved(np.array([[1, 2, None]])))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (InputOptions(("idz=ones",)), "no input named 'idz'. Did you mean 'ids'"),
        (InputOptions(("q=ones",)), "The inputs are 'ids', 'mask'"),
        (InputOptions(("ids=ones", "ids=zeros")), "given twice"),
        (InputOptions(("ids=[[1],[2,3]]",)), "rows of different lengths"),
        (InputOptions(shapes=("1x-1",)), "not a shape"),
        (InputOptions(shapes=("99999x99999",)), "over the limit"),
        (InputOptions(("ids=[[1,2]]",), ("1x3",)), "--shape makes 'ids' 1×3"),
        (InputOptions(("example:0",)), "stores 0 examples"),
    ],
)
def test_bad_usage(options, message):
    with pytest.raises(OpscopeError, match=message):
        feed(BERT, options, BERT.inputs)


def test_examples_in_the_model():
    examples = tuple(Example({0: Weight.of(X + number)}, {}) for number in range(2))
    model = taking(tensor(shape=X.shape), examples=examples)
    np.testing.assert_array_equal(fed(model)[0]["x"], X)
    np.testing.assert_array_equal(fed(model, "example:1")[0]["x"], X + 1)
    assert [run.name for run in Job(model).runs()] == ["example:0", "example:1"]


def test_a_sample_has_its_own_input_but_a_copy_has_not():
    arrays, _ = fed(load(samples.FOLDER / "transformer.mnn"))
    assert bytes(arrays["tokens"][0].tolist()) == b"hello, tensors"
    shutil.copy(samples.FOLDER / "transformer.input.npz", ".")
    assert "random" in fed(load(shutil.copy(samples.FOLDER / "transformer.mnn", ".")))[1]


def test_a_folder_of_inputs_is_a_run_each(tmp_path):
    (tmp_path / "runs").mkdir()
    for number in (10, 2):
        saved(np.array([[number]]), f"runs/take{number}.npy")
    (tmp_path / "runs/README.md").touch()
    runs = Job(BERT, InputOptions(("ids=runs", "mask=ones"))).runs()
    found = [(run.name, run.job.feed.values[0].item()) for run in runs]
    assert found == [("take2.npy", 2), ("take10.npy", 10)]
    assert "holds 2 inputs, and the first is used" in fed(BERT, "ids=runs")[1]
    assert len(Job(BERT, InputOptions(("ones",))).sequence) == 1


def test_arrays_from_python_are_copied():
    given = X.copy()
    arrays, _ = fed(taking(tensor(shape=X.shape)), arrays={"x": given})
    given += 1
    np.testing.assert_array_equal(arrays["x"], X)


def test_one_value_takes_after_the_one_it_replaces():
    np.savez("all.npz", a=X + 1, b=X.astype(np.float64))
    value = read_value("all.npz", Value.of(X).with_layout(Layout.NC4HW4), "b")
    np.testing.assert_array_equal(value.array, X, strict=True)
    assert value.layout is Layout.NC4HW4
    assert read_value(saved(X), None, "c").shape == X.shape
    with pytest.raises(UsageError, match="no array named 'c'; it has 'a', 'b'"):
        read_value("all.npz", None, "c")
