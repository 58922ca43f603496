"""The `opscope` command.

Each subcommand is a module here that defines a click command of its own name. It is imported only when it is used.
"""

import errno
import gc
import io
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import TextIO

import click

from inspector.progress import progress_line
from inspector.signals import exiting_on_signals
from runtime.errors import OpscopeError, UsageError, unknown_name
from runtime.files_read import forget_paths_read
from runtime.primitives.processor import keep_freed_memory
from runtime.text import printable

_MODULES = tuple(module.name for module in iter_modules(__path__))
_WRITE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        names = [name for name in _MODULES if self.get_command(ctx, name)]
        return sorted(names, key=lambda name: name != "debug")

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        found = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name, None) if cmd_name in _MODULES else None
        return found if isinstance(found, click.Command) else None

    def invoke(self, ctx: click.Context) -> object:
        with _cut_short(), progress_line.shown():
            return super().invoke(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`opscope MODEL` is short for `opscope debug MODEL`."""
        if args[:1] == ["help"]:
            args = [*args[1:], "--help"]
        with _cut_short():
            own_options = (*ctx.help_option_names, "--version")
            named = (args[0] in own_options or self.get_command(ctx, args[0])) if args else ctx.resilient_parsing
            if not named and not ctx.resilient_parsing:
                self._refuse_second_argument(ctx, args)
            return super().parse_args(ctx, args if named else ["debug", *args])

    def _refuse_second_argument(self, ctx: click.Context, args: list[str]) -> None:
        """`debug` takes one file, so the first word is a mistyped command, or the command is missing."""
        if len(args) < 2 or any(each.startswith("-") for each in args[:2]):
            return
        if not Path(args[0]).suffix:
            raise unknown_name("command", args[0], self.list_commands(ctx))
        raise UsageError(
            f"Only one model can be opened. To compare two, run `opscope diff {shlex.join(args[:2])}`. "
            "To give an input, put -i before it."
        )


@contextmanager
def _cut_short() -> Iterator[None]:
    """Click would exit with 1 for these, which here means a finding. Interruptions get the shell's own numbers."""
    try:
        yield
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(130)
    except BrokenPipeError:
        _discard(sys.stdout)
        sys.exit(141)
    except OSError as error:
        if error.errno not in _WRITE_ERRORS:
            raise
        _discard(sys.stdout)
        raise OpscopeError(f"Cannot write {error.filename or 'the output'}: {str(error.strerror).lower()}.") from error


def _discard(stream: TextIO) -> None:
    """Python would try to flush the stream again as it exits, and fail."""
    with suppress(io.UnsupportedOperation):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _fail(message: str) -> None:
    try:
        click.echo(printable(message), err=True)
    except OSError:
        _discard(sys.stderr)
    sys.exit(2)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="opscope")
def opscope() -> None:
    """gdb for on-device neural networks: .mnn, .onnx, .tflite, .ms and .mge.

    \b
    What is wrong?           Try
    I want to look around    opscope net.mnn -i cat.jpg
    What does it expect?     opscope info net.mnn
    Wrong after conversion   opscope diff net.mnn net.onnx -i cat.jpg
    Right only in PyTorch    opscope diff net.onnx model.py:build
    Wrong only in my app     opscope diff net.mnn -i cat.jpg --app-input app.bin
    Is it the engine?        opscope diff net.mnn engine
    Wrong only on a device   opscope diff net.mnn output/ -i test_folder/
    Wrong after some tokens  opscope diff lm.mnn lm.onnx --prompt Hi --generate 9
    Wrong after some frames  opscope diff vad.mnn vad.onnx -i speech.wav
    NaN, or wrong in fp16    opscope check net.mnn -i cat.jpg --precision fp16
    int8 lost accuracy       opscope sensitivity int8.onnx float.onnx -i photos/
    Fails at another size    opscope net.mnn --shape 1x3x320x320
    It is slow               opscope profile net.mnn
    Raster takes the time    opscope plan net.mnn --moves
    Too much memory          opscope plan net.mnn --memory
    What has changed?        opscope changes old.onnx new.onnx
    I need a reproducer      opscope reduce net.mnn -o case
    I need the tensors       opscope dump net.mnn -i cat.jpg -o all.npz
    I have no model at hand  opscope

    `opscope MODEL` is short for `opscope debug MODEL`, and `opscope COMMAND --help` lists a command's options.

    Exit status: 0 fine, 1 a finding, 2 bad usage or a file that cannot be read or run.
    """


def tune_process() -> None:
    """These settings affect the whole process, so the Python interface leaves them alone."""
    # A large model is a million small objects that all stay, so frequent collections would only find nothing.
    gc.set_threshold(500_000, 50, 100)
    keep_freed_memory()


def main() -> None:
    tune_process()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    forget_paths_read()
    try:
        with exiting_on_signals():
            opscope(prog_name="opscope", windows_expand_args=False)
    except OpscopeError as error:
        _fail(str(error))
    except MemoryError:
        _fail("There is not enough memory for this. --only and a smaller --shape need less.")
