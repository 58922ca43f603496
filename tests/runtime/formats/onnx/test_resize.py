import itertools

import numpy as np
import pytest

from tests.oracles.onnx import assert_op_matches_onnxruntime, noise


@pytest.mark.parametrize(
    "rule", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric", "tf_crop_and_resize"]
)
def test_antialiasing_widens_the_filter_by_the_scale(rule):
    roi = np.float32([0, 0, 0.1, 0.2, 1, 1, 0.9, 0.7]) if "crop" in rule else None
    for mode, size, outside in itertools.product(["linear", "cubic"], [(3, 4), (1, 1), (1, 12), (10, 2)], [0, 1]):
        arrays = [noise(1, 2, 7, 9), roi, None, np.int64([1, 2, *size])]
        attributes = {"coordinate_transformation_mode": rule, "mode": mode, "exclude_outside": outside}
        assert_op_matches_onnxruntime("Resize", arrays, antialias=1, **attributes)
