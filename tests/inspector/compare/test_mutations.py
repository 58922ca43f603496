"""One op of a network is altered, and `diff` must see it and name it. `pytest -s` prints the figures.

OPSCOPE_TRIALS and OPSCOPE_SEED choose more or other faults.
"""

import os

import numpy as np
import pytest

from inspector.compare.diff import compare
from tests.inspector.compare.mutations import trials
from tests.inspector.compare.planted import REFERENCES

TRIALS = int(os.environ.get("OPSCOPE_TRIALS", "12"))  # for each network, in each format
SEED = int(os.environ.get("OPSCOPE_SEED", "0"))


@pytest.fixture(scope="module")
def faults(right):
    return {
        kind: [(*trial, references) for job, references in jobs.values() for trial in trials(job, TRIALS, SEED)]
        for kind, jobs in right.items()
    }


@pytest.mark.parametrize("reference", REFERENCES)
@pytest.mark.parametrize("kind", ["onnx", "mnn"])
class TestPlantedFaults:
    def test_a_right_network_raises_no_alarm(self, right, kind, reference):
        for job, references in right[kind].values():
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
        assert named >= 0.95 * count or reference == "outputs"
