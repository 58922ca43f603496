"""Random samples. The standard leaves the generator open, so no `seed` would give an engine's numbers."""

from collections.abc import Sequence

from runtime.formats.onnx.dtypes import dtype_named
from runtime.formats.onnx.ops.table import OPS
from runtime.model import Node, Trait
from runtime.primitives.random import random_sample
from runtime.value import Value


@OPS.op("RandomNormal", ignoring=("seed",), traits=Trait.RANDOM)
def normal(*, node: Node, shape: Sequence[int], dtype: str = "FLOAT", mean: float = 0, scale: float = 1) -> Value:
    return random_sample("normal", mean, scale, tuple(shape), dtype_named(dtype), key=node.output().name)


@OPS.op("RandomUniform", ignoring=("seed",), traits=Trait.RANDOM)
def uniform(*, node: Node, shape: Sequence[int], dtype: str = "FLOAT", low: float = 0, high: float = 1) -> Value:
    return random_sample("uniform", low, high, tuple(shape), dtype_named(dtype), key=node.output().name)


@OPS.op("RandomNormalLike", ignoring=("seed",), traits=Trait.RANDOM)
def normal_like(x: Value, *, node: Node, dtype: str | None = None, mean: float = 0, scale: float = 1) -> Value:
    return random_sample(
        "normal", mean, scale, x.shape, dtype_named(dtype) if dtype else x.dtype, key=node.output().name
    )


@OPS.op("RandomUniformLike", ignoring=("seed",), traits=Trait.RANDOM)
def uniform_like(x: Value, *, node: Node, dtype: str | None = None, low: float = 0, high: float = 1) -> Value:
    return random_sample(
        "uniform", low, high, x.shape, dtype_named(dtype) if dtype else x.dtype, key=node.output().name
    )
