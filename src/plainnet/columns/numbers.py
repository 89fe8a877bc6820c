"""Numbers as people write them: 1,234.5 and 1.234,5, $12, (30), 45%, 1.37kg, 12*."""

import math
import re
from dataclasses import dataclass, replace

import polars as pl

from plainnet.columns.schema import DecimalMark
from plainnet.io.cells import GAPS, filled_count, null_where, sample_of, trimmed, without_gaps


def _digits_pattern(point: str, group: str) -> str:
    whole = (
        rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+|[1-9][0-9]{{0,2}}(?:[ '’][0-9]{{3}})+"
        rf"|[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"  # lakhs and crores: 4,25,000
    )
    return rf"(?:(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][+-]?[0-9]+)?"


_DIGITS = {".": _digits_pattern(".", ","), ",": _digits_pattern(",", ".")}
_GROUP_MARKS = {".": ", '’", ",": ". '’"}
_SIGNED = {mark: re.compile(f"[+-]?{digits}") for mark, digits in _DIGITS.items()}
_UNGROUP = {mark: str.maketrans(mark, ".", marks) for mark, marks in _GROUP_MARKS.items()}

_CURRENCY = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|VND|Rs\.?|Rp\.?|kr\.?"
_UNIT = r"[%‰\p{Sc}]|[\p{L}°][\p{L}°/]{0,11}[23]?\.?"
_CELL = (
    rf"^(?<open>\()?(?<sign>[+\-−–])? ?(?<currency>{_CURRENCY})? ?(?<inner_sign>[+\-−–])?"
    r"(?<digits>[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?\.?(?:[eE][+-]?[0-9]+)?)"
    rf" ?(?<unit>{_UNIT})?(?<trailing_sign>-)?(?<close>\))?$"
)
_SYMBOL = re.compile(r"\W|[A-Z]{1,2}\W")
# Raised and ringed digits must go before the cell is normalised, which would turn 12² into 122.
_FOOTNOTE = r"[*†‡§⁰¹²³⁴-⁹①-⑳ᵃᵇᶜᵈᵉᵖʳ]|\[\w{1,2}\]|\([a-z]\)"
_MARKED = rf"^\s*(?:['~≈]|{_FOOTNOTE})\s*(.*?[0-9].*)$|^(.*?[0-9%])(?:\s*(?:{_FOOTNOTE}))+\s*$"
_POWER_OF_TEN = r"^\s*(10)([⁰¹²³⁴-⁹])"
_EITHER_WAY = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


@dataclass(frozen=True)
class Numbers:
    """A column read as numbers."""

    values: pl.Series  # Float64; null for a gap or a stray
    unreadable: pl.Series  # the cells that are neither numbers nor gaps
    decimal: DecimalMark
    unit: str = ""
    doubtful: str | None = None  # a cell such as 1,234, if nothing in the column says what its mark means
    marked: pl.Series | None = None  # the cells such as 12* that were read without their marks


def read_numbers(cells: pl.Series, decimal: DecimalMark = ".", unit: str = "") -> Numbers:
    """Read text cells. `decimal` holds unless the column itself shows the other mark.

    Cells may carry `unit` or none. If `unit` is empty, the column's own is found.
    """
    if decimal == ".":
        values = cells.cast(pl.Float64, strict=False)
        if values.null_count() == cells.null_count():
            return Numbers(values, cells.clear(), decimal, unit)
        # Where a few odd cells sit among many plain ones, only those few need the slow way.
        odd = (values.is_null() & cells.is_not_null()).arg_true()
        if not cells.gather(odd).str.contains("[0-9]|[^ -~]").any():
            return Numbers(values, without_gaps(cells.gather(odd)).drop_nulls(), decimal, unit)
    marked = cells.str.contains(_MARKED)
    if not marked.any():
        return _read_written_numbers(without_gaps(cells), decimal, unit)
    bare = cells.str.replace(_POWER_OF_TEN, "$1^$2").str.replace(_MARKED, "$1$2").str.replace(_MARKED, "$1$2")
    numbers = _read_written_numbers(without_gaps(bare), decimal, unit)
    read = numbers.values.is_not_null()
    unreadable = trimmed(cells.filter(~read & without_gaps(cells).is_not_null()))
    return replace(numbers, unreadable=unreadable, marked=cells.filter(marked & read))


def read_number(cell: str, decimal: DecimalMark, unit: str) -> float | None:
    """One cell in exactly the given format, quickly. None leaves the cell to `read_numbers`."""
    digits = cell.strip(" ")
    if unit and digits.endswith(unit):
        digits = digits.removesuffix(unit).rstrip(" ")
    elif unit in ("$", "€", "£"):
        digits = digits.removeprefix(unit)
    if _SIGNED[decimal].fullmatch(digits):
        return float(digits.translate(_UNGROUP[decimal]))
    return math.nan if cell.strip(" ").lower() in GAPS else None


def shown_decimal(cells: pl.Series) -> DecimalMark | None:
    """The decimal mark that a sample of a number column proves, if any."""
    sample = sample_of(cells, 500)
    if not sample.str.contains("[0-9][.,][0-9]").any():
        return None
    if not sample.cast(pl.Float64, strict=False).has_nulls():
        return None if doubtful_cell(sample) else "."
    sample = without_gaps(sample).drop_nulls()
    digits = sample.str.extract_groups(_CELL).struct.field("digits")
    points, commas = (_written_with(digits, mark).sum() for mark in (".", ","))
    if points == commas or max(points, commas) < 0.8 * len(sample):
        return None
    return "." if points > commas else ","


def doubtful_cell(cells: pl.Series) -> str | None:
    """A cell that would be a thousand times larger or smaller under the other decimal mark."""
    marked = cells.filter(cells.str.contains("[.,]"))
    return marked[0] if len(marked) and marked.str.contains(_EITHER_WAY).all() else None


def _read_written_numbers(cells: pl.Series, decimal: DecimalMark, unit: str) -> Numbers:
    parts = cells.str.extract_groups(_CELL).struct.unnest()
    digits = parts["digits"]
    valid = {mark: _written_with(digits, mark) for mark in _DIGITS}
    other: DecimalMark = "," if decimal == "." else "."
    if valid[other].sum() > valid[decimal].sum():
        decimal, other = other, decimal
    values = _to_floats(null_where(digits, ~valid[decimal]), decimal)
    if (valid[other] & ~valid[decimal]).any():  # such a cell has only one reading
        values = values.fill_null(_to_floats(null_where(digits, ~valid[other]), other))

    units = parts["currency"].fill_null("") + parts["unit"].fill_null("")
    unit = unit or _main_unit(units.filter(values.is_not_null()))
    minuses = sum(
        (parts[name].is_not_null() & parts[name].ne_missing("+")).cast(pl.Int8)
        for name in ("open", "sign", "inner_sign", "trailing_sign")
    )
    malformed = (parts["open"].is_null() != parts["close"].is_null()) | (minuses > 1)
    foreign = (units != "") & (units.str.to_lowercase() != unit.lower())
    values = null_where(values * (1 - 2 * minuses), malformed | foreign)
    infinite = cells.str.contains(r"(?i)^[+-]?(inf|infinity|∞)$").fill_null(False)
    if infinite.any():
        values = values.set(infinite, math.inf)
    unreadable = cells.filter(values.is_null() & cells.is_not_null())
    return Numbers(values, unreadable, decimal, unit, doubtful_cell(digits) if filled_count(values) else None)


def _written_with(digits: pl.Series, decimal: str) -> pl.Series:
    return digits.str.contains(f"^{_DIGITS[decimal]}$").fill_null(False)


def _to_floats(digits: pl.Series, decimal: DecimalMark) -> pl.Series:
    marks = dict.fromkeys(_GROUP_MARKS[decimal], "") | {decimal: "."}
    return digits.str.replace_many(list(marks), list(marks.values())).cast(pl.Float64, strict=False)


def _main_unit(units: pl.Series) -> str:
    """A sign counts wherever it appears, but letters only on most cells: 12A among 11 and 13 is no length."""
    written = units.filter(units != "")
    if written.is_empty():
        return ""
    commonest: str = written.mode().sort()[0]
    return commonest if _SYMBOL.fullmatch(commonest) or 2 * (written == commonest).sum() >= len(units) else ""
