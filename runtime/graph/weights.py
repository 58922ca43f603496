"""Telling a model's weights from its other constants."""

from runtime.metrics import is_discrete
from runtime.value import Value


def is_weight(value: Value) -> bool:
    """Whether it holds real numbers, as floats or quantised. Shapes, axes and indices are wider integers."""
    return not is_discrete(value) or (value.dtype.itemsize == 1 and value.dtype.kind != "b")
