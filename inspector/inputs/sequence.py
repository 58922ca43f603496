"""The feeds of a data set, a stream or a generated text, made one at a time."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike

from inspector.inputs.assignment import split_name
from inspector.inputs.carry import NONE, has_variables
from inspector.inputs.feed import Feed, InputOptions, Origin, OriginKind, carried_inputs
from inspector.inputs.feed_builder import feed, recordings
from inspector.inputs.folders import input_folder
from inspector.inputs.llm_inputs import Decoder
from inspector.inputs.tokenizer import tokenizer_for
from runtime.errors import UsageError
from runtime.model import Model
from runtime.replay import like
from runtime.text import plural
from runtime.value import Array, Value


@dataclass(frozen=True, slots=True, eq=False)
class CarriedState:
    """What one run leaves for the next. It is immutable, so a kept one is a checkpoint."""

    inputs: Mapping[int, Value] = field(default_factory=dict)  # the carried outputs, by the input that each feeds
    variables: Mapping[int, Value] = field(default_factory=dict)
    feed: Feed | None = None  # of that run, when generating
    next_tokens: Array | None = None  # the greedy choice for each sequence of the batch


@dataclass(frozen=True, slots=True)
class _Series:
    """Where the runs get their own inputs."""

    length: int
    name: Callable[[int], str]
    options: Callable[[int], InputOptions]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class OneItemOf:
    """Stands for a data set where only one of its items will be asked for."""

    length: int
    item: Mapping[str, ArrayLike]

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, number: int) -> Mapping[str, ArrayLike]:
        return self.item


class FeedSequence:
    """The feeds of all runs. Their number and names are known without reading any file, except a recording."""

    def __init__(self, model: Model, options: InputOptions, needed: tuple[int, ...]) -> None:
        self._model, self._options, self._needed = model, options, needed
        self._series = _series(model, options, needed)
        self._decoder = Decoder.required(model, "--generate") if options.generate else None
        if options.generate and self._series.length > 1:
            raise UsageError(f"--generate continues one prompt, but -i gives {self._series.length:,} inputs.")
        self._length = options.generate + 1 if options.generate else self._series.length
        self._keeps_variables = has_variables(model) and NONE not in options.carry
        self.carried = carried_inputs(model, options)
        self.outputs = state_outputs(model, options)
        if self._decoder:
            self._check_can_generate(self._decoder)

    def __len__(self) -> int:
        return self._length

    @property
    def independent(self) -> bool:
        """Whether any run can be made alone, without the runs before it."""
        return len(self) == 1 or not (self.carried or self._keeps_variables or self._decoder)

    @property
    def unit(self) -> str:
        """The word for one run in reports: step, input or frame."""
        return "step" if self._decoder else "input" if self.independent and not self._options.has_recording else "frame"

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences about the whole sequence. Each feed has notes of its own."""
        notes, labels = list(self._series.notes), self._model.labels
        if self.carried:
            shown = [f"{labels[output]!r} feeds {labels[target]!r}" for target, output in self.carried.items()]
            more = f", and so on for {len(shown):,} pairs" if len(shown) > 3 else ""
            notes.append(f"From each run to the next, {', '.join(shown[: 2 if more else 3])}{more}.")
        if self._keeps_variables and len(self) > 1 and not self._decoder:
            notes.append("The model's variables keep their values from run to run. --carry none resets them.")
        return tuple(notes)

    def name(self, number: int) -> str:
        if self._decoder:
            return f"step {number}" if number else "the prompt"
        return self._series.name(number)

    def feed(self, number: int, state: CarriedState | None = None, tokens_from: CarriedState | None = None) -> Feed:
        """The feed of one run. It raises an OpscopeError if the run's file cannot be used.

        `state` is what the run before left; without it, the state starts afresh. The next token is the one that
        `tokens_from` chose, which may be another model's state, or else the one that `state` chose.
        """
        if not 0 <= number < len(self):
            raise UsageError(f"There is no run {number}: there are {plural(len(self), 'run')}, counted from 0.")
        state = state or CarriedState()
        name = self.name(number)
        if self._decoder and number:
            made = self._continued(self._decoder, state, tokens_from or state)
            name += f" ({made.name})"
        else:
            options = self._series.options(number)
            if options.frame is None and options.has_recording:
                self._check_one_frame(options, name)
            made = feed(self._model, options, self._needed, state.inputs)
        return replace(made, number=number, name=name, variables=state.variables)

    def text(self, ids: Sequence[int]) -> str | None:
        """The text of these tokens, or None unless the prompt was given as text."""
        if self._options.prompt is None:
            return None
        tokenizer = tokenizer_for(self._model.path, self._options.tokenizer)
        return str(tokenizer.decode(list(ids), skip_special_tokens=False))

    def state_after(
        self, fed: Feed, outputs: Mapping[int, Value], variables: Mapping[int, Value] | None = None
    ) -> CarriedState:
        """`outputs` holds at least the tensors in `self.outputs`, and `variables` is the last step's."""
        if missing := [index for index in self.outputs if index not in outputs]:
            name = self._model.labels[missing[0]]
            raise UsageError(f"The next run needs {name!r}, which run {fed.number} ({fed.name}) did not compute.")
        inputs = {target: self._as_input(outputs[output], target) for target, output in self.carried.items()}
        state = CarriedState(inputs, (variables or {}) if self._keeps_variables else {})
        if self._decoder is None:
            return state
        return replace(state, feed=fed, next_tokens=self._decoder.next_tokens(outputs[self._decoder.logits]))

    def _as_input(self, value: Value, target: int) -> Value:
        """A quantised state may leave the model on one scale and enter it on another."""
        tensor = self._model.tensors[target]
        if not (value.quant or tensor.quant) or tensor.dtype is None:
            return value
        return like(Value(value.shape, tensor.dtype, None, value.layout, tensor.quant), value.real)

    def _check_can_generate(self, decoder: Decoder) -> None:
        labels = self._model.labels
        if decoder.cache and not decoder.has_growing_cache:
            name = labels[decoder.cache[0]]
            raise UsageError(f"--generate needs a cache that grows with each token, but {name!r} has a fixed length.")
        if NONE not in self._options.carry and (lost := [each for each in decoder.cache if each not in self.carried]):
            raise UsageError(f"No output is known to feed the cache {labels[lost[0]]!r}. Name it with --carry.")
        decoder.token_input(np.zeros((1, 1), np.int64))  # This opens a table of embeddings before it can change.

    def _check_one_frame(self, options: InputOptions, name: str) -> None:
        if (frames := max(map(len, recordings(self._model, options, self._needed)), default=1)) > 1:
            raise UsageError(f"{name} is {frames:,} frames long, but a file in a folder is one run. Give it alone.")

    def _continued(self, decoder: Decoder, state: CarriedState, chooser: CarriedState) -> Feed:
        before, chosen = state.feed, chooser.next_tokens
        assert before is not None and chosen is not None, "a step needs the state of the one before"
        if before.tokens is None:
            raise UsageError("--generate needs token ids or --prompt, and not embeddings.")
        tokens = np.column_stack([before.tokens, chosen])
        past = before.tokens.shape[-1] if self.carried or self._keeps_variables else 0
        if decoder.cache and state.inputs:  # The first cache may have held earlier tokens.
            past = decoder.cached_length(state.inputs)
        new = decoder.token_input(tokens[:, -1:] if past else tokens)
        attended = decoder.attended(before.values, (len(tokens), past or tokens.shape[-1] - 1))
        attended = np.pad(attended, [(0, 0), (0, 1)], constant_values=1)
        values = {decoder.tokens: new, **decoder.derived_inputs(new, past, attended), **state.inputs}
        origins = dict.fromkeys(values, Origin(OriginKind.CARRIED, "the run before"))
        text = self.text(chosen[:1].tolist())
        name = f"token {chosen[0]}" + ("" if text is None else f", {text!r}")
        return Feed({**before.values, **values}, {**before.origins, **origins}, name=name, tokens=tokens)


