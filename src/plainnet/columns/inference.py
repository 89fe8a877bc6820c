"""Deciding each column's type and notation from its cells. They are then read as any later cell will be."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, cast

import polars as pl

from plainnet.columns.categories import as_text, is_free_text, learn_levels, read_texts
from plainnet.columns.clocks import clock_unit, seem_clocks
from plainnet.columns.column_readers import Reading, read_series
from plainnet.columns.conventions import Formats
from plainnet.columns.date_inference import could_be_times, learn_dates, learn_native_dates, seem_dates
from plainnet.columns.dates import convention_of, native_seconds, order_evidence
from plainnet.columns.evidence import Evidence, settle
from plainnet.columns.number_inference import are_plain, extent_of, learn_unit, seem_codes, seem_numbers
from plainnet.columns.numbers import decimal_evidence, has_flag, has_footnote
from plainnet.columns.photos import read_photos, seem_photos
from plainnet.columns.schema import Column, ColumnType
from plainnet.columns.slips import accept_slips, are_slips
from plainnet.io.cells import SAMPLE_SIZE, each_column, filled_count, sample_of, without_gaps
from plainnet.io.limits import check_cell_length
from plainnet.io.notation import CLOCK_UNITS, PLAIN, DecimalMark, Notation
from plainnet.support.errors import InputError, notice, require, warn
from plainnet.support.wording import listed, option

# A column's description and its values: numbers, Unix seconds or strings.
Typed = tuple[Column, pl.Series]
# What the user has asked a column to be. "time" is a date if its cells can be one, and else a number.
Wanted = ColumnType | Literal["time"]

_CELLS_OF_EVIDENCE = 500


@dataclass(frozen=True)
class _Draft:
    """A column whose type is guessed, and whose conventions may still depend on the other columns."""

    name: str
    cells: pl.Series
    type: ColumnType
    forced: bool  # the type stands, however many cells cannot be read
    declared: Notation
    sample: pl.Series | None = None  # with no gaps, if the cells are text
    is_plain: bool = False  # the sample is all numbers as a program writes them

    @cached_property
    def evidence(self) -> Evidence:
        """Of the decimal mark, or of the order of day and month."""
        if self.sample is None:
            return Evidence()
        find = decimal_evidence if self.type == "number" else order_evidence
        return find(sample_of(self.sample, _CELLS_OF_EVIDENCE))


def infer_columns(
    columns: Mapping[str, pl.Series],
    types: Mapping[str, Wanted],
    formats: Formats,
    declared: Mapping[str, Notation] | None = None,
) -> dict[str, Typed]:
    """Type and read every column. One whose own cells leave its convention open follows the others."""
    rows = max(map(len, columns.values()), default=0)

    def guess(name: str) -> _Draft:
        return _guess(name, columns[name], types.get(name), formats, (declared or {}).get(name, PLAIN))

    drafts = each_column(guess, list(columns), rows)
    conventions = _decimal_marks([draft for draft in drafts if draft.type == "number"], formats)
    orders = {draft.name: draft.evidence for draft in drafts if draft.type == "date"}
    conventions |= settle(orders, dict.fromkeys(orders), convention_of(formats.date_format), fewest=1)
    typed = each_column(lambda draft: _read(draft, conventions.get(draft.name), formats), drafts, rows)
    return dict(zip(columns, typed, strict=True))


def infer_column(
    name: str, cells: pl.Series, wanted: Wanted | None, formats: Formats, declared: Notation = PLAIN
) -> Typed:
    return infer_columns({name: cells}, {name: wanted} if wanted else {}, formats, {name: declared})[name]


def with_shown_decimal(formats: Formats, columns: Mapping[str, pl.Series]) -> Formats:
    """The formats with the decimal mark that a file's columns show, for a column that is typed apart."""
    if formats.decimal is not None:
        return formats
    texts = (sample_of(cells, _CELLS_OF_EVIDENCE) for cells in columns.values() if cells.dtype == pl.String)
    samples = (sample for sample in map(_without_gaps, texts) if seem_numbers(sample))
    shown = {decimal_evidence(sample).verdict(".", 1) for sample in samples} & {".", ","}
    if len(shown) == 1:
        return replace(formats, decimal=cast(DecimalMark, shown.pop()))
    return replace(formats, doubt_points=True) if shown else formats


