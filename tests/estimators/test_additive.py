"""The additive model and its scorecard. The oracle is a clerk, who has only the card's words."""

import calendar
import re
from datetime import datetime, timedelta
from functools import cache
from itertools import combinations

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from scipy.special import expit, softmax
from sklearn.metrics import recall_score

from plainnet import MLPClassifier, MLPRegressor, Predictor, compare, load, scan_table
from plainnet.columns.inputs import conform_table
from plainnet.export.onnx.check import feeds
from plainnet.support.errors import InputError
from plainnet.training.additive import best_steps

ROWS = 1500
QUICK = {"hidden_layer_sizes": (), "effort": "quick", "n_jobs": 1, "random_state": 0}


def with_gaps(values, rng):
    return [None if rng.random() < 0.1 else value for value in values]


def applicants(rows, seed):
    rng = np.random.default_rng(seed)
    hours = rng.integers(3 * 365 * 24, size=rows).tolist()
    return pl.DataFrame(
        {
            "age": rng.integers(18, 80, rows).astype(float),
            "ratio": with_gaps(rng.integers(0, 15, rows) / 10, rng),
            "income": rng.lognormal(10, 1, rows),
            "shop": with_gaps([f"s{at}" for at in rng.integers(40, size=rows)], rng),
            "job": [f"j{at}" for at in rng.zipf(1.5, rows)],
            "opened": with_gaps([datetime(2019, 1, 1) + timedelta(hours=at) for at in hours], rng),
        }
    )


def risk_of(X):
    """Most of it is additive. The last part is of a pair of levels, which tempts a model to cross them."""
    shop, job = (pl.col(name).str.slice(1).cast(pl.Int64).fill_null(0) for name in ("shop", "job"))
    opened = pl.col("opened").dt
    parts = [
        (pl.col("age") - 45).abs() / 12,
        2 * pl.col("ratio").fill_null(2),
        -0.7 * pl.col("income").log(),
        shop % 3 / 2,
        (opened.month().is_in([6, 7, 8]) + 1.0 * (opened.weekday() > 5) + (opened.hour() < 6)).fill_null(0),
        (opened.year() - 2020).fill_null(0) / 2,
        (shop + job) % 2 / 2,
    ]
    return X.select(pl.sum_horizontal(parts)).to_series().to_numpy() + 2.5


X, X_TEST = applicants(ROWS, 0), applicants(ROWS, 1)
RISK = risk_of(X) + np.random.default_rng(2).normal(0, 0.3, ROWS)
YEARS = np.random.default_rng(3).uniform(0.5, 2, ROWS)
TYPES = {"column_types": {"job": "category"}}
CASES = {
    "number": (MLPRegressor, {"quantiles": (0.1, 0.9)}, 1000 * RISK),
    "median": (MLPRegressor, {"loss": "absolute_error"}, RISK),
    "counts": (MLPRegressor, {"loss": "poisson"}, np.random.default_rng(4).poisson(np.exp(RISK / 2))),
    "two numbers": (MLPRegressor, {}, np.column_stack([RISK, X["age"] / 1000])),
    "two classes": (MLPClassifier, {"effort": "normal"}, RISK > 0),
    "constrained": (MLPClassifier, {"monotonic_cst": {"age": 1, "income": -1}}, RISK > 0),
    "five classes": (MLPClassifier, {"effort": "best"}, np.digitize(RISK, [-2, -1, 0, 1])),
    "labels": (MLPClassifier, {}, np.column_stack([RISK > 0, X["age"] > 30]).astype(int)),
    "later": (MLPRegressor, {"time_by": "day"}, RISK),
}


def given(name, frame):
    if name != "later":
        return frame
    weeks = np.arange(len(frame)) // 10 * np.timedelta64(7, "D")
    return frame.with_columns(day=np.datetime64("2020-01-06") + weeks, till=np.arange(len(frame)) % 10)


