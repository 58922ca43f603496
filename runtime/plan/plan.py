"""The plan as plain data. Tensors keep the model's indices; those that the engine adds are numbered after them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from runtime.model import Usage
from runtime.plan.region import Region
from runtime.value import DType, Layout, Shape


@dataclass(frozen=True, slots=True)
class PlannedTensor:
    index: int
    name: str
    shape: Shape | None
    dtype: DType | None
    layout: Layout | None
    usage: Usage
    use_count: int  # at the start of the run
    nbytes: int  # what it takes in memory, padding lanes included
    in_file: bool = True
    mutable: bool = False  # a CONSTANT that an op computes
    const_uses: int = 0
    own_regions: tuple[Region, ...] | None = None  # what its op described, before fusion; None if it is computed
    materialised: bool = True  # False: fused away, it never has memory

    @property
    def size(self) -> int:
        return 0 if self.shape is None else math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return 0 if self.dtype is None else self.dtype.itemsize

    @property
    def is_packed(self) -> bool:
        return self.layout is Layout.NC4HW4


@dataclass(frozen=True, slots=True)
class Convert:
    type: int  # 1: the plain side is read as NCHW; 2: as NHWC
    batch: int
    channel: int
    area: int


@dataclass(frozen=True, slots=True)
class RasterPath:
    """How the engine's CPU backend carries a raster out, at one pack and thread count."""

    path: str  # fast_blit, single_convert or general
    need_zero: bool
    temp_output: bool
    reduce: bool
    split: bool
    threads: int
    convert: Convert | None
    final_regions: tuple[Region, ...]  # after packing, convert fusion or splitting
    sources: tuple[str, ...]  # on the general path, for each region: direct, fused_convert, temp_new or temp_reused
    temps_released: tuple[int, ...]  # the origins whose cached temps are freed here
    reasons: tuple[str, ...]  # why this path and each of its costs, in sentences
    temps_made: tuple[int, ...] = ()  # the origins that are unpacked into a cached temp here


@dataclass(frozen=True, slots=True)
class Raster:
    regions: tuple[Region, ...]  # after fusion
    fused: tuple[int, ...]  # the ops whose data movement it performs, in execution order
    path: RasterPath | None = None  # None unless the format's lowering models its engine
    warnings: tuple[str, ...] = ()  # known planning bugs that strike here
    region_warnings: tuple[tuple[int, str], ...] = ()  # those that lie in the regions, each with the op that it spoils
    serial: bool = False  # its regions overlap, so they keep their order on one thread
    cause: str = ""  # why the engine cannot do without it, in a sentence
    fill: float = 0  # what the result holds where no region writes


@dataclass(frozen=True, slots=True)
class Command:
    op: int  # the op that owns it
    type: str
    inputs: tuple[int, ...]  # each slot takes one off its tensor's count
    outputs: tuple[int, ...]
    released: tuple[int, ...]
    raster: Raster | None = None
    graph: int = 0
    enters: tuple[int, ...] = ()  # the subgraphs that run while it does
    name: str = ""  # what the engine's profiler and callback call it
    variant: str = ""  # as `Op.variant`, if the command is the op itself
    warning: str = ""  # a known bug of the engine that affects a command other than a Raster

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.raster.warnings if self.raster else (self.warning,) * bool(self.warning)


@dataclass(frozen=True, slots=True)
class ConstantOp:
    op: int
    releasable_inputs: tuple[int, ...]  # positions in the op's inputs


# Gives each raster its path, for the given tensors, pack and thread count.
PathChooser: TypeAlias = Callable[[Sequence[Command], Mapping[int, PlannedTensor], int, int], Iterable[Command]]


@dataclass(frozen=True, eq=False)
class Plan:
    pack: int
    threads: int
    tensors: Mapping[int, PlannedTensor]
    constant_ops: tuple[ConstantOp, ...]
    commands: tuple[Command, ...]  # in execution order, graph after graph
    approximate: frozenset[int] = frozenset()  # ops whose lowering has not been checked against the engine
    engine: str = ""  # whose plan this is; empty for the plain account of a format without a lowering
    choose_paths: PathChooser | None = None
