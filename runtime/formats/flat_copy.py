"""Copying FlatBuffers tables into a new file, through plain dicts that can be edited on the way.

Scalars are copied as bits, so a catalogue needs to say only which fields point to something:

    TABLES = Catalogue({"Op": "inputs:4 - - name:text parts:[Op]"})
    op = TABLES.unpack(table, "Op")  # {"inputs": array, "#2": 7, "name": "conv"}
    op["name"] = "op0"
    TABLES.pack(op)

Fields are listed in slot order. `-` is a scalar, `-*3` is three of them, and a bare name is a scalar that the caller
sets. After a colon comes the element size of a vector, `text`, `texts`, a table, `[table]`, or a union's name.
"""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import flatbuffers
import numpy as np

from runtime.errors import Unsupported
from runtime.formats.flat import U8, FlatTable

# A table by slot. Its values are NumPy scalars, arrays, strings, tables, and lists of strings or tables.
Slots: TypeAlias = dict[int, Any]

_MAX_DEPTH = 16  # Real tables nest less than half as deep.
_VECTOR_ALIGNMENT = 16  # Engines give stored weights straight to SIMD kernels.


class TableDraft(dict[str, Any]):
    """A table that is to be written, by field name. A field that is None is left out."""

    def __init__(self, kind: str, /, **fields: Any) -> None:
        super().__init__(fields)
        self.kind = kind


class Catalogue:
    def __init__(self, tables: Mapping[str, str], unions: Mapping[str, Mapping[int, str]]) -> None:
        """`unions` has the table that each tag stands for. A union's tag lies in the slot before it."""
        self.fields = {kind: _parsed(fields) for kind, fields in tables.items()}
        self._unions = unions

    def unpack(self, table: FlatTable, kind: str, depth: int = 0) -> TableDraft:
        """An unknown field might point to something, and its copy would then point nowhere, so it is refused."""
        fields, draft = self.fields.get(kind, []), TableDraft(kind)
        if depth > _MAX_DEPTH:
            raise Unsupported(f"its tables nest more than {_MAX_DEPTH} deep")
        for slot, bits in table.inline_bits().items():
            if slot >= len(fields):
                raise Unsupported(f"it holds a {kind} table whose field {slot} opscope does not know how to copy")
            name, target = fields[slot]
            draft[name] = self._unpack_target(table, slot, target, depth + 1) if target else bits
        return draft

    def _unpack_target(self, table: FlatTable, slot: int, target: str, depth: int) -> Any:
        if target.isdecimal():
            return table.array(slot, f"<i{target}")
        if target in ("text", "texts"):
            return table.string(slot) if target == "text" else table.strings(slot)
        if target.startswith("["):
            return [self.unpack(each, target[1:-1], depth) for each in table.tables(slot)]
        if target in self._unions:
            tag = table.scalar(slot - 1, U8)
            target = self._unions[target].get(tag, f"{target} {tag}")
        child = table.table(slot)
        return child and self.unpack(child, target, depth)

    def pack(self, root: TableDraft, identifier: bytes | None = None) -> bytes:
        return flatbuffer(self._by_slot(root), identifier)

    def _by_slot(self, value: Any) -> Any:
        if isinstance(value, TableDraft):
            slots = {name: slot for slot, (name, _) in enumerate(self.fields.get(value.kind, []))}
            return {slots[name]: self._by_slot(each) for name, each in value.items() if each is not None}
        return [self._by_slot(each) for each in value] if isinstance(value, list) else value


def _parsed(fields: str) -> list[tuple[str, str]]:
    """Each field's name, and what it points to."""
    entries = [part for each in fields.split() for part in (["-"] * int(each[2:]) if "*" in each else [each])]
    parts = (entry.partition(":") for entry in entries)
    return [(f"#{slot}" if name == "-" else name, target) for slot, (name, _, target) in enumerate(parts)]


def flatbuffer(root: Slots, identifier: bytes | None = None) -> bytes:
    builder = flatbuffers.Builder()
    try:
        builder.Finish(_built(builder, root), identifier)
    except flatbuffers.builder.BuilderSizeError as error:
        raise Unsupported("it would be larger than the 2 GB that one FlatBuffer can hold") from error
    return bytes(builder.Output())


def _built(builder: Any, value: str | np.ndarray[Any, Any] | Slots | Sequence[Any]) -> int:
    if isinstance(value, str):
        return int(builder.CreateString(value))
    if isinstance(value, np.ndarray):
        builder.Prep(_VECTOR_ALIGNMENT, value.nbytes)
        return int(builder.CreateNumpyVector(value))
    if isinstance(value, dict):
        offsets = {slot: _built(builder, each) for slot, each in value.items() if not isinstance(each, np.generic)}
        builder.StartObject(max(value, default=0) + 1)
        for slot, each in value.items():
            if slot in offsets:
                builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
            else:
                getattr(builder, f"Prepend{each.dtype.name.title()}Slot")(slot, each.item(), None)
        return int(builder.EndObject())
    items = [_built(builder, each) for each in value]
    builder.StartVector(4, len(items), 4)
    for item in reversed(items):
        builder.PrependUOffsetTRelative(item)
    return int(builder.EndVector())
