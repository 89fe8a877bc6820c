"""Input that does not line up, rows unlike the training rows, and a process in trouble: right, or named."""

# ruff: noqa: F811  (the fixture is imported, then named as an argument)
import errno
import os
import signal
import subprocess
import sys
import textwrap
from contextlib import suppress
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import sklearn
from command_line import plainnet  # noqa: F401
from scale_data import shop_table, started, wait_for
from sklearn.base import is_classifier
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, cross_validate

from plainnet import LinearRegression, LogisticRegression, MLPRegressor, load
from plainnet.datasets.arguments import read_dataset
from plainnet.datasets.resampling import splitter_folds
from plainnet.support.devices import thread_count, usable_cores
from plainnet.support.errors import InputError, PlainnetWarning

pytestmark = pytest.mark.filterwarnings("error::plainnet.support.errors.PlainnetWarning")
ROWS = shop_table(400).to_pandas().assign(day=pd.date_range("2022-01-01", periods=400))
X, Y = ROWS.drop(columns=["sales", "grade"]), ROWS["sales"]


def test_neither_an_unrelated_index_nor_a_dropped_target_is_questioned():
    by_position = LinearRegression().fit(X[200:], Y[200:].reset_index(drop=True))
    np.testing.assert_allclose(by_position.coef_, LinearRegression().fit(X[200:], Y[200:]).coef_)
    assert LinearRegression(column_types={"sales": "ignored"}).fit(ROWS, Y).score(ROWS, Y) < 0.9999


def test_masked_targets_are_gaps_and_masked_weights_are_refused():
    hidden = np.arange(400) % 4 == 0
    with pytest.warns(PlainnetWarning, match="Skipped 100 rows"):
        model = LinearRegression().fit(X, np.ma.array(np.where(hidden, -999, Y), mask=hidden))
    np.testing.assert_allclose(model.coef_, LinearRegression().fit(X[~hidden], Y[~hidden]).coef_)
    with pytest.raises(InputError, match="finite"):
        LinearRegression().fit(X, Y, np.ma.array(np.ones(400), mask=hidden))


@pytest.mark.parametrize("kind", [LinearRegression, LogisticRegression])
def test_with_a_coefficient_for_each_column_they_stand_in_the_columns_order(kind):
    frame = pd.DataFrame({"new": X["age"] > 0, "day": X["day"], "area": X["area"]})
    numbers = frame.assign(new=frame["new"] * 1.0, day=np.arange(400) + 18993.0).to_numpy()
    model = kind().fit(frame, y := Y > 1)
    np.testing.assert_allclose(model.coef_, kind().fit(numbers, y).coef_, rtol=1e-6)
    summary = model.summary().coefficients
    assert summary["name"].to_list() == ["intercept", "new=true", "day (days)", "area"]
    np.testing.assert_array_equal(summary["coefficient"][1:], model.coef_.ravel())


@pytest.mark.parametrize("cv", [3, KFold(4, shuffle=True), ShuffleSplit(2, test_size=0.3), GroupKFold(3)])
def test_groups_hold_with_any_splitter(cv):
    groups = np.arange(400) % 50
    data = read_dataset(X, Y, False, groups=groups)
    for fold in splitter_folds(data, cv, None).of(data):
        assert len(fold.validation) > 80 and len(fold.training) + len(fold.validation) == 400
        assert not set(groups[fold.training]) & set(groups[fold.validation])


def test_fixed_splits_that_divide_a_group_are_questioned():
    with pytest.warns(PlainnetWarning, match="both sides"):
        MLPRegressor(epochs=1, cv=list(KFold(2).split(X))).fit(X, Y, groups=np.arange(400) % 50)


def test_with_metadata_routing_groups_reach_fit():
    with (
        sklearn.config_context(enable_metadata_routing=True),
        pytest.raises(InputError, match="only one group"),
    ):
        model, groups = MLPRegressor(epochs=1), {"groups": np.arange(400) % 2}
        cross_validate(model, X, Y, cv=GroupKFold(2), params=groups, error_score="raise")


