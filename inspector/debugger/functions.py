"""Everything that an expression may call or apply."""

import ast
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from runtime.display.scores import softmax, top_indices
from runtime.primitives.core import checked_size
from runtime.value import Array


@dataclass(frozen=True, slots=True)
class TopK:
    """What `topk` gives. `print` shows it as a table, and anything else takes its `.values` or `.indices`."""

    values: Array
    indices: Array
    axis: int
    length: int  # of the axis that they were chosen from

    def __array__(self, *_: object, **__: object) -> Array:
        raise TypeError("topk gives two arrays, so write topk(...).values or topk(...).indices")


def _last_axis(x: Any, axis: int | None) -> int:
    """Without an axis, the last that is longer than 1. Classifiers often end in 1×1000×1×1."""
    live = [each for each, size in enumerate(np.shape(x)) if size > 1]
    return np.lib.array_utils.normalize_axis_index((live or [-1])[-1] if axis is None else axis, np.ndim(x))


def _softmax(x: Any, axis: int | None = None) -> Array:
    return softmax(x, _last_axis(x, axis)).astype(np.result_type(np.asarray(x), np.float32))


def _topk(x: Any, k: int = 5, axis: int | None = None) -> TopK:
    array, along = np.asarray(x), _last_axis(x, axis)
    if not isinstance(k, int | np.integer) or k < 1 or not array.size:
        raise ValueError("topk needs some numbers, and a whole k of 1 or more")
    indices = top_indices(array, int(k), along)
    return TopK(np.take_along_axis(array, indices, along), indices, along, array.shape[along])


def _of_topk(name: str) -> Callable[[Any], Any]:
    def part(found: Any) -> Any:
        if not isinstance(found, TopK):
            raise TypeError(f"only the result of topk has .{name}")
        return getattr(found, name)

    return part


def subscript(array: Any, index: Any) -> Any:
    """Index an array, after checking that index arrays do not broadcast to a result that fills the memory."""
    parts = index if isinstance(index, tuple) else (index,)
    arrays = {axis: part for axis, part in enumerate(parts) if isinstance(part, np.ndarray) and part.dtype != np.bool_}
    if arrays:
        one = array[tuple(0 if axis in arrays else part for axis, part in enumerate(parts))]
        checked_size((*np.broadcast_shapes(*map(np.shape, arrays.values())), np.size(one)))
    return array[index]


def _power(base: Any, exponent: Any) -> Any:
    """Integers go through floats, so that they neither wrap nor refuse a negative exponent."""
    if np.asarray(base).dtype.kind not in "biu":
        return np.power(base, exponent)
    result = np.float_power(base, exponent)
    whole = np.asarray(exponent).dtype.kind in "biu" and np.all(exponent >= 0) and np.all(abs(result) < 1 << 53)
    return result.astype(np.int64) if whole else result


def _broadcasting(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function with a check of its result's size, since two small tensors can broadcast to a huge one."""

    def checked(*operands: Any) -> Any:
        if any(isinstance(each, str) or getattr(each, "dtype", None) == np.object_ for each in operands):
            raise TypeError("this works only on numbers")  # a string times a number would be that much longer
        checked_size(np.broadcast_shapes(*map(np.shape, operands)))
        return function(*operands)

    return checked


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a reduction so that it does not take NumPy's `out`, through which a tensor could be overwritten."""
    return lambda x, axis=None, keepdims=False: function(x, axis=axis, keepdims=keepdims)


def _each(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x: function(x)


def _sizes(numbers: tuple[Any, ...]) -> tuple[int, ...]:
    """Both `f(2, 3)` and `f((2, 3))`."""
    return tuple(np.ravel(numbers).tolist())


def _filled(fill: float) -> Callable[..., Any]:
    def make(*shape: Any) -> Any:
        checked_size(_sizes(shape))
        return np.full(_sizes(shape), fill, np.float32)

    return make


_REDUCTIONS = "min max sum mean std var prod median any all argmin argmax count_nonzero nanmin nanmax nanmean"
_ELEMENTWISE = "abs sign sqrt square exp log tanh floor ceil round isnan isinf isfinite nan_to_num"
_OTHERS = "zeros_like ones_like argwhere unique sort argsort squeeze ravel"

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: _reduction(getattr(np, name)) for name in _REDUCTIONS.split()},
    **{name: _each(getattr(np, name)) for name in f"{_ELEMENTWISE} {_OTHERS}".split()},
    "norm": _reduction(np.linalg.vector_norm),
    "minimum": _broadcasting(lambda a, b: np.minimum(a, b)),
    "maximum": _broadcasting(lambda a, b: np.maximum(a, b)),
    "clip": _broadcasting(lambda x, low, high: np.clip(x, low, high)),
    "where": _broadcasting(lambda test, yes, no: np.where(test, yes, no)),
    "reshape": lambda x, *shape: np.reshape(x, _sizes(shape)),
    "transpose": lambda x, *axes: np.transpose(x, _sizes(axes) or None),
    "flatten": _each(np.ravel),
    "softmax": lambda x, axis=None: _softmax(x, axis),
    "topk": lambda x, k=5, axis=None: _topk(x, k, axis),
    "len": _each(len),
    "zeros": _filled(0),
    "ones": _filled(1),
}

ATTRIBUTES: dict[str, Callable[[Any], Any]] = {
    "shape": np.shape,
    "size": np.size,
    "ndim": np.ndim,
    "T": np.transpose,
    "values": _of_topk("values"),
    "indices": _of_topk("indices"),
    "dtype": lambda x: np.asarray(x).dtype.name,
}

CONSTANTS = {"nan": np.nan, "inf": np.inf, "pi": np.pi}

# NumPy's operators, not Python's, so that 9 ** 9 ** 9 overflows at once and [0] * 10 ** 9 stays one number.
_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: _power,
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.BitXor: np.bitwise_xor,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Invert: np.invert,
    ast.Not: np.logical_not,
    ast.And: np.logical_and,
    ast.Or: np.logical_or,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
OPERATORS = {kind: _broadcasting(function) for kind, function in _OPERATORS.items()}
