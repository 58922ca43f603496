"""The graph pane: one op a row, with lanes."""

from rich.segment import Segment

from runtime.display.rows import GraphRow, Widths
from runtime.text import cells
from widgets import columns
from widgets.columns import cell
from widgets.ink import PLAIN, Ink, ink, sized
from widgets.palette import palette_of
from widgets.scroller import Scroller


class GraphListing(Scroller):
    HEADER_ROWS = 1

    wanted = Widths(1, 1, 8, 8, 8)
    tolerance: float | None = None  # with one, there is a column of errors

    def row_data(self, row: int) -> GraphRow:
        raise NotImplementedError

    def draw_header(self, width: int) -> Ink:
        fit = self._fitted(width)
        return [
            ink(" " * (fit.number + fit.lanes + 4)),
            *columns.titles(
                palette_of(self),
                ("op", fit.kind),
                ("output", fit.name),
                ("error", 0 if self.tolerance is None else columns.ERROR),
                ("shape", fit.shape),
                ("layout", columns.LAYOUT),
                ("usage", columns.USAGE),
                ("refs", columns.REFS),
            ),
        ]

    def draw_row(self, row: int, width: int) -> Ink:
        data, fit, palette = self.row_data(row), self._fitted(width), palette_of(self)
        facts = data.tensor
        if facts is None and not data.number:
            return [ink(f"── {data.kind} {'─' * width}", palette.heading)]
        style = palette.faint if data.faint else PLAIN
        lanes = [Segment(glyph, palette.of(n)) for glyph, n in zip(data.lanes.glyphs, data.lanes.colours, strict=True)]
        kind = palette.warning if data.fails else palette.heading if data.is_next else style
        line = [
            Segment(data.gutter[0], palette.warning),
            Segment(data.gutter[1], palette.heading),
            Segment(f"{data.number:>{fit.number}} ", palette.faint),
            *sized(lanes, fit.lanes + 1),
            cell(data.kind, fit.kind, kind),
        ]
        if facts:
            spent = palette.faint if facts.life in ("pending", "released") else style
            named = {"input": palette.read, "output": palette.written}.get(data.role, spent)
            line[-1] = Segment(line[-1].text[:-1], kind)
            line += [Segment({"input": "‹", "output": "›"}.get(data.role, " "), named)]
            # A remark shares the name's column, and takes no more than half of it.
            remark = min(cells(data.remark), max(fit.name - cells(facts.name) - 1, fit.name // 2))
            line += [columns.name_cell(facts, fit.name - remark - bool(remark), named, palette)]
            line += [cell(data.remark, remark, palette.faint)] * bool(remark)
            line += [] if self.tolerance is None else [columns.error_cell(facts.error, self.tolerance, palette)]
            line += [cell(facts.shape, fit.shape, spent), *columns.state_cells(facts, spent, palette)]
        return line if facts else [*line, ink(data.remark, palette.faint)]

    def _fitted(self, width: int) -> Widths:
        """The op and the name share what the other columns leave."""
        want = self.wanted
        fixed = want.number + want.lanes + want.shape + columns.LAYOUT + columns.USAGE + columns.REFS + 9
        room = max(width - fixed - (0 if self.tolerance is None else columns.ERROR + 1), 20)
        kind = min(want.kind, max(room * 6 // 11, room - want.name))
        return Widths(want.number, want.lanes, kind, min(want.name + 16, room - kind), want.shape)
