"""The output of a tool, as it comes from a terminal or from Android's logcat."""

import re
from collections.abc import Iterator, Mapping, Sequence

from runtime.text import without_colours

_LOGCAT = r"(?:[\d-]{5,10} [\d:.]+ +(?:\d+ +\d+ )?)?[VDIWE][ /](?:tflite|litert|MNNJNI) *(?:\( *\d+\))?: ?"
_PREFIX = re.compile(rf"^(?:{_LOGCAT})?(?:INFO: )?")
_MOST_LOST = 1.0  # percent; the shares in a table are rounded


def log_lines(text: str) -> list[str]:
    """Any run of white space becomes one space, since terminals and web pages change it."""
    return [_PREFIX.sub("", " ".join(line.split())) for line in without_colours(text).split("\n")]


def stated(lines: Sequence[str], patterns: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """For each pattern that a line begins with, its key and what its group holds."""
    for key, pattern in patterns.items():
        if found := next(filter(None, map(re.compile(pattern).match, lines)), None):
            yield key, found[1].strip()


def expect_whole(percent: float) -> None:
    if abs(percent - 100) > _MOST_LOST:
        cause = "missing, as when a log is cut short" if percent < 100 else "repeated"
        raise ValueError(f"the rows of its table add up to {percent:.1f}%, so some are {cause}")
