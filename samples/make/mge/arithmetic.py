"""Elementwise modes, casts and reductions."""

from __future__ import annotations

import megengine as mge
import megengine.functional as F
import numpy as np
from megengine.core.tensor import dtype

from .case import Outputs, RandomInputs, case, floats, ints, named, op

ANYWHERE = """
    RELU ABS CEIL COS EXP EXPM1 FLOOR NEGATE SIGMOID SIN TANH FAST_TANH ROUND ERF ERFC H_SWISH SILU GELU SINH COSH
    ASINH TAN SOFTPLUS RELU6 HSIGMOID LOGSIGMOID SQUARE SIGN
"""
FRACTIONS = "ACOS ASIN LOG LOG1P ERFINV ERFCINV ATANH SQRT"
PAIRS = """
    ADD FLOOR_DIV MAX MIN MOD MUL SUB SWITCH_GT0 TRUE_DIV LOG_SUM_EXP LT LEQ EQ FUSE_ADD_RELU FUSE_ADD_SIGMOID
    FUSE_ADD_TANH ATAN2 FUSE_ADD_H_SWISH PRELU ABS_GRAD SIGMOID_GRAD TANH_GRAD FAST_TANH_GRAD H_SWISH_GRAD SILU_GRAD
    GELU_GRAD ASINH_GRAD SOFTPLUS_GRAD RELU6_GRAD HSIGMOID_GRAD
"""
TRIPLES = "COND_LEQ_MOV COND_LT_MOV FUSE_MUL_ADD3 CLIP PRELU_GRAD"


@case("v1")
def elemwise(rng: RandomInputs) -> Outputs:
    edges = floats([-3, -2.5, -0.5, 0, 0.5, 1.5, 3, 6, 7])
    x = rng.input(np.stack([edges, rng.floats(9, low=-4, high=4)]))
    y = rng.input(np.where(edges == 1.5, edges, rng.floats(9, low=-3, high=3)))
    z = rng.input(rng.floats(2, 9, low=-2, high=5))
    fraction = rng.input(rng.floats(rng.size(3, 6), low=0.01, high=0.99))
    above_one = fraction + 1
    i, j = rng.input(rng.ints(2, 5, low=-50, high=50)), rng.input(ints([-7, -2, 1, 3, 9]))
    shifts = F.abs(j)
    groups = [
        (ANYWHERE, "", [x]),
        (FRACTIONS, "", [fraction]),
        ("ACOSH", "", [above_one]),
        (PAIRS, "", [x, y]),
        ("POW ATANH_GRAD", "", [fraction, above_one]),
        ("ACOSH_GRAD", "", [above_one, fraction]),
        (TRIPLES, "", [x, y, z]),
        ("FUSE_MUL_ADD4", "", [x, y, z, y]),
        ("FLOOR_DIV MOD MAX LT", "int_", [i, j]),
        ("SHL SHR", "", [i, shifts]),
        ("RMULH", "", [i * 40_000_000, j * 200_000_000]),
        ("AND OR XOR", "", [x > 0, y > 0]),
        ("NOT", "", [x > 0]),
    ]
    for modes, prefix, inputs in groups:
        for mode in modes.split():
            yield prefix + mode, op("Elemwise", *inputs, mode=mode)
    for mode in ("EQ", "NEQ", "LT", "LEQ"):
        yield f"bool_{mode}", op("ElemwiseMultiType", x, y, mode=mode, dtype="bool")
    yield "ISNAN", F.isnan(F.log(x))
    yield "ISINF", F.isinf(F.log(x))


