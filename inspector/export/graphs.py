"""The graph as DOT and GraphML: ops are the nodes, and tensors the edges. No op runs."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from inspector.export.request import Request, Tensors
from runtime.graph.modules import Module, module_tree
from runtime.graph.shapes import infer
from runtime.model import Model
from runtime.text import printable
from runtime.value import show_shape


@dataclass(frozen=True, slots=True)
class _NodesAndEdges:
    nodes: dict[str, dict[str, str]]
    edges: list[tuple[str, str, dict[str, str]]]


def write_dot(path: Path, request: Request, tensors: Tensors) -> list[int]:
    """Each module with more than one op is a cluster."""
    model, drawing = request.model, _drawing(request.model, tensors)

    def declaration(node: str, indent: str) -> str:
        return f"{indent}{node} [label={_quoted(drawing.nodes[node]['type'], drawing.nodes[node]['name'])}];\n"

    def cluster(module: Module, numbers: Iterator[int], indent: str) -> Iterator[str]:
        for child in module.children:
            if isinstance(child, int) or len(child.ops) == 1:
                yield declaration(f"op{child if isinstance(child, int) else child.ops[0]}", indent)
            elif child.repeats:
                yield from cluster(child, numbers, indent)
            else:
                yield f"{indent}subgraph cluster{next(numbers)} {{\n{indent}  label={_quoted(child.name)};\n"
                yield from cluster(child, numbers, f"{indent}  ")
                yield f"{indent}}}\n"

    def lines() -> Iterator[str]:
        yield f"digraph {_quoted(model.path.name)} {{\n  node [shape=box, style=rounded];\n"
        numbers = count()
        for graph in model.graphs:
            yield from cluster(module_tree(model, graph.index), numbers, "  ")
        grouped = {f"op{index}" for index in model.graph_of}
        yield from (declaration(node, "  ") for node in drawing.nodes if node not in grouped)
        for source, target, about in drawing.edges:
            style = "" if about["tensor"] else ", style=dashed"
            yield f"  {source} -> {target} [label={_quoted(about['tensor'], about['shape'])}{style}];\n"
        yield "}\n"

    with path.open("w", encoding="utf-8") as file:
        file.writelines(lines())
    return []


def write_graphml(path: Path, request: Request, tensors: Tensors) -> list[int]:
    import networkx as nx

    drawing = _drawing(request.model, tensors)
    graph: nx.MultiDiGraph[str] = nx.MultiDiGraph()
    graph.add_nodes_from(drawing.nodes.items())
    for key, (source, target, about) in enumerate(drawing.edges):
        graph.add_edge(source, target, key, **about)
    nx.write_graphml(graph, path)
    return []


def _drawing(model: Model, tensors: Tensors) -> _NodesAndEdges:
    """Shapes follow from whichever of the model's inputs are among `tensors`."""
    inference = infer(model, {index: value.without_data() for index, value in tensors if index in model.inputs})
    drawing = _NodesAndEdges({}, [])

    def node(key: str, kind: str, name: str, graph: int, module: str = "") -> str:
        about = {"type": kind, "name": name, "graph": model.graphs[graph].name, "module": module}
        drawing.nodes[key] = {field: printable(text) for field, text in about.items()}
        return key

    source = {tensor: f"op{op}" for tensor, op in model.producer.items()}

    def edge(tensor: int, target: str) -> None:
        if tensor in source:
            about = {"tensor": printable(model.labels[tensor]), "shape": show_shape(inference[tensor].shape)}
            drawing.edges.append((source[tensor], target, about))

    for op in model.ops:
        kind, module = f"{op.type} {op.variant}".rstrip(), ".".join(model.scopes[op.index])
        node(f"op{op.index}", kind, op.name, model.graph_of.get(op.index, model.entry), module)
    for graph in model.graphs:
        for tensor in (tensor for tensor in graph.inputs if tensor not in source):
            source[tensor] = node(f"input{tensor}", "input", model.labels[tensor], graph.index)
    for op in model.ops:
        for tensor in dict.fromkeys(op.reads):
            edge(tensor, f"op{op.index}")
        for first in (first for graph in op.subgraphs for first in model.graphs[graph].ops[:1]):
            drawing.edges.append((f"op{op.index}", f"op{first}", {"tensor": "", "shape": ""}))
    for tensor in dict.fromkeys(model.outputs):
        edge(tensor, node(f"output{tensor}", "output", model.labels[tensor], model.entry))
    return drawing


def _quoted(*lines: str) -> str:
    """Graphviz reads escapes and HTML entities inside quotes."""
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines if line) + '"'
