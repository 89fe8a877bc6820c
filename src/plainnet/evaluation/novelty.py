"""Telling when new rows are unlike the training rows, so that their predictions mean little.

`_oddities` says what is odd about each cell. A warning gives that by column, and `unfamiliarity` by row.
"""

import string
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from plainnet.columns.schema import Column
from plainnet.columns.table import Strings, Table
from plainnet.encoders.plan import Plan
from plainnet.encoders.rows import Rows
from plainnet.encoders.text import TextEncoder
from plainnet.evaluation.coded_numbers import as_levels, series_numbers
from plainnet.model.embedding import compact_vectors, compact_width, embedding_member
from plainnet.model.ensemble import Ensemble
from plainnet.support.errors import require, warn
from plainnet.support.wording import listed, number
from plainnet.training.profile import levels_of, scattered

_FEWEST_ROWS, _CHECKED_ROWS = 20, 500  # fewer rows can be unusual by chance, and more only cost time
_SURPRISE = 0.5  # a share of the rows over that in training, or of a text's words
# In training ranges. Later dates are normal, but a trend in them is not followed far.
_FAR = {"number": 1.0, "date": 0.15}
_ODD_CELL = 3.0  # what one adds to a row's unfamiliarity, which is about 1 for a usual row


@dataclass(frozen=True)
class _Oddities:
    """One column's cells, beside what training had. Each array is (rows,)."""

    column: Column
    is_empty: np.ndarray
    usually_empty: float  # the share of the training rows that were
    is_new: np.ndarray  # a level that training did not have
    usually_new: float  # at most about this share of rows like training's have one
    beyond: np.ndarray  # how far a value is outside the training range, where 1 is far
    training_range: tuple[float, float]


def _oddities(model: Ensemble, table: Table) -> Iterator[_Oddities]:
    """For each column that the model uses, if it has a summary of them."""
    if (summaries := model.record.columns) is None:
        return
    new = dict(_new_levels(model, table))
    for column, gaps, lowest, highest, rare in zip(table.schema.used, *vars(summaries).values(), strict=True):
        cells, is_new, beyond = (
            table.column(column.name),
            np.zeros(table.length, bool),
            np.zeros(table.length),
        )
        if column.name in new:
            is_new = new[column.name]
        elif column.type in _FAR and highest > lowest:  # a constant column has no effect, so is never far
            with np.errstate(over="ignore", invalid="ignore"):
                outside = np.maximum(lowest - cells, cells - highest) / (highest - lowest)
                beyond = np.nan_to_num(outside / _FAR[column.type]).clip(min=0)
        yield _Oddities(column, _is_empty(cells), gaps, is_new, min(1, 2 * rare), beyond, (lowest, highest))


def _is_empty(cells: np.ndarray | Strings) -> np.ndarray:
    if isinstance(cells, np.ndarray):
        return np.isnan(cells)
    if isinstance(cells, list):
        return np.array([cell is None for cell in cells], bool)
    return cells.is_null().to_numpy()


def _new_levels(model: Ensemble, table: Table) -> Iterator[tuple[str, np.ndarray]]:
    """Each category, and each number that names a series, with the (rows,) that training did not have."""
    for name, levels in levels_of(model).items():
        cells = table.column(name)
        yield name, (np.asarray(levels.encode(cells)) == 0) & ~_is_empty(cells)
    for name, encoder in series_numbers(model).items():
        cells = table.column(name)
        yield name, (encoder.codes_of(name, cells) == 0) & ~_is_empty(cells)


def _marked(cells: Strings, marks: np.ndarray) -> list[str | None]:
    return [cells[row] for row in np.flatnonzero(marks).tolist()]


def _marked_levels(table: Table, name: str, marks: np.ndarray) -> list[str | None]:
    """The distinct cells of these rows, as text."""
    cells = table.column(name)
    return list(dict.fromkeys(_marked(as_levels(cells) if isinstance(cells, np.ndarray) else cells, marks)))


