"""The values of a model's inputs, from whatever the user gave. docs/inputs.md lists the forms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import samples
from inspector.inputs import images, sources
from inspector.inputs.assignment import EXAMPLE, FILLS, Given, assign, find_input, folder_entries, slots_for, split_name
from inspector.inputs.conversion import Note, Slot
from inspector.inputs.random_inputs import invent
from runtime.errors import UsageError
from runtime.model import Model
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

    @property
    def preparation(self) -> images.Preparation:
        return images.Preparation(self.mean, self.std, self.normal, self.channels)


class OriginKind(Enum):
    FILE = auto()
    GIVEN = auto()  # a typed list, or an array from Python
    FILL = auto()  # zeros or ones
    RANDOM = auto()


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


def feed(model: Model, options: InputOptions, needed: Sequence[int]) -> Feed:
    try:
        return _feed(model, options, needed)
    except MemoryError as error:
        raise UsageError(f"There is not enough memory for the inputs of {model.path}: {error}.") from error


def _feed(model: Model, options: InputOptions, needed: Sequence[int]) -> Feed:
    notes: list[str] = []
    note = notes.append
    slots = slots_for(model, options.shapes, needed)
    passed = {find_input(model, name): contents for name, contents in (options.arrays or {}).items()}
    typed = _first_of_each_folder(model, options.sources, note) or _default_sources(model, options, note)
    given = assign(model, typed, {index: slot for index, slot in slots.items() if index not in passed}, note)

    values, origins, fills = {}, {}, {}
    for index, slot in slots.items():
        source = given.get(index, Given("random"))
        if index in passed:
            values[index] = Value.of(sources.fitted(np.array(passed[index]), slot, "The array", note))
            origins[index] = Origin(OriginKind.GIVEN, "an array from Python")
        elif source.source in FILLS:
            fills[index] = source.source
            origins[index] = (
                Origin(OriginKind.RANDOM, f"random, seed {options.seed}")
                if source.source == "random"
                else Origin(OriginKind.FILL, source.source)
            )
        else:
            values[index] = Value.of(_read(model, index, source, slot, options, note))
            origins[index] = (
                Origin(OriginKind.GIVEN, "a typed list")
                if sources.is_typed(source.source)
                else Origin(OriginKind.FILE, str(sources.path_of(source.source)))
            )
    values |= invent(model, slots, fills, values, options.seed, note)

    notes += (each for index in needed if (each := _resized(model, index, values[index])))
    pictures = any(Path(each.source).suffix.lower() in images.SUFFIXES for each in given.values())
    if options.preparation != images.Preparation() and not pictures:
        note("--mean, --std, --normal and --channels are only for pictures, so they change nothing here.")
    return Feed({index: values[index] for index in needed}, origins, tuple(notes))


def input_sets(model: Model, options: InputOptions) -> list[tuple[str, InputOptions]]:
    """Named runs: one for each entry of a folder of inputs, or for each example in the model; else just one."""
    if not (options.sources or options.shapes or options.arrays) and len(model.examples) > 1:
        names = (f"example:{number}" for number in range(len(model.examples)))
        return [(name, replace(options, sources=(name,))) for name in names]
    folders = {text: entries for text in options.sources if (entries := _entries(model, text))}
    if not folders:
        return [(", ".join(options.sources or _default_sources(model, options, lambda _: None)) or "random", options)]
    if len({len(entries) for entries in folders.values()}) > 1:
        counts = " and ".join(f"{text} holds {len(entries):,}" for text, entries in folders.items())
        raise UsageError(f"Folders of inputs are paired in order, but {counts}.")
    runs = []
    for together in zip(*folders.values(), strict=True):
        chosen = dict(zip(folders, together, strict=True))
        name = ", ".join(Path(split_name(model, text)[1]).name for text in together)
        runs.append((name, replace(options, sources=tuple(chosen.get(text, text) for text in options.sources))))
    return runs


def read_value(source: str, like: Value | None, name: str, options: InputOptions | None = None) -> Value:
    """One tensor from a file or a typed list, in the type of the one it replaces. `options` prepare a picture."""
    slot = Slot(name) if like is None else Slot(name, like.shape, like.dtype, like.layout, like.quant)
    array = sources.read_source(source, slot, (options or InputOptions()).preparation, lambda _: None)
    return Value.of(array).with_layout(slot.layout).with_quant(slot.quant)


def _entries(model: Model, text: str) -> list[str]:
    """The -i for each entry of a folder of inputs."""
    source = split_name(model, text)[1]
    return [text.removesuffix(source) + str(entry) for entry in folder_entries(model, source) or ()]


def _first_of_each_folder(model: Model, typed: Sequence[str], note: Note) -> list[str]:
    chosen = []
    for text in typed:
        entries = _entries(model, text)
        if len(entries) > 1:
            note(f"{text} holds {plural(len(entries), 'input')}, and the first is used: {entries[0]}.")
        chosen.append(entries[0] if entries else text)
    return chosen


def _default_sources(model: Model, options: InputOptions, note: Note) -> list[str]:
    if options.shapes or options.arrays:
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
