"""Cut a quantised model and its float reference into layers that can be exchanged.

A boundary is a tensor that both models compute. A layer is the ops of each model between one boundary and those
before it: a Conv with its QuantizeLinear and DequantizeLinear in one, and the Conv with its ReLU in the other.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import networkx as nx
import numpy as np

from inspector.sensitivity.quality import relative_error
from runtime.graph.constants import constant_tensors
from runtime.grouping import grouped
from runtime.metrics import is_numeric, numbers
from runtime.model import Model, Op, Trait
from runtime.value import Array, Shape, Value, is_float

MAX_PERMUTED_RANK = 5
UNRELATED_ABOVE = 0.3  # of the relative error


@dataclass(frozen=True, slots=True)
class Boundary:
    tensor: int  # of the quantised model
    reference: int
    axes: tuple[int, ...]  # the reference's axes in the order of the model's; a reshape does the rest

    def to_model(self, array: Array, shape: Shape) -> Array:
        return array.transpose(self.axes).reshape(shape)

    def to_reference(self, array: Array, shape: Shape) -> Array:
        return array.reshape([shape[axis] for axis in self.axes]).transpose(np.argsort(self.axes))


@dataclass(frozen=True, slots=True)
class PairedLayer:
    """It holds indices only, so that it can go to another process."""

    results: tuple[Boundary, ...]
    operands: tuple[Boundary, ...]
    ops: tuple[int, ...]  # of the quantised model
    reference_ops: tuple[int, ...]  # those that a quantiser has to skip
    reads_alike: bool  # whether the ops of both models read the same boundaries
    main_op: int  # the op of the quantised model that names the layer
    main_reference_op: int


def find_boundaries(
    model: Model,
    values: Mapping[int, Value],
    reference: Model,
    reference_values: Mapping[int, Value],
    pairs: Mapping[int, int],
    reference_of: Callable[[int], Array | None],
) -> list[Boundary]:
    """At most one for each tensor of either model, in the reference's order.

    Deep in a badly quantised model, a tensor can resemble another more than its own partner. A quantiser keeps names,
    so between files of one format a name overrules `pairs`, unless the values clearly say otherwise.
    """
    varying, reference_varying = _computed(model, values), _computed(reference, reference_values)
    by_name = {
        tensor: other
        for tensor in (varying if model.format == reference.format else ())
        if (other := _named_alike(model, tensor, values[tensor], reference)) in reference_varying
        and values[tensor].shape == reference_values[other].shape
        and not (tensor in pairs and _is_clearly_closer(values[tensor], reference_of(tensor), reference_values[other]))
    }
    pairs = {**pairs, **by_name}
    by_tensor: dict[int, Boundary] = {}
    # A quantiser folds a ReLU into the rounding before it. The later of two partners then holds the same numbers.
    partnered = ((tensor, other) for tensor, other in pairs.items() if tensor in varying and other in reference_varying)
    for tensor, other in sorted(partnered, key=lambda pair: reference_varying[pair[1]]):
        axes = (
            tuple(range(values[tensor].rank))
            if tensor in by_name
            else _axes(numbers(reference_values[other]), reference_of(tensor))
        )
        if axes is not None:
            stored = _as_stored(model, values, tensor)
            if stored in varying:
                by_tensor[stored] = Boundary(stored, other, axes)
    # Of the copies of one tensor, the first is the boundary. The others belong to the layers that read them.
    latest_first = sorted(by_tensor.values(), key=lambda each: -varying[each.tensor])
    by_reference = {each.reference: each for each in latest_first}
    return sorted(by_reference.values(), key=lambda each: reference_varying[each.reference])


def _computed(model: Model, values: Mapping[int, Value]) -> dict[int, int]:
    """The numeric tensors of the entry graph that depend on the inputs, each with its place in the run."""
    constant = constant_tensors(model)
    written = (index for op in model.ops_of(model.entry) if not op.declares for index in op.writes)
    return {
        index: place
        for place, index in enumerate(written)
        if index not in constant and index in values and is_numeric(values[index])
    }


def _named_alike(model: Model, tensor: int, value: Value, reference: Model) -> int:
    """The reference's tensor of the same name, or -1. An integer tensor may add a suffix, such as `_quantized`."""
    name = model.labels[tensor]
    while value.quant and name not in reference.tensor_by_label and name.rpartition("_")[2].isalpha():
        name = name.rpartition("_")[0]
    return reference.tensor_by_label.get(name, -1)


def _is_clearly_closer(value: Value, partner: Array | None, same_name: Value) -> bool:
    if partner is None or partner.shape != value.shape:
        return False
    error = relative_error(numbers(value), partner)
    return error < min(UNRELATED_ABOVE, relative_error(numbers(value), numbers(same_name)) / 2)


def _axes(original: Array, arranged: Array | None) -> tuple[int, ...] | None:
    if arranged is None or arranged.size != original.size:
        return None
    identity = tuple(range(original.ndim))
    orders = list(permutations(identity)) if original.ndim <= MAX_PERMUTED_RANK else [identity]
    orders.sort(key=lambda axes: tuple(original.shape[axis] for axis in axes) != arranged.shape)
    same = (axes for axes in orders if np.array_equal(original.transpose(axes).ravel(), arranged.ravel(), True))
    return next(same, None)


