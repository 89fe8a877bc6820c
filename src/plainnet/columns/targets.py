"""A file's target column: which task it poses, and its values as numbers or labels."""

from collections import defaultdict
from typing import Any, Literal

import numpy as np
import polars as pl

from plainnet.columns.categories import as_text, by_loose_spelling, level, loose_spelling, tidy_cells
from plainnet.columns.column_readers import read_one_by_one
from plainnet.columns.conventions import Formats
from plainnet.columns.inference import infer_column
from plainnet.columns.schema import Column
from plainnet.io.frames import from_vector
from plainnet.support.errors import notice, require, warn
from plainnet.support.wording import counted, either, listed, option

Kind = Literal["regression", "classification"]

_MOST_NUMBERED_CLASSES = 10


def guess_task(y: Any) -> Kind:
    """Words, two values, or a few whole numbers that repeat are classes. Other numbers are amounts."""
    if not isinstance(y, pl.Series):
        y = np.asarray(y)
        if y.ndim == 2 and y.shape[1] > 1:
            return "classification" if np.isin(y, (0, 1)).all() else "regression"
        y = from_vector(y.ravel())
    if not y.dtype.is_numeric():
        return "classification"
    values = y.cast(pl.Float64).fill_nan(None).drop_nulls()
    distinct = values.unique()
    few = len(distinct) <= 2 or len(distinct) <= min(_MOST_NUMBERED_CLASSES, len(values) // 3)
    return "classification" if few and (distinct == distinct.floor()).all() else "regression"


def read_target(name: str, cells: pl.Series, formats: Formats, kind: Kind | None) -> tuple[Kind, pl.Series]:
    """The target's values, with null where a row has none that can be used."""
    column, values = infer_column(name, cells, "number" if kind == "regression" else None, formats)
    require(
        column.type != "date" or kind == "classification",
        f"The target {name!r} holds dates. Predict a number, such as a count of days, or a class.",
    )
    if column.type == "number":
        values = values.cast(pl.Float64)
        values = values.set(~values.is_finite().fill_null(False), None)
        whole = (values == values.floor()).all() and (values.abs() < 2**53).all()
        if kind is None:
            kind = guess_task(values)
            if whole and 2 < (distinct := values.drop_nulls().n_unique()) <= 100:
                other = "regression" if kind == "classification" else "classification"
                notice(
                    f"{name!r} holds {distinct} whole numbers, so the task is {kind}. "
                    f"Or pass {option('task', other)}."
                )
        if kind == "regression":
            return kind, values
        if whole and not column.unit:
            return kind, values.cast(pl.Int64)
    labels = cells if cells.dtype == pl.Boolean else tidy_cells(as_text(cells))
    if column.type == "number":
        labels = labels.set(values.is_null(), None)
    if labels.dtype == pl.String:
        _question_labels(name, labels.drop_nulls(), guessed=kind is None)
    return "classification", labels


def class_positions(cells: pl.Series, classes: np.ndarray, new: list[str]) -> pl.Series:
    """Each label's position (null for a gap) in `classes` followed by `new`, which gains any other label."""
    column, known = Column("", "category"), [str(label) for label in classes.tolist()]
    exact = {label: position for position, label in enumerate([*known, *new])}
    by_level = {level(label, column) or label: position for position, label in enumerate(known)}
    loose = {spelling: by_level[own] for spelling, own in by_loose_spelling(list(by_level)).items()}
    labels = tidy_cells(as_text(cells))
    distinct = labels.drop_nulls().unique(maintain_order=True).to_list()
    by_number = {}
    if classes.dtype.kind in "iu":  # +1 and 1,000 were read as numbers in training
        numbers = read_one_by_one(distinct, Column("", "number")).values
        by_number = {
            cell: exact.get(f"{n:.0f}") for cell, n in zip(distinct, numbers, strict=True) if n % 1 == 0
        }
    positions: dict[str, int | None] = {}
    for label in distinct:
        spelled = loose_spelling(level(label, column) or label)
        positions[label] = exact.get(label, loose.get(spelled, by_number.get(label)))
        if positions[label] is None and label != "NA":
            positions[label] = len(known) + len(new)
            new.append(label)
    return labels.replace_strict(positions, default=None, return_dtype=pl.Int64)


def report_new_classes(name: str, classes: np.ndarray, new: list[str], their_rows: int, rows: int) -> None:
    if new:
        require(
            their_rows < rows,
            f"Column {name!r} holds {listed(new)}, but the model's classes are {listed(classes.tolist())}.",
        )
        warn_of_new_classes(new, their_rows)


def warn_of_new_classes(new: list[Any], their_rows: int) -> None:
    warn(f"The model has no class {listed(new)}, so it is scored as wrong on {counted(their_rows, 'row')}.")


def _question_labels(name: str, labels: pl.Series, guessed: bool) -> None:
    distinct = labels.unique(maintain_order=True)
    require(
        not (guessed and len(distinct) > max(20, len(labels) // 2)),
        f"The target {name!r} has {len(distinct):,} different values in {len(labels):,} rows, such as "
        f"{listed(distinct.head(3).to_list())}, so it is neither amounts nor classes. Check "
        f"{either('y', '--target')}, or "
        f"pass {option('task', 'regression')} to skip the rows that hold no number.",
    )
    spellings = defaultdict(list)
    for label in distinct.head(10_000):
        spellings[" ".join(label.casefold().rstrip(".").split())].append(label)
    alike = next((group for group in spellings.values() if len(group) > 1 and len(group[0]) > 1), None)
    if alike:
        warn(f"The target {name!r} has the classes {listed(alike)}. If they are one, spell them alike.")
    if "NA" in distinct:
        warn(f"'NA' is taken as a class of {name!r}. If it marks a gap, empty those cells.")
