"""The Fourier transform of a speech model's front end, and the parts of its complex results."""

import numpy as np

from runtime.formats.tflite.ops.results import output_type
from runtime.formats.tflite.ops.table import OPS
from runtime.model import Node
from runtime.primitives import move
from runtime.primitives.bits import reinterpret
from runtime.primitives.fourier import complex_part, dft
from runtime.value import Value

# Any other op would drop the imaginary part.
TAKES_COMPLEX = {
    *("REAL", "IMAG", "COMPLEX_ABS", "MUL", "SHAPE", "RANK", "IF", "WHILE"),
    *("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "SLICE", "STRIDED_SLICE", "GATHER", "REVERSE_V2"),
    *("CONCATENATION", "PACK", "UNPACK", "SPLIT", "SPLIT_V", "TILE", "BROADCAST_TO"),
}


@OPS.op("RFFT2D")
def rfft_2d(x: Value, lengths: Value) -> Value:
    height, width = lengths.ints()
    rows = dft(move.unsqueeze(x, [-1]), -2, width, one_sided=True)
    return reinterpret(dft(rows, -3, height), np.dtype(np.complex64))


@OPS.op("REAL", "IMAG", "COMPLEX_ABS")
def part(x: Value, *, node: Node) -> Value:
    return complex_part(node.op.type.lower(), x, output_type(node))
