"""What there is to compute on: how many threads, and which of PyTorch's devices."""

import os
from functools import cache

from plainnet.support.errors import require
from plainnet.support.extras import require_extra
from plainnet.support.wording import option


@cache
def usable_cores() -> int:
    """The cores that this process may use, after its affinity mask and any container's CPU quota."""
    from joblib import cpu_count

    return int(cpu_count())


def thread_count(n_jobs: int | None) -> int:
    """Resolve `n_jobs`: None and -1 mean every usable core, -2 all but one, and so on."""
    require(n_jobs != 0, f"{option('n_jobs')} cannot be 0: use a positive count, or -1 for every core.")
    if n_jobs is None:  # joblib tells each of its workers, as a user may, to take only a share of the cores
        limit = os.environ.get("NUMBA_NUM_THREADS", "")
        return max(1, min(usable_cores(), int(limit))) if limit.isdecimal() else usable_cores()
    return n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)


def choose_device(device: str) -> str:
    """Check that "cpu", "cuda", "cuda:N" or "mps" is there. "auto" is the CPU, as no GPU has run our code."""
    kind, _, number = str(device).partition(":")
    require(
        (kind in ("auto", "cpu", "cuda", "mps") and not number) or (kind == "cuda" and number.isdecimal()),
        f'{option("device")} must be "auto", "cpu", "cuda", "cuda:N" or "mps", not {device!r}.',
    )
    if kind in ("auto", "cpu"):
        return "cpu"
    require_extra("torch", "torch")
    import torch

    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    require(
        int(number or 0) < counts[kind],
        f"PyTorch {torch.__version__} finds no device {device!r} here. Use {option('device', 'cpu')}.",
    )
    return device
