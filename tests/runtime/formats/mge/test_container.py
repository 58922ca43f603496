import pickle
import random
import struct
from pathlib import Path

import flatbuffers
import numpy as np
import pytest

from runtime.errors import FileError, OpscopeError, RunError
from runtime.execute import Stepper, run
from runtime.formats.flat import Schema
from runtime.formats.mge.params import PARAMS
from runtime.formats.mge.registry import xxh64
from runtime.graph.shapes import infer
from runtime.graph.view import ops_needed
from runtime.load import load
from runtime.model import Trait
from runtime.value import Value

FOLDER = Path(__file__).parent
FILES = {path.stem: path.read_bytes() for path in (FOLDER / "containers").glob("*.mge")}
INPUTS = {"x": np.float32([[1, 2, 3]]), "shift": np.float32([10, 20])}
OUTPUTS = {"scaled": [[2, 6, 12]], "shifted": [[22, 26]]}


@pytest.fixture
def opened(tmp_path):
    def open_bytes(data):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.mge"
        path.write_bytes(data)
        return load(path)

    return open_bytes


def outputs_of(model):
    values = run(model, {model.find_tensor(name): Value.of(array) for name, array in INPUTS.items()})
    return {model.labels[index]: values[index].array.tolist() for index in model.outputs}


def type_id(name):
    return struct.pack("<Q", xxh64(name.encode(), 20160701))


def with_old_header(data):
    """As the engine wrote files until 2021."""
    for name in ("Host2DeviceCopy", "ImmutableTensor", "Elemwise", "TopK"):
        data = data.replace(type_id(name + "\0"), type_id(name))
    return b"MGBS" + data[12:]


def lite_package(model, cipher="NONE"):
    builder = flatbuffers.Builder()

    def table(*fields):
        builder.StartObject(len(fields))
        for slot, field in enumerate(fields):
            builder.PrependUOffsetTRelativeSlot(slot, field, 0)
        return builder.EndObject()

    header = table(*map(builder.CreateString, ("demo", "NONE", "LITE_default", cipher)))
    entry = table(header, *(table(builder.CreateByteVector(data)) for data in (b'{"valid":\n true}', model)))
    builder.StartVector(4, 1, 4)
    builder.PrependUOffsetTRelative(entry)
    builder.Finish(table(builder.EndVector()))
    return b"packed_model" + builder.Output()


@pytest.mark.parametrize(
    ("data", "digest"),
    [
        (b"", 0xEF46DB3751D8E999),
        (b"abc", 0x44BC2CF5AD770999),
        (b"Nobody inspects the spammish repetition", 0xFBCEA83C8A378BF1),
    ],
)
def test_xxh64_gives_the_published_digests(data, digest):
    assert xxh64(data, 0) == digest


@pytest.mark.parametrize(
    "data",
    [FILES["v2"], FILES["v1"], with_old_header(FILES["v1"]), FILES["two_tests"], lite_package(FILES["v2"])],
    ids=["v2", "v1", "old header", "with tests", "Lite package"],
)
def test_every_container_holds_the_same_model(opened, data):
    model = opened(data)
    assert [op.type for op in model.ops if not op.declares] == ["Elemwise", "TopK", "Elemwise"]
    assert outputs_of(model) == OUTPUTS


def test_unnamed_tensors_are_named_by_type_and_var_id(opened):
    assert opened(FILES["v1"]).labels[4:7] == ("ImmutableTensor_4", "TopK_5", "TopK_6")


def test_metadata(opened):
    metadata = opened(lite_package(FILES["v2"])).metadata
    assert metadata["producer"] == "MegEngine 1.13.0"
    assert (metadata["Lite package"], metadata["Lite settings"]) == ("demo", '{"valid": true}')


def test_stored_inputs_become_examples(opened):
    model = opened(FILES["two_tests"])
    given = [{model.labels[i]: w.array().tolist() for i, w in each.inputs.items()} for each in model.examples]
    assert given == [{"x": [[1, 2, 3]], "shift": [10, 20]}, {"x": [[-1, -2, -3]], "shift": [10, 20]}]
    assert not any(each.expected for each in model.examples)


