"""The element types of results. Some of LiteRT's kernels set the type themselves, whatever the file declares."""

from collections.abc import Sequence

from runtime.formats.tflite.buffers import Record, entry
from runtime.formats.tflite.codes import builtin_name
from runtime.formats.tflite.options import builtin_options

COMPARISONS = ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")

# For each op whose result takes the type of an input, the slot of that input.
_LIKE_INPUT = {
    **dict.fromkeys(("ADD", "SUB", "DIV", "SQUARED_DIFFERENCE", "ADD_N", "MAXIMUM", "MINIMUM", "POW", "PRELU"), 0),
    **dict.fromkeys(("FLOOR_DIV", "FLOOR_MOD", "CEIL", "FLOOR", "ROUND", "EXP", "NEG", "ZEROS_LIKE"), 0),
    **dict.fromkeys(("EXPAND_DIMS", "GATHER", "GATHER_ND", "RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"), 0),
    **dict.fromkeys(("FILL", "SELECT", "SELECT_V2", "SCATTER_ND"), 1),
}
# For each op whose result has the type that an attribute names, that attribute.
_BY_ATTRIBUTE = {"ARG_MAX": "output_type", "ARG_MIN": "output_type", "SHAPE": "out_type"}


def with_result_types(subgraph: Record, codes: Sequence[Record]) -> Record:
    """The subgraph, with each tensor of the type that it has when LiteRT runs it."""
    tensors = list(subgraph["tensors"])
    for operator in subgraph["operators"]:
        found = _result_type(builtin_name(entry(codes, operator["code"], "op type")), operator, tensors)
        for local in operator["outputs"] or () if found else ():
            if local >= 0 and entry(tensors, local, "tensor")["type"] != found:
                tensors[local] = {**tensors[local], "type": found}
    return {**subgraph, "tensors": tensors}


def _result_type(op_type: str, operator: Record, tensors: Sequence[Record]) -> str | None:
    if op_type in COMPARISONS:
        return "BOOL"
    if op_type in _BY_ATTRIBUTE:
        named: str | None = builtin_options(operator).get(_BY_ATTRIBUTE[op_type])
        return named if named in ("INT32", "INT64") else None
    slot, inputs = _LIKE_INPUT.get(op_type), operator["inputs"] or ()
    if slot is None or slot >= len(inputs) or inputs[slot] < 0:
        return None
    return str(entry(tensors, inputs[slot], "tensor")["type"])
