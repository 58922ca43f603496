"""The path that MNN's CPU backend takes through each raster, and why."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from runtime.formats.mnn.plan import packing
from runtime.formats.mnn.plan.faults import PathWatcher
from runtime.plan.plan import Command, Convert, PlannedTensor, Raster, RasterPath
from runtime.plan.region import Region

THREAD_WORK = 100_000  # elements in one copy, above which MNN starts its threads
THREAD_REGIONS = 16  # and the same for the regions of a fast blit
NAMED_ORIGINS = 4  # the reasons name this many sources of one raster, and count the others


def with_paths(
    commands: Sequence[Command], tensors: Mapping[int, PlannedTensor], pack: int, threads: int
) -> Iterator[Command]:
    chooser, watcher = _Chooser(tensors, pack, threads), PathWatcher(tensors, pack)
    for command in commands:
        found = watcher.warnings(command)
        if raster := command.raster:
            path = chooser.path(raster, tensors[command.outputs[0]])
            warnings = (*(warning for _, warning in raster.region_warnings), *found)
            command = replace(command, raster=replace(raster, path=path, warnings=warnings))
        chooser.done.update(command.inputs)
        yield command


class _Chooser:
    """Rasters are taken in order, since one can leave an unpacked temp for later ones."""

    def __init__(self, tensors: Mapping[int, PlannedTensor], pack: int, threads: int) -> None:
        self.tensors, self.pack, self.threads = tensors, pack, threads
        self.done: Counter[int] = Counter()  # input slots that earlier commands have used
        self.temps: dict[int, int] = {}  # the count of each cached temp, by its origin

    def path(self, raster: Raster, output: PlannedTensor) -> RasterPath:
        regions = raster.regions
        obstacle = packing.obstacle_to_blit(regions, self.tensors, output, self.pack) if output.is_packed else ""
        if obstacle is None:
            path = self._fast_blit(regions, output)
        elif len(regions) == 1 and (convert := packing.single_convert(regions[0], self._origin(regions[0]), output)):
            path = self._single_convert(convert, output)
        else:
            path = self._general(raster, output, obstacle)
        covered = sum(region.count for region in regions)
        zero_fill = f"Zero fill: the regions move {covered:,} elements and the result has {output.size:,}."
        more = (zero_fill, raster.cause) if covered != output.size else (raster.cause,)
        return replace(path, need_zero=covered != output.size, reasons=(*path.reasons, *filter(None, more)))

    def _origin(self, region: Region) -> PlannedTensor:
        return self.tensors[region.origin]

    def _fast_blit(self, regions: Sequence[Region], output: PlannedTensor) -> RasterPath:
        final = tuple(packing.packed_region(region, self._origin(region), output, self.pack) for region in regions)
        threads = self.threads if len(regions) > THREAD_REGIONS else 1
        reasons = [
            f"Fast blit: both sides are NC4HW4 and blocks of {self.pack} channels move whole, without unpacking."
        ]
        if threads > 1:
            reasons.append(f"There are more than {THREAD_REGIONS} regions, so {threads} threads share them.")
        return RasterPath("fast_blit", False, False, False, False, threads, None, final, (), (), tuple(reasons))

    def _single_convert(self, convert: Convert, output: PlannedTensor) -> RasterPath:
        plain = "NCHW" if convert.type == 1 else "NHWC"
        direction = f"packs {plain} into NC4HW4" if output.is_packed else f"unpacks NC4HW4 into {plain}"
        threads = self.threads if convert.batch * convert.channel * convert.area > THREAD_WORK else 1
        sizes = f"N={convert.batch}, C={convert.channel}, area {convert.area}"
        reasons = [f"Single convert: only the layout changes, so one pass {direction} ({sizes})."]
        if threads > 1:
            reasons.append(f"It has more than {THREAD_WORK:,} elements, so {threads} threads share it.")
        return RasterPath("single_convert", False, False, False, False, threads, convert, (), (), (), tuple(reasons))

    def _general(self, raster: Raster, output: PlannedTensor, obstacle: str) -> RasterPath:
        final, sources = [], []
        for region in raster.regions:
            read, source = self._source(region)
            final.append(read)
            sources.append(source)
        ways = dict.fromkeys(zip((region.origin for region in final), sources, strict=True))
        made = tuple(origin for origin, source in ways if source == "temp_new")
        cached = dict.fromkeys(origin for origin, source in ways if source.startswith("temp"))
        reduce = any(region.sums for region in final)
        large = any(region.count > THREAD_WORK for region in final)
        threads = self.threads if large and not reduce and not raster.serial else 1
        split = len(final) == 1 and self.threads > 1 and not reduce and final[0].count >= THREAD_WORK

        reasons = [f"General path: no fast blit, since {obstacle}." if obstacle else self._why_general(raster)]
        told = [way for way in ways if way[1] != "direct" and not (way[1] == "temp_reused" and way[0] in made)]
        reasons += [self._about_source(self.tensors[origin], source) for origin, source in told[:NAMED_ORIGINS]]
        if len(told) > NAMED_ORIGINS:
            reasons.append(f"{len(told) - NAMED_ORIGINS} more packed sources are read in these ways.")
        if output.is_packed:
            reasons.append("Temp output: the result is built as NCHW, and a further pass packs it into NC4HW4.")
        if reduce:
            reasons.append("Reduce: a destination stride of 0 sums elements, which takes one thread.")
        if split:
            final = packing.split(final[0], self.threads)
            reasons.append(
                f"Split: its one region has at least {THREAD_WORK:,} elements, so it is cut in {len(final)}."
            )
        if threads > 1:
            reasons.append(f"{threads} threads share the regions.")
        released = tuple(origin for origin in cached if self.temps[origin] == 0)
        flags = False, output.is_packed, reduce, split
        return RasterPath("general", *flags, threads, None, tuple(final), tuple(sources), released, (*reasons,), made)

    def _source(self, region: Region) -> tuple[Region, str]:
        origin = self._origin(region)
        if not origin.is_packed:
            return region, "direct"
        if direct := packing.reading_packed(region, origin, self.pack):
            return direct, "fused_convert"
        source = "temp_reused" if origin.index in self.temps else "temp_new"
        self.temps[origin.index] = self.temps.get(origin.index, origin.use_count - self.done[origin.index]) - 1
        return region, source

    def _why_general(self, raster: Raster) -> str:
        if any(self._origin(region).is_packed for region in raster.regions):
            return "General path: it unpacks NC4HW4 and also moves elements, which a single convert cannot do."
        return "General path: nothing is packed, so the regions are plain strided copies."

    def _about_source(self, origin: PlannedTensor, source: str) -> str:
        n, c, _ = packing.extents(origin)
        if source == "fused_convert":
            return (
                f"Fused conversion: {origin.name!r} is read in its packed form, as N=1 and {self.pack} divides C={c}."
            )
        left = self.temps[origin.index]
        fate = f"Its count is now {left}, so it is kept." if left > 0 else "Its count reaches 0, so it is freed here."
        if left < 0:
            fate = "A constant has no count, so it is kept."
        if source == "temp_reused":
            return f"Cached temp: the NCHW copy of {origin.name!r} that an earlier raster made is read again. {fate}"
        cause = "the region does not fuse with the unpacking"
        if n != 1 or c % self.pack:
            cause = f"its batch is {n}, not 1" if n != 1 else f"C={c} is not a multiple of {self.pack}"
        return f"Temp: all of {origin.name!r} is first unpacked into an NCHW copy, since {cause}. {fate}"
