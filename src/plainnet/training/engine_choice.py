"""Which engine trains a network."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

from plainnet.encoders.rows import Examples
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.interface import Engine, MemberState
from plainnet.model.network import Network
from plainnet.support.devices import choose_device
from plainnet.support.errors import notice, require
from plainnet.support.extras import require_extra
from plainnet.training.costs import Work, estimate_work, gpu_would_gain, warn_if_ranks_lose
from plainnet.training.settings import Settings

if TYPE_CHECKING:
    from plainnet.engines.torch.ranks import Ranks

EngineName = Literal["auto", "fused", "torch"]


@dataclass(frozen=True)
class Hardware:
    engine: EngineName = "auto"
    device: str = "auto"
    threads: int = 1
    ranks: "Ranks | None" = None  # under torchrun


def start_engine(
    hardware: Hardware,
    network: Network,
    settings: Settings,
    members: Sequence[MemberState],
    sample: Examples,
    rows: int | None = None,
) -> Engine:
    """`rows` is the data's size, if `sample` is not all of it."""
    work, ranks = estimate_work(network, settings, sample, rows), hardware.ranks
    device = ranks.device if ranks else _torch_device(hardware, work)
    if device is None:
        return FusedEngine(network, settings.step_rule, members, hardware.threads)
    from plainnet.engines.torch.engine import TorchEngine

    if ranks:
        warn_if_ranks_lose(work, ranks, hardware.threads)
    return TorchEngine(network, settings.step_rule, members, device, hardware.threads, ranks)


def _torch_device(hardware: Hardware, work: Work) -> str | None:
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
        and gpu_would_gain(work, hardware.threads)
        and shutil.which("nvidia-smi")
        and find_spec("torch")
        and choose_device("auto") == "cuda"
    ):
        notice('Training on the GPU, as the job is large enough to gain. device "cpu" keeps it off.')
        return "cuda"
    return None
