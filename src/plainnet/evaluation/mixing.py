"""Rows that take some columns from one source and the rest from another.

Importance, effects and explanations all ask what a model predicts for such rows. Mixing after encoding means
that a text is tokenised once, and that a column's features (a date's parts, a gap's flag) move together.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import scipy

from plainnet.columns.table import Table
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import ALL_PARTS, Rows
from plainnet.encoders.text import TextEncoder
from plainnet.model.ensemble import Ensemble
from plainnet.support.extras import is_sparse

# Some rows, as each of a model's plans encodes them.
ByPlan = dict[Plan, Rows]


def take(encoded: ByPlan, rows: np.ndarray) -> ByPlan:
    return {plan: own.take(rows) for plan, own in encoded.items()}


def values_per_row(encoded: ByPlan) -> int:
    return sum(rows.values_per_row for rows in encoded.values())


def _runs_of_columns(plan: Plan, part: str) -> tuple[list[str], list[int] | int]:
    """The columns behind a part's features, and how many features in a row each stands for."""
    if part != "sparse":
        return [feature.column for feature in plan.features(part)], 1
    names, lengths = list[str](), list[int]()
    for encoder in (each for each in plan.encoders if each.part == part and each.width):
        if isinstance(encoder, TextEncoder):  # naming its terms would take longer than the explanations
            names.append(encoder.columns[0])
            lengths.append(encoder.width)
        else:
            names += [feature.column for feature in encoder.features()]
            lengths += [1] * encoder.width
    return names, lengths or 1


class Sources:
    """A model's original columns, and which of them lies behind each feature of each plan."""

    def __init__(self, model: Ensemble) -> None:
        runs = {plan: {part: _runs_of_columns(plan, part) for part in ALL_PARTS} for plan in model.plans}
        found = (name for parts in runs.values() for names, _ in parts.values() for name in names)
        self.names = [column.name for column in model.schema.used] or list(dict.fromkeys(found))
        position = {name: index for index, name in enumerate(self.names)}
        self.behind = {
            plan: {
                part: np.array([position[name] for name in names], np.int64).repeat(lengths)
                for part, (names, lengths) in parts.items()
            }
            for plan, parts in runs.items()
        }

    def mix(self, chosen: np.ndarray, first: ByPlan, second: ByPlan) -> ByPlan:
        """The columns marked in `chosen`, (rows, names) or (names,), from `first`; the rest from `second`."""
        return {plan: self._mix(plan, chosen, rows, second[plan]) for plan, rows in first.items()}

    def _mix(self, plan: Plan, chosen: np.ndarray, first: Rows, second: Rows) -> Rows:
        chosen, behind = np.broadcast_to(chosen, (first.length, len(self.names))), self.behind[plan]

        def only(matrix: scipy.sparse.csr_array, wanted: bool) -> scipy.sparse.csr_array:
            rows = np.repeat(np.arange(first.length), np.diff(matrix.indptr))
            kept = chosen[rows, behind["sparse"][matrix.indices]] == wanted
            return scipy.sparse.csr_array(
                (matrix.data * kept, matrix.indices, matrix.indptr), shape=matrix.shape
            )

        def mixed(part: str, one: Any, other: Any) -> Any:
            if is_sparse(one):
                return only(one, True) + only(other, False)
            return np.ascontiguousarray(np.where(chosen[:, behind[part]], one, other))

        parts = {part: mixed(part, one, second.parts[part]) for part, one in first.parts.items()}
        return plan.refresh(Rows(first.length, **parts))  # a derived feature may depend on several columns

    def differs(self, name: str, encoded: ByPlan, donors: np.ndarray) -> np.ndarray:
        """Whether each row's features from this column may differ from its donor's. `donors` is (…, rows)."""
        found, position = np.zeros(donors.shape, bool), self.names.index(name)
        for plan, rows in encoded.items():
            for part, matrix in rows.parts.items():
                if len(own := np.flatnonzero(self.behind[plan][part] == position)):
                    found |= is_sparse(matrix) or ((values := matrix[:, own])[donors] != values).any(axis=-1)
        return found

    def single(self, name: str) -> np.ndarray:
        return np.arange(len(self.names)) == self.names.index(name)


def neutral_rows(model: Ensemble, length: int = 1, given: Mapping[str, Any] | None = None) -> Table:
    """Central numbers and dates, unseen categories, no text or photo, and black pixels, unless `given`."""
    schema = model.schema
    typical = {
        name: value
        for plan in model.plans
        for each in plan.encoders
        for name, value in each.typical().items()
    }
    blank = {"category": "", "text": None, "image": None}  # "" is never a level, since it is read as a gap
    columns = {
        each.name: [blank[each.type]] * length
        if each.type in blank
        else np.full(length, typical.get(each.name, np.nan))
        for each in schema.used
    }
    return replace(
        Table.of(schema, length, columns | dict(given or {})),
        sparse=scipy.sparse.csr_array((length, schema.width), dtype=np.float32) if schema.width else None,
        images=None if schema.image_shape is None else np.zeros((length, *schema.image_shape), np.uint8),
    )
