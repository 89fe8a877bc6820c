"""Rows that take some columns from one source and the rest from another.

Importance, effects and explanations all ask what a model predicts for such rows. Mixing after encoding means
that a text is tokenised once, and that a column's features (a date's parts, a gap's flag) move together.
"""

from dataclasses import dataclass
from math import prod

import numpy as np
from scipy.sparse import csr_array

from plainnet.columns.table import Table
from plainnet.encoders.dates import SECONDS_A_DAY
from plainnet.encoders.plan import FeaturePlan
from plainnet.encoders.rows import Rows
from plainnet.training.linear.model import LinearModel, dense_features
from plainnet.training.linear.problem import linear_outputs
from plainnet.training.model import NetworkModel

Model = NetworkModel | LinearModel


@dataclass(frozen=True)
class Sources:
    """The original columns, and which of them lies behind each column of each part of `Rows`."""

    plan: FeaturePlan
    names: list[str]
    numbers: np.ndarray
    codes: np.ndarray
    pixels: np.ndarray
    sparse: np.ndarray

    def mix(self, chosen: np.ndarray, first: Rows, second: Rows) -> Rows:
        """The columns marked in `chosen`, (rows, names) or (names,), from `first`; the rest from `second`."""
        chosen = np.broadcast_to(chosen, (first.length, len(self.names)))

        def dense(sources: np.ndarray, one: np.ndarray | None, other: np.ndarray | None) -> np.ndarray | None:
            if one is None or other is None:
                return None
            return np.ascontiguousarray(np.where(chosen[:, sources], one, other))

        def only(matrix: csr_array, wanted: bool) -> csr_array:
            rows = np.repeat(np.arange(first.length), np.diff(matrix.indptr))
            kept = chosen[rows, self.sparse[matrix.indices]] == wanted
            return csr_array((matrix.data * kept, matrix.indices, matrix.indptr), shape=matrix.shape)

        mixed = Rows(
            first.length,
            dense(self.numbers, first.numbers, second.numbers),
            dense(self.codes, first.codes, second.codes),
            dense(self.pixels, first.pixels, second.pixels),
            None if first.sparse is None else only(first.sparse, True) + only(second.sparse, False),
        )
        return self.plan.refresh_statistics(mixed)  # a pair's statistics depend on two columns

    def single(self, name: str) -> np.ndarray:
        return np.arange(len(self.names)) == self.names.index(name)


def find_sources(plan: FeaturePlan) -> Sources:
    """An image's columns are its pixels, each with all its channels."""
    schema, none = plan.schema, np.empty(0, np.int64)
    if schema.image_shape is not None:
        height, width, channels = schema.image_shape
        names = [f"pixel_{row}_{column}" for row in range(height) for column in range(width)]
        return Sources(plan, names, none, none, np.repeat(np.arange(len(names)), channels), none)
    behind = plan.feature_sources()
    names = [column.name for column in schema.used] or behind
    position = {name: index for index, name in enumerate(names)}
    features = np.array([position[name] for name in behind], np.int64)
    codes = np.array([position[name] for name in schema.names("category")], np.int64)
    return Sources(plan, names, features[: plan.inputs.numbers], codes, none, features[plan.inputs.numbers :])


def neutral_row(plan: FeaturePlan) -> Rows:
    """Central numbers and dates, categories never seen, no text, and a black image."""
    schema, count = plan.schema, len(plan.schema.names("number"))
    centres = np.empty(0) if plan.numbers is None else plan.numbers.fill
    days = count + np.cumsum([0, *map(len, plan.date_parts)])[:-1]  # the first of each date's parts
    table = Table(
        schema,
        length=1,
        numbers=list(centres[:count, None]),
        dates=list(centres[days, None] * SECONDS_A_DAY),
        categories=[[""] for _ in plan.categories],  # never a level, since it is read as a gap
        texts=[[None] for _ in plan.texts],
        sparse=csr_array((1, schema.width), dtype=np.float32) if schema.width else None,
        images=None if schema.image_shape is None else np.zeros((1, *schema.image_shape), np.uint8),
    )
    return plan.encode(table)


def repeated(row: Rows, count: int) -> Rows:
    return row.take(np.zeros(count, np.int64))


def predict_rows(model: Model, rows: Rows, threads: int) -> np.ndarray:
    if isinstance(model, NetworkModel):
        return model.predict_rows(rows, threads)
    return model.target.decode(linear_outputs(dense_features(model.plan, rows), rows.sparse, model.theta))


def values_a_row(rows: Rows) -> int:
    """The numbers that an average row holds."""
    dense = sum(prod(part.shape) for part in (rows.numbers, rows.codes, rows.pixels) if part is not None)
    return 1 + (dense + (0 if rows.sparse is None else rows.sparse.nnz)) // max(1, rows.length)
