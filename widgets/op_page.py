"""The Op pane: an op between its producers and its consumers, then its tensors and attributes."""

from collections.abc import Iterator, Sequence

from rich.style import Style

from runtime.display.op_card import Neighbour, OpCard, Operand
from runtime.display.target import Target
from runtime.text import cells, fitted
from widgets.columns import cell, name_cell
from widgets.page import Link, PageLine
from widgets.palette import Palette
from widgets.styled_text import PLAIN, Ink, beside, flowed, ink, width_of, wrapped

TALL = 20  # rows that it takes to draw the boxes above one another
MIN_BOX = 16
_REVERSE = Style(reverse=True)


def op_page(card: OpCard, width: int, height: int, palette: Palette) -> list[PageLine]:
    lines = _stacked(card, width, palette) if height >= TALL else _in_a_line(card, width, palette)
    lines += map(PageLine, _source(card, width, height >= TALL, palette))
    for text in filter(None, (card.problem, *card.engine_bugs)):
        lines += map(PageLine, wrapped(text, width, palette.warning))
    gap = [PageLine([])] if height >= TALL else []
    names = min(max((cells(slot.facts.name) + 2 * slot.facts.edited for slot in card.slots), default=0), width // 3)
    shapes = max((len(slot.facts.shape) for slot in card.slots), default=0)
    roles = max((len(slot.role) for slot in card.slots), default=0)
    lines += gap
    for slot in card.slots:
        link = (Link(Target(card.index, slot.facts.index)),)
        lines += [PageLine(each, link) for each in _slot(slot, (roles, names, shapes), width, bool(gap), palette)]
    return lines + gap + list(map(PageLine, _attributes(card, width, palette)))


def _stacked(card: OpCard, width: int, palette: Palette) -> list[PageLine]:
    def centred(line: Ink) -> PageLine:
        return PageLine([ink(" " * ((width - width_of(line)) // 2)), *line])

    def row(neighbours: Sequence[Neighbour], style: Style) -> Iterator[PageLine]:
        across = max(width // (MIN_BOX + 5), 1)
        for start in range(0, len(neighbours), across):
            group = neighbours[start : start + across]
            each = min(width // len(group) - 5, max(cells(text) for n in group for text in (n.title, n.name)))
            left = (width - len(group) * (each + 5) + 1) // 2
            spans = (range(left + i * (each + 5), left + (i + 1) * (each + 5) - 1) for i in range(len(group)))
            links = [Link(n.target, span) for n, span in zip(group, spans, strict=True)]
            drawn = beside([_box((n.title, n.name), each, palette.faint, style) for n in group], 1)
            yield from (PageLine([ink(" " * left), *line], links if 0 < y < 3 else ()) for y, line in enumerate(drawn))

    texts = (card.title, card.name) if card.name else (card.title,)
    own = _box(texts, min(max(map(cells, texts)), width - 4), palette.heading, palette.heading, "┏━┓┃┗┛")
    arrow = [centred([ink("▼", palette.faint)])]
    above = [*row(card.producers, palette.read), *arrow] if card.producers else []
    below = [*arrow, *row(card.consumers, palette.written)] if card.consumers else []
    return [*above, *map(centred, own), *below]


def _in_a_line(card: OpCard, width: int, palette: Palette) -> list[PageLine]:
    """Where rows are scarce: the op between its neighbours, with no boxes."""
    line: Ink = []
    links = []

    def side(neighbours: Sequence[Neighbour], style: Style) -> None:
        room = (width - cells(card.title) - 8) // max(len(card.producers[:3]) + len(card.consumers[:3]), 1) - 2
        for position, each in enumerate(neighbours[:3]):
            text = f"{each.title} {each.name}" if cells(each.title + each.name) < room else each.title
            line.append(ink(", " * bool(position), palette.faint))
            start = width_of(line)
            line.extend([ink(each.title, style), ink(text.removeprefix(each.title), palette.faint)])
            links.append(Link(each.target, range(start, width_of(line))))
        line.append(ink(f" +{len(neighbours) - 3}" * (len(neighbours) > 3), palette.faint))

    side(card.producers, palette.read)
    line += [ink(" → " * bool(card.producers), palette.faint), ink(f" {card.title} ", palette.heading + _REVERSE)]
    line.append(ink(f"  {card.name}" if card.is_module else " → " * bool(card.consumers)))
    side(card.consumers, palette.written)
    return [PageLine(line, links)]


def _source(card: OpCard, width: int, roomy: bool, palette: Palette) -> list[Ink]:
    if roomy:
        return [
            *wrapped(card.place, width, palette.accent)[: 2 * bool(card.place)],
            *wrapped(card.code, width)[: 3 * bool(card.code)],
        ]
    # The breadcrumb above the listing already names the module.
    return [[ink(f"{card.source}  ", palette.accent), ink(card.code)]] * bool(card.source)


def _box(texts: Sequence[str], width: int, border: Style, first: Style, glyphs: str = "╭─╮│╰╯") -> list[Ink]:
    a, dash, b, wall, c, d = tuple(glyphs)
    inside = [
        [ink(f"{wall} ", border), ink(fitted(text, width), PLAIN if row else first), ink(f" {wall}", border)]
        for row, text in enumerate(texts)
    ]
    return [[ink(a + dash * (width + 2) + b, border)], *inside, [ink(c + dash * (width + 2) + d, border)]]


def _slot(slot: Operand, widths: tuple[int, int, int], width: int, roomy: bool, palette: Palette) -> Iterator[Ink]:
    style = {"in": palette.read, "out": palette.written}.get(slot.role, palette.of(3))
    facts = slot.facts
    head = [
        cell(slot.role, widths[0], palette.faint),
        name_cell(facts, widths[1], style, palette),
        ink(" "),
        cell(facts.shape, widths[2]),
    ]
    summary = slot.summary or ("not computed yet" if facts.life == "pending" else "")
    if not roomy:
        yield [*head, ink(f" {summary}  {slot.encoding}", palette.faint)]
        return
    yield [
        *head,
        cell(facts.dtype, 7, palette.faint),
        cell(facts.layout, 6, palette.faint),
        ink(slot.bars, palette.accent),
    ]
    indent = " " * (widths[0] + 1)
    if summary:
        yield from wrapped(indent + summary, width, palette.warning if slot.has_nan_or_inf else palette.faint)
    if slot.encoding:
        yield from wrapped(indent + slot.encoding, width, palette.faint)


def _attributes(card: OpCard, width: int, palette: Palette) -> Iterator[Ink]:
    """They flow like words, so that the many small ones of a convolution fit in a few lines."""
    pairs = [[ink(f"{name} ", palette.faint), ink(f"{words}   ")] for name, words in card.attributes]
    yield from flowed((pair for pair in pairs if width_of(pair) - 3 <= width), width)
    for pair in (pair for pair in pairs if width_of(pair) - 3 > width):
        yield from wrapped(pair[0].text + pair[1].text, width)
