"""Unquoted tabs, aligned columns, extra headers and marked numbers."""

import logging

import polars as pl
import pytest

from plainnet.columns.inputs import conform_table, infer_table
from plainnet.datasets import streaming
from plainnet.io.options import ReadOptions
from plainnet.io.sources import table_files
from plainnet.support.errors import InputError, PlainnetWarning

pytestmark = pytest.mark.filterwarnings("error::plainnet.support.errors.PlainnetWarning")

REMARKS = [['"so it goes', "fine", "dull", 'about 6"'][row % 4] for row in range(200)]


def streamed(path, monkeypatch):
    monkeypatch.setattr(streaming, "_BLOCK_CHARACTERS", 300)
    return pl.concat(streaming.TableStream(table_files(path), ReadOptions()).chunks())


@pytest.mark.parametrize("layout", ["{0}\t{1}\n", "{1}\t{0}\n"])
def test_quotes_in_unquoted_tabs_join_no_rows(read, tmp_path, monkeypatch, layout):
    text = "".join(layout.format(*row) for row in [("remark", "n"), *zip(REMARKS, range(200), strict=True)])
    assert read(text, "data.tsv")["remark"].to_list() == REMARKS
    assert streamed(tmp_path / "data.tsv", monkeypatch)["remark"].to_list() == REMARKS


def test_a_quoted_line_break_between_tabs_is_kept(read):
    assert read('n\tnote\n1\t"two\nlines"\n2\tone\n', "data.tsv").rows() == [(1, "two\nlines"), (2, "one")]


def test_quotes_that_may_join_rows_of_commas_are_refused(read):
    with pytest.raises(InputError, match=r"line 2 has a quote .* closes only on line 5"):
        read("remark,n\n" + "".join(f"{remark},1\n" for remark in REMARKS))


@pytest.mark.parametrize(
    ("text", "towns"),
    [
        ("town   size  price\nLyon   10    1.5\nNice   200   NA\n", ["Lyon", "Nice"]),
        ("  town  size  price\n  La Paz  10  1.5 \n    Nice  200   NA\n", ["La Paz", "Nice"]),
        ("town  size price\nLyon  10 1.5\nNice  200 NA\n".replace(" ", "\xa0"), ["Lyon", "Nice"]),
        ("town  size price\nLyon  10 1.5\nNice  200 NA\n", ["Lyon", "Nice"]),
        ('"town" "size" "price"\n"La Paz" 10 1.5\n"Nice" 200 NA\n', ["La Paz", "Nice"]),
        ("town  size  price\nLyon  10    1,5\nNice  200   NA\n", ["Lyon", "Nice"]),
        ("Prices\n\ntown  size  price\nLyon  10    1.5\nNice  200   NA\n", ["Lyon", "Nice"]),
    ],
)
def test_columns_aligned_with_spaces(read, text, towns):
    assert read(text, "data.txt").to_dict(as_series=False) == {
        "town": towns,
        "size": [10, 200],
        "price": [1.5, None],
    }


def test_numbers_between_single_spaces(read, tmp_path, monkeypatch):
    table = read("# x y\n" + "".join(f"{row}.5 {-row}\n" for row in range(200)), "data.txt")
    assert (table.columns, table.row(199)) == (["x", "y"], (199.5, -199))
    assert streamed(tmp_path / "data.txt", monkeypatch).cast(table.schema).equals(table)


def test_aligned_numbers_with_a_tab_before_the_name(read):
    assert read('9.5   4\t"red car"\n12.0  6\t"van"\n', "a.data", no_header=True).row(0) == (
        9.5,
        4,
        "red car",
    )


def test_a_blank_among_aligned_columns_shifts_nothing(read):
    with pytest.raises(InputError, match="line 3 has 2 cells"):
        read("a  b  c\n1  2  3\n4     6\n7  8  9\n1  2  3\n", "data.txt")


@pytest.mark.parametrize(
    "text",
    [
        "full name\nAnn Lee\nBo Chen\n",
        "date of birth\n14 March 1990\n15 April 1991\n",
        "sold on\n2024-01-01 10:00\n2024-01-02 11:00\n",
        "unit price\n12 500\n1 250\n",
        "text\nGood.  10\nBad.  2\nFair.  5\nPoor.  1\n",
    ],
)
def test_one_column_with_spaces_in_it_stays_one(read, text):
    assert read(text).width == 1


@pytest.mark.parametrize(
    "extra",
    [
        ",kg,",
        ",-,-",
        "-,%,-",
        "text,(stone),",
        ",furlongs,",
        "Which town?,How heavy?,How old?\nQ1,Q2,Q3",
        "Ticker,A,B\n,-,-",
    ],
)
@pytest.mark.parametrize("rows", [1, 30])
def test_rows_between_the_names_and_the_data_are_not_data(read, extra, rows):
    text = f"town,weight,age\n{extra}\n" + "Lyon,1.5,30\n" * rows
    with pytest.raises(InputError, match="line 2 looks like a second header or a row of units"):
        read(text)
    with pytest.warns(PlainnetWarning, match="bad rows? skipped"):
        assert read(text, skip_bad_rows=True).rows() == [("Lyon", 1.5, 30)] * rows


def test_a_first_row_with_a_word_among_its_numbers_is_data(read):
    with pytest.warns(PlainnetWarning, match="1 cell with no number"):
        assert read("town,weight,age\nLyon,unknown,30\n" + "Nice,1.5,30\n" * 30).height == 31


def test_a_unit_over_a_single_column(read):
    with pytest.raises(InputError, match="row of units"):
        read("weight\nkg\n1.5\n2\n")


@pytest.mark.parametrize("first", ["Lyon,,", "Lyon,-,-", ",NA,NA"])
def test_a_first_row_with_gaps_is_data(read, first):
    assert read(f"town,weight,age\n{first}\n" + "Nice,1.5,30\n" * 30).height == 31


@pytest.mark.parametrize(
    "cell", ["12.5*", "12.5 †‡", "12.5²", "¹12.5", "12.5①", "12.5[3]", "12.5 (p)", "~12.5", "'12.5"]
)
def test_a_mark_is_no_part_of_its_number(read, caplog, cell):
    caplog.set_level(logging.INFO, "plainnet")
    assert read(f"x,n\n{cell},1\n3,1\n{cell},1\n")["x"].to_list() == [12.5, 3, 12.5]
    assert "the marks beside numbers" in caplog.text
    assert conform_table({"x": cell}, infer_table({"x": [1.5, 2.0]}).schema).numbers[0][0] == 12.5


@pytest.mark.parametrize("cell", ["10³", "<0.5", "1½"])
def test_powers_and_bounds_are_not_taken_for_their_digits(read, cell):
    with pytest.warns(PlainnetWarning, match="1 cell with no number"):
        assert read(f"x,n\n1,1\n2,1\n3,1\n{cell},1\n")["x"].to_list() == [1, 2, 3, None]
