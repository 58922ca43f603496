import random
import re

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as upstream

from runtime.errors import FileError, OpscopeError
from runtime.execute import run
from runtime.formats.tflite import codes
from runtime.graph.shapes import infer
from runtime.load import load
from runtime.value import Value
from tests.oracles.tflite import Builder, grid, interpreter, mobilenet_v2, quantized, table
from tests.runtime.formats.tflite.compare import normal, opened, single


def members(enum):
    return {number: name for name, number in vars(enum).items() if not name.startswith("_")}


def test_the_codes_are_litert_s():
    assert members(upstream.BuiltinOperator) == codes.BUILTINS
    assert members(upstream.TensorType) == dict(enumerate(codes.TYPES))


def attributes(options):
    net = single("ABS", normal(1), options=options)
    Builder(net)  # for an option to name
    attrs = opened(net).ops[0].attrs
    return {name.replace("_", ""): value for name, value in attrs.items()}


@pytest.mark.parametrize("name", [name for name in members(upstream.BuiltinOptions).values() if name != "NONE"])
def test_each_option_has_litert_s_slot_and_default(name):
    defaults = attributes(table(name))
    for field, default in vars(table(name)).items():
        if field.lower() in defaults and not isinstance(defaults[field.lower()], str):
            assert defaults[field.lower()] == default
        if field.lower() in defaults:
            changed = attributes(table(name, **{field: type(default)(not default)}))
            assert [each for each in defaults if changed[each] != defaults[each]] == [field.lower()]


def test_an_old_file_gives_only_the_short_code():
    net = single("TANH", normal(2))
    net.model.operatorCodes[0].builtinCode = 0
    assert opened(net).ops[0].type == "TANH"


def test_unknown_ops_and_types_do_not_stop_a_file_from_opening():
    net = Builder()
    net.op("ABS", net.op("ABS", net.op("Mine", net.input(normal(2)), customOptions=[1, 2, 3])))
    net.model.operatorCodes[1].builtinCode = 999
    net.graph.tensors[-1].type = 99
    ops = opened(net).ops
    assert [(op.type, op.supported) for op in ops] == [("Mine", False), ("BUILTIN_999", False), ("ABS", False)]
    assert (ops[0].attrs, ops[2].problem) == (
        {"custom_options": "3 bytes"},
        "tensor %3 has the unknown element type <99>",
    )


def test_a_bias_may_claim_the_axis_of_its_filter():
    net = Builder()
    net.op("DEQUANTIZE", net.constant(np.array([1, 1], np.int8), grid([2, 3], axis=3)))
    assert opened(net).tensors[0].stored_value().real.tolist() == [2, 3]
    assert "LiteRT 2.4.1 refuses the file" in opened(net).notes[0]
    with pytest.raises(ValueError, match="quantized_dimension"):
        interpreter(net.to_bytes())


def test_a_quantisation_without_scales_is_none():
    net = Builder()
    net.op("NEG", net.input(np.ones(2, np.int8), table("QuantizationParameters", min=[0.0], max=[1.0])))
    assert opened(net).tensors[0].quant is None


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("shape", [9], "its 9 values need 9 bytes, but it has 4"),
        ("shape", [-4], "impossible shape"),
        ("buffer", 7, "buffer 7, but there are 2"),
        ("quantization", grid([1, 2, 3]), "3 scales along axis 0 of the shape [4]"),
        ("quantization", grid(np.nan), "no finite number"),
    ],
)
def test_a_damaged_tensor_is_named(field, value, message):
    net = Builder()
    net.op("DEQUANTIZE", net.constant(np.ones(4, np.int8), grid(1), name="w"))
    setattr(net.graph.tensors[0], field, value)
    with pytest.raises(FileError, match=f"tensor %0 'w' .*{re.escape(message)}"):
        opened(net)


def test_an_op_cannot_reach_into_another_subgraph():
    net = single("ABS", normal(2))
    Builder(net).input(normal(2))
    net.graph.operators[0].inputs = [2]
    with pytest.raises(FileError, match="tensor 2, but there are 2"):
        opened(net)


def test_altered_bytes_give_a_result_or_a_message(tmp_path):
    net = quantized(mobilenet_v2(size=8, width=0.07, classes=2), np.int8)
    del net.graph.operators[4:], net.graph.tensors[13:], net.model.buffers[9:], net.model.operatorCodes[4:]
    net.graph.outputs, rng, outcomes = None, random.Random(0), set()
    original = net.to_bytes()
    for trial in range(200):
        data = bytearray(original)
        data[rng.randrange(len(data))] = rng.choice([0, 0x7F, 0xFF, rng.randrange(256)])
        (path := tmp_path / f"{trial}.tflite").write_bytes(data)
        try:
            model = load(path)
            infer(model, {0: Value.of(net.feed[0])})
            outcomes.add(type(run(model, {0: Value.of(net.feed[0])})))
        except OpscopeError as error:
            outcomes.add(type(error))
    assert {dict, FileError} < outcomes
