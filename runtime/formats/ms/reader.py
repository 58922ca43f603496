"""From the bytes of a .ms file to a Model."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from runtime.errors import FileError
from runtime.formats.files import SideFiles
from runtime.formats.flat import U8, root
from runtime.formats.ms import weights
from runtime.formats.ms.attributes import attributes_of, unknown_attribute
from runtime.formats.ms.calls import linked
from runtime.formats.ms.layouts import with_stored_format
from runtime.formats.ms.op_types import FIRST_OP_TYPES, OP_TYPES
from runtime.formats.ms.ops import OPS
from runtime.formats.ms.runners import runner_for
from runtime.formats.ms.schema import META_GRAPH
from runtime.formats.ms.tensors import TensorReader
from runtime.formats.ms.weights import Record
from runtime.model import Graph, Model, Op, Tensor, Trait
from runtime.value import Layout

_FIRST_SCHEMA = (
    "the file is in the schema of version 1.0, which opscope lists but does not run; convert the model again"
)
_VARIANTS = {"Activation": "activation_type", "ReduceFusion": "mode", "Eltwise": "mode", "Custom": "type"}


def read(path: Path, data: memoryview) -> Model:
    current = bytes(data[4:8]) == b"MSL2"
    meta = META_GRAPH.read(root(data)) if current else _first_schema(data)
    if meta["obfuscated"]:
        raise FileError("it is obfuscated, so its graph is hidden; convert the model again without obfuscation")
    ops = [_op(index, node, current) for index, node in enumerate(meta["nodes"])]
    graphs = _graphs(meta)
    _check_indices(ops, graphs, len(meta["tensors"]))
    if current:
        ops, graphs = linked([with_stored_format(op, meta["tensors"]) for op in ops], graphs)
    tensors = tuple(map(TensorReader(meta, ops, graphs, SideFiles(path)).read, range(len(meta["tensors"]))))
    unread = {
        each.index: name for each in tensors if each.data and (name := weights.undecodable(meta["tensors"][each.index]))
    }
    notes = [
        f"Some weights are stored as {name}, which opscope does not decode." for name in sorted({*unread.values()})
    ]
    if current:
        ops = [_bound(op, tensors, unread) for op in ops]
    else:
        notes.append(f"{_FIRST_SCHEMA.capitalize()}.")
    facts = {"name": meta["name"], "version": meta["version"], "converted from": current and meta["source"]}
    return Model(
        path,
        "ms",
        tensors,
        tuple(ops),
        tuple(graphs),
        meta["outputs"] or graphs[0].outputs,
        # Away from convolutions and their like, tensors keep the axis order of the model that was converted.
        layout=Layout.NHWC if current and meta["source"] in ("TensorFlow", "TFLite") else Layout.NCHW,
        metadata={key: text for key, text in facts.items() if text},
        notes=tuple(notes),
    )


def _first_schema(data: memoryview) -> Record:
    """Version 1.0 wrote no identifier, so its own name in the file is all that tells it from other bytes."""
    if bytes(data[4:7]) == b"MSL":
        raise FileError(f"its identifier is {bytes(data[4:8])!r}, and opscope reads MSL2; convert the model again")
    refusal = FileError("it has no MSL2 identifier, so it is encrypted, damaged or not a MindSpore Lite model")
    try:
        meta = META_GRAPH.read(root(data))
    except FileError:
        raise refusal from None
    if not (meta["version"] or "").startswith(("MindSpore Lite 0.", "MindSpore Lite 1.0.", "MindSpore Lite 1.1.")):
        raise refusal  # a later file that lost its identifier would be listed with the wrong op types
    return meta


def _op(index: int, node: Record, current: bool) -> Op:
    primitive = node["primitive"]
    tag = primitive.scalar(0, U8) if primitive else 0
    op_type = (OP_TYPES if current else FIRST_OP_TYPES).get(tag, f"<{tag}>")
    attrs, problem = {}, "" if current else _FIRST_SCHEMA
    if current and primitive:
        attrs = attributes_of(op_type, primitive.table(1))
        problem = unknown_attribute(op_type, primitive.table(1)) if OPS.find(op_type) else ""
    if node["quant_type"] != "QUANT_NONE":
        attrs["quant_type"] = node["quant_type"]
    return Op(
        index,
        node["name"] or "",
        op_type,
        node["inputs"] or (),
        node["outputs"] or (),
        attrs,
        variant=attrs.get(_VARIANTS.get(op_type, ""), ""),
        problem=problem,
        traits=OPS.traits(op_type) | (Trait.TRAINING if _is_training(op_type, attrs) else Trait.NONE),
    )


def _is_training(op_type: str, attrs: Record) -> bool:
    """The converter removes Dropout from a model for inference, and stores `is_training` as FusedBatchNorm's `mode`."""
    if op_type == "Dropout":
        return bool(attrs.get("keep_prob", 1) < 1)
    return bool(attrs.get("mode" if op_type == "FusedBatchNorm" else "is_training"))


def _graphs(meta: Record) -> list[Graph]:
    whole = Graph(
        0, meta["name"] or "main", tuple(range(len(meta["nodes"]))), meta["inputs"] or (), meta["outputs"] or ()
    )
    graphs = [
        Graph(
            index, part["name"] or f"subgraph_{index}", part["nodes"] or (), part["inputs"] or (), part["outputs"] or ()
        )
        for index, part in enumerate(meta["subgraphs"])
    ]
    if not graphs:
        return [whole]
    # Callers see the root's lists, whose order can differ from the first subgraph's.
    entry = replace(graphs[0], inputs=whole.inputs or graphs[0].inputs)
    return [replace(entry, outputs=whole.outputs or entry.outputs) if len(graphs) == 1 else entry, *graphs[1:]]


def _check_indices(ops: Sequence[Op], graphs: Sequence[Graph], tensor_count: int) -> None:
    """Reading the tensors follows these indices, before the model as a whole can be validated."""
    lists = [(f"op #{op.index}", "tensor", op.reads + op.writes, tensor_count) for op in ops]
    for graph in graphs:
        lists.append((f"graph {graph.name!r}", "tensor", graph.inputs, tensor_count))
        lists.append((f"graph {graph.name!r}", "op", graph.ops, len(ops)))
    for owner, kind, indices, count in lists:
        if max(indices, default=-1) >= count:
            raise FileError(f"{owner} refers to {kind} {max(indices)}, but there are {count}")


def _bound(op: Op, tensors: Sequence[Tensor], unread: dict[int, str]) -> Op:
    for index in op.reads:
        if index in unread:
            return replace(
                op, problem=f"{tensors[index].name!r} is stored as {unread[index]}, which opscope does not decode"
            )
    return op if op.problem else replace(op, run=runner_for(op.type))