def _as_stored(model: Model, values: Mapping[int, Value], tensor: int) -> int:
    """The integers that a float tensor was dequantised from, or that it is only computed to be quantised into.

    With the boundary on the integers, a quantised layer rounds both its operands and its results, as it does when a
    quantiser leaves its neighbours in float.
    """
    value = values[tensor]
    if value.quant or not is_float(value.dtype):
        return tensor
    for source in model.ops[model.producer[tensor]].reads[:1]:
        if _is_integer_form(values.get(source), value):
            return source
    readers = {model.ops[index] for index in model.readers.get(tensor, ())}
    if len(readers) == 1 and len(writes := readers.pop().writes) == 1:  # A scale that varies would be a further result.
        return writes[0] if _is_integer_form(values.get(writes[0]), value) else tensor
    return tensor


def _is_integer_form(integers: Value | None, floats: Value) -> bool:
    if integers is None or not (quant := integers.quant) or is_float(integers.dtype) or integers.shape != floats.shape:
        return False
    steps = quant.steps(floats.array).clip(quant.low, quant.high)
    return bool(np.abs(steps - integers.array).max(initial=0) <= 1)


def find_layers(model: Model, reference: Model, boundaries: list[Boundary]) -> list[PairedLayer]:
    """The boundaries that one op of the reference writes make one layer."""
    by_tensor, references = {each.tensor: each for each in boundaries}, {each.reference for each in boundaries}
    ops_behind, reference_ops_behind = _ops_behind(model, by_tensor), _ops_behind(reference, references)
    by_op = grouped((reference.producer[each.reference], each) for each in boundaries)
    constant, reference_constant = constant_tensors(model), constant_tensors(reference)
    layers = []
    for results in by_op.values():
        ops = ops_behind([each.tensor for each in results])
        reference_ops = reference_ops_behind([each.reference for each in results])
        operands = tuple(by_tensor[index] for index in sorted(tensors_read(ops) & by_tensor.keys()))
        named = [*_lookups(reference, reference_ops, reference_constant), *reference_ops]
        layers.append(
            PairedLayer(
                tuple(results),
                operands,
                tuple(op.index for op in ops),
                tuple(op.index for op in named),
                {each.reference for each in operands} == tensors_read(reference_ops) & references,
                _main_op(model, [*_lookups(model, ops, constant), *ops], constant),
                _main_op(reference, named, reference_constant),
            )
        )
    return layers


def tensors_read(ops: Sequence[Op]) -> set[int]:
    """The tensors that some ops read and do not write themselves."""
    return {index for op in ops for index in op.reads} - {index for op in ops for index in op.writes}


def _ops_behind(model: Model, boundaries: Collection[int]) -> Callable[[list[int]], list[Op]]:
    """A function that gives the ops between some tensors and the boundaries before them, in the order they run."""
    constant, place = constant_tensors(model), {index: at for at, index in enumerate(model.graphs[model.entry].ops)}
    needs: nx.DiGraph[int] = nx.DiGraph()
    needs.add_nodes_from(place)
    for op in model.ops_of(model.entry):
        inner = (index for index in op.reads if index not in boundaries and index not in constant)
        needs.add_edges_from((op.index, model.producer[index]) for index in inner if model.producer.get(index) in place)

    def behind(tensors: list[int]) -> list[Op]:
        last = {model.producer[index] for index in tensors}
        ops = (model.ops[index] for index in last.union(*(nx.descendants(needs, index) for index in last)))
        return sorted((op for op in ops if not op.declares), key=lambda op: place[op.index])

    return behind


def _lookups(model: Model, ops: list[Op], constant: Collection[int]) -> Iterator[Op]:
    """The ops that take a constant operand out of a stored table, as for position embeddings.

    They belong to the layer that reads the operand, and a quantiser has to be told their names.
    """
    for index in sorted(tensors_read(ops)):
        while index in constant and index in model.producer and (op := model.ops[model.producer[index]]).reads:
            index = op.reads[0]
            if Trait.READS_SHAPE in op.traits:
                break
            table = model.tensors[index].stored_value()
            if Trait.SELECTS in op.traits and table and table.rank > 1:
                yield op


def _main_op(model: Model, ops: list[Op], constant: Collection[int]) -> int:
    """The op with the most weights or else with the most computed operands, or else the one between the conversions."""

    def weights(op: Op) -> int:
        return max(_stored_sizes(model, op, constant), default=0)

    def computed_operands(op: Op) -> int:
        return sum(model.tensors[index].data is None for index in op.reads)

    for count in (weights, computed_operands):
        if count(best := max(ops, key=count)) > 1:
            return best.index
    return ops[-2 if len(ops) > 2 else 0].index


def _stored_sizes(model: Model, op: Op, constant: Collection[int]) -> Iterator[int]:
    """The sizes of the weights that an op reads, directly or through the op that dequantises them."""
    for index in (*op.reads, *op.weights.values()):
        sources = model.ops[model.producer[index]].reads[:1] if index in model.producer and index in constant else ()
        for each in (index, *sources):
            if value := model.tensors[each].stored_value():
                yield value.size
