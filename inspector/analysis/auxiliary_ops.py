"""The ops that only serve the real computation, which a listing of a large model starts with folded."""

from collections.abc import Callable
from enum import StrEnum

from runtime.call import ValueOf
from runtime.graph.constants import constant_tensors
from runtime.model import Model, Op, Trait
from runtime.plan.tape import record
from runtime.primitives.core import Kind
from runtime.value import DType, is_float

_MOST_INPUTS_SHOWN = 4
_CONVERTING = (Kind.CONVERT, Kind.ELEMENTWISE, Kind.MOVE)  # scaling, and aligning the scales


class Auxiliary(StrEnum):
    """Each value is a plural noun for a folded row."""

    CONSTANT = "constants"  # stored, or computed from stored values
    SHAPE = "shape ops"
    WEIGHT = "weight conversions"  # such as the DEQUANTIZE of a float16 weight
    QDQ = "Q/DQ ops"
    INPUT = "inputs"  # in a long list, as of caches


def auxiliary_ops(model: Model, value_of: ValueOf) -> dict[int, Auxiliary]:
    """The kind of each auxiliary op. `value_of` need only give shapes; without them no conversion is recognised."""
    constant, inputs = constant_tensors(model), set(model.inputs)
    kinds: dict[int, Auxiliary] = {}
    for op in (op for graph in model.graphs for op in model.ops_of(graph.index)):
        if not op.writes:
            continue
        if op.declares and inputs.issuperset(op.writes):
            if len(inputs) > _MOST_INPUTS_SHOWN:
                kinds[op.index] = Auxiliary.INPUT
        elif constant.issuperset(op.writes):
            sources = (kinds.get(model.producer.get(tensor, -1)) for tensor in op.reads)
            if Trait.READS_SHAPE in op.traits or Auxiliary.SHAPE in sources:
                kinds[op.index] = Auxiliary.SHAPE
            else:
                kinds[op.index] = Auxiliary.WEIGHT if _converts(model, op, value_of, is_float) else Auxiliary.CONSTANT
        elif _converts(model, op, value_of, _is_narrow_integer):
            readers = [model.ops[index] for index in model.readers.get(op.writes[0], ())]
            if readers and all(_converts(model, each, value_of, is_float) for each in readers):
                kinds.update((each.index, Auxiliary.QDQ) for each in (op, *readers))
    return kinds


def _is_narrow_integer(dtype: DType) -> bool:
    return dtype.kind in "iu" and dtype.itemsize <= 2


def _converts(model: Model, op: Op, value_of: ValueOf, is_target: Callable[[DType], bool]) -> bool:
    """Whether the op gives each element of its first input another type."""
    if not op.reads or not op.writes or (result := value_of(op.writes[0])) is None or not is_target(result.dtype):
        return False
    source = value_of(op.reads[0])
    if source is None or source.dtype == result.dtype or source.shape != result.shape:
        return False
    tape = record(model, op, value_of)
    return tape is not None and all(use.application.kind in _CONVERTING for use in tape.uses)
