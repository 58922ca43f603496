"""A tensor made ready to draw: whatever takes a pass over its elements is done once, away from the screen."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from runtime.stats import Stats, histogram, stats
from runtime.text import show_number
from runtime.value import Array, DType, Quantization, Value, is_float, show_shape

BINS = 240  # divides evenly into most widths


@dataclass(frozen=True, slots=True, eq=False)
class Snapshot:
    name: str
    value: Value
    real: Array  # quantised integers as the numbers that they stand for
    stats: Stats
    counts: Array
    saturated: float | None = None  # the share at either end of a quantised range
    first_bad: tuple[int, ...] | None = None  # where the first NaN or Inf is
    reference: Array | None = None  # what another model or a device has for it
    error: Array | None = None

    @staticmethod
    def of(name: str, value: Value, reference: Array | None = None) -> Snapshot:
        value = replace(value, data=value.array)  # decoded now, not while drawing
        real = value.real
        found = stats(real)
        snapshot = Snapshot(name, value, real, found, histogram(real, found.min, found.max, BINS))
        if value.quant and value.size:
            steps = value.quant.steps(value.array)
            # After a ReLU the lowest step is an exact zero, and nothing is lost there.
            at_ends = np.count_nonzero(((steps <= value.quant.low) | (steps >= value.quant.high)) & (real != 0))
            snapshot = replace(snapshot, saturated=float(at_ends / value.size))
        if found.nans or found.infs:
            snapshot = replace(snapshot, first_bad=_place(np.argmin(np.isfinite(real)), real))
        if reference is not None and reference.shape == real.shape:
            with np.errstate(all="ignore"):
                error = np.where(real == reference, 0, np.abs(np.subtract(real, reference, dtype=np.float64)))
            snapshot = replace(snapshot, reference=reference, error=error)
        return snapshot

    @property
    def sources(self) -> dict[str, Array]:
        """The numbers that can be shown for each element."""
        integers = None if self.real is self.value.data else self.value.array
        every = {"value": self.real, "integer": integers, "reference": self.reference, "error": self.error}
        return {name: array for name, array in every.items() if array is not None}

    def extreme(self, source: str) -> tuple[int, ...]:
        """The place of the first NaN or Inf, or else of the largest number."""
        array = self.sources.get(source, self.real)
        return self.first_bad or _place(np.argmax(array), array)

    @property
    def title(self) -> str:
        return f"{self.name}  {show_shape(self.value.shape)}  {self.value.dtype}  {self.value.layout or ''}".strip()

    @property
    def summary(self) -> str:
        units = "real " * ("integer" in self.sources)
        if 0 < self.real.size <= 4:
            return f"{units}= " + ", ".join(show_number(each, 6) for each in self.real.ravel().tolist())
        return units + self.summary_of(self.stats)

    @staticmethod
    def summary_of(found: Stats) -> str:
        if not found.count:
            return "empty"
        parts = [f"{count:,} {kind}" for count, kind in ((found.nans, "NaN"), (found.infs, "Inf")) if count]
        if found.nans + found.infs < found.count:
            parts += [f"{name} {show_number(getattr(found, name))}" for name in ("min", "max", "mean", "std")]
            parts.append(f"zeros {share(found.zeros / found.count)}")
        return "  ".join(parts)

    @property
    def details(self) -> list[str]:
        lines = [f"First NaN or Inf at {list(self.first_bad)}."] if self.first_bad is not None else []
        if self.value.quant and self.saturated is not None:
            kind = "On a grid" if is_float(self.value.dtype) else "Quantised"
            lines.append(f"{kind}: {describe_quantization(self.value.quant)}; {share(self.saturated)} saturated")
        return lines


def has_statistics(dtype: DType) -> bool:
    """Not strings, complex numbers, or values that are no arrays."""
    return dtype.kind not in "OSUTc"


def _place(position: np.intp, array: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(position, array.shape))) if array.ndim else ()


def share(fraction: float) -> str:
    """Never 0% for some, nor 100% for most."""
    return "<1%" if 0 < fraction < 0.01 else ">99%" if 0.99 < fraction < 1 else f"{fraction:.0%}"


def describe_quantization(quant: Quantization) -> str:
    def span(numbers: Array) -> str:
        return " to ".join(dict.fromkeys(show_number(each.item()) for each in (numbers.min(), numbers.max())))

    along = f" along axis {quant.axis}" if quant.scale.size > 1 else ""
    return f"scale {span(quant.scale)}{along}, zero point {span(quant.zero_point)}"


def bars(counts: Array, width: int, height: int = 1) -> list[str]:
    """A histogram in block glyphs, top row first. Heights follow the square root, and no filled bin is invisible."""
    width = max(each for each in range(1, max(width, 1) + 1) if len(counts) % each == 0)
    roots = np.sqrt(counts.reshape(width, -1).sum(1))
    eighths = np.ceil(roots / (roots.max() or 1) * 8 * height).astype(int)
    return ["".join(" ▁▂▃▄▅▆▇█"[n] for n in (eighths - 8 * row).clip(0, 8)) for row in reversed(range(height))]
