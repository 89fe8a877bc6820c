"""The cells and words that did most for each decision, in plain terms such as "late_60_days is 3"."""

import string
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import compress

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.text import TextEncoder
from plainnet.evaluation.explanations import explain
from plainnet.evaluation.mixing import Sources
from plainnet.evaluation.words import explain_words
from plainnet.model.ensemble import Ensemble, Forward
from plainnet.model.target import Target

_SECONDS_A_DAY = 86_400
_DIGITS = 7  # all that float32 holds
# Shares of a figure within which a change may be only rounding.
_FLOAT32_NOISE, _FLOAT64_NOISE = 1e-6, 1e-13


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
    effects, baselines = np.zeros((table.length, len(names))), np.zeros(table.length)
    if len(texts) < len(names):
        parts = explain(model, table, forward, among_several).to_numpy()
        effects, baselines = parts[:, :-1] * signs[:, None], parts[:, -1]
        effects[:, [names.index(name) for name in texts]] = 0  # their words stand for them
    words = _word_effects(model, table, forward, among_several, signs) if texts else {}
    noise = _rounding_error(target, effects, baselines)

    strongest = np.argsort(-(np.abs(effects) if target.is_regression else effects), kind="stable")[:, :count]
    reasons = np.full((table.length, count), None, object)
    for row, columns in enumerate(strongest.tolist()):
        candidates = [(_cell_in_words(table, names, at, row), effects[row, at]) for at in columns]
        candidates += words.get(row, {}).items()
        chosen = _strongest(candidates, noise[row], target.is_regression)[:count]
        reasons[row, : len(chosen)] = chosen
    return reasons


def _rounding_error(target: Target, effects: np.ndarray, baselines: np.ndarray) -> np.ndarray:
    """(rows,): the largest effect that may be no effect at all.

    A network works in float32, on log-odds or on a scaled target. The target's centre is added in float64.
    """
    unit = 0.0 if target.is_regression else 1.0
    if target.scale is not None:
        unit = target.scale[0]
    return _FLOAT32_NOISE * (unit + np.abs(effects).sum(axis=1)) + _FLOAT64_NOISE * np.abs(baselines)


def _word_effects(
    model: Ensemble, table: Table, forward: Forward, rivals: np.ndarray | None, signs: np.ndarray
) -> dict[int, Counter[str]]:
    """For each row with words: each known one's phrase and its effect, summed over its occurrences."""
    effects: dict[int, Counter[str]] = defaultdict(Counter)
    explained = explain_words(model, table, forward, rivals=rivals)
    for (column,), in_column in explained.group_by("column", maintain_order=True):
        words = [word.strip(string.punctuation) or word for word in in_column["word"]]
        known = _known_words(model, str(column), list(set(words)))
        for row, word, effect in zip(in_column["row"], words, in_column["contribution"], strict=True):
            if word in known:
                effects[row][f"{column} has “{word}”"] += effect * signs[row]
    return effects


def _known_words(model: Ensemble, column: str, words: list[str]) -> set[str]:
    """Any other word moves a prediction only by chance, as by parting a pair of known words."""
    known: set[str] = set()
    for encoder in (encoder for plan in model.plans for encoder in plan.encoders):
        if "text" in encoder.reads and column in encoder.columns:
            # A pretrained encoder has learnt its words elsewhere.
            known.update(compress(words, encoder.knows(words)) if isinstance(encoder, TextEncoder) else words)
    return known


def _strongest(candidates: Sequence[tuple[str, float]], noise: float, either_way: bool) -> list[str]:
    """Those phrases whose effects are larger than `noise`, in order of their size."""
    real = [(phrase, effect) for phrase, effect in candidates if abs(effect) > noise]
    ordered = sorted(real, key=lambda candidate: -abs(candidate[1]))
    if not either_way:
        return [phrase for phrase, effect in ordered if effect > 0]
    return [f"{phrase} ({'raises' if effect > 0 else 'lowers'} it)" for phrase, effect in ordered]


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
