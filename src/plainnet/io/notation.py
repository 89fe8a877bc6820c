"""How a column's cells are written: what a file declares of them, and what a model learns in training."""

from dataclasses import dataclass, field
from typing import Literal

DecimalMark = Literal[".", ","]

# The units of times of day and durations. They say what a cell of two fields is, such as 12:30.
HOURS, MINUTES = CLOCK_UNITS = ("h:mm:ss", "m:ss")
ROW_WEIGHTS = "instance_weight"  # the name of such a column. A file whose weights are all 1 has none
FEW = 0.05  # the share of a column's cells that may be slips


@dataclass(frozen=True, kw_only=True)
class Notation:
    """With it, a single cell has one meaning. The defaults describe plain numbers and ISO dates."""

    # Numbers
    decimal: DecimalMark = "."
    unit: str = ""  # the currency sign, percent sign or unit that cells may carry; or a clock's layout
    shares: bool = False  # the values are shares that are shown as percents, so "25%" is 0.25
    flagged: bool = False  # letters after a number are a statistical office's flags, as in "12.5 b"
    weighs_rows: bool = False  # they are the weights that the file gives its rows, and no feature
    # Dates
    date_format: str = ""  # in strftime's notation; empty if they did not come as text
    first_year: int = 1970  # a year of two digits is one of the hundred from this on
    zoned: bool | None = None  # whether times came with a zone; None if that is not known
    zone: str = ""  # that they all had, such as "+09:00" or "Europe/Paris". Empty for none or several
    # Numbers and dates
    gap_words: tuple[str, ...] = ()  # in lower case: the column's own words for a gap, such as "unknown"
    tolerance: float = FEW  # the share of the cells that may be unreadable
    # Numbers and categories
    value_labels: tuple[tuple[str, str], ...] = ()  # each code with its label, as in ("1", "low")
    # Categories: the levels in their declared order. It changes no cell's meaning, and no model keeps it.
    level_order: tuple[str, ...] = field(default=(), compare=False)


PLAIN = Notation()
