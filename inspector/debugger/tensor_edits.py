"""From the text of a `set` to the tensor's new value."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from inspector.debugger.core import Debugger
from inspector.debugger.expressions import Expression
from inspector.inputs import sources
from inspector.inputs.feed import read_value
from runtime.call import adopt
from runtime.errors import UsageError
from runtime.primitives.quantize import quantize
from runtime.value import Array, DType, Opaque, Value, is_float, show_shape

_ASSIGNMENT = re.compile(r"((?:`[^`]*`|[^`=]|[=<>!]=)+?)=(?!=)(.*)", re.DOTALL)
_FILE_SUFFIXES = set(sources.SUFFIXES) - {""}


def target_and_source(text: str) -> tuple[str, str]:
    found = _ASSIGNMENT.fullmatch(text)
    if not found:
        forms = "`set TENSOR = EXPRESSION`, `set TENSOR[INDEX] = EXPRESSION`, `set TENSOR = FILE`"
        raise UsageError(f"Write {forms} or `set OP.ATTRIBUTE = VALUE`.")
    return found[1], found[2].strip()


def assigned(debugger: Debugger, target: str, source: str) -> tuple[int, Value]:
    model = debugger.model
    tensor, index = Expression(model, target).place(debugger.read)
    if index is None and source not in model.tensor_by_label and _is_file(source):
        path = source.removeprefix("@").strip("'\"")
        value = read_value(path, _current(debugger, tensor), model.labels[tensor], debugger.job.options)
        return tensor, adopt(model, tensor, value)
    return tensor, replaced(debugger, tensor, Expression(model, source).evaluate(debugger.read), index)


def replaced(debugger: Debugger, tensor: int, contents: Array, index: Any = None) -> Value:
    """The tensor with other contents. Its type, layout and quantisation stay; its shape may change."""
    name = debugger.model.labels[tensor]
    old = _current(debugger, tensor) if index is None else debugger.read(tensor)
    if isinstance(old, Opaque) or contents.dtype.kind not in "biufV":
        raise UsageError(f"Only arrays of numbers can be set, and this would not make {name!r} one.")
    declared = debugger.model.tensors[tensor].dtype
    if old and old.quant and not is_float(old.dtype) and is_float(contents.dtype):
        contents = _quantized(contents, old, index, name)
    natural = np.dtype(np.float32) if is_float(contents.dtype) else contents.dtype
    array = _exactly(contents, old.dtype if old else natural if declared is None else declared, name)
    if old and (index is not None or not array.ndim):
        whole = np.empty(old.shape, old.dtype) if index is None else old.array.copy()
        try:
            whole[... if index is None else index] = array
        except (IndexError, TypeError, ValueError) as error:
            raise UsageError(f"Cannot set that part of {name!r}, which is {show_shape(old.shape)}: {error}.") from error
        array = whole
    if old and array.ndim != old.rank:
        raise UsageError(f"{name!r} is {show_shape(old.shape)}, but the new value is {show_shape(array.shape)}.")
    value = Value.of(array)
    return adopt(debugger.model, tensor, value.with_layout(old.layout).with_quant(old.quant) if old else value)


def _current(debugger: Debugger, tensor: int) -> Value | None:
    return debugger.value(tensor) or debugger.analysis.shapes.get(tensor)


def _is_file(source: str) -> bool:
    return source.startswith("@") or Path(source.strip("'\"")).suffix.lower() in _FILE_SUFFIXES


def _quantized(real: Array, old: Value, index: Any, name: str) -> Array:
    """Real values as the tensor's integers. With a scale for each channel, their places must be known."""
    assert old.quant is not None
    if np.isnan(real).any() or (old.quant.scale.size > 1 and (index is not None or real.shape not in ((), old.shape))):
        raise UsageError(f"These real values cannot be quantised for {name!r}. Give its integers, or all of it.")
    spread = np.broadcast_to(real, old.shape) if old.quant.scale.size > 1 else real
    return quantize(Value.of(spread, np.float32), old.quant, old.dtype).array


def _exactly(contents: Array, dtype: DType, name: str) -> Array:
    with np.errstate(all="ignore"):
        array = contents.astype(dtype)
    if not is_float(dtype) and not np.array_equal(array, contents):
        raise UsageError(f"{name!r} holds {dtype}, which cannot hold these values. round() and clip() may help.")
    return array
