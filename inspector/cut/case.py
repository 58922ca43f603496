"""A part of a model as a file, read back and checked, with its inputs and the results that it should give."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from inspector.cut.parts import Part
from inspector.job import Job
from runtime.errors import OpscopeError, RunError, Unsupported
from runtime.execute import Edits, Stepper
from runtime.formats.format import Cut
from runtime.formats.registry import FORMATS
from runtime.graph.view import ops_needed
from runtime.load import load
from runtime.metrics import is_discrete, is_numeric, measure, numbers
from runtime.model import Model, Trait
from runtime.record import Tick
from runtime.value import Array, Opaque, Value

READ_BACK_TOLERANCE = 1e-5  # BLAS may add in another order when an operand lies elsewhere in memory.


@dataclass(frozen=True, slots=True, eq=False)
class CutCase:
    """The tensors are numbered as in the new model."""

    model: Model
    inputs: Mapping[int, Value]
    expected: Mapping[int, Value]


def check_writable(model: Model) -> None:
    if FORMATS[model.format].write_cut is None:
        written = ", ".join(f".{each.name}" for each in FORMATS.values() if each.write_cut)
        title = FORMATS[model.format].title
        raise Unsupported(f"Cannot cut {model.path.name}: opscope writes {written} files, but none of {title}.")


def values_in_run(
    job: Job, tensors: Collection[int], edits: Edits | None = None, tick: Tick = lambda: None
) -> dict[int, Value]:
    """Run only as much of the model as these tensors need."""
    feed, needed = job.feed, ops_needed(job.model, tensors)
    stepper = Stepper(
        job.model, feed.values, needed=needed, edits=edits, precision=job.precision, variables=feed.variables
    )
    return _collected(stepper, tensors, tick)


def checked_case(
    model: Model,
    part: Part,
    inputs: Mapping[int, Value],
    folder: Path,
    *,
    constants: Mapping[int, Array] | None = None,
    anonymous: bool = False,
    tick: Tick = lambda: None,
) -> CutCase:
    """Write the part into a folder. Read back, it must compute what its ops do in the model from the same inputs.

    `constants` has new contents for some of its weights.
    """
    check_writable(model)
    try:
        _check_ops(model, part)
        edits: Edits = {index: {None: _with_contents(model, index, new)} for index, new in (constants or {}).items()}
        samples = _random_samples(model, part.ops)
        given = {index: inputs[index] for index in part.inputs}
        stepper = Stepper(model, given, needed=frozenset(part.ops), edits=edits)
        values = _collected(stepper, (*part.inputs, *part.outputs, *samples), tick)
        if lists := [index for index in (*part.inputs, *part.outputs) if isinstance(values[index], Opaque)]:
            raise Unsupported(f"{model.labels[lists[0]]!r} is not an array, so it cannot be an input or an output")
        cut = part.as_cut(values, constants, anonymous)
        return _read_back(written(model, cut, folder), cut, [values[index] for index in samples], tick)
    except RunError:
        raise
    except OpscopeError as error:
        raise Unsupported(f"Cannot cut this part of {model.path.name}: {str(error).rstrip('.')}.") from error


def _collected(stepper: Stepper, tensors: Collection[int], tick: Tick) -> dict[int, Value]:
    wanted = set(tensors)
    values = {index: value for index in wanted if (value := stepper.given(index))}
    for step in stepper.steps():
        tick()
        values |= {index: value for index, value in step.written.items() if index in wanted}
    if lacking := wanted - values.keys():
        raise Unsupported(f"The run gives no value to tensor {stepper.model.labels[min(lacking)]!r}.")
    return values


def _check_ops(model: Model, part: Part) -> None:
    if nested := [model.ops[index] for index in part.ops if model.ops[index].subgraphs]:
        raise Unsupported(f"op {nested[0].title} has a subgraph. Start the cut after it, or end it before")
    for index in part.stored_tensors(model):
        others = set(model.readers[index]).difference(part.ops) if model.tensors[index].variable else ()
        if others:
            raise Unsupported(f"it shares the variable {model.labels[index]!r} with op {model.ops[min(others)].title}")


def _with_contents(model: Model, index: int, contents: Array) -> Value:
    tensor = model.tensors[index]
    return Value.of(contents).with_layout(tensor.layout).with_quant(tensor.quant)


def _random_samples(model: Model, ops: Collection[int]) -> list[int]:
    return [tensor for index in ops if Trait.RANDOM in model.ops[index].traits for tensor in model.ops[index].writes]


def written(model: Model, cut: Cut, folder: Path) -> Model:
    write = FORMATS[model.format].write_cut
    assert write is not None
    path = folder / f"model.{model.format}"
    path.write_bytes(write(model, cut))
    return load(path)


def _read_back(model: Model, cut: Cut, samples: list[Value], tick: Tick) -> CutCase:
    """Random samples depend on a tensor's name, so the new model is given those of the old."""
    random = _random_samples(model, model.graphs[model.entry].ops)
    if (len(model.inputs), len(model.outputs), len(random)) != (len(cut.inputs), len(cut.outputs), len(samples)):
        raise Unsupported("the new file has other inputs or outputs than the part")
    inputs = dict(zip(model.inputs, cut.inputs.values(), strict=True))
    expected = dict(zip(model.outputs, cut.outputs.values(), strict=True))
    edits: Edits = {index: {None: value} for index, value in zip(random, samples, strict=True)}
    try:
        results = _collected(Stepper(model, inputs, edits=edits), model.outputs, tick)
    except RunError as error:
        raise Unsupported(f"the new file does not run as the part does. {error}") from error
    for index, value in expected.items():
        if not _is_same(results[index], value):
            raise Unsupported(f"read back, the new file computes other values for {model.labels[index]!r}")
    return CutCase(model, inputs, expected)


def _is_same(got: Value, want: Value) -> bool:
    if got.shape != want.shape or got.dtype != want.dtype:
        return False
    if is_discrete(want) or not is_numeric(want):
        return np.array_equal(got.array, want.array)
    return measure(numbers(got), numbers(want)).unmasked <= READ_BACK_TOLERANCE
