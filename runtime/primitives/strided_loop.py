"""A loop of commands, each of which computes one strided block of flat memory from others. Tensors go by number."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeAlias

import numpy as np

from runtime.errors import Unsupported
from runtime.limits import MAX_ITERATIONS
from runtime.primitives import strided
from runtime.primitives.core import Kind, checked_size, derive, recording
from runtime.value import Array, Shape, Value

Memory: TypeAlias = Mapping[int, Array]


@dataclass(frozen=True, slots=True)
class MovingBlock:
    """A block whose offset is `step` times the iteration, or `step` times an index from the tensor `chooser`."""

    tensor: int
    offset: int
    step: int
    chooser: int | None
    size: Shape
    strides: Shape


@dataclass(frozen=True, slots=True)
class LoopCommand:
    target: MovingBlock
    sources: Sequence[MovingBlock]
    compute: Callable[..., Value]  # of the sources' blocks, with the iterations as their first axis
    combine: np.ufunc | None  # with what the target holds; without it, the result replaces that


@dataclass(frozen=True, slots=True)
class Loop:
    first: Sequence[LoopCommand]  # run once, beforehand
    body: Sequence[LoopCommand]
    iterations: int
    given: Mapping[int, Value]
    zeroed: Mapping[int, Value]  # the shapes and types of the results and the scratch space
    in_place: Sequence[tuple[int, int]]  # a given tensor, and the result that starts as it and then stands for it


def results(loop: Loop, numbers: Sequence[int], flops: int) -> list[Value]:
    memory, operands = cache(partial(_run, loop)), list(loop.given.values())

    def result(number: int, flops: int) -> Value:
        like = loop.zeroed[number]
        return derive(
            "loop",
            Kind.OTHER,
            operands,
            like.shape,
            like.dtype,
            lambda: memory()[number].reshape(like.shape),
            flops=flops,
        )

    return [result(number, 0 if place else flops) for place, number in enumerate(numbers)]


def _run(loop: Loop) -> Memory:
    memory = {number: np.zeros(checked_size(like.shape), like.dtype) for number, like in loop.zeroed.items()}
    memory |= {number: value.array.ravel() for number, value in loop.given.items()}
    for source, target in loop.in_place:
        memory[source] = memory[target] = loop.given[source].array.flatten()
    with recording():  # the commands' own primitives are no part of the op's account
        for command in loop.first:
            _apply(memory, command, np.zeros(1, np.int64))
        for iterations in _batches(loop, memory) if loop.iterations else ():
            for command in loop.body:
                _apply(memory, command, iterations)
    return memory


def _batches(loop: Loop, memory: Memory) -> Array:
    """A row for each set of iterations that can run at once: all of them, if none reads what another wrote."""
    checked_size((loop.iterations,))
    command, *others = loop.body
    if not others and all(memory[block.tensor] is not memory[command.target.tensor] for block in command.sources):
        return np.arange(loop.iterations)[None]
    if loop.iterations > MAX_ITERATIONS:
        raise Unsupported(f"the loop has over {MAX_ITERATIONS:,} iterations")
    return np.arange(loop.iterations)[:, None]


def _apply(memory: Memory, command: LoopCommand, iterations: Array) -> None:
    if any(0 in block.size for block in (command.target, *command.sources)):
        return

    def blocks(block: MovingBlock, flat: Array) -> tuple[Array, Array]:
        counts = iterations if block.chooser is None else memory[block.chooser][iterations].astype(np.int64)
        return strided.blocks(flat, block.offset + counts * block.step, block.size, block.strides)

    sources = (blocks(block, memory[block.tensor]) for block in command.sources)
    result = command.compute(*(Value.of(view[rows]) for view, rows in sources)).array
    target = memory[command.target.tensor]
    if command.combine is None:
        view, rows = blocks(command.target, target)
        view[rows] = result
    else:  # blocks may overlap, and each must count
        view, rows = blocks(command.target, np.arange(target.size))
        command.combine.at(target, view[rows], result)
