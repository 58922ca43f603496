"""Where MNN 3.6.1 plans a raster that gives wrong numbers. opscope's own values never come from the plan."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from runtime.formats.mnn.plan.packing import (
    PackedPosition,
    as_blitted,
    extents,
    obstacle_to_blit,
    packed_region,
    place_of,
    single_convert,
)
from runtime.plan.compose import Strided, composed
from runtime.plan.plan import Command, Convert, PlannedTensor
from runtime.plan.region import Axis, Region, View, merged
from runtime.plan.run_regions import destinations, sources
from runtime.value import Array

MAX_COMPARED = 1 << 22  # elements; above this, a fusion is judged by its element count alone, and a blit by its ends

# What kernels leave in the spare lanes of the last channel block. Any other may leave anything there.
_WRITE_ZERO = {"Convolution", "Deconvolution"}
_KEEP_ZERO = {
    *("ConvolutionDepthwise", "Pooling", "ReLU", "PReLU", "Interp", "Eltwise"),
    *(("BinaryOp", variant) for variant in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")),
    *(("UnaryOp", variant) for variant in ("NEG", "ABS", "SQUARE", "TANH", "SILU", "GELU", "HARDSWISH")),
}


def fusion_error(first: Region, second: Region, result: Sequence[Region]) -> int:
    """How many elements MNN's fusion of two regions loses or takes from the wrong place."""
    # A network repeats its blocks, so without their origins most pairs have been seen before.
    return _fusion_error(*(replace(region, origin=0) for region in (first, second, *result)))


@lru_cache(maxsize=4096)
def _fusion_error(first: Region, second: Region, result: Region | None = None) -> int:
    exact = composed(Strided.of(first), Strided.of(second))
    if exact == ([Strided.of(result)] if result else []):
        return 0
    if max(first.count, second.count) > MAX_COMPARED:
        return 0 if exact is None else abs(sum(piece.count for piece in exact) - (result.count if result else 0))
    written, read = destinations(first), sources(second)
    order = np.argsort(written)
    nearest = order[np.searchsorted(written, read, sorter=order).clip(max=written.size - 1)]
    found = written[nearest] == read
    places = destinations(second)[found]
    if result is None:
        return len(places)
    _, wanted, given = np.intersect1d(places, destinations(result), return_indices=True)
    right = np.count_nonzero(sources(first)[nearest[found]][wanted] == sources(result)[given])
    return int(len(places) + result.count - len(given) - right)


def out_of_bounds(regions: Sequence[Region], size: int) -> Iterator[str]:
    if stray := sum(region.extent(region.dst)[1] >= size for region in regions):
        yield (
            f"{stray} of its {len(regions)} regions reach past the end of the result, so MNN 3.6.1 overwrites other "
            "memory and may crash. It plans some slices with a negative step this way."
        )


def path_faults(
    commands: Sequence[Command], tensors: Mapping[int, PlannedTensor], pack: int
) -> Iterator[tuple[int, str]]:
    """The faults in how rasters are carried out at one pack, each with the op that it spoils."""
    watcher = PathWatcher(tensors, pack)
    for command in commands:
        for warning in watcher.warnings(command):
            yield command.raster.fused[-1] if command.raster else command.op, warning


