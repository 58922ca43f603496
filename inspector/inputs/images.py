"""An image as a model's input: its size, channel order, normalisation, layout and type."""

from __future__ import annotations

import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from inspector.inputs.conversion import Note, Slot, cast
from inspector.tensor_files.reading import reading
from runtime.errors import UsageError
from runtime.value import Array, Layout, PartialShape, is_float

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".tif", ".tiff", ".ppm", ".pgm", ".avif")
FITS = ("stretch", "letterbox", "crop")
LETTERBOX_GREY = 114  # as YOLO models are trained
_CHANNELS = (1, 3, 4)


@dataclass(frozen=True, slots=True)
class Fit:
    """How an image gets the proportions of the input."""

    method: str = "stretch"
    pad: int = LETTERBOX_GREY  # from 0 to 255
    centred: bool = True  # A letterboxed image lies in the middle, or else in the top left corner.
    kept: float = 1.0  # the share of the shorter side that a crop keeps


@dataclass(frozen=True, slots=True)
class Preparation:
    """The options for images. The constants are as they were typed."""

    mean: str | None = None
    std: str | None = None
    normal: str | None = None
    channels: str | None = None
    fit: Fit | None = None


def image_axes(slot: Slot) -> str | None:
    """The slot's axes as letters, if an image can go into it. The sizes outrank a layout that is only a default."""
    shape = slot.shape if slot.shape is not None else (None,) * 4
    orders = {4: ["NCHW", "NHWC"], 3: ["CHW", "HWC"], 2: ["HW"]}.get(len(shape), [])
    orders = orders[::-1] if slot.layout is Layout.NHWC else orders
    for allowed in (_CHANNELS, (None,)):
        for axes in orders:
            if _size(shape, axes, "C", 1) in allowed:
                return axes
    return None


def read_image(path: Path, slot: Slot, how: Preparation, note: Note) -> Array:
    axes = image_axes(slot)
    if axes is None:
        raise UsageError(f"{path} is an image, but {slot.wants}, which has no axis of 1, 3 or 4 channels.")
    shape = slot.shape if slot.shape is not None else (None,) * 4
    order = (how.channels or "rgb").lower()
    count = _size(shape, axes, "C", 1) or (1 if order == "gray" else 3)
    image = _opened(path, count, order)
    white = 65535 if image.mode == "F" else 255
    width, height = _size(shape, axes, "W"), _size(shape, axes, "H")
    zoom = width / image.width if width else height / image.height if height else 1  # for a free side
    size = width or max(round(image.width * zoom), 1), height or max(round(image.height * zoom), 1)
    pixels, resized = _fitted(image, size, how.fit, white)
    if not width and not height and not resized:
        resized = f", at its own size of {image.width}×{image.height} (--shape can resize it)"
    if white > 255:
        pixels = np.dstack([np.rint(pixels)] * min(count, 3) + [np.full_like(pixels, white)] * (count == 4))
    pixels = pixels[..., [2, 1, 0, 3][:count]] if order == "bgr" and count > 1 else pixels
    numbers, formula = _normalised(pixels, white, slot, how)
    colours = "grey" if count == 1 or order == "gray" or white > 255 else order.upper() + "A" * (count == 4)
    batch = _size(shape, axes, "N") or 1
    repeated = f", repeated {batch} times" if batch > 1 else ""
    depth = "16-bit " * (white > 255)
    note(f"{path.name} goes into {slot.name!r} as {depth}{colours} in {axes} order{resized}{repeated}, as {formula}.")
    spare = [axis for axis in "NHWC" if axis not in axes]
    arranged = np.repeat(numbers[None], batch, 0).transpose(["NHWC".index(axis) for axis in (*spare, *axes)])
    return cast(np.ascontiguousarray(arranged[(0,) * len(spare)]), slot, str(path), note)


def black_and_white(slot: Slot, how: Preparation) -> Array:
    """What a black and a white pixel become in each channel of an input that takes an image, as (2, C)."""
    count = _size(slot.shape or (), image_axes(slot) or "", "C", 1) or 1
    return _normalised(np.array([[0] * count, [255] * count]), 255, slot, how)[0]


def _size(shape: PartialShape, axes: str, axis: str, absent: int | None = None) -> int | None:
    return shape[axes.index(axis)] if axis in axes else absent


