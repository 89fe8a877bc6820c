"""A page leads with what matters, names what it draws, and cuts nothing off."""

import logging
import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from report_pages import cells, faults_of_layout, panel, run, value
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from plainnet import LinearRegression, LogisticRegression, MLPClassifier, SoftmaxRegression, load
from plainnet.report.page import Page, write_page
from plainnet.report.panels import Code, Grid, Matrix, Section
from plainnet.report.thresholds import _recall_thresholds
from plainnet.training.thresholds import lower_bound

GOALS = (0.25, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


@given(st.lists(st.floats(0, 1) | st.floats(0.9999, 1) | st.sampled_from([0.1, 0.3]), min_size=1))
def test_each_goal_has_a_printed_threshold_that_reaches_it_and_catches_no_more_than_it_must(chances):
    chances = np.array(chances)
    rows = sorted(_recall_thresholds(chances).items(), reverse=True)
    for goal in GOALS:
        printed = next(str(cut) for cut, reached in rows if reached >= goal)
        recalls = [np.mean(chances >= cut) for cut in chances]
        assert np.mean(chances >= float(printed)) == min(each for each in recalls if each >= goal)


def test_new_rows_fall_under_the_bound_one_time_in_twenty():
    assert lower_bound(0.8, 50) == pytest.approx(binomtest(40, 50, alternative="greater").proportion_ci().low)
    # With uniform probabilities, a threshold's true recall is 1 less the threshold.
    thresholds = np.sort(np.random.default_rng(0).random((20_000, 50)))[:, -40]
    assert np.mean(1 - thresholds < lower_bound(0.8, 50)) == pytest.approx(0.05, abs=0.005)


def test_a_rare_class_leads_with_its_ranking_and_a_goal_says_how_far_it_may_fall(report, caplog):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    y = X[:, 0] + rng.normal(size=4000) > 2.1
    with caplog.at_level(logging.INFO, "plainnet"):
        model = LogisticRegression(threshold="recall=0.8").fit(X[:2000], y[:2000])
    count = y[:2000].sum()
    least = binomtest(int(np.ceil(0.8 * count)), count, alternative="greater").proportion_ci().low
    assert f"on {count} held-out rows. On new rows like those, it may be as low as {least:.1%}" in caplog.text

    page, chances = report(model, X[2000:], y[2000:]), model.predict_proba(X[2000:])[:, 1]
    header = page.inner_text("header")
    assert f"its AUC is {roc_auc_score(y[2000:], chances):.3f}" in header and "class right" not in header
    assert f"a recall of 80%, and has {model.predict(X[2000:])[y[2000:]].mean():.1%} here" in header
    assert [row[""] for row in cells(page, "Scores")][:3] == ["AUC ↑", "recall ↑", "precision ↑"]
    rows = panel(page, "What each threshold gives").locator("tbody td:first-child").all_inner_texts()
    goals = [found.groups() for row in rows if (found := re.fullmatch(r"(\S+)\s+for (\d+)% recall", row))]
    assert [int(goal) / 100 for _, goal in goals] == list(GOALS)
    assert all(np.mean(chances[y[2000:]] >= float(cut)) >= int(goal) / 100 for cut, goal in goals)

    assert faults_of_layout(page) == faults_of_layout(page, font="Liberation Sans, Arial") == []

    settings = panel(page, "Settings")
    assert settings.locator("tbody tr:visible").all_inner_texts() == ["threshold\trecall=0.8"]
    settings.get_by_label("Show all").check()
    assert settings.locator("tbody tr:visible").count() > 8


def test_a_rare_class_among_several_leads_with_the_mean_recall(report):
    X = np.random.default_rng(0).normal(size=(600, 2))
    y = np.digitize(X[:, 0] + X[::-1, 1], [0, 2])
    model = SoftmaxRegression().fit(X, y)
    expected = balanced_accuracy_score(y, model.predict(X))
    assert f"It finds {expected:.1%} of a class's rows" in report(model, X, y).inner_text("header")


def test_curves_that_end_far_apart_are_explained_where_there_is_no_warning(report):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(800, 30))
    y = (X[:, 0] * X[:, 1] > 0) ^ (rng.random(800) < 0.15)
    model = MLPClassifier(effort="quick", dropout=0, random_state=0).fit(X[:600], y[:600])
    ends = [f"{model.history_[f'{side}_accuracy'][-1]:.1%}" for side in ("train", "val")]
    text = report(model, X[600:], y[600:]).inner_text(".diagnoses")
    assert "No warnings" in text and f"{ends[0]} in training and {ends[1]} in validation" in text


