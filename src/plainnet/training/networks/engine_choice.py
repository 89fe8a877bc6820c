"""Which engine trains a network, and rough times that tell whether a GPU would pay.

docs/gpu.md says where each cost comes from.
"""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from plainnet.encoders.rows import Rows
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.interface import Engine, MemberState, StepRule
from plainnet.model.network import Network
from plainnet.support.devices import choose_device
from plainnet.support.errors import notice, require
from plainnet.support.extras import require_extra
from plainnet.support.wording import option
from plainnet.training.runtime import Runtime

CORE_PRODUCTS_A_SECOND = 3e10
TORCH_STEP_SECONDS = 5e-4  # Python's share of one member's step
_GPU_START_SECONDS = 5.0  # importing torch, and starting CUDA
GPU_PRODUCTS_A_SECOND = 3e12  # a modest GPU's, in float32


@dataclass(frozen=True)
class Work:
    """A run's steps, and what one costs for all the members, in multiply-adds."""

    epochs: int
    epoch_steps: float
    members: int
    batch_products: float  # forward, backward and the gradient, for each row
    gradient_size: float  # the weights that move
    muon_products: float = 0.0

    @property
    def steps(self) -> float:
        return self.epochs * self.epoch_steps

    @property
    def products(self) -> float:
        return self.batch_products + 10 * self.gradient_size + self.muon_products  # with the optimiser

    @property
    def gpu_step_seconds(self) -> float:
        return self.members * TORCH_STEP_SECONDS + self.products / GPU_PRODUCTS_A_SECOND

    def of_members(self, count: int) -> "Work":
        costs = (self.batch_products, self.gradient_size, self.muon_products)
        return Work(self.epochs, self.epoch_steps, count, *(cost * count / self.members for cost in costs))

    def fused_step_seconds(self, threads: int) -> float:
        cores = min(threads, max(self.members, self.products / 1.5e6))  # small steps cannot be shared
        return self.products / (cores * CORE_PRODUCTS_A_SECOND)


def estimate_work(
    network: Network, rule: StepRule, members: int, epochs: int, rows: float, sample: Rows
) -> Work:
    """For members that each train on so many `rows`, of which `sample` is some."""
    units, moving_weights = network.dense[0].units, float(network.weight_count)
    row_products = float(network.dense_products)
    if sample.sparse is not None:
        row_weights = units * sample.sparse.nnz / sample.length
        row_products += 8 * row_weights  # each is a trip to memory
        if rule.lazy_sparse:
            moving_weights -= max(0, network.reads["sparse"] * units - rule.batch_size * row_weights)
    muon_products = 0
    if rule.optimizer == "muon":
        muon_products = rule.muon_rounds * sum(
            (2 * layer.inputs + layer.units) * layer.units**2 for layer in network.dense[:-1]
        )
    costs = (3 * rule.batch_size * row_products, moving_weights, muon_products)
    return Work(epochs, rows / rule.batch_size, members, *(members * cost for cost in costs))


def gpu_would_gain(work: Work, threads: int) -> bool:
    on_gpu = _GPU_START_SECONDS + work.steps * work.gpu_step_seconds
    return on_gpu < work.steps * work.fused_step_seconds(threads)


def start_engine(
    runtime: Runtime, network: Network, rule: StepRule, members: Sequence[MemberState], work: Work
) -> Engine:
    device = torch_device(runtime, work)
    if device is None:
        return FusedEngine(network, rule, members, runtime.threads)
    from plainnet.engines.torch.engine import TorchEngine

    return TorchEngine(network, rule, members, device, runtime.threads)


def torch_device(runtime: Runtime, work: Work) -> str | None:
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
