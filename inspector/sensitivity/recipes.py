"""A list of layers to keep in float, in the form that the quantiser of the model's format takes."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from runtime.model import Model, Op


@dataclass(frozen=True, slots=True)
class Recipe:
    quantiser: str
    instruction: str
    lines: Sequence[str]  # to paste


def op_name(model: Model, op: Op) -> str:
    """An op without a name, as every TFLite op is, goes by its result."""
    return op.name or (model.labels[op.writes[0]] if op.writes else f"#{op.index}")


def recipe_for(model: Model, ops: Sequence[Op], rounds_activations: bool) -> Recipe:
    """`model` is the one that the quantiser reads, or else the one that it wrote."""
    return _RECIPES.get(model.format, _plain)(model, ops, rounds_activations)


def _onnxruntime(model: Model, ops: Sequence[Op], rounds_activations: bool) -> Recipe:
    instruction = "Give this to onnxruntime's quantize_static, quantize_dynamic or MatMulNBitsQuantizer:"
    if not all(op.name for op in ops):
        outputs = json.dumps([model.tensors[op.writes[0]].name for op in ops])
        return Recipe(
            "onnxruntime",
            "onnxruntime excludes nodes by name, and some of these have none. Name them, and quantise that model:",
            [
                "for node in model.graph.node: node.name = node.name or node.output[0]",
                f"nodes_to_exclude=[node.name for node in model.graph.node if node.output[0] in {outputs}]",
            ],
        )
    return Recipe("onnxruntime", instruction, [f"nodes_to_exclude={json.dumps([op.name for op in ops])}"])


def _ai_edge_quantizer(model: Model, ops: Sequence[Op], rounds_activations: bool) -> Recipe:
    """It searches for a pattern in an op's scope, which is the names of its outputs with a semicolon after each."""
    scopes = ("".join(f"{model.tensors[index].name};" for index in op.writes) for op in ops)
    lines = [
        f'quantizer.update_quantization_recipe({f"^{re.escape(each)}?$"!r}, "*", algorithm_key="no_quantize")'
        for each in scopes
    ]
    return Recipe("ai-edge-quantizer", "With ai-edge-quantizer, add this after the rest of your recipe:", lines)


def _mnn(model: Model, ops: Sequence[Op], rounds_activations: bool) -> Recipe:
    names = json.dumps([op.name for op in ops])
    if rounds_activations:
        instruction = "Add this to the JSON configuration of MNN's quantized.out:"
        return Recipe("MNN", instruction, [f'"skip_quant_op_names": {names}'])
    instruction = (
        "Give MNNConvert --compressionParamsFile layers.json, which writes that file if it does not exist. "
        'Set "bits" to 0 for these ops, and convert again:'
    )
    return Recipe("MNN", instruction, [names])


def _plain(model: Model, ops: Sequence[Op], rounds_activations: bool) -> Recipe:
    return Recipe("", "Have your quantiser skip these ops:", [json.dumps([op_name(model, op) for op in ops])])


_RECIPES: dict[str, Callable[[Model, Sequence[Op], bool], Recipe]] = {
    "onnx": _onnxruntime,
    "tflite": _ai_edge_quantizer,
    "mnn": _mnn,
}
