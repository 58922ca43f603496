"""The other values that an op's attributes commonly have, for trying as repairs."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations
from typing import Any

from runtime.call import ControlFlow, run_op
from runtime.errors import NotKnownYet, RunError
from runtime.formats.flat import EnumWord
from runtime.formats.registry import FORMATS
from runtime.metrics import is_numeric, numbers
from runtime.model import Op
from runtime.primitives.core import Kind
from runtime.record import RunRecord
from runtime.text import show_setting
from runtime.value import Array

MAX_CHOICES = 8  # A longer enum chooses the operator, which other repairs vary.
_EPSILONS = (1e-5, 1e-6, 1e-3, 1e-12, 1e-8)  # the commonest first, since several may fit
_FACTORS = (0.01, 0.1, 1 / 6, 0.2, 0.5, 1.0, 6.0)  # slopes, limits and temperatures
_WORDS = {
    "mode": ("nearest", "linear", "cubic", "constant", "reflect", "edge", "DCR", "CRD"),
    "coordinate_transformation_mode": ("half_pixel", "align_corners", "asymmetric"),
    "nearest_mode": ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"),
    "approximate": ("none", "tanh"),
}


def other_attributes(record: RunRecord, tensor: int, counterpart: Op | None) -> Iterator[tuple[str, Array]]:
    """For each change of one attribute, the end of "if it ..." and what the op then gives.

    Several epsilons may fit, so that of the reference's op comes first.
    """
    assert record.stepper is not None
    model, op = record.stepper.model, record.ops[tensor]
    is_costly = Kind.PRODUCT in record.work[tensor].kinds
    settings = counterpart.attrs.items() if counterpart else ()
    stated = [setting for key, setting in settings if "eps" in key.lower() and isinstance(setting, float)]
    for key, setting in {**FORMATS[model.format].optional_attributes(op), **op.attrs}.items():
        for other in (*(stated if "eps" in key.lower() else ()), *_alternatives(key, setting, is_costly)):
            if other == op.attrs.get(key):
                continue
            try:
                result = run_op(model, replace(op, attrs={**op.attrs, key: other}), record.value_of).get(tensor)
            except (RunError, ControlFlow, NotKnownYet):
                continue
            if result and is_numeric(result):
                yield f"had {key} = {show_setting(other)}", numbers(result)


def _alternatives(key: str, setting: Any, is_costly: bool) -> tuple[Any, ...]:
    """A product has many sizes among its attributes, so only its flags and modes are varied."""
    if isinstance(setting, bool):
        return False, True
    if isinstance(setting, EnumWord):
        return setting.choices if len(setting.choices) <= MAX_CHOICES else ()
    if isinstance(setting, str):
        return _WORDS.get(key, ())
    if isinstance(setting, float) and not is_costly:
        return _EPSILONS if "eps" in key.lower() else _FACTORS
    if isinstance(setting, int) and not is_costly and 0 <= setting <= 4:  # a flag, an axis or a mode by its number
        return 0, 1, 2
    if isinstance(setting, tuple) and not is_costly and all(isinstance(each, int) for each in setting):
        if len(setting) == 1:  # a list of one axis
            return (-1,), (0,), (1,), (2,)
        if len(setting) <= 4 and sorted(setting) == list(range(len(setting))):  # an order of axes
            return tuple(permutations(range(len(setting))))
    return ()
