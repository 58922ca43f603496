"""How much of a quantised tensor's range each channel uses."""

import numpy as np

from inspector.report import Block, Report, Row, Table
from runtime.errors import UsageError
from runtime.layout import channels_first
from runtime.model import Model
from runtime.text import Line, plural, show_number
from runtime.value import Array, Value, show_shape

BAR = 24
FEW_LEVELS = 16


def clipped(value: Value) -> Array:
    """Where a quantised tensor is at an end of its range. Zero does not count, since a ReLU puts many values there."""
    quant = value.quant
    assert quant is not None
    steps = quant.steps(value.array)
    return np.asarray(((steps >= quant.high) | (steps <= quant.low)) & (steps != quant.aligned(value.rank)[1]))


def _by_channel(array: Array, value: Value) -> Array:
    """(channels, elements). A sequence or matrix has its channels last."""
    if value.quant and value.quant.scale.size > 1:
        array = np.moveaxis(array, value.quant.axis, 0)
    elif value.rank >= 4:
        array = channels_first(array, value.layout).swapaxes(0, 1)
    else:
        array = np.moveaxis(array, -1, 0) if value.rank > 1 else array.reshape(1, -1)
    return array.reshape(len(array), -1)


def channels_report(
    model: Model, tensor: int, value: Value, reference: Array | None = None, rows: int | None = None
) -> Report:
    """With `reference`, the ranges are of those unrounded values. `rows` keeps only the widest and narrowest."""
    name, quant = model.labels[tensor], value.quant
    if value.data is None or not value.size or value.dtype.kind in "OSUc":
        raise UsageError(f"{name!r} holds no numbers.")
    with np.errstate(invalid="ignore"):  # a signalling NaN
        real = _by_channel(value.real if reference is None else reference, value).astype(np.float64)
        finite = np.ma.masked_invalid(real)
        low, high = finite.min(1).filled(0), finite.max(1).filled(0)
    columns: dict[str, Array] = {"channel": np.arange(len(real)), "min": low, "max": high}
    blocks: list[Block] = [Line(f"Channels of {name!r}, {show_shape(value.shape)}", "heading")]
    if left_out := real.size - finite.count():
        text = f"NaN and Inf are left out: {left_out:,} of the values. A channel with nothing else shows 0."
        blocks.append(Line(text, "warning"))
    start, end = np.full_like(low, low.min()), np.full_like(low, high.max())
    if quant and (useless := quant.scale[~(np.isfinite(quant.scale) & (quant.scale > 0))]).size:
        blocks.append(Line(f"It has the scale {useless[0]:g}, so its levels mean nothing.", "warning"))
        quant = None
    if quant:
        start, end = (
            (limit - quant.zero_point) * quant.scale + np.zeros_like(low) for limit in (quant.low, quant.high)
        )
        levels = np.rint(high.clip(start, end) / quant.scale) - np.rint(low.clip(start, end) / quant.scale) + 1
        columns |= {"levels": levels.astype(int), "saturated": _by_channel(clipped(value), value).mean(1)}
        blocks += _verdict(value, columns)

    def row(channel: int) -> Row:
        first, last, *ends = (each[channel] / 2 for each in (start, end, low, high))  # halved, no difference overflows
        left, right = (min(int((each.clip(first, last) - first) / (last - first or 1) * BAR), BAR - 1) for each in ends)
        use = [str(columns["levels"][channel]), f"{columns['saturated'][channel]:.1%}"] if quant else []
        bar = "·" * left + "█" * (right - left + 1) + "·" * (BAR - 1 - right)
        limits = (show_number(end[channel] + 0.0, 3) for end in (low, high))  # Adding zero turns -0 into 0.
        return Row([str(channel), *limits, *use, bar])

    shown = columns["channel"]
    if rows and len(shown) > rows // 2:
        widest = np.argsort(low - high, kind="stable")
        shown = np.concatenate([widest[: rows // 4], widest[-(rows // 4) :]])
    blocks.append(Table([*(f">{title}" for title in columns), "range"], [row(each) for each in shown.tolist()]))
    if len(shown) < len(real):
        blocks.append(Line(f"The widest and narrowest of {len(real):,} channels.", "note"))
    entries = [dict(zip(columns, each, strict=True)) for each in zip(*columns.values(), strict=True)]
    return Report(blocks, {"tensor": name, "scale": value.quant and value.quant.scale, "channels": entries})


def _verdict(value: Value, columns: dict[str, Array]) -> list[Block]:
    quant = value.quant
    assert quant is not None
    levels, available = columns["levels"], quant.high - quant.low + 1
    scale = f"One scale, {quant.scale[0]:.4g}," if quant.scale.size == 1 else "A scale for each channel"
    share = f"{columns['saturated'].mean():.1%} of the values are saturated"
    blocks: list[Block] = [
        f"{scale} gives {available:,} levels; the median channel uses {np.median(levels):g}. {share}."
    ]
    if quant.scale.size == 1 and (starved := int((levels < FEW_LEVELS).sum())) > len(levels) / 2:
        widest = int(levels.argmax())
        cause = (
            f"Channel {widest} sets the scale, with {levels[widest]} levels"
            if levels[widest] > available / 4
            else "The scale is far wider than this input needs, as after an outlier in calibration"
        )
        blocks.append(Line(f"{cause}; it leaves {plural(starved, 'channel')} under {FEW_LEVELS} levels.", "warning"))
    return blocks
