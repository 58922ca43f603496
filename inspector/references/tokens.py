"""Giving the same tokens to a language model that takes them in another form, such as embeddings."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from inspector.inputs.feed import Feed, InputOptions
from inspector.inputs.llm_inputs import Decoder
from inspector.inputs.sequence import CarriedState
from inspector.job import Job
from runtime.model import Model
from runtime.record import NO_WORK, RunRecord
from runtime.value import Value


class SameTokens:
    """The reference makes its own feeds from the model's tokens, and keeps its own cache."""

    def __init__(self, job: Job, decoder: Decoder, other: Decoder) -> None:
        self._generate, self._decoder, self._other = job.options.generate, decoder, other
        self._state: CarriedState | None = None

    @staticmethod
    def if_needed(job: Job, reference: Model) -> SameTokens | None:
        if not job.options.generate and job.options.prompt is None:
            return None
        decoder, other = Decoder.of(job.model), Decoder.of(reference)
        if decoder is None or other is None:
            return None
        is_alike = decoder.takes_embeddings == other.takes_embeddings and len(decoder.cache) == len(other.cache)
        return None if is_alike else SameTokens(job, decoder, other)

    def feed(self, given: Feed) -> Feed:
        other, tokens = self._other, given.tokens
        assert tokens is not None
        new = given.values[self._decoder.tokens]
        count = math.prod(new.shape[:-1]) if self._decoder.takes_embeddings else math.prod(new.shape[-1:])
        self._positions = count if self._decoder.logits_index is None else 1  # that the model has logits for
        if self._state is None:
            arrays = {other.model.labels[other.tokens]: other.token_input(tokens).array}
            self._job = Job(other.model, InputOptions(arrays=arrays, generate=self._generate))
            self._feed = replace(self._job.sequence.feed(0), tokens=tokens)
        else:
            self._feed = self._job.sequence.feed(given.number, self._state, CarriedState(next_tokens=tokens[:, -1]))
        if other.logits_index is not None and self._decoder.logits_index is None:  # It can give every position's.
            start = Value.of(np.zeros_like(self._feed.values[other.logits_index].array))
            self._feed = replace(self._feed, values={**self._feed.values, other.logits_index: start})
        return self._feed

    def finished(self, record: RunRecord) -> RunRecord:
        """The record with only the logits as its output, for the positions that the model computes them for."""
        if record.failure:
            return record
        self._state = self._job.sequence.state_after(self._feed, record.values, record.variables)
        logits, name = self._other.logits, self._decoder.model.labels[self._decoder.logits]
        value, names, inputs = record.values[logits], record.names, set(self._other.model.inputs)
        # Inputs of the same name hold other things here, so they must not be paired by it.
        record = replace(record, aliases=lambda tensor: () if tensor in inputs else names(tensor))
        if value.rank < 3 or value.shape[1] <= self._positions:
            return replace(record, outputs=(logits,))
        last, hidden = len(record.labels), {*inputs, logits}
        return replace(
            record,
            labels=[*record.labels, f"{record.labels[logits]}[:, -{self._positions}:]"],
            values={**record.values, last: Value.of(value.array[:, -self._positions :]).with_quant(value.quant)},
            parents={**record.parents, last: (logits,)},
            work={**record.work, last: NO_WORK},
            outputs=(last,),
            aliases=lambda tensor: (name,) if tensor == last else () if tensor in hidden else names(tensor),
        )
