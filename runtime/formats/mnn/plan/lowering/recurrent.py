"""ONNX's LSTM, which MNN runs as three loops for each direction: the gates, the first step and the others."""

from runtime.formats.mnn.plan.lowering.builder import Builder, Lowering
from runtime.formats.mnn.plan.lowering.regions import dense
from runtime.model import Op
from runtime.plan.region import Axis, Region
from runtime.value import Layout


def lstm(build: Builder, op: Op, x: int, weights: int, recurrence: int, bias: int, *initial: int) -> None:
    sequence, *finals = op.writes
    (steps, directions, batch, hidden), width = build[sequence].shape, build[x].shape[-1]
    state = batch * hidden
    last_hidden, last_cells = [], []
    for direction in range(directions):
        order = dense((steps, batch * width), (-batch * width if direction else batch * width, 1))
        rows = build.temp(x, (steps * batch, width), Layout.NCHW)
        backward = Region.of(x, order, (steps - 1) * batch * width)
        build.define(rows, [backward if direction else Region.flat(x, build[x].size)])
        gates = build.computed("While", [rows, weights, bias], build.temp(rows, (steps * batch, 4 * hidden)))
        *scratch, output_gate, cell = (build.temp(rows, (batch, hidden)) for _ in range(5))
        recurrent = [*scratch, build.temp(rows, (batch, 4 * hidden)), build.temp(cell)]
        if initial:
            build.command(
                "While", [gates, recurrence, *initial], [sequence, *recurrent, output_gate, cell], named=False
            )
        else:
            build.command("While", [gates], [sequence, cell, output_gate, *scratch], named=False)
        build.command("While", [gates, recurrence, output_gate, cell], [sequence, *recurrent], named=False)
        last_step = state if direction else (steps - 1) * directions * state
        last_hidden.append(Region.of(sequence, [Axis(state, 1, 1)], last_step, direction * state))
        last_cells.append(Region.of(cell, [Axis(state, 1, 1)], 0, direction * state))
    for final, regions in zip(finals, (last_hidden, last_cells), strict=False):
        build.define(final, regions)


LOWERINGS: dict[str, Lowering] = {"LSTM": lstm}
