"""MNN's fusion of two regions, with its limits and its mistakes: the plan has to be the one that the engine makes."""

from collections.abc import Sequence
from dataclasses import replace

from runtime.plan.region import Axis, Region, View


def fused(first: Region, second: Region) -> list[Region] | None:
    """`second` reading straight from `first`'s origin: one region, none if they do not meet, or None if MNN refuses."""
    writes, reads = first.live, second.live
    if any(axis.src <= 0 or axis.dst <= 0 for axis in (*writes, *reads)):
        return None
    if _within_copy(first, second):
        source = View(second.src.offset + first.src.offset - first.dst.offset, second.src.stride)
        return [replace(second, origin=first.origin, src=source)]

    # Both sides are mirrored where needed, so that `src` is the stride in the tensor between them.
    mirrored = [Axis(size, dst, src) for size, src, dst in writes]
    box, walk = _cut_to_match(mirrored, reads), _cut_to_match(reads, mirrored)
    if box is None or walk is None:
        return None
    by_stride = {axis.src: axis for axis in box}
    strides = [axis.src for axis in walk]
    if sorted(strides) != sorted(by_stride):
        return None
    box = [by_stride[stride] for stride in strides]
    sizes = [axis.size for axis in box], [axis.size for axis in walk]
    kept = _overlap(strides, first.dst.offset, second.src.offset, *sizes)
    if kept is None or _wraps(strides, first.dst.offset, second.src.offset, *sizes, kept):
        return None
    if not all(kept):
        return []
    axes = [Axis(len(span), inner.dst, outer.dst) for span, inner, outer in zip(kept, box, walk, strict=True)]
    src_offset = _origin_offset(first, second.src.offset)
    src_offset += sum(span.start * axis.src for span, axis in zip(kept, axes, strict=True))
    dst_offset = second.dst.offset + sum(span.start * axis.dst for span, axis in zip(kept, axes, strict=True))
    return [Region.of(first.origin, axes, src_offset, dst_offset)]


def _within_copy(first: Region, second: Region) -> bool:
    """The shortcut. Its test for gaps looks at leftover strides too, which is why lowerings keep MNN's."""
    _, rows, columns = first.size
    if not first.is_copy or second.count > first.count:
        return False
    (lowest_write, highest_write), (lowest_read, highest_read) = first.extent(first.dst), second.extent(second.src)
    gapless = first.dst.stride[1] <= columns and first.dst.stride[2] <= rows * columns
    return gapless and lowest_write <= lowest_read and highest_read <= highest_write


def _cut_to_match(axes: list[Axis], others: Sequence[Axis]) -> list[Axis] | None:
    """The axes, with one cut in two if that supplies the one stride that only the others have."""
    own = [axis.src for axis in axes]
    missing = [other.src for other in others if other.src not in own]
    if not missing:
        return axes
    if len(missing) == 1 and len(axes) < 3:
        for position, axis in reversed(list(enumerate(axes))):
            run, remainder = divmod(missing[0], axis.src)
            if not remainder and axis.size % run == 0:
                halves = Axis(axis.size // run, missing[0], axis.dst * run), axis._replace(size=run)
                return [*axes[:position], *halves, *axes[position + 1 :]]
    return None


def _overlap(
    strides: Sequence[int], write_at: int, read_at: int, box: Sequence[int], walk: Sequence[int]
) -> list[range] | None:
    """For each axis of the reader, the indices that fall inside the written box."""
    if not strides:
        return [] if write_at == read_at else None
    shifts = {}
    for stride in sorted(strides, reverse=True):
        shifts[stride] = read_at // stride - write_at // stride
        write_at, read_at = write_at % stride, read_at % stride
    if write_at or read_at:
        return None
    lengths = zip(strides, box, walk, strict=True)
    return [range(max(0, -shifts[stride]), min(written - shifts[stride], read)) for stride, written, read in lengths]


def _wraps(
    strides: Sequence[int], write_at: int, read_at: int, box: Sequence[int], walk: Sequence[int], kept: Sequence[range]
) -> bool:
    """Whether what was clipped off comes back into another row of the box. MNN's test misses some such cases."""
    unread = [axis for axis, span in enumerate(kept) if span.stop < box[axis]]
    clipped = [axis for axis, span in enumerate(kept) if span.stop != walk[axis]]
    if not unread:
        return False
    reach = range(min(strides[axis] for axis in unread), sum(n * s for n, s in zip(box, strides, strict=True)))

    def rest(start: int, sizes: Sequence[int], axis: int) -> tuple[int, list[int]]:
        done = kept[axis].stop
        return start + done * strides[axis], [*sizes[:axis], sizes[axis] - done, *sizes[axis + 1 :]]

    for read_axis in clipped:
        read_rest, walk_rest = rest(read_at, walk, read_axis)
        if read_rest - write_at in reach:
            for write_axis in unread:
                write_rest, box_rest = rest(write_at, box, write_axis)
                again = _overlap(strides, write_rest, read_rest, box_rest, walk_rest) if write_rest >= 0 else None
                if again is not None and all(again):
                    return True
    return False


def _origin_offset(first: Region, position: int) -> int:
    """Where `first` would read the element at this position. MNN takes the axes in their order, not by stride."""
    offset, corner = first.src.offset, first.dst.offset
    for axis in first.live:
        offset += (position // axis.dst - corner // axis.dst) * axis.src
        position, corner = position % axis.dst, corner % axis.dst
    return offset
