"""Blocks for a model whose file names no modules, derived from the shape of its graph."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from itertools import chain, groupby, pairwise

from runtime.graph.constants import constant_tensors
from runtime.graph.shapes import infer
from runtime.model import Model, Op
from runtime.patterns import Scope, common_scope
from runtime.value import Layout, Value

_FEWEST_OPS = 40  # a smaller graph reads well as a flat list
_SMALLEST_BLOCK = 3
_LONGEST_PATTERN = 24  # in segments
_MOST_OPS_TO_INFER = 5_000  # a larger graph is grouped by its patterns alone, so that it opens at once
_MOST_READERS = 8  # a tensor that more ops read, such as a mask, does not tie their blocks together
_TRIAL_SIZE = 256

Segment = list[Op]  # a stretch of the execution order that one tensor enters and one leaves


def derive_blocks(model: Model) -> tuple[Scope, ...]:
    """A scope for each op, such as `stage2.block3`. It depends on the file alone, and not on the inputs.

    A stage works at one resolution. A block is one repeat of a pattern, or what lies between such repeats.
    """
    constant = constant_tensors(model)
    ops = [op for op in model.ops_of(model.entry) if not op.declares and not constant.issuperset(op.writes)]
    scopes: dict[int, Scope] = {}
    if len(ops) >= _FEWEST_OPS:
        stages = _stages(model, list(_segments(model, ops, len(ops), max(_FEWEST_OPS, len(ops) // 6))))
        for number, stage in enumerate(stages, 1):
            outer = (f"stage{number}",) if len(stages) > 1 else ()
            scopes.update((op.index, outer) for segment in stage for op in segment)
            blocks = [block for block in _blocks(stage) if len(block) >= _SMALLEST_BLOCK]
            for position, block in enumerate(blocks if len(blocks) > 1 else (), 1):
                scopes.update((op.index, (*outer, f"block{position}")) for op in block)
        for op in reversed(list(model.ops_of(model.entry))):
            if op.index not in scopes and constant.issuperset(op.writes):
                readers = (reader for tensor in op.writes for reader in model.readers.get(tensor, ()))
                scopes[op.index] = common_scope(scopes.get(reader, ()) for reader in readers)
    return tuple(scopes.get(op.index, ()) for op in model.ops)


def _segments(model: Model, ops: Segment, reach: int, longest: int) -> Iterator[Segment]:
    """Cut after each op that every path to the last op goes through, ignoring edges that span more than `reach` ops.

    Long skip connections, as in a U-Net, leave a segment over the `longest`. It is cut again with a shorter reach.
    """
    import networkx as nx

    position = {op.index: at for at, op in enumerate(ops)}
    start = -1
    flow: nx.DiGraph[int] = nx.DiGraph()
    for at, op in enumerate(ops):
        producers = (
            model.producer.get(tensor, -1) for tensor in op.reads if len(model.readers[tensor]) <= _MOST_READERS
        )
        sources = [position[index] for index in producers if index in position and at - position[index] <= reach]
        # A side input, such as a cache, joins the flow where it is first read.
        flow.add_edges_from((source, at) for source in sources or [at - 1])
    dominator = nx.immediate_dominators(flow, start)
    cuts = [len(ops) - 1]
    while cuts[-1] != start:
        cuts.append(dominator[cuts[-1]])
    for first, last in pairwise(reversed(cuts)):
        segment = ops[first + 1 : last + 1]
        if len(segment) > longest:
            yield from _segments(model, segment, min(reach, len(segment)) * 2 // 3, longest)
        else:
            yield segment


def _stages(model: Model, segments: list[Segment]) -> list[list[Segment]]:
    """A new stage begins where the height and width change, unless the stage before it would be tiny."""
    sizes = _resolutions(model) if len(model.ops) <= _MOST_OPS_TO_INFER else {}
    stages: list[list[Segment]] = []
    for _, run in groupby(segments, lambda segment: sizes.get(next(iter(segment[-1].writes), -1))):
        group = list(run)
        if stages and min(sum(map(len, each)) for each in (stages[-1], group)) <= _SMALLEST_BLOCK:
            stages[-1] += group
        else:
            stages.append(group)
    return stages


def _resolutions(model: Model) -> dict[int, tuple[int | None, ...]]:
    """The height and width of each feature map, with free dimensions at one trial size."""
    inputs = [model.tensors[index] for index in model.inputs]
    if not any(len(tensor.shape or ()) == 4 for tensor in inputs):
        return {}
    given = {
        tensor.index: Value(
            tuple(size or (_TRIAL_SIZE if axis else 1) for axis, size in enumerate(tensor.shape)), tensor.dtype
        )
        for tensor in inputs
        if tensor.shape is not None and tensor.dtype is not None
    }
    return {
        index: found.shape[1:3] if (found.layout or model.layout) is Layout.NHWC else found.shape[2:]
        for index, found in infer(model, given).tensors.items()
        if found.shape is not None and len(found.shape) == 4
    }


def _blocks(segments: list[Segment]) -> Iterator[Segment]:
    numbers: dict[Hashable, int] = {}
    kinds = [numbers.setdefault(tuple((op.type, op.variant) for op in each), len(numbers)) for each in segments]
    loose: list[Segment] = []
    at = 0
    while at < len(segments):
        length, count = _repeat_at(kinds, segments, at)
        if count < 2:
            loose.append(segments[at])
            at += 1
            continue
        yield from _merged(loose)
        loose = []
        for _ in range(count):
            yield list(chain.from_iterable(segments[at : at + length]))
            at += length
    yield from _merged(loose)


def _repeat_at(kinds: list[int], segments: list[Segment], at: int) -> tuple[int, int]:
    """The length and count of the pattern whose repeats cover the most segments from here."""
    best = (1, 1)
    for length in range(1, min(_LONGEST_PATTERN, (len(kinds) - at) // 2) + 1):
        if kinds[at] != kinds[at + length] or sum(map(len, segments[at : at + length])) < _SMALLEST_BLOCK:
            continue
        pattern, count = kinds[at : at + length], 1
        while kinds[at + count * length : at + (count + 1) * length] == pattern:
            count += 1
        if count > 1 and length * count > math.prod(best) + length // 2:
            best = (length, count)
    return best


def _merged(segments: list[Segment]) -> Iterator[Segment]:
    """Group the segments that repeat nothing. A large one is a block, and neighbouring small ones form one block."""
    for large, run in groupby(segments, lambda segment: len(segment) > 2 * _SMALLEST_BLOCK):
        if large:
            yield from run
        else:
            yield list(chain.from_iterable(run))
