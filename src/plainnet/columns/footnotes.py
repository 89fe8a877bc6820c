"""Notes under a table: its source, remarks, and the legend of its flags."""

import re
from collections.abc import Callable
from itertools import takewhile

import numpy as np

from plainnet.columns.figures import has_figure, is_word, words_among
from plainnet.columns.heading import Heading
from plainnet.io.grid import LAST_ROWS, Grid, Row

_LABEL = (
    r"(data )?sources?|(foot)?notes?|n\.?b\.?|legend|key|flags?|copyright|last updated?|generated|exported"
    r"|quellen?|anmerkung(en)?|hinweis|fuentes?|fonte|notas?|bron|källa|źródło|источник|примечание"
    r"|资料来源|出典|注"
)
_LABELLED = re.compile(rf"({_LABEL})\s*[:：].*|\D+[:：]", re.IGNORECASE | re.DOTALL)
_MARKED = re.compile(
    rf"""({_LABEL})\b   # Source ONS
    | [*†‡§©#¹²³]       # * provisional
    | [(\[]?\w[)\]]\s   # (1) revised
    | \S{{1,3}}\s*=     # p = provisional
    | \w?:\s            # e: estimated
    | [-_=]{{4}}        # a rule
    """,
    re.IGNORECASE | re.VERBOSE,
)

Sign = Callable[[str], object]  # whether a text is written as notes are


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
    if _LABELLED.fullmatch(filled[0]) and not _column_has(heading, _LABELLED.fullmatch, _is_sentence):
        return True
    if figures := [position for position in heading.figures if position != heading.lead]:
        return not has_figure(cells, figures)
    return len(filled) == 1 or grid.widths[at] != heading.row_width


def _is_note(grid: Grid, at: int, heading: Heading, set_apart: bool) -> bool:
    cells = _cells(grid, at, heading)
    first, *others = filter(None, cells)
    # A mark or a sentence is a sign only if the table's own first column has none.
    signs: list[Sign] = [_LABELLED.fullmatch, _is_sentence]
    is_short = grid.widths[at] < heading.named_width
    if is_short or not _column_has(heading, _is_sentence):
        signs.append(_MARKED.match)
    if any(cells[: heading.lead + 1]) and any(
        sign(first) and not _column_has(heading, sign) for sign in signs
    ):
        return True
    alone = not others and is_word(first)
    if alone and words_among(cells, [n for n in heading.figures if n <= heading.lead]):
        return True
    if not set_apart:
        return False
    longest = max((len(row[heading.lead].split()) for row in heading.records), default=0)
    unlike_a_label = is_short or len(first.split()) > longest
    return (alone and unlike_a_label) or words_among(cells, heading.figures) > 0


def _column_has(heading: Heading, *signs: Sign) -> bool:
    """Whether a cell of the table's first column shows one of these. Its later rows may be the notes."""
    earlier = heading.records[: (len(heading.records) + 1) // 2]
    return any(sign(row[heading.lead]) for row in earlier for sign in signs)


def _is_sentence(text: str) -> bool:
    """Most words of a long name, such as Saint Vincent and the Grenadines, start with a capital."""
    words = text.split()
    return len(words) > 2 and 2 * sum(word[0].islower() for word in words) > len(words)
