"""--group-by, --time-by, --quantiles, --interval, --class-weight and --effort."""
# ruff: noqa: F811  (the fixture is imported, then named as an argument)

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from command_line import plainnet  # noqa: F401

from plainnet import load
from plainnet.training.networks.spec import NetworkSpec

QUICK = ("--effort", "quick", "--n-jobs", 1)
FIT = ("fit", "data.csv", "--target", "y", *QUICK)


def visits(units=150, repeats=6):
    """Shuffled rows whose features identify their unit and whose target is a coin tossed once a unit."""
    rng = np.random.default_rng(0)
    unit = rng.permutation(np.repeat(np.arange(units), repeats))
    traits = rng.normal(size=(units, 8))[unit] + 0.01 * rng.normal(size=(len(unit), 8))  # no exact copies
    frame = pd.DataFrame(traits, columns=list("abcdefgh"))
    frame["patient"] = [f"p{number}" for number in unit]
    frame["day"] = (pd.Timestamp("2021-01-13") + pd.to_timedelta(unit, "D")).strftime("%d/%m/%Y")
    frame["y"] = np.where(rng.random(units) < 0.5, "yes", "no")[unit]
    return frame, unit


@pytest.fixture
def folds_used(monkeypatch):
    seen, fit = [], NetworkSpec.fit

    def watch(spec, task, features, *rest):
        seen.append(features.read(0).folds)
        return fit(spec, task, features, *rest)

    monkeypatch.setattr(NetworkSpec, "fit", watch)
    return seen


def test_a_signal_that_is_only_a_leak_scores_at_chance(plainnet):
    visits(400, 4)[0].to_csv("data.csv", index=False)

    def auc(*flags):
        return plainnet(*FIT, "--json", "--test-fraction", 0.4, *flags).json["metrics"]["auc"]

    assert auc("--categorical", "patient", "--categorical", "day") > 0.8
    assert auc() == pytest.approx(0.5, abs=0.13)
    assert auc("--group-by", "patient") == pytest.approx(0.5, abs=0.13)  # 3 standard errors of 160 units
    assert auc("--time-by", "day") == pytest.approx(0.5, abs=0.13)


def test_members_hold_out_whole_groups_and_the_column_is_no_feature(plainnet, folds_used):
    frame, unit = visits()
    frame.to_csv("data.csv", index=False)
    assert plainnet(*FIT, "--group-by", "patient", "--refit", "--out", "m.plainnet").code == 0
    scout, race, _ = folds_used[-3:]  # the last members hold nothing out
    for fold in (*scout, *race):
        assert len(fold.validation) and len(fold.training) + len(fold.validation) == len(frame)
        assert not set(unit[fold.training]) & set(unit[fold.validation])
    frame.drop(columns=["patient", "y"]).to_csv("new.csv", index=False)
    assert plainnet("predict", "m.plainnet", "new.csv").code == 0


@pytest.mark.parametrize("dropped", [(), ("--drop", "day")])
def test_members_learn_from_most_of_the_past_and_are_judged_on_what_follows(plainnet, folds_used, dropped):
    frame, day = visits()
    frame[day < 120].to_csv("data.csv", index=False)
    frame[day >= 120].to_csv("later.csv", index=False)
    flags = ("--time-by", "day", "--test", "later.csv", "--refit", "--out", "m.plainnet", "--members", 3)
    result = plainnet(*FIT, *flags, *dropped)
    assert result.code == 0 and "too good" not in result.err
    both = np.concatenate([day[day < 120], day[day >= 120]])
    # Each fit runs a scout, the members that are judged, and those that train on every row.
    for folds, days in ((folds_used[1], day[day < 120]), (folds_used[-2], both)):
        assert len(folds) == 3
        for fold in folds:
            assert days[fold.training].max() < days[fold.validation].min()
            assert len(fold.training) >= 0.79 * len(days)
    assert [len(fold.training) for fold in folds_used[-1]] == [len(both)] * 3  # then on the latest rows too
    assert len(load("m.plainnet").predict(frame)) == len(frame)


