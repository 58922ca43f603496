"""The tables that hold a graph together, and those that several kinds of op share."""

from runtime.formats import flat
from runtime.formats.mnn.schema import names
from runtime.formats.mnn.schema.fields import (
    FALSE,
    FLOAT,
    FLOAT_TYPE,
    FLOATS,
    FORMAT,
    INT,
    INT_MINUS_ONE,
    INTS,
    LONGS,
    TEXT,
    TEXTS,
    TRUE,
    TYPE,
    WEIGHTS,
    bulk,
    in_order,
    number,
    table,
    tables,
    word,
)

BLOB = in_order(
    dims=INTS,
    dataFormat=FORMAT,
    dataType=FLOAT_TYPE,
    uint8s=bulk("u1"),
    int8s=bulk("i1"),
    int32s=bulk("<i4"),
    int64s=bulk("<i8"),
    float32s=WEIGHTS,
    strings=None,
    external=LONGS,
)
ATTRIBUTE = in_order(
    s=TEXT, i=INT, b=FALSE, key=TEXT, type=None, f=FLOAT, tensor=None, list=table(in_order(s=TEXTS, i=INTS, f=FLOATS))
)
QUANT_INFO = in_order(scale=FLOAT, zero=FLOAT, min=number(flat.F32, -128), max=number(flat.F32, 127), type=TYPE)

VIEW = in_order(offset=INT, stride=INTS)
REGION = in_order(src=table(VIEW), dst=table(VIEW), size=INTS, origin=INT)
DESCRIPTION = in_order(blob=table(BLOB), index=INT, name=None, regions=tables(REGION), quantInfo=table(QUANT_INFO))

OP = in_order(
    inputIndexes=INTS,
    main_type=word(names.PARAMETER_KINDS, kind=flat.U8),
    main=flat.child,
    name=TEXT,
    outputIndexes=INTS,
    type=word(names.OP_TYPES, kind=flat.I32),
    defaultDimentionFormat=word(names.FORMATS, 1),
    externalPath=TEXT,
)

_COMMAND = in_order(
    op=table(OP), steps=INTS, size=INTS, indexes=INTS, view=tables(VIEW), fuse=INT_MINUS_ONE, iterIndexes=INTS
)
LOOP = in_order(
    tensorNumber=INT,
    outputIndexes=INTS,
    inputIndexes=INTS,
    extraTensorInfos=tables(DESCRIPTION),
    parallel=TRUE,
    loopNumber=INT,
    commands=tables(_COMMAND),
    initCommand=tables(_COMMAND),
)

_SUBGRAPH = in_order(
    name=TEXT, inputs=INTS, outputs=INTS, tensors=TEXTS, nodes=tables(OP), extraTensorDescribe=tables(DESCRIPTION)
)
NET = in_order(
    bizCode=TEXT,
    extraTensorDescribe=tables(DESCRIPTION),
    extraInfo=table(in_order(buffer=None, name=None, version=TEXT)),
    oplists=tables(OP),
    outputName=TEXTS,
    preferForwardType=None,
    sourceType=word(names.SOURCES),
    tensorName=TEXTS,
    tensorNumber=INT,
    usage=word("INFERENCE TRAIN INFERENCE_STATIC"),
    subgraphs=tables(_SUBGRAPH),
)
