from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from inspector.analysis.auxiliary_ops import Auxiliary, auxiliary_ops
from inspector.analysis.costs import op_flops, parameter_count
from runtime.errors import UsageError
from runtime.graph.location import locate
from runtime.graph.modules import module_tree
from runtime.graph.scopes import scope_in_name, with_scopes
from runtime.graph.selection import summarise_ops
from runtime.graph.shapes import infer
from runtime.model import SourceLine
from tests.oracles.onnx import make_model, node, noise, opened


def chain(*names):
    """One Relu for each name. Op i writes tensor t{i + 1}."""
    nodes = [node("Relu", f"t{at}", f"t{at + 1}", name=name) for at, name in enumerate(names)]
    return with_scopes(opened(make_model(nodes, {"t0": noise(2)}, f"t{len(names)}")))


PARTS = ("norm1", "attn/q", "attn/k", "norm2")
STACK = chain("/m/embed/A", *(f"/m/layers.{n}/{part}/A" for n in range(12) for part in PARTS), "/head/A")


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("/layer1/layer1.0/conv1/Conv", "layer1.0.conv1"),
        ("/model.22/cv2.0/cv2.0.1/conv/Conv_output_0", "model.22.cv2.0.1.conv"),
        ("/Add_3", ""),
        ("/a/Conv_output_0___tr4/b/b.0/Add_output_0", "b.0"),
        ("If_0_else_branch__Inline_0__/decoder/rnn/LSTM", "decoder.rnn"),
        ("net/block_1/Relu6;net/bn/FusedBatchNormV3", "net.block_1"),
        (
            "my.Net/torch.nn.modules.container.Sequential_layer1/my.Block_0/torch.nn.Conv2d_down_conv;6",
            "layer1.0.down_conv",
        ),
        ("Default/backbone-LeNet5/conv2-Conv2d/Conv2D-op98", "backbone.conv2"),
        ("b2b.1.BatchNorm:o2", "b2b.1"),
        ("p2o.Add.215", None),
        ("conv2d_13.tmp_0", None),
        ("Reshape222", None),
    ],
)
def test_each_exporters_spelling_gives_the_module(name, module):
    scope = scope_in_name(name)
    assert (None if scope is None else ".".join(scope)) == module


def test_a_nameless_op_joins_its_reader_and_a_second_call_its_module():
    model = chain("/a/relu/Relu", "Reshape7", "/a/fc/Gemm", "/a/relu_1/Relu", "/a/ln_1/Norm", "output")
    assert [op.module for op in model.ops] == ["a.relu", "a.fc", "a.fc", "a.relu", "a.ln_1", ""]


def test_a_tensorflow_op_without_a_path_stays_between_its_neighbours():
    assert [op.module for op in chain("net/a/Relu", "add", "net/b/Relu").ops] == ["net.a", "net", "net.b"]


@pytest.mark.parametrize(
    ("pattern", "indices"),
    [
        ("#3", [3]),
        ("t4", [3]),
        ("m.layers.1", [5, 6, 7, 8]),
        ("layers.1.attn", [6, 7]),
        ("layers/1/attn", [6, 7]),
        ("layers.*.norm1", list(range(1, 49, 4))),
        ("layers.9-10.norm*", [37, 40, 41, 44]),
        ("m.*.k", list(range(3, 49, 4))),
        ("/head/*", [49]),
    ],
)
def test_ops_are_found_by_name_module_and_glob(pattern, indices):
    assert [op.index for op in STACK.find_ops(pattern)] == indices


def test_a_module_stands_for_the_tensors_that_leave_it():
    assert [STACK.labels[index] for index in STACK.find_tensors("layers.0-1.attn")] == ["t4", "t8"]
    assert STACK.find_tensors("head") == STACK.outputs
    with pytest.raises(UsageError, match=r"Did you mean 'm\.embed'"):
        STACK.find_ops("m.embd")


def test_a_selection_is_summarised_briefly():
    ops = [op.index for each in ("norm1", "norm2", "layers.2-5.attn", "head") for op in STACK.find_ops(each)]
    assert summarise_ops(STACK, [op.index for op in STACK.find_ops("norm1")]) == ["m.layers.*.norm1"]
    assert summarise_ops(STACK, ops) == ["m.layers.*.norm*", "m.layers.2-5", "head"]


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sets(st.integers(0, 49)), st.booleans())
def test_a_summary_selects_exactly_its_ops(ops, inverted):
    ops = set(range(50)) - ops if inverted else ops
    assert {op.index for name in summarise_ops(STACK, ops) for op in STACK.find_ops(name)} == ops


