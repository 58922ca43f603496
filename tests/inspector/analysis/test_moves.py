import json

import numpy as np

from inspector.analysis.moves import moves_report
from runtime.planning import make_plan
from tests.runtime.plan.nets import Net


def report(net, format="mnn"):
    model = net.model(format=format)
    return moves_report(model, make_plan(model, net.values))


def test_rasters_are_ranked_by_the_bytes_of_all_their_passes():
    net = Net()
    small = net.negate(net.convert(net.input(2, 3, 5, 7), "NC4HW4"))
    net.negate(net.permute(small, 0, 2, 3, 1))
    found = report(net)
    dense, repacked, packed = 210 * 4, 2 * 8 * 21 * 4, 2 * 4 * 35 * 4
    ranked = [(move["route"], move["bytes"], move["op_index"]) for move in json.loads(found.json())["moves"]]
    assert ranked == [("unpack+copy+pack", 2 * dense + repacked, 3), ("pack", packed, 1)]
    assert [line.op for line in found.lines() if "unpack+copy+pack  Permute" in line.text] == [3]
    assert "its batch is 2, not 1" in found.text()


def test_a_broadcast_says_why_it_is_written_out():
    net = Net()
    net.add(net.input(1, 4, 3, 3, layout="NC4HW4"), net.input(1, 4, 1, 1, layout="NC4HW4"))
    assert "an operand is first written out" in report(net).text()


def there_and_back(between, back=(1, 0)):
    net = Net()
    net.negate(net.permute(between(net, net.permute(net.input(3, 4), 1, 0)), *back))
    return net


def test_transposes_cancel_across_elementwise_ops_in_any_format():
    net = there_and_back(lambda net, x: net.add(x, net.negate(x)))
    for format in ("mnn", "onnx"):
        assert [pair["kind"] for pair in report(net, format).data["cancelling"]] == ["transpose"]


def test_transposes_do_not_cancel_across_an_op_that_mixes_elements():
    assert not report(there_and_back(lambda net, x: net.op("Softmax", x, axis=1))).data["cancelling"]
    assert not report(there_and_back(lambda net, x: net.add(x, net.input(4, 3)))).data["cancelling"]


def test_transposes_that_fuse_into_a_copy_are_flagged():
    assert "undo each other, but a copy of 3×4 NCHW remains" in report(there_and_back(lambda net, x: x)).text()


def test_conversions_cancel_only_if_they_restore_the_packing():
    def pairs(*shape):
        net = Net()
        plain = net.negate(net.convert(net.input(1, 6, 2, 2, layout="NC4HW4"), "NCHW"))
        net.negate(net.convert(net.reshape(plain, *shape), "NC4HW4"))
        return report(net).data["cancelling"]

    assert pairs(1, 6, 4) == [{"first": 0, "second": 2, "kind": "conversion"}]
    assert pairs(1, 4, 6) == []


def test_a_reshape_is_free_outside_mnn():
    net = Net()
    net.reshape(net.input(3, 4), 4, 3)
    assert [report(net, format).data["bytes"] for format in ("mnn", "onnx")] == [48, 0]


def test_a_model_without_moves_says_so():
    net = Net()
    net.negate(net.input(3))
    assert "No op of this model only moves data." in report(net).text()


def test_a_raster_of_an_empty_tensor_is_a_copy_of_no_bytes():
    net = Net()
    updates = net.input(2, 2)
    net.values[updates] = net.values[updates].without_data()
    net.op("ScatterNd", net.const(np.zeros((0, 1))), updates, net.const([3, 2]))
    assert ("copy", 0) in {(move["route"], move["bytes"]) for move in report(net).data["moves"]}
