"""Where and how visibly a fit runs. But for a time limit, that changes its result only by rounding."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from plainnet.engines.interface import Engine
from plainnet.parameters.words import EngineName

_SHARE_FOR_TRAINING = 0.95  # of a time limit; the rest is for weighing and calibrating


@dataclass(frozen=True)
class Runtime:
    engine: EngineName = "auto"
    device: str = "auto"
    threads: int = 1
    verbose: bool = False
    time_limit: float | None = None  # seconds
    deadline: float | None = None  # for training, as `time.monotonic` gives it
    start_engine: Callable[..., Engine] | None = None  # in place of `networks.engine_choice.start_engine`

    def started(self) -> "Runtime":
        """With the time limit counted from now."""
        if self.time_limit is None:
            return self
        return replace(self, deadline=time.monotonic() + _SHARE_FOR_TRAINING * self.time_limit)

    def with_part_of_the_time(self, parts: float) -> "Runtime":
        """With one of so many equal parts of the time that is left."""
        if self.deadline is None:
            return self
        now = time.monotonic()
        return replace(self, deadline=now + (self.deadline - now) / parts)
