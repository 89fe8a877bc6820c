"""Which engine trains a network."""

import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Literal

from plainnet.encoders.rows import Examples
from plainnet.engines.fused.engine import FusedEngine
from plainnet.engines.interface import Engine, MemberState
from plainnet.model.network import Network
from plainnet.support.caller import option
from plainnet.support.devices import choose_device
from plainnet.support.errors import notice, require
from plainnet.support.extras import require_extra
from plainnet.training.costs import Work, estimate_work, gpu_would_gain, warn_if_ranks_lose
from plainnet.training.settings import Settings

if TYPE_CHECKING:
    from plainnet.engines.torch.ranks import Ranks

EngineName = Literal["auto", "fused", "torch"]


@dataclass(frozen=True)
class Runtime:
    """Where and how visibly training runs. None of it changes the result, but by an engine's rounding."""

    engine: EngineName = "auto"
    device: str = "auto"
    threads: int = 1
    ranks: "Ranks | None" = None  # under torchrun
    verbose: bool = False

    def on_first_rank(self, function: Callable[[], Any]) -> Any:
        """Only the first rank needs the checkpoint's folder."""
        return self.ranks.from_first(function) if self.ranks else function()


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
    device = ranks.device if ranks else _torch_device(runtime, work)
    if device is None:
        return FusedEngine(network, settings.step_rule, members, runtime.threads)
    from plainnet.engines.torch.engine import TorchEngine

    if ranks:
        warn_if_ranks_lose(work, ranks, runtime.threads)
    return TorchEngine(network, settings.step_rule, members, device, runtime.threads, ranks)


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
    # Importing torch takes seconds, so it is the last question asked.
    if (
        runtime.device == "auto"
        and gpu_would_gain(work, runtime.threads)
        and shutil.which("nvidia-smi")
        and find_spec("torch")
        and choose_device("auto") == "cuda"
    ):
        notice(
            "Training on the GPU, as the job is large enough to gain. "
            f"{option('device', 'cpu')} keeps it off."
        )
        return "cuda"
    return None