@pytest.mark.parametrize("stem", ["a[0]", "[z-a]", "a/b"])
def test_modules_with_brackets_or_slashes_can_be_named_and_summarised(stem):
    plain = chain("w", "x", "y", "z")
    model = replace(plain, derive_scopes=lambda _: ((f"{stem}0",), (f"{stem}1",), (f"{stem}2",), ("head",)))
    assert model.find_ops(f"{stem}1") == (model.ops[1],)
    assert [op.index for name in summarise_ops(model, [0, 1, 2]) for op in model.find_ops(name)] == [0, 1, 2]


def test_the_tree_gathers_repeats_and_every_name_finds_its_ops():
    root = module_tree(STACK)
    assert [(each.label, each.repeats) for each in root.children[0].children] == [("embed", 0), ("layers.0–11", 12)]
    for module in list(root.walk())[1:]:
        assert tuple(op.index for op in STACK.find_ops(module.name)) == module.ops


def test_blocks_are_derived_from_resolutions_and_repeats():
    nodes, last = [], "x"
    for stage in "ab":
        nodes.append(node("MaxPool", last, last := stage, kernel_shape=[2, 2], strides=[2, 2]))
        for name in (f"{stage}{n}" for n in range(7)):
            nodes += [node("Relu", last, f"{name}r"), node("Tanh", f"{name}r", f"{name}t")]
            nodes.append(node("Add", f"{last} {name}t", last := name))
    model = with_scopes(opened(make_model(nodes, {"x": noise(1, 2, 8, 8)}, last)))
    assert [op.type for op in model.find_ops("stage2.block3")] == ["Relu", "Tanh", "Add"]
    assert model.find_tensors("stage2.block3") == (model.find_tensor("b2"),)
    assert [each.name for each in module_tree(model).walk() if each.repeats] == [
        "stage1–2",
        "stage1.block1–7",
        "stage2.block1–7",
    ]


def test_auxiliary_ops_and_costs():
    nodes = [
        node("QuantizeLinear", "x scale", "q"),
        node("DequantizeLinear", "q scale", "dq"),
        node("DequantizeLinear", "w scale", "wide"),
        node("MatMul", "dq wide", "product"),
        node("Shape", "product", "shape"),
        node("Abs", "shape", "target"),
        node("Reshape", "product target", "y"),
    ]
    constants = {"scale": np.float32(0.1), "w": np.ones((4, 3), np.int8)}
    model = opened(make_model(nodes, {"x": noise(2, 4)}, "y", constants))
    shapes = infer(model)
    qdq, shape = Auxiliary.QDQ, Auxiliary.SHAPE
    assert auxiliary_ops(model, lambda i: shapes[i].value) == {0: qdq, 1: qdq, 2: Auxiliary.WEIGHT, 4: shape, 5: shape}
    assert parameter_count(model, range(7)) == 12
    assert op_flops(model, lambda i: shapes[i].value)[3] == 2 * 2 * 4 * 3


def test_a_location_reads_only_python_files_and_shows_no_folders(tmp_path):
    for name in ("net.py", "notes.txt"):
        (tmp_path / name).write_bytes(b"\xef\xbb\xbfimport torch\r\n  y = f(x)\x1b\r\n")
    (tmp_path / "link.py").symlink_to(tmp_path / "notes.txt")
    model = replace(STACK, path=tmp_path / "model.onnx")

    def at(file, line=2):
        return locate(model, replace(model.ops[0], source=SourceLine(str(file), line)))

    assert str(at("C:\\Users\\me\\net.py")) == "m.embed, net.py:2"
    assert at("C:\\Users\\me\\net.py").code == at(tmp_path / "net.py").code == "y = f(x)\\x1b"
    assert at("net.py", 1).code == "import torch"
    assert not any(each.code for each in (at("notes.txt"), at("link.py"), at("net.py", 9), at("a\0.py")))


def test_a_module_that_is_named_by_a_number_takes_a_slash():
    model = chain("/0/a/A", "/1/a/A", "/1/b/A", "/2/a/A")
    assert [op.index for op in model.find_ops("1")] == [1]
    assert summarise_ops(model, [1, 2]) == ["1/"]
