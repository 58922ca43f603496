"""Opening the kind of reference that the user names: a model file, a dump, the engine or a PyTorch module."""

import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from inspector.job import Job
from inspector.quoting import unquoted
from inspector.references.base import Reference
from inspector.references.driver_process import DriverOptions, parse_settings
from inspector.references.dump_reference import DumpReference
from inspector.references.dumps import is_dump
from inspector.references.engine_reference import EngineReference
from inspector.references.model_reference import ModelReference
from inspector.references.pytorch_reference import FunctionReference, ModuleReference
from inspector.tensor_files.reading import typed_path
from runtime.errors import FileError, UsageError
from runtime.load import load
from runtime.model import Model
from samples import located

_ENGINE = re.compile(r"engine(?::(\w*))?")
_FUNCTION = re.compile(r"(.+\.py)(?::(\w*))?", re.DOTALL)
_DRIVER_OPTION = re.compile(r"\s+(-E|--engine-option|--python)[\s=]+")


def open_reference(
    job: Job, reference: Reference | Model | Callable[..., Any] | str | Path, options: DriverOptions | None = None
) -> Reference:
    if isinstance(reference, Reference):
        return reference
    if isinstance(reference, Model):
        return ModelReference(job, reference)
    if callable(reference):
        return ModuleReference(job, reference)
    path = Path(reference)
    if engine := _ENGINE.fullmatch(str(reference)):
        with suppress(FileError):  # A folder of this name counts only if it is a dump.
            if path.is_dir() and not (options and options.settings):
                return DumpReference(job, path)
        return EngineReference(job, options, engine[1])
    if options and options.settings:
        raise UsageError(f"--engine-option is for the reference `engine`, and the reference here is {path}.")
    if function := _FUNCTION.fullmatch(str(reference)):
        if not function[2]:
            raise UsageError(f"Name the function that returns the module, as in {function[1]}:build.")
        return FunctionReference(job, Path(function[1]), function[2], options)
    return DumpReference(job, path) if is_dump(path) else ModelReference(job, load(path))


def typed_reference(job: Job, text: str) -> Reference:
    """Open a reference that was typed at the debugger's prompt.

    Its path may hold spaces, and the options -E and --python may follow it.
    """
    name, *rest = _DRIVER_OPTION.split(text.strip())
    given = [(option, unquoted(value)) for option, value in zip(rest[::2], rest[1::2], strict=True)]
    python = next((value for option, value in given if option == "--python"), None)
    settings = parse_settings(value for option, value in given if option != "--python")
    return open_reference(job, typed_path(located(unquoted(name))), DriverOptions(python, settings))
