"""Limits on what a file or a run may ask for. Each lies well above real models; docs/limits.md has the main ones."""

import math
from collections.abc import Sequence

MAX_RANK = 32
MAX_ELEMENTS = 1 << 30  # in one tensor
MAX_OPS = 1_000_000
MAX_TENSORS = 4_000_000
MAX_NESTING = 64  # of subgraphs, and of frames in a run
MAX_ITERATIONS = 100_000  # of one loop
MAX_PIECES = 1_000_000  # that one op cuts a tensor into
MAX_REGIONS = 1_000_000  # in one raster


def is_possible(shape: Sequence[int]) -> bool:
    """An empty axis excuses no other: NumPy cannot make an array of 0 × 2**40 × 2**40 either."""
    return len(shape) <= MAX_RANK and min(shape, default=0) >= 0 and math.prod(filter(None, shape)) <= MAX_ELEMENTS
