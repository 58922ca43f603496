"""Which input each -i and --shape is meant for."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from inspector.inputs import audio, images, sources
from inspector.inputs.conversion import Note, Slot, check_shape, check_size
from inspector.inputs.folders import InputFolder, files_by_input, visible
from inspector.tensor_files.mnn_folder import turned_to_nhwc
from inspector.tensor_files.reading import reading
from runtime.errors import UsageError, unknown_name
from runtime.model import Model
from runtime.text import listed
from runtime.value import Array, Shape

EXAMPLE = re.compile(r"example:(\d{1,9})")


@dataclass(frozen=True, slots=True, eq=False)
class Given:
    """Where one input comes from: `source` as typed, or its member `key` if it holds several."""

    source: str
    members: Mapping[str, Array] | None = None
    key: str = ""


def names_of(model: Model, index: int) -> tuple[str, ...]:
    return model.labels[index], *model.tensors[index].aliases, f"%{index}"


def find_input(model: Model, name: str) -> int:
    for index in model.inputs:
        if name in names_of(model, index):
            return index
    labels = (model.labels[index] for index in model.inputs)
    raise unknown_name("input", name, labels, f"The inputs are {_listed(model, model.inputs)}.")


def split_name(model: Model, text: str) -> tuple[int | None, str]:
    """NAME=REST. Both sides may hold a =, so the model's own names decide."""
    known = {name: index for index in model.inputs for name in names_of(model, index)}
    if name := max((name for name in known if text.startswith(f"{name}=")), key=len, default=None):
        return known[name], text[len(name) + 1 :]
    if "=" not in text or sources.exists(text):
        return None, text
    name, _, rest = text.partition("=")
    return find_input(model, name), rest


def slots_for(model: Model, shapes: Sequence[str], needed: Sequence[int]) -> dict[int, Slot]:
    """What each needed input takes, after --shape."""
    slots = {}
    for index in model.inputs:
        tensor = model.tensors[index]
        turned = turned_to_nhwc(model, tensor.layout)
        layout = tensor.layout or model.layout
        slots[index] = Slot(model.labels[index], tensor.shape, tensor.dtype, layout, tensor.quant, False, turned)
    sizes = {text: found for text in shapes if (found := _dimension_size(model, text))}
    for name, size in sizes.values():
        for index, slot in slots.items():
            if name in (names := model.tensors[index].dim_names):
                sized = tuple(size if each == name else old for each, old in zip(names, slot.shape or (), strict=True))
                slots[index] = replace(slot, shape=sized, chosen=True)
    whole = (split_name(model, text) for text in shapes if text not in sizes)
    for named, text in sorted(whole, key=lambda each: each[0] is not None):
        shape = parse_shape(text)
        for index in _shape_targets(model, shape, needed) if named is None else [named]:
            check_shape(shape, replace(slots[index], shape=model.tensors[index].shape, chosen=False), "--shape")
            slots[index] = replace(slots[index], shape=shape, chosen=True)
    return {index: slots[index] for index in needed}


def _dimension_size(model: Model, text: str) -> tuple[str, int] | None:
    """The two sides of DIMENSION=SIZE. An input of the same name comes first."""
    name, equals, size = text.rpartition("=")
    inputs = [each for index in model.inputs for each in names_of(model, index)]
    dimensions = list(dict.fromkeys(each for index in model.inputs for each in model.tensors[index].dim_names if each))
    if not equals or not dimensions or any(text.startswith(f"{each}=") for each in inputs):
        return None
    if name not in dimensions:
        named = f"The inputs are {_listed(model, model.inputs)}, and their dimensions {listed(dimensions)}."
        raise UsageError(f"There is no input or dimension named {name!r}. {named}")
    if len(shape := parse_shape(size)) != 1:
        raise UsageError(f"{name!r} is a dimension, so it takes one size, as in --shape {name}=16.")
    return name, shape[0]


def parse_shape(text: str) -> Shape:
    inner = text.strip().strip("[]()").strip().removesuffix(",")
    sizes = re.split(r"\s*[xX×,]\s*|\s+", inner) if inner else []
    if not text.strip() or not all(size.isdecimal() and len(size) < 11 for size in sizes):
        raise UsageError(f"{text!r} is not a shape. Write it as 1x3x224x224, 1,3,224,224 or [1,3,224,224].")
    shape = tuple(map(int, sizes))
    check_size(f"The shape {text}", shape)
    return shape


