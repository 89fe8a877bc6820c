"""Keeping to `time_limit`: the learning rate's schedule is run through faster, so that it still ends."""

import math
import time
from collections.abc import Iterator

import numpy as np

_LOOKS = 50  # at the clock, in the time that is left
_FIRST_STEPS = 4
_FEWEST_STEPS = 50  # taken even past the deadline, since an untrained network is of no use


class Pace:
    """Where in its schedule a run is, from 0 to 1, when it must end by a `time.monotonic` deadline."""

    def __init__(self, deadline: float) -> None:
        self.position, self._deadline, self._steps = 0.0, deadline, 0
        self._timed_from: tuple[float, int] | None = None  # the first stretch may compile, so is not timed

    def stretches(self, steps: int, steps_left: int) -> Iterator[tuple[int, np.ndarray]]:
        """Cut the next `steps` into stretches. Yields the first step of each, and each step's position."""
        done = 0
        while done < steps and self.position < 1:
            affordable, stretch = self._affordable()
            left = min(affordable, steps_left - done)
            count, stride = int(min(steps - done, left, stretch)), (1 - self.position) / left
            yield done, self.position + stride * (np.arange(count) + 0.5)
            self.position = 1.0 if count >= left else self.position + stride * count
            self._steps, done = self._steps + count, done + count
            self._timed_from = self._timed_from or (time.monotonic(), self._steps)

    def _affordable(self) -> tuple[float, float]:
        """How many steps there is time for, and how many to take before the next look at the clock."""
        if self._timed_from is None or self._steps == self._timed_from[1]:
            return math.inf, _FIRST_STEPS
        now, (start, untimed) = time.monotonic(), self._timed_from
        steps = (self._deadline - now) * (self._steps - untimed) / max(now - start, 1e-9)
        return max(1.0, steps, _FEWEST_STEPS - self._steps), max(_FIRST_STEPS, steps / _LOOKS)
