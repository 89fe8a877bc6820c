"""The words that moved each prediction: what it would lose if each were left out of its text."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, pairwise

import numpy as np
import polars as pl

from plainnet.columns.table import Table
from plainnet.evaluation.edited_texts import predict_edited, reads_only_terms
from plainnet.evaluation.explanations import explained_scores, leading_classes
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.support.errors import require

MOST_PIECES = 60  # of one text. A longer one is cut into this many phrases.

_CHARACTERS_A_BLOCK = 2_000_000  # in the texts' copies
_CHARACTERS_FOR_SUMS = 100  # a copy counts as so many more, for the memory that its first layer's sums take
_WORTH_SHARING = 30_000  # characters. Fewer are encoded in full sooner than their sums can be shared
_WORDS_IN_A_CELL = 5
_SCHEMA = {"row": pl.Int64, "column": pl.String, "word": pl.String}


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
    frames, changes = [pl.DataFrame(schema=_SCHEMA)], [np.empty((0, target.width))]
    for at, name in enumerate(names):
        for rows, words, rests, size in _occlusions(list(table.texts[at])):
            if size > _WORTH_SHARING and reads_only_terms(model, name):
                predicted, is_changed = predict_edited(model, table, encoded, name, rows, rests, forward)
            else:
                copies = table.take(rows)
                copies = replace(copies, texts=[*copies.texts[:at], rests, *copies.texts[at + 1 :]])
                predicted, is_changed = model.predict(copies, forward), np.ones(len(rows), bool)
            scores = explained_scores(target, predicted, None if rivals is None else rivals[rows])
            changes.append(np.where(is_changed[:, None], whole[rows] - scores, 0))
            frames.append(pl.DataFrame([first_row + rows, [name] * len(rows), words], _SCHEMA, orient="col"))
    outputs = [f" ({name})" for name in target.names or range(target.width)] if target.width > 1 else [""]
    pairs = zip(outputs, np.concatenate(changes).T, strict=True)
    contributions = (pl.Series(f"contribution{name}", own) for name, own in pairs)
    return pl.concat(frames).with_columns(contributions).sort("row", maintain_order=True)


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
    """How many copies of this text it takes to explain it."""
    from plainnet.encoders.terms.tokens import WRITTEN_WORD

    return len(list(islice(WRITTEN_WORD.finditer(text), MOST_PIECES)))


def _occlusions(texts: list[str | None]) -> Iterator[tuple[np.ndarray, list[str], list[str | None], int]]:
    """In blocks: for each word, its row, itself, and its text without it; and about their characters."""
    from plainnet.encoders.terms.tokens import WRITTEN_WORD

    rows, words, rests, size = [], [], list[str | None](), 0
    for row, text in enumerate(text or "" for text in texts):
        spans = [found.span() for found in WRITTEN_WORD.finditer(text)]
        if len(spans) > MOST_PIECES:
            cuts = [piece * len(spans) // MOST_PIECES for piece in range(MOST_PIECES + 1)]
            spans = [(spans[first][0], spans[after - 1][1]) for first, after in pairwise(cuts)]
        rows += [row] * len(spans)
        words += [text[start:end] for start, end in spans]
        rests += [(text[:start] + text[end:]).strip() or None for start, end in spans]
        size += len(spans) * len(text)
        if rows and (size + _CHARACTERS_FOR_SUMS * len(rows) > _CHARACTERS_A_BLOCK or row == len(texts) - 1):
            yield np.array(rows), words, rests, size
            rows, words, rests, size = [], [], [], 0
