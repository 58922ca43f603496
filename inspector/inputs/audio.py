"""A recording as a model's input: its rate and channels, and the frames that it is cut into."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from inspector.inputs.conversion import Slot
from inspector.tensor_files.reading import reading
from runtime.errors import UsageError
from runtime.files_read import FileVersion, mark_as_read
from runtime.limits import MAX_ELEMENTS
from runtime.model import Model
from runtime.text import plural
from runtime.value import Array, is_float

SUFFIXES = (".wav", ".flac")
SPEECH_RATES = (16000, 8000)  # What models with an input for the rate accept. The first is the default.
MAX_RATE = 1_000_000
MAX_UPSAMPLING = 250  # A damaged header that gives a rate of 1 Hz would turn a short file into gigabytes.
MAX_SAMPLE = 1 << 31  # Some programs store the values of 32-bit integers as floats.
FRAME_SECONDS = 0.032  # for a stream whose model leaves the length free
CONTEXT_SECONDS = 0.004  # of the frame before, which Silero VAD expects in front of each frame


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    """Frames of `length` samples, each `hop` after the one before. Silence fills the first and the last."""

    path: Path
    samples: Array  # time × channels, from -1 to 1
    rate: int
    length: int
    hop: int
    slot: Slot
    description: str

    def __len__(self) -> int:
        return -(-len(self.samples) // self.hop)

    def seconds(self, number: int) -> float:
        return number * self.hop / self.rate

    def frame(self, number: int) -> Array:
        start = number * self.hop - max(self.length - self.hop, 0)
        present = self.samples[max(start, 0) : start + self.length]
        frame = np.zeros((self.length, self.samples.shape[1]), np.float32)
        frame[max(-start, 0) :][: len(present)] = present
        axis, declared = time_axis(self.slot) or 0, self.slot.shape or (1, None)
        frame = frame if 2 in declared[axis + 1 :] else frame.T
        frame = frame.reshape([self.length if each == axis else size or 1 for each, size in enumerate(declared)])
        if self.slot.dtype is None or is_float(self.slot.dtype) or self.slot.quant:
            return frame
        return np.clip(np.rint(frame * 32768), -32768, 32767).astype(np.int16)


def is_recording(source: str) -> bool:
    return source.lower().endswith(SUFFIXES)


def rate_input(model: Model) -> int | None:
    """The input that is told the sample rate, if the model has one."""
    named = (i for i in model.inputs if re.fullmatch(r"sr|sampl(e|ing)_?rate", model.labels[i], re.IGNORECASE))
    return next(named, None)


def time_axis(slot: Slot) -> int | None:
    """The axis that samples lie along. None if the input takes something else, such as a spectrogram."""
    shape = (1, None) if slot.shape is None else slot.shape
    long = [axis for axis, size in enumerate(shape) if size is not None and size > 2]
    free = [axis for axis, size in enumerate(shape) if size is None]
    if len(long) > 1 or shape.count(2) > 1 or (long and any(free)) or 0 in shape:
        return None
    return max(long or free, default=None)


def read_recording(
    path: Path, slot: Slot, rate: int | None, hop: int | None, *, is_told_rate: bool, has_state: bool
) -> Recording:
    """`rate` and `hop` are the user's, if any. The flags describe the model, and decide the defaults."""
    axis = time_axis(slot)
    if axis is None:
        cure = "If it takes features such as a spectrogram, compute them and save them as .npy"
        raise UsageError(f"{path} is a recording, but {slot.wants}, which is not a row of samples. {cure}.")
    shape = slot.shape or (1, None)
    mark_as_read(path)
    wanted = (rate,) if rate else SPEECH_RATES if is_told_rate else ()
    samples, used, own_rate, own_channels = _decoded(path, FileVersion.of(path), wanted, 2 if 2 in shape else 1)

    usual, context = max(round(FRAME_SECONDS * used), 1), round(CONTEXT_SECONDS * used) * (is_told_rate and has_state)
    length = shape[axis] or (usual + context if has_state or hop else len(samples))
    hop = hop or (usual if length == usual + context else length)
    count = -(-len(samples) // hop)

    mixed = "" if own_channels == samples.shape[1] else " averaged into one" if own_channels > 1 else " given twice"
    resampled = f", resampled to {used:,} Hz" if used != own_rate else ""
    scale = "from -1 to 1" if slot.dtype is None or is_float(slot.dtype) or slot.quant else "as 16-bit integers"
    overlap = f", one every {hop:,}" if hop != length else ""
    assumed = [] if rate else [f"the model takes {used:,} Hz (--rate)"]
    assumed += [] if shape[axis] or count == 1 else ["a frame has this length (--shape, --hop)"]
    description = (
        f"{path.name} ({plural(own_channels, 'channel')}{mixed}, {own_rate:,} Hz{resampled}) goes into {slot.name!r} "
        f"as {plural(count, 'frame')} of {length:,} samples {scale}{overlap}."
        + (f" It is assumed that {' and that '.join(assumed)}." if assumed else "")
    )
    return Recording(path, samples, used, length, hop, slot, description)


@lru_cache(maxsize=4)  # Each frame asks for the whole recording.
def _decoded(
    path: Path, version: FileVersion | None, rates: tuple[int, ...], channels: int
) -> tuple[Array, int, int, int]:
    """The samples and their rate, which is one of `rates` if any are given, and the file's own rate and channels."""
    import soundfile

    with reading(path, ValueError), path.open("rb") as file:
        try:
            with soundfile.SoundFile(file) as sound:
                own_rate, own_channels = sound.samplerate, sound.channels
                rate = rates[0] if rates and own_rate not in rates else own_rate
                if own_rate > MAX_RATE or rate > own_rate * MAX_UPSAMPLING:
                    bound = f"over {MAX_RATE:,} Hz" if own_rate > MAX_RATE else f"too low to resample to {rate:,} Hz"
                    raise ValueError(f"it gives its rate as {own_rate:,} Hz, which is {bound}")
                if sound.frames * max(own_channels, rate / own_rate) > MAX_ELEMENTS:
                    raise ValueError(f"it would be over the limit of {MAX_ELEMENTS:,} samples")
                samples = sound.read(dtype="float32", always_2d=True)
        except soundfile.LibsndfileError as error:
            raise ValueError(f"it is not a recording that can be decoded ({error.error_string.rstrip('.')})") from error
        if not len(samples):
            raise ValueError("it holds no samples")
        if not -MAX_SAMPLE <= samples.min() <= samples.max() <= MAX_SAMPLE:
            time, channel = np.argwhere(~(abs(samples) <= MAX_SAMPLE))[0]
            raise ValueError(f"sample {time:,} is {samples[time, channel]:g}, so the recording is damaged")
        if own_channels != channels:
            samples = samples.mean(1, keepdims=True).repeat(channels, 1)
        return samples if rate == own_rate else _resampled(samples, own_rate, rate), rate, own_rate, own_channels


def _resampled(samples: Array, old: int, new: int) -> Array:
    """By cutting or padding the spectrum. Silence is appended first, so that the end does not wrap to the start."""
    period = old // math.gcd(old, new)
    padded = -(-(len(samples) + old // 10) // period) * period
    resampled = np.fft.irfft(np.fft.rfft(samples, padded, axis=0), padded * new // old, axis=0)
    return np.asarray(resampled[: -(-len(samples) * new // old)] * (new / old), np.float32)
