import json
import random

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

from inspector.debugger.core import Debugger
from inspector.job import Job
from samples import FOLDER
from tests.inspector.app.user import on_screen, using
from tests.oracles.mnn import convert
from tests.oracles.onnx import make_graph, make_model, node, noise, save


def resnet(blocks=3):
    nodes, constants, x = [], {}, "x"

    def layer(source, name):
        constants[f"{name}.w"] = noise(16, 16, 3, 3, seed=len(constants))
        constants.update(
            {f"{name}.{key}": noise(16, seed=len(constants) + at) ** 2 + 0.5 for at, key in enumerate("sbmv")}
        )
        nodes.append(node("Conv", [source, f"{name}.w"], f"{name}.c", pads=[1] * 4))
        nodes.append(node("BatchNormalization", [f"{name}.c", *(f"{name}.{key}" for key in "sbmv")], name))
        return name

    for block in range(blocks):
        nodes.append(node("Relu", layer(x, f"a{block}"), f"r{block}"))
        nodes.append(node("Add", [layer(f"r{block}", f"b{block}"), x], f"s{block}"))
        nodes.append(node("Relu", f"s{block}", x := f"y{block}"))
    for at, each in enumerate(nodes):
        each.name = f"/blocks.{at // 7}/{each.op_type}_{at}"
    return make_model(nodes, {"x": noise(1, 16, 8, 8)}, x, constants)


def renamed(model, seed=0):
    """New names throughout, and another valid order of the ops."""
    graph, rng = model.graph, random.Random(seed)
    tensors = [each.name for each in (*graph.input, *graph.initializer)] + [
        n for each in graph.node for n in each.output
    ]
    names = {name: f"t{at}" for at, name in enumerate(rng.sample(tensors, len(tensors)))} | {"": ""}
    waiting, known, ordered = list(graph.node), {"", *tensors[: len(graph.input) + len(graph.initializer)]}, []
    while waiting:
        ordered.append(each := rng.choice([each for each in waiting if known.issuperset(each.input)]))
        waiting.remove(each)
        known.update(each.output)
    for each in ordered:
        each.input[:], each.output[:], each.name = map(names.get, each.input[:]), map(names.get, each.output[:]), ""
        each.ClearField("metadata_props")
    for each in (*graph.input, *graph.output, *graph.initializer):
        each.name = names[each.name]
    graph.CopyFrom(onnx.helper.make_graph(ordered, "other", graph.input, graph.output, graph.initializer))
    return model


@pytest.fixture
def changes(opscope, tmp_path):
    def run(old, new, *options):
        paths = [
            save(each, tmp_path / name) if isinstance(each, onnx.ModelProto) else each
            for name, each in (("old.onnx", old), ("new.onnx", new))
        ]
        status, out, err = opscope("changes", *paths, *options)
        assert status in (0, 1), err
        return status, json.loads(out) if "--json" in options else out

    return run


def types(answer):
    return [[op["type"] for op in answer[key]] for key in ("added", "removed", "changed")]


def test_new_names_and_another_order_are_no_changes(changes):
    status, out = changes(FOLDER / "vit.onnx", renamed(onnx.load(FOLDER / "vit.onnx")))
    assert (status, "no changes" in out, "new names" in out) == (0, True, True)


@pytest.mark.parametrize(
    ("level", "rows"),
    [
        ("BASIC", ["6 × Conv + BatchNormalization became Conv  (blocks.*)"]),
        (
            "EXTENDED",
            ["3 × Conv + BatchNormalization + Relu became FusedConv", "3 × Conv + BatchNormalization became Conv"],
        ),
    ],
)
def test_the_optimiser_s_fusions_are_summed_whatever_the_names(changes, tmp_path, level, rows):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}")
    options.optimized_model_filepath = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(resnet().SerializeToString(), options, providers=["CPUExecutionProvider"])
    status, out = changes(resnet(), renamed(onnx.load(tmp_path / "optimised.onnx")))
    found = [line for line in out.splitlines() if " × " in line]
    assert (status, len(found)) == (1, len(rows))
    assert all(any(line.startswith(row) for line in found) for row in rows)


def other_weight(graph):
    weight = next(each for each in graph.initializer if each.name == "b1.w")
    weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight) * 1.5, weight.name))


def transposed_weight(graph):
    weight = next(each for each in graph.initializer if each.name == "b1.w")
    weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).swapaxes(0, 1), weight.name))


def other_padding(graph):
    graph.node[7].attribute[0].ints[:] = [0, 0, 2, 2]


def other_epsilon(graph):
    graph.node[8].attribute.append(onnx.helper.make_attribute("epsilon", 0.001))


def other_skip(graph):
    graph.node[12].input[1] = "x"


def other_activation(graph):
    graph.node[9].op_type = "Sigmoid"


def lost_activation(graph):
    graph.node[10].input[0] = "a1"
    del graph.node[9]


def lost_block(graph):
    graph.node[14].input[0] = graph.node[19].input[1] = "y0"
    del graph.node[7:14]


