"""The colours of the screen, for dark themes and for light ones."""

from dataclasses import dataclass

from rich.color import Color, blend_rgb
from rich.color_triplet import ColorTriplet
from rich.style import Style
from textual.widget import Widget

_COOL, _WARM, _HOT = ColorTriplet(30, 70, 90), ColorTriplet(140, 110, 20), ColorTriplet(200, 40, 40)
_BLENDS = [blend_rgb(low, high, step / 4) for low, high in ((_COOL, _WARM), (_WARM, _HOT)) for step in range(4)]
_SHADES = [Style(color="#ffffff", bgcolor=Color.from_triplet(blend)) for blend in (*_BLENDS, _HOT)]


@dataclass(frozen=True, slots=True, eq=False)
class Palette:
    series: tuple[Style, ...]  # lanes and regions
    faint: Style
    accent: Style
    heading: Style
    warning: Style
    read: Style  # an input of the selected op
    written: Style
    cursor: Style
    resting_cursor: Style  # in a pane that has no focus

    def of(self, number: int) -> Style:
        return self.series[number % len(self.series)]


def _palette(series: str, faint: str, warning: str, cursor: str, resting: str) -> Palette:
    colours = tuple(Style(color=colour) for colour in series.split())
    bold = Style(bold=True)
    return Palette(
        colours,
        Style(color=faint),
        colours[0],
        colours[0] + bold,
        Style(color=warning) + bold,
        colours[1] + bold,
        colours[2] + bold,
        Style(bgcolor=cursor),
        Style(bgcolor=resting),
    )


DARK = _palette(
    "#5fafff #ffaf5f #5fd787 #d787ff #5fd7d7 #ff87af #d7d75f #afafff", "#8a8a8a", "#ff6b6b", "#264f78", "#303030"
)
LIGHT = _palette(
    "#005fd7 #af5f00 #00752f #8700af #007a7a #d7005f #6b6b00 #5f5fd7", "#6c6c6c", "#d70000", "#afd7ff", "#c6c6c6"
)


def palette_of(widget: Widget) -> Palette:
    return DARK if widget.app.current_theme.dark else LIGHT


def shade(level: float) -> Style:
    """A background from cool at 0 to hot at 1, for either theme."""
    return _SHADES[round(level * (len(_SHADES) - 1))]
