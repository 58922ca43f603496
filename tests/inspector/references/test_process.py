"""A driver's child process, with a stand-in engine that misbehaves on request."""

import os
import textwrap

import pytest

from inspector.references import driver_process
from inspector.references.base import ReferenceFailure
from inspector.references.driver_process import DriverOptions, DriverProcess, DriverScript
from runtime.errors import UsageError

SCRIPT = """
    import os, time
    class Driver:
        def pid(self):
            print("chatter")
            return os.getpid()
        def abort(self):
            os.write(1, b"bad kernel\\n")
            os._exit(134)
        def hang(self):
            print("looping")
            time.sleep(60)
"""


@pytest.fixture
def started(tmp_path, monkeypatch):
    def start(text=SCRIPT, tick=lambda: None, **options):
        (tmp_path / "fake_driver.py").write_text(textwrap.dedent(text))
        monkeypatch.setattr(DriverScript, "path", tmp_path / "fake_driver.py")
        return DriverProcess(DriverScript("fake", "Fake", "fake-engine"), DriverOptions(**options), tick)

    return start


def test_one_child_serves_many_calls_and_another_follows_an_abort(started):
    with started() as child:
        child.call("open")
        first = child.call("pid")
        assert child.call("pid") == first
        with pytest.raises(ReferenceFailure, match=r"Fake aborted \(exit status 134\)") as caught:
            child.call("abort")
        assert (caught.value.kind, caught.value.last_words) == ("aborted", ["bad kernel"])
        child.call("open")
        assert child.call("pid") != first
    assert not child.folder.exists()


def test_a_hang_ends_at_the_timeout(started):
    with started() as child:
        child.call("open")
        child.options = DriverOptions(timeout=0.3)
        with pytest.raises(ReferenceFailure, match=r"no answer within 0\.3 seconds") as caught:
            child.call("hang")
    assert caught.value.kind == "hung"


@pytest.mark.skipif(os.name != "posix", reason="It asks whether a process exists by a signal.")
def test_an_interrupt_ends_the_child(started):
    interrupts = []

    def tick():
        if interrupts:
            raise KeyboardInterrupt

    with started(tick=tick) as child:
        child.call("open")
        interrupts.append(child.call("pid"))
        with pytest.raises(KeyboardInterrupt):
            child.call("hang")
        with pytest.raises(ProcessLookupError):
            os.kill(interrupts[0], 0)


def test_a_missing_engine_is_named_with_the_command_that_installs_it(started):
    with started("import no_such_engine") as child, pytest.raises(UsageError, match="-m pip install fake-engine"):
        child.call("open")


def test_settings_are_read_whatever_their_case_and_spaces():
    assert driver_process.parse_settings(["Threads = 4", "delegate=XNNPACK"]) == {"threads": "4", "delegate": "xnnpack"}
    with pytest.raises(UsageError, match="given twice"):
        driver_process.parse_settings(["threads=1", "THREADS=2"])
