"""Arguments and groups of flags that several commands share."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from plainnet.io.options import ColumnChoices, ReadOptions, Roles, SplitBy, Streaming
from plainnet.support.errors import require

Command = Callable[..., None]

Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="A CSV, TSV, XLSX, XLS, ODS, Parquet, JSON Lines, ARFF, Stata, SPSS or SAS file, a folder or "
        "glob of CSV or Parquet files, an image folder or an IDX file.",
    ),
]
Model = Annotated[Path, Argument(metavar="MODEL", help="A model file, as written by fit --out.")]
Target = Annotated[str | None, Option(metavar="COL", help="The column to predict. Images need none.")]
Task = Annotated[
    Literal["regression", "classification", "binary", "multiclass"] | None,
    Option(metavar="TASK", help="regression, classification, binary or multiclass. Found from the target."),
]
Test = Annotated[Path | None, Option(metavar="FILE", help="Score on this data, and train on all of DATA.")]
Seed = Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="Seeds the split and the training.")]
By = Annotated[
    list[str] | None,
    Option(
        metavar="COL",
        help="Also score each segment of this column. COL=30,60 cuts it at those values. Repeatable.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON object.")]


def with_flags(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command the flags of each group. The group's result arrives under the keyword given here."""

    def decorate(command: Command) -> Command:
        flags = {name: inspect.signature(group).parameters for name, group in groups.items()}

        @functools.wraps(command)
        def run(**given: Any) -> None:
            gathered = {
                name: groups[name](**{flag: given.pop(flag) for flag in flags[name]}) for name in groups
            }
            command(**given, **gathered)

        own = [p for p in inspect.signature(command).parameters.values() if p.name not in groups]
        every = [
            p.replace(kind=p.KEYWORD_ONLY) for p in own + [p for g in flags.values() for p in g.values()]
        ]
        run.__signature__ = inspect.Signature(every)  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in every}
        return run

    return decorate


def reading_flags(
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="The workbook's sheet, by name or number.")
    ] = None,
    encoding: Annotated[
        str | None, Option(metavar="NAME", help="For text that is not UTF-8, UTF-16 or Windows-1252.")
    ] = None,
    separator: Annotated[
        str | None, Option(metavar="CHAR", help="The character between cells, or tab.")
    ] = None,
    header_row: Annotated[int | None, Option(metavar="N", help="The line of column names, from 1.")] = None,
    no_header: Annotated[
        bool, Option("--no-header", help="Name the columns column_1, column_2, ...")
    ] = False,
    decimal: Annotated[
        str | None, Option(metavar="MARK", help="The decimal mark, if 1,234 is unclear.")
    ] = None,
    date_format: Annotated[
        str | None, Option(metavar="FORMAT", help="Such as %d/%m/%Y, if 03/04/2024 is unclear.")
    ] = None,
    skip_bad_rows: Annotated[
        bool, Option("--skip-bad-rows", help="Leave out ragged rows, repeated headers and totals.")
    ] = False,
) -> ReadOptions:
    return ReadOptions(sheet, encoding, separator, header_row, no_header, decimal, date_format, skip_bad_rows)


def stream_flags(
    stream: Annotated[
        bool | None,
        Option(
            "--stream/--no-stream", help="Read CSV or Parquet a chunk at a time. By default, if it is large."
        ),
    ] = None,
    chunk_rows: Annotated[
        int | None, Option(min=1, metavar="N", help="Stream, in chunks of at most this many rows.")
    ] = None,
) -> Streaming:
    require(stream is not False or chunk_rows is None, "Give --chunk-rows or --no-stream, not both.")
    return Streaming(True if chunk_rows else stream, chunk_rows)


def split_flags(
    group_by: Annotated[
        str | None,
        Option(metavar="COL", help="Hold out whole groups, such as patients. COL is not a feature."),
    ] = None,
    time_by: Annotated[
        str | None, Option(metavar="COL", help="Hold out the latest rows, by a column of dates or numbers.")
    ] = None,
) -> SplitBy | None:
    require(group_by is None or time_by is None, "Give --group-by or --time-by, not both.")
    if group_by is not None:
        return SplitBy("group", group_by)
    return None if time_by is None else SplitBy("time", time_by)


def role_flags(
    weight: Annotated[
        str | None, Option(metavar="COL", help="Weigh each row by this column, which is not a feature.")
    ] = None,
    tag_separator: Annotated[
        str | None,
        Option(
            metavar="TEXT", help="The target holds tags, with this between them. Lists in brackets need none."
        ),
    ] = None,
) -> Roles:
    return Roles(weight, tag_separator)


def column_flags(
    drop: Annotated[list[str] | None, Option(metavar="COL", help="Ignore a column. Repeatable.")] = None,
    categorical: Annotated[
        list[str] | None, Option(metavar="COL", help="Read a column as categories. Repeatable.")
    ] = None,
    numeric: Annotated[
        list[str] | None, Option(metavar="COL", help="Read a column as numbers. Repeatable.")
    ] = None,
    text: Annotated[
        list[str] | None, Option(metavar="COL", help="Read a column as free text. Repeatable.")
    ] = None,
    image: Annotated[
        list[str] | None, Option(metavar="COL", help="Read a column as the paths of images. Repeatable.")
    ] = None,
) -> ColumnChoices:
    flags = {"ignored": drop, "category": categorical, "number": numeric, "text": text, "image": image}
    return tuple((name, kind) for kind, names in flags.items() for name in names or ())
