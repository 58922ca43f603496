"""Remakes the screenshots in images/ from the real screen: `python -m docs.make_screenshots`."""

import asyncio

from docs.camera import IMAGES, screenshot, wait_until_idle
from inspector.app.app import DebuggerApp
from inspector.compare.diff import compare
from inspector.debugger.core import Debugger
from inspector.job import Job
from samples import FOLDER


async def shoot(name: str, debugger: Debugger, size: tuple[int, int], command: str, keys: str) -> None:
    app = DebuggerApp(debugger, [command])
    async with app.run_test(size=size) as pilot:
        for key in ["escape", *keys.split()]:
            await wait_until_idle(app, pilot)
            await pilot.press(key)
        await pilot.pause(1)
        (IMAGES / f"{name}.png").write_bytes(screenshot(app))


async def main() -> None:
    vit = FOLDER / "vit.onnx"
    await shoot(
        "debugger",
        Debugger(Job.open(vit)),
        (160, 42),
        "until layers.2.attention",
        "/ 2 space s o f t enter enter escape",
    )
    await shoot("map", Debugger(Job.open(vit)), (120, 38), "advance layers.1.attention", "M v")
    await shoot("raster", Debugger(Job.open(FOLDER / "shapes.mnn")), (160, 42), "until shrink2", "s s")
    await shoot("layout", Debugger(Job.open(FOLDER / "shapes.mnn")), (100, 30), "advance depth1", "4 4 G")
    faulty = Debugger(Job.open(FOLDER / "shapes_faulty.mnn"))
    faulty.comparison = compare(faulty.job, FOLDER / "shapes.onnx")
    await shoot("diff", faulty, (170, 38), "advance depth2", "")


if __name__ == "__main__":
    asyncio.run(main())
