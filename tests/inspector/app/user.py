"""A user at the screen, for tests."""

import asyncio
from contextlib import asynccontextmanager
from functools import wraps

from inspector.app.app import DebuggerApp


def on_screen(test):
    return wraps(test)(lambda *args, **named: asyncio.run(test(*args, **named)))


class User:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def press(self, *keys):
        for key in keys:
            await self.pilot.press(key)
            await self.settle()
        assert "has a bug" not in self.screen
        return self.screen

    async def type(self, opener, text):
        await self.pilot.press(opener)
        self.app.command_line.prompt.value = text
        return await self.press("enter")

    async def settle(self):
        await self.pilot.pause(0)
        while getattr(self.app, "busy", False):
            await self.pilot.pause(0.002)
        await self.pilot.pause(0)

    @property
    def screen(self):
        return "\n".join(strip.text for strip in self.app.screen._compositor.render_strips())

    def row(self, name):
        """The graph's row for a tensor, as words."""
        lines = (self.app.graph.listing.render_line(y).text for y in range(self.app.graph.listing.size.height))
        return next(words for line in lines if name in (words := line.replace("‹", " ").replace("›", " ").split()))


@asynccontextmanager
async def using(debugger, size=(180, 50), commands=()):
    async with DebuggerApp(debugger, commands).run_test(size=size) as pilot:
        user = User(pilot)
        await pilot.pause()
        await user.settle()
        yield user
