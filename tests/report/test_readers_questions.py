"""Each kind of page answers its reader's question, with figures that other libraries agree on."""

import re
import shlex
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from report_pages import cells, panel, run, titles, value
from scipy.stats import binomtest
from sklearn.datasets import load_digits
from sklearn.metrics import confusion_matrix

from plainnet import LinearRegression, LogisticRegression, MLPClassifier, MLPRegressor, compare, load
from plainnet.comparison.report import write_comparison
from plainnet.report.charts import _tick, drawn_rows
from plainnet.report.model_report import _leading_columns
from plainnet.report.training import gap_between_curves
from plainnet.support.errors import InputError

QUICK = {"hidden_layer_sizes": (16,), "epochs": 10, "members": 1, "random_state": 0}
SCRIPT = "<script>alert(1)</script>"


def test_a_linear_page_has_the_coefficients_and_checks_of_the_residuals(report):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"area": rng.uniform(1, 9, 500), "age": rng.normal(size=500)})
    y = (3 * X["area"] - 2 * X["age"] + X["area"] * rng.normal(size=500)).to_numpy()
    page = report(LinearRegression(standard_errors="classical").fit(X, y), X, y)

    oracle = sm.OLS(y, sm.add_constant(X.to_numpy())).fit()
    rows = cells(page, "Coefficients")
    assert [row["term"] for row in rows] == ["intercept", "area", "age"]
    assert [value(row["estimate"]) for row in rows] == pytest.approx(oracle.params, rel=1e-3)
    assert [value(row["standard error"]) for row in rows] == pytest.approx(oracle.bse, rel=1e-2)
    bounds = [list(map(value, row["95% interval"].split(" to "))) for row in rows]
    np.testing.assert_allclose(bounds, oracle.conf_int(), rtol=1e-2)
    checks = {row["check"]: row["finding"] for row in cells(page, "Can the estimates be trusted?")}
    assert "no bend" in checks["A straight line"] and "robust" in checks["Errors of one size"]
    assert "Errors of uneven size" in page.inner_text(".diagnoses")
    assert "dead units" not in page.inner_text("body").lower() and "The network" not in titles(page)
    assert "Higher values lower the prediction" in panel(page, "Effect of age").inner_text()

    y = np.square(X["area"].to_numpy()) + rng.normal(size=500)
    assert "The residuals bend" in report(LinearRegression().fit(X, y), X, y).inner_text(".diagnoses")
    y = X["area"].to_numpy() + rng.normal(size=500)
    assert "No warnings" in report(LinearRegression().fit(X, y), X, y).inner_text(".diagnoses")


def test_a_two_class_page_counts_each_threshold_and_its_command_sets_one(view, tmp_path):
    rng = np.random.default_rng(0)
    visits = rng.normal(size=1500)
    kind = np.where(visits + rng.normal(size=1500) > 1, "a buyer", "browser")
    table = pl.DataFrame({"session_id": [f"s{row}" for row in range(1500)], "visits": visits, "kind": kind})
    table.write_csv(data := tmp_path / "shop.csv")
    model, path, out = tmp_path / "m.plainnet", tmp_path / "r.html", tmp_path / "out.csv"
    assert (
        run("fit", data, "--target", "kind", "--model", "linear", "--positive", "a buyer", "--out", model)
        == 0
    )
    assert run("evaluate", model, data, "--report", path, "--id-column", "session_id") == 0
    page, chances, buys = view(path), load(model).predict_proba(table)[:, 0], kind == "a buyer"

    for row in (rows := cells(page, "What each threshold gives")):
        (_, false), (missed, caught) = confusion_matrix(buys, chances >= value(row["threshold"]))
        assert [value(row[key]) for key in ("caught", "missed", "falsely flagged")] == [caught, missed, false]
    assert len(rows) > 6 and page.locator("tr.marked td").first.inner_text() == "0.5"
    assert f"misses {np.mean(chances[buys] < 0.5):.0%} of them" in page.inner_text("header")
    assert "Many are missed" in page.inner_text(".diagnoses")
    assert page.locator(".matrix .side").all_text_contents() == ["predicted", "actual"]

    flags = shlex.split(panel(page, "To set it").locator("pre").inner_text().splitlines()[0])[4:]
    assert run("predict", model, data, *flags, "--out", out) == 0
    (row,) = (row for row in rows if row["threshold"] == flags[-1])
    assert (pl.read_csv(out)["prediction"] == "a buyer").sum() == value(row["caught"]) + value(
        row["falsely flagged"]
    )

    worst = cells(page, "Worst rows")[0]
    at = int(np.where(buys, chances, 1 - chances).argmin())
    assert (worst["row"], worst["session_id"]) == (str(at + 1), f"s{at}")


