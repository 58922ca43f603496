"""One line on standard error that tells a user at a terminal what a slow command is doing.

A thread draws it, so it also moves during one long op and while an engine runs in another process.
"""

import shutil
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from runtime.call import latest_call
from runtime.text import printable

DELAY = 1.0  # seconds without output before the line appears
INTERVAL = 0.2  # seconds between updates
STALE = 2.0  # After so many seconds at one op, the command has probably gone on to other work.


class ProgressLine:
    def __init__(self) -> None:
        self.message = ""  # what the command is doing, if it has said
        self._lock, self._stopped = threading.RLock(), threading.Event()
        self._width, self._last_output = 0, time.monotonic()

    @contextmanager
    def shown(self) -> Iterator[None]:
        """Only the command line calls this, so the Python interface never prints progress."""
        self.message, self._stopped = "", threading.Event()
        if sys.stderr.isatty():
            threading.Thread(target=self._update, args=(self._stopped,), daemon=True).start()
        try:
            yield
        finally:
            self.stop()

    def stop(self) -> None:
        """Erase the line for good, for example before the full-screen debugger starts."""
        with self.hidden():
            self._stopped.set()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Keep the line away while something else is printed."""
        with self._lock:
            if self._width:
                self._draw("")
            yield
            self._last_output = time.monotonic()

    def _update(self, stopped: threading.Event) -> None:
        start = moved = self._last_output
        op = None
        while not stopped.wait(INTERVAL):
            now = time.monotonic()
            if latest_call.op != op:
                op, moved = latest_call.op, now
            place = f", op {op + 1:,} of {latest_call.ops:,}" if latest_call.ops and now - moved < STALE else ""
            with self._lock:
                if not stopped.is_set() and now - self._last_output >= DELAY:
                    self._draw(f"{now - start:.0f} s: {self.message or 'Working'}{place}. Ctrl+C stops.")

    def _draw(self, text: str) -> None:
        text = printable(text)[: shutil.get_terminal_size().columns - 1]  # A line that wraps cannot be erased.
        with suppress(OSError):  # The terminal may have been closed.
            print(f"\r{text.ljust(self._width)}\r", end="", file=sys.stderr, flush=True)
        self._width = len(text)


progress_line = ProgressLine()


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """A function that sets the line's message. The earlier message comes back at the end."""
    earlier = progress_line.message

    def say(message: str) -> None:
        progress_line.message = message

    try:
        yield say
    finally:
        say(earlier)
