import pytest

from inspector.debugger.commands import execute
from runtime.errors import FileError
from samples import FOLDER
from tests.inspector.app.user import on_screen, using
from tests.inspector.profile.device_logs import time_profile
from tests.models import debugger_for, residual, say

TIMES = [
    ("stem.conv", "Convolution", 2),
    ("stem.conv_raster_0", "Raster", 5),
    ("shrink2.conv", "ConvolutionDepthwise", 2),
    ("shrink2.conv_raster_0", "Raster", 1),
]


@pytest.fixture
def load(tmp_path):
    (path := tmp_path / "phone times.txt").write_text(time_profile(TIMES))
    return f"profile {path}"


def test_moves_are_ranked_by_time_once_there_are_times(load):
    debugger = debugger_for(FOLDER / "shapes.mnn")
    assert execute(debugger, "info moves").data["moves"][0]["name"] == "shrink2.conv_raster_0"
    assert "They take 6 ms, 60% of the model's 10 ms, as measured on the device" in say(debugger, load, "info moves")
    ranked = [(move["name"], move["seconds"]) for move in execute(debugger, "info moves").data["moves"]]
    assert ranked[:2] == [("stem.conv_raster_0", 0.005), ("shrink2.conv_raster_0", 0.001)]
    assert {seconds for _, seconds in ranked[2:]} == {None}


def test_times_outlast_a_bad_file_but_not_a_reload(load):
    debugger = debugger_for(FOLDER / "shapes.mnn")
    answer = say(debugger, load)
    with pytest.raises(FileError):
        say(debugger, "profile missing.txt")
    assert say(debugger, "profile") == answer
    assert "Run `profile` again" in say(debugger, "reload")
    assert debugger.successor.profile is None


def test_the_engine_takes_settings_at_the_prompt(tmp_path):
    debugger = debugger_for(residual(tmp_path))
    assert "optimization=none" in say(debugger, "profile engine optimization=none")
    assert sorted(debugger.profile.by_op) == [0, 1, 2, 3, 4]
    assert "time here" in say(debugger, "list")


@on_screen
async def test_times_are_a_column_and_colour_the_map(load):
    async with using(debugger_for(FOLDER / "shapes.mnn")) as user:
        assert "on device" not in user.screen
        assert "on device" in await user.type(":", load)
        assert "7 ms" in " ".join(user.row("stem"))
        assert "coloured by on device" in await user.press("escape", "M")
