"""The words that moved each prediction: what it would lose if each were left out of its text."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import polars as pl

from plainnet.columns.table import Table
from plainnet.evaluation.explanations import explained_scores, leading_classes
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.support.errors import require

MOST_PIECES = 60  # of one text, since each costs a prediction. A longer one is cut into this many phrases.

_CHARACTERS_A_BLOCK = 2_000_000
_WORDS_IN_A_CELL = 5


def explain_words(
    model: Ensemble, table: Table, forward: Forward, first_row: int = 0, rivals: np.ndarray | None = None
) -> pl.DataFrame:
    """`row`, `column`, `word` and a contribution for each target, in the order of rows and words.

    `rivals` is as for `explain`.
    """
    names, target = model.schema.names("text"), model.target
    require(names, "The model reads no text, so there are no words to explain.")
    encoded = model.encode(table)
    rivals = leading_classes(model, encoded, forward) if rivals is None else rivals
    whole = explained_scores(target, model.predict_encoded(encoded, forward), rivals)
    found, changes = [], [np.empty((0, target.width))]
    for at, name in enumerate(names):
        for rows, words, rests in _occlusions(list(table.texts[at])):
            copies = table.take(rows)
            copies = replace(copies, texts=[*copies.texts[:at], rests, *copies.texts[at + 1 :]])
            predicted = model.predict(copies, forward)
            changes.append(
                whole[rows] - explained_scores(target, predicted, None if rivals is None else rivals[rows])
            )
            found += [(first_row + row, name, word) for row, word in zip(rows.tolist(), words, strict=True)]
    outputs = [f" ({name})" for name in target.names or range(target.width)] if target.width > 1 else [""]
    frame = pl.DataFrame(found, {"row": pl.Int64, "column": pl.String, "word": pl.String}, orient="row")
    pairs = zip(outputs, np.concatenate(changes).T, strict=True)
    return frame.with_columns(pl.Series(f"contribution{name}", own) for name, own in pairs).sort(
        "row", maintain_order=True
    )


def words_in_cells(model: Ensemble, table: Table, forward: Forward) -> dict[str, np.ndarray]:
    """For each text column and target: each row's strongest words, as in "dull (-1.9), fine (+0.4)"."""
    found, columns = explain_words(model, table, forward), {}
    for name in model.schema.names("text"):
        own = found.filter(pl.col("column") == name)
        words, rows = own["word"].to_list(), own["row"].to_numpy()
        bounds = rows.searchsorted(np.arange(table.length + 1)).tolist()  # of each row's words
        for heading in found.columns[3:]:
            changes = own[heading].to_list()
            cells = [_strongest(words[start:end], changes[start:end]) for start, end in pairwise(bounds)]
            columns[f"words_{name}{heading.removeprefix('contribution')}"] = np.array(cells, object)
    return columns


def _strongest(words: list[str], changes: list[float]) -> str:
    moving = [(word, change) for word, change in zip(words, changes, strict=True) if change]
    strongest = sorted(moving, key=lambda pair: -abs(pair[1]))[:_WORDS_IN_A_CELL]
    return ", ".join(f"{word} ({change:+.3g})" for word, change in strongest)


def count_pieces(text: str) -> int:
    """How many predictions it takes to explain this text."""
    from plainnet.encoders.terms.tokens import WRITTEN_WORD

    return len(list(islice(WRITTEN_WORD.finditer(text), MOST_PIECES)))


def _occlusions(texts: list[str | None]) -> Iterator[tuple[np.ndarray, list[str], list[str | None]]]:
    """In blocks: for each word, its row, itself, and its text without it."""
    from plainnet.encoders.terms.tokens import WRITTEN_WORD

    rows, words, rests, size = [], [], list[str | None](), 0
    for row, text in enumerate(text or "" for text in texts):
        spans = [found.span() for found in WRITTEN_WORD.finditer(text)]
        count = min(len(spans), MOST_PIECES)
        for piece in range(count):
            start, end = (
                spans[piece * len(spans) // count][0],
                spans[(piece + 1) * len(spans) // count - 1][1],
            )
            rows.append(row)
            words.append(text[start:end])
            rests.append((text[:start] + text[end:]).strip() or None)
        size += count * len(text)
        if rows and (size > _CHARACTERS_A_BLOCK or row == len(texts) - 1):
            yield np.array(rows), words, rests
            rows, words, rests, size = [], [], [], 0
