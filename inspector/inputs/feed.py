"""The values of a model's inputs, from whatever the user gave. docs/inputs.md lists the forms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import samples
from inspector.inputs import images, sources
from inspector.inputs.assignment import EXAMPLE, Given, assign, find_input, slots_for, split_name
from inspector.inputs.carry import carried_pairs, initial_shape, is_cache
from inspector.inputs.conversion import Note, Slot
from inspector.inputs.decoder import Decoder
from inspector.inputs.folders import input_folder
from inspector.inputs.random_inputs import Distribution, generate_inputs
from runtime.errors import UsageError
from runtime.model import Model
from runtime.replay import like
from runtime.text import plural
from runtime.value import Array, Value, show_shape


@dataclass(frozen=True, slots=True)
class InputOptions:
    sources: tuple[str, ...] = ()  # each as typed after -i
    shapes: tuple[str, ...] = ()  # each as typed after --shape
    seed: int = 0
    mean: str | None = None
    std: str | None = None
    normal: str | None = None
    channels: str | None = None  # rgb, bgr or gray
    arrays: Mapping[str, ArrayLike] | None = None  # by input name, from Python
    dataset: Sequence[Mapping[str, ArrayLike]] | None = None  # the same for each of several runs
    fit: str | None = None  # stretch, letterbox or crop
    carry: tuple[str, ...] = ()  # each as typed after --carry
    generate: int = 0  # the greedy steps after the prompt
    prompt: str | None = None
    runs: int | None = None  # the most runs of a data set, or the number of random ones
    distribution: Distribution = Distribution.UNIT

    @property
    def gives_inputs(self) -> bool:
        """Whether the user has said anything about the inputs' contents or shapes."""
        return bool(self.sources or self.shapes or self.arrays or self.dataset or self.prompt or self.generate)

    @property
    def preparation(self) -> images.Preparation:
        return images.Preparation(self.mean, self.std, self.normal, self.channels)


class OriginKind(Enum):
    FILE = auto()
    GIVEN = auto()  # a typed list, or an array from Python
    FILL = auto()  # zeros or ones
    RANDOM = auto()
    CARRIED = auto()  # from the run before


@dataclass(frozen=True, slots=True)
class Origin:
    """Where an input's contents came from."""

    kind: OriginKind
    text: str  # the path of a file or folder, or else a few words

    @property
    def is_generated(self) -> bool:
        return self.kind in (OriginKind.FILL, OriginKind.RANDOM)


@dataclass(frozen=True, slots=True)
class Feed:
    values: Mapping[int, Value]
    origins: Mapping[int, Origin]
    notes: tuple[str, ...] = ()  # sentences on whatever was assumed: random contents, sizes of free dimensions
    number: int = 0  # of its run, from 0
    name: str = ""  # of its run, such as the file's name
    variables: Mapping[int, Value] = field(default_factory=dict)  # the state that earlier runs left in the model
    tokens: Array | None = None  # when generating, all the ids so far, as batch × length


def feed(
    model: Model, options: InputOptions, needed: Sequence[int], carried: Mapping[int, Value] | None = None
) -> Feed:
    """The feed of one run, which is the first if the options give several. `carried` comes from the run before."""
    try:
        return _feed(model, options, needed, carried or {})
    except MemoryError as error:
        raise UsageError(f"There is not enough memory for the inputs of {model.path}: {error}.") from error


def _feed(model: Model, options: InputOptions, needed: Sequence[int], carried: Mapping[int, Value]) -> Feed:
    notes: list[str] = []
    note = notes.append
    slots = slots_for(model, options.shapes, needed)
    pairs = carried_pairs(model, options.carry, generating=bool(options.generate))
    states = [index for index in slots if index in pairs or is_cache(model.tensors[index])]
    decoder = _decoder(model, options)
    derived = [index for index in decoder.derived if index in slots] if decoder and decoder.tokens in slots else []

    values, origins, fills = _given(model, options, slots, {*states, *derived}, note)
    for index in carried.keys() & slots.keys():
        values[index], origins[index] = carried[index], Origin(OriginKind.CARRIED, "the run before")
        fills.pop(index, None)
    states, derived = ([index for index in each if index not in origins] for each in (states, derived))
    batch = next((value.shape[0] for value in values.values() if value.rank == 2), 1)
    for index in states:
        if index not in pairs and (slots[index].chosen or slots[index].fixed):
            continue  # A cache of a stated length exercises more of the model if it is not all zeros.
        values[index] = _initial_state(model, index, slots[index], pairs.get(index), batch)
        origins[index] = Origin(OriginKind.FILL, "zeros" if values[index].size else "empty")
    if started := [index for index in states if index in values]:
        names = sources.listed([model.labels[index] for index in started], 2)
        note(f"The state starts {'as zeros' if all(values[i].size for i in started) else 'empty'}: {names}.")

    fills |= {index: "random" for index in slots if index not in origins and index not in derived}
    for index, fill in fills.items():
        text = f"random, seed {options.seed}" if fill == "random" else fill
        origins[index] = Origin(OriginKind.RANDOM if fill == "random" else OriginKind.FILL, text)

    def following(known: Mapping[int, Value]) -> dict[int, Value]:
        return decoder.following(known, derived) if decoder and derived else {}

    values |= generate_inputs(model, slots, fills, values, options.seed, options.distribution, following, note)
    values |= following(values)
    origins |= dict.fromkeys(derived, Origin(OriginKind.FILL, "made to fit the tokens"))
    if derived:
        note(f"These inputs are made to fit the tokens: {sources.listed([model.labels[i] for i in derived])}.")

    notes += (each for index in needed if (each := _resized(model, index, values[index])))
    tokens = np.atleast_2d(values[decoder.tokens].array) if decoder and options.generate else None
    return Feed({index: values[index] for index in needed}, origins, tuple(notes), tokens=tokens)


