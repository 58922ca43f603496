"""Each warning about LiteRT is given exactly when the engine departs from opscope."""

import copy

import numpy as np
import pytest

from runtime.formats.tflite import FORMAT
from runtime.formats.tflite.operand_types import type_conflict
from tests.oracles.tflite import RELU, RELU6, Builder, grid, interpreter, litert, options, quantized, type_code
from tests.runtime.formats.tflite.cases import PLAIN, QUANTIZABLE
from tests.runtime.formats.tflite.compare import OPTIMISED, in_opscope, integers, normal, opened, single
from tests.runtime.formats.tflite.test_arithmetic import hadamard

I8, I16, I32 = np.int8, np.int16, np.int32
KERNELS = ("BUILTIN_REF", OPTIMISED, "BUILTIN")


def warnings(net):
    return list(FORMAT.engine_bugs(opened(net), in_opscope(net)))


def departs(net, kernels):
    result = net.graph.operators[-1].outputs[0]
    got, want = (each.astype(np.float64) for each in (in_opscope(net)[result].array, litert(net, kernels)[result]))
    return not np.allclose(got, want, 1e-4, 1 if net.graph.tensors[result].quantization else 1e-4)


def pair(name, left, right, out, out_grid=None, how=None):
    """Each operand is its type, its shape and its quantisation."""
    net = Builder()
    x = net.input(integers(np.iinfo(left[0]).min, np.iinfo(left[0]).max, *left[1], dtype=left[0]), left[2])
    y = net.constant(integers(-100, 100, *right[1], dtype=right[0]) * (np.iinfo(right[0]).max // 127), right[2])
    net.op(name, x, y, out=net.tensor(out, quant=out_grid), options=how)
    return net


def product(left, left_grid, right_grid, out):
    operands = (left, (2, 3, 16), left_grid), (I8, (16, 4), right_grid)
    return pair("BATCH_MATMUL", *operands, out, grid(4), options("BatchMatMul"))


def comparison(name, dtype, scale):
    return pair(name, (dtype, (4, 50), grid(2e-3)), (dtype, (50,), grid(scale)), np.bool_)


def prelu(dtype, slopes):
    return pair(
        "PRELU", (dtype, (4, 16), grid(0.01)), (slopes, (16,), grid(0.5 / np.iinfo(slopes).max)), dtype, grid(0.01)
    )


CHANNELS = grid([0.1, 0.2, 0.3, 0.4], 0, 1)
CASES = [
    (product(I8, grid(0.1, 3), grid(0.1), I32), "zero points"),
    (product(I8, grid(0.1), grid(0.1, -4), I32), "zero points"),
    (product(I8, grid(0.1), grid(0.1), I32), None),
    (product(I8, grid(0.1, 3), grid(0.1), I8), None),
    (product(I8, grid(0.1), CHANNELS, I8), "only zeros"),
    (product(I16, grid(0.1), CHANNELS, I16), "only zeros"),
    (product(I16, grid(0.1), grid(0.1), I16), None),
    *((comparison(name, I16, 1e-3), "scales") for name in ("LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")),
    *((comparison(name, I16, 2e-3), None) for name in ("LESS", "GREATER_EQUAL")),
    (comparison("LESS", I8, 1.1e-3), None),
    (prelu(I16, I16), "slopes"),
    (prelu(I16, I8), None),
    (prelu(I8, I8), None),
    (hadamard(normal(1, 4, 2, 8), 4), "unrotated"),
    (hadamard(normal(4, 2, 8), 4), None),
]


@pytest.mark.parametrize(("net", "says"), CASES)
def test_a_warning_is_given_exactly_when_litert_is_wrong(net, says):
    assert [(says in bug.message, bug.harmless) for bug in warnings(net)] == ([(True, False)] if says else [])
    assert {departs(net, kernels) for kernels in KERNELS[1:]} == {bool(says)}


def overflowing(name, size, fused=0):
    x, other = np.full((1, 1, 1, 1), size, np.float32), {"SUB": -3e38, "DIV": 3e-38}.get(name, 3e38)
    window = {"strideW": 1, "strideH": 1} if "CONV" in name else {}
    table = name.title().replace("_", "")
    weights = np.full((1, 1) if name == "FULLY_CONNECTED" else x.shape, other, np.float32)
    bias = [np.zeros(1, np.float32)] * bool(window)
    return single(name, x, weights, *bias, options=options(table, fusedActivationFunction=fused, **window))


@pytest.mark.parametrize(
    ("size", "fused", "warned"), [(3e38, 0, True), (3e38, RELU, True), (3e38, RELU6, False), (1, 0, False)]
)
@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "DIV", "FULLY_CONNECTED", "CONV_2D", "DEPTHWISE_CONV_2D"])
def test_clamping_in_place_of_inf_is_harmless(name, size, fused, warned):
    net = overflowing(name, size, fused)
    assert [bug.harmless for bug in warnings(net)] == [True] * warned
    assert [departs(net, kernels) for kernels in KERNELS] == [warned, warned, warned and "CONV" in name]


@pytest.mark.parametrize("divisor", [0.0, 0.5])
def test_a_division_by_a_stored_zero_is_seen_without_a_run(divisor):
    net = single("DIV", normal(2), [1, divisor], options=options("Div"))
    assert len([*FORMAT.engine_bugs(opened(net), {})]) == departs(net, OPTIMISED) == (divisor == 0)


def with_one_type_changed(net):
    """Each tensor in turn gets another type of the same width, so that its bytes still fit."""
    others = {np.float32: I32, I32: np.float32, I8: np.uint8, np.bool_: I8}
    others = {type_code(before): after for before, after in others.items()}
    for slot, tensor in enumerate(net.graph.tensors):
        if tensor.type in others:
            changed = copy.deepcopy(net)
            changed.graph.tensors[slot].type = type_code(others[tensor.type])
            yield changed


def refuses(net, kernels):
    try:
        engine = interpreter(net.to_bytes(), kernels, keep_all=False)
        engine.allocate_tensors()
        engine.invoke()
    except (RuntimeError, ValueError):
        return True
    return False


def conflict(net):
    model = opened(net)
    return type_conflict(model, model.ops[0])


def test_litert_refuses_every_op_whose_types_are_said_to_disagree():
    weighted = [quantized(dict(PLAIN)[name], I8) for name in ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")]
    changed = [each for net in (*dict(PLAIN).values(), *weighted) for each in with_one_type_changed(net)]
    flagged = [net for net in changed if conflict(net)]
    assert len(flagged) > 90
    assert [
        (net.type_of(net.graph.operators[0]), conflict(net)) for net in flagged if not refuses(net, OPTIMISED)
    ] == []


def test_the_types_of_ops_that_litert_runs_are_not_said_to_disagree():
    integer = {(name, dtype): net for name, net, dtype in QUANTIZABLE}
    nets = [*dict(PLAIN).values(), *(quantized(net, dtype) for (_, dtype), net in integer.items())]
    assert not any(map(conflict, nets))


def test_types_that_disagree_are_named():
    [bug] = warnings(single("ADD", normal(2), [1, 2], options=options("Add")))
    assert "'g0t0' is float32, but 'g0t1' is int32" in bug.message
