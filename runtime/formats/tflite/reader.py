"""From the bytes of a .tflite file to a Model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from runtime.errors import FileError
from runtime.formats.flat import root
from runtime.formats.tflite import recognises, schema
from runtime.formats.tflite.buffers import Buffers, Record, entry
from runtime.formats.tflite.codes import BUILTINS, builtin_name
from runtime.formats.tflite.ops import OPS
from runtime.formats.tflite.ops.spectral import TAKES_COMPLEX
from runtime.formats.tflite.options import builtin_options, custom_options, unknown_option
from runtime.formats.tflite.resources import with_start_flags, with_variables
from runtime.formats.tflite.result_types import with_result_types
from runtime.formats.tflite.tensors import has_stray_axis, problem_of, read_tensors, scale_and_zero_point
from runtime.model import Graph, Model, Op, Tensor, Trait
from runtime.value import Layout


def read(path: Path, data: memoryview) -> Model:
    if not recognises(data):
        raise FileError("it lacks the mark TFL3 of a TFLite file")
    file = schema.MODEL.read(root(data))
    buffers = Buffers(path, data, file)
    tensors: list[Tensor] = []
    ops: list[Op] = []
    graphs: list[Graph] = []
    owned: list[range] = []  # each subgraph numbers its tensors from 0
    for index, stored in enumerate(file["subgraphs"]):
        subgraph = with_result_types(stored, file["codes"])
        tensors += read_tensors(subgraph, len(tensors), buffers)
        own = range(len(tensors) - len(subgraph["tensors"]), len(tensors))
        order = tuple(range(len(ops), len(ops) + len(subgraph["operators"])))
        ops += _ops(file, subgraph, order, own, buffers)
        inputs, outputs = (
            tuple(entry(own, i, "tensor") for i in subgraph[side] or ()) for side in ("inputs", "outputs")
        )
        graphs.append(Graph(index, subgraph["name"] or f"subgraph {index}", order, inputs, outputs))
        owned.append(own)
    if not graphs:
        raise FileError("it holds no graph")
    for index, names in _aliases(file["signatures"], owned).items():
        tensors[index] = replace(tensors[index], aliases=tuple(sorted(names - {tensors[index].name, ""})))
    for index in _channels_first_inputs(tensors, ops, graphs):
        tensors[index] = replace(tensors[index], layout=Layout.NCHW)
    tensors, ops = with_start_flags(*with_variables(tensors, ops, graphs))
    return Model(
        path,
        "tflite",
        tuple(tensors),
        tuple(ops),
        tuple(graphs),
        graphs[0].outputs,
        layout=Layout.NHWC,
        signatures={each["key"]: each["subgraph"] for each in file["signatures"] if each["key"]},
        metadata=_metadata(file, buffers),
        notes=tuple(_notes(file)),
    )


def _ops(file: Record, subgraph: Record, order: Sequence[int], own: range, buffers: Buffers) -> Iterator[Op]:
    records = subgraph["tensors"]
    problems = {index: problem for index, record in zip(own, records, strict=True) if (problem := problem_of(record))}
    complex_ = {index for index, record in zip(own, records, strict=True) if record["type"].startswith("COMPLEX")}

    def slots(locals_: Sequence[int] | None) -> tuple[int | None, ...]:
        return tuple(None if local == -1 else entry(own, local, "tensor") for local in locals_ or ())

    for index, operator in zip(order, subgraph["operators"], strict=True):
        code = entry(file["codes"], operator["code"], "op type")
        op_type = builtin_name(code)
        if op_type == "CUSTOM":
            op_type = code["custom"] or op_type
            stored = buffers.inside_or_after(*(operator[f"custom_{part}"] for part in ("options", "offset", "size")))
            attrs = custom_options(op_type, stored)
            run = None if op_type in BUILTINS.values() else OPS.find(op_type)
            called = []
        else:
            attrs, run = builtin_options(operator), OPS.find(op_type)
            called = [value for name, value in attrs.items() if name.endswith("subgraph_index")]
            called += attrs.get("branch_subgraph_indices", ())
        if operator["intermediates"]:
            inner = (entry(records, local, "tensor") for local in operator["intermediates"])
            attrs["intermediates"] = tuple(map(scale_and_zero_point, inner))
        subgraphs = tuple(entry(range(len(file["subgraphs"])), each, "subgraph") for each in called)
        inputs, outputs, traits = (
            slots(operator["inputs"]),
            slots(operator["outputs"]),
            OPS.traits(op_type) if run else Trait.NONE,
        )
        op = Op(index, "", op_type, inputs, outputs, attrs, run, {}, subgraphs, traits=traits, version=code["version"])
        unusable = next((each for each in (*op.reads, *op.writes) if each in problems), None)
        if unusable is not None:
            op = replace(op, run=None, problem=f"tensor %{unusable} {problems[unusable]}")
        elif run and op_type not in TAKES_COMPLEX and not complex_.isdisjoint(op.reads):
            op = replace(op, run=None, problem=f"opscope does not support {op_type} of complex numbers")
        elif run and (problem := unknown_option(operator)):
            op = replace(op, run=None, problem=problem)
        elif op_type.startswith("Flex"):
            op = replace(op, problem=f"it is TensorFlow's own {op_type[4:]}, which only the Flex delegate runs")
        yield op


def _aliases(signatures: Sequence[Record], owned: Sequence[range]) -> dict[int, set[str]]:
    """The names that signatures give to tensors."""
    names = defaultdict(set)
    for signature in signatures:
        own = entry(owned, signature["subgraph"], "subgraph")
        for alias in (*signature["inputs"], *signature["outputs"]):
            names[entry(own, alias["tensor"], "tensor")].add(alias["name"] or "")
    return names


def _channels_first_inputs(tensors: Sequence[Tensor], ops: Sequence[Op], graphs: Sequence[Graph]) -> Iterator[int]:
    """A model that comes from PyTorch keeps its NCHW input, and begins by transposing it."""
    origin = {index: index for index in graphs[0].inputs}
    for op in (ops[index] for index in graphs[0].ops):
        if not op.reads or op.reads[0] not in origin:
            continue
        if op.type in ("QUANTIZE", "DEQUANTIZE", "CAST", "PAD", "ADD", "SUB", "MUL", "DIV"):
            origin |= dict.fromkeys(op.writes, origin[op.reads[0]])
        order = tensors[op.reads[-1]].data
        if op.type == "TRANSPOSE" and order and order.shape == (4,) and order.array().tolist() == [0, 2, 3, 1]:
            yield from {origin[op.reads[0]], op.reads[0]}


def _notes(file: Record) -> Iterator[str]:
    stray = (record for subgraph in file["subgraphs"] for record in subgraph["tensors"] if has_stray_axis(record))
    if record := next(stray, None):
        yield (
            f"Tensor {record['name'] or ''!r} has one axis, but its scales are said to run along axis "
            f"{record['quantization']['axis']}. opscope takes that as axis 0, but LiteRT 2.4.1 refuses the file."
        )


def _metadata(file: Record, buffers: Buffers) -> dict[str, str]:
    facts = {"schema version": str(file["version"]), "description": file["description"] or ""}
    for each in file["metadata"]:
        if each["name"] == "min_runtime_version":
            facts["oldest runtime"] = str(buffers.numbered(each["buffer"])[:32], "ascii", "replace").rstrip("\0")
    return {name: fact for name, fact in facts.items() if fact}
