"""Where a constant's bytes lie: in the model, in the weight file beside it, or nowhere."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from runtime.errors import FileError, Unsupported
from runtime.formats.files import SideFiles
from runtime.formats.mnn.types import FLOAT, dtype_of
from runtime.layout import unpacked
from runtime.value import Array, DType, Shape
from runtime.weight import Weight

FILE_PACK = 4  # The channels of an NC4HW4 constant are stored in blocks of this size, whatever the processor.
NO_WEIGHTS = "the file was saved without its weights, like MNN's benchmark models"

# The field that holds each type's elements, and how to read it.
BLOB_FIELDS = {
    **dict.fromkeys(("DT_FLOAT", "DT_DOUBLE"), ("float32s", "<f4")),
    **dict.fromkeys(("DT_INT32", "DT_BOOL", "DT_QINT32"), ("int32s", "<i4")),
    **dict.fromkeys(("DT_UINT8", "DT_QUINT8"), ("uint8s", "u1")),
    **dict.fromkeys(("DT_INT8", "DT_QINT8"), ("int8s", "i1")),
    "DT_INT64": ("int64s", "<i8"),
    "DT_HALF": ("uint8s", "<f2"),
    "DT_BFLOAT16": ("uint8s", "<u2"),
}


def absent(shape: Shape, dtype: DType = FLOAT, reason: str = NO_WEIGHTS) -> Weight:
    """A weight that has only its shape."""

    def refuse() -> Array:
        raise Unsupported(reason)

    return Weight(shape, dtype, refuse, 0, "absent")


def is_absent(data: object) -> bool:
    return isinstance(data, Weight) and data.encoding == "absent"


def viewed(raw: Array, dtype: str) -> Array:
    """The same bytes as elements of another type."""
    if raw.nbytes % np.dtype(dtype).itemsize:
        raise FileError(f"{raw.nbytes:,} bytes are not a whole number of {np.dtype(dtype).name} values")
    return raw.view(dtype)


def plain(
    elements: Array, shape: Shape, dtype: DType, encoding: str = "", decode: Callable[[Array], Array] = np.asarray
) -> Weight:
    weight = Weight(shape, dtype, lambda: decode(elements), elements.nbytes, encoding)
    if elements.size != math.prod(shape):
        raise FileError(f"a constant of shape {list(shape)} holds {elements.size:,} values")
    return weight


class Storage:
    """A file whose weights cannot be had still opens; `lack` then says why it cannot run."""

    def __init__(self, model: Path) -> None:
        self._files, self.name = SideFiles(model), f"{model.name}.weight"
        self.lack = ""

    def parts(self, external: Sequence[int] | None) -> list[Array]:
        """The bytes of consecutive parts of the weight file, given as a start and their sizes. Empty if it fails."""
        if not external or len(external) < 2:
            return []
        start, *sizes = external
        if min(external) < 0:
            raise FileError(f"its weights are said to lie at {list(external)}")
        try:
            whole = np.frombuffer(self._files.read(self.name, start, sum(sizes)), np.uint8)
        except FileError as error:
            self.lack = self.lack or str(error)
            return []
        return np.split(whole, np.cumsum(sizes[:-1], dtype=np.int64))

    def absent(self, shape: Shape, dtype: DType = FLOAT) -> Weight:
        self.lack = self.lack or NO_WEIGHTS
        return absent(shape, dtype, self.lack)

    def blob(self, fields: Mapping[str, Any]) -> Weight:
        shape, kind = fields["dims"] or (), fields["dataType"]
        dtype = dtype_of(kind)
        if kind not in BLOB_FIELDS:
            raise Unsupported(f"opscope reads no constants of type {kind}")
        field, stored_as = BLOB_FIELDS[kind]
        raw = next(iter(self.parts(fields["external"])), fields[field])
        if 0 in shape:
            return plain(np.empty(0, dtype), shape, dtype)
        if raw is None or not raw.size:
            return self.absent(shape, dtype)
        elements = viewed(raw, stored_as)
        encoding = {"DT_BFLOAT16": "bfloat16", "DT_HALF": "float16"}.get(kind, "")
        decode = _from_bfloat16 if kind == "DT_BFLOAT16" else np.asarray
        if fields["dataFormat"] == "NC4HW4" and len(shape) > 1:
            return _unpacking(plain(elements, _packed_shape(shape, elements.size), dtype, encoding, decode), shape)
        return plain(elements, shape, dtype, encoding, decode)


def _from_bfloat16(high: Array) -> Array:
    return (high.astype(np.uint32) << 16).view(FLOAT)


def _packed_shape(shape: Shape, stored: int) -> Shape:
    """The shape with its channels rounded up to whole blocks. A single pixel may lack the spare lanes."""
    batch, channels, *rest = shape
    if stored == channels == math.prod(shape):
        return shape
    padded = (batch, -(-channels // FILE_PACK) * FILE_PACK, *rest)
    if stored == math.prod(shape) != math.prod(padded):
        raise Unsupported(f"its NC4HW4 constant of shape {list(shape)} is not packed, so MNN reads past its end")
    return padded


def _unpacking(stored: Weight, shape: Shape) -> Weight:
    if stored.shape[1] % FILE_PACK:
        return stored
    return replace(stored, shape=shape, decode=lambda: unpacked(stored.decode(), shape, FILE_PACK))
