"""Which iteration of a loop a value belongs to. A tensor keeps its last value while the next iteration is under way."""

from inspector.debugger.history import RunHistory
from runtime.execute import Iterations
from runtime.model import Model


def iteration_written(history: RunHistory, time: int, tensor: int) -> Iterations | None:
    """The frames in which a tensor got its value, if one of them is a loop's."""
    written = history.written_at(tensor, time)
    return (
        None
        if written is None
        else _if_looping(_own_frames(history, written, tensor) or history.moments[written].iterations)
    )


def iteration_to_edit(history: RunHistory, time: int, tensor: int) -> Iterations | None:
    """The iteration under way if the tensor's graph is running, else the iteration that wrote it. None means always."""
    running = _own_frames(history, time, tensor)
    return iteration_written(history, time, tensor) if running is None else _if_looping(running)


def is_stale(history: RunHistory, time: int, tensor: int) -> bool:
    now = dict(history.moments[time].iterations)
    return any(
        now.get(graph, iteration) != iteration for graph, iteration in iteration_written(history, time, tensor) or ()
    )


def frame_name(model: Model, graph: int, iteration: int | None) -> str:
    """A tail call has no loop to count, so it counts the visits to its own graph."""
    name = model.graphs[graph].name or ("main" if graph == model.entry else f"subgraph {graph}")
    if iteration is None:
        return name
    return (
        f"{name}, visit {iteration + 1}" if model.graphs[model.entry].tail_calls else f"{name}, iteration {iteration}"
    )


def iteration_name(model: Model, iteration: Iterations) -> str:
    return " in ".join(frame_name(model, *frame) for frame in reversed(iteration) if frame[1] is not None)


def _own_frames(history: RunHistory, time: int, tensor: int) -> Iterations | None:
    """The frames down to the one whose graph writes the tensor; None if that graph is not running."""
    model, frames = history.stepper.model, history.moments[time].iterations
    if model.tensors[tensor].data is not None:
        return None
    home = model.graph_of.get(model.producer.get(tensor, -1))
    depths = (at for at, (graph, _) in enumerate(frames) if graph == home or tensor in model.graphs[graph].inputs)
    depth = max(depths, default=None)
    return None if depth is None else frames[: depth + 1]


def _if_looping(frames: Iterations) -> Iterations | None:
    return frames if any(iteration is not None for _, iteration in frames) else None
