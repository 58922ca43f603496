import re

import numpy as np
import pytest
from textual import events

from inspector.app.panes.op import OpPane
from inspector.app.picker import PickerApp
from inspector.compare.diff import compare
from inspector.debugger.core import Debugger
from inspector.inputs.feed import InputOptions
from inspector.job import Job
from samples import FOLDER
from tests.inspector.app.user import on_screen, using
from tests.models import X, array, debugger_for, looping, making_nan
from tests.oracles.onnx import make_model, node, save

SHAPES = FOLDER / "shapes.mnn"


@on_screen
async def test_counts_fall_as_the_user_steps_and_rise_again_going_back():
    async with using(debugger_for(SHAPES)) as user:
        await user.press("n", "n")
        assert user.row("stem")[-4:] == ["1×12×24×24", "NC4HW4", "NORMAL", "2/2"]
        await user.press("n", "n")
        assert (user.row("stem")[-1], user.row("right1")[-1], user.row("left1")[-1]) == ("1/2", "released", "virtual")
        assert "‹right1" in user.screen and "›expand1" in user.screen
        await user.press("N")
        assert user.row("stem")[-1] == "2/2"


@on_screen
async def test_search_breakpoint_and_stepping_through_a_raster():
    async with using(debugger_for(SHAPES), (80, 24)) as user:
        await user.type("/", "shrink2")
        assert "before #13" in await user.press("b", "c")
        screen = await user.press("s")
        assert "region 1 of 2 copied" in screen and "unpack+copy+pack" in screen and "576+[1152,576,1]" in screen
        assert "pack 8" in await user.press("P")


@on_screen
async def test_the_value_and_layout_panes_share_a_cursor():
    async with using(debugger_for(SHAPES), commands=["advance mix1"]) as user:
        screen = await user.press("2", "2", "down", "right", "right", *"]]]]]")
        assert f"at [0, 5, 1, 2]: {array(user.app.debugger, 'mix1')[0, 5, 1, 2]:.7g}" in screen
        screen = await user.press("4")
        assert f"[0, 5, 1, 2] is at offset {(576 + 26) * 4 + 1:,}" in screen and "pad" in screen
        assert f"is at offset {5 * 576 + 26:,}" in await user.press("m")
        assert "depth1[0, 0:6, 1, 2]" in await user.press("t")


@on_screen
async def test_a_nan_stands_out(tmp_path):
    async with using(debugger_for(making_nan(tmp_path)), (80, 24)) as user:
        screen = await user.press("w", "enter", "c", "2")
        assert f"{(X > 0).sum()} NaN" in screen and f"at {np.argwhere(X > 0)[0].tolist()}: NaN" in screen


@on_screen
async def test_a_row_of_info_moves_leads_to_its_raster():
    async with using(debugger_for(SHAPES)) as user:
        await user.type(":", "info moves")
        assert "Raster for #13" in await user.press("enter")


