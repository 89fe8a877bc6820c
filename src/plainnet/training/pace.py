"""Keeping to `time_limit`: the learning rate's schedule is run through faster, so that it still ends."""

import time
from collections.abc import Iterator

import numpy as np

_LOOKS = 50  # at the clock, in the time that is left
_FIRST_STEPS = 4


class Pace:
    """Where in its schedule a run is, from 0 to 1, when it must end by a `time.monotonic` deadline."""

    def __init__(self, deadline: float) -> None:
        self.position = 0.0
        self._deadline, self._start, self._steps = deadline, time.monotonic(), 0

    def stretches(self, steps: int, steps_left: int) -> Iterator[tuple[int, np.ndarray]]:
        """Cut the next `steps` into stretches. Yields the first step of each, and each step's position."""
        done = 0
        while done < steps and self.position < 1:
            if not self._steps:
                count, left = min(steps, _FIRST_STEPS), float(steps_left)
            else:
                now = time.monotonic()
                affordable = max(1.0, (self._deadline - now) * self._steps / max(now - self._start, 1e-9))
                left = min(affordable, steps_left - done)
                count = int(min(steps - done, left, max(_FIRST_STEPS, affordable / _LOOKS)))
            stride = (1 - self.position) / left
            yield done, self.position + stride * (np.arange(count) + 0.5)
            self.position = 1.0 if count >= left else self.position + stride * count
            self._steps, done = self._steps + count, done + count
