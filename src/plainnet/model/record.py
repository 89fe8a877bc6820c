"""How a model was trained. It is kept beside the model, and no prediction depends on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from plainnet.support.errors import require

History = dict[str, list[float]]


@dataclass(frozen=True)
class LinearStatistics:
    """What a linear model's `summary` and exact explanations need."""

    rows: int  # of positive weight
    r2: np.ndarray  # (targets,), NaN for a constant target; for a classifier, McFadden's, as (1,)
    feature_means: np.ndarray  # (features,) float64: the average training row
    fit_intercept: bool
    penalty: float  # alpha, or 1 / C
    errors: np.ndarray | None = None  # standard errors, as (1 + features, outputs); NaN where undetermined
    degrees_of_freedom: int | None = None  # of the residuals; None for a classifier, whose tests are normal


@dataclass(frozen=True)
class ColumnSummaries:
    """What the training rows were like. Each array has a value for each column that the schema uses."""

    gaps: np.ndarray  # the share of the rows with no value
    lowest: np.ndarray  # NaN but for numbers and dates, like the next
    highest: np.ndarray
    rare: np.ndarray  # the share of the rows whose level occurs once: about how many new rows bring a new one


@dataclass(frozen=True)
class Candidate:
    """One setting that a fit tried. The members of those with weight are in the model, in this order."""

    name: str
    loss: float | None  # on held-out rows, as the target's `error`; None if none were, or if it diverged
    weight: float
    seconds: float
    settings: dict[str, Any]


@dataclass(frozen=True)
class TrainingRecord:
    history: History
    # An MLP's `settings_`. It is a plain dict, so that a new setting is no change of the file's format.
    settings: dict[str, Any] = field(default_factory=dict)
    kept_epochs: tuple[int, ...] = ()  # the epoch that each member's weights are from
    linear: LinearStatistics | None = None
    columns: ColumnSummaries | None = None
    candidates: tuple[Candidate, ...] = ()  # the three fields above `linear` are of the one with most weight

    def __post_init__(self) -> None:
        require(self.history.get("train_loss"), "The model has no history.")
        self.settings.update(
            {name: tuple(value) for name, value in self.settings.items() if isinstance(value, list)}
        )

    @property
    def settings_by_group(self) -> list[dict[str, Any]]:
        """The settings behind each of the ensemble's `groups`."""
        return [each.settings for each in self.candidates if each.weight] or [self.settings]


def flat_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Nested settings as the record holds them, with the encodings named as the estimators' parameters."""
    encodings = dict(settings["encodings"])
    named = {f"{kind}_encoding": encodings.pop(kind) for kind in ("numeric", "categorical", "text")}
    return {name: value for name, value in settings.items() if name != "encodings"} | named | encodings
