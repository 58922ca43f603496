"""Commands and virtual tensors. A virtual tensor is only its regions, until a command reads it and it gets a Raster."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import TypeAlias

from runtime.formats.mnn.plan.faults import fusion_error, out_of_bounds
from runtime.formats.mnn.plan.fuse import fused
from runtime.model import Op, Usage
from runtime.plan.draft import Draft
from runtime.plan.plan import Command, Raster
from runtime.plan.region import Region
from runtime.value import DType, Layout, Shape, Value

Lowering: TypeAlias = Callable[..., None]  # takes the builder, the op and then the tensors that the op reads

MAX_FUSION_TRIALS = 200_000  # pairs of regions for one raster; past that, its regions stay as they are


@dataclass(slots=True, eq=False)
class _Virtual:
    op: int
    regions: list[Region]  # its own at first, and fused once it has a Raster
    serial: bool = False
    absorbed: set["_Virtual"] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)
    has_raster: bool = False
    trials: int = 0


class Builder:
    def __init__(self, draft: Draft, graph: int) -> None:
        self.draft, self.graph = draft, graph
        self._virtual: dict[int, _Virtual] = {}

    def begin(self, op: Op) -> None:
        """What follows belongs to this op."""
        self.op, self._numbers = op, count()

    def __getitem__(self, tensor: int) -> Value:
        return self.draft.values[tensor]

    def is_constant(self, tensor: int) -> bool:
        return self.draft.usage.get(tensor) is Usage.CONSTANT

    def temp(
        self, like: int, shape: Shape | None = None, layout: Layout | None = None, dtype: DType | None = None
    ) -> int:
        """A tensor of the engine's own."""
        model = self[like]
        value = Value(model.shape if shape is None else shape, dtype or model.dtype, None, layout or model.layout)
        return self.draft.add(f"{self.op.name or self.op.type}#{next(self._numbers)}", value)

    def constant(self, like: int, shape: Shape = ()) -> int:
        index = self.temp(like, shape, Layout.NHWC)
        self.draft.usage[index] = Usage.CONSTANT
        return index

    def define(self, tensor: int, regions: Iterable[Region], *, serial: bool = False, warning: str = "") -> int:
        """Make a tensor virtual."""
        own = self.draft.own_regions[tensor] = tuple(regions)
        self._virtual[tensor] = _Virtual(self.op.index, list(own), serial, warnings=[warning] if warning else [])
        return tensor

    def copy(self, tensor: int, source: int) -> int:
        return self.define(tensor, [Region.flat(source, self[source].size)])

    def alias(self, tensor: int, source: int) -> int:
        """Like `copy`, but a virtual source hands its regions over."""
        if source not in self._virtual:
            return self.copy(tensor, source)
        self.define(tensor, self._virtual[source].regions)
        self._virtual[tensor].absorbed.add(self._virtual[source])
        return tensor

    def command(
        self, kind: str, inputs: Sequence[int], outputs: Sequence[int], *, named: bool = True, warning: str = ""
    ) -> None:
        """`named` is for a command that goes by its op's name."""
        for index in inputs:
            self.materialise(index)
        op = self.op
        name, variant = (op.name, op.variant) if named else ("", "")
        self.draft.commands.append(
            Command(op.index, kind, (*inputs,), (*outputs,), (), None, self.graph, op.subgraphs, name, variant, warning)
        )

    def computed(self, kind: str, inputs: Sequence[int], output: int) -> int:
        """A step of an op that the engine expands."""
        self.command(kind, inputs, [output], named=False)
        return output

    def settle(self, tensor: int, cause: str) -> None:
        """An output gets its Raster at once, and is an ordinary tensor from then on."""
        self.materialise(tensor, cause)
        self._virtual.pop(tensor, None)

    def materialise(self, tensor: int, cause: str = "") -> None:
        """Give a virtual tensor its Raster. Without a `cause`, that is because the current op reads it."""
        # A chain of moves that do not fuse can be longer than Python's stack is deep.
        stack = [(tensor, self._raster(tensor, cause or self._read_by_op(tensor)))] if self._waits(tensor) else []
        while stack:
            needed = next(stack[-1][1], None)
            if needed is None:
                stack.pop()
            else:
                unfused = f"It is needed because the next move, into {self.draft.name(stack[-1][0])!r}, does not fuse."
                stack.append((needed, self._raster(needed, unfused)))

    def _read_by_op(self, tensor: int) -> str:
        return f"It is needed because {self.op.type} reads it as one piece of {self[tensor].layout or 'dense'} memory."

    def _waits(self, tensor: int) -> bool:
        return tensor in self._virtual and not self._virtual[tensor].has_raster

    def _raster(self, tensor: int, cause: str) -> Iterator[int]:
        """Fuse what fuses and add the command. Yields each origin that needs a Raster of its own first."""
        virtual = self._virtual[tensor]
        virtual.has_raster = True
        pending, kept = list(virtual.regions), []
        for region in pending:
            head: Region | None = region
            while head and self._waits(head.origin) and (parts := self._fuse(virtual, head)) is not None:
                # The first result takes the region's place, and the others go to the end.
                head = parts[0][0] if parts and parts[0] else None
                pending += (each for part in parts[1:] for each in part)
            if head and head.count:
                kept.append(head)
                if self._waits(head.origin):
                    yield head.origin
        virtual.regions = kept
        behind = _closure(virtual)
        warnings = (
            *dict.fromkeys((each.op, warning) for each in behind for warning in each.warnings),
            *((virtual.op, warning) for warning in out_of_bounds(kept, self[tensor].size)),
        )
        ops = tuple(sorted({each.op for each in behind}))
        raster = Raster(tuple(kept), ops, region_warnings=warnings, serial=virtual.serial, cause=cause)
        inputs = tuple(region.origin for region in kept)
        self.draft.commands.append(Command(self.op.index, "Raster", inputs, (tensor,), (), raster, self.graph))

    def _fuse(self, virtual: _Virtual, region: Region) -> list[list[Region]] | None:
        """The region against each of its origin's, if every pair fuses."""
        origin, parts = self._virtual[region.origin], []
        if virtual.trials > MAX_FUSION_TRIALS:
            self.draft.approximate.add(self.op.index)
            return None
        for first in origin.regions:
            virtual.trials += 1
            part = fused(first, region)
            if part is None:
                return None
            parts.append(part)
        virtual.absorbed.add(origin)
        if wrong := sum(fusion_error(first, region, part) for first, part in zip(origin.regions, parts, strict=True)):
            virtual.warnings.append(
                f"MNN 3.6.1 fuses this with the regions of {self.draft.name(region.origin)!r} although they do not "
                f"fit, and loses or misplaces {wrong:,} elements. Asking for that tensor as an output avoids it."
            )
        return parts


def _closure(virtual: _Virtual) -> list[_Virtual]:
    """It and all that were fused into it, in the order of their ops."""
    found, pending = {virtual}, [virtual]
    while pending:
        fresh = pending.pop().absorbed - found
        found |= fresh
        pending += fresh
    return sorted(found, key=lambda each: each.op)
