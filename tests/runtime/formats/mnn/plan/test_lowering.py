"""Usages, constant ops and ownership, and plans of graphs that are incomplete or very long."""

from dataclasses import replace

from runtime.model import Usage
from runtime.plan.counts import Counts
from runtime.planning import make_plan
from tests.runtime.plan.nets import Net, warnings_of


def test_a_raster_belongs_to_its_first_real_reader_and_lists_what_was_fused():
    net = Net()
    sliced = net.slice(net.input(4, 6), 0, 1, 3)
    turned = net.permute(sliced, 1, 0)
    net.negate(turned)
    net.negate(turned)
    plan = net.plan()
    assert [(each.op, each.type, each.name) for each in plan.commands] == [
        (2, "Raster", f"{net.ops[2].name}_raster_0"),
        (2, "UnaryOp", net.ops[2].name),
        (3, "UnaryOp", net.ops[3].name),
    ]
    assert plan.commands[0].raster.fused == (0, 1)
    assert (plan.tensors[sliced].materialised, plan.tensors[sliced].use_count) == (False, 0)
    counts = Counts(plan)
    assert [counts.raster_of(op) for op in range(4)] == [0, 0, 0, None]
    assert [list(counts.commands_of(op)) for op in range(4)] == [[], [], [0, 1], [2]]
    assert [counts.remaining(turned, done) for done in range(4)] == [2, 2, 1, 0]


def test_only_makes_a_tensor_an_output_and_drops_the_rest():
    net = Net()
    sliced = net.slice(net.input(4, 6), 0, 1, 3)
    net.negate(net.permute(sliced, 1, 0))
    plan = net.plan(only=[sliced])
    assert [(each.op, each.outputs) for each in plan.commands] == [(0, (sliced,))]
    assert plan.tensors[sliced].usage is Usage.OUTPUT


def test_shape_arithmetic_is_constant_and_freed_by_its_last_slot():
    net = Net()
    x = net.input(2, 3)
    shape = net.op("Shape", x)
    doubled = net.add(shape, shape)
    net.op("Fill", doubled, net.negate(net.input()))
    plan = net.plan()
    assert [(each.op, each.releasable_inputs) for each in plan.constant_ops] == [(0, ()), (1, (1,))]
    counts = [(plan.tensors[index].const_uses, plan.tensors[index].use_count) for index in (shape, doubled)]
    assert counts == [(2, 0), (1, 1)]
    assert plan.tensors[x].use_count == 0


def test_a_shape_that_depends_on_data_is_approximate():
    net = Net()
    sizes = net.op("Cast", net.input(2), dstT="DT_INT32")
    net.op("Fill", sizes, net.const(1))
    assert net.plan().approximate == {1}


def test_reversing_at_rank_4_warns_of_regions_past_the_end():
    net = Net()
    net.slice(net.input(2, 3, 2, 3), 3, -1, -100, -1)
    (warning,) = warnings_of(net.plan())
    assert "12 of its 24 regions reach past the end" in warning


def test_a_backward_slice_overruns_only_if_it_ends_above_the_rank():
    def planned(stop):
        net = Net()
        net.slice(net.input(3, 12), 1, 10, stop, -1)
        plan = net.plan()
        return plan.commands[0].raster.regions[0].count, len(warnings_of(plan))

    assert [planned(stop) for stop in (1, 2, 6, -6)] == [(9, 0), (8, 0), (8, 1), (8, 1)]


def test_ops_without_shapes_get_plain_commands():
    net = Net()
    x = net.input(2, 3)
    last = net.negate(net.permute(net.negate(x), 1, 0))
    model = net.model()
    broken = replace(model, ops=(replace(model.ops[0], type="Mystery", run=None), *model.ops[1:]))
    plan = make_plan(broken, {x: net.values[x]})
    assert [each.type for each in plan.commands] == ["Mystery", "Permute", "UnaryOp"]
    assert (plan.approximate, plan.tensors[last].shape) == ({0, 1, 2}, None)
    assert Counts(plan).peak == 24


def test_a_chain_of_moves_may_be_deeper_than_the_stack():
    net = Net()
    x, axis = net.input(2, 3), net.const([1])
    for _ in range(1200):
        x = net.op("Reverse", x, axis)
    assert len(net.plan().commands) == 1200
