"""A file's cells as a `Dataset`: typed afresh for training, or read as the training data was."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.conforming import conform_columns
from plainnet.columns.inference import Formats, infer_column, with_shown_decimal
from plainnet.columns.inputs import conform_table, infer_table, resolve_types
from plainnet.columns.schema import Column, ColumnType, Schema
from plainnet.columns.table import Table
from plainnet.columns.targets import Kind, class_positions, guess_task, read_target, report_new_classes
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.keys import SplitKeys, keys_by
from plainnet.datasets.reading import Cells
from plainnet.datasets.tags import Tags, split_tags
from plainnet.io.frames import CellTypeError, Frame
from plainnet.io.names import find_name, looks_like_id
from plainnet.io.options import NO_ROLES, ColumnChoices, Roles, SplitBy
from plainnet.support.errors import InputError, notice, require, warn
from plainnet.support.wording import counted, either, listed, option


def label_cells(
    cells: Cells,
    targets: Sequence[str | None],
    choices: ColumnChoices,
    task: str | None,
    by: SplitBy | None = None,
    count_skipped: bool = True,
    roles: Roles = NO_ROLES,
) -> Dataset:
    """Type every column. `task` is a `Kind`, "binary" or "multiclass", or else found from the target."""
    found = [target_cells(cells, target) for target in targets]
    names, types = [name for name, _, _ in found], chosen_types(choices, cells.frame.names)
    require(len(set(names)) == len(names), f"The targets {listed(names)} name a column twice.")
    kind: Kind | None = None
    for name in names:
        chosen = types.pop(name, None)
        require(chosen not in ("ignored", "text"), f"The target {name!r} cannot be dropped or read as text.")
        if task or chosen:
            kind = (
                "regression"
                if task == "regression" or (not task and chosen == "number")
                else "classification"
            )
    require(
        len(cells.frame.names) > len(names),
        f"The data has no column to learn from but the target {listed(names)}.",
    )
    if by is not None:
        by = replace(by, name=find_name(by.name, cells.frame.names))
        require(by.name not in names, f"{by} names the target. Split by another column.")
        require(
            by.kind == "time" or types.setdefault(by.name, "ignored") == "ignored",
            f"The column of {by} is not a feature, so it cannot be given a type.",
        )
    weight, tags = roles.weight and find_name(roles.weight, cells.frame.names), None
    if weight:
        require(weight not in names, f"The weights' column {weight!r} is the target.")
        types.setdefault(weight, "ignored")
    if (separator := roles.tag_separator) is not None:
        require(
            len(found) == 1 and task in (None, "classification"),
            f"{option('tag_separator')} needs one target column, and makes the task several labels a row.",
        )
        tags = Tags.among(lists := split_tags(found[0][1], separator), names[0], separator)
        kind, y, usable = "classification", tags.marks(lists), np.arange(len(lists))
    elif len(found) == 1:
        kind, values = read_target(*found[0], kind)
        usable = values.is_not_null().arg_true().to_numpy()
        y = values.gather(usable).to_numpy()
    else:
        y = np.column_stack([read_target(*target, "regression")[1].to_numpy() for target in found])
        y = y[usable := np.flatnonzero(np.isfinite(y).any(axis=1))]
        y = _as_targets(y, names, (kind := kind or guess_task(np.nan_to_num(y))) != "regression")
        if count_skipped:
            report_partial_rows(y)
    if count_skipped or not len(usable):
        report_skipped(", ".join(names), cells.frame.length, len(usable))
    table = infer_table(without_columns(cells.frame, names), types, cells.formats)
    keys = keys_by(by, cells, table.schema, usable) if by else None
    table = table if len(usable) == table.length else table.take(usable)
    data = Dataset(
        table,
        y,
        kind != "regression",
        tuple(names),
        keys=keys,
        tags=tags,
        origins=usable,
        ids=find_ids(cells.frame, table.schema, usable),
    )
    return checked_classes(_with_weights(data, cells, weight, usable), task)


def find_ids(frame: Frame, schema: Schema, rows: np.ndarray) -> pl.Series | None:
    """These rows of the first column that is no feature and is named like an id."""
    for column in schema.columns:
        if column.type == "ignored" and column.name in frame.names and looks_like_id(column.name):
            with suppress(CellTypeError):
                return frame.column(frame.names.index(column.name)).gather(rows).alias(column.name)
    return None


def _with_weights(data: Dataset, cells: Cells, column: str | None, rows: np.ndarray) -> Dataset:
    if not column:
        return data
    name, given, formats = target_cells(cells, column)
    weights = infer_column(name, given, "number", formats)[1].cast(pl.Float64).to_numpy()[rows]
    if bad := int(np.count_nonzero(~(np.isfinite(weights) & (weights >= 0)))):
        raise InputError(
            f"The weights in {name!r} must be numbers of at least 0, and are not in {counted(bad, 'row')}."
        )
    return replace(data, weights=weights, weight_name=name)


def report_partial_rows(y: np.ndarray) -> None:
    if y.ndim == 2 and y.dtype.kind == "f" and (partial := int(np.isnan(y).any(axis=1).sum())):
        notice(
            f"In {counted(partial, 'row')} some targets are gaps. Those rows count for their other targets."
        )


def checked_classes(data: Dataset, task: str | None) -> Dataset:
    if data.classes is not None:
        classes = list(dict.fromkeys(data.y.tolist()))
        require(len(classes) > 1, f"{data.name!r} has only one class, {listed(classes)}: nothing to learn.")
        require(
            task != "binary" or len(classes) == 2,
            f"{option('task', task)} needs two classes, not {listed(classes)}.",
        )
    return data


@dataclass(frozen=True)
class Expected:
    """What later rows must hold: the columns and the targets of the training data."""

    schema: Schema
    targets: Sequence[str | None]
    classification: bool
    classes: np.ndarray | None  # if there is one class a row
    keys: SplitKeys | None = None  # their column is read too, if it is there
    amounts: Mapping[str, Column] = field(default_factory=dict)  # how numeric targets were written, if known
    tags: Tags | None = None
    weight: str | None = None  # a column

    @classmethod
    def like(cls, data: Dataset) -> "Expected":
        return cls(
            data.table.schema,
            data.target_names,
            data.classification,
            data.classes,
            data.keys,
            tags=data.tags,
            weight=data.weight_name,
        )


@dataclass(frozen=True)
class Counts:
    """What a `Labeller` has read. Those of several chunks add up."""

    name: str = ""  # of the target
    rows: int = 0
    usable: int = 0
    of_new_classes: int = 0
    totals: Any = 0  # as `Dataset.totals`
    new_classes: tuple[str, ...] = ()  # with repeats, if several ranks met one

    def __add__(self, other: "Counts") -> "Counts":
        (name, *ours), (other_name, *theirs) = vars(self).values(), vars(other).values()
        return Counts(name or other_name, *(own + more for own, more in zip(ours, theirs, strict=True)))


class Labeller:
    """Reads a file, or each of its chunks, as `Expected`, and counts what it cannot use."""

    def __init__(self, expected: Expected, closed: bool = False) -> None:
        """If the classes are `closed`, any other label is no usable target."""
        self._expected, self._closed, self._amounts = expected, closed, dict(expected.amounts)
        self._new_classes, self.counts = list[str](), Counts()

    def counting_afresh(self) -> "Labeller":
        """One that shares what this one has learnt of how the targets are written."""
        other = copy(self)
        other.counts = Counts()
        return other

    def read(self, cells: Cells) -> Dataset:
        found = [target_cells(cells, target) for target in self._expected.targets]
        table = conform_cells(cells, self._expected.schema, without=[name for name, _, _ in found])
        keys = self._expected.keys
        data, usable = self.label(table, found)
        data = _with_weights(data, cells, self._expected.weight, usable)
        data = replace(data, origins=usable, ids=find_ids(cells.frame, table.schema, usable))
        if self._closed and len(usable):
            self.counts += Counts(totals=data.totals(self._expected.classes))
        if keys is None or keys.by.name not in cells.frame.names:
            return data
        key_cells = cells.frame.column(cells.frame.names.index(keys.by.name)).gather(usable)
        return replace(data, keys=keys.read_alike(key_cells, cells.formats))

    def label(
        self, table: Table, found: Sequence[tuple[str, pl.Series, Formats]]
    ) -> tuple[Dataset, np.ndarray]:
        """The rows that have a usable target, and their numbers. `found` is as from `target_cells`."""
        names, classes = tuple(name for name, _, _ in found), self._expected.classes
        if tags := self._expected.tags:
            require(tags.separator, f"The model learnt lists of tags, so give {option('tag_separator')}.")
            y, usable = tags.marks(split_tags(found[0][1], tags.separator)), np.arange(table.length)
        elif classes is None:
            y = np.column_stack([self._read_amounts(*target) for target in found])
            usable = np.flatnonzero(np.isfinite(y).any(axis=1))
            y = _as_targets(y[usable], names, self._expected.classification)
        else:
            known = len(self._new_classes)
            numbers = class_positions(found[0][1], classes, self._new_classes).fill_null(-1).to_numpy()
            new = numbers >= len(classes)
            usable = np.flatnonzero((numbers >= 0) & ~(new & self._closed))
            more = self._new_classes and not self._closed
            y = (np.array([*classes.tolist(), *self._new_classes], object) if more else classes)[
                numbers[usable]
            ]
            self.counts += Counts(of_new_classes=int(new.sum()), new_classes=tuple(self._new_classes[known:]))
        self.counts += Counts(", ".join(names), table.length, len(y))
        return Dataset(
            table if len(y) == table.length else table.take(usable),
            y,
            self._expected.classification,
            names,
            tags=tags,
        ), usable

    def report(self, what: str = "row") -> None:
        """Tell of the rows that were skipped, and of classes that training did not have."""
        counts = self.counts
        if self._expected.classes is not None and not self._closed:
            report_new_classes(
                counts.name,
                self._expected.classes,
                list(dict.fromkeys(counts.new_classes)),
                counts.of_new_classes,
                counts.usable,
            )
        report_skipped(counts.name, counts.rows, counts.usable, what)

    def _read_amounts(self, name: str, cells: pl.Series, formats: Formats) -> np.ndarray:
        if name in self._amounts or cells.null_count() == len(cells):
            (values,) = conform_columns([self._amounts.get(name, Column(name, "number"))], [cells], formats)
        else:
            self._amounts[name], values = infer_column(name, cells, "number", formats)
        return values.cast(pl.Float64).to_numpy()


def _as_targets(amounts: np.ndarray, names: Sequence[str], classification: bool) -> np.ndarray:
    amounts = np.where(known := np.isfinite(amounts), amounts, np.nan)
    if classification:
        require(np.isin(amounts[known], (0, 1)).all(), f"{', '.join(names)} must each hold 0 or 1.")
        return amounts.astype(np.int64) if known.all() else amounts
    return amounts[:, 0] if len(names) == 1 else amounts


def chosen_types(choices: ColumnChoices, names: Sequence[str]) -> dict[str, ColumnType]:
    types: dict[str, ColumnType] = {}
    for choice in choices:
        for name, kind in resolve_types(dict([choice]), names).items():
            earlier = types.setdefault(name, kind)
            require(earlier == kind, f"Column {name!r} cannot be both {earlier} and {kind}.")
    return types


def without_columns(frame: Frame, names: Sequence[str]) -> Frame:
    kept = [position for position, name in enumerate(frame.names) if name not in names]
    return Frame(
        [frame.names[at] for at in kept], frame.length, lambda position: frame.column(kept[position])
    )


def conform_cells(cells: Cells, schema: Schema, without: Sequence[str] = ()) -> Table:
    require(schema.kind != "sparse", "This model takes a sparse matrix, so it can be used only from Python.")
    return conform_table(without_columns(cells.frame, without), schema, formats=cells.formats)


def target_cells(cells: Cells, target: str | None) -> tuple[str, pl.Series, Formats]:
    frame = cells.frame
    if target is None:
        raise InputError(
            f"Name the column to predict with {either('y', '--target')}. "
            f"The data has {listed(frame.names, 20)}."
        )
    name = find_name(target, frame.names)
    require(frame.length, "The data has column names but no rows.")
    given = frame.column(frame.names.index(name))
    if not cells.all_text:
        return name, given, cells.formats
    columns = {other: frame.column(position) for position, other in enumerate(frame.names)}
    return name, given, with_shown_decimal(cells.formats, columns)


def report_skipped(name: str, rows: int, usable: int, what: str = "row") -> None:
    require(usable, f"No {what} has a value for the target {name!r}.")
    if usable < rows:
        warn(f"{counted(rows - usable, what)} of {rows:,} skipped for having no usable {name!r}.")
