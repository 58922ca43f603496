"""The one way to run a single op. The stepper, shape inference, replays and the analyses all come through here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeVar

import numpy as np

from runtime.control import Choice, Enter, Jump, Result, Update
from runtime.errors import OpscopeError, RunError, Unsupported
from runtime.model import Model, Node, Op
from runtime.precision import Precision
from runtime.value import Value, is_float

T = TypeVar("T")
ValueOf: TypeAlias = Callable[[int], Value | None]

# Op functions are written for well-formed ops. These are what Python and NumPy raise when a file's is not.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class ControlFlow(Exception):
    """The op leads into a subgraph, so only a stepper can run it."""


@dataclass(slots=True)
class LatestCall:
    """Where the process is in a model. Only a display of progress reads it."""

    op: int = 0
    ops: int = 0  # in that op's model


latest_call = LatestCall()


@np.errstate(all="ignore")  # NaN and Inf are results here, not accidents
def guarded(op: Op, work: Callable[[], T]) -> T:
    """Do part of an op's work, so that whatever goes wrong names the op."""
    try:
        return work()
    except RunError:
        raise
    except OpscopeError as error:
        raise RunError(op.index, f"Op {op.title} cannot run: {str(error).rstrip('.')}.") from error
    except MemoryError as error:
        raise RunError(op.index, f"Op {op.title} cannot run: there is not enough memory.") from error
    except _MALFORMED as error:
        cause = f"its inputs and attributes do not fit together ({error})"
        raise RunError(op.index, f"Op {op.title} cannot run: {cause}.") from error


def call_op(model: Model, op: Op, value_of: ValueOf, precision: Precision | None = None) -> Result:
    """Give an op its operands, rounded to the precision, and return its raw answer, which may be control flow."""

    def operand(index: int) -> Value:
        return read_operand(model, op, index, value_of(index), precision)

    latest_call.op, latest_call.ops = op.index, len(model.ops)
    inputs = tuple([None if index is None else operand(index) for index in op.inputs])
    weights = {role: operand(index) for role, index in op.weights.items()} if op.weights else {}
    if op.run is None:
        raise Unsupported(op.problem or f"opscope does not support {op.type}")
    result: Result | None = op.run(Node(model, op, inputs, weights))
    if result is None:  # The op passed on an input that the file omits.
        raise Unsupported("an input that it needs is left out")
    return result


def run_op(model: Model, op: Op, value_of: ValueOf, precision: Precision | None = None) -> dict[int, Value]:
    """Run one op outside a stepper, and return its results by tensor. What it writes to variables is dropped."""

    def results() -> dict[int, Value]:
        result = call_op(model, op, value_of, precision)
        if isinstance(result, Choice | Enter | Jump):
            raise ControlFlow
        return bind_results(model, op, result.outputs if isinstance(result, Update) else result, precision)

    return guarded(op, results)


def read_operand(model: Model, op: Op, index: int, value: Value | None, precision: Precision | None) -> Value:
    if value is None:
        raise Unsupported(f"nothing gives a value to tensor {model.labels[index]!r}")
    return precision.rounded(op, value) if precision else value


def bind_results(
    model: Model, op: Op, results: Value | Sequence[Value | None], precision: Precision | None = None
) -> dict[int, Value]:
    """An op's results by tensor, rounded to the precision."""
    if precision:
        return {index: precision.rounded(op, value) for index, value in bind_results(model, op, results).items()}
    if isinstance(results, Value) and len(op.outputs) == 1 and (only := op.outputs[0]) is not None:
        return {only: adopt(model, only, results)}
    values = (results,) if isinstance(results, Value) else results
    if any(index is not None for index in op.outputs[len(values) :]):
        raise Unsupported(f"the file asks for {len(op.outputs)} outputs, but it gives {len(values)}")
    pairs = zip(op.outputs, values, strict=False)
    return {index: adopt(model, index, value) for index, value in pairs if index is not None and value is not None}


def bind_arguments(model: Model, graph: int, arguments: Sequence[Value]) -> dict[int, Value]:
    """A subgraph's arguments by tensor."""
    inputs = model.graphs[graph].inputs
    if len(inputs) != len(arguments):
        name = model.graphs[graph].name
        raise Unsupported(f"subgraph {name!r} takes {len(inputs)} arguments, but it is given {len(arguments)}")
    return {index: adopt(model, index, value) for index, value in zip(inputs, arguments, strict=True)}


def adopt(model: Model, index: int, value: Value) -> Value:
    """The value, with the layout and quantisation that the file declares for the tensor that now holds it."""
    tensor = model.tensors[index]
    if layout := tensor.layout or value.layout or (model.layout if len(value.shape) == 4 else None):
        value = value.with_layout(layout)
    return value.with_quant(tensor.quant) if tensor.quant and not is_float(value.dtype) else value
