"""Random graphs of moves: the plan, carried out, gives what the kernels give, and its counts add up."""

from collections import Counter
from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.formats.mnn.plan.packing import as_blitted
from runtime.layout import packed, unpacked
from runtime.model import Usage
from runtime.plan.counts import Counts
from runtime.plan.region import Axis, Region
from runtime.plan.run_regions import replay
from runtime.planning import for_device, make_plan
from tests.runtime.plan.nets import random_net, replayed, warnings_of

nets = st.randoms(use_true_random=True).map(random_net)
packs = st.sampled_from([4, 8, 16])


def rasters(net, plan):
    """Those whose result the file has too, and so the kernels computed."""
    return [each for each in plan.commands if each.raster and plan.tensors[each.outputs[0]].in_file]


def along_its_path(net, plan, command):
    """As the CPU backend does it: on packed memory, with the final regions."""
    output, path, pack = plan.tensors[command.outputs[0]], command.raster.path, plan.pack
    arrays = {index: net.values[index].array for index in command.inputs}
    if path.convert:
        (array,) = arrays.values()
        n, c, a = path.convert.batch, path.convert.channel, path.convert.area
        if path.convert.type == 2:
            array = array.reshape((n, a, c) if output.is_packed else (n, c, a)).swapaxes(1, 2)
        return array.reshape(output.shape)
    if path.path == "fast_blit":
        memory = {index: packed(array, pack) for index, array in arrays.items()}
        regions = [
            Region.of(each.origin, axes, each.src.offset + lane, each.dst.offset + lane)
            for each in map(as_blitted, path.final_regions)
            for axes in [[Axis(size, src * pack, dst * pack) for size, src, dst in each.axes]]
            for lane in range(pack)
        ]
        return unpacked(replay(regions, memory, (output.nbytes // output.itemsize,), output.dtype), output.shape, pack)
    ways = zip(path.final_regions, path.sources, strict=True)
    regions = [replace(each, origin=~each.origin) if way == "fused_convert" else each for each, way in ways]
    arrays |= {each.origin: packed(net.values[~each.origin].array, pack) for each in regions if each.origin < 0}
    return replay(regions, arrays, output.shape, output.dtype)


@settings(max_examples=200)
@given(nets)
def test_each_ops_own_regions_give_its_kernels_result(net):
    plan = net.plan()
    for tensor in plan.tensors.values() if not warnings_of(plan) else ():
        if tensor.own_regions is not None:
            origins = {region.origin: net.values[region.origin].array for region in tensor.own_regions}
            result = replay(tensor.own_regions, origins, tensor.shape, tensor.dtype)
            assert np.array_equal(result, net.values[tensor.index].array)


@settings(max_examples=200)
@given(nets, packs)
def test_fusing_and_packing_keep_every_result_that_has_no_warning(net, pack):
    plan = net.plan(pack=pack)
    for command in rasters(net, plan):
        want = net.values[command.outputs[0]].array
        assert command.raster.region_warnings or np.array_equal(replayed(net, plan, command), want)
        assert command.raster.warnings or np.array_equal(along_its_path(net, plan, command), want)


@settings(max_examples=100)
@given(nets)
def test_the_plain_plan_gives_each_move_as_regions_of_its_inputs(net):
    model = net.model(format="onnx")
    plan = make_plan(model, net.values)
    assert [command.op for command in plan.commands if model.ops[command.op].type != "Slice"] == [
        op.index for op in model.ops if op.type != "Slice"
    ]
    for command in plan.commands:
        op = model.ops[command.op]
        assert command.raster or op.type in ("UnaryOp", "GatherV2", "Padding")
        if command.raster:
            assert command.raster.path is None
            assert np.array_equal(replayed(net, plan, command), net.values[command.outputs[0]].array)


@settings(max_examples=100)
@given(nets, st.sampled_from(["mnn", "onnx"]))
def test_every_count_reaches_zero_exactly_at_its_release(net, format):
    plan = make_plan(net.model(format=format), net.values)
    counts = Counts(plan)
    releases = Counter(index for command in plan.commands for index in command.released)
    for index, tensor in plan.tensors.items():
        readers = [position for position, command in enumerate(plan.commands) if index in command.inputs]
        if tensor.usage is Usage.NORMAL and readers:
            assert (counts.released_at(index), releases[index]) == (readers[-1], 1)
            assert counts.remaining(index, readers[-1]) > 0
            assert counts.remaining(index, readers[-1] + 1) == 0
            assert counts.remaining(index, 0) == tensor.use_count
        else:
            assert counts.released_at(index) is None
        assert tensor.materialised or not readers


@given(nets, st.sampled_from(["mnn", "onnx"]))
def test_live_bytes_match_an_allocator_that_follows_the_commands(net, format):
    plan = make_plan(net.model(format=format), net.values)
    held, totals = {index: plan.tensors[index].nbytes for index in net.inputs}, []
    for command in plan.commands:
        path = command.raster and command.raster.path
        held |= {index: plan.tensors[index].nbytes for index in command.outputs}
        held |= {("temp", index): net.values[index].nbytes for index in (path.temps_made if path else ())}
        totals.append(sum(held.values()) + (net.values[command.outputs[0]].nbytes if path and path.temp_output else 0))
        for key in (*command.released, *(("temp", index) for index in (path.temps_released if path else ()))):
            del held[key]
    assert Counts(plan).live_bytes == totals
    assert Counts(plan).peak == max(totals)


@given(nets, packs, st.integers(1, 4))
def test_switching_pack_and_threads_equals_planning_again(net, pack, threads):
    switched, fresh = for_device(net.plan(pack=8), pack, threads), net.plan(pack=pack, threads=threads)
    assert (switched.commands, switched.tensors) == (fresh.commands, fresh.tensors)