@cache
def fitted(name):
    kind, parameters, y = CASES[name]
    return kind(**QUICK | TYPES | parameters).fit(given(name, X), y)


@cache
def is_in(value, band):
    """Whether a number, a date or an hour is in the band, by the band's words alone."""
    if band == "(any value)":
        return True
    read = datetime.fromisoformat if isinstance(value, datetime) else lambda cut: float(cut.split(":")[0])
    low = re.match(r"from (.+?) (to|up|on)\b", band)
    high = re.search(r"(?:under|before) (.+)$", band)
    return (not low or read(low[1]) <= value) and (not high or value < read(high[1]))


def is_in_run(name, band, names):
    first, *_, last = band.split(" to ") * 2
    return names.index(first) <= names.index(name) <= names.index(last)


def band_for(row, column, bands):
    name, _, measure = column.removesuffix(")").partition(" (")
    if name == "(base":
        return "every row"
    value, ranges = row[name], [band for band in bands if band != "(missing)"]
    if value is None:
        return "(missing)"
    if isinstance(value, str):
        return value if value in bands else "(any other)"
    if measure in ("month", "weekday"):
        names = list(calendar.month_name if measure == "month" else calendar.day_name)
        word = names[value.month if measure == "month" else value.weekday()]
        (band,) = [band for band in ranges if is_in_run(word, band, names)]
    else:
        (band,) = [band for band in ranges if is_in(value.hour if measure else value, band)]
    return band


def add_up(card, frame):
    """(rows, cards): what a clerk gets."""
    cards = card.partition_by("output") if "output" in card.columns else [card]
    points = {}
    for at, (column, band) in enumerate(cards[0].select("column", "band").iter_rows()):
        assert band not in points.setdefault(column, {})
        points[column][band] = np.array([one["points"][at] for one in cards])
    rows = frame.cast({pl.Date: pl.Datetime}).iter_rows(named=True)
    return np.array(
        [sum(bands[band_for(row, name, bands)] for name, bands in points.items()) for row in rows]
    )


def awkward_rows(card):
    """Values on each cut and just below it, far outside training, unseen, rare and missing."""
    rng, columns = np.random.default_rng(5), {}
    for name in ("age", "ratio", "income"):
        bands = card.filter(pl.col("column") == name)["band"]
        cuts = np.array([float(cut) for band in bands for cut in re.findall(r"under (.+)", band)])
        columns[name] = [*cuts, *np.nextafter(cuts, -np.inf), -1e30, -5.0, 1e9, 1e300, None]
    bands = card.filter(pl.col("column") == "opened")["band"]
    cuts = [datetime.fromisoformat(cut) for band in bands for cut in re.findall(r"before (.+)", band)]
    cuts += [datetime(year, month, 1) for year in (1900, 1969, 2020, 2400) for month in range(1, 13)]
    columns["opened"] = [*cuts, *(cut - timedelta(seconds=1) for cut in cuts), None]
    columns["shop"] = ["s1", "s39", "never seen", None]
    columns["job"] = [*X["job"].unique().sort(), "never seen", None]
    drawn = {
        name: [cells[at] for at in rng.integers(len(cells), size=150)] for name, cells in columns.items()
    }
    return pl.concat([pl.DataFrame(drawn).select(X.columns), X_TEST[:50]])


def check_card(model, frame):
    totals = add_up(model.scorecard(), frame)
    if isinstance(model, MLPRegressor):
        expected = model.predict(frame).reshape(len(frame), -1)
        expected = np.log(expected) if model.loss == "poisson" else expected
        np.testing.assert_allclose((totals - expected) / expected.std(axis=0), 0, atol=2e-5)
    elif model.model_.target.is_multilabel:
        np.testing.assert_allclose(expit(totals), model.predict_proba(frame), atol=1e-5)
    elif model.model_.target.is_multiclass:
        np.testing.assert_allclose(softmax(totals, axis=1), model.predict_proba(frame), atol=1e-5)
    else:
        np.testing.assert_allclose(totals, model.decision_function(frame).reshape(totals.shape), atol=2e-5)


