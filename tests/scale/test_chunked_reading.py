"""A file read in chunks gives the rows that it gives when read whole."""

import csv
import gzip
import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from plainnet import read_table, scan_table
from plainnet.datasets import streaming, survey
from plainnet.datasets.arguments import read_dataset
from plainnet.io.options import ReadOptions
from plainnet.io.sources import table_files
from plainnet.support.errors import InputError

HEADER = ["id", "town", "note"]
ROWS = [[str(row), f"Besançon {row % 7}", f'said "{row}",\nthen left' * (row % 3 == 0)] for row in range(400)]


@pytest.fixture(autouse=True, scope="module")
def small_blocks():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(streaming, "_BLOCK_CHARACTERS", 700)
        yield


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def chunks(path, chunk_rows=None, **options):
    return list(streaming.TableStream(table_files(path), ReadOptions(**options), chunk_rows).chunks())


def cells(path, **options):
    return [list(row) for row in pl.concat(chunks(path, **options)).fill_null("").rows()]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(("separator", "ending"), [(",", "\n"), (";", "\r\n"), ("\t", "\r")])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_every_form_gives_the_same_cells(tmp_path, encoding, separator, ending, pack):
    text = as_csv([HEADER, *ROWS], delimiter=separator, lineterminator="\n").replace("\n", ending)
    (path := tmp_path / "rows.csv").write_bytes(pack(text.encode(encoding)))
    assert len(chunks(path)) > 5
    assert cells(path) == ROWS


@given(st.lists(st.text('ab,"\n é', max_size=400).map(lambda cell: f"x{cell}x"), min_size=1, max_size=30))
def test_a_block_may_end_anywhere_in_a_quoted_cell(tmp_path_factory, notes):
    rows = ROWS[:30] + [[str(row), "Lyon", note] for row, note in enumerate(notes)]
    (path := tmp_path_factory.mktemp("quoted") / "rows.csv").write_text(as_csv([HEADER, *rows]), "utf-8")
    assert cells(path) == rows


def test_stray_quotes_stay_characters(tmp_path):
    rows = [[str(row), f'{row % 9}" screen', "new"] for row in range(301)]
    (path := tmp_path / "rows.csv").write_text("\n".join(map(",".join, [HEADER, *rows])))
    assert cells(path) == rows


def test_a_windows_letter_that_comes_only_at_the_end(tmp_path):
    rows = [[str(row), "Lyon", "plain"] for row in range(500)] + [["500", "Besançon", "très bien"]]
    (path := tmp_path / "rows.csv").write_bytes(as_csv([HEADER, *rows]).encode("cp1252"))
    assert cells(path) == rows


@pytest.mark.parametrize(
    ("bad", "fault"), [(["1", "2", "3", "4"], "has 4 cells"), (HEADER, "repeats the header")]
)
def test_a_late_bad_row_is_named_by_its_line_or_counted(tmp_path, bad, fault):
    before = as_csv([HEADER, *ROWS[:300]])
    (path := tmp_path / "rows.csv").write_text(before + as_csv([bad, *ROWS[300:]]), "utf-8")
    with pytest.raises(InputError, match=f"line {before.count(chr(10)) + 1} {fault}"):
        chunks(path)
    with pytest.warns(UserWarning, match="1 bad row skipped"):
        assert cells(path, skip_bad_rows=True) == ROWS


def test_a_totals_row_is_noticed(tmp_path):
    rows = [["shop", "sales"], *([f"shop {row}", row] for row in range(400)), ["Total", sum(range(400))]]
    (path := tmp_path / "rows.csv").write_text(as_csv(rows))
    with pytest.raises(InputError, match="line 402 looks like a totals row"):
        chunks(path)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_folder_or_a_glob_is_one_table(tmp_path, suffix):
    whole = pl.DataFrame({"x": range(3000), "word": ["a", "b", "c"] * 1000})
    for number, part in enumerate(whole.iter_slices(1200)):
        part = part.select("word", "x") if number else part
        getattr(part, f"write_{suffix}")(tmp_path / f"part-{number}.{suffix}")
    (tmp_path / "_SUCCESS").touch()
    assert_frame_equal(read_table(tmp_path), whole)
    assert_frame_equal(read_table(tmp_path / f"part-*.{suffix}"), whole)
    assert max(chunk.height for chunk in chunks(tmp_path, 50)) == 50


def test_folders_named_for_a_value_give_a_column(tmp_path):
    whole = pl.DataFrame({"x": range(6), "town": ["La Paz"] * 3 + ["Lyon"] * 3})
    whole.to_pandas().to_parquet(tmp_path / "towns", partition_cols=["town"])
    assert_frame_equal(read_table(tmp_path / "towns"), whole)


def test_a_part_with_other_columns_is_named(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    (tmp_path / "b.csv").write_text("x,z\n1,2\n")
    with pytest.raises(InputError, match=r"b\.csv: Its columns are not those of .*a\.csv"):
        chunks(tmp_path)


def test_a_file_cut_short_is_refused(tmp_path):
    (tmp_path / "rows.csv.gz").write_bytes(gzip.compress(as_csv([HEADER, *ROWS]).encode())[:-200])
    pl.DataFrame({"x": range(5000)}).write_parquet(tmp_path / "rows.parquet")
    (tmp_path / "rows.parquet").write_bytes((tmp_path / "rows.parquet").read_bytes()[:-50])
    for name in ("rows.csv.gz", "rows.parquet"):
        with pytest.raises(InputError, match="cut short"):
            chunks(tmp_path / name)


def test_a_survey_samples_evenly_and_misses_no_rare_class_gap_or_level(monkeypatch, tmp_path):
    monkeypatch.setattr(survey, "_SAMPLE_ROWS", 1000)
    table = pl.DataFrame({"place": range(100_000), "gappy": 1.0, "level": "usual", "label": "common"})
    table[99_990, "label"], table[99_991, "gappy"], table[99_992, "level"] = "rare", None, "odd"
    table.write_parquet(tmp_path / "rows.parquet")
    scan = scan_table(tmp_path / "rows.parquet", chunk_rows=700)
    found = survey.survey(scan.share, 0, "label")
    assert found.rows == 100_000
    assert 1000 <= found.sample.height <= 1002
    assert np.histogram(found.sample["place"], 5, (0, 100_000))[0].min() > 150
    assert "rare" in found.sample["label"]
    assert found.sample["gappy"].has_nulls()
    assert found.sample["place"].to_list() == found.row_numbers.tolist()
    assert dict(read_dataset(scan, "label", True).census.levels["level"].rows()) == {
        "usual": 99_999,
        "odd": 1,
    }
