"""The answer of `profile`: where the time was measured, and then where it goes."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from heapq import heappop, heappush
from typing import Any

from inspector.analysis.moves import explanation, moves_by_position, op_types
from inspector.analysis.times import NodeTime, Profile, show_seconds
from inspector.report import Block, Report, Row, Table, heading
from runtime.graph.location import locate, source_type
from runtime.grouping import grouped
from runtime.model import Model
from runtime.patterns import Scope, common_glob, repeat_key
from runtime.text import Line, plural, short

SHOWN_ROWS = 10
_SHORT_NODE = 10e-6  # seconds; beside a node this short, the profiler's own work is large


def profile_report(model: Model, profile: Profile, limit: int | None = SHOWN_ROWS) -> Report:
    nodes, limit = sorted(profile.nodes, key=lambda node: -node.seconds), limit or len(profile.nodes)
    tables = _Tables(model, profile, limit)
    blocks: list[Block] = [*_summary(model, profile)]
    blocks += tables.by_type(nodes)
    blocks += tables.by_module(nodes)
    blocks += tables.by_node(nodes)
    blocks += tables.rasters(nodes)
    blocks += tables.unattributed(nodes)
    return Report(blocks, _as_json(model, profile, nodes))


def _summary(model: Model, profile: Profile) -> Iterator[Line]:
    total, plain, count = profile.total, profile.plain_seconds, len(profile.nodes)
    whole = "a whole run with the profiler on" if profile.file else "a plain run"
    beside = "" if plain is None else f", and {whole} takes {show_seconds(plain)}"
    take = "takes" if count == 1 else "take"
    yield Line(f"{model.path.name}: {plural(count, 'node')} {take} {show_seconds(total)}{beside}.", "heading")
    yield Line(f"Measured {profile.where}. Each time is {profile.method}.")
    if plain is not None and not profile.adds_up:
        if total < plain:
            cause = "The rest is the engine's work between the nodes, or time that other programs took."
        elif total < plain + count * _SHORT_NODE:
            cause = "Timing a node takes a few microseconds, which makes short nodes look slower than they are."
        elif profile.file:
            cause = "Some nodes may have run at the same time."
        else:
            cause = "Other programs have probably disturbed the runs. More --repeats would help."
        change = f"{abs(total / plain - 1):.0%} {'less' if total < plain else 'more'}" if plain else "more"
        yield Line(f"The nodes add up to {change} than {whole}. {cause}", "warning")
    if lost := _seconds([node for node in profile.nodes if node.op is None]):
        yield Line(f"{show_seconds(lost)} ({lost / total:.0%}) cannot be attributed to an op of the file.", "warning")
    yield from (Line(note, "note") for note in profile.notes)
    if not profile.file:
        yield Line("A phone's times and their order will differ. `profile` also reads a profile made on one.", "note")


def _seconds(nodes: Sequence[NodeTime]) -> float:
    return sum(node.seconds for node in nodes)


def _slowest_groups(nodes: Sequence[NodeTime], key: Callable[[NodeTime], Hashable]) -> list[list[NodeTime]]:
    groups = grouped((key(node), node) for node in nodes)
    return sorted(groups.values(), key=_seconds, reverse=True)


def _module_key(model: Model, node: NodeTime) -> Hashable:
    """The repeats of a module have one key. The stages that opscope derives are not repeats of each other."""
    scope = model.scopes[node.op or 0]
    return scope and (scope[:1] if model.derive_scopes else (), repeat_key(scope))


def _parts(model: Model, nodes: Sequence[NodeTime], limit: int) -> list[tuple[str, list[NodeTime]]]:
    """Modules that together hold each node once. The slowest are split into their children while the rows fit."""

    def scope_of(node: NodeTime) -> Scope:
        return model.scopes[node.op or 0]

    done, parts = list[tuple[str, list[NodeTime]]](), [(0.0, Scope(), list(nodes))]
    while parts:
        _, scope, group = heappop(parts)
        children = grouped((scope_of(node)[: len(scope) + 1], node) for node in group)
        if [*children] == [scope] or ((done or parts) and len(done) + len(parts) + len(children) > limit):
            done.append((".".join(scope), group))
            continue
        if own := children.pop(scope, None):
            done.append((f"{'.'.join(scope)} (its own ops)" if scope else "", own))
        for child, members in children.items():
            heappush(parts, (-_seconds(members), child, members))
    return done


class _Tables:
    def __init__(self, model: Model, profile: Profile, limit: int) -> None:
        self.model, self.profile, self.limit = model, profile, limit

    def by_type(self, nodes: Sequence[NodeTime]) -> list[Block]:
        groups = _slowest_groups(nodes, lambda node: node.type)
        return self._table("By type", (">nodes", "type"), [(each, (f"{len(each):,}", each[0].type)) for each in groups])

    def by_module(self, nodes: Sequence[NodeTime]) -> list[Block]:
        model, known = self.model, [node for node in nodes if node.op is not None]
        if not any(model.scopes[node.op or 0] for node in known):
            return []
        lost = [("(unattributed)", [node for node in nodes if node.op is None])] * (len(known) < len(nodes))

        def table(title: str, modules: list[tuple[str, list[NodeTime]]]) -> list[Block]:
            ranked = sorted([*modules, *lost], key=lambda each: -_seconds(each[1]))
            rows = [(group, (f"{len(group):,}", name or "(outside any module)")) for name, group in ranked]
            return self._table(title, (">nodes", "module"), rows)

        blocks = table("By module", _parts(model, known, self.limit - len(lost)))
        groups = _slowest_groups(known, lambda node: _module_key(model, node))
        repeats = [(common_glob(model.scopes[node.op or 0] for node in group), group) for group in groups]
        if not model.derive_scopes and any("*" in name for name, _ in repeats):
            blocks += table("By innermost module, with repeats summed", repeats)
        return blocks

    def by_node(self, nodes: Sequence[NodeTime]) -> list[Block]:
        def cells(node: NodeTime) -> tuple[str, ...]:
            if node.op is None:
                return "", short(node.type), self._work(node), short(node.name, 40)
            op = self.model.ops[node.op]
            name = ".".join(op.scope) or op.name or "".join(self.model.labels[each] for each in op.writes[:1])
            return f"#{node.op}", short(node.type), self._work(node), short(name, 40)

        columns = (">op", "ran as", "the file's ops", "module or name")
        return self._table("Slowest first", columns, [([node], cells(node)) for node in nodes])

    def rasters(self, nodes: Sequence[NodeTime]) -> list[Block]:
        if (plan := self.profile.plan) is None:
            return []
        model, moves = self.model, moves_by_position(self.model, plan)
        rasters = [node for node in nodes if node.command in moves]
        if not rasters:
            return []

        def cause(node: NodeTime) -> tuple[Hashable, str, str]:
            kind = source_type(model, model.ops[node.op or 0])
            return _module_key(model, node) or node.op, kind, moves[node.command or 0].route

        rows = []
        for group in _slowest_groups(rasters, cause):
            _, kind, route = cause(group[0])
            place = common_glob(model.scopes[node.op or 0] for node in group)
            place = str(locate(model, model.ops[group[0].op or 0])) if "*" not in place else place
            ops = len({node.op for node in group})
            number = f"#{group[0].op}" + f" +{ops - 1}" * (ops > 1)
            rows.append((group, (f"{len(group):,}", route, f"{kind} {number}", place)))
        title = f"Rasters by cause: {show_seconds(_seconds(rasters))}, {self._share(rasters)} of the time"
        slowest = rows[0][0][0]
        worst = replace(moves[slowest.command or 0], seconds=slowest.seconds)
        columns = (">rasters", "route", "cause", "module" if any(cells[-1] for _, cells in rows) else "")
        return [*self._table(title, columns, rows), *explanation(model, plan, worst)]

    def unattributed(self, nodes: Sequence[NodeTime]) -> list[Block]:
        lost = [node for node in nodes if node.op is None]
        rows = [([node], (short(node.type, 36), short(node.name, 48))) for node in lost]
        return self._table("Unattributed", ("ran as", "the engine's name"), rows) if 0 < len(lost) < len(nodes) else []

    def _work(self, node: NodeTime) -> str:
        if node.op is None:
            return f"{plural(len(node.covers), 'op')}, #{node.covers[0]}–#{node.covers[-1]}" if node.covers else "?"
        if not node.covers:
            return f"for {self.model.ops[node.op].type}"
        return op_types(self.model, node.covers, 28, [node.op])

    def _share(self, nodes: Sequence[NodeTime]) -> str:
        return f"{_seconds(nodes) / self.profile.total:.1%}" if self.profile.total else "–"

    def _table(
        self, title: str, columns: Sequence[str], rows: Sequence[tuple[Sequence[NodeTime], Sequence[str]]]
    ) -> list[Block]:
        """A row leads to its slowest node. A last row holds the time of those that are left out."""
        shown = [
            Row((show_seconds(_seconds(nodes)), self._share(nodes), *cells), nodes[0].op, nodes[0].command)
            for nodes, cells in rows[: self.limit]
        ]
        rest = [node for nodes, _ in rows[self.limit :] for node in nodes]
        more = f"… and {len(rows) - self.limit:,} more, which take {show_seconds(_seconds(rest))} ({self._share(rest)})"
        return [*heading(title), Table((">time", ">share", *columns), shown), *[Line(more, "note")] * bool(rest)]


def _as_json(model: Model, profile: Profile, nodes: Sequence[NodeTime]) -> dict[str, Any]:
    moves = moves_by_position(model, profile.plan) if profile.plan else {}

    def op_json(index: int) -> dict[str, Any]:
        return {"index": index, "name": model.ops[index].name, "type": model.ops[index].type}

    def node_json(node: NodeTime) -> dict[str, Any]:
        move = moves.get(-1 if node.command is None else node.command)
        return {
            "name": node.name,
            "type": node.type,
            "seconds": node.seconds,
            "op": None if node.op is None else op_json(node.op),
            "module": None if node.op is None else ".".join(model.scopes[node.op]),
            "source_ops": [*map(op_json, node.covers)],
            "raster": move and {"position": move.position, "route": move.route, "bytes": move.nbytes},
        }

    def totals(name: str, group: Sequence[NodeTime]) -> dict[str, Any]:
        return {"name": name, "seconds": _seconds(group), "nodes": len(group)}

    modules: dict[Scope, list[NodeTime]] = defaultdict(list)
    for node in nodes:
        scope = () if node.op is None else model.scopes[node.op]
        for depth in range(1, len(scope) + 1):
            modules[scope[:depth]].append(node)
    return {
        "engine": profile.engine,
        "measured": profile.where,
        "file": profile.file or None,
        "method": profile.method,
        "total_seconds": profile.total,
        "whole_run_seconds": profile.plain_seconds,
        "adds_up": None if profile.plain_seconds is None else profile.adds_up,
        "unattributed_seconds": _seconds([node for node in nodes if node.op is None]),
        "ops": [*map(node_json, nodes)],
        "types": [totals(group[0].type, group) for group in _slowest_groups(nodes, lambda node: node.type)],
        "modules": [totals(".".join(scope), group) for scope, group in modules.items()],
        "notes": list(profile.notes),
    }
