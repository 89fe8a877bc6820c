"""A linear model as a candidate, which is solved to its optimum and is always the only one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np

from plainnet.model.ensemble import Ensemble, Member
from plainnet.model.objectives import AbsoluteError, Huber, SquaredError
from plainnet.model.record import CandidateRecord, LinearStatistics
from plainnet.model.target import Target
from plainnet.parameters.words import Solver, StandardErrors
from plainnet.support.errors import notice, require
from plainnet.support.wording import either, number, option
from plainnet.training.candidate import Candidate, Run
from plainnet.training.features import Features
from plainnet.training.held_out import HeldOut, averaged
from plainnet.training.linear.assumptions import WeightKind
from plainnet.training.linear.inference import cluster_keys
from plainnet.training.linear.job import Job
from plainnet.training.linear.least_squares import RESOLUTION, factorise
from plainnet.training.linear.lone_levels import with_lone_levels_rounded
from plainnet.training.linear.regression import Factored, can_factor, fit_regression
from plainnet.training.linear.solvers import (
    Penalty,
    elastic_net,
    huber_optimum,
    least_absolute_deviations,
    optimum,
)
from plainnet.training.linear.statistics import Method, with_statistics
from plainnet.training.linear.validation import (
    best_strength_for_least_squares,
    held_out_outputs,
    rough_held_out_outputs,
    walk_to_best_strength,
)
from plainnet.training.progress import Progress
from plainnet.training.run_files import RunFile
from plainnet.training.runtime import Runtime
from plainnet.training.task import Task


@dataclass(frozen=True, kw_only=True)
class LinearRun(Run):
    model: Ensemble  # with its statistics

    def as_model(
        self,
        target: Target,
        members: Sequence[Member],
        settings: dict[str, Any],
        candidates: Sequence[CandidateRecord],
    ) -> Ensemble:
        return self.model


@dataclass(frozen=True)
class LinearSpec(Candidate):
    """Its one member trains on every row.

    The folds serve to choose the penalty, and to predict held-out rows.
    """

    kind, name = "linear", "linear"

    strength: float | None  # of the `Penalty`; None to choose it by cross-validation
    l1_ratio: float = 0.0
    intercept: bool = True
    solver: Solver = "auto"
    standard_errors: StandardErrors = "classical"
    weights: WeightKind = "none"
    tolerance: float | None = None  # the share of the loss that is not worth a step, if only scores matter
    predicts_held_out: bool = False  # as a threshold's goal needs
    resolution: float = RESOLUTION  # the relative difference below which columns count as equal
    seed: int = 0

    def job(self, task: Task, features: Features) -> Job:
        is_tally = self.weights == "counts" and self.standard_errors != "classical"
        return Job(task, features, self.intercept, self.resolution, is_tally)

    def fit(self, task: Task, features: Features, runtime: Runtime, file: RunFile | None) -> Run:
        job = self.job(task, features)
        objective, design = job.target.objective, job.design
        is_least_squares = isinstance(objective, SquaredError) and not job.moments.gaps
        self._check(job, is_least_squares)
        is_small = is_least_squares and can_factor(design.first, job.moments.rows)
        strength, start = self._strength(job, is_small)
        penalty, factored = Penalty(strength, self.l1_ratio), None
        if is_least_squares and not penalty.lasso:
            model, factored = self._ridge(job, penalty)
        else:
            theta, has_errors = self._solve(job, penalty, is_small, start)
            method = Method.choose(job, theta, self.standard_errors, self.weights) if has_errors else None
            model = with_statistics(job, theta, penalty, method)
        model = self.without_exact_rows(model, job)

        theta, parts = model.coefficients[int(not job.intercept) :], []
        if self.predicts_held_out:
            parts = held_out_outputs(design, objective, penalty, theta)
        elif job.target.one_class_a_row:
            parts = rough_held_out_outputs(design, objective, penalty, theta, job.moments.rows)
        elif job.target.is_regression and job.target.width == 1 and not model.normal_intervals:
            parts = [_errors_for_intervals(job, theta)]
        return LinearRun(
            self, model.members, averaged(parts, objective), Progress([]), state=factored, model=model
        )

    def without_exact_rows(self, model: Ensemble, job: Job, has_all_rows: bool = True) -> Ensemble:
        """The model as it is kept. Whoever asks for classical errors gets the textbook's very digits."""
        if self.standard_errors == "classical":
            return model
        return with_lone_levels_rounded(model, job, has_all_rows)

    def _check(self, job: Job, is_least_squares: bool) -> None:
        require(
            self.solver == "auto" or job.design.count == 1,
            f"Streamed least squares is always solved exactly. Leave out {option('solver')}, or "
            f"{either('use read_table', 'pass --no-stream')}.",
        )
        require(
            self.solver == "auto" or (is_least_squares and not self.l1_ratio),
            f"{option('solver', self.solver)} is for least squares and ridge regression, with no gaps "
            f"among the targets. Leave out {option('solver')}.",
        )
        require(
            self.standard_errors != "cluster" or len(cluster_keys(job.design)) > 1,
            f"{option('standard_errors', 'cluster')} needs two clusters or more, named by "
            f"{either('groups', '--group-by')}.",
        )
        if isinstance(objective := job.target.objective, AbsoluteError | Huber):
            loss = option("loss", objective.kind)
            require(job.target.width == 1, f"A linear model with {loss} takes one target at a time.")
            require(
                self.strength == 0 or (self.strength and isinstance(objective, Huber)),
                f"A linear model with {loss} cannot choose its penalty, and absolute_error takes none: leave "
                f"out {option('alpha')}, or give a number with {option('loss', 'huber')}.",
            )

    def _strength(self, job: Job, is_small: bool) -> tuple[float, np.ndarray | None]:
        """The penalty's, and any θ that the search for it has left to start from."""
        if self.strength is not None:
            return self.strength, None
        if is_small:
            best, start = best_strength_for_least_squares(job.design, self.l1_ratio), None
        else:
            best, start = walk_to_best_strength(
                job.design, job.target.objective, self.l1_ratio, self.tolerance
            )
        name, value = ("alpha", best) if job.target.is_regression else ("C", 0.5 / best)
        notice(f"Cross-validation chose {option(name)} {number(value, 3)}.")
        return best, start

    def _ridge(self, job: Job, penalty: Penalty) -> tuple[Ensemble, Factored | None]:
        """Least squares or ridge regression, and what `partial_fit` needs to go on from it."""
        model, factored = fit_regression(job, self.solver, penalty.strength, np.random.default_rng(self.seed))
        if cast(LinearStatistics, model.record.linear).errors is None:
            return model, factored
        if self.standard_errors == "auto" and factored and not _can_be_squared(factored):
            return model, factored
        theta = model.coefficients[int(not job.intercept) :]
        method = Method.choose(job, theta, self.standard_errors, self.weights)
        if method.kind == "classical" and method.follows_time is None and not job.is_tally:
            return model, factored
        intervals = model.normal_intervals if self.standard_errors == "auto" else None
        model = replace(with_statistics(job, theta, penalty, method), normal_intervals=intervals)
        return model, factored and replace(factored, suits_classical=False)

    def _solve(
        self, job: Job, penalty: Penalty, is_small: bool, start: np.ndarray | None
    ) -> tuple[np.ndarray, bool]:
        """θ, and whether it has standard errors. A lasso's choice of columns, or a median, has none."""
        objective, design = job.target.objective, job.design
        if isinstance(objective, AbsoluteError):
            theta, is_finite = least_absolute_deviations(design), False
        elif isinstance(objective, Huber):
            theta, objective = huber_optimum(design, penalty, optimum(design, SquaredError(), penalty)[0])
            job.target, is_finite = replace(cast(Any, job.target), objective=objective), objective.delta > 0
        elif is_small:
            theta, is_finite = elastic_net(factorise(design.blocks, job.intercept), penalty), True
        else:  # which records each of its steps
            theta, is_finite = optimum(design, objective, penalty, job.record, start, self.tolerance)
            return theta, is_finite and not penalty.lasso
        job.record(theta)
        return theta, is_finite and not penalty.lasso


def _can_be_squared(factored: Factored) -> bool:
    """Whether the values are small enough for any errors but the classical, which need no squares of X."""
    return bool(np.abs(factored.factor.triangle).max() < 1e150)


def _errors_for_intervals(job: Job, theta: np.ndarray) -> HeldOut:
    """The training rows' own, if the coefficients are too few to have fitted them much. Else none."""
    first = job.design.first
    outputs = first.outputs(job.padded(theta))
    every_row = HeldOut(np.arange(first.length), outputs, first.targets, first.weights, first.exposure)
    few_coefficients = 10 * np.count_nonzero(theta) <= job.moments.rows
    return every_row if few_coefficients else every_row.take(slice(0))
