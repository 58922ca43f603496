"""Products and inverses of matrices."""

from functools import partial

from runtime.formats.mge.ops.common import converted, summed
from runtime.formats.mge.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move
from runtime.primitives.linalg import inverse
from runtime.primitives.matmul import matmul
from runtime.value import Value


@OPS.op("MatrixInverse")
def matrix_inverse(x: Value) -> Value:
    return inverse(x)


@OPS.op("MatrixMul", "BatchedMatrixMul")
def matrix_mul(a: Value, b: Value, *, transposeA: bool, transposeB: bool, node: Node) -> Value:
    return converted(summed(partial(matmul, transpose_a=transposeA, transpose_b=transposeB), a, b), node.output())


@OPS.op("Dot")
def dot(a: Value, b: Value) -> Value:
    return matmul(move.broadcast_to(a, b.shape), move.broadcast_to(b, a.shape))
