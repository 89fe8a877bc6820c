"""A target that is still among the features, as it stands or in other words. Its scores would be perfect."""

from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import polars as pl

from plainnet.columns.table import Strings
from plainnet.datasets.dataset import Dataset
from plainnet.io.names import plain
from plainnet.support.errors import InputError
from plainnet.support.wording import either, option, typed_as

_FEWEST_ROWS = 20  # among fewer, chance explains too much
_FEWEST_OFF_THE_USUAL = 10  # rows outside the commonest class, likewise
_FIRST_ROWS = 200  # which clear most columns


def require_target_apart(data: Dataset, typed: Collection[str]) -> None:
    """Refuse rows whose target is still a feature, unless that column is among those that the user `typed`.

    A column of the target's name counts if the target is made from it alone. Any other must be a copy of the
    target, or a numbering of its classes: y = 2x is a law that a model may well be asked to find.
    """
    schema = data.table.schema
    if data.tags or schema.kind != "frame":
        return
    features = [name for name in schema.names("number") + schema.names("category") if name not in typed]
    is_alone = len(schema.used) == 1  # a lone column is meant to be leant on
    targets = data.y.reshape(data.rows, -1).T
    names = data.target_names if len(data.target_names) == len(targets) else [None] * len(targets)
    for target_name, y in zip(names, targets, strict=True):
        for name in features:
            if target_name is not None and plain(name) == plain(target_name):
                is_copy = _equals(data, name, y) if is_alone else _gives_away(data, name, y)
            else:
                can_tell = data.rows >= _FEWEST_ROWS and not is_alone
                is_copy = can_tell and (_equals(data, name, y) or _numbers_the_classes(data, name))
            if is_copy:
                raise _refusal(name, is_number=name in schema.names("number"))


def _refusal(name: str, is_number: bool) -> InputError:
    dropping = either("Drop the column, or pass its name as y", f"Leave it out with {option('drop', name)}")
    keeping = typed_as(name, "number" if is_number else "category")
    return InputError(
        f"The target is still {either('in X', 'among the features')}, as the column {name!r}, or is made "
        f"from that alone. {dropping}. If it will be known when you predict, pass {keeping}."
    )


def _numbers_the_classes(data: Dataset, name: str) -> bool:
    """Whether the column's values and the classes pair off, and those on one side are counted off.

    A label encoder leaves such a column. Other pairs, as of animals and their legs, may be a rule to learn.
    """
    if data.classes is None or data.class_numbers is None:
        return False
    cells = data.table.column(name)
    is_number = isinstance(cells, np.ndarray)
    if not is_number and isinstance(data.classes.tolist()[0], str):
        return False
    if not _pair_off(cells[:_FIRST_ROWS], data.class_numbers[:_FIRST_ROWS]):
        return False
    pairs = _paired(cells, data.class_numbers)
    if not _pair_off(*pairs.unique().get_columns()):
        return False
    counts = pairs["y"].unique_counts().to_numpy()
    are_enough = 2 * pairs.height > data.rows >= 2 * len(counts)
    is_numbering = _are_counted_off(np.asarray(cells) if is_number else data.classes)
    return bool(are_enough and is_numbering and pairs.height - counts.max() >= _FEWEST_OFF_THE_USUAL)


def _are_counted_off(values: np.ndarray) -> bool:
    """Whether these are numbers that run from 0 or 1 with none left out, or are -1 and 1."""
    numbers = sorted({value for value in values.tolist() if not isinstance(value, str) and value == value})
    count = len(numbers)
    return count > 0 and numbers in ([*range(count)], [*range(1, count + 1)], [-1, 1])


def _pair_off(cells: Iterable[Any], classes: Iterable[int]) -> bool:
    """Whether each value of the cells has one class, and each class one value. Gaps do not count."""
    pairs = {
        (cell, label) for cell, label in zip(cells, classes, strict=True) if cell is not None and cell == cell
    }
    return len(pairs) == len({cell for cell, _ in pairs}) == len({label for _, label in pairs})


def _paired(cells: Strings | np.ndarray, y: np.ndarray | pl.Series) -> pl.DataFrame:
    """The rows that have both a `cell` and a `y`."""
    is_number = isinstance(cells, np.ndarray)
    column = pl.Series(cells, nan_to_null=True) if is_number else pl.Series(cells, dtype=pl.String)
    return pl.DataFrame({"cell": column, "y": y}).drop_nulls()


def _equals(data: Dataset, name: str, y: np.ndarray) -> bool:
    """Whether the column has the target's values, and those are not all the same."""
    cells = data.table.column(name)
    if not isinstance(cells, np.ndarray):
        pairs = zip(cells, y, strict=True)  # which stops at the first difference
        same = all(str(cell).casefold() == str(label).strip().casefold() for cell, label in pairs)
    else:
        same = y.dtype.kind in "biuf" and cells[0] == y[0] and np.array_equal(cells, y, equal_nan=True)
    return bool(same and (y != y[0]).any())


def _gives_away(data: Dataset, name: str, y: np.ndarray) -> bool:
    """Whether the target is the column, or is made from it alone, as its logarithm or a relabelling is."""
    if _equals(data, name, y):
        return True
    cells = data.table.column(name)
    is_number = isinstance(cells, np.ndarray)
    rows = _paired(cells, pl.Series(y.tolist(), strict=False).rank("dense").cast(pl.Int64))
    pairs = rows.unique().sort("cell")
    if rows.height < _FEWEST_ROWS or pairs["y"].n_unique() < 2 or pairs["cell"].is_duplicated().any():
        return False
    if 2 * pairs.height <= rows.height:  # its values repeat, each time with the same target
        return True
    steps = np.diff(pairs["y"].to_numpy())
    if data.classification:  # each class is one stretch of its values
        return is_number and int(np.count_nonzero(steps)) < pairs["y"].n_unique()
    return is_number and bool((steps >= 0).all() or (steps <= 0).all())
