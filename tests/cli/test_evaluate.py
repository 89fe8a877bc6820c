"""`evaluate --by`, the gate of a release, and `fit --folds`."""

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from polars.testing import assert_frame_equal
from report_pages import panel

import plainnet as library

FIT = ("fit", "rows.csv", "--target", "late", "--model", "linear", "--drop", "branch")
GATE = ("rows.csv", "--fail-if-worse", "--against")
SCRIPT = "<script>alert(1)</script>"


@pytest.fixture
def run(plainnet):  # noqa: F811
    rng = np.random.default_rng(0)
    age, debt = rng.integers(20, 80, 600), rng.normal(size=600)
    late = 2 * debt - (age - 30) / 10 + rng.logistic(size=600) > 0
    columns = {
        "age": age,
        "debt": debt,
        "branch": rng.choice(["north", SCRIPT], 600),
        "late": late.astype(int),
    }
    pl.DataFrame(columns).write_csv("rows.csv")
    assert plainnet(*FIT, "--out", "good").code == 0
    return plainnet


def test_the_gate_fails_only_for_a_model_that_is_reliably_worse(run):
    run(*FIT, "--drop", "debt", "--out", "poor")
    run(*FIT, "--seed", 1, "--out", "equal")
    for new, old in (("good", "poor"), ("good", "good"), ("good", "equal"), ("equal", "good")):
        assert run("evaluate", new, *GATE, old).code == 0
    failed = run("evaluate", "poor", *GATE, "good", "--metric", "auc", "--json")
    assert (failed.code, failed.err) == (1, "poor is reliably worse than good, by auc.\n")
    assert '"verdict": "worse"' in failed.out
    assert run("evaluate", "poor", "rows.csv", "--against", "good").code == 0


def test_the_gate_and_python_both_see_past_a_large_error(plainnet):  # noqa: F811
    rng = np.random.default_rng(0)
    size, noise = rng.normal(size=(2, 400))
    rows = pl.DataFrame({"size": size, "price": size + noise / 2})
    old = library.LinearRegression().fit(rows, "price")
    new = library.LinearRegression().fit(rows.with_columns(pl.col("price") / 2), "price")
    rows = rows.vstack(pl.DataFrame({"size": [10.0], "price": [0.0]}))  # the poorer model is nearer to this
    rows.write_csv("rows.csv")
    old.save("old")
    new.save("new")
    paired = library.evaluate({"new": new, "old": old}, rows, "price").differences
    low, verdict = paired.filter(metric="rmse").select("low", "verdict").row(0)
    assert (low < 0, verdict) == (True, "worse")
    assert plainnet("evaluate", "new", *GATE, "old").code == 1
    assert plainnet("evaluate", "old", *GATE, "new").code == 0


@pytest.mark.parametrize("reading", [(), ("--chunk-rows", 250)])
def test_the_json_has_pythons_segments(run, reading):
    printed = run(
        "evaluate", "good", "rows.csv", "--by", "age=30,60", "--by", "branch", "--json", *reading
    ).json
    by = {"age": [30, 60], "branch": None}
    expected = library.evaluate({"good": library.load("good")}, pl.read_csv("rows.csv"), "late", by)
    assert_frame_equal(pl.DataFrame(printed["segments"]), expected.segments)
    assert printed["metrics"] == pytest.approx(expected.metrics(), rel=1e-3)  # a stream's AUC is binned


def test_folds_write_a_prediction_for_every_row_and_save_a_model_of_all(run):
    printed = run(*FIT, "--folds", 3, "--predictions", "oof.csv", "--out", "all", "--json").json
    rows, written = pl.read_csv("rows.csv").drop("branch"), pl.read_csv("oof.csv")
    expected = library.cross_validate(library.LogisticRegression(), rows, "late", folds=3)
    assert (printed["rows"], printed["metrics"]) == (600, pytest.approx(expected.metrics()))
    assert_frame_equal(written, expected.predictions.drop("model").with_columns(pl.col("row", "fold") + 1))
    np.testing.assert_allclose(
        library.load("all").coef_, library.LogisticRegression().fit(rows, "late").coef_
    )


def test_the_page_draws_the_segments_and_the_other_model(run, view, tmp_path):
    flags = ("--by", "branch", "--against", "good", "--report", "r.html", "--json")
    segments = pl.DataFrame(run("evaluate", "good", "rows.csv", *flags).json["segments"])
    page = view(tmp_path / "r.html")
    rate = segments.filter(segment=SCRIPT, metric="false_positive_rate").row(0, named=True)
    text = panel(page, "By “branch”").inner_text()
    assert SCRIPT in text and "{value:.1%} ({low:.1%} to {high:.1%})".format(**rate) in text
    assert "it is tied with “good (2)”" in page.inner_text("header")


def test_bad_flags_exit_2(run):
    run("fit", "rows.csv", "--target", "debt", "--model", "linear", "--out", "amount")
    refusals = {
        ("evaluate", "good", "rows.csv", "--fail-if-worse"): "pass --against",
        ("evaluate", "good", *GATE, "good", "--metric", "flagged"): "--metric may be 'accuracy'",
        ("evaluate", "good", *GATE, "amount"): "do not predict the same thing",
        ("evaluate", "good", "rows.csv", "--by", "age=old"): "--by age=30,60",
        (*FIT, "--folds", 3, "--test-fraction", 0.3): "only one of --folds",
        (*FIT, "--folds", 3, "--stream"): "cannot stream",
        (*FIT, "--predictions", "rows.csv"): "rows.csv",
        (*FIT, "--predictions", "p.csv", "--out", "p.csv"): "the same file",
    }
    for command, message in refusals.items():
        result = run(*command)
        assert (result.code, message in result.err) == (2, True), result.err
