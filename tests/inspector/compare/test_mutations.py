"""One op of a model that MNN converted is altered, and `diff` must name it."""

import pytest

from inspector.compare.diff import compare
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.errors import RunError
from tests.inspector.compare.mutations import nameless, trials
from tests.inspector.compare.networks import NETWORKS
from tests.oracles.mnn import Convert, perform
from tests.oracles.onnx import save

TRIALS = 30  # for each network


@pytest.fixture(scope="module")
def conversions(tmp_path_factory):
    folder, nets = tmp_path_factory.mktemp("converted"), {name: make() for name, make in NETWORKS.items()}
    paths = perform(
        [Convert(save(net.proto(), folder / f"{name}.onnx"), folder / f"{name}.mnn") for name, net in nets.items()]
    )
    return [
        (Job.open(path, InputOptions(arrays=net.inputs)), net.model())
        for path, net in zip(paths, nets.values(), strict=True)
    ]


@pytest.fixture(scope="module")
def faults(conversions):
    return [(*trial, source) for job, source in conversions for trial in trials(job, TRIALS, seed=0)]


def blamed(job, source):
    try:
        return job.model.producer.get(compare(job, source).first)
    except RunError:
        return None


@pytest.mark.parametrize("named", [lambda model: model, nameless], ids=["with names", "without names"])
class TestConversions:
    def test_an_unaltered_model_raises_no_alarm(self, conversions, named):
        for job, source in conversions:
            comparison = compare(job, named(source))
            assert {pair.verdict for pair in comparison.pairs.values()} == {"agrees"}
            assert len(comparison.pairs) > len(job.model.ops) / 3

    def test_the_altered_op_is_named(self, faults, named):
        missed = [(op.title, change) for job, op, change, source in faults if blamed(job, named(source)) != op.index]
        print(f"{len(faults) - len(missed)} of {len(faults)}; missed: {missed}")
        assert len(faults) == TRIALS * len(NETWORKS)
        assert len(missed) <= 0.05 * len(faults)
