"""Matrix products."""

import math
from string import ascii_letters

import numpy as np
from numpy.typing import DTypeLike

from runtime.errors import ShapeError
from runtime.primitives import move, panels
from runtime.primitives.core import Box, Kind, derive, widened
from runtime.primitives.elementwise import broadcast_reads, broadcast_shapes
from runtime.value import Array, DType, Value, is_float, show_shape


def matmul(
    a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False, dtype: DTypeLike | None = None
) -> Value:
    """As NumPy's. Integers are summed exactly, into `dtype` if it is given."""
    stored, view = b, np.transpose if transpose_b else np.asarray
    a = move.move_axis(a, -1, -2) if transpose_a and a.rank > 1 else a
    b = move.move_axis(b, -1, -2) if transpose_b and b.rank > 1 else b
    if not a.rank or not b.rank or a.shape[-1] != b.shape[max(b.rank - 2, 0)]:
        raise ShapeError(f"{show_shape(a.shape)} cannot be multiplied by {show_shape(b.shape)}: the inner sizes differ")
    depth = a.shape[-1]
    batch, rows, columns = broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2:-1], b.shape[1:][-1:]
    shape = (*batch, *rows, *columns)

    def kernel() -> Array:
        work = accumulator(a, b, depth)
        left = a.array.astype(work, copy=False)
        if b.rank != 2:
            return panels.multiply_batches(left, b.array.astype(work, copy=False))
        left = left.reshape(math.prod(a.shape[:-1]), depth)  # one large product is faster than a batch of small ones
        product = panels.aligned((len(left), *columns), work)
        right = panels.arranged(stored, view, (depth, *columns), len(left), work)
        panels.multiply(np.ascontiguousarray(left) if right.ndim > 2 else left, right, product)
        return product.reshape(shape)

    def reads(box: Box) -> list[Box]:
        outer, inner = box[: len(batch)], box[len(batch) :]
        return [
            (*broadcast_reads(a.shape[:-2], outer), *inner[: len(rows)], range(depth)),
            (*broadcast_reads(b.shape[:-2], outer), range(depth), *inner[len(rows) :]),
        ]

    result = a.dtype if dtype is None else np.dtype(dtype)
    return derive(
        "matmul", Kind.PRODUCT, (a, b), shape, result, kernel, flops=2 * depth * math.prod(shape), reads=reads
    )


def accumulator(a: Value, b: Value, depth: int) -> DType:
    """The type to multiply in. BLAS takes only floats, so integers use the narrowest in which every sum is exact."""
    if is_float(a.dtype):
        return np.dtype(np.float64 if a.dtype == np.float64 else np.float32)
    bound = depth * _magnitude(a.array) * _magnitude(b.array)
    return np.dtype(np.float32 if bound < 1 << 24 else np.float64 if bound < 1 << 53 else np.int64)


def _magnitude(array: Array) -> int:
    return max(int(array.max(initial=0)), -int(array.min(initial=0)))


def einsum(equation: str, *operands: Value) -> Value:
    terms, output = _explicit(equation.replace(" ", ""), operands)
    sizes: dict[str, int] = {}
    for term, operand in zip(terms, operands, strict=True):
        for letter, size in zip(term, operand.shape, strict=True):
            known = sizes.setdefault(letter, size)
            if size != known and 1 not in (size, known):
                raise ShapeError(f"axis {letter} of {equation!r} has both size {known} and size {size}")
            sizes[letter] = size if known == 1 else known

    def kernel() -> Array:
        arrays = (widened(each.array) for each in operands)
        return np.asarray(np.einsum(f"{','.join(terms)}->{output}", *arrays, optimize=len(operands) > 1))

    shape = tuple(sizes[letter] for letter in output)
    return derive(
        "einsum", Kind.PRODUCT, operands, shape, operands[0].dtype, kernel, flops=2 * math.prod(sizes.values())
    )


def _explicit(equation: str, operands: tuple[Value, ...]) -> tuple[list[str], str]:
    """The equation's terms and output, with the output stated and letters in place of each ellipsis."""
    left, arrow, output = equation.partition("->")
    terms = left.split(",")
    spare = "".join(letter for letter in ascii_letters if letter not in equation)
    hidden = [each.rank - len(term) + 3 if "..." in term else 0 for term, each in zip(terms, operands, strict=True)]
    batch = spare[: max(hidden)]
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    terms = [term.replace("...", batch[len(batch) - count :]) for term, count in zip(terms, hidden, strict=True)]
    return terms, output.replace("...", batch)
