"""The cells and words that did most for each decision, in plain terms such as "late_60_days is 3"."""

import string
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from plainnet.columns.table import Table
from plainnet.evaluation.explanations import explain
from plainnet.evaluation.mixing import Sources
from plainnet.evaluation.words import explain_words
from plainnet.model.ensemble import Ensemble, Forward

_SECONDS_A_DAY = 86_400
_DIGITS = 7  # all that float32 holds


def plain_reasons(
    model: Ensemble, table: Table, forward: Forward, count: int, rivals: np.ndarray | None
) -> np.ndarray:
    """(rows, count) strings, the strongest first, and None where a row has no more.

    For a classifier, `rivals` is (rows, 2): the class that was chosen, and the one that it was chosen over.
    Only what spoke for the first is a reason. For a number it is None, and a reason may work either way.
    """
    target, names = model.target, Sources(model).names
    among_several = rivals if target.is_multiclass else None
    # Of two classes, contributions are towards the second.
    signs = 2 * rivals[:, 0] - 1 if rivals is not None and target.is_binary else np.ones(table.length)
    texts = model.schema.names("text")
    effects = np.zeros((table.length, len(names)))
    if len(texts) < len(names):
        effects = explain(model, table, forward, among_several).to_numpy()[:, :-1] * signs[:, None]
        effects[:, [names.index(name) for name in texts]] = 0  # their words stand for them
    words = _word_effects(model, table, forward, among_several, signs) if texts else {}

    strongest = np.argsort(-(np.abs(effects) if target.is_regression else effects), kind="stable")[:, :count]
    reasons = np.full((table.length, count), None, object)
    for row, columns in enumerate(strongest.tolist()):
        candidates = [(_cell_in_words(table, names, at, row), effects[row, at]) for at in columns]
        chosen = _strongest([*candidates, *words.get(row, {}).items()], target.is_regression)[:count]
        reasons[row, : len(chosen)] = chosen
    return reasons


def _word_effects(
    model: Ensemble, table: Table, forward: Forward, rivals: np.ndarray | None, signs: np.ndarray
) -> dict[int, Counter[str]]:
    """For each row with words: each one's phrase and its effect, summed over the times that it occurs."""
    effects: dict[int, Counter[str]] = defaultdict(Counter)
    for row, column, word, effect in explain_words(model, table, forward, rivals=rivals).iter_rows():
        effects[row][f"{column} has “{word.strip(string.punctuation) or word}”"] += effect * signs[row]
    return effects


def _strongest(candidates: Sequence[tuple[str, float]], either_way: bool) -> list[str]:
    """Those phrases whose effects count, in order of their size."""
    ordered = sorted(candidates, key=lambda candidate: -abs(candidate[1]))
    if not either_way:
        return [phrase for phrase, effect in ordered if effect > 0]
    return [f"{phrase} ({'raises' if effect > 0 else 'lowers'} it)" for phrase, effect in ordered if effect]


def _cell_in_words(table: Table, names: Sequence[str], at: int, row: int) -> str:
    name = names[at]
    if table.sparse is not None:
        return f"{name} is {_in_digits(table.sparse[row, at])}"
    kind, cell = table.schema.places[name][0], table.column(name)[row]
    if cell is None or cell != cell:
        return f"{name} is empty"
    if kind == "image":
        return f"the image in {name}"
    if kind == "date":
        moment = np.datetime64(int(cell), "s")
        return f"{name} is {np.datetime_as_string(moment, 's' if cell % _SECONDS_A_DAY else 'D')}"
    return f"{name} is {_in_digits(cell) if kind == 'number' else cell}"


def _in_digits(value: float) -> str:
    is_whole = float(value).is_integer() and abs(value) < 1e15
    return str(int(value)) if is_whole else f"{value:.{_DIGITS}g}"
