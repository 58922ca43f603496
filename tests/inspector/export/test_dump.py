import json

import numpy as np
import pytest
from click.testing import CliRunner

import samples
from inspector.cli.dump import dump
from runtime.errors import FileError, RunError

SHAPES = samples.FOLDER / "shapes.mnn"


def opscope_dump(*arguments):
    return CliRunner().invoke(dump, list(map(str, arguments)), catch_exceptions=False)


def test_json_stands_alone_and_assumptions_are_told(tmp_path):
    result = opscope_dump(SHAPES, "-o", tmp_path / "x.npz", "--shape", "1x3x48x48", "--json")
    with np.load(tmp_path / "x.npz") as arrays:
        assert json.loads(result.stdout)["tensors"] == list(arrays)
        assert {"image", "stem", "classes"} < set(arrays)
        assert "groups1.shape" not in arrays
    assert "random, with seed 0" in result.stderr


def test_globs_and_weights(tmp_path):
    result = opscope_dump(SHAPES, "-o", tmp_path / "x", "--tensors", "mix?", "--tensors", "stem*weight", "--json")
    assert json.loads(result.stdout)["tensors"] == ["mix1", "mix2", "mix3", "stem.conv.weight"]


def test_tensors_before_an_op_that_fails(tmp_path):
    arguments = samples.FOLDER / "baked.mnn", "--shape", "1x3x64x64", "-o", tmp_path / "x.npy"
    with pytest.raises(RunError, match="Reshape"):
        opscope_dump(*arguments, "--tensors", "saliency")
    assert list(tmp_path.iterdir()) == []
    opscope_dump(*arguments, "--tensors", "patches")
    assert np.load(tmp_path / "x.npy").shape == (1, 16, 16, 16)


@pytest.mark.parametrize("more", [(), ("--tensors", "stem*weight"), ("--as", "dot")])
def test_the_input_is_not_overwritten(tmp_path, more):
    opscope_dump(SHAPES, "-o", tmp_path / "x.npz")
    with pytest.raises(FileError, match="this run has read it"):
        opscope_dump(SHAPES, "-i", tmp_path / "x.npz", "-o", tmp_path / "x.npz", *more)


def test_the_graph_has_the_shapes_that_were_asked_for(tmp_path):
    opscope_dump(samples.FOLDER / "transformer.mnn", "--shape", "1x7", "-o", tmp_path / "x.dot")
    assert r"hidden\n1×7×32" in (tmp_path / "x.dot").read_text("utf-8")
