import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from runtime.errors import FileError, UsageError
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
    assert "grey in NCHW order, stretched from 6×2 to 5×7" in notes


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


def test_sixteen_bit_grey_keeps_its_depth(tmp_path):
    for name in ("deep.png", "deep.tif", "deep.pgm"):
        Image.fromarray(np.array([[1, 2, 1000]], np.uint16)).save(tmp_path / name)
        np.testing.assert_allclose(one(tmp_path / name, shape=(1, 3)), np.array([[1, 2, 1000]]) / 65535, rtol=1e-6)
        assert one(tmp_path / name, {"normal": "1"}, shape=(1, 3)).tolist() == [[1, 2, 1000]]
        assert one(tmp_path / name, shape=(1, 3), dtype="uint16").tolist() == [[1, 2, 1000]]


def test_sixteen_bit_colour_is_not_cut_to_eight(tmp_path):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    chunks = b"IHDR" + struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), b"IDAT" + zlib.compress(bytes(7)), b"IEND"
    (tmp_path / "deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    (tmp_path / "deep.ppm").write_bytes(b"P6 1 1 65535 " + bytes(6))
    for name in ("deep.png", "deep.ppm"):
        with pytest.raises(FileError, match="16 bits"):
            one(tmp_path / name, shape=(1, 3, 1, 1))


@pytest.mark.parametrize(
    ("options", "shape", "expected"),
    [
        ({"fit": "crop"}, (2, 2), [[1, 2], [5, 6]]),
        ({"fit": "letterbox"}, (4, 4), [[114] * 4, [0, 1, 2, 3], [4, 5, 6, 7], [114] * 4]),
        ({"fit": "letterbox", "pad": 9}, (2, 6), [[9, 0, 1, 2, 3, 9], [9, 4, 5, 6, 7, 9]]),
    ],
)
def test_fitting_keeps_the_proportions(tmp_path, options, shape, expected):
    Image.fromarray(np.arange(8, dtype=np.uint8).reshape(2, 4)).save(tmp_path / "wide.png")
    assert one(tmp_path / "wide.png", options, shape=shape, dtype="uint8").tolist() == expected


def test_an_image_finds_its_input(photo):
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


def test_an_input_that_takes_no_image(photo):
    with pytest.raises(UsageError, match="no axis of 1, 3 or 4 channels"):
        one(photo, shape=(1, 16, 8, 8))


def test_an_image_that_sets_the_free_dimensions_says_so(photo):
    notes = fed(taking(tensor(shape=(1, 3, None, None))), photo)[1]
    assert "at its own size of 6×2 (--shape can resize it)" in notes
