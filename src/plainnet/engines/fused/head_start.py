"""Compiling the training kernels while the first process is still importing and reading."""

from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from plainnet.support.compiling import compiling_ahead
from plainnet.support.devices import thread_count
from plainnet.support.kernel_cache import cache_folder

_MOST_PROCESSES = 3  # with more, all would wait for the largest part


def head_start(n_jobs: int | None) -> AbstractContextManager[None]:
    """For a block that is to train a network. It does nothing unless the cache is cold."""
    folder = cache_folder(Path(__file__).parent)
    if folder is None or folder.has_any("steps.run_batches") or not folder.can_write():
        return nullcontext()
    processes = min(thread_count(n_jobs) - 1, _MOST_PROCESSES)
    return compiling_ahead("plainnet.engines.fused.steps:USUAL_PARTS", processes)
