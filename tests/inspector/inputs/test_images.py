import numpy as np
import pytest
from PIL import Image

from runtime.errors import UsageError
from runtime.value import Layout, Quantization
from tests.inspector.inputs.models import fed, one, taking, tensor

PIXELS = np.arange(36, dtype=np.uint8).reshape(2, 6, 3) * 7
PLANES = PIXELS.transpose(2, 0, 1)


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(PIXELS).save(tmp_path / "cat.PNG")
    return tmp_path / "cat.PNG"


@pytest.mark.parametrize(
    ("shape", "layout", "expected"),
    [
        ((1, 3, 2, 6), Layout.NC4HW4, PLANES[None]),
        ((1, 2, 6, 3), Layout.NHWC, PIXELS[None]),
        ((1, 2, 6, 3), Layout.NCHW, PIXELS[None]),
        ((None, None, None, 3), Layout.NCHW, PIXELS[None]),
        ((None, None, None, None), Layout.NCHW, PLANES[None]),
        ((3, 2, None), None, PLANES),
        ((2, 3, 2, 6), None, np.stack([PLANES] * 2)),
    ],
)
def test_layouts(photo, shape, layout, expected):
    np.testing.assert_array_equal(one(photo, shape=shape, layout=layout), np.float32(expected) / 255, strict=True)


def test_both_conventions_and_bgr(photo):
    mean, std = np.array([0.1, 0.2, 0.3]), np.array([0.5, 0.25, 0.2])
    expected = (PIXELS[None, ..., ::-1] / 255 - mean) / std
    for options in (
        {"mean": "0.1,0.2,0.3", "std": "[0.5, 0.25, 0.2]"},
        {"mean": "25.5 51 76.5", "normal": "1/127.5,1/63.75,1/51"},
    ):
        np.testing.assert_allclose(one(photo, options | {"channels": "bgr"}, shape=(1, 2, 6, 3)), expected, atol=1e-6)


def test_grey_and_resizing(photo):
    expected = np.asarray(Image.fromarray(PIXELS).convert("L").resize((5, 7), Image.Resampling.BILINEAR))
    arrays, notes = fed(taking(tensor(shape=(1, 1, 7, 5), dtype="uint8")), photo)
    np.testing.assert_array_equal(arrays["x"][0, 0], expected)
    assert "grey in NCHW order, resized from 6×2 to 5×7" in notes


def test_quantised_inputs(photo):
    declared = {
        "shape": (1, 2, 6, 3),
        "dtype": "int8",
        "quant": Quantization(np.array([2.0]), np.array([-3]), -128, 127),
    }
    np.testing.assert_array_equal(one(photo, **declared)[0], PIXELS.astype(int) - 128)
    np.testing.assert_array_equal(one(photo, {"normal": "1"}, **declared)[0], np.floor(PIXELS / 2 + 0.5) - 3)


def test_a_phone_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PIXELS).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(
        one(tmp_path / "turned.png", shape=(None, None, 3), dtype="uint8"), np.rot90(PIXELS, -1)
    )


def test_sixteen_bit_grey_is_scaled(tmp_path):
    Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16)).save(tmp_path / "deep.png")
    assert one(tmp_path / "deep.png", shape=(1, 3), dtype="uint8").tolist() == [[0, 100, 255]]


def test_a_picture_finds_its_input(photo):
    arrays, _ = fed(taking(tensor("size", (1, 2)), tensor("image", (1, 3, 2, 6), "uint8")), photo)
    np.testing.assert_array_equal(arrays["image"][0], PLANES)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": "0.5"}, "needs --std"),
        ({"std": "1", "normal": "1"}, "not both"),
        ({"std": "0"}, "cannot be 0"),
        ({"std": "0,5"}, "has 2 numbers"),
        ({"std": "nan"}, "takes numbers"),
        ({"mean": "127.5", "std": "127.5"}, "--normal 1/127.5"),
    ],
)
def test_constants_that_make_no_sense(photo, options, message):
    with pytest.raises(UsageError, match=message):
        one(photo, options, shape=(1, 3, 2, 6))


def test_an_input_that_takes_no_picture(photo):
    with pytest.raises(UsageError, match="no axis of 1, 3 or 4 channels"):
        one(photo, shape=(1, 16, 8, 8))
