"""Ops that no output depends on. MNN's Module API never runs them, and its exporters leave broken ones behind."""

from dataclasses import replace

from runtime.graph.view import ops_needed
from runtime.model import Graph, Model, Op


def without_broken_dead_ops(model: Model) -> Model:
    """If one of the dead ops cannot run, move them all to a graph that nothing enters. Ops keep their numbers.

    Otherwise they stay, as they do in MNN's Session API, so that their results can be viewed.
    """
    main = model.graphs[0]
    broken = [op for op in model.ops_of(0) if _cannot_run(model, op)]
    if not broken or not model.outputs:
        return model
    needed = ops_needed(model, model.outputs)
    if all(op.index in needed for op in broken):
        return model
    dead = {op.index: op for op in model.ops_of(0) if op.index not in needed and not op.declares}
    running = replace(main, ops=tuple(index for index in main.ops if index not in dead))
    unused = Graph(len(model.graphs), "unused ops", tuple(dead), (), ())
    note = f"No output depends on {len(dead):,} of the ops. MNN skips them, so they are listed apart and never run."
    return replace(model, graphs=(running, *model.graphs[1:], unused), notes=(*model.notes, note))


def _cannot_run(model: Model, op: Op) -> bool:
    return not op.supported or any(index not in model.producer for index in op.reads)