def test_held_out_rows_are_numbered_as_in_the_file(view, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=300)
    y = [None if row % 7 == 0 else each for row, each in enumerate((x + rng.normal(size=300)).tolist())]
    pl.DataFrame({"x": x, "y": y}).write_csv(data := tmp_path / "d.csv")
    path = tmp_path / "r.html"
    assert run("fit", data, "--target", "y", "--model", "linear", "--report", path) == 0
    for row in cells(view(path), "Worst rows"):
        assert value(row["actual"]) == pytest.approx(y[int(row["row"]) - 1], rel=1e-3)
        assert value(row["error"]) == pytest.approx(value(row["actual"]) - value(row["predicted"]), abs=0.01)


def test_images_have_names_typical_pictures_and_confused_pairs(view, tmp_path):
    digits, names = load_digits(), [SCRIPT, *(f"the digit {digit}" for digit in range(1, 10))]
    images, y = (digits.images * 15).astype(np.uint8), digits.target
    model = MLPClassifier(**QUICK | {"epochs": 3}).fit(images[:1200], y[:1200])
    model.report(images[1200:], y[1200:], path := tmp_path / "r.html", class_names=names)
    page = view(path)

    assert panel(page, "The classes").locator("li span:first-of-type").all_inner_texts() == names
    counts = confusion_matrix(y[1200:], model.predict(images[1200:])) * (1 - np.eye(10, dtype=int))
    pairs = {f"“{names[a]}” taken for “{names[b]}”" for a, b in np.argwhere(counts == counts.max())}
    assert pairs & titles(page)
    with pytest.raises(InputError, match="10"):
        model.report(images[:50], y[:50], class_names=["too", "few"])


def test_several_targets_with_gaps_and_several_labels(report):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"a": rng.normal(size=400), "b": rng.normal(size=400)})
    Y = pl.DataFrame(
        {"width": X["a"] * 2, SCRIPT: [None if row % 3 else each for row, each in enumerate(X["b"])]}
    )
    page = report(MLPRegressor(**QUICK).fit(X, Y), X, Y)
    assert {"Residuals: width", f"Residuals: {SCRIPT}"} <= titles(page)
    assert "nan" not in page.inner_text("main").lower().split()

    tags = [["warm"] * (a > 0) + [SCRIPT] * (b > 1) for a, b in X.rows()]
    model = MLPClassifier(**QUICK, threshold="f1").fit(X, tags)
    rows = cells(report(model, X, tags), "Scores by class")
    assert [row["class"] for row in rows] == [SCRIPT, "warm"]
    assert [value(row["threshold"]) for row in rows] == pytest.approx(model.threshold_, rel=0.01)


def test_long_texts_are_cut(report):
    rng = np.random.default_rng(0)
    moods = rng.choice(["good", "bad"], 120)
    texts = [f"{'x' * 900} {mood} " + "and then some more words " * 400 for mood in moods]
    y = np.where(rng.random(120) < 0.1, "good", moods)
    page = report(MLPClassifier(**QUICK).fit(texts, y), texts, y)
    assert 100 < max(len(cell) for row in cells(page, "Worst rows") for cell in row.values()) <= 301