@pytest.mark.parametrize("name", CASES)
def test_a_clerk_with_the_card_gets_the_models_answer(name):
    model = fitted(name)
    card = model.scorecard()
    assert card.columns[:3] == ["column", "band", "points"]
    check_card(model, given(name, awkward_rows(card)))


def test_the_card_is_short_round_and_finds_the_curves():
    card = fitted("number").scorecard()
    assert (card["points"] == card["points"].round()).all()  # of a target whose spread is over 1,000
    assert card.filter(pl.col("column") == "income").height < 40
    assert fitted("number").score(X_TEST, 1000 * risk_of(X_TEST)) > 0.93
    weekdays = card.filter(pl.col("column") == "opened (weekday)")
    assert any(band.startswith("Saturday") for band in weekdays["band"])


def test_the_points_of_a_gap_do_not_leak_into_the_medians_band():
    card = fitted("two classes").scorecard().filter(pl.col("column") == "ratio")
    assert (card["points"].diff().drop_nulls() > 0).all()  # the risk rises, and is highest for a gap


def test_many_rare_levels_are_told_of_in_training_and_are_no_news_later(recwarn):
    frame = pl.DataFrame({"job": [f"j{row // 2 if row % 10 else 0}" for row in range(200)]})
    model = MLPRegressor(**QUICK | TYPES).fit(frame, RISK[:200])
    assert any("a rarer one in 'job'" in str(warning.message) for warning in recwarn)
    recwarn.clear()
    model.predict(frame)
    assert not model.drift(frame)["drifted"].any() and not recwarn.list


def test_explain_gives_the_cards_points():
    model, rows = fitted("two classes"), X_TEST[:20]
    for name in X.columns:
        part = model.scorecard().filter(pl.col("column").str.starts_with(name))
        np.testing.assert_allclose(model.explain(rows)[name], add_up(part, rows)[:, 0], atol=1e-5)


def test_float32_values_are_in_the_bands_that_they_read_as():
    rows = X_TEST.with_columns(pl.col("ratio").cast(pl.Float32))
    np.testing.assert_array_equal(fitted("number").predict(rows), fitted("number").predict(X_TEST))


def test_a_rare_level_is_not_named():
    counts = X["job"].value_counts()
    named = set(fitted("number").scorecard().filter(pl.col("column") == "job")["band"])
    assert named == {*counts.filter(pl.col("count") >= 3)["job"], "(any other)", "(missing)"}


def test_a_constraint_holds_on_the_card_even_against_the_data():
    card = fitted("constrained").scorecard().filter(pl.col("band") != "(missing)")
    for name, sign in (("age", 1), ("income", -1)):
        rises = sign * card.filter(pl.col("column") == name)["points"].diff().drop_nulls()
        assert len(rises) > 1 and (rises > 0).all()


def test_an_exposure_multiplies_the_cards_rate():
    frame = X.select("age", "shop", years=YEARS)
    model = MLPRegressor(**QUICK, loss="poisson", exposure="years").fit(frame, CASES["counts"][2])
    rates = np.exp(add_up(model.scorecard(), frame[:50])[:, 0])
    np.testing.assert_allclose(rates * YEARS[:50], model.predict(frame[:50]), rtol=1e-5)


