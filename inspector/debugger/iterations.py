"""Which turn of a loop a value belongs to. A tensor keeps its last value while the next turn is under way."""

from inspector.debugger.history import History
from runtime.execute import Iterations
from runtime.model import Model


def turn_written(history: History, time: int, tensor: int) -> Iterations | None:
    """The frames in which a tensor got its value, if one of them is a loop's."""
    written = history.written_at(tensor, time)
    return (
        None
        if written is None
        else _if_looping(_own_frames(history, written, tensor) or history.moments[written].iterations)
    )


def turn_to_edit(history: History, time: int, tensor: int) -> Iterations | None:
    """The turn under way if the tensor's graph is running, else the turn that wrote it. None means always."""
    running = _own_frames(history, time, tensor)
    return turn_written(history, time, tensor) if running is None else _if_looping(running)


def is_stale(history: History, time: int, tensor: int) -> bool:
    now = dict(history.moments[time].iterations)
    return any(now.get(graph, turn) != turn for graph, turn in turn_written(history, time, tensor) or ())


def frame_name(model: Model, graph: int, turn: int | None) -> str:
    """A tail call has no loop to count, so it counts the visits to its own graph."""
    name = model.graphs[graph].name or ("main" if graph == model.entry else f"subgraph {graph}")
    if turn is None:
        return name
    return f"{name}, visit {turn + 1}" if model.graphs[model.entry].tail_calls else f"{name}, iteration {turn}"


def turn_name(model: Model, turn: Iterations) -> str:
    return " in ".join(frame_name(model, *frame) for frame in reversed(turn) if frame[1] is not None)


def _own_frames(history: History, time: int, tensor: int) -> Iterations | None:
    """The frames down to the one whose graph writes the tensor; None if that graph is not running."""
    model, frames = history.stepper.model, history.moments[time].iterations
    if model.tensors[tensor].data is not None:
        return None
    home = model.graph_of.get(model.producer.get(tensor, -1))
    depths = (at for at, (graph, _) in enumerate(frames) if graph == home or tensor in model.graphs[graph].inputs)
    depth = max(depths, default=None)
    return None if depth is None else frames[: depth + 1]


def _if_looping(frames: Iterations) -> Iterations | None:
    return frames if any(turn is not None for _, turn in frames) else None
