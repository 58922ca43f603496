"""Remakes the README's animation by typing into the real screen: `python -m docs.make_animation`."""

import asyncio
from io import BytesIO

from PIL import Image

from docs.camera import IMAGES, screenshot, wait_until_idle
from inspector.app.app import DebuggerApp
from inspector.debugger.core import Debugger
from inspector.job import Job
from samples import FOLDER

# Each frame has the keys that are typed before it, and the seconds for which it stays.
FRAMES = [
    ("", 1.5),
    ("n", 0.5),
    ("n", 0.5),
    ("n", 1.2),
    (":diff sample:shapes.onnx", 1.5),
    ("\n", 5),
    (":advance depth2\n2", 3.5),
    (":set depth2.conv.pads = [1, 1, 1, 1]", 2.5),
    ("\n", 1.5),
    (":diff", 1),
    ("\n", 4),
]


async def record() -> list[Image.Image]:
    app, images = DebuggerApp(Debugger(Job.open(FOLDER / "shapes_faulty.mnn")), []), []
    async with app.run_test(size=(170, 34)) as pilot:
        for keys, _ in FRAMES:
            await pilot.press(*("enter" if key == "\n" else key for key in keys))
            await wait_until_idle(app, pilot)
            await pilot.pause(1)
            images.append(Image.open(BytesIO(screenshot(app))).convert("RGB").quantize(dither=Image.Dither.NONE))
    return images


if __name__ == "__main__":
    first, *rest = asyncio.run(record())
    durations = [1000 * seconds for _, seconds in FRAMES]
    first.save(IMAGES / "debugging.gif", save_all=True, append_images=rest, duration=durations, loop=0)
