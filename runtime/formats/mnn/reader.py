"""From the bytes of an .mnn file to a Model."""

from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from runtime.errors import FileError, Unsupported
from runtime.formats import flat
from runtime.formats.mnn.attributes import attributes, described_regions, listed_regions, parameters, variant
from runtime.formats.mnn.binding import bind
from runtime.formats.mnn.dead_ops import without_broken_dead_ops
from runtime.formats.mnn.ops import OPS
from runtime.formats.mnn.ops.attention import CACHES
from runtime.formats.mnn.schema.net import NET
from runtime.formats.mnn.storage import Storage
from runtime.formats.mnn.types import FLOAT, dtype_of, layout_of
from runtime.formats.mnn.versions import versioned
from runtime.formats.mnn.weights import Fields, take_weights
from runtime.limits import MAX_TENSORS
from runtime.model import Graph, Model, Op, Tensor
from runtime.value import Quantization
from runtime.weight import Weight

Slots = tuple[int | None, ...]

_DECLARING = ("Input", "Const", "TrainableParam")
_GRAPH_FIELDS = ("then_graph", "else_graph", "cond_graph", "body_graph")


def read(path: Path, data: memoryview) -> Model:
    net = NET.read(flat.root(data))
    if not net["tensorName"] and net["tensorNumber"] > min(len(data), MAX_TENSORS):  # a bare count costs no bytes
        raise FileError(f"it claims {net['tensorNumber']:,} tensors in {len(data):,} bytes")
    return _Reader(path, net).model()


