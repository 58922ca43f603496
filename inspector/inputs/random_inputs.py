"""Inputs that the user left open: sizes for free dimensions, and seeded random contents."""

from __future__ import annotations  # or the annotations would import numpy.random

import math
from collections.abc import Callable, Iterator, Mapping
from enum import StrEnum
from functools import cache

import numpy as np

from inspector.inputs.conversion import Note, Slot
from inspector.inputs.images import image_axes
from inspector.inputs.input_constraints import InputConstraints, constraints_of
from runtime.errors import UsageError
from runtime.graph.shapes import infer
from runtime.limits import MAX_ELEMENTS, MAX_RANK, is_possible
from runtime.model import Model
from runtime.value import Array, DType, Shape, Value, is_float, show_shape

# For the sides of an image and for any other free axis. The first pair that every op accepts is taken.
# 48 comes before 32, since MNN accepts an image that is too small for a pooling window and a reference may not.
TRIAL_SIZES = ((224, 16), (256, 128), (320, 1024), (48, 16000), (32, 1))
LARGE_DEVIATION = 255  # A model may begin by dividing pixels by this.
STEERING_SIZE = 8  # the most elements of an input that is taken for a shape, an axis or a count


Following = Callable[[Mapping[int, Value]], Mapping[int, Value]]  # the inputs that follow from the others' shapes


class Distribution(StrEnum):
    """The kinds of random input, in the order in which to try them. Each is the words that describe it."""

    UNIT = "random values from 0 to 1"
    SIGNED = "random values of both signs"
    PADDED = "random values and a mask with padding"
    LARGE = "large random values"


def generate_inputs(
    model: Model,
    slots: Mapping[int, Slot],
    fills: Mapping[int, str],
    known: Mapping[int, Value],
    seed: int,
    distribution: Distribution,
    following: Following,
    note: Note,
) -> dict[int, Value]:
    """Values for the inputs in `fills`, each zeros, ones or random, that go with the `known` ones."""
    shapes = _sized_inputs(model, {index: slots[index] for index in slots if index in fills}, known, following, note)
    known = {**known, **following({**known, **shapes})}
    inference = cache(lambda: infer(model, {**{i: each.without_data() for i, each in known.items()}, **shapes}))
    values: dict[int, Value] = {}
    described = []
    for index, shape_only in shapes.items():
        slot = slots[index]
        if fills[index] != "random":
            values[index] = Value.of(np.full(shape_only.shape, fills[index] == "ones", shape_only.dtype))
            continue
        small = shape_only.size <= STEERING_SIZE
        use = (
            constraints_of(model, inference(), index) if small or not is_float(shape_only.dtype) else InputConstraints()
        )
        if use.steers and small and use.rows is None and not (is_float(shape_only.dtype) and use.lost):
            array = _control_value(model, index, {**known, **shapes, **values})
            words = f"{array.tolist()}, since it decides a shape, a branch or a count"
        else:
            # Each input has its own stream, so that --only changes no value.
            generator = np.random.default_rng([seed, model.inputs.index(index)])
            array, words = _random(shape_only, slot, use, distribution, generator)
        values[index] = Value.of(array, shape_only.dtype)
        described.append(f"{slot.name!r} is {words}")
    if described:
        note(f"Inputs that -i does not give are random, with seed {seed}: {'; '.join(described)}.")
    return values


def _sized_inputs(
    model: Model, slots: Mapping[int, Slot], known: Mapping[int, Value], following: Following, note: Note
) -> dict[int, Value]:
    def shapes(side: int, length: int) -> dict[int, Value]:
        taken = dict(known) | {
            i: Value(slot.fixed, _dtype(slot)) for i, slot in slots.items() if slot.fixed is not None
        }
        for index, slot in slots.items():
            if index not in taken:
                taken[index] = Value(_sized(model, index, slot, taken, side, length), _dtype(slot))
            if not is_possible(taken[index].shape):
                limit = f"a tensor has at most {MAX_ELEMENTS:,} elements and {MAX_RANK} axes"
                problem = f"Input {slot.name!r} cannot be {show_shape(taken[index].shape)}: {limit}"
                raise UsageError(f"{problem}. --shape can give it another shape.")
        return {index: taken[index] for index in slots}

    chosen = shapes(*TRIAL_SIZES[0])
    if free := [index for index, slot in slots.items() if slot.fixed is None]:
        trials = (shapes(*sizes) for sizes in TRIAL_SIZES)
        working = (
            each for each in trials if not infer(model, {**known, **each, **following({**known, **each})}).errors
        )
        chosen = next(working, chosen)
        sizes = (f"{slots[i].name!r} {show_shape(slots[i].shape)} is {show_shape(chosen[i].shape)}" for i in free)
        note(f"Free dimensions were given sizes, which --shape can change: {'; '.join(sizes)}.")
    return chosen


