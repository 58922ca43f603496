"""Ops on each element of two or more tensors, and changes of type."""

import math
from functools import reduce

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.tflite.ops.results import (
    from_real,
    from_sums,
    is_quantized,
    output_quant,
    output_scale,
    output_type,
    real,
    scale,
)
from runtime.formats.tflite.ops.table import OPS
from runtime.formats.tflite.result_types import COMPARISONS
from runtime.model import Node
from runtime.primitives import move, quantize
from runtime.primitives.bits import reinterpret
from runtime.primitives.elementwise import add, binary, cast, mul, saturating_cast, select
from runtime.primitives.fixed_point import rescale, rounding_once, rounding_twice
from runtime.primitives.quantize import centred
from runtime.primitives.special import round_away
from runtime.value import Quantization, Value, is_float

_ON_REALS = {
    "DIV": "div",
    "POW": "pow",
    "ATAN2": "atan2",
    "STABLEHLO_ADD": "add",
    "STABLEHLO_MULTIPLY": "mul",
}
# These ignore any quantisation.
_AS_STORED = {
    "MAXIMUM": "max",
    "MINIMUM": "min",
    "FLOOR_DIV": "floor_div",
    "FLOOR_MOD": "floor_mod",
    "LOGICAL_AND": "and",
    "LOGICAL_OR": "or",
    "BITWISE_XOR": "bit_xor",
    "RIGHT_SHIFT": "shift_right",
    "STABLEHLO_MAXIMUM": "max",
    "STABLEHLO_MINIMUM": "min",
}


@OPS.op(*_ON_REALS)
def on_reals(a: Value, b: Value, *, node: Node) -> Value:
    return from_real(binary(_ON_REALS[node.op.type], real(a), real(b)), node)


@OPS.op(*COMPARISONS)
def compare(a: Value, b: Value, *, node: Node) -> Value:
    """LiteRT rounds quantised values to multiples of 1/256 first.

    Its int16 kernels for less and greater are wrong, so opscope does not follow those.
    """

    def comparable(x: Value) -> Value:
        if not is_quantized(x) or (x.dtype == np.int16 and node.op.type not in ("EQUAL", "NOT_EQUAL")):
            return real(x)
        return rescale(mul(cast(centred(x), np.int32), 256), rounding_twice(scale(x)))

    name = node.op.type.lower()
    return binary(name, comparable(a), comparable(b)) if a.quant and b.quant else binary(name, real(a), real(b))


@OPS.op(*_AS_STORED)
def as_stored(a: Value, b: Value, *, node: Node) -> Value:
    return binary(_AS_STORED[node.op.type], a, b)


@OPS.op("ADD", "SUB", "SQUARED_DIFFERENCE")
def add_or_subtract(a: Value, b: Value, *, pot_scale_int16: bool = False, node: Node) -> Value:
    """Integers are first brought to one scale, far finer than either's."""
    name, squared = node.op.type.lower(), node.op.type == "SQUARED_DIFFERENCE"
    if not is_quantized(a):
        return from_real(binary(name, a, b), node)
    if pot_scale_int16 and a.dtype == np.int16 and all(map(_is_power_of_two, (scale(a), scale(b), output_scale(node)))):
        left, right = (rescale(x, rounding_once(scale(x) / output_scale(node))) for x in (a, b))
        return from_sums(binary(name, left, right), rounding_once(1), node)
    headroom = 1 << ((0 if squared else 15) if a.dtype == np.int16 else (7 if squared else 20))
    common = 2 * max(scale(a), scale(b))
    left, right = (
        rescale(mul(cast(centred(x), np.int32), headroom), rounding_twice(scale(x) / common)) for x in (a, b)
    )
    step = (common / headroom) ** (2 if squared else 1)
    return from_sums(binary(name, left, right), rounding_twice(step / output_scale(node)), node)


def _is_power_of_two(number: float) -> bool:
    """Within the margin that LiteRT allows."""
    return abs(math.log2(number) - round(math.log2(number))) < 1e-3


@OPS.op("MUL")
def multiply(a: Value, b: Value, *, node: Node) -> Value:
    if not is_quantized(a):
        return from_real(mul(a, b), node)
    multiplier = np.float32(scale(a) * scale(b)) / np.float32(output_scale(node))
    return from_sums(mul(cast(centred(a), np.int32), centred(b)), rounding_twice(multiplier), node)


@OPS.op("ADD_N")
def add_n(*terms: Value, node: Node) -> Value:
    return from_real(reduce(add, map(real, terms)), node)


@OPS.op("SELECT_V2")
def select_v2(condition: Value, yes: Value, no: Value) -> Value:
    return select(condition, yes, no)


@OPS.op("SELECT")
def select_v1(condition: Value, yes: Value, no: Value) -> Value:
    """A list of conditions chooses whole rows."""
    if condition.rank == 1 and yes.rank > 1:
        condition = move.unsqueeze(condition, range(1, yes.rank))
    return select(condition, yes, no)


@OPS.op("CAST")
def cast_(x: Value, *, node: Node) -> Value:
    dtype = output_type(node)
    if is_float(x.dtype) and dtype.kind in "iu":
        return saturating_cast(x, dtype, nan=np.iinfo(dtype).max)
    return cast(x, dtype).with_quant(None)


@OPS.op("BITCAST")
def bitcast(x: Value, *, node: Node) -> Value:
    return reinterpret(x, output_type(node))


@OPS.op("QUANTIZE")
def quantize_(x: Value, *, node: Node) -> Value:
    if is_float(x.dtype):
        return quantize.quantize(x, output_quant(node), output_type(node))
    return from_sums(centred(x), rounding_twice(scale(x) / output_scale(node)), node)


@OPS.op("DEQUANTIZE")
def dequantize(x: Value, *, node: Node) -> Value:
    return cast(quantize.dequantize(x), output_type(node))


@OPS.op("DENSIFY")
def densify(x: Value) -> Value:
    """A sparse constant is already dense when an op gets it."""
    return x


@OPS.op("FAKE_QUANT")
def fake_quant(x: Value, *, num_bits: int, narrow_range: bool, node: Node) -> Value:
    """The range is nudged so that 0 lies on the grid."""
    low, high = node.op.attrs["min"], node.op.attrs["max"]
    if not (2 <= num_bits <= 16 and low < high):
        raise ShapeError(f"{num_bits} bits from {low} to {high} are not a valid quantisation")
    first, last = int(narrow_range), (1 << num_bits) - 1
    step = np.array([(high - low) / (last - first)], np.float32)
    zero_point = round_away(first - low / step).clip(first, last).astype(np.int64)
    return quantize.snap(x, Quantization(step, zero_point, first, last))
