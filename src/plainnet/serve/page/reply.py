"""What a form sends back for the page to draw. Every string is shown as text."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import msgspec

from plainnet.report.panels import Bars
from plainnet.serve.requests import Answer

ROUTE = "/try"
COVERAGE = 0.9  # of the intervals and bands that the page shows


@dataclass(frozen=True)
class Remark:
    """A sentence on what was typed."""

    field: str | None  # None if it is about no one field
    message: str


@dataclass(frozen=True)
class Series:
    """One series' latest values and its forecast. A step counts from the first that is drawn."""

    name: str
    past: Sequence[tuple[int, str, float | None]]  # step, time, value
    forecast: Sequence[tuple[int, float, float, float]]  # step, mean, lower, upper
    table: Sequence[Sequence[str]]  # the forecast again: time, mean, lower, upper


@dataclass(frozen=True)
class Reply:
    """Either `problems`, which must be mended first, or an answer."""

    problems: Sequence[Remark] = ()
    filled: dict[str, str] = field(default_factory=dict)  # text to put into fields, for the user to complete
    answers: Sequence[str] = ()  # a line for each target
    sentences: Sequence[str] = ()
    notes: Sequence[Remark] = ()  # reasons to doubt the answer
    charts: Sequence[Bars] = ()
    series: Sequence[Series] = ()

    def sent(self, rows: int = 0) -> Answer:
        """`rows` were predicted for it, which the metrics count."""
        return Answer(rows, msgspec.json.encode(self, enc_hook=float))  # for NumPy's floats
