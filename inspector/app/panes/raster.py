"""The Raster pane: the regions that the selected op copies."""

import math
from collections.abc import Sequence

import numpy as np

from inspector.analysis.plan import form, raster_report, route
from inspector.app.panes.pane import Pane, PaneRequest
from inspector.debugger.core import Debugger
from inspector.debugger.static_analysis import StaticAnalysis
from runtime.display.snapshot import has_statistics
from runtime.plan.plan import PlannedTensor, Raster
from runtime.plan.region import Region
from runtime.plan.run_regions import destinations, replay, sources
from runtime.text import Line
from runtime.value import Array
from widgets.page import Page
from widgets.raster_page import SHADES, Coverage, RasterCard, raster_page

MAX_DRAWN = 1 << 23  # elements
MAX_DRAWN_REGIONS = 10_000
MAX_DRAWN_SOURCES = 3
MAX_RASTERS = 6
NO_RASTER = "This op moves no data. } goes to the next raster, and `info moves` ranks them all."


class RasterPane(Page, Pane[list[RasterCard]]):
    NAME = "raster"

    def gather(self, request: PaneRequest) -> list[RasterCard]:
        """The op's rasters, from the one that was chosen in a report or that is being stepped through."""
        debugger, analysis, op = request.debugger, request.debugger.known_analysis, request.selected.op
        if analysis is None or op is None:
            return []
        places = analysis.rasters_near(op)
        inside = debugger.region() if debugger.op and debugger.op.index == op else None
        first = request.selected.command if request.selected.command in places else inside and inside[0]
        return [raster_card(debugger, analysis, at) for at in [at for at in places if at >= (first or 0)][:MAX_RASTERS]]

    def present(self, cards: list[RasterCard]) -> None:
        if cards:
            self.show(lambda *room: raster_page(cards, *room))
        else:
            self.show_report([Line(NO_RASTER, "note")])


def raster_card(debugger: Debugger, analysis: StaticAnalysis, position: int) -> RasterCard:
    plan = analysis.plan
    command = plan.commands[position]
    assert command.raster is not None
    regions, output = command.raster.regions, plan.tensors[command.outputs[0]]
    origins = [plan.tensors[index] for index in dict.fromkeys(region.origin for region in regions)]
    inside = debugger.region()
    done = None if inside is None or inside[0] > position else inside[1] if inside[0] == position else 0
    sizes = [sum(region.count for region in regions), output.size, *(each.size for each in origins)]
    drawn = min(sizes) > 0 and max(sizes) <= MAX_DRAWN and len(regions) <= MAX_DRAWN_REGIONS
    values = _values(debugger, output, command.raster) if drawn else None
    fused = ", ".join(f"#{op}" for op in command.raster.fused[:8]) + "…" * (len(command.raster.fused) > 8)
    heading = [f"Raster for #{command.op}", route(plan, command) if plan.engine else "", fused and f"does {fused}"]
    is_next = debugger.op is not None and debugger.op.index == command.op
    hint = [
        Line(f"{'' if is_next else f'u on #{command.op} runs up to it; then '}s steps through its regions.", "note")
    ]
    return RasterCard(
        ": ".join(filter(None, [heading[0], "; ".join(filter(None, heading[1:]))])),
        regions,
        [plan.tensors[region.origin].name for region in regions],
        done,
        [_coverage(each, regions, reading=True) for each in origins[:MAX_DRAWN_SOURCES] if drawn],
        _coverage(output, regions, reading=False) if drawn else None,
        None if values is None else _matrix(values, output),
        [*hint, *raster_report(debugger.model, plan, position).lines()],
    )


def _coverage(tensor: PlannedTensor, regions: Sequence[Region], *, reading: bool) -> Coverage:
    owner, shade = np.full(tensor.size, -1, np.int32), np.zeros(tensor.size, np.int8)
    for number, region in enumerate(regions):
        if not reading or region.origin == tensor.index:
            places = sources(region) if reading else destinations(region)
            inside = (places >= 0) & (places < tensor.size)
            owner[places[inside]] = number
            shade[places[inside]] = np.flatnonzero(inside) * SHADES // max(region.count, 1)
    return Coverage(tensor.name, form(tensor), _matrix(owner, tensor), _matrix(shade, tensor))


def _values(debugger: Debugger, output: PlannedTensor, raster: Raster) -> Array | None:
    """The runtime's own result if there is one yet, and otherwise what the regions make of their origins."""

    def numbers(tensor: int) -> Array | None:
        value = debugger.value(tensor) if tensor < len(debugger.model.tensors) else None
        return value.real if value and has_statistics(value.dtype) else None

    # In a loop, what the next op's result holds is the last iteration's.
    own = debugger.op is not None and output.index in debugger.op.writes
    result = numbers(output.index)
    if result is not None and result.size == output.size and not (debugger.regions_done and own):
        return result
    regions = raster.regions
    origins = {region.origin: array for region in regions if (array := numbers(region.origin)) is not None}
    known = all(region.origin in origins for region in regions)
    return replay(regions, origins, (output.size,), np.float64, raster.fill) if known else None


def _matrix(array: Array, tensor: PlannedTensor) -> Array:
    shape = tensor.shape or ()
    return array.reshape(math.prod(shape[: min(len(shape) - 1, 2)]) if shape else 1, -1)
