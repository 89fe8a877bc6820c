"""The encoded rows as the linear solvers take them, and the record of fitting them."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from plainnet.encoders.rows import Examples
from plainnet.model.ensemble import Ensemble, Member
from plainnet.model.network import perceptron
from plainnet.model.record import History, LinearStatistics, TrainingRecord
from plainnet.support.errors import require
from plainnet.training.features import Features
from plainnet.training.linear.levels import with_average_levels
from plainnet.training.linear.problem import Design, Moments, Problem
from plainnet.training.shards import FoldedShard
from plainnet.training.task import Task

_MOST_COEFFICIENTS = 100_000_000


class Job:
    def __init__(
        self, task: Task, encoded: Features, intercept: bool, resolution: float, is_tally: bool = False
    ) -> None:
        """`resolution` is the relative difference below which columns count as equal.

        In a tally, the user's weights count observations.
        """
        target, self.class_weights, self.is_tally = task.target, task.class_weights, is_tally
        self.plan, self.target, self.intercept, self.resolution = encoded.plan, target, intercept, resolution
        self.groupings, self.history = task.groupings, History()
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
        self.design = Design(len(encoded.shards), lambda index: self._problem(encoded.read(index)))
        if self.design.count == 1:
            self.design = Design.of(self.design.first)
        self._validation = None
        if encoded.validation:
            self._validation = Design.of(self._problem(FoldedShard(encoded.validation, ())))
        for problem in self.design if target.objective.lowest is not None else ():
            target.objective.check(problem.targets)
        with_weight = (problem for problem in self.design if problem.weights.any())
        self.moments = reduce(
            Moments.merged, (Moments.of(problem, target.objective) for problem in with_weight)
        )

    def _problem(self, shard: FoldedShard) -> Problem:
        examples, rows = shard.examples, shard.examples.rows
        dense = self.network.forward({}, rows, until=self.network.dense[0]).astype(np.float64, copy=False)
        weights = np.ones(rows.length) if examples.weights is None else examples.weights
        return Problem(
            dense,
            rows.sparse,
            examples.targets,
            weights,
            self.intercept,
            rows.exposure,
            shard.folds,
            shard.groups,
            self._users_weights(examples, weights) if self.is_tally else None,
        )

    def _users_weights(self, examples: Examples, weights: np.ndarray) -> np.ndarray:
        """(rows,): the weights without the factors that an exposure or the class weights gave them."""
        if examples.rows.exposure is not None:
            weights = weights / examples.rows.exposure[:, 0] ** self.target.objective.degree
        if self.class_weights is None:
            return weights
        factors = self.class_weights[examples.targets[:, 0].astype(np.int64)]
        return np.divide(weights, factors, out=np.zeros(len(weights)), where=factors > 0)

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
        more.setdefault("remarks", ())
        statistics = LinearStatistics(
            moments.rows, r2, moments.feature_means, self.intercept, penalty, errors, freedom, **more
        )
        network = replace(self.network, objective=self.target.objective)
        plan = with_average_levels(self.plan, moments.feature_means)
        member = Member(plan, network, network.dense[0].from_matrix(self.padded(theta)))
        return Ensemble(self.target, (member,), TrainingRecord(self.history, linear=statistics))
