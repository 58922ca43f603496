"""Whether onnxruntime sums uint8 × int8 products exactly on this CPU. As a script, it exits with 1 if it does not.

On x86 without VNNI, it adds pairs of products in 16 bits, which saturate.
"""

import sys

import numpy as np

from tests.oracles.onnx import make_model, node, run_onnxruntime


def sums_are_exact():
    inputs, weights = {"x": np.full((2, 64), 255, np.uint8)}, {"w": np.full((64, 16), 127, np.int8)}
    model = make_model([node("MatMulInteger", "x w", "y")], inputs, ["y"], weights)
    return bool((run_onnxruntime(model, inputs)["y"] == 64 * 255 * 127).all())


if __name__ == "__main__":
    sys.exit(not sums_are_exact())
