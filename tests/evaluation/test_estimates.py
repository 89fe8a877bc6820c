"""Intervals: the slopes behind them are the scores' own, and they hold the truth as often as they say."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax
from scipy.stats import binomtest
from sklearn.metrics import mean_absolute_error

from plainnet.evaluation.estimates import Units, estimate_scores
from plainnet.evaluation.metrics import Answers, Scorer
from plainnet.evaluation.user_metrics import UserMetric
from plainnet.model.objectives import Poisson, SquaredError
from plainnet.model.target import MultilabelTarget, RegressionTarget, class_target, with_threshold


def answers_for(task, rng, rows):
    signal, noise = rng.normal(size=(2, rows, 3))
    weights, gaps = rng.uniform(0.5, 2, rows), np.where(rng.random((rows, 3)) < [0, 0.2, 0.2], np.nan, 0)
    if task == "number":
        bounds = signal[:, :1] + [-1, 1]
        return Answers.of(RegressionTarget(), (signal + noise)[:, :1], signal[:, :1], weights, bounds)
    if task == "numbers":
        target = RegressionTarget(SquaredError(3), is_vector=False)
        return Answers.of(target, signal + noise + gaps, signal, weights)
    if task == "count":
        target, rates = RegressionTarget(Poisson(), error="deviance"), np.exp(signal[:, :1] / 2)
        return Answers.of(target, rng.poisson(rates).astype(float), rates, weights)
    if task == "two classes":
        chances = expit(1.5 * signal[:, 0].round(1))  # with ties
        target, truth = with_threshold(class_target((0, 1)), 0.4, 0), rng.random(rows) > chances
        return Answers.of(target, truth.astype(int), np.column_stack([chances, 1 - chances]), weights)
    if task == "classes":
        truth = (signal + noise).argmax(axis=1)
        truth[0] = 3  # which the model lacks
        return Answers.of(class_target((0, 1, 2)), truth, softmax(signal, axis=1), weights)
    return Answers.of(MultilabelTarget((0, 1, 2)), (signal + noise > 0) + gaps, expit(signal), weights)


def scorer_of(answers):
    scorer = Scorer.of(answers.target)
    scorer.add(answers)
    return scorer


def estimates_of(answers, groups=None):
    return estimate_scores(answers, Units(answers.weights, groups))


@pytest.mark.parametrize("task", ["number", "numbers", "count", "two classes", "classes", "labels"])
def test_each_slope_is_the_scores_derivative_by_the_rows_weight(task):
    answers, step = answers_for(task, np.random.default_rng(0), 40), 1e-5
    scorer = scorer_of(answers)
    slopes = scorer.slopes()
    assert slopes.keys() == scorer.scores().keys()
    for row, nudge in enumerate(step * np.eye(40)):
        up, down = (
            scorer_of(replace(answers, weights=answers.weights + by)).scores() for by in (nudge, -nudge)
        )
        expected = {name: (up[name] - down[name]) / (2 * step) for name in up}
        assert {name: values[row] for name, values in slopes.items()} == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize("task", ["number", "two classes"])
def test_intervals_hold_the_truth_where_rows_have_weights_and_groups(task):
    rng, groups = np.random.default_rng(1), np.repeat(np.arange(150), 4)
    truth = scorer_of(answers_for(task, rng, 200_000)).scores()
    held, held_without_groups = [], []
    for _ in range(150):
        copies = answers_for(task, rng, 150).take(groups)
        for tally, estimates in (
            (held, estimates_of(copies, groups)),
            (held_without_groups, estimates_of(copies)),
        ):
            tally.append(
                [estimates[name].low <= value <= estimates[name].high for name, value in truth.items()]
            )
    assert np.mean(held, axis=0).min() > 0.88
    assert 0.92 < np.mean(held) < 0.98
    assert np.mean(held_without_groups) < 0.8


@pytest.mark.parametrize(("right", "rows"), [(1, 1), (0, 12), (12, 12), (150, 200)])
def test_a_share_has_wilsons_interval_even_if_every_row_agrees(right, rows):
    answers = Answers.of(
        class_target((0, 1, 2)), (np.arange(rows) >= right).astype(int), np.array([0.8, 0.1, 0.1])
    )
    accuracy = estimates_of(answers)["accuracy"]
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert (accuracy.low, accuracy.high) == pytest.approx(expected, abs=1e-3)


def test_neither_the_scale_of_the_weights_nor_rows_without_weight_change_an_interval():
    answers = answers_for("two classes", np.random.default_rng(2), 100)
    padded = replace(answers, weights=1e6 * answers.weights * (np.arange(100) < 60))
    for name, expected in estimates_of(answers.take(np.arange(60))).items():
        estimate = estimates_of(padded)[name]
        assert (estimate.low, estimate.high) == pytest.approx((expected.low, expected.high))


def test_the_bootstrap_of_a_users_metric_agrees_with_the_slopes():
    groups = np.repeat(np.arange(200), 3)
    answers = answers_for("number", np.random.default_rng(3), 200).take(groups)
    units = Units(answers.weights, groups)
    ours = estimate_scores(answers, units)["mae"]
    theirs = UserMetric("mine", mean_absolute_error).estimate(
        answers, answers.truth[:, 0], units, strict=True
    )
    assert theirs.value == pytest.approx(ours.value)
    assert theirs.high - theirs.low == pytest.approx(ours.high - ours.low, rel=0.15)
