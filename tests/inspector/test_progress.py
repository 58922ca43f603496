import io
import sys
import threading

import pytest

from inspector import progress
from inspector.cli.options import tell
from inspector.parallel import with_progress
from inspector.progress import progress_line
from runtime.execute import run
from tests.inspector.compare.networks import Net


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.written = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self.written:
            self.written.notify_all()
            return super().write(text)

    def wait_for(self, text):
        with self.written:
            assert self.written.wait_for(lambda: text in self.getvalue(), 30), self.getvalue()

    def lines(self):
        """What stays on the screen, where a carriage return lets later text cover earlier text."""
        for line in self.getvalue().split("\n"):
            shown = ""
            for part in line.split("\r"):
                shown = part + shown[len(part) :]
            yield shown.rstrip()


def test_the_line_counts_inputs_and_ops_and_leaves_no_trace_after_ctrl_c(monkeypatch):
    net, terminal = Net(2), Terminal()
    net.Neg(net.Abs("x"))
    job = net.job()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr(progress, "DELAY", 0)
    monkeypatch.setattr(progress, "INTERVAL", 0.001)

    def command():
        for number in with_progress((1, 2), 2, "Checking"):
            run(job.model, job.feed.values)
            terminal.wait_for(f"Checking input {number} of 2, op 2 of 2")
            tell("A note.")
        terminal.wait_for("Working")
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), progress_line.shown():
        command()
    assert list(terminal.lines()) == ["A note.", "A note.", ""]
