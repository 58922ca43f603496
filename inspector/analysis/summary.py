"""What a model expects and holds, found without running it."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from inspector.analysis.costs import parameter_count
from inspector.analysis.fixed_shapes import size_warnings
from inspector.analysis.plan import bug_lines
from inspector.job import Job
from inspector.report import Block, Report, Row, Table, first_rows
from runtime.display.snapshot import describe_quantization
from runtime.formats.registry import FORMATS
from runtime.graph.location import file_name
from runtime.graph.modules import Module, module_tree
from runtime.graph.shapes import Inference, infer
from runtime.graph.unreferenced import compacted, unreferenced, wasted_bytes
from runtime.model import Model, Op, Tensor, Usage
from runtime.planning import make_plan
from runtime.text import Line, plural, show_bytes, show_count
from runtime.value import Opaque, Value, show_shape

MAX_PROBLEMS = 10
MAX_MODULES = 16


def summary(job: Job, *, detailed: bool) -> Report:
    """With `detailed`, the JSON form lists every op and tensor, which takes a plan."""
    model, inference = job.model, _inference(job)
    unused = unreferenced(model)
    stored = sum(tensor.data.stored_bytes for tensor in model.tensors if tensor.data)
    sizes = [plural(len(model.ops), "op"), plural(len(model.tensors), "tensor"), f"{show_bytes(stored)} of constants"]
    sizes += [plural(len(model.graphs) - 1, "subgraph")] * (len(model.graphs) > 1)
    blocks: list[Block] = [Line(f"{model.path.name}: {FORMATS[model.format].title}, {', '.join(sizes)}", "heading")]
    blocks += [f"{name}: {text[:200]}" for name, text in model.metadata.items() if text]
    blocks += [Line(note, "note") for note in model.notes]
    if len(model.signatures) > 1:
        blocks.append(f"Signatures, for --signature: {', '.join(model.signatures)}")
    blocks += ["", _edges(job, inference), *_modules(model), "", _op_counts(model), *_problems(model, inference)]
    shapes = _complete_shapes(job, inference)
    bugs = [
        bug for bug in FORMATS[model.format].engine_bugs(model, shapes) if job.needed is None or bug.op in job.needed
    ]
    warnings = size_warnings(job) if job.options.gives_inputs else []
    blocks += [*[""] * bool(warnings), *warnings, *bug_lines(model, bugs)]
    if unused:
        waste = f"{plural(len(unused), 'tensor')} that nothing refers to, wasting {show_bytes(wasted_bytes(model))}"
        blocks += ["", Line(f"The file holds {waste}. `opscope info --compact` lists them.", "warning")]
    data: dict[str, Any] = {"format": model.format, "metadata": dict(model.metadata), "unreferenced": unused}
    data["errors"] = [{"op": op, "message": str(error)} for op, error in inference.errors.items()]
    data |= {"engine_bugs": [asdict(bug) for bug in bugs], "size_warnings": [line.text for line in warnings]}
    return Report(blocks, data | (_listed(job, inference, shapes) if detailed else {}))


def compacted_report(model: Model) -> Report:
    unused, (_, new) = unreferenced(model), compacted(model)
    heading = f"{plural(len(unused), 'unreferenced tensor')}, wasting {show_bytes(wasted_bytes(model))}."

    def row(tensor: Tensor) -> Row:
        size = show_bytes(tensor.data.stored_bytes) if tensor.data else ""
        place = f"%{new[tensor.index]}" if tensor.index in new else "dropped"
        return Row((f"%{tensor.index}", place, size, tensor.name), model.producer.get(tensor.index))

    table = Table((">old", ">new", ">stored", "tensor"), [row(model.tensors[index]) for index in (*unused, *new)])
    blocks: list[Block] = [Line(heading, "heading"), "Without them, numbered in order of first use:", table]
    return Report(blocks, {"unreferenced": unused, "wasted_bytes": wasted_bytes(model), "old_to_new": new})


def plain_usage(model: Model, index: int) -> Usage:
    """What a tensor is for, as far as the file tells without a plan."""
    tensor = model.tensors[index]
    if tensor.data is not None and not tensor.variable:
        return Usage.TRAINABLE if tensor.trainable else Usage.CONSTANT
    return Usage.INPUT if index in model.inputs else Usage.OUTPUT if index in model.outputs else Usage.NORMAL


def _inference(job: Job) -> Inference:
    """Infer shapes from the sizes that the user gave. Other free dimensions stay unknown."""
    return infer(job.model, job.stated_inputs())


def _complete_shapes(job: Job, inference: Inference) -> dict[int, Value]:
    """The shapes with each free dimension at the size that a run would give it."""
    sized = job.stated_inputs(all_sized=True)
    whole = inference if all(inference[index].value for index in sized) else infer(job.model, sized)
    return whole.known_values()


def _modules(model: Model) -> list[Block]:
    """The outermost modules that the file names. One that holds most of the model is replaced by its children."""
    if model.derive_scopes:
        return []
    root = module_tree(model)

    def outermost(parent: Module) -> Iterator[Module]:
        for child in (each for each in parent.children if isinstance(each, Module)):
            has_modules = any(isinstance(each, Module) for each in child.children)
            if has_modules and not child.repeats and 2 * len(child.ops) > len(root.ops):
                yield from outermost(child)
            else:
                yield child

    rows = [
        Row((f"{len(each.ops):,}", show_count(parameter_count(model, each.ops)), each.name), each.ops[0])
        for each in outermost(root)
    ]
    return ["", *first_rows((">ops", ">parameters", "module"), rows, MAX_MODULES)] if rows else []


def _edges(job: Job, inference: Inference) -> Table:
    model = job.model

    def row(role: str, index: int) -> Row:
        tensor, known = model.tensors[index], inference[index]
        shape = known.shape if known.shape is not None or role == "output" else tensor.shape
        names = dict(enumerate(tensor.dim_names))
        sizes = "×".join(str(n) if n is not None else names.get(axis) or "?" for axis, n in enumerate(shape or ()))
        remarks = [f"also called {', '.join(tensor.aliases)}"] if tensor.aliases else []
        if role == "input" and None in (shape or ()):
            remarks.append("has free dimensions: set them with --shape")
        if tensor.quant:
            remarks.append(describe_quantization(tensor.quant))
        dtype = tensor.dtype if known.dtype is None else known.dtype
        layout = known.layout or tensor.layout or ""
        cells = (model.labels[index], sizes or show_shape(shape), "?" if dtype is None else dtype.name, layout)
        return Row((role, *cells, "; ".join(remarks)), model.producer.get(index))

    rows = [*(row("input", i) for i in job.needed_inputs), *(row("output", i) for i in job.only or model.outputs)]
    return Table(("", "name", "shape", "type", "layout", ""), rows)


def _op_counts(model: Model) -> Table:
    counts = Counter(op.type for op in model.ops)
    first = {op.type: op.index for op in reversed(model.ops)}
    blocked = Counter(op.type for op in _reachable_ops(model) if not op.supported)
    versions = sorted({(op.type, op.version) for op in model.ops if op.version is not None})

    def row(kind: str, count: int) -> Row:
        numbers = [", ".join(str(version) for each, version in versions if each == kind)] if versions else []
        return Row(
            (f"{count:,}", kind, *numbers, f"{blocked[kind]:,} cannot run" if blocked[kind] else ""), first[kind]
        )

    return Table((">count", "op", *[">version"] * bool(versions), ""), [row(*each) for each in counts.most_common()])


def _reachable_ops(model: Model) -> list[Op]:
    """The ops of the graphs that can be entered. A reader may keep unused ops in a graph that nothing enters."""
    entered = {model.entry, *model.signatures.values(), *(graph for op in model.ops for graph in op.subgraphs)}
    return [op for op in model.ops if model.graph_of.get(op.index) in entered]


def _problems(model: Model, inference: Inference) -> Iterator[Block]:
    problems = {
        op.problem: (op.index, f"Op {op.title}: {op.problem}.") for op in _reachable_ops(model)[::-1] if op.problem
    }
    found = sorted([*problems.values(), *((op, str(error)) for op, error in inference.errors.items())])
    yield from [""] * bool(found)
    yield from (Line(text, "warning", op) for op, text in found[:MAX_PROBLEMS])
    if len(found) > MAX_PROBLEMS:
        yield f"There are {len(found) - MAX_PROBLEMS:,} more such problems."


def _listed(job: Job, inference: Inference, shapes: Mapping[int, Value]) -> dict[str, Any]:
    model = job.model
    planned = make_plan(model, shapes, only=job.only).tensors

    def tensor(index: int) -> dict[str, Any]:
        known, declared, plan = inference[index], model.tensors[index], planned.get(index)
        dtype = declared.dtype if known.dtype is None else known.dtype
        quant = declared.quant
        return {
            "index": index,
            "name": model.labels[index],
            "shape": None if isinstance(known.value, Opaque) else known.shape,
            "dtype": None if dtype is None else dtype.name,
            "layout": known.layout or declared.layout,
            "usage": plan.usage if plan else plain_usage(model, index),
            "use_count": plan.use_count if plan else len(model.readers.get(index, ())),
            "quantization": quant and {"scale": quant.scale, "zero_point": quant.zero_point, "axis": quant.axis},
        }

    def names(indices: tuple[int | None, ...]) -> list[str | None]:
        return [None if index is None else model.labels[index] for index in indices]

    ops = [
        {
            "name": op.name,
            "type": op.type,
            "inputs": names(op.inputs),
            "outputs": names(op.outputs),
            "supported": op.supported,
            "version": op.version,
            "scope": model.scopes[op.index],
            "source": op.source and {"file": file_name(op.source), "line": op.source.line},
        }
        for op in model.ops
    ]
    return {
        "inputs": [tensor(index) for index in job.needed_inputs],
        "outputs": [tensor(index) for index in job.only or model.outputs],
        "ops": ops,
        "derived_scopes": model.derive_scopes is not None and any(model.scopes),
        "tensors": [tensor(index) for index in range(len(model.tensors))],
    }
