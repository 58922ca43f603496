"""The base class of references that run in a child process."""

import os
import threading
from abc import abstractmethod
from collections.abc import Generator, Iterator

from inspector.inputs.feed import Feed
from inspector.references.base import Lockstep, Reference, ReferenceRun
from runtime.record import Tick

_kept = threading.local()


class ChildReference(Reference):
    """An executor's worker gets a new copy for each input. The copies share one child, which is slow to start."""

    def __init__(self) -> None:
        self._key, self._is_copy = os.urandom(16), False

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_is_copy": True}

    @abstractmethod
    def runs_in_child(self, feeds: Iterator[Feed], tick: Tick, memory: int) -> Generator[ReferenceRun]:
        """As `runs`, in one child that ends with the generator."""

    def runs(self, feeds: Iterator[Feed], tick: Tick, memory: int) -> Generator[ReferenceRun]:
        if not self._is_copy:
            yield from self.runs_in_child(feeds, tick, memory)
            return
        for feed in feeds:
            if getattr(_kept, "key", None) != self._key:
                _kept.child = Lockstep(self.runs_in_child, tick, memory)
            _kept.key = None  # A generator that raises is finished.
            run = _kept.child.run(feed)
            _kept.key = self._key
            yield run
