"""How the ranks share a run: whole members each, or a slice of every batch.

See docs/scale.md for the costs.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from plainnet.engines.interface import Engine, MemberState, StepRule
from plainnet.engines.torch.engine import TorchEngine
from plainnet.model.network import Network
from plainnet.ranks.group import Ranks
from plainnet.ranks.spread import SpreadEngine
from plainnet.support.errors import require, warn
from plainnet.support.wording import option
from plainnet.training.networks.engine_choice import (
    CORE_PRODUCTS_A_SECOND,
    GPU_PRODUCTS_A_SECOND,
    TORCH_STEP_SECONDS,
    Work,
    torch_device,
)
from plainnet.training.runtime import Runtime

_EXCHANGES_AN_EPOCH = 4  # of members' totals, in training and in validation; each is two messages
_SECONDS_BETWEEN_EXCHANGES = 20  # far under the time after which a silent rank counts as lost
_CLEARLY_SLOWER = 1.1


def across_ranks(runtime: Runtime, ranks: Ranks, threads_were_set: bool) -> Runtime:
    """The runtime of one rank. Unless the user has set its threads, those on one machine share its cores."""
    require(
        runtime.time_limit is None,
        f"{option('time_limit')} makes a run depend on the clock, so it cannot be shared under torchrun.",
    )
    threads = runtime.threads if threads_were_set else max(1, runtime.threads // ranks.local_size)
    advised = list[str]()

    def advise(message: str) -> None:
        """Only once, though a fit has many runs and each has its own figures."""
        if not advised:
            advised.append(message)
            warn(message)

    return replace(runtime, threads=threads, start_engine=partial(_start_engine, ranks, advise))


def _start_engine(
    ranks: Ranks,
    advise: Callable[[str], None],
    runtime: Runtime,
    network: Network,
    rule: StepRule,
    members: Sequence[MemberState],
    work: Work,
) -> Engine:
    if not _spreads_members(runtime, ranks, work, advise):
        return TorchEngine(network, rule, members, ranks.device, runtime.threads, ranks)
    stretch = math.ceil(_SECONDS_BETWEEN_EXCHANGES / work.fused_step_seconds(runtime.threads))
    return SpreadEngine(network, rule, members, runtime.threads, ranks, stretch)


def _spreads_members(runtime: Runtime, ranks: Ranks, work: Work, advise: Callable[[str], None]) -> bool:
    """Whether each rank takes whole members, or else a slice of every batch. Advises if neither pays.

    Exchanges are timed on the real connection. The arithmetic is estimated.
    """
    threads, on_cpus = runtime.threads, ranks.device == "cpu"
    if runtime.engine == "fused" and not on_cpus:
        torch_device(runtime, work)  # which refuses it
    gradients = work.members * ranks.seconds_to_add_up(int(work.gradient_size / work.members))
    own_products = work.products - work.batch_products * (1 - 1 / ranks.size)
    speed = threads * CORE_PRODUCTS_A_SECOND if on_cpus else GPU_PRODUCTS_A_SECOND
    sliced = work.members * TORCH_STEP_SECONDS + gradients + own_products / speed
    spread = work.of_members(-(-work.members // ranks.size)).fused_step_seconds(threads)
    spread += _EXCHANGES_AN_EPOCH * ranks.seconds_to_add_up(1) / math.ceil(work.epoch_steps)
    spreads = ranks.on_first(
        lambda: on_cpus and (spread < sliced if runtime.engine == "auto" else runtime.engine == "fused")
    )
    together = spread if spreads else sliced
    alone = work.fused_step_seconds(threads * ranks.local_size) if on_cpus else work.gpu_step_seconds
    if together > _CLEARLY_SLOWER * alone:
        advise(
            f"One process would be faster than these {ranks.size} ranks. A step should take about "
            f"{together * 1e3:,.2f} ms here, and about {alone * 1e3:,.2f} ms without torchrun. Distributing "
            "pays only for many rows and a member for each rank, or for wide networks and large batches."
        )
    elif spreads and work.members < ranks.size:
        advise(
            f"Each rank trains whole members, so only {work.members} of the {ranks.size} ranks train. "
            f"Raise {option('members')}, or start fewer ranks."
        )
    return spreads
