"""Everything that the panes show of one selection. It is gathered in the worker, and the widgets only draw it."""

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from inspector.debugger.core import Debugger
from inspector.debugger.iterations import turn_written
from inspector.debugger.static_analysis import StaticAnalysis
from inspector.debugger.views.op import op_card
from inspector.debugger.views.raster import raster_card
from inspector.debugger.views.tensors import shape_text, tensor_facts
from inspector.debugger.views.values import titled
from runtime.errors import FileError, Unsupported
from runtime.value import Array, Opaque
from widgets.op_card import OpCard
from widgets.raster_page import RasterCard
from widgets.rows import TensorFacts
from widgets.sample import Sample, has_statistics
from widgets.target import Target

MAX_GLANCED = 1 << 22  # elements; a larger tensor is read only when it is the selected one
KEPT_SAMPLES = 8
MAX_RASTERS = 6


@dataclass(frozen=True, slots=True)
class Inspection:
    tensor: int | None
    sample: Sample | None
    absence: str  # why there is no sample
    card: OpCard | None
    rasters: Sequence[RasterCard]


class Inspector:
    def __init__(self, debugger: Debugger) -> None:
        self.debugger = debugger
        self._samples: OrderedDict[tuple[object, ...], Sample] = OrderedDict()

    def inspect(self, target: Target, pane: str) -> Inspection:
        """Only what the pane in view needs is worked out."""
        debugger, outlook = self.debugger, self.debugger.known_outlook
        tensor = debugger.shown_tensor(target)
        if pane == "layout" and outlook and debugger.regions_done and target.tensor is None:
            tensor = next(self._packed_ends(outlook), tensor)
        sample, absence = (None, "Nothing is selected.") if tensor is None else self._sample(tensor)
        card = (
            op_card(debugger, target, lambda index: sample if index == tensor else self._glance(index))
            if pane == "op"
            else None
        )
        rasters = []
        if pane == "raster" and outlook and target.op is not None:
            inside = debugger.region() if debugger.op and debugger.op.index == target.op else None
            places = [at for at in outlook.rasters_near(target.op) if not inside or at >= inside[0]]
            rasters = [raster_card(debugger, outlook, at) for at in places[:MAX_RASTERS]]
        return Inspection(tensor, sample, absence, card, rasters)

    def tensors(self, order: str, reverse: bool, words: str) -> list[int]:
        """For the list of tensors: those that mention every word, sorted by a column."""
        every = range(len(self.debugger.model.tensors))
        if order == "#" and not words:
            return list(reversed(every) if reverse else every)

        def mentions(facts: TensorFacts) -> bool:
            text = f"%{facts.index} {facts.name} {facts.shape} {facts.dtype} {facts.layout} {facts.usage} {facts.life}"
            return all(word in text.lower() or word in facts.shape.replace("×", "x") for word in words.lower().split())

        def key(facts: TensorFacts) -> int | str | tuple[int, str]:
            if order == "refs":
                return len(self.debugger.model.readers.get(facts.index, ())), facts.refs
            columns = {"#": "index", "tensor": "name", "size": "nbytes", "type": "dtype"}
            return getattr(facts, columns.get(order, order))

        found = filter(mentions, (tensor_facts(self.debugger, index) for index in every))
        return [facts.index for facts in sorted(found, key=key, reverse=reverse)]

    def _packed_ends(self, outlook: StaticAnalysis) -> Iterator[int]:
        """Of the raster being stepped through, the tensors that are packed: that is where its padding lanes are."""
        if inside := self.debugger.region():
            command = outlook.plan.commands[inside[0]]
            ends = (outlook.plan.tensors[index] for index in (*command.inputs[inside[1] - 1 :], *command.outputs))
            yield from (each.index for each in ends if each.in_file and each.is_packed)

    def _reference(self, tensor: int) -> Array | None:
        """A reference holds only the last turn of a loop, and which turn that is shows only at the end."""
        debugger = self.debugger
        comparable = debugger.op is None or turn_written(debugger.history, debugger.time, tensor) is None
        return debugger.comparison.reference_of(tensor) if debugger.comparison and comparable else None

    def _glance(self, tensor: int) -> Sample | None:
        outlook = self.debugger.known_outlook
        value = self.debugger.history.peek(tensor, self.debugger.time) or (outlook and outlook.shapes.get(tensor))
        return (
            self._sample(tensor)[0]
            if value and value.size <= MAX_GLANCED and self.debugger.is_current(tensor)
            else None
        )

    def _sample(self, tensor: int) -> tuple[Sample | None, str]:
        debugger, name = self.debugger, titled(self.debugger, tensor)
        value = debugger.value(tensor)
        if value is None:
            return None, f"{name} is not computed yet. Enter, on its row in the graph, runs through its op."
        if isinstance(value, Opaque):
            return None, f"{name} is no array: it is a {shape_text(value)}."
        if not has_statistics(value.dtype):
            return None, f"{name} holds no real numbers. `print` shows it."
        key = (
            name,
            debugger.history.written_at(tensor, debugger.time),
            debugger.history.stepper,
            debugger.comparison,
            debugger.op is None and debugger.comparison,
        )
        if key not in self._samples:
            try:
                self._samples[key] = Sample.of(name, value, self._reference(tensor))
            except (FileError, Unsupported) as error:  # a weight that the file lacks, or that cannot be decoded
                return None, str(error)
        self._samples.move_to_end(key)
        while len(self._samples) > 1 and (
            len(self._samples) > KEPT_SAMPLES or next(iter(self._samples.values())).value.size > MAX_GLANCED
        ):
            self._samples.popitem(last=False)
        return self._samples[key], ""
