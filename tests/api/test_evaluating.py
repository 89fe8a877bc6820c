"""`evaluate`, `cross_validate` and `compare` give one kind of result, whose figures are scikit-learn's."""

import pickle
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn import linear_model, metrics
from sklearn.model_selection import KFold, RepeatedKFold, cross_val_predict

import plainnet
from plainnet import Evaluation, LinearRegression, LogisticRegression, cross_validate, evaluate
from plainnet.support.errors import InputError, PlainnetWarning


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    age, debt = rng.integers(20, 80, rows), rng.normal(size=rows)
    risk = debt - (age - 30) / 20
    return pl.DataFrame(
        {
            "age": age,
            "debt": debt,
            "noise": rng.normal(size=rows),
            "status": np.where(risk + rng.logistic(size=rows) > 0, "late", "paid"),
            "loss": risk + rng.normal(size=rows),
            "branch": rng.choice(["north", "south"], rows),
            "signed": [date(2024, 1, 1) + timedelta(int(days)) for days in rng.integers(0, 366, rows)],
            "size": rng.uniform(1, 3, rows),
        }
    )


TRAIN, TEST, FEATURES = loans(600, 0), loans(800, 1), ["age", "debt", "noise"]
IS_LATE = (TEST["status"] == "late").to_numpy()


@pytest.fixture(scope="module")
def model():
    return LogisticRegression(pos_label="late", threshold=0.3).fit(TRAIN[FEATURES], TRAIN["status"])


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr("plainnet.evaluation.user_metrics._RESAMPLES", 20)


def figures(frame, *columns, **where):
    return frame.filter(**where).select(columns or "value").row(0)


def test_scores_predictions_and_importance_are_of_the_model_as_it_is(model):
    result = evaluate(model, TEST, "status", sample_weight="size")
    said, weights = model.predict(TEST), TEST["size"]
    auc = metrics.roc_auc_score(IS_LATE, model.predict_proba(TEST)[:, 0], sample_weight=weights)
    assert result.scores.columns == ["model", "metric", "value", "low", "high"]
    assert result.metrics()["gini"] == pytest.approx(2 * auc - 1)
    assert result.metrics()["f1"] == pytest.approx(
        metrics.f1_score(IS_LATE, said == "late", sample_weight=weights)
    )
    assert result.scores.select(pl.col("value").is_between("low", "high", "none").all()).item()
    assert result.predictions["prediction"].to_list() == said.tolist()
    assert result.importance["column"][-1] == "noise"
    assert_frame_equal(pickle.loads(pickle.dumps(result)).importance, result.importance)


def test_segments_show_how_often_good_payers_of_each_age_are_declined(model):
    by = {"age": [30, 60], "branch": None, "signed": ["2024-07-01"]}
    segments = evaluate(model, TEST, "status", by).segments
    is_declined, age = model.predict(TEST) == "late", TEST["age"].to_numpy()
    expected = {
        "under 30": age < 30,
        "60 and over": age >= 60,
        "south": (TEST["branch"] == "south").to_numpy(),
        "before 2024-07-01": (TEST["signed"] < date(2024, 7, 1)).to_numpy(),
    }
    for name, rows in expected.items():
        rate = figures(segments, "rows", "value", segment=name, metric="false_positive_rate")
        assert rate == (rows.sum(), pytest.approx(is_declined[rows & ~IS_LATE].mean()))
        assert figures(segments, segment=name, metric="flagged") == pytest.approx([is_declined[rows].mean()])


@pytest.mark.parametrize("by", ["branch", ["branch"], TEST["branch"], TEST["branch"].to_list()])
def test_rows_with_no_target_leave_the_others_in_their_segments(model, by):
    gappy = TEST.with_columns(pl.when(pl.int_range(pl.len()) % 3 > 0).then("status"))
    with pytest.warns(PlainnetWarning, match="Skipped 267 rows"):
        result = evaluate(model, gappy.to_pandas(), "status", by)
    south = gappy.drop_nulls().filter(branch="south")
    expected = (len(south), pytest.approx(model.score(south, "status")))
    assert figures(result.segments, "rows", "value", segment="south", metric="accuracy") == expected
    assert result.predictions["row"][:3].to_list() == [1, 2, 4]


def test_copies_in_a_group_do_not_narrow_an_interval(model):
    copies = pl.concat([TEST.with_row_index("loan")] * 3)
    assert_frame_equal(
        evaluate(model, copies, "status", groups="loan").scores, evaluate(model, TEST, "status").scores
    )


