"""Each kind of workbook, ARFF and SPSS, with what they declare of their cells."""

import io
import zipfile
from datetime import UTC, date, datetime, timedelta

import polars as pl
import pyreadstat
import pytest
import xlsxwriter
import xlwt

from plainnet.datasets.reading import read_cells
from plainnet.io.notation import Notation
from plainnet.support.errors import InputError

pytestmark = pytest.mark.filterwarnings("error::plainnet.support.errors.PlainnetWarning")


class Percent(float):
    """A number that a workbook shows as a percent."""


FORMATS = {Percent: "0.0%", date: "dd/mm/yy", datetime: "dd/mm/yy h:mm", timedelta: "[h]:mm"}
BELOW = object()  # a cell that is merged with the one above it


def as_number(cell):
    return cell / timedelta(days=1) if isinstance(cell, timedelta) else cell


def is_merged(rows, row, column):
    return row + 1 < len(rows) and rows[row + 1][column : column + 1] == [BELOW]


def filled(rows):
    for row, cells in enumerate(rows):
        yield from ((row, at, cell) for at, cell in enumerate(cells) if cell not in (None, BELOW))


def xlsx(sheets):
    with xlsxwriter.Workbook(content := io.BytesIO()) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for row, at, cell in filled(rows):
                if is_merged(rows, row, at):
                    sheet.merge_range(row, at, row + 1, at, cell)
                sheet.write(
                    row, at, as_number(cell), book.add_format({"num_format": FORMATS.get(type(cell), 0)})
                )
    return content.getvalue()


def xls(sheets):
    book = xlwt.Workbook()
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for row, at, cell in filled(rows):
            style = xlwt.easyxf(num_format_str=FORMATS.get(type(cell), "General"))
            sheet.write_merge(row, row + is_merged(rows, row, at), at, at, as_number(cell), style)
    book.save(content := io.BytesIO())
    return content.getvalue()


def ods_cell(cell, attributes=""):
    if cell is BELOW:
        return "<table:covered-table-cell/>"
    if cell is None:
        return f"<table:table-cell {attributes}/>"
    if isinstance(cell, str):
        value = '"string"'
    elif isinstance(cell, date):
        value = f'"date" office:date-value="{cell.isoformat()}"'
    elif isinstance(cell, timedelta):
        hours, rest = divmod(cell, timedelta(hours=1))
        value = f'"time" office:time-value="PT{hours:02}H{rest.seconds // 60:02}M00S"'
    else:
        value = f'"{"percentage" if isinstance(cell, Percent) else "float"}" office:value="{cell}"'
    return (
        f"<table:table-cell {attributes} office:value-type={value}><text:p>{cell}</text:p></table:table-cell>"
    )


def ods_row(cells, repeats=1):
    return f'<table:table-row table:number-rows-repeated="{repeats}">{"".join(cells)}</table:table-row>'


