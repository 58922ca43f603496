"""Places boxes in layers from top to bottom, and routes wires between them on a grid of character cells.

Layout libraries give each box about nine rows. Here a chain of ops takes two rows for each, and wires that pass a
layer run straight down, as the listing's lanes do.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

PORT = 2  # the column of a box at which its wire leaves
GAP = 2
COLUMN_GAP = 3
WIDEST_GAP = 48  # across a wider one, a box or wire moves to the left in place of staying under its source
_UP, _DOWN, _LEFT, _RIGHT = 1, 2, 4, 8
_GLYPHS = " │││─╯╮┤─╰╭├─┴┬┼"  # by the sum of the directions


@dataclass(frozen=True, slots=True)
class BoxSize:
    width: int
    height: int
    label: int  # the width of the text beside the wire that leaves it

    @property
    def room(self) -> int:
        """It is rounded up, so that parallel branches do not shift by a cell or two at every layer."""
        return math.ceil(max(self.width, PORT + 2 + self.label) / 4) * 4


@dataclass
class MapLayout:
    places: dict[int, tuple[int, int]] = field(default_factory=dict)  # x and y of each box
    layers: list[list[int]] = field(default_factory=list)  # the boxes of each, from left to right
    wires: dict[int, dict[int, tuple[str, int]]] = field(default_factory=dict)  # by y and x: a glyph, and whose it is
    ends: list[int] = field(default_factory=list)  # the row after each layer
    height: int = 0

    def draw(self, x: int, y: int, directions: int, owner: int) -> None:
        """Where two wires cross, the vertical one is on top."""
        glyph, other = self.wires.setdefault(y, {}).get(x, (" ", owner))
        if other == owner:
            self.wires[y][x] = _GLYPHS[_GLYPHS.rindex(glyph) | directions], owner
        elif directions & (_UP | _DOWN):
            self.wires[y][x] = _GLYPHS[directions], owner

    def draw_down(self, x: int, rows: range, owner: int) -> None:
        for y in rows:
            self.draw(x, y, _UP | _DOWN, owner)


def lay_out(sizes: Sequence[BoxSize], edges: Sequence[tuple[int, int]]) -> MapLayout:
    """The edges must have no cycle."""
    layers = _layers(len(sizes), edges)
    depth = {box: number for number, layer in enumerate(layers) for box in layer}
    sources: dict[int, list[int]] = defaultdict(list)
    last_read: dict[int, int] = {}
    for source, reader in edges:
        sources[reader].append(source)
        last_read[source] = max(last_read.get(source, 0), depth[reader])
    layout = MapLayout()
    columns: dict[int, int] = {}  # where the wire of each box comes down into the next layer
    for number, layer in enumerate(layers):
        passing = [box for box in columns if last_read[box] > number]
        lefts, passing_at = _place(layer, passing, sizes, sources, columns)
        ends = [(box, x, False) for box, x in passing_at.items()]
        for box in layer:
            ends += [(source, x, True) for source, x in _ports(lefts[box], sizes[box].width, sources[box], columns)]
        top = _route(layout, columns, ends)
        layout.height = top + max(sizes[box].height for box in layer) + 1
        layout.ends.append(layout.height)
        layout.layers.append(sorted(layer, key=lefts.__getitem__))
        layout.places |= {box: (lefts[box], top) for box in layer}
        columns = passing_at | {box: lefts[box] + PORT for box in layer if box in last_read}
        for box, x in columns.items():
            layout.draw_down(x, range(top + (0 if box in passing_at else sizes[box].height), layout.height), box)
    return layout


def in_columns(layout: MapLayout, sizes: Sequence[BoxSize], width: int, height: int) -> MapLayout:
    """A map that is too tall goes on in further columns, as in a newspaper, if that makes all of it fit."""
    if layout.height <= height:
        return layout
    wrapped = MapLayout(layers=layout.layers, height=height)
    left = right = top = start = 0  # `top` is the row that the present column begins with
    for layer, end in zip(layout.layers, layout.ends, strict=True):
        if end - top > height:
            last, cut = wrapped.wires.get(start - 1 - top, {}), layout.wires.get(start - 1, {})
            last.update({left + x: ("┆", box) for x, (_, box) in cut.items()})
            left, top = right + COLUMN_GAP, start - 1  # The last row comes again, to show the wires that go on.
            wrapped.wires.setdefault(0, {}).update({left + x: ("┆", box) for x, (_, box) in cut.items()})
        for y in range(start, end):
            row = {left + x: wire for x, wire in layout.wires.get(y, {}).items()}
            wrapped.wires.setdefault(y - top, {}).update(row)
            right = max([right, *row])
        for box in layer:
            x, y = layout.places[box]
            wrapped.places[box] = left + x, y - top
            right = max(right, left + x + sizes[box].room)
        if right > width or end - top > height:
            return layout
        start = end
    return wrapped


def _layers(count: int, edges: Sequence[tuple[int, int]]) -> list[list[int]]:
    """Each box lies just below its last source, and one that has no source just above its first reader."""
    import networkx as nx

    graph: nx.DiGraph[int] = nx.DiGraph(edges)
    graph.add_nodes_from(range(count))
    depth = {box: number for number, boxes in enumerate(nx.topological_generations(graph)) for box in boxes}
    for box in (box for box in graph if not graph.in_degree(box)):
        depth[box] = min((depth[reader] - 1 for reader in graph.successors(box)), default=0)
    layers: dict[int, list[int]] = defaultdict(list)
    for box in range(count):
        layers[depth[box]].append(box)
    return [layers[each] for each in sorted(layers)]


def _place(
    layer: list[int],
    passing: list[int],
    sizes: Sequence[BoxSize],
    sources: dict[int, list[int]],
    columns: dict[int, int],
) -> tuple[dict[int, int], dict[int, int]]:
    """The left edges of a layer's boxes, and the columns of the wires that pass it. Each stays under its source."""
    wishes = [(columns[box], False, box) for box in passing]
    for box in layer:
        if ending := [source for source in sources[box] if source not in passing] or sources[box]:
            wishes.append((min(columns[source] for source in ending) - PORT * (ending[0] not in passing), True, box))
    lefts: dict[int, int] = {}
    passing_at: dict[int, int] = {}
    free, gaps = 0, []
    for wish, is_box, box in sorted(wishes):
        x = wish if free <= wish < free + WIDEST_GAP else free
        while not is_box and x != wish and x in columns.values():
            x += 1
        gaps.append(range(free, x))
        (lefts if is_box else passing_at)[box] = x
        free = x + (sizes[box].room if is_box else 0) + GAP
    for box in (box for box in layer if not sources[box]):  # an input goes wherever there is room
        needed = sizes[box].room + GAP
        gap = next((gap for gap in gaps if len(gap) >= needed), range(free, free + needed))
        gaps = [each[needed:] if each is gap else each for each in gaps]
        lefts[box], free = gap.start, max(free, gap.stop)
    return lefts, passing_at


