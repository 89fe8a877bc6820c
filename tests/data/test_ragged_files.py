"""Short rows, footnotes, stray quotes and encodings: read or refused alike, whole and in blocks."""

import csv
import io
import logging
import random

import polars as pl
import pytest

from plainnet.datasets import streaming
from plainnet.datasets.reading import read_cells
from plainnet.io.options import ReadOptions
from plainnet.io.sources import table_files
from plainnet.support.errors import InputError, PlainnetWarning

pytestmark = pytest.mark.filterwarnings("error::plainnet.support.errors.PlainnetWarning")

TOWNS = ["Paris", "La Paz", "Lyon", "Nice"]


@pytest.fixture(params=[None, 97, 1500], ids=["whole", "tiny blocks", "small blocks"])
def cells(request, tmp_path, monkeypatch):
    """Writes a file, and gives its rows as lists of text."""

    def write_and_read(content, name="data.csv", **options):
        (path := tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        if request.param:
            monkeypatch.setattr(streaming, "_BLOCK_CHARACTERS", request.param)
            table = pl.concat(streaming.TableStream(table_files(path), ReadOptions(**options)).chunks())
        else:
            frame = read_cells(path, ReadOptions(**options)).frame
            table = pl.DataFrame({name: frame.column(at) for at, name in enumerate(frame.names)})
        return [list(row) for row in table.fill_null("").rows()]

    return write_and_read


def sales(count=300):
    return [[TOWNS[row % 4], str(10 + row * 7 % 31), f"{row % 9}.5"] for row in range(count)]


def text(rows, header="town,size,price", separator=","):
    return "".join(f"{line}\n" for line in [header.replace(",", separator), *map(separator.join, rows)])


@pytest.mark.parametrize("row", [0, 12, 250, 299])
@pytest.mark.parametrize("header", ["town,size,price,", "town,size,price", "town,size,price,,,"])
@pytest.mark.parametrize(("usual", "odd"), [([""], []), ([], [""])])
def test_a_trailing_separator_may_come_and_go(cells, row, header, usual, odd):
    rows = [values + (odd if at == row else usual) for at, values in enumerate(sales())]
    assert cells(text(rows, header).rstrip("\n")) == sales()


@pytest.mark.parametrize("short", [range(0, 300, 3), range(1, 299), range(208, 224), range(200, 300)])
def test_a_writer_may_drop_empty_cells_at_the_end(cells, short):
    rows = [row[:2] if at in short else row for at, row in enumerate(sales())]
    assert cells(text(rows).rstrip("\n") if 0 in short else text(rows)) == [[*row, ""][:3] for row in rows]


@pytest.mark.parametrize("title", ["Sales\n", "Sales\n\n"])
def test_short_rows_under_a_title_are_not_one_column(cells, title):
    rows = [row[:2] if at % 2 else row for at, row in enumerate(sales())]
    assert cells(title + text(rows)) == [[*row, ""][:3] for row in rows]


def test_commas_in_prose_do_not_hide_the_separator_of_short_rows(cells):
    rows = [["good , but slow", "1"], ["dull"], ["fine"], ["a , b , c"], ["too long"]] * 20
    assert cells(text(rows, "review,liked", ";")) == [[*row, ""][:2] for row in rows]


def test_footnotes_make_no_habit_of_short_rows(cells):
    with pytest.raises(InputError, match="line 6 has 2 cells"):
        cells(text([*sales(4), ["Lyon", "1.5"]]) + "Source: survey\n* provisional\n")


def test_one_row_may_lack_a_column_that_is_mostly_empty(cells):
    rows = [[*row, "late" if at % 10 == 0 else ""] for at, row in enumerate(sales())]
    assert cells(text([*rows[:255], rows[255][:3], *rows[256:]], "town,size,price,remark")) == rows


@pytest.mark.parametrize(
    ("header", "end", "damaged"),
    [
        ("town,size,price", [], ["Lyon", "1.5"]),
        ("town,size,price", [], ["Lyo"]),
        ("town,size,price,", [""], ["Lyon", "1.5", ""]),
        ("town,size,price,", [""], ["Lyon", "1.5"]),
        ("town,size,price,remark", [""], ["20", "1.5", "late"]),
        ("town,size,price,remark", [""], ["Lyon", "1.5", "late"]),
    ],
)
def test_a_lone_short_row_whose_values_may_have_moved_is_refused(cells, header, end, damaged):
    rows = [row + end for row in sales()]
    rows.insert(220, damaged)
    with pytest.raises(InputError, match=f"line 222 has {len(damaged)} cell"):
        cells(text(rows, header))


def test_damage_shows_among_rows_that_are_short_by_habit(cells):
    rows = [[*row, "late"] if at % 2 else row for at, row in enumerate(sales())]
    header = "town,size,price,remark"
    with pytest.raises(InputError, match=r"(?s)1 row cannot.*line 302 has 3 cells"):
        cells(text([*rows, ["Lyon", "1.5", "late"]], header))
    with pytest.raises(InputError, match=r"line 302 has 2 cells.*cut short"):
        cells(text(rows, header) + "Lyon,2")


def test_names_that_no_row_lines_up_with_are_refused(cells):
    with pytest.raises(InputError, match="line 2 has 3 cells where the header has 4"):
        cells(text(sales(), "town,size, m2,price"))


NOTES = [
    ["Source: survey"],
    ["Source: ONS, 2024"],
    ["* provisional"],
    ["Note, with a comma"],
    ["Figures are provisional, and may be revised, in 2025"],
    ['"Prices include tax, where it applies"'],
    ["(1) Revised", "(2) Estimated"],
    ["Notes:", "1,Revised", "", "© Statistics Office"],
    ["p = provisional", "e = estimated"],
    ["Available flags:", "p,provisional", ":,not available"],
    ["Last updated:,2024-03-04"],
    ["```"],
]


@pytest.mark.parametrize("notes", NOTES, ids=lambda notes: notes[0])
@pytest.mark.parametrize("gap", ["", "\n", ",,\n"])
@pytest.mark.parametrize("count", [3, 300])
def test_footnotes_are_passed_over_with_a_notice(cells, caplog, notes, gap, count):
    caplog.set_level(logging.INFO, "plainnet")
    assert cells(text(sales(count)) + gap + "\n".join(notes) + "\n" + ",,\n" * count) == sales(count)
    assert "of notes under the table" in caplog.text


@pytest.mark.parametrize("notes", NOTES[:7], ids=lambda notes: notes[0])
@pytest.mark.parametrize(
    "rows",
    [
        [[town, str(at)] for at, town in enumerate(TOWNS)],
        [[str(2000 + at), town] for at, town in enumerate(TOWNS)],
        [[town, "red"] for town in TOWNS],
    ],
    ids=["label first", "year first", "words"],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_footnotes_under_two_columns(cells, notes, rows, separator):
    assert cells(text(rows * 3, "a,b", separator) + "\n".join(notes)) == rows * 3


@pytest.mark.parametrize(
    "last",
    [
        ["Metz", "", ""],
        ["Saint Vincent and the Grenadines", "", ""],
        ["Metz", "not yet known", "unknown"],
        ["*Metz", "3", "1.5"],
        ["Note", "3", "1.5"],
    ],
)
@pytest.mark.parametrize("notes", ["", "Source: survey\n"])
def test_a_last_row_of_data_is_no_footnote(cells, last, notes):
    assert cells(text([*sales(), last]) + notes) == [*sales(), last]


def test_a_sentence_under_sentences_is_data(cells):
    rows = [["the food was very good", "1"], ["we did not like it", "0"]] * 9
    rows += [["Note: it is closed on Mondays and on most other days too", "0"], ["* it was fine", ""]]
    assert cells(text(rows, "review,liked")) == rows


def test_a_totals_row_above_footnotes_is_still_refused(cells):
    with pytest.raises(InputError, match="line 302 looks like a totals row"):
        cells(text(sales()) + "Total,9000,1400\n\nSource: survey\n")


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("gas,damp,,", [["2", "6", "48", "9"], ["3", "47", "7", ""], ["4", "50", "", ""]]),
        ("gas,damp,,", [["2", "6", "48", "9"], ["3", "1", "47", "7"]]),
        ("town,price,", [["Lyon", "1", "50"], ["Nice", "2", "05"]]),
        ("price,town,", [["1", "5", "Lyon"], ["2", "Nice", ""]]),
    ],
)
def test_decimal_commas_that_spill_past_the_names_are_refused(cells, header, rows):
    with pytest.raises(InputError, match=r"line 2 has values past the last named column.*decimal commas"):
        cells(text(rows * 100, header))


