"""An op's attributes and a tensor's declared type, as plain data."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from onnx import AttributeProto, NodeProto, ValueInfoProto

from runtime.formats.onnx.dtypes import DTYPES, type_name
from runtime.formats.onnx.wire import text
from runtime.model import Tensor
from runtime.weight import Weight

Attributes: TypeAlias = Mapping[str, AttributeProto]

NAME_A_TYPE = {"to", "dtype", "output_dtype", "output_datatype", "output_type", "stash_type"}
NAME_A_TYPE |= {"precision", "softmax_precision"}


def attributes_of(node: NodeProto, caller: Attributes) -> Attributes:
    """Inside a function, an attribute may stand for one of the call's, and is absent if the call has none."""
    found = {}
    for each in node.attribute:
        if (actual := caller.get(text(each.ref_attr_name)) if each.ref_attr_name else each) is not None:
            found[text(each.name)] = actual
    return found


def plain(name: str, attribute: AttributeProto) -> Any:
    match attribute.type:
        case AttributeProto.INT:
            return type_name(attribute.i) if name in NAME_A_TYPE else attribute.i
        case AttributeProto.FLOAT:
            return _shortest(attribute.f)
        case AttributeProto.STRING:
            return text(attribute.s)
        case AttributeProto.INTS:
            return tuple(attribute.ints)
        case AttributeProto.FLOATS:
            return tuple(map(_shortest, attribute.floats))
        case AttributeProto.STRINGS:
            return tuple(map(text, attribute.strings))
    return AttributeProto.AttributeType.Name(attribute.type)


def _shortest(number: float) -> float:
    """0.1, not 0.10000000149: both are the same float32."""
    return float(str(np.float32(number)))


def declared(index: int, name: str, info: ValueInfoProto | None, data: Weight | None) -> Tensor:
    if data is not None:
        return Tensor(index, name, data.shape, data.dtype, data=data)
    if info is None or not info.type.HasField("tensor_type"):
        return Tensor(index, name)
    kind = info.type.tensor_type
    dtype, dims = DTYPES.get(type_name(kind.elem_type)), kind.shape.dim
    if not kind.HasField("shape"):
        return Tensor(index, name, dtype=dtype)
    shape = tuple(dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in dims)
    # Paddle writes "?" for every free dimension, though their sizes differ.
    names = tuple(None if dim.dim_param in ("", "?") else text(dim.dim_param) for dim in dims)
    return Tensor(index, name, shape, dtype, dim_names=names)
