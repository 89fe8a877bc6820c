"""Losses, exposure, constraints, thresholds, tags and weights: on each kind of model, saved and in ONNX."""

from functools import cache

import numpy as np
import onnxruntime
import pandas as pd
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier

from plainnet import (
    BlendClassifier,
    BlendRegressor,
    LinearRegression,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    compare,
    load,
    scan_table,
)
from plainnet.columns.inputs import conform_table
from plainnet.evaluation.metrics import Answers, Scorer
from plainnet.export.onnx.check import feeds
from plainnet.model.target import class_target, with_threshold
from plainnet.parameters.checks import Goal
from plainnet.support.errors import InputError
from plainnet.training.thresholds import meeting_goal

RNG, ROWS, TRAIN = np.random.default_rng(0), 5000, 1500
A, B, YEARS, SHOP = (
    RNG.normal(size=ROWS),
    RNG.normal(size=ROWS),
    RNG.uniform(0.05, 3, ROWS),
    RNG.integers(3, size=ROWS),
)
X = pl.DataFrame({"a": A, "b": B, "years": YEARS, "shop": np.array(["p", "q", "r"])[SHOP]})
MEAN = YEARS * np.exp(0.7 * A + 0.3 * SHOP - 1)
CLAIMS, WAVE = RNG.poisson(MEAN), A + 1.5 * np.sin(3 * A) - B + np.abs(YEARS - 1.5)
LATE = np.where(2 * A + B + RNG.logistic(size=ROWS) > 2, "late", "paid")
TAGS = [
    [tag for tag, has in (("big", a > 0), ("red", b > 0.5), ("q tag", shop == 1)) if has]
    for a, b, shop in zip(A, B, SHOP, strict=True)
]
QUICK = {"effort": "quick", "random_state": 0}
TORCH = {"engine": "torch", "members": 1, "epochs": 12, "batch_size": 128, "random_state": 0}
REGRESSORS = {
    "mlp": (MLPRegressor, QUICK),
    "torch": (MLPRegressor, TORCH),
    "blend": (BlendRegressor, QUICK),
    "linear": (LinearRegression, {}),
}
CLASSIFIERS = {
    "mlp": (MLPClassifier, QUICK),
    "blend": (BlendClassifier, QUICK),
    "linear": (LogisticRegression, {}),
}


def make(kinds, name, **parameters):
    return kinds[name][0](**kinds[name][1] | parameters)


def through_a_file(model, folder):
    model.save(folder / "m.plainnet")
    return load(folder / "m.plainnet")


def in_onnx(model, rows, folder, **arguments):
    model.to_onnx(folder / "m.onnx", **arguments)
    session = onnxruntime.InferenceSession(folder / "m.onnx")
    return session.run(None, feeds(model.model_, conform_table(rows, model.model_.schema)))


@pytest.mark.parametrize("name", REGRESSORS)
def test_counts_with_an_exposure(name, tmp_path):
    model = make(REGRESSORS, name, loss="poisson", exposure="years").fit(X[:TRAIN], CLAIMS[:TRAIN])
    model, new, truth = through_a_file(model, tmp_path), X[TRAIN:], CLAIMS[TRAIN:]
    predicted, bounds = model.predict(new), model.predict_interval(new)
    assert metrics.mean_poisson_deviance(truth, predicted) < 1.08 * metrics.mean_poisson_deviance(
        truth, MEAN[TRAIN:]
    )
    assert predicted.sum() == pytest.approx(truth.sum(), rel=0.1)
    np.testing.assert_allclose(model.predict(new.with_columns(pl.col("years") * 3)), 3 * predicted)
    assert model.predict(new.with_columns(a=-1e9)[:5]).min() >= 0
    assert bounds.min() == 0
    assert (bounds == bounds.round()).all()
    assert ((bounds[:, 0] <= truth) & (truth <= bounds[:, 1])).mean() >= 0.9
    found = in_onnx(model, new, tmp_path, interval=0.9)
    np.testing.assert_allclose(found[0], predicted, rtol=1e-4)
    assert (found[1] == bounds).mean() > 0.999
    with pytest.raises(InputError, match="'years' must be at least 0"):
        model.predict({"a": 0, "b": 0, "shop": "p", "years": None})


