"""Which fields of MNN's tables point to something, which is all that copying them needs. See `flat_copy`."""

from runtime.formats.flat_copy import Catalogue
from runtime.formats.mnn.schema.names import PARAMETER_KINDS

# Tables that hold only scalars, by the number of their fields.
_SCALARS_ONLY = {
    1: "Axis ELU FmhaV2Param FmhcaParam PadParam Range Relu Size SliceTf Transpose",
    2: """BatchMatMulParam CastParam CropAndResize CumSum DepthSpaceParam Flatten OneHotParam PackParam Relu6 Resize
        ReverseSequenceParam Selu TensorConvertInfo""",
    3: "BinaryOp ExpandDims GatherV2 LSTMBlockCell StftParam TopKV2",
    4: "ArgMax Gather GridSample ShapeParam",
    5: "LRN RandomUniform",
    7: "RoiParameters",
    8: "StridedSliceParam",
    10: "DetectionOutput",
    14: "Interp",
}

_GRAPH = {
    "Net": "bizCode:text extraTensorDescribe:[TensorDescribe] extraInfo:ExtraInfo oplists:[Op] outputName:texts - "
    "sourceType tensorName:texts tensorNumber usage",
    "ExtraInfo": "buffer:1 name:text version:text",
    "Op": "inputIndexes:4 main_type main:Parameter name:text outputIndexes:4 type - externalPath:text",
    "Input": "dims:4 dtype dformat",
    "Blob": "dims:4 dataFormat dataType uint8s:1 int8s:1 int32s:4 int64s:8 float32s:4 strings:texts external:8",
    "TensorDescribe": "blob:Blob index name:text regions:[Region] quantInfo:TensorQuantInfo",
    "TensorQuantInfo": "scale zero min max type",
    "Region": "src:View dst:View size:4 origin",
    "View": "- stride:4",
    "LoopParam": "- outputIndexes:4 inputIndexes:4 extraTensorInfos:[TensorDescribe] - - commands:[RegionCommand] "
    "initCommand:[RegionCommand]",
    "RegionCommand": "op:Op steps:4 size:4 indexes:4 view:[View] - iterIndexes:4",
    "Extra": "type:text engine:text info:1 attr:[Attribute] -",
    "Plugin": "type:text attr:[Attribute]",
    "Attribute": "s:text - - key:text - - tensor:Blob list:ListValue func:NamedAttrList",
    "ListValue": "s:texts i:4 f:4 b:1 type:4",
    "NamedAttrList": "name:text attr:[Attribute]",
}
_WITH_WEIGHTS = {
    "BatchNorm": "- slopeData:4 meanData:4 varData:4 biasData:4 Adata:4 Bdata:4 -",
    "Convolution2D": "common:Convolution2DCommon weight:4 bias:4 quanParameter:IDSTQuan "
    "symmetricQuan:QuantizedFloatParam sparseParameter:SparseCommon external:8",
    "Convolution2DCommon": "-*10 outputCount -*3 pads:4 outPads:4 -",
    "Convolution3D": "common:Convolution3DCommon weight:4 bias:4 external:8",
    "Convolution3DCommon": "dilates:4 strides:4 kernels:4 pads:4 - - outputCount -*3 outPads:4 -",
    "EltwiseInt8": "- inputQuan0:QuantizedFloatParam inputQuan1:QuantizedFloatParam outputQuan:QuantizedFloatParam",
    "FusedLinearParam": "convs:[Convolution2D] - - ln:LayerNorm -",
    "GroupNorm": "- - gamma:4 beta:4 - - external:8",
    "IDSTQuan": "buffer:1 alpha:4 -*11 index:4 alphaFp16:2 scaleStorage",
    "InnerProduct": "-*3 weight:4 bias:4 - - quanParameter:IDSTQuan",
    "LayerNorm": "axis:4 - gamma:4 beta:4 - external:8 -",
    "LSTM": "-*3 weightI:Blob weightH:Blob bias:Blob weightIQ:Blob weightIA:Blob -",
    "MatMul": "-*3 weight:4 bias:4",
    "Normalize": "-*3 scale:4",
    "PRelu": "- slope:4",
    "QuantizedFloatParam": "weight:1 bias:4 scale:4 tensorScale:4 -*6 winogradAttr:4 - floatzeros:4",
    "RNNParam": "-*4 " + " ".join(f"weights{number}:Blob" for number in range(10)),
    "RoPEParam": "-*4 q_norm:LayerNorm k_norm:LayerNorm",
    "Scale": "- scaleData:4 biasData:4 external:8",
    "SparseCommon": "- args:[Attribute]",
}
_WITH_LISTS = {
    "AttentionParam": "- kv_shared_layer:text - - mhq_quant:[TensorQuantInfo] - -",
    "Crop": "- offset:4",
    "DetectionPostProcessParam": "-*7 centerSizeEncoding:4",
    "Eltwise": "- coeff:4",
    "MomentsParam": "dim:4 - -",
    "Permute": "dims:4",
    "Pool": "-*11 pads:4 -",
    "Pool3D": "strides:4 kernels:4 pads:4 -*3",
    "PriorBox": "minSizes:4 maxSizes:4 aspectRatios:4 variances:4 -*7",
    "ReductionParam": "- dim:4 -*3",
    "Reshape": "dims:4 -",
    "Slice": "- slicePoints:4 -",
    "SpaceBatch": "blockShape:Blob padding:Blob",
    "SqueezeParam": "squeezeDims:4",
    "TensorArray": "- - element_shape:4 -*4",
    "UnaryOp": "- - tableInt8:1",
}

TABLES = Catalogue(
    {
        **{kind: f"-*{count}" for count, kinds in _SCALARS_ONLY.items() for kind in kinds.split()},
        **_GRAPH,
        **_WITH_WEIGHTS,
        **_WITH_LISTS,
    },
    {"Parameter": PARAMETER_KINDS},
)
