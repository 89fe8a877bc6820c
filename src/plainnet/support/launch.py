"""How this process was started: by a fork, or by torchrun as one of several."""

import os
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from plainnet.support.errors import require

Result = TypeVar("Result")

FIRST_PROCESS = os.getpid()  # that imported plainnet; any other is a fork of it


@dataclass(frozen=True)
class Launch:
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # among those on this machine
    local_size: int = 1


def current_launch() -> Launch:
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return Launch()
    names = ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
    return Launch(*(int(os.environ[name]) for name in names))


# The `Ranks` that this process has joined. An estimator that is fitted meanwhile trains across them.
joined_ranks: ContextVar[Any] = ContextVar("ranks", default=None)


def on_first_rank(function: Callable[[], Result]) -> Result:
    """Every rank gets the result. A process that has joined none is its own first rank."""
    return ranks.from_rank(0, function) if (ranks := joined_ranks.get()) else function()


def on_each_rank(function: Callable[[], Result]) -> Iterator[Result]:
    """Every rank gets all their results, in order, and must take them all."""
    return ranks.in_order(function) if (ranks := joined_ranks.get()) else iter([function()])


def check_ranks_agree(value: Result, difference: Callable[[Result, Result], str | None]) -> None:
    """`difference` says why a rank's value is not the first rank's, if it is not."""
    first, *others = on_each_rank(lambda: value)
    for rank, other in enumerate(others, 1):
        reason = difference(other, first)
        require(not reason, f"Rank {rank} has {reason}. Every rank needs rank 0's command and data.")
