"""One op: its attributes in words, its tensors, and its neighbours."""

from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from inspector.debugger.core import Debugger
from inspector.debugger.views.attributes import attributes_in_words, in_words
from inspector.debugger.views.module import module_summary
from inspector.debugger.views.tensors import tensor_facts
from inspector.report import Block, Report, Row, Table
from runtime.display.op_card import Neighbour, OpCard, Operand
from runtime.display.snapshot import Snapshot, bars
from runtime.display.target import SelectedModule, Target
from runtime.graph.location import locate
from runtime.model import Model, Op
from runtime.precision import Precision
from runtime.text import Line, show_bytes

MAX_LISTED = 24  # of operands or neighbours
MAX_MODULE_TENSORS = 3  # of the inputs, and of the results


def slots_of(op: Op) -> list[tuple[str, int]]:
    inputs = [("in", tensor) for tensor in dict.fromkeys(op.reads)]
    return [*inputs, *op.weights.items(), *(("out", tensor) for tensor in op.writes)]


def op_card(debugger: Debugger, target: Target, snapshot_of: Callable[[int], Snapshot | None]) -> OpCard:
    model = debugger.model

    def slot(role: str, tensor: int) -> Operand:
        snapshot, stored = snapshot_of(tensor), model.tensors[tensor].data
        encoding = (
            f"stored as {stored.encoding}, {show_bytes(stored.stored_bytes)}" if stored and stored.encoding else ""
        )
        facts = tensor_facts(debugger, tensor)
        if snapshot is None:
            return Operand(role, facts, encoding=encoding)
        bad = bool(snapshot.stats.nans or snapshot.stats.infs)
        if role != "out" and not bad and (overflow := _overflow(debugger.job.precision, target.op, snapshot)):
            encoding, bad = f"{overflow}  {encoding}".strip(), True
        if snapshot.value.size <= 8 and snapshot.value.rank < 2:
            return Operand(role, facts, "= " + in_words(snapshot.value.array.tolist()), "", encoding, bad)
        return Operand(role, facts, snapshot.summary, bars(snapshot.counts, 12)[0], encoding, bad)

    if target.op is None:
        tensors = () if target.tensor is None else (target.tensor,)
        slots = tuple(slot("out", tensor) for tensor in tensors)
        origins = (debugger.job.feed.origins.get(tensor) for tensor in tensors)
        attributes = tuple(("from", origin.text) for origin in origins if origin)
        return OpCard(None, "input", "", attributes, (), _consumers(model, tensors), slots)
    if target.module:
        return _module_card(debugger, target.module, slot)
    op = model.ops[target.op]
    place, notes = locate(model, op), debugger.known_analysis and debugger.known_analysis.known_notes
    pairs = slots_of(op)
    pairs = pairs if len(pairs) <= MAX_LISTED else pairs[: MAX_LISTED // 2] + pairs[-MAX_LISTED // 2 :]
    return OpCard(
        op.index,
        _title(op),
        op.name,
        tuple(attributes_in_words(op.attrs)),
        _producers(model, op),
        _consumers(model, op.writes),
        tuple(slot(*pair) for pair in pairs),
        debugger.problem(op),
        tuple(bug.message for bug in (notes.engine_bugs.get(op.index, ()) if notes else ())),
        place.module,
        place.line,
        place.code,
    )


def _overflow(precision: Precision | None, op: int | None, snapshot: Snapshot) -> str:
    """A weight is shown as the file holds it, so the card says if it is too large for the op that reads it."""
    value, stats = snapshot.value, snapshot.stats
    if precision is None or op in precision.kept or value.dtype != np.float32 or value.quant or not value.size:
        return ""
    return f"overflows to Inf in {precision.name}" * bool(
        np.isinf(precision.round(np.array([stats.min, stats.max]))).any()
    )


def _module_card(debugger: Debugger, module: SelectedModule, operand: Callable[[str, int], Operand]) -> OpCard:
    """The card of a module. It names the first op inside that fails, and the first that meets an engine bug."""
    analysis, failure = debugger.known_analysis, debugger.failure
    notes = analysis.known_notes if analysis else None
    summary, bugs = module_summary(debugger.model, notes, module), notes.engine_bugs if notes else {}
    failing = summary.ops & {
        *summary.unsupported,
        *(analysis.errors if analysis else ()),
        failure.op if failure else -1,
    }
    ends = (("in", summary.inputs), ("out", summary.results))
    return OpCard(
        None,
        module.name,
        summary.sizes,
        tuple((f"{count:,}", kind) for kind, count in summary.kinds),
        (),
        (),
        tuple(operand(role, tensor) for role, tensors in ends for tensor in tensors[:MAX_MODULE_TENSORS]),
        f"#{min(failing)}: {debugger.problem(debugger.model.ops[min(failing)])}" if failing else "",
        tuple(f"#{op}: {bugs[op][0].message}" for op in sorted(summary.ops.intersection(bugs))[:1]),
        is_module=True,
    )


def op_report(card: OpCard, op: Op | None) -> Report:
    """Without an op, the card is a module's."""
    blocks: list[Block] = [Line(op.title if op else f"{card.title}: {card.name}", "heading", card.index)]
    blocks += [f"  in {card.place}"] * bool(card.place) + [f"    {card.code}"] * bool(card.code)
    blocks += [Line(text, "warning") for text in (card.problem, *card.engine_bugs) if text]
    if card.attributes:
        blocks.append(Table(("", ""), [Row((f"  {name}", words)) for name, words in card.attributes]))
    rows = [
        Row(
            (
                f"  {s.role}",
                s.facts.name,
                s.facts.shape,
                s.facts.dtype,
                s.facts.layout,
                f"{s.summary}  {s.encoding}".strip(),
            )
        )
        for s in card.slots
    ]
    blocks.append(Table(("",) * 6, rows))
    for word, neighbours in (("from", card.producers), ("to", card.consumers)):
        blocks += [Line(f"  {word} {each.title} ({each.name})", op=each.target.op) for each in neighbours]
    data: dict[str, Any] = {"module": card.title, "problem": card.problem, "engine_bugs": card.engine_bugs}
    if op:
        data |= {"index": op.index, "name": op.name, "type": op.type, "attributes": dict(op.attrs)}
        data |= {"module": card.module, "source": card.source, "code": card.code}
    return Report(blocks, data | {"tensors": [{"role": s.role, **asdict(s.facts)} for s in card.slots]})


def _title(op: Op) -> str:
    return f"#{op.index} {op.type} {op.variant}".strip()


def _producers(model: Model, op: Op) -> tuple[Neighbour, ...]:
    def neighbour(tensor: int) -> Neighbour:
        source = model.producer.get(tensor)
        title = ("input" if tensor in model.inputs else "argument") if source is None else _title(model.ops[source])
        return Neighbour(title, model.labels[tensor], Target(source, tensor))

    computed = [tensor for tensor in dict.fromkeys(op.reads) if model.tensors[tensor].data is None]
    return tuple(map(neighbour, computed[:MAX_LISTED]))


def _consumers(model: Model, tensors: tuple[int, ...]) -> tuple[Neighbour, ...]:
    def neighbour(op: Op) -> Neighbour:
        return Neighbour(_title(op), model.labels[op.writes[0]] if op.writes else op.name, Target(op.index))

    readers = list(dict.fromkeys(reader for tensor in tensors for reader in model.readers.get(tensor, ())))
    return tuple(neighbour(model.ops[index]) for index in readers[:MAX_LISTED])
