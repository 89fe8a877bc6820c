"""Files as users save them."""

import csv
import gzip
import io
import logging
from datetime import date, datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st

from plainnet import read_table
from plainnet.support.errors import InputError, PlainnetWarning

CLEAN = "city,size,price\nParis,10,1.5\nLyon,20,2.25\nNîmes,35,4\n"
ROWS = [("Paris", 10, 1.5), ("Lyon", 20, 2.25), ("Nîmes", 35, 4.0)]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.rstrip(),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n", 1),
        CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
        CLEAN.replace("Lyon,20", ' "Lyon" , "20"'),
        CLEAN.replace("Lyon", "\n,,\n  \nLyon") + ",,\n\n",
        "".join(f",{line}\n" for line in [",,", *CLEAN.splitlines()]),
        "Sales, by city\n\n" + CLEAN,
        "Sales,,\n,,\n" + CLEAN,
        "Exported by,Ann\nDate,2024-01-01\n" + CLEAN,
        "Exported by,Ann,\nRows,3,\n,,\n" + CLEAN,
        "Place,Figures,\n" + CLEAN,
        '# made by "tool"\n' + CLEAN,
        CLEAN.encode("utf-16-be"),
        gzip.compress(CLEAN.encode(), mtime=0),
    ],
)
def test_layouts_give_the_clean_table(read, content):
    table = read(content)
    assert (table.columns, table.rows()) == (["city", "size", "price"], ROWS)


def test_two_columns_under_export_details(read):
    table = read("Exported,2024-01-01\nBy,Ann\n\ncity,size\nParis,1\nLyon,2\nNice,3\n")
    assert (table.columns, table.height) == (["city", "size"], 3)


def test_a_table_of_words_keeps_its_first_row_as_the_header(read):
    table = read("colour,,shape\nred,x,round\n\nblue,y,flat\ngreen,z,round\n")
    assert (table.columns, table.height) == (["colour", "unnamed_2", "shape"], 3)


WORDS = st.sampled_from(
    ["Paris", "São Paulo", 'the "big" one', "a, b; c", "two\nlines", "NA", "x|y\tz", '15" wide']
)
RECORDS = st.lists(
    st.tuples(
        WORDS,
        st.integers(-(10**9), 10**9).map(lambda cents: cents / 100) | st.none(),
        st.integers(0, 10**6),
        st.dates(date(1975, 1, 1), date(2060, 1, 1)) | st.none(),
    ),
    min_size=2,
    max_size=12,
)


