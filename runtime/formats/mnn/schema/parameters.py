"""Every parameter table that is read, by its name in the union."""

from runtime.formats import flat
from runtime.formats.mnn.schema import names
from runtime.formats.mnn.schema.fields import (
    BYTES,
    FALSE,
    FLOAT,
    FLOAT_TYPE,
    FLOATS,
    FORMAT,
    INT,
    INT_MINUS_ONE,
    INTS,
    TEXT,
    TEXTS,
    TRUE,
    TYPE,
    in_order,
    number,
    table,
    tables,
    word,
)
from runtime.formats.mnn.schema.layers import LAYERS
from runtime.formats.mnn.schema.net import ATTRIBUTE, BLOB, LOOP

_POOL_TYPES = "MAXPOOL AVEPOOL"
_PAD_TYPE = word("CAFFE VALID SAME")
_ALIASES = tables(in_order(data=TEXTS))
_COORDINATES = word(
    "NotSet AlignCorners HalfPixels PytorchHalfPixels Asymmetric TensorflowHalfPixels TensorflowCropAndResize"
)

_GRU_WEIGHTS = [
    way + part
    for way in ("fw", "bw")
    for part in ("GateWeight", "GateBias", "CandidateWeight", "CandidateBias", "RecurrentBias")
]

_ARITHMETIC = {
    "ArgMax": in_order(outMaxVal=INT, topK=INT, axis=INT, softmaxThreshold=INT),
    "AttentionParam": in_order(
        kv_cache=TRUE,
        kv_shared_layer=TEXT,
        layer_index=INT_MINUS_ONE,
        kv_shared_layer_index=INT_MINUS_ONE,
        mhq_quant=None,
        output_c4=FALSE,
        attnScale=FLOAT,
    ),
    "BatchMatMulParam": in_order(adjX=FALSE, adjY=FALSE),
    "BinaryOp": in_order(
        opType=word(names.BINARY_KINDS, kind=flat.I32), T=None, activationType=word("NONE RELU", kind=flat.I32)
    ),
    "CastParam": in_order(srcT=TYPE, dstT=TYPE),
    "CumSum": in_order(exclusive=FALSE, reverse=FALSE),
    "Eltwise": in_order(type=word("PROD SUM MAXIMUM SUB"), coeff=FLOATS),
    "ELU": in_order(alpha=FLOAT),
    "FmhaV2Param": in_order(heads=INT),
    "FmhcaParam": in_order(heads=INT),
    "LRN": in_order(
        regionType=word("ACROSS_CHANNELS WITHIN_CHANNEL", kind=flat.I32),
        localSize=INT,
        alpha=FLOAT,
        beta=FLOAT,
        bias=number(flat.F32, 1),
    ),
    "LSTMBlockCell": in_order(cell_clip=number(flat.F32, 3), forget_bias=number(flat.F32, 1), use_peephole=FALSE),
    "MomentsParam": in_order(dim=INTS, keepDims=TRUE, dType=None),
    "RandomUniform": in_order(seed=INT, seed2=INT, type=FLOAT_TYPE, low=FLOAT, high=number(flat.F32, 1)),
    "ReductionParam": in_order(
        operation=word("SUM ASUM SUMSQ MEAN MAXIMUM MINIMUM PROD ANY ALL"),
        dim=INTS,
        coeff=None,
        keepDims=FALSE,
        dType=None,
    ),
    "Relu": in_order(slope=FLOAT),
    "Relu6": in_order(minValue=FLOAT, maxValue=number(flat.F32, 6)),
    "RNNParam": in_order(
        numUnits=INT,
        isBidirectionalRNN=FALSE,
        linearBeforeReset=FALSE,
        keepAllOutputs=FALSE,
        **dict.fromkeys(_GRU_WEIGHTS),
    ),
    "Selu": in_order(scale=FLOAT, alpha=FLOAT),
    "StftParam": in_order(n_fft=INT, hop_length=INT, abs=TRUE),
    "TopKV2": in_order(T=None, sorted=FALSE, largest=TRUE),
    "UnaryOp": in_order(opType=word(names.UNARY_KINDS, kind=flat.I32), T=None, tableInt8=BYTES),
}

_MOVEMENT = {
    "Axis": in_order(axis=INT),
    "Crop": in_order(axis=number(flat.I32, 2), offset=INTS),
    "DepthSpaceParam": in_order(blockSize=INT, mode=word("DCR CRD")),
    "ExpandDims": in_order(T=None, Tdim=None, axis=INT),
    "Flatten": in_order(axis=INT, endAxis=INT),
    "Gather": in_order(Tindices=None, Tparams=None, validateIndices=None, axis=None),
    "GatherV2": in_order(Taxis=None, Tindices=None, Tparams=None),
    "OneHotParam": in_order(dType=FLOAT_TYPE, axis=INT_MINUS_ONE),
    "PackParam": in_order(dataType=None, axis=INT),
    "PadParam": in_order(mode=word("CONSTANT REFLECT SYMMETRIC EDGE")),
    "Permute": in_order(dims=INTS),
    "Reshape": in_order(dims=INTS, dimType=FORMAT),
    "ReverseSequenceParam": in_order(batchDim=INT, seqDim=INT),
    "ShapeParam": in_order(hasStart=FALSE, start=INT, hasEnd=FALSE, end=INT),
    "Slice": in_order(axis=INT, slicePoints=INTS, sourceType=word(names.SOURCES)),
    "SpaceBatch": in_order(blockShape=table(BLOB), padding=table(BLOB)),
    "SqueezeParam": in_order(squeezeDims=INTS),
    "StridedSliceParam": in_order(
        Index=None,
        T=None,
        beginMask=INT,
        endMask=INT,
        ellipsisMask=INT,
        newAxisMask=INT,
        shrinkAxisMask=INT,
        fromType=word("TENSORFLOW ONNX", kind=flat.I32),
    ),
    "TensorConvertInfo": in_order(source=FORMAT, dest=FORMAT),
}

