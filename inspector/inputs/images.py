"""A picture as a model's input: its size, channel order, normalisation, layout and type."""

from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from inspector.inputs.conversion import Note, Slot, cast
from inspector.tensor_files.reading import reading
from runtime.errors import UsageError
from runtime.value import Array, Layout, PartialShape, is_float

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".avif")
_CHANNELS = (1, 3, 4)


@dataclass(frozen=True, slots=True)
class Preparation:
    """The options for pictures, as typed."""

    mean: str | None = None
    std: str | None = None
    normal: str | None = None
    channels: str | None = None


def picture_axes(slot: Slot) -> str | None:
    """The slot's axes as letters, if a picture can go into it. The sizes outrank a layout that is only a default."""
    shape = slot.shape if slot.shape is not None else (None,) * 4
    orders = {4: ["NCHW", "NHWC"], 3: ["CHW", "HWC"], 2: ["HW"]}.get(len(shape), [])
    orders = orders[::-1] if slot.layout is Layout.NHWC else orders
    for allowed in (_CHANNELS, (None,)):
        for axes in orders:
            if _size(shape, axes, "C", 1) in allowed:
                return axes
    return None


def read_image(path: Path, slot: Slot, how: Preparation, note: Note) -> Array:
    axes = picture_axes(slot)
    if axes is None:
        raise UsageError(f"{path} is a picture, but {slot.wants}, which has no axis of 1, 3 or 4 channels.")
    shape = slot.shape if slot.shape is not None else (None,) * 4
    order = (how.channels or "rgb").lower()
    count = _size(shape, axes, "C", 1) or (1 if order == "gray" else 3)
    pixels, resized = _pixels(path, _size(shape, axes, "W"), _size(shape, axes, "H"), count, order)
    numbers, formula = _normalised(pixels, slot, how)
    colours = "grey" if count == 1 or order == "gray" else order.upper() + "A" * (count == 4)
    batch = _size(shape, axes, "N") or 1
    repeated = f", repeated {batch} times" if batch > 1 else ""
    note(f"{path} goes into {slot.name!r} as {colours} in {axes} order{resized}{repeated}, as {formula}.")
    spare = [axis for axis in "NHWC" if axis not in axes]
    arranged = np.repeat(numbers[None], batch, 0).transpose(["NHWC".index(axis) for axis in (*spare, *axes)])
    return cast(np.ascontiguousarray(arranged[(0,) * len(spare)]), slot, str(path), note)


def _size(shape: PartialShape, axes: str, axis: str, absent: int | None = None) -> int | None:
    return shape[axes.index(axis)] if axis in axes else absent


def _pixels(path: Path, width: int | None, height: int | None, count: int, order: str) -> tuple[Array, str]:
    """Height × width × channels as uint8, and how it was resized. A free side keeps the picture's proportions."""
    from PIL import Image, ImageOps

    damage = ValueError, SyntaxError, TypeError, RuntimeError  # each of Pillow's decoders has its own
    with reading(path, *damage, Image.DecompressionBombError), Image.open(path) as opened:
        picture = ImageOps.exif_transpose(opened)
        if picture.mode.startswith("I;16"):  # Pillow would clip these, not scale them
            picture = Image.fromarray(np.rint(np.asarray(picture) / 257).astype(np.uint8))
        if picture.mode in ("I", "F"):
            raise ValueError("its pixels have 32 bits and no known range; save them as .npy")
        picture = picture.convert("L") if order == "gray" else picture
        picture = picture.convert({1: "L", 3: "RGB", 4: "RGBA"}[count])
        zoom = width / picture.width if width else height / picture.height if height else 1
        size = width or max(round(picture.width * zoom), 1), height or max(round(picture.height * zoom), 1)
        resized = "" if size == picture.size else ", resized from {}×{} to {}×{}".format(*picture.size, *size)
        pixels = np.atleast_3d(np.asarray(picture.resize(size, Image.Resampling.BILINEAR)))
    return pixels[..., [2, 1, 0, 3][:count]] if order == "bgr" and count > 1 else pixels, resized


def _normalised(pixels: Array, slot: Slot, how: Preparation) -> tuple[Array, str]:
    count, floats = pixels.shape[-1], pixels.astype(np.float32)
    if how.std is not None and how.normal is not None:
        raise UsageError("Give --std for (pixel/255 - mean) / std, or --normal for (pixel - mean) * normal, not both.")
    mean = _constants("--mean", how.mean or "0", count)
    if how.normal is not None:
        return (floats - mean) * _constants("--normal", how.normal, count), "(pixel - mean) * normal"
    if how.std is not None:
        std = _constants("--std", how.std, count)
        if not std.all():
            raise UsageError("--std cannot be 0, since pixels are divided by it.")
        if max(mean.max(), std.min()) > 2:
            normal = ",".join(f"1/{each:g}" for each in std)
            raise UsageError(f"--mean and --std are for pixels from 0 to 1. For 0 to 255, give --normal {normal}.")
        return (floats / 255 - mean) / std, "(pixel/255 - mean) / std"
    if how.mean is not None:
        raise UsageError("--mean needs --std for (pixel/255 - mean) / std, or --normal for (pixel - mean) * normal.")
    if slot.dtype is None or is_float(slot.dtype):
        return floats / 255, "pixel/255; --mean with --std or --normal changes that"
    return (pixels.astype(np.int16) - 128, "pixel - 128") if slot.dtype == np.int8 else (pixels, "pixels from 0 to 255")


def _constants(option: str, text: str, count: int) -> Array:
    """Numbers or fractions such as 1/255, in the model's channel order."""
    try:
        words = [word.partition("/") for word in text.strip("[]() ").replace(",", " ").split()]
        numbers = [float(Fraction(float(above)) / Fraction(float(below or 1))) for above, _, below in words]
    except (ValueError, ArithmeticError):
        raise UsageError(f"{option} takes numbers such as 0.5,0.5,0.5 or 1/255, not {text!r}.") from None
    if len(numbers) not in (1, count):
        raise UsageError(f"{option} has {len(numbers)} numbers, but takes one, or one for each channel ({count}).")
    return np.array(numbers, np.float32)
