"""From an ONNX file to a Model. Names become indices here, and each call of a local function becomes a subgraph."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, ValueInfoProto

from runtime.errors import FileError
from runtime.formats.onnx.annotate import annotated, with_training_mode
from runtime.formats.onnx.attributes import Attributes, attributes_of, declared, plain
from runtime.formats.onnx.block_size import with_block_size
from runtime.formats.onnx.constants import Constants
from runtime.formats.onnx.ops import NEWEST_OPSET, OPS
from runtime.formats.onnx.ops.control import call_function
from runtime.formats.onnx.origin import origin_of
from runtime.formats.onnx.versions import described
from runtime.formats.onnx.wire import parse, text
from runtime.limits import MAX_NESTING
from runtime.model import Graph, Model, Op, Tensor, Trait
from runtime.value import Layout
from runtime.weight import Weight

MAX_EXPANSION = 200_000  # ops and tensors in all the calls of local functions together


def read(path: Path, data: memoryview) -> Model:
    proto = parse(data)
    if not proto.HasField("graph"):
        raise FileError("it holds no graph")
    opsets, constants = _opsets(proto.opset_import), Constants(path, data)
    builder = _Builder(proto.functions, constants)
    main = builder.graph(proto.graph, _Scope(opsets))
    builder.embed_weights()
    metadata = _metadata(proto, opsets)
    ops, notes = with_block_size([op for _, op in sorted(builder.ops.items())], builder.tensors, metadata)
    notes += constants.notes()
    if opsets.get("", 0) > NEWEST_OPSET:
        notes.append(f"The file is of opset {opsets['']}; its ops run with their meanings in opset {NEWEST_OPSET}.")
    return Model(
        path,
        "onnx",
        annotated(builder.tensors, ops, main),
        tuple(with_training_mode(op, builder.tensors) for op in ops),
        tuple(graph for _, graph in sorted(builder.graphs.items())),
        main.outputs,
        layout=Layout.NCHW,
        metadata=metadata,
        notes=tuple(notes),
    )


@dataclass(frozen=True, slots=True)
class _Scope:
    opsets: Mapping[str, int]
    names: ChainMap[str, int | None] = field(default_factory=ChainMap)  # None is an input that a call left out
    caller: Attributes = field(default_factory=dict)
    depth: int = 0
    in_function: bool = False


class _Builder:
    """A graph numbers its own tensors and ops before it reads any subgraph, so the main graph comes first."""

    def __init__(self, functions: Iterable[FunctionProto], constants: Constants) -> None:
        self.tensors: list[Tensor] = []
        self.ops: dict[int, Op] = {}
        self.graphs: dict[int, Graph] = {}
        self._constants = constants
        self._functions = {(_domain(each.domain), text(each.name), each.overload): each for each in functions}
        self._captures: dict[int, list[int]] = {}  # by graph
        self._embedded: list[tuple[int, str, Weight]] = []  # op, role, contents
        self._op_count = self._graph_count = self._expansion = 0

    def graph(self, proto: GraphProto, scope: _Scope) -> Graph:
        stored = {text(each.name): self._constants.dense(each) for each in proto.initializer}
        stored |= {text(each.values.name): self._constants.sparse(each) for each in proto.sparse_initializer}
        inputs = [name for each in proto.input if (name := text(each.name)) not in stored]
        outputs = [text(each.name) for each in proto.output]
        infos = (*proto.value_info, *proto.output, *proto.input)
        return self._body(text(proto.name), proto.node, inputs, outputs, stored, infos, scope)

    def embed_weights(self) -> None:
        for index, role, data in self._embedded:
            op, number = self.ops[index], len(self.tensors)
            self.tensors.append(replace(declared(number, f"{op.name or op.type}.{role}", None, data), embedded=True))
            self.ops[index] = replace(op, weights={**op.weights, role: number})

    def _body(
        self,
        title: str,
        nodes: Sequence[NodeProto],
        inputs: Sequence[str],
        outputs: Sequence[str],
        stored: Mapping[str, Weight],
        infos: Sequence[ValueInfoProto],
        outer: _Scope,
    ) -> Graph:
        if outer.depth > MAX_NESTING:
            raise FileError(f"its subgraphs and functions are nested more than {MAX_NESTING} deep, or call themselves")
        index, first_tensor = self._graph_count, len(self.tensors)
        ops = range(self._op_count, self._op_count + len(nodes))
        self._graph_count, self._op_count = index + 1, ops.stop
        scope = replace(outer, names=outer.names.new_child(), depth=outer.depth + 1)
        info_of = {text(each.name): each for each in infos}
        written = [(text(name), self._constant(node, scope)) for node in nodes for name in node.output if name]
        for name, data in (*((name, None) for name in inputs), *stored.items(), *written):
            if name in scope.names.maps[0]:
                raise FileError(f"graph {title!r} defines tensor {name!r} twice")
            scope.names[name] = len(self.tensors)
            self.tensors.append(declared(len(self.tensors), name, info_of.get(name), data))
        if scope.in_function:
            self._expand(1 + len(infos) + len(self.tensors) - first_tensor + sum(1 + len(n.input) for n in nodes))
        self.ops.update((number, self._op(number, node, scope)) for number, node in zip(ops, nodes, strict=True))
        results = tuple(i for i in _resolved(outputs, scope, f"graph {title!r}") if i is not None)
        if len(results) < len(outputs):
            raise FileError(f"an output of graph {title!r} has no name")
        read = (*(tensor for number in ops for tensor in self.ops[number].reads), *results)
        self._captures[index] = [tensor for tensor in read if tensor < first_tensor]
        self.graphs[index] = Graph(
            index, title, tuple(ops), tuple(range(first_tensor, first_tensor + len(inputs))), results
        )
        return self.graphs[index]

    def _expand(self, size: int) -> None:
        self._expansion += size
        if self._expansion > MAX_EXPANSION:
            raise FileError(f"its functions expand to more than {MAX_EXPANSION:,} ops and tensors")

    def _constant(self, node: NodeProto, scope: _Scope) -> Weight | None:
        if not _is_constant(node):
            return None
        attributes = attributes_of(node, scope.caller)
        if len(attributes) != 1:
            raise FileError(f"the Constant {text(node.output[0])!r} has {len(attributes)} values")
        return self._constants.of_attribute(*attributes.values())

    def _op(self, index: int, node: NodeProto, scope: _Scope) -> Op:
        name, kind, domain = text(node.name), text(node.op_type), _domain(node.domain)
        inputs, outputs = (_resolved(names, scope, f"op #{index} {kind}") for names in (node.input, node.output))
        module, source = origin_of(node)
        if _is_constant(node):
            return Op(index, name, kind, inputs, outputs, declares=True, scope=module, source=source)
        attributes = attributes_of(node, scope.caller)
        function = self._functions.get((domain, kind, node.overload))
        attrs, weights, subgraphs = {}, {}, []
        for key, attribute in attributes.items():
            if attribute.type == AttributeProto.GRAPH and function is None:
                subgraphs.append(self.graph(attribute.g, scope).index)
                attrs[key] = subgraphs[-1]
            elif attribute.type in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR) and function is None:
                weights[key] = self._constants.of_attribute(attribute)
                self._embedded.append((index, key, weights[key]))
            else:
                attrs[key] = plain(key, attribute)
        if function is None:
            run, problem = OPS.bind(domain, kind, scope.opsets.get(domain), attrs | weights)
        else:
            subgraphs.append(self._call(function, inputs, attributes, scope).index)
            run, problem = call_function, ""
        captures = tuple(dict.fromkeys(tensor for graph in subgraphs for tensor in self._captures[graph]))
        return Op(
            index,
            name,
            kind,
            inputs,
            outputs,
            attrs,
            run,
            subgraphs=tuple(subgraphs),
            captures=captures,
            variant=domain,
            problem=problem,
            traits=OPS.traits(kind) if function is None and not domain else Trait.NONE,
            scope=module,
            source=source,
        )

    def _call(self, function: FunctionProto, inputs: Sequence[int | None], given: Attributes, outer: _Scope) -> Graph:
        """The function's body for one call, since calls differ in their attributes and in the inputs they give."""
        formal = list(map(text, function.input))
        passed = [name for name, tensor in zip(formal, inputs, strict=False) if tensor is not None]
        caller = {**{text(each.name): each for each in function.attribute_proto}, **given}
        opsets = {**outer.opsets, **_opsets(function.opset_import)}
        scope = _Scope(opsets, ChainMap(dict.fromkeys(formal)), caller, outer.depth, in_function=True)
        self._expand(len(formal) + len(caller) + len(opsets))
        outputs = list(map(text, function.output))
        return self._body(text(function.name), function.node, passed, outputs, {}, function.value_info, scope)


def _resolved(names: Iterable[str], scope: _Scope, owner: str) -> tuple[int | None, ...]:
    try:
        return tuple(scope.names[text(name)] if name else None for name in names)
    except KeyError as error:
        raise FileError(f"{owner} refers to tensor {error.args[0]!r}, which nothing defines") from None


def _is_constant(node: NodeProto) -> bool:
    return node.op_type == "Constant" and not _domain(node.domain)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else text(name)


def _opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {_domain(each.domain): each.version for each in imports}


def _metadata(proto: ModelProto, opsets: Mapping[str, int]) -> dict[str, str]:
    facts = {
        "producer": f"{text(proto.producer_name)} {text(proto.producer_version)}".strip(),
        **described(proto.ir_version, opsets),
    }
    own = {text(each.key): text(each.value) for each in proto.metadata_props}
    return {key: value for key, value in (own | facts).items() if value}
