"""Running a model's batches on threads, with a progress bar on a terminal."""

import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from typing import NamedTuple

import numpy as np

_FEWEST_FOR_A_BAR = 100  # rows


class Batch(NamedTuple):
    rows: Sequence[int]
    features: Callable[[], np.ndarray]  # (rows, width)


def run_batches(batches: Sequence[Batch], threads: int) -> Iterator[tuple[Sequence[int], np.ndarray]]:
    if len(batches) == 1:
        yield batches[0].rows, batches[0].features()
        return
    from threadpoolctl import threadpool_limits

    pool, context = ThreadPoolExecutor(threads), copy_context()  # the context says where warnings go
    try:
        with threadpool_limits(1, "blas"):
            yield from pool.map(lambda batch: (batch.rows, context.copy().run(batch.features)), batches)
    finally:
        pool.shutdown(cancel_futures=True)  # after an error or Ctrl-C, the rest are not waited for


@contextmanager
def progress_bar(rows: int) -> Iterator[Callable[[int], None]]:
    if rows < _FEWEST_FOR_A_BAR or not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import console, progress

    columns = progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeRemainingColumn(compact=True)
    with progress.Progress(
        "Encoding", *columns, console=console.Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("", total=rows)
        yield lambda done: bar.advance(task, done)
