"""Keys, clicks and resizes that arrive faster than the worker answers."""

import random
import signal
from functools import partialmethod

import pytest
from textual import events
from textual.geometry import Size
from textual.keys import _character_to_key

from inspector import app
from inspector.app.app import DebuggerApp
from inspector.debugger.core import Debugger
from inspector.job import Job
from runtime.errors import OpscopeError
from samples import FOLDER
from tests.inspector.app.user import on_screen, using

KEYS = [*"nnnnsssNScCrufbjjjkkghlGxXoOmMvyatz!1234567[],.{}@;+-<>PT/?()", *["right", "left", "down", "up", "enter"] * 3]
KEYS += ["tab", "space", "escape", "escape", "escape", "pagedown", "backspace"]
SIZES = [(80, 24), (160, 45), (120, 35), (12, 30), (6, 5), (150, 7), (31, 9)]


def send(application, key):
    character = key if len(key) == 1 else " " if key == "space" else None
    application.post_message(events.Key(_character_to_key(key) if len(key) == 1 else key, character))


@pytest.mark.parametrize(("name", "seed"), [("vit.onnx", 0), ("shapes.mnn", 1)])
@on_screen
async def test_random_use_never_crashes(name, seed):
    rng = random.Random(seed)
    async with using(Debugger(Job.open(FOLDER / name)), (80, 24)) as user:
        for _ in range(250):
            if (roll := rng.random()) < 0.04:
                size = Size(*rng.choice(SIZES))
                user.app._driver._size = size
                user.app.post_message(events.Resize(size, size))
            elif roll < 0.14:
                x, y = (rng.randrange(length) for length in user.app.size)
                for kind in (events.MouseDown, events.MouseUp):
                    user.app.post_message(kind(None, x, y, 0, 0, 1, False, False, False, x, y))
            else:
                send(user.app, rng.choice(KEYS))
            if rng.random() < 0.2:
                await user.pilot.pause(0)
                assert "has a bug" not in str(user.app.messages.content)
        await user.press("escape")
        assert user.app.is_running


@on_screen
async def test_the_cursor_of_one_tensor_is_never_applied_to_the_next():
    async with using(Debugger(Job.open(FOLDER / "transformer.mnn")), (80, 24)) as user:
        await user.press("2", "2")
        for _ in range(15):
            for key in ("n", "right", "right", "right"):
                send(user.app, key)
            await user.pilot.pause(0)
        await user.settle()
        cursor = user.app.tensor_cursor
        assert user.app.debugger.time >= 15 and cursor.plane.shape == cursor.snapshot.value.shape


@on_screen
async def test_the_raster_pane_in_a_very_narrow_terminal():
    async with using(Debugger(Job.open(FOLDER / "shapes.mnn")), (12, 30), ["until shrink2", "step"]) as user:
        assert "Raster" in user.screen


def test_a_crash_is_an_error(monkeypatch):
    monkeypatch.setattr(DebuggerApp, "_open", lambda _: 1 / 0)
    monkeypatch.setattr(DebuggerApp, "run", partialmethod(DebuggerApp.run, headless=True))
    with pytest.raises(OpscopeError, match="crashed"):
        app.launch(Job.open(FOLDER / "shapes.mnn"))


def test_sigterm_closes_the_screen_with_the_status_that_a_shell_gives(monkeypatch):
    closed = []
    monkeypatch.setattr(DebuggerApp, "_open", lambda _: signal.raise_signal(signal.SIGTERM))
    monkeypatch.setattr(DebuggerApp, "on_unmount", lambda _: closed.append(True))
    monkeypatch.setattr(DebuggerApp, "run", partialmethod(DebuggerApp.run, headless=True))
    with pytest.raises(SystemExit) as leaving:
        app.launch(Job.open(FOLDER / "shapes.mnn"))
    assert leaving.value.code == 143 and closed