@pytest.mark.parametrize(
    "rows",
    [
        [["1", "34", "checked"], ["2", "35", ""]],
        [["1", "34", "0"], ["2", "35", "1"]],
        [["1.5", "34", "7"], ["2.5", "35", ""]],
    ],
)
def test_a_real_last_column_needs_no_name(cells, rows):
    assert cells(text(rows * 100, "id,age,")) == rows * 100


@pytest.mark.parametrize("seed", range(12))
def test_two_stray_quotes_never_swallow_rows(cells, seed):
    draw = random.Random(seed)
    rows = [[str(at), f"item{at}", draw.choice(TOWNS), str(at % 7)] for at in range(300)]
    rows[150][2] = '"two\nlines"'
    first, length = draw.choice([3, 120, 260]), draw.choice([1, 2, 9, 25])
    opening, closing = draw.choice([1, 2]), draw.choice([1, 2])
    rows[first][opening], rows[first + length][closing] = '"big', '15"'
    line = first + 2 + (first > 150)
    with pytest.raises(InputError, match=f"line {line} has .*quote.* closes only on line {line + length}"):
        cells(text(rows, "n,name,town,size"))
    read = cells(text(rows, "n,name,town,size", "\t"), "data.tsv")
    rows[150][2] = "two\nlines"
    assert read == rows