def test_a_loss_an_exposure_and_a_constraint_are_told(report):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"late": rng.normal(size=600), "years": rng.uniform(0.2, 1, 600)})
    y = rng.poisson(X["years"] * np.exp(X["late"]))
    model = MLPRegressor(**QUICK, loss="poisson", exposure="years", monotonic_cst={"late": 1}).fit(X, y)
    summary = (page := report(model, X, y)).inner_text("header")
    assert "poisson deviance" in summary and f"the true total is {y.sum():,}" in summary
    assert "in proportion to “years”" in summary and "never falls as “late” grows" in summary
    assert "Predicted and actual means" in titles(page)


def test_later_rows_are_set_beside_the_same_week_a_year_before(view, tmp_path):
    rng = np.random.default_rng(0)
    units = rng.normal(100, 30, (2, 52))[:, np.arange(150) % 52] + rng.normal(size=(2, 150))
    days = [date(2022, 1, 7) + timedelta(weeks=week) for week in range(150)]
    table = pl.DataFrame({"week": days * 2, "shop": np.repeat(["a", "b"], 150), "units": units.ravel()})
    table.write_csv(data := tmp_path / "sales.csv")
    flags = [
        "--target",
        "units",
        "--time-by",
        "week",
        "--model",
        "linear",
        "--report",
        path := tmp_path / "r.html",
    ]
    assert run("fit", data, *flags) == 0
    page, naive = view(path), np.abs(units[:, 120:] - units[:, 68:98]).mean()
    assert f"against {naive:.4g} for the same week a year before" in page.inner_text("header")
    assert "A naive guess does as well" in page.inner_text(".diagnoses") and "Error by period" in titles(page)


def test_the_linear_rival_reads_a_shops_number_as_the_network_does(view, tmp_path):
    rng, shops = np.random.default_rng(0), np.tile(np.arange(1, 9), 60)
    weeks = np.datetime64("2024-01-01") + 7 * np.repeat(np.arange(60), 8)
    table = pl.DataFrame({"shop": shops, "week": weeks, "units": 100 * (shops % 2) + rng.normal(size=480)})
    table.write_csv(data := tmp_path / "sales.csv")
    flags = "--target", "units", "--time-by", "week", "--effort", "quick"
    assert run("fit", data, *flags, "--report", tmp_path / "r.html") == 0
    page = view(tmp_path / "r.html")
    assert all(re.fullmatch(r"202\d-\d\d-\d\d", row["week"]) for row in cells(page, "The worst periods"))
    linear = re.search(r"(\S+) for a linear model", page.inner_text("header"))
    assert value(linear[1]) < 1.5  # the noise gives 0.8, and a line through the shops' numbers 48


@pytest.mark.parametrize(
    ("lows", "named"), [((1, 1, 1), "“a”, “b” and “c”"), ((1, -1, 1), "“a”"), ((-1, 1, 1), None)]
)
def test_no_column_is_said_to_lead_while_a_larger_one_is_passed_over(lows, named):
    said = _leading_columns(pl.DataFrame({"column": list("abc"), "importance": [9, 8, 7], "low": lows}))
    assert said.endswith(f"relies most on {named}.") if named else "cannot tell" in said


def test_the_bound_on_a_missed_goal_allows_for_the_rows_that_chose_the_threshold(report):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_400, 2))
    y = X[:, 0] + rng.normal(size=len(X)) > 1.5
    model = MLPClassifier(threshold="recall=0.8", effort="quick", random_state=0).fit(X[:400], y[:400])
    header = report(model, X[400:] - [0.5, 0], y[400:]).inner_text("header")
    chosen_on, lowest = re.search(r"chosen on about (\d+) such rows.* down to about (\d+)%", header).groups()
    assert 0.5 < int(chosen_on) / (0.8 * y[:400].sum()) < 1.5
    exact = binomtest(round(0.8 * int(chosen_on)), int(chosen_on)).proportion_ci(0.9).low
    assert int(lowest) == pytest.approx(100 * exact, abs=2)


