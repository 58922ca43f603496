"""What exporters leave beside a language model: MNN's embedding table, and onnxruntime-genai's head size."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from inspector.tensor_files.reading import read_json, reading, unreadable
from runtime.errors import FileError, UsageError
from runtime.formats.files import SideFiles
from runtime.value import Array

MNN_CONFIG, GENAI_CONFIG = "llm_config.json", "genai_config.json"
_TIED_FIELDS = ("weight_offset", "alpha_offset", "alpha_size", "quant_bit", "quant_block", "alpha_dtype")


def head_size(model: Path) -> int | None:
    if not (path := model.with_name(GENAI_CONFIG)).is_file():
        return None
    with reading(path, TypeError, AttributeError):
        size = read_json(path).get("model", {}).get("decoder", {}).get("head_size")
    return size if type(size) is int and 0 < size < 1 << 16 else None


@dataclass(frozen=True, slots=True, eq=False)
class EmbeddingTable:
    """MNN's export takes embeddings, and its engine looks them up in a table outside the graph."""

    files: SideFiles
    name: str  # of the table's file
    rows: int
    width: int
    start: int = 0
    bits: int | None = None  # None for bfloat16
    scales: Array | None = None  # rows × blocks × (scale), or × (minimum, scale)

    @staticmethod
    def beside(model: Path) -> EmbeddingTable | None:
        if not (path := model.with_name(MNN_CONFIG)).is_file():
            return None
        config = read_json(path)
        try:
            return _table(model, config)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            raise unreadable(path, f"it does not describe an embedding table ({error!r})") from error
        except FileError as error:
            raise unreadable(path, f"its embedding table is missing: {error}") from error

    def lookup(self, ids: Array) -> Array:
        """The embeddings of one sequence, as length × 1 × width."""
        if ids.size != ids.shape[-1] or not ids.size:
            raise UsageError("This model takes one sequence of tokens at a time.")
        if outside := [each for each in ids.ravel().tolist() if not 0 <= each < self.rows]:
            raise UsageError(f"There is no token {outside[0]}: the embedding table has {self.rows:,} rows.")
        try:
            with np.errstate(all="ignore"):  # A damaged scale gives Inf or NaN, as it does in the engine.
                return np.stack([self._row(each) for each in ids.ravel().tolist()])[:, None].astype(np.float32)
        except FileError as error:
            raise FileError(f"Cannot read the embedding table: {error}.") from error

    def _row(self, token: int) -> Array:
        size = self.width * (self.bits or 16) // 8
        stored = np.frombuffer(self.files.read(self.name, self.start + token * size, size), np.uint8)
        if self.bits is None:
            return (stored.view("<u2").astype(np.uint32) << 16).view(np.float32)
        if self.scales is None:
            return stored.view("<f2")
        steps = np.unpackbits(stored).reshape(-1, self.bits) @ (1 << np.arange(self.bits))[::-1]
        scales = self.scales[token].astype(np.float32)
        scale, minimum = scales[:, -1:], scales[:, :-1].sum(1, keepdims=True)
        centred = steps.reshape(len(scales), -1).astype(np.float32) - (1 << (self.bits - 1))
        return np.asarray(centred * scale + minimum).ravel()


def _table(model: Path, config: dict[str, Any]) -> EmbeddingTable:
    files, width, tied = SideFiles(model), int(config["hidden_size"]), config.get("tie_embeddings")
    if width < 1:
        raise ValueError("hidden_size must be positive")
    if not tied:
        name = config.get("embedding_file", "embeddings_bf16.bin")
        return EmbeddingTable(files, name, files.size(name) // (2 * width), width)
    fields = tied if isinstance(tied, dict) else dict(zip(_TIED_FIELDS, tied, strict=False))
    start, scales_start, scales_size, bits, block = (int(fields.get(key, 0)) for key in _TIED_FIELDS[:5])
    if bits not in (2, 3, 4, 8, 16) or width * bits % 8 or width % (block or width):
        raise ValueError(f"{bits} bits in blocks of {block} do not fit a width of {width}")
    name = f"{model.name}.weight" if start else config.get("embedding_file", f"embeddings_int{bits}.bin")
    size = files.size(name)  # Rows are read later, so this is what fixes the version of the file.
    rows = ((scales_start if scales_start > start else size) - start) * 8 // bits // width
    if bits == 16:
        return EmbeddingTable(files, name, rows, width, start, bits)
    dtype = "<f2" if fields.get("alpha_dtype") in ("fp16", 1) else "<f4"
    scales = np.frombuffer(files.read(name, scales_start, scales_size), dtype).reshape(
        rows, width // (block or width), -1
    )
    if scales.shape[-1] not in (1, 2):
        raise ValueError("alpha_size does not fit the table")
    return EmbeddingTable(files, name, rows, width, start, bits, scales)