def test_several_models_are_paired_and_their_rates_are_about_one_class(model):
    rival = linear_model.LogisticRegression().fit(TRAIN["debt", "noise"].to_pandas(), TRAIN["status"])
    flipped = LogisticRegression(pos_label="paid", threshold=0.7).fit(TRAIN[FEATURES], TRAIN["status"])
    result = evaluate({"new": model, "old": rival, "same": flipped}, TEST.to_pandas(), "status")
    rivals_recall = metrics.recall_score(IS_LATE, rival.predict(TEST["debt", "noise"].to_pandas()) == "late")
    assert result.metrics("old")["recall"] == pytest.approx(rivals_recall)
    assert result.metrics("same") == pytest.approx(result.metrics("new"))
    gap, verdict = figures(result.differences, "value", "verdict", against="old", metric="log_loss")
    assert (gap, verdict) == (result.metrics()["log_loss"] - result.metrics("old")["log_loss"], "better")
    assert set(result.differences.filter(against="same")["verdict"]) == {"tied", None}


def test_a_users_metric_is_a_function_or_a_scorer_and_its_direction_is_found(model):
    def cost(truth, said):
        return np.mean(5 * ((truth == "late") & (said == "paid")) + ((truth == "paid") & (said == "late")))

    poor = LogisticRegression().fit(TRAIN[["noise"]], TRAIN["status"])
    result = evaluate({"good": model, "poor": poor}, TEST, "status", metrics=[cost, "roc_auc"])
    assert result.metrics()["cost"] == pytest.approx(cost(TEST["status"].to_numpy(), model.predict(TEST)))
    assert result.metrics()["roc_auc"] == pytest.approx(result.metrics()["auc"])
    assert (
        result.differences.filter(pl.col("metric").is_in(["cost", "roc_auc"]))["verdict"].to_list()
        == ["better"] * 2
    )
    by_probability = evaluate(model, TEST[:99], "status", metrics=metrics.roc_auc_score).metrics()
    assert by_probability["roc_auc_score"] == pytest.approx(by_probability["auc"])
    with pytest.raises(InputError, match="'cost' needs a sample_weight"):
        evaluate(model, TEST, "status", sample_weight="size", metrics=cost)


@pytest.mark.parametrize("metric", [metrics.median_absolute_error, "neg_median_absolute_error"])
def test_compare_gives_an_evaluation_ranked_by_a_users_metric(metric):
    result = plainnet.compare(TEST[FEATURES], TEST["loss"], models="baseline,linear", metric=metric, folds=2)
    result = pickle.loads(pickle.dumps(result))
    assert isinstance(result, Evaluation)
    assert result.select("name", "verdict").rows() == [("linear", "best"), ("baseline", "worse")]
    best = result.predictions.filter(model="linear")
    assert best["actual"].to_list() == TEST["loss"].to_list()
    assert abs(result[result.columns[1]][0]) == pytest.approx(
        (best["actual"] - best["prediction"]).abs().median()
    )
    assert 0 < result["difference_low"][1] < result["difference"][1] < result["difference_high"][1]


@pytest.mark.parametrize("estimator", [LinearRegression(), linear_model.LinearRegression()])
def test_out_of_fold_predictions_are_scikit_learns(estimator, tmp_path):
    X, y, folds = TEST[FEATURES].to_numpy(), TEST["loss"].to_numpy(), KFold(3, shuffle=True, random_state=0)
    result = cross_validate(estimator, X, y, folds, by={"x0": 50})
    expected = cross_val_predict(linear_model.LinearRegression(), X, y, cv=folds)
    np.testing.assert_allclose(result.predictions["prediction"], expected, atol=1e-9)
    assert figures(result.segments, segment="under 50", metric="bias") == pytest.approx(
        [(expected - y)[X[:, 0] < 50].mean()]
    )
    assert not hasattr(estimator, "n_features_in_")
    assert "under 50" in result.report(tmp_path / "r.html").html


def test_coverage_is_that_of_the_models_own_intervals_and_a_slip_is_the_first_suspect():
    fitted = LinearRegression().fit(TRAIN[FEATURES], TRAIN["loss"])
    y = TEST["loss"].to_numpy().copy()
    y[17] += 20
    result, (lower, upper) = evaluate(fitted, TEST, y), fitted.predict_interval(TEST).T
    assert result.metrics()["coverage"] == pytest.approx(np.mean((lower <= y) & (y <= upper)))
    assert result.suspects.row(0)[:3] == (17, y[17], pytest.approx(fitted.predict(TEST)[17]))
    assert len(result.suspects) < 10


