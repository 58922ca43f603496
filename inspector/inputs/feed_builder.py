"""Making the feed of one run from whatever the user gave. docs/inputs.md lists the forms."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

import samples
from inspector.inputs import audio, images, sources
from inspector.inputs.assignment import EXAMPLE, Given, assign, find_input, slots_for, split_name
from inspector.inputs.carry import has_variables, initial_shape, is_cache, usual_pairs
from inspector.inputs.conversion import Note, Slot, cast, check_size
from inspector.inputs.feed import Feed, InputOptions, Origin, OriginKind, carried_inputs
from inspector.inputs.folders import input_folder
from inspector.inputs.llm_inputs import Decoder
from inspector.inputs.random_inputs import generate_inputs
from inspector.inputs.tokenizer import encoded, tokenizer_for
from runtime.errors import OpscopeError, UsageError
from runtime.model import Model
from runtime.replay import like
from runtime.text import listed, plural
from runtime.value import Array, Value, show_shape


def feed(
    model: Model, options: InputOptions, needed: Sequence[int], carried: Mapping[int, Value] | None = None
) -> Feed:
    """The feed of one run, which is the first if the options give several. `carried` comes from the run before."""
    try:
        return _FeedBuilder(model, options, needed).build(carried or {})
    except MemoryError as error:
        raise UsageError(f"There is not enough memory for the inputs of {model.path}: {error}.") from error


def recordings(model: Model, options: InputOptions, needed: Sequence[int]) -> list[audio.Recording]:
    return list(_FeedBuilder(model, options, needed).recordings.values())


class _FeedBuilder:
    """Each step fills some of the inputs that the steps before it have left open."""

    def __init__(self, model: Model, options: InputOptions, needed: Sequence[int]) -> None:
        self.model, self.options = model, options
        self.slots = slots_for(model, options.shapes, needed)
        self.values: dict[int, Value] = {}
        self.origins: dict[int, Origin] = {}
        self.fills: dict[int, str] = {}  # zeros, ones or random
        self.notes: list[str] = []
        self.tokens: Array | None = None
        self.pairs = carried_inputs(model, options)
        self.states = [index for index in self.slots if index in self.pairs or is_cache(model.tensors[index])]
        self.decoder = decoder = _decoder(model, options, self.slots)
        self.derived = [index for index in decoder.derived if index in self.slots] if decoder else []

        arrays = {**(options.arrays or {}), **(options.dataset[0] if options.dataset else {})}
        self.arrays = {find_input(model, name): contents for name, contents in arrays.items()}
        taken = {*self.arrays, *([decoder.tokens] if decoder and options.prompt is not None else [])}
        note = self.notes.append
        typed = _first_of_each_folder(model, options.sources, note) or _default_sources(model, options, note)
        if decoder and options.prompt is not None and decoder.tokens in (split_name(model, t)[0] for t in typed):
            raise UsageError(f"Both --prompt and -i give {model.labels[decoder.tokens]!r}.")
        self.rate_input = audio.rate_input(model) if any(map(audio.is_recording, typed)) else None
        optional = {*self.states, *self.derived, *([] if self.rate_input is None else [self.rate_input])}
        self.given = assign(model, typed, {i: slot for i, slot in self.slots.items() if i not in taken}, note, optional)

    def build(self, carried: Mapping[int, Value]) -> Feed:
        for index in carried.keys() & self.slots.keys():
            self._put(index, carried[index], OriginKind.CARRIED, "the run before")
        self._add_prompt()
        self._add_recordings()
        self._add_given()
        self._add_initial_state()
        self._size_stream_inputs()
        self._add_generated()
        if self.decoder and self.tokens is None and not self.decoder.takes_embeddings:
            self.tokens = np.atleast_2d(self.values[self.decoder.tokens].array)
        self._note_surprises()
        values = {index: self.values[index] for index in self.slots}
        return Feed(values, self.origins, tuple(self.notes), tokens=self.tokens)

    @cached_property
    def recordings(self) -> dict[int, audio.Recording]:
        rate, told = self.options.rate, self.rate_input
        if rate is None and told is not None and told in {*self.given, *self.arrays}:
            rate = int(self._read(self.given.get(told), told, self.slots[told]).max(initial=0))
        if rate is not None and not 0 < rate <= audio.MAX_RATE:
            raise UsageError(f"{rate} Hz is not a sample rate.")
        has_state = bool(self.pairs or usual_pairs(self.model)) or has_variables(self.model)
        read = partial(audio.read_recording, is_told_rate=told is not None, has_state=has_state)
        return {
            index: read(sources.path_of(given.source), self.slots[index], rate, self.options.hop)
            for index, given in self.given.items()
            if audio.is_recording(given.source)
        }

    def _put(self, index: int, value: Value, kind: OriginKind, text: str) -> None:
        self.values[index], self.origins[index] = value, Origin(kind, text)

    def _open(self, indices: Iterable[int]) -> list[int]:
        return [index for index in indices if index in self.slots and index not in self.origins]

    def _put_tokens(self, decoder: Decoder, ids: Array, kind: OriginKind, text: str) -> None:
        self.tokens = np.atleast_2d(ids)
        self._put(decoder.tokens, decoder.token_input(self.tokens), kind, text)

    def _add_prompt(self) -> None:
        decoder, options = self.decoder, self.options
        if decoder is None or options.prompt is None:
            return
        tokenizer = tokenizer_for(self.model.path, options.tokenizer)
        ids = encoded(tokenizer, options.prompt)
        shown = ", ".join(map(str, ids[:12])) + ", …" * (len(ids) > 12)
        length = None if decoder.takes_embeddings else (self.slots[decoder.tokens].shape or (None,))[-1]
        padding = 0 if options.generate or decoder.mask not in self.slots else max((length or 0) - len(ids), 0)
        padded = f", padded with id 0 to {length:,}" if padding else ""
        self.notes.append(f"The prompt is {plural(len(ids), 'token')}{padded}: {shown}.")
        self._put_tokens(decoder, np.pad(ids, (0, padding)), OriginKind.GIVEN, "the prompt")
        if padding and decoder.mask is not None and decoder.mask not in self.given:
            mask = decoder.derived_inputs(
                self.values[decoder.tokens], 0, np.pad([[1] * len(ids)], [(0, 0), (0, padding)])
            )
            self._put(decoder.mask, mask[decoder.mask], OriginKind.FILL, "made to fit the tokens")

    def _add_recordings(self) -> None:
        for index, recording in self.recordings.items():
            source, number = self.given[index].source, self.options.frame
            frame = cast(recording.frame(number or 0), self.slots[index], source, self.notes.append)
            self._put(index, Value.of(frame), OriginKind.FILE, str(sources.path_of(source)))
            self.notes.append(recording.description)
            if number is None and len(recording) > 1:
                self.notes.append("The first frame is used.")
            if (told := self.rate_input) is not None and told not in {*self.given, *self.arrays} and self._open([told]):
                self._put_rate(told, recording.rate, OriginKind.GIVEN, "the recording's rate")

    def _add_given(self) -> None:
        for index in self._open([*self.arrays, *self.given]):
            given = self.given.get(index)
            if given and given.source in sources.FILLS:
                self._fill(index, given.source)
                continue
            if given is None:
                kind, text = OriginKind.GIVEN, "an array from Python"
            elif sources.is_typed(given.source):
                kind, text = OriginKind.GIVEN, "a typed list"
            else:
                kind, text = OriginKind.FILE, str(sources.path_of(given.source))
            if self.decoder and (ids := self._ids_to_embed(self.decoder, given, index)) is not None:
                self._put_tokens(self.decoder, ids, kind, text)
            else:
                self._put(index, Value.of(self._read(given, index, self.slots[index])), kind, text)

    def _ids_to_embed(self, decoder: Decoder, given: Given | None, index: int) -> Array | None:
        """An input that takes embeddings is also given integers, which are looked up."""
        if index != decoder.tokens or not decoder.takes_embeddings:
            return None
        with suppress(OpscopeError):  # Reading it as embeddings then says what is wrong.
            array = self._read(given, index, Slot(self.slots[index].name), lambda _: None)
            return array if array.dtype.kind in "iu" and array.ndim <= 2 else None
        return None

    def _read(self, given: Given | None, index: int, slot: Slot, note: Note | None = None) -> Array:
        note, examples = note or self.notes.append, self.model.examples
        if given is None:
            return sources.fitted(np.array(self.arrays[index]), slot, "The array", note)
        if given.members is not None:
            return sources.read_member(sources.path_of(given.source), given.members, given.key, slot, note)
        if not (example := EXAMPLE.fullmatch(given.source)):
            return sources.read_source(given.source, slot, self.options.preparation, note)
        if (number := int(example[1])) >= len(examples):
            stored = plural(len(examples), "example")
            raise UsageError(f"There is no {given.source}: the model stores {stored}, counted from 0.")
        if index not in examples[number].inputs:
            raise UsageError(f"The model's {given.source} has nothing for input {slot.name!r}.")
        return sources.fitted(examples[number].inputs[index].array(), slot, given.source, note)

    def _fill(self, index: int, fill: str) -> None:
        self.fills[index] = fill
        is_random = fill == "random"
        text = f"random, seed {self.options.seed}" if is_random else fill
        self.origins[index] = Origin(OriginKind.RANDOM if is_random else OriginKind.FILL, text)

    def _add_initial_state(self) -> None:
        started = []
        for index in self._open(self.states):
            slot = self.slots[index]
            shape = initial_shape(self.model, index, slot, self.pairs.get(index), self._batch_size())
            if index not in self.pairs and 0 not in shape:
                self.slots[index] = replace(slot, shape=shape)  # A cache of a stated length gets random contents.
                continue
            check_size(f"The state {slot.name!r} of {show_shape(shape)}", shape)
            shape_only = Value(shape, np.dtype(np.float32) if slot.dtype is None else slot.dtype, quant=slot.quant)
            zeros = like(shape_only, np.zeros(shape, np.float32))
            self._put(index, zeros, OriginKind.FILL, "zeros" if zeros.size else "empty")
            started.append(index)
        if started:
            how = "as zeros" if all(self.values[index].size for index in started) else "empty"
            self.notes.append(f"The state starts {how}: {listed([self.model.labels[i] for i in started], 2)}.")

    def _size_stream_inputs(self) -> None:
        """Shape inference cannot size these, since a speech model branches on its rate and on the frame's length."""
        pairs, told = usual_pairs(self.model), audio.rate_input(self.model)
        for index in self._open(index for index in pairs if index not in self.states):
            if (slot := self.slots[index]).shape and slot.shape.count(None) == 1:
                shape = initial_shape(self.model, index, slot, pairs[index], self._batch_size())
                self.slots[index] = slot if 0 in shape else replace(slot, shape=shape)
        if told is None or not self._open([told]):
            return
        rate = audio.SPEECH_RATES[0]
        self._put_rate(told, rate, OriginKind.FILL, "the usual rate of speech")
        self.notes.append(f"Input {self.model.labels[told]!r} is {rate}, the usual sample rate of speech.")
        for index in self._open(index for index in self.slots if pairs and index not in pairs):
            if (slot := self.slots[index]).shape and slot.shape[-1] is None:
                length = round((audio.FRAME_SECONDS + audio.CONTEXT_SECONDS) * rate)
                self.slots[index] = replace(slot, shape=(*slot.shape[:-1], length))

    def _put_rate(self, index: int, rate: int, kind: OriginKind, text: str) -> None:
        slot = self.slots[index]
        self._put(
            index, Value.of(cast(np.full(slot.fixed or (), rate), slot, "The rate", self.notes.append)), kind, text
        )

    def _batch_size(self) -> int:
        others = (index for index in self.slots if index not in self.states)
        shapes = (self.values[index].shape if index in self.values else self.slots[index].shape for index in others)
        return next((shape[0] for shape in shapes if shape and len(shape) == 2 and shape[0]), 1)

    def _add_generated(self) -> None:
        decoder, options, derived = self.decoder, self.options, self._open(self.derived)
        if decoder and self._open([decoder.tokens]) and decoder.embeddings:
            count = (self.slots[decoder.tokens].fixed or (1,))[0] if self.slots[decoder.tokens].chosen else 16
            ids = np.random.default_rng(options.seed).integers(decoder.embeddings.rows, size=count)
            self._put_tokens(decoder, ids, OriginKind.RANDOM, f"random, seed {options.seed}")
            self.notes.append(
                f"The input is the embeddings of {plural(count, 'random token')}, with seed {options.seed}."
            )
        for index in self._open(index for index in self.slots if index not in derived):
            self._fill(index, "random")

        def following(known: Mapping[int, Value]) -> dict[int, Value]:
            return decoder.following(known, derived) if decoder and derived else {}

        self.values |= generate_inputs(
            self.model,
            self.slots,
            self.fills,
            self.values,
            options.seed,
            options.distribution,
            following,
            self.notes.append,
        )
        for index, value in following(self.values).items():
            self._put(index, value, OriginKind.FILL, "made to fit the tokens")
        if derived:
            names = listed([self.model.labels[index] for index in derived])
            self.notes.append(f"These inputs are made to fit the tokens: {names}.")

    def _note_surprises(self) -> None:
        options, model = self.options, self.model
        embedded = self.decoder.tokens if self.decoder and self.decoder.takes_embeddings else None
        for index in (index for index in self.slots if index != embedded):
            stored, shape = model.tensors[index].shape or (), self.values[index].shape
            if any(size not in (None, given) for size, given in zip(stored, shape, strict=False)):
                sizes = f"{show_shape(shape)}, where the file says {show_shape(stored)}"
                self.notes.append(f"Input {model.labels[index]!r} is {sizes}.")
        has_image = any(Path(each.source).suffix.lower() in images.SUFFIXES for each in self.given.values())
        if options.preparation != images.Preparation() and not has_image:
            self.notes.append(
                "--mean, --std, --normal, --channels and --fit are only for images, so they change nothing here."
            )
        if (options.rate or options.hop) and not self.recordings:
            self.notes.append("--rate and --hop are only for recordings, so they change nothing here.")


