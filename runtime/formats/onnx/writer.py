"""Writing a part of a model as a file of its own.

The file is built from the Model and not copied from the original, so it holds nothing but what the ops need:
no doc strings, stack traces, metadata or other weights.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from runtime.errors import Unsupported
from runtime.formats.format import Cut
from runtime.formats.onnx.attributes import NAME_A_TYPE
from runtime.formats.onnx.block_size import BLOCK_SIZE_KEY
from runtime.formats.onnx.dtypes import bits_of, type_code
from runtime.formats.onnx.ops.nchwc import DOMAIN as NCHWC
from runtime.formats.onnx.schemas import schema_of
from runtime.formats.onnx.versions import ir_version_of, opsets_of
from runtime.model import Model, Op
from runtime.value import Opaque, Value

MAX_BYTES = (1 << 31) - 1  # protobuf's limit on a message
_OLDEST_IR_VERSION = 4  # before it, every initializer had to be an input too


def write_cut(model: Model, cut: Cut) -> bytes:
    ops = [model.ops[index] for index in cut.ops]
    written = {index for op in ops for index in op.writes}
    used = list(dict.fromkeys([*cut.inputs, *(i for op in ops for i in (*op.reads, *op.writes)), *cut.outputs]))
    stored = [index for index in used if index not in written and index not in cut.inputs]
    _check(model, cut, ops, stored)
    names = {index: f"t{n}" if cut.anonymous else model.labels[index] for n, index in enumerate(used)}
    opsets = opsets_of(model)
    graph = helper.make_graph(
        [
            _node(model, cut, op, f"op{n}" if cut.anonymous else op.name, names, opsets)
            for n, op in enumerate(ops)
            if not (op.declares and op.writes[0] in cut.inputs)
        ],
        "cut",
        [_typed(names[index], value) for index, value in cut.inputs.items()],
        [_typed(names[index], value) for index, value in cut.outputs.items()],
        [_contents(model, cut, index, names[index]) for index in stored],
        value_info=[  # onnxruntime cannot infer the type of every result
            helper.make_tensor_value_info(names[index], helper.np_dtype_to_tensor_dtype(dtype), None)
            for index in used
            if index in written and index not in cut.outputs and index not in cut.inputs
            if (dtype := model.tensors[index].dtype) is not None
        ],
    )
    domains = {"", *(op.variant for op in ops)}
    proto = helper.make_model(
        graph,
        ir_version=max(ir_version_of(model), _OLDEST_IR_VERSION),
        opset_imports=[helper.make_opsetid(domain, opsets.get(domain, 1)) for domain in sorted(domains)],
        producer_name="opscope",
    )
    if sizes := [op.attrs["block_size"] for op in ops if op.variant == NCHWC]:  # a part may no longer show it
        proto.metadata_props.add(key=BLOCK_SIZE_KEY, value=str(sizes[0]))
    return bytes(proto.SerializeToString())


def _check(model: Model, cut: Cut, ops: list[Op], stored: list[int]) -> None:
    for op in ops:
        if op.subgraphs:
            raise Unsupported(f"op {op.title} has a subgraph or calls a function, and a cut cannot hold those")
        if not op.declares and (both := [index for index in op.writes if index in cut.inputs]):
            raise Unsupported(f"tensor {model.labels[both[0]]!r} is both an input of the cut and a result in it")
    for index, value in (*cut.inputs.items(), *cut.outputs.items()):
        if isinstance(value, Opaque):
            raise Unsupported(f"a cut cannot begin or end at {model.labels[index]!r}, which is a sequence or optional")
    for index in stored:
        if model.tensors[index].data is None:
            raise Unsupported(f"the cut needs tensor {model.labels[index]!r}, but neither takes nor computes it")
    constants = (*stored, *(index for op in ops for index in (op.writes if op.declares else op.weights.values())))
    values = (model.tensors[index].stored_value() for index in constants)
    size = sum(value.size * bits_of(value.dtype) // 8 for value in values if value and value.dtype != object)
    if size > MAX_BYTES - 4096 * (len(ops) + 1):  # room for the graph itself
        raise Unsupported(f"the cut holds {size:,} bytes of weights, and an ONNX file ends at 2 GB; cut out less")


def _typed(name: str, value: Value) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def _contents(model: Model, cut: Cut, index: int, name: str = "") -> TensorProto:
    weight = model.tensors[index].data
    assert weight is not None
    array = np.asarray(cut.constants[index], weight.dtype) if index in cut.constants else weight.array()
    return numpy_helper.from_array(array, name)


def _node(model: Model, cut: Cut, op: Op, name: str, names: Mapping[int, str], opsets: Mapping[str, int]) -> NodeProto:
    inputs, outputs = (["" if index is None else names[index] for index in slots] for slots in (op.inputs, op.outputs))
    node = helper.make_node(op.type, inputs, outputs, name, domain=op.variant or None)
    tensors = {"value": op.writes[0]} if op.declares else op.weights
    node.attribute.extend(helper.make_attribute(key, _contents(model, cut, index)) for key, index in tensors.items())
    node.attribute.extend(_attributes(op, opsets.get(op.variant)))
    return node


def _attributes(op: Op, opset: int | None) -> Iterator[AttributeProto]:
    schema = schema_of(op.variant, op.type, opset)
    for key, value in op.attrs.items():
        kind = (
            str(schema.attributes[key].type).removeprefix("AttrType.") if schema and key in schema.attributes else None
        )
        if key.startswith("__") or (op.variant, key) == (NCHWC, "block_size"):  # a tool's own note, or the reader's
            continue
        if kind == "TYPE_PROTO":
            raise Unsupported(f"opscope cannot write the attribute {key!r} of op {op.title}")
        if key in NAME_A_TYPE and isinstance(value, str) and kind != "STRING":
            yield helper.make_attribute(key, type_code(value))
        elif value != ():
            yield helper.make_attribute(key, value)
        elif kind is not None:  # only its definition tells the type of an empty list, which is otherwise the default
            yield AttributeProto(name=key, type=kind)