def assign(
    model: Model, typed: Sequence[str], slots: Mapping[int, Slot], note: Note, optional: Collection[int] = ()
) -> dict[int, Given]:
    """A named source comes first, then files that name their contents, then the rest in the inputs' order.

    The `optional` inputs have good values of their own, so they get only what names them.
    """
    given: dict[int, Given] = {}
    loose: list[str] = []
    for index, source in (split_name(model, text) for text in typed):
        if index in given:
            raise UsageError(f"Input {_listed(model, [index])} is given twice.")
        if not source:
            raise UsageError("-i needs a file, a folder, a list of numbers, zeros or ones.")
        if index is None:
            loose.append(source)
        else:
            given[index] = Given(source)
    everywhere = [source for source in loose if source in sources.FILLS or EXAMPLE.fullmatch(source)]
    archives, single = {}, []
    for source in (source for source in loose if source not in everywhere):
        if (members := _members(model, source, note)) is None:
            single.append(source)
        else:
            archives[source] = members
    for members in reversed(archives.values()):
        given = {index: members[name] for index in model.inputs for name in _among(model, index, members)} | given
    stems = {Path(source).stem for source in single}
    open_slots = {index: slot for index, slot in slots.items() if index not in given}
    if len(single) < len(open_slots):
        open_slots = {index: slot for index, slot in open_slots.items() if index not in optional or slot.name in stems}
    given |= _placed(model, single, open_slots, note)
    missing = [index for index in slots if index not in given and index not in optional]
    if everywhere:
        given |= dict.fromkeys(missing, Given(everywhere[-1]))
    elif missing and archives:
        source, members = next(iter(archives.items()))
        raise UsageError(
            f"{source} has nothing for input {_listed(model, missing)}; it has {listed(list(members))}. "
            f"Name the source, as in -i {model.labels[missing[0]]}=PATH, or add -i random."
        )
    return {index: given[index] for index in slots if index in given}


def _members(model: Model, source: str, note: Note) -> dict[str, Given] | None:
    """What a source holds under names, if it does."""
    if sources.is_typed(source):
        return None
    path = sources.path_of(source)
    with reading(path):
        path.stat()
    if (named := sources.named_arrays(path)) is not None:
        # np.savez(file, array) calls it arr_0, which is no name.
        return None if list(named) == ["arr_0"] else {key: Given(source, named, key) for key in named}
    if not path.is_dir():
        return None
    files = {file.stem: file for file in files_by_input(model, path)}
    for sentence in InputFolder(path, (), tuple(each for each in visible(path) if each not in files.values())).notes:
        note(sentence)
    return {name: Given(str(file)) for name, file in files.items()}


def _among(model: Model, index: int, members: Mapping[str, Given]) -> list[str]:
    return [name for name in names_of(model, index) if name in members][:1]


def _placed(model: Model, typed: Sequence[str], open_slots: Mapping[int, Slot], note: Note) -> dict[int, Given]:
    """Sources with no name: by the file's name, to the one input that takes its kind, or else in order."""
    placed: dict[int, Given] = {}
    rest = []
    for source in typed:
        path, free = Path(source), [index for index in open_slots if index not in placed]
        takers = [index for index in free if open_slots[index].name == path.stem]
        if not takers and path.suffix.lower() in images.SUFFIXES:
            takers = [i for i in free if images.image_axes(open_slots[i]) not in (None, "HW")]
        if not takers and audio.is_recording(source):
            takers = [i for i in free if audio.time_axis(open_slots[i]) is not None]
        if len(takers) == 1:
            placed[takers[0]] = Given(source)
        else:
            rest.append(source)
    free = [index for index in open_slots if index not in placed]
    if rest and len(rest) != len(free):
        left = f"the inputs left are {_listed(model, free)}" if free else "no input is left for it"
        raise UsageError(f"It is not clear which input {rest[0]} is for: {left}. Write -i NAME={rest[0]}.")
    if len(rest) > 1:
        note(
            "Inputs are taken in order: " + ", ".join(f"{model.labels[i]}={s}" for i, s in zip(free, rest, strict=True))
        )
    return placed | {index: Given(source) for index, source in zip(free, rest, strict=False)}


def _shape_targets(model: Model, shape: Shape, needed: Sequence[int]) -> Sequence[int]:
    """A shape with no name is for the one input, or for those of its rank if they are declared alike."""
    declared = {index: model.tensors[index].shape for index in needed}
    takers = [index for index, each in declared.items() if len(needed) == 1 or each is None or len(each) == len(shape)]
    if needed and len({declared[index] for index in takers}) != 1:
        raise UsageError(f"The inputs are {_listed(model, needed)}: say which is meant, as in --shape NAME=1x3x8x8.")
    return takers


def _listed(model: Model, tensors: Sequence[int | None]) -> str:
    return listed([model.labels[index] for index in tensors if index is not None])
