"""The Raster pane: source and destination coloured by region, next to the values; then the regions and the path."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from rich.color import Color, blend_rgb
from rich.color_triplet import ColorTriplet
from rich.segment import Segment
from rich.style import Style

from runtime.plan.region import Region
from runtime.text import Line, fitted
from runtime.value import Array, show_shape
from widgets import heat
from widgets.columns import cell
from widgets.page import PageLine, report_lines
from widgets.palette import Palette
from widgets.styled_text import PLAIN, Ink, beside, ink, wrapped

SHADES = 4


@dataclass(frozen=True, slots=True, eq=False)
class Coverage:
    """A tensor as a matrix, a row for each channel, with the region that touches each element."""

    name: str
    form: str
    region: Array  # -1 where none does
    shade: Array  # how far through its region the element comes, from 0 to SHADES - 1


@dataclass(frozen=True, slots=True, eq=False)
class RasterCard:
    heading: str
    regions: Sequence[Region]
    origins: Sequence[str]  # the name of each region's origin
    done: int | None  # regions copied so far, while stepping through them
    sources: Sequence[Coverage]
    destination: Coverage | None  # None for a raster too large to draw
    values: Array | None
    report: Sequence[Line]


def raster_page(cards: Sequence[RasterCard], width: int, height: int, palette: Palette) -> list[PageLine]:
    page: list[PageLine] = []
    for card in cards:
        listed = min(len(card.regions), 8 if height > 20 else 2)
        lines = wrapped(card.heading, width, palette.heading)
        lines += _diagram(card, width, min(max(height - listed - len(lines) - 3, 3), 12), palette)
        lines += _regions(card, listed, palette)
        page += [*map(PageLine, lines), *report_lines(card.report, width, palette), PageLine([])]
    return page


def _diagram(card: RasterCard, width: int, rows: int, palette: Palette) -> list[Ink]:
    if card.destination is None:
        return [[ink("It is too large to draw.", palette.faint)]]
    each = min((width - 3) // (len(card.sources) + 1 + (card.values is not None)) - 1, 32)
    if each < 2:
        return [[ink("The pane is too narrow to draw it.", palette.faint)]]
    done = len(card.regions) if card.done is None else card.done

    def titled(name: str, form: str, body: list[Ink]) -> list[Ink]:
        return [[ink(fitted(name, each))], [ink(fitted(form, each), palette.faint)], *body]

    def block(part: Coverage, upto: int) -> list[Ink]:
        at = _sampled(part.region.shape, rows, each)
        return titled(
            part.name,
            part.form,
            _coloured(np.where(part.region[at] < upto, part.region[at], -1), part.shade[at], rows, palette),
        )

    blocks = [
        *(block(part, done) for part in card.sources),
        [[], [], [ink("→", palette.heading)]],
        block(card.destination, done),
    ]
    if card.values is not None:
        at = _sampled(card.values.shape, rows, each)
        pixels, blank = card.values[at].astype(float), card.destination.region[at] >= done
        scale = heat.Scale.of(pixels)
        if len(pixels) <= rows:
            pixels, blank = pixels.repeat(2, 0), blank.repeat(2, 0)
        blocks.append(
            titled(
                "values",
                "",
                heat.heat_map(np.where(blank, 0, pixels), scale, blank=blank),
            )
        )
    return beside(blocks, 1)


def _sampled(shape: tuple[int, ...], rows: int, width: int) -> tuple[Array, ...]:
    """Neighbours are taken in pairs, since an even stride would hide the interleaving that rasters so often do."""

    def along(length: int, room: int) -> Array:
        if length <= room:
            return np.arange(length)
        starts = np.linspace(0, length - 2, max(room // 2, 1)).astype(int)
        return np.stack([starts - starts % 2, starts - starts % 2 + 1], 1).ravel()

    columns = along(shape[1], width)
    return np.ix_(along(shape[0], 2 * rows), columns.repeat(min(max(width // len(columns), 1), 3)))


def _coloured(region: Array, shade: Array, rows: int, palette: Palette) -> list[Ink]:
    """With a line to each row there is room for the regions' numbers; otherwise two rows share a line."""
    pixels = [list(zip(*pair, strict=True)) for pair in zip(region.tolist(), shade.tolist(), strict=True)]
    if len(pixels) <= rows:
        return [[_numbered(palette, *pixel) for pixel in row] for row in pixels]
    pixels += [[(-1, 0)] * region.shape[1]] * (len(pixels) % 2)
    pairs = zip(pixels[::2], pixels[1::2], strict=True)
    return [[_halves(palette, top, bottom) for top, bottom in zip(*pair, strict=True)] for pair in pairs]


@cache
def _colour(palette: Palette, region: int, shade: int) -> Color | None:
    colour = palette.of(region).color
    if region < 0 or colour is None:
        return palette.resting_cursor.bgcolor
    return Color.from_triplet(
        blend_rgb(colour.get_truecolor(), ColorTriplet(128, 128, 128), 0.45 * (1 - shade / (SHADES - 1)))
    )


@cache
def _numbered(palette: Palette, region: int, shade: int) -> Segment:
    look = Style(color=palette.resting_cursor.bgcolor, bgcolor=_colour(palette, region, shade))
    return Segment("·", palette.faint) if region < 0 else Segment(str(region % 10), look)


def _halves(palette: Palette, top: tuple[int, int], bottom: tuple[int, int]) -> Segment:
    return Segment("▀", Style(color=_colour(palette, *top), bgcolor=_colour(palette, *bottom)))


def _regions(card: RasterCard, listed: int, palette: Palette) -> Iterator[Ink]:
    start = max((card.done or 0) - listed, 0)
    rows = [
        (number, card.origins[number], show_shape(region.size), f"{region.src} → {region.dst}")
        for number, region in enumerate(card.regions[start : start + listed], start)
    ]
    names = min(max((len(row[1]) for row in rows), default=0), 20)
    sizes = max((len(row[2]) for row in rows), default=0)
    for number, origin, size, views in rows:
        style = palette.faint if card.done is not None and number >= card.done else PLAIN
        mark = "▶" if number + 1 == card.done else " "
        yield [
            ink(f"{mark}█ {number} ", palette.of(number)),
            cell(origin, names, style),
            cell(size, sizes, style),
            ink(views, style),
        ]
    if len(card.regions) > listed:
        yield [ink(f"    of {len(card.regions):,} regions", palette.faint)]
