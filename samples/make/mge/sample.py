"""The sample for the picker, and small files that show each container."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import megengine as mge
import megengine.functional as F
import megengine.module as M
import numpy as np

from .case import RandomInputs, Tensor, floats


def traced(forward: Any, *inputs: Any) -> Any:
    function = mge.jit.trace(forward, symbolic=True, capture_as_const=True)
    function(*map(mge.tensor, inputs))
    return function


def write_sample(folder: Path) -> None:
    """A residual block with random weights, packed for an ARM CPU."""
    rng = RandomInputs(0)
    net = M.Sequential()
    net.stem = M.Conv2d(3, 8, 3, 2, 1)
    net.depthwise = M.Conv2d(8, 8, 3, 1, 1, groups=8)
    net.pointwise = M.Conv2d(8, 8, 1)
    net.head = M.Conv2d(8, 12, 1)
    rng.module(net)

    def forward(image: Tensor) -> Tensor:
        stem = F.relu(net.stem(image))
        block = F.relu(net.pointwise(F.hswish(net.depthwise(stem))) + stem)
        return F.sigmoid(net.head(F.max_pool2d(block, 2)) * 0.2)

    rows, columns = np.mgrid[-1:1:32j, -1:1:32j]
    image = floats([[np.hypot(rows, columns) < 0.6, (rows + 1) / 2, np.abs(columns) < 0.2]])
    options = {"enable_nchw44": True, "enable_fuse_conv_bias_nonlinearity": True, "dump_format": "FBS"}
    with (folder / "packed.mge").open("wb") as file:
        traced(forward, image).dump(file, arg_names=["image"], output_names=["heat"], **options)
    np.savez(folder / "packed.input.npz", image=image)


def write_containers(folder: Path) -> None:
    """`shifted` needs both inputs, and `scaled` only x."""

    def forward(x: Tensor, shift: Tensor) -> tuple[Tensor, Tensor]:
        scaled = x * mge.tensor([2.0, 3.0, 4.0])
        return scaled, F.topk(scaled, 2)[0] + shift

    folder.mkdir(exist_ok=True)
    x, shift = floats([[1, 2, 3]]), floats([10, 20])
    with tempfile.TemporaryDirectory() as scratch:
        for name, array in (("x", x), ("other", -x), ("shift", shift)):
            np.save(f"{scratch}/{name}.npy", array)
        cases = [f"x:{scratch}/{name}.npy;shift:{scratch}/shift.npy" for name in ("x", "other")]
        dumps: dict[str, dict[str, Any]] = {
            "v1": {"dump_format": "FBS"},
            "v2": {},
            "asserting": {"input_data": cases[:1]},
            "two_tests": {"input_data": cases, "no_assert": True, "dump_format": "FBS"},
        }
        for name, options in dumps.items():
            with (folder / f"{name}.mge").open("wb") as file:
                names = {"arg_names": ["x", "shift"], "output_names": ["scaled", "shifted"]}
                traced(forward, x, shift).dump(file, **names, **options)
    net = RandomInputs(0).module(M.Conv2d(4, 4, 3))
    with (folder / "gpu_images.mge").open("wb") as file:
        traced(lambda image: net(image), np.zeros((1, 4, 5, 5), "float32")).dump(file, enable_hwcd4=True)