def figures_in(cells: pl.Series, decimal: DecimalMark) -> pl.Series:
    """The numbers in text cells, in whatever unit they have. Any other cell is null, with no warning."""
    notation = learn_unit(_filled_sample(cells), Notation(decimal=decimal))
    return cast(pl.Series, read_series(cells, Column.of("", "number", notation)).values)


def _guess(
    name: str, cells: pl.Series, wanted: Wanted | None, formats: Formats, declared: Notation
) -> _Draft:
    if cells.dtype == pl.Object:
        require(
            wanted in (None, "image", "ignored"), f"Column {name!r} holds images, so it cannot be a {wanted}."
        )
    if (known := _type_by_dtype(cells, wanted)) is not None:
        return _Draft(name, cells, known, True, declared)
    text = as_text(cells).str.strip_suffix(".0") if cells.dtype.is_float() else as_text(cells)
    sample = _filled_sample(text)
    is_plain = are_plain(sample)
    if wanted == "time":
        wanted = "date" if could_be_times(sample) else "number" if cells.dtype.is_numeric() else None
    if wanted == "number" and cells.dtype.is_numeric():
        return _Draft(name, cells, "number", True, declared)
    kind = wanted or _type_by_cells(sample, is_plain, formats)
    return _Draft(name, text, kind, wanted is not None, declared, sample, is_plain)


def _type_by_dtype(cells: pl.Series, wanted: Wanted | None) -> ColumnType | None:
    """None where it takes a look at the cells."""
    if wanted in ("ignored", "image", "category", "text"):
        return wanted
    if cells.dtype == pl.Object:
        return "image"
    if cells.dtype.is_temporal():
        return "number" if wanted == "number" else "date"
    if wanted is None and cells.dtype in (pl.Boolean, pl.Categorical, pl.Enum):
        return "category"
    if wanted in (None, "number") and (cells.dtype.is_numeric() or cells.dtype == pl.Boolean):
        return "number"
    return None


def _type_by_cells(sample: pl.Series, is_plain: bool, formats: Formats) -> ColumnType:
    if sample.is_empty():
        return "category"
    if is_plain and not formats.date_format:
        return "category" if seem_codes(sample) else "number"
    if seem_photos(sample, formats.folder):
        return "image"
    if 2 * sample.str.contains(r"\d").sum() <= len(sample):
        return _type_of_words(sample)
    if seem_dates(sample, formats.date_format):
        return "date"
    if (seem_numbers(sample) and not seem_codes(sample)) or seem_clocks(sample):
        return "number"
    return _type_of_words(sample)


def _type_of_words(sample: pl.Series) -> ColumnType:
    return "text" if is_free_text(sample) else "category"


def _filled_sample(cells: pl.Series) -> pl.Series:
    sample = _without_gaps(sample_of(cells))
    if len(sample) < SAMPLE_SIZE // 10 and len(cells) > SAMPLE_SIZE:  # mostly gaps: look at what there is
        return _without_gaps(sample_of(cells.filter(without_gaps(cells).is_not_null())))
    return sample


def _without_gaps(sample: pl.Series) -> pl.Series:
    return sample if are_plain(sample) else without_gaps(sample).drop_nulls()


def _decimal_marks(drafts: list[_Draft], formats: Formats) -> dict[str, str | None]:
    """Each number column's decimal mark, or None where that is open."""
    if all(draft.is_plain or draft.sample is None for draft in drafts) and not (
        formats.decimal or formats.doubt_points
    ):
        return {draft.name: "." for draft in drafts}
    evidence = {draft.name: draft.evidence for draft in drafts}
    marks = settle(evidence, dict.fromkeys(evidence, "."), formats.decimal, fewest=1)
    nothing_shown = not formats.decimal and not any(own.verdict(".", 1) for own in evidence.values())
    for name, own in evidence.items():
        if not own.two_way:
            continue
        either_flag = f"{option('decimal', '.', of='read_table')} or {option('decimal', ',')}"
        require(
            marks[name] or not own.proofs,
            f"Column {name!r} has cells such as {own.example!r} that can be read in two ways, and its other "
            f"cells do not show which is meant. Say which with {either_flag}.",
        )
        if marks[name] is None or (nothing_shown and (own.two_way[","] or formats.doubt_points)):
            warn(
                f"Column {name!r}: {own.example!r} is read as {own.example.replace(',', '')}. If the file "
                f"has decimal commas, pass {option('decimal', ',', of='read_table')} to read them."
            )
    return marks


