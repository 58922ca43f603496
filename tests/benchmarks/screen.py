"""The screen as its user meets it: a process in a pseudo-terminal, timed by the bytes that it sends."""

import os
import pty
import resource
import select
import statistics
import subprocess
import sys
import termios
import time
from contextlib import contextmanager

from samples import FOLDER as SAMPLES
from tests.benchmarks.measure import OPSCOPE, THREADS, Figure
from tests.benchmarks.models import chain, model

EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("nothing here")

Empty().run()
"""
OPTION_LIST = """
from textual.app import App
from textual.widgets import OptionList

class Bare(App):
    CSS = "OptionList { height: 1fr; max-height: 100%; }"

    def compose(self):
        yield OptionList(*(f"option {number}" for number in range(3000)))

Bare().run()
"""
DOWN, UP = "\x1b[B", "\x1b[A"
KEYS = {"move": [DOWN] * 10 + [UP] * 10, "step": ["n"] * 20, "switch pane": ["2", "3", "4", "1"] * 5}
QUIET = 0.12  # seconds without output, after which a repaint counts as complete
PATIENCE = 120
REPEAT_RATE = 30  # keys a second


class Terminal:
    def __init__(self, descriptor, process):
        self._clock = (~process.pid << 3) | 2  # what clock_getcpuclockid gives on Linux
        self._descriptor, self._started, self._seen = descriptor, time.perf_counter(), b""

    def wait_for(self, text):
        """Seconds from the start of the process until it has shown this."""
        while text.encode() not in self._seen:
            assert self._read(PATIENCE), f"{text!r} never appeared"
        return time.perf_counter() - self._started

    def press(self, key):
        """Seconds until the first byte of the repaint, and until its last."""
        start = time.perf_counter()
        os.write(self._descriptor, key.encode())
        assert self._read(PATIENCE), f"{key!r} changed nothing"
        return time.perf_counter() - start, self.settle() - start

    def cpu_seconds(self):
        return time.clock_gettime(self._clock)

    def cpu_for(self, key):
        before = self.cpu_seconds()
        self.press(key)
        return self.cpu_seconds() - before

    def hold(self, key, count):
        """The CPU time of each of these keys, when they come as fast as a keyboard repeats."""
        before = self.cpu_seconds()
        for _ in range(count):
            os.write(self._descriptor, key.encode())
            due = time.perf_counter() + 1 / REPEAT_RATE
            while (left := due - time.perf_counter()) > 0:
                self._read(left)
        self.settle(0.5)
        return (self.cpu_seconds() - before) / count

    def settle(self, quiet=QUIET):
        last = time.perf_counter()
        while self._read(quiet):
            last = time.perf_counter()
        return last

    def _read(self, timeout):
        ready = select.select([self._descriptor], [], [], timeout)[0]
        if ready:
            try:
                self._seen = self._seen[-(1 << 18) :] + os.read(self._descriptor, 1 << 16)
            except OSError as error:
                raise AssertionError(f"It ended:\n{self._seen[-3000:].decode(errors='replace')}") from error
        return bool(ready)


@contextmanager
def terminal(bench, *command):
    controller, device = pty.openpty()
    termios.tcsetwinsize(device, (50, 180))
    settings = os.environ | dict.fromkeys(THREADS, str(bench.threads)) | {"TERM": "xterm-256color"}
    settings |= {"COLUMNS": "180", "LINES": "50"}
    with subprocess.Popen(command, stdin=device, stdout=device, stderr=device, env=settings) as process:
        os.close(device)
        try:
            yield Terminal(controller, process)
        finally:
            process.kill()
            os.close(controller)


def first_frame(bench):
    def seconds(text, *command):
        with terminal(bench, *command) as screen:
            screen.wait_for(text)
            return screen.cpu_seconds()

    sides = ("Permute", OPSCOPE, chain(bench, 3000)), ("nothing here", sys.executable, "-c", EMPTY_APP)
    rounds = [[seconds(*side) for side in sides] for _ in range(8)]
    times = map(statistics.median, zip(*rounds[1:], strict=True))
    return [Figure("First frame, 3,000 ops: CPU time", "an empty Textual app", *times, 2)]


def keys(bench):
    with (
        terminal(bench, OPSCOPE, chain(bench, 30000)) as large,
        terminal(bench, OPSCOPE, SAMPLES / "shapes.mnn") as small,
    ):
        for screen in (small, large):
            screen.wait_for("peak")  # the plan is ready
            screen.settle(0.5)
        large.press("O")  # folded, it has too few rows to move through
        large.settle(1)
        for name, presses in KEYS.items():
            rounds = [[screen.press(key)[1] for screen in (large, small)] for key in presses]
            times = map(statistics.median, zip(*rounds, strict=True))
            yield Figure(f"Key to repaint, 30,000 ops: {name}", "samples/shapes.mnn", *times, 1.5)


def against_option_list(bench):
    """In the flat listing, where every row has lanes and a tensor."""
    with (
        terminal(bench, OPSCOPE, chain(bench, 3000)) as screen,
        terminal(bench, sys.executable, "-c", OPTION_LIST) as bare,
    ):
        screen.wait_for("peak")
        bare.wait_for("option 9")
        for each in (screen, bare):
            each.settle(0.5)
        screen.press("O")
        for name, presses, target in (("a cursor key", KEYS["move"] * 2, 2), ("`n`", KEYS["step"] * 2, 3)):
            pairs = zip(presses, KEYS["move"] * 2, strict=True)
            rounds = [(screen.cpu_for(key), bare.cpu_for(cursor_key)) for key, cursor_key in pairs]
            times = map(statistics.median, zip(*rounds, strict=True))
            yield Figure(f"CPU time for {name}, 180×50", "a cursor key in a bare OptionList", *times, target)
        for name, key in (("a held cursor key", DOWN), ("a held `n`", "n")):
            yield Figure(f"CPU time for {name}", "the time until it repeats", screen.hold(key, 90), 1 / REPEAT_RATE, 1)


def continuing(bench):
    """Starting and opening are left out on both sides."""
    path = chain(bench, 30000)

    def batch(*commands):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        arguments = [word for command in commands for word in ("-ex", command)]
        subprocess.run([OPSCOPE, path, "--batch", *arguments], check=True, capture_output=True)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def on_screen():
        with terminal(bench, OPSCOPE, path) as screen:
            screen.wait_for("peak")
            screen.settle(0.5)
            before = screen.cpu_seconds()
            screen.press("c")
            screen.wait_for("The run is over")
            return screen.cpu_seconds() - before

    rounds = [(on_screen(), batch("continue") - batch("print 1")) for _ in range(3)]
    times = map(statistics.median, zip(*rounds, strict=True))
    return [Figure("`continue` on the screen, 30,000 ops: CPU time", "`--batch`", *times, 1.2)]


def large_tensors(bench):
    """The keys are pressed while the tensors are being computed and summarised."""
    with terminal(bench, OPSCOPE, model("large_tensors.onnx")) as screen:
        screen.wait_for("peak")
        screen.settle(0.5)
        screen.press("O")
        waits = [screen.press(key)[0] for key in ["c", "2", "3", "4", "1"]]
        screen.wait_for("The run is over")  # Only then is the cursor at the end, with rows to move up through.
        waits += [screen.press(key)[0] for key in ["2", *[UP] * 6, "4", *[DOWN] * 6, "1"]]
    return [Figure("Slowest answer to a key, 100 million elements", "a quarter of a second", max(waits), 0.25, 1)]
