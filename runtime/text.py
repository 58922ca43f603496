"""Text that is safe to show, and numbers as people read them. Light enough for the command line to import."""

import re
from dataclasses import dataclass
from unicodedata import east_asian_width

_EXPORTER_SUFFIX = "_output_0"  # PyTorch gives it to nearly every tensor, so it tells none apart


@dataclass(frozen=True, slots=True)
class Line:
    """One line of a report."""

    text: str
    role: str = ""  # heading, warning or note; or a table's header or row
    op: int | None = None  # where selecting it leads
    hang: int = 0  # for a row that ends in a sentence, the column under which that wraps
    command: int | None = None  # the position in the plan of the command that it is about


def printable(text: str) -> str:
    """Names come from the model file, so control characters are spelt out and never reach the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)


def without_colours(log: str) -> str:
    """The output of another program without its ANSI colour codes."""
    return re.sub(r"\x1b\[[0-9;]*m", "", log)


def cells(text: str) -> int:
    return len(text) if text.isascii() else sum(2 if east_asian_width(char) in "WF" else 1 for char in text)


def fitted(text: str, width: int) -> str:
    """Exactly `width` cells. A long name loses its middle, since its two ends tell it from its neighbours."""
    text = printable(text)
    if text.endswith(_EXPORTER_SUFFIX) and cells(text) > width:
        text = text.removesuffix(_EXPORTER_SUFFIX) + "…"
    if cells(text) > width:
        keep = min(len(text), width) - 1
        while keep > 0 and cells(text[: keep // 3] + text[keep // 3 - keep :]) >= width:
            keep -= 1
        text = f"{text[: keep // 3]}…{text[keep // 3 - keep :]}" if keep > 0 else "…"[:width]
    return text + " " * (width - cells(text))


def short(name: str, width: int = 24) -> str:
    return fitted(name, width).rstrip()


def show_bytes(count: float) -> str:
    return _scaled(count, 1024, (" B", " KiB", " MiB", " GiB", " TiB"))


def show_count(count: float) -> str:
    return _scaled(count, 1000, ("", "k", "M", "G", "T"))


def show_setting(value: object) -> str:
    """An attribute's value. Files hold floats in 32 bits, so further digits would be noise."""
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def show_number(number: float, digits: int = 4) -> str:
    return (
        str(int(number))
        if isinstance(number, int)
        else f"{number:.{digits}g}".replace("nan", "NaN").replace("inf", "Inf")
    )


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: list[str], most: int = 8) -> str:
    """The first few names in quotes, and how many more there are."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more or "none"


def _scaled(count: float, base: int, units: tuple[str, ...]) -> str:
    power = next((power for power in range(len(units)) if count < 999.5 * base**power), len(units) - 1)
    return f"{count / base**power:.3g}{units[power]}"
