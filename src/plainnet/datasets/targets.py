"""Reading the targets: from Python's values, or from a file's cells, afresh or as in training."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.conforming import conform_column
from plainnet.columns.conventions import Formats
from plainnet.columns.forked import require_polars
from plainnet.columns.inference import infer_column, with_shown_decimal
from plainnet.columns.schema import Column
from plainnet.columns.targets import Kind, class_positions, guess_task, read_target
from plainnet.columns.unreadable import UnreadableTally
from plainnet.datasets.reading import Cells
from plainnet.datasets.tags import TagLists, Tags, column_or_lists, find_tags, read_tags
from plainnet.io.frames import as_frame, from_vector
from plainnet.io.names import find_name
from plainnet.support.errors import InputError, require
from plainnet.support.extras import is_sparse
from plainnet.support.wording import either, listed, option

TargetCells = tuple[str, pl.Series, Formats]  # a column's name, its cells, and how they are written


@dataclass(frozen=True)
class Targets:
    """The targets of the rows that have a usable one."""

    y: np.ndarray  # as in `Dataset`
    usable: np.ndarray  # those rows' numbers
    length: int  # of all the rows
    classification: bool
    names: tuple[str, ...]
    tags: Tags | None = None
    new_class_rows: int = 0  # whose label training did not have


def from_values(
    y: Any, classification: bool, tags: Tags | None, separator: str | None, later: bool
) -> Targets:
    """y as Python gives it, whose labels and numbers are taken as they are.

    `later` rows are for a model that exists, and hold tags only if it has `tags`.
    """
    lists = None
    if tags:
        lists = read_tags(y, tags)
    elif classification and not later:
        lists = find_tags(y, separator)
    if lists is not None:
        tags = tags or Tags.among(lists, "".join(_names_of(y)), separator or "")
        y = tags.marks(lists)
    values, names, usable = read_y(y, classification)
    if tags and tags.column:
        names = (tags.column,)
    kept = values if usable.all() else values[usable]
    return Targets(kept, np.flatnonzero(usable), len(values), classification, names, tags)


def read_y(y: Any, classification: bool) -> tuple[np.ndarray, tuple[str, ...], np.ndarray]:
    """Its values, its columns' names if it has any, and a mask of the rows whose target is no gap."""
    values = _as_array(y, classification)
    flat = values.ravel()
    missing = np.zeros(len(flat), bool)
    if flat.dtype.kind == "O":
        require_polars()
        missing = from_vector(flat).is_null().to_numpy()
        are_marks = values.ndim == 2 and missing.any() and np.isin(flat[~missing], (0, 1)).all()
        if are_marks or not classification:
            flat = _as_numbers(np.where(missing, np.nan, flat))
    elif not classification:
        flat = _as_numbers(flat)
    if flat.dtype.kind == "f":
        missing = ~np.isfinite(flat)
        flat = np.where(missing, np.nan, flat) if missing.any() else flat
    all_missing = missing.reshape(values.shape[0], -1 if len(flat) else 1).all(axis=1)
    return flat.reshape(values.shape), _names_of(y), np.logical_not(all_missing)


def _names_of(y: Any) -> tuple[str, ...]:
    frame = None if isinstance(y, list) else as_frame(y)
    if frame is not None and frame.named:
        return tuple(frame.names)
    name = getattr(y, "name", None)
    return (name,) if isinstance(name, str) and name else ()


