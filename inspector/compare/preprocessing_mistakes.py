"""What an app does differently when it fills the model's input: channel order, memory order, padding, scale or mean."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import permutations
from pathlib import Path

import numpy as np

from inspector.inputs.sources import RAW
from inspector.tensor_files.arrays import holds_arrays, read_arrays, read_npy
from inspector.tensor_files.reading import reading, unreadable
from inspector.tensor_files.text import read_numbers
from runtime.layout import unpacked
from runtime.metrics import measure
from runtime.text import show_number
from runtime.value import Array, Layout, Value

_RAW_TYPES = ("f4", "u1", "i1", "f2", "f8", "i4", "i8", ">f4")
SAMPLES = 4096  # pixels that a guess is tried on
RELATED = 0.3  # the residue, over the expected spread, up to which it is still the same image


@dataclass(frozen=True, slots=True, eq=False)
class _Guess:
    fixes: tuple[str, ...]
    planes: Array  # (N, C, H, W)
    order: tuple[int, ...] = ()  # where each channel was in the buffer, if the last fix has moved them

    def then(self, fix: str, planes: Array) -> "_Guess":
        return _Guess((*self.fixes, fix), planes)


@dataclass(frozen=True, slots=True)
class Correction:
    fixes: tuple[str, ...]  # what to do to the buffer, in words and in order
    error: float  # that is left, as max|a - b| / max|b|
    residue: float  # the same as a root mean square, over the expected spread

    @property
    def is_related(self) -> bool:
        return self.residue <= RELATED


Buffer = list[tuple[tuple[str, ...], Array]]  # each way to read the bytes, with the fix that it implies


def read_buffer(path: Path, name: str, expected: Value) -> Buffer:
    return list(_readings(path, name, expected))


@np.errstate(all="ignore")
def best_correction(
    buffer: Buffer, expected: Value, tolerance: float, levels: Array | None = None
) -> Correction | None:
    """The fewest fixes that bring the buffer nearest to the expected input; None if its size cannot fit.

    If the input is a normalised image, `levels` holds what black and white become in each channel, as (2, C).
    """
    last = _has_channels_last(expected)
    want = _planes(expected.array.astype(np.float64), last)
    guesses = (
        _in_channel_order(oriented, want)
        for fixes, flat in buffer
        for stored in _storages(fixes, flat, want.shape, last)
        for oriented in _orientations(stored)
    )

    def cost(guess: _Guess) -> float:
        return _residue(guess.planes, want) * 1.2 ** len(guess.fixes) + 1e-4 * len(guess.fixes)

    if (nearest := min(guesses, key=cost, default=None)) is None:
        return None
    rescaled = (_rescaled(each, want, tolerance) for each in (nearest, *_fixed_before_normalising(nearest, levels)))
    best = min(rescaled, key=lambda guess: len(guess.fixes))
    residue = _spread(best.planes - want) / (_spread(want - want.mean()) or 1e-30)
    return Correction(best.fixes, measure(best.planes, want).error, residue)


def _has_channels_last(value: Value) -> bool:
    """An ONNX model from TensorFlow takes NHWC without saying so."""
    if value.rank < 3:
        return False
    first, last = value.shape[value.rank > 3], value.shape[-1]
    return last <= 4 if (first <= 4) != (last <= 4) else value.layout is Layout.NHWC


def _planes(array: Array, last: bool) -> Array:
    if array.ndim < 3:
        return array.reshape(1, 1, 1, -1)
    array = array[None] if array.ndim == 3 else array
    array = np.moveaxis(array, -1, 1) if last else array
    return array.reshape(*array.shape[:3], -1)


def _readings(path: Path, name: str, value: Value) -> Iterator[tuple[tuple[str, ...], Array]]:
    if holds_arrays(path):
        arrays = read_arrays(path)
        if name not in arrays and len(arrays) != 1:
            raise unreadable(path, f"it has no array named {name!r}")
        yield (), arrays[name if name in arrays else next(iter(arrays))].ravel()
    elif path.suffix.lower() == ".npy":
        yield (), read_npy(path).ravel()
    elif path.suffix.lower() not in RAW:
        yield (), read_numbers(path)
    else:
        with reading(path):
            data = path.read_bytes()
        for dtype in dict.fromkeys([value.dtype, *(np.dtype(each) for each in _RAW_TYPES)]):
            if len(data) % dtype.itemsize == 0:
                kind = "big-endian " * (dtype.byteorder == ">") + dtype.name
                yield (() if dtype == value.dtype else (f"converting it from {kind}",)), np.frombuffer(data, dtype)


def _storages(fixes: tuple[str, ...], flat: Array, shape: tuple[int, ...], last: bool) -> Iterator[_Guess]:
    batch, channels, height, width = shape
    lanes, rest = divmod(flat.size, max(batch * height * width, 1))
    if rest or flat.dtype.kind not in "biuf":
        return
    guess = _Guess(fixes, flat)
    if lanes == channels:
        planar, interleaved = flat.reshape(shape), np.moveaxis(flat.reshape(batch, height, width, channels), -1, 1)
        yield _Guess(fixes, interleaved if last else planar)
        yield guess.then("reordering CHW to HWC", planar) if last else guess.then("reordering HWC to CHW", interleaved)
    if channels == 3 and lanes == 4:
        pixels = np.moveaxis(flat.reshape(batch, height, width, 4), -1, 1)
        yield guess.then("dropping the fourth channel of each pixel (alpha, or NC4HW4 padding)", pixels[:, :3])
        yield guess.then("dropping the alpha that comes first in each pixel", pixels[:, 1:])
    for pack in (4, 8, 16):
        if lanes == -(-channels // pack) * pack:
            yield guess.then(f"unpacking NC{pack}HW{pack}", unpacked(flat, shape, pack))


def _orientations(guess: _Guess) -> Iterator[_Guess]:
    planes = guess.planes
    yield guess
    if min(planes.shape[2:]) > 1:
        yield guess.then("flipping it upside down", planes[:, :, ::-1])
        yield guess.then("mirroring it", planes[..., ::-1])
        if planes.shape[2] == planes.shape[3]:
            yield guess.then("swapping height and width", planes.swapaxes(2, 3))
            yield guess.then("turning it a quarter left", np.rot90(planes, 1, (2, 3)))
            yield guess.then("turning it a quarter right", np.rot90(planes, -1, (2, 3)))


def _sampled(planes: Array) -> Array:
    """(C, samples), the same pixels of any array of this shape."""
    batch, _, height, width = planes.shape
    count = batch * height * width
    places = np.arange(count) if count <= SAMPLES else np.random.default_rng(0).integers(count, size=SAMPLES)
    image, row, column = np.unravel_index(places, (batch, height, width))
    return np.nan_to_num(planes[image, :, row, column].T.astype(np.float64), posinf=0, neginf=0)


def _spread(array: Array) -> float:
    return float(np.sqrt(np.mean(np.square(array))))


def _line(got: Array, want: Array, axis: int | None) -> tuple[Array, Array]:
    """The scale and offset that take one to the other best."""
    centred = got - got.mean(axis, keepdims=True)
    variance = np.square(centred).sum(axis, keepdims=True)
    scale = np.where(variance > 0, (centred * want).sum(axis, keepdims=True) / variance, 1)
    return scale, want.mean(axis, keepdims=True) - scale * got.mean(axis, keepdims=True)


def _residue(planes: Array, want: Array) -> float:
    """What is left once each channel has its best scale and offset, as a share of the expected spread."""
    got, wanted = _sampled(planes), _sampled(want)
    scale, offset = _line(got, wanted, 1)
    return _spread(got * scale + offset - wanted) / (_spread(wanted - wanted.mean()) or 1)


def _in_channel_order(guess: _Guess, want: Array) -> _Guess:
    channels = want.shape[1]
    if not 1 < channels <= 4:
        return guess
    got, wanted = _sampled(guess.planes), _sampled(want)

    def residue(order: tuple[int, ...]) -> float:
        scale, offset = _line(got[list(order)], wanted, 1)
        return _spread(got[list(order)] * scale + offset - wanted)

    same, *others = permutations(range(channels))
    order = min(others, key=residue)
    if residue(order) >= 0.9 * residue(same) - 1e-6 * _spread(wanted):
        return guess
    moved = [place for place, channel in enumerate(order) if place != channel]
    fix = f"swapping channels {moved[0]} and {moved[1]}" if len(moved) == 2 else f"taking the channels as {order}"
    return replace(guess.then(fix, guess.planes[:, list(order)]), order=order)


def _fixed_before_normalising(guess: _Guess, levels: Array | None) -> Iterator[_Guess]:
    """An app may have the right mean and deviation, but apply them to pixels in another order or on another scale."""
    if levels is None or (levels[0] == levels[1]).any():
        return
    black, white = levels.astype(np.float64)[..., None, None]
    pixels = guess.planes - black
    if order := list(guess.order):
        pixels = (guess.planes - black[order]) / (white - black)[order] * (white - black)
        guess = _Guess((*guess.fixes[:-1], f"{guess.fixes[-1]} before normalising"), pixels + black)
        yield guess
    yield guess.then("dividing the pixels by 255 before normalising", pixels / 255 + black)
    yield guess.then("multiplying the pixels by 255 before normalising", pixels * 255 + black)


def _rescaled(guess: _Guess, want: Array, tolerance: float) -> _Guess:
    """By the simplest rule that does about as well as a scale and offset for each channel."""
    got, wanted = _sampled(guess.planes), _sampled(want)
    factor = np.array((got * wanted).sum() / (np.square(got).sum() or 1))
    rules: list[tuple[Array | float, Array | float]] = [(1.0, 0.0), (1 / 255, 0.0), (255.0, 0.0), (factor, 0.0)]
    rules += [(1.0, (wanted - got).mean(1, keepdims=True)), _line(got, wanted, None), _line(got, wanted, 1)]
    residues = [_spread(got * scale + offset - wanted) for scale, offset in rules]
    enough = 1.3 * residues[-1] + tolerance / 4 * _spread(wanted)
    scale, offset = next((rule for rule, residue in zip(rules, residues, strict=True) if residue <= enough), rules[0])
    scale, offset = (np.reshape(each, (-1, 1, 1)) for each in (scale, offset))
    guess = _Guess(guess.fixes, guess.planes.astype(np.float64))
    if offset.any():
        guess = guess.then(f"subtracting {_listed(-offset / scale)}", guess.planes + offset / scale)
    if (scale != 1).any():
        whole = np.allclose(scale, np.rint(scale), rtol=1e-4, atol=0)
        fix = f"multiplying by {_listed(scale)}" if whole else f"dividing by {_listed(1 / scale)}"
        guess = guess.then(fix, guess.planes * scale)
    return guess


def _listed(numbers: Array) -> str:
    numbers = np.where(np.abs(numbers) < 1e-6 * np.abs(numbers).max(), 0, numbers)  # The fit leaves noise in a zero.
    shown = [show_number(each, 5) for each in numbers.ravel().tolist()]
    return shown[0] if len(set(shown)) == 1 else ", ".join(shown[:4]) + ", …" * (len(shown) > 4)
