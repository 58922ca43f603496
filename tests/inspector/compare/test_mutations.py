"""One op of a network is altered, and `diff` must see it and name it. `pytest -s` prints the figures.

OPSCOPE_TRIALS and OPSCOPE_SEED choose more or other faults.
"""

import os

import numpy as np
import pytest

from inspector.compare.diff import compare
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from tests.inspector.compare.mutations import nameless, trials
from tests.inspector.compare.realistic import NETWORKS
from tests.oracles.mnn import Convert, perform
from tests.oracles.onnx import run_onnxruntime, save

TRIALS = int(os.environ.get("OPSCOPE_TRIALS", "12"))  # for each network, in each format
SEED = int(os.environ.get("OPSCOPE_SEED", "0"))
REFERENCES = ["graph", "graph with other names", "hooks", "outputs"]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    """For each format, the jobs of the right networks, each with its references. The dumps are onnxruntime's."""
    folder, nets = tmp_path_factory.mktemp("networks"), {name: make() for name, make in NETWORKS.items()}
    sources = {name: save(net.proto(), folder / f"{name}.onnx") for name, net in nets.items()}
    floats = [name for name in nets if name != "int8_cnn"]
    converted = perform([Convert(sources[name], folder / f"{name}.mnn", ("--useOriginRNNImpl",)) for name in floats])
    references = {}
    for name, net in nets.items():
        arrays = run_onnxruntime(net.proto(), net.inputs)
        np.savez(folder / f"{name}.npz", **{module: arrays[tensor] for module, tensor in net.hooked.items()})
        np.save(folder / f"{name}.npy", arrays[net.nodes[-1].output[0]])
        kinds = net.model(), nameless(net.model()), folder / f"{name}.npz", folder / f"{name}.npy"
        references[name] = dict(zip(REFERENCES, kinds, strict=True))
    paths = {"onnx": sources, "mnn": dict(zip(floats, converted, strict=True))}
    return {
        kind: [
            (Job.open(path, InputOptions(arrays=nets[name].inputs)), references[name]) for name, path in each.items()
        ]
        for kind, each in paths.items()
    }


@pytest.fixture(scope="module")
def faults(cases):
    return {
        kind: [(*trial, references) for job, references in jobs for trial in trials(job, TRIALS, SEED)]
        for kind, jobs in cases.items()
    }


@pytest.mark.parametrize("reference", REFERENCES)
@pytest.mark.parametrize("kind", ["onnx", "mnn"])
class TestPlantedFaults:
    def test_a_right_network_raises_no_alarm(self, cases, kind, reference):
        for job, references in cases[kind]:
            comparison = compare(job, references[reference])
            assert comparison.agrees, comparison.report(24).text()

    def test_every_fault_is_seen_and_placed(self, faults, kind, reference):
        named, in_range, sizes = 0, 0, []
        for job, op, change, references in faults[kind]:
            comparison = compare(job, references[reference])
            assert comparison.exit_status == 1, (job.model.path.name, op.title, change)
            fault = comparison.run.fault
            suspects = {job.model.producer[tensor] for tensor in fault.suspects}
            is_named = job.model.producer.get(comparison.first) == op.index
            named, in_range = named + is_named, in_range + (op.index in suspects)
            sizes.append(len(suspects))
            if not (is_named or reference == "outputs") or op.index not in suspects:
                first = job.model.labels[comparison.first]
                print(f"  {job.model.path.name} {op.title}, {change}: named {first}, suspected: {op.index in suspects}")
        count = len(sizes)
        print(f"{kind}, {reference}: of {count}, {named} named, {in_range} suspected (median {np.median(sizes):g})")
        assert in_range >= 0.95 * count
        assert named >= {"outputs": 0, "hooks": 0.8}.get(reference, 0.95) * count
