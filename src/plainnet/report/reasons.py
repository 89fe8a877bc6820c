"""Panels on what the model relies on: columns, words and pixels."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from matplotlib import colormaps

from plainnet.encoders.pixels import PixelEncoder
from plainnet.evaluation.effects import Effect, column_effect, strongest_words, word_effects
from plainnet.evaluation.importance import MOST_ROWS, SHUFFLES
from plainnet.evaluation.metrics import ERROR_NAMES
from plainnet.evaluation.scored import Scored
from plainnet.report import charts
from plainnet.report.page import image_uri, inline_svg
from plainnet.report.panels import (
    Bars,
    Gallery,
    Panel,
    Picture,
    Words,
    bars,
    clipped,
    percent,
    quoted,
)
from plainnet.support.wording import number

_MOST_BARS = 200
_EFFECTS, _MOST_TEXT_COLUMNS = 6, 3
_WORDS_A_CLASS, _MOST_WORD_CLASSES = 10, 200
_MOST_UNITS = 30
_NEGLIGIBLE = 0.02  # of the span of all the effects that are shown


def importance_panel(scored: Scored, importance: pl.DataFrame) -> Panel:
    """`importance` has one model's rows of the evaluation's."""
    shown = importance.head(_MOST_BARS)
    names, means, ranges = shown["column"], shown["importance"].to_numpy(), shown["low", "high"].to_numpy()
    error = ERROR_NAMES[scored.target.error]
    return Bars(
        title="Importance of each column",
        note=f"How much worse the {error} gets when one column is shuffled, on up to {MOST_ROWS:,} rows. "
        "It says how much a column matters, and not which way. "
        f"Whiskers span {SHUFFLES} shuffles. Columns that say the same thing share the credit.",
        bars=bars([clipped(name) for name in names], means, [number(mean, 3) for mean in means], ranges),
        width="whole",
    )


def effect_panels(scored: Scored, columns: list[str]) -> list[Panel]:
    """For the first few of `columns` that have an effect to draw."""
    effects: list[Effect] = []
    for column in columns[: 3 * _EFFECTS]:
        if len(effects) < _EFFECTS and (effect := column_effect(scored, column)):
            effects.append(effect)
    if not effects:
        return []
    shown = _moving_outputs(scored, effects)
    heights = np.concatenate(
        [each.means[:, outputs].ravel() for each, outputs in zip(effects, shown, strict=True)]
    )
    limits = np.array([heights.min(), heights.max()])
    return [
        _effect_panel(scored, effect, outputs, limits) for effect, outputs in zip(effects, shown, strict=True)
    ]


def _moving_outputs(scored: Scored, effects: list[Effect]) -> list[list[int]]:
    """What each effect shows. All curves are of the same classes, so that a colour means one thing."""
    if scored.target.is_regression or scored.target.is_binary:
        return [[scored.sought * scored.target.is_binary]] * len(effects)
    moves = np.array([np.ptp(effect.means, axis=0) for effect in effects])
    curves = sorted(np.argsort(-moves.sum(axis=0), kind="stable")[: len(charts.SERIES_COLOURS)].tolist())
    pairs = zip(effects, moves, strict=True)
    return [[int(move.argmax())] if effect.type == "category" else curves for effect, move in pairs]


def _effect_panel(scored: Scored, effect: Effect, outputs: list[int], limits: np.ndarray) -> Panel:
    regression, names = scored.target.is_regression, [scored.outputs[index] for index in outputs]
    what = f"predicted {quoted(names[0])}" if regression else f"probability of {quoted(names[0])}"
    if len(outputs) > 1:
        what = "probability of the classes that move most"
    title, note = (
        f"Effect of {clipped(effect.column)}",
        f"The mean {what}, with this column set to each value.",
    )
    if effect.type == "category":
        order = np.argsort(-effect.means[:, outputs[0]], kind="stable")
        means = effect.means[order, outputs[0]]
        labels = [
            "(missing)" if effect.values[index] is None else clipped(effect.values[index]) for index in order
        ]
        texts = [number(mean) if regression else percent(mean) for mean in means]
        ends = f"Highest for {quoted(labels[0])}, and lowest for {quoted(labels[-1])}."
        if np.ptp(means) <= _NEGLIGIBLE * np.ptp(limits):
            ends = "It hardly matters."
        note = f"{ends} {note} Bars start at their average."
        if effect.left_out:
            note = (
                f"These are the {len(labels)} commonest of {len(labels) + effect.left_out:,} values. {note}"
            )
        return Bars(
            title=title, note=note, bars=bars(labels, means - means.mean(), texts, extent=np.ptp(limits))
        )
    quantity = "prediction" if regression else "probability"
    most = outputs[int(np.ptp(effect.means[:, outputs], axis=0).argmax())]
    subject = "the prediction" if regression else f"the probability of {quoted(scored.outputs[most])}"
    note = f"{_direction(effect, most, subject, number if regression else percent, np.ptp(limits))} {note}"
    if effect.column in dict(scored.model.record.settings.get("monotonic", ())):
        note += " A constraint holds it to one direction, for every row."
    figure = charts.effect(effect.values, effect.means[:, outputs], effect.type == "date", quantity, limits)
    legend = list(zip(charts.SERIES_COLOURS, map(clipped, names), strict=False)) if len(outputs) > 1 else []
    return Picture(title=title, note=note, svg=inline_svg(figure), legend=legend)


def _direction(effect: Effect, output: int, subject: str, spell: Callable[[Any], str], scale: float) -> str:
    """Which way the column pushes, in words. `scale` is the span of all the effects that are shown."""
    means, higher = effect.means[:, output], "Later dates" if effect.type == "date" else "Higher values"
    span, change = np.ptp(means), means[-1] - means[0]
    if span <= _NEGLIGIBLE * scale:
        return f"It hardly moves {subject}."
    if abs(change) >= 0.7 * span and np.abs(np.diff(means)).sum() <= 2 * span:
        verb = "raise" if change > 0 else "lower"
        return f"{higher} {verb} {subject}, from {spell(means[0])} to {spell(means[-1])}."

    def where(at: Any) -> str:
        value = effect.values[int(at)]
        return str(np.datetime64(int(value), "s"))[:10] if effect.type == "date" else number(value)

    highest, lowest = where(means.argmax()), where(means.argmin())
    return f"It pushes both ways: {subject} is highest near {highest}, and lowest near {lowest}."


def word_panels(scored: Scored, columns: list[str]) -> list[Panel]:
    """For the first few text columns among `columns`."""
    texts = [name for name in columns if name in scored.model.schema.names("text")]
    panels: list[Panel] = []
    for column in texts[:_MOST_TEXT_COLUMNS]:
        words, effects = word_effects(scored, column)
        if scored.target.is_regression:
            name = quoted(scored.outputs[0])
            lists = {f"raise {name}": effects[:, 0], f"lower {name}": -effects[:, 0]}.items()
        else:
            lists = dict(zip(scored.outputs[:_MOST_WORD_CLASSES], effects.T, strict=False)).items()
        count = _WORDS_A_CLASS * (2 if len(lists) <= 3 else 1)
        found = [(clipped(name), strongest_words(words, values, count)) for name, values in lists]
        if any(chosen for _, chosen in found):
            panels.append(
                Words(
                    title=f"Words that weigh most in {quoted(column)}",
                    note="Each common word or pair was given to the model alone. Darker is stronger.",
                    groups=[
                        (name, [(w, round(size / chosen[0][1], 2)) for w, size in chosen])
                        for name, chosen in found
                    ],
                    width="whole",
                )
            )
    return panels


def pixel_panel(scored: Scored) -> Panel:
    model, shape = scored.model, scored.model.leader.plan.of_type(PixelEncoder)[0].shape
    weights = model.coefficients[1:]
    if model.leader.network.hidden:
        chosen = np.argsort(-np.linalg.norm(weights, axis=0), kind="stable")[:_MOST_UNITS]
        captions: list[list[str]] = [[] for _ in chosen]
        note = f"What the {len(chosen)} strongest units of the first layer look for."
    else:
        chosen = np.arange(weights.shape[1])[:_MOST_UNITS]
        captions = [[clipped(scored.outputs[index + (scored.target.is_binary)])] for index in chosen]
        note = "The weights of each output."
    images = []
    for unit, caption in zip(chosen, captions, strict=True):
        values = weights[:, unit].reshape(shape)
        tones = (0.5 + 0.5 * values / (np.quantile(np.abs(values), 0.99) or 1)).clip(0, 1)
        colours = colormaps["RdBu_r"](tones[..., 0])[..., :3] if shape[2] == 1 else tones
        images.append((image_uri((255 * colours).astype(np.uint8)), caption))
    note += " Red pixels count for, and blue against." if shape[2] == 1 else " Mid-grey is no weight."
    return Gallery(title="First-layer weights", note=note, images=images, width="whole")
