"""What the kernels know of the machine: its BLAS, its allocator, and the cores that they may use."""

import ctypes
import os
import sys
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

MOST_THREADS = 8  # more would only queue for the interpreter's lock
LEAST_SHARE = 25_000_000  # multiplications, or work as long: handing over less saves too little
KEPT_BYTES = 256 << 20

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_shared = ContextVar("shared", default=False)


@dataclass(frozen=True, slots=True)
class Processor:
    threads: int  # as many as BLAS would use, so OPENBLAS_NUM_THREADS sets it
    small_products: bool  # its BLAS multiplies small matrices where they lie, without first copying them


@cache
def processor() -> Processor:
    from threadpoolctl import threadpool_info

    blas: dict[str, Any] = next((each for each in threadpool_info() if each["user_api"] == "blas"), {})
    wide = blas.get("architecture") in ("SkylakeX", "Cooperlake", "SapphireRapids")  # OpenBLAS with AVX-512
    return Processor(min(blas.get("num_threads", 1), MOST_THREADS), wide)


@cache
def keep_freed_memory() -> None:
    """glibc hands large blocks back to the system at once, and touching fresh pages costs more than most ops do.

    This changes the allocator of the whole process, so only the command line calls it, and never the library.
    """
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that it allows
        mallopt(_M_TRIM_THRESHOLD, KEPT_BYTES)


def share(work: Callable[[slice], object], count: int, cost: int) -> None:
    """Work through `count` items, a slice on each core. The result must not depend on where the slices part.

    Where BLAS has no small products it uses the cores itself, and its waiting threads would hold these up.
    """
    parts = min(count, cost // LEAST_SHARE)
    parts = min(parts, processor().threads) if parts > 1 and processor().small_products and not _shared.get() else 1
    if parts == 1:
        work(slice(0, count))
        return

    def do(part: int) -> None:
        _shared.set(True)
        work(slice(count * part // parts, count * (part + 1) // parts))

    # The context carries NumPy's settings for errors.
    others = [_pool(os.getpid()).submit(copy_context().run, do, part) for part in range(1, parts)]
    copy_context().run(do, 0)
    for part, other in enumerate(others, 1):
        if other.cancel():  # its core is busy with something else
            copy_context().run(do, part)
        else:
            other.result()


@cache
def _pool(process: int) -> "ThreadPoolExecutor":
    """One for each process, since threads do not survive a fork."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(processor().threads - 1)
