"""What is known of a whole file, and which decimal mark and order of dates a later file has."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from plainnet.columns.date_inference import learn_dates
from plainnet.columns.dates import DAY_FIRST, MONTH_FIRST, convention_of, may_have_order, order_evidence
from plainnet.columns.days import fields_of
from plainnet.columns.evidence import Evidence, settle
from plainnet.columns.number_inference import learn_unit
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

    option: str  # the name of `read_table`'s parameter, and of the field in `Column` and in `Formats`
    choices: tuple[str, str]
    concerns: Callable[[Column], bool]
    convention: Callable[[str], str | None]  # that a value of the option stands for
    evidence_in: Callable[[pl.Series], Evidence]
    may_differ: Callable[[pl.Series, str | None], bool]  # a quick test for cells in another convention

    def usual(self, column: Column) -> str | None:
        return self.convention(getattr(column, self.option))


def _has_any(cells: pl.Series, pattern: str) -> bool:
    """Whether any cell has the pattern. Joined, they are searched in a third of the time."""
    return any(some.str.join(" ").str.contains(pattern).any() for some in (cells.head(100), cells))


def _may_have_other_mark(cells: pl.Series, usual: str | None) -> bool:
    return _has_any(cells, r",|\.[0-9]{3}\." if usual == "." else r"\.|,[0-9]{3},")


def _may_have_other_order(cells: pl.Series, usual: str | None) -> bool:
    over_12, field = "(1[3-9]|2[0-9]|3[01])", "[0-9]{1,2}"
    first, second = (field, over_12) if usual == DAY_FIRST else (over_12, field)
    return _has_any(cells, f"(^| ){first}[-/.] ?{second}[-/.]")


def _has_days(column: Column) -> bool:
    fields = fields_of(column.date_format)
    return column.type == "date" and (not fields or ("d" in fields and fields[0] != "y"))


_DECIMAL = _Question(
    "decimal", (".", ","), lambda column: column.type == "number", str, decimal_evidence, _may_have_other_mark
)
_ORDER = _Question(
    "date_format", (DAY_FIRST, MONTH_FIRST), _has_days, convention_of, order_evidence, _may_have_other_order
)


@dataclass
class _Progress:
    """How far a file has been settled for one model."""

    columns: dict[str, Column]  # by the file's names, as they are to be read
    presumed: set[str] = field(default_factory=set)  # options that the first rows show to be as in training
    settled: dict[str, dict[str, Evidence]] = field(default_factory=dict)  # by option, from all the rows


class WholeFile:
    """All of a file's rows, of which a stream holds only some at a time."""

    def __init__(self, chunks: Callable[[], Iterable[Frame]]) -> None:
        self._chunks = chunks
        self._progress: dict[tuple[Column, ...], _Progress] = {}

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

        `chunk` is the rows that are about to be read. A file that is written as in training takes no
        further pass, and no answer depends on where a chunk ends.
        """
        key = tuple(columns.values())
        if key not in self._progress:
            self._progress[key] = _Progress(
                {name: self._as_told(name, own, formats) for name, own in columns.items()}
            )
        progress = self._progress[key]
        for question in (_ORDER, _DECIMAL):
            if question.option not in progress.settled:
                self._follow(question, progress, chunk, getattr(formats, question.option))
        if not formats.date_format:
            _check_order_beside_commas(columns, progress)
        return progress.columns

    def _as_told(self, name: str, column: Column, formats: Formats) -> Column:
        """The column with the user's options applied, and with its unit checked against the first rows."""
        if column.type == "date":
            return replace(column, date_format=formats.date_format or column.date_format)
        if column.type != "number":
            return column
        column = replace(column, decimal=formats.decimal or column.decimal)
        return self._with_own_unit(name, column) if column.may_have_lost_its_unit else column

    def _with_own_unit(self, name: str, column: Column) -> Column:
        """The column with the unit that the file's first rows show."""
        cells = self.first_rows(name)
        unit = learn_unit(without_gaps(cells).drop_nulls(), PLAIN).unit if cells.dtype == pl.String else ""
        if not unit or unit in (*MULTIPLES, "%", "‰") or is_currency(unit):
            return column
        warn(f"The model does not record a unit for column {name!r}, so the file's {unit!r} is taken for it.")
        return replace(column, unit=unit)

    def _follow(self, question: _Question, progress: _Progress, chunk: Frame, told: str | None) -> None:
        """Settle the question from all the rows, as soon as the first rows or this chunk call for that."""
        concerned = {name: column for name, column in progress.columns.items() if question.concerns(column)}
        texts = {name: cells for name in concerned if (cells := _column(chunk, name)).dtype == pl.String}
        usual = {name: question.usual(concerned[name]) for name in texts}
        if question.option not in progress.presumed:
            if question is _DECIMAL and not any(_has_any(cells, "[.,]") for cells in texts.values()):
                return  # whole numbers are the same in every convention
            starts = {name: self.first_rows(name).cast(pl.String) for name in texts}
            if question is _ORDER and not any(map(may_have_order, starts.values())):
                progress.settled[question.option] = {}
                return
            proofs = {name: set(question.evidence_in(cells).proofs) for name, cells in starts.items()}
            if any(proofs.values()) and all(proofs[name] <= {usual[name]} for name in texts):
                progress.presumed.add(question.option)
        is_presumed = question.option in progress.presumed
        if is_presumed and not any(question.may_differ(texts[name], usual[name]) for name in texts):
            return
        evidence = progress.settled[question.option] = self._evidence(question, list(texts))
        told_convention = question.convention(told) if told else None
        for name, convention in settle(evidence, usual, told_convention, _FEWEST_PROOFS).items():
            if convention == usual[name] and (convention or told or not evidence[name].two_way):
                continue
            # Once some rows have been read as in training, it is too late to read the others otherwise.
            if convention is None or is_presumed or _would_lose_fractions(concerned[name], evidence[name]):
                if evidence[name].two_way:
                    raise _ambiguity(question, name, evidence[name].example)
                continue
            progress.columns[name] = self._in_convention(name, concerned[name], convention)

    def _evidence(self, question: _Question, names: list[str]) -> dict[str, Evidence]:
        evidence = dict.fromkeys(names, Evidence())
        for chunk in self._chunks():
            for name in names:
                evidence[name] += question.evidence_in(_column(chunk, name).cast(pl.String))
        return evidence

    def _in_convention(self, name: str, column: Column, convention: Any) -> Column:
        if column.type == "number":
            notice(f"Column {name!r} is read with {option('decimal', convention)}, as the file shows.")
            return replace(column, decimal=convention)
        # This refuses years of two digits that may well come first.
        sample = without_gaps(self.first_rows(name).cast(pl.String)).drop_nulls()
        form = learn_dates(name, sample, convention, "").date_format
        form = (
            form
            if form.startswith(("%y", "%Y%m", "%m%Y")) or convention_of(form) == convention
            else convention
        )
        notice(f"Column {name!r} is read with {option('date_format', form)}, as the file shows.")
        return replace(column, date_format=form)


