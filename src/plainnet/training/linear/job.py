"""A dataset as the linear solvers take it, and the record of fitting it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import reduce
from typing import cast

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.encoders.base import REVISION, Encodings, TextEncoding
from plainnet.encoders.rows import Examples
from plainnet.model.ensemble import Ensemble, Member
from plainnet.model.network import perceptron
from plainnet.model.record import History, LinearStatistics, TrainingRecord
from plainnet.model.target import Target, fit_target
from plainnet.support.errors import require
from plainnet.training.history import training_figures
from plainnet.training.linear.least_squares import FLOAT32_RESOLUTION, RESOLUTION
from plainnet.training.linear.problem import Design, Moments, Problem
from plainnet.training.shards import Encoded, as_examples, encode_dataset

_MOST_COEFFICIENTS = 100_000_000


class Job:
    def __init__(
        self,
        data: Dataset,
        target: Target,
        encoded: Encoded,
        intercept: bool,
        validation: Dataset | None = None,
    ) -> None:
        self.plan, self.target, self.intercept, self.history = encoded.plan, target, intercept, History()
        inputs = self.plan.inputs
        features = inputs.numbers + inputs.pixels + inputs.sparse
        require(
            features or intercept, "No column varies and there is no intercept, so there is nothing to fit."
        )
        require(
            features * target.outputs <= _MOST_COEFFICIENTS,
            f"{features:,} features for each of {target.outputs:,} outputs is over the limit of "
            f"{_MOST_COEFFICIENTS:,} coefficients.",
        )
        self.network = perceptron(inputs, (), target.objective)
        self.design = Design(len(encoded.lengths), lambda index: self._problem(encoded.read(index)))
        if self.design.count == 1:
            self.design = Design.of(self.design.first)
        self._validation = None
        if validation:
            self._validation = Design.of(self._problem(as_examples(self.plan, target, validation)))
        self.moments = reduce(
            Moments.merged, (Moments.of(problem, target.objective) for problem in self.design)
        )
        # A float32 column that is the sum of two others is so only to 7 digits.
        single = len(data.table.numbers) and all(column.dtype == np.float32 for column in data.table.numbers)
        self.resolution = FLOAT32_RESOLUTION if single else RESOLUTION

    def _problem(self, examples: Examples) -> Problem:
        rows = examples.rows
        dense = self.network.forward({}, rows, until=self.network.dense[0]).astype(np.float64, copy=False)
        weights = np.ones(rows.length) if examples.weights is None else examples.weights
        return Problem(dense, rows.sparse, examples.targets, weights, self.intercept)

    def padded(self, theta: np.ndarray) -> np.ndarray:
        """A solver's θ, with a row for the intercept even if none was fitted."""
        return theta if self.intercept else np.vstack([np.zeros(theta.shape[1]), theta])

    def record(self, theta: np.ndarray) -> None:
        """Add an epoch to the history, with the figures that a network's has."""
        objective = self.target.objective
        for part, design in (("train", self.design), ("val", self._validation)):
            if design is not None:
                sums = np.zeros(3)
                for problem in design:
                    z, y, weights = problem.outputs(self.padded(theta)), problem.targets, problem.weights
                    sums += weights.sum(), weights @ objective.losses(z, y), weights @ objective.metrics(z, y)
                for name, total in zip(("loss", objective.metric), sums[1:], strict=True):
                    self.history.setdefault(f"{part}_{name}", []).append(float(total / sums[0]))

    def model(
        self,
        theta: np.ndarray,
        penalty: float,
        r2: np.ndarray,
        errors: np.ndarray | None = None,
        freedom: int | None = None,
    ) -> Ensemble:
        require(np.isfinite(theta).all(), "The coefficients overflow. Rescale the columns or the target.")
        errors, moments = None if errors is None else self.padded(errors), self.moments
        statistics = LinearStatistics(
            moments.rows, r2, moments.feature_means, self.intercept, penalty, errors, freedom
        )
        member = Member(self.plan, self.network, self.network.dense[0].from_matrix(self.padded(theta)))
        return Ensemble(self.target, (member,), TrainingRecord(self.history, linear=statistics))


@contextmanager
def open_job(
    data: Dataset,
    intercept: bool,
    text: TextEncoding,
    validation: Dataset | None = None,
    labels: np.ndarray | None = None,
) -> Iterator[Job]:
    """`labels` has every class, if `data` may not."""
    target = fit_target(data if labels is None else replace(data, y=labels))
    with encode_dataset(data, target, Encodings("raw", "dummy", text, revision=REVISION)) as encoded:
        yield Job(data, target, encoded, intercept, validation)


def continued_job(data: Dataset, earlier: Ensemble) -> Job:
    """More rows for a model, whose history it carries on."""
    plan, statistics = earlier.leader.plan, cast(LinearStatistics, earlier.record.linear)
    encoded = Encoded(plan, [data.rows], lambda _: as_examples(plan, earlier.target, data))
    job = Job(data, earlier.target, encoded, statistics.fit_intercept)
    job.history.update(training_figures(earlier.record.history))
    return job
