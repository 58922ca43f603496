"""Fourier transforms and the tables that go with them. The last axis holds a real part, or a real and an imaginary."""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from runtime.errors import ShapeError
from runtime.primitives import create, move
from runtime.primitives.core import Kind, axis_of, derive, replaced, widened
from runtime.primitives.elementwise import add, mul, pointwise
from runtime.primitives.index import gather
from runtime.value import Array, DType, Value, show_shape

_PARTS: dict[str, Callable[[Array], Array]] = {"real": np.real, "imag": np.imag, "complex_abs": np.abs}


def dft(x: Value, axis: int, length: int, *, inverse: bool = False, one_sided: bool = False) -> Value:
    """The signal is cut or padded to `length`. A `one_sided` spectrum is the half that a real signal needs."""
    axis = axis_of(axis, x.rank)
    if axis == x.rank - 1 or x.shape[-1] not in (1, 2) or length < 1:
        raise ShapeError(f"axis {axis} of {show_shape(x.shape)} does not fit a transform of length {length}")
    size = length // 2 + 1 if one_sided and not inverse else length
    shape = (*replaced(x.shape, axis, size)[:-1], 1 if one_sided and inverse else 2)

    def kernel() -> Array:
        signal = widened(x.array) @ np.array([1, 1j], np.complex64)[: x.shape[-1]]
        if inverse and one_sided:
            return np.fft.irfft(signal, length, axis)[..., None]
        result = (np.fft.ifft if inverse else np.fft.fft)(signal, length, axis).take(np.arange(size), axis)
        return np.stack([result.real, result.imag], -1)

    return derive(
        "dft", Kind.OTHER, (x,), shape, x.dtype, kernel, flops=int(2.5 * math.prod(shape) * math.log2(length))
    )


def stft(signal: Value, size: int, step: int, window: Value | None, *, one_sided: bool) -> Value:
    """(batch, frames, bins, 2) from (batch, samples, 1 or 2)."""
    if size > signal.shape[1] or step < 1:
        raise ShapeError(f"frames of {size}, {step} apart, do not fit the signal {show_shape(signal.shape)}")
    starts = move.unsqueeze(create.arange(0, signal.shape[1] - size + 1, step, np.int64), [1])
    frames = gather(signal, add(starts, create.arange(0, size, 1, np.int64)), 1)
    return dft(mul(frames, move.reshape(window, (size, 1))) if window else frames, 2, size, one_sided=one_sided)


def complex_part(name: str, x: Value, dtype: DType) -> Value:
    """For a tensor of a complex type, which has no such last axis."""
    return pointwise(name, (x,), dtype, _PARTS[name])


def cosine_window(size: int, period: int, coefficients: Sequence[float], dtype: DTypeLike) -> Value:
    """a0 - a1 cos(t) + a2 cos(2t) - ..., where t goes once around in `period` places."""

    def kernel() -> Array:
        angles = np.arange(size) * (2 * np.pi) / period
        return np.asarray(sum((-1) ** k * a * np.cos(k * angles) for k, a in enumerate(coefficients)))

    return derive("cosine_window", Kind.CREATE, (), (size,), np.dtype(dtype), kernel)


def mel_filters(bands: int, length: int, rate: float, low: float, high: float, dtype: DTypeLike) -> Value:
    """Triangles over a one-sided spectrum, even on the mel scale, with their corners rounded down to whole bins."""

    def kernel() -> Array:
        hertz = 700 * np.expm1(np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2, endpoint=False))
        corners, bins = (length + 1) * hertz // rate, np.arange(length // 2 + 1)[:, None]
        left, peak, right = corners[:-2], corners[1:-1], corners[2:]
        slopes = np.where(bins < peak, (bins - left) / (peak - left), (right - bins) / (right - peak))
        return np.where(bins == peak, 1, slopes.clip(0))

    return derive("mel_filters", Kind.CREATE, (), (length // 2 + 1, bands), np.dtype(dtype), kernel)
