"""Which engine trains a network."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Literal

from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.interface import Engine, MemberState
from plainnet.network.rows import Examples
from plainnet.network.spec import Network
from plainnet.support.devices import choose_device
from plainnet.support.errors import notice, require
from plainnet.support.extras import require_extra
from plainnet.training.settings import Settings

EngineName = Literal["auto", "fused", "torch"]

# Rough costs: docs/gpu.md says where each comes from, and `python -m benchmarks.gpu` checks their choices.
_CORE_PRODUCTS_A_SECOND = 3e10
_GPU_START_SECONDS = 5.0  # importing torch, and starting CUDA
_GPU_STEP_SECONDS = 2e-4
_GPU_PRODUCTS_A_SECOND = 3e12  # a modest GPU's, in float32


@dataclass(frozen=True)
class Hardware:
    engine: EngineName = "auto"
    device: str = "auto"
    threads: int = 1


def start_engine(
    hardware: Hardware,
    network: Network,
    settings: Settings,
    members: Sequence[MemberState],
    examples: Examples,
) -> Engine:
    device = _torch_device(hardware, network, settings, examples)
    if device is None:
        return FusedEngine(network, settings.step_rule, members, hardware.threads)
    from plainnet.engines.torch.engine import TorchEngine

    return TorchEngine(network, settings.step_rule, members, device, hardware.threads)


def _torch_device(hardware: Hardware, network: Network, settings: Settings, examples: Examples) -> str | None:
    """Where the torch engine trains, or None for the fused engine."""
    names_gpu = hardware.device not in ("auto", "cpu")
    if hardware.engine == "fused":
        require(
            not names_gpu,
            f'engine="fused" runs only on the CPU, not on device={hardware.device!r}. '
            'For a GPU, use engine="torch" or "auto".',
        )
        return None
    if hardware.engine == "torch" or names_gpu:
        require_extra("torch", "torch")
        return choose_device(hardware.device)
    # Importing torch takes seconds, so it is the last question asked.
    if (
        hardware.device == "auto"
        and gpu_would_gain(network, settings, examples, hardware.threads)
        and shutil.which("nvidia-smi")
        and find_spec("torch")
        and choose_device("auto") == "cuda"
    ):
        notice('Training on the GPU, as the job is large enough to gain. device "cpu" keeps it off.')
        return "cuda"
    return None


def gpu_would_gain(network: Network, settings: Settings, examples: Examples, threads: int) -> bool:
    rows, sparse = examples.rows.length * (1 - settings.validation_fraction), examples.rows.sparse
    steps = settings.epochs * rows / settings.batch_size
    units, weights = network.layer_shapes[0][1], network.weight_count
    row_products = float(network.dense_products)
    if sparse is not None:
        row_products += 8 * units * sparse.nnz / examples.rows.length  # each weight is a trip to memory
        if settings.lazy_sparse or settings.term_rate:
            weights -= network.inputs.sparse * units
    # Multiply-adds: forward, backward and the gradient for each row, then the optimiser.
    step_products = settings.members * (3 * settings.batch_size * row_products + 10 * weights)
    cores = min(threads, max(settings.members, step_products / 1.5e6))  # small steps cannot be shared
    on_cpu = steps * step_products / (cores * _CORE_PRODUCTS_A_SECOND)
    on_gpu = _GPU_START_SECONDS + steps * (_GPU_STEP_SECONDS + step_products / _GPU_PRODUCTS_A_SECOND)
    return on_gpu < on_cpu
