"""A driver in a child process, which may print, abort or hang without harm to this one."""

from __future__ import annotations

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import IO, Any, Self

from inspector.export.request import portable, write_npy
from inspector.progress import progress_line, status_line
from inspector.references.base import FailureKind, ReferenceFailure
from runtime.errors import UsageError
from runtime.record import Tick
from runtime.text import without_colours
from runtime.value import Array

DRIVERS = Path(__file__).with_name("drivers")
DEFAULT_TIMEOUT = 600
PYTHON_VARIABLE = "OPSCOPE_PYTHON"

_LAST_LINES, _LAST_BYTES, _LONGEST_LINE = 6, 4000, 1000
_ROUTINE = re.compile(r"INFO: |The device supports: |CPU Group: ")  # what the engines print whenever they start


@dataclass(frozen=True, slots=True)
class DriverOptions:
    python: str | None = None  # by default $OPSCOPE_PYTHON, or else the one that runs opscope
    settings: Mapping[str, str] = field(default_factory=dict)
    timeout: float = DEFAULT_TIMEOUT  # in seconds, for each request


def parse_settings(texts: Iterable[str]) -> dict[str, str]:
    settings = {}
    for text in texts:
        key, _, value = (part.strip() for part in text.partition("="))
        if not key or not value:
            raise UsageError(f"An engine's setting is written KEY=VALUE, as in threads=4, and not {text!r}.")
        if key.lower() in settings:
            raise UsageError(f"The engine's setting {key!r} is given twice.")
        settings[key.lower()] = value if "." in key else value.lower()
    return settings


@dataclass(frozen=True, slots=True)
class DriverScript:
    name: str  # as in engine:NAME
    title: str
    package: str  # for pip

    @property
    def path(self) -> Path:
        return DRIVERS / f"{self.name}_driver.py"


class DriverProcess:
    """The child starts with the first request, and again after it has died. Use this in a `with` block."""

    def __init__(self, script: DriverScript, options: DriverOptions, tick: Tick = lambda: None) -> None:
        self.script, self.options, self._tick = script, options, tick
        self.python = os.path.expanduser(options.python or os.environ.get(PYTHON_VARIABLE) or sys.executable)  # noqa: PTH111
        self._scratch = tempfile.TemporaryDirectory(prefix="opscope-", ignore_cleanup_errors=True)
        self.folder = Path(self._scratch.name)
        self._child: subprocess.Popen[bytes] | None = None
        self._replies: SimpleQueue[bytes] = SimpleQueue()
        self._is_ready = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stop()
        self._scratch.cleanup()

    def call(self, method: str, **arguments: Any) -> Any:
        """The method "open" makes the script's `Driver`, and any other calls that object's. Arguments are JSON."""
        child, title = self._child or self._start(), self.script.title
        assert child.stdin is not None
        start = self._log.stat().st_size
        request = {"method": method, "arguments": arguments, "timeout": self.options.timeout}
        with suppress(OSError):  # A child that has died is noticed below.
            child.stdin.write(json.dumps(request).encode() + b"\n")
            child.stdin.flush()
        try:
            with status_line() as say:
                say(progress_line.message or f"Waiting for {title}")
                reply = self._wait()
        except BaseException:
            self._stop()
            raise
        if reply is None:
            self._stop()
            message = f"{title} gave no answer within {self.options.timeout:g} seconds. --timeout sets the limit."
            raise ReferenceFailure(message, FailureKind.HUNG, self._last_words(start))
        if not reply:
            with suppress(subprocess.TimeoutExpired):
                child.wait(5)
            self._stop()
            if not self._is_ready:
                said = " ".join(self._last_words(start)[-2:])
                raise UsageError(
                    f"{self.python} could not run the driver ({_describe_exit(child.returncode)}). {said}".strip()
                )
            message = f"{title} aborted ({_describe_exit(child.returncode)})."
            raise ReferenceFailure(message, FailureKind.ABORTED, self._last_words(start))
        if "usage" in reply:
            raise UsageError(reply["usage"])
        if "missing" in reply:
            command = shlex.join([self.python, "-m", "pip", "install", self.script.package])
            raise UsageError(
                f"{title} cannot be imported ({reply['missing']}). Install it with `{command}`, "
                "or give --python the interpreter that has it."
            )
        if "error" in reply:
            words = [*self._last_words(start), *_lines(reply["error"])]
            self._stop()  # An engine that has failed may have corrupted its process.
            raise ReferenceFailure(f"{title} refused to run it.", FailureKind.REFUSED, words)
        return reply["result"]

    def write_inputs(self, arrays: Mapping[str, Array]) -> Path:
        path = self.folder / "inputs.npz"
        write_npz(path, arrays)
        return path

    @contextmanager
    def dump(self, arrays: Mapping[str, Array], **arguments: Any) -> Iterator[Path]:
        """The folder that the driver writes for these inputs. It lasts until the block ends."""
        folder = self.folder / "dump"
        try:
            self.call("dump", inputs=str(self.write_inputs(arrays)), folder=str(folder), **arguments)
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @property
    def _log(self) -> Path:
        return self.folder / "log"

    def _start(self) -> subprocess.Popen[bytes]:
        command = [self.python, "-u", str(DRIVERS / "worker.py"), str(self.script.path), str(self.folder)]
        scratch = dict.fromkeys(("TMPDIR", "TEMP"), str(self.folder))  # A child that is killed cannot tidy up.
        environment = child_environment() | scratch
        try:
            with self._log.open("ab") as log:
                pipe = subprocess.PIPE
                self._child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=log, env=environment)
        except OSError as error:
            raise UsageError(f"Cannot run {self.python}: {(error.strerror or str(error)).lower()}.") from error
        self._replies, self._is_ready = SimpleQueue(), False
        Thread(target=_forward_lines, args=(self._child.stdout, self._replies), daemon=True).start()
        return self._child

    def _wait(self) -> dict[str, Any] | None:
        """The reply; an empty one if the child has ended, and None if it takes too long."""
        deadline = time.monotonic() + self.options.timeout
        while time.monotonic() < deadline:
            self._tick()
            with suppress(Empty):
                line = self._replies.get(timeout=0.1)
                if self._is_ready or not line:
                    return json.loads(line or "{}")
                self._is_ready = line.strip() == b"ready"  # An interpreter may print something as it starts.
        return None

    def _stop(self) -> None:
        if child := self._child:
            self._child = None
            child.kill()
            child.wait()
            assert child.stdin is not None
            with suppress(OSError):
                child.stdin.close()

    def _last_words(self, start: int) -> list[str]:
        with self._log.open("rb") as log:
            log.seek(max(start, self._log.stat().st_size - _LAST_BYTES))
            return _lines(log.read().decode(errors="replace"))


def child_environment() -> dict[str, str]:
    """The variables for a process that runs an engine. It must send no telemetry and leave no bytecode behind."""
    return {**os.environ, "ORT_DISABLE_TELEMETRY": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    """np.savez would take an input named `file` for its own argument."""
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                write_npy(file, portable(array))


def _forward_lines(source: IO[bytes], lines: SimpleQueue[bytes]) -> None:
    with source:
        for line in source:
            lines.put(line)
    lines.put(b"")


def _lines(text: str) -> list[str]:
    lines = (line.strip()[:_LONGEST_LINE] for line in without_colours(text).splitlines())
    return [*dict.fromkeys(line for line in lines if line and not _ROUTINE.match(line))][-_LAST_LINES:]


def _describe_exit(status: int) -> str:
    return (signal.strsignal(-status) or f"signal {-status}").lower() if status < 0 else f"exit status {status}"
