"""How far one array is from another. docs/diff.md defines each measure."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, reduce

import numpy as np

from runtime.value import Array, Value, is_float

FLOOR = 1e-6  # `error` is never divided by less
MASK = -9900.0  # Masks use -10000 and below for "never", and a score may have been added to that.
FLOAT32_ROUNDING = 4e-6  # of an element's own magnitude: some thirty units in the last place

MIN_SLICE = 4  # fewer elements do not show a scale
SLICE_MARGIN = 5  # a part of a tensor may be off by this many tolerances, measured on its own scale
MIN_SLICE_SCALE = 0.01  # of the numbers around it, for a slice that is nearly constant or mostly zero
_FLOAT32_BITS, _MIN_FRACTION_BITS = 24, 8
_SAMPLES = 4096  # elements from which the typical magnitudes are taken


@dataclass(frozen=True, slots=True)
class Measures:
    error: float  # max|a - b| / max|reference|
    absolute: float  # max|a - b|
    cosine: float
    unmasked: float  # like `error`, but without mask values, beside which any other difference would look like none
    scaled: float  # with every part of the tensor on its own scale; this one decides
    signal: float = 0.0  # the sum of the reference's squares
    noise: float = 0.0  # the sum of the differences' squares


IDENTICAL = Measures(0.0, 0.0, 1.0, 0.0, 0.0)
UNRELATED = Measures(math.inf, math.inf, math.nan, math.inf, math.inf, 0.0, math.inf)


def is_numeric(value: Value) -> bool:
    return value.data is not None and (value.dtype.kind in "biu" or is_float(value.dtype))


def is_discrete(value: Value) -> bool:
    """Indices, counts and truth values, which are either equal or wrong."""
    return value.quant is None and not is_float(value.dtype)


def is_uniform(value: Value) -> bool:
    """Whether it holds one number throughout, in enough elements for that to be no accident."""
    return value.size >= MIN_SLICE and bool(value.array.min() == value.array.max())


def numbers(value: Value) -> Array:
    """Real values, as floats that hold them exactly."""
    array = value.real
    return array if array.dtype == np.float32 else array.astype(np.float32 if array.itemsize < 4 else np.float64)


@np.errstate(all="ignore")
def measure(
    got: Array, want: Array, *, rounding: float = FLOAT32_ROUNDING, noise: float = 0.0, parts: Array | None = None
) -> Measures:
    """Compare two float arrays of one shape. A NaN or Inf must be on both sides, or the error is infinite.

    `rounding` (relative) and `noise` (absolute) are differences that the scaled error does not count. `parts` gives
    the scale of the part that each element lies in, where more is known of that than the values show.
    """
    if not got.size:
        return IDENTICAL
    gaps = np.asarray(got - want)
    np.abs(gaps, out=gaps)
    absolute, low, high = float(gaps.max()), float(want.min()), float(want.max())
    if math.isfinite(absolute) and low > MASK:
        return _measure_plain(got, want, gaps, absolute, max(-low, high), rounding, noise, parts)
    same = ~np.isfinite(want) & ((got == want) | (np.isnan(got) & np.isnan(want)))
    shown = ~(same | masked(got, want))
    if not np.isfinite(gaps).all(where=shown):
        return UNRELATED
    got_shown, want_shown, gaps_shown = (np.where(shown, each, 0) for each in (got, want, gaps))
    peak = float(np.abs(want_shown).max())
    plain = _measure_plain(got_shown, want_shown, gaps_shown, float(gaps_shown.max()), peak, rounding, noise, parts)
    absolute = float(np.nan_to_num(gaps, nan=np.inf, posinf=np.inf).max(initial=0, where=~same))
    error = absolute / max(float(np.abs(want).max(initial=0, where=np.isfinite(want))), FLOOR)
    return Measures(error, absolute, plain.cosine, plain.unmasked, plain.scaled, plain.signal, plain.noise)


def masked(got: Array, want: Array) -> Array:
    """Where both sides hold a mask, however each spells it: -Inf, the lowest float, -65504, -1e9 or -10000.

    Masks lie far below everything else. Two such values that are near each other must be equal but for rounding,
    since a large activation that is wrong looks the same.
    """
    deep = (got <= MASK) & (want <= MASK)
    if not deep.any() or deep.all():
        return np.zeros_like(deep)
    rest = float(np.abs(want).max(initial=0, where=~deep & np.isfinite(want)))
    upper, lower = np.maximum(got, want), np.minimum(got, want)
    respelt = (lower <= -65000) & (lower / 1.5 < upper)
    return np.asarray(deep & (upper < -50 * rest) & (respelt | (lower >= upper * (1 + FLOAT32_ROUNDING))))


def _measure_plain(
    got: Array,
    want: Array,
    gaps: Array,
    absolute: float,
    peak: float,
    rounding: float,
    noise: float,
    parts: Array | None,
) -> Measures:
    """Of finite arrays without masks."""
    wide = not 1e-12 < peak + absolute < 1e12  # The squares would not fit float32.
    signal = _energy(want, wide)
    if not absolute:
        return Measures(0.0, 0.0, 1.0, 0.0, 0.0, signal)
    error, squared = absolute / max(peak, FLOOR), _energy(gaps, wide)
    length, wanted_length = math.sqrt(_energy(got, wide)), math.sqrt(signal)
    # This form keeps its digits when the cosine is nearly 1.
    lengths = length * wanted_length
    cosine = 1 - (squared - (length - wanted_length) ** 2) / (2 * lengths) if lengths else 0.0
    scaled = float(scaled_errors(got, want, gaps, rounding=rounding, noise=noise, parts=parts).max())
    return Measures(error, absolute, max(-1.0, min(cosine, 1.0)), error, scaled, signal, squared)


def _energy(array: Array, wide: bool) -> float:
    flat = array.ravel("K").astype(np.float64) if wide else array.ravel("K")
    return float(flat.dot(flat))


@np.errstate(all="ignore")
def scaled_errors(
    got: Array, want: Array, gaps: Array, *, rounding: float, noise: float = 0.0, parts: Array | None = None
) -> Array:
    """Each element's error beyond rounding, divided by the scale of the part of the tensor that it lies in."""
    magnitudes, low, high, widest = np.abs(want), float(want.min()), float(want.max()), float(gaps.max())
    peak = max(-low, high) or widest
    # Sigmoid, softmax and their like are exact only to the last digits of 1, however small their result is.
    excess = gaps - (magnitudes * rounding + (noise + min(peak, 1) * rounding / 16))
    ids = _ids(got, want, magnitudes, rounding) if widest >= 1 else None
    if ids is not None:
        excess = np.where(ids, gaps, excess)
    if not (excess > 0).any():
        return np.zeros_like(gaps)
    scales, least = _local_scales(want, magnitudes, low, high), peak * 1e-30 + 1e-44
    if parts is not None:
        np.minimum(scales, parts, out=scales)
    scales *= SLICE_MARGIN
    scales.clip(least, max(peak, least), out=scales)
    if ids is not None:
        np.minimum(scales, max(1, least), out=scales, where=ids)
    excess /= scales
    return np.asarray(excess).clip(0, math.inf)


