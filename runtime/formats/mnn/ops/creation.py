"""Ops that tell of a shape, or make a tensor from one."""

from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.types import FLOAT, INT, dtype_of, layout_of
from runtime.model import Node, Trait
from runtime.primitives import create, move
from runtime.primitives.elementwise import binary, cast, mul, select
from runtime.primitives.positions import diagonals
from runtime.primitives.random import Distribution, random_sample
from runtime.value import Layout, Value


@OPS.op("Shape", traits=Trait.READS_SHAPE)
def shape(
    x: Value, *, defaultDimentionFormat: str, hasStart: bool = False, start: int = 0, hasEnd: bool = False, end: int = 0
) -> Value:
    sizes, layout = x.shape, layout_of(defaultDimentionFormat)
    if x.layout is Layout.NC4HW4 and layout is Layout.NHWC:
        batch, channels, height, width = (*sizes, 1, 1, 1, 1)[:4]
        sizes = (batch, height, width, channels)
    return Value.of(sizes[start if hasStart else None : end if hasEnd else None], INT).with_layout(layout)


@OPS.op("Rank", traits=Trait.READS_SHAPE)
def rank(x: Value, *, defaultDimentionFormat: str) -> Value:
    return Value.of(x.rank, INT).with_layout(layout_of(defaultDimentionFormat))


@OPS.op("Size", traits=Trait.READS_SHAPE)
def size(x: Value, *, defaultDimentionFormat: str) -> Value:
    return Value.of(x.size, INT).with_layout(layout_of(defaultDimentionFormat))


@OPS.op("Fill")
def fill(sizes: Value, value: Value) -> Value:
    return move.broadcast_to(move.reshape(value, ()), sizes.ints()).with_layout(value.layout)


@OPS.op("ZerosLike")
def zeros_like(x: Value) -> Value:
    return create.full(x.shape, 0, x.dtype)


@OPS.op("EyeLike")
def eye_like(x: Value, diagonal: Value | None = None) -> Value:
    return move.broadcast_to(cast(binary("equal", diagonals(x), diagonal or 0), x.dtype), x.shape)


@OPS.op("Range")
def arange(start: Value, limit: Value, step: Value) -> Value:
    return create.arange(start.item(), limit.item(), step.item(), start.dtype)


@OPS.op("LinSpace")
def linspace(start: Value, stop: Value, count: Value) -> Value:
    return create.linspace(start.item(), stop.item(), count.item(), FLOAT)


@OPS.op("Dropout")
def dropout(x: Value, ratio: Value | None = None, training: Value | None = None, *, node: Node) -> Value:
    """ONNX's Dropout. The converter removes the op unless it has these further inputs."""
    if training is None or not training.item():
        return x
    share = 0.5 if ratio is None else ratio.item()
    sample = random_sample("uniform", 0, 1, x.shape, FLOAT, key=node.output().name)
    return select(binary("less", sample, share), 0, mul(x, 1 / (1 - share)))


@OPS.op("RandomUniform", "RandomNormal", traits=Trait.RANDOM)
def random(sizes: Value, *, node: Node, type: str, low: float, high: float) -> Value:
    """For a normal, `low` and `high` are the mean and deviation."""
    distribution: Distribution = "normal" if node.op.type == "RandomNormal" else "uniform"
    return random_sample(distribution, low, high, sizes.ints(), dtype_of(type), key=node.output().name)
