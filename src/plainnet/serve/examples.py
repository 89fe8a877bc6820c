"""A typical row, and each category's choices, to start a caller off. None of it points to one person."""

from contextlib import suppress
from typing import Any

import numpy as np

from plainnet.columns.dates import ISO, read_date
from plainnet.columns.schema import Column
from plainnet.columns.units import MULTIPLES
from plainnet.columns.unreadable import Unreadable
from plainnet.evaluation.drift_effects import cuts_of
from plainnet.evaluation.mixing import neutral_rows
from plainnet.io.names import looks_like_id, looks_personal, names_a_deal, names_a_kind, names_an_individual
from plainnet.io.notation import CLOCK_UNITS
from plainnet.model.ensemble import Ensemble
from plainnet.training.profile import levels_of

# An example is a level that at least this share of the rows have, and this many.
_COMMON_SHARE, _COMMON_ROWS = 0.01, 10
_FEW_LEVELS = 20  # so few are no people, whatever the column is called: "student" may be yes or no


def _holds_individuals(model: Ensemble, column: Column) -> bool:
    """Whether each value stands for one person, account or the like."""
    if not (names_an_individual(column.name) or looks_personal(column.name)):
        return False
    if column.type == "category":
        return len(levels_of(model)[column.name].levels) > _FEW_LEVELS
    return column.extent == "whole" and not names_a_deal(column.name)


def _is_an_id(model: Ensemble, column: Column) -> bool:
    return _holds_individuals(model, column) or (looks_like_id(column.name) and not names_a_kind(column.name))


def choices_of(model: Ensemble) -> dict[str, list[str]]:
    """Each category's levels in order, but for the rare ones. A column of individuals offers none."""
    levels = levels_of(model)
    return {
        column.name: []
        if _holds_individuals(model, column)
        else sorted(levels[column.name].readable, key=_in_reading_order)
        for column in model.schema.used
        if column.type == "category"
    }


def _in_reading_order(level: str) -> tuple[int, str]:
    """Codes by their size, so that 2 precedes 10, and then words."""
    return (len(level) if level.isdecimal() else 10**9, level.casefold())


def example_cells(model: Ensemble) -> dict[str, Any]:
    """For each column that the model uses: a cell as JSON holds it, or None."""
    typical, examples = neutral_rows(model), dict[str, Any]()
    for at, column in enumerate(model.schema.used):
        if column.type in ("text", "image") or (column.type != "date" and _is_an_id(model, column)):
            examples[column.name] = None
        elif column.type == "category":
            examples[column.name] = _commonest_level(model, at)
        elif np.isnan(value := float(typical.column(column.name)[0])):
            examples[column.name] = None
        elif column.type == "date":
            examples[column.name] = _example_date(value, column)
        else:
            is_whole = column.extent in ("binary", "whole") or abs(value) >= 1000
            examples[column.name] = float(round(value) if is_whole else f"{value:.4g}")
    return examples


def _commonest_level(model: Ensemble, at: int) -> str | None:
    """That of the column in this place, if it is known to be common."""
    if (trained := model.record.distributions) is None or not len(codes := cuts_of(trained, at)):
        return None
    counts = trained.counts[at, 1 : 2 * len(codes) : 2]
    if counts.max() < max(_COMMON_ROWS, _COMMON_SHARE * trained.rows):
        return None
    return levels_of(model)[model.schema.used[at].name].labels[int(codes[counts.argmax()]) - 1]


def _example_date(seconds: float, column: Column) -> str:
    """In the column's own format, if that can be written and read back, and else in ISO's."""
    day = np.datetime64(int(seconds), "s").item().date()
    with suppress(Unreadable, ValueError):
        read_date(written := day.strftime(column.date_format or ISO), column)
        return written
    return f"{day}T00:00:00Z"


def as_typed(example: Any, column: Column) -> str:
    """The example as the column's own cells were written, so that an edit of it is read as it is meant."""
    if not isinstance(example, float):
        return example or ""
    if column.unit in CLOCK_UNITS and example >= 0:
        minutes, seconds = divmod(round(example), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    value, unit = (100 * example, "%") if column.shares else (example, column.unit)
    digits = f"{value:.12g}".replace(".", column.decimal)
    return digits + unit if column.shares or unit in MULTIPLES else digits
