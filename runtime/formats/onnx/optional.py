"""The attributes that an op takes but a file may leave out, so that the user can set them."""

from collections.abc import Sequence
from types import UnionType
from typing import Any, get_args, get_origin

from onnx import defs

from runtime.formats.onnx.ops import OPS
from runtime.model import Op

_TYPE = defs.OpSchema.AttrType
_EXAMPLES: dict[object, Any] = {_TYPE.INT: 0, _TYPE.FLOAT: 0.0, _TYPE.STRING: ""}
_EXAMPLES |= {_TYPE.INTS: (0,), _TYPE.FLOATS: (0.0,), _TYPE.STRINGS: ("",)}
_STANDARD_OWNERS = ("Conv", "LSTM")  # Custom ops share their untyped attributes with these.


def optional_attributes(op: Op) -> dict[str, Any]:
    """Each attribute with a value of the right type."""
    schemas = [defs.get_schema(name) for name in (*_STANDARD_OWNERS, op.type) if defs.has(name)]
    standard = {name: _EXAMPLES.get(each.type) for schema in schemas for name, each in schema.attributes.items()}
    examples = {
        name: standard.get(name) if annotation is object else _example(annotation)
        for name, annotation in OPS.attributes(op.run).items()
    }
    return {name: example for name, example in examples.items() if example is not None}


def _example(annotation: Any) -> Any:
    if isinstance(annotation, UnionType):
        return _example(get_args(annotation)[0])
    if get_origin(annotation) is Sequence:
        return (_example(*get_args(annotation)),)
    return annotation() if annotation in (int, float, str) else None
