"""`fit`, `predict` and `evaluate` on streams, against the same commands in memory."""

# ruff: noqa: F811  (the fixture is imported, then named as an argument)
import io
import tempfile

import numpy as np
import polars as pl
import pytest
from command_line import plainnet  # noqa: F401
from polars.testing import assert_frame_equal
from scale_data import shop_table
from sklearn.linear_model import LinearRegression

from plainnet import load
from plainnet.datasets import streaming, survey
from plainnet.encoders.categories import CategoryEncoder


@pytest.fixture
def shops(tmp_path):
    table = shop_table(4000)
    table.write_csv(tmp_path / "train.csv")
    shop_table(1500, seed=1).write_csv(tmp_path / "test.csv")
    return table


@pytest.mark.parametrize(
    ("target", "other", "error"), [("sales", "grade", "rmse"), ("grade", "sales", "log_loss")]
)
def test_a_file_sorted_by_its_target_trains_as_well_as_in_memory(plainnet, shops, target, other, error):
    shops.drop(other).sort(target).write_csv("sorted.csv")
    command = ("fit", "sorted.csv", "--target", target, "--test", "test.csv", "--json", "--epochs", 15)
    loaded, streamed = plainnet(*command).json, plainnet(*command, "--chunk-rows", 300).json
    assert streamed["metrics"][error] < 1.04 * loaded["metrics"][error] < 0.8 * loaded["baseline"][error]
    assert streamed["baseline"] == pytest.approx(loaded["baseline"])
    assert streamed["rows"] == 4000


def test_the_plan_comes_from_the_whole_input(plainnet, monkeypatch):
    monkeypatch.setattr(survey, "_SAMPLE_ROWS", 300)
    late = np.arange(5000) >= 4000
    table = {"x": np.where(late, 1000, 0) + np.arange(5000) % 7, "kind": np.where(late, "late", "early")}
    table = pl.DataFrame(table | {"y": np.where(late, "b", "a")})
    table[4999, "kind"], table[4998, "y"] = "last", "c"
    table.write_parquet("rows.parquet")
    command = ("fit", "rows.parquet", "--target", "y", "--test", "rows.parquet", "--out", "m.plainnet")
    command += ("--effort", "quick")
    assert plainnet(*command, "--chunk-rows", 500, "--json").json["metrics"]["accuracy"] > 0.999
    model = load("m.plainnet")
    assert model.classes_.tolist() == ["a", "b", "c"]
    levels = model.model_.leader.plan.of_type(CategoryEncoder)[0].levels[0]
    assert list(map(levels.code, ["early", "late", "last"])) == [1, 2, 3] and levels.codes == 4


def test_the_test_rows_are_never_trained_on_and_ignore_the_chunks(plainnet):
    noise = np.random.default_rng(0).normal(size=(600, 31))
    pl.DataFrame(noise, [*map("x{}".format, range(30)), "y"]).write_csv("noise.csv")
    command = ("fit", "noise.csv", "--target", "y", "--json", "--recipe", "textbook", "--epochs", 150)
    first = plainnet(*command, "--chunk-rows", 100, "--out", "m.plainnet").json
    assert load("m.plainnet").history_["train_loss"][-1] < 0.1
    assert first["metrics"]["r2"] < 0
    assert plainnet(*command, "--chunk-rows", 77).json["baseline"] == pytest.approx(first["baseline"])


def test_text_streams(plainnet, shared_data, manifest):
    entry = manifest["sms_spam"]
    command = ("fit", shared_data / entry["file"], "--target", entry["target"], "--json")
    assert plainnet(*command, "--chunk-rows", 500).json["metrics"]["accuracy"] > 0.98


def test_least_squares_streams_exactly(plainnet, monkeypatch):
    monkeypatch.setattr(survey, "_SAMPLE_ROWS", 200)
    rng = np.random.default_rng(0)
    X = rng.normal([1e6, 0, -5], [1, 1e-3, 100], (3000, 3))
    y = X @ [2, 300, 0.01] + rng.normal(size=3000)
    pl.DataFrame(np.column_stack([X, y]), list("abcy")).sort("y").write_parquet("rows.parquet")
    command = ("fit", "rows.parquet", "--target", "y", "--model", "linear", "--refit", "--out")
    assert plainnet(*command, "streamed.plainnet", "--chunk-rows", 130).code == 0
    assert plainnet(*command, "loaded.plainnet").code == 0
    streamed, loaded = load("streamed.plainnet"), load("loaded.plainnet")
    np.testing.assert_allclose(streamed.coef_, LinearRegression().fit(X, y).coef_, rtol=1e-8)
    assert_frame_equal(streamed.summary().coefficients, loaded.summary().coefficients, rel_tol=1e-7)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_streamed_linear_classifier_reaches_the_same_optimum(plainnet, shops, classes):
    shops.drop("sales").filter(pl.col("grade").is_in(["low", "mid", "high"][:classes])).write_csv("rows.csv")
    command = ("fit", "rows.csv", "--target", "grade", "--model", "linear", "--test", "rows.csv", "--json")
    streamed, loaded = plainnet(*command, "--chunk-rows", 300).json, plainnet(*command).json
    assert streamed["metrics"]["log_loss"] == pytest.approx(loaded["metrics"]["log_loss"], rel=1e-4)


