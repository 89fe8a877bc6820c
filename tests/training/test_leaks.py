import numpy as np
import polars as pl
import pytest

from plainnet import LinearRegression
from plainnet.columns.inputs import infer_table
from plainnet.datasets.files import load_dataset
from plainnet.io.options import ReadOptions
from plainnet.training.leaks import find_leaks

RANDOM = np.random.default_rng(0)


def test_copies_of_an_amount_are_found_and_good_predictors_are_not():
    y = RANDOM.lognormal(size=500)
    columns = {"negated": -y, "logged": np.log(y).round(1), "useful": np.log(y) + RANDOM.normal(0, 0.3, 500)}
    assert find_leaks(infer_table(pl.DataFrame(columns)), y, regression=True) == ["negated", "logged"]


def test_copies_of_a_class_are_found_even_in_a_file_sorted_by_class():
    y = np.repeat([0, 1, 2], 200)
    nearly = np.where(np.arange(600) % 200 == 0, 1, y)
    columns = {
        "relabelled": np.array(["z", "x", "y"])[nearly],
        "constant": np.ones(600),
        "distinct": [f"row{n}" for n in RANDOM.permutation(600)],
        "useful": y + RANDOM.normal(0, 0.4, 600),
    }
    assert find_leaks(infer_table(pl.DataFrame(columns)), y, regression=False) == ["relabelled"]


@pytest.mark.parametrize("name", ["adult", "diamonds", "penguins", "titanic", "ames", "amazon_access"])
def test_honest_tables_raise_no_alarm(shared_data, manifest, name):
    entry = manifest[name]
    data = load_dataset(shared_data / entry["file"], [entry["target"]], ReadOptions())
    assert find_leaks(data.table, data.y, not data.classification) == []


@pytest.mark.parametrize("regression", [False, True])
def test_the_quick_look_at_a_large_table_clears_no_leak(regression):
    code = RANDOM.integers(400, size=30_000)
    y = RANDOM.normal(size=400)[code] if regression else RANDOM.integers(2, size=400)[code]
    table = infer_table(pl.DataFrame({"noise": RANDOM.normal(size=30_000), "code": code, "copy": -y}))
    assert find_leaks(table, y, regression) == ["code", "copy"]


@pytest.mark.filterwarnings("error")
def test_neither_a_lone_column_nor_copies_of_rows_raise_an_alarm():
    X = RANDOM.normal(size=(60, 3))
    LinearRegression().fit(X[:, :1], 2 * X[:, 0])
    LinearRegression().fit(np.tile(X[:, :2], (80, 1)), np.tile(X[:, 2], 80))
    with pytest.warns(UserWarning, match="'x1' all but equals"):
        LinearRegression().fit(np.tile(X[:, :2], (80, 1)), np.tile(X[:, 1], 80))
