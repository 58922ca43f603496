"""The answer of `changes`: the totals, and then each kind of change once, with how often and where it happened."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from inspector.changes.model_changes import ModelChanges
from inspector.changes.op_changes import Change, ChangeKind
from inspector.changes.op_graph import OpGraph
from inspector.report import Block, Report, Row, Table, first_rows, heading
from runtime.model import Op
from runtime.patterns import Scope, common_glob, common_scope, repeat_key
from runtime.text import Line, plural, short, show_bytes, show_count, show_number

ROWS = 12
INTERFACE_ROWS = 6
NAMED = 4  # op types in one change, and modules or new names in one line

_ANY_OP = "ops of several types"  # A new type or scale of results is summed over all op types.
_TOTALS: dict[str, tuple[str, Callable[[int], str]]] = {
    "ops": ("ops", "{:,}".format),
    "parameters": ("parameters", show_count),
    "weight_bytes": ("weights", show_bytes),
    "flops": ("FLOPs", show_count),
    "peak_bytes": ("peak memory", show_bytes),
}


def changes_report(found: ModelChanges, everything: bool = False) -> Report:
    """Rows lead to the ops of the new model. With `everything`, each change has a row, under its module."""
    old, new = found.matching.old.model.path, found.matching.new.model.path
    names = (old.name, new.name) if old.name != new.name else (str(old), str(new))
    blocks: list[Block] = [Line(f"{names[0]} → {names[1]}: {_headline(found)}", "heading")]
    if found.any:
        rows = [Row((each.role, short(each.name, 40), each.text)) for each in found.interface]
        blocks += ["", _totals(found), *[""] * bool(rows)]
        blocks += first_rows(("", "", ""), rows, len(rows) if everything else INTERFACE_ROWS) if rows else []
        blocks += _each_change(found) if everything else _summed(found)
    notes = [Line(text, "note") for text in dict.fromkeys(_notes(found))]
    return Report([*blocks, *[""] * bool(notes and found.any), *notes], _data(found))


def _headline(found: ModelChanges) -> str:
    if not found.any:
        return "no changes." if found.matching.same_format else "no changes in what can be compared across formats."
    counts = [f"{plural(len(ops), 'op')} {word}" for word, ops in _ops_by_status(found).items() if ops]
    return f"{', '.join(counts)}." if counts else "only the inputs or outputs differ."


def _totals(found: ModelChanges) -> Table:
    old, new = map(asdict, found.sizes)

    def growth(key: str) -> str:
        return "" if not old[key] or abs(new[key] / old[key] - 1) < 0.005 else f"{new[key] / old[key] - 1:+.0%}"

    rows = [
        Row((name, *(show(size[key]) for key, (_, show) in _TOTALS.items())))
        for name, size in (("old", old), ("new", new))
    ]
    rows += [Row(("", *map(growth, _TOTALS)))] * any(map(growth, _TOTALS))
    return Table(("", *(f">{title}" for title, _ in _TOTALS.values())), rows)


def _summed(found: ModelChanges) -> Iterator[Block]:
    """Changes that alter what an op computes come before those that only rewrite it."""
    groups: dict[tuple[str, tuple[str, ...]], list[Change]] = {}
    for change in found.ops:
        topics = tuple(dict.fromkeys(each.topic for each in change.details))
        groups.setdefault((_what(found, change, summed=True), topics), []).append(change)
    ordered = sorted(groups.items(), key=lambda item: (_is_routine(found, item[1][0]), -len(item[1])))
    rows, width = [], len(f"{max(map(len, groups.values()), default=0):,}")
    for (what, _), changes in ordered:
        where = _name(found, changes[0]) if len(changes) == 1 else _modules(found, changes)
        types = {_what(found, each) for each in changes} if what == _ANY_OP else ()
        text = _sentence(min(types) if len(types) == 1 else what, changes) + f"  ({where})" * bool(where)
        rows.append(Row((f"{len(changes):>{width},} × {text}",), _new_op(changes[0])))
    if not rows:
        return
    yield ""
    yield Table(("",), rows[:ROWS], wraps=True)
    if rest := ordered[ROWS:]:
        yield Line(f"… and {plural(sum(len(each) for _, each in rest), 'more change')}. --all lists them.", "note")
    scopes = [_scope(found, change) for change in found.ops]
    outer = len(common_scope(filter(None, scopes)))
    counts = Counter(".".join(scope[: outer + 1]) for scope in scopes if scope)
    if len(counts) > 1:
        listed = ", ".join(f"{short(name, 32)} {count:,}" for name, count in counts.most_common(NAMED))
        yield f"By module: {listed}{', …' * (len(counts) > NAMED)}"


def _each_change(found: ModelChanges) -> Iterator[Block]:
    by_module: dict[Scope, list[Row]] = {}
    for change in sorted(found.ops, key=lambda each: _progress(found, each)):
        row = Row((f"  {_name(found, change)}", _sentence(_what(found, change), [change])), _new_op(change))
        by_module.setdefault(_scope(found, change)[:-1] or _scope(found, change), []).append(row)
    for scope, rows in by_module.items():
        yield from heading(".".join(scope) or "Outside any module")
        yield Table(("", ""), rows, wraps=True)


def _progress(found: ModelChanges, change: Change) -> float:
    side, ops = _shown_side(found, change)
    return side.position[ops[0]] / len(side.position)


def _shown_side(found: ModelChanges, change: Change) -> tuple[OpGraph, Sequence[int]]:
    return (found.matching.old, change.old) if change.old else (found.matching.new, change.new)


def _is_routine(found: ModelChanges, change: Change) -> bool:
    side, ops = _shown_side(found, change)
    is_rewrite = change.kind in (ChangeKind.FUSED, ChangeKind.SPLIT)
    return is_rewrite or (
        not change.details and all(((work := side.work(i)) and not work.computes) or i in side.auxiliary for i in ops)
    )


def _what(found: ModelChanges, change: Change, summed: bool = False) -> str:
    side, ops = _shown_side(found, change)
    if change.kind in (ChangeKind.ADDED, ChangeKind.REMOVED):
        auxiliary = side.auxiliary.get(ops[0]) if summed else None
        return f"{auxiliary or _types(side, ops)} {change.kind}"
    before, after = _types(found.matching.old, change.old), _types(found.matching.new, change.new)
    if before != after or not change.has_partners:
        return f"{before} became {after}"
    return _ANY_OP if summed and all(each.of_result for each in change.details) else before


def _types(side: OpGraph, ops: Sequence[int]) -> str:
    names = [_type(side.model.ops[index]) for index in sorted(ops, key=side.position.__getitem__)]
    if len(names) <= NAMED:
        return " + ".join(names)
    distinct = list(dict.fromkeys(names))
    return f"{len(names):,} ops ({', '.join(distinct[:NAMED])}{', …' * (len(distinct) > NAMED)})"


def _type(op: Op) -> str:
    """A variant may be a domain, such as com.microsoft.nchwc, whose last part is enough."""
    return f"{op.type}({op.variant.rpartition('.')[2]})" if op.variant else op.type


def _sentence(what: str, changes: Sequence[Change]) -> str:
    """A detail is spelt out if it is the same in all of the changes."""
    parts: list[str] = []
    for topic in dict.fromkeys(each.topic for each in changes[0].details):
        details = [each for change in changes for each in change.details if each.topic == topic]
        texts, errors = dict.fromkeys(each.text for each in details), [each.error for each in details if each.error]
        if len(texts) == 1 or (len(changes) == 1 and not errors):
            parts += texts
        else:
            parts.append(
                f"{topic.removeprefix('other ')} off by up to {show_number(max(errors), 2)}" if errors else topic
            )
    return f"{what}: {', '.join(parts)}" if parts else what


def _name(found: ModelChanges, change: Change) -> str:
    side, ops = _shown_side(found, change)
    op = side.model.ops[ops[0]]
    return short(op.name or next((side.model.labels[tensor] for tensor in op.writes), f"#{op.index}"), 40)


def _scope(found: ModelChanges, change: Change) -> Scope:
    """A module that one of the files names is better than a block that was derived from the graph."""
    sides = [
        (side.model, ops) for side, ops in ((found.matching.old, change.old), (found.matching.new, change.new)) if ops
    ]
    named = (model.ops[ops[0]].scope for model, ops in sides)
    if any(not side.model.derive_scopes for side in (found.matching.old, found.matching.new)):
        return next(filter(None, named), ())
    return sides[0][0].scopes[sides[0][1][0]]


def _modules(found: ModelChanges, changes: Sequence[Change]) -> str:
    """The part of their modules' paths that all share, with `*` for the numbers of repeats."""
    scopes = [scope for change in changes if (scope := _scope(found, change))]
    if 2 * len(scopes) <= len(changes):
        return ""
    depth = len(common_scope(map(repeat_key, scopes)))
    return short(common_glob(scope[:depth] for scope in scopes), 40)


