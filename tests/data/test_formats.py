"""Workbooks, Parquet, ARFF and the files of statistical programs."""

import io
import zipfile
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter

from plainnet import LinearRegression, read_table, scan_table
from plainnet.columns.inputs import conform_table, infer_table
from plainnet.datasets.reading import chunk_cells
from plainnet.datasets.scan import TableScan
from plainnet.datasets.streaming import TableStream
from plainnet.datasets.survey import survey
from plainnet.io.options import ReadOptions
from plainnet.io.sources import table_files
from plainnet.support import extras
from plainnet.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::plainnet.support.errors.PlainnetWarning")


@pytest.fixture
def book(tmp_path):
    return xlsxwriter.Workbook(tmp_path / "book.xlsx")


def closed(book, **options):
    book.close()
    return read_table(book.filename, **options)


def test_a_merged_cell_belongs_to_each_of_its_rows(book):
    sheet = book.add_worksheet()
    sheet.merge_range("B1:D2", "Harvest")
    sheet.merge_range("B3:B4", "farm")
    sheet.merge_range("C3:D3", "Tonnes")
    sheet.write_row("C4", ["wheat", "oats"])
    sheet.merge_range("B5:B7", "Hill")
    sheet.write("B8", "Dale")
    sheet.write_column("C5", [1, 2, 4, 9])
    sheet.merge_range("D5:D6", 0)
    assert closed(book).to_dict(as_series=False) == {
        "farm": ["Hill", "Hill", "Hill", "Dale"],
        "wheat": [1, 2, 4, 9],
        "oats": [0, 0, None, None],
    }


@pytest.mark.parametrize("date_1904", [False, True])
def test_a_workbooks_times_and_durations_are_seconds(tmp_path, date_1904):
    book = xlsxwriter.Workbook(tmp_path / "book.xlsx", {"date_1904": date_1904})
    sheet = book.add_worksheet()
    sheet.write_row("A1", ["took", "at", "on"])
    sheet.write_column("A2", [1.5 / 24, 100], book.add_format({"num_format": "[h]:mm"}))
    sheet.write_column("B2", [time(8, 15), time(0)], book.add_format({"num_format": "h:mm AM/PM"}))
    sheet.write_column("C2", [date(2024, 3, 4)] * 2, book.add_format({"num_format": "d-mmm-yy"}))
    assert closed(book).rows() == [(5400, 29_700, date(2024, 3, 4)), (8_640_000, 0, date(2024, 3, 4))]


@pytest.mark.parametrize("number_format", ["0%", "0.0 %"])
def test_percent_cells_match_typed_ones_beside_them(book, number_format):
    sheet, percent = book.add_worksheet(), book.add_format({"num_format": number_format})
    sheet.write_row("A1", ["mixed", "formatted"])
    sheet.write_column("A2", ["7%", 12])
    sheet.write("A4", 0.07, percent)
    sheet.write_column("B2", [0.07, 0.12, 0.5], percent)
    assert closed(book).rows() == [(7, 0.07), (12, 0.12), (7, 0.5)]


def test_shares_for_a_model_of_percents_are_refused():
    schema = infer_table({"rate": ["25%", "40%"]}).schema
    for rows in (pl.DataFrame({"rate": ["0.25", "0.4"]}), {"rate": "0.25"}):
        with pytest.raises(InputError, match="'rate' had percent signs"):
            conform_table(rows, schema)
    for cells in (["0.25", "40"], ["0.25", "40%"], [0.25, 40.0]):
        assert conform_table(pl.DataFrame({"rate": cells}), schema).column("rate").tolist() == [0.25, 40]


def test_a_model_of_a_plain_array_takes_no_unit_from_a_file(tmp_path):
    model = LinearRegression().fit(np.arange(9.0)[:, None], np.arange(9.0))
    (tmp_path / "new.csv").write_text("weight\n1kg\n2kg\n")
    with pytest.raises(InputError, match="needs a number, not '1kg'"):
        model.predict(scan_table(tmp_path / "new.csv"))


