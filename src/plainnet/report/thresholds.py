"""Panels for choosing between two classes: what each threshold catches, misses and falsely flags."""

import shlex

import numpy as np

from plainnet.evaluation.scored import Scored
from plainnet.report import charts
from plainnet.report.page import inline_svg
from plainnet.report.panels import Code, Grid, Panel, Picture, percent, quoted
from plainnet.support.wording import either

_USUAL = (0.9, 0.7, 0.5, 0.3, 0.1)
_RECALLS = (0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)  # where one class is rare, the usual ones say little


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


def threshold_panels(scored: Scored) -> list[Panel]:
    if not scored.target.is_binary or not (sought := scored.truth == scored.sought).any():
        return []
    name = quoted(scored.outputs[scored.sought])
    by_recall = np.quantile(scored.predicted[sought, scored.sought], 1 - np.array(_RECALLS))
    rounded = {
        float(f"{each:.2g}") if each < 0.99 else float(f"{each:.4f}") for each in (*_USUAL, *by_recall)
    }
    thresholds = np.array(
        sorted(
            {each for each in rounded if f"{each:.3g}" != f"{scored.threshold:.3g}"} | {scored.threshold},
            reverse=True,
        )
    )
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
        [f"{cut:.4g}", *(f"{count:,}" for count in counts), percent(recall), percent(precision)]
        for cut, *counts, recall, precision in columns
    ]

    grid = np.linspace(0, 1, 201)[1:]
    curves = _counts(scored, grid).astype(float)
    curves[2, curves[2] > 2.5 * sought.sum()] = np.nan  # or a rare class's own lines would lie flat
    best = thresholds[np.argmax(caught / (caught + (missed + false) / 2))]
    label = scored.target.labels[scored.sought]
    quoted_label = shlex.quote(str(label))
    command = either(
        f"model.predict_proba(X)[:, {scored.sought}] >= {best:.4g}\n"
        f"model.set_params(pos_label={label!r}, threshold={best:.4g}).fit(X_train, y_train)",
        f"plainnet predict MODEL DATA --positive {quoted_label} --threshold {best:.4g}\n"
        f"plainnet fit … --positive {quoted_label} --threshold {best:.4g}",
    )
    return [
        Grid(
            title="What each threshold gives",
            note=f"A row is called {name} when its probability is at least the threshold. "
            "The one in use is marked.",
            headings=["threshold", "caught", "missed", "falsely flagged", "recall", "precision"],
            rows=rows,
            right=range(6),
            shown=len(rows),
            marked=thresholds.tolist().index(scored.threshold),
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
            f"Of those listed, {best:.4g} has the "
            "best F1; choose yours by what a miss and a false alarm cost you.",
            width="whole",
        ),
    ]
