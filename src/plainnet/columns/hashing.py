"""64-bit hashes of cells and rows. They are the same in every process, chunk and release."""

import hashlib
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.table import Table

_GOLDEN = 0x9E3779B97F4A7C15  # 2⁶⁴ over the golden ratio


def mixed(bits: np.ndarray, salt: int) -> np.ndarray:
    """Each uint64 scrambled by SplitMix64's mixer. Another salt gives unrelated results."""
    bits = bits + np.uint64((salt + 1) * _GOLDEN % 2**64)
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits


def uniform(keys: np.ndarray, seed: int) -> np.ndarray:
    """A number in [0, 1) for each uint64, which looks random but depends only on the key and the seed."""
    return (mixed(mixed(keys, 0), seed) >> np.uint64(11)) * 2.0**-53


def hash_column(cells: Any, salt: int = 0) -> np.ndarray:
    """(rows,) uint64, from an array of numbers, or from strings or photos with None for a gap."""
    if isinstance(cells, np.ndarray):
        numbers = cells + np.float64(0)  # which turns -0 into 0
        return mixed(np.where(np.isnan(numbers), np.nan, numbers).view(np.uint64), salt)
    if isinstance(cells, pl.Series):
        cells = cells.cast(pl.String)
        distinct = cells.unique()
        hashes = pl.Series(hash_column(distinct.to_list(), salt))
        return cells.replace_strict(distinct, hashes, return_dtype=pl.UInt64).to_numpy()
    return mixed(_hash_bytes(map(_as_bytes, cells)), salt)


def _as_bytes(cell: Any) -> bytes:
    if cell is None:
        return b"\xff"  # which is no string's UTF-8
    return cell.encode(errors="surrogatepass") if isinstance(cell, str) else cell.digest


def _hash_bytes(values: Iterable[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(hashlib.sha1(value).digest()[:8] for value in values), "<u8")


def hash_inputs(table: Table) -> np.ndarray:
    """(rows,) uint64. A row's hash is the sum of its cells', so that a column can be taken out again.

    A column's salt is its number, from 1, among the numbers, dates, categories, texts and photos.
    """
    total = np.zeros(table.length, np.uint64)
    columns = [*table.numbers, *table.dates, *table.categories, *table.texts, *table.photos]
    for salt, cells in enumerate(columns, 1):
        total += hash_column(cells, salt)
    if table.images is not None:
        total += _hash_bytes(image.tobytes() for image in table.images)
    if (matrix := table.sparse) is not None:
        spans = (slice(*ends) for ends in pairwise(matrix.indptr))
        total += _hash_bytes(matrix.indices[span].tobytes() + matrix.data[span].tobytes() for span in spans)
    return total
