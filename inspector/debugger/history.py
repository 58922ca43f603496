"""The run so far. Time counts steps: time 0 is the start, and step t leads from time t - 1 to time t.

Where the run went is always remembered. Values are kept within a budget, and the rest are computed again from the
nearest earlier state, which gives the same bits because the stepper is a pure function.
"""

import math
import sys
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from runtime.execute import Iterations, State, Step, Stepper
from runtime.model import Op
from runtime.value import TensorList, Value, is_float

STEP_OVERHEAD = 1024  # about what Python needs to hold one step, besides its arrays


@dataclass(frozen=True, slots=True)
class Moment:
    op: Op | None  # the next one; None once the run is over
    iterations: Iterations
    returning: bool  # the innermost frame has run out, and `op` is the one that entered it

    @property
    def depth(self) -> int:
        return len(self.iterations)


class RunHistory:
    def __init__(self, stepper: Stepper, budget: int, tick: Callable[[], None]) -> None:
        self.stepper = stepper
        self.budget = budget
        self.held = 0  # bytes
        self.moments: list[Moment] = []
        self.writes: dict[int, list[int]] = {}  # the times at which each tensor got a value
        self.tracks_nans = False  # which takes a pass over each result
        self.nan_writes: list[tuple[int, int]] = []  # the time and the tensor, for each result that held a NaN
        self._tick = tick
        self._steps: dict[int, Step] = {}
        self._holders: dict[int, int] = {}  # how many kept things refer to each value, array or shelf, by its id
        self._note(stepper.start())

    def moment(self, time: int) -> Moment:
        """The position at a time. The model runs on if it has not come that far."""
        if time >= len(self.moments):
            self.step(time)
        return self.moments[time]

    def state(self, time: int) -> State:
        return self.step(time).state if time else self.stepper.start()

    def step(self, time: int) -> Step:
        if time not in self._steps:
            start = next((earlier for earlier in range(time - 1, 0, -1) if earlier in self._steps), 0)
            state = self.state(start)
            for now in range(start + 1, time + 1):
                self._tick()
                step = self.stepper.step(state)
                state = step.state
                if now == len(self.moments):
                    self._note(state)
                    for tensor, value in step.written.items():
                        self.writes.setdefault(tensor, []).append(now)
                        if self.tracks_nans and _has_nan(value):
                            self.nan_writes.append((now, tensor))
                self._keep(now, step, goal=time)
        return self._steps[time]

    def written_at(self, tensor: int, time: int) -> int | None:
        """When the tensor last got a value, up to `time`."""
        times = self.writes.get(tensor, ())
        count = bisect_right(times, time)
        return times[count - 1] if count else None

    def value(self, tensor: int, time: int) -> Value | None:
        written = self.written_at(tensor, time)
        return self.stepper.given(tensor) if written is None else self.step(written).written[tensor]

    def peek(self, tensor: int, time: int) -> Value | None:
        """The value, if it is at hand without computing anything."""
        written = self.written_at(tensor, time)
        if written is None:
            return self.stepper.given(tensor)
        step = self._steps.get(written)
        return step.written[tensor] if step else None

    def rewrite(self, stepper: Stepper, time: int) -> None:
        """Forget what came after `time`, and go on from there with another stepper."""
        self.stepper = stepper
        del self.moments[time + 1 :]
        if (last := self.moments[-1]).op:  # an op whose attributes were edited is another object
            self.moments[-1] = replace(last, op=stepper.model.ops[last.op.index])
        self.writes = {t: times[:kept] for t, times in self.writes.items() if (kept := bisect_right(times, time))}
        self.nan_writes = [each for each in self.nan_writes if each[0] <= time]
        for later in [each for each in self._steps if each > time]:
            self._drop(later)

    def _note(self, state: State) -> None:
        iterations = state.iterations
        if self.moments and self.moments[-1].iterations == iterations:
            iterations = self.moments[-1].iterations  # one tuple serves a whole frame
        op = self.stepper.next_op(state)
        self.moments.append(Moment(op, iterations, op is not None and self.stepper.op_at(state.frames[-1]) is None))

    def _keep(self, time: int, step: Step, goal: int) -> None:
        self._steps[time] = step
        self._count(step, 1)
        if self.held <= self.budget:
            return
        # Times with many trailing zero bits are the checkpoints: they lie further apart the further they are from
        # the goal. Freeing more than is needed spreads the cost of sorting over many steps.
        for victim in sorted(self._steps, key=lambda each: (each & -each) / (abs(goal - each) + 1)):
            if self.held <= self.budget * 0.9:
                break
            if victim != time:
                self._drop(victim)

    def _drop(self, time: int) -> None:
        self._count(self._steps.pop(time), -1)

    def _count(self, step: Step, change: int) -> None:
        self.held += change * STEP_OVERHEAD
        parts: list[object] = [*step.written.values(), *step.state.variables.values()]
        for frame in step.state.frames:
            parts += (frame.values, frame.shelves) if frame.shelves else frame.values.values()
        self._hold(parts, change)

    def _hold(self, parts: list[object], change: int) -> None:
        """Add or remove references to these parts, and update the bytes held.

        A part that several steps share counts once, from its first reference to its last.
        """
        holders = self._holders
        for part in parts:
            before = holders.pop(id(part), 0)
            if before + change:
                holders[id(part)] = before + change
                if before:
                    continue
            if isinstance(part, TensorList):
                parts += part.items
            elif isinstance(part, Value):
                if isinstance(part.data, np.ndarray):  # views of one array keep all of it alive
                    parts.append(part.data.base if isinstance(part.data.base, np.ndarray) else part.data)
            elif isinstance(part, np.ndarray):
                self.held += change * part.nbytes
            elif isinstance(part, dict | tuple):
                self.held += change * sys.getsizeof(part)
                parts += part.values() if isinstance(part, dict) else part


def _has_nan(value: Value) -> bool:
    data = value.data
    if not isinstance(data, np.ndarray) or not data.size or not is_float(data.dtype):
        return False
    return math.isnan(np.maximum.reduce(data, None)) if data.itemsize >= 4 else bool(np.isnan(data).any())
