"""Dates written by a pattern of Java's SimpleDateFormat, as an ARFF file declares them."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from plainnet.support.errors import require

_PIECE = re.compile(r"'((?:[^']|'')+)'|''|([A-Za-z])\2*|.")
# For each letter, its directive when it is written once, twice, and so on. The last serves for a longer run.
_DIRECTIVES = {
    "y": ("%Y", "%y", "%Y"),
    "M": ("%m", "%m", "%b", "%B"),
    "d": ("%d",),
    "D": ("%j",),
    "E": ("%a", "%a", "%a", "%A"),
    "H": ("%H",),
    "h": ("%I",),
    "a": ("%p",),
    "m": ("%M",),
    "s": ("%S",),
    "S": ("%f",),
    "z": ("%z",),
    "Z": ("%z",),
    "X": ("%z",),
}
_CLOCK = re.compile("%[HIMSfz]")
# Java writes a zone in more ways than strptime reads.
_GMT_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[+-][0-9])")
_GMT = re.compile(r"GMT|UTC")
_HOURS_OF_OFFSET = re.compile(r"(?<=[0-9])[+-][0-9]{2}$")


@dataclass(frozen=True)
class DatePattern:
    java: str
    strptime: str

    @property
    def polars_format(self) -> str:
        """Polars takes the point as part of a fraction of a second, and a bare %f for nanoseconds."""
        return self.strptime.replace(".%f", "%.f").replace("%f", "%3f")

    def read(self, cells: pl.Series) -> pl.Series:
        """Dates, or date-times if the pattern has a clock. A cell that does not fit is null."""
        # Python reads any choice of fields, such as an hour with no minute, and Polars only some.
        written = cells.drop_nulls().unique()
        dtype = pl.Datetime("us", "UTC" if "%z" in self.strptime else None)
        moments = pl.Series([self._moment(cell) for cell in written], dtype=dtype)
        values = cells.replace_strict(written, moments, default=None, return_dtype=dtype)
        return values if _CLOCK.search(self.strptime) else values.dt.date()

    def _moment(self, cell: str) -> datetime | None:
        if "%z" in self.strptime:
            cell = _GMT.sub("Z", _GMT_BEFORE_OFFSET.sub("", cell))
            cell = _HOURS_OF_OFFSET.sub(r"\g<0>00", cell)
        try:
            moment = datetime.strptime(cell, self.strptime)
            return moment.astimezone(UTC) if moment.tzinfo else moment
        except (ValueError, OverflowError, re.error):
            return None


def date_pattern(java: str) -> DatePattern:
    def translated(piece: re.Match[str]) -> str:
        quoted, letter = piece.groups()
        if not letter:
            return (quoted or piece[0]).replace("''", "'").replace("%", "%%")
        require(
            letter in _DIRECTIVES,
            f"The date pattern {java!r} has the letter {letter}, and only {' '.join(_DIRECTIVES)} are read. "
            "Declare the attribute as a string.",
        )
        return _DIRECTIVES[letter][: len(piece[0])][-1]

    return DatePattern(java, _PIECE.sub(translated, java))
