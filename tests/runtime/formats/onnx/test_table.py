"""Whatever a file gives an op is either used or refused."""

import dis
import inspect
from functools import partial
from types import CodeType

import onnx
import pytest

from runtime.errors import RunError
from runtime.formats.onnx.attributes import plain
from runtime.formats.onnx.ops import NEWEST_OPSET, OPS
from tests.oracles.onnx import make_model, node, noise, opened, run_opscope

# The attributes that change no value, by op. The reason stands where the op is registered.
IGNORED = {
    "Dropout": {"ratio", "seed"},
    "Gemm": {"broadcast"},
    "GroupNormalization": {"stash_type"},
    "LinearAttention": {"chunk_size"},
    "Optional": {"type"},
    **{f"Random{kind}{like}": {"seed"} for kind in ("Normal", "Uniform") for like in ("", "Like")},
    "Range": {"stash_type"},
    "SequenceEmpty": {"dtype"},
    "TopK": {"sorted"},
    "com.microsoft.Attention": {"rotary_embedding_dim"},
    "com.microsoft.EmbedLayerNormalization": {"mask_index_type"},
    "com.microsoft.LinearAttention": {"chunk_size"},
    "com.microsoft.QMoE": {"fc3_expert_weight_bits"},
    "com.microsoft.MatMulBnb4": {"training_mode"},
    "com.microsoft.nchwc.MaxPool": {"storage_order"},
}


def codes_within(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_within(constant)


def unread_parameters(function):
    steps = (step for code in codes_within(function.__code__) for step in dis.get_instructions(code))
    loads = [step.argval for step in steps if step.opname.startswith("LOAD_FAST") or step.opname == "LOAD_DEREF"]
    read = {name for each in loads for name in (each if isinstance(each, tuple) else [each])}
    return {name for name in inspect.signature(function).parameters.keys() - read if not name.startswith("_")}


def reachable(function, found):
    """The function, and the ONNX op functions and helpers that it calls or is given."""
    if isinstance(function, partial):
        for each in (function.func, *function.args):
            reachable(each, found)
    elif inspect.isfunction(function) and ".onnx." in function.__module__ and function not in found:
        found.add(function)
        for code in codes_within(function.__code__):
            for name in code.co_names:
                reachable(function.__globals__.get(name), found)
    return found


def test_the_search_for_unread_parameters_finds_one():
    assert unread_parameters(lambda x, y, *, axis, mode: [x + axis for _ in y]) == {"mode"}


def test_every_parameter_of_an_op_is_read():
    functions = set()
    for definition in OPS.definitions.values():
        reachable(definition.function, functions)
    assert len(functions) > 200
    assert {each.__name__: unread for each in functions if (unread := unread_parameters(each))} == {}


def test_every_attribute_that_an_op_takes_from_its_node_is_read():
    for (name, _), definition in OPS.definitions.items():
        codes = [code for each in reachable(definition.function, set()) for code in codes_within(each.__code__)]
        constants = [each for code in codes for each in code.co_consts]
        words = {word for each in constants for word in (each if isinstance(each, tuple) else [each])}
        assert set(definition.reading) <= words, name


def test_only_the_reviewed_attributes_are_ignored():
    ignored = {}
    for (name, _), definition in OPS.definitions.items():
        ignored.setdefault(name, set()).update(definition.ignoring)
    assert {name: keys for name, keys in ignored.items() if keys} == IGNORED


def schemas():
    """For each op in the table: its domain, type and opset, and its attributes with their defaults."""
    from onnxruntime.capi._pybind_state import get_all_operator_schema

    names = set(OPS)
    for name in names:
        for opset in range(7, NEWEST_OPSET + 1):
            if onnx.defs.has(name, opset) and not (schema := onnx.defs.get_schema(name, opset)).deprecated:
                yield "", name, opset, {key: each.default_value for key, each in schema.attributes.items()}
    for schema in get_all_operator_schema():
        if f"{schema.domain}.{schema.name}" in names:
            defaults = {
                key: onnx.AttributeProto.FromString(each._default_value) for key, each in schema.attributes.items()
            }
            yield schema.domain, schema.name, 1, defaults


def test_every_attribute_of_a_definition_is_known_and_accepted_at_its_default():
    for domain, kind, opset, attributes in schemas():
        name = f"{domain}.{kind}" if domain else kind
        assert attributes.keys() <= OPS.attributes(OPS.find(name, opset)).keys(), (name, opset)
        defaults = {key: plain(key, each) for key, each in attributes.items() if each.type not in (0, each.TENSOR)}
        assert OPS.bind(domain, kind, opset, defaults)[1] == "", (name, opset)


@pytest.mark.parametrize(
    ("op", "reason"),
    [(node("Relu", "x", "y", alpha=1.0), "the attribute 'alpha'"), (node("Relu", "x x", "y"), "it has 2 inputs")],
)
def test_what_an_op_does_not_take_is_refused(op, reason):
    inputs = {"x": noise(2)}
    with pytest.raises(RunError, match=reason):
        run_opscope(opened(make_model([op], inputs, "y")), inputs)
