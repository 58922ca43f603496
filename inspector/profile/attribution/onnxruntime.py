"""onnxruntime runs an optimised graph. Its nodes keep an op's name, add to one, or have a name that says nothing.

The names settle most nodes. Where the optimised graph is at hand, its tensors settle the rest, since a tensor that
survives keeps its name.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from inspector.analysis.times import NodeTime
from inspector.profile.attribution.regions import FusedRegions
from runtime.graph.constants import constant_tensors
from runtime.model import Model, Op

_ADDED_TO_NAME = re.compile(r"^fused |(_token_\d+|/\w+Fusion/?|/duplicated|_quant|_nhwc)$")
_BLOCKED = re.compile(r"(.+?)(_bn|_mul)?_nchwc(?:_token_\d+)?")  # named after the tensor that it stands for
_LONGEST_CHAIN = 8  # of the rewrites that make one node


@dataclass(frozen=True, slots=True)
class NodeKey:
    name: str
    type: str
    number: int | None  # within its graph, where Constant nodes do not count
    parent: "NodeKey | None"  # the If, Loop or Scan inside which it ran

    @property
    def is_nameless(self) -> bool:
        return self.name == f"{self.type}_{self.number}"


def attribute(model: Model, seconds: Mapping[NodeKey, float], optimised: Model | None) -> list[NodeTime]:
    """The nodes come in the order in which they first ran."""
    names = _NodeNames(model)
    nodes = [names.attributed(key, time) for key, time in seconds.items()]
    return _OptimisedGraph(model, optimised).complete(nodes, list(seconds)) if optimised else nodes


class _NodeNames:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._numbered = [[op for op in model.ops_of(graph.index) if not op.declares] for graph in model.graphs]
        self._named = [{op.name: op for op in ops if op.name} for ops in self._numbered]
        self._named_anywhere = {name: op for ops in reversed(self._named) for name, op in ops.items()}

    def attributed(self, key: NodeKey, seconds: float) -> NodeTime:
        covers = (op.index,) if (op := self._op(key)) else self._blocked(key)
        return NodeTime(key.name, key.type, seconds, covers[0] if covers else None, covers)

    def _op(self, key: NodeKey) -> Op | None:
        parent = self._op(key.parent) if key.parent else None
        graphs = parent.subgraphs if parent else () if key.parent else (self._model.entry,)
        if key.number is not None and key.is_nameless:
            numbered = (op for graph in graphs for op in self._numbered[graph][key.number : key.number + 1])
            if len(nameless := [op for op in numbered if not op.name and op.type == key.type]) == 1:
                return nameless[0]
        for name in islice(_stems(key), _LONGEST_CHAIN):
            # An If whose condition is constant is replaced by its branch, so a node can also come from elsewhere.
            nearby = [self._named[graph][name] for graph in graphs if name in self._named[graph]]
            if len(nearby) > 1:
                return parent
            if op := (nearby[0] if nearby else self._named_anywhere.get(name)):
                return op
        return None

    def _blocked(self, key: NodeKey) -> tuple[int, ...]:
        """For an nchwc node: the Conv or pool that it was made from, and the later ops that were folded into it."""
        model, found = self._model, _BLOCKED.fullmatch(key.name)
        if not found or (last := model.producer.get(model.tensor_by_label.get(found[1], -1))) is None:
            return ()
        chain = [model.ops[last]]
        while not found[2] and chain[0].type not in key.type and len(chain) < _LONGEST_CHAIN:
            sources = {model.producer.get(tensor) for tensor in chain[0].reads if tensor not in self._constant}
            if len(sources) != 1 or (source := sources.pop()) is None:
                break
            chain.insert(0, model.ops[source])
        return tuple(op.index for op in chain) if chain[0].type in key.type else (last,)

    @cached_property
    def _constant(self) -> frozenset[int]:
        return constant_tensors(self._model)


def _stems(key: NodeKey) -> Iterator[str]:
    """`Transpose_token_3` is a new node, and has nothing to do with an op that happens to be called `Transpose`."""
    yield (name := key.name)
    while (stem := _ADDED_TO_NAME.sub("", name, count=1)) not in (name, key.type):
        yield (name := stem)


class _OptimisedGraph:
    def __init__(self, model: Model, optimised: Model) -> None:
        self._model, self._optimised = model, optimised
        labels = model.tensor_by_label
        self._original = {at: labels[name] for at, name in enumerate(optimised.labels) if name in labels}
        self._constant = constant_tensors(optimised)

    def complete(self, nodes: Sequence[NodeTime], keys: Sequence[NodeKey]) -> list[NodeTime]:
        nodes, places = list(nodes), self._places(keys)
        regions = FusedRegions(self._model, set(self._original.values()), {node.op for node in nodes})
        for index in sorted(places, reverse=True):  # An added node counts towards its reader, so readers come first.
            op, node = self._optimised.ops[index], nodes[places[index]]
            results = [self._original[tensor] for tensor in op.writes if tensor in self._original]
            operands = {tensor for tensor in op.reads if tensor not in self._constant}
            if operands <= self._original.keys() and (region := regions.ending_in(results, node.op)):
                node = self._fused(node, region)
            elif node.op is None and results:
                node = replace(node, op=self._model.producer.get(results[0]))
            elif node.op is None and len(operands) <= 1:
                readers = sorted(at for tensor in op.writes for at in self._optimised.readers.get(tensor, ()))
                served = (nodes[places[reader]].op for reader in readers if reader in places)
                node = replace(node, op=next((each for each in served if each is not None), None))
            nodes[places[index]] = node
        return nodes

    def _places(self, keys: Sequence[NodeKey]) -> dict[int, int]:
        """Where each op of the optimised graph is among the keys. Nameless ones are known only by their order."""
        optimised = self._optimised
        by_name = {(op.name, op.type): op.index for op in optimised.ops if op.name}
        places = {by_name[key.name, key.type]: at for at, key in enumerate(keys) if (key.name, key.type) in by_name}
        saved = [op for op in optimised.ops_of(optimised.entry) if not op.declares]
        ran = [at for at, key in enumerate(keys) if key.parent is None]
        if len(saved) == len(ran) and all(
            op.type == keys[at].type and op.name in ("", keys[at].name) for op, at in zip(saved, ran, strict=True)
        ):
            places |= {op.index: at for op, at in zip(saved, ran, strict=True)}
        return places

    def _fused(self, node: NodeTime, region: tuple[int, ...]) -> NodeTime:
        """Its time counts towards the op that it is named after, else one of its own type, else the last."""
        if node.op is not None:
            return replace(node, covers=tuple(sorted({*region, *node.covers})))
        alike = [op for op in region if self._model.ops[op].type in node.type]
        return replace(node, op=(alike or region)[-1], covers=region)
