"""Files that change while they are open, and processes that are told to end."""

import os
import signal
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from safetensors.numpy import save_file

from inspector.export.atomic_write import write_text
from inspector.job import Job
from inspector.tensor_files.arrays import read_arrays
from runtime.errors import FileError
from runtime.formats import files

posix_only = pytest.mark.skipif(os.name != "posix", reason="It needs POSIX signals, modes or devices.")


@pytest.fixture(params=["in memory", "in a temporary file"])
def large(request, monkeypatch):
    if request.param != "in memory":
        monkeypatch.setattr(files, "IN_MEMORY_BYTES", 0)
        monkeypatch.setattr(files, "BLOCK_BYTES", 4096)
    return request.param != "in memory"


def saved(path, number, **more):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]> g (float[4096] x) => (float[4096] y) {s = Add(x, a)  y = Add(s, b)}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.full(4096, number, "f4"), name) for name in "ab")
    onnx.save(model, path, **more)
    return path


def weight(job, name):
    return job.model.tensors[job.model.find_tensor(name)].data.array()


@pytest.mark.parametrize("change", [lambda path: saved(path, 2), lambda path: os.truncate(path, 0), Path.unlink])
def test_an_open_model_keeps_its_values(tmp_path, large, change):
    job = Job.open(saved(tmp_path / "net.onnx", 1))
    assert job.files.changed() == []
    os.utime(job.model.path, (0, 0))  # The clock may not tick within the test.
    change(job.model.path)
    assert (weight(job, "a") == 1).all()
    assert job.files.changed() == [job.model.path]


def test_a_side_file_gives_its_old_values_or_says_that_it_changed(tmp_path, large):
    job = Job.open(saved(tmp_path / "net.onnx", 1, save_as_external_data=True, location="weights"))
    early = weight(job, "a")
    (tmp_path / "weights").write_bytes(b"")
    assert (early == 1).all()
    assert [each.name for each in job.files.changed()] == ["weights"]
    if large:
        with pytest.raises(FileError, match=r"'weights'.*has changed"):
            weight(job, "b")
    else:
        assert (weight(job, "b") == 1).all()


def test_a_change_in_the_middle_of_a_read_is_noticed(tmp_path, large, monkeypatch):
    path, write = saved(tmp_path / "net.onnx", 1), files.PrivateCopy._write
    monkeypatch.setattr(files.PrivateCopy, "_write", lambda *given: (os.truncate(path, 100), write(*given)))
    with pytest.raises(FileError, match="has changed"):
        Job.open(path)


def test_a_safetensors_file_that_is_cut_short(tmp_path):
    save_file({"a": np.ones(10_000)}, tmp_path / "a.safetensors")
    arrays = read_arrays(tmp_path / "a.safetensors")
    os.truncate(tmp_path / "a.safetensors", 0)
    with pytest.raises(FileError, match="has changed"):
        arrays["a"]


@posix_only
def test_a_replaced_file_keeps_its_mode(tmp_path):
    (tmp_path / "report.md").touch(0o600)
    write_text(tmp_path / "report.md", "new")
    assert stat.S_IMODE((tmp_path / "report.md").stat().st_mode) == 0o600


@posix_only
@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_a_signal_leaves_nothing_behind(tmp_path, name):
    program = f"""
import pathlib, signal
from inspector.export.atomic_write import staged
signal.signal(signal.{name}, signal.SIG_DFL)
with staged(pathlib.Path({str(tmp_path / "x.npz")!r})) as new:
    new.write_text("half")
    signal.raise_signal(signal.{name})
"""
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 128 + getattr(signal, name)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="It needs /dev/full.")
def test_standard_output_on_a_full_disk():
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-c", "from inspector.cli import main; main()", "info", "sample:shapes.mnn"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr) == (2, "Cannot write the output: no space left on device.\n")
