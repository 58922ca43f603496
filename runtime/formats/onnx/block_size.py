"""How many channels make a block in the com.microsoft.nchwc ops of a file.

The file does not say. onnxruntime takes the number from the processor that it runs on: 16 with AVX-512 and on Arm,
and 8 on other x86 processors. So it is read off the shapes, and failing that, off the weights.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from runtime.errors import OpscopeError
from runtime.formats.onnx.ops.nchwc import DOMAIN
from runtime.model import Op, Tensor
from runtime.value import Array
from runtime.weight import Weight

BLOCK_SIZE_KEY = "nchwc_block_size"  # a metadata entry that settles it
_DECISIVE = 5  # standard deviations of the evidence that weights without any structure give


def with_block_size(
    ops: Sequence[Op], tensors: Sequence[Tensor], metadata: Mapping[str, str]
) -> tuple[tuple[Op, ...], list[str]]:
    """The ops, with a `block_size` on those that need one, and what the user should know about it."""
    if not any(op.variant == DOMAIN for op in ops):
        return tuple(ops), []
    stated = {"8": 8, "16": 16}.get(metadata.get(BLOCK_SIZE_KEY, ""))
    found = stated or next(_from_shapes(ops, tensors), None) or _from_weights(ops, tensors)
    size = found or 16
    notes = [
        f"onnxruntime saved this file for a processor that works on blocks of {size} channels, and it is wrong on any "
        "other. Between ReorderInput and ReorderOutput, a tensor's elements are in that blocked order."
        if found
        else "Values may be wrong: this file is for a processor that works on blocks of either 8 or 16 channels, and "
        "neither its shapes nor its weights show which. opscope assumes 16, as with AVX-512. To avoid the doubt, save "
        f"the model at onnxruntime's level ORT_ENABLE_EXTENDED, or give it the metadata entry {BLOCK_SIZE_KEY}."
    ]
    sized = (replace(op, attrs={**op.attrs, "block_size": size}) if op.variant == DOMAIN else op for op in ops)
    return tuple(sized), notes


def _stored(op: Op, tensors: Sequence[Tensor]) -> Weight | None:
    """The filter of a Conv, or the shape of a Reshape."""
    index = op.inputs[1] if len(op.inputs) > 1 else None
    return None if index is None else tensors[index].data


def _filter(op: Op, tensors: Sequence[Tensor]) -> Weight | None:
    weight = _stored(op, tensors) if (op.variant, op.type) == (DOMAIN, "Conv") else None
    return weight if weight and len(weight.shape) == 4 and all(weight.shape) else None


def _from_shapes(ops: Sequence[Op], tensors: Sequence[Tensor]) -> Iterator[int]:
    blocked: set[int] = set()
    for op in ops:
        reads_blocks = not blocked.isdisjoint(op.reads[:1])
        if op.type != "ReorderOutput" and (reads_blocks or op.variant == DOMAIN):
            blocked.update(op.writes)
        if weight := _filter(op, tensors):
            filters, depth = weight.shape[:2]
            if filters % 16 or (reads_blocks and depth > 1 and depth % 16):
                yield 8
            elif depth >= 8 and not reads_blocks:
                yield 16
        elif op.type == "Reshape" and reads_blocks and (shape := _stored(op, tensors)) and shape.shape == (5,):
            with suppress(OpscopeError):  # it exposes the blocks as a last axis, so that another op can broadcast
                yield from {8, 16} & {shape.array()[-1].item()}
    if not any(_filter(op, tensors) for op in ops):
        yield 8  # pooling gives the same results with either


def _from_weights(ops: Sequence[Op], tensors: Sequence[Tensor]) -> int | None:
    """Trained filters differ in magnitude, and padding filters are zero. The wrong block size mixes them up."""
    evidence = variance = 0.0
    for weight in filter(None, (_filter(op, tensors) for op in ops)):
        with suppress(OpscopeError), np.errstate(all="ignore"):  # the op reports a missing weight when it runs
            magnitudes = np.abs(weight.array().astype(np.float32))
            difference = _spread(magnitudes, 16) - _spread(magnitudes, 8)
            if math.isfinite(difference):
                evidence, variance = evidence + difference, variance + 4 * len(magnitudes)
        if abs(evidence) > _DECISIVE * math.sqrt(variance):
            return 16 if evidence > 0 else 8
    return None


def _spread(magnitudes: Array, block: int) -> float:
    """The chi-squared statistic of the filters' mean magnitudes."""
    means = magnitudes.reshape(len(magnitudes) // block, -1, block).mean(1, dtype=np.float64)
    return float(magnitudes.size * means.var() / magnitudes.var(dtype=np.float64))
