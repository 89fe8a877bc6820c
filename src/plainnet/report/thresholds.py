"""Panels for choosing between two classes: what each threshold catches, misses and falsely flags."""

import math
import shlex
from decimal import ROUND_FLOOR, Context
from typing import Any

import numpy as np

from plainnet.evaluation.scored import Scored
from plainnet.parameters import checks
from plainnet.report import charts
from plainnet.report.page import inline_svg
from plainnet.report.panels import Code, Grid, Panel, Picture, percent, quoted
from plainnet.support.wording import counted, either
from plainnet.training.thresholds import lower_bound

_USUAL = (0.9, 0.7, 0.5, 0.3, 0.1)
_RECALLS = (0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)  # where one class is rare, the usual ones say little
_QUOTED_RECALL = 0.8


def _counts(scored: Scored, thresholds: np.ndarray) -> np.ndarray:
    """(3, thresholds): caught, missed and falsely flagged."""
    chances, sought = scored.predicted[:, scored.sought], scored.truth == scored.sought
    missed, passed = (np.searchsorted(np.sort(chances[side]), thresholds) for side in (sought, ~sought))
    return np.array([sought.sum() - missed, missed, (~sought).sum() - passed])


def threshold_sentence(scored: Scored) -> str:
    caught, missed, false = _counts(scored, np.array([scored.threshold]))[:, 0]
    name, start = quoted(scored.outputs[scored.sought]), f"At its threshold of {scored.threshold:.3g}"
    if not caught + missed:
        return f"{start}, it falsely flags {false:,} rows as {name}, and none here is."
    return (
        f"{start}, it catches {caught:,} of the {caught + missed:,} rows that are {name}, misses "
        f"{missed / (caught + missed):.0%} of them, and falsely flags {false:,} others."
    )


def goal_sentence(scored: Scored, threshold: Any) -> str:
    """How a goal of recall or precision fares on the scored rows. `threshold` is the model's parameter."""
    goal = checks.threshold("threshold", threshold) if isinstance(threshold, str) else None
    if goal is None or goal.level is None or (reached := scored.scores[goal.score]) is None:
        return ""
    start = f"It was fitted for a {goal.score} of {100 * goal.level:g}%, and has {percent(reached)} here."
    if reached >= goal.level:
        return start
    caught, missed, false = _counts(scored, np.array([scored.threshold]))[:, 0]
    rows = int(caught + (missed if goal.score == "recall" else false))
    # Chance moves the threshold as well as this score, so both counts of rows set the bound.
    summary = scored.model.record.predictions
    chosen_on = max(1, round(rows * summary.rows / scored.table.length)) if summary else rows
    lowest = lower_bound(goal.level, rows * chosen_on / (rows + chosen_on))
    return (
        f"{start} The threshold was chosen on about {counted(chosen_on, 'such row')} and is scored on "
        f"{rows:,}, so chance alone can take it down to about {lowest:.0%}."
    )


def _shortened(threshold: float, chances: np.ndarray) -> float:
    """Rounded down, to the fewest digits from three on that let no more of these `chances` through."""
    next_lower = chances[chances < threshold].max(initial=-1)
    exact = Context(prec=17).create_decimal(repr(float(threshold)))
    shorter = (float(Context(digits, ROUND_FLOOR).plus(exact)) for digits in range(3, 18))
    return next(each for each in shorter if each > next_lower)


def _recall_thresholds(chances: np.ndarray) -> dict[float, float]:
    """Thresholds, each with the highest of `_RECALLS` that it is for. `chances` are of the class's rows."""
    highest_first = np.sort(chances)[::-1]
    needed = (math.ceil(round(goal * len(chances), 6)) for goal in _RECALLS)
    cuts = (_shortened(highest_first[count - 1], chances) for count in needed)
    return dict(zip(cuts, _RECALLS, strict=True))


def threshold_panels(scored: Scored) -> list[Panel]:
    if not scored.target.is_binary or not (sought := scored.truth == scored.sought).any():
        return []
    name, chances = quoted(scored.outputs[scored.sought]), scored.predicted[:, scored.sought]
    goals, in_use = _recall_thresholds(chances[sought]), _shortened(scored.threshold, chances)
    thresholds = np.array(sorted({*_USUAL, *goals, in_use}, reverse=True))
    caught, missed, false = _counts(scored, thresholds)
    with np.errstate(invalid="ignore"):
        columns = zip(
            thresholds,
            caught,
            missed,
            false,
            caught / (caught + missed),
            caught / (caught + false),
            strict=True,
        )
    rows = [
        [str(cut), *(f"{count:,}" for count in counts), percent(recall), percent(precision)]
        for cut, *counts, recall, precision in columns
    ]

    grid = np.linspace(0, 1, 201)[1:]
    curves = _counts(scored, grid).astype(float)
    curves[2, curves[2] > 2.5 * sought.sum()] = np.nan  # or a rare class's own lines would lie flat
    best = thresholds[np.argmax(caught / (caught + (missed + false) / 2))]
    label = scored.target.labels[scored.sought]
    quoted_label = shlex.quote(str(label))
    command = either(
        f"model.predict_proba(X)[:, {scored.sought}] >= {best}\n"
        f"model.set_params(pos_label={label!r}, threshold={best}).fit(X_train, y_train)",
        f"plainnet predict MODEL DATA --positive {quoted_label} --threshold {best}\n"
        f"plainnet fit … --positive {quoted_label} --threshold {best}",
    )
    return [
        Grid(
            title="What each threshold gives",
            note=f"A row is called {name} when its probability is at least the threshold. "
            f"The one in use is marked. One that is “for” a recall reaches it on the "
            f"{counted(int(sought.sum()), 'row')} of that class here. On new rows, the one for "
            f"{_QUOTED_RECALL:.0%} may give as little as {lower_bound(_QUOTED_RECALL, sought.sum()):.0%}, "
            "so aim higher if you must not fall short.",
            headings=["threshold", "caught", "missed", "falsely flagged", "recall", "precision"],
            rows=rows,
            right=range(6),
            shown=len(rows),
            hints=[f"for {goals[cut]:.0%} recall" if cut in goals else "" for cut in thresholds],
            marked=thresholds.tolist().index(in_use),
            width="half",
        ),
        Picture(
            title="At any threshold",
            note=f"Of {scored.table.length:,} rows, {sought.sum():,} are {name}. "
            "The dotted line is the threshold in use.",
            svg=inline_svg(charts.lines("threshold", "rows", grid, curves, mark=scored.threshold)),
            legend=list(zip(charts.SERIES_COLOURS, ("caught", "missed", "falsely flagged"), strict=True)),
        ),
        Code(
            title="To set it",
            text=command,
            note=f"The first line applies it once, and the second keeps it in the model. "
            f"Of those listed, {best} has the "
            "best F1; choose yours by what a miss and a false alarm cost you.",
            width="whole",
        ),
    ]