def state_outputs(model: Model, options: InputOptions) -> tuple[int, ...]:
    """The outputs that a run must compute for the next one to be made."""
    logits = [Decoder.required(model, "--generate").logits] if options.generate else []
    return (*logits, *carried_inputs(model, options).values())


def _series(model: Model, options: InputOptions, needed: Sequence[int]) -> _Series:
    series = _from_python(options) or _from_folders(model, options) or _from_examples(model, options)
    if options.has_recording:
        if series:
            raise UsageError("A recording is cut into runs of its own, so it does not go with a folder of inputs.")
        series = _from_recordings(model, options, needed)
    if series is None:
        return _repeated(options)
    if options.runs is None or options.runs >= series.length:
        return series
    note = f"--runs keeps the first {options.runs:,} of {series.length:,} runs."
    return replace(series, length=options.runs, notes=(*series.notes, note))


def _from_python(options: InputOptions) -> _Series | None:
    if not (dataset := options.dataset):
        return None
    return _Series(
        len(dataset),
        lambda number: f"item {number}",
        lambda number: replace(options, dataset=None, arrays={**(options.arrays or {}), **dataset[number]}),
    )


def _from_folders(model: Model, options: InputOptions) -> _Series | None:
    paths = {text: split_name(model, text)[1] for text in options.sources}
    folders = {text: folder for text, path in paths.items() if (folder := input_folder(model, path))}
    if not folders:
        return None
    if len(lengths := {len(folder.entries) for folder in folders.values()}) > 1:
        counts = " and ".join(f"{text} holds {len(folder.entries):,}" for text, folder in folders.items())
        raise UsageError(f"Folders of inputs are paired in order, but {counts}.")

    def chosen(number: int) -> InputOptions:
        files = {text: text.removesuffix(paths[text]) + str(each.entries[number]) for text, each in folders.items()}
        return replace(options, sources=tuple(files.get(text, text) for text in options.sources))

    def name(number: int) -> str:
        return ", ".join(dict.fromkeys(each.name(each.entries[number]) for each in folders.values()))

    return _Series(lengths.pop(), name, chosen, tuple(note for each in folders.values() for note in each.notes))


def _from_recordings(model: Model, options: InputOptions, needed: Sequence[int]) -> _Series | None:
    if (longest := max(recordings(model, options, needed), key=len, default=None)) is None:
        return None
    return _Series(
        len(longest),
        lambda number: f"{longest.path.name} at {longest.seconds(number):.3f} s",
        lambda number: replace(options, frame=number),
    )


def _from_examples(model: Model, options: InputOptions) -> _Series | None:
    if options.gives_inputs or len(model.examples) < 2:
        return None
    name = "example:{}".format
    return _Series(len(model.examples), name, lambda number: replace(options, sources=(name(number),)))


def _repeated(options: InputOptions) -> _Series:
    """One run, or with --runs the same files again with new random values."""
    given = ", ".join(options.sources) or ("the prompt" if options.prompt else "the arrays" if options.arrays else "")
    count = options.runs or 1
    return _Series(
        count,
        lambda number: (given or "the default input") if count == 1 else f"seed {options.seed + number}",
        lambda number: replace(options, seed=options.seed + number),
    )
