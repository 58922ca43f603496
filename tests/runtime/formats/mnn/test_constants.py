"""Constants that the file stores packed as NC4HW4."""

import numpy as np
import pytest

from runtime.layout import packed as packed_memory
from runtime.load import load
from tests.runtime.formats.mnn.nets import Net, assert_matches, blob, engine_fixture, normal, packed

SHAPES = [(1, 8, 2, 2), (1, 3, 2, 2), (2, 6, 3, 1), (3, 5), (1, 5, 1, 1), (2, 5, 2, 1, 3)]


def adding(shape, stored):
    net = Net()
    constant = net.add("Const", Blob=blob(stored.ravel(), "NC4HW4") | {"dims": shape})
    net.add("BinaryOp", packed(*shape), constant, BinaryOp={"opType": "ADD"})
    return net


engine = engine_fixture({shape: adding(shape, packed_memory(normal(*shape, seed=5), 4)) for shape in SHAPES})


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_a_packed_constant_matches_the_engine(engine, shape):
    assert_matches(*engine[shape])
    assert np.array_equal(load(engine[shape][0]).tensors[0].data.array(), normal(*shape, seed=5))


def test_a_constant_without_its_spare_lanes_is_refused_unless_it_is_one_pixel(tmp_path):
    image, pixel = (
        load(adding(shape, normal(*shape)).save(tmp_path / "m.mnn")).ops[0] for shape in [(1, 3, 2, 2), (1, 3)]
    )
    assert "is not packed" in image.problem
    assert pixel.supported
