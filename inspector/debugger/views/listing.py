"""The graph as a listing: a row for each op in execution order, and one more for each further result."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

from inspector.debugger.core import Debugger
from inspector.debugger.views.tensors import tensor_facts
from inspector.report import Report, Row, Table
from runtime.display.lanes import LaneNode, draw_lanes
from runtime.display.rows import GraphRow, Role, Widths
from runtime.display.target import Target
from runtime.graph.constants import constant_tensors
from runtime.model import Graph, Op
from runtime.text import cells
from runtime.value import show_shape


class Fold(IntEnum):
    NOTHING = 0
    STORED = 1  # the ops that only name a stored constant
    COMPUTED = 2  # and the arithmetic on constants and shapes


@dataclass(frozen=True, slots=True)
class ListingEntry:
    op: Op | None
    tensor: int | None
    kind: str  # empty on the rows of an op's further results
    constant: bool = False


class Listing:
    def __init__(self, debugger: Debugger, fold: Fold = Fold.STORED) -> None:
        self.debugger, self.model, self.fold = debugger, debugger.model, fold
        self._constant = constant_tensors(self.model)
        graphs = sorted(self.model.graphs, key=lambda graph: graph.index != self.model.entry)
        parts = [list(self._entries_of(graph)) for graph in graphs]
        self.entries = [entry for part in parts for entry in part]
        self.lanes = [lanes for part in parts for lanes in draw_lanes(list(map(self._stop, part)))]
        rows = list(enumerate(self.entries))
        self.row_of_op = {entry.op.index: row for row, entry in rows if entry.op and entry.kind}
        self.row_of_tensor = {entry.tensor: row for row, entry in rows if entry.tensor is not None}

    def __len__(self) -> int:
        return len(self.entries)

    def target(self, row: int) -> Target:
        entry = self.entries[row]
        return Target(entry.op.index if entry.op else None, entry.tensor)

    def find(self, target: Target) -> int | None:
        """The row of a target; None if it is folded away."""
        row = self.row_of_tensor.get(-1 if target.tensor is None else target.tensor)
        if target.op is None or (row is not None and self.target(row).op == target.op):
            return row
        return self.row_of_op.get(target.op)

    def search(self, text: str, start: int, direction: int = 1) -> list[int]:
        """The rows that mention `text`, in the order met from `start`."""
        found = [row for row, words in enumerate(self._words) if text.lower() in words]
        return sorted(found, key=lambda row: ((row - start) * direction - 1) % len(self))

    def hides(self, text: str) -> bool:
        """Whether a search would find something with nothing folded."""
        return bool(Listing(self.debugger, Fold.NOTHING).search(text, 0))

    def folded_ops(self) -> frozenset[int]:
        """Those that run, but have no row."""
        return frozenset(op.index for op in self.model.ops if not op.declares and op.index not in self.row_of_op)

    def neighbour(self, row: int, direction: int) -> Target | None:
        """Along the lanes: back to what a row reads, or on to the first op that reads it."""
        entry = self.entries[row]
        if direction > 0:
            readers = self.model.readers.get(-1 if entry.tensor is None else entry.tensor, ())
            return next((Target(op) for op in readers if op in self.row_of_op), None)
        reads = sorted(entry.op.reads if entry.op else (), key=self._constant.__contains__)
        return next((self.target(self.row_of_tensor[t]) for t in reads if t in self.row_of_tensor), None)

    def widths(self) -> Widths:
        analysis, labels = self.debugger.known_analysis, self.model.labels
        listed = [entry for entry in self.entries if entry.op or entry.tensor is not None]
        shapes = {value.shape for t in self.row_of_tensor if analysis and (value := analysis.shapes.get(t))}
        return Widths(
            len(str(len(self.model.ops))),
            max((len(each.glyphs) for each in self.lanes), default=1),
            min(max([4, *(len(entry.kind) for entry in listed)]), 24),
            min(max([8, *(cells(labels[tensor]) + 2 for tensor in self.row_of_tensor)]), 60),
            min(max([8, *(len(show_shape(shape)) for shape in shapes)]), 18),
        )

    def row(self, position: int, selected: int | None = None) -> GraphRow:
        debugger, entry, lanes = self.debugger, self.entries[position], self.lanes[position]
        op = entry.op if entry.kind else None
        return GraphRow(
            lanes,
            str(op.index) if op else "",
            entry.kind,
            None if entry.tensor is None else tensor_facts(debugger, entry.tensor),
            self._remark(op, lanes.unlaned) if op else "",
            is_next=op is not None and op is debugger.op,
            has_breakpoint=op is not None and any(each.enabled for each in debugger.breakpoints.at(op.index)),
            fails=op is not None and bool(debugger.problem(op)),
            faint=entry.constant or not self._needed(entry),
            role=self._role(entry, selected),
        )

    def report(self, rows: range | None = None) -> Report:
        self.debugger.ensure_analysis()
        table = []
        for position in range(len(self)) if rows is None else rows:
            row = self.row(position)
            t = row.tensor
            facts = (t.name + "*" * t.edited, t.shape, t.layout, t.usage, t.refs) if t else ("",) * 5
            texts = (row.gutter, row.number, row.lanes.glyphs, row.kind, *facts, row.remark)
            table.append(Row(texts, self.target(position).op))
        return Report([Table(("", ">#", "", "op", "output", "shape", "layout", "usage", "refs", ""), table)])

    @cached_property
    def _words(self) -> list[str]:
        def words(entry: ListingEntry) -> Iterator[str]:
            yield entry.kind
            if entry.op and entry.kind:
                yield f"#{entry.op.index} {entry.op.name}"
            if entry.tensor is not None:
                yield f"%{entry.tensor} {self.model.labels[entry.tensor]}"

        return ["\n".join(words(entry)).lower() for entry in self.entries]

    def _entries_of(self, graph: Graph) -> Iterator[ListingEntry]:
        if graph.index != self.model.entry:
            yield ListingEntry(
                None, None, graph.name if graph.name.startswith("subgraph") else f"subgraph {graph.name or graph.index}"
            )
        ops = list(self.model.ops_of(graph.index))
        declared = {tensor for op in ops if op.declares for tensor in op.writes}
        kind = "input" if graph.index == self.model.entry else "argument"
        yield from (ListingEntry(None, tensor, kind) for tensor in graph.inputs if tensor not in declared)
        for op in ops:
            results = op.writes
            constant = bool(results) and self._constant.issuperset(results)
            if not constant or self.fold < (Fold.STORED if op.declares else Fold.COMPUTED):
                yield ListingEntry(op, results[0] if results else None, f"{op.type} {op.variant}".strip(), constant)
                yield from (ListingEntry(op, tensor, "", constant) for tensor in results[1:])

    def _stop(self, entry: ListingEntry) -> LaneNode:
        if entry.constant or (entry.op is None and entry.tensor is None):
            return LaneNode()
        if entry.op and not entry.kind:  # a further result branches off the first
            return LaneNode(entry.op.writes[:1], entry.tensor, "○")
        reads = tuple(t for t in dict.fromkeys(entry.op.reads) if t not in self._constant) if entry.op else ()
        return LaneNode(reads, entry.tensor, "●")

    def _needed(self, entry: ListingEntry) -> bool:
        job = self.debugger.job
        if job.needed is None or entry.tensor in job.needed_inputs:
            return True
        return entry.op.index in job.needed if entry.op else entry.tensor not in self.model.inputs

    def _role(self, entry: ListingEntry, selected: int | None) -> Role:
        if selected is None:
            return ""
        op = self.model.ops[selected]
        return "input" if entry.tensor in op.reads else "output" if entry.op is op else ""

    def _remark(self, op: Op, unlaned: tuple[int, ...]) -> str:
        if not op.supported:
            return "unsupported"
        home = self.model.graphs[self.model.graph_of[op.index]]
        namers = self.model.ops_of(home.index) if home.tail_calls and home.ops[-1] == op.index else (op,)
        leads = ", ".join(self.model.graphs[graph].name or str(graph) for each in namers for graph in each.subgraphs)
        reads = ", ".join(self.model.labels[tensor] for tensor in unlaned[:8])
        return "  ".join(f"{arrow} {names}" for arrow, names in (("→", leads), ("←", reads)) if names)
