"""The form of a rule that recognises a known bug in one op."""

from collections.abc import Callable, Iterator
from typing import TypeAlias

# A rule takes the op and then its inputs, and yields a message for each bug that applies. An input may be only a
# shape. Reading its array then ends the rule without a message, so the test of a condition needs no guard.
Rule: TypeAlias = Callable[..., Iterator[str]]