@on_screen
async def test_the_mouse_selects_rows_tabs_and_boxes():
    async with using(debugger_for(SHAPES)) as user:
        await user.pilot.click(user.app.graph.listing, offset=(20, 3))
        await user.settle()
        assert "kernel 3×3" in user.screen
        await user.pilot.click(user.app.panes[OpPane], offset=(user.app.panes[OpPane].size.width // 2, 1))
        await user.settle()
        assert user.app.state.selected.op == 1
        await user.pilot.click(user.app.panes.tabs, offset=(38, 0))
        await user.settle()
        assert "Held at the peak" in user.screen


@on_screen
async def test_tensors_are_sorted_and_filtered_and_a_weight_can_be_opened():
    async with using(debugger_for(SHAPES)) as user:
        await user.press("6", "o", "o")
        await user.type("/", "weight")
        assert "features.conv.weight  64×48×1×1" in await user.press("enter")


@on_screen
async def test_export_offers_a_name_that_is_free(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shapes.npz").write_text("mine")
    async with using(debugger_for(SHAPES)) as user:
        assert "Wrote" in await user.press("c", "e", "enter")
    assert (tmp_path / "shapes.npz").read_text() == "mine" and np.load("shapes-2.npz")["classes"].argmax() == 2


@on_screen
async def test_a_bad_command_loses_nothing_and_can_be_recalled():
    async with using(debugger_for(SHAPES), (80, 24), ["next 2"]) as user:
        assert "Did you mean 'stem'" in await user.type(":", "print stme")
        assert "before #3" in user.screen
        assert "print stme" in await user.press(":", "up")


@on_screen
async def test_escape_stops_a_runaway_loop(tmp_path):
    debugger = debugger_for(looping(tmp_path, None))
    async with using(debugger, (80, 24)) as user:
        await user.pilot.press("c")
        while debugger.time < 20:
            await user.pilot.pause(0.002)
        assert "Interrupted" in await user.press("escape") and "body, iteration" in user.screen
        assert debugger.failure is None


@on_screen
async def test_opening_at_a_size_that_cannot_work_stops_there():
    debugger = Debugger(Job.open(FOLDER / "baked.mnn", InputOptions(shapes=("1x3x64x64",))))
    async with using(debugger) as user:
        assert user.row("flat")[0].startswith("✗▶") and "4,096 elements" in user.screen


@on_screen
async def test_a_comparison_adds_a_column_of_errors():
    debugger = debugger_for(FOLDER / "shapes_faulty.mnn")
    debugger.comparison = compare(debugger.job, FOLDER / "shapes.onnx")
    async with using(debugger, commands=["advance depth2"]) as user:
        assert "!" in user.row("depth2") and "!" not in user.row("expand2")
        worst = np.abs(array(debugger, "depth2") - debugger.comparison.reference_of(debugger.comparison.first)).max()
        assert f"▸error {worst:.5g}"[:-1] in user.screen


@pytest.mark.parametrize("size", [(80, 24), (180, 50), (30, 8)])
@on_screen
async def test_every_pane_survives_odd_names_and_shapes(tmp_path, size):
    names = ["x[/layer/0]", "[bold]卷积\x1b[31m" + "long" * 50]
    nodes = [
        node("Transpose", "x", names[:1], name=names[0]),
        node("Slice", [names[0], "zero", "zero"], "empty"),
        node("ReduceSum", names[:1], names[1:], keepdims=0),
    ]
    path = save(make_model(nodes, {"x": X}, [names[1], "empty"], {"zero": np.array([0])}), tmp_path / "[red].onnx")
    async with using(debugger_for(path), size, ["continue"]) as user:
        for pane in "1234":
            assert "\x1b" not in await user.press(pane, "g", "j", "j", "j")
        await user.press("5", "6", "?", "escape")
        assert size[0] < 80 or "x[/layer/0]" in await user.press("g")


@on_screen
async def test_the_picker_opens_a_sample():
    app = PickerApp(Job.open)
    async with app.run_test() as pilot:
        await pilot.press("enter")
    assert app.return_value.job.model.path == SHAPES


@on_screen
async def test_keys_that_arrive_at_once_act_in_order():
    async with using(debugger_for(SHAPES)) as user:
        for character in "jjjjb:break Concat\rnnb":
            key = {"\r": "enter", ":": "colon", " ": "space"}.get(character, character)
            user.app.post_message(events.Key(key, character))
        await user.pilot.pause()
        await user.settle()
        assert [each.what for each in user.app.debugger.breakpoints.all.values()] == ["#4", "Concat", "#2"]


@on_screen
async def test_the_palette_runs_a_command_and_leaves_the_keys_alone():
    async with using(debugger_for(SHAPES)) as user:
        await user.pilot.press("ctrl+p", *"info mov")
        await user.app.workers.wait_for_complete()
        await user.pilot.press("down", "enter")
        await user.pilot.pause()
        assert "Worst first" in await user.press("F12") and user.app.debugger.time == 0


@on_screen
async def test_it_says_in_full_that_the_inputs_are_random():
    async with using(Debugger(Job.open(FOLDER / "transformer.mnn", InputOptions(shapes=("1x5",)))), (80, 24)) as user:
        notes = " ".join(reversed(user.app.debugger.job.feed.notes))
        assert "random" in notes and notes in " ".join((await user.press("F12")).split())


@on_screen
async def test_following_a_finding_runs_through_its_op_and_shows_the_value():
    async with using(debugger_for(FOLDER / "shapes_faulty.mnn"), (120, 35)) as user:
        await user.type(":", "diff sample:shapes.onnx")
        screen = await user.press("enter")
        assert "depth2  1×12×12×12" in screen and "reference" in screen and user.app.graph.listing.has_focus


@on_screen
async def test_each_row_of_info_moves_shows_its_own_raster_of_an_op_that_has_several():
    async with using(debugger_for(FOLDER / "transformer.mnn"), (120, 60)) as user:
        await user.type(":", "info moves")
        analysis, output = user.app.debugger.analysis, user.app.panes.current
        targets = ((row, line.links[0].target) for row, line in enumerate(output.lines) if line.links)
        row, target = next((row, each) for row, each in targets if each.command in analysis.rasters_near(each.op)[1:])
        output.place_cursor(row)
        assert re.search(r"Command (\d+),", await user.press("enter", "z"))[1] == str(target.command)
