"""The processes that run one fit together. Unless a launcher has made a larger team, this one is alone."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import TypeVar

from plainnet.support.errors import require

Value = TypeVar("Value")


class Team:
    """A team of one. In a subclass with more, every process must make the same calls in the same order."""

    rank = 0  # this process's number
    size = 1

    def on_first(self, function: Callable[[], Value]) -> Value:
        """Call `function` in the first process alone. Every process gets its result."""
        return function()

    def on_each(self, function: Callable[[], Value]) -> Iterator[Value]:
        """Call `function` in every process. Each gets all the results, in order, and must take them all."""
        return iter([function()])

    def from_each(self, value: Value) -> list[Value]:
        """Every process's value, in order."""
        return [value]

    def add_up(self, tensors: Sequence[Value]) -> list[Value]:
        """Each tensor's sum over the processes."""
        return list(tensors)

    def check_agreement(self, value: Value, difference: Callable[[Value, Value], str | None]) -> None:
        """Refuse to go on if `difference` gives a reason why some process's value is not the first's."""
        first, *others = self.on_each(lambda: value)
        for rank, other in enumerate(others, 1):
            reason = difference(other, first)
            require(not reason, f"Rank {rank} has {reason}. Every rank needs rank 0's command and data.")


ALONE = Team()
current_team = ContextVar("team", default=ALONE)
