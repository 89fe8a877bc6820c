"""What a model keeps of its training rows: a summary of each column.

A column's values fall into cells. For numbers and dates, the cuts are rounded quantiles. The cells are
below the first cut, at it, between it and the next, and so on. For a category, the cuts are the codes of its
commonest levels, and its last cell is for levels that the model does not know. A text counts as its length,
an image as its brightness, and a sparse row as its number of entries.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from plainnet.columns.schema import Schema
from plainnet.columns.table import Table
from plainnet.encoders.base import FEWEST_ROWS_TO_NAME
from plainnet.encoders.blur import rests_on_few, round_numbers_around, rounded_if_rare, rounded_moments
from plainnet.encoders.categories import CategoryEncoder, Levels
from plainnet.encoders.numbers import NumberEncoder
from plainnet.encoders.photos import thumbnails
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.model.record import ColumnSummaries, Distributions, LinearStatistics, PredictionSummary

CUTS = 33
CELLS = 2 * CUTS + 1
_MOST_COLUMNS, _MOST_ROWS, _MOST_CELLS, _PREDICTED_ROWS = 2_000, 20_000, 1_000_000, 1_000


def scattered(table: Table, count: int) -> Table:
    if table.length <= count:
        return table
    return table.take(np.sort(np.random.default_rng(0).choice(table.length, count, replace=False)))


def measured_columns(schema: Schema) -> list[tuple[str, str]]:
    """Each one's name and type."""
    return [(column.name, column.type) for column in schema.used] or [
        ("image", "image") if schema.image_shape else ("X", "sparse")
    ]


def levels_of(model: Ensemble) -> dict[str, Levels]:
    encoders = model.leader.plan.of_type(CategoryEncoder)
    return {
        name: levels
        for encoder in encoders
        for name, levels in zip(encoder.columns, encoder.levels, strict=True)
    }


def measures(model: Ensemble, table: Table) -> Iterator[np.ndarray]:
    """For each of `measured_columns`, a float64 for each row that is no gap. A level's is its code."""
    levels = levels_of(model)
    for name, kind in measured_columns(table.schema):
        if table.images is not None:
            yield table.images.reshape(table.length, -1).mean(axis=1)
        elif table.sparse is not None:
            yield np.diff(table.sparse.indptr).astype(np.float64)
        elif kind == "image":
            photos = list(filter(None, table.column(name)))
            yield thumbnails(photos, (8, 8, 1), model.plans, name).mean(axis=(1, 2, 3))
        elif isinstance(cells := table.column(name), np.ndarray):
            yield cells[~np.isnan(cells)].astype(np.float64)
        else:
            known = (
                [cell for cell in cells if cell is not None]
                if isinstance(cells, list)
                else cells.drop_nulls()
            )
            yield np.array(
                levels[name].encode(known) if kind == "category" else list(map(len, known)), np.float64
            )


def count_cells(values: np.ndarray, cuts: np.ndarray, kind: str) -> np.ndarray:
    """(CELLS,). Values are compared as float32, so that it does not matter which precision they came in."""
    with np.errstate(over="ignore"):
        cuts, values = cuts[~np.isnan(cuts)], np.sort(values.astype(np.float32))
    edges = np.column_stack([np.searchsorted(values, cuts, side) for side in ("left", "right")])
    counts = np.zeros(CELLS, np.int64)
    counts[: 2 * len(cuts) + 1] = np.diff(edges.ravel(), prepend=0, append=len(values))
    if kind == "category":  # the first cell has all the rarer levels
        counts[0], counts[2::2] = counts[::2].sum() - (unknown := np.count_nonzero(values == 0)), 0
        counts[-1] = unknown
    return counts


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Increasing, from the lowest to the highest. One that few rows hold is rounded, and an end outwards."""
    if not len(values):
        return values
    ordered = np.sort(values)
    marks = np.unique(ordered[np.linspace(0, len(values) - 1, CUTS).round().astype(int)])
    if len(marks) == 1 and len(values) < FEWEST_ROWS_TO_NAME:
        return round_numbers_around(marks[0])
    return np.sort(rounded_if_rare(marks, ordered))


def _moments(values: np.ndarray) -> tuple[float, float]:
    """The mean and the deviation, rounded if they would give a row's value away."""
    if not len(values):
        return 0.0, 0.0
    with np.errstate(over="ignore", invalid="ignore"):
        mean, deviation = values.mean(), values.std()
    return rounded_moments(mean, deviation) if rests_on_few(values) else (mean, deviation)


def _with_means_rounded(statistics: LinearStatistics, model: Ensemble, table: Table) -> LinearStatistics:
    """A linear model's statistics, in which no feature's mean gives a row's value away."""
    plan, means = model.leader.plan, statistics.feature_means.copy()
    places = {feature: at for at, feature in enumerate(plan.features("numbers"))}
    for encoder in plan.of_type(NumberEncoder):
        for feature, values in zip(encoder.features(), encoder.unscaled(table), strict=True):
            if rests_on_few(values):
                at = places[feature]
                means[at] = rounded_moments(means[at], float(np.nanstd(values)))[0]
    return replace(statistics, feature_means=means)


def _rows_of_rare_levels(codes: np.ndarray) -> int:
    """How many rows have a level that no other has, or one that was too rare to get a code."""
    return sum(count for code, count in Counter(codes.tolist()).items() if count == 1 or code == 0)


def _commonest(codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes.astype(np.int64), minlength=1)[1:]
    named = min(CUTS - 1, np.count_nonzero(counts >= FEWEST_ROWS_TO_NAME))
    return 1.0 + np.argsort(-counts, kind="stable")[:named]


def _cuts(chosen: np.ndarray) -> np.ndarray:
    cuts = np.full(CUTS, np.nan, np.float32)
    with np.errstate(over="ignore"):
        chosen = np.unique(chosen.astype(np.float32))
    cuts[: len(chosen)] = chosen
    return cuts


def with_summaries(model: Ensemble, table: Table, forward: Forward) -> Ensemble:
    """The model with a summary of the training rows in its record."""
    columns, record = measured_columns(table.schema), model.record
    predictions = PredictionSummary.of(model.predict(scattered(table, _PREDICTED_ROWS), forward))
    if record.predictions is None:
        record = replace(record, predictions=predictions)
    else:
        record = replace(record, training_predictions=predictions)
    if record.linear:
        record = replace(record, linear=_with_means_rounded(record.linear, model, table))
    if len(columns) > _MOST_COLUMNS:
        return replace(model, record=record)
    most = _MOST_ROWS if table.schema.used and not table.photos else 2 * _PREDICTED_ROWS
    table, summaries, cuts, counts = scattered(table, min(most, _MOST_CELLS // len(columns))), [], [], []
    for (_, kind), values in zip(columns, measures(model, table), strict=True):
        marks = _commonest(values) if kind == "category" else _quantiles(values)
        cuts.append(_cuts(marks))
        counts.append(count_cells(values, cuts[-1], kind))
        ranged = kind in ("number", "date") and len(values)
        once = _rows_of_rare_levels(values) if kind == "category" else 0
        ends = marks[[0, -1]] if ranged else (np.nan, np.nan)
        summaries.append([1 - len(values) / table.length, *ends, once / table.length, *_moments(values)])
    *ranges, means, deviations = np.array(summaries).T
    distributions = Distributions(table.length, np.array(cuts), np.array(counts, np.int32), means, deviations)
    return replace(
        model,
        record=replace(
            record,
            columns=ColumnSummaries(*ranges) if table.schema.used else None,
            distributions=distributions,
        ),
    )
