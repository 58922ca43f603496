"""Text of numbers, as engines dump it and as people type it."""

import math
import re
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from inspector.tensor_files.reading import reading
from runtime.value import Array

_SPACED = str.maketrans(dict.fromkeys(",;[]{}\n\r", " "))
_COMMENT = re.compile(r"^#( .*)?$", re.MULTILINE)  # as np.savetxt writes them; #N/A is a lost number
_QUOTED = re.compile(r'"([^\s",;]*)"')
_EMPTY_QUOTES = re.compile(r'^""$', re.MULTILINE)  # as pandas writes NaN in a single column
_CELLS = str.maketrans(";", ",", " \t")
# These begin with the separator, which lets the search skip over the digits.
_GAP = re.compile(r",(?<![^,\n],)[^,\n]")
_TIGHT_COMMA = re.compile(r",(?<=\d,)\d")
_OTHER_SEPARATOR = re.compile(r"[ \t;](?:(?<=\d.)|(?<=\d,.))[ \t;]*[-+.\d]")
_LONG_INTEGER = re.compile(r"-?[0-9]{19,}")
_PIECE = 1 << 20  # characters parsed, or numbers formatted, at a time


def read_numbers(path: Path) -> Array:
    """All the numbers in a file, flat: int64 if each is written as an integer, else float64."""
    with reading(path, ValueError):
        return parse_numbers(path.read_text(encoding="utf-8-sig"))


def read_lines(path: Path) -> tuple[Array, list[str]]:
    """The same, and the lines of the file, without quotes and with a lone separator for each comment."""
    with reading(path, ValueError):
        text = path.read_text(encoding="utf-8-sig")
        return parse_numbers(text), _QUOTED.sub(r"\1", _COMMENT.sub(";", text)).split("\n")


def cells_of(line: str) -> list[str]:
    return line.translate(_SPACED).split()


def parse_numbers(text: str) -> Array:
    """Spaces, tabs, line ends, commas, semicolons and brackets separate. The ValueError names the line at fault."""
    text = _COMMENT.sub("", text) if "#" in text else text
    if '""' in text and (empty := _EMPTY_QUOTES.search(text)):
        raise ValueError(f"line {_line(text, empty)} has an empty cell")
    text = _QUOTED.sub(r"\1", text) if '"' in text else text
    if "," in text or ";" in text:
        _check_separators(text)
    text = text.replace("nan(ind)", "nan")  # as Visual C++ prints it
    spaced = text.translate(_SPACED)
    whole = not any(sign in spaced for sign in (".", "e", "E", "n", "N"))
    pieces, start = [np.empty(0, np.int64 if whole else np.float64)], 0
    while start < len(spaced):
        end = spaced.find(" ", start + _PIECE) + 1 or len(spaced)
        try:
            pieces.append(_parsed(spaced[start:end], whole))
        except ValueError:
            word = next(word for word in re.finditer(r"\S+", spaced) if word.end() > start and not _is_number(word[0]))
            raise ValueError(f"line {_line(text, word)} has {word[0][:40]!r}, which is not a number") from None
        start = end
    return np.concatenate(pieces)


def write_numbers(file: IO[bytes], array: Array) -> None:
    """A line for each run of the last axis, with enough digits to read every value back exactly."""
    number = "%d" if array.dtype.kind in "biu" else "%.17g" if array.dtype.itemsize == 8 else "%.9g"
    width = max(array.shape[-1], 1) if array.ndim > 1 else 1
    line, flat, step = "\t".join([number] * width) + "\n", array.reshape(-1), math.ceil(_PIECE / 16 / width) * width
    for start in range(0, flat.size, step):
        numbers = tuple(flat[start : start + step].tolist())
        file.write((line * (len(numbers) // width) % numbers).encode())


def _parsed(line: str, whole: bool) -> Array:
    if line.isspace():
        return np.empty(0, np.int64)
    # Before NumPy 2.3, loadtxt would wrap an integer that is too large.
    if whole and all(len(word) < 21 and -(2**63) <= int(word) < 2**63 for word in _LONG_INTEGER.findall(line)):
        with suppress(ValueError):
            return np.loadtxt([line], np.int64, comments=None, ndmin=1)
    return np.loadtxt([line], np.float64, comments=None, ndmin=1)


def _is_number(word: str) -> bool:
    return bool(re.fullmatch(r"[-+]?((\d++\.?\d*|\.\d+)(e[-+]?\d+)?|nan|inf|infinity)", word, re.IGNORECASE | re.ASCII))


def _check_separators(text: str) -> None:
    if gap := _GAP.search(text.translate(_CELLS)):
        cure = "; if pandas wrote it, give index=False and header=False" if gap.start() == 0 else ""
        raise ValueError(f"line {_line(gap.string, gap)} has an empty cell{cure}")
    if (comma := _TIGHT_COMMA.search(text)) and _OTHER_SEPARATOR.search(text):
        raise ValueError(
            f"a comma on line {_line(text, comma)} may be part of a number, since numbers are also "
            "separated in another way; write decimals with a point, and use one separator"
        )


def _line(text: str, found: re.Match[str]) -> int:
    return text.count("\n", 0, found.start()) + 1