class _Reader:
    def __init__(self, path: Path, net: Fields) -> None:
        self.path, self.net, self.storage = path, net, Storage(path)
        self.static = net["usage"] == "INFERENCE_STATIC"
        main = {
            "name": "main",
            "tensors": net["tensorName"] or ("",) * net["tensorNumber"],
            "nodes": net["oplists"],
            "extraTensorDescribe": net["extraTensorDescribe"],
        }
        self.protos = (main, *net["subgraphs"])
        self.graph_named = {proto["name"]: index for index, proto in enumerate(self.protos) if index}
        self.listed = sum(len(proto["tensors"]) for proto in self.protos)
        self.tensors: list[Tensor] = []
        self.added: list[Tensor] = []  # numbered after all that the file lists
        self.ops: list[Op] = []
        self.regions: dict[int, tuple[tuple[int, ...], tuple[Fields, ...]]] = {}  # origins and regions, by tensor
        self.span = range(0)  # the tensors of the graph being read

    def model(self) -> Model:
        graphs = tuple(self._graph(index, proto) for index, proto in enumerate(self.protos))
        net, lack = self.net, self.storage.lack
        metadata = {
            "converter version": net["extraInfo"] and net["extraInfo"]["version"],
            "converted from": net["sourceType"],
            "usage": net["usage"],
            "bizCode": net["bizCode"],
        }
        notes = [f"The model has shapes but cannot run: {lack}."] if lack else []
        if self.static:
            notes.append("The model is static: its regions are right only for the stored input shapes.")
        tensors = (*self.tensors, *self.added)
        outputs = {tensors[index].name for index in graphs[0].outputs}
        if lost := [name for name in net["outputName"] if name not in outputs]:
            more = f" and {len(lost) - 1:,} more" if len(lost) > 1 else ""
            notes.append(
                f"The file lists outputs that no op computes: {lost[0]!r}{more}. Its conversion may have failed."
            )
        model = Model(
            self.path,
            "mnn",
            tensors,
            bind(self.ops, tensors),
            graphs,
            graphs[0].outputs,
            metadata={name: value for name, value in metadata.items() if value},
            notes=tuple(notes),
        )
        return without_broken_dead_ops(model)

    def _graph(self, index: int, proto: Fields) -> Graph:
        self.span = range(len(self.tensors), len(self.tensors) + len(proto["tensors"]))
        self.tensors += map(Tensor, self.span, proto["tensors"])
        for description in proto["extraTensorDescribe"]:
            self._describe(description)
        first = len(self.ops)
        for fields in proto["nodes"]:
            try:
                self.ops.append(self._op(fields, in_main=index == 0))
            except FileError as error:
                raise FileError(f"op #{len(self.ops)} {fields['type']} {fields['name'] or ''!r}: {error}") from error
        ops, latest = versioned(self.ops[first:], self._duplicate)
        self.ops[first:] = ops
        if index:
            inputs = self._numbered(proto["inputs"])
            outputs = tuple(latest.get(tensor, tensor) for tensor in self._numbered(proto["outputs"]))
        else:
            inputs, outputs = tuple(i for op in ops if op.type == "Input" for i in op.writes), self._outputs(ops)
        return Graph(index, proto["name"] or "", tuple(range(first, len(self.ops))), inputs, outputs)

    def _outputs(self, ops: list[Op]) -> tuple[int, ...]:
        """The tensors that the file names; if it names none, those that nothing reads."""
        written = {self._tensor(index).name: index for op in ops for index in op.writes}
        if named := tuple(written[name] for name in self.net["outputName"] if name in written):
            return named
        read = {index for op in ops for index in op.reads}
        return tuple(index for op in ops if not op.declares for index in op.writes if index not in read)

    def _tensor(self, index: int) -> Tensor:
        return self.tensors[index] if index < self.listed else self.added[index - self.listed]

    def _duplicate(self, index: int) -> int:
        self.added.append(replace(self.tensors[index], index=self.listed + len(self.added), data=None, trainable=False))
        return self.added[-1].index

    def _index(self, index: int) -> int:
        """Each graph counts its tensors from 0; the model counts them all together."""
        if not 0 <= index < len(self.span):
            raise FileError(f"it refers to tensor {index}, but its graph has {len(self.span)}")
        return self.span[index]

    def _numbered(self, indices: tuple[int, ...] | None) -> tuple[int, ...]:
        return tuple(map(self._index, indices or ()))

    def _describe(self, description: Fields) -> None:
        index = self._index(description["index"])
        tensor, blob = self.tensors[index], description["blob"]
        if description["quantInfo"]:
            tensor = replace(tensor, quant=_quantization(tensor.name, description["quantInfo"]))
        if self.static and blob:
            dtype, layout = dtype_of(blob["dataType"]), layout_of(blob["dataFormat"])
            tensor = replace(tensor, shape=blob["dims"] or (), dtype=dtype, layout=layout)
        if self.static and (regions := description["regions"]):
            self.regions[index] = self._numbered(tuple(each["origin"] for each in regions)), described_regions(regions)
        self.tensors[index] = tensor

    def _op(self, op: Fields, *, in_main: bool) -> Op:
        op_type, kind, name = op["type"], op["main_type"], op["name"] or ""
        inputs = tuple(None if index == -1 else self._index(index) for index in op["inputIndexes"] or ())
        outputs = self._numbered(op["outputIndexes"])
        weights = {}
        try:
            fields = parameters(op)
            if (other := op["externalPath"]) and PurePath(other).name != self.storage.name:
                raise Unsupported(f"its weights are in {other!r}, and opscope reads only {self.storage.name!r}")
            if op_type in _DECLARING:
                self._declare(op_type, kind, fields, outputs, in_main=in_main)
            else:
                weights = take_weights(op_type, kind, fields, len(inputs), self.storage)
            attrs, problem = attributes(op, fields), ""
        except Unsupported as error:
            attrs, problem = {}, str(error)
        if op_type == "Raster":
            inputs, attrs["regions"] = self._raster(inputs, outputs, attrs)
        if op_type == "Attention" and attrs.get("kv_cache"):
            weights = dict.fromkeys(CACHES, Weight.of(np.empty(0, FLOAT)))
        roles = {role: self.listed + len(self.added) + place for place, role in enumerate(weights)}
        self.added += (
            _embedded(roles[role], f"{name}.{role}", weight, variable=role in CACHES)
            for role, weight in weights.items()
        )
        return Op(
            len(self.ops),
            name,
            op_type,
            inputs,
            outputs,
            attrs,
            weights=roles,
            subgraphs=self._subgraphs(attrs) if kind in ("IfParam", "WhileParam") else (),
            declares=op_type in _DECLARING and not problem,
            variant=variant(op_type, kind, attrs),
            problem=problem,
            traits=OPS.traits(op_type),
        )

    def _declare(self, op_type: str, kind: str, fields: Fields, outputs: tuple[int, ...], *, in_main: bool) -> None:
        if len(outputs) != 1 or kind != ("Input" if op_type == "Input" else "Blob"):
            raise FileError("it does not describe one tensor")
        tensor = self.tensors[outputs[0]]
        if op_type != "Input":
            data, layout = self.storage.blob(fields), layout_of(fields["dataFormat"])
            trainable = op_type == "TrainableParam"
            tensor = replace(tensor, shape=data.shape, dtype=data.dtype, layout=layout, data=data, trainable=trainable)
        elif in_main:  # a subgraph's inputs are whatever it is given
            # No dims is a scalar, except that TensorFlow's placeholders often have no stated rank.
            unranked = fields["dims"] is None and self.net["sourceType"] == "TENSORFLOW"
            shape = None if unranked else tuple(None if size < 0 else size for size in fields["dims"] or ())
            tensor = replace(tensor, shape=shape, dtype=dtype_of(fields["dtype"]), layout=layout_of(fields["dformat"]))
        self.tensors[tensor.index] = tensor

    def _raster(self, inputs: Slots, outputs: tuple[int, ...], attrs: Fields) -> tuple[Slots, tuple[Fields, ...]]:
        """Region i reads input i. Older static files keep the regions on a stand-in input, not on the output."""
        if "region" in attrs:
            return inputs, listed_regions(attrs.pop("region"))
        if outputs and outputs[0] in self.regions and len(self.regions[outputs[0]][1]) == len(inputs):
            return inputs, self.regions[outputs[0]][1]  # newer files leave `origin` unset
        return next((self.regions[index] for index in inputs if index in self.regions), (inputs, ()))

    def _subgraphs(self, attrs: Fields) -> tuple[int, ...]:
        wanted = [attrs[field] for field in _GRAPH_FIELDS if attrs.get(field)]
        for name in wanted:
            if name not in self.graph_named:
                raise FileError(f"it enters the subgraph {name!r}, which the file does not hold")
        return tuple(self.graph_named[name] for name in wanted)


def _embedded(index: int, name: str, weight: Weight, *, variable: bool) -> Tensor:
    """A variable declares no shape, since a cache grows with every run."""
    shape = None if variable else weight.shape
    return Tensor(index, name, shape, weight.dtype, data=weight, embedded=True, variable=variable)


def _quantization(name: str, info: Fields) -> Quantization | None:
    numbers = [info[field] for field in ("scale", "zero", "min", "max")]
    scale, zero, low, high = numbers
    if not np.isfinite(numbers).all() or (scale and not -(1 << 31) <= low <= high <= 1 << 32):
        raise FileError(f"tensor {name!r} has the impossible scale, zero point, minimum and maximum {numbers}")
    return (
        Quantization(np.array([scale], np.float32), np.array([zero], np.float32), int(low), int(high))
        if scale
        else None
    )
