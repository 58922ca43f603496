"""The path that each kind of raster takes, and what it says about it."""

from runtime.plan.counts import Counts
from tests.runtime.plan.nets import Net


def packed_input(net, *shape):
    return net.input(*shape, layout="NC4HW4")


def paths(net, **options):
    return [command.raster.path for command in net.plan(**options).commands if command.raster]


def test_a_concat_is_a_fast_blit_only_while_its_parts_start_on_a_block():
    net = Net()
    net.op("Concat", *(packed_input(net, 2, channels, 3, 5) for channels in (4, 8, 3)), axis=1)
    (at_4,), (at_8,) = paths(net, pack=4), paths(net, pack=8)
    assert (at_4.path, at_4.need_zero, at_4.temp_output) == ("fast_blit", False, False)
    assert (at_8.path, at_8.temp_output, at_8.sources) == ("general", True, ("temp_new",) * 3)
    assert "region 1 writes from channel 4 on, which is not a multiple of 8" in at_8.reasons[0]
    assert "its batch is 2, not 1" in at_8.reasons[1]


def test_a_conversion_to_nhwc_is_one_pass():
    net = Net()
    net.convert(packed_input(net, 2, 5, 3, 4), "NHWC")
    (path,) = paths(net)
    assert (path.path, path.convert.type, path.convert.channel, path.convert.area) == ("single_convert", 2, 5, 12)
    assert "unpacks NC4HW4 into NHWC" in path.reasons[0]


def test_whole_blocks_of_one_image_are_read_in_packed_form():
    net = Net()
    net.permute(packed_input(net, 1, 8, 5, 8), 0, 2, 3, 1)
    (path,) = paths(net)
    assert path.sources == ("fused_convert",)
    assert (path.final_regions[0].size, path.final_regions[0].src.stride) == ((40, 2, 4), (4, 160, 1))


def test_a_temp_is_shared_and_freed_by_its_last_reader():
    net = Net()
    x = net.negate(packed_input(net, 1, 6, 3, 5))
    for start, stop in ((0, 1), (1, 6)):
        net.convert(net.slice(x, 1, start, stop), "NCHW")
    first, second = paths(net)
    assert (first.sources, first.temps_released) == (("temp_new",), ())
    assert (second.sources, second.temps_released) == (("temp_reused",), (x,))
    (temp,) = (buffer for buffer in Counts(net.plan()).buffers if buffer.kind == "temp")
    assert (temp.nbytes, temp.first, temp.last) == (6 * 15 * 4, 1, 2)


def test_zero_padding_clears_the_result_first():
    net = Net()
    net.pad(net.input(2, 3), [[0, 0], [1, 1]])
    (path,) = paths(net)
    assert path.need_zero
    assert "move 6 elements and the result has 10" in path.reasons[1]


def test_a_large_region_is_split_and_takes_threads_only_above_the_threshold():
    def path(rows, columns):
        net = Net()
        net.permute(net.input(columns, rows), 1, 0)
        return paths(net, threads=4)[0]

    assert [region.size[1] for region in path(7, 20_000).final_regions] == [2, 2, 2, 1]
    assert [(each.split, each.threads) for each in (path(7, 20_000), path(5, 20_000), path(4, 20_000))] == [
        (True, 4),
        (True, 1),
        (False, 1),
    ]
