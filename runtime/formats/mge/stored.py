"""Element types, and the tensors that operators carry."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from runtime.errors import FileError, Unsupported
from runtime.formats import flat
from runtime.value import Array, DType, Quantization, Shape, show_shape
from runtime.weight import Weight

# The engine's name for each code, with NumPy's. Types of less than a byte have none.
_TYPES = (
    ("Float32", "float32"),
    ("Uint8", "uint8"),
    ("Int8", "int8"),
    ("Int16", "int16"),
    ("Int32", "int32"),
    ("IntB1", None),
    ("IntB2", None),
    ("IntB4", None),
    ("Byte", "uint8"),
    ("Float16", "float16"),
    ("UintB4", None),
    ("Quantized8Asymm", "uint8"),
    ("QuantizedS32", "int32"),
    ("QuantizedS8", "int8"),
    ("Quantized4Asymm", None),
    ("QuantizedS4", None),
    ("QuantizedS16", "int16"),
    ("BFloat16", "bfloat16"),
    ("Bool", "bool"),
    ("Uint16", "uint16"),
    ("QuantizedS1", None),
    ("Complex64", None),
)
TYPE_NAMES = tuple(name for name, _ in _TYPES)


@dataclass(frozen=True, slots=True)
class ElementType:
    name: str
    dtype: DType | None  # None for a type that this runtime cannot hold
    quant: Quantization | None

    def attrs(self) -> dict[str, Any]:
        if self.quant is None:
            return {"dtype": self.name}
        return {"dtype": self.name, "scale": self.quant.scale.item(), "zero_point": self.quant.zero_point.item()}


def read_type(table: flat.FlatTable | None) -> ElementType | None:
    if table is None:
        return None
    code = table.scalar(0, flat.U8)
    name = TYPE_NAMES[code] if code < len(TYPE_NAMES) else f"<{code}>"
    dtype = numpy_type(name)
    if dtype is None or not name.startswith("Quantized"):
        return ElementType(name, dtype, None)
    param = table.table(2)
    scale = param.scalar(0, flat.F32) if param else 0
    if param is None or not 0 < scale < math.inf:
        raise FileError(f"it is damaged: a {name} tensor has the scale {scale}")
    return ElementType(name, dtype, quantization(dtype, scale, param.scalar(1, flat.U8) if "Asymm" in name else 0))


def numpy_type(name: str) -> DType | None:
    word = dict(_TYPES).get(name)
    if word == "bfloat16":
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)
    return None if word is None else np.dtype(word)


def quantization(dtype: DType, scale: float, zero_point: int = 0) -> Quantization:
    limits = np.iinfo(dtype)
    return Quantization(np.array([scale], np.float32), np.array([zero_point]), limits.min, limits.max)


@dataclass(frozen=True, slots=True)
class StoredTensor:
    name: str
    shape: Shape
    element: ElementType
    data: memoryview
    plain: bool  # as against laid out for a GPU's image memory

    def weight(self) -> Weight | None:
        """None if the file was saved without the contents."""
        shape, dtype = self.shape or (0,), self.element.dtype  # the engine has no scalars: no axes means no elements
        if dtype is None or not self.plain:
            return self._undecoded(shape, self.element.name if dtype is None else "a GPU image format")
        due = math.prod(shape) * dtype.itemsize
        if due and not self.data:
            return None
        if len(self.data) != due:
            what = f"{show_shape(shape[:8])} {self.element.name} constant"
            raise FileError(f"a {what} has {len(self.data):,} bytes; it is damaged, or its weights are compressed")
        return Weight(shape, dtype, lambda: np.frombuffer(self.data, dtype), due)

    def _undecoded(self, shape: Shape, encoding: str) -> Weight:
        def refuse() -> Array:
            raise Unsupported(f"opscope does not decode weights stored as {encoding}")

        return Weight(shape, self.element.dtype or np.dtype(np.int8), refuse, len(self.data), encoding)
