"""The model as a tree of modules and ops, without the ops that are hidden. The listing and the map both draw it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Literal, TypeAlias

import numpy as np

from inspector.analysis.costs import parameter_count
from runtime.display.target import SelectedModule, Target
from runtime.graph.modules import Module, module_tree
from runtime.model import Graph, Model
from runtime.patterns import split_number
from runtime.value import Array

MOST_ENDS_LISTED = 4  # with more subgraphs, inputs or outputs than this, like ones share a row
_NUMBER_ONWARDS = re.compile(r"\d.*")


@dataclass(frozen=True, slots=True)
class Leaf:
    """An op with its first result, one of its further results, or an input or output of a graph."""

    op: int | None
    tensor: int | None
    role: Literal["op", "result", "input", "argument", "output"] = "op"
    label: str = ""  # the module that consists of this op alone


@dataclass(eq=False)
class Group:
    """A module, a run of repeated modules, a subgraph, or a list of inputs or outputs."""

    outline: Outline
    kind: Literal["module", "run", "graph", "input", "output"]
    label: str
    name: str  # in full
    ops: tuple[int, ...]  # in execution order, with the hidden ones
    list_children: Callable[[], Sequence[Item]]
    repeats: int = 0
    whole: Group | None = None  # for a part of a run, the run

    @cached_property
    def children(self) -> Sequence[Item]:
        return self.list_children()

    @cached_property
    def op_array(self) -> Array:
        return np.array(self.ops, np.intp)

    @cached_property
    def holds(self) -> Array:
        """For each op of the model, whether this group holds it. An extra last element, for "no op", is false."""
        inside = np.zeros(len(self.outline.model.ops) + 1, bool)
        inside[self.op_array] = True
        return inside

    @cached_property
    def tensors(self) -> Array:
        """All that its ops write, or the inputs or outputs that it lists."""
        if self.kind in ("input", "output"):
            return np.array([leaf.tensor for leaf in self.children if isinstance(leaf, Leaf)], np.intp)
        return np.flatnonzero(self.holds[self.outline.producers])

    @cached_property
    def result(self) -> int | None:
        """The tensor that stands for it: the last one that it computes for another op, or else its last."""
        if self.kind in ("input", "output"):
            return int(self.tensors[0])
        outline = self.outline
        tensors, readers = outline.edges
        leaving = tensors[self.holds[outline.producers[tensors]] & ~self.holds[readers]]
        if leaving.size:
            return int(leaving[outline.producers[leaving].argmax()])
        return next((tensor for op in reversed(self.ops) for tensor in outline.model.ops[op].writes), None)

    @cached_property
    def parameters(self) -> int:
        return parameter_count(self.outline.model, self.op_array[self.outline.reads_weights[self.op_array]].tolist())

    @cached_property
    def target(self) -> Target:
        op = None if self.result is None else self.outline.model.producer.get(self.result)
        is_module = self.kind not in ("input", "output")
        return Target(op, self.result, module=SelectedModule(self.name, self.ops) if is_module else None)

    @cached_property
    def place_of_op(self) -> dict[int, int]:
        """Which of its children holds each op."""
        places = {}
        for place, child in enumerate(self.children):
            if isinstance(child, Group):
                places.update(dict.fromkeys(child.ops, place))
            elif child.op is not None and child.role != "output":
                places.setdefault(child.op, place)
        return places

    def part(self, start: int, stop: int) -> Item:
        """Some of a run's repeats, as a shorter run."""
        members = self.children[start:stop]
        first, last = members[0], members[-1]
        if first is last:
            return first
        low, high = (each.label.removeprefix(_stem(self.label)).partition(".")[0] for each in (first, last))
        label, name = (f"{_stem(text)}{low}–{split_number(high)[1]}" for text in (self.label, self.name))
        ops = tuple(chain.from_iterable(map(ops_in, members)))
        return Group(self.outline, "run", label, name, ops, lambda: members, len(members), self)


Item: TypeAlias = Leaf | Group


