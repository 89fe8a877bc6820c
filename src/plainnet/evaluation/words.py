"""The words that moved each prediction: what it would lose if each were left out of its text.

A word's repeats stand in for each other, so they are left out together, and share what is lost.
"""

import string
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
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


@dataclass
class _Copies:
    """Copies of some texts, each without one word; and the words of those texts, in order."""

    rows: list[int] = field(default_factory=list)  # of each copy
    texts: list[str | None] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    lacking: list[int] = field(default_factory=list)  # for each word, the number of the copy that lacks it
    characters: int = 0  # in the copies, roughly

    def add(self, row: int, text: str) -> None:
        spans, repeats = _word_spans(text), defaultdict[str, list[tuple[int, int]]](list)
        words = [text[start:end] for start, end in spans]
        keys = list(map(_plain_form, words))
        for key, span in zip(keys, spans, strict=True):
            repeats[key].append(span)
        copy_numbers = {key: number for number, key in enumerate(repeats, len(self.texts))}
        self.words += words
        self.lacking += [copy_numbers[key] for key in keys]
        self.rows += [row] * len(repeats)
        self.texts += [_without(text, own_spans) for own_spans in repeats.values()]
        self.characters += len(repeats) * len(text)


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
        for copies in _occlusions(list(table.texts[at])):
            rows, texts, lacking = np.array(copies.rows), copies.texts, np.array(copies.lacking)
            if copies.characters > _WORTH_SHARING and reads_only_terms(model, name):
                predicted, is_changed = predict_edited(model, table, encoded, name, rows, texts, forward)
            else:
                edited = table.take(rows)
                edited = replace(edited, texts=[*edited.texts[:at], texts, *edited.texts[at + 1 :]])
                predicted, is_changed = model.predict(edited, forward), np.ones(len(rows), bool)
            scores = explained_scores(target, predicted, None if rivals is None else rivals[rows])
            lost = np.where(is_changed[:, None], whole[rows] - scores, 0)  # (copies, targets)
            changes.append((lost / np.bincount(lacking)[:, None])[lacking])
            places = [first_row + rows[lacking], [name] * len(lacking), copies.words]
            frames.append(pl.DataFrame(places, _SCHEMA, orient="col"))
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
    """A repeated word stands once, as it was first written, with the sum of its changes."""
    spellings, totals = dict[str, str](), defaultdict[str, float](float)
    for word, change in zip(words, changes, strict=True):
        totals[spellings.setdefault(_plain_form(word), word)] += change
    strongest = sorted(totals.items(), key=lambda pair: -abs(pair[1]))[:_WORDS_IN_A_CELL]
    return ", ".join(f"{word} ({change:+.3g})" for word, change in strongest if change)


def count_pieces(text: str) -> int:
    """The most copies of this text that it takes to explain it."""
    from plainnet.encoders.terms.tokens import WRITTEN_WORD

    return len(list(islice(WRITTEN_WORD.finditer(text), MOST_PIECES)))


def _occlusions(texts: list[str | None]) -> Iterator[_Copies]:
    """The copies of these texts, in blocks that each have a word."""
    copies = _Copies()
    for row, text in enumerate(texts):
        copies.add(row, text or "")
        if copies.characters + _CHARACTERS_FOR_SUMS * len(copies.rows) > _CHARACTERS_A_BLOCK:
            yield copies
            copies = _Copies()
    if copies.rows:
        yield copies


def _word_spans(text: str) -> list[tuple[int, int]]:
    """Where each word starts and ends; or each phrase, if the words are too many."""
    from plainnet.encoders.terms.tokens import WRITTEN_WORD

    spans = [found.span() for found in WRITTEN_WORD.finditer(text)]
    if len(spans) <= MOST_PIECES:
        return spans
    cuts = [piece * len(spans) // MOST_PIECES for piece in range(MOST_PIECES + 1)]
    return [(spans[first][0], spans[after - 1][1]) for first, after in pairwise(cuts)]


def _plain_form(word: str) -> str:
    """What its repeats have in common: "Dull," and "dull!" are one word."""
    return (word.strip(string.punctuation) or word).casefold()


def _without(text: str, spans: list[tuple[int, int]]) -> str | None:
    for start, end in reversed(spans):
        text = text[:start] + text[end:]
    return text.strip() or None
