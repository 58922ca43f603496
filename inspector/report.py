"""What a command or an analysis answers: text for people and JSON for programs, from one piece of plain data."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from runtime.text import Line, cells, printable

WIDEST_COLUMN = 48  # a longer cell is still shown whole; it only pushes the rest of its own row along


@dataclass(frozen=True, slots=True)
class Row:
    cells: Sequence[str]
    op: int | None = None  # where selecting it leads
    command: int | None = None  # the position in the plan of the command that it is about


@dataclass(frozen=True, slots=True)
class Table:
    columns: Sequence[str]  # a title that begins with ">" is aligned to the right
    rows: Sequence[Row]
    wraps: bool = False  # its last column holds sentences

    def lines(self) -> Iterator[Line]:
        titles = [title.removeprefix(">") for title in self.columns]
        grid = [titles, *([printable(cell) for cell in row.cells] for row in self.rows)]
        widths = [min(max(map(cells, column)), WIDEST_COLUMN) for column in zip(*grid, strict=True)]

        def joined(row: Sequence[str]) -> str:
            gaps = (" " * (width - cells(cell)) for cell, width in zip(row, widths, strict=True))
            parts = zip(self.columns, row, gaps, strict=True)
            return "  ".join(gap + cell if title[:1] == ">" else cell + gap for title, cell, gap in parts).rstrip()

        hang = sum(width + 2 for width in widths[:-1]) if self.wraps else 0
        if any(titles):
            yield Line(joined(titles), "header")
        for texts, row in zip(grid[1:], self.rows, strict=True):
            yield Line(joined(texts), "row", row.op, hang, row.command)


Block: TypeAlias = str | Line | Table


@dataclass(frozen=True, slots=True)
class Report:
    blocks: Sequence[Block] = ()
    data: Any = None  # the JSON form
    leads_to: str = "op"  # the pane that says most about a row's op
    suggestion: str | None = None  # a command worth trying next

    def lines(self) -> Iterator[Line]:
        for block in self.blocks:
            if isinstance(block, Table):
                yield from block.lines()
            else:
                line = Line(block) if isinstance(block, str) else block
                yield replace(line, text=printable(line.text))

    def text(self) -> str:
        return "\n".join(line.text for line in self.lines())

    def json(self) -> str:
        return strict_json(self.plain())

    def plain(self) -> Any:
        return self.data if self.data is not None else {"text": self.text()}


def heading(text: str) -> list[Line]:
    return [Line(""), Line(text, "heading")]


def first_rows(columns: Sequence[str], rows: Sequence[Row], limit: int) -> list[Table | Line]:
    more = [Line(f"… and {len(rows) - limit:,} more", "note")] if len(rows) > limit else []
    return [Table(columns, rows[:limit]), *more]


def strict_json(data: Any, indent: int | None = None) -> str:
    """JSON has no NaN or Infinity, so those become the strings "nan", "inf" and "-inf"."""
    return json.dumps(_plain(data), allow_nan=False, indent=indent)


def _plain(data: Any) -> Any:
    if data is None or isinstance(data, str | int):
        return data
    if isinstance(data, dict):
        return {key: _plain(value) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_plain(item) for item in data]
    if isinstance(data, np.ndarray | np.generic):
        return _plain(data.tolist())
    return data if isinstance(data, float) and math.isfinite(data) else str(data)
