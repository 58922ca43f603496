import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from inspector.tensor_files.arrays import read_arrays
from runtime.errors import FileError

TYPES = [
    "?",
    "u1",
    "i2",
    "u4",
    "i8",
    "f2",
    "f4",
    "f8",
    ml_dtypes.bfloat16,
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e5m2,
]


def test_every_type_is_read_as_the_library_wrote_it(tmp_path):
    arrays = {np.dtype(dtype).name: np.array([[0, 1.5, 48]]).astype(dtype) for dtype in TYPES}
    save_file(arrays | {"scalar": np.array(2.0), "empty": np.ones((0, 2))}, tmp_path / "a.safetensors", {"by": "test"})
    found = read_arrays(tmp_path / "a.safetensors")
    assert (found["scalar"].shape, found["empty"].shape) == ((), (0, 2))
    for name, array in arrays.items():
        np.testing.assert_array_equal(found[name], array, strict=True)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        (b"[]", "not a JSON object"),
        (b'{"a": {"dtype": "U8", "shape": [9], "data_offsets": [0, 9]}}', "cut short"),
        (b'{"a": {"dtype": "U8", "shape": [3], "data_offsets": [0, 4]}}', "do not fit"),
        (b'{"a": {"dtype": "F4", "shape": [8], "data_offsets": [0, 4]}}', "the type 'F4'"),
    ],
)
def test_a_bad_header_is_explained(tmp_path, header, message):
    (tmp_path / "a.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + bytes(4))
    with pytest.raises(FileError, match=message):
        read_arrays(tmp_path / "a.safetensors")["a"]
