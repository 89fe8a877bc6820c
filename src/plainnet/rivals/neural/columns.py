"""A table's columns as a neural rival reads them: dense numbers of unit scale, and category codes."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.encoders.base import Encodings, Sample
from plainnet.encoders.plan import Plan, fit_columns
from plainnet.encoders.text import fit_text

# A level seen once counts as unknown, so that training gives that code a meaning.
_ENCODINGS = Encodings(numeric="robust", categorical="embedding", min_level_count=2)
_COMPONENTS = 32  # that stand for a text column, or for a sparse X
_SMALLEST_DEVIATION = 0.1  # of a clipped number; keeps a rare value from becoming a huge one


class Columns:
    """Numbers, dates and categories go through the MLP's feature plan. With `summarise`, each text column
    or a sparse X adds its leading singular directions; otherwise the network reads the text itself.
    """

    def __init__(self, schema: Schema, table: Table, summarise: bool, seed: int) -> None:
        plain = tuple(column for column in schema.used if column.type != "text")
        self.plan: Plan | None = None
        self.number_sources: list[str] = []  # the column behind each number
        if plain:
            self.plan = fit_columns(
                Sample(replace(table, schema=replace(schema, columns=plain), texts=())), _ENCODINGS
            )[0]
            self.number_sources += [feature.column for feature in self.plan.features("numbers")]
        self.code_sources = schema.names("category")
        self.levels = self.plan.inputs.levels if self.plan else ()
        self.texts = [fit_text(cells, "tfidf")[0] for cells in table.texts] if summarise else []
        self.directions = [_directions(matrix, seed) for matrix in self._sparse(table)]
        for name, directions in zip(schema.names("text") or ["X"], self.directions, strict=False):
            self.number_sources += [name] * directions.shape[1]
        numbers = self._unscaled(table)[0]
        self.center, self.deviation = numbers.mean(axis=0), numbers.std(axis=0).clip(min=_SMALLEST_DEVIATION)

    def encode(self, table: Table) -> dict[str, np.ndarray]:
        numbers, codes = self._unscaled(table)
        return {"numbers": (numbers - self.center) / self.deviation, "codes": codes}

    def _sparse(self, table: Table) -> list[csr_array]:
        if table.sparse is not None:
            return [table.sparse]
        matrices = (text.encode_texts(cells) for text, cells in zip(self.texts, table.texts, strict=False))
        return [normalize(matrix) if matrix.shape[1] else matrix for matrix in matrices]

    def _unscaled(self, table: Table) -> tuple[np.ndarray, np.ndarray]:
        numbers, codes = [np.empty((table.length, 0))], np.empty((table.length, 0), np.int32)
        if self.plan:
            rows = self.plan.encode(table)
            numbers += [] if rows.numbers is None else [rows.numbers]
            codes = codes if rows.codes is None else rows.codes
        numbers += [matrix @ part for matrix, part in zip(self._sparse(table), self.directions, strict=True)]
        return np.hstack(numbers, dtype=np.float32), codes


def _directions(matrix: csr_array, seed: int) -> np.ndarray:
    """(columns, components), scaled so that the first component has a mean square of 1."""
    if not matrix.count_nonzero():
        return np.zeros((matrix.shape[1], 1))
    _, strengths, directions = randomized_svd(matrix, min(_COMPONENTS, *matrix.shape), random_state=seed)
    return directions.T * np.sqrt(matrix.shape[0]) / strengths[0]