def _would_lose_fractions(column: Column, evidence: Evidence) -> bool:
    """Whether only other columns say that 47.511 is in thousands, where training had fractions."""
    looks_as_trained = evidence.two_way[column.decimal] > 0 and not evidence.proofs
    return looks_as_trained and column.extent in ("shares", "any")


def _check_order_beside_commas(trained: dict[str, Column], progress: _Progress) -> None:
    """Refuse dates that only training says are month-first, in a file that has turned to decimal commas.

    Those who write such commas put the day first.
    """
    with_points = (name for name, column in trained.items() if column.decimal == ".")
    if any(progress.columns[name].decimal == "," for name in with_points):
        orders = progress.settled.get(_ORDER.option, {})
        for name, evidence in orders.items():
            is_month_first = convention_of(progress.columns[name].date_format) == MONTH_FIRST
            if is_month_first and evidence.two_way and not any(own.proofs for own in orders.values()):
                raise _ambiguity(_ORDER, name, evidence.example)


def _column(frame: Frame, name: str) -> pl.Series:
    with naming_column(name):
        return frame.column(frame.names.index(name))


def _ambiguity(question: _Question, name: str, example: str) -> InputError:
    first, second = (option(question.option, choice) for choice in question.choices)
    return InputError(
        f"Column {name!r} has cells such as {example!r} that can be read in two ways, and the file "
        f"does not show which is meant. Say which with {first} or {second}."
    )
