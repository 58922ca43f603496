"""Writes a cut of an MNN model as a file of its own. Tables are copied from the old file, and then renumbered."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from runtime.errors import Unsupported
from runtime.formats.flat import I8, I32, FlatTable, root
from runtime.formats.flat_copy import TableDraft
from runtime.formats.format import Cut
from runtime.formats.mnn.grids import int8_ops
from runtime.formats.mnn.schema import names
from runtime.formats.mnn.storage import Storage
from runtime.formats.mnn.writer_tables import TABLES
from runtime.formats.mnn.writer_weights import inline_weights, replace_constant, replace_embedded
from runtime.model import Model, Op
from runtime.value import Array, Layout, Quantization, Value

_DESCRIPTIONS, _EXTRA_INFO, _OPS, _SOURCE_TYPE, _USAGE = 1, 2, 3, 6, 9  # slots of the Net
_DESCRIBED_TENSOR, _VERSION = 1, 2  # slots of a description, and of the extra information

_INPUT_OP = next(number for number, name in names.OP_TYPES.items() if name == "Input")
_INPUT_PARAMETER = next(number for number, name in names.PARAMETER_KINDS.items() if name == "Input")
_INPUT_TYPES = {"float32": "DT_FLOAT", "int32": "DT_INT32", "int8": "DT_INT8", "uint8": "DT_UINT8"}


def write_cut(model: Model, cut: Cut) -> bytes:
    return TABLES.pack(_MnnCut(model, cut).draft())


class _MnnCut:
    def __init__(self, model: Model, cut: Cut) -> None:
        assert model.contents is not None, "load() keeps the file's bytes"
        self._model, self._cut = model, cut
        self._net, self._storage = root(model.contents), Storage(model.path)
        self._numbers: dict[int, int] = {}  # Tensors get their new numbers as they are first mentioned.

    def draft(self) -> TableDraft:
        model, cut, net = self._model, self._cut, self._net
        old_ops = net.tables(_OPS)
        kept = (model.ops[index] for index in cut.ops)
        ops = [self._input(index, value) for index, value in cut.inputs.items()]
        ops += [self._op(op, old_ops[op.index]) for op in kept if not (op.declares and op.writes[0] in cut.inputs)]
        outputs, descriptions = self._renumbered(cut.outputs), self._descriptions()
        tensors = [f"tensor_{new}" if cut.anonymous else model.labels[old] for old, new in self._numbers.items()]
        if cut.anonymous:
            _rename_ops(ops)
        extra = net.table(_EXTRA_INFO)
        return TableDraft(
            "Net",
            bizCode="cut",
            extraTensorDescribe=descriptions or None,
            extraInfo=extra and TableDraft("ExtraInfo", version=extra.string(_VERSION)),
            oplists=ops,
            outputName=[tensors[number] for number in outputs],
            sourceType=np.int8(net.scalar(_SOURCE_TYPE, I8)),
            tensorName=tensors,
            tensorNumber=np.int32(len(tensors)),
            usage=np.int8(net.scalar(_USAGE, I8)),
        )

    def _renumbered(self, indices: Iterable[int]) -> Array:
        """-1 is an omitted input."""
        numbers = self._numbers
        return np.array([-1 if index < 0 else numbers.setdefault(index, len(numbers)) for index in indices], np.int32)

    def _input(self, index: int, value: Value) -> TableDraft:
        """The layout is written even where it is 0, since the field's default is NC4HW4."""
        label = self._model.labels[index]
        if value.dtype.name not in _INPUT_TYPES:
            raise Unsupported(f"tensor {label!r} is not an array of a type that an MNN input can have")
        layout = np.int8(names.FORMATS.split().index(value.layout or Layout.NCHW))
        declared = TableDraft(
            "Input",
            dims=np.array(value.shape, np.int32),
            dtype=_type_code(_INPUT_TYPES[value.dtype.name]),
            dformat=layout,
        )
        kinds = {"type": np.int32(_INPUT_OP), "main_type": np.uint8(_INPUT_PARAMETER)}
        return TableDraft("Op", main=declared, name=label, outputIndexes=self._renumbered([index]), **kinds)

    def _op(self, op: Op, table: FlatTable) -> TableDraft:
        try:
            if op.subgraphs:
                raise Unsupported("it calls a subgraph, which a cut cannot hold")
            draft = TABLES.unpack(table, "Op")
            self._link(op, draft)
            for part in _tables_in(draft):
                inline_weights(part, self._storage)
            self._replace_weights(op, draft)
        except Unsupported as error:
            raise Unsupported(f"op {op.title} cannot be copied: {error}") from error
        draft["externalPath"] = None
        return draft

    def _link(self, op: Op, draft: TableDraft) -> None:
        for field, slots in (("inputIndexes", op.inputs), ("outputIndexes", op.outputs)):
            indices = [-1 if index is None else index for index in slots]
            if list(draft.get(field, ())) != indices:
                raise Unsupported("it shares a tensor's memory with another op of this static model")
            draft[field] = self._renumbered(indices) if field in draft else None

    def _replace_weights(self, op: Op, draft: TableDraft) -> None:
        tensors, constants = self._model.tensors, self._cut.constants
        if op.declares and (index := op.writes[0]) in constants:
            replace_constant(draft["main"], tensors[index], constants[index])
        in_float = not any(tensors[index].quant for index in (*op.reads, *op.writes))
        for role, index in op.weights.items():
            if index in constants:
                replace_embedded(draft["main"], role, tensors[index], constants[index], in_float)

    def _descriptions(self) -> list[TableDraft]:
        """The scales of an int8 model, and the shapes and regions of a static one."""
        old = {table.scalar(_DESCRIBED_TENSOR, I32): table for table in self._net.tables(_DESCRIPTIONS)}
        drafts = {index: TABLES.unpack(old[index], "TensorDescribe") for index in self._numbers if index in old}
        grids = self._grids_in_use()
        for index in (*self._cut.inputs, *self._cut.outputs):
            if index in grids and grids[index] is not self._model.tensors[index].quant:
                drafts.setdefault(index, TableDraft("TensorDescribe"))["quantInfo"] = _quant_info(grids[index])
            elif index in drafts and index not in grids:
                drafts[index]["quantInfo"] = None
        for index, draft in drafts.items():
            draft.update(index=np.int32(self._numbers[index]), name=None)
            if index in self._cut.inputs:
                draft["regions"] = None
            for region in draft.get("regions") or ():  # Newer files leave the origin at 0, and the engine ignores it.
                region["origin"] = np.int32(self._numbers.get(int(region.get("origin", 0)), 0))
        return list(drafts.values())

    def _grids_in_use(self) -> dict[int, Quantization]:
        """What the cut's int8 ops round to in the whole model.

        The engine passes scales on between ops and drops those of fused moves, so a tensor at the cut's border
        can have another scale in effect than the one that is stored for it.
        """
        model = self._model
        grids: dict[int, Quantization] = {}
        integer = int8_ops(model.ops, model.tensors)
        for op in (model.ops[index] for index in self._cut.ops if index in integer):
            for tensors, used in zip((op.reads, op.writes), integer[op.index], strict=True):
                grids |= {index: grid for index, grid in zip(tensors, used, strict=False) if grid}
        return grids


