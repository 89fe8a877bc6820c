"""A later file's conventions are settled once, from all of it, whether it is loaded or streamed."""

import warnings
from contextlib import nullcontext
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest

import plainnet
from plainnet.api.predicting import predict_file
from plainnet.columns import conventions
from plainnet.columns.inputs import infer_table
from plainnet.columns.schema import Column, Schema
from plainnet.datasets.files import load_cells
from plainnet.datasets.reader import conform_cells
from plainnet.io.options import ReadOptions, Streaming
from plainnet.support.errors import InputError, PlainnetWarning

ROWS = 120
WAYS = [Streaming(False), Streaming(True), Streaming(True, 1), Streaming(True, 7)]
FRENCH = str.maketrans({".": ",", ",": " "})
GERMAN = str.maketrans({".": ",", ",": "."})


@pytest.fixture(autouse=True)
def short_start(monkeypatch):
    """So that most of these small files lies past the rows that are looked at first."""
    monkeypatch.setattr(conventions, "_FIRST_ROWS", 10)


@pytest.fixture(scope="module")
def houses():
    """The latitudes and prices can all be read in two ways, and so can the first two weeks' days."""
    random = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "baths": [1.0] * 30 + list(random.integers(4, 16, ROWS - 30) / 4),
            "latitude": random.integers(47_100, 47_900, ROWS) / 1000,
            "tax": random.integers(1_000, 9_000, ROWS),
            "sold": [date(2024, 3, 1) + timedelta(days=row) for row in range(ROWS)],
        }
    )
    return frame.with_columns(
        y=pl.col("baths") + 9 * pl.col("latitude") + pl.col("tax") / 1000 + pl.arange(ROWS) / 9
    )


def written(houses, marks=None, day="%d/%m/%Y"):
    columns = {
        "baths": [f"{value:g}" for value in houses["baths"]],
        "latitude": [f"{value:.3f}" for value in houses["latitude"]],
        "tax": [f"{value:,}" for value in houses["tax"]],
        "y": [f"{value:.6f}" for value in houses["y"]],
    }
    columns = {name: [cell.translate(marks or {}) for cell in cells] for name, cells in columns.items()}
    return pl.DataFrame(columns | {"sold": [sold.strftime(day) for sold in houses["sold"]]})


@pytest.fixture(scope="module")
def model(houses, tmp_path_factory):
    path = tmp_path_factory.mktemp("houses") / "model.plainnet"
    plainnet.LinearRegression().fit(written(houses), "y").save(path)
    return path


@pytest.fixture(params=WAYS, ids=lambda way: f"{way.wanted}-{way.chunk_rows}")
def predict(request, model, tmp_path):
    def write_and_predict(cells, **options):
        cells.write_csv(path := tmp_path / "later.csv", separator=";")
        return pl.concat(predict_file(model, path, ReadOptions(**options), request.param))[
            "prediction"
        ].to_numpy()

    return write_and_predict


@pytest.mark.parametrize("marks", [None, FRENCH, GERMAN], ids=["English", "French", "German"])
@pytest.mark.parametrize("day", ["%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%m.%d.%Y", "%Y-%m-%d"])
def test_a_file_in_another_convention_gives_the_same_answers(predict, houses, marks, day):
    np.testing.assert_allclose(predict(written(houses, marks, day)), houses["y"], rtol=1e-6)


@pytest.mark.parametrize(
    ("column", "stray"), [("baths", "2,25"), ("latitude", "47,5"), ("sold", "12/25/2024")]
)
@pytest.mark.parametrize("row", [0, 100])
def test_a_stray_cell_changes_no_other_row(predict, houses, column, stray, row):
    cells = written(houses)
    cells[row, column] = stray
    np.testing.assert_allclose(np.delete(predict(cells), row), np.delete(houses["y"], row), rtol=1e-6)


def test_a_file_that_shows_too_little_is_refused_until_it_is_told(predict, houses):
    one = houses.filter(pl.col("baths") == 2.25).head(1)
    with pytest.raises(InputError, match=r"'latitude'.*two ways.*decimal=\",\""):
        predict(written(one, FRENCH))
    np.testing.assert_allclose(predict(written(one, FRENCH), decimal=","), one["y"], rtol=1e-6)


def test_a_file_in_two_orders_is_refused(predict, houses):
    cells = pl.concat([written(houses[:60], day="%m/%d/%Y"), written(houses[60:])])
    with pytest.raises(InputError, match=r"'sold'.*two ways.*date_format="):
        predict(cells)


