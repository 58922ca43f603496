"""Writes a cut of a TFLite model as a file of its own. Tables are copied from the old file, and then renumbered."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from runtime.errors import Unsupported
from runtime.formats.flat import root
from runtime.formats.flat_copy import Catalogue, TableDraft
from runtime.formats.format import Cut
from runtime.formats.tflite import schema
from runtime.formats.tflite.buffers import Buffers, Record
from runtime.formats.tflite.codes import TYPES
from runtime.formats.tflite.options import OPTIONS
from runtime.formats.tflite.result_types import with_result_types
from runtime.formats.tflite.tensors import has_stray_axis
from runtime.formats.tflite.weights import PACKED_BITS, integer_range
from runtime.model import Model, Op
from runtime.value import Array

_SUBGRAPHS, _CODES, _TENSORS, _OPERATORS = 2, 1, 0, 3  # slots of the model, and of a subgraph

_TABLES = Catalogue(
    {
        "Model": "version codes:[Code] subgraphs:[Subgraph] description:text buffers:[Buffer]",
        "Code": "- custom:text - -",
        "Buffer": "data:1",
        "Subgraph": "tensors:[Tensor] inputs:4 outputs:4 operators:[Operator] name:text",
        "Tensor": "shape:4 type buffer name:text quantization:Quantization - sparsity:Sparsity shape_signature:4 "
        "has_rank variants:[Variant] external_buffer",
        "Variant": "shape:4 - -",
        "Quantization": "min:4 max:4 scale:4 zero_point:8 - details:Details axis",
        "Blockwise": "scales zero_points - block_shape:4",
        "Sparsity": "order:4 block_map:4 levels:[Level]",
        "Level": "- - - segments:Indices - indices:Indices",
        **{f"Indices{size}": f"values:{size}" for size in (1, 2, 4)},
        "Operator": "code inputs:4 outputs:4 - options:Options custom_options:1 - mutating:1 intermediates:4 "
        "custom_offset custom_size - options_2:Options2 debug_metadata",
        # Of the options of ops that can be cut, all but these few hold only scalars.
        **{f"Options {tag}": f"-*{max(table.slots) + 1}" for tag, table in OPTIONS.items()},
        **{f"Options {tag}": "values:4" for tag in (17, 30, 115)},
        "Options 8": "-*5 quant_spec:1",
        "Options 111": "container:text shared_name:text",
        "Options2 10": "low:8 high:8 interior:8",
    },
    {
        "Details": {2: "Blockwise"},
        "Indices": {1: "Indices4", 2: "Indices2", 3: "Indices1"},
        "Options": {},
        "Options2": {},
    },
)


def write_cut(model: Model, cut: Cut) -> bytes:
    for op in (model.ops[index] for index in cut.ops):
        if op.subgraphs:
            raise Unsupported(f"op {op.title} calls a subgraph, which a cut cannot hold")
        if op.type in ("VAR_HANDLE", "READ_VARIABLE", "ASSIGN_VARIABLE"):
            raise Unsupported(f"op {op.title} uses a resource variable, which a cut cannot hold")
    return _TABLES.pack(_TFLiteCut(model, cut).draft(), b"TFL3")


class _TFLiteCut:
    """Tensors, buffers and operator codes get their new numbers as they are first mentioned."""

    def __init__(self, model: Model, cut: Cut) -> None:
        assert model.contents is not None, "load() keeps the file's bytes"
        self._model, self._cut = model, cut
        table = root(model.contents)
        file = schema.MODEL.read(table)
        self._stored = Buffers(model.path, model.contents, file)
        self._subgraph = with_result_types(file["subgraphs"][model.entry], file["codes"])
        earlier = file["subgraphs"][: model.entry]
        self._first_tensor, self._first_op = (
            sum(len(each[part]) for each in earlier) for part in ("tensors", "operators")
        )
        subgraph = table.tables(_SUBGRAPHS)[model.entry]
        self._old_tensors, self._old_operators = subgraph.tables(_TENSORS), subgraph.tables(_OPERATORS)
        self._old_codes = table.tables(_CODES)
        self._numbers: dict[int, int] = {}
        self._tensors: list[TableDraft] = []
        self._buffers = [TableDraft("Buffer")]
        self._buffer_numbers: dict[tuple[int, int], int] = {}
        self._code_numbers: dict[int, int] = {}

    def draft(self) -> TableDraft:
        inputs = self._renumbered(index - self._first_tensor for index in self._cut.inputs)
        operators = [self._operator(self._model.ops[index]) for index in self._cut.ops]
        outputs = self._renumbered(index - self._first_tensor for index in self._cut.outputs)
        subgraph = TableDraft(
            "Subgraph", tensors=self._tensors, inputs=inputs, outputs=outputs, operators=operators, name="main"
        )
        codes = [_TABLES.unpack(self._old_codes[old], "Code") for old in self._code_numbers]
        return TableDraft("Model", version=np.uint32(3), codes=codes, subgraphs=[subgraph], buffers=self._buffers)

    def _operator(self, op: Op) -> TableDraft:
        record = self._subgraph["operators"][op.index - self._first_op]
        try:
            draft = _TABLES.unpack(self._old_operators[op.index - self._first_op], "Operator")
        except Unsupported as error:
            raise Unsupported(f"op {op.title} cannot be copied: {error}") from error
        custom = self._stored.inside_or_after(record["custom_options"], record["custom_offset"], record["custom_size"])
        draft.update({name: self._renumbered(record[name] or ()) for name in ("inputs", "outputs", "intermediates")})
        draft.update(
            code=np.uint32(self._code_numbers.setdefault(record["code"], len(self._code_numbers))),
            custom_options=np.frombuffer(custom, np.uint8) if custom else None,
            custom_offset=None,
            custom_size=None,
            debug_metadata=None,
        )
        return draft

    def _renumbered(self, locals_: Iterable[int]) -> Array:
        return np.array([self._number(local) for local in locals_], np.int32)

    def _number(self, local: int) -> int:
        """The new number of a tensor of the old subgraph. -1 is an omitted input."""
        if local >= 0 and local not in self._numbers:
            self._numbers[local] = len(self._tensors)
            self._tensors.append(_TABLES.unpack(self._old_tensors[local], "Tensor"))
            self._edit(self._tensors[-1], self._subgraph["tensors"][local], local + self._first_tensor)
        return self._numbers.get(local, -1)

    def _edit(self, draft: TableDraft, record: Record, index: int) -> None:
        cut = self._cut
        name = f"tensor_{len(self._tensors) - 1}" if cut.anonymous else self._model.labels[index]
        draft.update(name=name, buffer=None, external_buffer=None)
        if record["type"] in TYPES:
            draft["type"] = np.int8(TYPES.index(record["type"]))
        if has_stray_axis(record):
            draft["quantization"]["axis"] = None
        if value := cut.inputs.get(index) or cut.outputs.get(index):
            draft.update(shape=np.array(value.shape, np.int32), shape_signature=None, has_rank=np.True_)
        if index in cut.inputs:
            self._check_input(record, index)
            return
        if index in cut.constants:
            draft["buffer"] = self._add_buffer(self._encoded(record, index))
        elif self._model.tensors[index].data and (stored := self._stored.of_tensor(record)):
            source = record["external_buffer"], record["buffer"]
            if source not in self._buffer_numbers:
                self._buffer_numbers[source] = self._add_buffer(stored)
            draft["buffer"] = self._buffer_numbers[source]
        if _is_blockwise(record):
            blocks = schema.BLOCKWISE.read(record["quantization"]["details"])
            numbers = {part: np.int32(self._number(blocks[part])) for part in ("scales", "zero_points")}
            draft["quantization"]["details"].update(numbers)

    def _check_input(self, record: Record, index: int) -> None:
        if record["type"] in PACKED_BITS or record["sparsity"] or record["is_variable"] or _is_blockwise(record):
            raise Unsupported(
                f"tensor {self._model.labels[index]!r} is a state or an encoded weight, so it cannot be an input"
            )

    def _add_buffer(self, data: memoryview | bytes) -> Any:
        self._buffers.append(TableDraft("Buffer", data=np.frombuffer(data, np.uint8)))
        return np.uint32(len(self._buffers) - 1)

    def _encoded(self, record: Record, index: int) -> bytes:
        """The bytes of a constant's new contents."""
        old, label = self._model.tensors[index].data, self._model.labels[index]
        if old is None or record["is_variable"] or old.shape != self._cut.constants[index].shape:
            raise Unsupported(f"tensor {label!r} is not a stored constant of the shape of its new contents")
        if record["sparsity"] or _is_blockwise(record) or old.dtype.hasobject:
            raise Unsupported(f"opscope cannot write new contents for {label!r}, which is stored as {old.encoding}")
        array = self._cut.constants[index].astype(old.dtype)
        if record["type"] not in PACKED_BITS:
            return array.tobytes()
        low, high = integer_range(record["type"], old.dtype)
        if array.min(initial=low) < low or array.max(initial=high) > high:
            raise Unsupported(f"the new contents of {label!r} do not fit in {record['type'].lower()}")
        bits = np.unpackbits(array.view(np.uint8).reshape(-1, 1), 1, PACKED_BITS[record["type"]], "little")
        return np.packbits(bits, bitorder="little").tobytes()


def _is_blockwise(record: Record) -> bool:
    return bool(record["quantization"]) and record["quantization"]["kind"] == "blockwise"