class PathWatcher:
    """Takes the commands in order, since what a fast blit spills depends on who wrote its origin."""

    def __init__(self, tensors: Mapping[int, PlannedTensor], pack: int) -> None:
        self.tensors, self.pack = tensors, pack
        self._dirty: set[int] = set()  # packed tensors whose spare lanes may not be zero

    def _computed(self, command: Command) -> None:
        keeps_zero = command.type in _KEEP_ZERO or (command.type, command.variant) in _KEEP_ZERO
        operands = [self.tensors[index] for index in command.inputs]
        clean = all(each.index not in self._dirty and each.size > 1 for each in operands)
        if command.type not in _WRITE_ZERO and not (keeps_zero and clean):
            self._dirty.update(command.outputs)

    def warnings(self, command: Command) -> list[str]:
        if not command.raster:
            self._computed(command)
            return []
        regions, output = command.raster.regions, self.tensors[command.outputs[0]]
        if output.is_packed and obstacle_to_blit(regions, self.tensors, output, self.pack) is None:
            return [*dict.fromkeys(warning for region in regions for warning in self._blit(region, output))]
        convert = single_convert(regions[0], self.tensors[regions[0].origin], output) if len(regions) == 1 else None
        if convert and convert.type == 2 and not _is_conversion(regions[0], convert, output):
            return [
                "MNN 3.6.1 mistakes this transpose for a conversion between NHWC and NC4HW4 with "
                f"{convert.channel} channels and {convert.area} pixels. Its result comes out scrambled."
            ]
        return []

    def _blit(self, region: Region, output: PlannedTensor) -> Iterator[str]:
        origin = self.tensors[region.origin]
        packed = as_blitted(packed_region(region, origin, output, self.pack))
        if _blit_misplaces(region, packed, extents(origin), extents(output), self.pack):
            yield (
                f"MNN 3.6.1 copies whole blocks of {self.pack} channels here, although the elements of "
                f"{origin.name!r} change lanes. Its result comes out scrambled."
            )
            return
        end = _channel_end(region, region.dst, extents(output))
        takes_all = _channel_end(region, region.src, extents(origin)) == extents(origin).c
        if end % self.pack == 0 or (takes_all and origin.index not in self._dirty):
            return
        self._dirty.add(output.index)
        if spilt := range(end, min(end - end % self.pack + self.pack, extents(output).c)):
            channels = f"channels {spilt[0]} to {spilt[-1]}" if len(spilt) > 1 else f"channel {spilt[0]}"
            yield (
                f"MNN 3.6.1 copies whole blocks of {self.pack} channels here, so the lanes after the last channel "
                f"taken from {origin.name!r} land in {channels} of the result. They may not be zero."
            )


def _is_conversion(region: Region, convert: Convert, output: PlannedTensor) -> bool:
    n, c, a = convert.batch, convert.channel, convert.area
    to_nhwc = Region.of(0, [Axis(n, c * a, c * a), Axis(a, 1, c), Axis(c, a, 1)])
    return merged(region.axes) == merged((to_nhwc.mirrored() if output.is_packed else to_nhwc).axes)


def _blit_misplaces(region: Region, packed: Region, source: PackedPosition, target: PackedPosition, pack: int) -> bool:
    """MNN looks only at the ends of each axis, so it can blit a region whose elements change lanes in between."""
    same_planes = source.n == target.n == 1 and source.a == target.a
    if (same_planes and region.is_copy and _whole_planes(region, source.a)) or region.count > MAX_COMPARED:
        return False
    if _is_channel_broadcast(region, packed, source, target, pack):
        return False
    return _compared_blit(replace(region, origin=0), replace(packed, origin=0), source, target, pack)


def _is_channel_broadcast(
    region: Region, packed: Region, source: PackedPosition, target: PackedPosition, pack: int
) -> bool:
    """One number for each channel fills its plane. This is common and large, and is known to be blitted rightly."""

    def fills(each: Region, planes: int) -> bool:
        axes = merged([Axis(planes, 1, target.a), Axis(target.a, 0, 1)])
        return each.src.offset == each.dst.offset == 0 and merged(each.axes) == axes

    blocks = -(-target.c // pack)
    return source == (1, target.c, 1) and target.n == 1 and fills(region, target.c) and fills(packed, blocks)


def _whole_planes(region: Region, area: int) -> bool:
    contiguous = merged(region.axes) == [Axis(region.count, 1, 1)]
    return contiguous and not any(number % area for number in (region.count, region.src.offset, region.dst.offset))


@lru_cache(maxsize=1024)
def _compared_blit(region: Region, packed: Region, source: PackedPosition, target: PackedPosition, pack: int) -> bool:
    def block_and_lane(positions: Array, sizes: PackedPosition) -> tuple[Array, Array]:
        rows, a = np.divmod(positions, sizes.a)
        n, c = np.divmod(rows, sizes.c)
        return (c // pack * sizes.n + n) * sizes.a + a, c % pack

    (read, read_lane), (written, lane) = (
        block_and_lane(sources(region), source),
        block_and_lane(destinations(region), target),
    )
    blocks = Region.of(0, packed.axes, packed.src.offset // pack, packed.dst.offset // pack)
    taken, filled = sources(blocks), destinations(blocks)
    if not filled.size or filled.min() < 0 or written.min() < 0:
        return True
    taken_for = np.full(max(filled.max(), written.max()) + 1, -1)
    taken_for[filled] = taken
    return not np.array_equal(read_lane, lane) or not np.array_equal(taken_for[written], read)


def _channel_end(region: Region, view: View, sizes: PackedPosition) -> int:
    return place_of(region.extent(view)[1], sizes).c + 1
