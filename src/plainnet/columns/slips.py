"""In training: whether cells that are no numbers or dates are slips, or make their column a category."""

import re
from collections import Counter
from dataclasses import replace
from typing import cast

import polars as pl

from plainnet.columns.column_readers import Reading
from plainnet.columns.schema import Column
from plainnet.columns.unreadable import are_few, report_unreadable
from plainnet.io.cells import PADDING, filled_count
from plainnet.io.notation import FEW
from plainnet.support.errors import notice, warn
from plainnet.support.wording import counted, either, listed, option

_MOST_GAP_WORDS, _FEWEST_REPEATS = 3, 3
_MOST_FOR_A_WARNING = 0.15  # past this share, no one would take the column for numbers
_CODE = re.compile(r"[A-Z]{1,2}[0-9][0-9.]*")  # such as V57 among the diagnoses 250 and 428


def are_slips(column: Column, reading: Reading) -> bool:
    """Whether the unreadable cells are mere slips, so that the column stays one of numbers or dates.

    If they are not, and the user may have expected such a column, a warning or a notice says why.
    """
    count, values = len(reading.bad_rows), cast(pl.Series, reading.values)
    if not count:
        return True
    cells, kinds = count + filled_count(values), len(set(reading.bad_cells))
    distinct = values.drop_nulls().n_unique()
    repeat = count > 2 * kinds and count > cells / 100
    if repeat and (distinct <= 10 or all(map(_CODE.fullmatch, reading.bad_cells))):  # as in 0, 1, 2, 3+
        return False
    are_words = kinds <= _MOST_GAP_WORDS and not any(map(_has_digit, set(reading.bad_cells)))
    if are_few(count, cells) or (are_words and distinct > 20 and 2 * count < cells):
        return True
    if distinct > 10 or column.type == "date":
        say = warn if count <= _MOST_FOR_A_WARNING * cells or column.type == "date" else notice
        forcing = either("column_types", "--numeric") if column.type == "number" else option("date_format")
        say(
            f"Column {column.name!r} is not read as {column.type}s, because of {counted(count, 'cell')} "
            f"such as {listed(list(dict.fromkeys(reading.bad_cells))[:3])}. Correct them, or see {forcing}."
        )
    return False


def accept_slips(column: Column, reading: Reading) -> Column:
    """Warn that the unreadable cells become gaps.

    Returns the column with the words that recur among them as its own gaps, and with a `tolerance` that lets
    later rows have as many others.
    """
    unreadable = reading.unreadable(column)
    if unreadable is None:
        return column
    counts = Counter(cell.strip(PADDING).lower() for cell in reading.bad_cells)
    repeated = [
        word for word, count in counts.most_common() if count >= _FEWEST_REPEATS and not _has_digit(word)
    ]
    words = repeated[:_MOST_GAP_WORDS]
    others = unreadable.count - sum(counts[word] for word in words)
    if words:  # a stream's later count will pass over these
        warn(str(unreadable))
    else:
        report_unreadable(replace(unreadable, tolerance=1.0), len(reading.values))
    tolerance = min(1.0, max(FEW, round(2 * others / len(reading.values), 2)))
    return replace(column, gap_words=tuple(sorted(words)), tolerance=tolerance)


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))