@settings(max_examples=60)
@given(
    records=RECORDS,
    separator=st.sampled_from(",;\t|"),
    marks=st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ",")]),
    money=st.sampled_from(["{}", "${}", "{} €", "{}%", "{}kg"]),
    day=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d %b %Y"]),
    gap=st.sampled_from(["", "?", "NA", "n/a", "#DIV/0!"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    extras=st.sets(st.sampled_from(["title", "sep line", "padding", "trailing", "empty row", "gzip"])),
)
def test_a_table_survives_any_dialect(
    tmp_path_factory, records, separator, marks, money, day, gap, encoding, line_end, quoting, extras
):
    records = [
        *records,
        ("Lyon", 1234.5, 7, date(2024, 12, 25)),
    ]  # settles the decimal mark and the day's place
    names = ["città", "unit price", "count", "sold on"]
    local = str.maketrans({",": marks[0], ".": marks[1]})
    rows = [names] + [
        [
            word,
            gap if price is None else money.format(f"{price:,.2f}".translate(local)),
            f"{count:,}".translate(local),
            gap if sold is None else sold.strftime(day),
        ]
        for word, price, count, sold in records
    ]
    if "padding" in extras:
        rows = [[f" {cell} " for cell in row] for row in rows]
    if "trailing" in extras:
        rows = [[*row, ""] for row in rows]
    if "empty row" in extras:
        rows.insert(2, [])
    if "title" in extras:
        rows = [["Sales report"], [], *rows]
    text = io.StringIO()
    text.write(f"sep={separator}\r\n" if "sep line" in extras else "")
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(rows)
    content = text.getvalue().replace("\r\n", line_end).encode(encoding)
    path = tmp_path_factory.getbasetemp() / ("DIALECT.CSV.GZ" if "gzip" in extras else "dialect.csv")
    path.write_bytes(gzip.compress(content) if "gzip" in extras else content)

    table = read_table(path)
    assert (table.columns, table.rows()) == (names, records)


def test_blank_and_repeated_names(read):
    assert read(",a,a,a_2, b \n0,1,2,3,4\n1,5,6,7,8\n").columns == ["unnamed_1", "a", "a_3", "a_2", "b"]
    assert read(",value\n0,5\n1,6\n").columns == ["unnamed_1", "value"]


def test_a_stray_quote_is_a_character_and_swallows_no_rows(read):
    table = read('item\tn\n"Hello she said\t1\n15" screen\t2\n"a" and b\t3\n', "data.tsv")
    assert table.rows() == [('"Hello she said', 1), ('15" screen', 2), ('"a" and b', 3)]


def test_one_column_keeps_its_commas_and_its_gaps(read):
    assert read("text\nhello, world\n\nplain\nlast, but, one\n")["text"].to_list() == [
        "hello, world",
        None,
        "plain",
        "last, but, one",
    ]
    assert read("weight\n1,5\n2,25\n3,5\n")["weight"].to_list() == [1.5, 2.25, 3.5]


def test_the_only_accent_may_be_far_down(read):
    table = read(("a,b\n" + "plain,1\n" * 40_000 + "café,2\n").encode("cp1252"))
    assert table["a"][-1] == "café"


def test_long_whole_numbers_stay_exact(read):
    assert read("key,b\n9007199254740993,x\n2,y\n")["key"].to_list() == [9007199254740993, 2]


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (CLEAN.replace("Lyon", "Nice,7\nLyon"), "line 3 has 2 cells where the header has 3"),
        (CLEAN.replace("Lyon", "Nice,7,1,5\nLyon"), "line 3 has 4 cells where the header has 3"),
        (CLEAN.replace("Paris", '"Paris\n"') + "Nice,7\n", "line 6 has 2 cells"),
        (CLEAN.replace("Lyon", "city,size,price\nLyon"), "line 3 repeats the header"),
        (CLEAN.replace("Paris", ",m2,EUR\nParis"), "line 2 looks like a second header or a row of units"),
        (CLEAN + "Total,65,7.75\n", "line 5 looks like a totals row"),
        (CLEAN + "Average,21.67,2.58\n", "line 5 looks like a totals row"),
        (CLEAN + ",65,7.75\n", "line 5 looks like a totals row"),
        (CLEAN + "All cities,65,7.75\n", "line 5 looks like a totals row"),
    ],
)
def test_rows_that_are_not_data_stop_the_reading_or_are_counted_out(read, content, problem):
    with pytest.raises(InputError, match=f"(?s){problem}.*skip_bad_rows=True"):
        read(content)
    with pytest.warns(PlainnetWarning, match=f"(?s)1 bad row skipped.*{problem}"):
        assert read(content, skip_bad_rows=True).rows() == ROWS


def test_a_value_that_is_called_total_is_data(read):
    assert read("firm,size\nTotal,1\nShell,2\nBP,4\nTotal,9\n").height == 4
    assert read("firm,size\nShell,2\nBP,4\nTotal,5\n").height == 3
    assert read("review,liked\ngood,1\nbad,0\nfine,1\naverage,1\n").height == 4


def test_passed_over_lines_are_counted(read, caplog):
    caplog.set_level(logging.INFO, "plainnet")
    read("Title\n" + CLEAN.replace("Lyon", "\n,,\nLyon"))
    assert "1 line above" in caplog.text
    assert "2 empty rows" in caplog.text


