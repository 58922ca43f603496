"""Types that disagree, so that onnxruntime refuses the file. opscope itself computes with mixed types."""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache

from onnx import defs

from runtime.formats.format import EngineBug
from runtime.formats.onnx.dtypes import DTYPES
from runtime.formats.onnx.schemas import schema_of
from runtime.formats.onnx.versions import opsets_of
from runtime.model import Model, Op
from runtime.value import DType, Opaque, Value

_SPELLINGS = {dtype: f"tensor({name.lower()})" for name, dtype in DTYPES.items()}


def type_errors(model: Model, values: Mapping[int, Value]) -> Iterator[EngineBug]:
    """After an error, the declared type counts, so that each error is reported only where it arises."""
    opset = opsets_of(model).get("")
    types = {index: value.dtype for index, value in values.items() if not isinstance(value, Opaque)}
    types |= {tensor.index: tensor.dtype for tensor in model.tensors if tensor.dtype is not None}
    types = {index: dtype for index, dtype in types.items() if dtype in _SPELLINGS}
    for op in model.ops:
        schema = None if op.declares or op.subgraphs else schema_of(op.variant, op.type, opset)
        if schema is None:
            continue
        sources: dict[str, int] = {}  # for each type parameter, the first input that has it
        problems = list(_input_problems(model, op, schema, types, sources))
        for index, parameter in _matched(op.outputs, schema.outputs):
            declared, actual = model.tensors[index].dtype, _result_type(op, schema, parameter.type_str, types, sources)
            if actual is not None and declared is None:
                types[index] = actual
            elif actual is not None and declared != actual:
                problems.append(
                    f"this op gives {actual}, but the file declares its result {model.labels[index]!r} as {declared}. "
                    "Correct the op or the declared type"
                )
        if problems:
            yield EngineBug(op.index, f"onnxruntime will refuse to load the file, because {problems[0]}.")


def _input_problems(
    model: Model, op: Op, schema: defs.OpSchema, types: Mapping[int, DType], sources: dict[str, int]
) -> Iterator[str]:
    for index, parameter in _matched(op.inputs, schema.inputs):
        if index not in types:
            continue
        name, first = model.labels[index], sources.setdefault(parameter.type_str, index)
        if _SPELLINGS[types[index]] not in _allowed_types(schema, parameter.type_str):
            yield f"{op.type} does not take {types[index]}, the type of {name!r}, as its {parameter.name}. Add a Cast"
        elif parameter.is_homogeneous and types[first] != types[index]:
            yield (
                f"{op.type} needs one type for {model.labels[first]!r} and {name!r}, "
                f"but they are {types[first]} and {types[index]}. Cast one of them"
            )


def _result_type(
    op: Op, schema: defs.OpSchema, type_name: str, types: Mapping[int, DType], sources: Mapping[str, int]
) -> DType | None:
    """None where the op's definition leaves a choice."""
    if op.type == "Cast":
        return DTYPES.get(str(op.attrs.get("to")))
    if type_name in sources:
        return types[sources[type_name]]
    allowed = _allowed_types(schema, type_name)
    return next((dtype for dtype, spelling in _SPELLINGS.items() if allowed == {spelling}), None)


@lru_cache(1024)
def _allowed_types(schema: defs.OpSchema, type_name: str) -> frozenset[str]:
    """`FormalParameter.types` would say the same, but reading it fails in onnx 1.20."""
    named = (each.allowed_type_strs for each in schema.type_constraints if each.type_param_str == type_name)
    return frozenset(next(named, [type_name]))


def _matched(
    slots: Sequence[int | None], parameters: Sequence[defs.OpSchema.FormalParameter]
) -> Iterator[tuple[int, defs.OpSchema.FormalParameter]]:
    """Each tensor with its parameter. A variadic one is the last, and takes all the rest."""
    if parameters and parameters[-1].option == defs.OpSchema.FormalParameterOption.Variadic:
        parameters = [*parameters, *[parameters[-1]] * len(slots)]
    return ((index, parameter) for index, parameter in zip(slots, parameters, strict=False) if index is not None)
