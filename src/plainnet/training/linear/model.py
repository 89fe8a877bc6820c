"""A fitted linear model as plain data: all that prediction, saving, `summary` and export need."""

from dataclasses import dataclass

import numpy as np

from plainnet.columns.table import Table
from plainnet.encoders.plan import FeaturePlan
from plainnet.encoders.rows import Rows
from plainnet.model.target import Target
from plainnet.support.errors import require
from plainnet.training.history import History
from plainnet.training.linear.problem import linear_outputs


@dataclass(frozen=True)
class Statistics:
    rows: int  # of positive weight
    r2: np.ndarray  # (targets,), NaN for a constant target; for a classifier, McFadden's, as (1,)
    errors: np.ndarray | None = None  # standard errors, shaped like θ; NaN where undetermined
    degrees_of_freedom: int | None = None  # of the residuals; None for a classifier, whose tests are normal


@dataclass(frozen=True)
class LinearModel:
    """The outputs are θ[0] + features · θ[1:], in the user's units or as logits."""

    plan: FeaturePlan
    target: Target
    theta: np.ndarray  # (1 + features, outputs) float64, the features as in `plan.feature_names()`
    feature_means: np.ndarray  # (features,) float64: the average training row
    fit_intercept: bool
    penalty: float  # alpha, or 1 / C
    statistics: Statistics
    history: History

    def __post_init__(self) -> None:
        inputs, errors = self.plan.inputs, self.statistics.errors
        features = inputs.numbers + inputs.pixels + inputs.sparse
        require(
            (self.plan.encodings.numeric, self.plan.encodings.categorical) == ("raw", "dummy")
            and self.theta.shape == (1 + features, self.target.outputs)
            and self.theta.dtype == np.float64
            and self.feature_means.shape == (features,)
            and (errors is None or errors.shape == self.theta.shape)
            and self.statistics.r2.shape == (self.target.width if self.target.task == "regression" else 1,)
            and self.history.get("train_loss"),
            "The linear model does not match its columns.",
        )
        require(np.isfinite(self.theta).all(), "A coefficient is not finite.")

    def predict(self, table: Table, threads: int = 1) -> np.ndarray:
        rows = self.plan.encode(table)
        with np.errstate(over="ignore", invalid="ignore"):
            outputs = linear_outputs(dense_features(self.plan, rows), rows.sparse, self.theta)
        require(np.isfinite(outputs).all(), "Some rows hold values too large for this model to take.")
        return self.target.decode(outputs)


def dense_features(plan: FeaturePlan, rows: Rows) -> np.ndarray:
    """(rows, columns) float64: the numbers, or an image's pixels from 0 to 1."""
    if rows.pixels is not None and plan.pixel_values is not None:
        return plan.pixel_values.astype(np.float64)[rows.pixels]
    return np.empty((rows.length, 0)) if rows.numbers is None else rows.numbers
