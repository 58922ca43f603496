"""What MNN's CPU backend does to a region before it copies: packing, converting, unpacking and splitting."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from runtime.formats.mnn.plan.fuse import fused
from runtime.layout import batch_channel_area
from runtime.plan.plan import Convert, PlannedTensor
from runtime.plan.region import Axis, Region


class PackedPosition(NamedTuple):
    """A position or a distance in a packed tensor, or its size."""

    n: int
    c: int
    a: int


def extents(tensor: PlannedTensor) -> PackedPosition:
    return PackedPosition(*batch_channel_area(tensor.shape or ()))


def place_of(position: int, sizes: PackedPosition) -> PackedPosition:
    rows, a = divmod(abs(position), sizes.a)
    n, c = divmod(rows, sizes.c)
    return PackedPosition(n, c, a) if position >= 0 else PackedPosition(-n, -c, -a)


def obstacle_to_blit(
    regions: Sequence[Region], tensors: Mapping[int, PlannedTensor], output: PlannedTensor, pack: int
) -> str | None:
    """Why a raster with a packed result cannot be a fast blit."""
    for position, region in enumerate(regions):
        origin = tensors[region.origin]
        if not origin.is_packed:
            return f"the source {origin.name!r} is not packed"
        if obstacle := _region_obstacle(region, origin, output, pack):
            return f"region {position} {obstacle}"
    return None


def _region_obstacle(region: Region, origin: PlannedTensor, output: PlannedTensor, pack: int) -> str | None:
    """Why a region between two packed tensors cannot be copied in whole channel blocks."""
    if 1 in (len(origin.shape or ()), len(output.shape or ())):
        return "involves a tensor of rank 1"
    source, target = extents(origin), extents(output)
    for verb, view, sizes in (("reads", region.src, source), ("writes", region.dst, target)):
        if (channel := place_of(view.offset, sizes).c) % pack:
            return f"{verb} from channel {channel} on, which is not a multiple of {pack}"
    for size, src, dst in region.live:
        read, written = place_of((size - 1) * src, source), place_of((size - 1) * dst, target)
        if read.c != written.c:
            return f"regroups channels: an axis spans {abs(read.c) + 1} in the source and {abs(written.c) + 1} here"
        for span, sizes in ((read, source), (written, target)):
            if span.c > 0 and span.a > 0 and max(source.n, target.n) > 1:
                return "runs through channels and pixels as one axis, and with a batch these are not adjacent"
            if span.c > 0 and 0 < span.n != sizes.n - 1:
                return "runs through channels and a part of the batch as one axis"
    return None


def packed_region(region: Region, origin: PlannedTensor, output: PlannedTensor, pack: int) -> Region:
    """For a fast blit. Sizes and strides then count groups of `pack`, while offsets still count elements."""
    source, target = extents(origin), extents(output)

    def stride(size: int, step: int, sizes: PackedPosition) -> int:
        span = place_of((size - 1) * step, sizes)
        n, c, a = (int(each / (size - 1)) for each in span)
        if span.c > 0 and span.n > 0:
            n, c = int(step / sizes.a), 0
        elif span.a > 0 and span.n > 0:
            n, a = 0, step
        elif span.a > 0 and span.c > 0:
            c, a = 0, step
        return (c * sizes.n + n) * sizes.a + a

    def axis(size: int, src: int, dst: int) -> Axis:
        if size == 1:
            return Axis(1, 0, 0)
        channels = max(place_of((size - 1) * dst, target).c, 0) + 1
        return Axis(size // channels * -(-channels // pack), stride(size, src, source), stride(size, dst, target))

    def offset(position: int, sizes: PackedPosition) -> int:
        n, c, a = place_of(position, sizes)
        return c * sizes.n * sizes.a + (n * sizes.a + a) * pack

    offsets = offset(region.src.offset, source), offset(region.dst.offset, target)
    return Region.of(region.origin, [axis(*each) for each in region.axes], *offsets)


def as_blitted(packed: Region) -> Region:
    """The engine copies rows that follow each other as one run, whatever the innermost stride of the result."""
    if packed.src.stride[1:] == (packed.size[2], 1) and packed.dst.stride[1] == packed.size[2]:
        return replace(packed, dst=replace(packed.dst, stride=(*packed.dst.stride[:2], 1)))
    return packed


def single_convert(region: Region, origin: PlannedTensor, output: PlannedTensor) -> Convert | None:
    """The layout conversion that MNN takes a lone region for."""
    if origin.is_packed == output.is_packed or region.src.offset or region.dst.offset:
        return None
    packed = origin if origin.is_packed else output
    n, c, a = extents(packed)
    if region.count != packed.size:
        return None
    if region.is_copy:
        return Convert(1, n, c, a)
    read_in_order = [axis for axis in region.live if axis.src == 1]
    written_in_order = [axis for axis in region.live if axis.dst == 1]
    if len(read_in_order) != 1 or len(written_in_order) != 1 or read_in_order == written_in_order:
        return None
    swapped = sorted((read_in_order[0].size, written_in_order[0].size))
    return Convert(2, n, c, a) if swapped == sorted((c, a)) and origin.size == output.size else None


def reading_packed(region: Region, origin: PlannedTensor, pack: int) -> Region | None:
    """The region with the unpacking of its origin fused in, so that it reads packed memory."""
    n, c, a = extents(origin)
    if n != 1 or c % pack:
        return None
    unpacking = Region.of(region.origin, [Axis(c // pack, a * pack, a * pack), Axis(pack, 1, a), Axis(a, pack, 1)])
    result = fused(unpacking, region)
    if result is None:
        return None
    return result[0] if result else replace(region, size=(0, 1, 1))


def split(region: Region, threads: int) -> list[Region]:
    """Runs of its first live axis, one for each thread."""
    axes = region.axes
    position, (size, src, dst) = next((position, axis) for position, axis in enumerate(axes) if axis.size > 1)
    run = -(-size // threads)
    return [
        Region.of(
            region.origin,
            [*axes[:position], Axis(min(run, size - start), src, dst), *axes[position + 1 :]],
            region.src.offset + start * src,
            region.dst.offset + start * dst,
        )
        for start in range(0, size, run)
    ]