@pytest.mark.parametrize("target", ["sales", "grade"])
def test_predict_and_evaluate_give_what_they_do_in_memory(plainnet, shops, target):
    small = ("--epochs", 2, "--members", 2)
    assert plainnet("fit", "train.csv", "--target", target, *small, "--out", "m.plainnet").code == 0
    predict = ("predict", "m.plainnet", "test.csv", "--keep", "town")
    expected = pl.read_csv(io.StringIO(plainnet(*predict).out))
    assert expected.height == 1500
    assert_frame_equal(
        pl.read_csv(io.StringIO(plainnet(*predict, "--chunk-rows", 97).out)), expected, abs_tol=1e-6
    )
    for name, read in (("out.csv", pl.read_csv), ("out.parquet", pl.read_parquet)):
        assert "1,500 predictions" in plainnet(*predict, "--chunk-rows", 97, "--out", name).err
        assert_frame_equal(read(name), expected, check_dtypes=False, abs_tol=1e-6)
    evaluate = ("evaluate", "m.plainnet", "test.csv", "--json")
    streamed, loaded = plainnet(*evaluate, "--chunk-rows", 97).json, plainnet(*evaluate).json
    assert streamed["rows"] == loaded["rows"]
    assert streamed["metrics"] == pytest.approx(loaded["metrics"], rel=1e-4)


def test_a_late_fault_leaves_the_earlier_output_whole(plainnet, shops, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "_BLOCK_CHARACTERS", 5000)
    plainnet("fit", "train.csv", "--target", "sales", "--epochs", 1, "--out", "m.plainnet")
    (tmp_path / "bad.csv").write_text((tmp_path / "test.csv").read_text() + "1,2\n")
    for name in ("out.csv", "out.parquet"):
        (tmp_path / name).write_text("earlier")
        files = set(tmp_path.iterdir())
        result = plainnet("predict", "m.plainnet", "bad.csv", "--stream", "--out", name)
        assert (result.code, (tmp_path / name).read_text(), set(tmp_path.iterdir())) == (2, "earlier", files)
        assert "line 1502 has 2 cells" in result.err


def test_lost_cells_and_rows_are_counted_once_over_all_chunks(plainnet, shops, monkeypatch):
    monkeypatch.setattr("plainnet.io.cells._ROWS_WORTH_THREADS", 100)
    table = shops.drop("grade").cast(pl.String)
    table[[5, 1500, 3900], "area"], table[[7, 3000], "sales"] = "closed", None
    table.write_csv("rows.csv")
    result = plainnet(
        "fit", "rows.csv", "--target", "sales", "--test", "test.csv", "--chunk-rows", 200, "--epochs", 1
    )
    assert result.err.count("3 cells") == result.err.count("2 training rows of 4,000") == 1, result.err
    assert "Trained on 3,998" in result.out


def test_large_data_streams_unasked_and_has_a_report(plainnet, shops, tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "_LARGE_TEXT_BYTES", 10_000)
    command = ("fit", "train.csv", "--target", "sales", "--epochs", 1, "--test", "test.csv")
    assert "it is streamed" in plainnet(*command, "--report", "r.html").err
    assert "trained on 4,000 rows" in (tmp_path / "r.html").read_text("utf-8")
    assert "streamed" not in plainnet(*command, "--no-stream").err


def test_what_cannot_stream_says_why(plainnet, shops, tmp_path, monkeypatch):
    shops.write_ndjson("rows.jsonl")
    fit = ("fit", "--target", "sales", "--stream")
    assert "CSV, TSV and Parquet" in plainnet(*fit, "rows.jsonl").err
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert "Set TMPDIR" in plainnet(*fit, "train.csv").err
