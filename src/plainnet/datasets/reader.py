"""The one way from features, targets, weights and groups or times to a `Dataset`.

Python's arguments, a file's cells and a stream's chunks differ only in how their features and targets are
decoded. All end in `assemble`.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.categories import read_levels
from plainnet.columns.inference import infer_column
from plainnet.columns.inputs import conform_table, infer_table, resolve_types
from plainnet.columns.schema import Column, ColumnType, Schema
from plainnet.columns.table import Table
from plainnet.columns.targets import Kind, report_new_classes
from plainnet.datasets.dataset import Dataset
from plainnet.datasets.found_groups import with_found_groups
from plainnet.datasets.keys import SplitKeys, found_keys, keys_by
from plainnet.datasets.reading import Cells
from plainnet.datasets.target_copies import require_target_apart
from plainnet.datasets.target_ends import TargetEnds, added_ends
from plainnet.datasets.targets import TargetCells, TargetReader, Targets, from_cells, target_cells
from plainnet.io.frames import CellTypeError, Frame
from plainnet.io.names import find_name, is_id_of_individuals
from plainnet.io.notation import PLAIN, ROW_WEIGHTS
from plainnet.io.options import NO_ROLES, ColumnChoices, Roles, Settled
from plainnet.support.errors import InputError, notice, require, warn
from plainnet.support.wording import counted, listed, option


def assemble(table: Table, targets: Targets, cells: Cells | None, roles: Roles = NO_ROLES) -> Dataset:
    """The rows that have a usable target, with the weights, keys and ids that `cells` holds for them."""
    require(
        targets.length == table.length,
        f"X and y have inconsistent numbers of samples: {table.length:,} and {targets.length:,}.",
    )
    usable = targets.usable
    kept = table if len(usable) == table.length else table.take(usable)
    data = Dataset(kept, targets.y, targets.classification, targets.names, tags=targets.tags, origins=usable)
    if cells is None:
        return data
    data = replace(data, unused_ids=tuple(_unused_ids(cells.frame, table.schema, usable)))
    if roles.id_column is not None:
        data = replace(data, ids=read_ids(cells.frame, roles.id_column, usable))
    if roles.by:
        data = replace(data, keys=keys_by(roles.by, cells, table.schema, usable))
    if roles.weight:
        name, given, formats = target_cells(cells, roles.weight, lists=False)
        weights = infer_column(name, given, "number", formats)[1].cast(pl.Float64).to_numpy()[usable]
        data = replace(data, weights=checked_weights(weights, f"The weights in {name!r}"), weight_name=name)
    return data


def _unused_ids(frame: Frame, schema: Schema, rows: np.ndarray) -> Iterator[pl.Series]:
    for column in schema.columns:
        if column.type == "ignored" and is_id_of_individuals(column.name) and column.name in frame.names:
            with suppress(CellTypeError):
                ids = read_ids(frame, column.name, rows)
                if ids.dtype != pl.Object:
                    yield ids


def checked_weights(given: Any, name: str) -> np.ndarray:
    """`given` as float64. `name` starts the message if one is no weight."""
    try:
        weights = np.ma.filled(np.ma.asarray(given).astype(np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    unusable = int(np.count_nonzero(~(np.isfinite(weights) & (weights >= 0))))
    require(not unusable, f"{name} must be finite and not negative, unlike {counted(unusable, 'value')}.")
    return weights


def with_some_weight(data: Dataset) -> Dataset:
    require(
        data.weights is None or data.weights.any(), "The weights must contain at least one non-zero number."
    )
    return data


def read_ids(frame: Frame, id_column: str, rows: np.ndarray) -> pl.Series:
    """These rows of the column by which the user has asked a report to name them."""
    name = find_name(id_column, frame.names)
    return frame.column(frame.names.index(name)).gather(rows).alias(name)


def with_own_weights(roles: Roles, frame: Frame, taken: Collection[str]) -> Roles:
    """The roles with the weights that a file declares, unless there are others or the column is `taken`."""
    declared = [name for name in frame.names if frame.notations.get(name, PLAIN).weighs_rows]
    if roles.weight or not declared or declared[0] in taken:
        return roles
    notice(f"The rows are weighted as their file says. To weigh them alike, drop the column {declared[0]!r}.")
    return replace(roles, weight=declared[0])


def feature_types(
    choices: ColumnChoices, columns: Sequence[str], targets: Sequence[str], roles: Roles
) -> dict[str, ColumnType]:
    """The types that the user's choices and roles give to the columns other than the targets."""
    require(len(set(targets)) == len(targets), f"The targets {listed(targets)} name a column twice.")
    require(
        len(columns) > len(targets), f"The data has no column to learn from but the target {listed(targets)}."
    )
    types = {name: kind for name, kind in chosen_types(choices, columns).items() if name not in targets}
    if roles.by:
        by = replace(roles.by, name=find_name(roles.by.name, columns))
        require(by.name not in targets, f"{by} names the target. Split by another column.")
        require(
            by.kind == "time" or types.setdefault(by.name, "ignored") == "ignored",
            f"The column of {by} is not a feature, so it cannot be given a type.",
        )
    if roles.weight:
        weight = find_name(roles.weight, columns)
        require(weight not in targets, f"The weights' column {weight!r} is the target.")
        types.setdefault(weight, "ignored")
    return types


