"""Inverses and determinants, of each matrix in the last two axes."""

import numpy as np

from runtime.errors import ShapeError
from runtime.primitives.core import Kind, derive, widened
from runtime.primitives.reduce import along
from runtime.value import Array, Value, show_shape


def inverse(x: Value) -> Value:
    """A singular matrix gives NaN."""
    _check_square(x)

    def kernel() -> Array:
        matrices = widened(x.array)
        singular = (np.linalg.slogdet(matrices).sign == 0)[..., None, None]
        return np.where(singular, np.nan, np.linalg.inv(np.where(singular, np.eye(x.shape[-1]), matrices)))

    reads = along(x.shape, (x.rank - 2, x.rank - 1))
    return derive("inverse", Kind.OTHER, (x,), x.shape, x.dtype, kernel, flops=2 * x.size * x.shape[-1], reads=reads)


def determinant(x: Value) -> Value:
    _check_square(x)
    flops = x.size * x.shape[-1]
    return derive(
        "determinant", Kind.OTHER, (x,), x.shape[:-2], x.dtype, lambda: np.linalg.det(widened(x.array)), flops=flops
    )


def _check_square(x: Value) -> None:
    if x.rank < 2 or x.shape[-1] != x.shape[-2]:
        raise ShapeError(f"{show_shape(x.shape)} holds no square matrices")
