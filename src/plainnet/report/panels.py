"""The parts of a page, as plain data. The template draws each by its class's name.

Users' text goes only into these fields, which the template escapes, and never into a picture. So a label
wraps, can be selected, and is drawn in a font that has its script.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from markupsafe import Markup

from plainnet.evaluation.metrics import COVERAGE
from plainnet.report.widths import ems, table_ems
from plainnet.support.wording import number

METRICS = {
    "deviance": "deviance ↓",
    "rmse": "RMSE ↓",
    "mae": "mean absolute error ↓",
    "r2": "R² ↑",
    "accuracy": "accuracy ↑",
    "balanced_accuracy": "balanced accuracy ↑",
    "log_loss": "log loss ↓",
    "auc": "AUC ↑",
    "precision": "precision ↑",
    "recall": "recall ↑",
    "f1": "F1 ↑",
    "average_precision": "average precision ↑",
    "gini": "Gini ↑",
    "ks": "KS ↑",
    "false_positive_rate": "false positive rate ↓",
    "false_negative_rate": "false negative rate ↓",
    "flagged": "share flagged",
    "bias": "bias",
    "coverage": "coverage",
}

MEANINGS = {
    "deviance": "How unlikely the true values are under the loss. 0 is perfect.",
    "rmse": "The typical error, in the target's units, with large ones counting more.",
    "mae": "How far off a prediction is, on average.",
    "r2": "The share of the target's variance that is explained.",
    "accuracy": "The share of rows that are answered rightly.",
    "balanced_accuracy": "Accuracy, with every class counting equally.",
    "log_loss": "How surprised its probabilities are by the truth. 0 is perfect.",
    "auc": "How often a row of a class is ranked above one that is not. Guessing gives 0.5.",
    "precision": "Of the rows called {positive}, the share that are.",
    "recall": "Of the rows that are {positive}, the share that are found.",
    "f1": "Precision and recall in one figure.",
    "average_precision": "Precision, averaged over every threshold.",
    "gini": "Twice the AUC, less 1. Guessing gives 0.",
    "ks": "The widest gap, at any threshold, between the shares of the two classes that are flagged.",
    "false_positive_rate": "Of the rows that are not {positive}, the share that are called so.",
    "false_negative_rate": "Of the rows that are {positive}, the share that are missed.",
    "flagged": "The share of all the rows that are called {positive}.",
    "bias": "The mean prediction, less the true mean. 0 is best.",
    "coverage": f"The share of true values that lie within their {COVERAGE:.0%} intervals.",
}
_PERCENTAGES = (
    *("accuracy", "balanced_accuracy", "precision", "recall"),
    *("false_positive_rate", "false_negative_rate", "flagged", "coverage"),
)
LONGEST_CELL = 300


@dataclass(frozen=True, kw_only=True)
class Panel:
    title: str
    note: str = ""
    width: Literal["third", "half", "whole"] = "third"  # of a wide screen, at least


@dataclass(frozen=True, kw_only=True)
class Picture(Panel):
    svg: Markup
    legend: Sequence[tuple[str, str]] = ()  # (colour, name)


@dataclass(frozen=True, kw_only=True)
class Grid(Panel):
    """A table. Rows after the first `shown` fold away. Where it cannot fit, each row becomes a list."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    right: Sequence[int] = ()  # the columns of numbers
    shown: int = 12
    hints: Sequence[str] = ()  # for each row: small print under its first cell
    marked: int | None = None  # a row to highlight

    @cached_property
    def ems(self) -> int:
        """The least width in which it fits."""
        return table_ems(self.headings, self.rows, self.right)


@dataclass(frozen=True)
class Bar:
    label: str
    text: str
    span: tuple[float, float]  # start and length, in percent of the track
    whisker: tuple[float, float] | None
    colour: str = ""  # if not the usual one


@dataclass(frozen=True, kw_only=True)
class Bars(Panel):
    bars: Sequence[Bar]
    shown: int = 15
    legend: Sequence[tuple[str, str]] = ()  # (colour, name)


@dataclass(frozen=True, kw_only=True)
class Matrix(Panel):
    labels: Sequence[str]
    counts: list[list[int]]  # actual by predicted
    shares: list[list[float]]  # of each row's total

    @property
    def ems(self) -> int:
        """The least width of its counts."""
        widest = f"{max(map(max, self.counts)):,}"
        return math.ceil(len(self.labels) * (ems(widest.rjust(2, "0")) + 0.3))


@dataclass(frozen=True, kw_only=True)
class Words(Panel):
    groups: Sequence[tuple[str, Sequence[tuple[str, float]]]]  # (class, [(word, strength from 0 to 1)])
    shown: int = 12


@dataclass(frozen=True, kw_only=True)
class Gallery(Panel):
    images: Sequence[tuple[str, Sequence[str]]]  # (data URI, lines of the caption)


@dataclass(frozen=True, kw_only=True)
class Code(Panel):
    text: str


@dataclass(frozen=True)
class Section:
    title: str
    panels: Sequence[Panel]


def bars(
    labels: Sequence[str],
    values: np.ndarray,
    texts: Sequence[str],
    ranges: np.ndarray | None = None,
    extent: float = 0.0,
) -> list[Bar]:
    """Bars from zero on one scale. `ranges`, (bars, 2), adds a whisker to each.

    The track spans at least `extent`, so that several charts can share a scale.
    """
    everything = np.concatenate([[0], values, [] if ranges is None else ranges.ravel()])
    extent = max(extent, np.ptp(everything)) or 1
    low = everything.min() - (extent - np.ptp(everything)) / 2

    def place(one: float, other: float) -> tuple[float, float]:
        return round(100 * (min(one, other) - low) / extent, 2), round(100 * abs(one - other) / extent, 2)

    return [
        Bar(label, text, place(0, value), None if ranges is None else place(*ranges[index]))
        for index, (label, value, text) in enumerate(zip(labels, values, texts, strict=True))
    ]


def signed(value: float, digits: int = 3) -> str:
    return ("+" if value > 0 else "") + number(value, digits)


def percent(value: float | None) -> str:
    return "–" if value is None or np.isnan(value) else f"{value:.1%}"


def quoted(name: str) -> str:
    return f"“{clipped(name)}”"


def clipped(text: str, longest: int = LONGEST_CELL) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def spelt_metric(key: str, value: float | None) -> str:
    if key in _PERCENTAGES:
        return percent(value)
    is_in_own_units = key in ("rmse", "mae", "deviance", "bias") or key not in METRICS
    return number(value) if value is None or is_in_own_units or abs(value) > 1000 else f"{value:z.4f}"