def _as_array(y: Any, classification: bool) -> np.ndarray:
    require(y is not None, "This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, np.ma.MaskedArray):
        masked = np.ma.getmaskarray(y)
        y = np.where(masked, np.array(None), y.data.astype(object)) if masked.any() else y.data
    values = y.toarray() if is_sparse(y) else _stacked(y)
    if (
        values.dtype.kind == "U"
        and isinstance(y, list | tuple)
        and not all(isinstance(item, str) for item in y)
    ):
        values = np.array(y, dtype=object)  # NumPy would turn a NaN among strings into "nan"
    require(
        values.ndim in (1, 2) and all(values.shape[1:]), f"y must be 1-D or 2-D, not shaped {values.shape}."
    )
    require(values.dtype.kind != "c", "Complex data not supported in y.")
    require(values.dtype.kind in "biufUO", f"y must hold numbers, strings or booleans, not {values.dtype}.")
    if classification and values.ndim == 2 and values.shape[1] == 1:
        from sklearn.utils.validation import column_or_1d  # for its warning, which scikit-learn's checks want

        values = column_or_1d(values, warn=True)
    return values


def _stacked(y: Any) -> np.ndarray:
    """y as an array, in which a column of lists of one length is a matrix."""
    try:
        values = np.asarray(y)
        has_rows = values.dtype == object and values.ndim == 1 and len(values) and np.ndim(values[0]) == 1
        return np.array(values.tolist()) if has_rows else values
    except ValueError as error:
        raise InputError(
            "The rows of y differ in length. Those are tags, for a classifier that learns tags."
        ) from error


def _as_numbers(values: np.ndarray) -> np.ndarray:
    try:
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"A regressor needs numbers in y ({error}). For labels, use a classifier."
        ) from error


def target_cells(cells: Cells, target: str | None, lists: bool = True) -> TargetCells:
    """The column that `target` names. Unless `lists`, one that holds lists is refused."""
    frame = cells.frame
    if target is None:
        raise InputError(
            f"Name the column to predict with {either('y', '--target')}. "
            f"The data has {listed(frame.names, 20)}."
        )
    name = find_name(target, frame.names)
    require(frame.length, "The data has column names but no rows.")
    at = frame.names.index(name)
    given = column_or_lists(frame, at) if lists else frame.column(at)
    if not cells.all_text:
        return name, given, cells.formats
    file = cells.formats.file
    columns = {
        other: file.first_rows(other) if file else frame.column(at) for at, other in enumerate(frame.names)
    }
    return name, given, with_shown_decimal(cells.formats, columns)


def amount_column(name: str, cells: pl.Series, formats: Formats) -> Column:
    """How a numeric target is written. A row with no number there is skipped, however many there are."""
    with UnreadableTally().counting():  # and dropped, as reading the rows counts them again
        return replace(infer_column(name, cells, "number", formats)[0], tolerance=1.0)


def from_cells(columns: Sequence[TargetCells], kind: Kind | None, separator: str | None) -> Targets:
    """A training file's targets. Without a `kind`, their values show whether they are classes."""
    names, length = tuple(name for name, _, _ in columns), len(columns[0][1])
    may_be_tags = len(columns) == 1 and kind != "regression"
    require(
        may_be_tags or separator is None,
        f"{option('tag_separator')} needs one target column, and makes the task several labels a row.",
    )
    if may_be_tags and (lists := find_tags(columns[0][1], separator)) is not None:
        return _from_tags(lists, Tags.among(lists, names[0], separator or ""), names)
    _require_single_values(columns)
    if len(columns) == 1:
        kind, values = read_target(*columns[0], kind)
        usable = values.is_not_null().arg_true().to_numpy()
        return Targets(values.gather(usable).to_numpy(), usable, length, kind != "regression", names)
    amounts = np.column_stack([read_target(*column, "regression")[1].to_numpy() for column in columns])
    kind = kind or guess_task(np.nan_to_num(amounts))
    return _from_amounts(amounts, names, kind != "regression")


def _from_tags(lists: TagLists, tags: Tags, names: tuple[str, ...]) -> Targets:
    usable = np.flatnonzero([row is not None for row in lists])
    return Targets(
        tags.marks([row for row in lists if row is not None]), usable, len(lists), True, names, tags
    )


def _require_single_values(columns: Sequence[TargetCells]) -> None:
    for name, cells, _ in columns:
        require(
            cells.dtype != pl.List,
            f"The target {name!r} holds lists, which can only be the tags of a classifier with that one "
            "target. Put each number, or each label's 0 and 1, in a column of its own.",
        )


