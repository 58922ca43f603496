"""Multiplying many rows by one matrix, such as a layer's weights.

BLAS rearranges both matrices on every call, which for a network's sizes is a third of its time. OpenBLAS on AVX-512
skips that for small products. So there the weights are cut once into narrow panels, and each product into small ones.
"""

import ctypes
import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np

from runtime.primitives.processor import has_small_products
from runtime.value import Array, DType, Shape, Value

SMALL_PRODUCT = 1_000_000  # OpenBLAS's limit on rows × depth × columns
PANEL_WIDTH = 64  # four registers
PANEL_SIZE = 1152 * PANEL_WIDTH  # a panel then stays in the second-level cache
KERNEL_ROWS = 6  # that OpenBLAS holds in registers at once
FEWEST_ROWS = 32  # fewer do not repay cutting the matrix up
CACHE_LINE = 64


def arranged(weight: Value, view: Callable[[Array], Array], shape: Shape, rows: int, dtype: DType) -> Array:
    """A weight made ready for `multiply`. `view` turns its axes so that, merged, they are (depth, columns)."""
    cut = _panel_shape(*shape) if dtype == np.float32 and rows >= FEWEST_ROWS and has_small_products() else None

    def prepare(array: Array) -> Array:
        turned = view(array)
        if cut is None:
            if turned.ndim > 2:  # the columns of a filter lie furthest apart, so the copy is cheaper this way round
                return np.moveaxis(turned, -1, 0).reshape(shape[::-1]).astype(dtype, copy=False).T
            return turned.astype(dtype, copy=False)
        columns = np.moveaxis(turned.reshape(*turned.shape[:-1], -1, cut[1]), -2, 0)
        panels = aligned(columns.shape, dtype)
        panels[...] = columns
        return panels.reshape(len(panels), -1, *cut)

    return weight.prepared((view, dtype, cut), prepare)


def multiply(left: Array, right: Array, out: Array) -> None:
    """`right` is a matrix, or panels of shape (across, down, depth, width)."""
    if right.ndim == 2:
        np.matmul(left, right, out=out)
        return
    across, down, depth, width = right.shape
    sums = out.reshape(len(out), across, width)
    _small_products(left[:, :depth], right[:, 0], sums)
    for level in range(1, down):
        sums += _small_products(left[:, level * depth :][:, :depth], right[:, level], np.empty_like(sums))


def multiply_batches(left: Array, right: Array) -> Array:
    """As `left @ right`. A transposed matrix, as attention has, would make a small product wake all of BLAS."""
    rows = left.shape[-2] if min(left.ndim, right.ndim) > 2 else 0
    small = rows >= FEWEST_ROWS and rows * math.prod(right.shape[-2:]) <= SMALL_PRODUCT
    return np.asarray(left @ (np.ascontiguousarray(right) if small else right))


def _small_products(left: Array, panels: Array, out: Array) -> Array:
    across, depth, width = panels.shape
    height = _block_height(len(left), SMALL_PRODUCT // (depth * width))
    whole = len(left) // height * height
    blocks, target = left[:whole].reshape(-1, height, depth), out[:whole].reshape(-1, height, across, width)
    target = target.transpose(2, 0, 1, 3)
    if whole == len(left):
        np.matmul(blocks, panels[:, None], out=target, order="C")  # in this order, each panel is fetched just once
        return out
    count = 2 * PANEL_SIZE // (depth * width)  # the rows left over should find these panels still in the cache
    for some in (slice(first, first + count) for first in range(0, across, count)):
        np.matmul(blocks, panels[some, None], out=target[some], order="C")
        np.matmul(left[whole:], panels[some], out=out[whole:, some].transpose(1, 0, 2))
    return out


@lru_cache(maxsize=1024)
def _block_height(rows: int, most: int) -> int:
    """If it can be, one that leaves no rows over."""
    even = (size for size in range(most, max(most // 4, 2 * KERNEL_ROWS), -1) if rows % size == 0)
    return rows if rows <= most else next(even, most // KERNEL_ROWS * KERNEL_ROWS)


@lru_cache(maxsize=1024)
def _panel_shape(depth: int, columns: int) -> tuple[int, int] | None:
    """None where panels would be no faster, or no size divides the matrix."""
    wide = PANEL_WIDTH if columns % PANEL_WIDTH == 0 else columns
    if not (0 < wide < 3 * PANEL_WIDTH and depth):
        return None
    deepest = min(depth, PANEL_SIZE // wide)
    deep = next((size for size in range(deepest, deepest // 4, -1) if depth % size == 0), 0)
    return (deep, wide) if deep else None


def aligned(shape: Shape, dtype: DType) -> Array:
    """An empty array that starts on a cache line. A load or store that straddles two takes twice as long."""
    spare = np.empty(math.prod(shape) * dtype.itemsize + CACHE_LINE, np.uint8)
    return np.ndarray(shape, dtype, spare, -ctypes.addressof(ctypes.c_char.from_buffer(spare.data)) % CACHE_LINE)
