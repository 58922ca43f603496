"""FlatBuffers, read through declared tables. The `flatbuffers` runtime checks no bounds, so this does.

POOL = Schema(kernel=scalar(0, I32, 1), mode=enum(1, I8, ("MAX", "MEAN")), pads=numbers(2, "<i4"))
POOL.read(root(data))  # {"kernel": 3, "mode": "MAX", "pads": None}
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from flatbuffers import packer
from numpy.typing import DTypeLike

from runtime.errors import FileError
from runtime.value import Array

BOOL, I8, U8, U16 = packer.boolean, packer.int8, packer.uint8, packer.uint16
I32, U32, I64, U64, F32, F64 = packer.int32, packer.uint32, packer.int64, packer.uint64, packer.float32, packer.float64

Field: TypeAlias = Callable[["FlatTable"], Any]


class _Buffer:
    """The bytes, and an allowance of work: offsets can point at one object endlessly, and make a small file huge."""

    __slots__ = ("allowance", "data", "size", "vtables")

    def __init__(self, data: memoryview) -> None:
        self.data, self.size = data, len(data)
        self.allowance = 16 * len(data) + 65536
        self.vtables: dict[int, tuple[int, ...]] = {}

    def number(self, kind: struct.Struct, position: int) -> Any:
        if not 0 <= position <= self.size - kind.size:
            raise self.out_of_bounds(position)
        return kind.unpack_from(self.data, position)[0]

    def span(self, position: int, size: int) -> memoryview:
        if position + size > self.size:
            raise self.out_of_bounds(position + size)
        return self.data[position : position + size]

    def follow(self, position: int) -> int:
        return position + int(self.number(U32, position))

    def text(self, position: int) -> str:
        size = self.number(U32, position)
        span = self.span(position + 4, size)
        self.spend(size + 4)
        return str(span, "utf-8", "replace")

    def vtable(self, position: int) -> tuple[int, ...]:
        if position not in self.vtables:
            count = self.number(U16, position) // 2 - 2
            if count < 0:
                raise FileError(f"it is damaged: the table layout at byte {position} is empty")
            self.spend(count)
            self.vtables[position] = struct.unpack(f"<{count}H", self.span(position + 4, 2 * count))
        return self.vtables[position]

    def spend(self, amount: int) -> None:
        self.allowance -= amount
        if self.allowance < 0:
            raise FileError("it is damaged: it refers to the same bytes over and over")

    def out_of_bounds(self, position: int) -> FileError:
        return FileError(f"it is cut short or damaged: it points to byte {position:,} of {self.size:,}")


class FlatTable:
    """One table. An absent field reads as None, or as empty where it is a list of tables or strings."""

    __slots__ = ("_buffer", "_offsets", "_position")

    def __init__(self, buffer: _Buffer, position: int) -> None:
        buffer.spend(8)
        self._buffer, self._position = buffer, position
        self._offsets = buffer.vtable(position - buffer.number(I32, position))

    def has(self, slot: int) -> bool:
        return self._find(slot) is not None

    def has_field_after(self, slot: int) -> bool:
        return any(self._offsets[slot + 1 :])

    def slots(self) -> list[int]:
        """The slots of the fields that it holds."""
        return [slot for slot, offset in enumerate(self._offsets) if offset]

    def inline_bits(self) -> dict[int, np.unsignedinteger[Any]]:
        """Each field's own bits, by slot. The file does not say how wide a field is, so padding may be included."""
        buffer, position = self._buffer, self._position
        size = buffer.number(U16, position - buffer.number(I32, position) + 2)
        starts = sorted({*filter(None, self._offsets), size})
        widths = {start: 1 << min(end - start, 8).bit_length() - 1 for start, end in pairwise(starts)}
        if starts[-1] != size or size in self._offsets:
            raise FileError(f"it is damaged: a field lies outside the table at byte {position:,}")
        spans = {
            slot: buffer.span(position + start, widths[start]) for slot, start in enumerate(self._offsets) if start
        }
        return {slot: np.frombuffer(span, f"<u{len(span)}")[0] for slot, span in spans.items()}

    def scalar(self, slot: int, kind: struct.Struct, default: Any = 0) -> Any:
        position = self._find(slot)
        return default if position is None else self._buffer.number(kind, position)

    def string(self, slot: int) -> str | None:
        position = self._target(slot)
        return None if position is None else self._buffer.text(position)

    def array(self, slot: int, dtype: DTypeLike) -> Array | None:
        """A vector of numbers or structs, as a view of the file."""
        position = self._target(slot)
        if position is None:
            return None
        size = self._buffer.number(U32, position) * np.dtype(dtype).itemsize
        return np.frombuffer(self._buffer.span(position + 4, size), dtype)

    def numbers(self, slot: int, dtype: DTypeLike) -> tuple[Any, ...] | None:
        """A short vector, as Python numbers."""
        vector = self.array(slot, dtype)
        if vector is None:
            return None
        self._buffer.spend(vector.nbytes)
        return tuple(vector.tolist())

    def table(self, slot: int) -> FlatTable | None:
        position = self._target(slot)
        return None if position is None else FlatTable(self._buffer, position)

    def tables(self, slot: int) -> list[FlatTable]:
        return [FlatTable(self._buffer, position) for position in self._targets(slot)]

    def strings(self, slot: int) -> list[str]:
        return [self._buffer.text(position) for position in self._targets(slot)]

    def _find(self, slot: int) -> int | None:
        offset = self._offsets[slot] if slot < len(self._offsets) else 0
        return self._position + offset if offset else None

    def _target(self, slot: int) -> int | None:
        position = self._find(slot)
        return None if position is None else self._buffer.follow(position)

    def _targets(self, slot: int) -> list[int]:
        start = self._target(slot)
        if start is None:
            return []
        return [start + 4 + 4 * i + offset for i, offset in enumerate(self.numbers(slot, "<u4") or ())]


