"""The com.microsoft ops whose weights are quantised by block to a few bits."""

import numpy as np

from runtime.errors import Unsupported
from runtime.formats.onnx.ops.quantization import dequantize_linear
from runtime.formats.onnx.ops.table import OPS
from runtime.formats.options import option
from runtime.primitives import create, move
from runtime.primitives.bits import split_bytes
from runtime.primitives.core import axis_of
from runtime.primitives.elementwise import binary, cast, div, mul, select, sub, unary
from runtime.primitives.index import gather
from runtime.primitives.matmul import matmul
from runtime.primitives.normalize import affine
from runtime.primitives.reduce import reduce
from runtime.primitives.scales import times_scale, to_codes
from runtime.value import Value

INT8_ACTIVATIONS = 4  # the lower levels allow half floats, which onnxruntime's x86 kernels never use

# The values of the sixteen codes of bitsandbytes' FP4, and of the NormalFloat of the QLoRA paper.
_FP4 = [sign * size / 12 for sign in (1, -1) for size in (0, 0.0625, 8, 12, 4, 6, 2, 3)]
_NF4 = [-1, -0.6961928, -0.52507305, -0.3949175, -0.28444138, -0.18477343, -0.09105004, 0]
_NF4 += [0.0795803, 0.1609302, 0.2461123, 0.33791524, 0.44070983, 0.562617, 0.72295684, 1]


@OPS.op("com.microsoft.MatMulNBits")
def mat_mul_n_bits(
    a: Value,
    packed: Value,
    scales: Value,
    zero_points: Value | None = None,
    groups: Value | None = None,
    bias: Value | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    accuracy_level: int = 0,
    bits: int = 4,
    weight_prepacked: int = 0,
) -> Value:
    """`groups` gives each of the K columns its block, where they are not in order."""
    if weight_prepacked:
        raise Unsupported("its weights are rearranged for one GPU kernel; export it without weight_prepacked")
    blocks = -(-K // block_size)
    codes = cast(move.reshape(split_bytes(packed, bits), (N, blocks, block_size)), np.float32)
    steps = move.reshape(scales, (N, blocks))
    offsets = move.reshape(zero_points, (N, -1)) if zero_points else create.full((1, blocks), 1 << bits - 1, np.float32)
    if offsets.dtype == np.uint8:
        offsets = move.slice_axis(split_bytes(offsets, bits), 1, 0, blocks)
    if groups:
        codes = move.slice_axis(move.flatten(codes, 1), 1, 0, K)
        offsets, steps = (gather(each, move.slice_axis(groups, 0, 0, K), 1) for each in (offsets, steps))
    else:
        offsets, steps = (move.unsqueeze(each, [2]) for each in (offsets, steps))
    weights = move.slice_axis(move.flatten(mul(sub(codes, offsets), steps), 1), 1, 0, K)
    x = cast(a, np.float32)
    whole_offsets = zero_points is None or zero_points.dtype == np.uint8
    has_kernel = whole_offsets and not groups and (bits > 2 or 32 <= block_size <= 128)
    if accuracy_level == INT8_ACTIVATIONS and has_kernel:
        x = rounded_to_int8(x, block_size)
    return cast(affine(matmul(x, weights, transpose_b=True), None, bias), a.dtype)


def rounded_to_int8(x: Value, block_size: int) -> Value:
    """Each block of at most 256 along the last axis is rounded to 127 steps on either side of zero."""
    length, block_size = x.shape[-1], min(block_size, 256)
    padded = move.pad(x, [*[(0, 0)] * (x.rank - 1), (0, -length % block_size)])
    blocks = move.reshape(padded, (*x.shape[:-1], padded.shape[-1] // block_size, block_size))
    peaks = reduce("max", unary("abs", blocks), [-1], keep=True)
    steps = mul(blocks, select(binary("equal", peaks, 0), 0, div(127, peaks)))
    rounded = times_scale(to_codes(steps, Value.of(0), np.dtype(np.int8), -127, 127), div(peaks, 127), x.dtype)
    return move.slice_axis(move.reshape(rounded, padded.shape), -1, 0, length)


@OPS.op("com.microsoft.MatMulBnb4", ignoring=("training_mode",))  # it only stops an engine from caching
def mat_mul_bnb4(
    a: Value, packed: Value, peaks: Value, *, K: int, N: int, block_size: int, quant_type: int, transB: int = 1
) -> Value:
    """Blocks run on across rows, and the high half of a byte comes first."""
    codes = move.flip(split_bytes(move.reshape(packed, (-1, 1)), 4), [1])
    codes = move.pad(move.reshape(codes, [-1]), [(0, peaks.size * block_size - codes.size)])
    table = Value.of(option("quant_type", quant_type, {0: _FP4, 1: _NF4}), np.float32)
    blocks = mul(move.reshape(gather(table, cast(codes, np.int32)), (-1, block_size)), move.reshape(peaks, (-1, 1)))
    weights = move.reshape(move.slice_axis(move.reshape(blocks, [-1]), 0, 0, N * K), (N, K))
    return matmul(a, cast(weights, a.dtype), transpose_b=bool(transB))


@OPS.op("com.microsoft.GatherBlockQuantized")
def gather_block_quantized(
    table: Value,
    indices: Value,
    scales: Value,
    zero_points: Value | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Value:
    gathered, quantized = axis_of(gather_axis, table.rank), axis_of(quantize_axis, table.rank)
    if gathered == quantized:
        return gather(_dequantized(table, scales, zero_points, quantized, bits, block_size), indices, gathered)
    rows, row_scales = gather(table, indices, gathered), gather(scales, indices, gathered)
    axis = quantized if quantized < gathered else quantized - table.rank
    return _dequantized(
        rows, row_scales, zero_points and gather(zero_points, indices, gathered), axis, bits, block_size
    )


def _dequantized(codes: Value, scales: Value, offsets: Value | None, axis: int, bits: int, block_size: int) -> Value:
    if codes.dtype == np.uint8:  # the codes share bytes along the last axis, and centre on half their range
        middle = create.full(scales.shape, 1 << bits - 1, np.uint8)
        codes = split_bytes(codes, bits)
        offsets = move.slice_axis(split_bytes(offsets, bits), -1, 0, scales.shape[-1]) if offsets else middle
    return dequantize_linear(codes, scales, offsets, axis=axis, block_size=block_size)
