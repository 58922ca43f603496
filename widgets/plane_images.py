"""A tensor's planes as heat maps, or three of them as an image in colour."""

from dataclasses import dataclass

import numpy as np

from runtime.value import Array
from widgets import heat
from widgets.plane import Plane
from widgets.styled_text import Ink, beside, flowed, ink
from widgets.value_context import ValueContext

MIN_MAP_WIDTH = 24  # so that the legend fits


@dataclass(frozen=True, slots=True)
class DrawnMap:
    lines: list[Ink]
    legend: list[Ink]  # for a single map, to go under it and whatever lies beside it
    top: int  # the line on which the first map begins
    size: tuple[int, int]  # its pixels down and across


def plane_maps(context: ValueContext, sources: list[str], width: int, height: int, *, colour: bool = False) -> DrawnMap:
    """The plane in view from each source, side by side, with the cursor and a legend."""
    plane, palette, titled = context.plane, context.palette, len(sources) > 1
    shape, each = plane.cut(context.array).shape, (width + 2) // len(sources) - 2
    size = heat.fit(shape, each, height - titled - (2 if titled and each < 56 else 1))
    row, column = plane.place[0] * size[0] // shape[0] // 2, plane.place[1] * size[1] // shape[1]

    def drawn(source: str) -> tuple[list[Ink], list[Ink]]:
        draw, words = _colour_image if colour else _heat_map, _without_cursor(plane, colour)
        lines, legend = context.remembered((draw, source, words, size), lambda: draw(context, plane, source, size))
        return heat.marked(lines, row, column), legend

    def block(source: str) -> list[Ink]:
        lines, legend = drawn(source)
        return [
            [ink(source, palette.read if source == context.source else palette.faint)],
            *lines,
            *flowed(legend, each),
        ]

    if titled:
        return DrawnMap(beside([block(source) for source in sources]), [], 1, size)
    lines, legend = drawn(sources[0])
    return DrawnMap(lines, [[segment for part in legend for segment in part]], 0, size)


def channel_maps(context: ValueContext, width: int, height: int) -> list[Ink]:
    """The planes around the one in view, each on its own scale."""
    plane, palette = context.plane, context.palette
    count, current = plane.length(plane.pages), plane.position(plane.pages)
    room = (width, height - 1) if count == 1 else (min(width, 32), min(height, 9) - 1)
    size = heat.fit(plane.cut(context.array).shape, *room)
    across, down = max((width + 1) // (max(size[1], 4) + 1), 1), max(height // ((size[0] + 1) // 2 + 1), 1)
    first = current // (across * down) * (across * down)

    def tile(page: int) -> list[Ink]:
        moved = plane.placed(plane.pages, page)
        key = (_heat_map, context.source, _without_cursor(moved), size)
        lines, _ = context.remembered(key, lambda: _heat_map(context, moved, context.source, size))
        label = f"{'▸' * (page == current)}{page}".ljust(4) * (count > 1)
        return [[ink(label, palette.heading if page == current else palette.faint)], *lines]

    tiles = [tile(page) for page in range(first, min(first + across * down, count))]
    return [line for start in range(0, len(tiles), across) for line in beside(tiles[start : start + across], 1)]


def shows_colour(context: ValueContext) -> bool:
    return context.plane.pages is not None and context.plane.pages == context.snapshot.interpretation.colour_axis


def _without_cursor(plane: Plane, colour: bool = False) -> tuple[str, ...]:
    return tuple((plane.placed(plane.pages, 0) if colour else plane).words)


def _pixels(context: ValueContext, plane: Plane, source: str, size: tuple[int, int]) -> Array:
    snapshot = context.snapshot
    every, mask = snapshot.first_bad is not None, context.mask_level(source)
    return heat.resampled(plane.cut(snapshot.sources[source]), size, every=every, mask=mask)


def _heat_map(context: ValueContext, plane: Plane, source: str, size: tuple[int, int]) -> tuple[list[Ink], list[Ink]]:
    """The map, and the parts of its legend."""
    faint, masked = context.palette.faint, context.mask_level(source) is not None
    pixels = {name: _pixels(context, plane, name, size) for name in context.on_one_scale(source)}
    # The largest errors are what the user is looking for, so they are never clipped.
    kind = heat.ScaleKind.LINEAR if (source, context.scale) == ("error", heat.ScaleKind.PERCENTILE) else context.scale
    scale = heat.Scale.of(np.stack(list(pixels.values())), kind)
    is_averaged = size[0] < plane.length(plane.rows) or size[1] < plane.length(plane.columns)
    legend = [[*scale.legend(faint), ink(" ")], [ink(f"{kind}{', averaged' * is_averaged} ", faint)]]
    legend += [[heat.mask_swatch(), ink(" masked", faint)]] * masked
    return heat.heat_map(pixels[source], scale, masked=masked), legend


def _colour_image(
    context: ValueContext, plane: Plane, source: str, size: tuple[int, int]
) -> tuple[list[Ink], list[Ink]]:
    """The three channels share one range. With one each, the image would lose its tint."""
    is_bgr = context.snapshot.interpretation.is_bgr
    planes = [plane.placed(plane.pages, channel) for channel in ((2, 1, 0) if is_bgr else (0, 1, 2))]
    pixels = {
        name: np.stack([_pixels(context, each, name, size) for each in planes]) for name in context.on_one_scale(source)
    }
    scale = heat.Scale.of(np.stack(list(pixels.values())), context.scale, centred=False)
    low, high = scale.ends
    words = (f"as {'BGR' if is_bgr else 'RGB'}, ", f"black {low}, ", f"white {high}")
    return heat.colour_image(pixels[source], scale), [[ink(each, context.palette.faint)] for each in words]
