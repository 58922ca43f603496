"""One op: its attributes in words, its tensors, and its neighbours."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict
from typing import Any

from inspector.debugger.core import Debugger
from inspector.debugger.views.tensors import tensor_facts
from inspector.report import Block, Report, Row, Table
from runtime.display.op_card import Neighbour, OpCard, Operand
from runtime.display.snapshot import Snapshot, bars
from runtime.display.target import Target
from runtime.model import Model, Op
from runtime.text import Line, show_bytes, show_number

MAX_LISTED = 24  # of slots, neighbours, or the items of one attribute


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
        if snapshot.value.size <= 8 and snapshot.value.rank < 2:
            return Operand(role, facts, "= " + _in_words(snapshot.value.array.tolist()), encoding=encoding)
        return Operand(role, facts, snapshot.summary, bars(snapshot.counts, 12)[0], encoding)

    if target.op is None:
        tensors = () if target.tensor is None else (target.tensor,)
        slots = tuple(slot("out", tensor) for tensor in tensors)
        origins = (debugger.job.feed.origins.get(tensor) for tensor in tensors)
        attributes = tuple(("from", origin.text) for origin in origins if origin)
        return OpCard(None, "no op", "", attributes, (), _consumers(model, tensors), slots)
    op = model.ops[target.op]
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
    )


def op_report(card: OpCard, op: Op) -> Report:
    blocks: list[Block] = [Line(op.title, "heading", op.index)]
    if card.problem:
        blocks.append(Line(card.problem, "warning"))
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
        blocks += [Line(f"  {word} {each.title} ({each.tensor})", op=each.target.op) for each in neighbours]
    data = {"index": op.index, "name": op.name, "type": op.type, "attributes": dict(op.attrs), "problem": card.problem}
    return Report(blocks, data | {"tensors": [{"role": s.role, **asdict(s.facts)} for s in card.slots]})


def attributes_in_words(attrs: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """`kernelX=3, kernelY=5` reads as `kernel 5×3`, with height first as in a shape. Absent ones are left out."""
    for name, value in attrs.items():
        stem, axis = (found[1], found[2]) if (found := re.fullmatch(r"(.+)([XY]|_[wh])", name)) else (name, "")
        down, across = (stem + each for each in (("Y", "X") if axis in ("X", "Y") else ("_h", "_w")))
        if axis and down in attrs and across in attrs:
            if name == down:
                yield prefix + _spaced(stem), f"{_in_words(attrs[down])}×{_in_words(attrs[across])}"
        elif isinstance(value, Mapping):
            yield from attributes_in_words(value, f"{prefix}{_spaced(name)}: ")
        elif value is not None and not (isinstance(value, tuple | str) and not value):
            yield prefix + _spaced(name), _in_words(value)


def _spaced(name: str) -> str:
    return re.sub(r"(?<=[a-z])[A-Z](?=[a-z])", lambda found: f" {found[0].lower()}", name).replace("_", " ")


def _in_words(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{name} {words}" for name, words in attributes_in_words(value)) + "}"
    if isinstance(value, tuple | list):
        more = f", and {len(value) - MAX_LISTED:,} more" if len(value) > MAX_LISTED else ""
        return f"[{', '.join(map(_in_words, value[:MAX_LISTED]))}{more}]"
    return show_number(value, 6) if isinstance(value, float) else str(value)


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
    pairs = list(dict.fromkeys((reader, tensor) for tensor in tensors for reader in model.readers.get(tensor, ())))
    return tuple(
        Neighbour(_title(model.ops[op]), model.labels[tensor], Target(op)) for op, tensor in pairs[:MAX_LISTED]
    )