def ops_in(item: Item) -> tuple[int, ...]:
    if isinstance(item, Group):
        return item.ops
    return () if item.op is None or item.role in ("result", "output") else (item.op,)


def target_of(item: Item) -> Target:
    """An op's own row selects the op and not its result, so that one that has not run shows its input."""
    if isinstance(item, Group):
        return item.target
    return Target(item.op) if item.role == "op" else Target(item.op, item.tensor)


class Outline:
    def __init__(self, model: Model, constant: frozenset[int], hidden: frozenset[int], *, flat: bool) -> None:
        """`constant` are tensors and `hidden` are ops. A `flat` outline has no groups but the subgraphs."""
        self.model, self.constant, self.hidden, self.flat = model, constant, hidden, flat
        entry = model.graphs[model.entry]
        others = [self._graph(graph) for graph in model.graphs if graph is not entry]
        if len(others) > MOST_ENDS_LISTED and not flat:
            largest_first = sorted(others, key=lambda group: -len(group.ops))
            ops = tuple(chain.from_iterable(group.ops for group in others))
            others = [Group(self, "graph", "subgraphs", "subgraphs", ops, largest_first.copy, len(others))]
        self.root = replace(self._graph(entry), label="", name="", list_children=lambda: self._items(entry) + others)

    @cached_property
    def producers(self) -> Array:
        """The op that writes each tensor, or -1."""
        producers = np.full(len(self.model.tensors), -1, np.intp)
        producers[list(self.model.producer)] = list(self.model.producer.values())
        return producers

    @cached_property
    def reads_weights(self) -> Array:
        model, found = self.model, np.zeros(len(self.model.ops), bool)
        stored = (tensor.index for tensor in model.tensors if tensor.data and tensor.data.shape)
        found[[op for tensor in stored for op in model.readers.get(tensor, ())]] = True
        return found

    @cached_property
    def edges(self) -> tuple[Array, Array]:
        """Each read of a tensor that is not a constant by an op that is shown, as the tensors and their readers."""
        shown = (op for op in self.model.ops if op.index not in self.hidden)
        pairs = [(self.source(t), op.index) for op in shown for t in op.reads if t not in self.constant]
        tensors, readers = np.array(pairs, np.intp).reshape(-1, 2).T
        return tensors, readers

    def source(self, tensor: int) -> int:
        """The tensor itself, or the one that it was before hidden ops such as a Q/DQ pair passed it on."""
        while (op := self.model.producer.get(tensor)) in self.hidden and (reads := self.model.ops[op].reads):
            if tensor in self.constant:
                break
            tensor = reads[0]
        return tensor

    def path_to(self, op: int) -> Iterator[tuple[Group, int]]:
        """The groups that hold an op, from the root inwards, each with the place of the child that holds it."""
        item: Item = self.root
        while isinstance(item, Group) and op in item.place_of_op:
            yield item, (place := item.place_of_op[op])
            item = item.children[place]

    def _graph(self, graph: Graph) -> Group:
        label = graph.name if graph.name.startswith("subgraph") else f"subgraph {graph.name or graph.index}"
        return Group(self, "graph", label, label, graph.ops, lambda: self._items(graph))

    def _items(self, graph: Graph) -> list[Item]:
        model, is_entry = self.model, graph.index == self.model.entry
        declared = {tensor: op.index for op in model.ops_of(graph.index) if op.declares for tensor in op.writes}
        inputs = [Leaf(declared.get(tensor), tensor, "input" if is_entry else "argument") for tensor in graph.inputs]
        if self.flat:
            return [*(leaf for leaf in inputs if leaf.op is None), *self._children(graph.ops)]
        listed = {leaf.op for leaf in inputs}
        body = [child for child in module_tree(model, graph.index).children if child not in listed]
        outputs = [Leaf(model.producer.get(tensor), tensor, "output") for tensor in model.outputs] * is_entry
        return [*self._ends(inputs, "input"), *self._children(body), *self._ends(outputs, "output")]

    def _ends(self, leaves: list[Leaf], kind: Literal["input", "output"]) -> Iterator[Item]:
        if len(leaves) <= MOST_ENDS_LISTED:
            yield from leaves
            return
        alike: dict[str, list[Leaf]] = {}
        for leaf in leaves:
            alike.setdefault(_NUMBER_ONWARDS.sub("*", self.model.labels[leaf.tensor or 0]), []).append(leaf)
        for glob, members in alike.items():
            ops = tuple(chain.from_iterable(map(ops_in, members)))
            group = Group(self, kind, glob, f"{kind} {glob}", ops, members.copy, len(members))
            yield from [group] if len(members) > 2 else members

    def _children(self, children: Sequence[Module | int], prefix: str = "") -> list[Item]:
        items: list[Item] = []
        for child in children:
            if isinstance(child, Module):
                items += self._module(child, (prefix or _list_name(child)) + child.label)
            elif child not in self.hidden:
                first, *rest = self.model.ops[child].writes or (None,)
                items.append(Leaf(child, first))
                items += [Leaf(child, tensor, "result") for tensor in rest]
        return items

    def _module(self, module: Module, label: str) -> list[Item]:
        """A module that shows one op or one module is replaced by that, which takes over its name."""
        shown = [child for child in module.children if self._is_shown(child)]
        stem = _stem(label) if module.repeats else ""  # a repeat is `layers.17` wherever its row stands
        if len(shown) == 1 and isinstance(only := shown[0], Module):
            return self._module(only, f"{stem if module.repeats else label + '.'}{only.label}")
        if len(shown) <= 1:
            return [replace(leaf, label=label) if leaf.role == "op" else leaf for leaf in self._leaves(shown)]
        kind: Literal["run", "module"] = "run" if module.repeats else "module"
        return [Group(self, kind, label, module.name, module.ops, lambda: self._children(shown, stem), module.repeats)]

    def _leaves(self, ops: Sequence[Module | int]) -> list[Leaf]:
        return [item for item in self._children(ops) if isinstance(item, Leaf)]

    def _is_shown(self, child: Module | int) -> bool:
        return not self.hidden.issuperset(child.ops) if isinstance(child, Module) else child not in self.hidden


