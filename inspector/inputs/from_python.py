"""The arguments of the Python interface as input options."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from inspector.inputs.feed import InputOptions
from runtime.errors import UsageError
from runtime.value import Array
from samples import located

Arrays: TypeAlias = Mapping[str, Any]  # NumPy arrays, PyTorch tensors or nested lists, by input
Inputs: TypeAlias = Arrays | Sequence[Arrays] | str | Path | None


def input_options(
    inputs: Inputs,
    *,
    shapes: Mapping[str, Sequence[int]] | None = None,
    seed: int = 0,
    carry: Mapping[str, str] | str | None = None,
    prompt: str | None = None,
    generate: int = 0,
) -> InputOptions:
    sources: tuple[str, ...] = ()
    arrays = dataset = None
    if isinstance(inputs, str | Path):
        sources = (located(str(inputs)),)
    elif isinstance(inputs, Sequence):
        dataset = list(map(_copied, inputs))
    elif inputs is not None:
        arrays = _copied(inputs)
    return InputOptions(
        sources=sources,
        shapes=tuple(f"{name}={list(shape)}" for name, shape in (shapes or {}).items()),
        seed=seed,
        arrays=arrays,
        dataset=dataset,
        carry=(carry,) if isinstance(carry, str) else tuple(map("=".join, (carry or {}).items())),
        prompt=prompt,
        generate=generate,
    )


def _copied(arrays: object) -> dict[str, Array]:
    if not isinstance(arrays, Mapping):
        raise UsageError(f"Give the inputs by name, as in {{'image': array}}, and not as {type(arrays).__name__}.")
    return {name: _as_array(each) for name, each in arrays.items()}


def _as_array(contents: Any) -> Array:
    if hasattr(contents, "detach"):  # A PyTorch tensor may need a gradient, lie on a GPU, or be bfloat16.
        contents = (contents.float() if "bfloat16" in str(contents.dtype) else contents).numpy(force=True)
    return np.array(contents)
