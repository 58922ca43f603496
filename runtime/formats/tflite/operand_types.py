"""Operands whose types must agree, or else LiteRT's kernel refuses the op."""

from runtime.formats.tflite.result_types import COMPARISONS
from runtime.model import Model, Op, Tensor
from runtime.value import is_float

_RESULT = -1

# The slots whose tensors must have one type. `_RESULT` stands for the op's first output.
_SAME_TYPE = {
    **dict.fromkeys((*COMPARISONS, "ADD", "SUB", "MUL", "DIV", "POW", "SQUARED_DIFFERENCE", "ATAN2"), (0, 1)),
    **dict.fromkeys(("MAXIMUM", "MINIMUM", "FLOOR_DIV", "FLOOR_MOD", "BITWISE_XOR", "RIGHT_SHIFT"), (0, 1)),
    **dict.fromkeys(("LOGICAL_AND", "LOGICAL_OR", "DYNAMIC_UPDATE_SLICE"), (0, 1)),
    **dict.fromkeys(("SELECT", "SELECT_V2"), (1, 2)),
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "MAX_POOL_2D", "AVERAGE_POOL_2D", "L2_POOL_2D"), (0, _RESULT)),
    **dict.fromkeys(("RELU", "RELU6", "LEAKY_RELU", "HARD_SWISH", "LOGISTIC", "TANH", "GELU", "ELU"), (0, _RESULT)),
    **dict.fromkeys(("ABS", "LOG", "SQRT", "RSQRT", "SQUARE", "SIN", "COS", "L2_NORMALIZATION"), (0, _RESULT)),
    **dict.fromkeys(("PAD", "STRIDED_SLICE", "SLICE", "TRANSPOSE", "TILE", "UNPACK"), (0, _RESULT)),
    **dict.fromkeys(("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "BROADCAST_TO"), (0, _RESULT)),
    "PADV2": (0, 2, _RESULT),
    "RANGE": (0, 1, 2),
}
_ALL_THE_SAME_TYPE = ("CONCATENATION", "PACK", "ADD_N")
_WEIGHTED = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


def type_conflict(model: Model, op: Op) -> str | None:
    """The two tensors whose types LiteRT's kernel will not take together, in words."""
    indices = {**dict(enumerate(op.inputs)), _RESULT: op.writes[0]}
    tensors = {slot: model.tensors[index] for slot, index in indices.items() if index is not None}
    typed = {slot: tensor for slot, tensor in tensors.items() if tensor.dtype is not None}
    slots = typed if op.type in _ALL_THE_SAME_TYPE else _SAME_TYPE.get(op.type, ())
    alike = [typed[slot] for slot in slots if slot in typed]
    pairs = [(alike[0], other) for other in alike if other.dtype != alike[0].dtype]
    if op.type in _WEIGHTED and (x := typed.get(0)):
        # A float input can take integer weights, but not the other way round. The bias follows the input.
        pairs += [(x, typed[1])] if 1 in typed and _is_float(typed[1]) and not _is_float(x) else []
        pairs += [(x, typed[2])] if 2 in typed and _is_float(typed[2]) != _is_float(x) else []
    if not pairs:
        return None
    return ", but ".join(f"{model.labels[tensor.index]!r} is {tensor.dtype}" for tensor in pairs[0])


def _is_float(tensor: Tensor) -> bool:
    return tensor.dtype is not None and is_float(tensor.dtype)