@case("v2", "default")
def casts(rng: RandomInputs) -> Outputs:
    x = rng.input(np.concatenate([floats([-2.5, -0.25, 0, 0.25, 0.75, 100]), rng.floats(6, low=-9, high=9)]))
    for name in ("int32", "int8", "bool", "float16"):
        yield name, x.astype(name)
    pixels, factor = rng.input(rng.ints(2, 3, low=0, high=255).astype("u1")), rng.weight(1, 3)
    shorts = pixels.astype("int16")
    mixed = {"UINT8xF32xF32xF32": pixels, "INT16xF32xF32xF32": shorts}
    for name, source in mixed.items():
        yield name, op("ElemwiseMultiType", source, factor, -factor, mode=f"FUSE_MUL_ADD3_{name}", dtype="float32")
    yield "INT16xF32xF32", op("ElemwiseMultiType", shorts, factor, mode="MUL_INT16xF32xF32", dtype="float32")
    yield "where", F.where(x > 0, x, x * 3)
    yield "power", F.abs(x) ** 1.5
    yield "fake_quant", op("FakeQuant", x, mge.tensor([0.5]), mge.tensor([3.0]), qmin=0, qmax=15)
    yield "tqt", op("TQT", x, mge.tensor([-1.0]), qmin=-8, qmax=7)
    yield "lsq", op("LSQ", x, mge.tensor([0.5]), mge.tensor([3.0]), mge.tensor([1.0]), qmin=0, qmax=15)


@case("v1")
def quantized_elemwise(rng: RandomInputs) -> Outputs:
    """Results are left as integers, so that the test allows one step."""
    x = rng.input(rng.floats(2, 7, low=-3, high=3))
    a, b = x.astype(dtype.qint8(0.021)), rng.input(rng.floats(7, low=0.3, high=2)).astype(dtype.qint8(0.017))
    unsigned = x.astype(dtype.quint8(0.03, 120))
    yield "qint8", a
    yield "quint8", unsigned
    yield "qint32", a.astype(dtype.qint32(0.0007))
    yield "signed", unsigned.astype(dtype.qint8(0.05))
    yield "real", unsigned.astype("float32")
    result = dtype.qint8(0.031)
    for mode in ["QRELU", "QABS", "QSIGMOID", "QEXP", "QTANH", "QFAST_TANH", "QNEGATE", "QERF", "QH_SWISH"]:
        yield mode, op("ElemwiseMultiType", a, mode=mode, dtype=result)
    for mode in ["QADD", "QMUL", "QMIN", "QSUB", "QTRUE_DIV", "QFUSE_ADD_RELU", "QFUSE_ADD_H_SWISH", "QLT"]:
        yield mode, op("ElemwiseMultiType", a, b, mode=mode, dtype=result)
    yield "QFUSE_MUL_ADD3", op("ElemwiseMultiType", a, b, a, mode="QFUSE_MUL_ADD3", dtype=result)
    yield "unsigned_add", op("ElemwiseMultiType", unsigned, unsigned, mode="QADD", dtype=dtype.quint8(0.07, 100))
    for mode in ("max", "mean"):
        yield mode, op("Reduce", a, mode=mode, axis=1)
    yield "padded", op("Padding", a, front_offset_dim1=2, padding_val=5.0)


@case("v1")
def reductions(rng: RandomInputs) -> Outputs:
    shape = rng.sizes(2, 4, 3)
    x = rng.input(rng.floats(*shape))
    ties = rng.input(rng.ints(3, rng.size(5, 8), low=-2, high=2).astype("float32"))
    for mode in ("sum", "sum_sqr", "product", "min", "max", "mean"):
        yield mode, op("Reduce", x, mode=mode, axis=rng.size(0, 2))
    yield "total", x.sum()
    yield "to_shape", op("Reduce", x, mge.tensor([1, shape[1], 1], dtype="int32"), mode="sum")
    yield "int_mean", op("Reduce", (x * 50).astype("int32"), mode="mean", axis=1)
    yield "variance", F.var(x, axis=(0, 2))
    yield "argmax", F.argmax(ties, 1)
    yield "argmin", F.argmin(ties, 0)
    for exclusive, reverse in ((False, False), (True, False), (True, True)):
        yield f"cumsum_{exclusive}_{reverse}", op("Cumsum", x, axis=1, exclusive=exclusive, reverse=reverse)
    for largest in (False, True):
        yield from named((f"sorted_{largest}", f"order_{largest}"), F.sort(ties, descending=largest))
        yield from named((f"top_{largest}", f"top_at_{largest}"), F.topk(ties, 3, descending=largest))
        yield f"kth_{largest}", op("TopK", ties, mge.tensor([-2 if largest else 2], dtype="int32"), mode="kth_only")[0]
    yield "softmax", F.softmax(x, 1)
    yield "log_softmax", F.logsoftmax(x, -1)