def test_flipped_labels_are_the_suspects_and_a_classs_only_row_is_predicted_too():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 3, 300)
    X, y = 6 * np.eye(3)[truth] + rng.normal(size=(300, 3)), np.array(["a", "b", "c", "alone"])[truth]
    y[:10], y[10] = np.array(["b", "c", "a"])[truth[:10]], "alone"
    result = cross_validate(LogisticRegression(), X, y, folds=3)
    assert result.predictions["row"].to_list() == list(range(300))
    suspects = result.suspects[:11].sort("row")
    assert suspects.select("row", "label", "likely").rows() == [
        (row, y[row], "abc"[truth[row]]) for row in range(11)
    ]


def test_each_fold_decides_by_its_own_threshold_and_no_group_is_split():
    settings, groups = LogisticRegression(pos_label="late", threshold="f1"), np.arange(800) // 8
    X, y = TEST[FEATURES], TEST["status"]
    rows = cross_validate(settings, X, y, folds=2, groups=groups).predictions
    assert rows.group_by(pl.col("row") // 8).agg(pl.col("fold").n_unique())["fold"].max() == 1
    for fold in (0, 1):
        held = rows["fold"] == fold
        alone = settings.fit(X.filter(~held), y.filter(~held), groups=groups[~held])
        assert rows.filter(held)["prediction"].to_list() == alone.predict(X.filter(held)).tolist()


@pytest.mark.parametrize("task", ["tags", "numbers"])
def test_several_targets(task):
    X = TEST[FEATURES]
    if task == "tags":
        y = [["old"] * (age > 50) + ["owing"] * (debt > 0) for age, debt, _ in X.rows()]
        y[0] = ["old", "owing"] if len(y[0]) < 2 else []
        result = cross_validate(plainnet.MLPClassifier(effort="quick", random_state=0), X, y, folds=2)
    else:
        y = TEST["loss", "size"].to_numpy().copy()
        y[0, 1], y[1, 0] = 30, np.nan
        result = cross_validate(LinearRegression(), X, y, folds=2)
    assert result.suspects["row"][0] == 0
    assert len(result.predictions) == 800


def test_a_scan_is_evaluated_as_its_rows_are(model, tmp_path):
    TEST.write_csv(tmp_path / "rows.csv")
    arguments = {"by": ["branch", "signed"], "groups": "signed", "sample_weight": "size"}
    streamed = evaluate(
        model, plainnet.scan_table(tmp_path / "rows.csv", chunk_rows=300), "status", **arguments
    )
    assert_frame_equal(streamed.segments, evaluate(model, TEST, "status", **arguments).segments)


def test_a_stream_that_is_larger_than_its_sample_has_exact_scores(model, tmp_path, monkeypatch):
    monkeypatch.setattr("plainnet.datasets.survey._SAMPLE_ROWS", 200)
    TEST.write_csv(tmp_path / "rows.csv")
    streamed = evaluate(model, plainnet.scan_table(tmp_path / "rows.csv", chunk_rows=300), "status", "branch")
    assert streamed.metrics() == pytest.approx(evaluate(model, TEST, "status").metrics(), rel=1e-3)
    assert "of all 800 rows. The rest is from an even sample of 200" in str(streamed)
    south = TEST[streamed.predictions["row"]].filter(branch="south")
    assert figures(streamed.segments, segment="south", metric="accuracy") == pytest.approx(
        [model.score(south, "status")]
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: evaluate(LogisticRegression(), TEST, "status"), "not fitted"),
        (lambda model: evaluate("model.plainnet", TEST, "status"), "plainnet.load"),
        (lambda model: evaluate(model, TEST, "branch"), "None of the labels"),
        (lambda model: evaluate(model, TEST, "status", "brunch"), "brunch"),
        (lambda model: evaluate(model, TEST, "status", {"age": ["young"]}), "cut points of 'age'"),
        (lambda model: evaluate(model, TEST, "status", np.arange(900)), "a value for each row"),
        (lambda model: evaluate(model, TEST, "status", metrics="luck"), "scorer, not 'luck'"),
        (lambda model: evaluate(model, TEST, "status", metrics={"auc": len}), "already a metric"),
        (lambda model: cross_validate(model, TEST, "status", folds=1), "from 2"),
        (lambda model: cross_validate(model, TEST, "status", RepeatedKFold()), "more than once"),
        (lambda model: plainnet.compare(TEST, "loss", metric="accuracy"), "metric must be one of rmse"),
        (
            lambda model: plainnet.compare(TEST, "loss", metric=lambda y, said: said.max()),
            "greater_is_better",
        ),
        (lambda model: plainnet.compare(TEST, "status", metric="bias"), "metric must be one of"),
    ],
)
def test_a_mistake_is_refused_with_its_cause(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)
