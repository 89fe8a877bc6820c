"""A row's prediction alone is what it is in any batch, or the row is refused by name."""

import re
import warnings
from datetime import date, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient

import plainnet
from plainnet.serve import create_app

ROWS = 200
DAYS = [datetime(1995, 1, 1, 9) + timedelta(hours=701 * row) for row in range(ROWS)]
TRAINING = {
    "points": [row / 8 for row in range(ROWS)],
    "commas": [f"{row % 37 / 4}kg".replace(".", ",") for row in range(ROWS)],
    "paid": [row % 2 for row in range(ROWS)],
    "took": [f"{row % 23}:{row % 59:02}" for row in range(ROWS)],
    "day": [f"{day:%d/%m/%y}" for day in DAYS],
    "at": [f"{day:%Y-%m-%d %H:%M}" for day in DAYS],
    "zoned": [f"{day:%Y-%m-%dT%H:%M}+09:00" for day in DAYS],
    "town": [["Ely", "New York", "2", "0.5"][row % 4] for row in range(ROWS)],
    "member": [["yes", "no"][row % 3 == 0] for row in range(ROWS)],
    "code": [f"{row % 7 * 21:03}" for row in range(ROWS)],
    "note": [
        f"caller {row % 50} asked about the {['bill', 'delivery'][row % 2]} again and again today"
        for row in range(ROWS)
    ],
}
NUMBERS = ["1.234", "1,234", "2,25", "2.5", "1.234,5", "1,234.5", "12", 1.234, 3, "n/a", None]
MOMENTS = [
    "01/11/24",
    "12/25/2024",
    "25/12/2024",
    "03.04.65",
    "2024-03-04",
    "4 Mar 2024 5:06 PM",
    20240304,
    None,
]
# For each column: cells that its training can read, in every convention; and then some that it cannot.
LATER = {
    "points": (NUMBERS, ["5o", "33x2", "3k", "25%", True]),
    "commas": ([*NUMBERS, "1,250kg", "3 KG"], ["500g"]),
    "paid": ([0, 1, True, False, "yes", "FALSE", 1.0, None], ["maybe"]),
    "took": (["1:30", "58:30", "1:02:10", "1:23.5", 90, None], ["1:75"]),
    "day": (MOMENTS, ["31/02/24", "2024"]),
    "at": ([*MOMENTS[1:], "2024-03-04T12:00Z"], ["01/11/2024", "2024-03-04T12:00+09:00"]),
    "zoned": (["2024-03-04 12:00", "2024-03-04T12:00-05:00", "2024-03-04 12:00 PST", None], ["noon"]),
    "town": (["Ely", "ELY", "new  york", "Leeds", 2, 2.0, 0.5, True, "", None], []),
    "member": (["yes", "No", True, False, 1, 0, "perhaps", None], []),
    "code": (["021", 21, 42.0, "7", None], []),
    "note": (["about the bill", "the delivery again", 12, 2.5, "", None], []),
}


@st.composite
def batches(draw):
    """Some rows, then perhaps enough copies of them for Polars to take over, and perhaps one bad cell."""
    row = st.fixed_dictionaries({name: st.sampled_from(good) for name, (good, _) in LATER.items()})
    rows = draw(st.lists(row, min_size=1, max_size=5))
    picks = draw(st.lists(st.sampled_from(range(len(rows))), min_size=1, max_size=6)) * draw(
        st.sampled_from([1, 80])
    )
    faults = [(name, cell) for name, (_, bad) in LATER.items() for cell in bad]
    fault = draw(st.none() | st.tuples(st.integers(0, len(picks) - 1), st.sampled_from(faults)))
    return rows, picks, fault


@pytest.fixture(scope="module", params=["linear", "network"])
def saved(request, tmp_path_factory):
    y = np.random.default_rng(0).normal(size=ROWS)
    model = plainnet.LinearRegression(alpha=1.0)
    if request.param == "network":
        model = plainnet.MLPRegressor(epochs=20, early_stopping=False, effort="quick", random_state=0)
    model.fit(TRAINING, y).save(path := tmp_path_factory.mktemp("alone") / "model.plainnet")
    return path


