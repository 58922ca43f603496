"""What is done with one fuzzed input. A target may raise an OpscopeError; anything else is a finding.

Each takes the bytes and an empty folder, which is also the working folder.
"""

import re
import zlib
from contextlib import contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from inspector.analysis.summary import summary
from inspector.compare.diff import compare
from inspector.debugger.commands import COMMANDS, Quit, execute
from inspector.debugger.core import Debugger
from inspector.debugger.views.listing import Listing
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.errors import OpscopeError
from runtime.formats.registry import FORMATS
from runtime.load import load

ROOT = Path(__file__).parents[2]
SEPARATOR = b"\n--8<--\n"  # between the files of a packed folder

# The models that dumps are compared with, and that commands act on.
SUBJECTS = (
    "samples/baked.mnn",
    "samples/recurrence.ms",
    "tests/runtime/formats/mge/containers/v2.mge",
    "tests/runtime/formats/ms/recorded/int8.ms",
)
_ALWAYS = ("info plan", "step 3", "info op", "next 60")
_IN_TURN = (
    *("info moves", "info memory", "info raster", "info tensors", "info value", "info channels", "info layout"),
    *("info locked", "info unreferenced", "backtrace", "trace #1", "trace #2", "print #1", "print %1", "check"),
    *("dump run.npz *", "dump run", "dump run.csv", "dump run.dot", "dump run --as packed", "reverse-continue"),
)
_OPENS_NO_FILE = ("print", "display", "watch", "break", "trace", "info")


@contextmanager
def refusable():
    """A refusal is a right answer, if it is a whole sentence and does not come from the cap on memory."""
    try:
        yield
    except OpscopeError as error:
        cause = error
        while cause := cause.__cause__:
            if isinstance(cause, MemoryError):
                raise cause from None
        if not str(error).endswith((".", "?")):
            raise AssertionError(f"not a sentence: {error}").with_traceback(error.__traceback__) from None


def model(extension, data, folder):
    """Open it, and do what `info`, the listing, `plan` and a short run do; and one more command, in turn."""
    with refusable():
        job = Job.open(_saved(data, folder / f"model.{extension}"))
        with refusable():
            _shown(summary(job, detailed=True))
        debugger = Debugger(job)
        _shown(Listing(debugger).report())
        for line in (*_ALWAYS, _IN_TURN[zlib.crc32(data) % len(_IN_TURN)]):
            _obey(debugger, line)


def weights(data, folder):
    """Decode every constant of a model in any format. The same bytes serve as MNN's side file."""
    _saved(data, folder / "model.weight")
    with refusable():
        for tensor in load(_saved(data, folder / "model")).tensors:
            if value := tensor.stored_value():
                with refusable():
                    assert value.array.dtype == value.dtype
                    assert value.real.shape == value.shape


def dumps(data, folder):
    """Unpack a folder of tensor files, and use it as a reference and as an input."""
    job, files = _subject(data), _unpacked(data[1:], folder / "dump")
    path = files[0] if len(files) == 1 and files[0].suffix not in (".bin", "") else folder / "dump"
    with refusable():
        _shown(compare(job, path).report())
    for source in {path, *files[:1]}:
        with refusable():
            Job(job.model, InputOptions(sources=(str(source),))).stepper()


def expressions(data, _):
    """Lines of debugger commands."""
    debugger = Debugger(_subject(data))
    with suppress(Quit):
        for line in data[1:].decode(errors="surrogateescape").split("\n")[:12]:
            with refusable():
                if stays_in_the_folder(line):
                    _obey(debugger, line)


TARGETS = {name: partial(model, name) for name in FORMATS} | {
    each.__name__: each for each in (weights, dumps, expressions)
}


def stays_in_the_folder(line):
    """Whether a command can name no file outside the working folder."""
    leads_out = re.search(r"[/\\~]|\.\.|[a-zA-Z]:[a-zA-Z_.]", line)
    return not leads_out or COMMANDS.find(line.split()[0]).name in _OPENS_NO_FILE


def packed(subject, files):
    """The input of `dumps` for files by name."""
    return bytes([subject]) + SEPARATOR.join(name.encode() + b"\n" + contents for name, contents in files.items())


def _unpacked(data, folder):
    folder.mkdir()
    files = {}
    for part in data.split(SEPARATOR):
        name, _, contents = part.partition(b"\n")
        if name := re.sub(rb"[^\w .%+-]", b"_", name[:200]).strip(b".").decode():
            files[name] = _saved(contents, folder / name)
    return list(files.values())


def _subject(data):
    return subject(data[0] % len(SUBJECTS) if data else 0)


@cache
def subject(number):
    return Job.open(ROOT / SUBJECTS[number])


def _saved(data, path):
    path.write_bytes(data)
    return path


def _obey(debugger, line):
    with refusable():
        _shown(execute(debugger, line))
        if debugger.failure:
            raise debugger.failure


def _shown(report):
    assert all(line.text.isprintable() for line in report.lines())
    report.json()
