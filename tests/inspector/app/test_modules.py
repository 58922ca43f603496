"""The tree of modules, the map and search on the screen."""

import numpy as np

from inspector.debugger.core import Debugger
from inspector.job import Job
from samples import FOLDER
from tests.inspector.app.user import on_screen, using
from tests.models import X, debugger_for, residual
from tests.oracles.onnx import make_model, node, save

VIT = FOLDER / "vit.onnx"


def modules_listed(user):
    rows = (user.app.state.listing.row(at) for at in range(len(user.app.state.listing)))
    return [row.fold + row.kind for row in rows if row.fold]


@on_screen
async def test_it_opens_folded_and_stepping_opens_only_the_modules_that_it_is_in():
    async with using(debugger_for(VIT), (80, 24)) as user:
        assert modules_listed(user) == ["▸stem", "▸layers.0–3"] and "logits" in user.screen
        assert "116 ops" in user.screen and "14.8k par" in user.screen
        await user.type(":", "until layers.2.attention")
        assert "layers.2 › attention" in await user.press("n")
        assert [each for each in modules_listed(user) if "layers" in each] == ["▸layers.0–1", "▾layers.2", "▸layers.3"]
        await user.type(":", "until layers.3.mlp")
        assert [each for each in modules_listed(user) if "layers" in each] == ["▸layers.0–2", "▾layers.3"]


@on_screen
async def test_keys_fold_and_run_through_a_module():
    async with using(debugger_for(VIT), (120, 35)) as user:
        await user.press("j", "j", "right", "j", "j", "b", "c")
        assert user.app.debugger.op.module == "layers.1.norm1"
        await user.press("backspace", "enter")
        assert user.app.debugger.op.module == "layers.2.norm1" and "▸layers.1" in modules_listed(user)
        await user.press("left")
        assert modules_listed(user) == ["▸stem", "▸layers.0–3"]
        await user.press("O")
        assert len(user.app.state.listing) == 1 + 128


@on_screen
async def test_search_lists_matches_while_typing():
    async with using(debugger_for(VIT), (80, 24)) as user:
        screen = await user.press("/", *"softm")
        assert "4 matches" in screen and "layers.3.attention" in screen
        assert "layers.1 › attention" in await user.press("down", "enter")
        assert "layers.2 › attention" in await user.press(";") and "scores.softmax(-1)" in user.screen


@on_screen
async def test_the_map_is_entered_left_and_coloured_and_follows_the_run():
    async with using(debugger_for(VIT), (120, 35)) as user:
        screen = await user.press("M", "v")
        assert "layers.0–3 ×4" in screen and "▼ 1×36×24 NORMAL 2" in screen and "coloured by FLOPs" in screen
        assert "vit.onnx › layers.1" in await user.press("j", "j", "enter", "j", "enter")
        assert "vit.onnx › layers.0–3" in await user.press("backspace")
        await user.type(":", "advance Softmax")
        assert "layers.0 › attention" in user.screen and "▶MatMul" in user.screen


@on_screen
async def test_the_map_marks_a_conversion_and_takes_clicks():
    async with using(debugger_for(FOLDER / "shapes.mnn"), (120, 35)) as user:
        lines = (await user.press("M")).splitlines()
        y = next(y for y, line in enumerate(lines) if "⇄ NCHW→NC4HW4" in line)
        await user.pilot.click(offset=(5, y + 2))
        assert user.app.debugger.model.ops[user.app.state.selected.op].type == "Convolution"


def quantised_blocks(folder):
    """Thirty blocks with a Q/DQ pair after each op. The Acosh in block 7 makes NaN."""
    nodes, last = [], "x"
    for block in range(30):
        for step, kind in enumerate(("Abs", "Relu", "Acosh" if block == 7 else "Abs")):
            name = f"/blocks.{block}/op{step}"
            nodes.append(node(kind, [last], [f"{name}_out"], name=name))
            nodes.append(node("QuantizeLinear", [f"{name}_out", "scale"], [f"{name}_q"], name=f"{name}_Q"))
            nodes.append(node("DequantizeLinear", [f"{name}_q", "scale"], [last := f"{name}_dq"], name=f"{name}_DQ"))
    return save(make_model(nodes, {"x": X}, [last], {"scale": np.float32(0.1)}), folder / "blocks.onnx")


@on_screen
async def test_hidden_pairs_keep_the_lanes_and_a_folded_row_tells_of_a_nan(tmp_path):
    async with using(debugger_for(quantised_blocks(tmp_path)), (120, 35)) as user:
        await user.press("n", "n")
        listing = user.app.state.listing
        assert user.app.debugger.op.name == "/blocks.0/op2"
        assert [listing.row(at).kind for at in range(2, 5)] == ["Abs", "Relu", "Abs"] and listing.neighbour(3, -1) == 2
        await user.type(":", "until blocks.20")
        listing = user.app.state.listing
        rows = map(listing.row, range(len(listing)))
        assert [row.kind for row in rows if row.marks.has_nan] == ["blocks.0–19"] and "NaN" in user.screen
        await user.type(":", "until blocks.3")
        assert "NaN" not in user.screen


@on_screen
async def test_the_divider_moves_with_keys_and_the_mouse():
    async with using(Debugger(Job.open(VIT)), (120, 35)) as user:
        graph, panes = user.app.graph, user.app.panes
        start = graph.size.height
        assert start > 2.5 * panes.size.height
        await user.press("+", "+")
        await user.pilot.pause()
        assert graph.size.height == start - 4
        await user.pilot.mouse_down(panes.tabs, (100, 0))
        await user.pilot.hover(offset=(100, 8))
        await user.pilot.mouse_up(offset=(100, 8))
        assert panes.region.y == 8


@on_screen
async def test_a_changed_file_is_announced_and_reloaded(tmp_path):
    path = residual(tmp_path)
    async with using(debugger_for(path), (120, 35), ["next 2"]) as user:
        path.write_bytes(path.read_bytes().replace(b"Tanh", b"Sinh"))
        user.app._watch_files()
        assert "residual.onnx changed on disk" in await user.press("F12")
        await user.pilot.press("R")
        while user.app.return_value is None:
            await user.pilot.pause(0.01)
    new = user.app.return_value.debugger
    assert new.time == 2 and new.model.ops[3].type == "Sinh"
    assert new.resume().reason == "finished"


@on_screen
async def test_a_module_that_holds_nearly_everything_is_open_even_in_a_small_terminal(tmp_path):
    names = [f"/model/{part}/{op}" for part in "abcdefghijklmnopqrstuvwxyz" for op in ("Abs", "Neg", "Exp", "Sin")] + [
        "/head/Abs",
        "/head/Neg",
    ]
    nodes = [node(name[-3:], [read], [name], name=name) for read, name in zip(["x", *names], names, strict=False)]
    path = save(make_model(nodes, {"x": X}, names[-1:]), tmp_path / "wrapped.onnx")
    async with using(debugger_for(path), (80, 24)) as user:
        assert modules_listed(user)[:2] == ["▾model", "▸a"]