def test_a_file_with_no_header_is_not_robbed_of_its_first_row(read):
    headless = CLEAN.partition("\n")[2]
    with pytest.raises(InputError, match=r"Line 1 looks like data.*no_header=True"):
        read(headless)
    table = read(headless, no_header=True)
    assert (table.columns, table.rows()) == (["column_1", "column_2", "column_3"], ROWS)


def test_a_header_that_is_one_name_short_is_not_taken_for_a_title(read):
    with pytest.raises(InputError, match="line 2 has 3 cells where the header has 2"):
        read("a,b\nr1,1,2\nr2,3,4\n")


def test_names_with_digits_are_names(read):
    assert read("1st,2nd,3D\n1,2,3\n4,5,6\n7,8,9\n").columns == ["1st", "2nd", "3D"]


def test_overrides(read):
    assert read("a,b,c\nx,y,z\n" + CLEAN, header_row=3).rows() == ROWS
    assert read(CLEAN.replace(",", ":"), separator=":").rows() == ROWS
    assert read("имя,n\nОля,1\n".encode("cp1251"), encoding="cp1251").rows() == [("Оля", 1)]
    assert read("a;b\n1.234;x\n", decimal=",")["a"][0] == 1234
    for form in ("%d/%m/%Y", "DD/MM/YYYY"):
        assert read("a,b\n03/04/2024,1\n", date_format=form)["a"][0] == date(2024, 4, 3)
    assert read("a,b\n20240304,1\n", date_format="%Y%m%d").row(0) == (date(2024, 3, 4), 1)
    assert read(CLEAN, column_types={"size": "text", "price": "ignored"}).row(0) == ("Paris", "10")


def test_a_point_before_three_digits_is_questioned_in_a_semicolon_file(read):
    with pytest.warns(PlainnetWarning, match=r"'a'.*decimal="):
        assert read("a;b\n1.234;x\n950;y\n")["a"].to_list() == [1.234, 950]
    assert read("a;b\n1.234;0,5\n950;1,5\n")["a"].to_list() == [1234, 950]


def test_workbooks(tmp_path):
    path = tmp_path / "Book.XLSX"
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yy"}) as book:
        book.add_worksheet("Notes").write("A1", "Read me")
        sheet = book.add_worksheet("Data")
        sheet.write("B1", "Title")
        sheet.write_row("B3", ["code", "tiny", "at", "ratio"])
        sheet.write_row("B4", ["007", 1.25e-12, datetime(2024, 3, 4, 5, 6), 0.1234567890123])
        sheet.write_row("B5", ["020", 2.5e-12, datetime(2024, 4, 5)])
        sheet.write_formula("E5", "=1/0", None, "#DIV/0!")
        book.add_worksheet("Other").write_column("A1", ["only", 1])
    assert read_table(path).rows() == [
        ("007", 1.25e-12, datetime(2024, 3, 4, 5, 6), 0.1234567890123),
        ("020", 2.5e-12, datetime(2024, 4, 5), None),
    ]
    assert read_table(path, sheet="other").rows() == read_table(path, sheet=3).rows() == [(1,)]
    with pytest.raises(InputError, match=r"no sheet 'Dta'. Did you mean 'Data'"):
        read_table(path, sheet="Dta")


def test_a_workbooks_number_cells_are_never_taken_for_grouped_digits(tmp_path):
    pl.DataFrame({"typed": ["2.850", "992"], "comma": ["1,5", "2,5"]}).write_excel(tmp_path / "text.xlsx")
    assert read_table(tmp_path / "text.xlsx").row(0) == (2850, 1.5)
    pl.DataFrame({"number": [2.851, 992], "comma": ["1,5", "2,5"]}).write_excel(tmp_path / "mixed.xlsx")
    assert read_table(tmp_path / "mixed.xlsx").row(0) == (2.851, 1.5)


