"""The options of every command that starts an engine or PyTorch."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from inspector.references.driver_process import DEFAULT_TIMEOUT, PYTHON_VARIABLE, DriverOptions, parse_settings

DRIVER_OPTIONS = ("python", "engine_options", "timeout")


def driver_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives the command `driver: DriverOptions`."""

    @click.option(
        "--python",
        metavar="PATH",
        help=f"The interpreter that has the engine or PyTorch. The default is ${PYTHON_VARIABLE}, or else opscope's.",
    )
    @click.option(
        "-E",
        "--engine-option",
        "engine_options",
        multiple=True,
        metavar="KEY=VALUE",
        help="A setting of the engine, such as threads=4, precision=low for MNN, optimization=basic for onnxruntime, "
        "or delegate=none for LiteRT.",
    )
    @click.option(
        "--timeout",
        type=click.IntRange(1, 1_000_000),
        default=DEFAULT_TIMEOUT,
        show_default=True,
        metavar="SECONDS",
        help="How long the engine or PyTorch may take for one run.",
    )
    @wraps(command)
    def with_driver(
        *arguments: Any, python: str | None, engine_options: tuple[str, ...], timeout: int, **rest: Any
    ) -> Any:
        return command(*arguments, driver=DriverOptions(python, parse_settings(engine_options), timeout), **rest)

    return with_driver
