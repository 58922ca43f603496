"""The graph as a listing: a row for each op or folded module, with lanes that show what reads what."""

from collections import Counter
from dataclasses import replace
from enum import IntEnum

from inspector.analysis.auxiliary_ops import Auxiliary
from inspector.debugger.core import Debugger
from inspector.debugger.views.describe import Describer
from inspector.debugger.views.folding import Folding, TreeRow
from inspector.debugger.views.measures import FLOPS
from inspector.debugger.views.outline import Group, Leaf, Outline, links
from inspector.report import Report, Row, Table
from runtime.display.lanes import MAX_READERS, LaneNode, draw_lanes
from runtime.display.rows import GraphRow, Role, Widths
from runtime.display.target import Target
from runtime.model import Op
from runtime.text import Line, cells
from runtime.value import show_shape

MAX_MEASURED = 400  # rows that are looked at to choose the widths of the columns
MAX_NAMED = 8  # of the tensors that an op reads without a lane
SLOW_SHARE = 0.005  # of a model's time
SIZES_WIDTH = 36  # for a module's ops, parameters and FLOPs


class Hiding(IntEnum):
    NOTHING = 0
    STORED = 1  # the ops that only name a stored constant
    AUXILIARY = 2  # and the arithmetic on constants and shapes, weight conversions and Q/DQ pairs


def make_outline(debugger: Debugger, hiding: Hiding, *, flat: bool, keep: int | None = None) -> Outline:
    """The op `keep` is never hidden, and nor is one that is slow, or known to fail or to meet an engine bug."""
    model, constant, analysis = debugger.model, debugger.constant_tensors, debugger.known_analysis
    ops = (model.ops[model.producer[tensor]] for tensor in constant if tensor in model.producer)
    candidates = (op for op in ops if hiding > (Hiding.NOTHING if op.declares else Hiding.STORED))
    hidden = {op.index for op in candidates if constant.issuperset(op.writes)}
    if analysis and (notes := analysis.known_notes):
        if hiding is Hiding.AUXILIARY:
            hidden.update(op for op, kind in notes.auxiliary.items() if kind is Auxiliary.QDQ)
        hidden.difference_update(analysis.errors, notes.engine_bugs)
    if profile := debugger.profile:
        hidden.difference_update(op for op, seconds in profile.by_op.items() if seconds > SLOW_SHARE * profile.total)
    return Outline(model, constant, frozenset(hidden - {keep}), flat=flat)


