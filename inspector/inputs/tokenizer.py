"""Between text and token ids, with the tokenizer.json that comes with a model."""

from __future__ import annotations

import json
import shlex
import sys
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from inspector.tensor_files.reading import read_json, typed_path, unreadable
from runtime.errors import UsageError
from runtime.files_read import FileVersion, mark_as_read

if TYPE_CHECKING:
    from tokenizers import CompiledTokenizer

NAME = "tokenizer.json"
MAX_TOKEN_ID = 1 << 24  # The library makes tables as long as the highest id, and aborts if they do not fit in memory.


def tokenizer_path(model: Path, named: str | None) -> Path | None:
    """The file that the user named, or else the one in the model's folder or in the folder above that."""
    if named:
        return path / NAME if (path := typed_path(named)).is_dir() else path
    folder = model.absolute().parent
    return next(filter(Path.is_file, (folder / NAME, folder.parent / NAME)), None)


def tokenizer_for(model: Path, named: str | None) -> CompiledTokenizer:
    if (path := tokenizer_path(model, named)) is None:
        raise UsageError(
            f"--prompt needs a {NAME} beside {model}. Name one with --tokenizer, or give the token ids with -i."
        )
    mark_as_read(path)
    return _loaded(path, FileVersion.of(path))


def encoded(tokenizer: CompiledTokenizer, text: str) -> list[int]:
    try:
        ids = tokenizer.encode(text).ids
    except Exception as error:  # The library has no class of its own for errors.
        raise UsageError(f"The tokenizer cannot encode the prompt: {str(error).rstrip('.')}.") from error
    if not ids:
        raise UsageError("The prompt has no tokens.")
    return ids


@lru_cache(maxsize=2)
def _loaded(path: Path, version: FileVersion | None) -> CompiledTokenizer:
    try:
        from tokenizers import Tokenizer
    except ImportError as error:
        command = shlex.join([sys.executable, "-m", "pip", "install", "tokenizers"])
        raise UsageError(f"--prompt needs the tokenizers package. Install it with `{command}`.") from error
    description = read_json(path)
    try:
        _check_ids(description)
        tokenizer: Any = Tokenizer.from_str(json.dumps({**description, "padding": None, "truncation": None}))
        # Before version 1 of the package, a tokenizer is ready as it is.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:
        raise unreadable(path, f"it is not a tokenizer ({error})") from error


def _check_ids(description: dict[str, Any]) -> None:
    ids = [each["id"] for each in description.get("added_tokens") or ()]
    if isinstance(vocabulary := description.get("model", {}).get("vocab"), dict):
        ids += vocabulary.values()
    if (highest := max(ids, default=0)) > MAX_TOKEN_ID:
        raise ValueError(f"it has the token id {highest}, and the limit is {MAX_TOKEN_ID:,}")