def test_a_format_that_is_told_settles_what_the_file_cannot(predict, houses):
    cells = written(houses[:12], day="%m/%d/%Y")
    np.testing.assert_allclose(predict(cells, date_format="%m/%d/%Y"), houses["y"][:12], rtol=1e-6)


def test_unreadable_cells_are_judged_over_the_whole_file(predict, houses):
    cells = written(houses)
    cells[list(range(50, 56)), "baths"] = "2o"
    with warnings.catch_warnings(record=True, action="always") as caught:
        predict(cells)
    assert [
        str(each.message).partition(" read as")[0] for each in caught if each.category is PlainnetWarning
    ] == ["Column 'baths': 6 cells with no number ('2o')"]
    cells[56, "baths"] = "2o"
    with pytest.raises(InputError, match=r"'baths' needs a number, not '2o' in row 50 .* 6 more of its 120"):
        predict(cells)


@pytest.mark.parametrize("chunk_rows", [None, 1, 7])
def test_a_scan_in_another_convention_is_scored_with_its_target(model, houses, tmp_path, chunk_rows):
    written(houses, GERMAN, "%m/%d/%Y").write_csv(path := tmp_path / "later.csv", separator=";")
    assert plainnet.load(model).score(plainnet.scan_table(path, chunk_rows=chunk_rows), "y") > 1 - 1e-9


def test_rows_in_memory_are_read_as_in_training_whatever_the_others_show(model, houses):
    rows = pl.concat([written(houses[:1]), written(houses[1:], GERMAN, "%m/%d/%Y")])
    with warnings.catch_warnings(action="ignore"):
        assert plainnet.load(model).predict(rows)[0] == pytest.approx(houses["y"][0])


def test_a_model_that_records_nothing_of_its_numbers_takes_a_files_unit(tmp_path):
    (path := tmp_path / "later.csv").write_text("weight,rate\n1.5kg,25%\n2kg,50%\n")
    cells = load_cells(path, ReadOptions())
    with pytest.warns(PlainnetWarning, match="'kg' is taken for it"):
        assert conform_cells(cells, Schema("frame", (Column("weight", "number"),))).numbers[0].tolist() == [
            1.5,
            2,
        ]
    with pytest.raises(InputError, match="not '25%'"):
        conform_cells(cells, Schema("frame", (Column("rate", "number"),)))


def test_a_convention_that_changes_after_the_first_rows_is_refused(predict, houses):
    with pytest.raises(InputError, match="two ways"):
        predict(pl.concat([written(houses[40:]), written(houses[30:70], FRENCH)]))
    with pytest.raises(InputError, match=r"'sold'.*two ways"):
        predict(pl.concat([written(houses[12:]), written(houses[:60], day="%m/%d/%Y")]))


def test_commas_in_one_column_make_no_thousands_of_anothers_fractions(predict, houses):
    cells = written(houses).with_columns(pl.col("baths").str.replace(".", ",", literal=True))
    with pytest.raises(InputError, match=r"'latitude'.*two ways"):
        predict(cells)


@pytest.mark.parametrize(
    ("training", "later", "refusal"),
    [
        ("%m/%d/%Y", [f"{day:02}/03/2024;1,5" for day in range(1, 9)], "two ways"),
        ("%m/%d/%Y", [f"24/{month:02}/{day};1.5" for month in (3, 4) for day in range(10, 30)], "year-first"),
        ("%Y%m", [f"2012{month:02};1.5" for month in range(1, 13)], None),
    ],
)
def test_dates_are_not_forced_into_trainings_order(tmp_path, training, later, refusal):
    days = [date(2012, 1, 1) + timedelta(days=31 * step) for step in range(40)]
    table = infer_table({"day": [day.strftime(training) for day in days], "x": [1.5] * 40}, {"day": "date"})
    (path := tmp_path / "later.csv").write_text("\n".join(["day;x", *later]))
    with pytest.raises(InputError, match=refusal) if refusal else nullcontext():
        read = conform_cells(load_cells(path, ReadOptions()), table.schema)
        assert read.dates[0].tolist() == table.dates[0][:12].tolist()


def test_a_file_of_shares_is_refused_where_training_had_percents(tmp_path):
    schema = infer_table({"rate": ["25%", "40%"]}).schema
    (path := tmp_path / "later.csv").write_text("rate,n\n0.25,1\n0.4,1\n")
    with pytest.raises(InputError, match=r"could mean 25% or 0\.25%"):
        conform_cells(load_cells(path, ReadOptions()), schema)
    path.write_text("rate,n\n0.25,1\n40,1\n")
    assert conform_cells(load_cells(path, ReadOptions()), schema).numbers[0].tolist() == [0.25, 40]
