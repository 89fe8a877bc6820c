"""Rough times for a run, to tell whether a GPU or several ranks would pay.

docs/gpu.md and docs/scale.md say where each cost comes from. Their benchmarks check the verdicts.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from plainnet.encoders.rows import Examples
from plainnet.model.network import Network
from plainnet.support.errors import warn
from plainnet.training.settings import Settings

if TYPE_CHECKING:
    from plainnet.engines.torch.ranks import Ranks

_CORE_PRODUCTS_A_SECOND = 3e10
_TORCH_STEP_SECONDS = 5e-4  # Python's share of one member's step
_GPU_START_SECONDS = 5.0  # importing torch, and starting CUDA
_GPU_PRODUCTS_A_SECOND = 3e12  # a modest GPU's, in float32


@dataclass(frozen=True)
class Work:
    """A run's steps, and what one costs for all the members, in multiply-adds."""

    steps: float
    members: int
    batch_products: float  # forward, backward and the gradient, for each row
    gradient_size: float  # the weights that move

    @property
    def products(self) -> float:
        return self.batch_products + 10 * self.gradient_size  # with the optimiser

    @property
    def gpu_step_seconds(self) -> float:
        return self.members * _TORCH_STEP_SECONDS + self.products / _GPU_PRODUCTS_A_SECOND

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
    return Work(steps / batch, members, members * 3 * batch * row_products, members * weights)


def gpu_would_gain(work: Work, threads: int) -> bool:
    on_gpu = _GPU_START_SECONDS + work.steps * work.gpu_step_seconds
    return on_gpu < work.steps * work.fused_step_seconds(threads)


def warn_if_ranks_lose(work: Work, ranks: "Ranks", threads: int) -> None:
    """The all-reduce is timed on the real connection. The arithmetic is estimated."""
    exchange = work.members * ranks.seconds_to_add_up(int(work.gradient_size / work.members))
    own_products = work.products - work.batch_products * (1 - 1 / ranks.size)
    if ranks.device == "cpu":
        speed, alone = threads * _CORE_PRODUCTS_A_SECOND, work.fused_step_seconds(threads * ranks.local_size)
    else:
        speed, alone = _GPU_PRODUCTS_A_SECOND, work.gpu_step_seconds
    together = work.members * _TORCH_STEP_SECONDS + exchange + own_products / speed
    if together > alone:
        warn(
            f"One process would be faster than these {ranks.size} ranks. A step should take about "
            f"{together * 1e3:,.1f} ms here, of which {exchange * 1e3:,.1f} ms is spent adding up gradients, "
            f"and about {alone * 1e3:,.2f} ms without torchrun. Distributing pays only for wide networks and "
            "large batches."
        )
