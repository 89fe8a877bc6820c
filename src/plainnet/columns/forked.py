"""Predicting in a forked process, such as a web server's worker, where Polars would hang.

Polars' threads do not survive a fork. Cells are therefore read one by one in Python.
"""

import os
from collections.abc import Mapping
from functools import cache
from threading import Thread
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.arrays import as_array
from plainnet.io.frames import Frame, with_notes_of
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


def as_python_values(X: Any) -> Any:
    """A frame or an array as lists or an array of objects, whose cells take no Polars to read."""
    if hasattr(X, "to_pylist") and hasattr(X, "columns"):
        return X.to_pydict()
    if hasattr(X, "columns"):
        if not all(isinstance(label, int) for label in X.columns):
            names, columns = list(map(str, X.columns)), [X[label].to_list() for label in X.columns]
            return with_notes_of(X, Frame(names, len(X), columns.__getitem__))
        X = X.to_numpy()
    if isinstance(X, Mapping) or (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
        return X
    array = X.toarray() if hasattr(X, "toarray") else as_array(X)
    if array.dtype.kind in "Mm":  # finer units would become plain integers
        array = array.astype(f"{array.dtype.kind}8[us]")
    return array.astype(object)