def unfamiliarity(
    model: Ensemble, table: Table, encoded: Mapping[Plan, Rows], predicted: np.ndarray
) -> np.ndarray:
    """(rows,): how far each row is from all that training saw, given its encoding and its prediction.

    The model's vectors show an odd combination of values. They hide what its encoders clip, fill in or leave
    out, so each such cell adds to the distance. NaN for a model that has no prototypes.
    """
    if (prototypes := model.prototypes) is None:
        warn(
            "unfamiliar is left empty, since this model has no summary of its training rows. It needs a new "
            "fit: with this release, and not by partial_fit."
        )
        return np.full(table.length, np.nan)
    require(prototypes.origin.size == compact_width(model), "The model does not match its summary of rows.")
    plan, odd_cells = embedding_member(model).plan, np.zeros(table.length)
    for odd in _oddities(model, table):
        odd_cells += odd.is_new * (1 - odd.usually_new) + np.log2(1 + odd.beyond)
        if not odd.usually_empty:
            odd_cells += odd.is_empty
    for encoder in plan.of_type(TextEncoder):
        unknown = _share_of_unknown_words(encoder, table.column(encoder.columns[0]))
        odd_cells += (unknown - _SURPRISE).clip(min=0) / (1 - _SURPRISE)
    vectors = compact_vectors(model, encoded[plan])[0]
    with np.errstate(over="ignore", invalid="ignore"):
        remoteness = prototypes.remoteness(vectors, predicted if model.target.one_class_a_row else None)
    return np.nan_to_num(remoteness + _ODD_CELL * odd_cells, nan=np.finfo(float).max)


def _share_of_unknown_words(encoder: TextEncoder, cells: Strings) -> np.ndarray:
    """(rows,), with 0 for a text that has no words."""
    from plainnet.encoders.terms.tokens import WRITTEN_WORD

    written = (WRITTEN_WORD.finditer(cell or "") for cell in cells)
    texts = [[bare for word in words if (bare := word[0].strip(string.punctuation))] for words in written]
    if not (vocabulary := list[str | None]({word: None for words in texts for word in words})):
        return np.zeros(len(texts))
    terms = encoder.encode_texts(vocabulary)[:, : encoder.word_count]
    unknown = set(_marked(vocabulary, np.diff(terms.indptr) == 0))
    return np.array([sum(word in unknown for word in words) / max(1, len(words)) for words in texts])


def warn_of_unknown_levels(model: Ensemble, table: Table) -> None:
    """A warning for each column, which names its levels that training did not have."""
    for name, is_new in _new_levels(model, table):
        if is_new.any():
            levels = listed(_marked_levels(table, name, is_new))
            warn(f"Column {name!r} has {levels}, which training did not have.")


def warn_if_unlike_training(model: Ensemble, table: Table) -> None:
    """One warning for the columns that are mostly empty, new or far out of range."""
    if table.length < _FEWEST_ROWS or model.record.columns is None:
        return
    table, faults = scattered(table, _CHECKED_ROWS), []
    for odd in _oddities(model, table):
        name, (lowest, highest) = odd.column.name, odd.training_range
        if odd.is_empty.mean() > odd.usually_empty + _SURPRISE:
            faults.append(f"{name!r} is mostly empty")
        elif odd.is_new.mean() > odd.usually_new + _SURPRISE:
            examples = _marked_levels(table, name, odd.is_new)[:3]
            faults.append(f"{name!r} mostly has new levels, such as {listed(examples)}")
        elif (odd.beyond > 1).mean() > _SURPRISE:
            span = f" of {number(lowest)} to {number(highest)}" if odd.column.type == "number" else ""
            faults.append(f"{name!r} is mostly far outside its range{span}")
    if faults:
        more = f"; and so are {len(faults) - 5} more columns" if len(faults) > 5 else ""
        warn(
            "These rows are unlike the training rows, so their predictions may be poor: "
            f"{'; '.join(faults[:5])}{more}."
        )
