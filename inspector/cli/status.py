"""A line on standard error that says what a long search is doing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click


@contextmanager
def status_line() -> Iterator[Callable[[str], None]]:
    """On a terminal each message replaces the one before, and the last is erased. Elsewhere nothing is shown."""
    width = 0

    def show(message: str) -> None:
        nonlocal width
        if sys.stderr.isatty():
            click.echo(f"\r{message.ljust(width)}\r", nl=False, err=True)
            width = len(message)

    try:
        yield show
    finally:
        show("")