def _type_code(name: str) -> np.int32:
    return np.int32(names.DATA_TYPES.split().index(name))


def _quant_info(quant: Quantization) -> TableDraft:
    numbers = {"scale": quant.scale[0], "zero": quant.zero_point[0], "min": quant.low, "max": quant.high}
    return TableDraft(
        "TensorQuantInfo", type=_type_code("DT_INT8"), **{name: np.float32(each) for name, each in numbers.items()}
    )


def _tables_in(value: Any) -> Iterator[TableDraft]:
    """A table and all those inside it. The caller may change each one before its parts are visited."""
    if isinstance(value, TableDraft):
        yield value
    for part in value.values() if isinstance(value, TableDraft) else value if isinstance(value, list) else ():
        yield from _tables_in(part)


def _rename_ops(ops: list[TableDraft]) -> None:
    """Loops hold ops and tensors of their own, and an Attention can name the op whose cache it shares."""
    renamed = {op.get("name"): f"op_{number}" for number, op in enumerate(ops)}
    for table in _tables_in(ops):
        if table.kind in ("Op", "TensorDescribe"):
            table["name"] = None
        elif table.get("kv_shared_layer"):
            table["kv_shared_layer"] = renamed.get(table["kv_shared_layer"], "outside_the_cut")
    for number, op in enumerate(ops):
        op["name"] = f"op_{number}"
