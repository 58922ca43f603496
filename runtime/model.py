"""What a model file says: read-only, and in no format's terms.

Tensors, ops and graphs are known by their index across the whole model. Names repeat and contain anything.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Flag, StrEnum, auto
from functools import cached_property
from pathlib import Path
from typing import Any

from runtime.control import Result
from runtime.errors import unknown_name
from runtime.patterns import Scope, matching_modules, matching_names
from runtime.value import DType, Layout, PartialShape, Quantization, Value
from runtime.weight import Weight


class Usage(StrEnum):
    INPUT = "INPUT"
    OUTPUT = "OUTPUT"
    CONSTANT = "CONSTANT"
    TRAINABLE = "TRAINABLE"
    NORMAL = "NORMAL"


class Trait(Flag):
    """What the analyses need to know about an op type. Each op declares its traits where it is registered."""

    NONE = 0
    RANDOM = auto()  # its results are random samples
    READS_SHAPE = auto()  # it reads only the shape of its input, and not the contents
    RESHAPES = auto()  # it gives its first input a shape that an attribute or another input states
    RESIZES = auto()  # it interpolates its first input to another size
    SELECTS = auto()  # its result holds elements of its first input, and the other inputs only say which
    TRAINING = auto()  # this op was exported in training mode; its reader sets this, and not the table


@dataclass(frozen=True, slots=True)
class SourceLine:
    """The line of the author's program that an op was exported from."""

    file: str
    line: int


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    """A tensor as the file declares it. Whatever the file leaves out is None, and comes from inference."""

    index: int
    name: str
    shape: PartialShape | None = None  # None stands for a free dimension
    dtype: DType | None = None
    layout: Layout | None = None
    quant: Quantization | None = None
    data: Weight | None = None  # a constant's contents, or a variable's first
    dim_names: tuple[str | None, ...] = ()  # free dimensions of one name have one size
    aliases: tuple[str, ...] = ()  # further names, such as a signature's
    embedded: bool = False  # a weight that the file stores inside an op, not in its list of tensors
    variable: bool = False  # state that ops write to
    trainable: bool = False

    def stored_value(self) -> Value | None:
        data = self.data
        return None if data is None else Value(data.shape, data.dtype, data, self.layout, self.quant)


@dataclass(frozen=True, slots=True, eq=False)
class Op:
    index: int
    name: str
    type: str  # the file's own word
    inputs: tuple[int | None, ...]  # None is an omitted slot
    outputs: tuple[int | None, ...]
    attrs: Mapping[str, Any] = field(default_factory=dict)  # numbers, words, tuples and dicts of them
    run: Callable[[Node], Result] | None = None  # None for an op that cannot run
    weights: Mapping[str, int] = field(default_factory=dict)  # embedded tensors, by their role
    subgraphs: tuple[int, ...] = ()  # the graphs that it enters or leads to
    captures: tuple[int, ...] = ()  # outer tensors that those graphs read without being passed them
    declares: bool = False  # an Input or Const: it only names a value that is there from the start
    variant: str = ""  # the kind within the type, such as the MUL of a BinaryOp
    problem: str = ""  # why it cannot run, if there is more to say than "unknown op"
    traits: Trait = Trait.NONE
    scope: Scope = ()  # the path of its module, if the file tells it; see also Model.scopes
    source: SourceLine | None = None
    version: int | None = None  # of the op type, in a format where the engine must be new enough for each op

    @property
    def supported(self) -> bool:
        return self.declares or self.run is not None

    @property
    def module(self) -> str:
        """The name of its module as PyTorch writes it, such as `layers.17.self_attn`."""
        return ".".join(self.scope)

    @property
    def reads(self) -> tuple[int, ...]:
        """The tensors that it takes from the graph, once for each slot."""
        return _filled(self.inputs) + self.captures

    @property
    def writes(self) -> tuple[int, ...]:
        return _filled(self.outputs)

    @property
    def title(self) -> str:
        return f"#{self.index} {self.type}" + (f" {self.name!r}" if self.name else "")


def _filled(slots: tuple[Any, ...]) -> tuple[int, ...]:
    return tuple(index for index in slots if index is not None) if None in slots else slots


