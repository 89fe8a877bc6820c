"""Arrays and sparse matrices, checked in scikit-learn's words and never copied without need."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from plainnet.io.limits import MAX_ARRAY_COLUMNS, check_columns
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import counted, listed

_BLOCK_CELLS = 1 << 18


def as_array(X: Any) -> np.ndarray:
    if X is None or isinstance(X, str | bytes):
        raise InputError(
            f"X must be a frame, an array or a list of rows or texts, not {listed([X])}. "
            "Read a file with read_table, and put a single text in a list."
        )
    if isinstance(X, np.ma.MaskedArray):
        return np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    if isinstance(X, list | tuple) and any(isinstance(row, str) for row in X):
        return np.array(X, dtype=object)  # fixed-width strings would each take the room of the longest
    try:
        has_words = isinstance(X, list | tuple) and any(
            isinstance(cell, str) for row in X if isinstance(row, list | tuple) for cell in row
        )
        array = np.array(X, dtype=object) if has_words else np.asarray(X)
    except ValueError as error:
        raise InputError(f"The rows of X differ in length or shape: {error}") from error
    require(array.dtype.kind != "c", "Complex data not supported.")
    return array


def holds_strings(array: np.ndarray) -> bool:
    return array.ndim == 1 and array.dtype.kind in "OUT" and any(isinstance(cell, str) for cell in array)


def check_matrix(shape: tuple[int, ...], fitting: bool) -> None:
    require(
        len(shape) == 2,
        f"Expected 2D array, got {len(shape)}D array instead. Reshape your data with array.reshape(-1, 1) if "
        "it has a single feature, or array.reshape(1, -1) if it is a single sample.",
    )
    if fitting:
        require(shape[0], f"Found array with 0 sample(s) (shape={shape}) while a minimum of 1 is required.")
        require(shape[1], f"Found array with 0 feature(s) (shape={shape}) while a minimum of 1 is required.")


def check_width(found: int, expected: int, model_name: str) -> None:
    require(
        found == expected,
        f"X has {found} features, but {model_name} is expecting {expected} features as input.",
    )


def number_columns(array: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """(columns, rows) floats: a view of the caller's array, unless it needs converting or holds infinity."""
    check_columns(array.shape[1], MAX_ARRAY_COLUMNS)
    if array.dtype not in (np.float32, np.float64):
        array = array.astype(np.float32 if array.dtype.itemsize <= 2 else np.float64)
    step = max(1, _BLOCK_CELLS // max(1, array.shape[1]))
    if any(np.isinf(array[start : start + step]).any() for start in range(0, len(array), step)):
        infinite = np.isinf(array)
        where = [names[position] for position in np.flatnonzero(infinite.any(axis=0)).tolist()]
        warn(f"Column {listed(where)}: {counted(int(infinite.sum()), 'infinite value')} read as missing.")
        array = np.where(infinite, np.nan, array)
    return array.T


def sparse_rows(X: Any) -> scipy.sparse.csr_array:
    """Canonical CSR floats. In a sparse matrix a gap is a zero, so NaN and infinity become that."""
    require(X.dtype.kind != "c", "Complex data not supported.")
    rows = scipy.sparse.csr_array(X)
    if rows.dtype not in (np.float32, np.float64):
        rows = rows.astype(np.float64)
    try:
        rows.check_format(full_check=True)
    except ValueError as error:
        raise InputError(f"The sparse matrix is malformed: {error}.") from error
    finite = np.isfinite(rows.data)
    if not finite.all() or not rows.has_canonical_format:
        rows = rows.copy()
        rows.data[~finite] = 0
        rows.sum_duplicates()
    if not finite.all():
        warn(f"The sparse matrix has {counted(int((~finite).sum()), 'NaN or infinite value')}, read as zero.")
    return rows
