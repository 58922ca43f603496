"""Text files whose meaning depends on what the input takes."""

import pytest

from runtime.errors import FileError
from tests.inspector.inputs.models import one


def read(folder, text, shape, dtype="float32", name="x.csv"):
    (folder / name).write_bytes(text.encode())
    return one(folder / name, shape=shape, dtype=dtype).tolist()


@pytest.mark.parametrize(
    ("text", "shape", "expected"),
    [
        ("0,1\n0.5,1.5\n", (None, 2), [[0.5, 1.5]]),
        ('\ufeff"0";"1"\r\n0.5;1.5\r\n', (None, None), [[0.5, 1.5]]),
        ("0,1\n5,6\n", (1, 2), [[5, 6]]),
        ("0,1\n5,6\n", (2, 2), [[0, 1], [5, 6]]),
        ("0\n0.5\n1.5\n", (2,), [0.5, 1.5]),
        ("0.0,1.0\n0.5,1.5\n", (None, 2), [[0, 1], [0.5, 1.5]]),
        ("3,4\n5,6\n", (None, 2), [[3, 4], [5, 6]]),
        ("1.5\n\n2.5\n3.5\n", (3,), [1.5, 2.5, 3.5]),
        ("\n1.5\n\n2.5\n\n3.5\n\n", (None,), [1.5, 2.5, 3.5]),
        ("1.5\n# a comment\n2.5\n3.5\n", (None,), [1.5, 2.5, 3.5]),
    ],
)
def test_what_the_text_and_the_input_settle(tmp_path, text, shape, expected):
    assert read(tmp_path, text, shape) == expected


@pytest.mark.parametrize(
    ("text", "shape", "message"),
    [
        ("0,1,2\n5,6,7\n", (None, 3), "header"),
        ("1,nan(ind)2,3\n4,5,6\n", (None, 3), "line 1 has 'nan2'"),
        ("0\n0.5\n1.5\n", (None,), "header"),
        (",0,1\n0,0.5,1.5\n", (None, 2), "index=False"),
        ("0,0.5\n1,1.5\n", (None, None), "row numbers"),
        ("1,5\n2,25\n", (None, None), "decimal comma"),
        ("1,5\n2\n3,25\n", (1, None), "decimal comma"),
        ("1,5\n2,5\n", (2,), "decimal comma"),
        ("1,05\n2,5\n", (None, 2), "decimal comma"),
        ("1.5\n\n2.5\n3.5\n", (None,), "line 2 is blank"),
        ("1.5\n2.5\n\n3.5\n", (4,), "line 3 is blank"),
        ('1.5\n""\n2.5\n', (None,), "line 2 has an empty cell"),
    ],
)
def test_what_stays_in_doubt_is_refused(tmp_path, text, shape, message):
    with pytest.raises(FileError, match=message):
        read(tmp_path, text, shape)


def test_integers_have_no_decimal_commas(tmp_path):
    assert read(tmp_path, "1,5\n2,25\n", (None, None), "int64") == [[1, 5], [2, 25]]
