"""Whether an attribute only spells out its default, as optimisers do when they save a file."""

from onnx import defs

from runtime.formats.onnx.attributes import plain
from runtime.formats.onnx.ops.nchwc import DOMAIN as NCHWC
from runtime.model import Op

_SAME_FOR_EACH_AXIS = {"dilations": 1, "strides": 1, "pads": 0, "output_padding": 0}


def is_default(op: Op, key: str) -> bool:
    value = op.attrs[key]
    if (op.variant, key) == (NCHWC, "block_size"):  # The reader adds it.
        return True
    if key in _SAME_FOR_EACH_AXIS and isinstance(value, tuple):
        return set(value) <= {_SAME_FOR_EACH_AXIS[key]}
    # The custom convolutions have no schema here, and share the standard one's attributes.
    schemas = [defs.get_schema(name) for name in (op.type, "Conv") if defs.has(name)]
    default = next((each.attributes[key].default_value for each in schemas if key in each.attributes), None)
    return bool(default is not None and default.type and plain(key, default) == value)
