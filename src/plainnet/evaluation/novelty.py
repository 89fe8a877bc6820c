"""Telling when new rows are unlike the training rows, so that their predictions mean little."""

from collections.abc import Iterator

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.categories import CategoryEncoder
from plainnet.model.ensemble import Ensemble
from plainnet.support.errors import warn
from plainnet.support.wording import listed, number
from plainnet.training.profile import scattered

_FEWEST_ROWS, _CHECKED_ROWS = 20, 500  # fewer rows can be unusual by chance, and more only cost time
_SURPRISE = 0.5  # a share of the rows, over that in training
# In training ranges. Later dates are normal, but a trend in them is not followed far.
_FAR = {"number": 1.0, "date": 0.15}


def _new_levels(model: Ensemble, table: Table) -> Iterator[tuple[str, list[str]]]:
    """Each category column, with its cells that hold a level that training did not have."""
    for encoder in model.leader.plan.of_type(CategoryEncoder):
        for name, levels in zip(encoder.columns, encoder.levels, strict=True):
            yield name, [cell for cell in table.column(name) if cell is not None and not levels.knows(cell)]


def warn_of_unknown_levels(model: Ensemble, table: Table) -> None:
    """A warning for each column, which names its levels that training did not have."""
    for name, new in _new_levels(model, table):
        if new:
            warn(f"Column {name!r} has {listed(list(dict.fromkeys(new)))}, which training did not have.")


def warn_if_unlike_training(model: Ensemble, table: Table) -> None:
    """One warning for the columns that are mostly empty, new or far out of range."""
    if table.length < _FEWEST_ROWS or (summaries := model.record.columns) is None:
        return
    table, faults = scattered(table, _CHECKED_ROWS), []
    new_levels = dict(_new_levels(model, table))
    for column, gaps, lowest, highest, rare in zip(table.schema.used, *vars(summaries).values(), strict=True):
        cells, new = table.column(column.name), new_levels.get(column.name, [])
        numeric = isinstance(cells, np.ndarray)
        missing = np.isnan(cells).mean() if numeric else list(cells).count(None) / table.length
        if missing > gaps + _SURPRISE:
            faults.append(f"{column.name!r} is mostly empty")
        elif len(new) / table.length > min(1, 2 * rare) + _SURPRISE:
            faults.append(
                f"{column.name!r} mostly has new levels, such as {listed(list(dict.fromkeys(new))[:3])}"
            )
        elif numeric and _far_share(cells, lowest, highest, _FAR[column.type]) > _SURPRISE:
            span = f" of {number(lowest)} to {number(highest)}" * (column.type == "number")
            faults.append(f"{column.name!r} is mostly far outside its range{span}")
    if faults:
        more = f"; and so are {len(faults) - 5} more columns" * (len(faults) > 5)
        warn(
            "These rows are unlike the training rows, so their predictions may be poor: "
            f"{'; '.join(faults[:5])}{more}."
        )


def _far_share(values: np.ndarray, lowest: float, highest: float, ranges: float) -> float:
    margin = ranges * (float(highest) - float(lowest))  # a constant column has no effect, so is never far
    return float(((values < lowest - margin) | (values > highest + margin)).mean()) if margin > 0 else 0.0
