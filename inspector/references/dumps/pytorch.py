"""A PyTorch module's run as its driver describes it: calls with their operands, modules and source lines."""

from collections.abc import Mapping
from typing import Any

from inspector.name_matching import match_names, match_rest
from inspector.references.base import Claim, ReferenceRun, Trust
from inspector.references.dumps.pytorch_primitives import operands_read, work_of
from runtime.grouping import grouped
from runtime.metrics import is_numeric
from runtime.model import Model, Op, SourceLine, Trait
from runtime.primitives.core import Kind
from runtime.record import RunRecord, Work
from runtime.value import Layout, Value


def typed(entry: Mapping[str, Any], value: Value) -> Value:
    """A tensor as PyTorch held it. The type tells how much rounding to allow for."""
    if entry.get("widened_from") == "bfloat16":
        import ml_dtypes  # It is slow to import.

        value = Value.of(value.array.astype(ml_dtypes.bfloat16))
    return value.with_layout(Layout.NCHW if value.rank == 4 else None)


def as_run(document: Mapping[str, Any], tensors: Mapping[str, Value], model: Model) -> ReferenceRun:
    """`tensors` are those of the manifest by name, with any weights that it leaves out."""
    labels = list(tensors)
    index = {name: position for position, name in enumerate(labels)}
    inputs = [index[entry["name"]] for entry in document["tensors"] if entry.get("role") == "input"]
    parents: dict[int, tuple[int, ...]] = dict.fromkeys(inputs, ())
    ops: dict[int, Op] = {}
    work: dict[int, Work] = {}
    for number, call in enumerate(document["calls"]):
        reads, writes = (tuple(index[name] for name in call[side]) for side in ("inputs", "outputs"))
        done = work_of(call["function"], call["arguments"], len(reads))
        is_random = Kind.RANDOM in done.kinds
        op = _op(number, call, reads, writes, Trait.RANDOM if is_random else Trait.NONE)
        read = reads[operands_read(call["function"], len(reads))]
        sources = tuple(dict.fromkeys(each for each in read if each in parents))
        for tensor in writes:
            ops[tensor], work[tensor] = op, done
            if sources or is_random:
                parents[tensor] = sources
    outputs = tuple(dict.fromkeys(index[each["tensor"]] for each in document["outputs"]))
    keys = grouped((index[each["tensor"]], str(each["name"])) for each in document["outputs"])
    values = {each: tensors[labels[each]] for each in (*inputs, *ops, *outputs) if is_numeric(tensors[labels[each]])}

    def names(tensor: int) -> list[str]:
        """A key of a returned dict may be the name of the model's output. A position in a tuple is not a name."""
        return [labels[tensor], *(name for name in keys.get(tensor, ()) if name and not name.isdecimal())]

    record = RunRecord(labels, values, parents, ops, work, outputs, lambda tensor: tensors[labels[tensor]], names)
    return ReferenceRun(record, _input_claims(record, [each for each in inputs if each in values], model))


def _op(number: int, call: Mapping[str, Any], reads: tuple[int, ...], writes: tuple[int, ...], traits: Trait) -> Op:
    attrs = {str(key): tuple(each) if isinstance(each, list) else each for key, each in call["arguments"].items()}
    source = call["source"] and SourceLine(str(call["source"]["file"]), int(call["source"]["line"]))
    scope, function = tuple(filter(None, call["module"].split("."))), call["function"]
    kind = function.strip("_") if function.startswith("__") else function
    return Op(number, call["module"], kind, reads, writes, attrs, traits=traits, scope=scope, source=source or None)


def _input_claims(record: RunRecord, inputs: list[int], model: Model) -> dict[int, Claim]:
    """A capture knows its inputs by the names of forward's parameters, which the file need not share."""
    names = {each: [model.labels[each], *model.tensors[each].aliases] for each in model.inputs}
    found = match_names(names, {each: record.names(each) for each in inputs})

    def fits(tensor: int, entry: int) -> bool:
        declared = model.tensors[tensor].shape
        return (
            not declared
            or None in declared
            or sorted(map(str, declared)) == sorted(map(str, record.values[entry].shape))
        )

    if len(inputs) == len(model.inputs):
        match_rest(found, model.inputs, inputs, fits)
        match_rest(found, model.inputs, inputs, lambda *_: True)
    return {entry: Claim(tensor, Trust.NAMED) for tensor, entry in found.items()}
