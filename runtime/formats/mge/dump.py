"""One serialised graph, in either version of the format, read into records that are the same for both."""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from runtime.errors import FileError
from runtime.formats import flat
from runtime.formats.mge import registry
from runtime.formats.mge.params import read_param, unknown_param
from runtime.formats.mge.stored import ElementType, StoredTensor, read_type

_V1_SIZE_AT = {b"MGBC": 16, b"MGBS": 8}  # where each header says how many bytes of tensor data follow it
_DTYPE_PARAM = 67
_MOST_OUTPUTS = 8  # that are tried for an operator of unknown type


@dataclass(frozen=True, slots=True)
class Operator:
    type: str
    name: str
    attrs: Mapping[str, Any]
    inputs: tuple[int, ...]
    tensors: tuple[StoredTensor, ...]
    result_type: ElementType | None
    outputs: tuple[str, ...]  # a name for each, perhaps empty: vars are numbered in the order that they are made
    problem: str = ""


@dataclass(frozen=True, slots=True)
class Dump:
    operators: tuple[Operator, ...]
    outputs: tuple[int, ...]
    size: int  # in bytes
    serialisation: str
    engine_version: int
    options: int  # of optimize_for_inference
    aliases: Mapping[str, int] = field(default_factory=dict)


def read_dump(data: memoryview) -> Dump:
    if bytes(data[8:12]) == b"mgv2":
        return _read_v2(data)
    if bytes(data[:4]) in _V1_SIZE_AT:
        return _read_v1(data)
    raise FileError(
        "it does not begin as a MegEngine model does. If it was encrypted for MegEngine Lite, "
        "open the file that it was made from"
    )


def number_at(data: memoryview, position: int, kind: struct.Struct) -> int:
    return int(kind.unpack(_span(data, position, kind.size))[0])


def _span(data: memoryview, start: int, size: int) -> memoryview:
    if start + size > len(data):
        raise FileError(f"it is cut short or damaged: {start + size:,} bytes are needed, but {len(data):,} are there")
    return data[start : start + size]


def _sized_root(data: memoryview, start: int) -> tuple[flat.FlatTable, int]:
    """The root of a FlatBuffer that follows its own size, and where it ends."""
    size = number_at(data, start, flat.U32)
    return flat.root(_span(data, start + 4, size)), start + 4 + size


def _operator(
    table: flat.FlatTable, kind: str, slots: Sequence[int], tensors: Sequence[StoredTensor], outputs: Sequence[str]
) -> Operator:
    """`slots` are those of the name, the param's tag, the inputs and the output dtype."""
    name, param, inputs, dtype = slots
    tag = table.scalar(param, flat.U8)
    result_type = read_type(table.table(param + 1 if tag == _DTYPE_PARAM else dtype))
    attrs = read_param(tag, table.table(param + 1)) | (result_type.attrs() if result_type else {})
    reads = table.numbers(inputs, "<u4") or ()
    problem = unknown_param(tag, table.table(param + 1))
    return Operator(kind, table.string(name) or "", attrs, reads, tuple(tensors), result_type, tuple(outputs), problem)


def _tensor(table: flat.FlatTable, data: memoryview, *, plain: bool) -> StoredTensor:
    element = read_type(table.table(3))
    if element is None:
        raise FileError("it is damaged: a stored tensor has no element type")
    return StoredTensor(table.string(0) or "", table.numbers(1, "<u4") or (), element, data, plain)


def _read_v2(data: memoryview) -> Dump:
    root, size = _sized_root(data, 0)
    names = [var.string(0) or "" for var in root.tables(3)]
    operators: list[Operator] = []
    made = 0
    for table in root.tables(2):
        kind = registry.unversioned(table.string(0) or "")
        ids = table.numbers(8, "<u4") or ()
        if ids != tuple(range(made, made := made + len(ids))):
            raise FileError(f"it is damaged: the outputs of op #{len(operators)} are not numbered in order")
        tensors = [_tensor(each, _inline(each), plain=each.scalar(4, flat.U8) < 2) for each in table.tables(11)]
        outputs = [names[index] if index < len(names) else "" for index in ids]
        operators.append(_operator(table, kind, (2, 3, 7, 10), tensors, outputs))
    pairs = [(each.scalar(0, flat.U32), each.scalar(1, flat.U32)) for each in root.tables(4)]
    by_original = {original: var for var, original in pairs}
    aliased = ((each.string(1), by_original.get(each.scalar(0, flat.U32))) for each in root.tables(5))
    metadata = root.table(7)
    return Dump(
        tuple(operators),
        tuple(var for var, _ in pairs),
        size,
        f"v2, model version {root.scalar(1, flat.U32)}",
        root.scalar(0, flat.U32),
        metadata.scalar(2, flat.U64) if metadata else 0,
        {name: var for name, var in aliased if name and var is not None},
    )


def _inline(tensor: flat.FlatTable) -> memoryview:
    data = tensor.array(6, "u1")
    return memoryview(b"") if data is None else data.data


def _read_v1(data: memoryview) -> Dump:
    magic = bytes(data[:4])
    start = _V1_SIZE_AT[magic] + 8
    weights = _span(data, start, number_at(data, start - 8, flat.U64))
    root, size = _sized_root(data, start + len(weights))
    operators, position = [], 0
    for table in root.tables(3):
        kind = registry.type_of(table.scalar(0, flat.U64))
        tensors = []
        for each in table.tables(7):  # no tensor says where it lies: they follow one another
            stored = _span(weights, position, each.scalar(4, flat.U32))
            position += len(stored)
            tensors.append(_tensor(each, stored[each.scalar(5, flat.U32) :], plain="WithFormat" not in kind))
        operators.append(_operator(table, kind, (12, 1, 3, 6), tensors, table.strings(5)))
    outputs = tuple(var for var, _ in root.numbers(4, "<u4, <u4") or ())
    metadata = root.table(5)
    return Dump(
        _with_outputs(operators, outputs, old=magic == b"MGBS"),
        outputs,
        size,
        f"v1, {magic.decode()} header",
        root.scalar(0, flat.U32),
        metadata.scalar(3, flat.U64) if metadata else 0,
    )


def _with_outputs(operators: Sequence[Operator], results: Sequence[int], *, old: bool) -> tuple[Operator, ...]:
    """Version 1 does not store how many outputs an operator has, and one wrong count shifts every later var.

    A dump holds only operators that its results need, so the right counts are those that leave none unused.
    """
    known = [
        len(each.outputs) or registry.output_count(each.type, each.attrs, len(each.inputs), len(each.tensors), old=old)
        for each in operators
    ]
    used = {*results, *(var for each in operators for var in each.inputs)}
    for guess in range(1, _MOST_OUTPUTS + 1):
        counts = [count or guess for count in known]
        if _all_used(counts, used):
            pairs = zip(operators, counts, strict=True)
            return tuple(replace(each, outputs=each.outputs or ("",) * count) for each, count in pairs)
    if doubtful := [each.type for each, count in zip(operators, known, strict=True) if not count]:
        raise FileError(
            f"it is a version 1 file that does not say how many outputs its {doubtful[0]} op has. "
            "Dump the model again with keep_var_name=2, or in the default format"
        )
    raise FileError("it is damaged: its ops do not make the vars that it refers to")


def _all_used(counts: Sequence[int], used: set[int]) -> bool:
    made = 0
    for count in counts:
        if used.isdisjoint(range(made, made := made + count)):
            return False
    return max(used, default=-1) < made
