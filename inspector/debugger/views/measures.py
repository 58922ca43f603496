"""Figures for each op that can be summed up for a module. The listing shows some as columns, and the map as colours.

To add one, add a `Measure` to `MEASURES`.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from inspector.analysis.times import show_seconds
from inspector.changes.marks import Mark
from inspector.debugger.core import Debugger
from runtime.display.rows import Reading
from runtime.text import show_bytes, show_count
from runtime.value import Array

ERROR_DECADES = 3  # the range of the colours, on either side of the tolerance


@dataclass(frozen=True, slots=True, eq=False)
class Measure:
    name: str
    source: Callable[[Debugger], object]  # what the figures are made from; None while there are none
    figures: Callable[[Debugger], Mapping[int, float]]  # by tensor; an op's figure belongs to its first result
    show: Callable[[float], str]
    adds_up: bool = True  # or else a module has its worst op's figure
    limit: Callable[[Debugger], float] = lambda _: math.inf  # a figure above it is alarming
    has_column: bool = False
    whole: Callable[[Debugger], float] = lambda _: 0  # if there is one, the column is shaded by each share of it


def _notes(debugger: Debugger) -> object:
    return debugger.known_analysis and debugger.known_analysis.known_notes


def _flops(debugger: Debugger) -> Mapping[int, float]:
    flops, ops = debugger.analysis.ensure_notes().flops, debugger.model.ops
    return {ops[op].writes[0]: count for op, count in flops.items() if ops[op].writes}


def _bytes(debugger: Debugger) -> Mapping[int, float]:
    plan, count = debugger.analysis.plan, len(debugger.model.tensors)
    return {t: plan.tensors[t].nbytes for command in plan.commands for t in command.outputs if t < count}


def _errors(debugger: Debugger) -> Mapping[int, float]:
    if (comparison := debugger.valid_comparison) is None:
        return {}
    errors = {tensor: pair.error for tensor, pair in comparison.own.items()} if comparison.own else comparison.errors
    return {tensor: math.inf if math.isnan(error) else error for tensor, error in errors.items()}


def _times(debugger: Debugger) -> Mapping[int, float]:
    times, ops = debugger.profile.by_op if debugger.profile else {}, debugger.model.ops
    return {ops[op].writes[0]: seconds for op, seconds in times.items() if ops[op].writes}


def _changes(debugger: Debugger) -> Mapping[int, float]:
    marks, ops = debugger.changes.marks() if debugger.changes else {}, debugger.model.ops
    return {ops[op].writes[0]: mark for op, mark in marks.items() if ops[op].writes}


ERROR = Measure(
    "error",
    lambda debugger: found if (found := debugger.valid_comparison) and not found.own else None,
    _errors,
    lambda error: f"{error:.1e}" if math.isfinite(error) and error else f"{error:g}",
    adds_up=False,
    limit=lambda debugger: comparison.tolerance if (comparison := debugger.valid_comparison) else math.inf,
    has_column=True,
)
OWN_ERROR = replace(  # with --isolate
    ERROR,
    name="own error",
    source=lambda debugger: found if (found := debugger.valid_comparison) and found.own else None,
)
TIME_HERE = Measure(
    "time here",
    lambda debugger: found if (found := debugger.profile) and not found.file else None,
    _times,
    show_seconds,
    has_column=True,
    whole=lambda debugger: debugger.profile.total if debugger.profile else 0,
)
TIME_ON_DEVICE = replace(
    TIME_HERE, name="on device", source=lambda debugger: found if (found := debugger.profile) and found.file else None
)
FLOPS = Measure("FLOPs", _notes, _flops, show_count)
MEMORY = Measure("memory", _notes, _bytes, show_bytes)  # the bytes that the engine writes
CHANGE = Measure(
    "change",
    lambda debugger: debugger.changes,
    _changes,
    lambda mark: Mark(int(mark)).word,
    adds_up=False,
    has_column=True,
)
MEASURES = (CHANGE, ERROR, OWN_ERROR, TIME_HERE, TIME_ON_DEVICE, FLOPS, MEMORY)


class Measurements:
    """The figures of one debugger, as arrays that are made again when their source changes."""

    def __init__(self, debugger: Debugger) -> None:
        self._debugger = debugger
        self._arrays: dict[Measure, tuple[object, Array]] = {}

    @property
    def available(self) -> list[Measure]:
        return [measure for measure in MEASURES if measure.source(self._debugger) is not None]

    def total(self, measure: Measure, tensors: Array | list[int]) -> float | None:
        """None if none of the tensors has a figure."""
        if (source := measure.source(self._debugger)) is None:
            return None
        if measure not in self._arrays or self._arrays[measure][0] is not source:
            figures, array = measure.figures(self._debugger), np.full(len(self._debugger.model.tensors), -1.0)
            array[list(figures)] = list(figures.values())
            self._arrays[measure] = source, array
        chosen = self._arrays[measure][1][tensors]
        if not (known := chosen[chosen >= 0]).size:
            return None
        return float(known.sum() if measure.adds_up else known.max())

    def reading(self, measure: Measure, tensors: Array | list[int], largest: float = 0) -> Reading:
        """The level is a share of `largest`, or for a measure with a limit, says how it compares with that."""
        if (figure := self.total(measure, tensors)) is None:
            return Reading()
        limit, whole = measure.limit(self._debugger), measure.whole(self._debugger)
        largest = largest or whole
        if math.isfinite(limit):
            level = 0.5 + math.log10(max(figure, 1e-30) / max(limit, 1e-30)) / (2 * ERROR_DECADES)
        else:
            level = math.sqrt(figure / largest) if largest else 0
        return Reading(measure.show(figure), figure > limit, min(max(level, 0), 1), bool(whole))
