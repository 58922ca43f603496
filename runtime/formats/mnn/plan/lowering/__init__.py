"""How MNN 3.6.1 turns a file's ops into commands, for its Module API on a CPU."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby

from runtime.call import guarded
from runtime.errors import NotKnownYet, RunError
from runtime.formats.mnn.plan.lowering import compute, indexing, int8, moves, recurrent, slices, windows
from runtime.formats.mnn.plan.lowering.builder import Builder, Lowering
from runtime.formats.mnn.plan.lowering.constants import SPLITS_MODULE, fold_constants, shape_inputs
from runtime.formats.mnn.plan.paths import with_paths
from runtime.model import Op, Usage
from runtime.plan.draft import Draft, Section
from runtime.plan.plain import rasters_of

LOWERINGS: dict[str, Lowering] = {
    kind: lowering
    for family in (moves, slices, windows, compute, indexing, recurrent)
    for kind, lowering in family.LOWERINGS.items()
}

# The engine expands these in ways that are not followed here. Any other op without a lowering is one command.
_EXPANDED = {
    *("RNN", "LSTMBlockCell", "Convolution3D", "ConvTranspose3D", "Col2Im", "Dilation2D", "Normalize"),
    *("CosineSimilarity", "SpatialProduct", "Det", "EyeLike", "PoolGrad", "Conv2DBackPropFilter"),
    *("SpaceToBatchND", "BatchToSpaceND", "ReverseSequence", "FusedLinear", "GatedRMSNorm"),
}
# These are followed from the engine's source, but were never compared with what it runs.
_UNCHECKED = {
    *("InnerProduct", "ConvInt8", "DepthwiseConvInt8", "Int8ToFloat", "FloatToInt8"),
    *("QuantizedConcat", "QuantizedReshape"),
}


def lower(draft: Draft, sections: Sequence[Section]) -> None:
    draft.engine, draft.choose_paths = "MNN", with_paths
    static = draft.model.metadata.get("usage") == "INFERENCE_STATIC"  # it was lowered when it was saved
    for section in sections:
        running = section.ops if static else fold_constants(draft, section)
        read = {index for op in section.ops for index in op.reads}
        draft.mark(section.outputs, Usage.OUTPUT)
        draft.mark((index for op in running for index in op.writes if index not in read), Usage.OUTPUT)
        builder = Builder(draft, section.graph)
        for op in running:
            builder.begin(op)
            _lower_op(builder, op, static)
            for index in op.writes:
                if draft.usage.get(index) in (Usage.OUTPUT, Usage.TRAINABLE):
                    builder.settle(index, "It is needed because an output must have memory of its own.")
    int8.insert_casts(draft)
    _name_commands(draft, static)


def _lower_op(builder: Builder, op: Op, static: bool) -> None:
    draft = builder.draft
    if not all(index in draft.values for index in (*op.reads, *op.writes)) or not op.supported:
        return _guess(builder, op)
    if any(draft.values[index].size == 0 for index in op.writes) and not op.subgraphs:
        return None
    # The Module API cuts the graph where a shape depends on data, and runs the parts one by one.
    deciding = [index for index in shape_inputs(op) if draft.usage.get(index) is not Usage.CONSTANT]
    if not static and (deciding or op.subgraphs or op.type in SPLITS_MODULE or op.type in _UNCHECKED):
        draft.approximate.add(op.index)
        for index in deciding:
            builder.materialise(index)
    if op.type in _EXPANDED or op.type.startswith("TensorArray"):
        return _guess(builder, op)
    lowering = LOWERINGS.get(op.type, compute.as_it_is) if not static or op.type == "Raster" else compute.as_it_is
    try:
        guarded(op, lambda: lowering(builder, op, *op.reads))
    except (RunError, NotKnownYet):  # in a loop, the shapes can be those of different iterations
        _guess(builder, op)
    for index in op.writes if static else ():
        builder.settle(index, "The file stores this Raster as an op.")
    return None


def _guess(builder: Builder, op: Op) -> None:
    builder.draft.approximate.add(op.index)
    rasters = rasters_of(builder.draft, op)
    for output, raster in rasters.items():
        builder.define(output, raster.regions)
    if not rasters:
        builder.command(op.type, op.reads, op.writes)


def _name_commands(draft: Draft, static: bool) -> None:
    """One that is not the file's op itself is `<op>_raster_<i>` to the engine, whatever its type."""
    commands = draft.commands
    for op, positions in groupby(range(len(commands)), lambda position: commands[position].op):
        owner = draft.model.ops[op].name
        for count, position in enumerate(positions):
            command = commands[position]
            if not command.name:
                stored = static and command.raster is not None
                name = owner if stored else f"{owner}_raster_{count if owner else position}"
                commands[position] = replace(command, name=name)
