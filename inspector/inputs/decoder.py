"""The inputs of a language model that follow from its tokens: the mask, the positions and the like."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from inspector.inputs.assignment import names_of
from inspector.inputs.carry import has_variables, is_cache
from inspector.inputs.sources import listed
from runtime.errors import UsageError
from runtime.model import Model
from runtime.value import Array, Value, is_float, show_shape


@dataclass(frozen=True, slots=True, eq=False)
class Decoder:
    """The roles of a language model's inputs, which exporters name alike."""

    model: Model
    tokens: int
    mask: int | None
    positions: int | None
    logits_index: int | None  # MNN's export computes logits from this position on
    cache: tuple[int, ...]

    @staticmethod
    def of(model: Model) -> Decoder | None:
        mask = _named(model, model.inputs, "mask")
        positions = _named(model, model.inputs, r"position|(^|_)pos($|_)")
        logits_index = _named(model, model.inputs, "logits_index")
        rest = [index for index in model.inputs if index not in (mask, positions, logits_index)]
        integers = [i for i in rest if (dtype := model.tensors[i].dtype) is not None and dtype.kind in "iu"]
        tokens = _named(model, rest, r"input_ids|input_word_ids|^tokens?$")
        if tokens is None and len(integers) == 1 and model.tensors[integers[0]].shape != ():
            tokens = integers[0]
        cache = tuple(index for index in rest if is_cache(model.tensors[index]))
        return None if tokens is None else Decoder(model, tokens, mask, positions, logits_index, cache)

    @staticmethod
    def required(model: Model, option: str) -> Decoder:
        if (decoder := Decoder.of(model)) is None:
            inputs = listed([model.labels[index] for index in model.inputs])
            raise UsageError(
                f"{option} needs an input for token ids, such as 'input_ids', but the inputs are {inputs}."
            )
        return decoder

    @property
    def remembers(self) -> bool:
        """Whether it has a cache, so that each run takes only the new tokens."""
        return bool(self.cache) or has_variables(self.model)

    @property
    def takes_embeddings(self) -> bool:
        dtype = self.model.tensors[self.tokens].dtype
        return dtype is not None and is_float(dtype)

    @property
    def derived(self) -> tuple[int, ...]:
        return tuple(index for index in (self.mask, self.positions, self.logits_index) if index is not None)

    @property
    def logits(self) -> int:
        named = _named(self.model, self.model.outputs, "logits")
        return self.model.outputs[0] if named is None else named

    def cached_length(self, values: Mapping[int, Value]) -> int:
        for index in (index for index in self.cache if index in values):
            free = [axis for axis, size in enumerate(self.model.tensors[index].shape or ()) if size is None]
            return values[index].shape[free[-1]] if free else 0
        return 0

    def following(self, known: Mapping[int, Value], wanted: Iterable[int]) -> dict[int, Value]:
        """The `wanted` inputs of a first run, which follow from the shapes of the `known` tokens and cache."""
        past, tokens, mask = (
            self.cached_length(known),
            known[self.tokens],
            known.get(self.mask, None) if self.mask is not None else None,
        )
        marks_tokens = mask and mask.data is not None and mask.rank == 2 and mask.shape[-1] == past + tokens.shape[-1]
        made = self.derived_inputs(tokens, past, mask.array.astype(np.int64) if mask and marks_tokens else None)
        return {index: made[index] for index in wanted}

    def derived_inputs(self, tokens: Value, past: int, attended: Array | None = None) -> dict[int, Value]:
        """The mask and positions for new tokens that follow `past` others. `attended` is 0 where a token is padding."""
        shape = (1, 1, *tokens.shape)
        batch, count = (1, tokens.size // max(shape[-1], 1)) if self.takes_embeddings else shape[-2:]
        attended = np.ones((batch, past + count), np.int64) if attended is None else attended
        arrays = {
            self.mask: self._mask(attended, count),
            self.positions: np.maximum(attended.cumsum(-1) - 1, 0)[:, past:],
            self.logits_index: np.array(-1),
        }
        return {index: self.as_declared(index, arrays[index]) for index in self.derived}

    def as_declared(self, index: int, array: Array) -> Value:
        """The array with the rank and type of an input."""
        tensor = self.model.tensors[index]
        rank = array.ndim if tensor.shape is None else len(tensor.shape)
        shape = ((1,) * rank + array.shape)[-rank:] if rank else ()
        return Value.of(array.reshape(shape) if np.prod(shape) == array.size else array, tensor.dtype)

    def next_tokens(self, logits: Value) -> Array:
        """The likeliest token after the last position, for each sequence of the batch."""
        if not logits.size or not logits.rank or not (is_float(logits.dtype) or logits.quant):
            name = self.model.labels[self.logits]
            raise UsageError(f"--generate needs logits, but {name!r} is {logits.dtype} {show_shape(logits.shape)}.")
        scores = logits.real[..., -1, :] if logits.rank > 2 else logits.real
        return np.asarray(scores.reshape(-1, scores.shape[-1]).argmax(-1))

    def _mask(self, attended: Array, count: int) -> Array:
        """A mask of two axes marks the tokens. One of more axes says what each new token may see."""
        tensor = None if self.mask is None else self.model.tensors[self.mask]
        if tensor is None or len(tensor.shape or ()) < 3:
            return attended
        total = attended.shape[-1]
        visible = (np.tri(count, total, total - count, dtype=bool) & (attended[:, None] != 0))[:, None]
        if tensor.dtype is not None and is_float(tensor.dtype):
            return np.where(visible, 0, np.finfo(tensor.dtype).min)
        return np.asarray(visible)


def _named(model: Model, tensors: Iterable[int], pattern: str) -> int | None:
    return next((i for i in tensors if any(re.search(pattern, name.lower()) for name in names_of(model, i))), None)
