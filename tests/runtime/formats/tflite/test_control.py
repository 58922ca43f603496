import numpy as np
import pytest
from flatbuffers import flexbuffers

from runtime.errors import RunError
from runtime.execute import Stepper, run
from runtime.graph.shapes import infer
from runtime.graph.view import ops_needed
from runtime.value import Layout, Value
from tests.oracles.tflite import Builder, interpreter, options, table, type_code
from tests.runtime.formats.tflite.compare import OPTIMISED, agree, in_opscope, normal, opened

X = normal(2, 3)


def branch(net, name):
    inner = Builder(net)
    inner.op(name, inner.input(X), out=inner.tensor(shape=X.shape))
    return inner.index


@pytest.mark.parametrize("condition", [False, True])
def test_if(condition):
    net = Builder()
    how = options("If", thenSubgraphIndex=branch(net, "EXP"), elseSubgraphIndex=branch(net, "NEG"))
    net.op("IF", net.input(np.array([condition])), net.input(X), options=how)
    agree(net)


@pytest.mark.parametrize("selector", [-1, 0, 1, 7])
def test_case(selector):
    net = Builder()
    how = options("StablehloCase", branchSubgraphIndices=[branch(net, name) for name in ("EXP", "NEG", "ABS")])
    net.op("STABLEHLO_CASE", net.input(np.array(selector, np.int32)), net.input(X), options=how)
    agree(net, kernels=OPTIMISED)


def test_a_composite_runs_its_decomposition():
    net = Builder()
    how = options("StableHLOComposite", name="odml.exp", decompositionSubgraphIndex=branch(net, "EXP"))
    how.compositeAttributes = list(flexbuffers.Dumps({}))
    net.op("STABLEHLO_COMPOSITE", net.input(X), out=net.tensor(shape=X.shape), options=how)
    agree(net, kernels=OPTIMISED)
    assert opened(net).ops[0].attrs["name"] == "odml.exp"


def counting_loop(net, turns, carried, declare, turn):
    """Gives what `turn` has made of `carried` after so many turns."""
    cond, body = Builder(net), Builder(net)
    count, _ = cond.input(np.array(0, np.int32)), declare(cond)
    cond.op("LESS", count, turns, out=bool)
    count, inner = body.input(np.array(0, np.int32)), declare(body)
    body.graph.outputs = [body.op("ADD", count, 1, out=np.int32, options=options("Add")), turn(body, inner)]
    how = options("While", condSubgraphIndex=cond.index, bodySubgraphIndex=body.index)
    out = [np.int32, "RESOURCE" if net.graph.tensors[carried].type == type_code("RESOURCE") else np.float32]
    return net.op("WHILE", net.input(np.array(0, np.int32)), carried, out=out, options=how)[1]


@pytest.mark.parametrize("turns", [0, 1, 4])
def test_a_loop_whose_tensor_grows(turns):
    def grow(body, x):
        return body.op("CONCATENATION", x, X, options=options("Concatenation"))

    net = Builder()
    result = counting_loop(net, turns, net.input(X), lambda inner: inner.input(X), grow)
    assert agree(net, inferred=False)[result].shape == (2 + 2 * turns, 3)


def handle(net, name="total"):
    return net.op("VAR_HANDLE", out="RESOURCE", options=options("VarHandle", container="", sharedName=name))


def read(net, variable):
    return net.op("READ_VARIABLE", variable, out=net.tensor(shape=X.shape))


def with_variables():
    net = Builder()
    start = Builder(net)
    start.op("ASSIGN_VARIABLE", handle(start), X + 1, out=[])
    start.op("ASSIGN_VARIABLE", handle(start, "other"), -X, out=[])
    net.op("CALL_ONCE", out=[], options=options("CallOnce", initSubgraphIndex=start.index))
    return net


def accumulating():
    net = with_variables()
    total = handle(net)
    net.op("ASSIGN_VARIABLE", total, net.op("ADD", read(net, total), net.input(X), options=options("Add")), out=[])
    read(net, handle(net, "other"))
    return net, read(net, total)


def test_variables_are_set_up_once_then_read_and_assigned():
    net, result = accumulating()
    np.testing.assert_allclose(agree(net, kernels=OPTIMISED)[result].array, 2 * X + 1, 1e-6)


def test_a_later_run_keeps_the_variables_and_does_not_set_them_up_again():
    net, result = accumulating()
    model = opened(net)
    variables = {}
    for count in (2, 3, 4):
        last = [*Stepper(model, {model.inputs[0]: Value.of(X)}, variables=variables).steps()][-1]
        np.testing.assert_allclose(last.written[result].array, count * X + 1, 1e-6)
        variables = last.state.variables


