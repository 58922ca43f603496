"""Work away from the screen's thread, in the order in which it was asked for."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from textual.message import Message
from textual.message_pump import MessagePump

T = TypeVar("T")


class WorkDone(Message):
    def __init__(self, worker: "SerialWorker", future: Future[Any], then: Callable[[Any], None]) -> None:
        super().__init__()
        self.worker, self.future, self.then = worker, future, then


class SerialWorker:
    """Runs jobs one after another on one thread, as keys typed ahead need. Textual's own workers run concurrently."""

    def __init__(self, owner: MessagePump) -> None:
        self._owner = owner
        self._thread = ThreadPoolExecutor(1)
        self.pending: set[Future[Any]] = set()

    def submit(self, work: Callable[[], T], then: Callable[[T], None]) -> Future[T]:
        """The owner gets a `WorkDone` message, and calls `then` on the screen's thread."""
        future = self._thread.submit(work)
        self.pending.add(future)
        future.add_done_callback(lambda _: self._owner.post_message(WorkDone(self, future, then)))
        return future

    def drop_waiting(self) -> None:
        for future in self.pending:
            future.cancel()

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
