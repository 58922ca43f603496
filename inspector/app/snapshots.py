"""The values that the panes show, with their statistics. They are made on the worker thread, and a few are cached."""

from collections import OrderedDict
from collections.abc import Callable
from dataclasses import replace

from inspector.debugger.core import Debugger
from inspector.debugger.iterations import iteration_written
from inspector.debugger.tensor_roles import interpret
from inspector.debugger.views.tensors import shape_text
from inspector.debugger.views.values import titled
from runtime.display.interpretation import Interpretation, ValueMode
from runtime.display.snapshot import Snapshot, has_statistics
from runtime.display.target import Target
from runtime.errors import FileError, Unsupported
from runtime.value import Array, Opaque, Value

MAX_PREVIEWED = 1 << 22  # elements; a larger tensor is read only when it is the selected one
MAX_CACHED = 8


class Snapshots:
    def __init__(self, debugger: Debugger) -> None:
        self.debugger = debugger
        self._cache: OrderedDict[tuple[object, ...], Snapshot] = OrderedDict()

    def selected(self, target: Target, tensor: int | None) -> tuple[int | None, Snapshot | None, str]:
        """What the cursor is to show: the tensor, or the stage that `step` has reached inside the selected op."""
        op, stage = self.debugger.op, self.debugger.stage
        if stage and op and (target.op, target.tensor) == (op.index, None):
            name = f"{stage.name} of #{op.index} {op.type}"
            return None, self._cached((stage,), lambda: _of_stage(name, stage.value)), ""
        return (None, None, "Nothing is selected.") if tensor is None else (tensor, *self.of(tensor))

    def preview(self, tensor: int) -> Snapshot | None:
        """For a tensor beside the selected one: its snapshot if it is computed and not too large."""
        analysis = self.debugger.known_analysis
        value = self.debugger.history.peek(tensor, self.debugger.time) or (analysis and analysis.shapes.get(tensor))
        return (
            self.of(tensor)[0] if value and value.size <= MAX_PREVIEWED and self.debugger.is_current(tensor) else None
        )

    def of(self, tensor: int) -> tuple[Snapshot | None, str]:
        """The snapshot, or else a sentence that says why there is none."""
        debugger, name = self.debugger, titled(self.debugger, tensor)
        value = debugger.value(tensor)
        if value is None:
            return None, f"{name} is not computed yet. Enter, on its row in the graph, runs through its op."
        if isinstance(value, Opaque):
            return None, f"{name} is not an array: it is a {shape_text(value)}."
        if not has_statistics(value.dtype):
            return None, f"{name} holds no real numbers. `print` shows it."
        key = (
            name,
            debugger.history.written_at(tensor, debugger.time),
            debugger.history.stepper,
            debugger.comparison,
            debugger.class_names,
            debugger.op is None and debugger.comparison,
        )
        try:
            return self._cached(key, lambda: self._made(name, tensor, value)), ""
        except (FileError, Unsupported) as error:  # a weight that the file lacks, or that cannot be decoded
            return None, str(error)

    def _made(self, name: str, tensor: int, value: Value) -> Snapshot:
        isolated, reference = self._compared(tensor)
        snapshot = Snapshot.of(name, value, reference, isolated)
        meaning = interpret(self.debugger, tensor, value, snapshot.real)
        if snapshot.error is not None and meaning.mode is ValueMode.COLOUR:
            meaning = replace(meaning, mode=ValueMode.MAP)
        return replace(snapshot, interpretation=meaning)

    def _compared(self, tensor: int) -> tuple[Array | None, Array | None]:
        """The tensor as its op computes it from the reference's inputs, if that was asked for, and the reference's.

        A reference holds only the last iteration of a loop, and which one that is shows only at the end.
        """
        debugger, comparison = self.debugger, self.debugger.comparison
        in_loop = debugger.op is not None and iteration_written(debugger.history, debugger.time, tensor) is not None
        if comparison is None or in_loop or comparison.job.feed.number != debugger.job.feed.number:
            return None, None
        both = comparison.isolated(tensor) if comparison is debugger.valid_comparison else None
        return both or (None, comparison.reference_of(tensor))

    def _cached(self, key: tuple[object, ...], make: Callable[[], Snapshot]) -> Snapshot:
        if key not in self._cache:
            self._cache[key] = make()
        self._cache.move_to_end(key)
        while len(self._cache) > 1 and (
            len(self._cache) > MAX_CACHED or next(iter(self._cache.values())).value.size > MAX_PREVIEWED
        ):
            self._cache.popitem(last=False)
        return self._cache[key]


def _of_stage(name: str, value: Value) -> Snapshot:
    """A snapshot of attention scores, with a row for each query and a column for each key, even for one query."""
    last = value.rank - 1
    return replace(
        Snapshot.of(name, value), interpretation=Interpretation(axes=(last - 1, last, last - 2), is_attention=True)
    )
