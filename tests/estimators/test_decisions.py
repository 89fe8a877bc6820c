"""Probabilities, weights, quantiles, intervals and folds, on data whose truth is known."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from scipy.special import expit, softmax
from scipy.stats import norm
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GroupKFold, TimeSeriesSplit, cross_validate

from plainnet import BlendRegressor, MLPClassifier, MLPRegressor, load
from plainnet.encoders.statistics import StatisticsEncoder
from plainnet.model.intervals import fit_intervals
from plainnet.model.objectives import BinaryCrossEntropy, Quantiles, SoftmaxCrossEntropy
from plainnet.support.errors import InputError
from plainnet.training.calibration import fit_confidence, fit_shifts
from plainnet.training.held_out import HeldOut

QUICK = {"effort": "quick", "random_state": 0, "n_jobs": 1}


@pytest.fixture
def reloaded(tmp_path):
    def reload(model):
        model.save(tmp_path / "model.plainnet")
        return load(tmp_path / "model.plainnet")

    return reload


def coins(rows, seed, offset=0.0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4))
    logits = 1.5 * X[:, 0] - X[:, 1] + offset
    return X, rng.random(rows) < expit(logits), logits


def widening(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.random((rows, 2))
    mean, deviation = 100 + 40 * X[:, 0], 1 + 6 * X[:, 0]
    return X, rng.normal(mean, deviation), mean, deviation


def test_the_temperature_undoes_a_known_overconfidence():
    rng = np.random.default_rng(0)
    logits, ones = rng.normal(size=(20_000, 3)), np.ones(20_000)
    classes = (rng.random((20_000, 1)) > softmax(logits, axis=1).cumsum(axis=1)).sum(axis=1, keepdims=True)
    labels = rng.random(logits.shape) < expit(logits)
    for loss, targets in ((SoftmaxCrossEntropy(3), classes), (BinaryCrossEntropy(3), labels)):
        assert fit_confidence(loss, 3 * logits, targets.astype(float), ones)[0] == pytest.approx(
            1 / 3, rel=0.05
        )


def test_probabilities_are_near_the_true_ones(reloaded):
    model = reloaded(MLPClassifier(**QUICK).fit(*coins(20_000, 0)[:2]))
    X, _, logits = coins(5000, 1)
    claimed = model.predict_proba(X)[:, 1]
    assert np.abs(claimed - expit(logits)).mean() < 0.04
    for band in np.array_split(np.argsort(claimed), 5):
        assert claimed[band].mean() == pytest.approx(expit(logits[band]).mean(), abs=0.04)


@pytest.mark.parametrize("class_weight", ["balanced", {True: 5}])
def test_class_weight_moves_the_odds_as_bayes_says(reloaded, class_weight):
    X, y, _ = coins(4000, 0, offset=-3)
    model = reloaded(MLPClassifier(class_weight=class_weight, **QUICK).fit(X, y))
    ratio = (~y).sum() / y.sum() if class_weight == "balanced" else 5
    X, _, logits = coins(3000, 1, offset=-3)
    assert model.class_weight == class_weight
    assert np.abs(model.predict_proba(X)[:, 1] - expit(logits + np.log(ratio))).mean() < 0.06


def test_quantiles_match_the_noise_in_the_order_asked_and_never_cross(reloaded):
    wanted = [0.9, 0.1, 0.5, 0.51]
    model = reloaded(MLPRegressor(quantiles=wanted, **QUICK).fit(*widening(4000, 0)[:2]))
    X, _, mean, deviation = widening(2000, 1)
    found = (model.predict_quantiles(X) - mean[:, None]) / deviation[:, None]
    assert np.median(np.abs(found - norm.ppf(wanted)), axis=0).max() < 0.3
    assert np.median(np.abs(model.predict(X) - mean) / deviation) < 0.2
    far_out = model.predict_quantiles(np.random.default_rng(2).normal(scale=20, size=(2000, 2)))
    assert (np.diff(far_out[:, np.argsort(wanted)]) >= 0).all()


@pytest.mark.parametrize("kind", [MLPRegressor, BlendRegressor])
@pytest.mark.parametrize("form", [np.positive, np.exp], ids=["plain", "over orders of magnitude"])
def test_quantiles_hold_their_share_of_new_rows_although_training_rows_are_memorised(reloaded, kind, form):
    rng, levels = np.random.default_rng(0), [0.1, 0.9]
    X = rng.normal(size=(6000, 20))
    y = form(np.sin(2 * X[:, :5]).sum(axis=1) + X[:, 5] * X[:, 6] + rng.normal(0, 0.3, 6000))
    model = reloaded(kind(quantiles=levels, **QUICK).fit(X[:1500], y[:1500]))
    shares = (y[1500:, None] <= model.predict_quantiles(X[1500:])).mean(axis=0)
    np.testing.assert_allclose(shares, levels, atol=0.06)


def test_a_quantiles_shift_is_that_quantile_of_the_weighted_excesses():
    rng, levels = np.random.default_rng(0), (0.25, 0.9)
    excesses, means = rng.normal(size=(2, 4000, 1))
    counts = rng.integers(1, 4, 4000) + 3 * (excesses[:, 0] > 0)
    rows = HeldOut(np.arange(4000), np.repeat(means, 3, axis=1), means + excesses, counts)
    expected = [0, *np.quantile(np.repeat(excesses, counts), levels)]
    np.testing.assert_allclose(fit_shifts(Quantiles(levels), rows), expected, atol=0.01)


def test_a_surge_in_the_latest_rows_does_not_move_the_quantiles_of_rows_in_time_order():
    X, y, mean, _ = widening(3000, 0)
    surge = 30 * (np.arange(3000) >= 2900) * (np.arange(3000) % 2)
    days = pd.date_range("2020-01-01", periods=3000, freq="h")
    rows = pd.DataFrame(X, columns=["a", "b"]).assign(hour=days)
    model = MLPRegressor(quantiles=[0.95], time_by="hour", **QUICK).fit(rows, y + surge)
    assert np.median(model.predict_quantiles(rows[:2000])[:, 0] - mean[:2000]) < 12


def test_a_quantile_beyond_all_the_held_out_rows_is_not_drawn_in():
    outputs = np.tile([0.0, -9, 9], (50, 1))
    rows = HeldOut(np.arange(50), outputs, np.linspace(-1, 1, 50)[:, None], np.ones(50))
    assert not fit_shifts(Quantiles((0.001, 0.999)), rows).any()


@pytest.mark.parametrize("quantiles", [None, [0.05, 0.95]])
def test_intervals_cover_where_the_noise_is_small_and_where_it_is_large(reloaded, quantiles):
    model = reloaded(MLPRegressor(quantiles=quantiles, **QUICK).fit(*widening(5000, 0)[:2]))
    X, _, mean, deviation = widening(4000, 1)
    for coverage in (0.5, 0.9):
        lower, upper = model.predict_interval(X, coverage).T
        covered = norm.cdf(upper, mean, deviation) - norm.cdf(lower, mean, deviation)
        assert covered.mean() == pytest.approx(coverage, abs=0.03)
        for part in (X[:, 0] < 0.3, X[:, 0] > 0.7):
            assert covered[part].mean() == pytest.approx(coverage, abs=0.06)


def test_what_was_not_learnt_is_refused():
    X, y, _, _ = widening(100, 0)
    model = MLPRegressor(validation_fraction=0, **QUICK).fit(X, y)
    with pytest.raises(InputError, match="no intervals"):
        model.predict_interval(X)
    with pytest.raises(InputError, match="Fit with quantiles"):
        model.predict_quantiles(X)


def test_routed_groups_keep_intervals_honest_about_new_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(200), 6)
    X, y = rng.normal(size=(200, 8))[groups], rng.normal(size=200)[groups]
    X += 0.01 * rng.normal(size=X.shape)  # exact copies would be kept together anyway

    def coverage(requested):
        with sklearn.config_context(enable_metadata_routing=True):
            model = MLPRegressor(**QUICK).set_fit_request(groups=requested)
            folds = cross_validate(
                model, X, y, cv=GroupKFold(2), params={"groups": groups}, return_estimator=True
            )
        lower, upper = folds["estimator"][0].predict_interval(rng.normal(size=(1000, 8))).T
        return np.mean(norm.cdf(upper) - norm.cdf(lower))

    assert coverage(requested=True) > 0.75
    assert coverage(requested=False) < 0.6


def test_a_splitter_gives_a_member_a_fold_and_no_row_borrows_from_the_future(reloaded):
    X, y, _, _ = widening(300, 0)
    frame = pd.DataFrame({"x": X[:, 0], "shop": [f"s{row % 50}" for row in range(300)]})
    model = MLPRegressor(cv=TimeSeriesSplit(3), **QUICK).fit(frame, y)
    assert model.settings_["members"] == 3 and not model.model_.leader.plan.of_type(StatisticsEncoder)
    np.testing.assert_array_equal(reloaded(model).predict_interval(frame), model.predict_interval(frame))


def pairs(rows, seed):
    """Each level of either column is a 'yes' half of the time."""
    rng = np.random.default_rng(seed)
    first, second = rng.integers(40, size=(2, rows))
    table = np.random.default_rng(0).permuted(np.tile(np.arange(40) % 2, (40, 1)), axis=1)
    return pd.DataFrame({"user": first, "item": second}).astype("category"), table[first, second]


def test_a_pair_of_categories_is_learnt_when_neither_matters_alone(reloaded):
    model = reloaded(MLPClassifier(random_state=0, n_jobs=1).fit(*pairs(5000, 1)))
    X, y = pairs(2000, 2)
    assert model.score(X, y) > 0.93  # 4% of pairs are new


def test_many_levels_of_noise_do_not_make_the_model_confident():
    rng = np.random.default_rng(0)
    X, y = (
        pd.DataFrame(rng.integers(300, size=(6000, 3)), columns=list("abc")).astype("category"),
        rng.random(6000) < 0.5,
    )
    claimed = MLPClassifier(random_state=0, n_jobs=1).fit(X[:3000], y[:3000]).predict_proba(X[3000:])[:, 1]
    assert np.abs(claimed - 0.5).mean() < 0.05
    assert roc_auc_score(y[3000:], claimed) == pytest.approx(0.5, abs=0.04)


def test_more_effort_is_more_work_and_what_the_user_sets_stays(reloaded):
    X, y, _ = coins(60, 0)
    work = []
    for effort in ("quick", "normal", "best"):
        model = reloaded(MLPClassifier(**QUICK | {"effort": effort}).fit(X, y))
        work.append(len(model.model_.members) * len(model.history_["train_loss"]))
    assert work[0] < work[1] < work[2]
    settings = MLPClassifier(effort="best", members=2, epochs=3).fit(X, y).settings_
    assert (settings["members"], settings["epochs"]) == (2, 3)


@pytest.mark.parametrize("seed", [-1, 2**32, np.int64(-5)])
def test_a_seed_out_of_range_is_refused_by_name(seed):
    with pytest.raises(InputError, match="random_state must be a whole number from 0"):
        MLPRegressor(random_state=seed).fit(*widening(50, 0)[:2])


@pytest.mark.parametrize("side", [1, -1], ids=["high", "low"])
@pytest.mark.parametrize("rows", [250, 3000])
def test_intervals_go_on_widening_for_the_noisiest_rows(rows, side):
    rng = np.random.default_rng(0)
    past, later = rng.lognormal(size=rows), np.quantile(rng.lognormal(size=9999), [0.5, 0.9, 0.99])
    intervals = fit_intervals(side * past[:, None], side * rng.normal(past, past / 5), np.ones(rows))
    lower, upper = intervals.around(side * later[:, None], 0.9).T
    covered = norm.cdf(upper, side * later, later / 5) - norm.cdf(lower, side * later, later / 5)
    np.testing.assert_allclose(covered, 0.9, atol=0.09)
