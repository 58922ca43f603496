import contextlib
import random
from pathlib import Path

import numpy as np
import pytest

from runtime.errors import FileError, OpscopeError, RunError
from runtime.execute import run
from runtime.formats.ms.reader import read
from runtime.graph.shapes import infer
from runtime.graph.unreferenced import unreferenced
from runtime.graph.validate import validated
from runtime.load import load
from runtime.model import Trait
from samples.make.ms.writer import Net, scales
from tests.runtime.formats.ms.running import RECORDED, computed, loaded, recorded

STEPS = np.array([[1, 2], [3, 4]], np.int8)
WEIGHTS_ONLY = 4


def weight_of(op_type, extra, *more, version="MindSpore Lite 2.0.0", contents=STEPS, **attrs):
    net = Net(version)
    weight = net.constant(contents, extra)
    operands = (weight, *more) if op_type == "Gather" else (net.input("x", net.random(2, 2)), weight)
    net.op(op_type, *operands, quant=WEIGHTS_ONLY, **attrs)
    return loaded(net).tensors[weight.index].data.array().reshape(2, 2).tolist()


BY_ROW, BY_COLUMN = [[1, 2], [30, 40]], [[1, 20], [3, 40]]


def test_scales_run_along_the_axis_that_the_reading_op_implies():
    two, filters = scales([1, 10]), STEPS.reshape(2, 1, 1, 2)
    assert weight_of("MatMulFusion", two) == BY_COLUMN
    assert weight_of("MatMulFusion", two, transpose_b=True) == BY_ROW
    assert weight_of("MatMulFusion", two, version="") == BY_COLUMN
    assert weight_of("Gather", two, [0], [1]) == BY_COLUMN
    assert weight_of("Gather", two, [0], [1], version="MindSpore Lite 1.5.0") == BY_ROW
    assert weight_of("Conv2DFusion", two, contents=filters) == BY_ROW
    assert weight_of("Conv2dTransposeFusion", two, contents=filters, group=1) == BY_COLUMN
    assert weight_of("Conv2dTransposeFusion", two, contents=filters, group=1, version="MindSpore Lite 1.7.0") == BY_ROW


def test_corrections_apply_to_channels_unless_they_are_out_of_range():
    assert weight_of("FullConnection", scales([1, 1], 1, spread=[2, 11], shift=[0.5, 0])) == [[0.5, 2.5], [2, 3]]
    assert weight_of("FullConnection", scales(2, 1, spread=2, shift=0.5)) == [[0, 2], [4, 6]]


def test_clustered_weights_are_looked_up():
    assert weight_of("FullConnection", {8: np.arange(256, dtype=np.float32) / 2}) == [[64.5, 65], [65.5, 66]]


def test_scales_that_fit_no_axis_are_refused():
    with pytest.raises(FileError, match=r"3 scales for axis 0 of \[2, 2\]"):
        weight_of("FullConnection", scales([1, 2, 3]))


def test_half_floats_are_widened():
    net = Net()
    got = computed(net, net.op("MulFusion", np.array([300], np.float16), np.array([300], np.float16)))
    assert (got.tolist(), got.dtype) == ([90_000], np.float32)


def test_scales_on_shapes_and_unquantised_ops_are_ignored():
    net = Net()
    y = net.op(
        "Reshape", net.input("x", STEPS, scales(1)), net.constant([4], scales(0.5)), to="int8", quant=WEIGHTS_ONLY
    )
    assert computed(net, y).tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize(
    ("extra", "name"), [({10: np.True_}, "Huffman"), ({11: np.int32(5)}, "FSE_INT"), ({11: np.int32(9)}, "<9>")]
)
def test_other_encodings_are_named(extra, name):
    net = Net()
    y = net.op("Neg", net.constant(STEPS, scales(0.5) | extra), quant=WEIGHTS_ONLY)
    with pytest.raises(RunError, match=name):
        computed(net, y)


def test_too_few_bytes_name_the_tensor():
    net = Net()
    with pytest.raises(RunError, match="'constant0' cannot be read: it has 4 bytes for 2 elements"):
        computed(net, net.op("Neg", net.constant([1.0], {2: np.array([2], np.int32)})))


