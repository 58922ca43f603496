"""Tensors made from nothing but numbers."""

import math

import numpy as np
from numpy.typing import DTypeLike

from runtime.errors import ShapeError
from runtime.primitives.core import Kind, derive
from runtime.value import Shape, Value, is_float


def full(shape: Shape, fill: float, dtype: DTypeLike) -> Value:
    return derive("full", Kind.CREATE, (), tuple(shape), np.dtype(dtype), lambda: np.full(shape, fill, dtype))


def arange(start: float, stop: float, step: float, dtype: DTypeLike) -> Value:
    if step == 0:
        raise ShapeError("a range cannot have a step of 0")
    exact = not is_float(np.dtype(dtype))
    count = max(int(-((start - stop) // step)) if exact else math.ceil((stop - start) / step), 0)
    return derive("arange", Kind.CREATE, (), (count,), np.dtype(dtype), lambda: start + np.arange(count) * step)


def linspace(start: float, stop: float, count: int, dtype: DTypeLike, *, endpoint: bool = True) -> Value:
    return derive(
        "linspace", Kind.CREATE, (), (count,), np.dtype(dtype), lambda: np.linspace(start, stop, count, endpoint)
    )


def shape_of(x: Value, dtype: DTypeLike) -> Value:
    return Value.of(x.shape, dtype)
