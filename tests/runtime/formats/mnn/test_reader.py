"""What the reader makes of a file, and what it says of a bad one."""

import numpy as np
import pytest

from runtime.errors import FileError, OpscopeError, RunError
from runtime.execute import run
from runtime.formats.mnn import recognises
from runtime.graph.shapes import infer
from runtime.load import load
from runtime.value import Layout, Value
from tests.oracles.mnn import from_json
from tests.runtime.formats.mnn import test_images, test_movement, test_sequences
from tests.runtime.formats.mnn.nets import computed, op, plain


def test_an_op_keeps_its_own_words_and_its_weights_become_tensors(tmp_path):
    model = load(test_images.NETS["conv same"].save(tmp_path / "model.bin"))
    conv = model.ops[1]
    assert (conv.type, conv.attrs["padMode"], conv.attrs["strideY"]) == ("Convolution", "SAME", 2)
    assert [(each.name, each.shape) for each in model.tensors if each.embedded] == [
        ("t1.weight", (4, 6, 3, 2)),
        ("t1.bias", (4,)),
    ]
    assert conv.weights == {"weight": 2, "bias": 3}


def test_what_an_old_file_leaves_out_takes_its_default(tmp_path):
    source = {"type": "Input", "outputIndexes": [0], "main_type": "Input", "main": {"dims": [-1, 3, 4, 4]}}
    summed = {"type": "BinaryOp", "inputIndexes": [0, 0], "outputIndexes": [1], "main_type": "BinaryOp", "main": {}}
    model = load(from_json({"oplists": [source, summed], "tensorName": ["x", "y"]}, tmp_path / "old.mnn"))
    assert (model.tensors[0].shape, model.tensors[0].layout) == ((None, 3, 4, 4), Layout.NC4HW4)
    assert (model.ops[1].variant, model.outputs) == ("ADD", (1,))


def test_a_file_with_an_unknown_op_opens(tmp_path):
    net = op("Extra", plain(3), Extra={"type": "Warp", "engine": "ONNX", "attr": [{"key": "order", "i": 2}]})
    unknown = load(net.save(tmp_path / "extra.mnn")).ops[1]
    assert (unknown.supported, unknown.variant, unknown.attrs["order"]) == (False, "Warp", 2)


def test_a_region_outside_its_tensor_is_an_error(tmp_path):
    net = test_movement.raster(plain(4), [4], [2, 0, 0, -1, 0, 0, 0, 1, 1, 1, 4])
    with pytest.raises(RunError, match="reaches element -1 of a tensor that has 4"):
        computed(net.save(tmp_path / "raster.mnn"), net.inputs)


def test_a_missing_subgraph_is_named(tmp_path):
    with pytest.raises(FileError, match="subgraph 'body'"):
        load(op("While", plain(), WhileParam={"body_graph": "body"}).save(tmp_path / "loop.mnn"))


@pytest.mark.parametrize("data", [bytes(64), b"not a model at all", b"\x04"])
def test_other_bytes_are_not_recognised(data):
    assert not recognises(memoryview(data))


@pytest.mark.parametrize(
    "net", [test_images.NETS["int8 conv"], test_sequences.NETS["then"], test_movement.NETS["raster"]]
)
def test_a_damaged_file_runs_or_gets_a_message(tmp_path, net):
    whole, rng, refused = net.save(tmp_path / "whole.mnn").read_bytes(), np.random.default_rng(0), 0
    for trial in range(150):
        data = bytearray(whole)
        data[rng.integers(len(data))] = rng.choice([0, 1, 0xFF])
        (path := tmp_path / f"{trial}.mnn").write_bytes(data)
        try:
            model = load(path)
            given = dict(zip(model.inputs, map(Value.of, net.inputs.values()), strict=False))
            infer(model, given)
            run(model, given)
        except OpscopeError:
            refused += 1
    assert 0 < refused < 150


def test_a_gamma_that_is_too_short_is_named(tmp_path):
    net = op("LayerNorm", plain(2, 5), LayerNorm={"axis": [-1], "gamma": [2.0], "beta": [0.0]})
    with pytest.raises(RunError, match="its gamma has the size 1, and MNN would read 5 numbers"):
        computed(net.save(tmp_path / "net.mnn"), net.inputs)