def _new_op(change: Change) -> int | None:
    return change.new[0] if change.new else None


def _notes(found: ModelChanges) -> Iterator[str]:
    old, new = found.matching.old.model, found.matching.new.model
    if found.renamed:
        names = ", ".join(f"{short(each.name)} → {short(each.text)}" for each in found.renamed[:NAMED])
        yield f"Inputs and outputs with new names: {names}{', …' * (len(found.renamed) > NAMED)}"
    if found.matching.same_format:
        if texts := [f"{key} {_entry_change(a or '', b or '')}" for key, (a, b) in _metadata(found).items()]:
            yield f"Metadata: {'; '.join(texts[:NAMED])}{'; …' * (len(texts) > NAMED)}"
    else:
        yield "Across formats, some attributes and the order of weights are not compared. `opscope diff` runs both."
    for side in (found.matching.old, found.matching.new):
        if count := len(side.unreadable):
            yield f"{plural(count, 'weight')} of {side.model.path.name} cannot be read, so only shapes are compared."
    for model, size in zip((old, new), found.sizes, strict=True):
        if size.unsized_ops and found.any:
            yield f"The totals omit {plural(size.unsized_ops, 'op')} of {model.path.name}, whose shapes are not known."


def _entry_change(before: str, after: str) -> str:
    """Describe a changed metadata entry. If it is a list, only the items that changed are named."""
    items, others = before.split(", "), after.split(", ")
    lost, gained = (
        short(", ".join(each for each in a if each not in b), 40) for a, b in ((items, others), (others, items))
    )
    return f"{lost} → {gained}" if lost and gained else f"gains {gained}" if gained else f"loses {lost}"