def _decoder(model: Model, options: InputOptions) -> Decoder | None:
    if options.generate or options.prompt is not None:
        return Decoder.required(model, "--generate" if options.generate else "--prompt")
    decoder = Decoder.of(model)
    return decoder if decoder and (decoder.cache or decoder.logits_index is not None) else None


def _given(
    model: Model, options: InputOptions, slots: Mapping[int, Slot], optional: set[int], note: Note
) -> tuple[dict[int, Value], dict[int, Origin], dict[int, str]]:
    """The values that the user gave, their origins, and the inputs that are to be zeros, ones or random."""
    arrays = {**(options.arrays or {}), **(options.dataset[0] if options.dataset else {})}
    passed = {find_input(model, name): contents for name, contents in arrays.items()}
    typed = _first_of_each_folder(model, options.sources, note) or _default_sources(model, options, note)
    given = assign(model, typed, {index: slot for index, slot in slots.items() if index not in passed}, note, optional)
    values, origins, fills = {}, {}, {}
    for index in (index for index in slots if index in passed):
        values[index] = Value.of(sources.fitted(np.array(passed[index]), slots[index], "The array", note))
        origins[index] = Origin(OriginKind.GIVEN, "an array from Python")
    for index, source in given.items():
        if source.source in sources.FILLS:
            fills[index], origins[index] = source.source, Origin(OriginKind.FILL, source.source)
            continue
        values[index] = Value.of(_read(model, index, source, slots[index], options, note))
        origins[index] = (
            Origin(OriginKind.GIVEN, "a typed list")
            if sources.is_typed(source.source)
            else Origin(OriginKind.FILE, str(sources.path_of(source.source)))
        )
    has_images = any(Path(each.source).suffix.lower() in images.SUFFIXES for each in given.values())
    if options.preparation != images.Preparation() and not has_images:
        note("--mean, --std, --normal, --channels and --fit are only for images, so they change nothing here.")
    return values, origins, fills


def _initial_state(model: Model, index: int, slot: Slot, output: int | None, batch: int) -> Value:
    if slot.shape is None:
        raise UsageError(f"The file gives no shape for the state {slot.name!r}. Give --shape {slot.name}=1x8, or -i.")
    shape = initial_shape(model.tensors[index], slot.shape, None if output is None else model.tensors[output], batch)
    dtype = np.dtype(np.float32) if slot.dtype is None else slot.dtype
    return like(Value(shape, dtype, quant=slot.quant), np.zeros(shape, np.float32))


def input_sets(model: Model, options: InputOptions) -> list[tuple[str, InputOptions]]:
    from inspector.inputs.sequence import _series

    series = _series(model, options)
    if series.length == 1 and series.options(0) == options:
        return [(series.name(0), options)]
    return [(series.name(number), series.options(number)) for number in range(series.length)]


def read_value(source: str, like: Value | None, name: str, options: InputOptions | None = None) -> Value:
    """One tensor from a file or a typed list, in the type of the one it replaces. `options` prepare a picture."""
    slot = Slot(name) if like is None else Slot(name, like.shape, like.dtype, like.layout, like.quant)
    array = sources.read_source(source, slot, (options or InputOptions()).preparation, lambda _: None)
    return Value.of(array).with_layout(slot.layout).with_quant(slot.quant)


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


def _read(model: Model, index: int, given: Given, slot: Slot, options: InputOptions, note: Note) -> Array:
    if given.members is not None:
        return sources.read_member(sources.path_of(given.source), given.members, given.key, slot, note)
    if not (example := EXAMPLE.fullmatch(given.source)):
        return sources.read_source(given.source, slot, options.preparation, note)
    number, count = int(example[1]), len(model.examples)
    if number >= count:
        raise UsageError(f"There is no {given.source}: the model stores {plural(count, 'example')}, counted from 0.")
    if index not in model.examples[number].inputs:
        raise UsageError(f"The model's {given.source} has nothing for input {slot.name!r}.")
    return sources.fitted(model.examples[number].inputs[index].array(), slot, given.source, note)


def _resized(model: Model, index: int, value: Value) -> str | None:
    stored = model.tensors[index].shape or ()
    if all(size in (None, given) for size, given in zip(stored, value.shape, strict=False)):
        return None
    return f"Input {model.labels[index]!r} is {show_shape(value.shape)}, where the file says {show_shape(stored)}."
