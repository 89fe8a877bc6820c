"""How a model was trained. It is kept beside the model, and no prediction depends on it."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from plainnet.support.errors import ensure

History = dict[str, list[float]]
# Why a linear model's standard errors are of their kind, or are missing. `evaluation/summary.py` words each.
Remark = Literal[
    "class weights", "weights", "counts", "groups", "dispersion", "uneven spread", "unchecked", "corrected",
    "collinear", "penalty", "few rows", "few clusters", "few events", "too large", "one pass",
    "small group", "small group in one pass", "copies", "repeated value", "equal inputs",
    "untested slope", "too few for the slopes", "few events for the slopes", "dispersed tally",
    "no optimum", "descent", "over time", "batches",
]  # fmt: skip


@dataclass(frozen=True)
class GoodnessOfFit:
    """Each array is (targets,) float64, with NaN where a figure is undefined."""

    rows: np.ndarray  # that have the target
    parameters: np.ndarray  # the coefficients that the data determine, or that a lasso keeps
    log_likelihood: np.ndarray
    test: np.ndarray  # that all slopes are 0: F for least squares, and otherwise χ²
    test_freedom: np.ndarray  # the slopes that it tests
    freedom: np.ndarray  # for t and F; infinite where tests are normal
    test_p: np.ndarray | None = None  # if it does not simply follow from the three above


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
    goodness: GoodnessOfFit | None = None
    inflation: np.ndarray | None = None  # (features,): the variance inflation factors
    l1_ratio: float = 0.0
    standard_errors: str = "classical"  # the kind that was used, so never "auto"; or "quasi"
    error_freedom: np.ndarray | None = None  # of each t, shaped like `errors`, if not `goodness.freedom`
    remarks: tuple[Remark, ...] | None = None  # None in a file whose tests were never checked
    cluster_column: str = ""  # the one that clusters the errors, if the user named no groups


@dataclass(frozen=True)
class Distributions:
    """How a sample of each column's values fell into cells. `training/profile.py` says what those are."""

    rows: int
    cuts: np.ndarray  # (columns, most cuts) float32, padded with NaN
    counts: np.ndarray  # (columns, 2 × most cuts + 1) int32
    means: np.ndarray  # (columns,), like the next: of the values, or of a text's length
    deviations: np.ndarray

    def __post_init__(self) -> None:
        ensure(
            self.cuts.ndim == 2
            and self.counts.shape == (len(self.cuts), 2 * self.cuts.shape[1] + 1)
            and self.means.shape == self.deviations.shape == (len(self.cuts),)
            and (self.counts >= 0).all()
            and (self.counts.sum(axis=1) <= self.rows).all(),
            "The columns' distributions are inconsistent.",
        )


@dataclass(frozen=True)
class PredictionSummary:
    """Of held-out predictions, if there were any, and otherwise of the training rows'."""

    rows: int
    means: np.ndarray  # for each target, class or label
    deviations: np.ndarray
    kurtoses: np.ndarray | None = None  # 3 if normal, and far more if a few rows make most of the deviation

    @classmethod
    def of(cls, predicted: np.ndarray) -> "PredictionSummary":
        """Of (rows, outputs) predictions."""
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            means = predicted.mean(axis=0)
            deviations = predicted.std(axis=0)
            kurtoses = np.mean(np.square(np.square((predicted - means) / deviations)), axis=0)
        # Whole numbers are precise enough, and tell nothing of a single row.
        return cls(len(predicted), means, deviations, np.ceil(np.nan_to_num(kurtoses, nan=1.0)))


@dataclass(frozen=True)
class ColumnSummaries:
    """What the training rows were like. Each array has a value for each column that the schema uses."""

    gaps: np.ndarray  # the share of the rows with no value
    lowest: np.ndarray  # NaN but for numbers and dates, and rounded outwards, like the next
    highest: np.ndarray
    rare: np.ndarray  # the share of the rows whose level occurs once or has no code: about that of new levels


@dataclass(frozen=True)
class CandidateRecord:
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
    candidates: tuple[
        CandidateRecord, ...
    ] = ()  # the three fields above `linear` are of the one with most weight
    distributions: Distributions | None = None
    predictions: PredictionSummary | None = None
    training_predictions: PredictionSummary | None = None  # by the finished model, if those are held-out ones

    def __post_init__(self) -> None:
        ensure(self.history.get("train_loss"), "The model has no history.")
        for settings in (self.settings, *(candidate.settings for candidate in self.candidates)):
            settings.update({name: with_tuples(value) for name, value in settings.items()})

    @property
    def settings_by_group(self) -> list[dict[str, Any]]:
        """The settings behind each of the ensemble's `groups`."""
        return [each.settings for each in self.candidates if each.weight] or [self.settings]


def with_tuples(value: Any) -> Any:
    """A setting as it was before a file's JSON turned its tuples into lists."""
    return tuple(map(with_tuples, value)) if isinstance(value, list | tuple) else value
