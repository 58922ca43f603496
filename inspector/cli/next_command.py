"""The parts of the command that an answer suggests, so that pasting it runs the model as this command did."""

import shlex
from collections.abc import Collection
from pathlib import Path

import click
from click.core import ParameterSource

import samples


def typed(argument: object) -> str:
    """An argument as the user would type it in a shell."""
    path = Path(str(argument))
    return shlex.quote(f"sample:{path.name}" if path.parent == samples.FOLDER else str(argument))


def imply_option(name: str, value: object) -> None:
    """Treat an option that the command has worked out as given, since the next command may not be able to."""
    context = click.get_current_context()
    context.params[name] = value
    context.set_parameter_source(name, ParameterSource.COMMANDLINE)


def given_options(names: Collection[str]) -> str:
    """Those of the named options that the user gave to the current command, each after a space."""
    context, words = click.get_current_context(), [""]
    for option in context.command.params:
        name = option.name or ""
        if name in names and context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            for value in context.params[name] if option.multiple else [context.params[name]]:
                words += option.opts[:1] if value is True else [option.opts[0], typed(value)]
    return " ".join(words)
