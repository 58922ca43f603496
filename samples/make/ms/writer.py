"""Writes .ms files op by op, to reach the ops and attributes that no conversion from ONNX produces."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from runtime.formats.flat_copy import flatbuffer
from runtime.formats.ms.attributes import FIELDS, Enum
from runtime.formats.ms.op_types import OP_TYPES
from runtime.value import Array

Fields = dict[int, Any]  # a table by slot: NumPy scalars, arrays, strings, tables and lists of tables

TYPE_CODES = {"bool": 30, "int8": 32, "int16": 33, "int32": 34, "uint8": 37, "float16": 42, "float32": 43}
_TAGS = {name: tag for tag, name in OP_TYPES.items()}


@dataclass(frozen=True)
class Ref:
    index: int


class Net:
    """Arrays and numbers among an op's operands become constants. Whatever no op reads is an output."""

    def __init__(self, version: str = "MindSpore Lite 2.0.0") -> None:
        self.version = version
        self.tensors: list[Fields] = []
        self.nodes: list[Fields] = []
        self.subgraphs: list[tuple[Sequence[Ref], int]] = []  # inputs, and the first node
        self.feed: dict[str, Array] = {}
        self._inputs: list[Ref] = []
        self._random = np.random.RandomState(0)

    def random(self, *shape: int) -> Array:
        return np.asarray(self._random.standard_normal(shape), np.float32)

    def tensor(self, name: str, dtype: str = "float32", shape: Sequence[int] = (), extra: Fields | None = None) -> Ref:
        fields = {1: np.int32(TYPE_CODES[dtype]), 2: np.array(shape, np.int32), 3: np.int32(1), 9: name}
        self.tensors.append(fields | (extra or {}))
        return Ref(len(self.tensors) - 1)

    def input(self, name: str, contents: Array, extra: Fields | None = None) -> Ref:
        self.feed[name] = contents
        self._inputs.append(self.tensor(name, contents.dtype.name, contents.shape, extra))
        return self._inputs[-1]

    def constant(self, contents: Any, extra: Fields | None = None) -> Ref:
        array = np.asarray(contents)
        array = array.astype(array.dtype.kind + "4") if array.itemsize == 8 else array
        data: Fields = {6: np.frombuffer(array.tobytes(), np.uint8)}
        return self.tensor(f"constant{len(self.tensors)}", array.dtype.name, array.shape, data | (extra or {}))

    def op(
        self, op_type: str, *operands: Any, to: str | Sequence[Ref] = "float32", quant: int = 0, **attrs: Any
    ) -> Ref:
        """`to` is the results, or just their types. The first is returned."""
        name = f"{op_type}.{len(self.nodes)}"
        inputs = [each if isinstance(each, Ref) else self.constant(each) for each in operands]
        outputs = (
            [self.tensor(f"{name}.{i}", dtype) for i, dtype in enumerate(to.split())] if isinstance(to, str) else to
        )
        kinds = FIELDS.get(op_type, {})
        options = {list(kinds).index(key): _attribute(kinds[key], value) for key, value in attrs.items()}
        primitive = {0: np.uint8(_TAGS[op_type]), 1: options}
        self.nodes.append({0: name, 2: primitive, 3: _indices(inputs), 4: _indices(outputs), 5: np.int32(quant)})
        return outputs[0]

    def subgraph(self, *inputs: Ref) -> None:
        """The ops from here on belong to a new subgraph."""
        self.subgraphs.append((inputs, len(self.nodes)))

    def to_bytes(self, identifier: bytes = b"MSL2", extra: Fields | None = None) -> bytes:
        starts = [(self._inputs, 0), *self.subgraphs]
        ends = [*(first for _, first in self.subgraphs), len(self.nodes)]
        parts = [self._part(i, inputs, range(first, ends[i])) for i, (inputs, first) in enumerate(starts)]
        root = {0: "net", 1: self.version, 2: np.int32(2), 3: parts[0][1], 4: parts[-1][2]}
        return flatbuffer(root | {6: self.nodes, 7: self.tensors, 8: parts} | (extra or {}), identifier)

    def _part(self, number: int, inputs: Sequence[Ref], nodes: range) -> Fields:
        read, written = ({int(index) for node in nodes for index in self.nodes[node][slot]} for slot in (3, 4))
        lists = [[each.index for each in inputs], sorted(written - read), nodes, sorted(read | written)]
        return {0: f"graph{number}"} | {slot: np.array(each, np.uint32) for slot, each in enumerate(lists, start=1)}


def scales(scale: Any, zero_point: Any = 0, bits: int = 8, spread: Any = 1, shift: Any = 0) -> Fields:
    """A tensor's quantisation fields."""
    return {
        7: [
            {0: np.float64(s), 1: np.int32(z), 5: np.int32(bits), 6: np.True_, 7: np.float32(v), 8: np.float32(m)}
            for s, z, v, m in np.broadcast(np.atleast_1d(scale), zero_point, spread, shift)
        ]
    }


def _indices(refs: Sequence[Ref]) -> Array:
    return np.array([each.index for each in refs], np.uint32)


def _attribute(kind: object, value: Any) -> Any:
    if isinstance(kind, Enum):
        return np.dtype(kind.storage.format).type(kind.words.index(value))
    if isinstance(value, str):
        return value
    array = np.array(value)
    array = array.astype(np.float32) if array.dtype.kind == "f" else array
    return {0: [{0: row} for row in array]} if array.ndim == 2 else array[()]