def test_a_test_case_that_cannot_be_decoded_is_named(opened, monkeypatch):
    monkeypatch.setattr("runtime.formats.mge.stored.numpy_type", lambda name: None)
    with pytest.raises(FileError, match="test case 1 holds a tensor stored as Float32"):
        opened(FILES["two_tests"])


def test_expected_results_belong_to_the_computed_tensors(opened):
    model = opened(FILES["asserting"])
    (example,) = model.examples
    assert {model.labels[index]: weight.array().tolist() for index, weight in example.expected.items()} == OUTPUTS
    values = run(model, {index: Value.of(weight.array()) for index, weight in example.inputs.items()})
    assert [values[index].array.tolist() for index in model.outputs] == list(OUTPUTS.values())
    assert "scaled, shifted" in model.notes[0]


def test_one_output_needs_only_its_own_ops_and_inputs(opened):
    model = opened(FILES["v2"])
    needed = ops_needed(model, [model.find_tensor("scaled")])
    stepper = Stepper(model, {model.find_tensor("x"): Value.of(INPUTS["x"])}, needed=needed)
    assert [step.op.variant for step in stepper.steps()] == ["MUL"]


def test_an_unknown_op_of_two_outputs_shifts_no_later_var(opened):
    model = opened(FILES["v1"].replace(type_id("TopK\0"), struct.pack("<Q", 0xABC)))
    (unknown,) = (op for op in model.ops if not op.supported)
    assert (unknown.type, unknown.outputs) == ("Unknown_0000000000000abc", (5, 6))
    assert model.labels[model.outputs[1]] == "shifted"
    with pytest.raises(RunError, match="does not support Unknown_"):
        outputs_of(model)


def test_a_gpu_format_opens_and_says_what_cannot_run(opened):
    model = opened(FILES["gpu_images"])
    (convolution,) = (op for op in model.ops if op.type.startswith("Conv"))
    assert not convolution.supported
    assert "NHWCD4 format" in convolution.problem


def test_a_file_without_weights_opens_and_says_so(opened):
    factors = np.float32([2, 3, 4]).tobytes()
    model = opened(FILES["v2"].replace(struct.pack("<I", 12) + factors, bytes(4) + factors))
    assert "no contents for 1 of its constants" in model.notes[0]
    with pytest.raises(RunError, match="nothing gives a value"):
        outputs_of(model)


def test_a_pickle_is_named_and_not_loaded(opened, tmp_path):
    class Trap:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    with pytest.raises(FileError, match=r"Python pickle.*jit\.trace"):
        opened(pickle.dumps(Trap()))
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (lite_package(bytes(64), "AES_default"), "encrypted with 'AES_default'.*packed from"),
        (bytes(range(64)), "does not begin as a MegEngine model.*encrypted"),
        (FILES["v2"][:-9], "cut short"),
        (FILES["v1"][:30], "cut short"),
        (b"mgbtest0\3\0\0\0" + FILES["two_tests"][12:], "test case 3 of 3 is missing"),
        (b"mgbtest0\1\0\0\0" + FILES["v2"] + FILES["asserting"][12:], "test case 1 holds"),
    ],
    ids=["encrypted package", "no header", "cut v2", "cut v1", "missing test", "foreign test"],
)
def test_refusals_say_why(opened, data, message):
    with pytest.raises(FileError, match=message):
        opened(data)


@pytest.mark.parametrize("name", ["containers/asserting", "models/sequences.v1", "models/int8.nchw44"])
def test_damage_raises_only_our_errors(opened, name):
    original, rng, refused = (FOLDER / f"{name}.mge").read_bytes(), random.Random(0), 0
    for _ in range(40):
        data = bytearray(original)
        for _ in range(4):
            data[rng.randrange(len(data))] = rng.choice([0, 1, 0x7F, 0xFF])
        try:
            infer(opened(data))
        except OpscopeError:
            refused += 1
    assert 0 < refused < 40


@pytest.mark.parametrize("phase", ["INFERENCE", "TRAINING"])
def test_a_batch_norm_in_training_mode_is_marked(monkeypatch, phase):
    monkeypatch.setitem(PARAMS, 11, Schema(**PARAMS[11].fields | {"fwd_mode": lambda _: phase}))
    marked = {op.type for op in load(FOLDER / "models/normalizations.v1.mge").ops if Trait.TRAINING in op.traits}
    assert marked == ({"BatchNorm"} if phase == "TRAINING" else set())
