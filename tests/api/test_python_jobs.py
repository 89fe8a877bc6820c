"""What the command line does, Python does: a named target, a scan, a split by time and a checkpoint."""

from pathlib import Path

import numpy as np

# ruff: noqa: F811  (the fixture is imported, then named as an argument)
import pandas as pd
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from frame_kinds import every_frame_kind
from scale_data import assert_same_weights, shop_table
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression as Oracle
from sklearn.model_selection import KFold, cross_val_score

from plainnet import (
    LinearRegression,
    LogisticRegression,
    MLPClassifier,
    MLPRegressor,
    compare,
    load,
    read_table,
    scan_table,
)
from plainnet.support.errors import InputError
from plainnet.training import run_files

ROWS = shop_table(900)
SMALL = {"hidden_layer_sizes": (8,), "epochs": 4, "members": 2, "random_state": 0}
FLAGS = ("--hidden-layer-sizes", 8, "--epochs", 4, "--members", 2, "--refit", "--out", "command.plainnet")


@pytest.fixture(autouse=True)
def file(plainnet):
    ROWS.write_csv("rows.csv")


@every_frame_kind
@pytest.mark.parametrize(
    ("model", "target"),
    [
        (MLPRegressor(**SMALL), "sales"),
        (MLPClassifier(**SMALL), "grade"),
        (LinearRegression(), "sales"),
        (LogisticRegression(), "grade"),
    ],
)
def test_a_named_target_is_that_column_and_no_feature(frame, model, target):
    rows, X, y = frame(ROWS.to_dict(as_series=False)), ROWS.drop(target), ROWS[target]
    named, given = clone(model).fit(rows, target), clone(model).fit(X, y)
    assert target not in named.feature_names_in_
    np.testing.assert_array_equal(named.predict(rows), given.predict(X))
    assert named.score(rows, target) == given.score(X, y)


def test_a_named_target_in_the_other_calls():
    rows = ROWS.drop("sales").to_pandas().assign(grade=pd.Categorical(np.arange(900) % 3 + 5))
    model = MLPClassifier(**SMALL, column_types={3: "category", 2: "ignored"}).fit(
        rows[:700], "Grade", X_val=rows[700:]
    )
    assert (model.classes_.tolist(), model.model_.schema.names("category")) == ([5, 6, 7], [])
    assert len(model.partial_fit(rows, "grade").history_["train_loss"]) == 5
    model.report(rows, "grade", "page.html")
    assert "Predicting “grade”" in Path("page.html").read_text(encoding="utf-8")
    by_name, by_values = (
        compare(*given, models="linear")["rmse"][0]
        for given in ((ROWS, "sales"), (ROWS.drop("sales"), ROWS["sales"]))
    )
    assert by_name == by_values


@pytest.mark.parametrize(("kind", "target"), [(MLPRegressor, "sales"), (MLPClassifier, "grade")])
def test_a_scan_gives_the_commands_streamed_model(plainnet, kind, target):
    assert plainnet("fit", "rows.csv", "--target", target, "--chunk-rows", 200, *FLAGS).code == 0
    model = kind(**SMALL).fit(scan := scan_table("rows.csv", chunk_rows=200), target)
    assert_same_weights(model, load("command.plainnet"))
    np.testing.assert_array_equal(model.predict(scan), model.predict(ROWS))
    assert model.explain(scan).equals(model.explain(ROWS))
    assert model.score(scan, target) == pytest.approx(model.score(ROWS, target))
    model.report(scan, target, "page.html")
    assert "900 rows" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("intercept", [True, False])
def test_a_scan_of_several_targets_gives_the_linear_model_of_the_loaded_rows(intercept):
    ROWS.with_columns(big=pl.col("sales") > 1, old=(pl.col("age") > pl.col("sales")).cast(int)).drop(
        "grade"
    ).cast({"big": int}).write_csv("rows.csv")
    rows, scan = (
        read_table("rows.csv"),
        scan_table("rows.csv", chunk_rows=150, column_types={"town": "ignored"}),
    )
    for kind, targets in ((LinearRegression, ["sales", "age"]), (LogisticRegression, ["big", "old"])):
        streamed = kind(fit_intercept=intercept).fit(scan, targets).summary().coefficients
        loaded = (
            kind(fit_intercept=intercept)
            .fit(rows.drop("town", *targets), rows[targets])
            .summary()
            .coefficients
        )
        assert streamed["output", "name"].equals(loaded["output", "name"])
        np.testing.assert_allclose(
            streamed["coefficient", "std_error"], loaded["coefficient", "std_error"], rtol=1e-6
        )


def test_a_streamed_softmax_reaches_scikit_learns_optimum():
    ROWS.drop("town", "sales").write_csv("rows.csv")
    oracle = Oracle(tol=1e-10, solver="newton-cg").fit(ROWS["area", "age"], ROWS["grade"])
    np.testing.assert_allclose(
        LogisticRegression().fit(scan_table("rows.csv", chunk_rows=100), "grade").coef_,
        oracle.coef_,
        atol=1e-6,
    )


def test_a_scan_takes_class_weights_as_a_dict():
    scan, counts = scan_table("rows.csv", chunk_rows=200), dict(ROWS["grade"].value_counts().rows())
    balanced, spelt, tilted = (
        MLPClassifier(**SMALL, class_weight=weights).fit(scan, "grade")
        for weights in ("balanced", {grade: 7 / count for grade, count in counts.items()}, {"low": 50})
    )
    assert_same_weights(spelt, balanced, 1e-5)
    assert (tilted.predict(ROWS) == "low").mean() > (balanced.predict(ROWS) == "low").mean() + 0.1


