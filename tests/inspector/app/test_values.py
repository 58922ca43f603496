import itertools
from dataclasses import replace

import numpy as np

from inspector.app.panes.value import ValuePane
from inspector.debugger.core import Debugger
from inspector.debugger.tensor_roles import interpret
from inspector.job import Job
from runtime.display.scores import ClassNames
from runtime.display.snapshot import Snapshot
from runtime.value import Value
from samples import located
from tests.inspector.app.user import on_screen, using
from tests.inspector.debugger.test_attention import PROBABILITIES, attending
from tests.inspector.debugger.test_class_names import finished
from tests.models import say
from widgets.palette import DARK
from widgets.value import ValueStrip

SIZE = (120, 35)


def pane_lines(user):
    pane = user.app.panes[ValuePane]
    return [pane.render_line(y) for y in range(pane.size.height)]


def line_with(user, text):
    return next(line.text for line in pane_lines(user) if text in line.text and "at [" not in line.text)


@on_screen
async def test_the_best_class_gets_the_longest_bar(tmp_path):
    debugger = finished(tmp_path, [[-3.9, 1, 0]])
    debugger.class_names = ClassNames("a.txt", {0: "tench", 1: "[red]shark", 2: "hen"}, 3)
    async with using(debugger, SIZE) as user:
        await user.press("2", "2")
        assert "72.7%" in line_with(user, "[red]shark")
        assert [line_with(user, name).count("█") for name in ("shark", "hen", "tench")] == [29, 10, 0]
        await user.press("j", "j", "j")
        assert user.app.tensor_cursor.plane.index == (0, 0)


@on_screen
async def test_a_detector_opens_on_its_best_score_and_each_row_has_a_scale(tmp_path):
    table = np.full((1, 7, 8400), 1e-5)
    table[0, :4], table[0, 5, 8000], table[0, 6, 300] = np.linspace(0, 640, 8400), 0.9, 0.2
    async with using(finished(tmp_path, table), SIZE) as user:
        assert "best: row 5 90.0% at 8000" in await user.press("2", "2")
        rows = [line.text for line in pane_lines(user) if "▁" in line.text[8:80] and "×" not in line.text]
        assert rows[6].count("▇") == 1 and "▁▂" in rows[0] and "640" in rows[0]
        await user.press("j", "exclamation_mark")
        assert user.app.tensor_cursor.plane.index == (0, 6, 300)


@on_screen
async def test_an_image_is_drawn_in_its_colours_whichever_axis_holds_them(tmp_path):
    image = np.zeros((1, 8, 8, 3))
    image[0, :, :4, 0], image[0, :, 4:, 2] = 1, 1
    for each in (image, image.transpose(0, 3, 1, 2)):
        async with using(finished(tmp_path, each), SIZE) as user:
            await user.press("2")
            line = next(line for line in reversed(pane_lines(user)) if "▀" in line.text)
            colours = [tuple(cell.style.color.triplet) for cell in line if "▀" in cell.text]
            assert list(dict.fromkeys(colours)) == [(255, 0, 0), (0, 0, 255)]


@on_screen
async def test_step_shows_one_head_at_a_time(tmp_path):
    async with using(attending(tmp_path), SIZE) as user:
        screen = await user.press("s")
        assert "scores of #0 Attention" in screen and "head 0" in screen and "masked" in screen
        screen = await user.press("s", "right_square_bracket", "2", "o")
        assert "head 1" in screen and f"{PROBABILITIES[0, 1, 4, 0]:.4g}" in screen and "linear" in screen


@on_screen
async def test_a_value_and_its_reference_share_a_range_and_isolate_shows_the_ops_own_error():
    debugger = Debugger(Job.open(located("sample:shapes_faulty.mnn")))
    say(debugger, f"diff {located('sample:shapes.onnx')} --isolate", "advance mix2")
    async with using(debugger, (140, 40)) as user:
        await user.press("2")
        snapshot = user.app.tensor_cursor.snapshot
        assert snapshot.error.max() < 0.01 and np.abs(snapshot.real - snapshot.reference).max() > 1
        value, reference = line_with(user, "percentile").split("linear")[-1].split("percentile")[:2]
        assert value.split() == reference.split()


@on_screen
async def test_every_mode_draws_odd_tensors_at_any_size(tmp_path):
    random, debugger = np.random.default_rng(0), finished(tmp_path, [[1, 2]])
    debugger.class_names = ClassNames("a.txt", {0: "卷积", 1: "\x1b[2J", 2: ""}, 3)
    shapes = [
        (),
        (1,),
        (3,),
        (1, 3, 1, 1),
        (9, 3),
        (1, 9, 3),
        (1, 7, 90),
        (1, 90, 8),
        (2, 3, 9, 8),
        (9, 8, 3),
        (2, 2, 2, 2, 3),
    ]
    fills = [0, 1, np.nan, np.inf, -np.inf, -3e38, 3e38]
    actions = ["mode", "scale", "source", "extreme", "corner(1)", "move('columns', 1)", "move('rows', -1)"]
    actions += [f"next_axis('{role}')" for role in ("rows", "columns", "pages")]
    async with using(debugger, SIZE) as user:
        cursor, pane, strip = user.app.tensor_cursor, user.app.panes[ValuePane], user.app.query_one(ValueStrip)
        for shape, fill in itertools.product(shapes, random.choice(fills, 3, replace=False)):
            dtype = random.choice(["f4", "f4", "f4", "f2", "bfloat16", "i8", "?"])
            with np.errstate(all="ignore"):
                array = np.where(random.random(shape) < random.choice([0.3, 1]), fill, random.random(shape)).astype(
                    dtype
                )
            snapshot = Snapshot.of("x", value := Value.of(array), np.flip(array) if random.random() < 0.5 else None)
            meaning = interpret(debugger, debugger.model.outputs[0], value, array)
            cursor.show(0, replace(snapshot, interpretation=meaning), "")
            for action in ("mode", "mode", *random.choice(actions, 5)):
                await pane.run_action(action)
                size = [(1, 1), (30, 4), (80, 11), (200, 45)][random.integers(4)]
                text = "".join(cell.text for view in (pane, strip) for line in view.draw(*size, DARK) for cell in line)
                assert text.isprintable() and all(
                    0 <= at < length for at, length in zip(cursor.plane.index, shape, strict=True)
                )
