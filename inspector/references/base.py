"""The one interface between `diff` and whatever a model is compared with."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from inspector.inputs.feed import Feed
from runtime.errors import OpscopeError
from runtime.model import Op
from runtime.record import RunRecord, Tick
from runtime.value import Array


class Trust(Enum):
    """How far a name in a dump tells which tensor of the model it holds."""

    CERTAIN = auto()
    OPERAND = auto()  # The engine may have broadcast it first, or have put an op's operands in another order.
    NAMED = auto()  # Fusion may have given the name to another value.
    GUESS = auto()  # It is a step inside the engine, which need not be any tensor of the file.


@dataclass(frozen=True, slots=True)
class Claim:
    """What the name of a reference's tensor says about the model."""

    tensor: int | None  # of the model
    trust: Trust
    reader: Op | None = None  # the op whose operand it is


@dataclass(frozen=True, slots=True)
class Producer:
    """The engine or framework behind a run, as its driver found it."""

    name: str
    version: str
    backend: str  # the one that really ran
    settings: Mapping[str, str]

    def __str__(self) -> str:
        return f"{self.name} {self.setup}"

    @property
    def setup(self) -> str:
        settings = ", ".join(f"{key}={value}" for key, value in self.settings.items())
        return f"{self.version} on the {self.backend}" + f" ({settings})" * bool(settings)


@dataclass(frozen=True, slots=True, eq=False)
class ReferenceRun:
    record: RunRecord
    claims: Mapping[int, Claim] = field(default_factory=dict)  # by the reference's tensor
    notes: Sequence[str] = ()  # sentences on what was assumed or left out
    by_engine: bool = False  # The model's own engine computed it, so it shows whether that engine's bugs strike.
    producer: Producer | None = None
    hints: Sequence[str] = ()  # sentences on known causes, which matter only if something differs


class FailureKind(StrEnum):
    REFUSED = auto()
    ABORTED = auto()
    HUNG = auto()


class ReferenceFailure(OpscopeError):
    """The engine refused the model, aborted or hung. That is a finding about the model, and not bad usage."""

    def __init__(self, summary: str, kind: FailureKind, last_words: Sequence[str] = ()) -> None:
        super().__init__(summary, kind, last_words)  # It may have to come back from another process.
        self.summary, self.last_words = summary, last_words
        self.kind = kind
        self.run = 0  # the number of the run in which it happened

    def __str__(self) -> str:
        return "\n  ".join([self.summary + " Its last output was:" * bool(self.last_words), *self.last_words])


class Reference(ABC):
    """Something that a model is compared with.

    It must be picklable until it first runs, so that worker processes can compare other inputs.
    """

    name: str  # for messages, without folders
    details: Sequence[str] = ()  # for a bug report: its format, version and settings
    takes_any_input: bool = True  # False for a dump, which was made from particular inputs.

    @abstractmethod
    def runs(self, feeds: Iterator[Feed], tick: Tick, memory: int) -> Generator[ReferenceRun]:
        """Yield one run for each feed. A feed holds the inputs of the model under test.

        Ask for the next feed only after yielding the run before, since that feed may be made from that run.
        """

    def within_domain(self, feed: Feed) -> Feed:
        """The feed, with its random inputs narrowed to what the reference can take."""
        return feed

    def own_inputs(self) -> Sequence[Mapping[str, Array]]:
        """For each run of a dump, the inputs that it was made from, by the names of the model's inputs."""
        return ()


class Lockstep:
    """Hands a reference one feed at a time, since each feed may be made from the run before."""

    def __init__(
        self, runs: Callable[[Iterator[Feed], Tick, int], Generator[ReferenceRun]], tick: Tick, memory: int
    ) -> None:
        self._feeds: deque[Feed] = deque()
        self._runs = runs(self._waiting(), tick, memory)

    def _waiting(self) -> Iterator[Feed]:
        while self._feeds:
            yield self._feeds.popleft()

    def run(self, feed: Feed) -> ReferenceRun:
        self._feeds.append(feed)
        return next(self._runs)

    def close(self) -> None:
        self._runs.close()
