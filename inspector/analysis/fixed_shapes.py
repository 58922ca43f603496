"""Why a model fails at another input size: the ops that fix the size, and the constants behind them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from inspector.analysis.sizes import Probe, attempt, probes, working_shapes
from inspector.debugger.expressions import quoted
from inspector.job import Job
from inspector.report import Block, Report, Row, Table
from runtime.graph.constants import constant_tensors
from runtime.model import Model, Op, Trait
from runtime.text import Line, plural
from runtime.value import Value, show_shape

Tick = Callable[[], None]
MAX_CONSTANTS = 8


def locked_report(job: Job, tick: Tick) -> Report:
    model, base = job.model, working_shapes(job, tick)
    axes: dict[int, dict[str, None]] = {}
    reasons: dict[int, str] = {}
    for probe in probes(model, base, tick):
        for op, reason in probe.trial.locks.items():
            axes.setdefault(op, {})[_axis_name(model, probe)] = None
            reasons.setdefault(op, reason)
    sizes = ", ".join(
        f"{model.labels[index]} {show_shape(base[index].shape)}" for index in model.inputs if index in base
    )
    constant = constant_tensors(model)
    locks = [(model.ops[op], ", ".join(axes[op]), _culprits(model, model.ops[op], constant)) for op in sorted(axes)]
    rows = [
        Row((op.title, fixed, "; ".join(culprits) or "its attributes or weights"), op.index)
        for op, fixed, culprits in locks
    ]
    blocks: list[Block] = [f"No op fixes the input size: each follows when an axis of {sizes} is doubled."]
    if rows:
        heading = f"{plural(len(rows), 'op')} will not follow when an axis of {sizes} is doubled."
        blocks = [Line(heading, "heading"), Table(("op", "fixes", "through"), rows)]
    if len(model.graphs) > 1:
        blocks.append(Line("Ops inside subgraphs were not tried.", "note"))
    data = [
        {
            "op": op.index,
            "name": op.name,
            "type": op.type,
            "axes": list(axes[op.index]),
            "constants": culprits,
            "reason": reasons[op.index],
        }
        for op, _, culprits in locks
    ]
    return Report(blocks, {"locked": data})


def origin_report(job: Job, op: Op, operands: Mapping[int, Value], edited: Mapping[int, Value], tick: Tick) -> Report:
    """Where each size that a failing op was given came from."""
    model, base = job.model, working_shapes(job, tick)
    tried, constant = list(probes(model, base, tick)), constant_tensors(model)
    blocks: list[Block] = [Line(f"What {op.title} was given:", "heading", op.index)]
    data = []
    for tensor, value in operands.items():
        origins = list(_origins(model, tensor, value, base, tried, constant))
        origins = [Line("is as you set it; `undo` takes that back", "warning")] if tensor in edited else origins
        blocks.append(Line(f"  {_described(model, tensor, value)}", op=model.producer.get(tensor)))
        blocks += [replace(line, text=f"    {line.text}") for line in origins]
        data.append({"tensor": model.labels[tensor], "shape": value.shape, "origins": [line.text for line in origins]})
    if upstream := [
        model.labels[t] for t in edited if t not in operands and t in base and edited[t].shape != base[t].shape
    ]:
        blocks.append(Line(f"You changed the shape of {', '.join(upstream)}, which may be the cause.", "warning"))
    inputs = {index: edited.get(index, value).without_data() for index, value in job.feed.values.items()}
    if fix := _fix(model, op, operands, base, inputs):
        blocks.insert(0, f"To try a fix without touching the file: {fix}")
    return Report(blocks, {"operands": data, "fix": fix}, suggestion=fix)


def _origins(
    model: Model, tensor: int, value: Value, base: Mapping[int, Value], tried: list[Probe], constant: frozenset[int]
) -> Iterator[Line]:
    if model.tensors[tensor].data is not None:
        yield Line("is a constant in the file, so it cannot follow the input", "warning")
    elif tensor in constant:
        for source in _stored_behind(model, tensor, constant):
            yield Line(f"is computed from the constant {source}", "warning")
    elif followed := _followed_axes(model, tensor, base, tried):
        yield from (Line(f"axis {axis} ({value.shape[axis]}) follows {names}") for axis, names in followed.items())
        if lock := next((each for probe in tried for each in _locks_above(model, tensor, probe, constant)), None):
            yield Line(f"its size was fixed on the way by {lock.title}", "warning", lock.index)
    else:
        yield Line("does not change with the size of any input")


def _followed_axes(model: Model, tensor: int, base: Mapping[int, Value], tried: list[Probe]) -> dict[int, str]:
    names: dict[int, list[str]] = {}
    for probe in tried if tensor in base else ():
        for axis, (old, new) in enumerate(zip(base[tensor].shape, probe.trial.values[tensor].shape, strict=False)):
            if old != new:
                names.setdefault(axis, []).append(_axis_name(model, probe))
    return {axis: " and ".join(each) for axis, each in sorted(names.items())}


def _locks_above(model: Model, tensor: int, probe: Probe, constant: frozenset[int]) -> Iterator[Op]:
    """The resizes to a fixed size on the straight way up from a tensor."""
    while tensor in model.producer and tensor not in constant:
        op = model.ops[model.producer[tensor]]
        if "fixed size" in probe.trial.locks.get(op.index, ""):
            yield op
        if len(sources := set(op.reads) - constant) != 1:
            return
        (tensor,) = sources


def _stored_behind(model: Model, tensor: int, constant: frozenset[int]) -> list[str]:
    """The stored constants that shape arithmetic draws on, leaving out those that only say where to look."""
    found: list[str] = []
    seen, pending = set(), [tensor]
    while pending and len(found) < MAX_CONSTANTS:
        if (index := pending.pop()) in seen or index not in constant:
            continue
        seen.add(index)
        if stored := model.tensors[index].stored_value():
            found.append(_described(model, index, stored))
        elif index in model.producer:
            op = model.ops[model.producer[index]]
            pending += reversed(op.reads[:1] if Trait.SELECTS in op.traits else op.reads)
    return found


def _culprits(model: Model, op: Op, constant: frozenset[int]) -> list[str]:
    return list(dict.fromkeys(source for tensor in op.reads for source in _stored_behind(model, tensor, constant)))


def _fix(
    model: Model, op: Op, operands: Mapping[int, Value], base: Mapping[int, Value], given: Mapping[int, Value]
) -> str | None:
    """For a reshape, the `set` that lets it follow its input."""
    if Trait.RESHAPES not in op.traits or not op.writes or op.writes[0] not in base:
        return None
    wanted, source = attempt(model, base, given).values[op.writes[0]], op.reads[0]
    if wanted.size != operands[source].size:
        return None
    target = op.reads[-1]
    if target != source and operands[target].shape == (wanted.rank,) and len(set(model.readers[target])) == 1:
        stated = operands[target].ints()
        if all(size in (-1, 0, actual) for size, actual in zip(stated, base[op.writes[0]].shape, strict=True)):
            return f"set {quoted(model, target)} = {list(wanted.shape)}"
    return f"set {quoted(model, op.writes[0])} = {quoted(model, source)}.reshape{wanted.shape}"


def _described(model: Model, tensor: int, value: Value) -> str:
    small = value.data is not None and value.rank < 2 and value.size <= 8
    return f"{model.labels[tensor]} " + (f"= {value.array.tolist()}" if small else show_shape(value.shape))


def _axis_name(model: Model, probe: Probe) -> str:
    return f"{model.labels[probe.tensor]} axis {probe.axis}"
