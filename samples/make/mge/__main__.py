"""Write each case as NAME.VARIANT.mge, with its inputs and the engine's outputs in NAME.npz.

Another --seed draws other shapes and attributes; tests/runtime/formats/mge/test_ops.py says how to check those.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

import megengine as mge
import numpy as np

from . import arithmetic, layers, moving, sample  # noqa: F401
from .case import CASES, Case, RandomInputs

ROOT = Path(__file__).parents[3]

# Without no_change_graph, the dumper rewrites the newer ops in terms of older ones.
PLAIN = {"optimize_for_inference": False, "no_change_graph": True}
FUSED = {"enable_fuse_conv_bias_nonlinearity": True}
VARIANTS: dict[str, dict[str, Any]] = {
    "v2": {**PLAIN, "keep_var_name": 1},
    "v1": {**PLAIN, "dump_format": "FBS"},
    "default": {},
    "fused": {**FUSED, "enable_fuse_conv_bias_with_z": True},
    "half": {**FUSED, "enable_io16xc32": True},
    **{layout: {**FUSED, f"enable_{layout}": True} for layout in ("nchw4", "nchw44", "nchw44_dot", "nchw88")},
}


def write(name: str, case: Case, seed: int, folder: Path) -> None:
    rehearsal = RandomInputs(seed)
    output_names = [output for output, _ in case.play(rehearsal)]
    inputs = {f"x{number}": tensor.numpy() for number, tensor in enumerate(rehearsal.inputs)}

    def forward(*traced: Any) -> list[Any]:
        return [tensor for _, tensor in case.play(RandomInputs(seed, traced))]

    traced = mge.jit.trace(forward, symbolic=False, capture_as_const=True)
    traced(*rehearsal.inputs)
    results = []
    for variant in case.variants:
        path = folder / f"{name}.{variant}.mge"
        with path.open("wb") as file:
            traced.dump(file, arg_names=list(inputs), output_names=output_names, **VARIANTS[variant])
        results.append(mge.cgtools.GraphInference(str(path)).run(inp_dict=inputs))
        for output, array in results[0].items():
            np.testing.assert_allclose(results[-1][output], array, rtol=1e-4, atol=1e-5, err_msg=f"{path}: {output}")
    assert list(results[0]) == output_names, "two outputs were merged into one var"
    np.savez(folder / f"{name}.npz", **inputs, **results[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="without any: all of them, and the other files")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, default=ROOT / "tests/runtime/formats/mge/models")
    args = parser.parse_args()
    mge.random.seed(0)  # attention ops store the global seed
    args.folder.mkdir(parents=True, exist_ok=True)
    for name in args.cases or CASES:
        write(name, CASES[name], args.seed, args.folder)
    if not args.cases and not args.seed:
        sample.write_containers(args.folder.with_name("containers"))
        sample.write_sample(ROOT / "samples")


if __name__ == "__main__":
    main()