def _metadata(found: ModelChanges) -> dict[str, tuple[str | None, str | None]]:
    old, new = found.matching.old.model.metadata, found.matching.new.model.metadata
    return {key: (old.get(key), new.get(key)) for key in {**old, **new} if (old.get(key) or "") != (new.get(key) or "")}


def _ops_by_status(found: ModelChanges) -> dict[str, list[tuple[OpGraph, int, Change]]]:
    old, new = found.matching.old, found.matching.new
    return {
        "added": [(new, index, each) for each in found.ops for index in each.new[each.has_partners :]],
        "removed": [(old, index, each) for each in found.ops for index in each.old[each.has_partners :]],
        "changed": [(new, each.new[0], each) for each in found.ops if each.has_partners],
    }


def _data(found: ModelChanges) -> dict[str, Any]:
    old, new = found.matching.old, found.matching.new

    def described(side: OpGraph, index: int) -> dict[str, Any]:
        op = side.model.ops[index]
        return {"index": index, "name": op.name, "type": op.type, "module": ".".join(side.model.scopes[index])}

    def entry(status: str, side: OpGraph, index: int, change: Change) -> dict[str, Any]:
        before = (
            {"was": described(old, change.old[0]), "details": [each.text for each in change.details]}
            if status == "changed"
            else {}
        )
        return described(side, index) | {"how": change.kind} | before

    return {
        **{status: [entry(status, *each) for each in ops] for status, ops in _ops_by_status(found).items()},
        "rewrites": [
            {
                "how": each.kind,
                "old": [described(old, i) for i in each.old],
                "new": [described(new, i) for i in each.new],
            }
            for each in found.ops
            if each.kind in (ChangeKind.FUSED, ChangeKind.SPLIT, ChangeKind.REPLACED)
        ],
        "interface": [asdict(each) for each in found.interface],
        "renamed": [{"role": each.role, "old": each.name, "new": each.text} for each in found.renamed],
        "metadata": {key: {"old": a, "new": b} for key, (a, b) in _metadata(found).items()},
        "old": asdict(found.sizes[0]),
        "new": asdict(found.sizes[1]),
    }
