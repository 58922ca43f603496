"""Applying one function to every run of a job, in this process or on an executor."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from inspector.job import Job, Run
from inspector.progress import status_line
from runtime.errors import OpscopeError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

T = TypeVar("T")

IN_FLIGHT = max(32, 2 * (os.cpu_count() or 1))


def map_runs(
    job: Job,
    function: Callable[[Run], T],
    executor: Executor | None = None,
    *,
    label: str | None = None,
    in_flight: int = IN_FLIGHT,
) -> Iterator[T]:
    """The function's result for each run, in order. With a `label`, a terminal shows the progress.

    Independent runs go to the executor, and at most `in_flight` of them are under way or waiting to be taken. For
    other processes, the function and its results must pickle. Runs that carry state always stay in this process.
    """
    sequence = job.sequence
    if executor is None or not sequence.independent or len(sequence) == 1:
        return with_progress(map(function, job.runs()), len(sequence), label)
    return with_progress(_submitted(job, function, executor, in_flight), len(sequence), label)


def with_progress(items: Iterable[T], length: int, label: str | None) -> Iterator[T]:
    """The same items. If there are several, the progress line counts them."""
    if label is None or length < 2:
        yield from items
        return
    with status_line() as say:
        say(f"{label} input 1 of {length:,}")
        for done, item in enumerate(items, 1):
            yield item
            say(f"{label} input {min(done + 1, length):,} of {length:,}")


@contextmanager
def process_pool(processes: int) -> Iterator[Executor | None]:
    """None for one process, which needs no pool. On an error or Ctrl+C, the workers are ended at once."""
    if processes == 1:
        yield None
        return
    import multiprocessing
    from concurrent.futures import BrokenExecutor, ProcessPoolExecutor

    # Forking a process that has threads is not safe.
    pool = ProcessPoolExecutor(processes, multiprocessing.get_context("spawn"), _start_worker)
    try:
        yield pool
    except BrokenExecutor as error:
        raise OpscopeError("A worker process was killed, perhaps for lack of memory. Try fewer --jobs.") from error
    finally:
        for worker in multiprocessing.active_children():
            worker.terminate()
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    import signal

    from threadpoolctl import threadpool_limits

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers Ctrl+C.
    threadpool_limits(1)


def _submitted(job: Job, function: Callable[[Run], T], executor: Executor, in_flight: int) -> Iterator[T]:
    waiting: deque[Future[T]] = deque()
    try:
        for number in range(len(job.sequence)):
            waiting.append(executor.submit(_apply, function, job.for_run(number), number))
            if len(waiting) >= in_flight:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        for future in waiting:
            future.cancel()


def _apply(function: Callable[[Run], T], job: Job, number: int) -> T:
    return function(job.run(number))
