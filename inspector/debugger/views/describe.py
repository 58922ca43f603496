"""What the listing and the map say of one op or module at the present position. Nothing here computes a value."""

import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import dropwhile, islice

from inspector.debugger.core import Debugger
from inspector.debugger.views.attributes import key_attributes
from inspector.debugger.views.measures import FLOPS, Measurements
from inspector.debugger.views.outline import Group, Item, Leaf, Outline
from inspector.debugger.views.tensors import tensor_facts
from runtime.display.lanes import Lanes
from runtime.display.rows import NO_LANES, GraphRow, RunMarks
from runtime.model import Model, Op
from runtime.text import plural, show_count
from runtime.value import Array


@dataclass(frozen=True, slots=True)
class _MarkedOps:
    next: frozenset[int]
    breakpoints: frozenset[int]
    failing: frozenset[int]
    engine_bugs: frozenset[int]
    nans: frozenset[int]


class Describer:
    def __init__(self, debugger: Debugger, outline: Outline) -> None:
        self.debugger, self.outline, self.model = debugger, outline, outline.model
        self.measurements = Measurements(debugger)
        self._unsupported = frozenset(op.index for op in self.model.ops if not op.supported)
        self._names: dict[Leaf, tuple[str, str, str]] = {}
        self._sizes: dict[str, tuple[str, ...]] = {}
        self._state: object = None
        self.update()

    def update(self) -> bool:
        """Take note of where the run now stands. It says whether any row may have changed."""
        debugger, analysis, failure = self.debugger, self.debugger.known_analysis, self.debugger.failure
        notes = analysis and analysis.known_notes
        enabled = [each.ops for each in list(debugger.breakpoints.all.values()) if each.enabled and each.ops]
        run = debugger.time, debugger.regions_done, debugger.history.stepper, len(debugger.history.moments)
        if (
            state := (
                run,
                analysis,
                notes,
                failure,
                enabled,
                debugger.valid_comparison,
                debugger.changes,
                debugger.profile,
            )
        ) == self._state:
            return False
        self._state = state
        bugs = notes.engine_bugs if notes else {}
        nans = debugger.history.nan_writes
        nans = nans[: bisect_right(nans, debugger.time, key=lambda write: write[0])]
        self._marked = _MarkedOps(
            frozenset(islice(self._coming_ops(), 1)),
            frozenset().union(*enabled),
            self._unsupported.union(analysis.errors if analysis else (), [failure.op] if failure else ()),
            frozenset(op for op, found in bugs.items() if not all(bug.harmless for bug in found)),
            frozenset(self.model.producer.get(tensor, -1) for _, tensor in nans),
        )
        self.columns = [measure for measure in self.measurements.available if measure.has_column]
        return True

    def row(self, item: Item, lanes: Lanes = NO_LANES, depth: int = 0, remark: str = "") -> GraphRow:
        tensor = item.result if isinstance(item, Group) else item.tensor
        facts = None if tensor is None else tensor_facts(self.debugger, tensor)
        is_output = (item.kind if isinstance(item, Group) else item.role) == "output"  # Its op's row has the time.
        readings = tuple(
            self.measurements.reading(measure, [] if is_output and measure.adds_up else tensors_in(item))
            for measure in self.columns
        )
        marks = self.marks(item)
        if isinstance(item, Group):
            kind, name = (f"{item.kind}s", item.label) if item.kind in ("input", "output") else (item.label, "")
            detail = f"×{item.repeats:,}" if item.repeats else ""
            sizes = () if name else self.sizes(item)
            return GraphRow(kind, lanes, "", depth, "▸", detail, name, sizes, facts, remark, marks, readings)
        kind, detail, name = self.names(item)
        number = str(item.op) if item.op is not None and item.role in ("op", "input") else ""
        faint = item.tensor in self.outline.constant or not self._is_needed(item)
        return GraphRow(kind, lanes, number, depth, "", detail, name, (), facts, remark, marks, readings, faint)

    def names(self, leaf: Leaf) -> tuple[str, str, str]:
        """The op's type, its key attributes, and the name of its result."""
        if leaf not in self._names:
            name = "" if leaf.tensor is None else self.model.labels[leaf.tensor]
            if leaf.op is None or leaf.role not in ("op", "result"):
                return leaf.role, "", name
            op = self.model.ops[leaf.op]
            name = name if self.outline.flat else leaf.label or relative_name(self.model, op, name)
            kind = f"{op.type} {op.variant}".strip()
            self._names[leaf] = (kind, key_attributes(self.model, op), name) if leaf.role == "op" else ("", "", name)
        return self._names[leaf]

    def sizes(self, group: Group) -> tuple[str, ...]:
        if group.name in self._sizes:
            return self._sizes[group.name]
        flops = self.measurements.total(FLOPS, group.tensors)
        sizes = (
            plural(len(group.ops), "op"),
            f"{show_count(group.parameters)} params" if group.parameters else "",
            f"{show_count(flops)} FLOPs" if flops else "",
        )
        if flops is not None:
            self._sizes[group.name] = sizes
        return sizes

    def marks(self, item: Item) -> RunMarks:
        marked = self._marked
        every = (marked.next, marked.breakpoints, marked.failing, marked.engine_bugs, marked.nans)
        if isinstance(item, Group):
            return RunMarks(*(bool(ops) and bool(item.holds[list(ops)].any()) for ops in every))
        if item.role == "op":
            return RunMarks(*(item.op in ops for ops in every))
        return RunMarks(has_nan=item.role == "output" and item.op in marked.nans)

    def _coming_ops(self) -> Iterable[int]:
        """The ops that are shown, from the one that runs next."""
        if (op := self.debugger.op) is None:
            return ()
        if op.index not in self.outline.hidden:
            return (op.index,)
        ops = self.debugger.history.stepper.schedule(self.model.graph_of[op.index]).ops
        return (
            each.index
            for each in dropwhile(lambda each: each.index != op.index, ops)
            if each.index not in self.outline.hidden
        )

    def _is_needed(self, leaf: Leaf) -> bool:
        job = self.debugger.job
        if job.needed is None or leaf.tensor in job.needed_inputs:
            return True
        return leaf.tensor not in self.model.inputs if leaf.op is None else leaf.op in job.needed


def tensors_in(item: Item) -> Array | list[int]:
    if isinstance(item, Group):
        return item.tensors
    return [] if item.tensor is None else [item.tensor]


def relative_name(model: Model, op: Op, name: str) -> str:
    """`Add_1` for `/layers.0/attention/Add_1_output_0`, since the rows above it already name the module."""
    if not op.scope or model.tensor_by_label[name] in model.outputs if name else True:
        return name
    found = re.fullmatch(rf"(?:.*[./])?{re.escape(op.scope[-1])}[./](.+)", name.partition(";")[0])
    return found[1].removesuffix("_output_0") if found else name
