"""The time and the memory that `diff` takes."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from inspector.compare.diff import compare
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.execute import run
from runtime.record import DEFAULT_MEMORY
from tests.benchmarks.measure import Figure, command_peak_bytes
from tests.benchmarks.models import inputs_of, model
from tests.inspector.compare.mutations import nameless
from tests.inspector.compare.networks import Net
from tests.oracles.onnx import make_model, node, noise, opened


def against_two_runs(bench):
    cases = [
        ("MobileNetV2, agreeing", partial(_network_pair, "mobilenet", False), False),
        ("MobileNetV2, one wrong weight", partial(_network_pair, "mobilenet", True), True),
        ("ResNet-18, agreeing", partial(_network_pair, "resnet", False), False),
        ("ResNet-18, one wrong weight", partial(_network_pair, "resnet", True), True),
        ("MiniLM, MNN's approximate GELU", partial(_network_pair, "minilm", False), True),
        ("3,000 tiny ops, agreeing", partial(_chain_pair, False), False),
        ("3,000 tiny ops, one wrong weight", partial(_chain_pair, True), True),
    ]
    for title, pair, differ in cases:
        yield Figure(f"`diff` {title}", "running both", *bench.in_new_process(_diff_and_runs, bench, pair, differ), 2.5)


def many_outputs(bench):
    times = bench.in_new_process(_many_outputs, bench)
    return [Figure("`diff` with 600 renamed outputs that differ", "60 of them", *times, 12)]


def peak_memory(bench):
    random = np.random.default_rng(0)
    cases = [("a text detector at 1280×1280", "detector.mnn", "detector.onnx", random.random((1, 3, 1280, 1280), "f4"))]
    for tokens in (256, 1024):
        ids = random.integers(0, 49152, (1, tokens))
        cases.append((f"a 135M language model, {tokens:,} tokens", *["language_model.onnx"] * 2, ids))
    with tempfile.TemporaryDirectory() as folder:
        for title, name, reference, array in cases:
            np.save(given := Path(folder, "input.npy"), array)
            check = bench.in_new_process(command_peak_bytes, "check", model(name), "-i", given)
            diff = bench.in_new_process(command_peak_bytes, "diff", model(name), model(reference), "-i", given)
            allowed = 2 * check + DEFAULT_MEMORY
            yield Figure(f"`diff` {title}: peak memory", "twice `check`'s, plus 1 GiB", diff, allowed, 1, "B")


def _diff(job, reference, differ):
    comparison = compare(job, reference)
    comparison.report(24).text()
    assert comparison.exit_status == differ


def _diff_and_runs(bench, pair, differ):
    jobs = pair()
    return bench.median_times(
        lambda: _diff(jobs[0], jobs[1].model, differ),
        lambda: [run(job.model, job.feed.values) for job in jobs],
        repeats=1,
    )


def _network_pair(stem, wrong):
    """The converted model and its source, in which a weight a third of the way through may be off by a tenth."""
    source, options = onnx.load(model(f"{stem}.onnx")), InputOptions(arrays=inputs_of(stem))
    if wrong:
        weights = {each.name: each for each in source.graph.initializer}
        layers = [each for each in source.graph.node if each.op_type in ("Conv", "MatMul") and each.input[1] in weights]
        weight = weights[layers[len(layers) // 3].input[1]]
        weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight) * 1.1, weight.name))
    return Job.open(model(f"{stem}.mnn"), options), Job(opened(source), options)


def _chain_pair(wrong):
    """Ops on 8×8 tensors are the worst case, because they are so cheap to run."""
    options = InputOptions(arrays={"x0": noise(8, 8)})
    return Job(_chain(3000, fault=float(wrong)), options), Job(_chain(3000), options)


def _chain(ops, fault=0.0):
    """A fault in the sixth block lasts to the output, so nearly every tensor differs."""
    nodes, constants = [], {"step": np.float32(1 / np.sqrt(ops))}
    for block in range(ops // 5):
        constants[f"w{block}"] = noise(8, 8, seed=block) / 3 + np.float32(fault * (block == 5))
        nodes += [
            node("MatMul", f"x{block} w{block}", f"a{block}"),
            node("Transpose", f"a{block}", f"b{block}"),
            node("Tanh", f"b{block}", f"c{block}"),
            node("Mul", f"c{block} step", f"d{block}"),
            node("Add", f"x{block} d{block}", f"x{block + 1}"),
        ]
    return opened(make_model(nodes, {"x0": noise(8, 8)}, [f"x{ops // 5}"], constants))


def _many_outputs(bench):
    def heads(count, factor):
        net = Net(4, 6)
        return net, [net.MatMul("x", noise(6, 6, seed=each) * factor) for each in range(count)]

    def side(count):
        (net, outputs), (reference, _) = heads(count, 1.005), heads(count, 1)
        return partial(_diff, net.job(*outputs), nameless(reference.model(*outputs)), True)

    return bench.median_times(side(600), side(60), repeats=1)
