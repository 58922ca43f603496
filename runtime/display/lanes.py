"""The lanes beside the listing, as in `git log --graph`. A lane carries a tensor from its op to its last reader."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

MAX_LANES = 7
MAX_READERS = 6  # a tensor with more, such as an attention mask, is named at each reader instead


class LaneNode(NamedTuple):
    """One row's part in the drawing."""

    reads: tuple[int, ...] = ()  # no tensor twice
    writes: int | None = None
    mark: str = ""  # without one, the row stands beside the lanes


@dataclass(frozen=True, slots=True)
class Lanes:
    glyphs: str
    colours: tuple[int, ...]  # one for each glyph
    unlaned: tuple[int, ...] = ()  # what the row reads that has no lane


def draw_lanes(nodes: Sequence[LaneNode]) -> Iterator[Lanes]:
    left = Counter(tensor for node in nodes for tensor in node.reads)
    lanes: list[int | None] = [None] * MAX_LANES
    is_open, colours, last_used = [False] * MAX_LANES, [0] * MAX_LANES, [0] * MAX_LANES
    fresh_colours = count()
    drawings: dict[tuple[object, ...], Lanes] = {}  # a large model repeats the same few
    for row, node in enumerate(nodes):
        sources: tuple[int, ...] = ()
        unlaned: tuple[int, ...] = ()
        home = None
        for tensor in node.reads:
            left[tensor] -= 1
            if tensor not in lanes:
                unlaned += (tensor,)
                continue
            sources += (lane := lanes.index(tensor),)
            last_used[lane] = row
            if not left[tensor]:
                lanes[lane], is_open[lane] = None, False
                home = lane if home is None else min(home, lane)
        if not node.mark:
            home = None
        else:
            if home is None:
                home = _free_lane(lanes, last_used, sources)
                colours[home] = next(fresh_colours) % 6
            is_open[home] = node.writes is not None and 0 < left[node.writes] <= MAX_READERS
            lanes[home], last_used[home] = (node.writes if is_open[home] else None), row
        key = (tuple(is_open), tuple(colours), sources, home, node.mark)
        drawing = drawings.get(key) or drawings.setdefault(key, _drawn(*key))
        yield Lanes(drawing.glyphs, drawing.colours, unlaned) if unlaned else drawing


def _free_lane(lanes: list[int | None], last_used: list[int], sources: tuple[int, ...]) -> int:
    """With none free, the lane that has been idle longest is given up, and its tensor is named from then on."""
    if None in lanes:
        return lanes.index(None)
    return min(range(MAX_LANES), key=lambda lane: (lane in sources, last_used[lane]))


def _drawn(
    open_lanes: tuple[bool, ...], colours: tuple[int, ...], sources: tuple[int, ...], home: int | None, mark: str
) -> Lanes:
    joined = () if home is None else (*sources, home)
    low, high = min(joined, default=0), max(joined, default=0)
    cells: list[tuple[str, int]] = []
    for lane, is_open in enumerate(open_lanes):
        link = colours[low if home is not None and lane < home else high]
        if lane == home:
            cells.append((mark, colours[lane]))
        elif lane in sources:
            cells.append((("├┼┤" if is_open else "╰┴╯")[1 - (lane == low) + (lane == high)], colours[lane]))
        else:
            cells.append(("│", colours[lane]) if is_open else ("─" if low < lane < high else " ", link))
        cells.append(("─" if low <= lane < high else " ", link))
    glyphs = "".join(glyph for glyph, _ in cells).rstrip()
    return Lanes(glyphs, tuple(colour for _, colour in cells[: len(glyphs)]))