@pytest.mark.parametrize("name", ["mlp", "blend", "linear"])
@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_a_robust_loss_ignores_wild_targets(name, loss):
    wild = np.where(np.arange(TRAIN) % 20, A[:TRAIN] + B[:TRAIN] / 10, 1e4)
    model = make(REGRESSORS, name, loss=loss).fit(X[:TRAIN].drop("b"), wild)
    assert np.abs(model.predict(X[TRAIN:]) - A[TRAIN:]).mean() < 0.15


@pytest.mark.parametrize("name", ["mlp", "blend"])
@pytest.mark.parametrize("loss", ["gamma", "tweedie"])
def test_amounts_are_predicted_at_their_mean(name, loss):
    y = 500 * np.random.default_rng(1).gamma(2, 0.5, ROWS) * (MEAN if loss == "gamma" else CLAIMS)
    predicted = make(REGRESSORS, name, loss=loss).fit(X[:TRAIN], y[:TRAIN]).predict(X[TRAIN:])
    assert np.median(predicted / (500 * MEAN[TRAIN:])) == pytest.approx(1, abs=0.15)


@cache
def constrained(name):
    parameters = {"monotonic_cst": {"a": 1, "b": -1}}
    if name == "first class":
        return MLPClassifier(**QUICK, **parameters, pos_label="high").fit(
            X[:TRAIN], np.where(WAVE > 1, "high", "low")[:TRAIN]
        )
    if name == "textbook":
        return MLPRegressor(
            recipe="textbook", activation="tanh", optimizer="sgd", random_state=0, **parameters
        ).fit(X[:TRAIN], WAVE[:TRAIN])
    if name == "chunks":
        model = MLPRegressor(**QUICK, **parameters).fit(X[:TRAIN], WAVE[:TRAIN])
        return model.partial_fit(X[TRAIN:1700], -WAVE[TRAIN:1700])
    return make(REGRESSORS, name, **parameters).fit(X[:TRAIN], WAVE[:TRAIN])


ANYWHERE = st.one_of(st.floats(-3, 3), st.floats(-1e9, 1e9))


@pytest.mark.parametrize("name", ["mlp", "torch", "blend", "textbook", "chunks", "first class"])
@given(other=ANYWHERE, years=ANYWHERE, shop=st.sampled_from(["p", "q", "new", None]))
def test_a_constraint_holds_for_every_input(name, other, years, shop):
    model, far = constrained(name), np.geomspace(4, 1e12, 30)
    grid = np.concatenate([-far[::-1], np.linspace(-4, 4, 300), far])
    for moving, fixed, sign in (("a", "b", 1), ("b", "a", -1)):
        rows = pl.DataFrame({moving: grid, fixed: other, "years": years, "shop": shop})
        values = model.predict_proba(rows)[:, 0] if name == "first class" else model.predict(rows)
        assert (sign * np.diff(values)).min() >= -1e-5 * (1 + np.abs(values).max())


def test_a_constrained_network_still_fits_and_without_constraints_would_fall(tmp_path):
    from sklearn.isotonic import IsotonicRegression

    curve = A + 1.5 * np.sin(3 * A)
    best = np.std(IsotonicRegression().fit_transform(A, curve) - curve)
    model = through_a_file(constrained("mlp"), tmp_path)
    assert np.std(model.predict(X[TRAIN:]) - WAVE[TRAIN:]) < 1.25 * best
    rows = pl.DataFrame({"a": np.linspace(-2, 2, 50), "b": 0, "years": 1, "shop": "p"})
    assert np.diff(MLPRegressor(**QUICK).fit(X[:TRAIN], WAVE[:TRAIN]).predict(rows)).min() < -0.05


