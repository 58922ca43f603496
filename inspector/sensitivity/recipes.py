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


def recipe_for(model: Model, ops: Sequence[Op]) -> Recipe:
    """`model` is the one that the quantiser reads, or else the one that it wrote."""
    return _RECIPES.get(model.format, _plain)(model, ops)


def _onnxruntime(model: Model, ops: Sequence[Op]) -> Recipe:
    instruction = "Give this to onnxruntime's quantize_static, quantize_dynamic or MatMulNBitsQuantizer:"
    if not all(op.name for op in ops):
        outputs = json.dumps([model.tensors[op.writes[0]].name for op in ops])
        return Recipe(
            "onnxruntime",
            "onnxruntime excludes nodes by name, and these have none. Name them in the float model first:",
            [
                "for node in model.graph.node: node.name = node.name or node.output[0]",
                f"nodes_to_exclude=[node.name for node in model.graph.node if node.output[0] in {outputs}]",
            ],
        )
    return Recipe("onnxruntime", instruction, [f"nodes_to_exclude={json.dumps([op.name for op in ops])}"])


def _ai_edge_quantizer(model: Model, ops: Sequence[Op]) -> Recipe:
    """It searches for a pattern in an op's scope, which is the names of its outputs with a semicolon after each."""
    scopes = ("".join(f"{model.tensors[index].name};" for index in op.writes) for op in ops)
    lines = [
        f'quantizer.update_quantization_recipe({f"^{re.escape(each)}?$"!r}, "*", algorithm_key="no_quantize")'
        for each in scopes
    ]
    return Recipe("ai-edge-quantizer", "With ai-edge-quantizer, add this after the rest of your recipe:", lines)


def _mnn(model: Model, ops: Sequence[Op]) -> Recipe:
    line = f'"skip_quant_op_names": {json.dumps([op.name for op in ops])}'
    return Recipe("MNN", "Add this to the JSON configuration of MNN's quantized.out:", [line])


def _plain(model: Model, ops: Sequence[Op]) -> Recipe:
    return Recipe("", "Have your quantiser skip these ops:", [json.dumps([op.name for op in ops])])


_RECIPES: dict[str, Callable[[Model, Sequence[Op]], Recipe]] = {
    "onnx": _onnxruntime,
    "tflite": _ai_edge_quantizer,
    "mnn": _mnn,
}