def _ports(left: int, width: int, sources: list[int], columns: dict[int, int]) -> list[tuple[int, int]]:
    """Where each wire enters a box: as near to its source as it can, and not in another wire's column."""
    ports: list[tuple[int, int]] = []
    for source in sources:
        taken = {x + side for _, x in ports for side in (-1, 0, 1)} | {x for box, x in columns.items() if box != source}
        span = range(left + 1, left + max(width - 1, 2))
        ports.append((source, min(span, key=lambda x: (x in taken, abs(x - columns[source])))))
    return ports


def _route(layout: MapLayout, columns: dict[int, int], ends: list[tuple[int, int, bool]]) -> int:
    """Join each source's column to its ends, of which those at a box get an arrow. Gives the next layer's top."""
    reached: dict[int, list[int]] = defaultdict(list)
    for source, x, _ in ends:
        reached[source].append(x)
    spans = {box: (min(*xs, columns[box]), max(*xs, columns[box])) for box, xs in reached.items()}
    tracks: list[list[tuple[int, int]]] = []  # each is a row, shared by the horizontal wires that do not overlap
    row_of: dict[int, int] = {}
    for box, (low, high) in sorted(spans.items(), key=lambda item: item[1][1] - item[1][0]):
        if low < high:
            fits = (at for at, track in enumerate(tracks) if all(high < a or b < low for a, b in track))
            if (at := next(fits, len(tracks))) == len(tracks):
                tracks.append([])
            tracks[at].append((low, high))
            row_of[box] = layout.height + at
    top = layout.height + len(tracks) + any(at_box and source in row_of for source, _, at_box in ends)
    for box, (low, high) in spans.items():
        if (y := row_of.get(box)) is None:
            layout.draw_down(low, range(layout.height, top), box)
            continue
        layout.draw_down(columns[box], range(layout.height, y), box)
        for x in range(low, high + 1):
            joins = _UP * (x == columns[box]) | _DOWN * (x in reached[box]) | _LEFT * (x > low) | _RIGHT * (x < high)
            layout.draw(x, y, joins, box)
        for x in set(reached[box]):
            layout.draw_down(x, range(y + 1, top), box)
    for source, x, at_box in ends:
        if at_box and layout.wires[top - 1][x] == ("│", source):
            layout.wires[top - 1][x] = "▼", source
    return top
