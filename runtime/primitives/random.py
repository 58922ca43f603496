"""Random numbers that every run repeats. They are never the engine's own, as a note says on opening."""

import zlib
from typing import Literal

import numpy as np

from runtime.primitives.core import Kind, derive
from runtime.value import DType, Shape, Value

Distribution = Literal["normal", "uniform"]


def random_sample(distribution: Distribution, a: float, b: float, shape: Shape, dtype: DType, *, key: str) -> Value:
    """`a` and `b` are the mean and deviation, or the bounds.

    Keyed by the result's name, a model and its conversion get the same samples, and can be compared past them.
    """
    generator = np.random.default_rng(zlib.crc32(key.encode()))
    parameters = Value.of(a, np.float64), Value.of(b, np.float64)
    return derive(
        distribution,
        Kind.RANDOM,
        parameters,
        tuple(shape),
        dtype,
        lambda: getattr(generator, distribution)(a, b, shape),
    )
