"""Kernels on Python threads. Unlike OpenMP's, these survive a fork and do not clash with PyTorch's."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import TypeVar

import numpy as np

from plainnet.engines.fused.records import APART_WORDS

Result = TypeVar("Result")

# In multiply-adds. Less than the first is not worth waking a thread for. More than the second is too long
# for the calling thread to spend inside a kernel, where it cannot see Ctrl-C.
WORTH_A_THREAD = 1.6e7
_LONG_WORK = 1e9
_MOST_PIECES_EACH, _FEWEST_ROWS_A_PIECE = 8, 4096  # so that a quick thread can take a slow one's rows


class Threads:
    def __init__(self, count: int) -> None:
        self.count = count
        # Kernels return soon after this is set. They read it often, so it has a cache line to itself.
        self.stop = np.zeros(2 * APART_WORDS, np.int64)[APART_WORDS : APART_WORDS + 1]
        self._pool: ThreadPoolExecutor | None = None

    def run(self, jobs: Sequence[Callable[[], Result]], work_each: float, most: int = 0) -> list[Result]:
        """The jobs' results. Each thread, of at `most` so many, takes the next job as it comes free."""
        threads, caller_works = min(most or self.count, len(jobs)), work_each < _LONG_WORK
        others = threads - 1 if caller_works else threads
        if others <= 0:
            return [job() for job in jobs]
        waiting, results = deque(enumerate(jobs)), {}

        def take_jobs() -> None:
            while not self.stop[0]:
                try:
                    number, job = waiting.popleft()
                except IndexError:
                    return
                try:
                    results[number] = job()
                except BaseException:
                    self.stop[0] = 1  # its team-mates would wait for the piece that it left
                    raise

        self._pool = self._pool or ThreadPoolExecutor(self.count, thread_name_prefix="plainnet")
        try:
            futures = [self._pool.submit(take_jobs) for _ in range(others)]
            if caller_works:
                take_jobs()
                futures = [future for future in futures if not future.cancel()]  # some may not have woken
            else:
                while wait(futures, timeout=0.2).not_done:  # Windows cannot interrupt an endless wait
                    pass
            for future in futures:
                future.result()
            return [results[number] for number in range(len(jobs))]
        except BaseException:
            self.stop[0] = 1
            self.close()
            raise

    def close(self) -> None:
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None


def run_on_rows(job: Callable[[slice, np.ndarray], object], rows: int, work: float, threads: int) -> None:
    """Call `job` for slices that cover the rows, with `Threads.stop`. `work` is for all, in multiply-adds."""
    pool = Threads(max(1, min(threads, rows, int(work / WORTH_A_THREAD))))
    pieces = pool.count * max(1, min(_MOST_PIECES_EACH, rows // (pool.count * _FEWEST_ROWS_A_PIECE)))
    ends = [rows * piece // pieces for piece in range(pieces + 1)]
    pool.run([partial(job, own, pool.stop) for own in map(slice, ends, ends[1:])], work / pieces)
    pool.close()
