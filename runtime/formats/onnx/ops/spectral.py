"""Audio front ends: Fourier transforms, windows and mel filters."""

from collections.abc import Sequence
from functools import partial

from runtime.errors import ShapeError
from runtime.formats.onnx.dtypes import dtype_named
from runtime.formats.onnx.ops.table import OPS
from runtime.primitives import fourier, index, move
from runtime.primitives.core import axis_of
from runtime.primitives.elementwise import add, mul
from runtime.primitives.positions import positions
from runtime.value import Value, show_shape


@OPS.op("DFT")
def dft_by_attribute(
    x: Value, length: Value | None = None, *, axis: int = 1, inverse: int = 0, onesided: int = 0
) -> Value:
    size = x.shape[axis_of(axis, x.rank)]
    count = length.item() if length else 2 * (size - 1) if inverse and onesided else size
    return fourier.dft(x, axis, count, inverse=bool(inverse), one_sided=bool(onesided))


@OPS.op("DFT", since=20)
def dft(
    x: Value, length: Value | None = None, axis: Value | None = None, *, inverse: int = 0, onesided: int = 0
) -> Value:
    return dft_by_attribute(x, length, axis=axis.item() if axis else -2, inverse=inverse, onesided=onesided)


@OPS.op("STFT")
def stft(
    x: Value, step: Value, window: Value | None = None, length: Value | None = None, *, onesided: int = 1
) -> Value:
    x = move.unsqueeze(x, [2]) if x.rank == 2 else x  # PyTorch leaves out the last axis of a real signal
    size = length.item() if length else window.size if window else x.shape[1]
    if size > x.shape[1] or step.item() < 1:
        raise ShapeError(f"frames of {size}, {step.item()} apart, do not fit the signal {show_shape(x.shape)}")
    starts = mul(positions((x.shape[1] - size) // step.item() + 1), step.item())
    frames = index.gather(x, add(move.unsqueeze(starts, [1]), positions(size)), 1)
    frames = mul(frames, move.reshape(window, (size, 1))) if window else frames
    return fourier.dft(frames, 2, size, one_sided=bool(onesided))


def _window(coefficients: Sequence[float], size: Value, *, output_datatype: str = "FLOAT", periodic: int = 1) -> Value:
    return fourier.cosine_window(size.item(), size.item() - (not periodic), coefficients, dtype_named(output_datatype))


OPS.op("HannWindow")(partial(_window, (0.5, 0.5)))
OPS.op("BlackmanWindow")(partial(_window, (0.42, 0.5, 0.08)))
OPS.op("HammingWindow")(partial(_window, (25 / 46, 21 / 46)))


@OPS.op("HammingWindow", since=29)
def hamming_window(
    size: Value, *, alpha: float = 0.54, beta: float = 0.46, output_datatype: str = "FLOAT", periodic: int = 1
) -> Value:
    return _window((alpha, beta), size, output_datatype=output_datatype, periodic=periodic)


@OPS.op("MelWeightMatrix")
def mel_weight_matrix(
    bands: Value, length: Value, rate: Value, low: Value, high: Value, *, output_datatype: str = "FLOAT"
) -> Value:
    dtype = dtype_named(output_datatype)
    return fourier.mel_filters(bands.item(), length.item(), rate.item(), low.item(), high.item(), dtype)
