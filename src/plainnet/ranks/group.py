"""The processes that train one model together, and all that passes between them."""

import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from datetime import timedelta
from statistics import median
from typing import Any, TypeVar

import torch
from torch import distributed

from plainnet.support.devices import choose_device
from plainnet.support.errors import InputError, Messages, require
from plainnet.support.launch import Launch
from plainnet.support.team import ALONE, Team, current_team
from plainnet.support.wording import option

Value = TypeVar("Value")

_PATIENCE = timedelta(minutes=10)  # for a rank that has gone silent with its connection still open
_RESTART = "Start the job again: with a checkpoint, it continues from its last saved epoch."


class Ranks(Team):
    """The team that torchrun has started. See `Team` for what its methods do."""

    def __init__(self, launch: Launch, device: str) -> None:
        self.rank, self.size, self.local_size = launch.rank, launch.size, launch.local_size
        self.device = device

    def add_up(self, tensors: Sequence[Any]) -> list[Any]:
        flat = torch.cat([each.flatten() for each in tensors])
        with _naming_a_loss():
            distributed.all_reduce(flat)
        parts = flat.split([each.numel() for each in tensors])
        return [part.view(each.shape) for part, each in zip(parts, tensors, strict=True)]

    def from_each(self, value: Value) -> list[Value]:
        values: list[Any] = [None] * self.size
        with _naming_a_loss():
            distributed.all_gather_object(values, value)
        return values

    def from_rank(self, rank: int, function: Callable[[], Value]) -> Value:
        """Call this on one rank alone. Every rank gets its result, or raises its `InputError`."""
        outcome: list[Any] = [_outcome(function) if rank == self.rank else None]
        with suppress(InputError) if isinstance(outcome[0], InputError) else nullcontext(), _naming_a_loss():
            distributed.broadcast_object_list(outcome, rank)
        if isinstance(outcome[0], InputError):
            raise outcome[0]
        return outcome[0]

    def on_first(self, function: Callable[[], Value]) -> Value:
        return self.from_rank(0, function)

    def on_each(self, function: Callable[[], Value]) -> Iterator[Value]:
        """Call this on every rank at once. All get each rank's result and messages, one rank's at a time."""
        with (messages := Messages()).recording():
            own = _outcome(function)
        sent: Any = own if isinstance(own, InputError) else (own, messages)
        for rank in range(self.size):
            result, said = self.from_rank(rank, lambda: sent)
            said.repeat()
            yield result

    def seconds_to_add_up(self, count: int) -> float:
        """The measured time of one all-reduce of so many floats."""
        values, times = torch.zeros(count, device=self.device), []
        for _ in range(9):
            start = time.perf_counter()
            self.add_up([values])[0][0].item()  # waits for a GPU
            times.append(time.perf_counter() - start)
        return median(times)


def _outcome(function: Callable[[], Any]) -> Any:
    try:
        return function()
    except InputError as error:  # the others should name the cause, and not a lost rank
        return error


@contextmanager
def join_ranks(launch: Launch, device: str) -> Iterator[Ranks]:
    """gloo on CPUs, or NCCL for "cuda", where every rank on this machine needs a GPU of its own."""
    require(
        device in ("auto", "cpu", "cuda"),
        f"Under torchrun, {option('device')} is auto, cpu or cuda, not {device!r}: "
        f"each rank takes its own GPU.",
    )
    on_gpus = device == "cuda"
    device = choose_device(f"cuda:{launch.local_rank}" if on_gpus else "cpu")
    if on_gpus:
        torch.cuda.set_device(device)

    def stop(*_: object) -> None:
        raise InputError(f"torchrun stopped the job: another rank was lost, or it was cancelled. {_RESTART}")

    earlier = signal.signal(signal.SIGTERM, stop)
    try:
        with _naming_a_loss():
            distributed.init_process_group("nccl" if on_gpus else "gloo", timeout=_PATIENCE)
        ranks = Ranks(launch, device)
        current_team.set(ranks)
        yield ranks
        distributed.destroy_process_group()  # not after an error, when it could wait for a rank that is gone
    except BaseException:
        earlier = signal.SIG_IGN  # torchrun's signal must not cut off the message on the first cause
        raise
    finally:
        current_team.set(ALONE)
        signal.signal(signal.SIGTERM, earlier)


@contextmanager
def _naming_a_loss() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        cause = str(error).splitlines()[0].rpartition("] ")[2].partition(". ")[0]
        raise InputError(
            "Another rank was lost: it has failed, as its own message says, or cannot "
            f"be reached ({cause}). {_RESTART}"
        ) from error