def test_only_the_filled_cells_of_the_chosen_sheet_count_toward_the_limit(book):
    sheet = book.add_worksheet()
    sheet.write_row("A1", ["a", "b"])
    sheet.write_row("A2", [1, 2])
    sheet.write_blank("ZZ900000", None, book.add_format({"bold": True}))
    book.add_worksheet().write("ZZ900000", "far away")
    assert closed(book).rows() == [(1, 2)]
    with pytest.raises(InputError, match="spans 900,000 rows"):
        read_table(book.filename, sheet=2)


@pytest.mark.parametrize("error", [b"#SPILL!", b"#CALC!"])
def test_a_newer_excel_error_is_a_gap(book, read, error):
    sheet = book.add_worksheet()
    sheet.write_row("A1", ["a", "b"])
    sheet.write_column("A2", [1, 2])
    sheet.write("B2", 3)
    sheet.write_formula("B3", "=NA()", None, "#N/A")
    book.close()
    with zipfile.ZipFile(book.filename) as old, zipfile.ZipFile(content := io.BytesIO(), "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b"#N/A", error))
    assert read(content.getvalue(), "new.xlsx").rows() == [(1, 3), (2, None)]


@pytest.mark.parametrize("merged", [False, True])
def test_a_workbook_that_repeats_a_long_text_is_refused(book, merged):
    sheet = book.add_worksheet()
    sheet.write_column("A1", range(10_000))
    if merged:
        sheet.merge_range("B1:B10000", "x" * 30_000)
    else:
        sheet.write_column("B1", ["x" * 30_000] * 10_000)
    with pytest.raises(InputError, match="unpacks to over 256 MiB"):
        closed(book)


def whole(path):
    return read_table(path)["x"]


def in_chunks(path):
    stream = TableStream(table_files(path), ReadOptions(), chunk_rows=1)
    return chunk_cells(stream, survey(TableScan(stream).share, 0, "x").sample).frame.column(0)


@pytest.fixture(params=[whole, in_chunks])
def through_parquet(tmp_path, request):
    def write_and_read(values, **options):
        table = pa.table({"x": values} if isinstance(values, pa.Array) else pd.DataFrame({"x": values}))
        pq.write_table(table, tmp_path / "data.parquet", **options)
        return request.param(tmp_path / "data.parquet").to_list()

    return write_and_read


@pytest.mark.parametrize("minutes", [330, -210, 345, 60])
def test_parquet_with_any_offset(through_parquet, minutes):
    moment = datetime(2024, 3, 4, 9, tzinfo=timezone(timedelta(minutes=minutes)))
    assert through_parquet([moment]) == [moment.astimezone(UTC)]


@pytest.mark.parametrize("frequency", ["Y", "Y-JUN", "Q", "Q-MAR", "2M", "W", "W-THU", "D", "h", "min", "ms"])
def test_a_period_is_its_first_moment(through_parquet, frequency):
    periods = pd.PeriodIndex(["2024-05-15 10:20", "1961-02-03"], freq=frequency)
    assert through_parquet(periods.insert(2, pd.NaT)) == [*periods.start_time, None]


def test_a_json_column_is_its_text(through_parquet):
    assert through_parquet(pa.array(['{"a":1}', "[]"], pa.json_())) == ['{"a":1}', "[]"]


def test_decimals_are_read_up_to_a_stated_width(through_parquet):
    assert through_parquet(pa.array([Decimal("1.5")], pa.decimal256(38, 9))) == [1.5]
    with pytest.raises(InputError, match="'x' holds decimals of 76 digits, and the limit is 38"):
        through_parquet(pa.array([Decimal("1.5")], pa.decimal256(76, 38)))


@pytest.mark.parametrize("value", ["x" * 200_000, b"x" * 200_000], ids=["text", "bytes"])
@pytest.mark.parametrize("as_category", [False, True])
def test_parquet_that_repeats_a_long_value_is_refused(through_parquet, value, as_category):
    with pytest.raises(InputError, match="unpacks to over 256 MiB"):
        through_parquet(pa.DictionaryArray.from_arrays([0] * 1500, [value]), store_schema=as_category)


ARFF = """
% Made by hand
@RELATION 'two towns'
@ATTRIBUTE\t'town name'\t{Nîmes, 'La Paz'}
@attribute size INTEGER
@attribute grade{3,1,2}
@attribute seen date "yyyy-MM-dd"
@attribute note string

@DATA
% The rows
"""


@pytest.mark.parametrize(
    "rows",
    [
        "Nîmes,2.5,3,2024-03-04,'a, b'\n'La Paz', 0, 1, ?, ?\n",
        "{1 2.5, 3 2024-03-04, 4 'a, b'}\n{0 'La Paz', 2 1}\n",
    ],
    ids=["dense", "sparse"],
)
def test_arff(read, rows):
    table = read(ARFF + rows, "towns.ARFF")
    assert table.columns == ["town name", "size", "grade", "seen", "note"]
    assert table.rows() == [("Nîmes", 2.5, "3", date(2024, 3, 4), "a, b"), ("La Paz", 0, "1", None, None)]
    assert table["grade"].dtype == pl.Categorical


@pytest.mark.parametrize("row", ["Nîmes,1", "Nîmes,big,3,?,?"])
def test_a_bad_arff_row_is_named_by_its_line(read, row):
    with pytest.raises(InputError, match="Line 13 is not valid ARFF"):
        read(f"{ARFF}Nîmes,1,3,?,?\n{row}\n", "towns.arff")


PEOPLE = pl.DataFrame(
    {"pay": [1.5, None, 3.0], "town": ["Lyon", "Nice", "Metz"], "born": [date(1950, 3, 4)] * 3}
)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.dta", pyreadstat.write_dta),
        ("a.SAV", pyreadstat.write_sav),
        ("a.xpt", pyreadstat.write_xport),
        ("a.sas7bdat", pyreadstat.write_sas7bdat),
    ],
)
def test_stata_spss_and_sas(tmp_path, read, name, write):
    write(PEOPLE, tmp_path / name)
    assert read_table(tmp_path / name).equals(PEOPLE)
    with pytest.raises(InputError, match=r"cannot be read as (Stata|SPSS|SAS) data"):
        read((tmp_path / name).read_bytes()[:300], name)


