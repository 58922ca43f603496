"""Every field of every op's table is read by the reader or the op, or is listed here with why it has no effect.

The small nets of the other tests are loaded and run while every look at a field is noted.
"""

import ast
import inspect
from dataclasses import replace
from fnmatch import fnmatch

import pytest

from runtime.execute import run
from runtime.formats.mnn import reader
from runtime.formats.mnn.ops import OPS
from runtime.formats.mnn.schema.fields import OrderedSchema
from runtime.formats.mnn.schema.parameters import PARAMETERS
from runtime.load import load
from runtime.value import Value
from tests.oracles import mnn as engine
from tests.runtime.formats.mnn import (
    test_arithmetic,
    test_definitions,
    test_images,
    test_language_models,
    test_movement,
    test_sequences,
    test_weights,
)
from tests.runtime.formats.mnn.nets import op as one_op

# Patterns of `op type.field`, by the reason.
NO_EFFECT = {
    "It names a type, which the operands decide.": """
        *.T *.Tdim *.Tperm *.dType *.Index Cast.srcT Pack.dataType Pooling.dataType *Int8*.outputDataType
    """,
    "It repeats a size or a layout that the tensors have.": """
        *.inputCount *.channels *.weightSize PReLU.slopeCount LSTM.outputCount RNN.outputCount *GRU.numUnits
        RoPE.*num_head RoPE.axis ConvertTensor.source TensorArray*.dynamic_size TensorArray*.*element_shape*
    """,
    "It only chooses a kernel, or how that kernel rounds.": """
        *.sparseParameter *.winogradAttr *.method *.nbits Attention.mhq_quant Convolution.scale[IO]*
    """,
    "MNN's CPU backend never reads it.": """
        *.[AB]data *.useInt32 *.clippingThreshold *.weightI[AQ] LSTM.quantScale RNN.quantScale MatMul.weight MatMul.bias
        InnerProduct.axis InnerProduct.biasTerm InnerProduct.transpose Reduction.coeff Stft.n_fft Stft.hop_length
        TopKV2.sorted GroupNorm.axis DetectionOutput.backgroundLable DetectionOutput.codeType DetectionOutput.nmsTopK
        DetectionOutput.shareLocation DetectionOutput.varianceEncodedTarget
    """,
    "The table is shared, and MNN reads this field only for other op types.": """
        Conv*.outPads Depthwise*.outPads *2[IC]*.group *2[IC]*.out* *2[IC]*.relu* Dilation2D.bias Dilation2D.outPads
        Dilation2D.relu* *ConvInt8.floatzeros *ConvInt8.tensorScale Int8ToFloat.clamp* *To*.outputZeroPoint
        EltwiseInt8.bias EltwiseInt8.clamp* EltwiseInt8.*[zZ]ero* EltwiseInt8.scale EltwiseInt8.weight
        ROIPooling.aligned ROIPooling.poolType ROIPooling.samplingRatio Scatter*.activationType
        TensorArray*.axis TensorArray*.keepdims TensorArray*.new_axis
        Raster.[bfs] Raster.tensor *.engine *.info *.vector Raster.type Where.type
        *Batch*ND.data* *Batch*ND.dims *Batch*ND.external *Batch*ND.strings *Batch*ND.*[0-9]s
    """,
    "It is used, but not by name in a run of these nets. The tests of the reader and of static models cover it.": """
        Attention.kv_cache Attention.layer_index If.*_graph While.*_graph Const.int64s Const.uint8s
        Interp.*Offset Interp.depthScale Interp.outputDepth UnaryOp.tableInt8
    """,
    "It seeds MNN's own generator, and a note says that opscope's random numbers differ.": "Random*.seed*",
    "An op that needs it is refused.": "Const.strings *GRU.[fb]w*",
}