def ods_file(tables, manifest=""):
    """As a spreadsheet does, it declares the empty rest of each sheet."""
    rest = ods_row([ods_cell(None, 'table:number-columns-repeated="16384"')], 1_000_000)
    body = "".join(
        f'<table:table table:name="{name}">{xml}{rest}</table:table>' for name, xml in tables.items()
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", f"<manifest:manifest>{manifest}</manifest:manifest>")
        archive.writestr(
            "content.xml",
            f"<office:document-content><office:body><office:spreadsheet>{body}"
            "</office:spreadsheet></office:body></office:document-content>",
        )
    return content.getvalue()


def ods(sheets):
    def table(rows):
        for row, cells in enumerate(rows):
            spans = (
                f'table:number-rows-spanned="{1 + is_merged(rows, row, at)}"' for at in range(len(cells))
            )
            yield ods_row(map(ods_cell, cells, spans))

    return ods_file({name: "".join(table(rows)) for name, rows in sheets.items()})


@pytest.mark.parametrize("write", [xlsx, xls, ods])
def test_every_kind_of_workbook_reads_alike(read, tmp_path, write):
    rows = [
        [None, "Harvest"],
        [],
        [None, "farm", "day", "at", "took", " wet ", "mixed"],
        [
            None,
            "Hill",
            date(2024, 3, 4),
            datetime(2024, 3, 4, 5, 6),
            timedelta(hours=1.5),
            Percent(0.25),
            "7%",
        ],
        [
            None,
            BELOW,
            date(2024, 4, 5),
            datetime(2024, 4, 5, 7),
            timedelta(hours=39.5),
            Percent(1),
            Percent(0.07),
        ],
        [None, "Dale", None, None, None, 0.5, 12],
        [],
        [None, "Source: the farms, 2024"],
        [None, "p", "provisional"],
    ]
    name, content = f"book.{write.__name__}", write({"About": [["Read me"]], "Data": rows})
    assert read(content, name).to_dict(as_series=False) == {
        "farm": ["Hill", "Hill", "Dale"],
        "day": [date(2024, 3, 4), date(2024, 4, 5), None],
        "at": [datetime(2024, 3, 4, 5, 6), datetime(2024, 4, 5, 7), None],
        "took": [5400, 142_200, None],
        "wet": [0.25, 1, 0.5],
        "mixed": [7, 7, 12],
    }
    assert read_cells(tmp_path / name).frame.notations == {"wet": Notation(unit="%", shares=True)}
    assert read(content, name, sheet="about").columns == ["Read me"]
    with pytest.raises(InputError, match="damaged or cut short"):
        read(content[: len(content) // 3], name)


def test_repeated_cells_and_rows_of_an_ods_file(read, tmp_path):
    twice = 'table:number-columns-repeated="2"'
    xml = ods_row(map(ods_cell, "abcde")) + ods_row(
        [ods_cell(1, twice), ods_cell(Percent(0.5), twice), ods_cell(3)], repeats=3
    )
    assert read(ods_file({"Data": xml}), "book.ods").rows() == [(1, 1, 0.5, 0.5, 3)] * 3
    assert set(read_cells(tmp_path / "book.ods").frame.notations) == {"c", "d"}


@pytest.mark.parametrize(
    ("xml", "message"),
    [
        (ods_row([ods_cell(1, 'table:number-columns-repeated="16000"')], 10**6), "spans 1,000,000 rows"),
        (ods_row([ods_cell(None)], 10**12) + ods_row([ods_cell(1)]), "spans 1,000,000,000,001 rows"),
        (ods_row([ods_cell("x" * 30_000)], 10_000), "unpacks to over"),
        (ods_row([ods_cell('<text:s text:c="2000000000"/>')]), "unpacks to over"),
    ],
    ids=["cells", "rows", "text", "spaces"],
)
def test_an_ods_file_that_declares_huge_repeats_is_refused(read, xml, message):
    with pytest.raises(InputError, match=message):
        read(ods_file({"Small": ods_row(map(ods_cell, "ab"), 2), "Huge": xml}), "book.ods")


def test_a_password_is_named(read):
    plain = xls({"Data": [["a"], [1]]})
    start = plain.index(b"\x09\x08\x10\x00\x00\x06\x05\x00") + 20  # the record after the workbook's first
    protected = {
        "a.ods": ods_file({}, manifest="<manifest:encryption-data/>"),
        "a.xls": plain[:start] + b"\x2f\x00\x02\x00\x01\x00" + plain[start + 6 :],
        "a.xlsx": plain.replace(
            "Workbook".encode("utf-16-le") + bytes(16), "EncryptedPackage".encode("utf-16-le")
        ),
    }
    for name, content in protected.items():
        with pytest.raises(InputError, match="protected by a password"):
            read(content, name)


def test_spss_declares_all_its_labels_however_it_is_read(tmp_path):
    pyreadstat.write_sav(
        pl.DataFrame({"smokes": [1.0, 1, 1], "mood": [1.0, 2, 3], "age": [30.0, 40, 50]}),
        tmp_path / "a.sav",
        variable_value_labels={"smokes": {1: "yes", 2: "no"}, "mood": {1: "low", 4.5: "high"}},
    )
    assert read_cells(tmp_path / "a.sav").frame.notations == {
        "smokes": Notation(value_labels=(("1", "yes"), ("2", "no"))),
        "mood": Notation(value_labels=(("1", "low"), ("4.5", "high"))),
    }


def arff(attributes, rows):
    return "@relation r\n" + "".join(f"@attribute {each}\n" for each in attributes) + f"@data\n{rows}\n"


@pytest.mark.parametrize(
    ("pattern", "cell", "form", "value"),
    [
        ("", "2010-03-04T05:06:07", "%Y-%m-%dT%H:%M:%S", datetime(2010, 3, 4, 5, 6, 7)),
        ("MM.dd.yyyy % American", "03.04.2010", "%m.%d.%Y", date(2010, 3, 4)),
        ("'yy-M-d'", "10-3-4", "%y-%m-%d", date(2010, 3, 4)),
        ('"yyyyMMddHH"', "2010030405", "%Y%m%d%H", datetime(2010, 3, 4, 5)),
        ('"MMM yyyy"', "Mar 2010", "%b %Y", date(2010, 3, 1)),
        ("\"d/M/y 'at' h:mm a\"", "4/3/2010 at 5:06 PM", "%d/%m/%Y at %I:%M %p", datetime(2010, 3, 4, 17, 6)),
        (
            '"yyyy-MM-dd HH:mm:ss.SSS"',
            "2010-03-04 05:06:07.250",
            "%Y-%m-%d %H:%M:%S%.f",
            datetime(2010, 3, 4, 5, 6, 7, 250_000),
        ),
        ('"yyyy-MM-dd HH:mmX"', "2010-03-04 09:00+09", "%Y-%m-%d %H:%M%z", datetime(2010, 3, 4, tzinfo=UTC)),
        (
            '"yyyy-MM-dd HH:mm z"',
            "2010-03-04 05:30 GMT+05:30",
            "%Y-%m-%d %H:%M %z",
            datetime(2010, 3, 4, tzinfo=UTC),
        ),
    ],
)
def test_arff_dates_follow_their_pattern(read, tmp_path, pattern, cell, form, value):
    attributes = [f"day date {pattern}", "y real"]
    assert read(arff(attributes, f"'{cell}',1\n?,2"), "a.arff")["day"].to_list() == [value, None]
    assert read_cells(tmp_path / "a.arff").frame.notations == {"day": Notation(date_format=form)}
    with pytest.raises(InputError, match=r"Line 6 .*'day' is declared as a date.*'25/25/25'"):
        read(arff(attributes, f"'{cell}',1\n25/25/25,2"), "a.arff")


SHOP = ["colour {red, 'pale blue', 50%}", "size numeric % in cm", "note string"]


@pytest.mark.parametrize(
    ("line", "row"),
    [
        ("red\t1.5\tok", ("red", 1.5, "ok")),
        ("'pale blue' 1.5  ok % a remark, with 'quotes", ("pale blue", 1.5, "ok")),
        ("red,1.5,ok%remark", ("red", 1.5, "ok")),
        ("50%,1.5,5%-10%", ("50%", 1.5, "5%-10%")),
        (r"?, ?, 'it\'s 5\% {of}\tall,\\ \u00e9'", (None, None, "it's 5% {of}\tall,\\ é")),
        ('red,1,"say \\"no\\""', ("red", 1, 'say "no"')),
        ("{1 2, 2 ok} % sparse", ("red", 2, "ok")),
        ("{0 ?}", (None, 0, None)),
        ("{}", ("red", 0, None)),
    ],
)
@pytest.mark.parametrize("other", ["red,7,fine", "{1 7,2 fine}"])
def test_arff_rows_in_any_form_and_order(read, line, row, other):
    rows = read(arff(SHOP, f"{other}\n  % remark\n\n{line}\n{other}"), "a.arff").rows()
    assert rows == [("red", 7, "fine"), row, ("red", 7, "fine")]


def test_arff_with_no_rows(read):
    assert read(arff([*SHOP, "day date"], "% none yet"), "a.arff").shape == (0, 4)


def test_arff_weights_become_a_column(read):
    table = read(arff(SHOP, "red,1,a,{2.5}\n{1 2}, { 3 } % heavy\nred,3,c"), "a.arff")
    assert table.select("size", "instance_weight").rows() == [(1, 2.5), (2, 3), (3, 1)]


@pytest.mark.parametrize(
    ("line", "fault"),
    [
        ("red,1,two words", "one value for each of the 3"),
        ("red,,ok", "one value for each of the 3"),
        ("red,1,'", "quote or a brace is not closed"),
        ("red,big,ok", "'size' is declared as a number, but is 'big'"),
        ("red,1,ok,{-1}", "its weight"),
        ("{3 red}", "position from 0 to 2"),
        ("{1 2, 2 ok", "position from 0 to 2"),
        ("{1 2, 1 3}", "two values"),
    ],
)
def test_a_bad_arff_row_is_refused_with_its_cause(read, line, fault):
    with pytest.raises(InputError, match=f"Line 7 is not valid ARFF: .*{fault}"):
        read(arff(SHOP, f"red,1,ok\n{line}"), "a.arff")
