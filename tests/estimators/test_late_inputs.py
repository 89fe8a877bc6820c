"""`partial_fit` learns a gap, a level or a column's variation that first comes in a later chunk."""

import pickle

import numpy as np
import polars as pl
import pytest

from plainnet import LinearRegression, LogisticRegression, MLPRegressor, load

pytestmark = pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")

ROWS = 600
NEW = ["a gap in x", "a gap in day", "a level", "a gap in town", "a year"]


def chunk(rng, late):
    """Rows and their target. If `late`, about a sixth have each thing in `NEW`, which adds 3."""
    kinds = rng.choice(["usual", *NEW] if late else ["usual"], ROWS)
    x, town = rng.normal(size=ROWS), rng.choice(["Bath", "York"], ROWS).astype(object)
    y = np.where(kinds == "a gap in x", 0, x) + 3 * (kinds != "usual") + rng.normal(0, 0.1, ROWS)
    days = np.datetime64("2020-01-01") + rng.integers(5, size=ROWS)
    days[kinds == "a gap in day"] = np.datetime64("NaT")
    town[kinds == "a level"], town[kinds == "a gap in town"] = "Ely", None
    rows = {
        "x": np.where(kinds == "a gap in x", np.nan, x),
        "year": 2020 + (kinds == "a year"),
        "town": town.tolist(),
        "day": days,
    }
    return pl.DataFrame(rows), y, kinds


@pytest.mark.parametrize("recipe", ["auto", "textbook"])
@pytest.mark.parametrize("start", ["partial_fit", "a file"])
def test_a_network_learns_what_comes_late(recipe, start, tmp_path):
    rng = np.random.default_rng(0)
    model = MLPRegressor((32,), recipe=recipe, members=1, learning_rate=0.01, n_jobs=1, random_state=0)
    model.partial_fit(*chunk(rng, late=False)[:2])
    if start == "a file":
        model.save(tmp_path / "m")
        model = load(tmp_path / "m")
    for _ in range(25):
        model.partial_fit(*chunk(rng, late=True)[:2])
    model.save(tmp_path / "m")
    rows, y, kinds = chunk(rng, late=True)
    errors = np.abs(load(tmp_path / "m").predict(rows) - y)
    assert max(errors[kinds == kind].mean() for kind in ["usual", *NEW]) < 0.4
    model.to_onnx(tmp_path / "graph")  # which checks it against `predict`


def test_growing_changes_no_prediction_and_names_no_rare_level(tmp_path):
    rng = np.random.default_rng(0)
    shops = [None, *(f"s{number}" for number in range(40))]  # enough for statistics, which go by their codes
    rows, y, _ = chunk(rng, late=False)
    rows = rows.with_columns(shop=pl.Series(rng.choice(shops, ROWS).tolist()))
    model = MLPRegressor((8,), members=2, epochs=3, n_jobs=1, random_state=0)
    model.fit(rows, y + 3 * rows["shop"].is_null().to_numpy())
    later, y, _ = chunk(rng, late=True)
    later = later.with_columns(shop=pl.Series(["Zebedee's", *rng.choice([*shops, "a new one"], ROWS - 1)]))
    known = pl.concat([rows, later.filter(pl.col("town").is_not_null())])
    before = model.predict(known)
    model.set_params(learning_rate=1e-30).partial_fit(later, y)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(model)).predict(known), before, atol=1e-5)
    model.save(tmp_path / "m")
    assert b"a new one" in (tmp_path / "m").read_bytes() and b"Zebedee" not in (tmp_path / "m").read_bytes()


@pytest.mark.parametrize("first_is_empty", [False, True])
def test_least_squares_learns_a_late_gap_exactly(first_is_empty):
    rng = np.random.default_rng(0)
    chunks = [chunk(rng, late)[:2] for late in (False, True, True)]
    if first_is_empty:
        chunks[0] = chunks[0][0].with_columns(x=np.nan), chunks[0][1]
    settings = {"column_types": {"x": "number"}, "standard_errors": "classical"}
    model, rows = LinearRegression(**settings), pl.concat([rows for rows, _ in chunks])
    for X, y in chunks:
        model.partial_fit(X, y)
    whole = LinearRegression(**settings).fit(rows, np.concatenate([y for _, y in chunks]))
    np.testing.assert_allclose(model.predict(rows), whole.predict(rows), atol=1e-6)
    assert model.summary().coefficients["name"].equals(whole.summary().coefficients["name"])


def test_a_linear_classifier_learns_a_late_gap():
    rng, model = np.random.default_rng(0), LogisticRegression()
    for gaps in (0, 0.3, 0.3):
        x, is_gap = rng.normal(5, 1, 10_000), rng.random(10_000) < gaps
        model.partial_fit(np.where(is_gap, np.nan, x)[:, None], is_gap | (x + rng.normal(size=10_000) > 6))
    at_a_gap, at_the_mean = model.predict_proba([[np.nan], [5.0]])[:, 1]
    assert at_a_gap > 0.8 and at_the_mean < 0.3