def root(data: memoryview) -> FlatTable:
    """The root table of a FlatBuffer that begins at the first byte of `data`."""
    buffer = _Buffer(data)
    return FlatTable(buffer, buffer.follow(0))


class Schema:
    """A table's fields by name."""

    def __init__(self, **fields: Field) -> None:
        self.fields = fields

    def read(self, table: FlatTable | None) -> dict[str, Any]:
        """Every field. An absent table reads as all its defaults."""
        table = table or root(_EMPTY)
        return {name: field(table) for name, field in self.fields.items()}

    @cached_property
    def slots(self) -> frozenset[int]:
        """The slots that its fields read."""
        recorder = _SlotRecorder()
        self.read(recorder)
        return frozenset(recorder.asked)

    @cached_property
    def _last_slot(self) -> int:
        return max(self.slots, default=-1)

    def unknown_field(self, table: FlatTable | None) -> str:
        """Why an op cannot run, if this table of its attributes holds a field after the last one that is known.

        Writers leave out a field that has its default value, so a field that is there is meant to have an effect.
        """
        if not table or not table.has_field_after(self._last_slot):
            return ""
        last = table.slots()[-1]
        return f"it sets an attribute that opscope does not know (field {last}), probably from a newer converter"


class _SlotRecorder(FlatTable):
    """An empty table that notes which slots it is asked for."""

    def __init__(self) -> None:
        self.asked: set[int] = set()

    def _find(self, slot: int) -> None:
        self.asked.add(slot)


_EMPTY = memoryview(struct.pack("<IHHi", 8, 4, 4, 4))


def scalar(slot: int, kind: struct.Struct, default: Any = 0) -> Field:
    typed = kind.unpack(kind.pack(default))[0]
    return lambda table: table.scalar(slot, kind, typed)


class EnumWord(str):
    """One of an enum's words, which knows the others, so that a word that the user sets can be checked."""

    choices: tuple[str, ...]


def enum(slot: int, kind: struct.Struct, names: Sequence[str] | Mapping[int, str], default: int = 0) -> Field:
    """An enum as its word. A value with no name becomes a word that no op table knows, such as `<17>`."""
    named = dict(names) if isinstance(names, Mapping) else dict(enumerate(names))
    words = {number: EnumWord(name) for number, name in named.items() if name}
    choices = tuple(map(str, words.values()))
    for word in words.values():
        word.choices = choices
    return lambda table: words.get(number := table.scalar(slot, kind, default)) or f"<{number}>"


def string(slot: int) -> Field:
    return lambda table: table.string(slot)


def strings(slot: int) -> Field:
    return lambda table: tuple(table.strings(slot))


def numbers(slot: int, dtype: DTypeLike) -> Field:
    return lambda table: table.numbers(slot, dtype)


def array(slot: int, dtype: DTypeLike) -> Field:
    return lambda table: table.array(slot, dtype)


def child(slot: int, schema: Schema | None = None) -> Field:
    """A nested table, read by `schema`; or left as a `FlatTable`, as a union's member must be."""
    if schema is None:
        return lambda table: table.table(slot)
    return lambda table: schema.read(found) if (found := table.table(slot)) else None


def children(slot: int, schema: Schema) -> Field:
    return lambda table: tuple(map(schema.read, table.tables(slot)))
