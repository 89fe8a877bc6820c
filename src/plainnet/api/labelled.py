"""A file or an image folder as rows and their targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from plainnet.api.split_keys import SplitKeys, read_keys
from plainnet.columns.inference import Formats, with_shown_decimal
from plainnet.columns.inputs import conform_table, infer_table
from plainnet.columns.schema import ColumnType, Schema
from plainnet.columns.table import Table
from plainnet.columns.targets import Kind, match_classes, read_target
from plainnet.datasets.reading import Cells, read_cells
from plainnet.io.frames import Frame
from plainnet.io.images.reading import is_image_source, read_images
from plainnet.io.names import find_name
from plainnet.io.options import ColumnChoices, ReadOptions, SplitBy
from plainnet.model.target import Target
from plainnet.support.errors import InputError, require, warn
from plainnet.support.wording import counted, listed


@dataclass(frozen=True)
class Labelled:
    rows: Table
    y: np.ndarray  # (rows,), or (rows, targets)
    task: Kind
    target: str  # the column's name
    keys: SplitKeys | None = None

    def take(self, rows: np.ndarray) -> "Labelled":
        return replace(
            self, rows=self.rows.take(rows), y=self.y[rows], keys=self.keys and self.keys.take(rows)
        )

    def classes(self) -> np.ndarray | None:
        return None if self.task == "regression" else np.array(sorted(set(self.y.tolist())), self.y.dtype)

    def joined(self, other: "Labelled") -> "Labelled":
        """These rows and then those of `other`, which has the same schema."""
        numbered, words = (any(isinstance(label, str) == kind for label in other.y) for kind in (False, True))
        require(
            not (numbered and words),
            f"The two files cannot be trained on together: the second has new classes of {self.target!r}.",
        )
        rows = self.rows.followed_by(other.rows)
        keys = self.keys
        if keys is not None:
            if other.keys is None:
                raise InputError(f"To train on both files, {keys.by} needs that column in the second too.")
            keys = keys.joined(other.keys)
        return replace(self, rows=rows, y=np.concatenate([self.y, other.y]), keys=keys)

    @property
    def column_types(self) -> dict[str, str]:
        return {column.name: column.type for column in self.rows.schema.used}

    def frame(self) -> pl.DataFrame:
        """The used columns, typed. It goes with `column_types`."""
        schema, table = self.rows.schema, self.rows
        columns: dict[str, pl.Series] = {}
        for name, values in zip(schema.names("number"), table.numbers, strict=True):
            columns[name] = pl.Series(values, nan_to_null=True)
        for name, seconds in zip(schema.names("date"), table.dates, strict=True):
            columns[name] = pl.Series(seconds * 1e6, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))
        names = schema.names("category") + schema.names("text")
        for name, cells in zip(names, [*table.categories, *table.texts], strict=True):
            columns[name] = pl.Series(cells, dtype=pl.String)
        return pl.DataFrame({column.name: columns[column.name] for column in schema.used})


def load_labelled(
    path: Path,
    target: str | None,
    reading: ReadOptions,
    choices: ColumnChoices,
    task: str | None = None,
    by: SplitBy | None = None,
) -> Labelled:
    """Training data, with each column typed. `task` may also be "binary" or "multiclass"."""
    if is_image_source(path):
        require(task != "regression", "Images are sorted into classes, so --task regression does not apply.")
        require(choices == ColumnChoices(), "Images have no columns to drop or to type.")
        require(by is None, f"Images have no columns, so {by} does not apply.")
        found = read_images(path)
        labelled = Labelled(infer_table(found.images), found.require_labels(), "classification", "label")
    else:
        labelled = label_table(read_cells(path, reading), target, choices, task, by)
    return check_classes(labelled, task)


def check_classes(labelled: Labelled, task: str | None) -> Labelled:
    if labelled.task == "classification":
        classes = list(dict.fromkeys(labelled.y.tolist()))
        require(
            len(classes) > 1, f"{labelled.target!r} has only one class, {listed(classes)}: nothing to learn."
        )
        require(
            task != "binary" or len(classes) == 2, f"--task binary needs two classes, not {listed(classes)}."
        )
    return labelled


def load_for_scoring(
    path: Path,
    target: str | None,
    reading: ReadOptions,
    schema: Schema,
    classes: np.ndarray | None,
    keys: SplitKeys | None = None,
) -> Labelled:
    """Labelled data, read as the training data was. Without `classes`, the target is an amount.

    The column of the training data's `keys` is read too, if it is there.
    """
    key_cells = None
    if schema.kind == "images":
        found = read_images(require_images(path), schema.image_shape)
        name, given, formats = "label", pl.Series(found.require_labels().tolist()), Formats()
        rows = Table(schema, len(found.images), images=found.images)
    else:
        cells = read_table_cells(path, reading)
        name, given, formats = target_cells(cells, target)
        rows = conform_cells(cells, schema, without=[name])
        if keys is not None and keys.by.name in cells.frame.names:
            key_cells = cells.frame.column(cells.frame.names.index(keys.by.name))
    if classes is None:
        values = read_target(name, given, formats, "regression")[1]
        usable = _usable_rows(name, values)
        labelled = Labelled(rows.take(usable), values.gather(usable).to_numpy(), "regression", name)
    else:
        positions, new = match_classes(name, given, classes)
        usable = _usable_rows(name, positions)
        labels = np.array([*classes.tolist(), *new], dtype=object) if new else classes
        labelled = Labelled(
            rows.take(usable), labels[positions.gather(usable).to_numpy()], "classification", name
        )
    if keys is None or key_cells is None:
        return labelled
    return replace(labelled, keys=keys.read_alike(key_cells.gather(usable), cells.formats))


def load_for_model(path: Path, targets: Sequence[str], reading: ReadOptions, estimator: Any) -> Labelled:
    """Labelled data for a fitted estimator. `targets` default to the names that it was trained with."""
    schema, fitted = estimator.model_.plan.schema, estimator.model_.target
    names = target_names(targets, fitted)
    if len(names) == 1:
        classes = None if fitted.task == "regression" else estimator.classes_
        return load_for_scoring(path, names[0], reading, schema, classes)
    cells = read_table_cells(path, reading)
    found = [target_cells(cells, name) for name in names]
    y = np.column_stack([read_target(*target, "regression")[1].to_numpy() for target in found])
    label = ", ".join(name for name, _, _ in found)
    usable = _usable_rows(label, pl.Series(y.sum(axis=1), nan_to_null=True))
    task: Kind = "regression" if fitted.task == "regression" else "classification"
    require(task == "regression" or np.isin(y[usable], (0, 1)).all(), f"{label} must each hold 0 or 1.")
    rows = conform_cells(cells, schema, without=[name for name, _, _ in found])
    return Labelled(rows, y, task, label).take(usable)


def target_names(given: Sequence[str], fitted: Target) -> list[str | None]:
    names: list[str | None] = list(given or fitted.names)
    if fitted.width == 1:
        require(len(names) <= 1, "This model has one target, so give --target once.")
        return names or [None]
    require(len(names) == fitted.width, f"This model has {fitted.width} targets. Name each with --target.")
    return names


def read_table_cells(path: Path, reading: ReadOptions) -> Cells:
    require(
        not is_image_source(path), f"{path} is a folder or an image, but the model was trained on a table."
    )
    return read_cells(path, reading)


def conform_cells(cells: Cells, schema: Schema, without: Sequence[str] = ()) -> Table:
    require(schema.kind != "sparse", "This model takes a sparse matrix, so it can be used only from Python.")
    return conform_table(_select(cells.frame, without), schema, formats=cells.formats)


def chosen_types(choices: ColumnChoices, names: list[str]) -> dict[str, ColumnType]:
    flags: dict[ColumnType, tuple[str, ...]] = {
        "ignored": choices.drop,
        "category": choices.categorical,
        "number": choices.numeric,
        "text": choices.text,
    }
    types: dict[str, ColumnType] = {}
    for kind, wanted in flags.items():
        for name in (find_name(given, names) for given in wanted):
            earlier = types.setdefault(name, kind)
            require(earlier == kind, f"Column {name!r} cannot be both {earlier} and {kind}.")
    return types


def require_images(path: Path) -> Path:
    require(
        not path.exists() or is_image_source(path), f"The model was trained on images, and {path} holds none."
    )
    return path


def label_table(
    cells: Cells,
    target: str | None,
    choices: ColumnChoices,
    task: str | None,
    by: SplitBy | None = None,
    count_skipped: bool = True,
) -> Labelled:
    name, given, formats = target_cells(cells, target)
    types = chosen_types(choices, cells.frame.names)
    chosen = types.pop(name, None)
    require(chosen not in ("ignored", "text"), f"The target {name!r} cannot be dropped or read as text.")
    require(len(cells.frame.names) > 1, f"The data has no column to learn from but the target {name!r}.")
    if by is not None:
        by = replace(by, name=find_name(by.name, cells.frame.names))
        require(by.name != name, f"{by} names the target. Split by another column.")
        require(
            by.kind == "time" or types.setdefault(by.name, "ignored") == "ignored",
            f"The column of {by} is not a feature, so it cannot be given a type.",
        )
    kind: Kind | None = None
    if task or chosen:
        kind = "regression" if task == "regression" or (not task and chosen == "number") else "classification"
    kind, values = read_target(name, given, formats, kind)
    usable = _usable_rows(name, values, count_skipped)
    rows = infer_table(_select(cells.frame, [name]), types, formats)
    y = values.gather(usable).to_numpy()
    keys = None
    if by is not None:
        known = next(column for column in rows.schema.columns if column.name == by.name)
        keys = read_keys(
            by, cells.frame.column(cells.frame.names.index(by.name)).gather(usable), formats, known
        )
    return Labelled(rows if len(usable) == len(rows) else rows.take(usable), y, kind, name, keys)


def target_cells(cells: Cells, target: str | None) -> tuple[str, pl.Series, Formats]:
    frame = cells.frame
    if target is None:
        raise InputError(f"Name the column to predict with --target. The data has {listed(frame.names, 20)}.")
    name = find_name(target, frame.names)
    require(frame.length, "The data has column names but no rows.")
    given = frame.column(frame.names.index(name))
    if not cells.all_text:
        return name, given, cells.formats
    columns = {other: frame.column(position) for position, other in enumerate(frame.names)}
    return name, given, with_shown_decimal(cells.formats, columns)


def _select(frame: Frame, without: Sequence[str]) -> Frame:
    kept = [position for position, name in enumerate(frame.names) if name not in without]
    return Frame(
        [frame.names[at] for at in kept], frame.length, lambda position: frame.column(kept[position])
    )


def _usable_rows(name: str, values: pl.Series, count_skipped: bool = True) -> np.ndarray:
    usable = values.is_not_null().arg_true().to_numpy()
    if count_skipped or not len(usable):
        report_skipped(name, len(values), len(usable))
    return usable


def report_skipped(name: str, rows: int, usable: int, what: str = "row") -> None:
    require(usable, f"No {what} has a value for the target {name!r}.")
    if usable < rows:
        warn(f"{counted(rows - usable, what)} of {rows:,} skipped for having no usable {name!r}.")
