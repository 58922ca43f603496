"""Giving a reference model the same inputs as the model, under its own names and in its own layouts and types."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from inspector.inputs import sources
from inspector.inputs.assignment import slots_for
from inspector.inputs.feed import Feed, OriginKind
from inspector.job import Job
from inspector.name_matching import Names, in_call_order, match_names, match_rest, match_stems
from runtime.call import adopt
from runtime.errors import UsageError
from runtime.metrics import is_numeric
from runtime.model import Model, Tensor
from runtime.primitives.quantize import quantize
from runtime.value import Array, Layout, PartialShape, Shape, Value, is_float, show_shape


def reference_inputs(job: Job, reference: Model) -> tuple[dict[int, Value], list[str]]:
    """The reference's inputs by tensor, with a sentence on each that had to be adapted or guessed."""
    model, given = job.model, job.feed.values
    named = match_names(_names(model, given), _names(reference, reference.inputs))
    inputs = _from_the_same_files(job, reference, [index for index in reference.inputs if index not in named.values()])
    left = [index for index in reference.inputs if index not in inputs]
    found = _partners(model, given, reference, left)
    if not job.only and (missing := [index for index in left if index not in found.values()]):
        name = reference.labels[missing[0]]
        raise UsageError(
            f"{reference.path} takes the input {name!r}, which {model.path} does not have. "
            f"Add an array named {name!r} to an .npz that -i gives."
        )
    notes = [f"The reference's {reference.labels[index]!r} is read from the same file as -i." for index in inputs]
    for tensor, other in found.items():
        declared = reference.tensors[other]
        value, moved = _laid_out(adopt(model, tensor, given[tensor]), model.tensors[tensor], declared, reference)
        _refuse_fractions(value, model.labels[tensor], declared, reference)
        inputs[other] = _in_type(value, declared)
        guessed = tensor not in named and len(found) > 1
        if moved or guessed:
            how = f", with its channels moved: {show_shape(value.shape)}" if moved else ""
            how += ", going by shape and order since the names differ" * guessed
            notes.append(f"The reference's {reference.labels[other]!r} is fed from {model.labels[tensor]!r}{how}.")
    return inputs, notes


def _partners(model: Model, given: Mapping[int, Value], reference: Model, inputs: Sequence[int]) -> dict[int, int]:
    """The input of the reference for each of the model's: by name, or else by shape and order."""
    names, other_names = _names(model, given), _names(reference, inputs)
    found = match_names(names, other_names)
    match_stems(found, names, other_names)
    tensors, others = in_call_order(names), in_call_order(other_names)

    def fits(tensor: int, other: int) -> bool:
        declared = reference.tensors[other]
        value, _ = _laid_out(given[tensor], model.tensors[tensor], declared, reference)
        return _misfits(value.shape, declared.shape) == 0

    match_rest(found, tensors, others, fits)
    if len(given) == len(inputs):
        match_rest(found, tensors, others, lambda *_: True)
    return found


def with_truth_values(feed: Feed, model: Model, reference: Model) -> Feed:
    """MNN holds truth values in integers. Random ones must be 0 or 1, or the two sides would get different inputs."""
    values = dict(feed.values)
    for tensor, other in _partners(model, feed.values, reference, reference.inputs).items():
        value, is_random = values[tensor], feed.origins[tensor].kind is OriginKind.RANDOM
        if is_random and reference.tensors[other].dtype == np.bool_ and value.dtype.kind in "iu":
            values[tensor] = Value.of(value.array % 2, value.dtype).with_layout(value.layout)
    return replace(feed, values=values)


def all_inputs(job: Job, feed: Feed) -> dict[int, Value]:
    """An engine or a module runs whole, so it also needs the inputs that --only leaves out of a feed."""
    rest = {} if feed.values.keys() >= set(job.model.inputs) else Job(job.model, job.options).feed.values
    return {
        tensor: feed.values.get(tensor) or rest[tensor] for tensor in in_call_order(_names(job.model, job.model.inputs))
    }


def _names(model: Model, tensors: Iterable[int]) -> Names:
    return {index: [*filter(None, (*model.tensors[index].aliases, model.tensors[index].name))] for index in tensors}


def _from_the_same_files(job: Job, reference: Model, wanted: Sequence[int]) -> dict[int, Value]:
    """Inputs that only the reference has, such as a mask that the converter folded away."""
    paths = dict.fromkeys(each.text for each in job.feed.origins.values() if each.kind is OriginKind.FILE)
    archives = [each for path in paths if wanted and (each := sources.named_arrays(sources.path_of(path)))]
    arrays: dict[int, Array] = {
        index: archive[name]
        for archive in archives
        for index, names in _names(reference, wanted).items()
        for name in names
        if name in archive and name not in job.model.tensor_by_label
    }
    slots = slots_for(reference, (), list(arrays))
    return {i: Value.of(sources.fitted(array, slots[i], "The array", lambda _: None)) for i, array in arrays.items()}


def _refuse_fractions(value: Value, name: str, declared: Tensor, reference: Model) -> None:
    takes_integers = declared.dtype is not None and not is_float(declared.dtype) and not declared.quant
    if takes_integers and is_numeric(value) and is_float(value.dtype) and (value.array % 1 != 0).any():
        raise UsageError(
            f"The model's input {name!r} holds fractions ({show_shape(value.shape)} {value.dtype.name}), as embeddings "
            f"do, but {declared.name!r} in {reference.path.name} takes whole numbers, such as token ids. "
            "The two models begin at different places, so they cannot be given the same input."
        )


def _misfits(shape: Shape, declared: PartialShape | None) -> int:
    if declared is None:
        return 0
    if len(shape) != len(declared):
        return len(shape) + len(declared)
    return sum(wanted not in (None, size) for size, wanted in zip(shape, declared, strict=True))


def _laid_out(value: Value, source: Tensor, target: Tensor, reference: Model) -> tuple[Value, bool]:
    """Declared sizes decide where the channels go. Layouts, which files often mislabel, only break a tie."""
    if not is_numeric(value):
        return value, False
    array, declared = value.array, target.shape
    if declared is not None and len(declared) != value.rank:
        sizes = iter(size for size in value.shape if size != 1)
        shape = [1 if size == 1 else next(sizes, 1) for size in declared]
        return (Value.of(array.reshape(shape)).with_quant(value.quant) if next(sizes, None) is None else value), False
    if value.rank < 3:
        return value, False
    rank = value.rank
    same, to_first, to_last = tuple(range(rank)), (0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)
    source_last, target_last = value.layout is Layout.NHWC, (target.layout or reference.layout) is Layout.NHWC
    usual = same if source_last == target_last or rank != 4 else to_first if source_last else to_last
    # The model's declared shape counts too, since the user may have asked for a size that neither file stores.
    stored = tuple(size or 0 for size in source.shape) if source.shape and len(source.shape) == rank else value.shape

    def misfits(order: Shape) -> int:
        return min(_misfits(tuple(shape[axis] for axis in order), declared) for shape in (value.shape, stored))

    order = min((usual, same, to_first, to_last), key=misfits)
    return Value.of(array.transpose(order)).with_quant(value.quant), order != same


def _in_type(value: Value, declared: Tensor) -> Value:
    dtype = declared.dtype
    if not is_numeric(value) or dtype is None:
        return value.with_layout(None)
    if declared.quant and not is_float(dtype) and (value.quant or is_float(value.dtype)):
        return quantize(Value.of(value.real, np.float32), declared.quant, dtype)
    return Value.of((value.real if is_float(dtype) else value.array).astype(dtype, copy=False))
