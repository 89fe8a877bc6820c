"""Numbers as people write them: 1,234.5 and 1.234,5, $12, (30), 45%, 1.37kg, 12* and 12.5 p."""

import math
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass

import polars as pl

from plainnet.columns.evidence import Evidence
from plainnet.columns.units import CURRENCY, MULTIPLES, UNIT, is_currency, is_same_unit
from plainnet.columns.unreadable import Unreadable, are_few
from plainnet.io.cells import PADDING, filled_count, null_where
from plainnet.io.notation import DecimalMark, Notation

_SPACES = " \xa0\u202f"


def _digits_pattern(point: str, group: str) -> str:
    plain = rf"(?:[0-9]+(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][+-]?[0-9]+)?"
    grouped = (
        rf"[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+|[1-9][0-9]{{0,2}}(?:[{_SPACES}'’][0-9]{{3}})+"
        rf"|[1-9][0-9]?(?:[{group}][0-9]{{2}})+[{group}][0-9]{{3}}"  # lakhs and crores: 4,25,000
    )
    return rf"(?:{plain}|(?:{grouped})(?:[{point}][0-9]*)?)"


_OTHER_MARK: dict[DecimalMark, DecimalMark] = {".": ",", ",": "."}
_DIGITS = {mark: _digits_pattern(mark, other) for mark, other in _OTHER_MARK.items()}
_SIGNED_DIGITS = {mark: re.compile(f"[+-]?{digits}") for mark, digits in _DIGITS.items()}
_AS_PLAIN = {
    mark: dict.fromkeys(f"{other}{_SPACES}'’", "") | {mark: "."} for mark, other in _OTHER_MARK.items()
}
_TO_PLAIN = {mark: str.maketrans(dict(changes)) for mark, changes in _AS_PLAIN.items()}

_CELL = re.compile(
    rf"(?P<open>\()?(?P<sign>[+\-−–])? ?(?P<currency>{CURRENCY})? ?(?P<inner_sign>[+\-−–])?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,'’ ]*[0-9])?\.?(?:[eE][+-]?[0-9]+)?)"
    rf" ?(?P<unit>{UNIT})?(?P<trailing_sign>-)?(?P<close>\))?"
)
_LONGEST_CELL = 400  # the largest float has 309 digits
_NOT_FINITE = re.compile(r"(?i)[+-]?(inf|infinity|nan|∞)")

_FOOTNOTE = r"[*†‡§⁰¹²³⁴-⁹①-⑳ᵃᵇᶜᵈᵉᵖʳ]|\[\w{1,2}\]|\([a-z]\)"
_FOOTNOTES = re.compile(rf"^(?:['~≈]|{_FOOTNOTE})\s*|(?<=[0-9%])(?:\s*(?:{_FOOTNOTE}))+$")
_POWER_OF_TEN = re.compile(r"10[⁰¹²³⁴-⁹]")
# Provisional, estimated and revised are no one's unit. The other flags could be, as "s" and "d" are.
_PLAIN_FLAG = re.compile(r"(?<=[0-9]) [per]{1,2}$")
# Flags come in the order of the alphabet. Billions, credits, debits and a few units do too.
_FLAG_LETTERS = r"(?!(?:bn|cr|dr|cu|ns|ps)$)(?=[a-z]{1,3}$)b?c?d?e?f?n?p?r?s?u?z?"
_ANY_FLAG = re.compile(
    rf"(?<=[0-9]) (?:{_FLAG_LETTERS}|[PER])$|(?:(?<=[.,][0-9])|(?<=[.,][0-9]{{2}}))[perE]$"
)
_FLAGGED_GAP = re.compile(rf": ?{_FLAG_LETTERS}")
_NO_CENTS = re.compile("(?<=[0-9])[.,][-–—]{1,2}(?![0-9])")  # 12.– is twelve francs


@dataclass(frozen=True)
class WrittenNumber:
    """A cell taken apart."""

    digits: str  # with their marks, which may still be read in two ways
    negative: bool
    unit: str


def read_number(cell: str, notation: Notation) -> float:
    """The value of a cell that is no gap. Raises `Unreadable`."""
    decimal = notation.decimal
    if notation.unit not in MULTIPLES and _SIGNED_DIGITS[decimal].fullmatch(cell):
        return float(cell.translate(_TO_PLAIN[decimal]))
    cell = cell.strip(PADDING)
    if _NOT_FINITE.fullmatch(cell):
        return float(cell.replace("∞", "inf"))
    if _FLAGGED_GAP.fullmatch(cell):
        return math.nan
    if not notation.unit:
        cell = (_ANY_FLAG if notation.flagged else _PLAIN_FLAG).sub("", cell)
    number = take_apart(cell)
    if number is None:
        raise Unreadable
    for mark in (decimal, _OTHER_MARK[decimal]):  # a cell that only the other mark fits has one meaning
        if _SIGNED_DIGITS[mark].fullmatch(number.digits):
            value = float(number.digits.translate(_TO_PLAIN[mark]))
            return _in_unit(-value if number.negative else value, number.unit, notation)
    raise Unreadable


