"""Parameter tables that carry weights."""

from runtime.formats import flat
from runtime.formats.mnn.schema import names
from runtime.formats.mnn.schema.fields import (
    BYTE,
    FALSE,
    FLOAT,
    FLOATS,
    INT,
    INT_ONE,
    INTS,
    LONGS,
    TYPE,
    WEIGHTS,
    bulk,
    in_order,
    known_table,
    known_tables,
    number,
    word,
)
from runtime.formats.mnn.schema.net import BLOB

_PAD_MODE = word("CAFFE VALID SAME")

_COMMON = in_order(
    padX=INT,
    padY=INT,
    kernelX=INT_ONE,
    kernelY=INT_ONE,
    strideX=INT_ONE,
    strideY=INT_ONE,
    dilateX=INT_ONE,
    dilateY=INT_ONE,
    padMode=_PAD_MODE,
    group=INT_ONE,
    outputCount=INT,
    inputCount=INT,
    relu=FALSE,
    relu6=FALSE,
    pads=INTS,
    outPads=INTS,
    hasOutputShape=FALSE,
)
_COMMON_3D = in_order(
    dilates=INTS,
    strides=INTS,
    kernels=INTS,
    pads=INTS,
    padMode=_PAD_MODE,
    inputCount=INT,
    outputCount=INT,
    relu=FALSE,
    relu6=FALSE,
    group=INT_ONE,
    outPads=INTS,
    hasOutputShape=FALSE,
)
_COMPRESSED = in_order(
    buffer=bulk("u1"),
    alpha=WEIGHTS,
    type=INT,
    useInt32=None,
    quantScale=FLOAT,
    scaleIn=FLOAT,
    scaleOut=FLOAT,
    aMaxOrBits=INT,
    aMin=INT,
    readType=INT,
    has_scaleInt=FALSE,
    shapeInt32=FALSE,
    weightSize=number(flat.U32),
    index=bulk("<u4"),
    alphaFp16=bulk("<f2"),
    scaleStorage=word("FP32 FP16"),
)
_INT8 = in_order(
    weight=bulk("i1"),
    bias=bulk("<i4"),
    scale=WEIGHTS,
    tensorScale=WEIGHTS,
    method=None,
    nbits=number(flat.I32, 8),
    zeroPoint=BYTE,
    outputZeroPoint=BYTE,
    clampMin=number(flat.I8, -128),
    clampMax=number(flat.I8, 127),
    winogradAttr=None,
    outputDataType=word(names.DATA_TYPES, 6, flat.I32),
    floatzeros=FLOATS,
)
_CONVOLUTION = in_order(
    common=known_table(_COMMON),
    weight=WEIGHTS,
    bias=WEIGHTS,
    quanParameter=known_table(_COMPRESSED),
    symmetricQuan=known_table(_INT8),
    sparseParameter=None,
    external=LONGS,
)
LAYER_NORM = in_order(
    axis=INTS, epsilon=FLOAT, gamma=WEIGHTS, beta=WEIGHTS, group=INT_ONE, external=LONGS, useRMSNorm=FALSE
)

LAYERS = {
    "BatchNorm": in_order(
        channels=INT,
        slopeData=WEIGHTS,
        meanData=WEIGHTS,
        varData=WEIGHTS,
        biasData=WEIGHTS,
        Adata=None,
        Bdata=None,
        epsilon=number(flat.F32, 0.001),
    ),
    "Blob": BLOB,
    "Convolution2D": _CONVOLUTION,
    "Convolution3D": in_order(common=known_table(_COMMON_3D), weight=WEIGHTS, bias=WEIGHTS, external=LONGS),
    "EltwiseInt8": in_order(
        type=word("PROD SUM MAXIMUM SUB"),
        inputQuan0=known_table(_INT8),
        inputQuan1=known_table(_INT8),
        outputQuan=known_table(_INT8),
    ),
    "FusedLinearParam": in_order(
        convs=known_tables(_CONVOLUTION), act_silu_mul=FALSE, has_ln=FALSE, ln=known_table(LAYER_NORM), ln_fold=None
    ),
    "GroupNorm": in_order(
        axis=INT, epsilon=FLOAT, gamma=WEIGHTS, beta=WEIGHTS, group=INT_ONE, bSwish=INT, external=LONGS
    ),
    "InnerProduct": in_order(
        outputCount=INT,
        biasTerm=INT,
        weightSize=INT,
        weight=WEIGHTS,
        bias=WEIGHTS,
        axis=INT,
        transpose=FALSE,
        quanParameter=known_table(_COMPRESSED),
    ),
    "LayerNorm": LAYER_NORM,
    "LSTM": in_order(
        outputCount=INT,
        weightSize=INT,
        clippingThreshold=FLOAT,
        weightI=known_table(BLOB),
        weightH=known_table(BLOB),
        bias=known_table(BLOB),
        weightIQ=None,
        weightIA=None,
        quantScale=None,
    ),
    "MatMul": in_order(T=TYPE, transposeA=FALSE, transposeB=FALSE, weight=None, bias=None),
    "Normalize": in_order(acrossSpatial=INT, channelShared=INT, eps=FLOAT, scale=WEIGHTS),
    "PRelu": in_order(slopeCount=INT, slope=WEIGHTS),
    "QuantizedFloatParam": _INT8,
    "RoPEParam": in_order(
        rope_cut_head_dim=INT,
        num_head=INT,
        kv_num_head=INT,
        head_dim=INT,
        q_norm=known_table(LAYER_NORM),
        k_norm=known_table(LAYER_NORM),
    ),
    "Scale": in_order(channels=INT, scaleData=WEIGHTS, biasData=WEIGHTS, external=LONGS),
}
