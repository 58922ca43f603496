"""Simulated half precision: what each op reads and writes is rounded, while the arithmetic between stays float32."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from runtime.model import Op
from runtime.value import Array, DType, Value
from runtime.weight import Weight

NAMES = ("fp16", "bf16")


@dataclass(frozen=True, slots=True)
class Precision:
    name: str
    kept: frozenset[int] = frozenset()  # ops that stay in float32
    rounded_weights: dict[Weight, Weight] | None = field(default=None, compare=False, repr=False)

    def for_many_runs(self) -> Precision:
        """The same precision, holding on to each weight that it has rounded. That costs a copy of the weights."""
        return self if self.rounded_weights is not None else replace(self, rounded_weights={})

    @property
    def dtype(self) -> DType:
        if self.name == "fp16":
            return np.dtype(np.float16)
        import ml_dtypes

        return np.dtype(ml_dtypes.bfloat16)

    @property
    def largest(self) -> float:
        return 65504.0 if self.name == "fp16" else 3.3895313892515355e38

    @property
    def smallest(self) -> float:
        """The least positive number, which is subnormal."""
        return 2.0**-24 if self.name == "fp16" else 2.0**-133

    @property
    def epsilon(self) -> float:
        """The gap between 1 and the next number."""
        return 2 / self.exact_integers

    @property
    def exact_integers(self) -> int:
        """Every integer up to this one can be held."""
        return 2048 if self.name == "fp16" else 256

    def rounded(self, op: Op, value: Value) -> Value:
        """A quantised tensor stays as it is, since a device holds it as integers."""
        if op.index in self.kept or value.dtype != np.float32 or value.data is None or value.quant:
            return value
        if self.rounded_weights is not None and isinstance(value.data, Weight):
            if value.data not in self.rounded_weights:
                self.rounded_weights[value.data] = Weight.of(self.round(value.array))
            return replace(value, data=self.rounded_weights[value.data])
        return Value.of(value.prepared(self.name, self.round)).with_layout(value.layout)

    def round(self, array: Array) -> Array:
        """Round to the nearest half-precision number, with ties to even. A value that is too large becomes Inf."""
        with np.errstate(over="ignore", invalid="ignore"):
            return array.astype(self.dtype).astype(np.float32)
