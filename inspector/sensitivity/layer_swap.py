"""Run the float reference on one input, with some of its layers replaced by the quantised model's."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from inspector.job import Job
from inspector.references.inputs import reference_inputs
from inspector.sensitivity.layers import Boundary, PairedLayer, tensors_read
from runtime.errors import RunError
from runtime.execute import State, Stepper
from runtime.metrics import numbers
from runtime.model import Model
from runtime.replay import like
from runtime.value import Value


class LayerSwapper:
    """The constructor runs both models once. Each trial then resumes from the checkpoint before its first layer."""

    def __init__(self, job: Job, reference: Model, needed: frozenset[int] | None = None) -> None:
        self._job = job
        stepper = Stepper(job.model, job.feed.values, needed=job.needed, precision=job.precision)
        self.quantised = dict(stepper.inputs)
        for step in stepper.steps():
            self.quantised.update(step.written)
        self._stepper = Stepper(reference, reference_inputs(job, reference)[0], needed=needed)
        self.exact = dict(self._stepper.inputs)
        self._before: dict[int, State] = {}
        state = self._stepper.start()
        for step in self._stepper.steps():
            self._before.setdefault(step.op.index, state)
            self.exact.update(step.written)
            state = step.state

    def quantised_outputs(self, outputs: Sequence[Boundary]) -> Mapping[int, Value]:
        """What the quantised model itself gives, as tensors of the reference."""
        found = ((each, self.quantised[each.tensor]) for each in outputs)
        return {each.reference: self._for_reference(each, value, self.exact[each.reference]) for each, value in found}

    def trial(self, layers: Sequence[PairedLayer]) -> Mapping[int, Value]:
        """The reference's tensors when these layers are quantised. Nothing if an op then fails."""
        if not layers:
            return self.exact
        changed: dict[int, Value] = {}
        values = ChainMap(changed, self.exact)
        writers = {each.reference: (layer, each) for layer in layers for each in layer.results}
        # Where one DequantizeLinear serves all readers, a layer that is quantised makes the others read rounded values.
        readers = self._job.model.readers
        operands = (each for layer in layers for each in layer.operands if self.quantised[each.tensor].quant)
        rounded = {each.reference: each for each in operands if len(set(readers[each.tensor])) == 1}

        def substitute(index: int, value: Value) -> Value:
            if index in writers:
                value = self.quantised_result(*writers[index], values, value)
            elif index in rounded:
                value = self._for_reference(rounded[index], self._for_model(rounded[index], value), value)
            changed[index] = value
            return value

        producers = {self._stepper.model.producer[index] for index in (*writers, *rounded)}
        start = next(state for op, state in self._before.items() if op in producers)
        with suppress(RunError):
            for _ in self._stepper.substituting(substitute).steps(start):
                pass
            return values
        return {}

    def quantised_result(
        self, layer: PairedLayer, result: Boundary, values: Mapping[int, Value], exact: Value
    ) -> Value:
        """Run a layer of the quantised model on the reference's `values`, and give a result in `exact`'s form."""
        model = self._job.model
        read = tensors_read([model.ops[index] for index in layer.ops])
        operands = {index: self.quantised[index] for index in read if index in self.quantised}
        operands |= {each.tensor: self._for_model(each, values[each.reference]) for each in layer.operands}
        graphs = list(model.graphs)
        graphs[model.entry] = replace(graphs[model.entry], ops=layer.ops, outputs=(result.tensor,))
        computed: dict[int, Value] = {}
        for step in Stepper(replace(model, graphs=tuple(graphs)), operands, precision=self._job.precision).steps():
            computed.update(step.written)
        return self._for_reference(result, computed[result.tensor], exact)

    def _for_model(self, boundary: Boundary, value: Value) -> Value:
        own = self.quantised[boundary.tensor]
        fits = value.size == own.size  # A size can depend on the data, as after a non-maximum suppression.
        shape = own.shape if fits else tuple(value.shape[axis] for axis in boundary.axes)
        return like(own, boundary.to_model(numbers(value), shape))

    def _for_reference(self, boundary: Boundary, value: Value, exact: Value) -> Value:
        array = numbers(value)
        if value.size == exact.size:
            return like(exact, boundary.to_reference(array, exact.shape))
        return like(exact, array.transpose(np.argsort(boundary.axes)) if array.ndim == exact.rank else array)
