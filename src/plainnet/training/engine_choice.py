"""Which engine trains a network, and rough times that tell whether a GPU or several ranks would pay.

docs/gpu.md and docs/scale.md say where each cost comes from.
"""

import math
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from plainnet.encoders.rows import Examples
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.interface import Engine, MemberState
from plainnet.engines.spread import SpreadEngine
from plainnet.model.network import Network
from plainnet.support.devices import choose_device
from plainnet.support.errors import notice, require, warn
from plainnet.support.extras import require_extra
from plainnet.support.launch import on_first_rank
from plainnet.support.wording import option
from plainnet.training.settings import Settings

if TYPE_CHECKING:
    from plainnet.engines.torch.ranks import Ranks

_CORE_PRODUCTS_A_SECOND = 3e10
_TORCH_STEP_SECONDS = 5e-4  # Python's share of one member's step
_GPU_START_SECONDS = 5.0  # importing torch, and starting CUDA
_GPU_PRODUCTS_A_SECOND = 3e12  # a modest GPU's, in float32
_EXCHANGES_AN_EPOCH = 4  # of members' totals, in training and in validation; each is two messages
_SECONDS_BETWEEN_EXCHANGES = 20  # far under the time after which a silent rank counts as lost
_CLEARLY_SLOWER = 1.1


@dataclass(frozen=True)
class Work:
    """A run's steps, and what one costs for all the members, in multiply-adds."""

    steps: float
    members: int
    batch_products: float  # forward, backward and the gradient, for each row
    gradient_size: float  # the weights that move
    muon_products: float = 0.0

    @property
    def products(self) -> float:
        return self.batch_products + 10 * self.gradient_size + self.muon_products  # with the optimiser

    @property
    def gpu_step_seconds(self) -> float:
        return self.members * _TORCH_STEP_SECONDS + self.products / _GPU_PRODUCTS_A_SECOND

    def of_members(self, count: int) -> "Work":
        costs = (self.batch_products, self.gradient_size, self.muon_products)
        return Work(self.steps, count, *(cost * count / self.members for cost in costs))

    def fused_step_seconds(self, threads: int) -> float:
        cores = min(threads, max(self.members, self.products / 1.5e6))  # small steps cannot be shared
        return self.products / (cores * _CORE_PRODUCTS_A_SECOND)


def estimate_work(network: Network, settings: Settings, sample: Examples, rows: int | None = None) -> Work:
    steps = settings.epochs * (rows or sample.rows.length) * (1 - settings.validation_fraction)
    units, weights = network.dense[0].units, float(network.weight_count)
    row_products = float(network.dense_products)
    if sample.rows.sparse is not None:
        row_weights = units * sample.rows.sparse.nnz / sample.rows.length
        row_products += 8 * row_weights  # each is a trip to memory
        if settings.lazy_sparse or settings.term_rate:
            weights -= max(0, network.reads["sparse"] * units - settings.batch_size * row_weights)
    members, batch = settings.members, settings.batch_size
    muon = sum((2 * each.inputs + each.units) * each.units**2 for each in network.dense[:-1])
    muon *= settings.muon_rounds * (settings.optimizer == "muon")
    return Work(steps / batch, members, members * 3 * batch * row_products, members * weights, members * muon)


def gpu_would_gain(work: Work, threads: int) -> bool:
    on_gpu = _GPU_START_SECONDS + work.steps * work.gpu_step_seconds
    return on_gpu < work.steps * work.fused_step_seconds(threads)


EngineName = Literal["auto", "fused", "torch"]


@dataclass(frozen=True)
class Runtime:
    """Where and how visibly training runs. But for a deadline, it changes the result only by rounding."""

    engine: EngineName = "auto"
    device: str = "auto"
    threads: int = 1
    ranks: "Ranks | None" = None  # under torchrun
    verbose: bool = False
    deadline: float | None = None  # as `time.monotonic` gives it


def start_engine(
    runtime: Runtime,
    network: Network,
    settings: Settings,
    members: Sequence[MemberState],
    sample: Examples,
    rows: int | None = None,
) -> Engine:
    """`rows` is the data's size, if `sample` is not all of it."""
    work, ranks = estimate_work(network, settings, sample, rows), runtime.ranks
    if ranks and _spreads_members(runtime, ranks, work, -(-work.steps // settings.epochs)):
        stretch = math.ceil(_SECONDS_BETWEEN_EXCHANGES / work.fused_step_seconds(runtime.threads))
        return SpreadEngine(network, settings.step_rule, members, runtime.threads, ranks, stretch)
    device = ranks.device if ranks else _torch_device(runtime, work)
    if device is None:
        return FusedEngine(network, settings.step_rule, members, runtime.threads)
    from plainnet.engines.torch.engine import TorchEngine

    return TorchEngine(network, settings.step_rule, members, device, runtime.threads, ranks)


def _spreads_members(runtime: Runtime, ranks: "Ranks", work: Work, epoch_steps: float) -> bool:
    """Whether each rank takes whole members, or else a slice of every batch. Warns if neither pays.

    Exchanges are timed on the real connection. The arithmetic is estimated.
    """
    threads, on_cpus = runtime.threads, ranks.device == "cpu"
    if runtime.engine == "fused" and not on_cpus:
        _torch_device(runtime, work)  # which refuses it
    gradients = work.members * ranks.seconds_to_add_up(int(work.gradient_size / work.members))
    own_products = work.products - work.batch_products * (1 - 1 / ranks.size)
    speed = threads * _CORE_PRODUCTS_A_SECOND if on_cpus else _GPU_PRODUCTS_A_SECOND
    sliced = work.members * _TORCH_STEP_SECONDS + gradients + own_products / speed
    spread = work.of_members(-(-work.members // ranks.size)).fused_step_seconds(threads)
    spread += _EXCHANGES_AN_EPOCH * ranks.seconds_to_add_up(1) / epoch_steps
    spreads = on_first_rank(
        lambda: on_cpus and (spread < sliced if runtime.engine == "auto" else runtime.engine == "fused")
    )
    together = spread if spreads else sliced
    alone = work.fused_step_seconds(threads * ranks.local_size) if on_cpus else work.gpu_step_seconds
    if together > _CLEARLY_SLOWER * alone:
        warn(
            f"One process would be faster than these {ranks.size} ranks. A step should take about "
            f"{together * 1e3:,.2f} ms here, and about {alone * 1e3:,.2f} ms without torchrun. Distributing "
            "pays only for many rows and a member for each rank, or for wide networks and large batches."
        )
    elif spreads and work.members < ranks.size:
        warn(
            f"Each rank trains whole members, so only {work.members} of the {ranks.size} ranks train. "
            f"Raise {option('members')}, or start fewer ranks."
        )
    return spreads


def _torch_device(runtime: Runtime, work: Work) -> str | None:
    """Where the torch engine trains, or None for the fused engine."""
    names_gpu = runtime.device not in ("auto", "cpu")
    if runtime.engine == "fused":
        require(
            not names_gpu,
            f"{option('engine', 'fused')} runs only on the CPU, not on {option('device', runtime.device)}. "
            f"For a GPU, use {option('engine', 'torch')}.",
        )
        return None
    if runtime.engine == "torch" or names_gpu:
        require_extra("torch", "torch")
        return choose_device(runtime.device)
    if runtime.device == "auto" and gpu_would_gain(work, runtime.threads) and shutil.which("nvidia-smi"):
        notice(
            f"A GPU might train this faster. {option('device', 'cuda')} tries it, "
            "though that path is untested."
        )
    return None
