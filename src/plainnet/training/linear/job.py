"""A data set as the linear solvers take it, and the record of fitting it."""

from dataclasses import dataclass, field, replace

import numpy as np

from plainnet.columns.schema import Schema
from plainnet.datasets.dataset import Dataset
from plainnet.encoders.plan import Encodings, FeaturePlan, fit_plan
from plainnet.encoders.rows import Rows
from plainnet.encoders.text import TextEncoding
from plainnet.model.target import GivenTarget, Target, Task, fit_target
from plainnet.support.errors import require
from plainnet.training.history import History
from plainnet.training.linear.least_squares import FLOAT32_RESOLUTION, RESOLUTION
from plainnet.training.linear.logistic import log_losses
from plainnet.training.linear.model import LinearModel, Statistics, dense_features
from plainnet.training.linear.problem import Problem, linear_outputs

_MOST_COEFFICIENTS = 100_000_000


@dataclass(frozen=True)
class Job:
    plan: FeaturePlan
    target: Target
    training: Problem
    resolution: float  # see `least_squares.RESOLUTION`
    validation: Problem | None = None
    history: History = field(default_factory=dict)

    def padded(self, theta: np.ndarray) -> np.ndarray:
        """A solver's θ, with a row for the intercept even if none was fitted."""
        return theta if self.training.intercept else np.vstack([np.zeros(theta.shape[1]), theta])

    def record(self, theta: np.ndarray) -> None:
        """Add an epoch to the history, with the figures that a network's has."""
        for part, problem in (("train", self.training), ("val", self.validation)):
            if problem is not None:
                outputs = linear_outputs(problem.dense, problem.sparse, self.padded(theta))
                for name, total in figure_sums(self.target.task, problem, outputs).items():
                    self.history.setdefault(f"{part}_{name}", []).append(float(total / problem.weights.sum()))

    def model(
        self, theta: np.ndarray, penalty: float, statistics: Statistics, means: np.ndarray | None = None
    ) -> LinearModel:
        """`means` is the average row, if `training` is only some of the rows."""
        require(np.isfinite(theta).all(), "The coefficients overflow. Rescale the columns or the target.")
        means, intercept = self.training.feature_means() if means is None else means, self.training.intercept
        return LinearModel(
            self.plan, self.target, self.padded(theta), means, intercept, penalty, statistics, self.history
        )


def figure_sums(task: Task, problem: Problem, outputs: np.ndarray) -> dict[str, float]:
    """The loss and the metric, summed over the weighted rows and averaged over the targets."""
    y = problem.targets
    if task == "regression":
        figures = {"loss": np.square(outputs - y), "mae": np.abs(outputs - y)}
    elif task == "multiclass":
        right = outputs.argmax(axis=1) == y.argmax(axis=1)
        figures = {"loss": log_losses(outputs, y, exclusive=True), "accuracy": right}
    else:
        figures = {
            "loss": log_losses(outputs, y, exclusive=False) / y.shape[1],
            "accuracy": (outputs > 0) == y,
        }
    return {name: float(np.mean(problem.weights @ values)) for name, values in figures.items()}


def linear_encodings(text: TextEncoding) -> Encodings:
    return Encodings("raw", "dummy", text)


def prepare(
    schema: Schema,
    data: Dataset,
    validation: Dataset | None,
    classification: bool,
    intercept: bool,
    text: TextEncoding,
    labels: GivenTarget | None = None,
) -> Job:
    """`labels` has every class, if `data` may not."""
    target = fit_target(labels or data.y, classification)
    plan, rows = fit_plan(schema, data.table, linear_encodings(text))
    job = new_job(plan, target, data, rows, intercept)
    if validation is None:
        return job
    held_out = new_job(plan, target, validation, plan.encode(validation.table), intercept)
    return replace(job, validation=held_out.training)


def new_job(plan: FeaturePlan, target: Target, data: Dataset, rows: Rows, intercept: bool) -> Job:
    features = plan.inputs.numbers + plan.inputs.pixels + plan.inputs.sparse
    require(features or intercept, "No column varies and there is no intercept, so there is nothing to fit.")
    require(
        features * target.outputs <= _MOST_COEFFICIENTS,
        f"{features:,} features for each of {target.outputs:,} outputs is over the limit of "
        f"{_MOST_COEFFICIENTS:,} coefficients.",
    )
    # A float32 column that is the sum of two others is so only to 7 digits.
    single = len(data.table.numbers) and all(column.dtype == np.float32 for column in data.table.numbers)
    problem = as_problem(plan, target, rows, target.encode(data.y.values), data.weights, intercept)
    return Job(plan, target, problem, FLOAT32_RESOLUTION if single else RESOLUTION)


def as_problem(
    plan: FeaturePlan,
    target: Target,
    rows: Rows,
    encoded: np.ndarray,
    weights: np.ndarray | None,
    intercept: bool,
) -> Problem:
    if target.task == "multiclass":
        encoded = (encoded == np.arange(target.outputs)).astype(np.float64)
    weights = np.ones(rows.length) if weights is None else weights
    return Problem(dense_features(plan, rows), rows.sparse, encoded, weights, intercept)