def test_weights_in_a_side_file(tmp_path):
    def saved(location):
        net = Net()
        y = net.op("Neg", net.tensor("w", shape=[2], extra={12: [{1: location, 2: np.int64(4), 3: np.int64(8)}]}))
        (tmp_path / "net.ms").write_bytes(net.to_bytes())
        return run(load(tmp_path / "net.ms"), {})[y.index].array.tolist()

    np.arange(4, dtype=np.float32).tofile(tmp_path / "net.msw")
    assert saved("net.msw") == [-1, -2]
    with pytest.raises(RunError, match="outside the model's folder"):
        saved("../net.msw")


def test_no_dimensions_are_a_scalar_only_for_an_input():
    net = Net()
    x, y = net.input("x", net.random()), net.input("y", net.random(1), {2: np.array([-1], np.int32)})
    net.op("Neg", net.op("MulFusion", x, y, to=[net.tensor("z", shape=[-1])]))
    assert [tensor.shape for tensor in loaded(net).tensors] == [(), (None,), None, None]


def test_what_an_optimizer_updates_is_trainable():
    net = Net()
    weight = net.constant([1.0])
    net.op("ApplyMomentum", weight, [0.0], 0.1, net.input("gradient", net.random(1)), 0.9)
    assert [tensor.index for tensor in loaded(net).tensors if tensor.trainable] == [weight.index]


def test_a_tensor_that_no_node_mentions_is_unreferenced():
    net = Net()
    spare = net.constant([1.0])
    net.op("Neg", [2.0])
    assert unreferenced(loaded(net)) == (spare.index,)


def test_version_1_0_is_listed_with_its_own_op_types(tmp_path):
    net = Net("MindSpore Lite 1.0.0")
    net.op("Abs", net.op("Adam", net.input("x", net.random(2))))  # tags 1 and 4
    (tmp_path / "old.ms").write_bytes(net.to_bytes(identifier=None, extra={8: []}))
    model = load(tmp_path / "old.ms")
    assert [(op.type, op.supported) for op in model.ops] == [("Conv2D", False), ("Concat", False)]
    assert "version 1.0" in model.notes[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"identifier": b"MSL1"}, "MSL1"),
        ({"identifier": None}, "no MSL2 identifier"),
        ({"extra": {9: np.True_}}, "obfuscated"),
        ({"extra": {3: np.array([9], np.uint32)}}, "tensor 9"),
    ],
)
def test_files_that_are_refused(options, cause):
    net = Net()
    net.op("Neg", [1.0])
    with pytest.raises(FileError, match=cause):
        loaded(net, **options)


def test_an_encrypted_file_is_said_to_be_so(tmp_path):
    (tmp_path / "secret.ms").write_bytes(random.Random(0).randbytes(999))
    with pytest.raises(FileError, match="encrypted"):
        load(tmp_path / "secret.ms")


@pytest.mark.parametrize("name", ["weights_3bit", "weights_8bit", "int8", "lists", "speech", "spatial"])
def test_a_damaged_file_raises_only_errors_meant_for_the_user(name):
    original, (_, inputs, _), rng = (RECORDED / f"{name}.ms").read_bytes(), recorded(name), random.Random(0)
    opened = 0
    for _ in range(40):
        data = bytearray(original)
        for _ in range(4):
            data[rng.randrange(8, len(data))] = rng.choice([0, 1, 0x7F, 0xFF])
        with contextlib.suppress(OpscopeError):
            model = validated(read(Path("net.ms"), memoryview(data)))
            opened += 1
            infer(model)
            run(model, {index: inputs[index] for index in model.inputs if index in inputs})
    assert 0 < opened < 40


@pytest.mark.parametrize("training", [False, True])
def test_ops_in_training_mode_are_marked(training):
    net = Net()
    x, ones = net.input("x", net.random(2, 3)), np.ones(3, np.float32)
    net.op("FusedBatchNorm", x, ones, ones, ones, ones, mode=int(training))
    net.op("BatchNorm", x, ones, ones, is_training=training)
    net.op("Dropout", x, keep_prob=0.5 if training else 1.0)
    assert [Trait.TRAINING in op.traits for op in loaded(net).ops] == [training] * 3


@pytest.mark.parametrize(("stored", "supported"), [(0, False), (1, True)])
def test_a_pool_of_a_channels_first_image_is_refused(stored, supported):
    net = Net()
    net.op("MaxPoolFusion", net.input("x", net.random(1, 4, 4, 4), {3: np.int32(stored)}), kernel_size=[2, 2])
    assert loaded(net).ops[0].supported == supported