def _decoder(model: Model, options: InputOptions, slots: Mapping[int, Slot]) -> Decoder | None:
    """The language model's inputs, if they are to be made to fit each other."""
    if options.generate or options.prompt is not None:
        decoder = Decoder.required(model, "--generate" if options.generate else "--prompt")
    elif (found := Decoder.of(model)) and (
        found.has_growing_cache or found.logits_index is not None or _gives_just_ids(options, found)
    ):
        decoder = found
    else:
        return None
    return decoder if decoder.tokens in slots else None


def _gives_just_ids(options: InputOptions, decoder: Decoder) -> bool:
    """One typed list without a name, for a model such as BERT whose other inputs all follow from its tokens."""
    is_one_list = len(options.sources) == 1 and sources.is_typed(options.sources[0])
    return is_one_list and 1 < len(decoder.model.inputs) == 1 + len(decoder.derived) and not decoder.takes_embeddings


def _first_of_each_folder(model: Model, typed: Sequence[str], note: Note) -> list[str]:
    chosen = []
    for text in typed:
        source = split_name(model, text)[1]
        if folder := input_folder(model, source):
            for sentence in folder.notes:
                note(sentence)
            if len(folder.entries) > 1:
                note(
                    f"{text} holds {plural(len(folder.entries), 'input')}, and the first is used: {folder.entries[0]}."
                )
        chosen.append(text.removesuffix(source) + str(folder.entries[0]) if folder else text)
    return chosen


def _default_sources(model: Model, options: InputOptions, note: Note) -> list[str]:
    if options.gives_inputs or options.runs:
        return []
    if model.examples and set(model.inputs) <= set(model.examples[0].inputs):
        note(f"The inputs are example:0, of {plural(len(model.examples), 'test case')} stored in the model.")
        return ["example:0"]
    if shipped := samples.own_input(model.path):
        note(f"The input is the sample's own, {shipped.name}.")
        return [str(shipped)]
    return []
