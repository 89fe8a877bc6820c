"""ARFF, the format of Weka and OpenML, as a frame."""

import re
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import polars as pl

from plainnet.io.arff_rows import QUOTED, read_values, refuse_first, unquoted
from plainnet.io.frames import Frame
from plainnet.io.java_dates import DatePattern, date_pattern
from plainnet.io.limits import check_table_size
from plainnet.io.names import usable_names
from plainnet.io.notation import ROW_WEIGHTS, Notation
from plainnet.io.source_file import SourceFile
from plainnet.io.unpacking import to_utf8
from plainnet.support.errors import InputError, require
from plainnet.support.wording import listed

_DATA = re.compile(r"(?im)^[ \t]*+@data\b.*\n?")
_ATTRIBUTE = re.compile(rf"(?im)^[ \t]*+@attribute[ \t]*+({QUOTED}|[^\s{{]*+)[ \t]*+(.*)")
_FIRST_LEVEL = re.compile(rf"{{\s*({QUOTED}|[^\s,}}]*)")
_LEVEL_OR_END = re.compile(rf"{QUOTED}|[^\s,}}][^,}}]*|}}")
_DATE = re.compile(rf"(?i)date\b\s*({QUOTED}|[^%]*)")
_DEFAULT_DATE_PATTERN = "yyyy-MM-dd'T'HH:mm:ss"


@dataclass(frozen=True)
class Attribute:
    name: str
    dtype: type[pl.DataType]  # String for dates too
    left_out: str | None = None  # the value that a sparse row does not list
    dates: DatePattern | None = None
    levels: tuple[str, ...] = ()  # in their declared order


def read_arff(file: SourceFile) -> Frame:
    text = to_utf8(file.data, file.options.encoding).decode()
    data = _DATA.search(text)
    if data is None:
        raise InputError("The file is not ARFF: it has no @data line.")
    header, body = text[: data.end()], text[data.end() :]
    attributes = [_attribute(unquoted(name), kind) for name, kind in _ATTRIBUTE.findall(header)]
    require(attributes, "The file is not ARFF: it has no @attribute line.")
    check_table_size(body.count("\n"), len(attributes), file.size)
    rows, values = read_values(body, header.count("\n") + 1, len(attributes))
    columns = _columns(attributes, values, rows["line"])
    *names, weight_name = usable_names([attribute.name for attribute in attributes] + [ROW_WEIGHTS])
    notations = {
        name: Notation(date_format=attribute.dates.polars_format)
        for name, attribute in zip(names, attributes, strict=True)
        if attribute.dates
    }
    for name, attribute in zip(names, attributes, strict=True):
        if list(attribute.levels) != sorted(attribute.levels):
            notations[name] = Notation(level_order=attribute.levels)
    if (weights := rows["weight"].fill_null(1)).ne(1).any():
        names.append(weight_name)
        columns.append(weights)
        notations[weight_name] = Notation(weighs_rows=True)
    return Frame(names, rows.height, columns.__getitem__, notations=notations)


def _attribute(name: str, kind: str) -> Attribute:
    if levels := _FIRST_LEVEL.match(kind):
        words = takewhile(lambda word: word != "}", _LEVEL_OR_END.findall(kind, 1))
        return Attribute(name, pl.Categorical, unquoted(levels[1]), levels=tuple(map(unquoted, words)))
    if kind.lower().startswith(("numeric", "real", "integer")):
        return Attribute(name, pl.Float64, left_out="0")
    if dates := _DATE.match(kind):
        return Attribute(name, pl.String, dates=date_pattern(unquoted(dates[1]) or _DEFAULT_DATE_PATTERN))
    require(not kind.lower().startswith("relational"), f"The attribute {name!r} is relational, not a column.")
    return Attribute(name, pl.String)


def _columns(attributes: list[Attribute], values: pl.DataFrame, lines: pl.Series) -> list[pl.Series]:
    """Each attribute's cells, in its declared type. `lines` has each row's line."""
    # All the cells are placed in one series, column after column, since there may be thousands of columns.
    height = len(lines)
    left_out = pl.Series([attribute.left_out for attribute in attributes], dtype=pl.String)
    cells = left_out.gather(np.repeat(np.arange(len(attributes), dtype=np.uint32), height))
    cells = cells.scatter(values["attribute"] * height + values["row"], values["text"])
    return [_typed(each, cells.slice(at * height, height), lines) for at, each in enumerate(attributes)]


def _typed(attribute: Attribute, cells: pl.Series, lines: pl.Series) -> pl.Series:
    typed = attribute.dates.read(cells) if attribute.dates else cells.cast(attribute.dtype, strict=False)
    if typed.null_count() > cells.null_count():
        unfit = pl.DataFrame({"line": lines, "cell": cells}).filter(typed.is_null() & cells.is_not_null())
        declared = f"a date like {attribute.dates.java}" if attribute.dates else "a number"
        refuse_first(
            unfit, f"{attribute.name!r} is declared as {declared}, but is {listed([unfit['cell'][0]])}"
        )
    return typed