class Watched(dict):
    """Notes the keys that are asked for by name. Copying the whole dict notes nothing."""

    def __init__(self, contents, op_type, used):
        super().__init__({key: watched(value, op_type, used) for key, value in contents.items()})
        self.note = lambda key: used.add(f"{op_type}.{key}")

    def __getitem__(self, key):
        self.note(key)
        return super().__getitem__(key)

    def get(self, key, *default):
        self.note(key)
        return super().get(key, *default)

    def pop(self, key, *default):
        self.note(key)
        return super().pop(key, *default)


def watched(value, op_type, used):
    if isinstance(value, dict):
        return Watched(value, op_type, used)
    return tuple(watched(each, op_type, used) for each in value) if type(value) is tuple else value


def function_of(op_type):
    return inspect.getclosurevars(OPS.find(op_type)).nonlocals["function"]


def used_parameters(op_type):
    (definition,) = ast.parse(inspect.getsource(function_of(op_type))).body
    return {node.id for statement in definition.body for node in ast.walk(statement) if isinstance(node, ast.Name)}


def with_watchers(op, used):
    def run_watched(node):
        return op.run(replace(node, weights=Watched(node.weights, op.type, used)))

    return replace(op, attrs=Watched(op.attrs, op.type, used), run=op.run and run_watched)


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    """The fields that the files have, those that were used, and the kinds of table that occurred."""
    modules = (test_arithmetic, test_images, test_movement, test_sequences, test_weights)
    nets = [net for module in modules for net in module.NETS.values()]
    nets += (net for net, _ in test_definitions.CASES.values())
    nets += [test_language_models.attention(), one_op("RandomUniform", [2], RandomUniform={})]
    folder = tmp_path_factory.mktemp("fields")
    paths = engine.perform([net.conversion(folder / f"{number}.mnn") for number, net in enumerate(nets)])
    seen, used, kinds, by_reader = set(), set(), set(), set()
    parameters, read = reader.parameters, OrderedSchema.read

    def noting_parameters(op):
        def noting_read(schema, table):
            seen.update(f"{op['type']}.{name}" for name in (*schema.fields, *schema.skipped))
            return read(schema, table)

        kinds.add(op["main_type"])
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(OrderedSchema, "read", noting_read)
            return Watched(parameters(op), op["type"], by_reader)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reader, "parameters", noting_parameters)
        models = [load(path) for path in paths]
    weights = set()
    for net, model in zip(nets, models, strict=True):
        for op in (op for op in model.ops if op.run):
            weights.update(f"{op.type}.{role}" for role in op.weights)
            keywords = inspect.getfullargspec(function_of(op.type)).kwonlyargs
            used.update(f"{op.type}.{name}" for name in keywords)
        model = replace(model, ops=tuple(with_watchers(op, used) for op in model.ops))
        run(model, {model.find_tensor(name): Value.of(array) for name, array in net.inputs.items()})
    return seen | weights, used | (by_reader - weights), kinds  # Taking a weight out of its table is not yet a use.


def excused(field):
    return [pattern for patterns in NO_EFFECT.values() for pattern in patterns.split() if fnmatch(field, pattern)]


def test_every_field_is_used_or_has_no_effect(audit):
    seen, used, _ = audit
    assert sorted(field for field in seen - used if not excused(field)) == []


def test_every_excuse_is_needed(audit):
    seen, used, _ = audit
    needed = {pattern for field in seen - used for pattern in excused(field)}
    assert {pattern for patterns in NO_EFFECT.values() for pattern in patterns.split()} == needed


def test_every_kind_of_table_is_audited(audit):
    """A Plugin never runs. The other two cannot be written as these nets are, and are tested apart."""
    with_fields = {kind for kind, schema in PARAMETERS.items() if schema.fields}
    assert with_fields - audit[2] == {"Plugin", "LoopParam", "FusedLinearParam"}


@pytest.mark.parametrize("op_type", list(OPS))
def test_every_input_and_attribute_that_an_op_takes_is_used(op_type):
    """A name that begins with an underscore is the handle of a TensorArray, or contents that are replaced whole."""
    names = {name for name in inspect.signature(function_of(op_type)).parameters if not name.startswith("_")}
    assert names <= used_parameters(op_type)