def test_a_goal_for_recall_is_met_by_the_card():
    model = MLPClassifier(**QUICK | TYPES, threshold="recall=0.8").fit(X, RISK > 0)
    truth = risk_of(X_TEST) + np.random.default_rng(6).normal(0, 0.3, ROWS) > 0
    called = expit(add_up(model.scorecard(), X_TEST[:100])[:, 0]) >= model.threshold_
    np.testing.assert_array_equal(called, model.predict(X_TEST[:100]))
    assert recall_score(truth, model.predict(X_TEST)) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    "parameters",
    [{"column_types": {"job": "text"}}, {"numeric_encoding": "zscore"}, {"categorical_encoding": "onehot"}],
    ids=["text", "z-scores", "one-hot"],
)
def test_without_a_card_the_log_odds_are_still_additive(parameters):
    """Two rows that swap a column's cells keep their sum."""
    model = MLPClassifier(**QUICK | TYPES | parameters).fit(X[:400], RISK[:400] > 0)
    first, second = X[:40], X[40:80]
    total = model.decision_function(first) + model.decision_function(second)
    for name in X.columns:
        swapped = first.with_columns(second[name]), second.with_columns(first[name])
        np.testing.assert_allclose(sum(map(model.decision_function, swapped)), total, atol=1e-4)
    with pytest.raises(InputError, match=r"no bands for '(job|shop)'|leave the recipe and the encodings"):
        model.scorecard()


def test_a_network_with_hidden_layers_has_no_card():
    with pytest.raises(InputError, match=r"hidden_layer_sizes=\(\)"):
        MLPRegressor((4,), epochs=1, effort="quick").fit(X[:50, :1], RISK[:50]).scorecard()


@pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")
@pytest.mark.parametrize("y", [np.zeros(60), np.full(60, 7.5), 1e-12 * RISK[:60], 1e15 * RISK[:60]])
def test_columns_and_targets_of_any_size(y):
    values = np.column_stack([np.ones(60), np.full(60, np.nan), 1e-200 * RISK[:60], -1e200 * RISK[:60]])
    frame = pl.DataFrame(values, ["x0", "x1", "x2", "x3"]).fill_nan(None)
    model = MLPRegressor(**QUICK).fit(values, y)
    totals = add_up(model.scorecard(), frame)[:, 0]
    np.testing.assert_allclose(totals, model.predict(values), atol=1e-4 * np.abs(y).max() + 1e-290)


