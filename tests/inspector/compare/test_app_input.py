import numpy as np
import pytest
from PIL import Image, ImageOps

from inspector.compare.input_buffer import diagnose
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from runtime.errors import FileError
from tests.inspector.inputs.models import taking, tensor
from tests.oracles.onnx import noise

PIXELS = np.random.default_rng(0).integers(256, size=(1, 3, 6, 8)).astype(np.uint8)
RIGHT = PIXELS / np.float32(255)
MEAN, STD = np.float32([[[0.485]], [[0.456]], [[0.406]]]), np.float32([[[0.229]], [[0.224]], [[0.225]]])


def interleaved(planes):
    return planes.transpose(0, 2, 3, 1)


def diagnosed(folder, buffer, right=RIGHT):
    job = Job(taking(tensor(shape=right.shape)), InputOptions(arrays={"x": right}))
    buffer.tofile(folder / "app.bin")
    return diagnose(job, str(folder / "app.bin"))


@pytest.mark.parametrize(
    ("buffer", "fixes"),
    [
        (RIGHT, ""),
        (RIGHT[:, ::-1], " after swapping channels 0 and 2"),
        (RIGHT * 255, " after dividing by 255"),
        (RIGHT + 0.5, " after subtracting 0.5"),
        (RIGHT * 2 - 1, " after subtracting -1, then dividing by 2"),
        (RIGHT[:, :, ::-1], " after flipping it upside down"),
        (interleaved(RIGHT), " after reordering HWC to CHW"),
        (
            interleaved(np.pad(RIGHT, [(0, 0), (0, 1), (0, 0), (0, 0)])),
            " after dropping the fourth channel of each pixel (alpha, or NC4HW4 padding)",
        ),
        (
            interleaved(PIXELS[:, ::-1]),
            " after converting it from uint8, then reordering HWC to CHW, then swapping channels 0 and 2,"
            " then dividing by 255",
        ),
    ],
)
def test_the_usual_mistakes(tmp_path, buffer, fixes):
    report = diagnosed(tmp_path, buffer)
    assert report.text() == f"The app's input matches{fixes}."
    assert report.data["matches"] == (not fixes)


def test_a_missing_normalisation_is_given_with_its_constants(tmp_path):
    fixes = diagnosed(tmp_path, RIGHT, (RIGHT - MEAN) / STD).data["fixes"]
    assert fixes == ("subtracting 0.485, 0.456, 0.406", "dividing by 0.229, 0.224, 0.225")


def test_planes_for_a_model_that_takes_pixels(tmp_path):
    assert diagnosed(tmp_path, RIGHT, interleaved(RIGHT)).data["fixes"] == ("reordering CHW to HWC",)


def test_another_resize_does_not_hide_a_swap(tmp_path):
    text = diagnosed(tmp_path, RIGHT[:, ::-1] + noise(*RIGHT.shape) / 100).text()
    assert text.startswith("The app's input nearly matches after swapping channels 0 and 2: error")


def test_another_image_is_not_explained(tmp_path):
    assert diagnosed(tmp_path, noise(*RIGHT.shape)).data["fixes"] is None


def test_a_buffer_of_another_size_is_refused(tmp_path):
    with pytest.raises(FileError, match="does not fit 'x', which is 1×3×6×8"):
        diagnosed(tmp_path, noise(7))


def fitted_by_the_app(folder, method, stated):
    image = Image.fromarray(interleaved(PIXELS)[0]).resize((64, 32), Image.Resampling.BICUBIC)
    image.save(folder / "photo.png")
    made = {
        "stretch": image.resize((16, 16), Image.Resampling.BILINEAR),
        "letterbox": ImageOps.pad(image, (16, 16), Image.Resampling.BILINEAR, (114, 114, 114)),
        "crop": ImageOps.fit(image, (16, 16), Image.Resampling.BILINEAR),
        "black letterbox": ImageOps.pad(image, (16, 16), Image.Resampling.BILINEAR, centering=(0, 0)),
    }
    (np.asarray(made[method], np.float32) / 255).tofile(folder / "app.bin")
    job = Job(taking(tensor(shape=(1, 16, 16, 3))), InputOptions((str(folder / "photo.png"),), fit=stated))
    return diagnose(job, str(folder / "app.bin"))


@pytest.mark.parametrize("stated", [None, "stretch", "letterbox", "crop"])
@pytest.mark.parametrize("method", ["stretch", "letterbox", "crop"])
def test_a_fit_is_recognised_and_approved_only_if_it_was_stated(tmp_path, method, stated):
    data = fitted_by_the_app(tmp_path, method, stated).data
    assert (data["fit"], data["fixes"]) == (method, ())
    assert (data["matches"], data["undecided"]) == (method == stated, stated is None)


def test_another_padding_is_named(tmp_path):
    assert "top left corner with padding of 0" in fitted_by_the_app(tmp_path, "black letterbox", "letterbox").text()


def test_a_certain_mistake_comes_before_the_question_of_the_fit(tmp_path):
    fitted_by_the_app(tmp_path, "stretch", None)
    np.fromfile(tmp_path / "app.bin", np.float32).reshape(-1, 3)[:, ::-1].tofile(tmp_path / "app.bin")
    job = Job(taking(tensor(shape=(1, 16, 16, 3))), InputOptions((str(tmp_path / "photo.png"),)))
    text = diagnose(job, str(tmp_path / "app.bin")).text()
    assert text.startswith("The app's input matches after swapping channels 0 and 2.\nThe app also stretches")


def test_a_model_with_free_dimensions_asks_for_the_size_that_the_app_uses(tmp_path):
    noise(1, 3, 5, 5).tofile(tmp_path / "app.bin")
    job = Job(taking(tensor(shape=(1, 3, None, None))), InputOptions(arrays={"x": RIGHT}))
    with pytest.raises(FileError, match="Give --shape the size that the app uses"):
        diagnose(job, str(tmp_path / "app.bin"))


@pytest.mark.parametrize(
    ("buffer", "fixes"),
    [
        ((RIGHT[:, ::-1] - MEAN) / STD, "swapping channels 0 and 2 before normalising"),
        (((RIGHT - MEAN) / STD)[:, ::-1], "swapping channels 0 and 2"),
        ((PIXELS - MEAN) / STD, "dividing the pixels by 255 before normalising"),
        ((RIGHT / 255 - MEAN) / STD, "multiplying the pixels by 255 before normalising"),
        (
            (PIXELS[:, ::-1] - MEAN) / STD,
            "swapping channels 0 and 2 before normalising, then dividing the pixels by 255 before normalising",
        ),
        (RIGHT, "subtracting 0.485, 0.456, 0.406, then dividing by 0.229, 0.224, 0.225"),
        ((RIGHT - MEAN) / STD + np.float32([[[1]], [[0]], [[2]]]), "subtracting 1, 0, 2"),
    ],
)
def test_a_mistake_before_the_normalisation_is_named_as_such(tmp_path, buffer, fixes):
    Image.fromarray(interleaved(PIXELS)[0]).save(tmp_path / "photo.png")
    buffer.tofile(tmp_path / "app.bin")
    options = InputOptions((str(tmp_path / "photo.png"),), mean="0.485,0.456,0.406", std="0.229,0.224,0.225")
    report = diagnose(Job(taking(tensor(shape=RIGHT.shape)), options), str(tmp_path / "app.bin"))
    assert report.text() == f"The app's input matches after {fixes}."