@pytest.mark.parametrize(
    ("edit", "expected", "words"),
    [
        (other_weight, [[], [], ["Conv"]], "weights off by 0.5"),
        (transposed_weight, [[], [], ["Conv"]], "weights reordered"),
        (other_padding, [[], [], ["Conv"]], "pads [1, 1, 1, 1] → [0, 0, 2, 2]"),
        (other_epsilon, [[], [], ["BatchNormalization"]], "epsilon=0.001"),
        (other_skip, [[], [], ["Add"]], "in place of 'y0'"),
        (other_activation, [["Sigmoid"], ["Relu"], []], "Relu became Sigmoid"),
        (lost_activation, [[], ["Relu"], []], "Relu removed  (/blocks.1/Relu_9)"),
        (
            lost_block,
            [[], ["Conv", "BatchNormalization", "Relu", "Conv", "BatchNormalization", "Add", "Relu"], []],
            "2 × Conv removed  (blocks.1)",
        ),
    ],
)
def test_one_edit_is_found_and_nothing_else(changes, edit, expected, words):
    edit((new := resnet()).graph)
    new = renamed(new)
    assert types(changes(resnet(), new, "--json")[1]) == expected
    assert words in changes(resnet(), new)[1]


def test_a_formula_that_became_one_op(changes):
    x, constants = {"x": noise(2, 8)}, {"w": noise(8, 8)}
    spelt = [node("Exp", "a", "e"), node("ReduceSum", "e", "s"), node("Div", "e s", "y")]
    old, new = (
        make_model([node("MatMul", "x w", "a"), *rest], x, "y", constants)
        for rest in (spelt, [node("Softmax", "a", "y")])
    )
    assert "Exp + ReduceSum + Div became Softmax" in changes(old, new)[1]


def test_a_change_inside_a_subgraph(changes):
    def model(then, otherwise):
        branches = {
            key: make_graph([node(kind, "x", key)], "", key)
            for key, kind in (("then_branch", then), ("else_branch", otherwise))
        }
        return make_model([node("If", "c", "y", **branches)], {"c": np.True_, "x": noise(2)}, "y")

    assert changes(model("Neg", "Abs"), model("Neg", "Abs"))[0] == 0
    assert changes(model("Neg", "Abs"), model("Abs", "Neg"))[0] == 1
    assert types(changes(model("Neg", "Abs"), model("Neg", "Exp"), "--json")[1])[:2] == [["Exp"], ["Abs"]]


def test_inputs_outputs_and_totals(changes):
    nodes, constants = [node("MatMul", "x w", "a"), node("Relu", "a", "y")], {"w": noise(8, 4)}
    old = make_model(nodes, {"x": (np.float32, ["batch", 8])}, "y a", constants)
    status, answer = changes(old, make_model(nodes, {"x": noise(5, 8)}, "y", constants), "--json")
    assert (status, types(answer)) == (1, [[], [], []])
    assert [(each["name"], each["text"]) for each in answer["interface"]] == [("x", "?×8 → 5×8"), ("a", "removed")]
    assert answer["old"]["flops"] == answer["new"]["flops"] == 2 * 5 * 8 * 4 + 5 * 4


def test_across_formats_and_after_quantising(changes):
    out = changes(FOLDER / "shapes.onnx", FOLDER / "shapes.mnn")[1]
    assert "10 × Conv + BatchNormalization + Relu became Convolution" in out
    assert "6 × Conv + BatchNormalization became ConvolutionDepthwise" in out
    assert " removed  " not in out
    assert (
        "11 × Convolution: weights float32 → 8-bit"
        in changes(FOLDER / "shapes_float.mnn", FOLDER / "shapes_int8.mnn")[1]
    )


@on_screen
async def test_the_listing_marks_the_changes(tmp_path):
    other_padding((new := resnet(2)).graph)
    lost_activation(new.graph)
    for each in new.graph.node:
        each.name = ""
    old, debugger = save(resnet(2), tmp_path / "old.onnx"), Debugger(Job.open(save(new, tmp_path / "new.onnx")))
    async with using(debugger, commands=[f'changes "{old}"']) as user:
        assert "changed" in user.row("a1.c")
        assert "removed" in user.row("b1.c")
        assert not {"changed", "removed"} & set(user.row("a0.c"))


def test_across_formats_an_attribute_of_another_name_shows_in_what_the_op_gives(changes, tmp_path):
    def resizing(name, mapping):
        nodes = [
            node("Resize", "x _ scales", "up", name="up", mode="linear", coordinate_transformation_mode=mapping),
            node("LeakyRelu", "up", "y", alpha=0.2),
        ]
        model = make_model(nodes, {"x": noise(1, 4, 3, 3)}, "y", {"scales": np.array([1, 1, 2, 2], np.float32)})
        return save(model, tmp_path / name)

    source = resizing("source.onnx", "half_pixel")
    converted = convert(source, tmp_path / "net.mnn")
    assert "other results" not in changes(source, converted)[1]
    out = changes(resizing("corners.onnx", "align_corners"), converted)[1]
    assert out.count("gives other results") == out.count("Interp(bilinear): gives other results") == 1
