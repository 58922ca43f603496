"""What the user said about the inputs, and the values that one run is fed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from numpy.typing import ArrayLike

from inspector.inputs import audio, images, sources
from inspector.inputs.carry import carried_pairs
from inspector.inputs.conversion import Slot
from inspector.inputs.random_inputs import Distribution
from runtime.errors import UsageError
from runtime.model import Model
from runtime.value import Array, Value


class Dataset(Protocol):
    """Arrays by input name for each of several runs. A list will do, or an object that loads each item on demand."""

    def __len__(self) -> int: ...

    def __getitem__(self, number: int, /) -> Mapping[str, ArrayLike]: ...


@dataclass(frozen=True, slots=True)
class InputOptions:
    sources: tuple[str, ...] = ()  # each as typed after -i
    shapes: tuple[str, ...] = ()  # each as typed after --shape
    seed: int = 0
    mean: str | None = None
    std: str | None = None
    normal: str | None = None
    channels: str | None = None  # rgb, bgr or gray
    arrays: Mapping[str, ArrayLike] | None = None  # by input name, from Python
    dataset: Dataset | None = None  # the same for each of several runs
    fit: str | None = None  # stretch, letterbox or crop
    pad: int | None = None  # the grey around a letterboxed image
    rate: int | None = None  # that a recording is resampled to
    hop: int | None = None  # the samples from one frame of a recording to the next
    frame: int | None = None  # of a recording; a sequence sets this for each run
    carry: tuple[str, ...] = ()  # each as typed after --carry
    generate: int = 0  # the greedy steps after the prompt
    prompt: str | None = None
    tokenizer: str | None = None  # its path, if it does not lie beside the model
    runs: int | None = None  # the most runs of a data set, or the number of random ones
    distribution: Distribution = Distribution.UNIT

    @property
    def gives_inputs(self) -> bool:
        """Whether the user has said anything about the inputs' contents or shapes."""
        given = self.sources or self.shapes or self.arrays or self.dataset or self.generate
        return bool(given) or self.prompt is not None

    @property
    def has_recording(self) -> bool:
        return any(map(audio.is_recording, self.sources))

    @property
    def preparation(self) -> images.Preparation:
        if self.pad is not None and self.fit != "letterbox":
            raise UsageError("--pad is the grey around a letterboxed image, so it needs --fit letterbox.")
        if self.fit not in (None, *images.FITS):
            raise UsageError(f"An image's fit is one of {', '.join(images.FITS)}, and not {self.fit!r}.")
        fit = images.Fit(self.fit, images.LETTERBOX_GREY if self.pad is None else self.pad) if self.fit else None
        return images.Preparation(self.mean, self.std, self.normal, self.channels, fit)


class OriginKind(Enum):
    FILE = auto()
    GIVEN = auto()  # a typed list, or an array from Python
    FILL = auto()  # zeros or ones
    RANDOM = auto()
    CARRIED = auto()  # from the run before


@dataclass(frozen=True, slots=True)
class Origin:
    """Where an input's contents came from."""

    kind: OriginKind
    text: str  # the path of a file or folder, or else a few words

    @property
    def is_generated(self) -> bool:
        return self.kind in (OriginKind.FILL, OriginKind.RANDOM)


@dataclass(frozen=True, slots=True)
class Feed:
    values: Mapping[int, Value]
    origins: Mapping[int, Origin]
    notes: tuple[str, ...] = ()  # sentences on whatever was assumed: random contents, sizes of free dimensions
    number: int = 0  # of its run, from 0
    name: str = ""  # of its run, such as the file's name
    variables: Mapping[int, Value] = field(default_factory=dict)  # the state that earlier runs left in the model
    tokens: Array | None = None  # of a language model, all the ids so far, as batch × length


def carried_inputs(model: Model, options: InputOptions) -> dict[int, int]:
    """The output that feeds each carried input. Generated tokens and recordings carry the usual pairs unasked."""
    return carried_pairs(model, options.carry, usual=bool(options.generate) or options.has_recording)


def read_value(source: str, like: Value | None, name: str, options: InputOptions | None = None) -> Value:
    """One tensor from a file or a typed list, in the type of the one it replaces. `options` prepare an image."""
    slot = Slot(name) if like is None else Slot(name, like.shape, like.dtype, like.layout, like.quant)
    array = sources.read_source(source, slot, (options or InputOptions()).preparation, lambda _: None)
    return Value.of(array).with_layout(slot.layout).with_quant(slot.quant)
