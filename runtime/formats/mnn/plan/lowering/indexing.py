"""Ops that read or write at positions, which MNN runs as a `While`: a loop of strided copies, not control flow."""

from runtime.formats.mnn.plan.lowering.builder import Builder, Lowering
from runtime.formats.mnn.plan.lowering.regions import around, dense, flattened, swapped
from runtime.model import Op
from runtime.plan.region import Axis, Region
from runtime.value import Layout

FEW_INDICES = 2  # this many constant ones are gathered by regions


def gather(build: Builder, op: Op, table: int, indices: int, along: int | None = None) -> None:
    output, count = op.writes[0], build[indices].size
    if not build.is_constant(indices) or count > FEW_INDICES:
        build.command("While", [table, indices], [output])
        return
    outer, length, inner = around(build[table].shape, op.attrs.get("axis", 0 if along is None else build[along].item()))
    axes = [Axis(outer, length * inner, count * inner), Axis(inner, 1, 1)]
    rows = [(place, row) for place, row in enumerate(build[indices].ints()) if 0 <= row < length]
    build.define(output, [Region.of(table, axes, row * inner, place * inner) for place, row in rows])


def _offsets(build: Builder, coordinates: int) -> int:
    """Rows of coordinates are multiplied by the strides and summed."""
    width = build[coordinates].shape[-1]
    shape = (build[coordinates].size // width, width)
    rows, strides = flattened(build, coordinates, shape), build.constant(coordinates, (width,))
    repeated = build.define(build.temp(rows), [Region.of(strides, dense(shape, (0, 1)))])
    products = build.computed("BinaryOp", [rows, repeated], build.temp(rows))
    return build.computed("Reduction", [products], build.temp(rows, (shape[0], 1)))


def _coordinates(build: Builder, indices: int, along: int | None) -> int:
    """The positions along one axis, between constant columns for the other axes."""
    count, rank = build[indices].size, build[indices].rank
    axis = 0 if along is None else build[along].item() % rank
    given = flattened(build, indices, (count,))
    columns = [given if each == axis else build.constant(indices, (count,)) for each in range(rank)]
    regions = (Region.of(column, [Axis(count, 1, rank)], 0, place) for place, column in enumerate(columns))
    return build.define(build.temp(given, (count, rank)), regions)


def gather_nd(build: Builder, op: Op, table: int, indices: int) -> None:
    build.command("While", [table, _offsets(build, indices)], op.writes)


def gather_elements(build: Builder, op: Op, table: int, indices: int, along: int | None = None) -> None:
    gather_nd(build, op, table, _coordinates(build, indices, along))


def scatter_nd(build: Builder, op: Op, indices: int, updates: int, _: int, data: int | None = None) -> None:
    data = build.constant(updates) if data is None else data
    if build[updates].size:
        build.command("While", [updates, _offsets(build, indices), data], op.writes)
    else:
        build.copy(op.writes[0], data)


def scatter_elements(build: Builder, op: Op, data: int, indices: int, updates: int, along: int | None = None) -> None:
    row = flattened(build, updates, (build[updates].size,))
    scatter_nd(build, op, _coordinates(build, indices, along), row, data, data)


def cumulative(build: Builder, op: Op, x: int, along: int | None = None) -> None:
    """A Raster puts the first row in place, and the loop goes on from it."""
    output = op.writes[0]
    outer, length, inner = around(build[x].shape, op.attrs["axis"] if along is None else build[along].item())
    start = (length - 1) * inner if op.attrs.get("reverse") else 0
    first_row = Region.of(x, [Axis(outer, length * inner, length * inner), Axis(inner, 1, 1)], start, start)
    totals = build.define(build.temp(output), [] if op.attrs.get("exclusive") else [first_row])
    if length > 1:
        build.command("While", [totals, x], [totals])
    build.copy(output, totals)


def top_k(build: Builder, op: Op, x: int, k: int, along: int | None = None) -> None:
    """The kernel works on the last axis, so another is moved there and back."""
    axis = -1 if along is None else build[along].item()
    if axis % build[x].rank == build[x].rank - 1:
        build.command(op.type, [x, k], op.writes)
        return
    (outer, length, inner), kept = around(build[x].shape, axis), build[op.writes[0]].shape[axis]
    layout = Layout.NHWC if build[x].layout is Layout.NHWC else Layout.NCHW
    rows = build.define(build.temp(x, (outer * inner, length), layout), [swapped(x, outer, length, inner)])
    results = [build.temp(output, (outer * inner, kept), layout) for output in op.writes]
    build.command(op.type, [rows, k], results)
    for output, result in zip(op.writes, results, strict=True):
        build.define(output, [swapped(result, outer, inner, kept)])


LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(("Gather", "GatherV2"), gather),
    **dict.fromkeys(("CumSum", "CumProd"), cumulative),
    "GatherND": gather_nd,
    "GatherElements": gather_elements,
    "ScatterNd": scatter_nd,
    "ScatterElements": scatter_elements,
    "TopKV2": top_k,
}
