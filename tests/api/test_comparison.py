"""`compare`: one split for all, honest intervals, and no rival's failure stops the rest."""

import logging
import os
import subprocess
import sys
import time
from dataclasses import astuple

import numpy as np
import pytest
from scipy.stats import bootstrap
from sklearn.metrics import log_loss

from plainnet import LinearRegression, compare
from plainnet.columns.inputs import infer_table
from plainnet.comparison.compare import set_up
from plainnet.comparison.models import suitable_models
from plainnet.comparison.ranking import Outcome, rank
from plainnet.datasets.arguments import read_dataset
from plainnet.model.target import RegressionTarget
from plainnet.support import extras
from plainnet.support.errors import InputError, PlainnetWarning, notice, require, warn
from plainnet.support.processes import call_in_subprocess

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 3))
Y = 2 * X[:, 0] + RNG.normal(size=300)


def by_name(ranking):
    return {row["name"]: row for row in ranking.iter_rows(named=True)}


def zeros(rows):
    return read_dataset(np.ones((rows, 1)), np.zeros(rows), classification=False)


def test_the_interval_is_near_scipys_paired_bootstrap():
    rng = np.random.default_rng(1)
    shared = rng.exponential(size=400)
    losses = np.array([shared, shared + rng.exponential(0.2, size=400)])

    def gap(first, second, axis):
        return np.sqrt(second.mean(axis)) - np.sqrt(first.mean(axis))

    expected = bootstrap(tuple(losses), gap, paired=True, method="percentile", rng=rng).confidence_interval
    outcomes = {name: Outcome(np.sqrt(own)[:, None], 0, 0) for name, own in zip("ab", losses, strict=True)}
    ranking = rank(RegressionTarget(), zeros(400), outcomes)
    np.testing.assert_allclose(
        ranking.select("difference", "difference_low", "difference_high"),
        [[0, 0, 0], [gap(*losses, 0), *expected]],
        rtol=0.015,
    )


def test_noise_is_rarely_called_a_win_and_a_real_gap_is():
    rng = np.random.default_rng(2)
    verdicts = []
    for _ in range(60):
        spreads = {"one": 1, "its equal": 1, "poor": 2}
        outcomes = {name: Outcome(rng.normal(0, spread, (150, 1)), 0, 0) for name, spread in spreads.items()}
        verdicts.append(rank(RegressionTarget(), zeros(150), outcomes)["verdict"].to_list())
    assert sum(second == "worse" for _, second, _ in verdicts) <= 8  # 3 expected
    assert {(first, third) for first, _, third in verdicts} == {("best", "worse")}


def test_one_huge_error_does_not_hide_that_a_model_is_worse():
    errors = np.random.default_rng(3).normal(size=(2, 100, 1)) * [[[1]], [[2]]]
    errors[1, 0] = 1000
    outcomes = {name: Outcome(own, 0, 0) for name, own in zip("ab", errors, strict=True)}
    assert rank(RegressionTarget(), zeros(100), outcomes)["verdict"].to_list() == ["best", "worse"]


def test_scores_on_test_data_are_those_of_the_model_fitted_alone():
    ranking = compare(X[:200], Y[:200], X_test=X[200:], y_test=Y[200:], models="Baseline, linear")
    predicted = LinearRegression(alpha="auto").fit(X[:200], Y[:200]).predict(X[200:])
    expected = [np.sqrt(np.mean((guess - Y[200:]) ** 2)) for guess in (predicted, Y[:200].mean())]
    assert ranking["name"].to_list() == ["linear", "baseline"]
    np.testing.assert_allclose(ranking["rmse"], expected)
    np.testing.assert_allclose(ranking["difference"], np.subtract(expected, expected[0]), atol=1e-12)


def test_folds_score_each_row_once_and_share_out_the_classes():
    labels = np.repeat(["a", "b", "only one"], [269, 30, 1])
    contest = set_up(X, labels, folds=3)
    assert sorted(np.concatenate([fold.validation for fold in contest.folds])) == list(range(299))
    for training, held in map(astuple, contest.folds):
        assert sorted([*training, *held]) == list(range(300))
        assert (labels[held] == "b").sum() == 10


