"""How the prediction moves with one column (partial dependence), and with one word."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from plainnet.columns.schema import ColumnType
from plainnet.encoders.text import TextEncoder, fit_text
from plainnet.evaluation.coded_numbers import as_levels, coded_numbers
from plainnet.evaluation.mixing import neutral_rows, take
from plainnet.evaluation.scored import Scored
from plainnet.model.target import SMALLEST_PROBABILITY

_ROWS = 200
_QUANTILES = np.linspace(0.01, 0.99, 25)
_MOST_LEVELS = 15
_COMMON_TERMS = 4_000  # rarer words have weights that rest on a row or two
_MOST_OF = 0.7


@dataclass(frozen=True)
class Effect:
    column: str
    type: ColumnType  # "category" for numbers that the model reads as codes
    values: list  # numbers or Unix seconds, rising; or the commonest levels, with None for a gap
    means: np.ndarray  # (values, outputs): the mean prediction when every row is given that value
    left_out: int = 0  # rarer levels


def column_effect(scored: Scored, column: str) -> Effect | None:
    """None for text and images, and for a column that does not vary."""
    table, kind = scored.table, scored.model.schema.places[column][0]
    if kind in ("text", "image"):
        return None
    if (levels := _as_levels(scored, column)) is not None:
        kind, (values, donors) = "category", _common_levels(levels)
    else:
        values, donors = _spread_values(table.column(column))
    if len(values) < 2:
        return None
    (chosen, rows), given = scored.sample(_ROWS), scored.model.encode(table.take(donors))
    value, row = np.divmod(np.arange(len(values) * len(chosen)), len(chosen))
    mixed = scored.sources.mix(scored.sources.single(column), take(given, value), take(rows, row))
    means = scored.predict(mixed).reshape(len(values), len(chosen), -1).mean(axis=1)
    return Effect(column, kind, values, means, 0 if levels is None else levels.n_unique() - len(values))


def _as_levels(scored: Scored, column: str) -> pl.Series | None:
    """The cells as text, if the model reads them as a category: by their type, or as codes like a shop's."""
    kind, cells = scored.model.schema.places[column][0], scored.table.column(column)
    if kind == "category":
        return pl.Series("level", cells, pl.String)
    return as_levels(cells) if column in coded_numbers(scored.model) else None


def _common_levels(cells: pl.Series) -> tuple[list, np.ndarray]:
    """Values, and a row that holds each."""
    levels = cells.to_frame().with_row_index().group_by("level").agg(pl.col("index").min(), pl.len())
    common = levels.sort("len", "index", descending=[True, False]).head(_MOST_LEVELS)
    return common["level"].to_list(), common["index"].to_numpy().astype(np.int64)


def _spread_values(cells: np.ndarray) -> tuple[list, np.ndarray]:
    """Quantiles of the values, topped up where most are tied, and a row that holds each."""
    known = np.flatnonzero(~np.isnan(cells))
    distinct, first_rows = np.unique(cells[known], return_index=True)
    if len(distinct) > len(_QUANTILES):
        picked = np.unique(np.quantile(cells[known], _QUANTILES, method="nearest"))
        if len(picked) < len(_QUANTILES) / 2:
            picked = np.union1d(picked, np.quantile(distinct, _QUANTILES[::2], method="nearest"))
        distinct, first_rows = picked, first_rows[np.searchsorted(distinct, picked)]
    return distinct.tolist(), known[first_rows]


def word_effects(scored: Scored, column: str) -> tuple[list[str], np.ndarray]:
    """Common words and pairs, and (words, outputs): what each, as the whole text, does to the neutral row.

    The change is in the target's units, or in the log-odds of each class against the rest.
    """
    model = scored.model
    encoders = [
        each for plan in model.plans for each in plan.of_type(TextEncoder) if each.columns[0] == column
    ]
    # A model that only reads pretrained features has no words of its own.
    encoder = encoders[0] if encoders else fit_text(scored.table.column(column), "counts")[0]
    words = encoder.words()[:_COMMON_TERMS]
    predicted = model.predict(neutral_rows(model, len(words) + 1, {column: [*words, None]}), scored.forward)
    if not scored.target.is_regression:
        chances = predicted.clip(SMALLEST_PROBABILITY, 1 - SMALLEST_PROBABILITY)
        predicted = np.log(chances / (1 - chances))
    return words, predicted[:-1] - predicted[-1]


def strongest_words(words: list[str], effects: np.ndarray, count: int) -> list[tuple[str, float]]:
    """Those with the largest positive effects.

    A pair is passed over if one of its words does most of its work, and so is any repeat of a stronger word.
    """
    alone = dict(zip(words, effects.tolist(), strict=True))
    chosen: list[tuple[str, float]] = []
    used: set[str] = set()
    for index in np.argsort(-effects, kind="stable"):
        if effects[index] <= 0 or len(chosen) == count:
            break
        tokens = words[index].split()
        carried = len(tokens) > 1 and max(alone.get(token, 0) for token in tokens) > _MOST_OF * effects[index]
        if used.isdisjoint(tokens) and not carried:
            chosen.append((words[index], float(effects[index])))
            used.update(tokens)
    return chosen
