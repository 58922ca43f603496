import csv
import json
import zipfile
from unittest.mock import patch

import numpy as np
import pytest

from inspector.inputs.feed import InputOptions
from inspector.job import Job
from inspector.tensor_files.arrays import dumped_runs, read_arrays
from runtime.errors import FileError
from tests.inspector.inputs.models import accumulator, numbered_files


@pytest.fixture
def stream(tmp_path):
    return "dump", accumulator(tmp_path).path, "-i", f"frame={numbered_files(tmp_path / 'data', 3)}"


@pytest.mark.parametrize(("name", "kind"), [("all", "npy"), ("all", "npz"), ("all", "text"), ("all.npz", "npz")])
def test_each_run_is_read_back(opscope, stream, tmp_path, name, kind):
    for _ in ("new", "over the last"):
        assert opscope(*stream, "--carry", "auto", "-o", tmp_path / name, "--as", kind)[0] == 0
    assert dumped_runs(tmp_path / name) == [0, 1, 2]
    assert [read_arrays(tmp_path / name, run)["state_out"][0, 0] for run in range(3)] == [1, 3, 6]
    with pytest.raises(FileError, match="dump of 3 runs"):
        read_arrays(tmp_path / name)


def test_a_folder_of_several_runs_is_a_data_set(opscope, stream, tmp_path):
    opscope(*stream, "--carry", "auto", "-o", tmp_path / "all")
    job = Job.open(stream[1], InputOptions((str(tmp_path / "all"),)))
    assert [[each.array[0, 0] for each in run.job.feed.values.values()] for run in job.runs()] == [
        [1, 0],
        [2, 1],
        [3, 3],
    ]


def test_statistics_have_a_column_for_the_run(opscope, stream, tmp_path):
    opscope(*stream, "-o", tmp_path / "y.csv", "--tensors", "y")
    rows = csv.DictReader((tmp_path / "y.csv").read_text().splitlines())
    assert [(row["run"], float(row["max"])) for row in rows] == [("0", -1), ("1", -2), ("2", -3)]


def test_other_processes_write_the_same_and_a_bad_file_loses_only_its_run(opscope, stream, tmp_path):
    (tmp_path / "data/1.npy").write_bytes(b"damaged")
    status, text, _ = opscope(*stream, "-o", tmp_path / "all.npz", "--tensors", "y", "--jobs", 2)
    assert status == 2 and "Run 1 is left out" in text and "1.npy" in text
    assert {name: array[0, 0] for name, array in np.load(tmp_path / "all.npz").items()} == {"0/y": -1, "2/y": -3}


def test_a_file_of_the_input_folder_is_not_overwritten(opscope, stream, tmp_path):
    status, _, error = opscope(*stream, "--runs", 1, "--tensors", "y", "-o", tmp_path / "data/2.npy")
    assert status == 2 and "has read the folder" in error
    assert np.load(tmp_path / "data/2.npy")[0, 0] == 3


@pytest.mark.parametrize(("name", "parser"), [("all.npz", (zipfile, "ZipFile")), ("all", (json, "loads"))])
def test_the_index_of_all_runs_is_not_parsed_again_for_each_run(opscope, stream, tmp_path, name, parser):
    opscope(*stream, "--as", "npz", "-o", tmp_path / name)
    numbers = dumped_runs(tmp_path / name)
    with patch.object(*parser, wraps=getattr(*parser)) as parse:
        assert all("y" in read_arrays(tmp_path / name, number) for number in numbers)
    assert numbers and not parse.called
