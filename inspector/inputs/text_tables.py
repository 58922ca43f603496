"""A text file of numbers as an input. What the input takes settles what the text alone leaves in doubt."""

import re
from pathlib import Path

import numpy as np

from inspector.inputs.conversion import Note, Slot
from inspector.tensor_files.reading import unreadable
from inspector.tensor_files.text import cells_of, read_lines
from runtime.errors import UsageError
from runtime.value import Array, is_float

_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d+(,\d+([eE][-+]?\d+)?)?\s*")
_WHOLE = re.compile(r"[-+]?\d+")


def read_table(path: Path, slot: Slot, note: Note) -> Array:
    """The numbers as a matrix if the lines are its rows, and otherwise flat."""
    numbers, lines = read_lines(path)
    widths = [len(cells_of(line)) for line in lines]
    filled = [line for line, width in zip(lines, widths, strict=True) if width]
    count = None if slot.fixed is None else int(np.prod(slot.fixed))
    if numbers.size != count:
        _check_decimal_commas(path, filled, slot)
        _check_empty_cells(path, lines, widths)
        if count is None:
            _check_row_numbers(path, filled, slot)
        if columns := _header_columns(path, filled, numbers.size, count):
            note(f"The first line of {path} is taken for the column numbers that pandas writes, and is skipped.")
            numbers = numbers[columns:]
    return _arranged(numbers, set(widths) - {0}, slot, path)


def _check_decimal_commas(path: Path, lines: list[str], slot: Slot) -> None:
    """One column of numbers such as 0,25 looks like two columns of integers."""
    takes_floats = slot.dtype is None or is_float(slot.dtype)
    if not (takes_floats and all(map(_DECIMAL_COMMA.fullmatch, lines))):
        return
    with_comma = [line.strip() for line in lines if "," in line]
    takes_pairs = (slot.shape or ())[-1:] == (2,) and len(slot.shape or ()) > 1 and len(with_comma) == len(lines)
    if with_comma and (not takes_pairs or any(re.search(r",0\d", line) for line in with_comma)):
        cure = "Write decimals with a point, or give --shape if there are two columns"
        raise unreadable(path, f"the comma in {with_comma[0]!r} may be a decimal comma. {cure}")


def _check_empty_cells(path: Path, lines: list[str], widths: list[int]) -> None:
    """In a single column, an empty cell is a blank line. A blank line after every line is just spacing."""
    rows = np.flatnonzero(widths)
    gaps = np.diff(np.cumsum([not line.strip() for line in lines])[rows])
    if max(widths, default=0) == 1 and gaps.any() and (gaps.size == 1 or (gaps != gaps[0]).any()):
        line = rows[(gaps > 0).argmax()] + 2
        raise unreadable(path, f"line {line} is blank, which in a single column is an empty cell. Fill or remove it")


def _check_row_numbers(path: Path, lines: list[str], slot: Slot) -> None:
    if len(lines) < 2 or (slot.shape or (None,))[-1] is not None:
        return
    rows = map(cells_of, lines)
    if all(row[0] == str(number) and row[1:] and not _WHOLE.fullmatch(row[-1]) for number, row in enumerate(rows)):
        cure = "Save it with index=False, or give --shape if they are data"
        raise unreadable(path, f"its first column looks like the row numbers that pandas writes. {cure}")


def _header_columns(path: Path, lines: list[str], size: int, count: int | None) -> int:
    """The width of pandas' default header, 0,1,2, or 0 if the first line is data."""
    first = cells_of(lines[0]) if len(lines) > 1 else []
    if not first or first != [str(number) for number in range(len(first))]:
        return 0
    if path.suffix.lower() not in (".csv", ".tsv") and "," not in lines[0]:
        return 0
    if count is not None:
        return len(first) if size - len(first) == count else 0
    if len(first) > 1 and not any(_WHOLE.fullmatch(cell) for line in lines[1:] for cell in cells_of(line)):
        return len(first)  # A writer that gives every other number a point would have given these one.
    cure = "Save it with header=False, or give --shape to settle it"
    raise unreadable(path, f"its first line may be data, or the header of column numbers that pandas writes. {cure}")


def _arranged(numbers: Array, widths: set[int], slot: Slot, path: Path) -> Array:
    """Arrange the numbers by the file's lines.

    If the shape is free, each line must be a row. If it is fixed, the lines serve only to detect a transposed table.
    """
    shape, columns = (None, None) if slot.shape is None else slot.shape, max(widths, default=0)
    if len(widths) > 1 and slot.fixed is None:
        counts = f"from {min(widths):,} to {columns:,} numbers"
        raise UsageError(f"The lines of {path} hold {counts}, so its shape is unclear. Give it with --shape.")
    if len(widths) == 1 and 1 < columns < numbers.size:
        table = numbers.reshape(-1, columns)
        if slot.fixed is None and shape[-1] not in (None, columns):
            raise UsageError(f"{path} has {columns:,} numbers on each line, but {slot.wants}.")
        is_matrix = set(shape[:-2]) <= {1, None}
        if is_matrix and (shape[-1:] == (None,) or shape[-2:] == table.shape[::-1]):
            return table.reshape((1,) * (len(shape) - 2) + table.shape)
    return numbers
