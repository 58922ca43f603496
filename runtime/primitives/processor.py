"""What the kernels know of the machine: its BLAS and its memory allocator."""

import ctypes
import sys
from functools import cache

KEPT_BYTES = 256 << 20

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@cache
def has_small_products() -> bool:
    """Whether BLAS multiplies small matrices in place, without first copying them. OpenBLAS does with AVX-512."""
    from threadpoolctl import threadpool_info

    return any(each.get("architecture") in ("SkylakeX", "Cooperlake", "SapphireRapids") for each in threadpool_info())


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system at once, and touching fresh pages costs more than most ops do.

    This changes the allocator of the whole process, so only the command line calls it, and never the library.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that it allows
        mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)