def _dtype(slot: Slot) -> DType:
    if slot.dtype is not None and slot.dtype.kind in "OSU":
        raise UsageError(f"Input {slot.name!r} does not take numbers, so it cannot be generated. Give it with -i.")
    return np.dtype(np.float32) if slot.dtype is None else slot.dtype


def _sized(model: Model, index: int, slot: Slot, others: Mapping[int, Value], side: int, length: int) -> Shape:
    """A free dimension follows another input's of the same name or, without names, one that is declared alike."""
    tensor = model.tensors[index]
    if slot.shape is None:
        raise UsageError(f"The file gives no shape for input {slot.name!r}. Give --shape {slot.name}=1x3x8x8, or -i.")
    by_name: dict[str | None, int] = {}
    for other, value in others.items():
        by_name |= dict(zip(model.tensors[other].dim_names, value.shape, strict=False))
    same_declared = next(
        (value.shape for other, value in others.items() if model.tensors[other].shape == slot.shape), None
    )
    axes = image_axes(slot) if len(slot.shape) == 4 else None

    def size(axis: int) -> int:
        name = tensor.dim_names[axis] if axis < len(tensor.dim_names) else None
        if name and name in by_name:
            return by_name[name]
        if same_declared and not name:
            return same_declared[axis]
        if axes:
            return by_name.setdefault(name or str(axis), {"N": 1, "C": 3}.get(axes[axis], side))
        batch = "batch" in (name or "").lower() or (axis == 0 and len(slot.shape or ()) > 1)
        return by_name.setdefault(name or str(axis), 1 if batch else length)

    return tuple(size(axis) if each is None else each for axis, each in enumerate(slot.shape))


def _random(
    shape_only: Value, slot: Slot, use: InputConstraints, distribution: Distribution, generator: np.random.Generator
) -> tuple[Array, str]:
    shape, dtype = shape_only.shape, shape_only.dtype
    if "mask" in slot.name.lower() and use.rows is None:
        if distribution is Distribution.PADDED and shape and shape[-1] > 1:
            kept = shape[-1] - max(shape[-1] // 4, 1)
            return np.broadcast_to(np.arange(shape[-1]) < kept, shape).astype(dtype), f"{kept} ones and then padding"
        return np.ones(shape, dtype), "all ones, as a mask that hides nothing"
    if is_float(dtype) and distribution is Distribution.SIGNED:
        return generator.standard_normal(shape, np.float32), "normal, with mean 0 and deviation 1"
    if is_float(dtype) and distribution is Distribution.LARGE:
        return generator.standard_normal(
            shape, np.float32
        ) * LARGE_DEVIATION, f"normal, with mean 0 and deviation {LARGE_DEVIATION}"
    if is_float(dtype) or dtype.kind == "c":  # never negative, so that a logarithm or a root raises no false alarm
        return generator.random(shape, np.float32), "from 0 to 1"
    if dtype.kind == "b":
        return generator.random(shape) < 0.5, "true or false"
    least, most = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (0, 7)
    if use.rows is not None:
        low, high = 0, min(use.rows - 1, most)
    elif slot.quant:
        low, high = slot.quant.low, slot.quant.high
    elif dtype.itemsize == 1:
        low, high = least, most
    else:
        low, high = (0, 1) if use.lost else (1, 9)  # any table has two rows, and nothing divides by zero
    high = min(high, np.iinfo(np.int64).max)  # the most that the generator can give
    reason = "" if use.rows is None else ", within the table that it indexes"
    return np.asarray(generator.integers(low, high, shape, endpoint=True)), f"from {low} to {high}{reason}"


def _control_value(model: Model, index: int, inputs: Mapping[int, Value]) -> Array:
    """For an input that decides a shape or a branch: the simple contents with which the fewest ops fail."""
    shape, dtype = inputs[index].shape, inputs[index].dtype

    def candidates() -> Iterator[Array]:
        yield from (np.full(shape, number).astype(dtype) for number in ((1,) if is_float(dtype) else (3, 1, 0)))
        if dtype.kind == "i" and (size := math.prod(shape)):
            yield np.array([1] * (size - 1) + [-1], dtype).reshape(shape)  # as a Reshape takes

    return min(candidates(), key=lambda array: len(infer(model, {**inputs, index: Value.of(array)}).errors))