def test_time_by_gives_the_commands_model_and_is_saved(plainnet):
    days = (
        pl.Series("day", np.random.default_rng(0).integers(18_000, 18_300, 900)).cast(pl.Int32).cast(pl.Date)
    )
    (rows := ROWS.with_columns(days)).write_csv("rows.csv")
    assert plainnet("fit", "rows.csv", "--target", "sales", "--time-by", "day", *FLAGS).code == 0
    model = MLPRegressor(**SMALL, time_by="day").fit(rows, "sales")
    assert_same_weights(model, saved := load("command.plainnet"))
    assert saved.time_by == "day" and "day" in model.feature_names_in_
    assert len(cross_val_score(model, rows.drop("sales").to_pandas(), rows["sales"], cv=2)) == 2


def interrupted(monkeypatch, model):
    write = run_files.write_file

    def write_then_stop(*arguments):
        write(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(run_files, "write_file", write_then_stop)
        model.fit(ROWS, "sales")
    return run_files.read_run(Path("progress", "fit-1.checkpoint"))


def test_a_checkpoint_continues_to_the_unbroken_model(monkeypatch):
    model = MLPRegressor(**SMALL, checkpoint="progress")
    assert interrupted(monkeypatch, model).progress.epochs == 1
    assert_same_weights(model.fit(ROWS, "sales"), MLPRegressor(**SMALL).fit(ROWS, "sales"))
    model.save("model.plainnet")
    assert load("model.plainnet").checkpoint is None  # a folder on this machine is no part of the model
    with pytest.raises(InputError, match=r"epochs 4, not unset.*Repeat its call exactly, or give checkpoint"):
        model.set_params(epochs=None).fit(ROWS, "sales")


def test_a_checkpoint_knows_the_users_folds_by_their_rows(monkeypatch):
    def model(cv):
        return MLPRegressor(epochs=3, effort="quick", random_state=0, cv=cv, checkpoint="progress")

    interrupted(monkeypatch, model(KFold(3)))
    with pytest.raises(InputError, match=r"other settings \(cv"):
        model(KFold(3, shuffle=True, random_state=0)).fit(ROWS, "sales")
    unbroken = model(KFold(3)).set_params(checkpoint=None).fit(ROWS, "sales")
    assert_same_weights(model(KFold(3).split(ROWS)).fit(ROWS, "sales"), unbroken)


def test_an_unseeded_fit_continues_with_its_checkpoints_seed(monkeypatch):
    model = MLPRegressor(**SMALL | {"random_state": None}, checkpoint=Path("progress"))
    seed = interrupted(monkeypatch, model).members[0].seed
    model.fit(ROWS, "sales")
    finished = run_files.read_run(Path("progress", "fit-1.checkpoint"))
    assert (finished.members[0].seed, finished.progress.epochs) == (seed, 4)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: MLPRegressor().fit(ROWS, "sale"), "no column 'sale'. Did you mean 'sales'"),
        (lambda: MLPRegressor().fit(np.ones((5, 2)), "x0"), "X must be a frame with named columns"),
        (lambda: MLPRegressor().fit(ROWS[["sales"]], "sales"), "no column to learn from"),
        (lambda: MLPRegressor().fit(scan_table("rows.csv"), np.ones(900)), "y is the name of the column"),
        (lambda: MLPRegressor().fit(scan_table("rows.csv"), ["age", "AGE"]), "name a column twice"),
        (
            lambda: MLPRegressor().fit(scan_table("rows.csv"), "sales", np.ones(900)),
            "sample_weight is the name of a column",
        ),
        (lambda: MLPRegressor(cv=KFold(3)).fit(scan_table("rows.csv"), "sales"), "cv is a number of folds"),
        (
            lambda: MLPRegressor().fit(scan_table("rows.csv"), "sales", groups=np.ones(900)),
            "groups is the name of a column",
        ),
        (lambda: LinearRegression().partial_fit(scan_table("rows.csv"), "sales"), "Give a scan to fit"),
        (
            lambda: LinearRegression("sgd").fit(scan_table("rows.csv", chunk_rows=300), "sales"),
            "Leave out solver, or use read_table",
        ),
        (lambda: compare(scan_table("rows.csv"), "sales"), "Use read_table"),
        (lambda: scan_table("absent.csv"), "absent.csv"),
        (lambda: scan_table("rows.csv", chunk_rows=0), "chunk_rows must be"),
        (lambda: MLPRegressor(time_by="town").fit(ROWS, "sales"), "time_by 'town' needs dates or numbers"),
        (lambda: MLPRegressor(time_by="sales").fit(ROWS, "sales"), "names the target"),
        (lambda: MLPRegressor(time_by="age", cv=3).fit(ROWS, "sales"), "cv or time_by, not both"),
        (lambda: MLPRegressor(time_by="age").fit(ROWS, "sales", groups=ROWS["town"]), "groups or time_by"),
        (lambda: MLPRegressor(checkpoint=True).fit(ROWS, "sales"), "path of a folder"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_a_message_names_the_flag_or_the_parameter(plainnet):
    assert (
        "--learning-rate must be"
        in plainnet("fit", "rows.csv", "--target", "sales", "--learning-rate", 0).err
    )
    with pytest.raises(InputError, match=r"^learning_rate must be"):
        MLPRegressor(learning_rate=0).fit(ROWS, "sales")
    Path("ragged.csv").write_text("a,b\n1,2\n3\n4,5\n")
    assert "pass --skip-bad-rows" in plainnet("inspect", "ragged.csv").err
    with pytest.raises(InputError, match="pass skip_bad_rows=True"):
        read_table("ragged.csv")
