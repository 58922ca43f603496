"""Cuts of TFLite models, run in LiteRT."""

import numpy as np
import pytest

from runtime.errors import Unsupported
from runtime.execute import run
from runtime.formats.format import Cut
from runtime.formats.tflite import FORMAT
from runtime.load import load
from runtime.value import Value
from tests.oracles.tflite import Builder, grid, interpreter, mobilenet_v2, options, quantized, table
from tests.runtime.formats.flat_cuts import cut_above, random_cut, read_back
from tests.runtime.formats.tflite.cases import PLAIN
from tests.runtime.formats.tflite.compare import OPTIMISED, integers, normal
from tests.runtime.formats.tflite.test_arithmetic import hadamard
from tests.runtime.formats.tflite.test_control import accumulating
from tests.runtime.formats.tflite.test_recurrent import lstm
from tests.runtime.formats.tflite.test_weights import dense, in_blocks, packed, sparse


def full_run(folder, net, tail=b""):
    (path := folder / "whole.tflite").write_bytes(net.to_bytes().ljust(4096, b"\0") + tail)
    model, feed = load(path), {slot: Value.of(array) for slot, array in net.feed.items()}
    return model, feed | run(model, feed)


def whole_cut(model, values, **how):
    return cut_above(model, values, model.outputs, len(model.ops), **how)


def in_litert(contents, cut, kernels="BUILTIN_REF"):
    engine = interpreter(contents, kernels, keep_all=False)
    engine.allocate_tensors()
    for details, value in zip(engine.get_input_details(), cut.inputs.values(), strict=True):
        engine.set_tensor(details["index"], value.array.copy())
    engine.invoke()
    return [engine.get_tensor(details["index"]) for details in engine.get_output_details()]


def assert_same_results(contents, cut, kernels="BUILTIN_REF"):
    for got, value in zip(in_litert(contents, cut, kernels), cut.outputs.values(), strict=True):
        np.testing.assert_allclose(got, value.array, rtol=1e-4, atol=1e-4, strict=True)


def test_random_cuts_of_an_int8_network_match_the_full_run_and_hold_nothing_else(tmp_path):
    model, values = full_run(tmp_path, quantized(mobilenet_v2(32, 0.25, 10), np.int8))
    for seed in range(12):
        cut = random_cut(model, values, seed)
        contents = FORMAT.write_cut(model, cut)
        assert_same_results(contents, cut)
        used = {index for op in cut.ops for index in (*model.ops[op].reads, *model.ops[op].writes)}
        back, _ = read_back(tmp_path / "cut.tflite", contents, cut)
        assert len(back.tensors) == len(used)
        assert contents.count(b"g0t") == (0 if cut.anonymous else len(used))
        assert len(contents) < len(model.contents) / 2


def test_the_options_of_every_op_are_copied(tmp_path):
    for net in dict(PLAIN).values():
        model, values = full_run(tmp_path, net)
        cut = whole_cut(model, values)
        assert_same_results(FORMAT.write_cut(model, cut), cut)


def with_sparse_weights():
    net = Builder()
    dense(net, net.op("DENSIFY", sparse(net, np.eye(4, dtype=np.float32), [0, 1], "ds")), 4)
    return net


def with_stray_axis():
    net = Builder()
    x = net.op("DEQUANTIZE", net.constant(np.array([1, 1], np.int8), grid([2, 3], axis=3)))
    net.op("ADD", net.input(normal(2)), x, options=options("Add"))
    return net


@pytest.mark.parametrize(
    "net", [with_sparse_weights(), with_stray_axis(), in_blocks(), lstm("peephole")[0], hadamard(normal(2, 8), 4)]
)
def test_encoded_weights_states_and_custom_options_are_kept(tmp_path, net):
    model, values = full_run(tmp_path, net)
    cut = whole_cut(model, values, anonymous=True)
    assert_same_results(FORMAT.write_cut(model, cut), cut, OPTIMISED)


def test_weights_after_the_flatbuffer_and_in_a_side_file_are_inlined(tmp_path):
    net, weights = Builder(), normal(4, 8)
    dense(net, weights, 8)
    net.model.buffers[1] = table("Buffer", offset=4096, size=weights.nbytes)
    dense(net, net.tensor(shape=(4, 8), externalBuffer=7), 8)
    net.model.externalBufferGroups = [table("ExternalBufferGroup", name="weights.bin")]
    net.model.externalBuffers = [table("ExternalBuffer", id=7, group=0, offset=3, length=weights.nbytes)]
    (tmp_path / "weights.bin").write_bytes(b"pad" + (-weights).tobytes())
    model, values = full_run(tmp_path, net, weights.tobytes())
    cut = whole_cut(model, values)
    assert_same_results(FORMAT.write_cut(model, cut), cut)


def test_a_cut_of_another_signature(tmp_path):
    net = Builder()
    dense(net, normal(4, 8), 8)
    other = Builder(net)
    other.op("NEG", dense(other, normal(2, 5), 5))
    net.model.signatureDefs = [table("SignatureDef", signatureKey="other", subgraphIndex=1)]
    model = full_run(tmp_path, net)[0].with_signature("other")
    feed = {model.inputs[0]: Value.of(normal(3, 5))}
    cut = whole_cut(model, feed | run(model, feed))
    assert_same_results(FORMAT.write_cut(model, cut), cut)


def test_new_constants_replace_the_old_ones_even_where_two_shared_a_buffer(tmp_path):
    net, old, steps = Builder(), normal(4, 8), integers(-8, 8, 4, 8, dtype=np.int8)
    replaced, kept = net.constant(old), net.tensor(shape=(4, 8), buffer=1)
    nibbles = net.constant(packed(steps, 4), grid(0.5), dtype="INT4", shape=(4, 8))
    for weights in (replaced, kept):
        dense(net, weights, 8)
    net.op("EMBEDDING_LOOKUP", [0, 1, 2, 3], nibbles)
    model, values = full_run(tmp_path, net)
    cut = whole_cut(model, values, constants={replaced: 2 * old, nibbles: steps[::-1]})
    doubled, same, rows = in_litert(FORMAT.write_cut(model, cut), cut)
    np.testing.assert_allclose(doubled, 2 * same)
    np.testing.assert_array_equal(rows, steps[::-1] / 2)


def test_what_cannot_be_written_is_refused_with_the_reason(tmp_path):
    model, values = full_run(tmp_path, with_sparse_weights())
    with pytest.raises(Unsupported, match="stored as sparse"):
        FORMAT.write_cut(model, whole_cut(model, values, constants={0: normal(4, 4)}))
    model, values = full_run(tmp_path, accumulating()[0])
    cut = whole_cut(model, values)
    with pytest.raises(Unsupported, match="resource variable"):
        FORMAT.write_cut(model, cut)
    with pytest.raises(Unsupported, match="CALL_ONCE calls a subgraph"):
        FORMAT.write_cut(model, Cut((0,), {}, {}))
    net = Builder()
    net.op("SKIP_GRAM", net.input(normal(2)), options=options("SkipGram", ngramSize=2))
    (tmp_path / "unknown.tflite").write_bytes(net.to_bytes())
    with pytest.raises(Unsupported, match="does not know how to copy"):
        FORMAT.write_cut(load(tmp_path / "unknown.tflite"), Cut((0,), {}, {}))
