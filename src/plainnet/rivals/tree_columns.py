"""A table as boosted trees like it: numbers unscaled and with their gaps, and categories as codes."""

import numpy as np
from scipy.sparse import csr_array, hstack

from plainnet.columns.categories import count_levels
from plainnet.columns.table import Table
from plainnet.encoders.categories import fit_levels
from plainnet.encoders.dates import choose_parts, date_columns
from plainnet.encoders.text import fit_text

MAX_ROUNDS, PATIENCE = 5000, 100
_TERMS = 2000  # of each text column, the commonest; a tree cannot split on a rare one


class TreeColumns:
    def __init__(self, table: Table) -> None:
        self.date_parts = [choose_parts(seconds, cycles=True) for seconds in table.dates]
        self.categories = [fit_levels(count_levels(cells), min_count=1) for cells in table.categories]
        self.texts = [fit_text(cells, "counts")[0] for cells in table.texts]
        # CatBoost reads float32, which would lose the differences between Unix timestamps.
        known = (column[~np.isnan(column)] for column in self._numbers(table))
        self.centers = np.array([np.median(values) if len(values) else 0.0 for values in known])

    def _numbers(self, table: Table) -> list[np.ndarray]:
        return [*table.numbers, *date_columns(table.dates, self.date_parts)]

    def encode(self, table: Table) -> tuple[np.ndarray, np.ndarray, csr_array | None]:
        """Codes (rows, c), where 0 is an unseen level; numbers or pixels (rows, d); terms or a sparse X."""
        codes = [each.encode(cells) for each, cells in zip(self.categories, table.categories, strict=True)]
        if table.images is None:
            numbers = np.reshape(self._numbers(table), (-1, table.length)).T - self.centers
        else:
            numbers = table.images.reshape(table.length, -1).astype(np.float32)
        terms = [
            each.encode_texts(cells)[:, :_TERMS] for each, cells in zip(self.texts, table.texts, strict=True)
        ]
        sparse = hstack(terms, format="csr") if terms else table.sparse
        return np.array(codes, np.int32).reshape(-1, table.length).T, numbers, sparse
