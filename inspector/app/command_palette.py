"""Ctrl+P: every command and report, to choose from."""

from collections.abc import Callable, Iterator
from functools import partial

from textual.command import DiscoveryHit, Hit, Hits, Provider
from textual.content import Content

from inspector.app.messages import OpenPrompt, RunCommand
from inspector.debugger.commands import COMMANDS, TOPICS


class CommandProvider(Provider):
    async def discover(self) -> Hits:
        for usage, summary, start in self._entries():
            yield DiscoveryHit(Content(usage), start, help=summary)

    async def search(self, query: str) -> Hits:
        matcher = self.matcher(query)
        for usage, summary, start in self._entries():
            if score := matcher.match(usage) or 0.1 * (query.lower() in summary.lower()):
                yield Hit(score, Content(usage), start, help=summary)

    def _entries(self) -> Iterator[tuple[str, str, Callable[[], bool]]]:
        for prefix, table in (("", COMMANDS), ("info ", TOPICS)):
            for each in table:
                line = prefix + each.name
                needs_more = each.arguments and not each.arguments.startswith("[")
                message = OpenPrompt(f"{line} ") if needs_more else RunCommand(line)
                yield prefix + each.usage, each.summary, partial(self.app.post_message, message)