def test_subgraphs_without_ops_pass_their_inputs_on():
    net = Builder()
    branches = [Builder(net), Builder(net)]
    for position, branch in enumerate(branches):
        branch.graph.outputs = [[branch.input(X), branch.input(X)][position]]
    how = options("If", thenSubgraphIndex=1, elseSubgraphIndex=2)
    for condition in (True, False):
        chosen = net.op("IF", net.input(np.array([condition])), net.input(X), net.input(-X), options=how)
        np.testing.assert_array_equal(in_opscope(net)[chosen].array, X if condition else -X)


def test_computing_only_a_read_still_runs_the_assignments():
    net, result = accumulating()
    model = opened(net)
    stepper = Stepper(model, {model.inputs[0]: Value.of(X)}, needed=ops_needed(model, [result]))
    np.testing.assert_allclose([*stepper.steps()][-1].written[result].array, 2 * X + 1, 1e-6)


def test_a_handle_is_followed_into_a_loop_and_out_again():
    def declare(inner):
        inner.graph.inputs.append(slot := inner.tensor("RESOURCE"))
        return slot

    def double(body, variable):
        body.op("ASSIGN_VARIABLE", variable, body.op("MUL", read(body, variable), 2.0, options=options("Mul")), out=[])
        return variable

    net = with_variables()
    result = read(net, counting_loop(net, 3, handle(net), declare, double))
    np.testing.assert_array_equal(in_opscope(net)[result].array, 8 * (X + 1))


def test_reading_a_variable_that_was_never_assigned_is_an_error():
    net = Builder()
    read(net, handle(net))
    with pytest.raises(RunError, match=r"nothing gives a value to tensor 'total\.variable'"):
        in_opscope(net)


def test_each_signature_is_an_entry_with_names_of_its_own():
    net = Builder()
    for key, graph, name in ("grow", net, "EXP"), ("flip", Builder(net), "NEG"):
        x = graph.input(X)
        sides = [
            [table("TensorMap", name=f"{key}_{side}", tensorIndex=i)]
            for side, i in (("in", x), ("out", graph.op(name, x)))
        ]
        signature = table(
            "SignatureDef", inputs=sides[0], outputs=sides[1], signatureKey=key, subgraphIndex=graph.index
        )
        net.model.signatureDefs.append(signature)
    for key in "grow", "flip":
        model = opened(net).with_signature(key)
        got = run(model, {model.find_tensor(f"{key}_in"): Value.of(X)})
        want = interpreter(net.to_bytes()).get_signature_runner(key)(**{f"{key}_in": X})
        assert model.outputs == (model.find_tensor(f"{key}_out"),)
        np.testing.assert_allclose(got[model.outputs[0]].array, want[f"{key}_out"], 1e-6)


def test_free_dimensions_take_the_size_of_the_input():
    net = Builder()
    x = net.input(normal(1, 3), shapeSignature=[-1, 3])
    shape = net.op("SHAPE", x, out=np.int32, options=options("Shape", outType=type_code(np.int32)))
    result = net.op("FILL", net.op("BROADCAST_ARGS", shape, [2, 1, 1], out=np.int32), 1.5)
    net.op("RANGE", net.op("REDUCE_MAX", shape, [0], out=np.int32, options=options("Reducer")), -3, -2, out=np.int32)
    net.op("RANGE", 0.0, 1.0, 0.1)
    net.feed[x] = normal(7, 3)
    agree(net)
    model = opened(net)
    assert (model.tensors[x].shape, infer(model)[result].shape) == ((None, 3), (2, None, 3))


def test_shapes_that_depend_on_the_data():
    net = Builder()
    x = net.input(np.array([3, 0, 1, 3, 0, 2], np.float32))
    net.op("WHERE", x, out=np.int64)
    net.op("UNIQUE", x, out=[np.float32, np.int32], options=options("Unique"))
    agree(net, inferred=False)


def test_an_image_that_is_transposed_at_once_is_channels_first():
    net = Builder()
    x = net.input(normal(1, 3, 4, 5))
    inner = net.op("TRANSPOSE", x, [0, 2, 3, 1])
    back = net.op("TRANSPOSE", inner, [0, 3, 1, 2])
    assert [in_opscope(net)[slot].layout for slot in (x, inner, back)] == [Layout.NCHW, Layout.NHWC, Layout.NCHW]
