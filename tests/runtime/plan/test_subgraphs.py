from pathlib import Path

import numpy as np

from runtime.model import Graph, Model, Op, Tensor, Usage
from runtime.plan.counts import Counts
from runtime.planning import make_plan
from runtime.value import Value


def test_a_subgraph_sits_on_its_callers_memory_and_leaves_its_counts_alone():
    x, outer, result, argument, inner, returned = range(6)
    ops = (
        Op(0, "first", "Neg", (x,), (outer,)),
        Op(1, "loop", "Loop", (x,), (result,), subgraphs=(1,), captures=(outer,)),
        Op(2, "add", "Add", (argument, outer), (inner,)),
        Op(3, "mul", "Mul", (inner, outer), (returned,)),
    )
    graphs = Graph(0, "main", (0, 1), (x,), (result,)), Graph(1, "body", (2, 3), (argument,), (returned,))
    model = Model(Path("loop.onnx"), "onnx", tuple(Tensor(i, f"t{i}") for i in range(6)), ops, graphs, (result,))
    plan = make_plan(model, dict.fromkeys(range(6), Value((10,), np.dtype("u1"))))
    counts = Counts(plan)
    assert [command.graph for command in plan.commands] == [0, 0, 1, 1]
    assert (plan.tensors[outer].use_count, counts.released_at(outer)) == (1, 1)
    assert (plan.tensors[argument].usage, plan.tensors[returned].usage) == (Usage.INPUT, Usage.OUTPUT)
    assert counts.live_bytes == [20, 30, 40, 50]