def read_training_cells(
    cells: Cells, targets: Sequence[str | None], choices: ColumnChoices, task: str | None, roles: Roles
) -> Dataset:
    """Type every column of a file.

    `task` is a `Kind`, "binary" or "multiclass", or else found from the target.
    """
    columns = [target_cells(cells, target) for target in targets]
    names = [name for name, _, _ in columns]
    chosen = chosen_types(choices, cells.frame.names)
    roles = with_own_weights(roles, cells.frame, [*names, *chosen])
    types = feature_types(choices, cells.frame.names, names, roles)
    answers = from_cells(
        columns, _kind_of_task(task, {name: chosen.get(name) for name in names}), roles.tag_separator
    )
    require(len(answers.usable), f"No row has a usable target {listed(names)}.")
    time = roles.by.name if roles.by and roles.by.kind == "time" else None
    features = cells.frame.without(names)
    table = infer_table(features, settled_types(roles, features.names) | types, cells.formats, time)
    data = checked_classes(with_some_weight(assemble(table, answers, cells, roles)), task)
    data = replace(data, target_is_typed=any(name in chosen for name in names))
    return without_leaks(data, features, types, roles.settled)


def without_leaks(data: Dataset, frame: Frame, types: Mapping[str, ColumnType], settled: Settled) -> Dataset:
    """The training rows with no column that looks the target up. The rest is as for `with_found_groups`."""
    require_target_apart(data, {*types, *dict(settled.features)})
    return with_found_groups(data, frame, types, settled)


def settled_types(roles: Roles, columns: Sequence[str]) -> dict[str, ColumnType]:
    """The types that a fit that has begun gave to any of these columns."""
    return resolve_types({name: kind for name, kind in roles.settled.features if name in columns}, columns)


def _kind_of_task(task: str | None, target_types: dict[str, ColumnType | None]) -> Kind | None:
    """What the user has said of the task: by naming it, or by giving the target a type."""
    kind: Kind | None = None
    for name, chosen in target_types.items():
        require(chosen not in ("ignored", "text"), f"The target {name!r} cannot be dropped or read as text.")
        if chosen:
            kind = "regression" if chosen == "number" else "classification"
    if task:
        return "regression" if task == "regression" else "classification"
    return kind


def checked_classes(data: Dataset, task: str | None) -> Dataset:
    if data.classes is not None:
        classes = list(dict.fromkeys(data.y.tolist()))
        require(len(classes) > 1, f"{data.name!r} has only one class, {listed(classes)}: nothing to learn.")
        require(
            task != "binary" or len(classes) == 2,
            f"{option('task', task)} needs two classes, not {listed(classes)}.",
        )
    return data


def report_skipped(name: str, rows: int, usable: int, what: str = "row") -> None:
    """Tell of the rows that have no usable target. `what` is the word for a row."""
    require(usable, f"No {what} has a usable target: {name!r} is empty, or holds only gaps, NaN or infinity.")
    if usable < rows:
        warn(f"Skipped {counted(rows - usable, what)} of {rows:,} for having no usable {name!r}.")