def _from_amounts(amounts: np.ndarray, names: tuple[str, ...], classification: bool) -> Targets:
    """`amounts` is (rows, targets): numbers, or marks of 0 and 1, with anything not finite as a gap."""
    usable = np.flatnonzero(np.isfinite(amounts).any(axis=1))
    known = np.isfinite(amounts[usable])
    y = np.where(known, amounts[usable], np.nan)
    if classification:
        require(np.isin(y[known], (0, 1)).all(), f"{', '.join(names)} must each hold 0 or 1.")
        y = y.astype(np.int64) if known.all() else y
    elif len(names) == 1:
        y = y[:, 0]
    return Targets(y, usable, len(amounts), classification, names)


@dataclass
class TargetReader:
    """Reads the targets of a later file, or of each chunk of a stream, as those of training were read."""

    classification: bool
    classes: np.ndarray | None  # if there is one class a row
    tags: Tags | None = None
    amounts: Mapping[str, Column] = field(default_factory=dict)  # how numeric targets are written, once known
    new_classes: list[str] = field(default_factory=list)  # that it has met

    def fresh(self) -> "TargetReader":
        """One that has met no new class yet."""
        return replace(self, new_classes=[])

    def read(self, columns: Sequence[TargetCells]) -> Targets:
        names, cells = tuple(name for name, _, _ in columns), columns[0][1]
        if self.tags:
            lists = read_tags(cells, self.tags)
            if lists is None:
                raise InputError(
                    f"The target {names[0]!r} holds rows of 0 and 1. List each row's tags instead."
                )
            return _from_tags(lists, self.tags, names)
        _require_single_values(columns)
        if self.classes is None:
            amounts = np.column_stack([self._read_amounts(*column) for column in columns])
            return _from_amounts(amounts, names, self.classification)
        numbers = class_positions(cells, self.classes, self.new_classes).fill_null(-1).to_numpy()
        usable, new_rows = np.flatnonzero(numbers >= 0), int((numbers >= len(self.classes)).sum())
        labels = np.array([*self.classes.tolist(), *self.new_classes], object) if new_rows else self.classes
        return Targets(labels[numbers[usable]], usable, len(cells), True, names, new_class_rows=new_rows)

    def _read_amounts(self, name: str, cells: pl.Series, formats: Formats) -> np.ndarray:
        if name not in self.amounts:
            start = cells if formats.file is None else formats.file.first_rows(name)
            self.amounts = {**self.amounts, name: amount_column(name, start, formats)}
        return conform_column(self.amounts[name], cells, formats).cast(pl.Float64).to_numpy()

    def only_known(self, targets: Targets) -> Targets:
        """For training, where a label that is no class is no usable target."""
        if self.classes is None or not targets.new_class_rows:
            return targets
        classes = set(self.classes.tolist())
        known = np.array([label in classes for label in targets.y.tolist()])
        y = targets.y[known].astype(self.classes.dtype)
        return replace(targets, y=y, usable=targets.usable[known], new_class_rows=0)


def declared_classes(y: np.ndarray, classes: Any, known: np.ndarray | None) -> np.ndarray:
    """Every class, for `partial_fit`: those `known` from an earlier call, or declared, or else in `y`."""
    if classes is None:
        labels = y if known is None else known
        require(
            len(set(labels.tolist())) > 1, "The first chunk has only one class. Name them all in classes=."
        )
    else:
        labels = read_y(classes, classification=True)[0]
        if known is not None and set(labels.tolist()) != set(known.tolist()):
            raise InputError(f"classes must stay {listed(known.tolist())}, as the first call fixed them.")
    if new := set(y.tolist()) - set(labels.tolist()):
        raise InputError(
            f"y has the class {listed(sorted(new, key=str))}, which is not among {listed(labels.tolist())}. "
            "Name every class in classes= in the first call of partial_fit."
        )
    return labels
