"""Data sets, carried state and runs in other processes."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from inspector.inputs.carry import carried_pairs
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from inspector.parallel import map_runs
from runtime.errors import UsageError
from runtime.value import Quantization, Value
from tests.inspector.inputs.models import accumulator, from_text, numbered_files, taking, tensor


def with_ends(inputs, outputs, **declared):
    model = taking(*(tensor(name, **declared) for name in (*inputs, *outputs)))
    graph = replace(model.graphs[0], inputs=model.inputs[: len(inputs)])
    return replace(model, graphs=(graph,), outputs=model.inputs[len(inputs) :])


def pairs(inputs, outputs, *typed):
    model = with_ends(inputs, outputs)
    return {model.labels[target]: model.labels[output] for target, output in carried_pairs(model, typed).items()}


def first_elements(job, name):
    return [run.job and run.job.feed.values[job.model.find_tensor(name)].array.flat[0] for run in job.runs()]


def test_an_unreadable_file_is_one_runs_error(tmp_path):
    folder = numbered_files(tmp_path / "data", 3)
    (folder / "1.npy").write_bytes(b"damaged")
    job = Job(accumulator(tmp_path), InputOptions((f"frame={folder}",)))
    assert len(job.sequence) == 3 and job.sequence.independent
    assert first_elements(job, "frame") == [1, None, 3]
    assert "1.npy" in str(job.run(1).error)


def test_no_file_of_a_folder_is_skipped_silently(tmp_path):
    np.save(tmp_path / "a.npy", np.ones((1, 3)))
    Image.new("L", (3, 1)).save(tmp_path / "preview.png")
    for name in ("labels.txt", "README"):
        (tmp_path / name).write_text("cat")
    sequence = Job(taking(tensor()), InputOptions((str(tmp_path),))).sequence
    assert [sequence.name(number) for number in range(len(sequence))] == ["a.npy", "preview.png"]
    assert "'README', 'labels.txt'" in sequence.notes[0]


def test_a_folder_of_classes_gives_the_images_in_them(tmp_path):
    for name in ("dog/1.png", "cat/10.png", "cat/2.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new("L", (3, 1)).save(tmp_path / name)
    (tmp_path / "classes.txt").write_text("cat dog")
    job = Job(taking(tensor()), InputOptions((str(tmp_path),)))
    assert [run.name for run in job.runs()] == ["cat/2.png", "cat/10.png", "dog/1.png"]
    assert "classes.txt" in job.sequence.notes[0]


@pytest.mark.parametrize("carry", ["auto", "state_out=state_in", "*_out=*_in"])
def test_state_starts_from_zeros_and_passes_over_a_bad_file(tmp_path, carry):
    folder = numbered_files(tmp_path / "data", 5)
    (folder / "2.npy").write_bytes(b"")
    job = Job(accumulator(tmp_path), InputOptions((str(folder),), carry=(carry,)))
    assert not job.sequence.independent
    assert first_elements(job, "state_in") == [0, 1, None, 3, 7]


def test_a_given_state_is_only_the_first(tmp_path):
    options = InputOptions(("frame=ones", "state_in=[5,5]"), carry=("auto",), runs=3)
    assert first_elements(Job(accumulator(tmp_path), options), "state_in") == [5, 6, 7]


def test_the_caller_can_hand_over_the_outputs(tmp_path):
    job = Job(accumulator(tmp_path), InputOptions(("frame=ones",), carry=("auto",), runs=2))
    runs = job.runs()
    next(runs).finish({job.model.find_tensor("state_out"): Value.of([[9, 9]], "f4")}, {})
    assert next(runs).job.feed.values[job.model.find_tensor("state_in")].array.tolist() == [[9, 9]]


def test_only_keeps_the_ops_that_the_state_needs(tmp_path):
    job = Job.open(accumulator(tmp_path).path, InputOptions(("frame=ones",), carry=("auto",), runs=3), only=["y"])
    assert first_elements(job, "state_in") == [0, 1, 2]


@pytest.mark.parametrize(("carry", "kept"), [((), True), (("none",), False)])
def test_variables_persist_unless_they_are_reset(carry, kept):
    model = taking(tensor(), tensor("memory", variable=True))
    job = Job(model, InputOptions(runs=2, carry=carry))
    state = job.sequence.state_after(job.feed, {}, {1: Value.of([7])})
    assert job.sequence.independent != kept
    assert (1 in job.run(1, state).job.stepper().start().variables) == kept


def test_a_quantised_state_starts_at_real_zero_and_changes_scale():
    entering, leaving = (Quantization(np.array([scale]), np.array([10]), -128, 127) for scale in (0.5, 0.25))
    job = Job(
        with_ends(["state"], ["new_state"], shape=(1,), dtype="int8", quant=entering), InputOptions(carry=("auto",))
    )
    assert job.feed.values[0].item() == 10
    state = job.sequence.state_after(job.feed, {1: Value.of([18], "int8").with_quant(leaving)})
    assert state.inputs[0].item() == 14


@pytest.mark.parametrize(
    "usual",
    [
        {"state": "stateN"},
        {"h0": "hn", "c0": "cn"},
        {"h": "new_h", "c": "new_c"},
        {"in_cache0": "out_cache0", "in_cache1": "out_cache1"},
        {"past_key_values.0.key": "present.0.key", "past_key_values.10.key": "present.10.key"},
        {"state_in": "state_out"},
    ],
)
def test_auto_pairs_the_usual_names_and_no_others(usual):
    assert pairs(["input", *usual], ["output", *reversed(usual.values())], "auto") == usual


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        (["auto"], "finds no state"),
        (["y"], "takes OUTPUT=INPUT"),
        (["yy=x"], "no output named 'yy'"),
        (["y=q"], "no input named 'q'"),
        (["q*=x*"], "No output matches"),
        (["*=x"], "as many"),
        (["y=x", "z=x"], "two outputs"),
        (["y=x", "none"], "does not go with"),
    ],
)
def test_a_bad_carry_is_explained(typed, message):
    with pytest.raises(UsageError, match=message):
        pairs(["x"], ["y", "z"], *typed)


def test_each_kind_of_random_input_that_applies(tmp_path):
    plain, signed, padded, large = Job(taking(tensor(shape=(1, 64)), tensor("mask", (1, 8), "int64"))).random_variants()
    assert large.feed.values[0].array.std() > 2 * signed.feed.values[0].array.std()
    assert plain.feed.values[0].array.min() >= 0 > signed.feed.values[0].array.min()
    assert padded.feed.values[1].array.tolist() == [[1] * 6 + [0] * 2]
    assert "padding" in padded.feed.name
    assert len(list(Job(taking(tensor(dtype="int32"))).random_variants())) == 1
    assert not list(Job(taking(tensor()), InputOptions(("ones",))).random_variants())


def test_shape_takes_the_name_of_a_dimension(tmp_path):
    model = from_text("g (float[batch, n] a, float[n, 3] b) => (float[batch, 3] c) { c = MatMul(a, b) }", tmp_path)
    assert [each.shape for each in Job(model, InputOptions(shapes=("n=5",))).feed.values.values()] == [(1, 5), (5, 3)]
    with pytest.raises(UsageError, match="their dimensions 'batch', 'n'"):
        Job(model, InputOptions(shapes=("m=5",))).stepper()


def test_an_executor_keeps_the_order_and_does_not_run_far_ahead():
    job, started = Job(taking(tensor()), InputOptions(dataset=[{"x": [[number] * 3]} for number in range(20)])), []

    def first_element(run):
        started.append(run.number)
        time.sleep(0.002 * (run.number % 2 == 0))
        return run.job.feed.values[0].array[0, 0]

    with ThreadPoolExecutor(2) as executor:
        for number, result in enumerate(map_runs(job, first_element, executor, in_flight=3)):
            assert result == number and len(started) <= number + 3
    assert len(started) == 20
