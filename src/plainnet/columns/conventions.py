"""What is known of a whole file, and which decimal mark and order of dates a later file has."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from plainnet.columns.dates import DAY_FIRST, MONTH_FIRST, convention_of, may_have_order, order_evidence
from plainnet.columns.evidence import Evidence, settle
from plainnet.columns.number_inference import are_plain, learn_unit
from plainnet.columns.numbers import decimal_evidence
from plainnet.columns.schema import Column
from plainnet.columns.units import MULTIPLES, is_currency
from plainnet.io.cells import without_gaps
from plainnet.io.frames import Frame, naming_column
from plainnet.io.notation import PLAIN, DecimalMark
from plainnet.support.errors import InputError, notice, warn
from plainnet.support.wording import option

_FIRST_ROWS = 2_000
_FEWEST_PROOFS = 2  # of a convention other than training's


@dataclass(frozen=True)
class Formats:
    """What is known, from outside a column, of how its cells are written."""

    decimal: DecimalMark | None = None  # as the user has said
    date_format: str = ""  # likewise
    doubt_points: bool = False  # 1.234 may well mean 1234, as in a file of semicolons
    folder: Path | None = None  # that relative paths start from, if not the working directory
    file: "WholeFile | None" = None  # None for rows in memory, which never change how others are read


NO_FORMATS = Formats()


@dataclass(frozen=True)
class _Question:
    """One thing that files differ in: the decimal mark, or the order of day and month."""

    type: str  # of the columns that it concerns
    arises: Callable[[pl.Series], bool]  # in a column that starts with these cells
    evidence_in: Callable[[pl.Series], Evidence]
    convention: Callable[[str], str | None]  # that a value of the option stands for
    option: str  # the name of `read_table`'s parameter, and of the field in `Column`
    choices: tuple[str, str]


_DECIMAL = _Question("number", lambda cells: True, decimal_evidence, str, "decimal", (".", ","))
_ORDER = _Question(
    "date", may_have_order, order_evidence, convention_of, "date_format", (DAY_FIRST, MONTH_FIRST)
)


class WholeFile:
    """All of a file's rows, of which a stream holds only some at a time."""

    def __init__(self, chunks: Callable[[], Iterable[Frame]]) -> None:
        self._chunks = chunks
        self._settled: dict[tuple[Column, ...], dict[str, Column]] = {}
        self._marked: set[tuple[Column, ...]] = set()  # those whose decimal marks are settled too

    @cached_property
    def _first_chunks(self) -> list[Frame]:
        chunks: list[Frame] = []
        for chunk in self._chunks():
            chunks.append(chunk)
            if sum(each.length for each in chunks) >= _FIRST_ROWS:
                break
        return chunks

    def first_rows(self, name: str) -> pl.Series:
        """The start of a column, which is the same whether the file is loaded or streamed."""
        parts = [_column(chunk, name).head(_FIRST_ROWS).to_frame("cells") for chunk in self._first_chunks]
        return pl.concat(parts, how="vertical_relaxed").to_series().head(_FIRST_ROWS).alias("")

    def as_written(self, columns: dict[str, Column], chunk: Frame, formats: Formats) -> dict[str, Column]:
        """A model's columns, by this file's names for them, with this file's notation.

        `chunk` is the rows that are about to be read. Whole numbers need no pass over the file.
        """
        key = tuple(columns.values())
        if key not in self._settled:
            changed = self._settle(_ORDER, columns, formats.date_format)
            self._settled[key] = {
                name: self._with_own_unit(name, own) for name, own in (columns | changed).items()
            }
        numbers = (name for name, column in columns.items() if column.type == "number")
        if key not in self._marked and any(_has_marks(_column(chunk, name)) for name in numbers):
            self._settled[key] |= self._settle(_DECIMAL, self._settled[key], formats.decimal)
            self._marked.add(key)
        return self._settled[key]

    def _with_own_unit(self, name: str, column: Column) -> Column:
        """A model with no record of its numbers may be from `read_table`'s, which once lost their unit."""
        if column.type != "number" or column.unit or column.extent:
            return column
        cells = self.first_rows(name)
        unit = learn_unit(without_gaps(cells).drop_nulls(), PLAIN).unit if _is_written_out(cells) else ""
        if not unit or unit in (*MULTIPLES, "%", "‰") or is_currency(unit):
            return column
        warn(f"The model does not record a unit for column {name!r}, so the file's {unit!r} is taken for it.")
        return replace(column, unit=unit)

    def _settle(self, question: _Question, columns: dict[str, Column], told: str | None) -> dict[str, Column]:
        """The columns that are not written as in training. `told` is the value of the user's option."""
        usual = {
            name: question.convention(getattr(column, question.option))
            for name, column in columns.items()
            if column.type == question.type and column.date_format[:2] != "%y"
        }
        evidence = self._evidence(question, usual)
        told_convention = question.convention(told) if told else None
        conventions = settle(evidence, usual, told_convention, _FEWEST_PROOFS)
        changes: dict[str, Any] = {}
        if told:
            changes = {name: told for name, column in columns.items() if column.type == question.type}
        for name, convention in conventions.items():
            if told and told_convention in (None, convention):
                continue
            if convention is None and evidence[name].two_way:
                raise _ambiguity(question, name, evidence[name].example)
            if convention is not None and (told or convention != usual[name]):
                changes[name] = convention
                notice(
                    f"Column {name!r} is read with {option(question.option, convention)}, as the file shows."
                )
        return {name: replace(columns[name], **{question.option: value}) for name, value in changes.items()}

    def _evidence(self, question: _Question, usual: dict[str, str | None]) -> dict[str, Evidence]:
        """Of each column of text: from all the rows, unless the first are plainly as in training."""
        starts = {name: self.first_rows(name) for name in usual}
        starts = {
            name: cells
            for name, cells in starts.items()
            if cells.dtype == pl.String and question.arises(cells)
        }
        evidence = {name: question.evidence_in(cells) for name, cells in starts.items()}
        as_usual = [set(own.proofs) == {usual[name]} for name, own in evidence.items() if own.proofs]
        if (as_usual and all(as_usual)) or all(len(cells) < _FIRST_ROWS for cells in starts.values()):
            return evidence
        evidence = dict.fromkeys(evidence, Evidence())
        for chunk in self._chunks():
            for name in evidence:
                evidence[name] += question.evidence_in(_column(chunk, name).cast(pl.String))
        return evidence


def _has_marks(cells: pl.Series) -> bool:
    """One long string is searched in a third of the time that its cells would take."""
    if cells.dtype != pl.String:
        return False
    return any(some.str.join("").str.contains("[.,]").any() for some in (cells.head(100), cells))


def _is_written_out(cells: pl.Series) -> bool:
    return cells.dtype == pl.String and not are_plain(cells.drop_nulls())


def _column(frame: Frame, name: str) -> pl.Series:
    with naming_column(name):
        return frame.column(frame.names.index(name))


def _ambiguity(question: _Question, name: str, example: str) -> InputError:
    first, second = (option(question.option, choice) for choice in question.choices)
    return InputError(
        f"Column {name!r} has cells such as {example!r} that can be read in two ways, and the file "
        f"does not show which is meant. Say which with {first} or {second}."
    )