class Listing:
    def __init__(self, debugger: Debugger, outline: Outline | None = None, folding: Folding | None = None) -> None:
        """By default it is flat, and has every op but the stored constants."""
        self.debugger, self.model = debugger, debugger.model
        self.outline = outline or make_outline(debugger, Hiding.STORED, flat=True)
        self.folding = folding or Folding()
        self.describer = Describer(debugger, self.outline)
        self.lay_out()

    def __len__(self) -> int:
        return len(self.rows)

    def lay_out(self) -> None:
        """Make the rows and their lanes again, after a change in the folding."""
        self.rows = self.folding.rows(self.outline)
        self._reads = self._find_reads()
        self._described: dict[int, GraphRow] = {}
        self._row_of_op: dict[int, int] = {}
        self._row_of_tensor: dict[int, int] = {}
        self._folded: list[tuple[int, Group]] = []
        for position, row in enumerate(self.rows):
            if isinstance(item := row.item, Group):
                self._folded += [(position, item)] * (not row.is_open)
                continue
            if item.op is not None and item.role in ("op", "input", "argument"):
                self._row_of_op[item.op] = position
            if item.tensor is not None and (item.role != "output" or item.tensor not in self._row_of_tensor):
                self._row_of_tensor[item.tensor] = position
        self._lanes = list(draw_lanes([self._lane_node(position, row) for position, row in enumerate(self.rows)]))

    def find(self, target: Target) -> int | None:
        """The row of a target, or of the folded group that holds it. None if it is hidden."""
        if target.module:
            groups = ((at, row.item) for at, row in enumerate(self.rows) if isinstance(row.item, Group))
            if (found := next((at for at, group in groups if group.name == target.module.name), None)) is not None:
                return found
        row = self._row_of_tensor.get(-1 if target.tensor is None else target.tensor)
        if row is not None and isinstance(leaf := self.rows[row].item, Leaf) and target.op in (None, leaf.op):
            return row
        if target.op is None:
            return next((at for at, group in self._folded if target.tensor in group.tensors), None)
        if target.op in self._row_of_op:
            return self._row_of_op[target.op]
        return next((at for at, group in self._folded if group.holds[target.op]), None)

    def neighbour(self, row: int, direction: int) -> int | None:
        """Along the lanes: back to the first row that this one reads, or on to the first that reads it."""
        if direction < 0:
            return next((source for source in self._reads.get(row, ()) if source >= 0), None)
        return min((reader for reader, sources in self._reads.items() if row in sources), default=None)

    def widths(self) -> Widths:
        """The columns are sized for rows from all over the listing, but not for every row of a very long one."""
        rows, analysis = self.rows[:: len(self.rows) // MAX_MEASURED + 1], self.debugger.known_analysis
        kinds, names, tensors = [4], [8], []
        for row in rows:
            if isinstance(item := row.item, Group):
                kinds.append(2 * len(row.path) + cells(item.label) + 8 * bool(item.repeats) + 2)
                names.append(SIZES_WIDTH)
                tensors += [] if row.is_open else [item.result]
            else:
                kind, detail, name = self.describer.names(item)
                kinds.append(2 * len(row.path) + len(kind) + (min(len(detail), 20) + 1 if detail else 0) + 2)
                names.append(cells(name) + 2)
                tensors.append(item.tensor)
        values = [value for t in tensors if analysis and t is not None and (value := analysis.shapes.get(t))]
        return Widths(
            len(str(len(self.model.ops))),
            max((len(each.glyphs) for each in self._lanes), default=1),
            min(max(kinds), 48),
            min(max(names), 60),
            min(max([8, *(len(show_shape(value.shape)) for value in values)]), 18),
            6 if len({value.layout for value in values} - {None}) > 1 else 0,
            not self.outline.flat,
        )

    def update(self) -> None:
        """Take note of where the run now stands."""
        if self.describer.update():
            self._described.clear()

    def row(self, position: int, cursor: int | None = None) -> GraphRow:
        """The tensors that the row under the `cursor` reads and writes are marked."""
        row = self._described.get(position) or self._described.setdefault(position, self._describe(position))
        role = self._role(position, cursor)
        return replace(row, role=role) if role else row

    def _describe(self, position: int) -> GraphRow:
        row, lanes = self.rows[position], self._lanes[position]
        item = row.item
        if isinstance(item, Group) and row.is_open:
            if self.outline.flat:
                return GraphRow(item.label, fold="──")
            data = self.describer.row(item)
            return GraphRow(data.kind, lanes, "", len(row.path), "▾", data.detail, data.name, data.sizes)
        unlaned = [self._reads[position][source] for source in lanes.unlaned[:MAX_NAMED] if position in self._reads]
        is_op = isinstance(item, Leaf) and item.role == "op" and item.op is not None
        remark = self._remark(self.model.ops[item.op or 0], unlaned) if is_op and isinstance(item, Leaf) else ""
        return self.describer.row(item, lanes, len(row.path), remark)

    def report(self, positions: range | None = None) -> Report:
        notes = self.debugger.analysis.ensure_notes()
        self.update()
        has_modules = self.outline.flat and any(op.scope for op in self.model.ops)
        table, struck, measured = [], False, [f">{measure.name}" for measure in self.describer.columns]
        for position in range(len(self)) if positions is None else positions:
            row, item = self.row(position), self.rows[position].item
            op = item.target.op if isinstance(item, Group) else item.op
            name = " ".join(filter(None, row.sizes)) if row.sizes else row.name
            t = row.tensor
            facts: tuple[str, ...]
            facts = (name + "*" * t.edited, t.shape, t.layout, t.usage, t.refs) if t else (name, "", "", "", "")
            kind = "  " * row.depth + " ".join(
                filter(None, (row.fold.strip("─"), row.kind, row.detail * bool(row.fold)))
            )
            module = [self.model.ops[op].module if op is not None and row.number else ""] * has_modules
            remark = "  ".join(filter(None, ("engine bug" * row.marks.has_engine_bug, row.remark)))
            struck |= row.marks.has_engine_bug
            facts += tuple(reading.text for reading in row.readings) or ("",) * len(measured)
            table.append(Row((row.marks.gutter, row.number, row.lanes.glyphs, kind, *facts, *module, remark), op))
        titles = (
            "",
            ">#",
            "",
            "op",
            "output",
            "shape",
            "layout",
            "usage",
            "refs",
            *measured,
            *["module"] * has_modules,
            "",
        )
        first = min(notes.engine_bugs, default=0)
        note = f"A known bug of the engine affects the ops marked with !. `info op #{first}` explains the first."
        return Report([Table(titles, table), *[Line(note, "warning")] * struck])

    def tree_report(self) -> Report:
        """The same rows, with a JSON form that lists the modules among them."""
        report, total = self.report(), self.describer.measurements.total
        groups = (row.item for row in self.rows if isinstance(row.item, Group) and row.item.target.module)
        modules = [
            {"name": group.name, "repeats": group.repeats, "ops": len(group.ops), "parameters": group.parameters}
            | {"flops": int(total(FLOPS, group.tensors) or 0)}
            | {"result": None if group.result is None else self.model.labels[group.result]}
            for group in groups
        ]
        return replace(report, data={"modules": modules})

    def _find_reads(self) -> dict[int, dict[int, int]]:
        """For each row, the rows that it reads from, with a tensor of each.

        All the tensors that leave a module share one lane. If that lane has too many readers, only the module's result
        keeps it. Each other tensor then gets a negative row number of its own, which stands for no real row.
        """
        items = [None if row.is_open else row.item for row in self.rows]
        found = [link for link in links(self.outline, items) if min(link) >= 0]
        readers = Counter(source for source, _ in {link[1:] for link in found})
        reads: dict[int, dict[int, int]] = {}
        for tensor, source, reader in found:
            item, crowded = items[source], readers[source] > MAX_READERS
            aside = crowded and isinstance(item, Group) and (tensor != item.result or item.kind == "input")
            reads.setdefault(reader, {}).setdefault(~tensor if aside else source, tensor)
        return reads

    def _lane_node(self, position: int, row: TreeRow) -> LaneNode:
        item, reads = row.item, tuple(self._reads.get(position, ()))
        if isinstance(item, Group):
            # Lanes for a list of caches would run past every layer. Their readers name them instead.
            spreads = item.kind == "input" and sum(position in sources for sources in self._reads.values()) > 1
            reads = () if item.kind == "output" and len(reads) > 1 else reads
            return LaneNode() if row.is_open else LaneNode(reads, None if spreads else position, "■")
        if item.tensor in self.outline.constant and item.role != "output":
            return LaneNode(reads)
        if item.role == "result" and item.op is not None:  # a further result branches off the first
            return LaneNode((self._row_of_op[item.op],), position, "○")
        return LaneNode(reads, position, "●")

    def _role(self, position: int, cursor: int | None) -> Role:
        if cursor is None or cursor >= len(self.rows):
            return ""
        item, chosen = self.rows[position].item, self.rows[cursor].item
        if isinstance(chosen, Leaf) and chosen.op is not None and chosen.role in ("op", "result"):
            cursor = self._row_of_op[chosen.op]
            if isinstance(item, Leaf) and item.role != "output":
                if item.op == chosen.op:
                    return "output"
                if item.tensor in self.model.ops[chosen.op].reads:
                    return "input"
        return "input" if position in self._reads.get(cursor, ()) else ""

    def _remark(self, op: Op, unlaned: list[int]) -> str:
        if not op.supported:
            return "unsupported"
        home = self.model.graphs[self.model.graph_of[op.index]]
        namers = self.model.ops_of(home.index) if home.tail_calls and home.ops[-1] == op.index else (op,)
        leads = ", ".join(self.model.graphs[graph].name or str(graph) for each in namers for graph in each.subgraphs)
        reads = ", ".join(self.model.labels[tensor] for tensor in unlaned)
        return "  ".join(f"{arrow} {names}" for arrow, names in (("→", leads), ("←", reads)) if names)
