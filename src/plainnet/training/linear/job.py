"""A dataset as the linear solvers take it, and the record of fitting it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Literal, cast

import numpy as np

from plainnet.datasets.dataset import Dataset
from plainnet.encoders.base import REVISION, Encodings, TextEncoding
from plainnet.encoders.rows import Examples
from plainnet.model.ensemble import Ensemble, Member
from plainnet.model.network import perceptron
from plainnet.model.record import History, LinearStatistics, TrainingRecord
from plainnet.model.target import Target
from plainnet.support.errors import require
from plainnet.training.class_weights import check_class_weight, reweighted, weigh_classes
from plainnet.training.history import training_figures
from plainnet.training.linear.inference import StandardErrors
from plainnet.training.linear.least_squares import FLOAT32_RESOLUTION, RESOLUTION
from plainnet.training.linear.problem import Design, Moments, Problem
from plainnet.training.shards import Encoded, as_examples, encode_dataset
from plainnet.training.targets import NO_OPTIONS, TargetOptions, fit_target

Solver = Literal["auto", "normal", "batch_gd", "minibatch_gd", "sgd"]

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
        self.network, self.class_weights = perceptron(inputs, (), target.objective), encoded.class_weights
        self.design = Design(len(encoded.lengths), lambda index: self._problem(encoded.read(index)))
        if self.design.count == 1:
            self.design = Design.of(self.design.first)
        self._validation = None
        if validation:
            self._validation = Design.of(self._problem(as_examples(self.plan, target, validation)))
        for problem in self.design if target.objective.lowest is not None else ():
            target.objective.check(problem.targets)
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
        return Problem(dense, rows.sparse, examples.targets, weights, self.intercept, rows.exposure)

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
        **more: Any,
    ) -> Ensemble:
        """`more` has further fields of `LinearStatistics`."""
        require(np.isfinite(theta).all(), "The coefficients overflow. Rescale the columns or the target.")
        errors, moments = None if errors is None else self.padded(errors), self.moments
        statistics = LinearStatistics(
            moments.rows, r2, moments.feature_means, self.intercept, penalty, errors, freedom, **more
        )
        network = replace(self.network, objective=self.target.objective)
        member = Member(self.plan, network, network.dense[0].from_matrix(self.padded(theta)))
        return Ensemble(self.target, (member,), TrainingRecord(self.history, linear=statistics))


@dataclass(frozen=True)
class LinearChoices:
    """What the user asked of a linear model."""

    strength: float | None  # of the `Penalty`; None to choose it by cross-validation
    l1_ratio: float = 0.0
    intercept: bool = True
    text: TextEncoding = "tfidf"
    solver: Solver = "auto"
    standard_errors: StandardErrors = "classical"
    class_weight: Any = None
    target: TargetOptions = NO_OPTIONS
    pretrained: tuple[tuple[str, str], ...] = ()  # as in `Encodings`
    tolerance: float | None = (
        None  # the share of the loss that is not worth a step, if scores are all that matter
    )


@contextmanager
def open_job(
    data: Dataset, choices: LinearChoices, validation: Dataset | None = None, labels: np.ndarray | None = None
) -> Iterator[Job]:
    """`labels` has every class, if `data` may not."""
    target = fit_target(data if labels is None else replace(data, y=labels), options=choices.target)
    if choices.class_weight is not None:
        check_class_weight(choices.class_weight, target)
    encodings = Encodings("raw", "dummy", choices.text, pretrained=choices.pretrained, revision=REVISION)
    with encode_dataset(data, target, encodings, class_weight=choices.class_weight) as encoded:
        yield Job(data, target, encoded, choices.intercept, validation)


def continued_job(data: Dataset, earlier: Ensemble, class_weight: Any = None) -> Job:
    """More rows for a model, whose history it carries on."""
    plan, statistics = earlier.leader.plan, cast(LinearStatistics, earlier.record.linear)
    if class_weight is not None:
        data = reweighted(data, earlier.target, weigh_classes(class_weight, earlier.target, data))
    encoded = Encoded(plan, [data.rows], lambda _: as_examples(plan, earlier.target, data))
    job = Job(data, earlier.target, encoded, statistics.fit_intercept)
    job.history.update(training_figures(earlier.record.history))
    return job
