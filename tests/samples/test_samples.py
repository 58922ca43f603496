"""Each sample shows what the catalogue says of it."""

import numpy as np
import pytest

import inspector
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.errors import RunError
from runtime.execute import run
from runtime.graph.location import locate
from samples import FOLDER, SAMPLES
from samples.make import shape_images
from tests.oracles import mnn


def tensors(name, options=None, **more):
    job = Job.open(FOLDER / name, options, **more)
    values = run(job.model, job.feed.values, precision=job.precision)
    return {job.model.labels[index]: value.array for index, value in values.items()}


def error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


def test_the_catalogue_holds_every_model():
    listed = {
        path for sample in SAMPLES for path in (sample.path, sample.reference and FOLDER / sample.reference) if path
    }
    assert listed == {path for path in FOLDER.iterdir() if path.suffix in (".mnn", ".onnx", ".tflite", ".ms", ".mge")}
    assert SAMPLES[0].path.name == "shapes.mnn"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda sample: sample.path.name)
def test_each_runs_on_its_own_input(sample):
    job = Job.open(sample.path)
    values = run(job.model, job.feed.values)
    assert all(np.isfinite(values[index].array).all() for index in job.model.outputs)
    assert not any(origin.is_generated for origin in job.feed.origins.values())


def test_the_classifier_is_trained_and_agrees_with_mnn():
    images, labels = shape_images.labelled(40, seed=10_000)
    assert (tensors("shapes.mnn", InputOptions(arrays={"image": images}))["classes"].argmax(1) == labels).mean() > 0.9
    found = tensors("shapes.mnn", InputOptions((str(FOLDER / "shapes.png"),)))
    np.testing.assert_array_equal(found["image"], tensors("shapes.mnn")["image"])
    assert shape_images.CLASSES[found["classes"].argmax()] == "triangle"
    assert (
        error(found["classes"], mnn.run(FOLDER / "shapes.mnn", {"image": found["image"]}, ["classes"])["classes"])
        < 1e-4
    )


def test_the_faulty_conversion_goes_wrong_at_depth2():
    found, expected = tensors("shapes_faulty.mnn"), tensors("shapes.onnx")
    assert error(found["expand2"], expected["expand2"]) < 1e-4
    assert error(found["depth2"], expected["depth2"]) > 0.1


def test_half_precision_overflows_at_scores():
    found = tensors("overflow.mnn", precision="fp16")
    assert next(name for name, array in found.items() if not np.isfinite(array).all()) == "scores"
    assert next(name for name, array in found.items() if np.isnan(array).any()) == "attention"
    assert np.isfinite(tensors("overflow.mnn", precision="fp16", keep=["scores", "scaled"])["mask"]).all()


def test_the_baked_size_fails_at_a_reshape():
    with pytest.raises(RunError, match="Reshape 'flat'"):
        tensors("baked.mnn", InputOptions(shapes=("1x3x64x64",)))


def test_int8_loses_the_quiet_channels_of_expand3():
    found, expected = tensors("shapes_int8.mnn"), tensors("shapes_float.mnn")
    assert error(expected["classes"], tensors("shapes.mnn")["classes"]) < 1e-5
    assert error(found["shuffled2"], expected["shuffled2"]) < 0.2
    assert error(*(np.delete(each["expand3"], 5, axis=1) for each in (found, expected))) > 0.4
    assert found["classes"].argmax() != expected["classes"].argmax()


def test_the_vision_transformer_is_trained_and_knows_its_source():
    images, labels = shape_images.labelled(40, seed=10_000)
    found = [tensors("vit.onnx", InputOptions(arrays={"image": image[None]}))["logits"].argmax() for image in images]
    assert (found == labels).mean() > 0.8
    model = Job.open(FOLDER / "vit.onnx").model
    (softmax,) = (op for op in model.find_ops("layers.2.attention") if op.type == "Softmax")
    assert locate(model, softmax).code == "probabilities = scores.softmax(-1)"
    assert {op.source.file for op in model.ops if op.source} == {"vit.py"}


def test_the_stream_goes_wrong_once_the_tone_is_loud():
    recording = FOLDER / "stream.wav"
    result = inspector.diff(FOLDER / "stream_faulty.mnn", FOLDER / "stream.onnx", recording)
    source = inspector.open(FOLDER / "stream.onnx", recording)
    peaks = []
    for frame in range(source.run_count):
        source.switch(frame)
        source.run()
        peaks.append(source["bands"].max())
    assert (result.first["op"], result.first["run"]) == ("bands", np.argmax(np.array(peaks) > 6))
    assert result.first["run"] > 0