@pytest.mark.parametrize("model", [LinearRegression(), MLPRegressor(epochs=1)])
def test_rows_unlike_the_training_rows_are_named_once_and_ordinary_ones_are_not(model, tmp_path):
    model.fit(X[::2], Y[::2]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    model.predict(X[1::2])
    for change, fault in [
        ({"town": X["town"].str[:2]}, "'town' mostly has new levels"),
        ({"age": X["age"] * 100}, "'age' is mostly far outside its range of"),
        ({"day": X["day"] + pd.Timedelta(days=400)}, "'day' is mostly far outside"),
        ({"area": np.nan, "town": None}, "'area' is mostly empty; 'town' is mostly empty"),
    ]:
        with pytest.warns(PlainnetWarning, match=fault) as caught:
            model.predict(X.assign(**change))
        assert len(caught) == 1
        model.predict(X.assign(**change)[:3])  # a few rows may be unusual


@pytest.mark.parametrize(
    "flags", [("--epochs", 2), ("--model", "linear"), ("--epochs", 2, "--chunk-rows", 99)]
)
def test_a_repeated_target_flag_trains_on_each(plainnet, flags):
    ROWS.assign(old=(X["age"] > 0) * 1, big=(Y > 1) * 1).drop(columns="grade").to_csv("rows.csv", index=False)
    for targets, task in ((["sales", "area"], "regression"), (["old", "big"], "multilabel")):
        fit = ("fit", "rows.csv", "--target", targets[0], "--target", targets[1], *flags)
        assert plainnet(*fit, "--refit", "--out", "model").code == 0
        about = plainnet("inspect", "model", "--json").json
        assert (about["targets"], about["task"]) == (targets, task)


def test_an_output_among_the_inputs_is_questioned(plainnet):
    Path("parts").mkdir()
    ROWS.to_csv("parts/a.csv", index=False)
    assert (
        "among the input"
        not in plainnet("fit", "parts", "--target", "sales", "--epochs", 1, "--out", "parts/m").err
    )
    for data, out in (("parts/*.csv", "parts/b.csv"), ("parts", "parts/c.csv")):
        assert "next time it would be read as data" in plainnet("predict", "parts/m", data, "--out", out).err
        Path(out).unlink()


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's full device")
def test_a_full_disk_on_standard_output_is_an_error_message(tmp_path):
    ROWS.to_csv(tmp_path / "rows.csv")
    with Path("/dev/full").open("w") as full:
        command = [sys.executable, "-m", "plainnet", "inspect", tmp_path / "rows.csv", "--json"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (
        done.returncode == 2 and os.strerror(errno.ENOSPC) in done.stderr and "Traceback" not in done.stderr
    )


def test_sigterm_leaves_no_draft(plainnet):
    shop_table(100_000).write_csv("rows.csv")
    MLPRegressor(epochs=1).fit(X.drop(columns="day"), Y).save("model")
    with started("predict", "model", "rows.csv", "--chunk-rows", 10, "--out", "out.csv") as process:
        wait_for(lambda: any(size_of(draft) for draft in Path().glob(".plainnet-*")), process)
        process.terminate()
        assert process.wait(60) == 128 + signal.SIGTERM
    assert sorted(path.name for path in Path().iterdir()) == ["model", "rows.csv"]


@pytest.mark.parametrize(
    "reaction", ["time.sleep(0)", "raise TypeError from None"], ids=["dropped", "turned"]
)
def test_sigterm_ends_a_command_even_if_a_library_catches_its_exception(reaction):
    script = f"""
        import signal, time
        from plainnet.cli.termination import exiting_on_sigterm
        with exiting_on_sigterm():
            try:
                try:
                    signal.raise_signal(signal.SIGTERM)
                except SystemExit:
                    {reaction}
                time.sleep(30)
                print("went on")
            finally:
                time.sleep(0.5)
                print("cleared up")
    """
    done = subprocess.run([sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (128 + signal.SIGTERM, "cleared up\n", "")


def size_of(path):
    with suppress(FileNotFoundError):
        return path.stat().st_size


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize(("used_before", "outcome"), [(True, "spawn"), (False, "fitted")])
def test_a_forked_child_fits_or_says_how_to(used_before, outcome):
    script = f"""
        import os, signal, pandas, plainnet
        rows = pandas.DataFrame({{"a": range(5000), "b": ["x", "y"] * 2500, "y": range(0, 10000, 2)}})
        {used_before} and plainnet.LinearRegression().fit(rows, "y")
        if not os.fork():
            signal.alarm(100)
            try:
                print(plainnet.LinearRegression().fit(rows, "y") and "fitted", flush=True)
            except ValueError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
    """
    assert outcome in subprocess.check_output([sys.executable, "-c", textwrap.dedent(script)], text=True)


def test_joblibs_workers_share_the_cores():
    counts = joblib.Parallel(2)(joblib.delayed(thread_count)(None) for _ in range(2))
    assert counts == [max(1, usable_cores() // 2)] * 2


def test_a_rival_has_a_score_and_knows_that_it_classifies():
    from plainnet.rivals import LightGBM

    model = LightGBM().fit(X, ROWS["grade"])
    assert is_classifier(model) and is_classifier(LightGBM(task="classification"))
    assert model.score(X, ROWS["grade"]) == (model.predict(X) == ROWS["grade"]).mean() > 0.5