def test_cuts_are_written_as_the_cells_were():
    rows = range(120)
    frame = pl.DataFrame(
        {
            "rate": [f"{10 * (row % 2)}%" for row in rows],
            "took": [f"0:0{row % 3 // 2}:00" for row in rows],
            "sent": [f"2020-01-01T{row % 5 // 4 + 9:02d}:00:00+09:00" for row in rows],
        }
    )
    y = [float(row % 2 + row % 3 // 2 + row % 5 // 4) for row in rows]
    model = MLPRegressor(**QUICK, column_types={"rate": "number", "took": "number", "sent": "date"})
    bands = set(model.fit(frame, y).scorecard()["band"])
    assert {"under 10 %", "under 0:00:30", "before 2020-01-01 01:00:00, in UTC"} <= bands


def test_a_level_cannot_pass_for_a_band_of_the_cards_own():
    frame = pl.DataFrame({"(base)": ["(any other)", "b"] * 30})
    card = MLPRegressor(**QUICK).fit(frame, [0.0, 1.0] * 30).scorecard()
    assert card["band"].to_list() == ["every row", '"(any other)"', "b", "(any other)", "(missing)"]
    assert card["column"].n_unique() == 2


def test_the_steps_are_the_best_of_all_that_could_be():
    rng = np.random.default_rng(0)
    for _ in range(20):
        curve, weights, price = rng.normal(size=(7, 2)).cumsum(axis=0), rng.random(7), rng.random()

        def cost(steps, curve=curve, weights=weights, price=price):
            return weights @ np.square(steps - curve).sum(axis=1) + price * len(np.unique(steps, axis=0))

        every = [
            np.vstack(
                [[np.average(curve[run], 0, weights[run])] * len(run) for run in np.split(range(7), cuts)]
            )
            for count in range(7)
            for cuts in combinations(range(1, 7), count)
        ]
        assert cost(best_steps(curve, weights, price)) == pytest.approx(min(map(cost, every)))


@pytest.mark.parametrize("name", ["number", "constrained", "five classes"])
def test_it_is_the_same_from_a_file_and_in_onnx(name, tmp_path):
    import onnxruntime

    model = fitted(name)
    rows = awkward_rows(model.scorecard())
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").scorecard().equals(model.scorecard())
    model.to_onnx(tmp_path / "graph")
    method, output = ("predict", "prediction") if name == "number" else ("predict_proba", "probabilities")
    inputs = feeds(model.model_, conform_table(rows, model.model_.schema))
    (by_graph,) = onnxruntime.InferenceSession(tmp_path / "graph").run([output], inputs)
    expected = getattr(model, method)(rows)
    for answers in (by_graph, getattr(Predictor(tmp_path / "model"), method)(rows)):
        np.testing.assert_allclose(answers, expected, atol=1e-5 * np.abs(expected).max())


def test_a_stream_and_a_checkpoint_give_a_card(tmp_path):
    X.with_columns(risk=RISK).write_parquet(path := tmp_path / "rows.parquet")
    model = MLPRegressor(**QUICK | TYPES, checkpoint=tmp_path / "progress")
    card = model.fit(scan_table(path, chunk_rows=500), "risk").scorecard()
    check_card(model, X_TEST[:100])
    assert model.score(X_TEST, risk_of(X_TEST)) > 0.9
    assert model.fit(scan_table(path, chunk_rows=500), "risk").scorecard().equals(card)


@pytest.mark.parametrize("starts_fitted", [False, True])
def test_the_card_follows_partial_fit(starts_fitted, tmp_path):
    model = MLPClassifier(**QUICK | TYPES | CASES["constrained"][1])
    if starts_fitted:
        fitted("constrained").save(tmp_path / "model")
        model = load(tmp_path / "model")
    for _ in range(3):
        model.partial_fit(X, RISK > 0)
    check_card(model, X_TEST[:100])
    by_age = model.decision_function([X.row(0, named=True) | {"age": age} for age in range(10, 90, 3)])
    assert (np.diff(by_age) >= 0).all()
    with pytest.warns(UserWarning, match="'late' in 'shop' gets no points"):
        model.partial_fit(X.with_columns(shop=pl.lit("late")), RISK > 0)


def test_the_report_has_a_curve_for_each_column():
    html = fitted("constrained").report(X_TEST[:100], risk_of(X_TEST[:100]) > 0).html
    assert "An additive model predicts" in html and "log odds of “True”" in html
    for name in (*X.columns, "opened (month)", "opened (weekday)", "opened (hour)"):
        assert f"Points for {name}</h3>" in html


def test_the_command_line_fits_prints_and_writes_a_card(plainnet):  # noqa: F811
    frame = X.select("age", "income", shop=pl.col("shop").replace("s1", "=1+1"), bad=RISK > 0)
    frame.write_csv("rows.csv")
    command = ["fit", "rows.csv", "--target", "bad", "--model", "additive", "--effort", "quick"]
    assert plainnet(*command, "--decreasing", "income", "--out", "m").code == 0
    card = pl.DataFrame(plainnet("scorecard", "m", "--json").json["scorecard"])
    assert card.equals(load("m").scorecard())
    printed = plainnet("scorecard", "m").out
    for column, band, points in card.iter_rows():
        assert re.search(" +".join(map(re.escape, (column, band, f"{points:.3f}"))), printed)
    assert plainnet("scorecard", "m", "--out", "card.csv").code == 0
    assert pl.read_csv("card.csv").equals(card.with_columns(pl.col("band").replace("=1+1", "'=1+1")))
    assert "leave that out" in plainnet(*command, "--hidden-layer-sizes", "8").err


def test_compare_ranks_it_above_a_line_on_a_curve():
    frame = X.select("age", y=(pl.col("age") - 45).abs() + RISK)[:300]
    ranking = compare(frame, "y", models=["linear", "additive"])
    assert ranking["name"].to_list() == ["additive", "linear"]
