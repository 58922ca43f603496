"""If and While. TensorFlow's bind their subgraphs by name; ONNX's loops bind by position."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from runtime.control import Choice, Enter, Result
from runtime.errors import Unsupported
from runtime.formats.mnn.ops.lowered import loop
from runtime.formats.mnn.ops.table import OPS
from runtime.formats.mnn.types import FLOAT, INT
from runtime.model import Model, Node
from runtime.primitives import create, move
from runtime.primitives.elementwise import binary
from runtime.value import Layout, Value

Aliases: TypeAlias = Sequence[Sequence[str]]
Named: TypeAlias = Mapping[str, Value]
Scanned: TypeAlias = (
    "tuple[Scanned, Sequence[Value]] | None"  # a chain, so that an iteration does not copy all before it
)


@OPS.op("If")
def branch(*inputs: Value, node: Node, aliases_inputs: Aliases, aliases_outputs: Aliases) -> Result:
    given = _by_alias(aliases_inputs, inputs)

    def arm(side: int) -> Result:
        graph = node.op.subgraphs[side]

        def results(values: tuple[Value, ...]) -> Result:
            named = _results(node.model, graph, values)
            return _chosen(named, [pair[side] for pair in aliases_outputs]) if aliases_outputs else values

        return Enter(graph, _arguments(node.model, graph, given), results)

    return Choice(_holds(inputs[0]), (lambda: arm(1), lambda: arm(0)))


@OPS.op("While")
def repeat(*inputs: Value, node: Node) -> Result:
    if "commands" in node.op.attrs:
        return loop(node)
    return _while(node, inputs) if len(node.op.subgraphs) == 2 else _counted(node, *inputs)


def _counted(node: Node, limit: Value, condition: Value, *initial: Value) -> Result:
    """The body takes (iteration, condition, carried...) and gives (condition, carried..., scanned...)."""
    (body,) = node.op.subgraphs

    def iteration(number: int, going: Value, carried: Sequence[Value], scanned: Scanned) -> Result:
        counter = Value.of(number, INT).with_layout(Layout.NCHW)

        def after(values: tuple[Value, ...]) -> Result:
            return iteration(number + 1, values[0], values[1 : 1 + len(initial)], (scanned, values[1 + len(initial) :]))

        def leave() -> Result:
            return [*carried, *_stacked(scanned, len(node.op.outputs) - len(initial))]

        within = binary("less", counter, move.reshape(limit, ()))
        selector = within if within.data is not None and not within.item() else binary("and", within, _holds(going))
        return Choice(selector, (leave, lambda: Enter(body, (counter, condition, *carried), after, number)))

    return iteration(0, condition, initial, None)


def _stacked(scanned: Scanned, count: int) -> list[Value]:
    rows = []
    while scanned:
        scanned, row = scanned
        rows.append(row)
    if not rows:
        return [create.full((0,), 0, FLOAT).with_layout(Layout.NCHW)] * count
    return [move.stack(column, 0).with_layout(column[0].layout) for column in zip(*reversed(rows), strict=True)]


def _while(node: Node, inputs: Sequence[Value]) -> Result:
    """Each update names a result of the condition or the body, and the variable that takes it next."""
    model, attrs, (condition, body) = node.model, node.op.attrs, node.op.subgraphs

    def iteration(number: int, variables: Named, last: Named) -> Result:
        def tested(verdict: tuple[Value, ...]) -> Result:
            def after(values: tuple[Value, ...]) -> Result:
                made = {**_results(model, condition, verdict), **_results(model, body, values)}
                updates = {name: made[result] for result, name in attrs["aliases_updates"] if result in made}
                return iteration(number + 1, {**variables, **updates}, made)

            def leave() -> Result:
                before = {result: variables[name] for result, name in attrs["aliases_updates"] if name in variables}
                return _chosen({**before, **last, **variables}, attrs["aliases_outputs"])

            return Choice(
                _holds(verdict[0]), (leave, lambda: Enter(body, _arguments(model, body, variables), after, number))
            )

        return Enter(condition, _arguments(model, condition, variables), tested, number)

    return iteration(0, _by_alias(attrs["aliases_inputs"], inputs), {})


def _holds(condition: Value) -> Value:
    return binary("greater", move.reshape(condition, ()), 0)


def _by_alias(aliases: Aliases, inputs: Sequence[Value]) -> Named:
    return {name: value for names, value in zip(aliases, inputs, strict=False) for name in names}


def _arguments(model: Model, graph: int, given: Named) -> list[Value]:
    return _chosen(given, [model.tensors[index].name for index in model.graphs[graph].inputs])


def _results(model: Model, graph: int, values: Sequence[Value]) -> Named:
    return {model.tensors[index].name: value for index, value in zip(model.graphs[graph].outputs, values, strict=True)}


def _chosen(values: Named, names: Sequence[str]) -> list[Value]:
    for name in names:
        if name not in values:
            raise Unsupported(f"nothing gives a value to its subgraph's tensor {name!r}")
    return [values[name] for name in names]
