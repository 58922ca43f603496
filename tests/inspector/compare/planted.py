"""The networks of the planted faults, in two formats, each with its references."""

from typing import NamedTuple

import numpy as np

from inspector.inputs.feed import InputOptions
from inspector.job import Job
from tests.inspector.compare.mutations import nameless
from tests.inspector.compare.realistic import NETWORKS
from tests.oracles.mnn import Convert, perform
from tests.oracles.onnx import run_onnxruntime, save

REFERENCES = ["graph", "graph with other names", "hooks", "outputs"]


class RightNetwork(NamedTuple):
    job: Job
    references: dict


def right_networks(folder):
    """By format and then by name. The dumps are onnxruntime's."""
    nets = {name: make() for name, make in NETWORKS.items()}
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
        kind: {
            name: RightNetwork(Job.open(path, InputOptions(arrays=nets[name].inputs)), references[name])
            for name, path in each.items()
        }
        for kind, each in paths.items()
    }


def partners_of(comparison):
    """For each tensor that depends on the input, the first tensor of the reference to hold its partner's numbers."""
    actual, expected = comparison.run.sides.actual, comparison.run.sides.expected
    return {i: expected.origin[pair.reference] for i, pair in comparison.pairs.items() if actual.varies(i)}


def merits(comparison, op, right_partners):
    """What is right about the answer to a fault in `op`. The partners should be those of the right network."""
    producer, fault, partners = comparison.run.job.model.producer, comparison.run.fault, partners_of(comparison)
    suspects = {producer[tensor] for tensor in fault.suspects} if fault else set()
    found = {
        "named": producer.get(comparison.first) == op.index,
        "suspected": op.index in suspects,
        "alone": suspects == {op.index},
        "no false pair": all(right_partners.get(tensor, each) == each for tensor, each in partners.items()),
        "all paired": right_partners.items() <= partners.items(),
    }
    return {merit for merit, holds in found.items() if holds and comparison.exit_status == 1}
