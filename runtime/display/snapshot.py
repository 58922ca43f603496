"""A tensor made ready to draw: whatever takes a pass over its elements is done once, away from the screen."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np

from runtime.display.interpretation import Interpretation
from runtime.metrics import MASK
from runtime.stats import Stats, histogram, stats
from runtime.text import show_number
from runtime.value import Array, DType, Quantization, Value, is_float, show_shape

BINS = 240  # divides evenly into most widths
MIN_MASKED = 0.01  # a smaller share of huge negative numbers is taken for outliers or overflow


@dataclass(frozen=True, slots=True)
class Mask:
    """The elements that a mask has set to -Inf or to a huge negative number, far from all the others."""

    cutoff: ClassVar[float] = MASK / 2  # A score is added to the mask, which can lift it a little.

    level: float  # the highest of them
    share: float
    rest: Stats

    @staticmethod
    def of(real: Array, found: Stats) -> Mask | None:
        if found.nans or not is_float(real.dtype) or not (found.infs or found.min <= Mask.cutoff):
            return None
        masked = real <= Mask.cutoff
        count = np.count_nonzero(masked)
        if not max(MIN_MASKED * real.size, 1) <= count < real.size:
            return None
        level, rest = float(real[masked].max()), stats(real[~masked])
        is_apart = not rest.infs and max(-rest.min, rest.max) * 10 < -level
        return Mask(level, float(count / real.size), rest) if is_apart else None

    @property
    def words(self) -> str:
        return "-Inf" if self.level == -np.inf else f"{show_number(self.level, 3)} or less"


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
    mask: Mask | None = None
    isolated: Array | None = None  # what its op computes from the reference's inputs; `error` is then of this
    interpretation: Interpretation = field(default_factory=Interpretation)

    @staticmethod
    def of(name: str, value: Value, reference: Array | None = None, isolated: Array | None = None) -> Snapshot:
        value = replace(value, data=value.array)  # decoded now, not while drawing
        real = value.real
        found = stats(real)
        if mask := Mask.of(real, found):
            counts = histogram(real[real > mask.level], mask.rest.min, mask.rest.max, BINS)
        else:
            counts = histogram(real, found.min, found.max, BINS)
        snapshot = Snapshot(name, value, real, found, counts, mask=mask)
        if value.quant and value.size:
            steps = value.quant.steps(value.array)
            # After a ReLU the lowest step is an exact zero, and nothing is lost there.
            at_ends = np.count_nonzero(((steps <= value.quant.low) | (steps >= value.quant.high)) & (real != 0))
            snapshot = replace(snapshot, saturated=float(at_ends / value.size))
        if (found.nans or found.infs) and not mask:
            snapshot = replace(snapshot, first_bad=_place(np.argmin(np.isfinite(real)), real))
        if reference is not None and reference.shape == real.shape:
            isolated = isolated if isolated is not None and isolated.shape == real.shape else None
            error = _error(real if isolated is None else isolated, reference)
            snapshot = replace(snapshot, reference=reference, error=error, isolated=isolated)
        return snapshot

    @property
    def sources(self) -> dict[str, Array]:
        """The numbers that can be shown for each element."""
        integers = None if self.real is self.value.data else self.value.array
        every = {"value": self.real, "integer": integers, "isolated": self.isolated}
        every |= {"reference": self.reference, "error": self.error}
        return {name: array for name, array in every.items() if array is not None}

    @property
    def span(self) -> tuple[float, float]:
        """The range of the histogram, which leaves out what is masked."""
        found = self.mask.rest if self.mask else self.stats
        return found.min, found.max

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
        if mask := self.mask:
            low, high, mean = map(show_number, (*self.span, mask.rest.mean))
            rest = f" The rest: min {low}  max {high}  mean {mean}" * (mask.level > -np.inf)
            lines.append(f"{share(mask.share)} is {mask.words}, like a mask.{rest}")
        if self.isolated is not None:
            lines.append("The error is the op's own: `isolated` is its result on the reference's inputs.")
        if self.value.quant and self.saturated is not None:
            kind = "On a grid" if is_float(self.value.dtype) else "Quantised"
            lines.append(f"{kind}: {describe_quantization(self.value.quant)}; {share(self.saturated)} saturated")
        return [*lines, *filter(None, [self.interpretation.note])]


def has_statistics(dtype: DType) -> bool:
    """False for strings, complex numbers, and values that are not arrays."""
    return dtype.kind not in "OSUTc"


@np.errstate(all="ignore")
def _error(real: Array, reference: Array) -> Array:
    """Two spellings of a mask, such as -1e9 and -Inf, mean the same."""
    same = real == reference
    if is_float(real.dtype):
        same |= (real <= MASK) & (reference <= MASK) & (np.minimum(real, reference) <= 1000 * MASK)
    return np.where(same, 0, np.abs(np.subtract(real, reference, dtype=np.float64)))


def _place(position: np.intp, array: Array) -> tuple[int, ...]:
    return tuple(map(int, np.unravel_index(position, array.shape))) if array.ndim else ()


def share(fraction: float) -> str:
    """A percentage that is 0% only for none, and 100% only for all."""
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
