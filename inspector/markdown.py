"""Markdown for bug trackers."""

import re


def fenced(text: str) -> str:
    """A block of plain text. Its fence is longer than any run of backticks in it, since names may hold those."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"