def take_apart(cell: str) -> WrittenNumber | None:
    """None if the trimmed cell is not like a number."""
    if len(cell) > _LONGEST_CELL or _POWER_OF_TEN.match(cell):
        return None
    # Raised and ringed digits must go before the cell is normalised, which would turn 12² into 122.
    bare = _NO_CENTS.sub("", _FOOTNOTES.sub("", cell))
    parts = _CELL.fullmatch(unicodedata.normalize("NFKC", bare))
    if parts is None or bool(parts["open"]) != bool(parts["close"]):
        return None
    signs = [parts[name] for name in ("open", "sign", "inner_sign", "trailing_sign")]
    minuses = sum(sign not in (None, "+") for sign in signs)
    if minuses > 1:
        return None
    return WrittenNumber(parts["digits"], minuses == 1, (parts["currency"] or "") + (parts["unit"] or ""))


def has_footnote(cell: str) -> bool:
    return _FOOTNOTES.search(cell) is not None


def has_flag(cell: str) -> bool:
    return _ANY_FLAG.search(cell) is not None


def _in_unit(value: float, unit: str, notation: Notation) -> float:
    """The value of a cell that carries `unit`, which must be the column's own."""
    if not unit:
        if value and notation.unit in MULTIPLES:  # is 500 among 3k and 12k five hundred, or 500k?
            raise Unreadable
        return value
    if not notation.unit:
        if not is_currency(unit):
            raise Unreadable(f"The column's numbers have no unit, so {unit!r} cannot be read.")
        return value
    if not is_same_unit(unit, notation.unit):
        raise Unreadable("Units are not converted.")
    return value / 100 if notation.shares else value


def read_usual_numbers(cells: pl.Series, notation: Notation) -> pl.Series:
    """What `read_number` gives for the cells that are just as the notation says. The rest are null."""
    decimal, unit = notation.decimal, notation.unit
    if decimal == "." and not unit:
        values = cells.cast(pl.Float64, strict=False)
        if 20 * filled_count(values) >= 19 * filled_count(cells):
            return values
    if cells.str.starts_with("(").any():  # as accountants write a loss
        is_loss = cells.str.starts_with("(") & cells.str.ends_with(")")
        cells = ("-" + cells.str.strip_prefix("(").str.strip_suffix(")")).zip_with(
            is_loss.fill_null(False), cells
        )
    digits, space, sign = _DIGITS[decimal], f"[{_SPACES}]?", re.escape(unit).replace("\\ ", " ")
    if notation.shares or unit in MULTIPLES:
        forms = [] if notation.shares else [f"{digits}{space}{sign}"]
    else:
        forms = [digits, f"{digits}{space}{sign}"] if unit else [digits]
    if is_currency(unit):
        forms.append(f"{sign}{space}{digits}")
    if not forms:
        return cells.clear(len(cells)).cast(pl.Float64)
    usual = null_where(cells, ~cells.str.contains(f"^ *[+-]?(?:{'|'.join(forms)}) *$"))
    if unit:
        usual = usual.str.strip_chars_end(" ").str.strip_suffix(unit)
    if is_currency(unit):
        usual = usual.str.replace(unit, "", literal=True)
    changes = _AS_PLAIN[decimal]
    return usual.str.replace_many(list(changes), list(changes.values())).cast(pl.Float64, strict=False)


def decimal_evidence(cells: pl.Series) -> Evidence:
    """What text cells show of their decimal mark."""
    marked = cells.filter(cells.str.contains("[0-9][.,][0-9]"))
    if marked.is_empty():
        return Evidence(filled_count(cells))

    def written_as(digits: str) -> pl.Series:
        return marked.str.contains(f"^[^0-9]{{0,8}}{digits}(?:[^0-9]*|[^0-9.,]+[23]|\\[[0-9]+\\])$")

    fits = {mark: written_as(digits) for mark, digits in _DIGITS.items()}
    if not are_few(int((~fits["."] & ~fits[","]).sum()), len(marked)):  # lists such as 1,2,3 are no numbers
        return Evidence(filled_count(cells))
    two_way = marked.filter(fits["."] & fits[","])
    commas = int(two_way.str.contains("[0-9],[0-9]").sum())
    return Evidence(
        filled_count(cells),
        +Counter({str(mark): int((fits[mark] & ~fits[other]).sum()) for mark, other in _OTHER_MARK.items()}),
        +Counter({",": commas, ".": len(two_way) - commas}),
        two_way[0] if len(two_way) else "",
    )
