"""A full-int8 file declares its tensors float. The engine picks the commands that run in int8, and casts between."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from runtime.plan.draft import Draft
from runtime.plan.plan import Command
from runtime.value import Quantization, Value, is_float

_KEEPS_GRID = {"Raster", "ReLU", "ReLU6", "Pooling", "Interp", "CropAndResize", "ROIPooling"}
_ALWAYS = {"ConvInt8", "DepthwiseConvInt8", "Softmax", "LayerNorm", "BinaryOp", "Scale", "Interp", "PReLU"}
_PROPAGATION_ROUNDS = 3


def insert_casts(draft: Draft) -> None:
    grids = {tensor.index: tensor.quant for tensor in draft.model.tensors if tensor.quant and not tensor.embedded}
    if not grids:
        return
    floats = {index for index, value in draft.values.items() if is_float(value.dtype)}
    _propagate(draft, grids, floats)
    in_int8: set[int] = set()
    casts: dict[int, int] = {}
    commands: list[Command] = []
    for command in draft.commands:
        quantised = bool(command.outputs) and command.outputs[0] in grids and _runs_in_int8(draft, command, grids)
        in_int8.update(command.outputs if quantised else ())
        crossing = [index for index in command.inputs if index in floats and (index in in_int8) != quantised]
        for index in crossing:
            if index not in casts:
                kind, value = "FloatToInt8" if quantised else "Int8ToFloat", draft.values[index].without_data()
                casts[index] = draft.add(f"{draft.name(index)}#{'int8' if quantised else 'float'}", value)
                in_int8.update([casts[index]] if quantised else ())
                commands.append(Command(command.op, kind, (index,), (casts[index],), (), None, command.graph))
        commands.append(_reading(command, {index: casts[index] for index in crossing}))
    draft.commands = commands
    for index in in_int8 & draft.values.keys():
        draft.values[index] = Value(draft.values[index].shape, np.dtype(np.int8), None, draft.values[index].layout)


def _reading(command: Command, instead: Mapping[int, int]) -> Command:
    raster = command.raster
    if raster:
        regions = (replace(region, origin=instead.get(region.origin, region.origin)) for region in raster.regions)
        raster = replace(raster, regions=tuple(regions))
    return replace(command, inputs=tuple(instead.get(index, index) for index in command.inputs), raster=raster)


def _propagate(draft: Draft, grids: dict[int, Quantization], floats: set[int]) -> None:
    """A tensor without a grid takes its neighbour's, across commands that keep the range."""
    forward: dict[int, set[int]] = defaultdict(set)
    backward: dict[int, set[int]] = defaultdict(set)
    for command in draft.commands:
        if command.type in _KEEPS_GRID:
            inputs, outputs = (
                [index for index in side if index in floats] for side in (command.inputs, command.outputs)
            )
            for links, givers, takers in ((forward, inputs, outputs), (backward, outputs, inputs)):
                if len(givers) == 1 and (bare := set(takers) - grids.keys()):
                    links[givers[0]] |= bare
    starts = []
    for links, opposite in ((forward, backward), (backward, forward)):
        for index in (index for several in opposite.values() if len(several) > 1 for index in several):
            links.pop(index, None)
        starts.append(sorted(links.keys() - set().union(*links.values())))

    def spread(links: Mapping[int, set[int]], roots: list[int]) -> bool:
        changed, pending, seen = False, [root for root in roots if root in grids], set(roots)
        for giver in pending:
            for taker in links.get(giver, set()) - seen:
                changed |= grids.get(taker) is not grids[giver]
                grids[taker] = grids[giver]
                seen.add(taker)
                pending.append(taker)
        return changed

    for _ in range(_PROPAGATION_ROUNDS):
        if not (spread(forward, starts[0]) or spread(backward, starts[1])):
            break


def _runs_in_int8(draft: Draft, command: Command, grids: Mapping[int, Quantization]) -> bool:
    if not all(index in grids for index in command.inputs):
        return False
    op, result = draft.model.ops[command.op], grids[command.outputs[0]]
    sources = [grids[index] for index in command.inputs]
    match command.type:
        case "Convolution" | "ConvolutionDepthwise":
            weight = draft.model.tensors[op.weights["weight"]].data if "weight" in op.weights else None
            return weight is not None and bool(weight.encoding)
        case "Raster" | "Pooling":
            return all(each.scale == result.scale and each.zero_point == result.zero_point for each in sources)
        case "ReLU":
            return sources[0] is result and not op.attrs.get("slope")
        case "UnaryOp":
            return op.variant in ("NEG", "ABS", "SIGN") or "tableInt8" in (*op.attrs, *op.weights)
    return command.type in _ALWAYS
