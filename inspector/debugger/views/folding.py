"""Which groups of an outline are open, and the rows that this leaves."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from inspector.debugger.views.outline import Group, Item, Outline
from runtime.display.target import SelectedModule

SMALLEST_OPENED = 0.04  # An overview leaves a module folded if it has less than this share of the ops.
ALWAYS_OPENED = 0.9  # A module with this share is the model itself, so it is opened even if its rows must scroll.


@dataclass(slots=True)
class TreeRow:
    item: Item
    path: tuple[Group, ...] = ()  # the groups around it, without the root
    is_open: bool = False


@dataclass
class Folding:
    """Groups are known by their names, so that this outlasts a change in which ops are hidden."""

    opened: set[str] = field(default_factory=set)  # by the user; these stay open
    revealed: dict[str, set[int]] = field(default_factory=dict)  # to show an op, with the children that lead to it

    def reveal(self, outline: Outline, ops: Iterable[int], *, down_to: SelectedModule | None = None) -> bool:
        """Open the way to these ops in place of the last ones, but not the module `down_to`. Says if rows changed."""
        found: dict[str, set[int]] = {}
        for op in () if outline.flat else ops:
            for group, place in outline.path_to(op):
                if down_to is not None and _is_within(group, down_to.name):
                    break
                if group is not outline.root and group.name not in self.opened:
                    found.setdefault(group.name, set()).update([place] * (group.kind == "run"))
        changed, self.revealed = found != self.revealed, found
        return changed

    def open(self, group: Group) -> None:
        self.opened.add((group.whole or group).name)

    def close(self, group: Group) -> None:
        self.opened.discard(group.name)
        self.revealed.pop(group.name, None)

    def rows(self, outline: Outline) -> list[TreeRow]:
        def rows_of(items: Iterable[Item], path: tuple[Group, ...]) -> Iterator[TreeRow]:
            for item in items:
                if not isinstance(item, Group):
                    yield TreeRow(item, path)
                elif item.kind == "run" and item.name in self.revealed and item.name not in self.opened:
                    yield from rows_of(_split(item, self.revealed[item.name]), path)
                elif outline.flat or item.name in self.opened or item.name in self.revealed:
                    yield TreeRow(item, path, is_open=True)
                    yield from rows_of(item.children, () if outline.flat else (*path, item))
                else:
                    yield TreeRow(item, path)

        return list(rows_of(outline.root.children, ()))


def overview(outline: Outline, room: int) -> Folding:
    """Open the largest modules for as long as the whole model fits in this many rows. Repeats stay folded."""
    folding, least = Folding(), SMALLEST_OPENED * len(outline.model.ops)
    room -= len(outline.root.children)
    waiting = _modules_in(outline.root)
    while waiting:
        largest = max(waiting, key=lambda group: len(group.ops))
        if len(largest.ops) < least:
            break
        waiting.remove(largest)
        fits = len(largest.children) <= room or len(largest.ops) >= ALWAYS_OPENED * len(outline.model.ops)
        # A module that is mostly a list of ops says no more about the model's structure when it is open.
        if fits and any(isinstance(child, Group) for child in largest.children):
            folding.open(largest)
            room -= len(largest.children)
            waiting += _modules_in(largest)
    return folding


def _modules_in(group: Group) -> list[Group]:
    return [child for child in group.children if isinstance(child, Group) and child.kind == "module"]


def _split(run: Group, shown: set[int]) -> Iterator[Item]:
    """The repeats that are shown get rows of their own, and those before, between and after share one each."""
    start = 0
    for place in (*sorted(shown), len(run.children)):
        if start < place:
            yield run.part(start, place)
        if place < len(run.children):
            yield run.children[place]
        start = place + 1


def _is_within(group: Group, module: str) -> bool:
    return f"{group.name}.".startswith(f"{module}.")
