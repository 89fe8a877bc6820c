"""Targets that would mislead: one that is still among the features, or that holds a code for a gap."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from plainnet.datasets.dataset import Dataset
from plainnet.io.names import plain
from plainnet.support.errors import InputError
from plainnet.support.wording import option

Range = tuple[float, float]

_FEWEST_ROWS = 20  # among fewer, chance explains too much

# Nines as surveys and instruments write them, such as 99, 9998 and 999.9, and the limits of integer types.
_CODE = re.compile(r"9+[789](\.9+)?|8{4,}|7{4,}|3276[78]|65535|214748364[78]|4294967295")
_FILL = re.compile(r"1\.00e\+(20|30|36)|9\.97e\+36|3\.40e\+38")  # as netCDF and rasters fill gaps
_SMALL_CODES = (-1, -9)  # which are as often real
_FEWEST_AMOUNTS = 3  # distinct, beside a code
_FEWEST_BESIDE_A_SMALL_CODE, _FEWEST_SMALL_CODES = 10, 3  # distinct amounts, and rows
_FAR = 3  # a code lies this many times the other values' range away from them
_LEAST_PLAIN_CODE = 999  # a 99 may well be real among a few rows, or be the class "other"


def require_target_apart(data: Dataset, typed: Collection[str]) -> None:
    """Refuse rows whose target is still a feature, unless that column is among those that the user `typed`.

    It is the column of the target's name, as it stands or recoded. If y has no name, it is an exact copy.
    """
    schema = data.table.schema
    features = [
        column.name
        for column in schema.used
        if column.type in ("number", "category") and column.name not in typed
    ]
    if data.tags:
        return
    targets = data.y.reshape(data.rows, -1).T
    for position, y in enumerate(targets):
        if len(data.target_names) == len(targets):
            name = plain(data.target_names[position])
            gives_away = _gives_away if len(schema.used) > 1 else _equals  # a lone column is to be leant on
            copies = [own for own in features if plain(own) == name and gives_away(data, own, y)]
        elif data.rows >= _FEWEST_ROWS and len(schema.used) > 1:  # a lone column is meant to be leant on
            copies = [own for own in features if _equals(data, own, y)]
        else:
            copies = []
        if copies:
            raise InputError(
                f"The target is still in X, as the column {copies[0]!r}, or is made from that alone. Drop "
                "the column, or pass its name as y. If it is a feature, give it a type in column_types, or "
                "give y another name."
            )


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
    rows = pl.DataFrame(
        {
            "cell": pl.Series(cells, nan_to_null=True) if is_number else pl.Series(cells, dtype=pl.String),
            "y": pl.Series(y.tolist(), strict=False).rank("dense").cast(pl.Int64),
        }
    ).drop_nulls()
    pairs = rows.unique().sort("cell")
    if rows.height < _FEWEST_ROWS or pairs["y"].n_unique() < 2 or pairs["cell"].is_duplicated().any():
        return False
    if 2 * pairs.height <= rows.height:  # its values repeat, each time with the same target
        return True
    steps = np.diff(pairs["y"].to_numpy())
    if data.classification:  # each class is one stretch of its values
        return is_number and int(np.count_nonzero(steps)) < pairs["y"].n_unique()
    return is_number and bool((steps >= 0).all() or (steps <= 0).all())


def require_no_missing_codes(
    loss: str | None, training: Dataset | None, scored: Dataset | None = None, usual: Range | None = None
) -> None:
    """Refuse a target with a value, such as -9999, that looks like a code for "missing".

    Naming a `loss` says that the values are real. Of `scored` rows, only those in memory are looked at.
    A value in the range that is `usual` for a fitted model is no code, however few rows are near it.
    """
    parts = [data for data in (training, scored) if data is not None]
    if loss is not None or (parts[0].classification and parts[0].y.ndim == 2):
        return
    if parts[0].classification:
        if training is not None:
            _require_no_code_among_classes(training)
        return
    targets = [data.y.reshape(len(data.y), -1) for data in parts if len(data.y)]
    if training is not None and training.stream:  # whose sample may lack a rare code
        targets += [training.census.lowest[None], training.census.highest[None]]
    if targets:
        require_no_code_among_amounts(parts[0].name, np.concatenate(targets), usual)


def require_no_code_among_amounts(name: str, amounts: np.ndarray, usual: Range | None = None) -> None:
    """As `require_no_missing_codes`, for the (rows, targets) values of the target `name`."""
    for values in amounts.T:
        code = _missing_code(values[~np.isnan(values)])
        if code is not None and not (usual and usual[0] <= code <= usual[1]):
            raise InputError(
                f'The target {name!r} holds {code:.10g}, which looks like a code for "missing". '
                "Make those cells gaps, and their rows are skipped. If the value is real, say so by naming "
                f"the loss in training, as in {option('loss', 'squared_error')}."
            )


def _require_no_code_among_classes(data: Dataset) -> None:
    labels = list(data.census.class_weights)
    if not all(isinstance(label, int | float) for label in labels):
        return
    code = _missing_code(np.array(labels, np.float64), fewest_others=2)
    if code is not None and not 0 < code < _LEAST_PLAIN_CODE:
        raise InputError(
            f'The target {data.name!r} holds {code:.10g}, which looks like a code for "missing". Make those '
            "cells gaps, and their rows are skipped. If it is a class, give the classes names."
        )


def _missing_code(values: np.ndarray, fewest_others: int = _FEWEST_AMOUNTS) -> float | None:
    """The lowest or highest of these numbers, if it is written as a code and stands apart."""
    ends = [float(values.min()), float(values.max())] if len(values) else []
    for code in ends:
        if not (_is_written_as_a_code(code) or code in _SMALL_CODES):
            continue
        others = _without_outer_codes(np.unique(values[values != code]))
        if len(others) < fewest_others or (0 < code <= _LEAST_PLAIN_CODE and len(values) < _FEWEST_ROWS):
            continue
        distance = np.abs(others - code).min()
        if code in _SMALL_CODES:
            is_usual = (
                len(others) >= _FEWEST_BESIDE_A_SMALL_CODE and (values == code).sum() >= _FEWEST_SMALL_CODES
            )
            stands_apart = is_usual and others[0] >= 0 and distance > _FAR * np.median(np.diff(others))
        else:
            stands_apart = distance > _FAR * np.ptp(others) or code < 0 <= others[0]
        if stands_apart:
            return code
    return None


def _without_outer_codes(distinct: np.ndarray) -> np.ndarray:
    """Increasing values, less any codes at either end: a survey may have several, such as 998 and 999."""
    while len(distinct) and _is_written_as_a_code(distinct[0]):
        distinct = distinct[1:]
    while len(distinct) and _is_written_as_a_code(distinct[-1]):
        distinct = distinct[:-1]
    return distinct


def _is_written_as_a_code(value: float) -> bool:
    return bool(_CODE.fullmatch(f"{abs(value):.12g}") or _FILL.fullmatch(f"{abs(value):.2e}"))
