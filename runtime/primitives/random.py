"""Random numbers that every run repeats. They are never the engine's own, and a model that draws says so on opening."""

import zlib
from typing import Literal

import numpy as np

from runtime.primitives.core import Kind, derive
from runtime.value import DType, Shape, Value

Distribution = Literal["normal", "uniform"]


def random_sample(distribution: Distribution, a: float, b: float, shape: Shape, dtype: DType, *, key: str) -> Value:
    """`a` and `b` are the mean and deviation, or the bounds.

    Keyed by the result's name, a model and its conversion draw alike, so they can be compared past the draw.
    """
    generator = np.random.default_rng(zlib.crc32(key.encode()))
    return derive("random", Kind.RANDOM, (), tuple(shape), dtype, lambda: getattr(generator, distribution)(a, b, shape))
