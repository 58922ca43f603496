"""The debugger for notebooks and tests."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from inspector.debugger.commands import execute
from inspector.debugger.core import Debugger, Stop
from inspector.debugger.tensor_edits import replaced
from inspector.inputs.from_python import Inputs, input_options
from inspector.job import Job
from inspector.report import Report
from runtime.errors import UsageError
from runtime.record import DEFAULT_MEMORY
from runtime.value import Array, Opaque


class Session:
    """One model being debugged. `session[name]` is any tensor computed so far, or a weight, as a read-only array."""

    def __init__(
        self,
        path: str | Path,
        inputs: Inputs = None,
        *,
        shapes: Mapping[str, Sequence[int]] | None = None,
        only: Sequence[str] = (),
        seed: int = 0,
        precision: str | None = None,
        signature: str | None = None,
        memory: int = DEFAULT_MEMORY,
        carry: Mapping[str, str] | str | None = None,
        prompt: str | None = None,
        generate: int = 0,
    ) -> None:
        """`inputs` is arrays by name, a list of those with one for each run, or anything that -i takes.

        Without it, the inputs are seeded random values. `carry` maps outputs to the inputs that they feed in the next
        run, or is "auto" or "none". It, `prompt` and `generate` mean what the options of those names do.
        """
        options = input_options(inputs, shapes=shapes, seed=seed, carry=carry, prompt=prompt, generate=generate)
        self._debugger = Debugger(Job.open(path, options, only=only, precision=precision, signature=signature), memory)

    @property
    def inputs(self) -> list[str]:
        return [self._debugger.model.labels[index] for index in self._debugger.model.inputs]

    @property
    def outputs(self) -> list[str]:
        debugger = self._debugger
        return [debugger.model.labels[index] for index in debugger.job.only or debugger.model.outputs]

    @property
    def position(self) -> int | None:
        """The number of the op that runs next; None once the run is over."""
        return self._debugger.op.index if self._debugger.op else None

    @property
    def run_count(self) -> int:
        """How many inputs, frames or decoding steps there are."""
        return len(self._debugger.job.sequence)

    @property
    def run_number(self) -> int:
        return self._debugger.job.feed.number

    def switch(self, number: int) -> None:
        """Go to the start of a run, counted from 0."""
        self._debugger.choose_run(number)

    def run(self) -> dict[str, Array]:
        """Run to the end of this run, or to a breakpoint in this or a later one. Gives the outputs computed by then.

        At the end of one run of a sequence, it makes the next.
        """
        self._checked(self._debugger.resume())
        return {name: self[name] for name in self.outputs if name in self}

    def step(self) -> None:
        """Run one op."""
        self._checked(self._debugger.next())

    def back(self) -> None:
        self._checked(self._debugger.next(-1))

    def command(self, line: str) -> Report:
        """Any command of the prompt. The answer has `text()` and `json()`."""
        report = execute(self._debugger, line)
        self._debugger = self._debugger.successor or self._debugger
        return report

    def __getitem__(self, name: str) -> Array:
        value = self._debugger.read(self._debugger.model.find_tensor(name))
        if isinstance(value, Opaque):
            raise UsageError(f"{name!r} is not an array.")
        return value.array

    def __setitem__(self, name: str, contents: ArrayLike) -> None:
        tensor = self._debugger.model.find_tensor(name)
        self._debugger.edit(tensor, replaced(self._debugger, tensor, np.asarray(contents)), f"{name} = an array")

    def __contains__(self, name: str) -> bool:
        tensor = self._debugger.model.tensor_by_label.get(name)
        return tensor is not None and self._debugger.has_value(tensor)

    def __iter__(self) -> Iterator[str]:
        """The names of the inputs, and of the tensors computed so far."""
        debugger = self._debugger
        known = (*debugger.job.feed.values, *debugger.history.writes)
        return (debugger.model.labels[index] for index in known if debugger.has_value(index))

    def _checked(self, stop: Stop) -> None:
        if stop.reason == "failed" and self._debugger.failure:
            raise self._debugger.failure