@pytest.fixture(scope="module")
def ways_in(saved):
    model, predictor = plainnet.load(saved), plainnet.Predictor(saved)

    def served(rows):
        answer = client.post("/predict", json={"rows": rows}).json()
        if "predictions" not in answer:
            raise ValueError(answer["error"])
        return np.array([each["prediction"] for each in answer["predictions"]])

    with TestClient(create_app(saved), base_url="http://127.0.0.1") as client:
        yield {
            "dicts": model.predict,
            "columns": lambda rows: model.predict({name: [row[name] for row in rows] for name in LATER}),
            "pandas": lambda rows: model.predict(pd.DataFrame(rows, dtype=object)),
            "array": lambda rows: model.predict(
                np.array([[row[name] for name in LATER] for row in rows], object)
            ),
            "Predictor": predictor.predict,
            "server": served,
        }


@pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")
@settings(max_examples=40)
@given(batch=batches())
def test_a_row_is_predicted_alike_alone_and_in_any_batch(ways_in, batch):
    rows, picks, fault = batch
    alone = np.array([ways_in["dicts"](row)[0] for row in rows])[picks]
    given_rows, others = [rows[pick] for pick in picks], np.ones(len(picks), bool)
    if fault:
        position, (name, cell) = fault
        given_rows[position], others[position] = given_rows[position] | {name: cell}, False
    for way, predict in ways_in.items():
        try:
            with warnings.catch_warnings(record=True, action="always") as caught:
                together = predict(given_rows)
        except ValueError as refusal:
            assert fault, f"{way}: {refusal}"
            assert repr(name) in str(refusal) and str(cell) in str(refusal)
            assert len(picks) == 1 or re.search(rf"[Rr]ow {position}\b", str(refusal))
            continue
        np.testing.assert_allclose(together[others], alone[others], rtol=1e-4, atol=1e-5, err_msg=way)
        if fault:  # a gap, of which the user is told, and never another value
            assert way != "server" and any(repr(name) in str(each.message) for each in caught)
            gap = ways_in["dicts"](given_rows[position] | {name: None})[0]
            assert together[position] == pytest.approx(gap, rel=1e-4, abs=1e-5)


@pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")
@given(batch=batches())
def test_so_is_a_row_of_a_polars_frame(ways_in, batch):
    rows, picks, _ = batch
    rows = [{name: None if cell is None else str(cell) for name, cell in row.items()} for row in rows]
    alone = np.array([ways_in["dicts"](row)[0] for row in rows])[picks]
    frame = pl.DataFrame([rows[pick] for pick in picks], dict.fromkeys(LATER, pl.String))
    np.testing.assert_allclose(ways_in["Predictor"](frame), alone, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("copies", [3, 40])
def test_typed_columns_and_their_python_values_agree(copies):
    moments = pl.Series([datetime(2024, 3, 4, 5, 6), datetime(2024, 3, 5), datetime(2024, 7, 6, 7)])
    columns = {
        "moment": moments,
        "zoned": moments.dt.replace_time_zone("Europe/Paris"),
        "day": [date(2024, 3, day) for day in (1, 5, 9)],
        "wait": moments - moments[0],
        "clock": moments.dt.time(),
        "small": pl.Series([0.1, 1e-7, 2.5], dtype=pl.Float32),
        "tiny": [1e-7, 0.00001234, 1e22],
        "flag": [True, False, None],
    }
    for name, cells in columns.items():
        frame = pl.concat([pl.DataFrame({name: cells})] * copies)
        for types in (None, {name: "category"}):
            if (name, bool(types)) in [("zoned", True), ("small", True), ("tiny", False)]:
                continue  # Python's values would not be the frame's, or would swamp the fit
            model = plainnet.LinearRegression(column_types=types).fit(frame, [1.0, 2, 4] * copies)
            np.testing.assert_allclose(
                model.predict(frame.to_dicts()), model.predict(frame), 1e-6, err_msg=name
            )


def test_the_server_names_an_unknown_level_and_not_a_respelled_one(saved):
    row = {name: good[0] for name, (good, _) in LATER.items()}
    with TestClient(create_app(saved), base_url="http://127.0.0.1") as client:
        rows = [row | {"town": "new york"}, row | {"town": "Leeds"}]
        assert client.post("/predict", json={"rows": rows}).json()["warnings"] == [
            "Column 'town' has 'Leeds', which training did not have."
        ]
        assert "warnings" not in client.post("/predict", json={"rows": rows[:1]}).json()
