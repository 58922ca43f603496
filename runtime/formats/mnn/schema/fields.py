"""Kinds of field. MNN's tables leave no slot out, so a table is declared by listing its fields in order."""

import struct
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeAlias

from runtime.errors import Unsupported
from runtime.formats import flat
from runtime.formats.mnn.schema import names

Kind: TypeAlias = Callable[[int], flat.Field]  # given its slot


class OrderedSchema(flat.Schema):
    """A table's fields in the order of their slots. A field of kind None holds its slot and is not read."""

    def __init__(self, kinds: Mapping[str, Kind | None]) -> None:
        super().__init__(**{name: kind(slot) for slot, (name, kind) in enumerate(kinds.items()) if kind})
        self.skipped = [name for name, kind in kinds.items() if not kind]
        self.slots = frozenset(range(len(kinds)))


def in_order(**kinds: Kind | None) -> OrderedSchema:
    return OrderedSchema(kinds)


def read_known(schema: flat.Schema, table: flat.FlatTable | None) -> dict[str, Any]:
    """Every field of a table of attributes. One from a newer MNN is refused, since it may change the result."""
    if problem := schema.unknown_field(table):
        raise Unsupported(problem)
    return schema.read(table)


def number(kind: struct.Struct, default: float = 0) -> Kind:
    return partial(flat.scalar, kind=kind, default=default)


def word(words: str | Mapping[int, str], default: int = 0, kind: struct.Struct = flat.I8) -> Kind:
    return partial(flat.enum, kind=kind, names=words.split() if isinstance(words, str) else words, default=default)


def bulk(dtype: str) -> Kind:
    """A vector that stays in the file."""
    return partial(flat.array, dtype=dtype)


def table(schema: flat.Schema) -> Kind:
    return partial(flat.child, schema=schema)


def known_table(schema: flat.Schema) -> Kind:
    """A table of attributes inside another."""
    return lambda slot: lambda parent: (child := parent.table(slot)) and read_known(schema, child)


def known_tables(schema: flat.Schema) -> Kind:
    return lambda slot: lambda parent: tuple(read_known(schema, child) for child in parent.tables(slot))


def tables(schema: flat.Schema) -> Kind:
    return partial(flat.children, schema=schema)


INT, INT_ONE, INT_MINUS_ONE = (number(flat.I32, default) for default in (0, 1, -1))
FLOAT, BYTE = number(flat.F32), number(flat.I8)
FALSE, TRUE = number(flat.BOOL), number(flat.BOOL, True)
BYTES, INTS, LONGS, FLOATS = (partial(flat.numbers, dtype=dtype) for dtype in ("i1", "<i4", "<i8", "<f4"))
TEXT, TEXTS = flat.string, flat.strings
WEIGHTS = bulk("<f4")
TYPE, FLOAT_TYPE = (word(names.DATA_TYPES, default, flat.I32) for default in (0, 1))
FORMAT = word(names.FORMATS)
