"""The selection and the folding. The listing and the map share them, and only the screen's thread changes them."""

from collections.abc import Callable
from dataclasses import replace

from inspector.debugger.core import Debugger
from inspector.debugger.views.folding import Folding, overview
from inspector.debugger.views.listing import Hiding, Listing, make_outline
from inspector.debugger.views.outline import Group, target_of
from runtime.display.target import Target

MOST_OPS_FLAT = 64  # without constants; a model with no more than these opens as a flat list
MOST_OPS_GROUPED_AT_ONCE = 2_500  # In a larger model that names no modules, finding blocks would delay the first frame.


class GraphState:
    def __init__(self, debugger: Debugger, changed: Callable[[], None]) -> None:
        self.debugger, self._changed = debugger, changed
        self.selected = debugger.focus
        self.user_moves = 0  # how often the user has selected something
        self.row = 0  # of the listing
        self.version = 0  # counts the changes of the listing's rows
        self.is_untouched = True  # until the user or the run moves
        self.adapts_to_room = True  # until the first key, after which a pane that grows must not fold the model
        self._room = 22
        self._kept: int | None = None  # a hidden op that is shown because it was selected
        model = debugger.model
        outline = make_outline(debugger, Hiding.AUXILIARY, flat=True)
        self._is_large = len(model.ops) - len(outline.hidden) > MOST_OPS_FLAT
        self.flat = not self._is_large or (bool(model.derive_scopes) and len(model.ops) > MOST_OPS_GROUPED_AT_ONCE)
        self.hiding = Hiding.AUXILIARY if self._is_large else Hiding.STORED
        self._folds_later = self._is_large and self.flat
        self._rebuild(None)

    @property
    def hidden_ops(self) -> frozenset[int]:
        """The ops that `next` passes over."""
        hidden = self.listing.outline.hidden
        return hidden if self._kept is None else hidden | {self._kept}

    def select(self, target: Target) -> None:
        """Select a target that the user chose outside the listing."""
        self.user_moves += 1
        self.follow(target)

    def follow(self, target: Target, *, with_next_op: bool = False) -> None:
        """Select a target, and open the modules around it."""
        model, listing = self.debugger.model, self.listing
        if target.op is None and target.tensor is not None:
            embedded = model.tensors[target.tensor].embedded
            owner = model.readers[target.tensor][0] if embedded else model.producer.get(target.tensor)
            target = Target(owner, target.tensor)
        self.selected, self.is_untouched = target, False
        ops = [] if target.op is None else [target.op]
        if target.module:
            ops = [op for op in reversed(target.module.ops) if op not in listing.outline.hidden][:1] or ops
        if ops and ops[0] in listing.outline.hidden:
            self._kept = ops[0]
            self._rebuild(listing.folding)
        listing, coming = self.listing, self.debugger.op
        ops += [coming.index] if with_next_op and coming and not target.module else []
        if listing.folding.reveal(listing.outline, ops, down_to=target.module):
            self._lay_out()
        self._find_selected()
        self._changed()

    def move_to_row(self, row: int) -> None:
        self.user_moves += 1
        self.row, self.selected, self.is_untouched = row, target_of(self.listing.rows[row].item), False
        self._changed()

    def set_open(self, group: Group, is_open: bool) -> None:
        folding = self.listing.folding
        folding.open(group) if is_open else folding.close(group)
        self._lay_out()
        self.selected = group.target
        if group.whole:  # the whole run is open now
            self.selected = target_of(group.children[0])
        self._find_selected(group)
        self.move_to_row(self.row)

    def cycle_hiding(self) -> None:
        self.hiding, self._kept = Hiding((self.hiding + 1) % len(Hiding)), None
        self._rebuild(self.listing.folding)
        self._changed()

    def set_flat(self, flat: bool) -> None:
        """Switch between the flat list and the tree. The tree is folded to an overview again."""
        self.flat, self._folds_later = flat, False
        self._rebuild(None)
        if self.listing.rows:
            self.move_to_row(self.row)

    def fit_to(self, rows: int) -> None:
        changed, self._room = rows != self._room, rows
        if changed and self.is_untouched and self.adapts_to_room and not self.flat:
            self.listing.folding = overview(self.listing.outline, rows)
            self._lay_out()
            self._changed()

    def update(self) -> None:
        """Catch up with the debugger. Its analysis tells what else to hide, and a `diff` can bring modules."""
        if self._made_from != self.sources:
            if self._folds_later and self.debugger.known_analysis:
                self.flat = self._folds_later = False
            keeps_folding = not (self.listing.outline.flat or (self.is_untouched and self.adapts_to_room))
            self._rebuild(self.listing.folding if keeps_folding else None)
            if not self.is_untouched:
                self.follow(self.selected)
        self.listing.update()

    @property
    def sources(self) -> tuple[object, ...]:
        """What an outline is made from."""
        analysis = self.debugger.known_analysis
        return self.debugger.model, analysis and analysis.known_notes, self.debugger.profile

    def _rebuild(self, folding: Folding | None) -> None:
        self._made_from = self.sources
        outline = make_outline(self.debugger, self.hiding, flat=self.flat, keep=self._kept)
        self.listing = Listing(self.debugger, outline, folding or overview(outline, self._room))
        self.version += 1
        if self.is_untouched and not self.flat and self.listing.rows:
            self.row, self.selected = 0, target_of(self.listing.rows[0].item)
        else:
            self._find_selected()

    def _lay_out(self) -> None:
        self.listing.lay_out()
        self.version += 1

    def _find_selected(self, group: Group | None = None) -> None:
        rows = self.listing.rows
        row = next((at for at, each in enumerate(rows) if each.item is group), None) if group else None
        row = self.listing.find(self.selected) if row is None else row
        self.row = max(min(self.row, len(rows) - 1), 0) if row is None else row
        if row is not None and self.selected.module and isinstance(item := rows[row].item, Group):
            self.selected = replace(item.target, command=self.selected.command)
