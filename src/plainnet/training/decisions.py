"""The last stage of a fit: what held-out predictions settle about acting on the model."""

from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np

from plainnet.model.ensemble import Ensemble
from plainnet.model.intervals import FEWEST_ROWS, Intervals, fit_intervals
from plainnet.model.record import PredictionSummary
from plainnet.model.reliability import Reliability, fit_reliability
from plainnet.model.target import Target
from plainnet.parameters.checks import Goal
from plainnet.support.wording import on_command_line
from plainnet.training.advice import tell_of_positive_class
from plainnet.training.combiner import Combiner
from plainnet.training.held_out import HeldOut
from plainnet.training.recipe import Holdout
from plainnet.training.task import Task
from plainnet.training.thresholds import meeting_goal

_DORMANT = 0.25  # of its row's spread: a prediction under this is as good as 0


@dataclass(frozen=True)
class Decisions:
    thresholds: tuple[float, ...] = ()  # the user's own, or those that meet their goal
    intervals: Intervals | None = None  # for one numeric target
    predictions: PredictionSummary | None = None  # against which later ones are checked for drift
    reliability: Reliability = field(default_factory=Reliability)  # for one class a row

    @classmethod
    def fit(cls, task: Task, combiner: Combiner, goal: Goal | None, holdout: Holdout) -> "Decisions":
        target, predicted = task.target, combiner.predicted(task.target)
        if not on_command_line():  # which says so beside its scores
            tell_of_positive_class(target)
        point_predictions = predicted[:, : len(target.labels) or target.width]
        summary = PredictionSummary.of(point_predictions) if len(predicted) else None
        if target.is_regression:
            chosen = combiner.held_out[combiner.weights.argmax()]
            intervals = _intervals(target, chosen, predicted) if target.width == 1 else None
            return cls(intervals=intervals, predictions=summary)
        truth, weights = combiner.held_out[0].answers(target, task.class_weights)
        if goal:
            target = meeting_goal(target, goal, truth, predicted, weights)
        if target.one_class_a_row:
            decided = target.decisions(predicted)
            more_rows = 1 / (1 - holdout.validation_fraction) if holdout.final_members else 1.0
            reliability = fit_reliability(predicted, decided, truth, weights, task.class_weights, more_rows)
            return cls(target.thresholds, predictions=summary, reliability=reliability)
        return cls(target.thresholds, predictions=summary)

    def applied_to(self, model: Ensemble) -> Ensemble:
        target = (
            replace(cast(Any, model.target), thresholds=self.thresholds) if self.thresholds else model.target
        )
        record = replace(model.record, predictions=self.predictions)
        return replace(
            model, target=target, intervals=self.intervals, reliability=self.reliability, record=record
        )


def _intervals(target: Target, held_out: HeldOut, predicted: np.ndarray) -> Intervals | None:
    """From the model's predictions for these rows."""
    baseline, has_floor = held_out.baseline(target), target.floor is not None
    if baseline and has_floor and len(predicted) >= FEWEST_ROWS:
        # Out of season, a series is 0 with no error at all, which says nothing of its errors in season.
        in_season = predicted[:, 0] > _DORMANT * baseline.spreads[:, 0]
        held_out, predicted = held_out.take(in_season), predicted[in_season]
        if len(predicted) < FEWEST_ROWS:
            return replace(Intervals.of_normal_errors(), lowest=0.0)
    truth, weights = held_out.answers(target)
    lowest = target.objective.lowest if target.error == "deviance" else None
    intervals = fit_intervals(predicted, truth[:, 0], weights, lowest, held_out.baseline(target))
    return replace(intervals, lowest=0.0) if intervals and has_floor else intervals
