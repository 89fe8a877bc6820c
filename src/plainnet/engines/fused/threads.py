"""Kernels on Python threads. Unlike OpenMP's, these survive a fork and do not clash with PyTorch's."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")

# In multiply-adds. Less than the first is not worth waking a thread for. More than the second is too long
# for the calling thread to spend inside a kernel, where it cannot see Ctrl-C.
WORTH_A_THREAD = 1.6e7
_LONG_WORK = 1e9


class Threads:
    def __init__(self, count: int) -> None:
        self.count = count
        self.stop = np.zeros(1, np.int64)  # kernels return soon after this is set
        self._pool: ThreadPoolExecutor | None = None

    def run(self, jobs: Sequence[Callable[[], Result]], work_each: float) -> list[Result]:
        """Run at most `count` jobs, all at the same time, as a team's barriers require."""
        own = jobs[:1] if work_each < _LONG_WORK else []
        if len(own) == len(jobs):
            return [job() for job in own]
        self._pool = self._pool or ThreadPoolExecutor(self.count, thread_name_prefix="plainnet")
        futures = []
        try:
            for job in jobs[len(own) :]:
                futures.append(self._pool.submit(job))
            results = [job() for job in own]
            while not own and wait(futures, timeout=0.2).not_done:  # Windows cannot interrupt an endless wait
                pass
            return results + [future.result() for future in futures]
        except BaseException:
            self.stop[0] = 1
            self.close()
            raise

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None
