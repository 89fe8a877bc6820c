"""What an evaluation says of single rows: the prediction for each, and those whose labels look wrong."""

from typing import Any

import numpy as np
import polars as pl

from plainnet.evaluation.metrics import Answers
from plainnet.model.target import Target

_FAR_OFF = 3  # times the usual error
_MEDIAN_DEVIATE = 0.6745  # the median size of a standard normal error


def prediction_frame(answers: Answers, labels: np.ndarray) -> pl.DataFrame:
    """`actual`, and then the columns of `plainnet predict`. `labels` is y as the user gave it."""
    target = answers.target
    names = target.names or range(target.width)
    values = {"actual": _actual(answers, labels), "prediction": _decided(answers)}
    columns: dict[str, Any] = {}
    for prefix, cells in values.items():
        if target.width == 1 or target.tags:
            columns[prefix] = _cells(target, cells)
        else:
            columns |= {f"{prefix}_{name}": part for name, part in zip(names, cells.T, strict=True)}
    if not target.is_regression:
        outputs = zip(target.labels if target.one_class_a_row else names, answers.predicted.T, strict=True)
        columns |= {f"probability_{name}": chances for name, chances in outputs}
    if answers.bounds is not None:
        columns |= {"lower": answers.bounds[:, 0], "upper": answers.bounds[:, 1]}
    return pl.DataFrame(columns, nan_to_null=True)


def mistakes(answers: Answers) -> np.ndarray:
    """The rows' numbers, from the largest loss down. With one class a row, only those answered wrongly."""
    worst = np.argsort(-answers.losses, kind="stable")
    if answers.target.one_class_a_row:
        return worst[answers.decisions[worst] != answers.truth[worst]]
    return worst


def suspect_frame(answers: Answers, labels: np.ndarray, row_numbers: np.ndarray) -> pl.DataFrame:
    """The rows whose label the model contradicts, most suspect first.

    A class's `score` is the probability that it is not the row's. A number's is its error over the usual one.
    """
    target = answers.target
    if target.is_regression:
        scores, likely = _error_ratios(answers), answers.predicted
        is_suspect = scores > _FAR_OFF
    else:
        scores = 1 - target.chances(answers.truth, answers.predicted).min(axis=1)
        likely = answers.predicted.argmax(axis=1) if target.one_class_a_row else answers.predicted > 0.5
        is_suspect = likely != answers.truth if target.one_class_a_row else scores > 0.5
    rows = np.flatnonzero(is_suspect)
    rows = rows[np.argsort(-scores[rows], kind="stable")]
    likely = target.classes[likely[rows]] if target.one_class_a_row else likely[rows]
    return pl.DataFrame(
        {
            "row": row_numbers[rows],
            "label": _cells(target, _actual(answers, labels)[rows]),
            "likely": _cells(target, likely),
            "score": scores[rows],
        }
    )


def _error_ratios(answers: Answers) -> np.ndarray:
    """(rows,): the largest among the targets. Where a row's interval is wider, so is its usual error."""
    errors = np.abs(answers.truth - answers.predicted)
    if answers.bounds is not None and (widths := np.diff(answers.bounds)).all():
        errors = errors / widths
    known = np.ma.masked_invalid(errors)
    usual = np.ma.median(known, axis=0) / _MEDIAN_DEVIATE
    usual = np.ma.where(usual > 0, usual, known.mean(axis=0))  # most predictions may be exact
    return np.ma.filled((known / usual).max(axis=1), 0.0)


def _actual(answers: Answers, labels: np.ndarray) -> np.ndarray:
    """A class that the model never saw has only the user's label."""
    return labels if answers.target.one_class_a_row else answers.truth


def _decided(answers: Answers) -> np.ndarray:
    target, said = answers.target, answers.decisions
    if target.one_class_a_row:
        return target.classes[said]
    return said if target.is_regression else said.astype(np.int64)


def _cells(target: Target, values: np.ndarray) -> pl.Series:
    """One cell a row: a class, a number, the tags, or an array of several targets' values."""
    if target.tags:
        return target.tags.cells(target.tags.lists(values > 0.5).tolist())
    if target.width > 1:
        return pl.Series(values.astype(np.float64))
    if values.dtype != object:
        return pl.Series(values.ravel())
    # A new class is a string, even beside numbers.
    return pl.Series(values.tolist(), strict=False) if len(values) else pl.Series(target.labels).clear()
