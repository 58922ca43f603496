"""The map on the screen: which level it shows, and what its boxes say."""

from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from textual.binding import BindingType

from inspector.app.graph.level import Level, children_drawn, locate, make_level
from inspector.app.graph.state import GraphState
from inspector.debugger.core import Debugger
from inspector.debugger.views.describe import Describer, tensors_in
from inspector.debugger.views.listing import Hiding, make_outline
from inspector.debugger.views.measures import TIME_HERE, TIME_ON_DEVICE, Measure
from inspector.debugger.views.outline import Group, Item, Leaf, target_of
from inspector.debugger.views.tensors import tensor_facts
from runtime.display.target import Target
from widgets.keys import bound
from widgets.map import GraphMap, MapBox


class MapContents:
    """What the map needs of one model and one analysis of it."""

    def __init__(self, debugger: Debugger) -> None:
        self.debugger = debugger
        self.outline = make_outline(debugger, Hiding.AUXILIARY, flat=False)
        self.describer = Describer(debugger, self.outline)

    def boxes(self, level: Level, colouring: Measure | None) -> list[MapBox]:
        self.describer.update()
        measurements, own = self.describer.measurements, level.items[: level.count]
        totals = (measurements.total(colouring, tensors_in(item)) for item in own) if colouring else ()
        largest = max(filter(None, totals), default=0)

        def box(place: int, item: Item) -> MapBox:
            row, leaving = self.describer.row(item), level.leaving.get(place, [])
            if leaving and row.tensor and row.tensor.index not in leaving:
                row = replace(row, tensor=tensor_facts(self.debugger, leaving[-1]))
            if row.tensor and not self._has_layouts:
                row = replace(row, tensor=replace(row.tensor, layout=""))
            if isinstance(item, Leaf) and item.role == "op" and not self._is_well_named(item):
                row = replace(row, name="")
            if place in level.read_back:
                row = replace(row, remark=f"← {self.outline.model.labels[level.read_back[place]]}")
            is_output = (item.kind if isinstance(item, Group) else item.role) == "output"
            further = 0 if row.name and row.fold else max(len(leaving) - 1, 0)
            if place >= level.count:  # it lies outside the level
                return MapBox(replace(row, kind="to" if is_output else "from", number=""), not is_output, further)
            reading = (
                measurements.reading(colouring, tensors_in(item), largest) if colouring and not is_output else None
            )
            return MapBox(row, not is_output, further, self._conversion(item), reading)

        return [box(place, item) for place, item in enumerate(level.items)]

    def _is_well_named(self, leaf: Leaf) -> bool:
        """Inside a module, most results have only a name that the exporter made up, which would widen the map."""
        model = self.outline.model
        return bool(leaf.label) or leaf.tensor in model.outputs or not model.scopes[leaf.op or 0]

    @cached_property
    def _has_layouts(self) -> bool:
        analysis = self.debugger.known_analysis
        return bool(analysis and len({value.layout for value in analysis.shapes.values()} - {None}) > 1)

    @cached_property
    def _conversions(self) -> dict[int, str]:
        """The ops whose result has another layout than their first input that is not a constant."""
        analysis, found = self.debugger.known_analysis, {}
        for op in self.outline.model.ops:
            reads = [tensor for tensor in op.reads if tensor not in self.outline.constant]
            if analysis and reads and op.writes and op.writes[0] not in self.outline.constant:
                source, result = analysis.shapes.get(reads[0]), analysis.shapes.get(op.writes[0])
                if source and result and source.layout and result.layout not in (None, source.layout):
                    found[op.index] = f"{source.layout}→{result.layout}"
        return found

    def _conversion(self, item: Item) -> str:
        if isinstance(item, Leaf):
            return self._conversions.get(item.op, "") if item.op is not None and item.role == "op" else ""
        return str(item.holds[list(self._conversions)].sum() or "") if self._conversions else ""


class MapView(GraphMap):
    BINDINGS: ClassVar[list[BindingType]] = bound(
        {"enter": "enter_or_run", "o": "enter", "backspace": "leave", "v": "next_colouring"}
    )
    hints = "⏎ enter  ⌫ leave  v colour  M listing  ↑↓←→ move  z zoom"

    def __init__(self, state: GraphState) -> None:
        super().__init__()
        self.state = state
        self.colouring: Measure | None = None
        self.level: Level | None = None
        self._contents: MapContents | None = None
        self._made_from: object = None
        self._followed: Target | None = None  # the selection that the cursor stands for
        self._is_selecting = False
        self._profile: object = None

    def sync(self) -> None:
        """A selection that was made elsewhere takes the map to its level."""
        state = self.state
        if self._contents is None or self._made_from != state.sources:
            self._contents, self._made_from = MapContents(state.debugger), state.sources
            self.level = self._followed = None
        if (profile := state.debugger.profile) and profile is not self._profile:
            self._profile, self.colouring = profile, TIME_ON_DEVICE if profile.file else TIME_HERE
        contents, outline = self._contents, self._contents.outline
        moved_elsewhere = state.selected is not self._followed and not self._is_selecting
        self._followed, self._is_selecting = state.selected, False
        if self.level is None:
            self._go_to(*locate(outline, state.selected) or ((outline.root,), 0))
        elif moved_elsewhere and (found := locate(outline, state.selected)):
            self._go_to(*found)
        level = self.level
        assert level is not None
        names = [group.label for group in level.path[1:] if group.kind != "run" or group is level.path[-1]]
        notes = [f"{level.first + 1:,}–{level.first + level.count:,} of {level.total:,}"] * (level.count < level.total)
        notes += [f"coloured by {self.colouring.name}"] if self.colouring else []
        breadcrumb = (outline.model.path.name, *names)
        self.show(contents.boxes(level, self.colouring), level.edges, breadcrumb, " · ".join(notes))

    def moved(self) -> None:
        if (level := self.level) is None or not level.items:
            return
        item, place = level.items[self.cursor], level.first + self.cursor
        if self.cursor in (0, level.count - 1) and level.count < level.total:
            self._go_to(level.path, place)
        self._is_selecting = True
        self.state.select(target_of(item))

    def chosen(self) -> None:
        self.call_later(self.action_enter_or_run)

    async def action_enter_or_run(self) -> None:
        if self.level and self.level.items and isinstance(self.level.items[self.cursor], Group):
            self.action_enter()
        else:
            await self.run_action("app.advance")

    def action_enter(self) -> None:
        if self.level and self.level.items and isinstance(item := self.level.items[self.cursor], Group):
            self._go_to((*self.level.path, item), 0)
            self.moved()

    def action_leave(self) -> None:
        if self.level and len(path := self.level.path) > 1:
            self._go_to(path[:-1], list(children_drawn(path[-2])).index(path[-1]))
            self.moved()

    def action_next_colouring(self) -> None:
        choices = [None, *self.state.listing.describer.measurements.available]
        self.colouring = choices[(choices.index(self.colouring) + 1) % len(choices) if self.colouring in choices else 0]
        self.sync()

    def _go_to(self, path: tuple[Group, ...], place: int) -> None:
        assert self._contents is not None
        level = self.level
        if level is None or level.path != path or not level.first < place < level.first + level.count - 1:
            level = self.level = make_level(self._contents.outline, path, place)
        self.cursor = place - level.first