def test_parquet_and_json(read):
    table = pl.DataFrame(ROWS, ["city", "size", "price"], orient="row")
    parquet = io.BytesIO()
    table.write_parquet(parquet)
    assert read(parquet.getvalue(), "data [1].PARQUET").rows() == ROWS
    assert read(gzip.compress(table.write_ndjson().encode("utf-16")), "data.jsonl.gz").rows() == ROWS
    assert read(table.write_json(), "data.json").rows() == ROWS
    assert read('{"a": 1.5}\n{"a": null}\n', "data.jsonl")["a"].to_list() == [1.5, None]
    assert read('{"a": 1}\n\n{"a": "2,5", "b": "x"}\n', "data.jsonl").rows() == [(1, None), (2.5, "x")]
    with pytest.raises(InputError, match=r"(?s)line 2 is not valid JSON.*skip_bad_rows=True"):
        read('{"a": 1}\n{"a": \n', "data.jsonl")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"", "empty"),
        ("a.csv", b" \n,,\n", "empty"),
        ("a.csv.gz", gzip.compress(CLEAN.encode(), mtime=0)[:-9], "damaged or cut short"),
        ("a.parquet", b"PAR1 and no more", "damaged or cut short"),
        ("a.xlsx", b"PK\x03\x04 and no more", "damaged or cut short"),
        ("a.xlsx", CLEAN.encode(), "not an XLSX workbook"),
        ("a.csv", bytes(range(256)) * 4, "not .*text"),
        ("a.jsonl", b"[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_files_are_named(read, name, content, message):
    with pytest.raises(InputError, match=f"(?s){name}: .*{message}"):
        read(content, name)


@settings(max_examples=300)
@given(content=st.text('ab1,;"\n\r .\t', max_size=30), skip=st.booleans())
@pytest.mark.filterwarnings("ignore::plainnet.support.errors.PlainnetWarning")
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, content, skip):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(content.encode())
    try:
        assert read_table(path, skip_bad_rows=skip).height <= len(content.splitlines())
    except InputError as error:
        assert "any.csv" in str(error) or "column" in str(error)


def test_clean_real_tables_match_pandas(shared_data, manifest):
    for entry in manifest.values():
        if entry["kind"] == "table" and not entry.get("messy"):
            ours, theirs = read_table(shared_data / entry["file"]), pd.read_csv(shared_data / entry["file"])
            assert (ours.columns, ours.height) == (list(theirs.columns), entry["rows"])
            for name in set(theirs.select_dtypes("number")) - {"PID", "MS SubClass"}:  # codes such as 020
                assert ours[name].cast(float).sum() == pytest.approx(theirs[name].sum()), name


@pytest.mark.parametrize(
    ("name", "column", "first"),
    [
        ("messy_sao_paulo_traffic", "Slowness in traffic (%)", [4.1, 6.6]),
        ("messy_montreal_bikes", "Date", [date(2012, 1, 1), date(2012, 1, 2)]),
        ("messy_montreal_bikes", "Côte-Sainte-Catherine", [0, 1]),
        ("messy_laptop_prices", "Weight", [1.37, 1.34]),
        ("messy_real_estate", "Y house price of unit area", [37.9, 42.2]),
    ],
)
def test_messy_real_files(shared_data, manifest, name, column, first):
    table = read_table(shared_data / manifest[name]["file"])
    assert (table.height, table[column].head(2).to_list()) == (manifest[name]["rows"], first)


def test_the_file_with_two_tables_in_it(shared_data):
    path = shared_data / "messy" / "algerian_fires.csv"
    with pytest.raises(
        InputError, match=r"(?s)line 126.*line 127 repeats the header.*line 171.*skip_bad_rows=True"
    ):
        read_table(path)
    with pytest.warns(PlainnetWarning, match="3 bad rows"):
        table = read_table(path, skip_bad_rows=True)
    assert (table.height, set(table["Classes"]), table["RH"][0]) == (243, {"fire", "not fire"}, 57)
