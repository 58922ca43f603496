"""One level of the tree of modules, as the nodes and edges of the map."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from inspector.debugger.views.outline import Group, Item, Leaf, Outline, links, ops_in
from runtime.display.target import Target

WRAPPER_SHARE = 0.8  # A module with more of its parent's ops than this only wraps the model, and is drawn opened.
MAX_BOXES = 150  # of a longer level, only this many around the selection are drawn


@dataclass
class Level:
    path: tuple[Group, ...]  # from the root to the group that is drawn
    items: list[Item]  # its children, and then the tensors that enter and leave it
    first: int  # the place of the first item among all the children
    total: int  # of children
    edges: list[tuple[int, int]] = field(default_factory=list)
    leaving: dict[int, list[int]] = field(default_factory=dict)  # the tensors that each item gives to others
    read_back: dict[int, int] = field(default_factory=dict)  # a tensor that an item reads from one that begins later

    @property
    def count(self) -> int:
        """How many of the level's children are drawn."""
        return min(self.total, MAX_BOXES)


def children_drawn(group: Group) -> Iterator[Item]:
    for child in group.children:
        wraps = isinstance(child, Group) and child.kind == "module" and len(child.ops) > WRAPPER_SHARE * len(group.ops)
        yield from children_drawn(child) if wraps and isinstance(child, Group) else [child]


def make_level(outline: Outline, path: tuple[Group, ...], around: int = 0) -> Level:
    children = list(children_drawn(path[-1]))
    first = max(min(around - MAX_BOXES // 2, len(children) - MAX_BOXES), 0)
    level = Level(path, children[first : first + MAX_BOXES], first, len(children))
    model, edges = outline.model, set()
    entering: dict[int, set[int]] = {}
    leaving: dict[int, int] = {}
    found = list(links(outline, level.items))
    if len(path) > 1:  # At the root, the model's outputs are children.
        read = {source for _, source, _ in found}
        unread = ((at, item) for at, item in enumerate(level.items) if at not in read)
        found += [(tensor, at, -1) for at, item in unread for tensor in _outputs_in(outline, item)]
    for tensor, source, reader in found:
        if source < 0:
            entering.setdefault(tensor, set()).add(reader)
            continue
        if tensor not in level.leaving.setdefault(source, []):
            level.leaving[source].append(tensor)
        if reader < 0:
            leaving.setdefault(source, tensor)
        elif source < reader:
            edges.add((source, reader))
        else:
            level.read_back[reader] = tensor
    shared: dict[frozenset[int], list[int]] = {}  # tensors with the same readers share an arrow
    for tensor, readers in entering.items():
        shared.setdefault(frozenset(readers), []).append(tensor)
    for same_readers, tensors in shared.items():
        edges.update((len(level.items), reader) for reader in same_readers)
        level.leaving[len(level.items)] = tensors
        level.items.append(Leaf(model.producer.get(tensors[0]), tensors[0], "input"))
    for source, tensor in leaving.items():
        edges.add((source, len(level.items)))
        level.items.append(Leaf(model.producer.get(tensor), tensor, "output"))
    results = ((at, item) for at, item in enumerate(level.items) if isinstance(item, Leaf) and item.role == "result")
    edges.update((at - _distance_to_op(level.items, at), at) for at, _ in results if _distance_to_op(level.items, at))
    level.edges = sorted(edges)
    return level


def locate(outline: Outline, target: Target) -> tuple[tuple[Group, ...], int] | None:
    """The level that has a box for a target, and the box's place in it. None if the target is hidden."""
    ops = [op for op in target.module.ops if op not in outline.hidden] if target.module else [target.op]
    path: tuple[Group, ...] = (outline.root,)
    while ops:
        children = list(children_drawn(path[-1]))
        place = next((at for at, child in enumerate(children) if _holds(child, ops[0], target)), None)
        if place is None:
            break
        child = children[place]
        if not isinstance(child, Group) or child.kind == "input":
            return path, place
        if target.module and set(ops).issuperset(op for op in child.ops if op not in outline.hidden):
            return path, place
        path = (*path, child)
    return None


def _holds(item: Item, op: int | None, target: Target) -> bool:
    if op is not None:
        return op in ops_in(item)
    return target.tensor in item.tensors if isinstance(item, Group) else item.tensor == target.tensor


def _outputs_in(outline: Outline, item: Item) -> list[int]:
    if isinstance(item, Group):
        return [tensor for tensor in outline.model.outputs if item.holds[outline.producers[tensor]]]
    return [item.tensor] if item.tensor is not None and item.tensor in outline.model.outputs else []


def _distance_to_op(items: Sequence[Item], at: int) -> int:
    """How many items lie between an op's further result and the op itself; 0 if the op is not drawn."""
    before = enumerate(reversed(items[:at]), 1)
    return next((distance for distance, item in before if isinstance(item, Leaf) and item.role == "op"), 0)
