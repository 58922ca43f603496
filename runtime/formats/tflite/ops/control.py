"""Subgraphs and resource variables. A subgraph is passed everything that it reads."""

from dataclasses import dataclass
from functools import partial

from runtime.control import Choice, Enter, Result, Update
from runtime.errors import NotKnownYet
from runtime.formats.tflite.ops.table import OPS
from runtime.model import Node
from runtime.primitives.elementwise import binary, select
from runtime.value import Opaque, Value


@dataclass(frozen=True, slots=True, eq=False)
class Handle(Opaque):
    """Stands for a variable. The reader has already worked out which one each op is given."""


@OPS.op("IF")
def if_(condition: Value, *arguments: Value, then_subgraph_index: int, else_subgraph_index: int) -> Result:
    return Choice(condition, [partial(Enter, graph, arguments) for graph in (else_subgraph_index, then_subgraph_index)])


@OPS.op("STABLEHLO_CASE")
def case(selector: Value, *arguments: Value, branch_subgraph_indices: tuple[int, ...]) -> Result:
    """A selector out of range takes the last branch."""
    last = len(branch_subgraph_indices) - 1
    position = select(binary("less", selector, 0), last, binary("min", selector, last))
    return Choice(position, [partial(Enter, graph, arguments) for graph in branch_subgraph_indices], indexed=True)


@OPS.op("WHILE")
def while_(*initial: Value, cond_subgraph_index: int, body_subgraph_index: int) -> Result:
    def iterate(iteration: int, values: tuple[Value, ...]) -> Result:
        body = partial(Enter, body_subgraph_index, values, partial(iterate, iteration + 1), iteration)
        return Enter(cond_subgraph_index, values, lambda tested: Choice(tested[0], [lambda: values, body]), iteration)

    return iterate(0, initial)


@OPS.op("STABLEHLO_COMPOSITE")
def composite(*arguments: Value, decomposition_subgraph_index: int) -> Result:
    """A named op, such as attention, that carries its own definition as a subgraph."""
    return Enter(decomposition_subgraph_index, arguments)


@OPS.op("CALL_ONCE")
def call_once(*, init_subgraph_index: int, has_run: Value, node: Node) -> Result:
    done = Update((), {node.op.weights["has_run"]: Value.of(True)})
    return Choice(has_run, [partial(Enter, init_subgraph_index, (), lambda _: done), lambda: ()])


@OPS.op("VAR_HANDLE")
def var_handle() -> Value:
    return Handle()


@OPS.op("READ_VARIABLE")
def read_variable(_handle: Value, *, variable: Value | None = None) -> Value:
    if variable is None:  # only in shape inference, when it has met no assignment
        raise NotKnownYet
    return variable


@OPS.op("ASSIGN_VARIABLE")
def assign_variable(_handle: Value, contents: Value, *, variable: int) -> Result:
    return Update((), {variable: contents})
