"""Pictures of the real screen, for the scripts that make the docs' images."""

from pathlib import Path

import resvg_py
from textual.pilot import Pilot

from inspector.app.app import DebuggerApp

IMAGES = Path(__file__).with_name("images")


async def wait_until_idle(app: DebuggerApp, pilot: Pilot[None]) -> None:
    await pilot.pause(0.1)
    while app.busy:
        await pilot.pause(0.05)


def screenshot(app: DebuggerApp) -> bytes:
    """The screen as a PNG."""
    svg = app.export_screenshot(title="opscope").replace("Fira Code", "DejaVu Sans Mono")
    return bytes(resvg_py.svg_to_bytes(svg_string=svg))
