"""Matrix products."""

import numpy as np

from runtime.errors import ShapeError, Unsupported
from runtime.formats.tflite.ops.operands import as_multiplied, multipliers, real_weights, sum_type
from runtime.formats.tflite.ops.results import from_real, from_sums
from runtime.formats.tflite.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move
from runtime.primitives.elementwise import add, cast, mul
from runtime.primitives.fixed_point import rounding_once, rounding_short, rounding_twice
from runtime.primitives.matmul import matmul
from runtime.primitives.quantize import centred
from runtime.value import Value, is_float, show_shape


@OPS.op("FULLY_CONNECTED")
def fully_connected(
    x: Value,
    weights: Value,
    bias: Value | None = None,
    *,
    keep_num_dims: bool = False,
    asymmetric_quantize_inputs: bool = False,
    weights_format: str = "DEFAULT",
    quant_spec: bool = False,
    node: Node,
) -> Value | tuple[Value, None]:
    if quant_spec or weights_format not in ("DEFAULT", "SHUFFLED4x16INT8"):
        raise Unsupported(f"opscope does not support its {'quant_spec' if quant_spec else 'format of weights'}")
    if weights.rank != 2 or x.size % weights.shape[1]:
        raise ShapeError(f"{show_shape(x.shape)} does not split into rows for weights of {show_shape(weights.shape)}")
    rows = x if keep_num_dims else move.reshape(x, (x.size // weights.shape[1], weights.shape[1]))
    if is_float(x.dtype):
        rows = as_multiplied(rows, weights, [-1], symmetric=not asymmetric_quantize_inputs)
        return from_real(biased(matmul(rows, real_weights(weights), transpose_b=True), bias), node)
    shuffled = weights_format != "DEFAULT"
    matrix = _unshuffled(weights) if shuffled else centred(weights)
    sums = biased(matmul(centred(rows), matrix, transpose_b=True, dtype=sum_type(x, bias, node)), bias)
    if shuffled:  # its second output is only the kernel's scratch space
        return from_sums(sums, rounding_twice(multipliers(x, weights, 0, node)), node), None
    return from_sums(sums, rounding_once(multipliers(x, weights, 0, node)), node)


def _unshuffled(weights: Value) -> Value:
    """The file holds tiles of 4 rows and 16 columns, whose bytes are already signed."""
    tiles = move.reshape(cast(weights, np.int8), (weights.shape[0] // 4, weights.shape[1] // 16, 4, 16))
    return move.reshape(move.transpose(tiles, (0, 2, 1, 3)), weights.shape)


@OPS.op("BATCH_MATMUL")
def batch_matmul(
    a: Value,
    b: Value,
    *,
    adj_x: bool = False,
    adj_y: bool = False,
    asymmetric_quantize_inputs: bool = False,
    node: Node,
) -> Value:
    if is_float(a.dtype):
        a = as_multiplied(a, b, [-2 if adj_x else -1], symmetric=not asymmetric_quantize_inputs)
        return matmul(a, real_weights(b), transpose_a=adj_x, transpose_b=adj_y)
    sums = matmul(centred(a), centred(b), transpose_a=adj_x, transpose_b=adj_y, dtype=sum_type(a, None, node))
    if node.output().dtype == np.int32:
        return sums
    rounding = rounding_short if sums.dtype == np.int64 else rounding_twice
    return from_sums(sums, rounding(multipliers(a, b, b.rank - (2 if adj_y else 1), node)), node)


@OPS.op("aeq.hadamard_rotation")
def hadamard_rotation(x: Value, *, hadamard_size: int) -> Value:
    """ai-edge-quantizer's op, which multiplies each block of the last axis by an orthonormal Hadamard matrix."""
    if hadamard_size < 1 or hadamard_size.bit_count() != 1 or x.shape[-1] % hadamard_size:
        raise ShapeError(f"a Hadamard matrix of size {hadamard_size} does not fit rows of {x.shape[-1]} elements")
    y, done = x, 1
    while done < hadamard_size:  # A large Hadamard matrix is the Kronecker product of small ones.
        size = min(hadamard_size // done, 64)
        factor = [[(-1) ** (row & column).bit_count() for column in range(size)] for row in range(size)]
        y = matmul(Value.of(factor, x.dtype), move.reshape(y, (x.size // (size * done), size, done)))
        done *= size
    return mul(move.reshape(y, x.shape), hadamard_size**-0.5)


def biased(sums: Value, bias: Value | None) -> Value:
    return sums if bias is None else add(sums, move.reshape(bias, sums.shape[-1:]))
