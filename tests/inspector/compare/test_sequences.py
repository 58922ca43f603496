"""`diff` over data sets and streams."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from inspector.compare.diff import compare
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from inspector.parallel import process_pool
from runtime.errors import FileError
from runtime.record import record_run
from tests.inspector.compare.comparing import MATRIX, built
from tests.oracles.onnx import noise, save


def capped(net, limit):
    net.Min(net.MatMul("x", MATRIX), limit, name="y")


@pytest.fixture
def files(tmp_path):
    """A model that is wrong only on loud inputs, its reference, and five inputs of which two are loud."""
    (tmp_path / "inputs").mkdir()
    for number, gain in enumerate([1, 1, 50, 1, 500]):
        np.save(tmp_path / "inputs" / f"{number}.npy", noise(4, 6, seed=number) * gain)
    paths = (save(built(capped, limit).proto(), tmp_path / f"{limit:g}.onnx") for limit in (30.0, 1e9))
    return *paths, tmp_path / "inputs"


@pytest.mark.parametrize("jobs", [1, 2])
def test_every_input_of_a_folder_is_compared(opscope, files, jobs):
    model, reference, inputs = files
    status, out, _ = opscope("diff", model, reference, "-i", inputs, "--json", "--jobs", jobs)
    data = json.loads(out)
    assert (status, data["first"]["input"], data["first"]["run"], data["first"]["tensor"]) == (1, "2.npy", 2, "y")
    assert [run["verdict"] for run in data["runs"]] == ["agree", "agree", "differ", "agree", "differ"]
    want = np.concatenate([np.load(each) @ MATRIX for each in sorted(inputs.iterdir())])
    got, totals = np.minimum(want, 30), data["totals"][-1]
    assert totals["sqnr"] == pytest.approx(10 * np.log10(np.square(want).sum() / np.square(got - want).sum()), abs=0.01)
    assert totals["top1_agreement"] == np.mean(got.argmax(1) == want.argmax(1))


def test_the_report_names_the_first_and_the_worst_input(files):
    model, reference, inputs = files
    with ThreadPoolExecutor(2) as executor:
        text = compare(Job.open(model, InputOptions((str(inputs),))), reference, executor=executor).report(24).text()
    assert "It first shows on 2.npy" in text and "2 of 5 inputs differ. The worst is 4.npy" in text


def test_an_unreadable_file_is_named_and_the_rest_are_compared(opscope, files):
    model, reference, inputs = files
    (inputs / "0.npy").write_text("broken")
    status, out, _ = opscope("diff", model, reference, "-i", inputs)
    assert status == 1 and "0.npy was not compared" in out and "2.npy" in out
    assert opscope("diff", reference, reference, "-i", inputs)[0] == 2


def test_a_dump_of_several_runs_is_compared_run_by_run(opscope, files, tmp_path):
    model, reference, inputs = files
    assert opscope("dump", reference, "-i", inputs, "-o", tmp_path / "dump")[0] == 0
    assert opscope("diff", reference, tmp_path / "dump")[0] == 0
    assert json.loads(opscope("diff", model, tmp_path / "dump", "--json")[1])["first"]["run"] == 2


class TestState:
    @staticmethod
    def stream(decay, limit):
        def build(net, decay, limit):
            net.inputs["state"] = np.zeros((4, 6), np.float32)
            net.Min(net.Add(net.Mul("state", decay), "x"), limit, name="next")

        options = InputOptions(dataset=[{"x": 1 + noise(4, 6) / 2}] * 100, carry=("next=state",))
        return compare(Job(built(build, decay, limit).model(), options), built(build, 1.0, 1e9).model()).report(24)

    def test_a_fault_is_found_at_its_frame(self):
        report = self.stream(1.0, 3.5 * (1 + noise(4, 6).max() / 2))
        assert (report.data["first"]["run"], report.data["first"]["tensor"]) == (3, "next")
        assert "drift" not in report.text()

    def test_slow_drift_is_told_from_a_fault(self):
        report = self.stream(1.00005, 1e9)
        assert report.data["first"]["run"] > 10
        assert "slow drift" in report.text() and "from frame 0 to 99" in report.text()
        assert "Op #0 Mul 'mul0' feeds it" in report.text() and "k0: 1.00005" in report.text()


def test_tensors_past_the_memory_budget_wait_on_disk_and_read_back_the_same():
    job = built(lambda net: net.Tanh(net.Transpose(net.Neg("x"), perm=[1, 2, 0])), shape=(30, 40, 50)).job()
    held, spilled = record_run(job.stepper()), record_run(job.stepper(), memory=0)
    for tensor in held.ops:
        assert not isinstance(spilled.values[tensor].data, np.ndarray)
        np.testing.assert_array_equal(spilled.values[tensor].array, held.values[tensor].array)


def test_a_model_that_is_converted_again_before_the_workers_start_is_named(files):
    model, reference, inputs = files
    job = Job.open(model, InputOptions((str(inputs),)))
    save(built(lambda net: net.Neg("x")).proto(), model)
    with pytest.raises(FileError, match="has changed since it was opened"), process_pool(2) as pool:
        compare(job, reference, executor=pool)
