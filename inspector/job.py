"""A model with everything that decides a run of it: inputs, chosen outputs and precision."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from inspector.inputs.assignment import slots_for
from inspector.inputs.feed import Feed, InputOptions, feed
from runtime.errors import RunError, UsageError
from runtime.execute import Edits, Stepper
from runtime.graph.shapes import Inference, infer
from runtime.graph.view import ops_needed
from runtime.load import load
from runtime.model import Model
from runtime.precision import Precision
from runtime.primitives.core import SMALL
from runtime.value import Value


@dataclass(frozen=True, eq=False)
class Job:
    model: Model
    options: InputOptions = field(default_factory=InputOptions)
    only: tuple[int, ...] = ()
    precision: Precision | None = None

    @staticmethod
    def open(
        path: str | Path,
        options: InputOptions | None = None,
        *,
        only: Sequence[str] = (),
        precision: str | None = None,
        keep: Sequence[str] = (),
        signature: str | None = None,
    ) -> Job:
        if keep and not precision:
            raise UsageError("--keep names the ops that stay in float32, so it needs --precision.")
        model = load(path)
        model = model.with_signature(signature) if signature else model
        kept = frozenset(model.find_op(name).index for name in keep)
        simulated = Precision(precision, kept) if precision else None
        return Job(model, options or InputOptions(), tuple(map(model.find_tensor, only)), simulated)

    @cached_property
    def needed(self) -> frozenset[int] | None:
        """The ops that run; None for all of them."""
        return ops_needed(self.model, self.only) if self.only else None

    @cached_property
    def needed_inputs(self) -> tuple[int, ...]:
        if self.needed is None:
            return self.model.inputs
        read = {*self.only, *(tensor for index in self.needed for tensor in self.model.ops[index].reads)}
        return tuple(index for index in self.model.inputs if index in read)

    @cached_property
    def feed(self) -> Feed:
        return feed(self.model, self.options, self.needed_inputs)

    def stated_inputs(self, *, invent: bool = False) -> dict[int, Value]:
        """The shapes of the inputs that the user gave or sized; with `invent`, of all whose rank is known."""
        model, options = self.model, self.options
        ranked = [index for index in self.needed_inputs if model.tensors[index].shape is not None]
        if not (options.sources or options.shapes or options.arrays):
            free = [index for index in ranked if invent and None in (model.tensors[index].shape or ())]
            return {index: value.without_data() for index, value in feed(model, options, free).values.items()}
        slots, origins = slots_for(model, options.shapes, self.needed_inputs), self.feed.origins
        return {
            index: value.without_data()
            for index, value in self.feed.values.items()
            if invent or slots[index].shape != model.tensors[index].shape or not origins[index].is_generated
        }

    def stepper(self, edits: Edits | None = None) -> Stepper:
        return Stepper(self.model, self.feed.values, needed=self.needed, edits=edits, precision=self.precision)

    @cached_property
    def inference(self) -> Inference:
        """Shapes for these inputs, whatever their contents."""
        return infer(self.model, {index: value.without_data() for index, value in self.feed.values.items()})

    def inference_with(self, edits: Edits | None) -> Inference:
        if not edits:
            return self.inference
        given = {index: value.without_data() for index, value in self.feed.values.items()}
        return infer(self.model, given | {index: when[None] for index, when in edits.items() if None in when})

    def shapes(
        self,
        edits: Edits | None = None,
        tick: Callable[[], None] = lambda: None,
        inference: Inference | None = None,
        max_steps: int | None = None,
    ) -> Mapping[int, Value]:
        """A shape for every tensor that can have one. Where shapes depend on data, this runs the model."""
        inference = inference or self.inference_with(edits)
        values = {index: each.value for index, each in inference.tensors.items() if each.value is not None}
        stepper = self.stepper(edits)
        ops = (op for graph in self._reachable_graphs() for op in stepper.schedule(graph).ops)
        if all(index in values for op in ops for index in op.writes):
            return values
        values |= {index: _outline(value) for index, value in stepper.inputs.items()}
        with suppress(RunError):  # what lies past an op that cannot run stays unknown
            for step in islice(stepper.steps(), max_steps):
                tick()
                values |= {index: _outline(value) for index, value in step.written.items()}
        return values

    def _reachable_graphs(self) -> set[int]:
        return {self.model.entry, *(graph for op in self.model.ops for graph in op.subgraphs)}


def _outline(value: Value) -> Value:
    """Small contents stay, since an op's lowering can depend on them."""
    return value if value.size <= SMALL else value.without_data()
