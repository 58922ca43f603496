"""The two ends of a pair of models: giving both the same inputs, and matching their outputs."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from inspector.compare.pair import Basis, Pair, Sides
from inspector.job import Job
from runtime.call import adopt
from runtime.errors import UsageError
from runtime.metrics import is_numeric
from runtime.model import Model, Tensor
from runtime.primitives.quantize import quantize
from runtime.value import Layout, PartialShape, Shape, Value, is_float, show_shape


def _by_name(ours: Model, tensors: Sequence[int], theirs: Model, references: Sequence[int]) -> dict[int, int]:
    def names(tensor: Tensor) -> Iterator[str]:
        return filter(None, (*tensor.aliases, tensor.name))

    named = {name: index for index in reversed(references) for name in names(theirs.tensors[index])}
    found: dict[int, int] = {}
    for tensor in tensors:
        for reference in (named[name] for name in names(ours.tensors[tensor]) if name in named):
            if reference not in found.values():
                found.setdefault(tensor, reference)
    return found


def _match_rest(
    found: dict[int, int], tensors: Sequence[int], references: Sequence[int], fits: Callable[[int, int], object]
) -> None:
    for tensor in tensors:
        taken = set(found.values())
        rest = (each for each in references if tensor not in found and each not in taken and fits(tensor, each))
        if (reference := next(rest, None)) is not None:
            found[tensor] = reference


def reference_inputs(job: Job, reference: Model) -> tuple[dict[int, Value], list[str]]:
    """The model's inputs as the reference takes them, with a sentence on each that had to be adapted."""
    model, given = job.model, job.feed.values
    found = _by_name(model, list(given), reference, reference.inputs)
    named = set(found)

    def fits(tensor: int, other: int) -> bool:
        declared = reference.tensors[other]
        return (
            _misfits(_laid_out(given[tensor], model.tensors[tensor], declared, reference)[0].shape, declared.shape) == 0
        )

    _match_rest(found, list(given), reference.inputs, fits)
    if len(given) == len(reference.inputs):
        _match_rest(found, list(given), reference.inputs, lambda *_: True)
    missing = [reference.labels[index] for index in reference.inputs if index not in found.values()]
    if missing and not job.only:
        raise UsageError(f"{reference.path} takes the input {missing[0]!r}, which {model.path} does not have.")
    inputs, notes = {}, []
    for tensor, other in found.items():
        declared = reference.tensors[other]
        value, moved = _laid_out(adopt(model, tensor, given[tensor]), model.tensors[tensor], declared, reference)
        inputs[other] = _in_type(value, declared)
        if moved or (tensor not in named and len(found) > 1):
            how = f", with its channels moved: {show_shape(value.shape)}" if moved else ""
            guess = "" if tensor in named or len(found) == 1 else ", going by shape and order since the names differ"
            source = f"{model.labels[tensor]!r}{how}{guess}"
            notes.append(f"The reference's {reference.labels[other]!r} is fed from {source}.")
    return inputs, notes


def _misfits(shape: Shape, declared: PartialShape | None) -> int:
    if declared is None:
        return 0
    if len(shape) != len(declared):
        return len(shape) + len(declared)
    return sum(wanted not in (None, size) for size, wanted in zip(shape, declared, strict=True))


def _laid_out(value: Value, ours: Tensor, theirs: Tensor, reference: Model) -> tuple[Value, bool]:
    """Declared sizes decide where the channels go. Layouts, which files often mislabel, only break a tie."""
    if not is_numeric(value):
        return value, False
    array, declared = value.array, theirs.shape
    if declared is not None and len(declared) != value.rank:
        sizes = iter(size for size in value.shape if size != 1)
        shape = [1 if size == 1 else next(sizes, 1) for size in declared]
        return (Value.of(array.reshape(shape)).with_quant(value.quant) if next(sizes, None) is None else value), False
    if value.rank < 3:
        return value, False
    rank = value.rank
    same, to_first, to_last = tuple(range(rank)), (0, rank - 1, *range(1, rank - 1)), (0, *range(2, rank), 1)
    ours_last, theirs_last = value.layout is Layout.NHWC, (theirs.layout or reference.layout) is Layout.NHWC
    usual = same if ours_last == theirs_last or rank != 4 else to_first if ours_last else to_last
    # Against what our file declares, too: the user may have asked for another size than either stores.
    stored = tuple(size or 0 for size in ours.shape) if ours.shape and len(ours.shape) == rank else value.shape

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


def output_pairs(sides: Sides) -> Mapping[int, Pair]:
    """Outputs must agree as they are, so each is tied to its counterpart before any search by value."""
    ours, theirs = sides.ours.model, sides.theirs.model
    assert ours is not None and theirs is not None
    found = _by_name(ours, ours.outputs, theirs, theirs.outputs)
    tensors = [each for each in ours.outputs if each in sides.ours.values]
    references = [each for each in theirs.outputs if each in sides.theirs.values]
    _match_rest(found, tensors, references, lambda a, b: sides.strictly(a, b, Basis.STATED).agrees)
    if len(ours.outputs) == len(theirs.outputs):  # else an output without its name may be an inner tensor over there
        for digits in (1.0, 0.3, 0.0):
            _match_rest(found, tensors, references, _alike(sides, digits))
        if not sides.ours.failure and not sides.theirs.failure and len(tensors) == len(ours.outputs):
            _match_rest(found, tensors, references, lambda *_: True)
    return {
        tensor: sides.strictly(tensor, reference, Basis.STATED)
        for tensor, reference in found.items()
        if tensor in sides.ours.values and reference in sides.theirs.values
    }


def _alike(sides: Sides, digits: float) -> Callable[[int, int], bool]:
    return lambda a, b: sides.same_size(a, b) and sides.likeness(a, b)[0] >= digits
