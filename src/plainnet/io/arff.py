"""ARFF, the format of Weka and OpenML, as a frame."""

import csv
import re
from typing import Any

import polars as pl

from plainnet.io.frames import Frame
from plainnet.io.limits import check_table_size
from plainnet.io.names import usable_names
from plainnet.io.source_file import SourceFile
from plainnet.io.unpacking import to_utf8
from plainnet.support.errors import InputError, require

_QUOTED = r"""'(?:\\.|[^\\'\n])*+'|"(?:\\.|[^\\"\n])*+\""""
_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*+@attribute[ \t]*+({_QUOTED}|[^\s{{]*+)[ \t]*+(.*)")
_RELATION = re.compile(r"(?im)^[ \t]*+@relation\b.*")
_DATA = re.compile(r"(?im)^[ \t]*+@data\b.*\n?(?:[ \t]*+(?:%.*)?\n)*+[ \t]*+")
_FIRST_LEVEL = re.compile(rf"{{\s*({_QUOTED}|[^,}}]*)")


def read_arff(file: SourceFile) -> Frame:
    import arff

    text = to_utf8(file.data, file.options.encoding).decode()
    data = _DATA.search(text)
    if data is None:
        raise InputError("The file is not ARFF: it has no @data line.")
    header, body = text[: data.end()], text[data.end() :]
    declared = _ATTRIBUTE.findall(header)
    check_table_size(body.count("\n"), len(declared), file.size)
    for name, kind in declared:
        require(
            not kind.lower().startswith("relational"), f"The attribute {name} is relational, not a column."
        )
    # liac-arff knows no dates, cuts an integer's decimals and can hang on a list of levels, so it is told
    # only which attributes are numbers.
    header = _ATTRIBUTE.sub(
        lambda found: f"@attribute a{found.start()} {'real' if _is_number(found[2]) else 'string'}", header
    )
    sparse = body.startswith("{")
    try:
        rows = arff.loads(
            _RELATION.sub("@relation r", header) + body, return_type=arff.LOD if sparse else arff.DENSE
        )["data"]
    except arff.ArffException as error:
        blank = len(text[: len(text) - len(text.lstrip("\n "))].split("\n")) - 1  # which it does not count
        raise InputError(
            f"Line {error.line + blank} is not valid ARFF. The header needs @relation and @attribute lines, "
            "and a row needs one value of the declared type for each, in quotes if it has a space."
        ) from error
    except (ValueError, csv.Error, NameError) as error:
        raise InputError(f"The file is not valid ARFF: {error}.") from error

    def column(at: int) -> pl.Series:
        kind = declared[at][1]
        levels = _FIRST_LEVEL.match(kind)
        left_out: Any = _unquoted(levels[1]) if levels else 0.0 if _is_number(kind) else None
        values = [row.get(at, left_out) if sparse else row[at] for row in rows]
        return pl.Series(
            values, dtype=pl.Categorical if levels else pl.Float64 if _is_number(kind) else pl.String
        )

    return Frame(usable_names(_unquoted(name) for name, _ in declared), len(rows), column)


def _is_number(kind: str) -> bool:
    return kind.lower().startswith(("numeric", "real", "integer"))


def _unquoted(word: str) -> str:
    return re.sub(r"\\(.)", r"\1", word[1:-1]) if word.startswith(("'", '"')) else word.strip()