def _opened(path: Path, count: int, order: str) -> Image:
    """The image turned upright, with `count` channels of 8 bits, or one channel of floats if it has 16 bits."""
    from PIL import Image, ImageOps

    damage = ValueError, SyntaxError, TypeError, RuntimeError  # each of Pillow's decoders has its own
    with reading(path, *damage, Image.DecompressionBombError), Image.open(path) as opened:
        is_deep_grey = opened.mode.startswith("I;16") or (opened.mode, opened.format) == ("I", "PPM")
        if not is_deep_grey and opened.mode in ("I", "F"):
            raise ValueError("its pixels have 32 bits and no known range; save them as .npy")
        if not is_deep_grey and _has_16_bit_colour(opened):
            raise ValueError("its colours have 16 bits, of which only 8 can be read; save it with 8 bits, or as .npy")
        image = ImageOps.exif_transpose(opened)
        if is_deep_grey:
            return Image.fromarray(np.asarray(image, np.float32))
        return (image.convert("L") if order == "gray" else image).convert({1: "L", 3: "RGB", 4: "RGBA"}[count])


def _has_16_bit_colour(image: ImageFile) -> bool:
    """Pillow opens such a file as 8 bits, so the depth shows only in the raw mode that it gives its decoder."""
    if image.format == "PPM":
        return any(isinstance(args, tuple) and args[-1] in range(256, 1 << 16) for *_, args in image.tile)
    return any(re.search(r";16[BLN]", str(args)) for *_, args in image.tile)


def _fitted(image: Image, size: tuple[int, int], chosen: Fit | None, white: int) -> tuple[Array, str]:
    """The pixels as height × width × channels, and words on how they were resized."""
    from PIL.Image import Resampling

    fit, (width, height) = chosen or Fit(), size
    zooms = width / image.width, height / image.height
    zoom = min(zooms) if fit.method == "letterbox" else max(zooms) / fit.kept
    scaled = max(round(image.width * zoom), 1), max(round(image.height * zoom), 1)
    change = "from {}×{} to {}×{}".format(*image.size, *size)
    if fit.method == "stretch" or scaled == size:
        advice = "" if chosen else " (--fit can letterbox or crop it)"
        words = (
            "" if size == image.size else f", resized {change}" if scaled == size else f", stretched {change}{advice}"
        )
        return np.atleast_3d(np.asarray(image.resize(size, Resampling.BILINEAR))), words
    if fit.method == "crop":
        left, top = round((scaled[0] - width) / 2), round((scaled[1] - height) / 2)
        across, down = image.width / scaled[0], image.height / scaled[1]
        box = (
            left * across,
            top * down,
            min((left + width) * across, image.width),
            min((top + height) * down, image.height),
        )
        return np.atleast_3d(np.asarray(image.resize(size, Resampling.BILINEAR, box))), f", centre-cropped {change}"
    inner = np.atleast_3d(np.asarray(image.resize(scaled, Resampling.BILINEAR)))
    left, top = ((width - scaled[0]) // 2, (height - scaled[1]) // 2) if fit.centred else (0, 0)
    pixels = np.full((height, width, inner.shape[2]), fit.pad * white // 255, inner.dtype)
    pixels[..., 3:] = 255
    pixels[top : top + scaled[1], left : left + scaled[0]] = inner
    return pixels, f", letterboxed {change} with padding of {fit.pad}"


def _normalised(pixels: Array, white: int, slot: Slot, how: Preparation) -> tuple[Array, str]:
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
            raise UsageError(f"--mean and --std are for pixels from 0 to 1. For 0 to {white}, give --normal {normal}.")
        return (floats / white - mean) / std, f"(pixel/{white} - mean) / std"
    if how.mean is not None:
        raise UsageError("--mean needs --std for (pixel/255 - mean) / std, or --normal for (pixel - mean) * normal.")
    if slot.dtype is None or is_float(slot.dtype):
        return floats / white, f"pixel/{white}; --mean with --std or --normal changes that"
    integers, words = pixels.astype(np.int32), "pixel"
    if white > 255 and slot.dtype.itemsize == 1:
        integers, words, white = (
            np.rint(floats / 257).astype(np.int32),
            "pixel/257, rounded to the input's 8 bits,",
            255,
        )
    if slot.dtype == np.int8 or (slot.dtype == np.int16 and slot.quant and white > 255):
        return integers - (white + 1) // 2, f"{words} - {(white + 1) // 2}"
    return integers, f"{'pixels' if words == 'pixel' else words} from 0 to {white}"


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
