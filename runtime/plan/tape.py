"""What one op does in terms of primitives, found by calling it on shapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from runtime.call import ValueOf, call_op, guarded
from runtime.control import Choice, Enter, Jump, Update
from runtime.errors import NotKnownYet, RunError
from runtime.model import Model, Op
from runtime.plan.compose import MAX_CUTS, Strided, composed
from runtime.plan.region import Axis, merged
from runtime.primitives.core import SMALL, Application, Copy, recording, shapes_only
from runtime.value import Value, is_float


@dataclass(frozen=True, slots=True, eq=False)
class Use:
    """An application, with where each operand came from."""

    application: Application
    operands: Sequence[Source]


# A tensor that the op reads, an earlier primitive's result, or None for something that the op made up itself.
Source: TypeAlias = int | Use | None


@dataclass(frozen=True, slots=True, eq=False)
class Tape:
    uses: Sequence[Use]  # in the order made
    results: Mapping[int, Source]  # by the tensors that the op writes
    values: Mapping[int, Value]  # of those tensors; with contents only if they need no large input's

    @property
    def flops(self) -> int:
        return sum(use.application.flops for use in self.uses)


def record(model: Model, op: Op, value_of: ValueOf) -> Tape | None:
    """None for an op that cannot run, lacks an input, or leads into a subgraph."""
    known = _Known()
    given: dict[int, Value] = {}
    for index in (*op.reads, *op.weights.values()):
        value = value_of(index) or model.tensors[index].stored_value()
        if value is None:
            return None
        if index not in given:
            # Positions keep their contents, since they say what a gather reads.
            bare = value.without_data() if value.size > SMALL and is_float(value.dtype) else value
            given[index] = replace(bare, shape=(*value.shape,))
            known.add(given[index], index)
    try:
        with shapes_only(), recording() as applications:
            result = guarded(op, lambda: call_op(model, op, given.get))
    except (RunError, NotKnownYet):
        return None
    if isinstance(result, Choice | Enter | Jump):
        return None
    uses = []
    for application in applications:
        uses.append(Use(application, [known.source(operand) for operand in application.operands]))
        known.add(application.result, uses[-1])
    outputs = (result,) if isinstance(result, Value) else result.outputs if isinstance(result, Update) else result
    values = {index: value for index, value in zip(op.outputs, outputs, strict=False) if index is not None and value}
    return Tape(uses, {index: known.source(value) for index, value in values.items()}, values)


class _Known:
    """Op functions relabel values with a layout or quantisation. The new value shares the shape and the contents."""

    def __init__(self) -> None:
        self._same: dict[int, Source] = {}
        self._relabelled: dict[tuple[int, int], Source] = {}

    def add(self, value: Value, source: Source) -> None:
        self._same[id(value)] = self._relabelled[id(value.shape), id(value.data)] = source

    def source(self, value: Value) -> Source:
        return self._same.get(id(value), self._relabelled.get((id(value.shape), id(value.data))))


def strided(copy: Copy, origin: int) -> Strided:
    axes = merged(map(Axis, copy.size, copy.src_strides, copy.dst_strides))
    return Strided(origin, tuple(axes), copy.src_offset, copy.dst_offset)


def moves(tape: Tape) -> dict[int, list[Strided]] | None:
    """Each result as copies from the op's inputs, if the op only moves data."""
    found: dict[Source, list[Strided] | None] = {}
    for use in tape.uses:
        found[use] = _moves_of(use, found)
    results = {}
    for index, source in tape.results.items():
        whole = Axis(tape.values[index].size, 1, 1)
        pieces = [Strided(source, (whole,), 0, 0)] if isinstance(source, int) else found.get(source)
        if pieces is None:
            return None
        results[index] = pieces
    return results


def _moves_of(use: Use, found: Mapping[Source, list[Strided] | None]) -> list[Strided] | None:
    if use.application.copies is None:
        return None
    pieces: list[Strided] = []
    for copy in use.application.copies():
        source = use.operands[copy.operand]
        if 0 in copy.size:
            continue
        if isinstance(source, int):
            pieces.append(strided(copy, source))
            continue
        earlier = found.get(source)
        if earlier is None or len(earlier) > MAX_CUTS:
            return None
        second = strided(copy, -1)
        if second.axes == (Axis(use.application.operands[copy.operand].size, 1, 1),):
            pieces += (replace(first, dst=first.dst + second.dst) for first in earlier)
            continue
        for first in earlier:
            parts = composed(first, second)
            if parts is None:
                return None
            pieces += parts
    return pieces
