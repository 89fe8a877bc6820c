"""Predicting in a forked process, such as a web server's worker, where Polars would hang.

Polars' threads do not survive a fork. Cells are therefore read one by one in Python and, if some need more
than that, in a fresh process.
"""

import os
from collections.abc import Mapping
from functools import cache
from threading import Thread
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.arrays import as_array, holds_strings
from plainnet.columns.conforming import conform_few
from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.support.errors import require
from plainnet.support.launch import FIRST_PROCESS

_PROBE_SECONDS = 5


@cache
def _hangs(process: int) -> bool:
    """Whether this is a fork of a process that had started Polars' threads. Only trying it can tell."""
    if process == FIRST_PROCESS:
        return False
    probe = Thread(
        target=lambda: pl.LazyFrame({"key": np.arange(5000) % 7}).group_by("key").len().collect(), daemon=True
    )
    probe.start()
    probe.join(_PROBE_SECONDS)
    return probe.is_alive()


def is_forked() -> bool:
    return os.getpid() != FIRST_PROCESS


def require_polars() -> None:
    require(
        not _hangs(os.getpid()),
        "This process was forked from one that had used Polars, which would now hang. "
        "To read or fit a table here, "
        'start the process with multiprocessing.get_context("spawn"), or use joblib.',
    )


def conform_without_polars(X: Any, schema: Schema) -> tuple[Any, Table | None]:
    """X as plain Python or NumPy values, and its table unless that takes Polars."""
    names = [column.name for column in schema.columns]
    rows: Any = None
    if hasattr(X, "to_pylist") and hasattr(X, "columns"):
        X = X.to_pydict()
    elif hasattr(X, "columns"):
        numbered = all(isinstance(label, int) for label in X.columns)
        X = X.to_numpy() if numbered else {str(label): X[label].to_list() for label in X.columns}
    if isinstance(X, Mapping):
        if all(isinstance(cells, list) for cells in X.values()) and len(set(map(len, X.values()))) == 1:
            rows = [dict(zip(X, row, strict=True)) for row in zip(*X.values(), strict=True)]
    elif isinstance(X, list | tuple) and X and isinstance(X[0], Mapping):
        rows = X
    else:
        X = X.toarray() if hasattr(X, "toarray") else as_array(X)
        if holds_strings(X) and len(schema.used) == 1:
            rows = [{schema.used[0].name: cell} for cell in X.tolist()]
        elif X.shape[1:] == (len(names),) and X.dtype.kind not in "Mm":
            rows = [dict(zip(names, row, strict=True)) for row in X.tolist()]
    return X, None if rows is None else conform_few(rows, schema)
