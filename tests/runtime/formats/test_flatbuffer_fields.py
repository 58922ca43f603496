"""Whatever the TFLite, MindSpore Lite and MegEngine readers see is used, refused, or listed here with a reason.

An attribute counts as used if the op's function takes it and reads it, or takes the whole node and names the attribute
in code that it can reach. Inputs beyond a function's parameters are refused by the op table.
"""

import dis
import inspect
from collections import defaultdict
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType
from unittest.mock import Mock

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as litert

from runtime.errors import RunError
from runtime.formats.mge.ops import OPS as MGE_OPS
from runtime.formats.mge.params import PARAMS
from runtime.formats.ms.attributes import FIELDS
from runtime.formats.ms.ops import OPS as MS_OPS
from runtime.formats.tflite import options, schema
from runtime.formats.tflite.ops import OPS as TFLITE_OPS
from runtime.load import load
from samples.make.ms.writer import Net
from tests.runtime.formats.ms.running import computed

REPEATS = "It repeats what the shapes, the types or the number of operands say."
NEVER_READ = "The engine's inference kernel never reads it."
BY_READER = "The reader acts on it, or refuses the op."
TRAINING = "It matters only in training."
WIDE_SUMS = "It asks for float32 sums of float16 values, which opscope always uses."

# By `OP.attribute`, or by the attribute alone where that holds for every op.
NOT_IN_THE_OP = {
    "tflite": {
        REPEATS: """depth_multiplier in_data_type out_data_type idx_out_type num_splits values_count num
            diagonal_recurrent_tensors""",
        BY_READER: "output_type out_type container shared_name",
        "It only asks the engine to check the indices.": "validate_indices",
        "It names the op that the subgraph defines.": "STABLEHLO_COMPOSITE.name STABLEHLO_COMPOSITE.version",
    },
    "ms": {
        REPEATS: """output_dim in_channel out_channel kernel_size has_bias input_size hidden_size num_directions
            GRU.bidirectional output_num src_t element_dtype shape_type""",
        NEVER_READ: """BatchNorm.format BiasAdd.format DetectionPostProcess.format out_quantized Conv2DFusion.mode
            Conv2dTransposeFusion.mode Conv2dTransposeFusion.pad elementwise_affine channel_shared d_type largest
            extrapolation_value exclude_outside nearest_mode summarize""",
        BY_READER: """AvgPoolFusion.format MaxPoolFusion.format Conv2DFusion.format Conv2dTransposeFusion.format
            DepthToSpace.format SpaceToDepth.format Resize.format QuantDTypeCast.axis""",
        TRAINING: "is_training keep_prob FusedBatchNorm.mode momentum dropout",
        "It matters only with `activation_channel`, which is refused.": "prefer_axis DynamicQuant.transpose",
    },
    "mge": {
        REPEATS: "param_dim ndim normalized_size input_size InstanceNorm.group GroupLocal.sparse",
        NEVER_READ: "BatchNorm.scale BatchNorm.bias",
        BY_READER: """dtype scale zero_point fwd_mode training dropout attn_prob out_prob MatrixMul.format
            BatchedMatrixMul.format GroupNorm.format InstanceNorm.format ROIAlign.format GroupLocal.format
            CorrelationForward.format""",
        TRAINING: "avg_factor seed",
        WIDE_SUMS: "compute_mode Convolution3D.data_type Convolution3DBackwardData.data_type",
        "It only says whether the caller keeps the second output.": "need_weights",
    },
}
UNREAD_INPUTS = {
    "_handle": "The reader has followed the handle to its variable.",
    "_slots": "The op reads them from the node, by slot.",
    "_state": "The op reads it from the node, by slot.",
    "others": "They only order the ops, or are what AssertEqual checks.",
    "shown": "They are what a failed Assert would print.",
    "after": "They only order the ops.",
    "element_shape": REPEATS,
    "grad_scale": TRAINING,
    "dtype": "TypeCvt takes it only so that an op without one is refused. Its output tensor holds the same type.",
}
UNREAD_TFLITE_FIELDS = {
    "Model": {"metadataBuffer"},  # an older list of metadata
    "SubGraph": {"debugMetadataIndex"},
    "Tensor": {"variantTensors"},  # the element types of a list; ops on lists are refused
    # FlexBuffers is the only format, and variables are marked on the tensors too.
    "Operator": {"customOptionsFormat", "mutatingVariableInputs", "debugMetadataIndex"},
    "QuantizationParameters": {"min", "max"},  # the range that the scale was worked out from
    "StableHLOCompositeOptions": {"compositeAttributes", "compositeAttributesFormat"},  # only for delegates
}
# The ops of each TFLite option table whose name is not that of its one op.
OPS_OF_OPTIONS = {
    "Pool2D": "AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D",
    "L2Norm": "L2_NORMALIZATION",
    "Reducer": "SUM MEAN REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "Conv3D": "CONV_3D CONV_3D_TRANSPOSE",
}


def function_of(ops, op_type):
    function = inspect.getclosurevars(ops.find(op_type)).nonlocals["function"]
    return function.func if isinstance(function, partial) else function


