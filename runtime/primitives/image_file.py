"""Decoding an image whose file is held in a tensor of bytes."""

import io

import numpy as np

from runtime.errors import ShapeError
from runtime.primitives.core import Kind, checked_size, discover
from runtime.value import Array, Value

# Pillow reads more, but hands some formats to other programs.
_FORMATS = ("BMP", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP")


def decode_image(stream: Value, mode: str) -> Value:
    """(height, width, channels), in one of Pillow's modes."""
    from PIL import Image

    def kernel() -> Array:
        try:
            image = Image.open(io.BytesIO(stream.array.tobytes()), formats=_FORMATS)
            checked_size((*image.size, 3))
            return np.atleast_3d(np.asarray(image.convert(mode)))
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise ShapeError("its bytes are not an image that can be decoded") from error

    return discover("decode_image", Kind.OTHER, (stream,), kernel)
