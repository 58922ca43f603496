"""A profile as plain data: what an engine ran, how long that took, and which of the file's ops it stood for."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from runtime.plan.plan import Plan

MAX_DISAGREEMENT = 0.25  # between the sum of the nodes and a plain run, as a share of the plain run


@dataclass(frozen=True, slots=True)
class NodeTime:
    """One node, kernel or command of the engine. It need not be an op of the file."""

    name: str
    type: str
    seconds: float  # in one run of the model, without the nodes of its subgraphs
    op: int | None = None  # the op that its time counts towards; None if that is not known
    covers: tuple[int, ...] = ()  # the ops whose work it does; empty if the engine added it for the sake of `op`
    command: int | None = None  # its position in `Profile.plan`


@dataclass(frozen=True, eq=False)
class Profile:
    engine: str
    nodes: Sequence[NodeTime]
    method: str  # how a node's time was made from the runs, as a phrase
    file: str = ""  # the name of the file that it was read from; empty if it was measured on this machine
    setup: str = ""  # what is known of the machine, the back end and the settings
    plain_seconds: float | None = None  # a whole run, timed as one
    notes: Sequence[str] = ()
    plan: Plan | None = None  # the engine's commands, in a format whose plan is the engine's own

    @cached_property
    def total(self) -> float:
        return sum(node.seconds for node in self.nodes)

    @property
    def where(self) -> str:
        place = f"on the device that wrote {self.file}" if self.file else "on this machine"
        return f"{place}, by {self.engine}" + f" {self.setup}" * bool(self.setup)

    @property
    def adds_up(self) -> bool:
        plain = self.plain_seconds
        return plain is None or abs(self.total - plain) <= MAX_DISAGREEMENT * plain

    @cached_property
    def by_op(self) -> Mapping[int, float]:
        seconds: dict[int, float] = defaultdict(float)
        for node in self.nodes:
            if node.op is not None:
                seconds[node.op] += node.seconds
        return dict(seconds)

    def by_command(self, plan: Plan) -> Mapping[int, float]:
        """The times of a plan's commands, by position. A command that did not run by itself has none."""
        seconds: dict[int, float] = defaultdict(float)
        if self.plan is None:
            positions = {(command.op, command.type): at for at, command in enumerate(plan.commands)}
            for node in self.nodes:
                if node.covers and node.op is not None and (node.op, node.type) in positions:
                    seconds[positions[node.op, node.type]] += node.seconds
        elif _outline(plan) == _outline(self.plan):
            seconds.update({node.command: node.seconds for node in self.nodes if node.command is not None})
        return dict(seconds)


def _outline(plan: Plan) -> list[tuple[int, str, str]]:
    return [(command.op, command.name, command.type) for command in plan.commands]


def show_seconds(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:.3g} s" if seconds < 999.5 else f"{seconds:,.0f} s"
    return f"{seconds * 1e3:.3g} ms" if seconds >= 0.9995e-3 else f"{round(seconds * 1e6, 2):.3g} µs"
