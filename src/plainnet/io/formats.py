"""The table of file formats. Each reader imports its library only when it is called."""

from collections.abc import Callable
from dataclasses import dataclass

from plainnet.io.arff import read_arff
from plainnet.io.delimited import read_text
from plainnet.io.json_lines import read_json_lines
from plainnet.io.parquet import read_parquet
from plainnet.io.readstat import read_sas, read_spss, read_stata
from plainnet.io.source_file import Contents, SourceFile
from plainnet.io.sources import PARQUET_SUFFIXES
from plainnet.io.workbook import OLD_EXCEL_START, ZIP_START, read_workbook


@dataclass(frozen=True)
class FileFormat:
    name: str
    read: Callable[[SourceFile], Contents]
    suffixes: tuple[str, ...] = ()
    signatures: tuple[bytes, ...] = ()  # how such a file starts, within its first 16 bytes


TEXT = FileFormat("text", read_text)
FILE_FORMATS = (
    # An .xls file is known by its signature alone, since many programs give that name to delimited text.
    WORKBOOK := FileFormat(
        "workbook", read_workbook, (".xlsx", ".xlsm", ".ods"), (ZIP_START, OLD_EXCEL_START)
    ),
    PARQUET := FileFormat("Parquet", read_parquet, PARQUET_SUFFIXES, (b"PAR1\x15",)),
    FileFormat("JSON Lines", read_json_lines, (".jsonl", ".ndjson", ".json")),
    FileFormat("ARFF", read_arff, (".arff",)),
    FileFormat("Stata", read_stata, (".dta",), (b"<stata_dta>",)),
    FileFormat("SPSS", read_spss, (".sav", ".zsav"), (b"$FL2", b"$FL3")),
    FileFormat("SAS", read_sas, (".sas7bdat", ".xpt")),
)


def find_format(start: bytes, suffix: str) -> FileFormat:
    """A file's first bytes count for more than its name. What neither identifies is delimited text."""
    signed = [form for form in FILE_FORMATS if start.startswith(form.signatures)]
    named = [form for form in FILE_FORMATS if suffix in form.suffixes]
    return [*signed, *named, TEXT][0]
