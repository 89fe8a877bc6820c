"""Notes under a table: its source, remarks, and the legend of its flags."""

import re
from itertools import takewhile

import numpy as np

from plainnet.columns.figures import has_figure, is_word, words_among
from plainnet.columns.heading import Heading
from plainnet.io.grid import LAST_ROWS, Grid, Row

_LABEL = (
    r"(data\s)?sources?|(foot)?notes?|n\.?b\.?|legend|key|flags?|copyright|last\supdated?|generated|exported"
    r"|special\svalues?|available\sflags|symbols|abbreviations"
    r"|quellen?|anmerkung(en)?|hinweis|fuentes?|fonte|notas?|bron|källa|źródło|источник|примечание"
    r"|资料来源|出典|注"
)
_LABELLED = re.compile(rf"({_LABEL})\s*[:：].*|\D+[:：]", re.IGNORECASE | re.DOTALL)
_MARKED = re.compile(
    rf"""(({_LABEL})\b  # Source ONS
    | [*†‡§©\#¹²³]      # * provisional
    | [(\[]?\w[)\]]\s   # (1) revised
    | \S{{1,3}}\s*=     # p = provisional
    | \w?:\s            # e: estimated
    | \(\d+\srows?\)     # as psql ends
    | \x1a              # as DOS ends
    | [-_=`]{{3}}       # a rule, or Markdown's fence
    ).*""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_MOST_LABEL_WORDS = 4


def find_footnotes(grid: Grid, rows: np.ndarray, heading: Heading) -> np.ndarray:
    """Those of the body's occupied `rows` that are notes.

    They are among the last rows that hold no data, from the first that is written as a note. So a row of
    data whose figures are all gaps is kept.
    """
    if heading.width == 1 or len(rows) < 2:
        return rows[:0]
    last = rows[1:][rows[1:] > rows[-1] - LAST_ROWS].tolist()
    tail = list(takewhile(lambda at: _holds_no_data(grid, at, heading), reversed(last)))[::-1]
    block_start = None  # the row after the latest empty one
    for place, at in enumerate(tail, len(rows) - len(tail)):
        if at - rows[place - 1] > 1:
            block_start = place
        if _is_note(grid, at, heading, set_apart=block_start is not None):
            return rows[block_start or place :]
    return rows[:0]


def _cells(grid: Grid, at: int, heading: Heading) -> Row:
    """A row's cells, with a sentence that was split at its commas put together again."""
    cells, written = grid.row(at), grid.cells.row(at)
    if not grid.separator or heading.padded:
        return cells
    clauses = list(takewhile(lambda cell: cell and cell.startswith(" "), written[1:]))
    sentence = grid.separator.join([cells[0], *clauses])
    return [sentence] + [""] * len(clauses) + cells[1 + len(clauses) :]


def _holds_no_data(grid: Grid, at: int, heading: Heading) -> bool:
    cells = _cells(grid, at, heading)
    filled = [cell for cell in cells if cell]
    if _LABELLED.fullmatch(filled[0]) and not _is_prose(heading) and not _has_labels(heading):
        return True
    if figures := [position for position in heading.figures if position != heading.lead]:
        return not has_figure(cells, figures)
    return len(filled) == 1 or grid.widths[at] != heading.row_width


def _is_note(grid: Grid, at: int, heading: Heading, set_apart: bool) -> bool:
    """Whether a row with no data is written as notes are, and as the table's first column is not."""
    cells = _cells(grid, at, heading)
    first, *others = filter(None, cells)
    typed_as_text = grid.widths[at] < heading.named_width or cells != grid.row(at)
    is_longer = all(len(first.split()) > len(cell.split()) for cell in _first_column(heading))
    if any(cells[: heading.lead + 1]):
        if _LABELLED.fullmatch(first) and not _has_labels(heading):
            return True
        # Prose may start with any mark.
        if _MARKED.fullmatch(first) and (typed_as_text or not _is_prose(heading)):
            return not any(
                cell[:1] == first[0] and _MARKED.fullmatch(cell) for cell in _first_column(heading)
            )
    if others:
        return set_apart and words_among(cells, heading.figures) > 0
    if words_among(cells, [position for position in heading.figures if position <= heading.lead]):
        return True
    if set_apart and is_word(first) and (typed_as_text or is_longer):
        return True
    return any(cells[: heading.lead + 1]) and is_longer and _is_sentence(first) and not _is_prose(heading)


def _first_column(heading: Heading) -> list[str]:
    """Its first cells. The later rows of a short file may be the notes themselves."""
    return [row[heading.lead] for row in heading.first_rows[: (len(heading.records) + 1) // 2]]


def _has_labels(heading: Heading) -> bool:
    return any(map(_LABELLED.fullmatch, _first_column(heading)))


def _is_prose(heading: Heading) -> bool:
    return any(
        _is_sentence(cell) and len(cell.split()) > _MOST_LABEL_WORDS for cell in _first_column(heading)
    )


def _is_sentence(text: str) -> bool:
    """Most words of a long name, such as Saint Vincent and the Grenadines, start with a capital."""
    words = text.split()
    return len(words) > 2 and 2 * sum(word[0].islower() for word in words) > len(words)
