"""Numbers and values as a sentence or a table shows them."""

import math
from collections.abc import Sequence


def number(value: float | None, digits: int = 4) -> str:
    if value is None or math.isnan(value):
        return "–"
    return f"{value:,.0f}" if 10**digits / 10 <= abs(value) < 1e15 else f"{value:.{digits}g}"


def listed(values: Sequence[object], most: int = 5) -> str:
    """Users' values for a message: quoted, clipped, and only the first few."""
    shown = ", ".join(
        repr(v[:57] + "..." if isinstance(v, str) and len(v) > 60 else v) for v in values[:most]
    )
    return shown if len(values) <= most else f"{shown} and {len(values) - most:,} more"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