def _read(draft: _Draft, convention: str | None, formats: Formats) -> Typed:
    name, cells, sample = draft.name, draft.cells, draft.sample
    if draft.type not in ("number", "date"):
        return _read_as(draft, draft.type, formats)
    if sample is None:
        return _read_native(draft)
    if draft.type == "date":
        notation = learn_dates(name, sample, convention, formats.date_format)
    else:
        notation = _number_notation(draft, sample, convention)
    column = Column.of(name, draft.type, notation)
    reading = read_series(cells, column)
    values = cast(pl.Series, reading.values)
    if draft.forced:
        _require_some(column, reading)
    elif not are_slips(column, reading) or (not draft.is_plain and _are_labels(column, sample, values)):
        return _read_as(draft, _type_of_words(sample), formats)
    column = accept_slips(column, reading)
    if column.type == "number":
        column = replace(column, extent=extent_of(values))
        if not draft.is_plain:
            _tell_of_marks(column, sample)
    return column, values


def _read_as(draft: _Draft, kind: ColumnType, formats: Formats) -> Typed:
    """A column of a type in which every cell can be read."""
    if kind != "ignored":
        check_cell_length(draft.name, draft.cells)
    if kind == "category":
        return learn_levels(draft.name, draft.cells, draft.declared)
    if kind == "image":
        return Column(draft.name, kind), read_photos(draft.cells, formats.folder)
    return Column(draft.name, kind), read_texts(draft.cells) if kind == "text" else draft.cells


def _read_native(draft: _Draft) -> Typed:
    """A column whose source holds real numbers or dates."""
    name, cells = draft.name, draft.cells
    if draft.type == "date":
        return Column.of(name, "date", learn_native_dates(cells, draft.declared)), native_seconds(cells)
    values = native_seconds(cells) if cells.dtype.is_temporal() else cells
    return Column.of(name, "number", draft.declared, extent=extent_of(values)), values


def _number_notation(draft: _Draft, sample: pl.Series, convention: str | None) -> Notation:
    if draft.is_plain and convention is not None:
        return replace(draft.declared, decimal=cast(DecimalMark, convention))
    if seem_clocks(sample):
        return Notation(unit=clock_unit(draft.name, draft.cells))
    decimal: Any = convention or max(".,", key=draft.evidence.proofs.__getitem__)
    return learn_unit(sample, replace(draft.declared, decimal=decimal))


def _require_some(column: Column, reading: Reading) -> None:
    if len(reading.bad_rows) and not filled_count(cast(pl.Series, reading.values)):
        examples = listed(list(reading.bad_cells[:3]))
        if column.type == "number":
            raise InputError(f"Column {column.name!r} holds no numbers, only {examples}.")
        raise InputError(
            f"Column {column.name!r} holds no readable dates, only {examples}. "
            f"Name their format with {option('date_format', of='read_table')}."
        )


def _are_labels(column: Column, sample: pl.Series, values: pl.Series) -> bool:
    """Whether a few values repeat, as the start times of three shifts do, or hotels of 3* and 4*."""
    if column.type == "date":
        return False
    cells = sample_of(sample, 100).to_list()
    if column.unit not in CLOCK_UNITS and 4 * sum(map(has_footnote, cells)) <= len(cells):
        return False
    distinct = values.drop_nulls().n_unique()
    return distinct <= 10 and filled_count(values) > 2 * distinct


def _tell_of_marks(column: Column, sample: pl.Series) -> None:
    cells = sample.unique(maintain_order=True).to_list()
    if marked := [cell for cell in cells if has_footnote(cell) or (column.flagged and has_flag(cell))]:
        notice(f"Column {column.name!r}: the marks beside numbers, as in {listed(marked[:3])}, are left out.")