_IMAGES = {
    "CropAndResize": in_order(extrapolationValue=FLOAT, method=word("BILINEAR NEAREST")),
    "DetectionOutput": in_order(
        classCount=INT,
        nmsThresholdold=FLOAT,
        nmsTopK=INT,
        keepTopK=INT,
        confidenceThreshold=FLOAT,
        shareLocation=INT,
        backgroundLable=INT,
        varianceEncodedTarget=INT,
        codeType=INT,
        objectnessScore=number(flat.F32, 0.01),
    ),
    "DetectionPostProcessParam": in_order(
        maxDetections=INT,
        maxClassesPerDetection=INT,
        detectionsPerClass=INT,
        nmsScoreThreshold=FLOAT,
        iouThreshold=FLOAT,
        numClasses=INT,
        useRegularNMS=FALSE,
        centerSizeEncoding=FLOATS,
    ),
    "GridSample": in_order(
        mode=word("BILINEAR NEAREST"),
        paddingMode=word("ZEROS CLAMP REFLECTION CUBE"),
        alignCorners=FALSE,
        backward=FALSE,
    ),
    "Interp": in_order(
        widthScale=FLOAT,
        heightScale=FLOAT,
        outputWidth=INT,
        outputHeight=INT,
        resizeType=INT,
        alignCorners=FALSE,
        halfPixelCenters=FALSE,
        widthOffset=FLOAT,
        heightOffset=FLOAT,
        cubicCoeffA=number(flat.F32, -0.75),
        ctm=_COORDINATES,
        depthScale=FLOAT,
        outputDepth=INT,
        depthOffset=FLOAT,
    ),
    "Pool": in_order(
        padX=INT,
        padY=INT,
        isGlobal=FALSE,
        kernelX=INT,
        kernelY=INT,
        strideX=INT,
        strideY=INT,
        type=word(_POOL_TYPES),
        padType=_PAD_TYPE,
        dataType=None,
        ceilModel=TRUE,
        pads=INTS,
        countType=word("DEFAULT INCLUDE_PADDING EXCLUDE_PADDING"),
    ),
    "Pool3D": in_order(
        strides=INTS, kernels=INTS, pads=INTS, type=word(_POOL_TYPES), padType=_PAD_TYPE, isGlobal=FALSE
    ),
    "PriorBox": in_order(
        minSizes=FLOATS,
        maxSizes=FLOATS,
        aspectRatios=FLOATS,
        variances=FLOATS,
        flip=FALSE,
        clip=FALSE,
        imageWidth=INT,
        imageHeight=INT,
        stepWidth=INT,
        stepHeight=INT,
        offset=FLOAT,
    ),
    "Resize": in_order(xScale=FLOAT, yScale=FLOAT),
    "RoiParameters": in_order(
        pooledWidth=INT,
        pooledHeight=INT,
        spatialScale=FLOAT,
        samplingRatio=INT_MINUS_ONE,
        aligned=FALSE,
        poolType=word(_POOL_TYPES, 1),
        outputGrad=FALSE,
    ),
}

_STRUCTURE = {
    "Extra": in_order(type=TEXT, engine=TEXT, info=None, attr=tables(ATTRIBUTE), vector=None),
    "IfParam": in_order(then_graph=TEXT, else_graph=TEXT, aliases_inputs=_ALIASES, aliases_outputs=_ALIASES),
    "Input": in_order(dims=INTS, dtype=FLOAT_TYPE, dformat=word(names.FORMATS, 2)),
    "LoopParam": LOOP,
    "Plugin": in_order(type=TEXT, attr=tables(ATTRIBUTE)),
    "TensorArray": in_order(
        dynamic_size=FALSE,
        identical_element_shapes=FALSE,
        element_shape=INTS,
        T=FLOAT_TYPE,
        axis=INT,
        keepdims=TRUE,
        new_axis=FALSE,
    ),
    "WhileParam": in_order(
        cond_graph=TEXT, body_graph=TEXT, aliases_inputs=_ALIASES, aliases_outputs=TEXTS, aliases_updates=_ALIASES
    ),
}

# These hold at most a type, which the operands give too.
_TYPES_ONLY = {
    **dict.fromkeys(("NONE", "Fill", "Rank", "NonMaxSuppressionV2"), in_order()),
    "Range": in_order(Tidx=None),
    "Size": in_order(outputDataType=None),
    "SliceTf": in_order(T=None),
    "Transpose": in_order(Tperm=None),
}

PARAMETERS = LAYERS | _TYPES_ONLY | _ARITHMETIC | _MOVEMENT | _IMAGES | _STRUCTURE