@pytest.mark.parametrize(
    ("model", "y", "reason"),
    [
        (MLPRegressor(monotonic_cst={"shop": 1}), WAVE, "'shop' is not one"),
        (MLPRegressor(monotonic_cst=[1, 0]), WAVE, "2 values for 4 columns"),
        (MLPRegressor(monotonic_cst={"a": 2}), WAVE, "1, -1 or 0"),
        (MLPRegressor(activation="silu", monotonic_cst={"a": 1}), WAVE, "never falls"),
        (MLPClassifier(monotonic_cst={"a": 1}), SHOP[::-1], "no class is the higher"),
        (MLPClassifier(threshold="f1"), SHOP[::-1], "two classes"),
        (MLPClassifier(threshold="recall=80"), LATE, "level up to 1"),
        (MLPClassifier(pos_label="lost"), LATE, "not one of the model's classes"),
        (MLPRegressor(loss="gamma"), CLAIMS, "above 0"),
        (MLPRegressor(loss="poisson", quantiles=[0.5]), CLAIMS, "loss of their own"),
        (MLPRegressor(exposure="a"), CLAIMS, "'a' must be above 0"),
        (MLPRegressor(solver="lbfgs"), WAVE, "Leave it out"),
        (MLPRegressor(solver="adam", optimizer="sgd"), WAVE, "not both"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(model, y, reason):
    with pytest.raises(InputError, match=reason):
        model.fit(X[:200], y[:200])


@pytest.mark.parametrize("name", CLASSIFIERS)
@pytest.mark.parametrize(("goal", "level"), [("recall", 0.9), ("precision", 0.9)])
def test_a_goal_is_met_on_new_rows(name, goal, level, tmp_path):
    model = make(CLASSIFIERS, name, threshold=f"{goal}={level}", pos_label="late", class_weight="balanced")
    model.set_params(**{"validation_fraction": 0.5} if name != "linear" else {})
    model, new = through_a_file(model.fit(X[:3000], LATE[:3000]), tmp_path), X[3000:]
    said = model.predict(new)
    assert getattr(metrics, f"{goal}_score")(LATE[3000:], said, pos_label="late") == pytest.approx(
        level, abs=0.05
    )
    assert ((model.predict_proba(new)[:, 0] >= model.threshold_) == (said == "late")).all()
    assert ((model.decision_function(new) > 0) == (said == "paid")).all()
    assert (in_onnx(model, new, tmp_path)[0] == said).mean() > 0.999


@given(st.integers(0, 1000), st.sampled_from(["f1", "balanced_accuracy"]))
def test_no_threshold_beats_the_one_chosen(seed, goal):
    rng = np.random.default_rng(seed)
    chances, weights = rng.integers(1, 8, 150) / 8, rng.uniform(0.1, 2, 150)
    truth, scorer = (rng.random(150) < chances).astype(int), getattr(metrics, f"{goal}_score")
    found = meeting_goal(
        class_target((0, 1)), Goal(goal), truth, np.column_stack([1 - chances, chances]), weights
    )
    best = max(scorer(truth, chances >= cut, sample_weight=weights) for cut in np.unique(chances))
    assert scorer(truth, chances >= found.thresholds[0], sample_weight=weights) == pytest.approx(best)


@pytest.mark.parametrize("shards", [1, 3])
def test_weighted_two_class_scores_are_scikit_learns(shards):
    chances, truth = 1 / (1 + np.exp(-A.round(1))), (LATE == "paid").astype(int)
    scorer = Scorer.of(with_threshold(class_target(("late", "paid"), "O"), 0.7, "late"))
    for rows in np.array_split(np.arange(ROWS), shards):
        scorer.add(
            Answers.of(scorer.target, truth, np.column_stack([chances, 1 - chances]), YEARS).take(rows)
        )
    names = ("accuracy", "balanced_accuracy", "precision", "recall", "f1")
    expected = {
        name: getattr(metrics, f"{name}_score")(1 - truth, chances >= 0.7, sample_weight=YEARS)
        for name in names
    }
    ranking = {
        "auc": metrics.roc_auc_score,
        "average_precision": metrics.average_precision_score,
        "log_loss": metrics.log_loss,
    }
    expected |= {name: each(1 - truth, chances, sample_weight=YEARS) for name, each in ranking.items()}
    false_positives, true_positives, _ = metrics.roc_curve(1 - truth, chances, sample_weight=YEARS)
    outcomes = metrics.confusion_matrix(1 - truth, chances >= 0.7, sample_weight=YEARS, normalize="true")
    expected |= {
        "gini": 2 * expected["auc"] - 1,
        "ks": np.abs(true_positives - false_positives).max(),
        "false_positive_rate": outcomes[0, 1],
        "false_negative_rate": outcomes[1, 0],
        "flagged": np.average(chances >= 0.7, weights=YEARS),
        "bias": np.average(chances - (1 - truth), weights=YEARS),
    }
    assert scorer.scores() == pytest.approx(expected)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_lists_of_tags(name, tmp_path):
    model = through_a_file(make(CLASSIFIERS, name, threshold="f1").fit(X[:TRAIN], TAGS[:TRAIN]), tmp_path)
    assert model.classes_.tolist() == ["big", "q tag", "red"]
    right = np.mean(
        [said == sorted(tags) for said, tags in zip(model.predict(X[TRAIN:]), TAGS[TRAIN:], strict=True)]
    )
    assert 0.9 < right == pytest.approx(model.score(X[TRAIN:], TAGS[TRAIN:]))
    np.testing.assert_allclose(in_onnx(model, X[:50], tmp_path)[1], model.predict_proba(X[:50]), atol=1e-4)


def test_tags_may_come_in_any_container():
    joined, rows = [" | ".join(tags) for tags in TAGS[:300]], X[:300]
    models = [
        LogisticRegression().fit(rows, TAGS[:300]),
        LogisticRegression().fit(rows, pd.Series(map(set, TAGS[:300]))),
        LogisticRegression().fit(rows.with_columns(tags=pl.Series(TAGS[:300])), "tags"),
        LogisticRegression().fit(rows.with_columns(tags=pl.Series(joined)), "tags", tag_separator="|"),
    ]
    for model in models[1:]:
        np.testing.assert_array_equal(model.coef_, models[0].coef_)


@pytest.mark.parametrize("name", ["mlp", "torch", "blend"])
def test_a_gap_in_one_target_leaves_the_other_in_training(name):
    odd = np.arange(TRAIN) % 2 > 0  # no row has both
    rows = X[:TRAIN].with_columns(
        p=np.where(odd, A[:TRAIN], np.nan), q=np.where(odd, np.nan, 100 * B[:TRAIN])
    )
    model = make(REGRESSORS, name).fit(rows, ["p", "q"])
    assert metrics.r2_score(np.column_stack([A, 100 * B])[TRAIN:], model.predict(X[TRAIN:])) > 0.9
    assert model.score(rows, ["p", "q"]) > 0.9


@pytest.mark.parametrize("stream", ["--no-stream", "--chunk-rows=400"])
@pytest.mark.parametrize("kind", ["mlp", "blend", "linear"])
def test_the_command_line_has_them_all(plainnet, kind, stream):  # noqa: F811
    common = ["--model", kind, stream, "--out", "m", "--json", *["--effort", "quick"] * (kind != "linear")]
    rows = X[:TRAIN].with_columns(w=1 + SHOP[:TRAIN])

    rows.with_columns(claims=CLAIMS[:TRAIN]).write_csv("d.csv")
    own = [
        "--loss",
        "poisson",
        "--exposure",
        "years",
        "--weight",
        "w",
        *["--increasing", "a"] * (kind != "linear"),
    ]
    fit = plainnet("fit", "d.csv", "--target", "claims", *own, *common).json
    assert fit["metrics"]["deviance"] < 0.9 * fit["baseline"]["deviance"]
    expected = metrics.mean_poisson_deviance(
        CLAIMS[:TRAIN], load("m").predict(X[:TRAIN]), sample_weight=rows["w"]
    )
    assert plainnet("evaluate", "m", "d.csv", "--weight", "w", stream, "--json").json["metrics"][
        "deviance"
    ] == pytest.approx(expected)

    rows.with_columns(late=LATE[:TRAIN]).write_csv("d.csv")
    fit = plainnet(
        "fit", "d.csv", "--target", "late", "--threshold", "recall=0.95", "--positive", "LATE", *common
    ).json
    assert (fit["positive"], fit["threshold"]) == ("late", load("m").threshold_)
    assert plainnet("evaluate", "m", "d.csv", "--json").json["metrics"]["recall"] > 0.88
    for flags, cut in (
        ([], fit["threshold"]),
        (["--threshold", 0.6], 0.6),
        (["--positive", "paid"], fit["threshold"]),
    ):
        said = pl.read_csv(plainnet("predict", "m", "d.csv", *flags).out.encode())
        assert ((said["probability_late"] >= cut) == (said["prediction"] == "late")).all()

    rows.with_columns(tags=pl.Series(["; ".join(tags) for tags in TAGS[:TRAIN]])).write_csv("d.csv")
    assert (
        plainnet("fit", "d.csv", "--target", "tags", "--tag-separator", ";", *common).json["metrics"]["auc"]
        > 0.97
    )
    said = pl.read_csv(plainnet("predict", "m", "d.csv").out.encode())
    assert said.columns == ["prediction", "probability_big", "probability_q tag", "probability_red"]
    assert said["prediction"].mode()[0] in ("big", "", None)
    assert "big;q tag;red" in said["prediction"]
    assert plainnet("evaluate", "m", "d.csv", "--json").json["metrics"]["auc"] > 0.97


def test_fit_suggests_a_loss_prints_coefficients_and_groups_its_flags(plainnet):  # noqa: F811
    X.with_columns(y=CLAIMS * 3 + SHOP).write_csv("counts.csv")
    result = plainnet(
        "fit", "counts.csv", "--target", "y", "--model", "linear", "--standard-errors", "robust", "--out", "m"
    )
    assert "--loss poisson" in result.err
    for text in (result.out, plainnet("inspect", "m").out):
        assert all(part in text for part in ("shop=q", "std error", "AIC", "robust (HC3)"))
    assert plainnet("inspect", "m", "--json").json["coefficients"][1]["coefficient"] == load("m").coef_[0]
    for y, advice in ((np.exp(A), "--loss gamma"), (CLAIMS * np.exp(A), "--loss tweedie"), (A + 10, "")):
        X.with_columns(y=y).write_csv("d.csv")
        told = plainnet("fit", "d.csv", "--target", "y", "--model", "linear").err
        assert advice in told if advice else "--loss" not in told
    text = plainnet("fit", "--help").out
    assert (
        text.index("What to predict:")
        < text.index("--exposure")
        < text.index("Linear models:")
        < text.index("--l1-ratio")
    )


@pytest.mark.parametrize(
    "flags",
    [
        ["--target", "claims", "--loss", "poisson", "--exposure", "years", "--model", "blend"],
        ["--target", "late", "--threshold", "f1", "--positive", "late", "--weight", "years"],
        ["--target", "p", "--target", "q", "--drop", "late"],
        ["--target", "p", "--target", "a"],
    ],
)
def test_the_report_takes_them(plainnet, flags, tmp_path):  # noqa: F811
    gappy = {"p": np.where(SHOP == 0, np.nan, A > 0), "q": np.where(SHOP == 1, np.nan, B > 0)}
    X.with_columns(claims=CLAIMS, late=LATE, **gappy).fill_nan(None)[:600].write_csv("d.csv")
    assert plainnet("fit", "d.csv", *flags, "--effort", "quick", "--report", "r.html").code == 0
    page = (tmp_path / "r.html").read_text()
    assert "The linear model (" in page
    assert ">nan" not in page


def test_weights_stream_at_one_scale(tmp_path):
    """A sorted file's chunks each have weights of one size, which must not be evened out."""
    pl.DataFrame(
        {"x": A[:2000], "y": [0.0, 1.0] * 500 + [10.0, 11.0] * 500, "w": [9] * 1000 + [1] * 1000}
    ).write_csv(tmp_path / "d.csv")
    model = MLPRegressor(**QUICK).fit(scan_table(tmp_path / "d.csv", chunk_rows=250), "y", "w")
    assert model.predict(X.rename({"a": "x"})).mean() == pytest.approx(1.5, abs=0.3)


def test_code_for_scikit_learns_mlp_runs():
    rows, y = X[:600].drop("shop").to_numpy(), LATE[:600]
    model = MLPClassifier(
        (20,),
        "logistic",
        solver="adam",
        alpha=0.02,
        batch_size="auto",
        learning_rate="constant",
        learning_rate_init=0.01,
        max_iter=30,
        early_stopping=True,
        n_iter_no_change=3,
        tol=0.5,
        beta_1=0.8,
        beta_2=0.99,
        random_state=0,
    ).fit(rows, y)
    expected = {
        "optimizer": "adam",
        "weight_decay": 1e-4,
        "activation": "sigmoid",
        "schedule": "constant",
        "learning_rate": 0.01,
    }
    assert (expected | {"momentum": 0.8, "beta2": 0.99}).items() <= model.settings_.items()
    assert max(each.settings["epochs"] for each in model.model_.record.candidates) == 30
    assert model.n_iter_ == len(model.loss_curve_) == 4  # no epoch after the first gains as much as tol
    np.testing.assert_allclose(np.exp(model.predict_log_proba(rows)), model.predict_proba(rows))
    assert (
        MLPClassifier(max_iter=10**6, **QUICK).fit(rows, y).n_iter_
        == MLPClassifier(**QUICK).fit(rows, y).n_iter_
    )
    assert "val_loss" not in MLPClassifier(early_stopping=False, **QUICK).fit(rows, y).history_

    warm = MLPClassifier(max_iter=2, warm_start=True, **QUICK)
    losses = [metrics.log_loss(y, warm.fit(rows, y).predict_proba(rows)) for _ in range(3)]
    assert (warm.n_iter_, losses) == (6, sorted(losses, reverse=True))
    for build in (lambda: MLPClassifier(power_t=0.5), lambda: warm.set_params(power_t=0.5)):
        with pytest.raises(TypeError, match="Use schedule"):
            build()


class Spy(RandomForestClassifier):
    """It fails unless it is scored on other groups, or later rows, than it was given."""

    def fit(self, X, y, sample_weight=None):
        assert isinstance(X, pd.DataFrame)
        assert list(X) == ["a", "b", "key"]
        assert set(y) == {"late", "paid"}
        assert sample_weight.min() >= 0.05
        self.keys_ = X["key"]
        return super().fit(X, y, sample_weight)

    def predict_proba(self, X):
        assert not X["key"].isin(self.keys_).any()
        assert self.max_depth != 4 or X["key"].min() > self.keys_.max()
        return super().predict_proba(X)


@pytest.mark.parametrize("split", [{}, {"folds": 3}])
@pytest.mark.parametrize("by", ["groups", "time_by"])
def test_compare_takes_a_split_weights_a_metric_and_the_users_estimators(by, split):
    rows = pd.DataFrame({"a": A, "b": B, "key": np.arange(ROWS) % 40, "w": YEARS, "late": LATE})[:800].copy()
    rows.loc[::7, "late"] = None
    models = {
        "forest": Spy(10, max_depth=4 if by == "time_by" else 5, random_state=0),
        "guess": "baseline",
        "ours": "linear",
    }
    with pytest.warns(UserWarning, match="Skipped"):
        ranking = compare(
            rows,
            "late",
            models=models,
            metric="auc",
            sample_weight="w",
            **split,
            **{by: rows["key"] if by == "groups" else "key"},
        )
    assert ranking["error"].to_list() == [None] * 3
    assert (ranking.columns[1], ranking["name"][2], ranking["verdict"][2]) == ("auc", "guess", "worse")
    np.testing.assert_allclose(ranking["difference"], ranking["auc"][0] - ranking["auc"])
    assert ranking["auc"][1] > 0.8


def test_compare_has_them_on_the_command_line(plainnet):  # noqa: F811
    X.with_columns(y=WAVE, day=np.arange(ROWS) % 50)[:600].write_csv("d.csv")
    flags = ["--models", "baseline,lightgbm", "--metric", "mae", "--weight", "years", "--time-by", "day"]
    best, worst = plainnet("compare", "d.csv", "--target", "y", *flags, "--json").json["models"]
    assert (best["name"], next(iter(best["metrics"]))) == ("lightgbm", "mae")
    assert worst["difference"] == pytest.approx(worst["metrics"]["mae"] - best["metrics"]["mae"])
    assert (
        "must be one of rmse, mae, r2" in plainnet("compare", "d.csv", "--target", "y", "--metric", "auc").err
    )
