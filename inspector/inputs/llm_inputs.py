"""The inputs of a language model that follow from its tokens: the mask, the positions and the like."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from inspector.inputs.assignment import names_of
from inspector.inputs.carry import growing_axis, is_cache
from inspector.inputs.conversion import check_size
from inspector.inputs.llm_files import MNN_CONFIG, EmbeddingTable
from runtime.errors import UsageError
from runtime.model import Model
from runtime.text import listed
from runtime.value import Array, Shape, Value, is_float, show_shape


@dataclass(frozen=True, eq=False)
class Decoder:
    """The roles of a language model's inputs, which exporters name alike."""

    model: Model
    tokens: int
    mask: int | None
    positions: int | None
    logits_index: int | None  # MNN's export computes logits from this position on
    segments: int | None  # which of two sentences a token belongs to
    cache: tuple[int, ...]

    @staticmethod
    def of(model: Model) -> Decoder | None:
        mask = _named(model, model.inputs, "^(?!.*(encoder|cross)).*mask")
        positions = _named(model, model.inputs, r"position|(^|_)pos($|_)")
        logits_index = _named(model, model.inputs, "logits_index")
        segments = _named(model, model.inputs, "type_ids|segment_ids")
        rest = [index for index in model.inputs if index not in (mask, positions, logits_index, segments)]
        integers = [i for i in rest if (dtype := model.tensors[i].dtype) is not None and dtype.kind in "iu"]
        tokens = _named(model, rest, r"input_ids|input_word_ids|^tokens?$")
        if tokens is None and len(integers) == 1 and model.tensors[integers[0]].shape != ():
            tokens = integers[0]
        cache = tuple(index for index in rest if is_cache(model.tensors[index]))
        return None if tokens is None else Decoder(model, tokens, mask, positions, logits_index, segments, cache)

    @staticmethod
    def required(model: Model, option: str) -> Decoder:
        if (decoder := Decoder.of(model)) is None:
            inputs = listed([model.labels[index] for index in model.inputs])
            raise UsageError(
                f"{option} needs an input for token ids, such as 'input_ids', but the inputs are {inputs}."
            )
        return decoder

    @property
    def has_growing_cache(self) -> bool:
        return any(growing_axis(self.model.tensors[index]) is not None for index in self.cache)

    @cached_property
    def embeddings(self) -> EmbeddingTable | None:
        return EmbeddingTable.beside(self.model.path) if self.takes_embeddings else None

    @property
    def takes_embeddings(self) -> bool:
        dtype = self.model.tensors[self.tokens].dtype
        return dtype is not None and is_float(dtype)

    @property
    def derived(self) -> tuple[int, ...]:
        return tuple(
            index for index in (self.mask, self.positions, self.logits_index, self.segments) if index is not None
        )

    @property
    def logits(self) -> int:
        named = _named(self.model, self.model.outputs, "logits")
        return self.model.outputs[0] if named is None else named

    def token_input(self, ids: Array) -> Value:
        """The value of the first input for these ids, which are batch × length."""
        if not self.takes_embeddings:
            return self._as_declared(self.tokens, ids)
        if self.embeddings is None:
            problem = f"{self.model.labels[self.tokens]!r} takes embeddings and not token ids"
            raise UsageError(f"{problem}, and there is no {MNN_CONFIG} beside {self.model.path} to find their table.")
        return Value.of(self.embeddings.lookup(ids), self.model.tensors[self.tokens].dtype)

    def cached_length(self, values: Mapping[int, Value]) -> int:
        axes = ((index, growing_axis(self.model.tensors[index])) for index in self.cache if index in values)
        return next((values[index].shape[axis] for index, axis in axes if axis is not None), 0)

    def following(self, known: Mapping[int, Value], wanted: Iterable[int]) -> dict[int, Value]:
        """The `wanted` inputs of a first run, which follow from the shapes of the `known` tokens and cache."""
        past = self.cached_length(known)
        batch, count = self._batch_and_length(known[self.tokens])
        made = self.derived_inputs(known[self.tokens], past, self.attended(known, (batch, past + count)))
        return {index: made[index] for index in wanted}

    def attended(self, values: Mapping[int, Value], shape: Shape) -> Array:
        """For tokens of this shape, 0 where the mask among the values marks padding, and 1 elsewhere."""
        mask = None if self.mask is None else values.get(self.mask)
        marks_tokens = mask is not None and mask.data is not None and mask.shape == shape
        return (mask.array != 0 if mask and marks_tokens else np.ones(shape)).astype(np.int64)

    def derived_inputs(self, tokens: Value, past: int, attended: Array) -> dict[int, Value]:
        """The mask and positions for new tokens that follow `past` others. `attended` covers them all."""
        batch, count = self._batch_and_length(tokens)
        arrays = {
            self.mask: self._mask(attended, count),
            self.positions: np.maximum(attended.cumsum(-1) - 1, 0)[:, past:],
            self.logits_index: np.array(-1),
            self.segments: np.zeros((batch, count), np.int64),
        }
        return {index: self._as_declared(index, arrays[index]) for index in self.derived}

    def _batch_and_length(self, tokens: Value) -> tuple[int, int]:
        *_, batch, length = (1, 1, *tokens.shape)
        return (1, tokens.size // max(length, 1)) if self.takes_embeddings else (batch, length)

    def _as_declared(self, index: int, array: Array) -> Value:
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
        if len(tensor.shape or ()) > 4:
            raise UsageError(f"opscope cannot make a mask of {show_shape(tensor.shape)}, as for a sliding window.")
        total = attended.shape[-1]
        check_size(f"The attention mask for {total:,} tokens", (len(attended), count, total))
        visible = (np.tri(count, total, total - count, dtype=bool) & (attended[:, None] != 0))[:, None]
        if tensor.dtype is not None and is_float(tensor.dtype):
            return np.where(visible, 0, np.finfo(tensor.dtype).min)
        return np.asarray(visible)


def _named(model: Model, tensors: Iterable[int], pattern: str) -> int | None:
    return next((i for i in tensors if any(re.search(pattern, name.lower()) for name in names_of(model, i))), None)