def _ids(got: Array, want: Array, magnitudes: Array, rounding: float) -> Array | None:
    """Where floats hold ids or counts, which must be equal: in the slices that are whole numbers on both sides.

    A large float has few bits for a fraction and may be whole by chance, so its slice must have enough of them in all.
    """
    whole, found = (got == np.rint(got)) & (want == np.rint(want)), None
    for axes in (None, *slice_axes(want.shape)) if whole.any() else ():
        if (slices := whole.all(axes, keepdims=True)).any():
            ids = slices & (magnitudes < 2 / rounding)
            if rounding <= FLOAT32_ROUNDING:
                bits = np.where(magnitudes > 0, _FLOAT32_BITS - np.frexp(magnitudes)[1], 0)
                ids = ids | (slices & (bits >= 0) & (bits.clip(0).sum(axes, keepdims=True) >= _MIN_FRACTION_BITS))
            found = ids if found is None else found | ids
    return found


@lru_cache(1024)
def slice_axes(shape: tuple[int, ...]) -> tuple[tuple[int, ...], ...]:
    """For each axis that cuts a tensor into slices of a useful size, the other axes."""
    cutting = (axis for axis, length in enumerate(shape) if length > 1 and math.prod(shape) >= MIN_SLICE * length)
    return tuple(tuple(other for other in range(len(shape)) if other != axis) for axis in cutting)


