"""The Value pane: the numbers of the selected tensor."""

from inspector.app.panes.pane import Pane
from widgets.value import ValueView

VALUE_KEYS = (
    ("m", "Value: top classes, colour, map, numbers, all channels, or a scale for each row."),
    ("o", "Value: the colour scale: percentile, linear or log."),
    ("y x a", "Value: the axis that runs down, across, and under [ and ]."),
    ("!", "Value: go to the first NaN or Inf, or else to the largest number (of the row, in rows)."),
    ("v", "Value: real values, quantised integers, the reference, or the error against it."),
)


class ValuePane(ValueView, Pane[None]):
    """It draws the tensor under the shared cursor, so it has nothing of its own to gather."""

    NAME = "value"
