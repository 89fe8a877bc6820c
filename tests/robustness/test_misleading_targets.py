"""A target that could be meant in two ways is refused, and no decision rests on a class that nobody named."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from sklearn.base import clone
from sklearn.linear_model import Ridge
from sklearn.metrics import f1_score, recall_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from plainnet import (
    BlendRegressor,
    LinearRegression,
    LogisticRegression,
    MLPClassifier,
    compare,
    load,
    scan_table,
)
from plainnet.datasets import survey
from plainnet.support.errors import InputError, PlainnetWarning
from plainnet.training.runs import Runs

pytestmark = pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")

QUICK = {"effort": "quick", "n_jobs": 1, "random_state": 0}
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 2))
RARE = X[:, 0] + RANDOM.normal(size=300) > 1
FRAME = pd.DataFrame({"a": X[:, 0], "price": np.exp(X[:, 1]), "churn": np.where(RARE, "Yes", "No")})


@pytest.mark.parametrize(
    ("model", "y", "column"),
    [
        (LinearRegression(), FRAME["price"], "price"),
        (LinearRegression(), FRAME["price"].to_numpy(), "price"),
        (LinearRegression(), np.log(FRAME["price"]), "price"),
        (LinearRegression(), FRAME[["price", "a"]], "price"),
        (LogisticRegression(), FRAME["price"] > 1, "price"),
        (LogisticRegression(), FRAME["churn"] == "Yes", "churn"),
        (LogisticRegression(), FRAME["churn"].tolist(), "churn"),
        (LinearRegression(), FRAME["price"].rename("cost"), "price"),
        (LogisticRegression(), FRAME["churn"].rename("left"), "churn"),
        (LogisticRegression(), pd.Series(1 - RARE, name="stayed"), "churn"),
    ],
)
def test_a_target_left_in_x_is_refused(model, y, column):
    with pytest.raises(InputError, match=f"still in X, as the column '{column}'"):
        model.fit(FRAME, y)


def test_a_namesake_that_is_not_the_target_or_is_typed_stays():
    walk = pd.DataFrame({"level": X[:, 0].cumsum()})
    assert LinearRegression().fit(walk, walk["level"].shift(-1)).coef_[0] == pytest.approx(1, abs=0.1)
    typed = LinearRegression(column_types={"level": "number"})
    assert typed.fit(walk, walk["level"]).coef_[0] == pytest.approx(1)


def test_a_numbering_of_the_classes_is_refused_in_a_file_too(plainnet):  # noqa: F811
    FRAME.assign(code=RARE.astype(int)).to_csv("d.csv", index=False)
    command = ("fit", "d.csv", "--target", "churn", "--model", "linear")
    for way in ("--stream", "--no-stream"):
        assert "as the column 'code'" in plainnet(*command, way).err
    assert plainnet(*command, "--numeric", "code", "--json").json["metrics"]["auc"] == 1


def test_a_law_that_one_column_or_two_determine_is_learnt():
    bits = pd.DataFrame({"p": X[:, 0] > 0, "q": X[:, 1] > 0}).astype(int)
    assert LinearRegression().fit(FRAME, 2 * FRAME["a"].rename("y")).score(FRAME, 2 * FRAME["a"]) > 0.999
    for y in (bits["p"] ^ bits["q"], bits["p"] & bits["q"]):
        assert LogisticRegression().fit(bits, y).classes_.tolist() == [0, 1]
    for y in (X[:, 0] > 0, np.where(RARE, "call", "wait")):
        assert LogisticRegression().fit(FRAME, y).score(FRAME, y) > 0.95


def test_an_index_in_another_order_is_refused():
    features, y = FRAME[["a"]], FRAME["price"]
    shuffled = y.sample(frac=1, random_state=0)
    model = LinearRegression().fit(features, shuffled.loc[features.index])
    for call in (
        lambda: LinearRegression().fit(features, shuffled),
        lambda: LinearRegression().fit(features, y, sample_weight=shuffled),
        lambda: LinearRegression().fit(features, y, X_val=features, y_val=shuffled),
        lambda: LinearRegression().partial_fit(features, shuffled),
        lambda: model.score(features, shuffled),
        lambda: compare(features, shuffled.to_frame(), models="baseline"),
    ):
        with pytest.raises(InputError, match="same index in different orders"):
            call()
    LinearRegression().fit(features[100:], y[100:].reset_index(drop=True))


def test_an_index_that_differs_by_a_row_is_in_another_order_too():
    features, y = FRAME[["a"]], FRAME["price"]
    with pytest.raises(InputError, match="different orders"):
        LinearRegression().fit(features[:-1], y[1:].sample(frac=1, random_state=0))
    with pytest.raises(InputError, match="different orders"):
        LinearRegression().fit(features[10:-50], y[60:].sample(frac=1, random_state=0))
    LinearRegression().fit(features[:-1], y[1:])  # the next row's target
    part = FRAME.sample(frac=0.9, random_state=0)
    LinearRegression().fit(part[["a"]].reset_index(drop=True), part["price"])


def with_codes(values, *codes):
    return np.concatenate([codes, values[len(codes) :]])


@pytest.mark.parametrize(
    "y",
    [
        with_codes(10 + X[:, 0], -9999),
        with_codes(10 + X[:, 0], *[999.9] * 150),
        with_codes(10 + X[:, 0], -999, 998, 999),
        with_codes(X[:, 0], -32768),
        with_codes(X[:, 0], 1e20),
        with_codes(np.exp(10 + X[:, 0]), -99),
        with_codes(np.arange(300) % 60 + 18, -1, -1, -1),
        with_codes(np.arange(300) % 5 + 1, 99),
        with_codes(np.linspace(25, 346, 300), *[999] * 40),
        with_codes(150 + 50 * X[:, 0], -888),
        with_codes(100 * X[:, 0], *[-888] * 5),
        with_codes(np.arange(300) % 60 + 18, *[99] * 9),
    ],
)
def test_a_code_for_missing_is_refused_unless_the_target_is_typed(y):
    with pytest.raises(InputError, match='code for "missing"'):
        LinearRegression(loss="huber").fit(X, y)
    with pytest.raises(InputError, match='code for "missing"'):
        LinearRegression().fit(X, y)
    with pytest.raises(InputError, match='code for "missing"'):
        LinearRegression().fit(X, 40 + X[:, 0]).score(X, y)
    model = LinearRegression(column_types={"y": "number"}).fit(X, y)
    assert model.score(X, y) >= 0
    assert model.predict(X).mean() == pytest.approx(y.mean())


@pytest.mark.parametrize(
    "y",
    [
        np.arange(300) % 100,
        np.arange(300) % 30 - 1,
        np.clip(X[:, 0], -1, 1),
        with_codes(100 * X[:, 0], -999),
        np.minimum(np.exp(6 + X[:, 0]), 999),
        np.resize([0, 49, 99], 300),
        np.resize([*range(19, 200, 10), 499], 300),
        np.resize([*range(19, 400, 10), 999], 300),
    ],
)
def test_real_values_that_are_written_like_codes_are_learnt(y):
    assert LinearRegression().fit(X, y).predict(X).mean() == pytest.approx(y.mean())


def test_a_code_is_found_among_classes_outside_a_sample_and_in_scored_rows(plainnet, monkeypatch):  # noqa: F811
    with pytest.raises(InputError, match="holds -999"):
        LogisticRegression().fit(X, with_codes(RARE.astype(int), -999, -999))
    with pytest.raises(InputError, match="holds 99,"):
        LogisticRegression().fit(X, classes := with_codes(RARE.astype(int), 99, 99))
    assert LogisticRegression(column_types={"y": "category"}).fit(X, classes).classes_.tolist() == [0, 1, 99]
    pl.DataFrame({"x": X[:, 0], "y": X[:, 1]}).write_csv("clean.csv")
    pl.DataFrame({"x": X[:, 0], "y": with_codes(X[:, 1], 9999)[::-1]}).write_csv("coded.csv")
    flags = ("--target", "y", "--model", "linear")
    plainnet("fit", "clean.csv", *flags, "--out", "m")
    plainnet("fit", "coded.csv", *flags, "--numeric", "y", "--out", "typed")
    for way in ((), ("--chunk-rows", 100)):
        assert "holds 9999" in plainnet("fit", "clean.csv", "--test", "coded.csv", *flags, *way).err
        assert "holds 9999" in plainnet("evaluate", "m", "coded.csv", *way).err
        assert plainnet("evaluate", "typed", "coded.csv", *way, "--json").json["rows"] == 300
    with pytest.raises(InputError, match="holds 9999"):
        load("m").score(scan_table("coded.csv", chunk_rows=100), "y")
    assert len(compare(pl.read_csv("coded.csv"), "y", models="baseline", column_types={"y": "number"})) == 1
    monkeypatch.setattr(survey, "_SAMPLE_ROWS", 30)
    monkeypatch.setattr(survey, "_MOST_CLASSES", 10)
    with pytest.raises(InputError, match="holds 9999"):
        LinearRegression().fit(scan_table("coded.csv", chunk_rows=100), "y")


@pytest.mark.parametrize(
    ("no", "yes"),
    [(0, 1), (-1, 1), (False, True), ("no", "Yes"), ("N", "Y"), ("not fraud", "fraud"), ("neg", "pos")],
)
def test_labels_that_settle_the_positive_class_need_no_name(no, yes):
    y = np.where(RARE, no, yes)  # the positive class is the commoner
    model = LogisticRegression(threshold=0.9).fit(X, y)
    chances = model.predict_proba(X)[:, model.classes_.tolist().index(yes)]
    np.testing.assert_array_equal(model.predict(X) == yes, chances >= 0.9)


@pytest.mark.parametrize("labels", [("fraud", "legit"), (1, 2)])
def test_other_labels_need_a_name_only_for_what_depends_on_it(labels):
    y = np.where(RARE, *labels)
    for model in (
        LogisticRegression(threshold=0.1),
        LogisticRegression(threshold="f1"),
        MLPClassifier(monotonic_cst=[1, 0], epochs=1, **QUICK),
    ):
        with pytest.raises(InputError, match="Name it with pos_label"):
            model.fit(X, y)
        model.set_params(pos_label=labels[0]).fit(X, y)
    for threshold in (None, 0.5, "balanced_accuracy"):
        LogisticRegression(threshold=threshold).fit(X, y)


def test_scores_take_the_rarer_class_and_say_so(plainnet):  # noqa: F811
    table = pl.DataFrame({"x": X[:, 0], "kind": np.where(RARE, "fraud", "legit")})
    table.write_csv("d.csv")
    fitted = plainnet("fit", "d.csv", "--target", "kind", "--model", "linear", "--out", "m", "--json")
    assert fitted.json["positive"] == "fraud"
    assert "'fraud', the rarer class" in fitted.err
    plain = plainnet("fit", "d.csv", "--target", "kind", "--model", "linear")
    assert "positive class is 'fraud'" in plain.out and "'fraud'" not in plain.err
    expected = recall_score(table["kind"], load("m").predict(table), pos_label="fraud")
    assert plainnet("evaluate", "m", "d.csv", "--json").json["metrics"]["recall"] == pytest.approx(expected)
    for named, positive in ((None, "fraud"), ("legit", "legit")):
        ranking = compare(table, "kind", X_test=table, models={"own": LogisticRegression()}, pos_label=named)
        predicted = LogisticRegression().fit(table, "kind").predict(table)
        assert ranking["f1"][0] == pytest.approx(f1_score(table["kind"], predicted, pos_label=positive))


@pytest.mark.parametrize("model", [LinearRegression(), Ridge(), make_pipeline(StandardScaler(), Ridge())])
def test_compare_refuses_a_fitted_model(model):
    y = X.sum(axis=1)
    with pytest.raises(InputError, match="'mine' is already fitted"):
        compare(X, y, models={"mine": model.fit(X, y)})
    assert compare(X, y, models={"mine": clone(model)})["rmse"][0] < 0.1


@pytest.mark.parametrize("kind", [LogisticRegression, MLPClassifier])
def test_a_tag_that_cannot_be_judged_keeps_the_usual_threshold(kind):
    tags = [["all"] + ["a"] * int(RARE[row]) + [f"rare{row}"] * (row < 6) for row in range(300)]
    model = kind(threshold="f1", **(QUICK | {"epochs": 3} if kind is MLPClassifier else {}))
    with pytest.warns(PlainnetWarning, match="cannot be judged for 'all'"):
        model.fit(X, tags)
    thresholds = dict(zip(model.classes_, model.threshold_, strict=True))
    assert [tag for tag, threshold in thresholds.items() if threshold != 0.5] == ["a"]


def test_a_goal_that_no_held_out_row_can_judge_is_refused_before_training(monkeypatch):
    monkeypatch.setattr(Runs, "fit", lambda *_: pytest.fail("It trained."))
    early = pl.DataFrame({"x": X[:, 0], "day": range(300), "fraud": RARE & (np.arange(300) < 100)})
    for model in (
        MLPClassifier(threshold="f1", time_by="day", **QUICK),
        MLPClassifier(threshold="f1", validation_fraction=0, **QUICK),
    ):
        with pytest.raises(InputError, match="must include some with 'True' and some without"):
            model.fit(early, "fraud")


@pytest.mark.parametrize("asked", [{"quantiles": [0.1, 0.9]}, {"loss": "absolute_error"}])
def test_constrained_trees_learn_medians_and_quantiles(asked):
    y = 2 * X[:, 0] + np.random.default_rng(1).normal(0, 0.5, 300)
    model = BlendRegressor(monotonic_cst=[1, 0], **asked, **QUICK).fit(X, y)
    losses = dict(model.candidates_.select("name", "loss").rows())
    assert losses["trees"] < 2 * losses["linear"]
    assert (np.diff(model.predict(np.column_stack([np.linspace(-4, 4, 200), np.zeros(200)]))) >= 0).all()


def test_a_blend_tells_of_a_kind_of_member_that_it_lacks():
    with pytest.warns(PlainnetWarning, match="goes without its 'trees' members. No rows are held out"):
        BlendRegressor(**QUICK).fit(X[:8], X[:8].sum(axis=1))


def test_a_value_that_training_had_is_no_code_among_a_few_scored_rows():
    x = np.arange(131.0)[:, None]
    model = LinearRegression().fit(x, x[:, 0])
    some = np.r_[np.arange(20), 99]
    assert model.score(x[some], x[some, 0]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("values", "is_refused"),
    [
        ([49, 99, 149, 999], False),
        ([4.99, 9.99, 14.99, 99.99], False),
        ([*range(40, 90), 99], False),
        ([1, 2, 3, 4, 5, -1], False),
        ([4.99, 9.99, 14.99, 999], True),
        ([49, 99, 149, 99999], True),
        ([*range(18, 86), *[99] * 8], True),
        ([1, 2, 3, 4, 5, -9], True),
        ([0, 1, 2, 3, -8, -7], True),
    ],
)
def test_a_top_price_or_mark_is_real_and_a_code_beside_a_scale_is_not(values, is_refused):
    y = np.resize(values, 300)
    if is_refused:
        with pytest.raises(InputError, match='code for "missing"'):
            LinearRegression().fit(X, y)
    else:
        assert LinearRegression().fit(X, y).predict(X).mean() == pytest.approx(y.mean())


@pytest.mark.parametrize("kinds", [["bird", "dog", "fish"], [0, 1, 2]])
def test_only_numbers_that_are_counted_off_are_a_copy_of_the_classes(kinds):
    def fitted(legs):
        return LogisticRegression().fit(pl.DataFrame({"a": X[:, 0], "legs": legs * 100}), kinds * 100)

    assert fitted([2, 4, 0]).classes_.tolist() == kinds
    for numbering in ([1, 2, 0], [2, 3, 1]):
        with pytest.raises(InputError, match="still in X"):
            fitted(numbering)
