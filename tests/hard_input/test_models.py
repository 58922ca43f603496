"""Hostile models, through every subcommand."""

import json
import zipfile

import numpy as np
import pytest
from onnx import TensorProto

from inspector.export.kinds import KINDS
from samples.make.ms import writer
from tests.hard_input import hostile as h
from tests.hard_input.hostile import VAST, X
from tests.oracles import mnn, tflite
from tests.oracles.onnx import node

RUNNING = ("dump", "check", "diff", "batch")
OUTSIDE = "outside the model's folder"

# Each file, with what its refusal must say.
UNREADABLE = {
    "cut.onnx": (h.cut(h.onnx_named()), "cut short"),
    "cut.tflite": (h.cut(h.tflite_chain()), "cut short"),
    "cut.ms": (h.cut(h.ms_chain()), "cut short"),
    "cut.mge": (h.cut(h.mge_named()), "cut short"),
    "far_buffer.tflite": (h.tflite_with("buffers", 1, offset=1 << 40, size=24), "a buffer ends at byte"),
    "far_tensor.tflite": (h.tflite_with("operators", 0, inputs=[0, 99]), "tensor 99"),
    "far_tensor.ms": (h.ms_chain(reads=(0, 99)), "tensor 99"),
    "far_tensor.mnn": (h.mnn_chain(2, inputIndexes=[0, 99]), "tensor 99"),
    "many_tensors.mnn": (h.mnn_unnamed(4_000_000), "claims 4,000,000 tensors"),
    "many_blocks.mnn": (h.mnn_chain(3, main_type="SpaceBatch", main=h.MANY_BLOCKS), "100 block sizes"),
    "cycle.onnx": (h.onnx([node("Add", "x y", "a"), node("Relu", "a", "y")]), "cycle"),
    "own_input.onnx": (h.onnx([node("Add", "x y", "y")]), "cycle"),
    "cycle.tflite": (h.tflite_with("operators", 0, inputs=[0, 3]), "cycle"),
    "cycle_through_input.tflite": (h.tflite_with("operators", 1, outputs=[0]), "cycle"),
    "cycle_through_constant.tflite": (h.tflite_with("operators", 1, outputs=[1]), "cycle"),
    "cycle.ms": (h.ms_chain(reads=(0, 3)), "cycle"),
    "inverted_range.mnn": (h.mnn_quantised(200, 127), "impossible scale, zero point, minimum and maximum"),
    "vast_range.mnn": (h.mnn_quantised(-1e30, 127), "impossible scale, zero point, minimum and maximum"),
    "cycle.mnn": (h.mnn_chain(2, inputIndexes=[0, 3]), "cycle"),
    "cycle.mge": (h.mge_with(lambda ops: (ops[-1].array(7, "<u4"), ops[-1].array(8, "<u4"))), "come before it"),
    "no_producer.onnx": (h.onnx([node("Add", "x q", "y")]), "'q', which nothing defines"),
    "vast_but_empty_constant.onnx": (h.onnx_with_constant(dims=(0, *VAST), raw_data=b""), "impossible shape"),
    "vast_constant.onnx": (h.onnx_with_constant(dims=VAST), "'w' is unreadable"),
    "negative_constant.tflite": (h.tflite_with("tensors", 1, shape=(-2, -3)), "impossible shape"),
    "vast_constant.ms": (h.ms_chain({2: np.array(VAST, np.int32)}), "'constant1' is unreadable"),
    "vast_constant.mnn": (h.mnn_chain(1, {"dims": VAST}), "impossible shape"),
    "many_axes.onnx": (h.onnx([node("Relu", "x", "y")], {"x": (np.float32, (1,) * 100)}), "100 axes"),
    "deep_graphs.onnx": (h.onnx_nested(1000), "nested deeper"),
    "deep_functions.onnx": (h.onnx_functions(100, 1, "Relu"), "nested more than"),
    "recursive.onnx": (h.onnx_functions(0, 1, "own.f0"), "call themselves"),
    "outside.tflite": (h.tflite_with_side_file("../secret"), OUTSIDE),
}
UNRUNNABLE = {
    "far_weights.onnx": (h.onnx_with_side_file("far_weights.mnn.weight", 1 << 62), "has 24 bytes"),
    "far_weights.mnn": (h.mnn_chain(1, {"external": [1 << 62, 24], "float32s": []}), "has 24 bytes"),
    "no_producer.tflite": (h.tflite_with("tensors", 1, buffer=0), "nothing gives a value to tensor 'g0t1'"),
    "no_producer.ms": (h.ms_chain(reads=(0, 4)), "nothing gives a value to tensor 'loose'"),
    "no_producer.mnn": (h.mnn_chain(2, inputIndexes=[0, 4]), "nothing gives a value to tensor 'loose'"),
    "vast_result.onnx": (h.onnx([node("ConstantOfShape", "s", "y")], constants={"s": VAST}), "over the limit"),
    "complex.tflite": (h.tflite_chain(x=X.astype(np.complex64)), "ADD of complex numbers"),
    "left_out.onnx": (h.onnx([node("Identity", [""], "y")]), "an input that it needs is left out"),
    "word_for_number.onnx": (h.onnx([node("ReduceSum", "x", "y", keepdims="0")]), "'keepdims' is of the wrong type"),
    "list_for_number.onnx": (h.onnx([node("Softmax", "x", "y", axis=[1])]), "'axis' is of the wrong type"),
    "list_of_lists.onnx": (
        h.onnx([node("SequenceConstruct", "x", "list"), node("SequenceConstruct", "list list", "y")]),
        "a list can hold only tensors",
    ),
    "empty_mirror.onnx": (
        h.onnx([node("Pad", "x p", "y", mode="reflect")], {"x": X[:0]}, constants={"p": [1, 1, 1, 1]}),
        "nothing to pad with",
    ),
    "recursive.tflite": (h.tflite_recursive(), "more than 64 deep"),
    "recursive.ms": (h.ms_recursive(), "more than 64 deep"),
    "recursive.mnn": (h.mnn_recursive(), "more than 64 deep"),
    "region_past_source.mnn": (h.mnn_raster(source=1), "reaches element 6"),
    "region_before_target.mnn": (h.mnn_raster(target=-1), "reaches element -1"),
    "region_of_vast_stride.mnn": (h.mnn_raster(stride=1 << 30), "reaches element 5,368,709,120"),
    "region_of_vast_size.mnn": (h.mnn_raster(stride=0, size=(1 << 31) - 1), "over the limit"),
    "outside.onnx": (h.onnx_with_side_file("../secret"), OUTSIDE),
    "outside.ms": (h.ms_with_side_file("../secret"), OUTSIDE),
}
VAST_INPUTS = {
    "vast.onnx": h.onnx([node("Relu", "x", "y")], {"x": (np.float32, VAST)}),
    "vast_but_empty.onnx": h.onnx([node("Relu", "x", "y")], {"x": (np.float32, (0, *VAST))}),
    "vast.tflite": h.tflite_with("tensors", 0, shape=VAST),
    "vast.ms": h.ms_chain(shape=VAST),
    "vast.mnn": h.mnn_chain(0, {"dims": VAST}),
    "vast.mge": h.mge_with(lambda ops: (ops[0].tables(11)[0].array(1, "<u4"), VAST[:2])),
}
NAMED = {
    "named.onnx": h.onnx_named(),
    "named.tflite": h.tflite_named(),
    "named.ms": h.ms_named(),
    "named.mnn": h.mnn_named(),
    "named.mge": h.mge_named(),
}
# Each has a constant that is found wanting only when it is decoded.
UNDECODABLE = {
    "short.onnx": (h.onnx_with_constant(raw_data=b"abc"), "w", "it has 3 bytes"),
    "strings.onnx": (h.onnx_with_constant(data_type=TensorProto.STRING), "w", "it holds STRING"),
    "strings.tflite": (h.tflite_with("tensors", 1, type=5), "g0t1", "it does not hold the 6 strings"),
    "short.ms": (h.ms_chain({6: np.zeros(5, np.uint8)}), "constant1", "it has 5 bytes"),
    "absent.mnn": (h.mnn_chain(1, {"float32s": []}), "t1", "the file was saved without its weights"),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hostile") / "models"
    folder.mkdir()
    files = VAST_INPUTS | NAMED | {name: case[0] for name, case in (UNREADABLE | UNRUNNABLE | UNDECODABLE).items()}
    files |= {"../secret": X.tobytes(), "far_weights.mnn.weight": X.tobytes()}
    for name, contents in files.items():
        if isinstance(contents, bytes):
            (folder / name).write_bytes(contents)
    mnn.perform([net.conversion(folder / name) for name, net in files.items() if not isinstance(net, bytes)])
    return folder


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_damaged_file_is_refused(every_subcommand, folder, name):
    for answer in every_subcommand(folder / name).values():
        assert (answer.status, answer.out) == (2, "")
        assert answer.err.startswith(f"Cannot read {folder / name}: ")
        assert UNREADABLE[name][1] in answer.err


@pytest.mark.parametrize("name", UNRUNNABLE)
def test_a_model_that_cannot_run_opens_and_says_why(every_subcommand, folder, name, tmp_path, monkeypatch):
    monkeypatch.setattr("runtime.graph.walk.MAX_WORK", 200)  # or the recursive ones take a second for each command
    for subcommand, answer in every_subcommand(folder / name).items():
        assert answer.status == (2 if subcommand in RUNNING else 0)
        assert subcommand not in RUNNING or UNRUNNABLE[name][1] in answer.last
    assert not any((tmp_path / "work").iterdir())


def test_an_output_that_nothing_computes_is_pointed_out(every_subcommand, tmp_path):
    path = tmp_path / "net.tflite"
    path.write_bytes(h.tflite_chain(lambda net: setattr(net.graph, "outputs", [net.tensor(name="loose")])))
    for answer in every_subcommand(path).values():
        assert "Nothing gives a value to tensor 'loose'" in answer.out + answer.err


@pytest.mark.parametrize("name", VAST_INPUTS)
def test_a_vast_input_is_described_but_not_made(every_subcommand, folder, name):
    answers = every_subcommand(folder / name)
    assert "1073741824×1073741824" in answers.pop("info").out
    for answer in answers.values():
        assert answer.status == 2
        assert answer.last.startswith("Input '")
        assert "--shape" in answer.last


@pytest.mark.parametrize("keepdims", [0, 1])
def test_a_vast_input_is_not_cut_into_pieces_to_learn_their_shapes(opscope, tmp_path, keepdims):
    split = node("SplitToSequence", "x", "y", keepdims=keepdims)
    (tmp_path / "net.onnx").write_bytes(h.onnx([split], {"x": (np.float32, VAST)}))
    assert "1,073,741,824 pieces are over the limit" in opscope("info", tmp_path / "net.onnx").out


@pytest.mark.parametrize("name", UNDECODABLE)
def test_a_constant_that_cannot_be_decoded_names_its_file_and_itself(opscope, folder, name):
    path, (_, tensor, cause) = folder / name, UNDECODABLE[name]
    dumped = opscope("dump", path, "-o", "w.npy", "--tensors", tensor)
    for answer in (dumped, opscope(path, "--batch", "-ex", f"print {tensor}")):
        assert answer.status == 2
        assert answer.last.startswith(f"In {path}, tensor {tensor!r} cannot be read: {cause}")


@pytest.mark.parametrize("way", ["absolute", "link"])
def test_a_side_file_is_not_reached_in_other_ways(opscope, folder, tmp_path, way):
    secret = folder.parent / "secret"
    secret.with_name("three").write_bytes(X[0].tobytes())
    if way == "link":
        (tmp_path / "w.bin").symlink_to(secret.with_name("three"))
    (tmp_path / "net.onnx").write_bytes(h.onnx_with_side_file("w.bin" if way == "link" else str(secret)))
    answer = opscope("check", tmp_path / "net.onnx")
    assert answer.status == 2
    assert "the model's folder" in answer.last


@pytest.mark.filterwarnings("error")
def test_a_vast_scale_gives_inf_and_no_warning(opscope, tmp_path):
    net = writer.Net()
    steps = net.constant(np.full(X.shape, 100, np.int8), writer.scales(1e38))
    net.op("AddFusion", net.input("x", X), steps, quant=4)
    (tmp_path / "net.ms").write_bytes(net.to_bytes())
    assert "inf" in opscope(tmp_path / "net.ms", "--batch", "-ex", "print %0").out


def test_an_input_of_the_widest_integers_can_be_made_up(opscope, tmp_path):
    net = tflite.Builder()
    net.op("SHAPE", net.input(X.astype(np.uint64), tflite.grid(0.5)), out=np.int32)
    (tmp_path / "net.tflite").write_bytes(net.to_bytes())
    assert opscope("dump", tmp_path / "net.tflite", "-o", "out.npz").status == 0


def test_a_side_file_may_be_a_loop_of_links(opscope, tmp_path):
    (tmp_path / "w.bin").symlink_to(tmp_path / "w.bin")
    (tmp_path / "net.onnx").write_bytes(h.onnx_with_side_file("w.bin"))
    assert "'w.bin' cannot be read" in opscope("check", tmp_path / "net.onnx").last


def test_functions_that_multiply_are_refused(opscope, tmp_path, monkeypatch):
    monkeypatch.setattr("runtime.formats.onnx.reader.MAX_EXPANSION", 1000)
    (tmp_path / "net.onnx").write_bytes(h.onnx_functions(40, 2, "Relu"))
    assert "expand to more than" in opscope("info", tmp_path / "net.onnx").last


@pytest.mark.parametrize("name", NAMED)
def test_names_are_shown_as_text(every_subcommand, opscope, folder, name):
    answers = every_subcommand(folder / name)
    assert {answer.status for answer in answers.values()} == {0}
    assert "\\x1b[" in answers["batch"].out
    tensors = json.loads(opscope("info", folder / name, "--json").out)["tensors"]
    assert name.endswith("mge") or {each["name"] for each in tensors} >= set(h.NAMES)


@pytest.mark.parametrize("kind", KINDS)
def test_names_lead_no_export_out_of_its_place(opscope, folder, tmp_path, kind):
    target = tmp_path / "work/a/b/out"
    target.parent.mkdir(parents=True)
    before = set(tmp_path.rglob("*"))
    assert opscope("dump", folder / "named.onnx", "-o", target, "--as", kind).status == 0
    written = set(tmp_path.rglob("*")) - before
    assert target in written
    assert all(each.is_relative_to(target) and each.name.isprintable() for each in written)
    if kind == "npz":
        assert len(zipfile.ZipFile(target).namelist()) == 1 + len(h.NAMES)