@dataclass(frozen=True, slots=True, eq=False)
class Graph:
    index: int
    name: str
    ops: tuple[int, ...]  # in execution order
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    tail_calls: bool = False  # its last op jumps on to another graph, so its own outputs mean nothing


@dataclass(frozen=True, slots=True, eq=False)
class Example:
    """A test case that the file carries, by tensor index."""

    inputs: Mapping[int, Weight]
    expected: Mapping[int, Weight]


@dataclass(frozen=True, eq=False)
class Model:
    path: Path
    format: str  # the name of its package under runtime/formats
    tensors: tuple[Tensor, ...]
    ops: tuple[Op, ...]
    graphs: tuple[Graph, ...]
    outputs: tuple[int, ...]  # after tail calls, these need not be the entry graph's
    entry: int = 0
    layout: Layout | None = None  # of 4-D tensors that state none
    signatures: Mapping[str, int] = field(default_factory=dict)  # further entry graphs, by name
    examples: tuple[Example, ...] = ()
    metadata: Mapping[str, str] = field(default_factory=dict)  # producer, version and the like
    notes: tuple[str, ...] = ()  # sentences that the user should see on opening the file
    derive_scopes: Callable[[Model], tuple[Scope, ...]] | None = None  # set for a file that names no modules
    contents: memoryview | None = field(default=None, repr=False)  # what it was read from; in a bundle, one member

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.graphs[self.entry].inputs

    def ops_of(self, graph: int) -> Iterator[Op]:
        return (self.ops[index] for index in self.graphs[graph].ops)

    @property
    def signature(self) -> str | None:
        """The name of the signature that runs, if the model has any."""
        return next((name for name, graph in self.signatures.items() if graph == self.entry), None)

    def with_signature(self, name: str) -> Model:
        if name not in self.signatures:
            raise unknown_name("signature", name, self.signatures)
        entry = self.signatures[name]
        return replace(self, entry=entry, outputs=self.graphs[entry].outputs)

    @cached_property
    def labels(self) -> tuple[str, ...]:
        """A unique name for each tensor. A repeated name stays with an output, else with the lowest index."""
        owner: dict[str, int] = {}
        for index in (*self.outputs, *range(len(self.tensors))):
            owner.setdefault(self.tensors[index].name, index)

        def label(tensor: Tensor) -> str:
            name = tensor.name
            while not name or owner.get(name, tensor.index) != tensor.index:
                name += f"%{tensor.index}"
            return name

        return tuple(map(label, self.tensors))

    @cached_property
    def tensor_by_label(self) -> Mapping[str, int]:
        ends = (self.tensors[index] for index in (*self.inputs, *self.outputs))  # signatures repeat their names
        aliases = {alias: tensor.index for tensor in (*self.tensors, *ends) for alias in tensor.aliases}
        return aliases | {label: index for index, label in enumerate(self.labels)}

    @cached_property
    def producer(self) -> Mapping[int, int]:
        """The op that writes each tensor."""
        return {tensor: op.index for op in self.ops for tensor in op.writes}

    @cached_property
    def readers(self) -> Mapping[int, list[int]]:
        """The ops that read each tensor, once for each slot."""
        readers: dict[int, list[int]] = {}
        for op in self.ops:
            for tensor in (*op.reads, *op.weights.values()):
                readers.setdefault(tensor, []).append(op.index)
        return readers

    @cached_property
    def graph_of(self) -> Mapping[int, int]:
        """The graph that holds each op."""
        return {op: graph.index for graph in self.graphs for op in graph.ops}

    @cached_property
    def scopes(self) -> tuple[Scope, ...]:
        """The module of each op. Where the file names none, these are blocks that are derived from the graph."""
        return self.derive_scopes(self) if self.derive_scopes else tuple(op.scope for op in self.ops)

    @cached_property
    def modules(self) -> Mapping[Scope, list[int]]:
        """The ops of each module and of those inside it. Modules and ops are both in execution order."""
        modules: dict[Scope, list[int]] = {}
        for graph in self.graphs:
            for index in graph.ops:
                scope = self.scopes[index]
                for depth in range(1, len(scope) + 1):
                    modules.setdefault(scope[:depth], []).append(index)
        return modules

    def results_of(self, ops: Sequence[int]) -> tuple[int, ...]:
        """The tensors that these ops compute for other ops, or as a graph's outputs."""
        inside = set(ops)
        return tuple(
            tensor
            for index in ops
            if not self.ops[index].declares
            for tensor in self.ops[index].writes
            if tensor in self._graph_outputs or not inside.issuperset(self.readers.get(tensor, ()))
        )

    def find_tensor(self, name: str) -> int:
        """A tensor by its label, as `%12`, or by the name of the op that writes it."""
        if (index := self._tensor_named(name)) is None:
            raise unknown_name("tensor", name, self.labels)
        return index

    def find_tensors(self, pattern: str) -> tuple[int, ...]:
        """One tensor as `find_tensor` takes it, those whose names fit a glob, or else the results of modules."""
        if (index := self._tensor_named(pattern)) is not None:
            return (index,)
        found = [self.tensor_by_label[name] for name in matching_names(pattern, self.tensor_by_label)]
        found = found or [
            tensor
            for scope in matching_modules(pattern, self.modules)
            for tensor in self.results_of(self.modules[scope])
        ]
        if not found:
            raise unknown_name("tensor", pattern, [*map(".".join, self.modules), *self.labels])
        return tuple(dict.fromkeys(found))

    def find_op(self, name: str) -> Op:
        """An op by its name, as `#12`, or by a tensor that it writes."""
        if (op := self._op_meant(name)) is None:
            raise unknown_name("op", name, self._op_by_any_name)
        return op

    def find_ops(self, pattern: str) -> tuple[Op, ...]:
        """One op as `find_op` takes it, the ops of a module, or those of every module, op and result that fits a glob.

        A module may be given by the end of its name, such as `layers.17` for `model.layers.17`.
        """
        if op := self._op_meant(pattern):
            return (op,)
        found = {index for scope in matching_modules(pattern, self.modules) for index in self.modules[scope]}
        if names := set(matching_names(pattern, self._op_by_any_name)):
            found.update(self._op_by_any_name[name] for name in names)
            found.update(op.index for op in self.ops if op.name in names)  # names repeat
        if not found:
            raise unknown_name("op", pattern, [*map(".".join, self.modules), *self._op_by_any_name])
        return tuple(self.ops[index] for index in sorted(found))

    @cached_property
    def _graph_outputs(self) -> frozenset[int]:
        return frozenset(self.outputs).union(*(graph.outputs for graph in self.graphs))

    @cached_property
    def _op_by_name(self) -> Mapping[str, int]:
        return {op.name: op.index for op in reversed(self.ops) if op.name}

    @cached_property
    def _op_by_any_name(self) -> Mapping[str, int]:
        by_result = {self.labels[tensor]: op for tensor, op in self.producer.items()}
        return by_result | dict(reversed(list(self._op_by_name.items())))

    def _tensor_named(self, name: str) -> int | None:
        index = self.tensor_by_label.get(name, _numbered(name, "%", len(self.tensors)))
        if index is None and (op := self._op_named(name)) and op.writes:
            return op.writes[0]
        return index

    def _op_meant(self, name: str) -> Op | None:
        if op := self._op_named(name):
            return op
        if (tensor := self._tensor_named(name)) is not None and tensor in self.producer:
            return self.ops[self.producer[tensor]]
        return self._op_named(f"#{name}")  # a bare number, as gdb takes a line

    def _op_named(self, name: str) -> Op | None:
        index = _numbered(name, "#", len(self.ops))
        index = self._op_by_name.get(name) if index is None else index
        return None if index is None else self.ops[index]


def _numbered(name: str, sign: str, count: int) -> int | None:
    digits = name[1:]
    return int(digits) if name[:1] == sign and digits.isdecimal() and len(digits) < 10 and int(digits) < count else None


@dataclass(frozen=True, slots=True, eq=False)
class Node:
    """One run of an op: the op, with the values that it is given."""

    model: Model
    op: Op
    inputs: tuple[Value | None, ...]
    weights: Mapping[str, Value]

    def output(self, position: int = 0) -> Tensor:
        """What the file declares about one of the results."""
        return self.model.tensors[self.op.writes[position]]