@pytest.mark.parametrize(
    "cell", ["Hello, you\nthere, too", "12 High St\nLeeds, UK", "Dear Ann,\nthanks,\nBob", "a\nb,c", "a,b\nc"]
)
@pytest.mark.parametrize("others", [["7"], ["7", "good"]])
@pytest.mark.parametrize("place", [0, 1])
def test_a_real_cell_of_several_lines_is_read(cells, cell, others, place):
    rows = [[*others[:place], note, *others[place:]] for note in ["fine", cell, "dull"] * 60]
    csv.writer(content := io.StringIO()).writerows([list("abc")[: len(rows[0])], *rows])
    assert cells(content.getvalue()) == rows


@pytest.mark.parametrize(
    ("encodings", "words"),
    [
        ("cp1251 koi8-r cp866 iso8859-5", "Москва,Казань,Самара,Новосибирск"),
        ("cp1253 iso8859-7", "Αθήνα,Θεσσαλονίκη,Πάτρα"),
        ("cp1250 iso8859-2", "Łódź,Kraków,Gdańsk,Wrocław,Poznań"),
        ("cp1254", "İstanbul,Şanlıurfa,Muğla,Diyarbakır"),
        ("cp1255", "ירושלים,חיפה,אשדוד"),
        ("cp1256", "القاهرة,الرياض,بغداد"),
        ("cp874", "กรุงเทพ,เชียงใหม่,ภูเก็ต"),
        ("cp1258", "Hà Nô\u0323i,Đà Nă\u0303ng,Huê\u0301,Câ\u0300n Thơ"),
        ("gbk", "北京,上海,广州,深圳"),
        ("big5", "臺北,高雄,臺中,新竹"),
        ("cp932 euc-jp iso2022-jp", "東京,大阪,さいたま,横浜"),
        ("cp949", "서울,부산,인천,대구"),
        ("mac-roman cp850 cp1252 utf-32 utf-32-be utf-16-le", "Nîmes,Besançon,Orléans,Sète,Béziers"),
    ],
)
def test_any_common_encoding(cells, encodings, words):
    rows = [[word, str(at)] for at, word in enumerate(words.split(",") * 20)]
    for encoding in encodings.split():
        assert cells(text(rows, "town,n").encode(encoding)) == rows, encoding


@pytest.mark.parametrize("word", ["café", "5 €", "£5", "20 °C", "Nîmes", "µg", "it’s", "Peña", "+AGE-"])
@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_western_letter_or_sign_is_read_as_written(cells, word, encoding):
    rows = [*sales(), [word, "3", "1.5"]]
    assert cells(text(rows).encode(encoding)) == rows


def test_swallowed_rows_can_be_counted_out(cells):
    rows = sales()
    rows[3][0], rows[6][0] = '"big', '15"'
    with pytest.warns(PlainnetWarning, match="line 5 has a quote"):
        assert cells(text(rows), skip_bad_rows=True) == rows[:3] + rows[7:]


def test_a_web_page_named_as_a_workbook_is_refused(cells):
    with pytest.raises(InputError, match="web page"):
        cells("<html>\n<table><tr><td>1</td></tr></table>", "export.xls")
