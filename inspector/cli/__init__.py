"""The `opscope` command. Each subcommand is a module here, imported only when it is used."""

import gc
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module

import click

from runtime.errors import OpscopeError
from runtime.primitives.processor import keep_freed_memory
from runtime.text import printable

SUBCOMMANDS = ("debug", "info", "plan", "dump", "check", "diff")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in SUBCOMMANDS else None

    def invoke(self, ctx: click.Context) -> object:
        with _cut_short():
            return super().invoke(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`opscope MODEL` is short for `opscope debug MODEL`."""
        if args[:1] == ["help"]:
            args = [*args[1:], "--help"]
        named = args[0] in (*SUBCOMMANDS, *ctx.help_option_names, "--version") if args else ctx.resilient_parsing
        with _cut_short():
            return super().parse_args(ctx, args if named else ["debug", *args])


@contextmanager
def _cut_short() -> Iterator[None]:
    """Click would exit with 1 for these, which here means a finding. The shell's own numbers serve instead."""
    try:
        yield
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        sys.exit(130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails to flush it on leaving
        sys.exit(141)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="opscope")
def opscope() -> None:
    """gdb for on-device neural networks: .mnn, .onnx, .tflite, .ms and .mge.

    \b
    Examples:
      opscope                              choose a sample or a file
      opscope net.mnn -i cat.jpg           the debugger; short for `opscope debug`
      opscope diff net.mnn net.onnx        the first tensor that differs

    Exit status: 0 fine, 1 a finding, 2 bad usage or a file that cannot be read or run.
    """


def main() -> None:
    # A large model is a million small objects that all stay, so frequent collections would only find nothing.
    gc.set_threshold(500_000, 50, 100)
    keep_freed_memory()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        opscope(prog_name="opscope", windows_expand_args=False)
    except OpscopeError as error:
        click.echo(printable(str(error)), err=True)
        sys.exit(2)
    except MemoryError:
        click.echo("There is not enough memory for this. --only and a smaller --shape need less.", err=True)
        sys.exit(2)
