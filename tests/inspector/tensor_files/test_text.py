import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from inspector.tensor_files.text import parse_numbers, read_numbers, write_numbers
from runtime.errors import FileError


@pytest.mark.parametrize(
    "data",
    [
        b"1.5 -2 3e3 4",
        b"1.5\t-2\t\n3e+03\t4\t\n",
        b"\xef\xbb\xbf1.5,-2\r\n\r\n3000,4\r\n,\r\n",
        b"1.5;-2\r3000;+4",
        b"[[1.5, -2.],\n [3000, 4]]",
        b"{1.5, -2, 3000, 4,}",
        b'"1.5","-2"\n"3000","4"',
        b"# made by savetxt\n1.5\n-2\n3000\n4\n",
    ],
)
def test_text_as_people_save_it(tmp_path, data):
    (tmp_path / "x.txt").write_bytes(data)
    assert read_numbers(tmp_path / "x.txt").tolist() == [1.5, -2, 3000, 4]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"1 2\nred 4", "line 2 has 'red'"),
        (b"#N/A,2\n3,4", "line 1 has '#N/A'"),
        (b"[1 2 ... 9]", r"'\.\.\.'"),
        (b"1 2-3", "'2-3'"),
        (b"1,2\n3,,4", "line 2 has an empty cell"),
        (b",2\n3,4", "line 1 has an empty cell"),
        (b"1;2\n ;4", "line 2 has an empty cell"),
        (b"1,5;2,5", "may be part of a number"),
        (b"1,5\t2,5", "may be part of a number"),
        (b"1,000.5, 2", "may be part of a number"),
        (b'"1,5","2,5"', "not a number"),
        ("1 2".encode("utf-16"), "not UTF-8"),
    ],
)
def test_doubtful_text_is_refused(tmp_path, data, message):
    (tmp_path / "x.txt").write_bytes(data)
    with pytest.raises(FileError, match=message):
        read_numbers(tmp_path / "x.txt")


def test_the_spellings_of_c_libraries():
    expected = [np.nan, np.nan, np.nan, np.inf, -np.inf, 1e6]
    np.testing.assert_array_equal(parse_numbers("nan\t-nan\t-nan(ind)\tinf\t-inf\t1e+06\t"), expected)


def test_integers_keep_every_digit_that_int64_can():
    assert parse_numbers(f"{2**63 - 1} {-(2**63)}").tolist() == [2**63 - 1, -(2**63)]
    assert parse_numbers(f"1 {2**70}").tolist() == [1, 2.0**70]


def test_long_text_is_cut_between_numbers(monkeypatch):
    monkeypatch.setattr("inspector.tensor_files.text._PIECE", 7)
    assert parse_numbers(" ".join(map(str, range(0, 99999, 997))) + " " * 20).tolist() == list(range(0, 99999, 997))


@given(hnp.arrays(st.sampled_from(["f2", "f4", "f8", "i1", "i8", "u4", "?"]), hnp.array_shapes(min_dims=0, min_side=0)))
def test_written_numbers_come_back_exactly(array):
    file = io.BytesIO()
    write_numbers(file, array)
    back = parse_numbers(file.getvalue().decode())
    np.testing.assert_array_equal(back.astype(array.dtype).reshape(array.shape), array)


@given(st.text('0123456789+-.eEnaif_x ,;"#[]\t\n\r\x0c\xa0\0١', max_size=24))
def test_any_text_is_read_as_python_reads_it_or_names_a_line(text):
    try:
        found = parse_numbers(text)
    except ValueError as error:
        assert "line" in str(error)
    else:
        if not set(text) & set('#"'):
            words = text.translate(str.maketrans(",;[]", "    ")).split()
            np.testing.assert_array_equal(found.astype(float), [float(word) for word in words])
