"""Reasons to stop: breakpoints, which look at an op before it runs, and watches, which look at what it wrote."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from inspector.debugger.expressions import Expression
from inspector.debugger.history import RunHistory
from inspector.debugger.stop_places import StopPlace
from runtime.errors import UsageError
from runtime.model import Model, Op
from runtime.value import Opaque, Value, is_float

_SPECIAL = {"nan": np.isnan, "inf": np.isinf}


@dataclass(frozen=True, slots=True)
class Hit:
    op: Op
    tensor: int | None = None
    remark: str = ""


@dataclass(eq=False)
class Breakpoint:
    number: int
    kind: str  # break or watch
    where: str  # as typed; for a watch, its whole text
    ops: frozenset[int] | None = None  # None for every op
    condition: Expression | None = None
    enabled: bool = True
    hits: int = 0

    @property
    def what(self) -> str:
        return f"{self.where} if {self.condition.text}" if self.kind == "break" and self.condition else self.where

    @property
    def title(self) -> str:
        return f"{'Breakpoint' if self.kind == 'break' else 'Watch'} {self.number} ({self.what})"

    def hit(self, history: RunHistory, time: int) -> Hit | None:
        """Whether to stop at this time: for the op that comes next, or for the one that has just run."""
        moment = history.moments[time]
        if self._looks_before(moment.op) and moment.op and not moment.returning:
            found = self._test(history, time, moment.op, None)
            if found:
                return found
        last = history.moments[time - 1].op if time else None
        if last is None or self._looks_before(last) or (self.ops is not None and last.index not in self.ops):
            return None
        written = history.step(time).written
        if self.condition is None:
            return _newly_made(self.what, history, time, last, written)
        if "$out" not in self.condition.variables:
            return None if self.condition.tensors.isdisjoint(written) else self._test(history, time, last, None)
        arrays = (tensor for tensor, value in written.items() if not isinstance(value, Opaque))
        return next(filter(None, (self._test(history, time, last, tensor) for tensor in arrays)), None)

    def _looks_before(self, op: Op | None) -> bool:
        """Whether to test before this op runs. A condition on the op's own result can be tested only afterwards."""
        if op is None or self.ops is None or op.index not in self.ops:
            return False
        return not self.condition or (
            "$out" not in self.condition.variables and self.condition.tensors.isdisjoint(op.writes)
        )

    def _test(self, history: RunHistory, time: int, op: Op, output: int | None) -> Hit | None:
        if self.condition is None:
            return Hit(op)
        values = {tensor: value for tensor in self.condition.tensors if (value := history.value(tensor, time))}
        if len(values) < len(self.condition.tensors):
            return None
        slots = {"$out": output, **{f"$in{position}": tensor for position, tensor in enumerate(op.inputs)}}
        slots["$in"] = slots.get("$in0")
        named = ((name, slots.get(name)) for name in self.condition.variables)
        variables = {name: value for name, at in named if at is not None and (value := history.value(at, time))}
        try:
            return Hit(op, output) if self.condition.evaluate(values.__getitem__, variables).any() else None
        except UsageError as error:  # running past a condition that could not be tested might hide the fault
            return Hit(op, output, str(error))


def _newly_made(what: str, history: RunHistory, time: int, op: Op, written: Mapping[int, Value]) -> Hit | None:
    """NaN and Inf spread, so an op that only passes on what an earlier op made is no reason to stop."""

    def count(value: Value | None) -> int:
        return int(np.count_nonzero(_SPECIAL[what](value.array))) if value and is_float(value.dtype) else 0

    for tensor, value in written.items():
        if found := count(value):
            computed = (each for each in op.reads if history.written_at(each, time - 1) is not None)
            inherited = any(count(history.value(each, time - 1)) for each in computed)
            if tensor in history.stepper.edits or not inherited:
                name = history.stepper.model.labels[tensor]
                return Hit(op, tensor, f"{name!r} has {found:,} {'NaN' if what == 'nan' else 'Inf'} in {value.size:,}.")
    return None


class Breakpoints:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.all: dict[int, Breakpoint] = {}
        self.next_number = 1

    def add_break(self, where: str, places: Sequence[StopPlace], condition: str | None = None) -> Breakpoint:
        """It stops where the run enters each place, or with a condition, at any of its ops for which that holds."""
        test = None if condition is None else Expression(self.model, condition)
        return self._add(
            "break", where, frozenset(op for each in places for op in each.ops[: None if test else 1]), test
        )

    def add_watch(self, what: str) -> Breakpoint:
        if what.lower() in _SPECIAL:
            return self._add("watch", what.lower(), None, None)
        test = Expression(self.model, what)
        if "$out" not in test.variables and test.tensors.isdisjoint(self._changing()):
            raise UsageError(f"No op changes {what!r}. Name a tensor that an op computes, or $out for every result.")
        return self._add("watch", what, None, test)

    def numbered(self, numbers: str) -> list[Breakpoint]:
        """The breakpoints with these numbers, or all of them if no number is given."""
        known = {str(number): each for number, each in self.all.items()}
        words = numbers.replace(",", " ").split()
        for word in words:
            if word not in known:
                raise UsageError(f"There is no breakpoint {word}. `info breakpoints` lists them.")
        return [known[word] for word in dict.fromkeys(words)] or list(known.values())

    def at(self, op: int) -> list[Breakpoint]:
        return [each for each in list(self.all.values()) if each.ops is not None and op in each.ops]

    def hits(self, history: RunHistory, time: int) -> list[tuple[Breakpoint, Hit]]:
        """Every breakpoint and watch that holds now, watches first.

        All are reported, since one that was skipped might never hold again.
        """
        found = [(each, hit) for each in self.all.values() if each.enabled and (hit := each.hit(history, time))]
        for each, _ in found:
            each.hits += 1
        return sorted(found, key=lambda pair: pair[0].kind != "watch")

    def _changing(self) -> set[int]:
        arguments = (graph.inputs for graph in self.model.graphs if graph.index != self.model.entry)
        variables = (tensor.index for tensor in self.model.tensors if tensor.variable)
        return set(variables).union(*arguments, *(op.writes for op in self.model.ops if not op.declares))

    def _add(self, kind: str, what: str, ops: frozenset[int] | None, condition: Expression | None) -> Breakpoint:
        made = self.all[self.next_number] = Breakpoint(self.next_number, kind, what, ops, condition)
        self.next_number += 1
        return made