def test_the_latest_rows_are_scored_and_ties_stay_together(plainnet):
    year = np.random.default_rng(0).permutation(np.repeat([2019, 2020, 2021, 2022], [30, 30, 15, 25]))
    frame = pd.DataFrame({"year": year, "x": np.arange(100) % 7, "y": np.where(year == 2022, 10.5, 0.5)})
    frame.to_csv("data.csv", index=False)
    flags = ("--model", "linear", "--task", "regression", "--time-by", "year", "--json")
    assert plainnet(*FIT[:4], *flags).json["baseline"]["rmse"] == pytest.approx(10)


def test_a_few_uneven_groups_still_train_and_the_report_repeats_the_flag(plainnet):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": np.repeat([1, 2, 3], [140, 30, 30]), "x": rng.normal(size=200)})
    frame.assign(y=frame.x + rng.normal(size=200)).to_csv("data.csv", index=False)
    for seed in range(3):
        assert "scored on 30 others" in plainnet(*FIT, "--group-by", "site", "--seed", seed).out
    assert plainnet(*FIT, "--group-by", "site", "--report", "r.html").code == 0
    assert "--group-by site" in re.sub("<[^>]*>", "", Path("r.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize("flags", [("--group-by", "patient"), ("--time-by", "day")])
def test_a_test_file_that_leaks_is_pointed_out(plainnet, flags):
    frame, _ = visits(20)
    frame[:100].to_csv("data.csv", index=False)
    frame[100:].to_csv("test.csv", index=False)
    result = plainnet(*FIT, *flags, "--test", "test.csv")
    assert result.code == 0 and "20 rows" in result.err and "too good" in result.err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--group-by patient --time-by day", "not both"),
        ("--group-by patiant", "patient"),
        ("--group-by y", "names the target"),
        ("--group-by ward", "only 2 groups"),
        ("--time-by ward", "only 2 times"),
        ("--group-by gappy", "none in 1 row"),
        ("--time-by gappy", "none in 1 row"),
        ("--time-by patient", "dates or numbers"),
        ("--group-by patient --categorical patient", "not a feature"),
        ("--group-by patient --test bare.csv --refit --out m.plainnet", "in the second too"),
        ("--quantiles 0.1,0.9", "need a regressor"),
        ("--quantiles low", "takes numbers"),
        ("--target a --quantiles 10,90", "between 0 and 1"),
        ("--target a --quantiles 0.5,0.5", "must all differ"),
        ("--target a --class-weight balanced", "needs a classifier"),
        ("--effort most", "'quick', 'normal', 'best'"),
        ("--model linear", "--effort does not apply"),
    ],
)
def test_a_mistake_is_named(plainnet, flags, message):
    frame, unit = visits(20)
    frame = frame.assign(ward=unit % 2, gappy=np.where(np.arange(len(unit)) == 5, np.nan, unit))
    frame.to_csv("data.csv", index=False)
    frame.drop(columns="patient").to_csv("bare.csv", index=False)
    result = plainnet(*(("fit", "data.csv", *QUICK) if "--target" in flags else FIT), *flags.split())
    assert result.code == 2 and message in result.err


def test_predict_writes_quantiles_and_intervals(plainnet):
    frame, _ = visits(100, 2)
    frame.assign(y=frame.a + np.random.default_rng(1).normal(size=200)).to_csv("data.csv", index=False)
    assert plainnet(*FIT, "--quantiles", "0.9,0.1", "--out", "m.plainnet").code == 0
    written = pd.read_csv(io.StringIO(plainnet("predict", "m.plainnet", "data.csv", "--interval", 0.8).out))
    assert list(written) == ["prediction", "quantile_0.9", "quantile_0.1", "lower", "upper"]
    model = load("m.plainnet")
    expected = [model.predict(frame), model.predict_quantiles(frame), model.predict_interval(frame, 0.8)]
    np.testing.assert_allclose(written, np.column_stack(expected), atol=1e-4)
    assert "above 0 and below 1" in plainnet("predict", "m.plainnet", "data.csv", "--interval", 90).err


def test_class_weight_and_effort_reach_the_model_and_a_classifier_has_no_interval(plainnet):
    visits(20)[0].to_csv("data.csv", index=False)
    assert plainnet(*FIT, "--class-weight", "balanced", "--out", "m.plainnet").code == 0
    model = load("m.plainnet")
    assert (model.class_weight, model.effort) == ("balanced", "quick")
    result = plainnet("predict", "m.plainnet", "data.csv", "--interval", 0.9)
    assert result.code == 2 and "predicts a number" in result.err
