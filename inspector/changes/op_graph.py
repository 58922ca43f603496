"""One of the two models, as a graph of the ops that compute something, with what matching needs to know of each."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, cached_property

import networkx as nx
import numpy as np

from inspector.analysis.auxiliary_ops import Auxiliary, auxiliary_ops
from inspector.compare.match.structure import landmark
from runtime.call import ControlFlow, run_op
from runtime.errors import NotKnownYet, OpscopeError
from runtime.graph.constants import constant_tensors
from runtime.graph.weights import is_weight
from runtime.metrics import is_numeric
from runtime.model import Model, Op
from runtime.plan.tape import record
from runtime.primitives.core import Application, Kind, Limits
from runtime.record import Work
from runtime.value import Quantization, Value

MAX_FOLDED = 6  # ops between a stored weight and its reader, such as a DequantizeLinear and a Transpose

_RELU_LIMITS: dict[str, Limits] = {"relu": (0, None), "relu6": (0, 6)}


@dataclass(frozen=True, slots=True)
class OpWork:
    """What an op does in terms of primitives, which are the same in every format."""

    computes: Counter[str]
    moves: frozenset[str]  # the primitives that only move or convert data
    products: int
    landmark: Kind | None
    flops: int


class OpGraph:
    """A node is an op's index. The model's inputs and outputs are further nodes, with negative numbers."""

    def __init__(self, model: Model, shapes: Mapping[int, Value]) -> None:
        self.model, self.shapes = model, shapes
        self.ops = [op.index for graph in model.graphs for op in model.ops_of(graph.index) if not op.declares]
        self.input_nodes = {tensor: -1 - place for place, tensor in enumerate(model.inputs)}
        self.output_nodes = {tensor: -1 - len(model.inputs) - place for place, tensor in enumerate(model.outputs)}
        self.position = {
            node: place
            for place, node in enumerate((*self.input_nodes.values(), *self.ops, *self.output_nodes.values()))
        }
        self.constant = constant_tensors(model)
        self._owner = {graph: op.index for op in reversed(model.ops) for graph in op.subgraphs}
        self._source = {tensor: self._owner[graph] for graph in self._owner for tensor in model.graphs[graph].inputs}
        self._source |= {tensor: index for index in self.ops for tensor in model.ops[index].writes} | self.input_nodes
        self.flow: nx.DiGraph[int] = nx.DiGraph()
        self.flow.add_nodes_from(self.position)
        self.flow.add_edges_from(self._edges())
        self.main: nx.DiGraph[int] = self.flow.copy()  # without the arithmetic on constants and shapes
        self.main.remove_nodes_from([index for index in self.ops if self._is_constant(model.ops[index])])
        self.unreadable: set[int] = set()  # weights that the file lacks, as far as they have been asked for
        self.work = cache(self._work)
        self.digest = cache(self._digest)

    def source(self, tensor: int | None) -> int | None:
        """The node that gives a tensor its value; None for a stored constant."""
        return None if tensor is None else self._source.get(tensor)

    def shape_of(self, tensor: int | None) -> Value | None:
        return None if tensor is None else self.shapes.get(tensor) or self.model.tensors[tensor].stored_value()

    def result(self, index: int) -> Value | None:
        return self.shape_of(next(iter(self.model.ops[index].writes), None))

    def operands(self, index: int) -> tuple[int | None, ...]:
        """The op's inputs by slot, and then what its subgraphs return."""
        op = self.model.ops[index]
        return (*op.inputs, *(tensor for graph in op.subgraphs for tensor in self.model.graphs[graph].outputs))

    def constants(self, index: int) -> dict[int | str, int]:
        """The constants that an op reads, by slot or by role."""
        tensors = self.model.tensors
        slots: dict[int | str, int | None] = {**dict(enumerate(self.operands(index))), **self.model.ops[index].weights}  # type: ignore[dict-item]
        return {slot: i for slot, i in slots.items() if i is not None and (i in self.constant or tensors[i].data)}

    def weight(self, index: int) -> int | None:
        """The largest of an op's constants that holds real numbers."""
        shapes = {tensor: self.shape_of(tensor) for tensor in self.constants(index).values()}
        sizes = {tensor: each.size for tensor, each in shapes.items() if each and each.size > 1 and is_weight(each)}
        return max(sizes, key=sizes.__getitem__, default=None)

    def contents(self, tensor: int, depth: int = MAX_FOLDED) -> Value | None:
        """A constant with its contents, also where ops compute it from stored ones."""
        if (known := self.shape_of(tensor)) and known.data is not None:
            return None if self.digest(tensor) and tensor in self.unreadable else known
        if not depth or tensor not in self.constant or tensor not in self.model.producer:
            return None
        op = self.model.ops[self.model.producer[tensor]]
        try:
            return run_op(self.model, op, lambda each: self.contents(each, depth - 1)).get(tensor)
        except (OpscopeError, NotKnownYet, ControlFlow):
            return None

    def storage(self, tensor: int) -> str:
        """How the file stores the elements behind a constant."""
        for _ in range(MAX_FOLDED):
            if data := self.model.tensors[tensor].data:
                return data.encoding or data.dtype.name
            if (source := self.source(tensor)) is None or source < 0 or not self.model.ops[source].reads:
                break
            tensor = self.model.ops[source].reads[0]
        return ""

    def identities(self, input_keys: Mapping[int, Hashable]) -> dict[int, Hashable]:
        """For each node, a digest of all that it computes from, without any name."""
        model = self.model
        found = {node: input_keys.get(node, (id(self), node)) for node in self.input_nodes.values()}

        def operand(tensor: int | None) -> Hashable:
            if tensor is None or (source := self.source(tensor)) is None:
                return None if tensor is None else self.digest(tensor)
            writes = model.ops[source].outputs if source >= 0 else ()
            places = writes if tensor in writes else model.graphs[graph].inputs
            return found.get(source), places.index(tensor) if tensor in places else None

        for index in self.ops:
            op, graph = model.ops[index], model.graph_of[index]
            owner = self._owner.get(graph)
            within = None if owner is None else (found.get(owner), model.ops[owner].subgraphs.index(graph))
            weights = sorted((role, self.digest(tensor)) for role, tensor in op.weights.items())
            results = [
                (each.dtype, each.layout, grid_key(each.quant)) for each in map(self.shape_of, op.writes) if each
            ]
            parts = op.type, op.variant, op.version, sorted(op.attrs.items()), [*map(operand, op.inputs)]
            found[index] = _sha1(repr((parts, weights, results, within)).encode())
        return found

    @cached_property
    def auxiliary(self) -> Mapping[int, Auxiliary]:
        return auxiliary_ops(self.model, self.shape_of)

    def _edges(self) -> Iterator[tuple[int, int]]:
        for index in self.ops:
            sources = [each for each in map(self.source, self.model.ops[index].reads) if each is not None]
            owner = self._owner.get(self.model.graph_of[index])
            yield from ((source, index) for source in sources or ([] if owner is None else [owner]))
        for tensor, node in self.output_nodes.items():
            if (source := self.source(tensor)) is not None:
                yield source, node

    def _is_constant(self, op: Op) -> bool:
        return bool(op.writes) and self.constant.issuperset(op.writes)

    def _work(self, index: int) -> OpWork | None:
        """None for an op that cannot run on these shapes."""
        if (tape := record(self.model, self.model.ops[index], self.shape_of)) is None:
            return None
        applied = [use.application for use in tape.uses]
        computed = [each for each in applied if each.kind not in (Kind.MOVE, Kind.CONVERT)]
        names = Counter(name for each in computed for name in _work_names(each))
        kind = landmark(Work(frozenset(each.kind for each in computed), frozenset(names)))
        moves = frozenset(each.name for each in applied if each.kind in (Kind.MOVE, Kind.CONVERT))
        products = sum(each.kind is Kind.PRODUCT for each in computed)
        return OpWork(names, moves, products, kind, tape.flops)

    def _digest(self, tensor: int) -> Hashable:
        """A digest of a stored constant's contents and of how it is stored."""
        stored = self.model.tensors[tensor].stored_value()
        if stored is None:
            return None
        try:
            array = np.ascontiguousarray(stored.array)
        except OpscopeError:
            self.unreadable.add(tensor)
            return stored.shape, stored.dtype.name
        data = array.reshape(-1).view(np.uint8).data if is_numeric(stored) else repr(array.tolist()).encode()
        return stored.shape, stored.dtype.name, self.storage(tensor), grid_key(stored.quant), _sha1(data)


def _work_names(application: Application) -> Iterator[str]:
    """A ReLU has one name, whether it is an op, a clip or a part of a convolution."""
    limits = _RELU_LIMITS.get(application.name, application.limits)
    if limits is None or application.kind is Kind.PRODUCT:
        yield application.name
    if limits is not None and limits != (None, None):
        low, high = (None if each is None or abs(each) > 1e38 else each for each in limits)  # the ends of float32
        yield next((name for name, known in _RELU_LIMITS.items() if known == (low, high)), "clip")


def grid_key(quant: Quantization | None) -> Hashable:
    if quant is None:
        return None
    return _sha1(np.concatenate([quant.scale, quant.zero_point], dtype=np.float64).data), quant.low, quant.high


def _sha1(data: bytes | memoryview) -> bytes:
    return hashlib.sha1(data, usedforsecurity=False).digest()
