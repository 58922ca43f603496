import pytest

from runtime.errors import ShapeError
from runtime.primitives.core import checked_size


@pytest.mark.parametrize("shape", [(2, -1), (2, 4.0), (1,) * 100], ids=["negative", "float", "many axes"])
def test_an_impossible_shape_is_refused(shape):
    with pytest.raises(ShapeError, match="impossible shape"):
        checked_size(shape)
