"""Matrix products and determinants."""

import numpy as np

from runtime.errors import ShapeError
from runtime.formats.onnx.ops.table import OPS
from runtime.primitives import move
from runtime.primitives.elementwise import add, mul
from runtime.primitives.index import gather
from runtime.primitives.linalg import determinant
from runtime.primitives.matmul import einsum, matmul
from runtime.value import Value, show_shape


@OPS.op("MatMul")
def mat_mul(a: Value, b: Value) -> Value:
    return matmul(a, b)


@OPS.op("Gemm", ignoring=("broadcast",))  # before opset 7, broadcasting had to be asked for
def gemm(
    a: Value,
    b: Value,
    c: Value | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Value:
    if b.rank != 2:
        raise ShapeError(f"its second input, {show_shape(b.shape)}, is not a matrix")
    product = scaled(matmul(a, b, transpose_a=bool(transA), transpose_b=bool(transB)), alpha)
    return add(product, scaled(c, beta)) if c and beta else product


def scaled(x: Value, factor: float) -> Value:
    return x if factor == 1 else mul(x, Value.of(factor, np.float32))


@OPS.op("GroupedMatMul")
def grouped_mat_mul(x: Value, weights: Value, groups: Value, bias: Value | None = None, *, transB: int = 0) -> Value:
    products = matmul(move.unsqueeze(x, [1, 2]), gather(weights, groups), transpose_b=bool(transB))
    rows = move.squeeze(products, [2])
    return add(rows, gather(bias, groups)) if bias else rows


@OPS.op("Einsum")
def einsum_(*operands: Value, equation: str) -> Value:
    return einsum(equation, *operands)


@OPS.op("Det")
def det(x: Value) -> Value:
    return determinant(x)
