"""How a column's cells are written: what a file declares of them, and what a model learns in training."""

from dataclasses import dataclass
from typing import Literal

DecimalMark = Literal[".", ","]


@dataclass(frozen=True, kw_only=True)
class Notation:
    """With it, a single cell has one meaning. The defaults describe plain numbers and ISO dates."""

    # Numbers
    decimal: DecimalMark = "."
    unit: str = ""  # the currency sign, percent sign or unit that cells may carry; or a clock's layout
    shares: bool = False  # the values are shares that are shown as percents, so "25%" is 0.25
    flagged: bool = False  # letters after a number are a statistical office's flags, as in "12.5 b"
    # Dates
    date_format: str = ""  # in strftime's notation; empty if they did not come as text
    first_year: int = 1970  # a year of two digits is one of the hundred from this on
    zoned: bool | None = None  # whether times came with a zone; None if that is not known
    zone: str = ""  # the one that they all had, such as "+09:00" or "Europe/Paris"; empty if there is none
    # Numbers and dates
    gap_words: tuple[str, ...] = ()  # in lower case: the column's own words for a gap, such as "unknown"
    # Numbers and categories
    value_labels: tuple[tuple[str, str], ...] = ()  # each code with its label, as in ("1", "low")


PLAIN = Notation()