@dataclass(frozen=True)
class Expected:
    """What later rows must hold: the columns and the targets of the training data."""

    schema: Schema
    targets: Sequence[str | None]
    target_reader: TargetReader
    keys: SplitKeys | None = None  # their column is read too, if it is there
    weight: str | None = None  # a column
    id_column: str | None = None

    @classmethod
    def like(cls, data: Dataset) -> "Expected":
        reader = TargetReader(data.classification, data.classes, data.tags)
        id_column = None if data.ids is None else data.ids.name
        return cls(data.table.schema, data.target_names, reader, data.keys, data.weight_name, id_column)


@dataclass(frozen=True)
class Counts:
    """What a `Reader` has read. Those of several chunks add up."""

    name: str = ""  # of the target
    rows: int = 0
    usable: int = 0
    new_class_rows: int = 0
    new_classes: tuple[str, ...] = ()
    target_ends: TargetEnds = ()

    def __add__(self, other: "Counts") -> "Counts":
        return Counts(
            self.name or other.name,
            self.rows + other.rows,
            self.usable + other.usable,
            self.new_class_rows + other.new_class_rows,
            tuple(dict.fromkeys(self.new_classes + other.new_classes)),
            added_ends(self.target_ends, other.target_ends),
        )


@dataclass
class Reader:
    """Reads a later file, or each chunk of a stream, as `expected`, and counts what it cannot use."""

    expected: Expected
    training: bool = False  # then a label that is no known class is no usable target
    _targets: TargetReader = field(init=False)

    def __post_init__(self) -> None:
        self._targets = self.expected.target_reader.fresh()

    def read(self, cells: Cells) -> tuple[Dataset, Counts]:
        columns = [target_cells(cells, target) for target in self.expected.targets]
        table = conform_cells(cells, self.expected.schema, without=[name for name, _, _ in columns])
        data, counts = self.label(table, [self._as_in_training(own, cells) for own in columns], cells)
        keys = self.expected.keys
        if keys and keys.found:
            data = replace(data, keys=found_keys(keys.by.name, cells.frame, data.row_ids, data.input_hashes))
        elif keys and keys.by.name in cells.frame.names:
            key_cells = cells.frame.column(cells.frame.names.index(keys.by.name)).gather(data.row_ids)
            data = replace(data, keys=keys.read_alike(key_cells, cells.formats))
        return data, counts

    def _as_in_training(self, target: TargetCells, cells: Cells) -> TargetCells:
        """A target that has value labels: as those if training's classes are words, and else as its codes."""
        name, given, formats = target
        if not (labels := cells.frame.notations.get(name, PLAIN).value_labels):
            return target
        classes = self._targets.classes
        as_codes = classes is None or classes.dtype.kind in "iuf"
        column = Column(name, "category", code_width=int(as_codes), value_labels=labels)
        return name, read_levels(given, column), formats

    def label(
        self, table: Table, columns: Sequence[TargetCells], cells: Cells | None = None
    ) -> tuple[Dataset, Counts]:
        """As `read`, for features that have been read already."""
        targets = self._targets.read(columns)
        if self.training:
            targets = self._targets.only_known(targets)
        weight = self.expected.weight
        if weight == ROW_WEIGHTS and cells and weight not in cells.frame.names:
            weight = None
        data = assemble(table, targets, cells, Roles(weight, id_column=self.expected.id_column))
        new_classes = tuple(self._targets.new_classes) if targets.new_class_rows else ()
        usable, new_rows = len(targets.y), targets.new_class_rows
        return data, Counts(data.name, table.length, usable, new_rows, new_classes, data.target_ends)

    def report(self, counts: Counts, what: str = "row") -> None:
        """Tell of the rows that were skipped, and of classes that training did not have."""
        if (classes := self._targets.classes) is not None:
            report_new_classes(
                counts.name, classes, list(counts.new_classes), counts.new_class_rows, counts.usable
            )
        report_skipped(counts.name, counts.rows, counts.usable, what)


def chosen_types(choices: ColumnChoices, names: Sequence[str]) -> dict[str, ColumnType]:
    types: dict[str, ColumnType] = {}
    for choice in choices:
        for name, kind in resolve_types(dict([choice]), names).items():
            earlier = types.setdefault(name, kind)
            require(earlier == kind, f"Column {name!r} cannot be both {earlier} and {kind}.")
    return types


def conform_cells(cells: Cells, schema: Schema, without: Sequence[str] = ()) -> Table:
    require(schema.kind != "sparse", "This model takes a sparse matrix, so it can be used only from Python.")
    return conform_table(cells.frame.without(without), schema, formats=cells.formats)