def loaded_names(function):
    loads = [each.argval for each in dis.get_instructions(function) if "LOAD_" in each.opname]
    return {name for each in loads for name in (each if isinstance(each, tuple) else [each])}


def reachable_strings(thing, namespace, seen):
    if id(thing) in seen:
        return set()
    seen.add(id(thing))
    if isinstance(thing, FunctionType) and thing.__module__.startswith("runtime.formats"):
        return reachable_strings(thing.__code__, thing.__globals__, seen)
    if isinstance(thing, CodeType):
        parts = [*thing.co_consts, *(namespace.get(name) for name in thing.co_names)]
    else:
        parts = thing if isinstance(thing, tuple) else ()
    found = {thing} if isinstance(thing, str) else set()
    return found.union(*(reachable_strings(part, namespace, seen) for part in parts))


def used_attributes(function):
    parameters = inspect.signature(function).parameters
    used = {name for name, each in parameters.items() if each.kind is each.KEYWORD_ONLY} & loaded_names(function)
    return used | reachable_strings(function, {}, set()) if "node" in used else used


def tflite_option_tables():
    """LiteRT's name of each table that a supported op takes, with opscope's schema and the ops."""
    by_name = {name.replace("_", ""): [name] for name in TFLITE_OPS}
    for union, schemas in ((litert.BuiltinOptions, options.OPTIONS), (litert.BuiltinOptions2, options.OPTIONS_2)):
        for table, tag in vars(union).items():
            name = table.removesuffix("Options")
            if ops := OPS_OF_OPTIONS.get(name, "").split() or by_name.get(name.upper()):
                yield table, schemas.get(tag), ops


def attributes_by_op(format):
    if format == "tflite":
        return {op: set(table.fields) for _, table, ops in tflite_option_tables() if table for op in ops}
    if format == "ms":
        return {op: set(FIELDS.get(op, ())) for op in MS_OPS}
    found = defaultdict(set)  # The file, and not the op type, says which param a MegEngine op has.
    for path in Path(__file__).parent.glob("mge/models/*.mge"):
        for op in load(path).ops:
            found[op.type] |= set(op.attrs)
    return {op: names for op, names in found.items() if MGE_OPS.find(op)}


TABLES = {"tflite": TFLITE_OPS, "ms": MS_OPS, "mge": MGE_OPS}


@pytest.mark.parametrize("format", TABLES)
def test_every_attribute_is_used_or_listed(format):
    listed = {name for names in NOT_IN_THE_OP[format].values() for name in names.split()}
    unused = [
        (f"{op}.{name}", name)
        for op, names in attributes_by_op(format).items()
        for name in names - used_attributes(function_of(TABLES[format], op))
    ]
    assert [spellings[0] for spellings in unused if listed.isdisjoint(spellings)] == []
    assert listed - {spelling for spellings in unused for spelling in spellings} == set()


@pytest.mark.parametrize("format", TABLES)
def test_every_input_is_read_or_listed(format):
    functions = [function_of(TABLES[format], op) for op in TABLES[format]]
    unread = {name for each in functions for name in set(inspect.signature(each).parameters) - loaded_names(each)}
    assert unread - set(UNREAD_INPUTS) == set()


def litert_slots(table):
    """The slot of each field, as LiteRT's own writer fills it."""
    slots = {}
    for name in vars(getattr(litert, f"{table}T")()):
        builder = Mock()
        getattr(litert, f"{table}Add{name[0].upper()}{name[1:]}")(builder, 0)
        slots[name] = builder.method_calls[0].args[0]
    return slots


def test_every_field_of_litert_s_schema_is_read_or_listed():
    tables = {name: table for name, table, _ in tflite_option_tables()} | {
        "Model": schema.MODEL,
        "SubGraph": schema.SUBGRAPH,
        "Tensor": schema.TENSOR,
        "Operator": schema.OPERATOR,
        "OperatorCode": schema.CODE,
        "Buffer": schema.BUFFER,
        "ExternalBuffer": schema.EXTERNAL_BUFFER,
        "QuantizationParameters": schema.QUANTIZATION,
        "BlockwiseQuantization": schema.BLOCKWISE,
        "SparsityParameters": schema.SPARSITY,
        "DimensionMetadata": schema.LEVEL,
        "SignatureDef": schema.SIGNATURE,
    }
    for name, table in tables.items():
        unread = {field for field, slot in litert_slots(name).items() if not table or slot not in table.slots}
        assert unread == UNREAD_TFLITE_FIELDS.get(name, set()), name


def test_no_field_of_a_megengine_param_is_skipped():
    assert [tag for tag, table in PARAMS.items() if table.slots != set(range(len(table.slots)))] == []


def test_an_attribute_from_a_newer_converter_is_refused():
    net = Net()
    result = net.op("Elu", net.input("x", net.random(3)), alpha=1.0)
    net.nodes[0][2][1][1] = np.float32(2)
    with pytest.raises(RunError, match=r"does not know \(field 1\)"):
        computed(net, result)
