"""What there is to say about one op or module."""

from dataclasses import dataclass

from runtime.display.rows import TensorFacts
from runtime.display.target import Target


@dataclass(frozen=True, slots=True)
class Neighbour:
    title: str  # the op
    name: str  # of its result
    target: Target


@dataclass(frozen=True, slots=True)
class Operand:
    role: str  # in, out, or a weight's role
    facts: TensorFacts
    summary: str = ""  # statistics, once it has a value
    bars: str = ""
    encoding: str = ""
    has_nan_or_inf: bool = False


@dataclass(frozen=True, slots=True)
class OpCard:
    index: int | None  # None for a module, or an input that no op declares
    title: str
    name: str
    attributes: tuple[tuple[str, str], ...]
    producers: tuple[Neighbour, ...]
    consumers: tuple[Neighbour, ...]
    slots: tuple[Operand, ...]
    problem: str = ""
    engine_bugs: tuple[str, ...] = ()
    module: str = ""
    source: str = ""  # such as `resnet.py:102`
    code: str = ""  # the text of that line
    is_module: bool = False

    @property
    def place(self) -> str:
        return ", ".join(filter(None, (self.module, self.source)))
