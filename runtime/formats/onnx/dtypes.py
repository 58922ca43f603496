"""ONNX's element types. Attributes hold them by name."""

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from runtime.errors import Unsupported
from runtime.value import DType, is_float

# In the order of their codes, from 1.
_TYPES = {
    "FLOAT": np.float32,
    "UINT8": np.uint8,
    "INT8": np.int8,
    "UINT16": np.uint16,
    "INT16": np.int16,
    "INT32": np.int32,
    "INT64": np.int64,
    "STRING": None,
    "BOOL": np.bool_,
    "FLOAT16": np.float16,
    "DOUBLE": np.float64,
    "UINT32": np.uint32,
    "UINT64": np.uint64,
    "COMPLEX64": None,
    "COMPLEX128": None,
    "BFLOAT16": ml_dtypes.bfloat16,
    "FLOAT8E4M3FN": ml_dtypes.float8_e4m3fn,
    "FLOAT8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "FLOAT8E5M2": ml_dtypes.float8_e5m2,
    "FLOAT8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "UINT4": ml_dtypes.uint4,
    "INT4": ml_dtypes.int4,
    "FLOAT4E2M1": ml_dtypes.float4_e2m1fn,
    "FLOAT8E8M0": ml_dtypes.float8_e8m0fnu,
    "UINT2": ml_dtypes.uint2,
    "INT2": ml_dtypes.int2,
}
_NAMES = dict(enumerate(("UNDEFINED", *_TYPES)))
DTYPES: dict[str, DType] = {name: np.dtype(kind) for name, kind in _TYPES.items() if kind}


def type_name(code: int) -> str:
    return _NAMES.get(code, f"type {code}")


def type_code(name: str) -> int:
    """The inverse of `type_name`."""
    for code, known in _NAMES.items():
        if known == name:
            return code
    raise Unsupported(f"opscope has no tensors of {name}")


def dtype_named(name: str) -> DType:
    if name not in DTYPES:
        raise Unsupported(f"opscope has no tensors of {name}")
    return DTYPES[name]


def bits_of(dtype: DType) -> int:
    """In a file, where narrow types share their bytes."""
    return 8 if dtype == np.bool_ else _limits(dtype).bits


def range_of(dtype: DType) -> tuple[float, float]:
    limits = _limits(dtype)
    return (float(limits.min), float(limits.max)) if is_float(dtype) else (limits.min, limits.max)


def _limits(dtype: DType) -> Any:
    describe: Callable[[DType], Any] = ml_dtypes.finfo if is_float(dtype) else ml_dtypes.iinfo
    return describe(dtype)