def test_a_validation_loss_that_climbs_after_the_kept_epoch_is_explained():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    y = 2 * X[:, 0] + rng.normal(size=len(X)) > 4
    model = MLPClassifier(effort="quick", random_state=0).fit(X[:3000], y[:3000])
    losses, epoch = model.history_["val_loss"], round(np.mean(model.model_.record.kept_epochs))
    assert losses[-1] > 1.5 * losses[epoch - 1]
    assert f"keeps the weights from about epoch {epoch}." in gap_between_curves(model.model_)


def test_overconfidence_is_said_in_words(report):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 40))
    y = X[:, 0] + 2 * rng.normal(size=4000) > 0
    for rows, wanted in ((100, True), (3000, False)):
        page = report(LogisticRegression().fit(X[:rows], y[:rows]), X[3000:], y[3000:])
        assert ("Too confident" in page.inner_text(".diagnoses")) == wanted


class Broken:
    def fit(self, X, y):
        raise ValueError(SCRIPT)

    predict = fit


def test_a_tied_and_a_failed_comparison(view, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 3))
    y, path = X[:, 0] + rng.normal(size=500), tmp_path / "r.html"
    models = {
        "mean": "baseline",
        "line": LinearRegression(),
        "ridge": LinearRegression(alpha=1),
        "bad": Broken(),
    }
    write_comparison(ranking := compare(X, y, models=models), "y", 500, "", path)
    page = view(path)
    assert "cannot tell it from" in page.inner_text("header") and "the same 100," in page.inner_text("header")
    last, row = cells(page, "Ranking")[-1], ranking.row(2, named=True)
    shown = (
        last["behind the best (95% interval)"].replace("(", "").replace(")", "").replace("to ", "").split()
    )
    assert list(map(value, shown)) == pytest.approx(
        [row[f"difference{end}"] for end in ("", "_low", "_high")], rel=0.01
    )
    assert cells(page, "No result") == [{"model": "bad", "why": f"ValueError: {SCRIPT}"}]

    write_comparison(compare(X, y, models={"bad": Broken()}), "y", 500, "", path)
    assert "0 models of 1 ran" in view(path).inner_text("header")


def test_a_notebook_shows_a_model_and_its_report(browser):
    X = pl.DataFrame({SCRIPT: np.arange(60.0)})
    y = (X[SCRIPT] % 7).alias(SCRIPT)
    model, page = LinearRegression().fit(X, y), browser.new_page()
    page.set_content(
        f"<h1>A notebook</h1>{model._repr_mimebundle_()['text/html']}{model.report(X, y)._repr_html_()}"
    )
    assert SCRIPT in page.locator("body > pre").inner_text()
    assert page.locator("script", has_text="alert(1)").count() == 0
    assert page.frame_locator("iframe").locator("h1").inner_text() == f"Predicting “{SCRIPT}”"
    assert page.locator("h1").count() == 1
    page.close()


def test_scatter_plots_keep_the_worst_errors():
    rng = np.random.default_rng(0)
    actual, predicted = rng.lognormal(size=(2, 50_000))
    drawn = set(drawn_rows(actual, predicted))
    assert set(np.argsort(np.abs(actual - predicted))[-100:]) <= drawn and len(drawn) < 3_200


@given(st.integers(-999, 999), st.integers(-3, 12))
def test_a_tick_reads_as_its_value_and_never_as_thousands_of_k(digits, power):
    text = _tick(number := float(f"{digits}e{power}"))
    figure, size = text.rstrip("kMbn"), {"": 1, "k": 1e3, "M": 1e6, "bn": 1e9}[text.lstrip("-0123456789.,e+")]
    assert value(figure) * size == pytest.approx(number)
    assert size == 1 or abs(value(figure)) < 1000
