"""The values that the panes show, with their statistics. They are made on the worker thread, and a few are cached."""

from collections import OrderedDict

from inspector.debugger.core import Debugger
from inspector.debugger.iterations import iteration_written
from inspector.debugger.views.tensors import shape_text
from inspector.debugger.views.values import titled
from runtime.display.snapshot import Snapshot, has_statistics
from runtime.errors import FileError, Unsupported
from runtime.value import Array, Opaque

MAX_PREVIEWED = 1 << 22  # elements; a larger tensor is read only when it is the selected one
MAX_CACHED = 8


class Snapshots:
    def __init__(self, debugger: Debugger) -> None:
        self.debugger = debugger
        self._cache: OrderedDict[tuple[object, ...], Snapshot] = OrderedDict()

    def _reference(self, tensor: int) -> Array | None:
        """A reference holds only the last iteration of a loop, and which one that is shows only at the end."""
        debugger = self.debugger
        comparable = debugger.op is None or iteration_written(debugger.history, debugger.time, tensor) is None
        return debugger.comparison.reference_of(tensor) if debugger.comparison and comparable else None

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
        if key not in self._cache:
            try:
                self._cache[key] = Snapshot.of(name, value, self._reference(tensor))
            except (FileError, Unsupported) as error:  # a weight that the file lacks, or that cannot be decoded
                return None, str(error)
        self._cache.move_to_end(key)
        while len(self._cache) > 1 and (
            len(self._cache) > MAX_CACHED or next(iter(self._cache.values())).value.size > MAX_PREVIEWED
        ):
            self._cache.popitem(last=False)
        return self._cache[key], ""
