"""Dumps and array files that claim more, or other, than they hold."""

import io
import json
import zipfile

import numpy as np
import pytest

from tests.hard_input import hostile
from tests.oracles.onnx import node


def manifest(**fields):
    entry = {"name": "x", "file": "x.txt", "dtype": "float32", "shape": [2, 3]} | fields
    document = {"format": "opscope-dump", "version": 1, "tensors": [entry]}
    return {"manifest.json": json.dumps(document).encode(), "x.txt": b"1 2 nan 4 5 6", "x.bin": bytes(24)}


def npy(shape, dtype="<f4"):
    np.lib.format.write_array_header_1_0(file := io.BytesIO(), {"descr": dtype, "fortran_order": False, "shape": shape})
    return file.getvalue()


def npz(member):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", member)
    return file.getvalue()


def safetensors(*names):
    entries = (f'"{name}": {{"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}}' for name in names)
    header = f"{{{', '.join(entries)}}}".encode()
    return {"x.safetensors": len(header).to_bytes(8, "little") + header + bytes(24)}


def runs(*numbers):
    document = {"format": "opscope-dump", "version": 2, "runs": [{"number": each, "path": "run"} for each in numbers]}
    return {"manifest.json": json.dumps(document).encode(), "run": b""}


CASES = {
    "shared bytes": (safetensors("x", "y"), "'x' and 'y' overlap"),
    "a name twice": (safetensors("x", "x"), "gives 'x' twice"),
    "a run twice": (runs(0, 0), "the same number"),
    "deep lists": (manifest(origin=json.loads("[" * 70 + "]" * 70)), "nested more than 64 deep"),
    "a vast word": (manifest() | {"x.txt": b"1" * 300_000 + b"x"}, "which is not a number"),
    "a type that does not parse": (manifest(dtype="(1,"), "no type of number"),
    "a vast type": (manifest(dtype="U99999999"), "no type of number"),
    "NaN as an integer": (manifest(dtype="int32"), "numbers that are no int32"),
    "a vast shape": (manifest(shape=[0, *hostile.VAST]), "a shape"),
    "too few numbers": (manifest(shape=[2, 4]), "says that it is 2×4, but its size is 6"),
    "too few bytes": (manifest(file="x.bin", shape=[2, 4]), "says that it is 2×4, but its size is 6"),
    "no lanes": (manifest(file="x.bin", pack=0), "a pack is 4, 8 or 16"),
    "a file outside": (manifest(file="../x.txt"), "outside the folder"),
    "a vast file name": (manifest(file="x" * 300), "file name too long"),
    "half a character in a file name": (manifest(file="\ud800"), "is not a path"),
    "a vast array": ({"x.npy": npy(hostile.VAST)}, "more than a tensor can"),
    "vast elements": ({"x.npy": npy((1000,), "S2000000000")}, "more than a tensor can"),
    "a vast member": ({"x.npz": npz(npy(hostile.VAST))}, "more than a tensor can"),
    "a vast header": ({"x.npy": b"\x93NUMPY\x02\x00\xff\xff\xff\xff"}, "array header"),
    "a pickle": ({"x.npy": npy((1,), "|O")}, "Object arrays cannot be loaded"),
}


@pytest.mark.parametrize("case", CASES)
def test_it_is_refused_as_an_input_and_as_a_reference(opscope, tmp_path, case):
    files, cause = CASES[case]
    model, folder = tmp_path / "net.onnx", tmp_path / "dump"
    model.write_bytes(hostile.onnx([node("Relu", "x", "y")]))
    folder.mkdir()
    for name, contents in files.items():
        (folder / name).write_bytes(contents)
    path = folder if len(files) > 1 else next(folder.iterdir())
    for answer in (opscope("check", model, "-i", path), opscope("diff", model, path)):
        assert answer.status == 2
        assert cause in answer.last