def _local_scales(want: Array, magnitudes: Array, low: float, high: float) -> Array:
    """The smallest of the element's own size, the tensor's range, and the ranges of the slices through the element."""
    flat = (magnitudes if low > MASK else magnitudes[want > MASK]).ravel("K")
    sample = flat[:: flat.size // _SAMPLES | 1]
    sample = sample[sample > 0]
    if not sample.size and not (sample := magnitudes[magnitudes > 0]).size:
        return np.full_like(want, np.inf)
    sample.sort()
    small, typical = sample.item(sample.size // 10), sample.item(sample.size // 2)
    scales = np.asarray(magnitudes + 10 * small)
    ranges = [_slice_ranges(lows, highs, typical) for lows, highs in _slice_extremes(want)]
    if want.size >= MIN_SLICE:
        ranges.append(np.asarray(high - low or typical, want.dtype))
    if ranges:  # The small arrays are combined first, so that few passes go over the whole tensor.
        np.minimum(scales, reduce(np.minimum, reversed(ranges)), out=scales)
    return scales


def _slice_extremes(array: Array) -> Iterator[tuple[Array, Array]]:
    """The minima and maxima of the slices along each axis.

    NumPy reduces short rows slowly, so the axis that is outermost in memory comes first, and is then reduced away.
    """
    lows = highs = array
    cuts = slice_axes(array.shape)
    if len(cuts) > 2:
        outermost, *others = sorted(cuts, key=lambda axes: sum(abs(array.strides[axis]) for axis in axes))
        yield array.min(outermost, keepdims=True), array.max(outermost, keepdims=True)
        (done,), cuts = set(range(array.ndim)) - set(outermost), tuple(others)
        lows, highs = array.min(done, keepdims=True), array.max(done, keepdims=True)
    for axes in cuts:
        yield lows.min(axes, keepdims=True), highs.max(axes, keepdims=True)


def _slice_ranges(lows: Array, highs: Array, typical: float) -> Array:
    peaks = np.maximum(-lows, highs)
    # What a ReLU leaves of a slice says nothing about the size of the sums that made it.
    floor = MIN_SLICE_SCALE * np.where(lows == 0, np.maximum(peaks, typical), peaks)
    return np.asarray(np.maximum(np.minimum(highs - lows, peaks), floor))


@np.errstate(all="ignore")
def mean_slice_error(got: Array, want: Array) -> float:
    """The relative L2 error of a typical slice, along the axis where that is largest. A slice counts as at most 1."""
    noise, signal = np.square(got - want, dtype=np.float64), np.square(want, dtype=np.float64)
    means = [0.0]
    for axes in slice_axes(want.shape):
        energies = signal.sum(axes)
        if (alive := (energies > 0) & np.isfinite(energies)).any():
            means.append(float(np.fmin(np.sqrt(noise.sum(axes)[alive] / energies[alive]), 1).mean()))
    return max(means)


def sqnr(signal: float, noise: float) -> float:
    """The ratio of signal to noise in decibels, from two sums of squares."""
    if not noise:
        return math.inf
    return 10 * math.log10(signal / noise) if 0 < signal / noise < math.inf else -math.inf


def is_class_scores(array: Array) -> bool:
    """Whether the last axis can be taken for classes or tokens: a batch or a sequence of logits or probabilities."""
    shape = [size for size in array.shape if size != 1]
    return 0 < len(shape) <= 3 and array.ndim <= 3 + (len(shape) == 1) and array.size > 0 and is_float(array.dtype)


@np.errstate(all="ignore")
def class_agreement(got: Array, want: Array) -> tuple[Array, Array]:
    """For each row of class scores: whether the top class is the same, and the KL divergence from the reference."""
    width = next(size for size in reversed((1, *want.shape)) if size != 1 or want.size == 1)
    got, want = (each.reshape(-1, width).astype(np.float64) for each in (got, want))
    are_probabilities = want.min() >= 0 and np.allclose(want.sum(1), 1, atol=0.02)

    def log_probabilities(rows: Array) -> Array:
        rows = np.log(np.maximum(rows, 1e-12)) if are_probabilities else rows - rows.max(1, keepdims=True)
        return np.asarray(rows - np.log(np.exp(rows).sum(1, keepdims=True)))

    log_p, log_q = log_probabilities(want), log_probabilities(got)
    terms = np.where(np.isneginf(log_p), 0, np.exp(log_p) * (log_p - log_q))
    return got.argmax(1) == want.argmax(1), np.nan_to_num(terms.sum(1), nan=np.inf, posinf=np.inf).clip(0)