def test_weekly_sales_name_their_dates_their_rival_and_their_shops(view, tmp_path):
    rng, days = np.random.default_rng(0), [date(2022, 1, 7) + timedelta(weeks=week) for week in range(150)]
    sizes = np.array([[300], [900], [100], [500]])
    units = sizes * (1 + 0.3 * np.sin(np.arange(150) * 2 * np.pi / 52) + rng.normal(0, 0.05, (4, 150)))
    units[:, 133] *= 3
    table = pl.DataFrame({"week": days * 4, "shop": np.repeat([1, 2, 3, 4], 150), "units": units.ravel()})
    table.write_csv(data := tmp_path / "sales.csv")
    flags = [
        "--time-by",
        "week",
        "--effort",
        "quick",
        "--out",
        tmp_path / "m",
        "--report",
        tmp_path / "r.html",
    ]
    assert run("fit", data, "--target", "units", *flags) == 0
    page, later = view(tmp_path / "r.html"), table.filter(pl.col("week") >= days[120])
    model, truth = load(tmp_path / "m"), later["units"].to_numpy()

    assert f"runs from {days[120]} to {days[-1]}" in page.inner_text("header")
    errors = np.abs(model.predict(later) - truth).reshape(4, 30).mean(axis=0)
    naive = np.abs(units[:, 120:] - units[:, 68:98]).mean(axis=0)
    worst, rows = np.argsort(-errors)[:5], cells(page, "The worst periods")
    assert [row["week"] for row in rows] == [str(days[120 + at]) for at in worst] and worst[0] == 13
    assert [value(row["the same week a year before"]) for row in rows] == pytest.approx(naive[worst], 1e-3)
    scores = {row[""]: row for row in cells(page, "Scores")}
    shown = scores["mean absolute error ↓"]["the same week a year before"]
    assert value(shown) == pytest.approx(naive.mean(), 1e-3)
    lower, upper = model.predict_interval(later).T
    covered = np.mean((lower <= truth) & (truth <= upper))
    assert value(scores["coverage"]["this model"]) == pytest.approx(100 * covered, abs=0.1)

    assert faults_of_layout(page) == []

    shops = panel(page, "Effect of shop")
    assert shops.locator(".label").all_inner_texts() == ["2", "4", "1", "3"]
    assert "Higher values" not in shops.inner_text()


def test_an_axis_of_whole_numbers_has_no_fractions(report):
    X = pl.DataFrame({"rooms": np.arange(90) % 3})
    y = X["rooms"] * 10 + np.arange(90) % 7
    ticks = panel(report(LinearRegression().fit(X, y), X, y), "Effect of rooms").locator("svg text")
    assert {"0", "1", "2"} <= set(ticks.all_text_contents()) and "." not in "".join(ticks.all_text_contents())


def test_drift_gives_both_ends_of_a_band_two_colours_and_the_predictions_move(view, tmp_path, capsys):
    rng = np.random.default_rng(0)
    past = pl.DataFrame({"size": rng.normal(size=2000), "year": 2000 + rng.integers(0, 20, 2000) / 8})
    (model := LinearRegression().fit(past, past["size"].to_numpy() + rng.normal(size=2000))).save(
        tmp_path / "m"
    )
    (new := past.with_columns(pl.col("year") + 0.75)).write_csv(tmp_path / "new.csv")
    assert run("drift", tmp_path / "m", tmp_path / "new.csv", "--report", tmp_path / "r.html") == 0
    page = view(tmp_path / "r.html")

    for text in (page.inner_text("header"), capsys.readouterr().out):
        assert f"is {model.predict(new).mean():.3g}, against" in text and "too small to matter" in text
    bands, colours = panel(page, "year").locator(".bars > div"), {}
    for band in bands.all():
        label, when = band.locator(".label").inner_text().rsplit(", ", 1)
        years, ends = (past if when == "then" else new)["year"], re.findall(r"[\d,.]+", label)
        inside = years > value(ends[0]) if label.startswith("over") else years >= value(ends[0])
        inside &= years <= (value(ends[1]) if len(ends) == 2 else np.inf)
        assert value(band.locator(".number").inner_text()) == pytest.approx(100 * inside.mean(), abs=0.06)
        colours[band.locator("b").evaluate("bar => getComputedStyle(bar).backgroundColor")] = when
    assert bands.count() == 10 and sorted(colours.values()) == ["now", "then"]


def test_nothing_is_cut_off_however_wide(browser):
    words = [
        "W" * 16,
        "m" * 40,
        "Ankle boot",
        "顾客对售后服务和物流配送速度",
        "a few short words " * 9,
        "ROUND_TRIP",
    ]
    grids = [
        Grid(
            title=f"{count} of {word}",
            headings=[word] * count,
            rows=[[cell] * count] * 2,
            right=right,
            marked=0,
        )
        for count in (3, 8)
        for word in words
        for cell, right in ((word, ()), ("-1,234,567", range(count)))
    ]
    matrices = [
        Matrix(title=f"{count} classes", labels=[label] * count, counts=[[most] * count] * count,
               shares=[[0.5] * count] * count, width="half")
        for count, most in ((2, 1_000_000), (10, 1000), (12, 99))
        for label in ("WWW", "T-shirt/top", "m" * 40)
    ]  # fmt: skip
    command = Code(title="A command", text="plainnet fit a.csv --time-by day --class-weight balanced " * 9)
    page = browser.new_page()
    page.set_content(write_page(Page("", [], [], [Section("", [*grids, *matrices, command])]), None).html)
    assert faults_of_layout(page) == []
    page.evaluate("document.querySelector('table').style.minWidth = '900px'")
    assert faults_of_layout(page, [("screen", 768)])  # so the check can fail
    page.close()
