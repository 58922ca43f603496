"""Timing two sides against each other, in processes that share nothing."""

import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

FOLDER = Path(__file__).parents[2] / ".engines" / "bench"
OPSCOPE = Path(sys.executable).with_name("opscope")
THREADS = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")
_RSS_UNIT = 1 if sys.platform == "darwin" else 1024


@dataclass(frozen=True)
class Figure:
    what: str
    against: str
    measured: float
    baseline: float
    target: float  # the most that the ratio may be
    unit: str = "s"  # or "B"

    @property
    def ratio(self):
        return self.measured / self.baseline


@dataclass(frozen=True)
class Bench:
    threads: int = 1
    cpu_time: bool = False
    scale: Path | None = None  # a folder with ops_3000.mnn and ops_30000.mnn

    def clock(self):
        if not self.cpu_time:
            return time.perf_counter()
        children = resource.getrusage(resource.RUSAGE_CHILDREN)
        return time.process_time() + children.ru_utime + children.ru_stime

    def seconds(self, work):
        start = self.clock()
        work()
        return self.clock() - start

    def median_times(self, *sides, rounds=5, repeats=3):
        """The median time of each side. They alternate, so that a busy moment costs all of them alike."""
        times = [[] for _ in sides]
        for side in sides:
            side()
        for _ in range(rounds):
            for side, taken in zip(sides, times, strict=True):
                if self.threads > 1:
                    time.sleep(0.15)  # until the other side's idle threads have stopped spinning
                taken += [self.seconds(side) for _ in range(repeats)]
        return [statistics.median(taken) for taken in times]

    def in_new_process(self, work, *arguments):
        """The result of `work` in a new process, forked from an empty one so that its peak memory is its own."""
        settings = dict.fromkeys(THREADS, str(self.threads))
        context = multiprocessing.get_context("forkserver")
        with ProcessPoolExecutor(1, context, _prepare, (settings,)) as pool:
            return pool.submit(work, *arguments).result()


def _prepare(settings):
    os.environ.update(settings)  # before NumPy is imported
    from inspector.cli import tune_process

    tune_process()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # MNN prints its settings, which would land in the table


def peak_bytes():
    """The most memory that this process has had resident, mapped files included."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * _RSS_UNIT


def command_peak_bytes(*arguments):
    """The same for one `opscope` command, which must succeed. Call it in a new process."""
    subprocess.run([OPSCOPE, *arguments], check=True, capture_output=True)
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * _RSS_UNIT