def test_a_test_class_that_training_lacks_counts_against_every_model():
    labels = np.array(["a", "b", "b", "b"] * 50)
    with pytest.warns(PlainnetWarning, match="1 test row of a class not seen"):
        ranking = compare(X[:200], labels, X_test=X[:3], y_test=["a", "b", "new"], models=["baseline"])
    assert ranking["accuracy"][0] == pytest.approx(1 / 3)
    assert ranking["log_loss"][0] > log_loss([0, 1], [[0.25, 0.75]] * 2)


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        (X, "blend lightgbm catboost tabnet"),
        ([{"a": 1.5, "b": "x"}, {"a": 2.5, "b": "y"}] * 5, "blend lightgbm catboost tabnet tabtransformer"),
        (["some words", "other words"], "cnn lstm rnn"),
        (np.zeros((4, 8, 8), np.uint8), "cnn"),
    ],
)
def test_the_rivals_suit_the_data(rows, expected):
    schema = infer_table(rows).schema
    additive = ["additive"] if schema.has_plain_columns else []
    assert suitable_models(schema) == ["baseline", "linear", *additive, "mlp", *expected.split()]


def test_a_rival_that_is_missing_or_slow_gets_a_row_and_the_rest_go_on(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda name: None if name == "catboost" else name)
    rows = by_name(compare(X, Y, models="catboost,tabnet,linear", time_limit=0.01))
    assert list(rows) == ["linear", "catboost", "tabnet"]
    assert (
        'catboost is not installed. In a clone of plainnet, run: pip install ".[rivals]"'
        in rows["catboost"]["error"]
    )
    assert "timed out" in rows["tabnet"]["error"]
    assert rows["tabnet"]["rmse"] is None
    assert rows["linear"]["r2"] > 0.6


def test_a_script_with_no_main_guard_runs_once(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import numpy as np, plainnet, sys\n"
        "print('started')\n"
        "X = np.random.default_rng(0).normal(size=(400, 2))\n"
        "ranking = plainnet.compare(X, X[:, 0] > 0, models='baseline,lightgbm', folds=2)\n"
        "print(*ranking['name'], ranking['accuracy'][0] > 0.95, 'lightgbm' in sys.modules)\n"
    )
    result = subprocess.run([sys.executable, script], capture_output=True, text=True, cwd=tmp_path)
    assert result.stdout.splitlines() == ["started", "lightgbm baseline True False"], result.stderr


@pytest.mark.parametrize(
    ("function", "arguments", "limit", "message"),
    [
        (os._exit, (3,), 60, r"crashed: EXIT\(3\)"),
        (os._exit, (0,), 60, "crashed"),
        (time.sleep, (60,), 0.5, "timed out: the time limit is 0.5 s"),
        (int, ("x",), float("inf"), "^invalid literal"),
        (require, (False, "Our own\nwords."), 60, "^Our own\nwords.$"),
    ],
)
def test_each_way_a_process_can_fail_is_told_apart(function, arguments, limit, message):
    with pytest.raises(Exception, match=message):
        call_in_subprocess(function, *arguments, time_limit=limit)


def test_a_rivals_warnings_and_notices_reach_the_caller(caplog):
    with pytest.warns(PlainnetWarning, match="doubtful"):
        call_in_subprocess(warn, "doubtful", time_limit=60)
    with caplog.at_level(logging.INFO, "plainnet"):
        call_in_subprocess(notice, "routine", time_limit=60)
    assert caplog.messages == ["routine"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": "mlp,xgboost"}, "no model 'xgboost'. The models are baseline"),
        ({"models": []}, "No model is named"),
        ({"folds": 1}, "folds must be from 2"),
        ({"folds": 301}, "folds must be from 2 to the 300 rows"),
        ({"folds": 3, "test_fraction": 0.3}, "only one of"),
        ({"test_fraction": 1}, "above 0 and below 1"),
        ({"X_test": X}, "both X_test and y_test"),
        ({"time_limit": 0}, "time limit must be above 0"),
        ({"device": "gpu"}, "device must be"),
        ({"random_state": None}, "random_state must be"),
    ],
)
def test_bad_arguments_are_refused_before_any_training(arguments, message):
    with pytest.raises(InputError, match=message):
        compare(X, Y, **arguments)
