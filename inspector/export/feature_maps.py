"""A tensor as one image: a tile for each channel, on one scale."""

import math
from typing import IO

import numpy as np

from runtime.layout import channels_first
from runtime.stats import stats
from runtime.value import Array, Value

_SMALLEST_SIDE = 512  # of the whole image, which is enlarged by whole pixels to about this
_RAMP = 252  # palette entries from black to white; the last four are for what has no place on it
_GAP, _NAN, _PLUS_INF, _MINUS_INF = range(_RAMP, 256)
_SPECIAL_COLOURS = (20, 40, 90), (255, 0, 255), (255, 60, 0), (0, 220, 255)


def write_feature_maps(file: IO[bytes], value: Value) -> None:
    from PIL import Image, PngImagePlugin

    maps = _maps(value)
    found = stats(maps)
    with np.errstate(all="ignore"):
        shades = (maps - found.min) / (found.max - found.min or 1) * (_RAMP - 1)
        special = [np.isnan(maps), maps == np.inf, maps == -np.inf]
        codes = np.select(special, [_NAN, _PLUS_INF, _MINUS_INF], np.rint(shades)).astype(np.uint8)
    image = Image.fromarray(_tiled(codes))
    greys = np.linspace(0, 255, _RAMP).round().repeat(3)
    image.putpalette(np.concatenate([greys, *_SPECIAL_COLOURS]).astype(np.uint8).tobytes())
    facts = PngImagePlugin.PngInfo()
    facts.add_text("Description", f"Black is {found.min:g} and white is {found.max:g}.")
    image.save(file, "PNG", pnginfo=facts)


def _maps(value: Value) -> Array:
    """As (tiles, rows, columns). Below rank 4 the last two axes are the map, whatever the layout."""
    array = value.real.astype(np.float64 if value.dtype.itemsize > 4 else np.float32)
    array = np.atleast_2d(channels_first(array, value.layout) if array.ndim > 3 else array)
    return array.reshape(-1, *array.shape[-2:])


def _tiled(codes: Array) -> Array:
    count, height, width = codes.shape
    across = min(math.ceil(math.sqrt(count * height / width)), count)
    down = math.ceil(count / across)
    zoom = max(min(_SMALLEST_SIDE // max(across * width, down * height), 32), 1)
    tiles = np.full((down * across, height * zoom + 1, width * zoom + 1), _GAP, np.uint8)
    tiles[:count, :-1, :-1] = codes.repeat(zoom, 1).repeat(zoom, 2)
    sheet = tiles.reshape(down, across, *tiles.shape[1:]).swapaxes(1, 2)
    return sheet.reshape(down * tiles.shape[1], -1)[:-1, :-1]