def _list_name(module: Module) -> str:
    """A bare number says little, so the first element of `layers` is shown as `layers.0`."""
    outer = module.scope[: -1 - module.label.count(".")]
    return f"{outer[-1]}." if outer and module.label[:1].isdigit() else ""


def _stem(label: str) -> str:
    """`layers.` of `layers.0–23`."""
    return label[: label.rfind(".") + 1]


def links(outline: Outline, items: Sequence[Item | None]) -> Iterator[tuple[int, int, int]]:
    """Each tensor that passes between two of these items, with the positions of its writer and its reader.

    The position is -1 for an end that lies in none of the items. An item that is None only keeps its position.
    """
    model = outline.model
    place_of_op = np.full(len(model.ops) + 1, -1, np.intp)
    own: dict[int, int] = {}  # the tensors that have an item to themselves
    outputs: list[tuple[int, int]] = []
    for place, item in enumerate(items):
        if isinstance(item, Group) and item.kind in ("module", "run", "graph"):
            place_of_op[item.op_array] = place
            continue
        for leaf in item.children if isinstance(item, Group) else [item] * (item is not None):
            assert isinstance(leaf, Leaf)
            if leaf.role == "op":
                place_of_op[leaf.op] = place
            if leaf.role == "output":
                outputs.append((outline.source(leaf.tensor or 0), place))
            elif leaf.tensor is not None:
                own[leaf.tensor] = place
    place_of_tensor = place_of_op[outline.producers]
    place_of_tensor[list(own)] = list(own.values())
    tensors, readers = outline.edges
    sources, targets = place_of_tensor[tensors], place_of_op[readers]
    crossing = sources != targets
    yield from zip(tensors[crossing].tolist(), sources[crossing].tolist(), targets[crossing].tolist(), strict=True)
    yield from ((tensor, int(place_of_tensor[tensor]), place) for tensor, place in outputs)