def test_a_long_stata_file_keeps_its_rows_types_and_labels(tmp_path):
    table = pd.DataFrame({"n": range(999), "kind": pd.Categorical(["a", "b", "c"] * 333)})
    table["late"] = pd.to_datetime([None] * 998 + ["2024-03-04"])
    table.to_stata(tmp_path / "a.dta", write_index=False, convert_dates={"late": "td"})
    assert read_table(tmp_path / "a.dta").to_dict(as_series=False) == {
        "n": list(range(999)),
        "kind": ["a", "b", "c"] * 333,
        "late": [None] * 998 + [date(2024, 3, 4)],
    }


def test_stata_that_repeats_a_long_string_is_refused(tmp_path):
    pd.DataFrame({"x": ["x" * 100_000] * 9000}).to_stata(tmp_path / "a.dta", version=118, convert_strl=["x"])
    with pytest.raises(InputError, match="unpacks to over 256 MiB"):
        read_table(tmp_path / "a.dta")


def test_value_labels_and_declared_gaps(tmp_path):
    pyreadstat.write_sav(
        pl.DataFrame({"smokes": [1.0, 2, 1, 7, 2], "mood": [1.0, 2, 3, 5, 99]}),
        tmp_path / "a.sav",
        variable_value_labels={"smokes": {1: "yes", 2: "no"}, "mood": {1: "low", 5: "high"}},
        missing_ranges={"mood": [99]},
    )
    assert read_table(tmp_path / "a.sav").to_dict(as_series=False) == {
        "smokes": ["yes", "no", "yes", "7", "no"],
        "mood": [1, 2, 3, 5, None],
    }


def test_a_missing_reader_names_its_extra(read, monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(ImportError, match=r"\[readstat\]"):
        read(b"<stata_dta>", "a.dta")
